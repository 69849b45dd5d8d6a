"""The one description of an env that everything which trains, solves or scores takes."""

import dataclasses
import functools
import hashlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self, overload

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

from gridnoise_gym import registry
from gridnoise_gym.core import checks
from gridnoise_gym.envs.common import EnvCore
from gridnoise_gym.envs.vector import NoisyVectorEnv
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.clean import Enumeration
from gridnoise_gym.mdp.model import MDP, MEMORY_BUDGET
from gridnoise_gym.mdp.tables import TableTask, check_same_states
from gridnoise_gym.mdp.unwrap import unwrap, unwrap_vector
from gridnoise_gym.noise import ContextLike, Noise, as_changes
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.base import CENTRED, VIEW_RADIUS
from gridnoise_gym.tasks.boards import BoardTask, with_boards

KEPT_BOARDS = 2**16  # The returns of this many boards stay in memory, which takes about 30 MB.
_STATES_AT_ONCE = 2**26  # Threads solve at most this many states side by side, in a few GB.
MOST_BOARDS = 10**6  # One call solves at most this many boards, which takes hours.

# The optimal and the random return, by name, whether they keep to legal actions, and discount.
Bounds = dict[tuple[str, bool, float], float]
AnyEnv = gym.Env[Any, Any] | VectorEnv[Any, Any, Any]


@functools.lru_cache(maxsize=KEPT_BOARDS)
def bounds_of_board(digest: bytes) -> Bounds:
    """Return this process's cache of one board's optimal and random returns.

    `digest` identifies the board, the noise and the time limit. Callers add to the dict.
    """
    return {}


def noise_in_effect(noise: Noise) -> Noise:
    """Return `noise` without the fields that change nothing, so that equal MDPs share answers.

    Without jumps, only `slip` has an effect.
    """
    return noise if noise.mean or noise.std else Noise(slip=noise.slip)


class _Viewer(NoisyVectorEnv):
    """An env that only shows states and never takes a step, so any budget allows it."""

    is_counted = True


@dataclasses.dataclass
class _Solved:
    """A game's MDP under one noise, and its bounds. Problems with another view share them."""

    mdp: MDP | None = None
    bounds: Bounds = dataclasses.field(default_factory=dict)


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
        own_noise: Whether each agent meets MDPs of its own, as in `of_agent`.
        env_id: The id that its envs have in their `spec`.
        user: The function that the user called, which error messages name.
    """

    task: Task
    noise: Noise
    time_limit: int | None
    obs_type: str
    view_radius: int | None = None
    board: int | None = None
    own_noise: bool = False
    env_id: str = "Env"
    user: str = "This"
    # This holds one `Enumeration`, from when it is first needed.
    _enumerations: list[Enumeration] = dataclasses.field(default_factory=list, repr=False)
    _viewers: dict[object, NoisyVectorEnv] = dataclasses.field(default_factory=dict, repr=False)
    _solved: _Solved = dataclasses.field(default_factory=_Solved, repr=False)

    @classmethod
    def of_any(cls, env: AnyEnv, user: str) -> Self:
        """Read a single or a vector env's task, noise, time limit and observations as a `Problem`.

        Raise if a wrapper may change any of them. Errors name `user` as the caller.
        """
        if isinstance(env, VectorEnv):
            return cls._inside(env, *unwrap_vector(env, user, keep_observations=True), user)
        return cls.of(env, user)

    @classmethod
    def of(cls, env: gym.Env[Any, Any], user: str) -> Self:
        """Read the task, noise, time limit and observations of a single env as a `Problem`.

        Raise if a wrapper may change any of them. Errors name `user` as the caller.
        """
        return cls._inside(env, *unwrap(env, user), user)

    @classmethod
    def ignoring_view(cls, env: AnyEnv, user: str) -> Self:
        """Read the task, noise and time limit of a single or a vector env as a `Problem`.

        Wrappers that change only observations are allowed. This is for the solver, which needs no
        observations.
        """
        if isinstance(env, VectorEnv):
            return cls._inside(env, *unwrap_vector(env, user), user)
        return cls._inside(env, *unwrap(env, user, keep_observations=False), user)

    @classmethod
    def of_native(cls, native: EnvCore, user: str) -> Self:
        """Return the task and observations of an unwrapped env, with no noise and no time limit."""
        return cls._inside(native, native.task, Noise(), None, user)

    @classmethod
    def named(cls, env_id: str, arguments: Mapping[str, Any], user: str) -> Self:
        """Make an env from a Gymnasium id and arguments, and return its settings as a `Problem`.

        Those are its task, noise, time limit and observations.
        """
        with registry.plain_errors():
            return cls.of(gym.make(registry.checked_id(env_id), **arguments), user)

    @classmethod
    def _inside(cls, env: Any, task: Task, noise: Noise, limit: int | None, user: str) -> Self:
        shared, native = Enumeration(task, user), env.unwrapped  # A small env may run on tables.
        problem = cls(shared.task, noise, limit, native.obs_type, native.view_radius, user=user)
        return problem.replace(
            env_id=native.spec.id if native.spec else "Env", _enumerations=[shared]
        )

    @property
    def is_enumerable(self) -> bool:
        """Whether the game's states can be enumerated and its episodes have a time limit.

        Exact answers and populations of tabular agents need both.
        """
        return self.game.is_enumerable and self.time_limit is not None

    def replace(self, **changes: Any) -> Self:
        """Return a copy of this problem with `changes` to attributes such as its task or noise.

        The copy drops the cached tables and solutions that the changes outdate.
        """
        if changes.keys() & {"task", "board"}:
            changes["_enumerations"] = []
        if changes.keys() & {"task", "board", "noise", "time_limit"}:
            changes["_solved"] = _Solved()
        return dataclasses.replace(self, **changes)

    def with_noise(self, context: ContextLike | None = None, /, **changes: Any) -> Self:
        """Return this problem with some fields of its noise changed, and an MDP of its own."""
        return self.replace(noise=self.noise.replace(**(as_changes(context) | changes)))

    def of_agent(self, seed: int) -> Self:
        """Return a copy of this problem with the noise that the agent with this `seed` meets.

        If `own_noise` is set, `seed` is XORed into the `noise_seed`. Otherwise the noise stays the
        same.
        """
        return self.with_noise(noise_seed=self.noise.noise_seed ^ (seed if self.own_noise else 0))

    def seen_as(self, obs_type: str | None) -> Self:
        """Return this problem with observations of the kind `obs_type`, if the task offers them.

        Otherwise return the problem unchanged.
        """
        is_offered = obs_type in self.task.obs_types or (
            obs_type == "index" and self.task.is_enumerable
        )
        if not is_offered or obs_type == self.obs_type:
            return self
        is_centred = obs_type == CENTRED and self.task.centred_highs
        return self.replace(obs_type=obs_type, view_radius=VIEW_RADIUS if is_centred else None)

    def check_transfer_to(self, other: "Problem", by_state: bool = False) -> None:
        """Raise unless an agent trained on this problem can be tested on the problem `other`.

        Both need the same actions and shape of observation. If the agent knows states by their
        index, they need the same states too. `by_state` says that it does, whatever the
        observations are.
        """
        if other.task is not self.task and (by_state or self.obs_type == "index"):
            check_same_states(self.tables(), other.tables())
        ours, theirs = self._viewer, other._viewer
        if (ours.observation_space.shape, ours.action_space) != (
            theirs.observation_space.shape,
            theirs.action_space,
        ):
            raise checks.GridnoiseError(
                "Training and tests must have the same actions and observations."
            )

    def on_board(self, board: int) -> Self:
        """Return a copy of this problem that plays every episode on board number `board`."""
        return self.replace(board=with_boards(self.task, self.user).checked_board(board))

    def on_boards(self, boards: Sequence[int] | Array) -> "OnBoards":
        """Return a sequence of copies of this problem, one for each board number in `boards`.

        They are meant to be solved exactly, so raise if there is no time limit or there are too
        many boards.
        """
        numbers = with_boards(self.task, self.user).checked_boards(boards)
        if self.time_limit is None:
            raise checks.GridnoiseError(f"{self.user} needs an env with a time limit.")
        if len(numbers) > MOST_BOARDS:
            raise checks.TooLargeError(
                f"{self.user} solves each board, and takes at most {MOST_BOARDS:,} at a time, not "
                f"{len(numbers):,}. Pass a sample of them, such as range(200)."
            )
        return OnBoards(self, np.asarray(numbers, np.int64))

    def env(self) -> gym.Env[Any, Any]:
        """Make a single env with this problem's task, noise, time limit and observations."""
        fields = registry.spec_fields(self.time_limit, self.arguments)
        return gym.make(EnvSpec(self.env_id, **fields))

    def table_env(self) -> gym.Env[Any, Any]:
        """Make a single env that plays this problem from enumerated tables, and observes indices.

        Code that is given the env then need not enumerate the task again.
        """
        return self.replace(task=self.tables(), obs_type="index", view_radius=None).env()

    def vector(
        self,
        size: int,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        render_mode: str | None = None,
        kind: type[NoisyVectorEnv] = NoisyVectorEnv,
    ) -> NoisyVectorEnv:
        """Make a vector env with this problem's task, noise, time limit and observations.

        It steps on the calling thread alone.
        """
        return kind(
            size,
            max_episode_steps=self.time_limit,
            autoreset_mode=autoreset_mode,
            render_mode=render_mode,
            workers=1,
            **self.arguments,
        )

    @property
    def arguments(self) -> dict[str, Any]:
        """The keyword arguments that give an env this problem's task, observations and noise.

        The time limit is not among them.
        """
        task = self.task
        if self.board is not None and isinstance(task, BoardTask):
            task = task.choosing(task.checked_choice([self.board]))
        return {"task": task} | self._view_arguments | as_changes(self.noise)

    @functools.cached_property
    def game(self) -> Task:
        """The task to enumerate and solve: this problem's own, or the game on its one `board`."""
        if self.board is None or not isinstance(self.task, BoardTask):
            return self.task
        return self.task.fixed(self.board)

    def check_solvable(self) -> None:
        """Raise if the game is too large for the solver."""
        if not self.game.has_factored_steps(self.noise, masked=True):
            self.game.count_states(self.user)

    def threads_that_fit(self, workers: int) -> int:
        """Return how many problems of this size to solve at once, so that the memory holds them."""
        n_states = self.game.n_poses * (self.game.n_items or 1)
        return min(workers, max(_STATES_AT_ONCE // n_states, 1))

    def tables(self) -> TableTask:
        """Return the game with its states and noise-free outcomes enumerated in tables.

        Copies of this problem with another noise or kind of observation share those tables.
        """
        return self._enumerated().tables

    def mdp(self) -> MDP:
        """Return the explicit MDP of this problem's task, noise and time limit, and cache it.

        Only one thread may use it. If the problem is fixed to one `board`, only the MDP's results
        from the start of an episode are right.
        """
        if self._solved.mdp is None:
            self._solved.mdp = MDP(
                self._enumerated(),
                self.noise,
                self.time_limit,
                MEMORY_BUDGET,
                from_start=self.board is not None,
            )
        return self._solved.mdp

    def optimal_return(self, masked: bool = True, discount: float = 1.0) -> float:
        """Return the best expected return. With `masked`, only legal actions are allowed."""
        if (key := ("optimal", masked, discount)) not in self.known_bounds:
            self.known_bounds[key] = self.mdp().solve(masked=masked, discount=discount).value
        return self.known_bounds[key]

    def random_return(self, masked: bool = True, discount: float = 1.0) -> float:
        """Return the expected return of random play, which with `masked` takes legal actions."""
        if (key := ("random", masked, discount)) not in self.known_bounds:
            found = self.mdp().evaluate(None, masked=masked, discount=discount)
            self.known_bounds[key] = found.value
        return self.known_bounds[key]

    def _enumerated(self) -> Enumeration:
        if not self._enumerations:
            self._enumerations.append(Enumeration(self.game, self.user))
        return self._enumerations[0]

    @functools.cached_property
    def known_bounds(self) -> Bounds:
        """The cache of the optimal and random returns that have been computed for this problem.

        Problems on the same numbered board, noise and time limit share it, so that a process solves
        each only once.
        """
        if self.board is None or not isinstance(self.task, BoardTask):
            return self._solved.bounds
        noise = noise_in_effect(self.noise)
        key = self.task.game_on(self.board), as_changes(noise), self.time_limit
        return bounds_of_board(hashlib.sha256(repr(key).encode()).digest())

    def view(self, indices: Array) -> tuple[Array, Array]:
        """Return the observations and the action masks of some of the MDP's states."""
        return self._viewer.view_game(self.game, self.board, indices)

    def view_of(self, states: Array) -> tuple[Array, Array]:
        """Return the observations and the action masks of valid states of `game`.

        The states are rows of fields, as kernels hold them.
        """
        if self.board is not None and isinstance(self.task, BoardTask):
            states = self.task.states_on(self.board, states)
        return self._viewer.view_of(states)

    @property
    def _viewer(self) -> NoisyVectorEnv:
        """A helper env that turns states into observations. All boards of a task share it."""
        if (key := (self.task, self.obs_type, self.view_radius)) not in self._viewers:
            self._viewers[key] = _Viewer(1, self.task, **self._view_arguments)
        return self._viewers[key]

    @property
    def _view_arguments(self) -> dict[str, Any]:
        radius = {"view_radius": self.view_radius} if self.view_radius else {}
        return {"obs_type": self.obs_type} | radius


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
