"""Other fast suites, where they are installed. Their games differ from ours, and have no noise.

`PEER_PYTHON` may name the Python of another environment that has them.
"""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from benchmarks.envs import V3, many_envs, one_env
from benchmarks.measure import NOISE, Row, Work, race

BREAKOUT = "BreakoutNoisy-v0"


def _against(peer_work: str, game: str, what: str, ours: Callable[[], Work]) -> Row:
    script, name = Path(__file__).with_name("peer_process.py"), peer_work.partition("_")[0]
    command = [
        os.environ.get("PEER_PYTHON", sys.executable),
        "-P",
        "-W",
        "ignore",
        script,
        peer_work,
    ]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as peer:

        def work() -> int:
            print(file=peer.stdin, flush=True)
            return int(peer.stdout.readline())

        if version := peer.stdout.readline().strip():
            return race(what, ours(), f"{name} {version}, {game}", work, None)
    return Row(what, "skipped", f"{name} {'failed' if peer.returncode else 'is not installed'}")


def rows() -> Iterator[Row]:
    """Time our envs against those of other suites, and yield a row for each suite."""
    grid = NOISE | {"obs_type": "grid"}
    yield _against(
        "minatar", "Breakout", "Breakout, grid, one env", lambda: one_env(BREAKOUT, 60_000, **grid)
    )
    yield _against(
        "gymnax", "Breakout", "Breakout, grid, 1,024 envs", lambda: many_envs(BREAKOUT, **grid)
    )
    yield _against(
        "envpool",
        "FrozenLake",
        "Pacman, index, 1,024 envs",
        lambda: many_envs(V3, obs_type="index", **NOISE),
    )
    yield _against(
        "envpool_atari",
        "MsPacman",
        "Pacman, rgb, 256 envs",
        lambda: many_envs(V3, 256, 100, obs_type="rgb", **NOISE),
    )
