"""The exact optimum of each of a task's boards, solved once in a process."""

import contextlib
import functools
import hashlib
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gridnoise_gym import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import as_they_end, count_workers
from gridnoise_gym.mdp.clean import CleanPart
from gridnoise_gym.mdp.model import MDP, MEMORY_BUDGET
from gridnoise_gym.mdp.tables import enumerated
from gridnoise_gym.mdp.unwrap import unwrap, unwrap_vector
from gridnoise_gym.noise import Noise, as_changes
from gridnoise_gym.progress import progress_bar
from gridnoise_gym.tasks.boards import BoardTask, with_boards

KEPT_BOARDS = 2**16  # whose returns are kept, in about 30 MB


@functools.lru_cache(maxsize=KEPT_BOARDS)
def _known(digest: bytes) -> dict[str, float]:
    return {}


class BoardMDPs(NamedTuple):
    """The MDP of each board of a task, under one context and time limit. Errors name `user`."""

    task: BoardTask
    context: Noise
    time_limit: int
    user: str

    @classmethod
    def of(cls, env: Any, user: str, keep_observations: bool = False) -> "BoardMDPs":
        """Return those of a single env or, where observations do not matter, of a vector env."""
        if isinstance(env, gym.vector.VectorEnv) and not keep_observations:
            task, context, time_limit = unwrap_vector(env, user)
        else:
            task, context, time_limit = unwrap(env, user, keep_observations)
        boards = with_boards(task, user)
        if time_limit is None:
            raise checks.GridnoiseError(f"{user} needs an env with a time limit.")
        return cls(boards, context, time_limit, user)

    def mdp(self, board: int) -> MDP:
        """Return one board's MDP."""
        clean = CleanPart(enumerated(self.task.fixed(board), self.user))
        return MDP(clean, self.context, self.time_limit, MEMORY_BUDGET)

    def known(self, board: int) -> dict[str, float]:
        """Return the returns that this process has found on a board, by name. Callers add to it."""
        noise = self.context
        noise = noise if noise.mean or noise.std else Noise(slip=noise.slip)  # the rest is unused
        problem = self.task.game_on(board), as_changes(noise), self.time_limit
        return _known(hashlib.sha256(repr(problem).encode()).digest())

    def optimal(self, boards: Sequence[int], workers: int) -> Array:
        """Return the optimal return of each board."""
        known, stop = {board: self.known(board) for board in boards}, np.zeros(1, bool)
        waiting = {id(each): board for board, each in known.items() if "optimal" not in each}

        def solve(board: int) -> float:
            mdp = self.mdp(board)
            mdp.stop = stop
            return mdp.solve().value

        solved = as_they_end(solve, waiting.values(), workers, lambda: stop.fill(True))
        with contextlib.closing(solved), progress_bar("Solving boards", len(waiting)) as advance:
            for board, value in solved:
                known[board]["optimal"] = value
                advance(1)
        return np.array([known[board]["optimal"] for board in boards])


def optimal_returns(env: Any, boards: Sequence[int], *, workers: int | None = None) -> Array:
    """Return the exact optimal return of each board, under the env's noise and time limit.

    Args:
        env: A `PacmanNoisy-Mazes-v0`: a single env, or a vector env with one context for all.
        boards: Their numbers. They need not be among the env's own.
        workers: The threads that solve boards; by default one for each core.
    """
    mdps = BoardMDPs.of(env, "optimal_returns")
    env.unwrapped.check_boards(numbers := mdps.task.checked_boards(boards))
    return mdps.optimal([*map(int, numbers)], count_workers(workers))
