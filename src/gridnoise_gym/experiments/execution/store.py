"""The folder that holds a run. Every file in it appears whole or not at all."""

import contextlib
import functools
import hashlib
import json
import re
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.core.files import (
    PARTIAL,
    free_folder,
    read_arrays,
    replacing,
    write_csv,
)
from gridnoise_gym.core.version import __version__, source_hash
from gridnoise_gym.experiments.base import Arrays, Experiment, Job, Tables
from gridnoise_gym.experiments.execution import shards
from gridnoise_gym.experiments.loading import build_experiment
from gridnoise_gym.kernels.jit import Array

FORMAT = "gridnoise-results"
FORMAT_VERSION = 2  # adds `earlier_code`; a run without any is written as version 1
FAILURES = "failures"
# A run may write these names. A folder that has any of them from elsewhere is refused.
_OWN_NAMES = ("run.json", "*.csv", "report.html", "figures", "jobs", FAILURES)
# The tables that `report --beside` may write, each as `beside-NAME.csv`.
_BESIDE = (
    "summary",
    "agents",
    "cells",
    "scores",
    "curves",
    "profiles",
    "improvement",
    "gaps",
    "boards",
)

# These keys of `run.json` identify the code that made a job. The config holds its defaults.
_CODE = ("package_version", "source_hash", "own_code", "config")
GO_ON = "Add --allow-code-change to its command to keep its jobs and go on with this code"


class RunFolder:
    """A result folder, opened to read its stored jobs.

    A job's file name says which agents it holds, so a folder may have jobs of any sizes.
    """

    def __init__(self, folder: Path, record: dict[str, Any] | None = None) -> None:
        self.folder, self.record = folder, record or read_record(folder)

    def missing(self, jobs: Iterable[Job]) -> list[Job]:
        """Return the jobs that must still run, because some agent's result is absent or damaged."""
        readable = functools.cache(lambda job: self._read(job) is not None)
        stored = functools.cache(self._stored)

        def is_stored(job: Job) -> bool:
            parts = (each for each in stored(job.case) if _overlap(each, job) and readable(each))
            return _covering(parts, job.agents) is not None

        return [job for job in jobs if not is_stored(job)]

    def is_whole(self, case: int, agents: int) -> bool:
        """Return whether the folder has a job file for every agent of a case."""
        return _covering(self._stored(case), range(agents)) is not None

    def load(self, case: int, agents: int) -> Arrays:
        """Read the stored jobs of one case, and join them into arrays with a row for each agent."""
        stored = {job: self._read(job) for job in self._stored(case)}
        # A damaged job does no harm if jobs of other sizes hold the same agents.
        read = {job: found[0] for job, found in stored.items() if found}
        chosen = _covering(read, range(agents))
        if chosen is None:
            damaged = [job for job in stored if job not in read]
            cause = f"{self._path(damaged[-1])} is damaged. " if damaged else ""
            raise GridnoiseError(f"{cause}To compute it again, {self.how_to_resume()}.")
        rows: dict[str, list[Array]] = {}
        for job, skipped in chosen:
            for name, values in read[job].items():
                rows.setdefault(name, []).append(values[skipped:])
        return {name: np.concatenate(parts) for name, parts in rows.items()}

    def how_to_resume(self) -> str:
        """Return the words that tell a user how to resume this run with the installed code."""
        if self.record.get("source_hash") == source_hash():
            return "run its command again"
        return (
            "run its command again with --allow-code-change, because other code made it "
            f"(version {self.record['package_version']})"
        )

    def save_tables(self, tables: Tables, beside: Tables | None = None) -> None:
        """Write a run's result tables into its folder as CSV files.

        `beside` holds tables that compare the run with other runs. Earlier files of that kind are
        removed, since they may hold scores that have changed.
        """
        for name in _BESIDE:
            (self.folder / f"beside-{name}.csv").unlink(missing_ok=True)
        for name, frame in tables.items():
            write_csv(self.folder / f"{name}.csv", frame)
        for name, frame in (beside or {}).items():
            write_csv(self.folder / f"beside-{name}.csv", frame)

    def _stored(self, case: int) -> list[Job]:
        names = (path.stem for path in (self.folder / "jobs").glob(f"case{case}-*.npz"))
        found = filter(None, (re.fullmatch(r"case\d+-agents(\d+)-(\d+)", name) for name in names))
        jobs = [Job(case, range(int(match[1]), int(match[2]) + 1)) for match in found]
        return [job for job in jobs if job.agents.stop <= self.record["config"]["agents"]]

    def _path(self, job: Job) -> Path:
        return self.folder / "jobs" / f"{job.name}.npz"

    def _read(self, job: Job) -> tuple[Arrays, dict[str, Any]] | None:
        """Return a job's arrays and the record of its code, or None if its file is damaged."""
        path, arrays = self._path(job), None
        with contextlib.suppress(OSError):
            arrays = read_arrays(path.read_bytes())
        if arrays is None:
            return None
        stamp = str(arrays.pop("run", ""))
        for code in (self.record, *self.record.get("earlier_code", ())):
            if stamp == _stamp(code, job.case):
                return arrays, code
        raise GridnoiseError(
            f"{path} belongs to a run with other settings or code than {self.folder / 'run.json'} "
            "records. If that file is damaged or was edited, restore it; otherwise remove the job."
        )


def _stamp(code: dict[str, Any], case: int) -> str:
    """Return a hash of the code and settings of a run, which is stored in each job's file.

    It shows which run a job belongs to, even after its file has been moved.
    """
    hashes = code.get("source_hash"), code.get("own_code", {}).get(str(case))
    text = json.dumps([code["config"], *hashes], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]


def _overlap(first: Job, second: Job) -> bool:
    return first.agents.start < second.agents.stop and second.agents.start < first.agents.stop


def _covering(jobs: Iterable[Job], agents: range) -> list[tuple[Job, int]] | None:
    """Choose stored jobs that together hold all these agents, or return None if there is a gap.

    Each chosen job comes with the number of its first agents to skip, because of overlaps.
    """
    covered, chosen = agents.start, []
    for job in sorted(jobs, key=lambda job: (job.agents.start, -len(job.agents))):
        if covered in job.agents:
            chosen.append((job, covered - job.agents.start))
            covered = job.agents.stop
    return chosen if covered >= agents.stop else None


class RunWriter(RunFolder):
    """A result folder, opened for one experiment to write its jobs into.

    `allow_code_change` has the same meaning as for `run_experiment`.
    """

    def __init__(
        self, folder: Path, experiment: Experiment, allow_code_change: bool = False
    ) -> None:
        self._allow_code_change, self._n_cases = allow_code_change, experiment.n_cases
        own_code = {str(case): experiment.own_code(case) for case in range(experiment.n_cases)}
        record = {
            "format": FORMAT,
            "format_version": 1,
            "package_version": __version__,
            "source_hash": source_hash(),
            "own_code": {case: code for case, code in own_code.items() if code},
            "config": experiment.settings,
        }
        super().__init__(folder, record)

    @classmethod
    def first_free(
        cls,
        stem: Path,
        experiment: Experiment,
        allow_code_change: bool,
        say: Callable[[str], object],
    ) -> Path:
        """Return the first folder of `stem`, `stem-2`, ... that is free or holds this same run."""

        def will_do(path: Path) -> bool:
            obstacle = cls(path, experiment, allow_code_change)._obstacle()
            if obstacle and GO_ON in obstacle:
                say(f"Passing over {path}, which {obstacle}.")
            return not obstacle

        return free_folder(stem, will_do)

    @contextlib.contextmanager
    def writing(self, shard: shards.Shard) -> Iterator[None]:
        """Claim the folder for one shard of the run during a `with` block, and write `run.json`.

        If the folder cannot be used, this raises and leaves its results as they were.
        """
        self.refuse_obstacle()
        self.folder.mkdir(parents=True, exist_ok=True)
        has_locks = shards.has_locks(self.folder)
        with contextlib.ExitStack() as held:
            with shards.gate(self.folder) if has_locks else contextlib.nullcontext():
                self.take_over()
                if has_locks and held.enter_context(shards.claimed(self.folder, shard)):
                    for left_by_a_kill in self.folder.glob(f"jobs/.*{PARTIAL}"):
                        left_by_a_kill.unlink()
                with replacing(self.folder / "run.json") as file:
                    file.write(json.dumps(self.record, indent=2).encode() + b"\n")
                (self.folder / "jobs").mkdir(exist_ok=True)
            yield

    def take_over(self) -> None:
        """Adopt the jobs that are already stored in a result folder, so that a run can resume.

        The run's `record` notes which jobs were computed by another version of the code.
        """
        self.refuse_obstacle()
        if not (self.folder / "run.json").exists():
            return
        before, earlier = RunFolder(self.folder), dict[int, dict[str, Any]]()
        if not (self._allow_code_change or "earlier_code" in before.record):
            return
        for case in range(self._n_cases):
            for job in sorted(before._stored(case), key=lambda job: job.agents.start):
                _, code = before._read(job) or (None, None)
                if code and _stamp(code, case) != _stamp(self.record, case):
                    entry = {key: code[key] for key in _CODE if key in code}
                    earlier.setdefault(id(code), entry | {"jobs": []})["jobs"].append(job.name)
        if earlier:
            self.record |= {"format_version": 2, "earlier_code": list(earlier.values())}

    def save(self, job: Job, results: Arrays) -> None:
        """Write a job's results into the folder, and remove any note of an earlier failure."""
        with replacing(self._path(job)) as file:
            # The file is not compressed, because that would take longer than all the statistics.
            np.savez(file, allow_pickle=False, run=_stamp(self.record, job.case), **results)
        self._failure_path(job).unlink(missing_ok=True)

    def save_failure(self, job: Job, text: str) -> None:
        """Write a file that says why a job failed. It stays until the job succeeds."""
        self._failure_path(job).parent.mkdir(exist_ok=True)
        with replacing(self._failure_path(job)) as file:
            file.write(text.encode(errors="replace"))

    def refuse_obstacle(self) -> None:
        """Raise if the folder holds another run, or files that this run would overwrite."""
        if obstacle := self._obstacle():
            other = ", or choose" if GO_ON in obstacle else ". Choose"
            raise GridnoiseError(f"{self.folder} {obstacle}{other} another folder with --out.")

    def _failure_path(self, job: Job) -> Path:
        return self.folder / FAILURES / f"{job.name}.txt"

    def _obstacle(self) -> str | None:
        """Return the words that say why this run cannot use the folder, or None if it can."""
        if self.folder.exists() and not self.folder.is_dir():
            return "is a file"
        # The files are listed before the record is read, since another shard may write it any time.
        taken = [path.name for name in _OWN_NAMES for path in self.folder.glob(name)]
        if not taken:
            return None
        try:
            stored = read_record(self.folder)
        except GridnoiseError:
            return f"holds {taken[0]}, which a run could overwrite"
        ours, theirs = json.loads(json.dumps(self.record["config"])), stored["config"]
        is_other_code = stored.get("source_hash") != self.record["source_hash"]
        if is_other_code and ours != theirs:
            with contextlib.suppress(GridnoiseError):  # this version may fill in more defaults
                theirs = json.loads(json.dumps(build_experiment(theirs).settings))
        if differing := [key for key in ours | theirs if theirs.get(key) != ours.get(key)]:
            way = f". `gridnoise run {self.folder}` goes on with that one" if is_other_code else ""
            return f"holds a different experiment (in {', '.join(differing)}){way}"
        if self._allow_code_change:
            return None
        if is_other_code:
            return (
                f"holds a run made by other code (version {stored['package_version']}): "
                f"gridnoise-gym was upgraded or edited since. {GO_ON}"
            )
        for case, code in self.record["own_code"].items():
            if stored.get("own_code", {}).get(case) != code and self._stored(int(case)):
                return (
                    f"holds jobs/case{case}-*, which an earlier version of your module computed. "
                    + GO_ON
                )
        return None


def read_record(folder: Path) -> dict[str, Any]:
    """Read a result folder's `run.json`, and raise if it is missing, damaged or too new."""
    try:
        record: dict[str, Any] = json.loads((folder / "run.json").read_bytes())
        is_run = record["format"] == FORMAT and isinstance(record["config"]["agents"], int)
        is_newer = record["format_version"] > FORMAT_VERSION and record["package_version"]
    except (OSError, ValueError, LookupError, TypeError):
        is_run = False
    if not is_run or "package_version" not in record:
        raise GridnoiseError(f"{folder} holds no run: it has no readable run.json.")
    if is_newer:
        raise GridnoiseError(f"{folder} was written by a newer gridnoise-gym. Upgrade to read it.")
    return record
