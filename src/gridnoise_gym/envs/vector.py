"""The native Gymnasium VectorEnv."""

import functools
import secrets
from collections.abc import Sequence
from copy import deepcopy
from typing import Any, cast

import numpy as np
from gymnasium import error, spaces
from gymnasium.vector import AutoresetMode, VectorEnv
from gymnasium.vector.utils import batch_space

from gridnoise_gym.core import checks
from gridnoise_gym.envs import common, contexts
from gridnoise_gym.envs.actions import checked_actions
from gridnoise_gym.envs.binding import Binding, Call
from gridnoise_gym.envs.common import EnvCore
from gridnoise_gym.envs.states import EnvState
from gridnoise_gym.kernels import enumeration, stepping, weights
from gridnoise_gym.kernels.cache import is_built_in
from gridnoise_gym.kernels.dice import seeded_streams
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.stepping import Observations, StepResults
from gridnoise_gym.kernels.threads import count_workers, side_by_side
from gridnoise_gym.mdp.tables import EnumeratedTask
from gridnoise_gym.noise import FIELDS, ContextLike, Noise, as_changes
from gridnoise_gym.tasks import TaskLike

_INT64 = np.dtype(np.int64)
# These are looked up once, because looking up an enum's member is slow.
_DISABLED, _SAME_STEP = AutoresetMode.DISABLED, AutoresetMode.SAME_STEP


# A thread's work must outweigh waking it. An env's step counts as this many bytes of observation.
_STEP_BYTES, _BYTES_PER_THREAD = 200, 2**21

_Outputs = tuple[Observations, StepResults, dict[str, Any], Array | None]


class NoisyVectorEnv(EnvCore, VectorEnv[Any, Any, Any]):
    """Many envs of one task, stepped in one compiled loop. Make one with `gym.make_vec`.

    It gives what a `SyncVectorEnv` over `NoisyEnv` gives, step for step.

    Args:
        num_envs: The number of envs.
        task: As for `NoisyEnv`, like `obs_type`, `render_mode` and `max_states`.
        max_episode_steps: The time limit, or -1 for none. None means the id's own, if there is one.
        copy: Whether each step returns new arrays. Otherwise it may overwrite the last step's.
        autoreset_mode: An `AutoresetMode` or its value; next-step by default.
        **arguments: The task's own arguments, and the fields of `Noise`. Each field takes one
            value, or a sequence with one for each env. `workers` is the most threads that a step
            uses: by default one for each core. Results do not depend on it.
    """

    device = "cpu"
    n_changes = 0  # how often the states or the contexts have been changed
    final_states: Array  # the last states of the envs that same-step autoreset last restarted

    def __init__(
        self,
        num_envs: int,
        task: TaskLike,
        *,
        max_episode_steps: int | None = None,
        autoreset_mode: AutoresetMode | str = AutoresetMode.NEXT_STEP,
        copy: bool = True,
        obs_type: str = "vector",
        render_mode: str | None = None,
        max_states: int | None = None,
        **arguments: Any,
    ) -> None:
        size = self.num_envs = checks.integer("num_envs", num_envs, 1, 2**31 - 1)
        if not isinstance(autoreset_mode, AutoresetMode):
            modes = [mode.value for mode in AutoresetMode]
            autoreset_mode = AutoresetMode(checks.choice("autoreset_mode", autoreset_mode, modes))
        self.autoreset_mode = autoreset_mode
        self.metadata = common.METADATA | {"autoreset_mode": autoreset_mode}
        self.max_episode_steps = None
        if max_episode_steps not in (None, -1):
            self.max_episode_steps = checks.integer("max_episode_steps", max_episode_steps, 1)

        if "device" in arguments:
            raise checks.GridnoiseError("device is an argument of gym.make_vec, not of this class.")
        own = ("max_episode_steps", "autoreset_mode", "copy", "device", "workers")
        context = self._set_up(size, task, obs_type, render_mode, max_states, arguments, own)
        self.workers = count_workers(context.pop("workers", None))
        self.set_context(**context)
        self.single_observation_space = self._space
        self.single_action_space = deepcopy(self.task.action_space)
        self.observation_space = _batched(self.single_observation_space, size)
        self.action_space = batch_space(self.single_action_space, size)
        self._progress = stepping.new_progress(size, self.max_episode_steps)
        self.copy = checks.flag("copy", copy)
        self._bound: Binding | None = None
        self._outputs: _Outputs | None = None  # the arrays that steps reuse with `copy=False`
        self._everyone = np.ones(size, bool)

    @property
    def context(self) -> tuple[Noise, ...]:
        """The current noise of each env."""
        return tuple(map(weights.unpack, self._live.contexts))

    @property
    def shared_context(self) -> Noise | None:
        """The noise that all envs have now, or None if they differ."""
        contexts = self._live.contexts
        is_shared = all((contexts[name] == contexts[name][0]).all() for name in FIELDS)
        return weights.unpack(contexts[0]) if is_shared else None

    @property
    def n_targets(self) -> Array:
        """`N`, the number of targets where a jump can land, in each env."""
        return self._count_targets()

    def set_context(
        self, context: ContextLike | None = None, /, *, mask: Any = None, **changes: Any
    ) -> None:
        """Change the noise from the next step on, in all envs or in those that `mask` marks.

        Each field takes one value, or a sequence with one for each env. Others stay.
        """
        which = None if mask is None else self._checked_mask("mask", mask)
        changes = as_changes(context) | as_changes(changes)
        self._use_contexts(contexts.changed(self._live.contexts, changes, which))
        self.n_changes += 1

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        """Start new episodes. Env `i` is seeded with `seed + i`, or with `seed[i]`.

        `options["reset_mask"]` marks the envs to reset; all by default. `options["context"]` is
        as `set_context`, for those envs. `options["board"]` is the board of their episodes: one
        number, or a list with a number or None for each env.
        """
        which, given = self.marked_by(options), options or {}
        if not (self._started or which.all()):
            raise error.ResetNeeded("The first reset() must reset every env.")
        seeds = self.seeds_by_env(seed, which)
        starts = self._chosen_starts(given.get("board"), which)
        if "context" in given:
            self.set_context(given["context"], mask=which)

        if seeds and isinstance(seed, int | np.integer):
            super().reset(seed=int(seed))
            self._has_new_generator = False
        if self._has_new_generator:
            self._seed_from_generator()
        elif not self._started:
            self._seed(range(self.num_envs), self._checked_seeds(secrets.randbits(63)))
        if seeds:
            self._seed(list(seeds), list(seeds.values()))
        return self._start(which, starts)

    def step(self, actions: Any) -> tuple[Any, Array, Array, Array, dict[str, Any]]:
        """Take one step in every env."""
        bound = self._bound
        # A new support or a new choice of boards replaces the rules.
        if bound is None or bound.rules is not self.task.rules:
            bound = self._bound = self._bind()
        is_plain = (
            bound.copy_actions
            and type(actions) is np.ndarray
            and actions.dtype == _INT64
            and actions.shape == bound.actions.shape
            and actions.flags.carray
        )
        if not (is_plain and bound.copy_actions(actions, bound.actions, self._n_actions)):
            bound.actions[:] = checked_actions(self.task, actions, self.num_envs)
        if not self._started:
            raise common.not_started("step")
        if self.autoreset_mode is _DISABLED and self._progress.ended.any():
            raise self._not_reset(self._progress.ended)
        if self._has_new_generator:
            self._seed_from_generator()
        self.n_changes += 1
        view, results, info, out = self._outputs or self._new_outputs()
        steps = bound.packed_steps if self._may_be_packed else bound.steps
        info = info.copy()  # wrappers add keys to it
        if len(steps) == 1:
            steps[0](view, results)
            if self.autoreset_mode is _SAME_STEP:
                self._finish_episodes(bound, view, results, info)
            obs = self._observe(self._live.states, view.obs, out)
        else:
            obs = self._step_on_threads(bound, steps, (view, results, info, out))
        if self.task.info_fields:
            info |= self._reported(self.task.infos(self._live.states), self._everyone)
        if self.render_mode == "human":
            self.render()
        return obs, results.rewards, results.terminated, results.truncated, info

    def get_state(self) -> EnvState:
        """Return a snapshot of all envs, from which `set_state` can go on.

        It holds the states, step counts, random streams and choice of boards, but not the contexts.
        """
        self._before_saving()
        states, streams, ages, ended = (array.tobytes() for array in self._read_progress())
        by_index = isinstance(self.task, EnumeratedTask)
        return EnvState(self.task.identity, by_index, states, streams, ages, ended, self._choice)

    def set_state(self, state: EnvState, seed: int | Sequence[int] | None = None) -> None:
        """Restore a snapshot that `get_state` returned. The envs then go on exactly as the saved
        ones would or, given `seed`, with new random streams.

        `seed` is as for `reset`. The state of a single env goes into every env, at the age 0.
        """
        states, seeds = self._states_of(state), self._checked_seeds(seed)
        if not isinstance(seeds, range) and None in seeds:
            raise checks.GridnoiseError("set_state takes a seed for every env, or none.")
        ages, ended = np.zeros(1, np.int64), np.zeros(1, bool)
        if state.ages is None or state.ended is None:
            self.task.run(enumeration.mark_ended, states.copy(), ended)
        else:
            ages, ended = np.frombuffer(state.ages, np.int64), np.frombuffer(state.ended, bool)
        streams = np.frombuffer(state.streams, np.uint64)
        if seeds:
            streams, self._has_new_generator = seeded_streams(seeds)["counter"], False
        self.n_changes += 1
        self._write_progress(states, streams, ages, ended)
        self._restore_choice(state)
        self._started = True

    @property
    def ended(self) -> Array:
        """A boolean for each env: whether its episode has ended and not yet restarted."""
        return self._progress.ended.copy()

    def render(self) -> tuple[Any, ...]:
        """Render each env as `render_mode` says. The window of `"human"` shows only the first."""
        return tuple(self._render_env(i) for i in range(self.num_envs))

    def close_extras(self, **kwargs: Any) -> None:
        """Close the render window, if there is one."""
        self._close_window()

    def marked_by(self, options: object) -> Array:
        """Return a boolean mask of the envs that a reset with these `options` would restart."""
        given = common.checked_options(options, ["board", "context", "reset_mask"])
        return self._checked_mask("reset_mask", given.get("reset_mask", self._everyone))

    def seeds_by_env(self, seed: Any, which: Array) -> dict[int, int]:
        """Map the number of each env that `which` marks to the seed that a reset gives it."""
        seeds = enumerate(self._checked_seeds(seed))
        return {i: value for i, value in seeds if value is not None and which[i]}

    def _set_time_limit(self, steps: int) -> None:
        self.max_episode_steps, self._bound = steps, None
        self._progress = self._progress._replace(time_limit=steps)

    def _read_progress(self) -> tuple[Array, ...]:
        """Return the envs' states, their streams' counters, their ages and their end flags."""
        envs, progress = self._live, self._progress
        return envs.states, envs.streams["counter"], progress.ages, progress.ended

    def _write_progress(self, *saved: Array) -> None:
        for ours, values in zip(self._read_progress(), saved, strict=True):
            ours[:] = values

    def _bind(self) -> Binding:
        outputs = self._new_outputs()
        self._outputs = None if self.copy else outputs
        work = self.num_envs * (_STEP_BYTES + self._obs_size * self._item_bytes)
        most = min(self.workers, self.num_envs) if is_built_in(type(self.task)) else 1
        n_parts = min(max(work // _BYTES_PER_THREAD, 1), most)
        return Binding(self.task, self._live, self._progress, n_parts, *outputs[:2])

    def _new_outputs(self) -> _Outputs:
        """Allocate the arrays that one step fills in, and build the `info` that refers to them.

        The last item is an array for observations that are made after the kernel has run, or None.
        """
        size, view = self.num_envs, self._new_view()
        flags = np.empty((5, size), bool)
        results = StepResults(np.empty(size), flags[0], flags[1], flags[2], flags[3], flags[4])
        is_later = self._by_index is not None or self.obs_type == "rgb"
        info = self._reported(self._shared_info(view.masks, results[3:]), self._everyone)
        return view, results, info, self._new_observations(size) if is_later else None

    def _step_on_threads(self, bound: Binding, steps: list[Call], outputs: _Outputs) -> Array:
        """Step the envs on several threads, and return their observations.

        Where it can, a thread steps and observes in one go, so that it is woken only once.
        """
        (view, results, info, out), states = outputs, self._live.states

        def work(k: int, stepping: bool, observing: bool) -> None:
            if stepping:
                steps[k](view, results)
            if observing and out is not None:
                part = bound.parts[k]
                self._observe(states[part], view.obs[part], out[part])

        def on_threads(stepping: bool, observing: bool) -> None:
            side_by_side(
                [functools.partial(work, k, stepping, observing) for k in range(len(steps))]
            )

        on_threads(stepping=True, observing=self.autoreset_mode is not _SAME_STEP)
        if self.autoreset_mode is _SAME_STEP:
            self._finish_episodes(bound, view, results, info)
            on_threads(stepping=False, observing=True)
        return self._observe(states, view.obs) if out is None else out

    def _chosen_starts(self, boards: Any, which: Array) -> dict[int, Array]:
        """Turn the reset option `board` into a start state for each env that is reset on a chosen
        board.
        """
        if not isinstance(boards, list | tuple | range) and getattr(boards, "ndim", 0) == 0:
            if boards is None:
                return {}
            boards = [boards] * self.num_envs
        elif len(boards) != self.num_envs:
            raise checks.GridnoiseError(
                f"board must be one number, or one for each of the {self.num_envs} envs, "
                f"not {len(boards)}."
            )
        named = {i: board for i, board in enumerate(boards) if board is not None and which[i]}
        return self._starts_on(named) if named else {}

    def _start(
        self, which: Array, starts: dict[int, Array] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Restart the envs that `which` marks, and return the observations and infos of the reset.

        Their seeds and contexts are already set. `starts` holds start states on chosen boards.
        """
        self.n_changes += 1
        view = self._new_view()
        self.task.run(stepping.reset_episodes, self._live, view, which)
        if starts:
            self._live.states[[*starts]] = [*starts.values()]
            # With no env marked, this call only rewrites the observations and the masks.
            self.task.run(stepping.reset_episodes, self._live, view, ~self._everyone)
        self._progress.ages[which], self._progress.ended[which] = 0, False
        self._started = True
        if self.render_mode == "human":
            self.render()
        states, no_flags = self._live.states, np.zeros((3, self.num_envs), bool)
        info = self._shared_info(view.masks, no_flags) | self.task.infos(states)
        return self._observe(states, view.obs), self._reported(_only(info, which), which)

    @staticmethod
    def _not_reset(ended: Array) -> error.ResetNeeded:
        return error.ResetNeeded(
            f"The episode in env {ended.argmax()} has ended, and autoreset is "
            "disabled. Call reset(options={'reset_mask': terminated | truncated})."
        )

    def _finish_episodes(
        self, bound: Binding, view: Observations, results: StepResults, info: dict[str, Any]
    ) -> None:
        """Restart the envs that have just ended, and add `final_obs` and `final_info` to `info`."""
        ended, states = self._progress.ended.copy(), self._live.states
        if not len(indices := ended.nonzero()[0]):
            return
        final_obs = np.empty(self.num_envs, object)
        self.final_states = states.take(indices, 0)
        last = self._observe(self.final_states, view.obs.take(indices, 0))
        final_obs[indices] = last if last.ndim == 1 else np.fromiter(last, object, len(last))
        own = _only(self.task.infos(states), ended)
        flags, masks = np.zeros((3, self.num_envs), bool), np.zeros(view.masks.shape, np.int8)
        bound.restart_ended(view, results, flags, masks)
        info["final_obs"], info["_final_obs"] = final_obs, ended
        info["final_info"] = self._reported(self._shared_info(masks, flags) | own, ended)
        info["_final_info"] = ended.copy()

    def _shared_info(self, masks: Array, flags: Sequence[Array] | Array) -> dict[str, Array]:
        info = {"jumped": flags[0], "slipped": flags[1], "is_success": flags[2]}
        return {"action_mask": masks} | info if self._n_actions else info

    @staticmethod
    def _reported(values: dict[str, Array], which: Array) -> dict[str, Any]:
        """Build Gymnasium's vector `info`, where each `key` has a mask `_key` of the envs that
        report it.
        """
        info = {}
        for key, value in values.items():
            info[key], info["_" + key] = value, which.copy()
        return info

    def _checked_mask(self, name: str, mask: object) -> Array:
        array = np.array(mask)
        if array.shape != (self.num_envs,) or array.dtype != bool:
            raise checks.GridnoiseError(
                f"{name} must be {self.num_envs} booleans, one for each env, "
                f"not {checks.shown(mask)}."
            )
        return array

    def _checked_seeds(self, seed: Any) -> Sequence[Any]:
        if not isinstance(seed, list | tuple | range) and getattr(seed, "ndim", 0) == 0:
            first = common.checked_seed(seed)
            return () if first is None else range(first, first + self.num_envs)
        if len(seed) != self.num_envs:
            raise checks.GridnoiseError(
                f"seed must be one number, or one for each of the {self.num_envs} envs, "
                f"not {len(seed)}."
            )
        return [common.checked_seed(value) for value in seed]

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_bound": None, "_outputs": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._progress = deepcopy(self._progress)


def _only(values: dict[str, Array], which: Array) -> dict[str, Array]:
    """Copy each array of `values`, with zeros for the envs that `which` does not mark."""
    return {key: (value.T * which).T.copy() for key, value in values.items()}


def _batched(space: spaces.Space[Any], size: int) -> spaces.Space[Any]:
    """Return the space of a batch of `size` observations.

    It equals Gymnasium's `batch_space`, which for a Box would take about nine batches of memory at
    once.
    """
    if not isinstance(space, spaces.Box):
        return batch_space(space, size)
    box: Any = batch_space(space, 1)
    box._shape = (size, *space.shape)
    box.low, box.high = box.low.repeat(size, 0), box.high.repeat(size, 0)
    box.bounded_below = np.broadcast_to(box.bounded_below, box.shape)
    box.bounded_above = np.broadcast_to(box.bounded_above, box.shape)
    return cast(spaces.Box, box)
