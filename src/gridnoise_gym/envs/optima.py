"""The exact optimal return of each of a task's boards."""

from collections.abc import Sequence

import numpy as np

from gridnoise_gym.core.progress import progress_bar
from gridnoise_gym.envs.problem import AnyEnv, OnBoards, Problem
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import count_workers, map_on_threads
from gridnoise_gym.mdp.sweeps import sweeps_count_as


def optimal_returns(
    env: AnyEnv,
    boards: Sequence[int],
    *,
    workers: int | None = None,
) -> Array:
    """Return the exact optimal return of each board, under the env's noise and time limit.

    Args:
        env: An env with generated boards: a single one, or a vector env with one context for all.
        boards: Their numbers. They need not be among the env's own.
        workers: The threads that solve boards; by default one for each core.
    """
    problems = Problem.ignoring_view(env, "optimal_returns").on_boards(boards)
    env.unwrapped.check_boards(problems.numbers)  # type: ignore[union-attr]
    return solve_boards(problems, count_workers(workers))


def solve_boards(
    problems: OnBoards, workers: int, masked: bool = True, discount: float = 1.0
) -> Array:
    """Return the optimal return of each of `problems`, which are one game on different boards.

    Up to `workers` threads solve the boards whose result is not cached yet. With `masked`, only
    legal actions are allowed.
    """
    key = "optimal", masked, discount  # among a problem's `known_bounds`
    known, stop = [problem.known_bounds for problem in problems], np.zeros(1, bool)
    # Equal boards share their dict of bounds, so each of them is solved only once.
    waiting = {id(each): k for k, each in enumerate(known) if key not in each}
    places = iter(waiting.values())

    def solve_some(thread: int) -> None:
        # A thread takes one board after another, since waking it for each would cost a third more.
        for k in places:
            problem = problems[k]
            problem.mdp().stop = stop
            with sweeps_count_as(advance, 1, n_solves=1):
                known[k][key] = problem.mdp().solve(masked=masked, discount=discount).value

    n_threads = min(problems[0].threads_that_fit(workers), len(waiting))
    with progress_bar("Solving boards", len(waiting)) as advance:
        map_on_threads(solve_some, range(n_threads), n_threads, stop)
    return np.array([each[key] for each in known])
