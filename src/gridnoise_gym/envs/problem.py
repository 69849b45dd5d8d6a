"""The one description of an env that everything which trains, solves or scores takes."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, Self, TypeVar, overload

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from gridnoise_gym import checks
from gridnoise_gym.envs.common import view_unchecked
from gridnoise_gym.envs.single import NoisyEnv
from gridnoise_gym.envs.vector import NoisyVectorEnv
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.clean import CleanPart
from gridnoise_gym.mdp.model import MDP, MEMORY_BUDGET
from gridnoise_gym.mdp.tables import EnumeratedTask, TableTask, enumerated
from gridnoise_gym.mdp.unwrap import unwrap, unwrap_vector
from gridnoise_gym.noise import Noise, as_changes
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.boards import BoardTask, with_boards
from gridnoise_gym.tasks.outcomes import states_of

KEPT_BOARDS = 2**16  # The returns of this many boards stay in memory, which takes about 30 MB.
MOST_BOARDS = 10**6  # One call solves at most this many boards, which takes hours.

Vector = TypeVar("Vector", bound=NoisyVectorEnv)
# The optimal and the random return, each under its name and whether it keeps to legal actions.
Bounds = dict[tuple[str, bool], float]


@functools.lru_cache(maxsize=KEPT_BOARDS)
def bounds_of_board(digest: bytes) -> Bounds:
    """Return the bounds that this process has found for one board so far. Callers add to them."""
    return {}


class _Viewer(NoisyVectorEnv):
    """An env that only shows states and never takes a step, so any budget allows it."""

    is_counted = True


@dataclasses.dataclass
class _Solved:
    """The work that has been done for a game, which problems of that game share."""

    tables: TableTask | None = None
    mdp: MDP | None = None  # the last one that was asked for
    bounds: dict[tuple[Noise, int | None], Bounds] = dataclasses.field(default_factory=dict)


@dataclasses.dataclass(frozen=True, eq=False)
class Problem:
    """A task under one noise and one time limit, with the observations that an agent gets.

    Attributes:
        task: The task, with its own arguments fixed.
        noise: The context.
        time_limit: The steps after which an episode is truncated, or None.
        obs_type: The kind of observation.
        view_radius: The radius of the centred view, or None for any other observation.
        board: For a task with many boards, the only one that is played. None stands for all.
        user: The function that the user called, which error messages name.
    """

    task: Task
    noise: Noise
    time_limit: int | None
    obs_type: str
    view_radius: int | None = None
    board: int | None = None
    user: str = "This"
    _solved: _Solved = dataclasses.field(default_factory=_Solved, repr=False)

    @classmethod
    def of(cls, env: gym.Env[Any, Any], user: str) -> Self:
        """Describe a single env. Refuse one whose wrappers may change the game or its view."""
        return cls._inside(env, *unwrap(env, user), user)

    @classmethod
    def ignoring_view(cls, env: gym.Env[Any, Any] | VectorEnv[Any, Any, Any], user: str) -> Self:
        """Describe a single or a vector env for the solver, which needs no observations."""
        if isinstance(env, VectorEnv):
            return cls._inside(env, *unwrap_vector(env, user), user)
        return cls._inside(env, *unwrap(env, user, keep_observations=False), user)

    @classmethod
    def _inside(cls, env: Any, task: Task, noise: Noise, limit: int | None, user: str) -> Self:
        solved = _Solved()
        if isinstance(task, EnumeratedTask):  # A small env may run on tables, which we can reuse.
            solved.tables, task = task, task.source
        native = env.unwrapped
        return cls(task, noise, limit, native.obs_type, native.view_radius, None, user, solved)

    def replace(self, **changes: Any) -> Self:
        """Return this problem with other values for some of its attributes."""
        if changes.keys() & {"task", "board"}:
            changes["_solved"] = _Solved()
        return dataclasses.replace(self, **changes)

    def on_board(self, board: int) -> Self:
        """Return this problem with every episode on one board."""
        return self.replace(board=with_boards(self.task, self.user).checked_board(board))

    def on_boards(self, boards: Sequence[int] | Array) -> "OnBoards":
        """Return this problem on each of some boards, for exact answers."""
        numbers = with_boards(self.task, self.user).checked_boards(boards)
        if self.time_limit is None:
            raise checks.GridnoiseError(f"{self.user} needs an env with a time limit.")
        if len(numbers) > MOST_BOARDS:
            raise checks.TooLargeError(
                f"{self.user} solves each board, and takes at most {MOST_BOARDS:,} at a time, not "
                f"{len(numbers):,}. Pass a sample of them, such as range(200)."
            )
        return OnBoards(self, np.asarray(numbers, np.int64))

    def env(self, kind: type[NoisyEnv] = NoisyEnv) -> gym.Env[Any, Any]:
        """Make a single env that plays this problem."""
        env = kind(self._played_task(), **self._arguments())
        return env if self.time_limit is None else gym.wrappers.TimeLimit(env, self.time_limit)

    def vector(
        self,
        size: int,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        kind: type[Vector] = NoisyVectorEnv,  # type: ignore[assignment]
    ) -> Vector:
        """Make a vector env that plays this problem. It steps on the calling thread alone."""
        options = {"max_episode_steps": self.time_limit, "autoreset_mode": autoreset_mode}
        arguments: dict[str, Any] = options | self._arguments()
        envs = kind(size, self._played_task(), **arguments)
        envs.workers = 1
        return envs

    @functools.cached_property
    def game(self) -> Task:
        """The task whose states the solver numbers: with a `board`, the game on that board."""
        if self.board is None or not isinstance(self.task, BoardTask):
            return self.task
        return self.task.fixed(self.board)

    def mdp(self) -> MDP:
        """Return the explicit MDP. It is kept, and problems from `replace` reuse its tables."""
        solved = self._solved
        if solved.mdp is None:
            solved.tables = solved.tables or enumerated(self.game, self.user)
            solved.mdp = MDP(CleanPart(solved.tables), self.noise, self.time_limit, MEMORY_BUDGET)
        elif (solved.mdp.context, solved.mdp.horizon) != (self.noise, self.time_limit):
            solved.mdp = solved.mdp.with_context(self.noise)
            solved.mdp.horizon = self.time_limit
        return solved.mdp

    def optimal_return(self, masked: bool = True) -> float:
        """Return the best expected return. With `masked`, only legal actions are allowed."""
        if ("optimal", masked) not in self.known_bounds:
            self.known_bounds["optimal", masked] = self.mdp().solve(masked=masked).value
        return self.known_bounds["optimal", masked]

    def random_return(self, masked: bool = True) -> float:
        """Return the expected return of random play, which with `masked` takes legal actions."""
        if ("random", masked) not in self.known_bounds:
            self.known_bounds["random", masked] = self.mdp().evaluate(None, masked=masked).value
        return self.known_bounds["random", masked]

    @functools.cached_property
    def known_bounds(self) -> Bounds:
        """The optimal and random returns that have been found. A process solves a board once."""
        if self.board is None or not isinstance(self.task, BoardTask):
            return self._solved.bounds.setdefault((self.noise, self.time_limit), {})
        # Without jumps, only `slip` has an effect, so other noise seeds share the answers.
        noise = self.noise if self.noise.mean or self.noise.std else Noise(slip=self.noise.slip)
        key = self.task.game_on(self.board), as_changes(noise), self.time_limit
        return bounds_of_board(hashlib.sha256(repr(key).encode()).digest())

    def view(self, indices: Array) -> tuple[Array, Array]:
        """Return the observations and the action masks of some of the MDP's states."""
        if self.board is None or not isinstance(self.task, BoardTask):
            return self._viewer.view_states(indices)
        states = self.task.states_on(self.board, states_of(self.game, indices))
        return view_unchecked(self._viewer, states)

    @functools.cached_property
    def _viewer(self) -> NoisyVectorEnv:
        return _Viewer(1, self.task, **self._view_arguments())

    def _played_task(self) -> Task:
        if self.board is None or not isinstance(self.task, BoardTask):
            return self.task
        return self.task.choosing(self.task.checked_choice([self.board]))

    def _view_arguments(self) -> dict[str, Any]:
        radius = {"view_radius": self.view_radius} if self.view_radius else {}
        return {"obs_type": self.obs_type} | radius

    def _arguments(self) -> dict[str, Any]:
        return self._view_arguments() | as_changes(self.noise)


class OnBoards(Sequence[Problem]):
    """One problem on each of some boards. Each is made when it is read, so no MDP is kept."""

    def __init__(self, problem: Problem, numbers: Array) -> None:
        self._problem, self.numbers = problem, numbers

    def __len__(self) -> int:
        return len(self.numbers)

    def __iter__(self) -> Iterator[Problem]:
        return map(self._problem.on_board, self.numbers)

    @overload
    def __getitem__(self, place: int) -> Problem: ...
    @overload
    def __getitem__(self, place: slice) -> "OnBoards": ...
    def __getitem__(self, place: int | slice) -> "Problem | OnBoards":
        if isinstance(place, slice):
            return OnBoards(self._problem, self.numbers[place])
        return self._problem.on_board(self.numbers[place])
