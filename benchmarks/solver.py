"""Exact answers: the time and memory of enumerating and solving, as the board grows."""

import time
import timeit
import tracemalloc
from collections.abc import Iterator

import gymnasium as gym
import numpy as np

from benchmarks.envs import V3
from benchmarks.measure import NOISE, Row, Work, race
from gridnoise_gym import MDP, TooLargeError
from gridnoise_gym.mdp.solving import Solution
from gridnoise_gym.noise import level_name

# 56 cells and two food: ten times the states of v3.
LARGER = """
%%%%%%%%%%%%%
%P          %
% %%% %%% % %
%   %.%     %
% %   %  %% %
%  %%    %  %
% %   %%   G%
%.  %     % %
%%%%%%%%%%%%%
"""


SWEEPS = 100  # neither board's values have settled by then, so all of them are made


def _seconds(layout: str, **options: int) -> float:
    """Return the seconds that it takes to enumerate and solve a board, at best of three."""
    env = gym.make(V3, layout=layout, **NOISE)
    return min(timeit.repeat(lambda: MDP.from_env(env).solve(**options), number=1, repeat=3))


def _megabytes(layout: str) -> float:
    env = gym.make(V3, layout=layout, **NOISE)
    tracemalloc.start()
    MDP.from_env(env).solve(horizon=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 2**20


def rows() -> Iterator[Row]:
    """Measure the solver's time and memory, and yield a row for each result."""
    boards = "v3", LARGER
    small, large = (MDP.from_env(gym.make(V3, layout=board, **NOISE)) for board in boards)
    seconds, more_seconds = map(_seconds, boards)
    yield Row(
        f"Solve v3, {small.n_states:,} states", f"{seconds:.3f} s", target="1 s", met=seconds <= 1
    )
    yield Row(
        f"Solve {large.n_states:,} states",
        f"{more_seconds:.3g} s",
        "v3",
        f"{more_seconds / seconds:.0f}x the time",
    )

    # Both boards have the same items, so a sweep and its weights grow as states x targets.
    allowed = large.n_states * large.n_targets / (small.n_states * small.n_targets)
    for what, (less, more), unit in (
        (f"  its time for {SWEEPS} sweeps", [_seconds(b, horizon=SWEEPS) for b in boards], "s"),
        ("  its memory", [_megabytes(board) for board in boards], "MB"),
    ):
        cells = f"{more:.3g} {unit}", f"v3: {less:.3g} {unit}", f"{more / less:.0f}x"
        yield Row(what, *cells, f"{allowed:.0f}x at most", more / less <= allowed)

    matrix, rewards = small.to_sparse(), small.rewards.ravel()

    def factored() -> int:
        small.solve(horizon=SWEEPS)
        return SWEEPS

    def sparse() -> int:
        values = np.zeros(small.n_states)
        for _ in range(SWEEPS):
            values = (rewards + matrix @ values).reshape(small.n_states, -1).max(axis=1)
        return SWEEPS

    yield race("Value iteration on v3, sweeps", factored, "SciPy sparse", sparse, None)

    crossroads = MDP.from_env(gym.make("PacmanNoisy-Crossroads-v0"))

    def sweeping(**context: float) -> Work:
        """Sweep with the general solver, which is what finds the values of all states."""
        mdp = crossroads.with_context(context)
        return lambda: Solution([mdp.dynamics(True)], 10, 1.0).horizon

    for context in {"mean": 0.1}, {"slip": 0.2}, {"mean": 0.1, "std": 0.1, "branching": 1}:
        what = f"Sweeps of crossroads, {level_name(context)}"
        yield race(what, sweeping(**context), "clean", sweeping(), 0.2)

    start = time.perf_counter()
    try:
        MDP.from_env(gym.make(V3, layout="smallClassic"))
    except TooLargeError:
        seconds = time.perf_counter() - start
        yield Row(
            "Refuse to enumerate smallClassic", f"{seconds:.3f} s", target="1 s", met=seconds <= 1
        )
