"""Exact answers on generated boards, beside the solver of the last release.

Both run this file in a process of their own, on one thread, and take turns with the same boards.
"""

import contextlib
import itertools
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

RELEASE = "c3635e9"
ROOT = Path(__file__).parents[1]
MAZES, GAME = "PacmanNoisy-Mazes-v0", {"size": (9, 9), "food": 3, "slip": 0.2}
# For each kind of work: its row, the boards in one turn, and the ratio that it aims at.
WORK = {
    "optima": ("optimal_returns, 9 x 9 boards", 30, 12),
    "two-ghosts": ("  with two ghosts", 1, 20),
    "DoorKey": ("  of DoorKey, beside the release's Pacman", 10, 5),
    "Eaters": ("  of Eaters, beside the release's Pacman", 10, 1),
    "scores": ("score_on_boards with vector_ppo, 100 new boards", 100, 5),
}
LARGE = {
    "21 x 21, 5 food": {"size": (21, 21), "food": 5},
    "13 x 13, 4 food, two ghosts": {"size": (13, 13), "food": 4, "ghosts": 2},
    "9 x 9, three ghosts": {"ghosts": 3},
}


def _work_on(kind: str) -> Callable[[list[int]], object]:
    import gymnasium as gym

    import gridnoise_gym as gn

    if kind in ("DoorKey", "Eaters") and f"{kind}Noisy-Mazes-v0" in gym.registry:
        env = gym.make(f"{kind}Noisy-Mazes-v0", slip=GAME["slip"])
        return lambda boards: gn.optimal_returns(env, boards, workers=1)
    if kind != "scores":  # The release has only Pacman.
        env = gym.make(MAZES, ghosts=1 + (kind == "two-ghosts"), **GAME)
        return lambda boards: gn.optimal_returns(env, boards, workers=1)

    import torch

    from gridnoise_gym.sb3 import VectorPPOAgent

    torch.set_num_threads(1)
    envs = gym.make_vec(MAZES, 256, obs_type="egocentric", autoreset_mode="SameStep", **GAME)
    agent, env = VectorPPOAgent(envs).learn(200_000), gym.make(MAZES, obs_type="egocentric", **GAME)
    return lambda boards: gn.score_on_boards(agent, env, boards, workers=1)


def _serve(kind: str) -> None:
    """For each line of input, work on some new boards, and print the processor time so far."""
    work, numbers = _work_on(kind), itertools.count()
    for _ in sys.stdin:
        work(list(itertools.islice(numbers, WORK[kind][1])))
        print(time.process_time(), flush=True)


def _released_source() -> Path:
    """Unpack the release's source, once, so that its compiled kernels are kept."""
    folder = Path(tempfile.gettempdir(), f"gridnoise-{RELEASE}")
    if not (folder / "src").exists():
        folder.mkdir(exist_ok=True)
        archive = subprocess.check_output(["git", "archive", RELEASE, "src"], cwd=ROOT)
        subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return folder / "src"


def rows() -> Iterator[object]:
    """Yield the rows beside the release, in processor time, and then those of large boards."""
    from benchmarks.measure import Row, process, race

    seconds: dict[Path, float] = {}  # the processor time that each process has used

    def worker(stack: contextlib.ExitStack, source: Path, kind: str) -> Callable[[], int]:
        variables = os.environ | {"PYTHONPATH": str(source), "OMP_NUM_THREADS": "1"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        command = [sys.executable, "-P", __file__, kind]
        child = stack.enter_context(subprocess.Popen(command, env=variables, **pipes))

        def work() -> int:
            print(file=child.stdin, flush=True)
            seconds[source] = float(child.stdout.readline())
            return WORK[kind][1]

        return work

    for kind, (what, _, target) in WORK.items():
        with contextlib.ExitStack() as stack:
            ours, theirs = (
                worker(stack, each, kind) for each in (ROOT / "src", _released_source())
            )
            yield race(what, ours, "version 0.2.0", theirs, target, lambda: sum(seconds.values()))

    script = (
        "import time, gymnasium as gym, gridnoise_gym as gn\n"
        "gn.optimal_returns(gym.make({id!r}, ghosts={game!r}.get('ghosts', 1), food=1), [0])\n"
        "env, start = gym.make({id!r}, **{game!r}), time.process_time()\n"
        "gn.optimal_returns(env, [100], workers=1)\n"
        "print(time.process_time() - start)"
    )
    for name, changes in LARGE.items():
        code = script.format(id=MAZES, game=GAME | changes)
        process("-c", code)  # Compiling takes more memory than solving.
        found = process("-c", code)
        cell = f"{float(found.output):.2g} s, {found.megabytes:.0f} MB"
        yield Row(f"The optimum of {name}", cell, target="300 MB", met=found.megabytes < 300)


if __name__ == "__main__":
    _serve(sys.argv[1])
