"""What the Env and the VectorEnv share: their arguments, their envs and their pictures."""

import math
import mmap
import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import error
from gymnasium.envs.registration import EnvSpec

from gridnoise_gym.core import checks
from gridnoise_gym.envs.specs import PortableSpec
from gridnoise_gym.envs.states import EnvState
from gridnoise_gym.envs.window import Window
from gridnoise_gym.kernels import packed, stepping, weights
from gridnoise_gym.kernels.cache import is_built_in
from gridnoise_gym.kernels.dice import STREAM, seeded_streams
from gridnoise_gym.kernels.jit import Array, unrolled
from gridnoise_gym.kernels.sampler import Envs
from gridnoise_gym.kernels.stepping import Observations
from gridnoise_gym.mdp.tables import EnumeratedTask, fastest_form
from gridnoise_gym.noise import FIELDS, Noise, as_changes
from gridnoise_gym.tasks import Task, TaskLike, make_task
from gridnoise_gym.tasks.base import CENTRED, MAX_VIEW_RADIUS, VIEW_RADIUS
from gridnoise_gym.tasks.boards import Boards, BoardTask, Choice, with_boards
from gridnoise_gym.tasks.outcomes import indices_of, states_of

METADATA: dict[str, Any] = {"render_modes": ["rgb_array", "ansi", "human"], "render_fps": 8}
# This variable is set while an agent of the benchmark trains. Its threads and subprocesses see it.
BUDGET_RUNS = "GRIDNOISE_BUDGET_RUNS"
_TABLES_FROM = 16  # with fewer envs, the call into the kernel takes longer than the rules
# Observations are looked up in a table from this many envs on, if that table fits these bytes.
_LOOKING_UP_FROM, _LOOKED_UP_BYTES = 128, 2**20
_BYTES_PER_ENV = 300  # for an env's context, counters, seed and part of `info`
_ARGUMENTS = (*FIELDS, "obs_type", "view_radius", "render_mode", "max_states")


class EnvCore:
    """The base class of the single env and the vector env, which holds some envs of one task."""

    is_counted = False  # whether a benchmark's agent may use this env while it trains
    _spec: EnvSpec | None = None
    view_radius: int | None = None
    _by_index: Array | None = None  # each state's observation, where those are looked up
    _may_be_packed = False  # whether the contexts are known to suit `kernels.packed`
    _has_new_generator = False  # whether the user assigned an `np_random` not yet drawn from
    _window: Window | None = None  # Gymnasium may close an env whose constructor raised

    def _set_up(
        self,
        size: int,
        task: TaskLike,
        obs_type: str,
        render_mode: str | None,
        max_states: int | None,
        arguments: Mapping[str, Any],
        own_arguments: Iterable[str] = (),
    ) -> dict[str, Any]:
        """Check the env's arguments, build its task, and allocate `size` envs without noise.

        Return the `arguments` that the caller must still apply, such as the context's fields.
        """
        if os.environ.get(BUDGET_RUNS) and not self.is_counted:
            raise checks.GridnoiseError(
                "The benchmark could not count the steps of an env that an agent makes for itself. "
                "Use the env that it is given. For more, call gym.make(env.spec) or "
                "gym.make_vec(env.spec, n), which spend the same budget."
            )
        if render_mode is not None:
            checks.choice("render_mode", render_mode, METADATA["render_modes"])
        ours = {*FIELDS, "view_radius"} | ({"workers"} & set(own_arguments))
        task_arguments = {name: value for name, value in arguments.items() if name not in ours}
        self.task = make_task(task, task_arguments, max_states, (*_ARGUMENTS, *own_arguments))
        self.obs_type = obs_type
        self.render_mode = render_mode
        left = {name: value for name, value in arguments.items() if name in ours}
        self.view_radius = self._checked_radius(left.pop("view_radius", None))
        self._space = self.task.observation_space(obs_type, self.view_radius or VIEW_RADIUS)
        self._obs_shape: tuple[int, ...] = self._space.shape or ()
        self._n_actions = self.task.n_actions
        self._obs_size = math.prod(self._obs_shape)
        self._actions = unrolled(self._n_actions)
        if render_mode is None and size >= _TABLES_FROM and self.task.n_items:
            self._move_to_tables(size)
        self._check_room(size)
        self._live = Envs(
            np.zeros((size, self.task.state_size), np.int64),
            np.zeros(size, STREAM),
            np.repeat(weights.pack([Noise()]), size),
        )
        self._started = False
        return left

    def _check_room(self, size: int) -> None:
        """Raise if the memory cannot hold this many envs, with their spaces and two steps."""
        each = _BYTES_PER_ENV + 8 * self.task.state_size + 4 * self._obs_size * self._item_bytes
        try:
            # This asks the system for the memory, and uses none of it.
            mmap.mmap(-1, size * each, access=mmap.ACCESS_COPY).close()
        except OSError:
            raise checks.TooLargeError(
                f"{size:,} envs need about {size * each / 1e9:,.1f} GB, which is more than there "
                "is. Use fewer envs or episodes at once, or a smaller obs_type."
            ) from None

    def _checked_radius(self, given: object) -> int | None:
        """Return the radius of the centred view, or None for any other observation."""
        if self.obs_type == CENTRED and self.task.centred_highs:
            radius = VIEW_RADIUS if given is None else given
            return checks.integer("view_radius", radius, 1, MAX_VIEW_RADIUS)
        if given is not None:
            raise checks.GridnoiseError(
                f"view_radius has no effect unless obs_type={CENTRED!r}, which Pacman and the "
                "games on generated boards offer."
            )
        return None

    def _move_to_tables(self, size: int) -> None:
        """Replace the task by its enumerated tables, where that is faster.

        The observations then come from a table too.
        """
        task = self.task
        if self.obs_type == "index":
            self.task = fastest_form(task)
        elif (
            task.index_decides_observations
            and is_built_in(type(task))
            and task.is_enumerable
            and self.obs_type != "rgb"
            and size >= _LOOKING_UP_FROM
        ):
            n_states = task.count_states("")
            is_small = n_states * self._obs_size * self._item_bytes <= _LOOKED_UP_BYTES
            if is_small and (tables := fastest_form(task)) is not task:
                seen = self.view_of(states_of(task, np.arange(n_states)))[0]
                self.task, self._by_index = tables, seen

    @property
    def _item_bytes(self) -> int:
        return np.dtype(self._space.dtype).itemsize

    @property
    def spec(self) -> EnvSpec | None:
        """The spec from which `gym.make` or `gym.make_vec` made this env."""
        return self._spec

    @spec.setter
    def spec(self, spec: EnvSpec | None) -> None:
        self._spec = spec and PortableSpec.of(spec)
        # To `gym.make`, None means the id's own limit. A vector env learns of that only here.
        if spec and spec.max_episode_steps and spec.kwargs.get("max_episode_steps", -1) is None:
            self._set_time_limit(spec.max_episode_steps)

    def _set_time_limit(self, steps: int) -> None:
        """Set the number of steps after which a vector env truncates an episode.

        It does nothing in a single env, which leaves that to its `TimeLimit` wrapper.
        """

    @property
    def np_random(self) -> np.random.Generator:
        """Gymnasium's random generator. Assigning one seeds the env anew, from its next step."""
        return super().np_random  # type: ignore[misc, no-any-return]

    @np_random.setter
    def np_random(self, generator: np.random.Generator) -> None:
        super(EnvCore, type(self)).np_random.fset(self, generator)  # type: ignore[misc]
        self._has_new_generator = True

    @property
    def context_records(self) -> Array:
        """The envs' own array of context records. Wrappers write checked contexts into it."""
        self._may_be_packed = False
        return self._live.contexts

    @property
    def live(self) -> Envs:
        """The envs' own arrays of states, streams and contexts, for a wrapper that only reads."""
        return self._live

    @property
    def has_started(self) -> bool:
        """Whether the envs have been reset or given a state."""
        return self._started

    @property
    def state_records(self) -> Array:
        """The envs' own array of states, in the form that kernels read, with a row for each env."""
        return self._live.states

    def set_boards(self, boards: Sequence[int] | Array | None, weights: Any = None) -> None:
        """Let all later resets draw from these boards, in proportion to any `weights`.

        None stands for the boards that the env was made with. Running episodes go on.
        """
        task = with_boards(self.task, "set_boards")
        given = task.own_boards if boards is None else boards
        choice = None if boards is None and weights is None else task.checked_choice(given, weights)
        self.check_boards(choice.boards if choice else task.own_boards)
        self.task = task.choosing(choice)

    def board_layout(self, board: int) -> str:
        """Return the text of the board with this number, in the form that `layouts` takes."""
        return with_boards(self.task, "board_layout").layout(board)

    def check_free(self, user: str) -> None:
        """Raise if the caller named `user` may not change this env's noise or train outside it.

        This is an internal hook that allows everything. The benchmark's envs override it.
        """

    def check_boards(self, boards: Boards) -> None:
        """Raise if this env is not allowed to play one of `boards`.

        This is an internal hook that allows every board. The benchmark's envs override it.
        """

    def _starts_on(self, boards: Mapping[int, object]) -> dict[int, Array]:
        """Check the board number chosen for each env, and return the start state on that board."""
        task = with_boards(self.task, "The reset option 'board'")
        numbers = {i: task.checked_board(board) for i, board in boards.items()}
        self.check_boards(np.array([*numbers.values()], np.int64))
        return {i: task.start_on(number) for i, number in numbers.items()}

    @property
    def _choice(self) -> Choice | None:
        return self.task.choice if isinstance(self.task, BoardTask) else None

    def _restore_choice(self, state: EnvState) -> None:
        if isinstance(self.task, BoardTask) and state.choice != self.task.choice:
            self.task = self.task.choosing(state.choice)

    def view_states(self, indices: Sequence[int] | Array) -> tuple[Array, Array]:
        """Return the observations and the action masks of the states with these indices."""
        last = self.task.count_states("view_states") - 1
        if not (isinstance(indices, np.ndarray) and indices.dtype.kind in "iu"):
            indices = np.array(
                [checks.integer("index", index, 0, last) for index in indices], np.int64
            )
        return self.view_game(self.task, None, indices)

    def view_game(self, game: Task, board: int | None, indices: Array) -> tuple[Array, Array]:
        """Return the observations and action masks of some states of `game` (internal).

        `game` is this env's task or, if that has many boards, its game on the one numbered `board`.
        """
        n_states = game.n_poses * (game.n_items or 0)
        states = states_of(game, checks.indices("index", indices, n_states))
        if board is not None:
            states = with_boards(self.task, "A view of a board").states_on(board, states)
        return self.view_of(states)

    def view_of(self, states: Array) -> tuple[Array, Array]:
        """Return the observations and action masks of states, as kernels hold them (internal).

        The states must be valid, since nothing checks them.
        """
        view = self._new_view(len(states))
        # With no env marked, a reset reads no stream or context, and only fills in the view.
        envs = Envs(states, np.zeros(0, STREAM), np.zeros(0, weights.CONTEXT))
        self.task.run(stepping.reset_episodes, envs, view, np.zeros(len(states), bool))
        return self._observe(states, view.obs), view.masks

    def _observe(self, states: Array, written: Array, out: Array | None = None) -> Array:
        """Return the final observations of `states`, given what a kernel has `written` for them.

        They are looked up by index, drawn as pixels or just reshaped, as the env requires.
        """
        if self._by_index is not None:
            # The mode "raise" would copy `out`.
            return self._by_index.take(written, 0, out, "wrap")
        if self.obs_type == "rgb":
            out = self._new_observations(len(states)) if out is None else out
            self.task.frames(states, out)
            return out
        return written.reshape(-1, *self._obs_shape) if len(self._obs_shape) > 1 else written

    def _new_observations(self, size: int) -> Array:
        return np.empty((size, *self._obs_shape), self._space.dtype)

    def _new_view(self, size: int | None = None) -> Observations:
        size = len(self._live.states) if size is None else size
        if self.obs_type == "index" or self._by_index is not None:
            obs = np.empty(size, np.int64)
        elif self.obs_type == "rgb":
            obs = np.empty(size, bool)  # a placeholder, which no kernel writes
        elif self.view_radius:
            obs = self._new_observations(size)  # its shape tells the kernel the radius
        else:
            obs = np.empty((size, self._obs_size), self._space.dtype)
        return Observations(obs, np.empty((size, self._n_actions), np.int8), self._actions)

    def _use_contexts(self, contexts: Array) -> None:
        self.task.prepare_contexts(contexts)
        self._live.contexts[:] = contexts
        self._may_be_packed = len(contexts) >= _TABLES_FROM and packed.suits(contexts)

    def _seed(self, which: Sequence[int], seeds: Sequence[int]) -> None:
        """Give the envs numbered in `which` new random streams from `seeds`.

        A range means all envs.
        """
        places = slice(None) if isinstance(which, range) else which
        self._live.streams[places] = seeded_streams(seeds)

    def _seed_from_generator(self) -> None:
        size = len(self._live.states)
        self._seed(range(size), self.np_random.integers(2**63, size=size).tolist())
        self._has_new_generator = False

    def _before_saving(self) -> None:
        if not self._started:
            raise not_started("get_state")
        if self._has_new_generator:
            self._seed_from_generator()

    def _states_of(self, state: EnvState) -> Array:
        """Check that a saved `EnvState` fits this env, and return its states with a row for each
        env.

        They are converted between indices and full states if this env stores the other form.
        """
        if type(state) is not EnvState or state.identity != self.task.identity:
            raise checks.GridnoiseError(
                "set_state takes what get_state returned, in an env with the same task and task "
                f"arguments. This {type(state).__name__} is not that."
            )
        count, size = len(state.streams) // 8, len(self._live.states)
        if count not in (1, size):
            raise checks.GridnoiseError(f"This state is of {count} envs, and cannot set {size}.")
        rows = np.frombuffer(state.states, np.int64).reshape(count, -1)
        if isinstance(self.task, BoardTask):
            self.check_boards(rows[:, -1])
            self.check_boards(state.choice.boards if state.choice else self.task.own_boards)
        if state.by_index == isinstance(self.task, EnumeratedTask):
            return rows
        if isinstance(self.task, EnumeratedTask):
            return indices_of(self.task.source, rows)[:, None]
        return states_of(self.task, rows[:, 0])

    def _close_window(self) -> None:
        if self._window:
            self._window.close()

    def _count_targets(self) -> Array:
        envs = self._live
        if not self._started:
            # A task may draw its board at the start, so count on an episode that is thrown away.
            envs = Envs(*(array.copy() for array in envs))
            self.task.run(
                stepping.reset_episodes, envs, self._new_view(), np.ones(len(envs.states), bool)
            )
        counts = np.empty(len(envs.states), np.int64)
        self.task.run(stepping.count_targets, envs, counts)
        return counts

    def _render_env(self, i: int) -> str | Array | None:
        if self.render_mode is None:
            return None
        if not self._started:
            raise not_started("render")
        state = self._live.states[i]
        if self.render_mode == "ansi":
            return self.task.text(state)
        if self.render_mode == "rgb_array":
            return self.task.picture(state)
        if i == 0:
            self._window = self._window or Window()
            self._window.show(self.task.picture(state), METADATA["render_fps"])
        return None

    def __repr__(self) -> str:
        contexts = self._live.contexts
        parts = [self._spec.id if self._spec else type(self.task).__name__]
        if hasattr(self, "num_envs"):
            parts.append(f"{len(contexts):,} envs")
        noise = as_changes(weights.unpack(contexts[0]))
        for name, field in FIELDS.items():
            if (contexts[name] != contexts[name][0]).any():
                parts.append(f"{name} by env")
            elif noise[name] != field.default:
                parts.append(f"{name}={noise[name]!r}")
        return f"{type(self).__name__}({', '.join(parts)}, obs_type={self.obs_type!r})"

    def __str__(self) -> str:
        return repr(self)

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        # A shallow copy must not share an episode, and unpickled arrays may be read-only.
        self._live = Envs(*(array.copy() for array in self._live))


def not_started(method: str) -> error.ResetNeeded:
    """Build the error which says that `reset()` must be called before `method`."""
    return error.ResetNeeded(f"Call reset() before {method}().")


def checked_seed(seed: object) -> int | None:
    """Return a reset's seed, or raise unless it is None or a non-negative whole number."""
    if seed is None or (type(seed) is int and seed >= 0):
        return seed
    return checks.integer("seed", seed, 0, 2**64 - 1)


def checked_options(options: object, known: Sequence[str]) -> Mapping[str, Any]:
    """Return a reset's options as a mapping, or raise if one is not `known`. None gives `{}`."""
    if options is None:
        return {}
    if not isinstance(options, Mapping):
        raise checks.GridnoiseError(f"options must be a dict, not {checks.shown(options)}.")
    checks.known_keys("reset option", options, known)
    return options
