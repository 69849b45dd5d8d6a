"""Timing two things fairly, and measuring a process of its own."""

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

NOISE = {"mean": 0.3, "std": 0.1}
REPEATS = 7

Work = Callable[[], int]  # does some work, and returns how many units of it


class Row(NamedTuple):
    """One line of the table."""

    what: str
    ours: str
    peer: str = ""
    result: str = ""
    target: str = ""
    met: bool | None = None


def print_table(rows: Iterable[Row]) -> None:
    """Print rows in Markdown, each as it comes."""
    print("| What | Ours | Peer | Ratio | Target | Met |\n" + "| --- " * 6 + "|")
    for *cells, met in rows:
        print(f"| {' | '.join([*cells, {True: 'yes', False: 'NO', None: ''}[met]])} |", flush=True)


def rate(work: Work, clock: Callable[[], float] = time.perf_counter) -> float:
    start = clock()
    return work() / (clock() - start)


def _si(rate: float) -> str:
    prefixes = (1e9, "G"), (1e6, "M"), (1e3, "k")
    unit, prefix = next((each for each in prefixes if rate >= 0.9995 * each[0]), (1, ""))
    return f"{rate / unit:.3g}{prefix}/s"


def race(
    what: str,
    ours: Work,
    peer_name: str,
    peer: Work,
    target: float | None,
    clock: Callable[[], float] = time.perf_counter,
) -> Row:
    """Median rates and their median ratio. The two take turns, so that a busy spell hits both."""
    ours(), peer()
    pairs = [(rate(ours, clock), rate(peer, clock)) for _ in range(REPEATS)]
    our_rate, peer_rate = map(statistics.median, zip(*pairs, strict=True))
    ratio = statistics.median(a / b for a, b in pairs)
    row = Row(what, _si(our_rate), f"{peer_name}: {_si(peer_rate)}", f"{ratio:.3g}x")
    return row if target is None else row._replace(target=f"{target:g}x", met=ratio >= target)


class Process(NamedTuple):
    """What a process took, and what it printed."""

    seconds: float
    megabytes: float
    output: str


def process(*arguments: Any, **variables: str) -> Process:
    """Run Python with these arguments and environment variables."""
    start = time.perf_counter()
    # A child inherits its parent's peak memory, so it is started from a small process.
    launcher = (
        "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True); "
        "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    )
    command = [sys.executable, "-S", "-c", launcher, sys.executable, *map(str, arguments)]
    printed = subprocess.check_output(command, env=os.environ | variables, text=True)
    *lines, peak = printed.splitlines()
    megabytes = int(peak) / (2**20 if sys.platform == "darwin" else 2**10)
    return Process(time.perf_counter() - start, megabytes, "\n".join(lines))
