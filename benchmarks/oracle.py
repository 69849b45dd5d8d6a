"""The oracle's speed beside the env alone, and its memory over many new boards."""

import time
from collections.abc import Iterator

import gymnasium as gym
import numpy as np

import gridnoise_gym as gn
from benchmarks.boards import GAME, MAZES
from benchmarks.measure import Row, Work, process, race
from gridnoise_gym.scoring.policies import random_legal_actions

N_ENVS, N_BOARDS, N_STEPS = 1024, 1000, 500
NEW_BOARDS, BUDGET_MB = 20_000, 100


def _replay(envs: gym.vector.VectorEnv) -> Work:
    """Record legal random play, and return work that plays the same steps again."""
    generator, batches, info = np.random.default_rng(0), [], envs.reset(seed=0)[1]
    start = envs.unwrapped.get_state()
    for _ in range(N_STEPS):
        batches.append(random_legal_actions(generator, info["action_mask"]))
        info = envs.step(batches[-1])[4]

    def work() -> int:
        envs.unwrapped.set_state(start)
        for actions in batches:
            envs.step(actions)
        return N_STEPS * N_ENVS

    return work


def rows() -> Iterator[Row]:
    """Yield the speed with both kinds of autoreset, and then the memory."""
    for mode, what in (
        ("NextStep", "VectorOracle, 1,024 envs on 1,000 solved boards"),
        (
            "SameStep",
            "  with same-step autoreset",
        ),
    ):
        arguments = {"boards": range(N_BOARDS), "autoreset_mode": mode, "workers": 1, **GAME}
        graded, plain = (gym.make_vec(MAZES, N_ENVS, **arguments) for _ in range(2))
        ours, alone = _replay(gn.VectorOracle(graded)), _replay(plain)
        yield race(what, ours, "the env alone", alone, 0.4, time.process_time)

    script = (
        "import sys, gymnasium as gym, gridnoise_gym as gn\n"
        f"envs = gym.make_vec({MAZES!r}, 100, **{GAME!r})\n"
        f"envs = gn.VectorOracle(envs, memory_budget={BUDGET_MB} * 2**20)\n"
        "for first in range(0, int(sys.argv[1]), 100):\n"
        "    envs.reset(options={'board': range(first, first + 100)})"
    )
    start, end = (process("-c", script, count).megabytes for count in (0, NEW_BOARDS))
    yield Row(
        f"The oracle's memory after {NEW_BOARDS:,} new boards, with a budget of {BUDGET_MB} MB",
        f"{end - start:.0f} MB more than at its start",
    )
