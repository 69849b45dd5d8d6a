"""Splitting a run among independent processes, and the locks that keep two off the same jobs."""

import contextlib
import re
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

import filelock

from gridnoise_gym.core import checks
from gridnoise_gym.experiments.base import Job


class Shard(NamedTuple):
    """One process's share of a run: every `total`-th job, starting with job `number`."""

    number: int
    total: int

    @classmethod
    def parse(cls, text: str | None) -> "Shard":
        """Parse a shard that is written as `"I/N"`, where None stands for the whole run.

        `N/N` is the same as `0/N`, so that job arrays may count from 0 or from 1.
        """
        match = re.fullmatch(
            r"\s*(\d{1,9})\s*/\s*(\d{1,9})\s*", "0/1" if text is None else str(text)
        )
        if not match or int(match[2]) == 0 or int(match[1]) > int(match[2]):
            raise checks.GridnoiseError(
                f"shard must be I/N with I from 0 to N, such as 3/10; not {checks.shown(text)}."
            )
        return cls(int(match[1]) % int(match[2]), int(match[2]))

    def of(self, jobs: Iterable[Job]) -> list[Job]:
        """Return the jobs that fall to this shard, one of several parts into which a run is split.

        The shards take the run's `jobs` in turn.
        """
        return list(jobs)[self.number :: self.total]


def has_locks(folder: Path) -> bool:
    """Return whether files in a run's folder can be locked. On some clusters they cannot."""
    (folder / ".locks").mkdir(exist_ok=True)
    if sys.platform == "win32":
        return True
    import fcntl

    with (folder / ".locks" / "probe").open("a+") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_SH)
        except OSError:
            return False
    return True


def gate(folder: Path) -> filelock.BaseFileLock:
    """Return the lock that a run holds while it checks a result folder and claims its shard."""
    return filelock.FileLock(folder / ".locks" / "gate")


@contextlib.contextmanager
def claimed(folder: Path, shard: Shard) -> Iterator[bool]:
    """Lock a shard, or part, of a run in a `with` block, and yield whether it has `folder` alone.

    This raises if a live run has some of the same jobs. Enter it while holding the folder's `gate`
    lock. The system frees a lock when its process ends, however it ends.
    """
    own = folder / ".locks" / f"{shard.number}-of-{shard.total}"
    live = [path for path in own.parent.glob("*-of-*") if _is_held(path)]
    if own in live or any(not path.name.endswith(f"-of-{shard.total}") for path in live):
        raise checks.GridnoiseError(f"Another run is writing into {folder}.")
    with filelock.FileLock(own):
        yield not live


def _is_held(path: Path) -> bool:
    try:
        with filelock.FileLock(path).acquire(blocking=False):
            return False
    except filelock.Timeout:
        return True
