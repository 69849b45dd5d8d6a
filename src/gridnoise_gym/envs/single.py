"""The Gymnasium Env."""

import copy
import functools
from collections.abc import Callable
from typing import Any

import gymnasium as gym
import numpy as np

from gridnoise_gym.envs import common
from gridnoise_gym.envs.actions import checked_action
from gridnoise_gym.envs.common import EnvCore
from gridnoise_gym.envs.states import EnvState
from gridnoise_gym.kernels import stepping, weights
from gridnoise_gym.kernels.dice import first_counter
from gridnoise_gym.kernels.guards import explaining
from gridnoise_gym.kernels.jit import Array, specialise
from gridnoise_gym.kernels.memory import Pinned
from gridnoise_gym.mdp.tables import EnumeratedTask
from gridnoise_gym.noise import ContextLike, Noise, as_changes
from gridnoise_gym.tasks import TaskLike
from gridnoise_gym.tasks.outcomes import playable

_NUMPY_INTEGERS = frozenset({np.int64, np.int32})


class NoisyEnv(EnvCore, gym.Env[Any, Any]):
    """Any task, with noise on its transition function. Make one with `gym.make`.

    Every `info` holds `action_mask` (int8; 1 for a legal action), `jumped`, `slipped` and
    `is_success` (true once the episode is won). An episode that has ended stays as it is, and pays
    nothing.

    Args:
        task: A built-in task's name, or a `Task`: an object, a class or a `"module:Class"`.
        obs_type: `"vector"`, `"grid"`, `"egocentric"`, `"index"` or `"rgb"`, if the task has it.
        render_mode: None, `"rgb_array"`, `"ansi"` or `"human"`.
        max_states: The most states that may be enumerated; 2,000,000 by default.
        **arguments: The fields of `Noise`, the task's own arguments, and `view_radius`.
    """

    metadata = common.METADATA
    _observe_episode: Callable[..., None] | None

    def __init__(
        self,
        task: TaskLike,
        *,
        obs_type: str = "vector",
        render_mode: str | None = None,
        max_states: int | None = None,
        **arguments: Any,
    ) -> None:
        context = self._set_up(1, task, obs_type, render_mode, max_states, arguments)
        self.observation_space = self._space
        self.action_space = copy.deepcopy(self.task.action_space)
        self._has_more_to_do = bool(
            self.task.info_fields or not self._n_actions or render_mode == "human"
        )
        self._seeded_from: np.random.Generator | None = None
        self.set_context(**context)
        self._view = self._new_view()
        self._bind()

    @property
    def context(self) -> Noise:
        """The env's current noise."""
        return weights.unpack(self._live.contexts[0])

    @property
    def n_targets(self) -> int:
        """`N`, the number of targets where a jump can land under the current support."""
        return int(self._count_targets()[0])

    def set_context(self, context: ContextLike | None = None, /, **changes: Any) -> None:
        """Change the noise from the next step on. Fields that are not given stay."""
        noise = self.context.replace(**(as_changes(context) | changes))
        self._use_contexts(weights.pack([noise]))

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        """Start an episode. `seed` picks the trajectory.

        `options["context"]` sets the noise, and `options["board"]` the board of this episode.
        """
        starts = None
        if seed is not None or options is not None:
            seed = common.checked_seed(seed)
            given = common.checked_options(options, ["board", "context"])
            if given.get("board") is not None:
                starts = self._starts_on({0: given["board"]})
            if "context" in given:
                self.set_context(given["context"])
        if seed is not None:
            super().reset(seed=seed)
            self._seed([0], [seed])
        elif self._seeded_from is not self.np_random:
            # No seed was ever given, or the user has put in a generator of their own.
            self._seed_from_generator()
        self._seeded_from, self._has_new_generator = self.np_random, False
        if self.task.rules is not self._bound[0]:
            self._bind()
        _, reset_episode, _, address, copy_mask, observe = self._bound
        reset_episode(None, address)
        if starts:
            self._live.states[0] = starts[0]
            self._look()
        self._started = True
        info = {"action_mask": copy_mask(), "jumped": False, "slipped": False, "is_success": False}
        if self._has_more_to_do:
            self._finish(info)
        return observe(), info

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        """Take one step. A blocked move is allowed: the player stays, and the step is paid for."""
        if type(action) in _NUMPY_INTEGERS:
            action = int(action)
        if type(action) is not int or not 0 <= action < self._n_actions:
            action = checked_action(self.task, action)
        if not self._started:
            raise common.not_started("step")
        if self._has_new_generator:
            self._seed_from_generator()
        # A new support or a new choice of boards replaces the rules.
        if self.task.rules is not self._bound[0]:
            self._bind()
        _, _, step_episode, address, copy_mask, observe = self._bound
        reward, ended, jumped, slipped, won = step_episode(None, address, action)
        info = {"action_mask": copy_mask(), "jumped": jumped, "slipped": slipped, "is_success": won}
        if self._has_more_to_do:
            self._finish(info)
        return observe(), reward, ended, False, info

    def get_state(self) -> EnvState:
        """Return a snapshot of the episode, from which `set_state` can go on.

        It holds the state, the random stream and the choice of boards, but not the context or any
        wrapper's state.
        """
        self._before_saving()
        return EnvState(
            self.task.identity,
            isinstance(self.task, EnumeratedTask),
            self._live.states.tobytes(),
            self._stream.tobytes(),
            choice=self._choice,
        )

    def set_state(self, state: EnvState, seed: int | None = None) -> None:
        """Restore a snapshot that `get_state` returned.

        The env then goes on exactly as the saved one would or, given `seed`, with a new random
        stream.
        """
        seed = common.checked_seed(seed)
        self._live.states[:] = self._states_of(state)
        self._restore_choice(state)
        if seed is None:
            self._stream[:] = np.frombuffer(state.streams, np.uint64)
        else:
            self._stream[0], self._has_new_generator = first_counter(seed), False
        if not self._has_new_generator:
            self._seeded_from = self.np_random
        self._started = True
        self._look()

    def action_masks(self) -> Array:
        """Return booleans that mark the actions that are legal now, as MaskablePPO needs."""
        if not self._started:
            raise common.not_started("action_masks")
        return playable(self._view.masks[0])

    def render(self) -> Any:
        """Render the current state as text, as pixels or in a window, as `render_mode` says."""
        return self._render_env(0)

    def close(self) -> None:
        """Close the render window, if there is one."""
        self._close_window()

    def _seed_from_generator(self) -> None:
        super()._seed_from_generator()
        self._seeded_from = self.np_random

    def _look(self) -> None:
        """Rewrite the observation and the action mask after the state was set from outside."""
        if self._observe_episode is None:  # It is compiled only when first needed.
            self._observe_episode = self._specialised(stepping.observe_episode)
        self._observe_episode(None, self._pinned.address)

    def _specialised(self, kernel: Callable[..., Any], *examples: object) -> Callable[..., Any]:
        """Compile a kernel for this env's stored arguments, and return a direct call to it.

        `examples` show the types of any further arguments. The compiled kernel no longer reads its
        `kind` argument, so callers pass None for it.
        """
        compiled = specialise(kernel, self._pinned.kind, self._pinned.address, *examples)
        return explaining(compiled, self._pinned.values[0])

    def _finish(self, info: dict[str, Any]) -> None:
        if self.render_mode == "human":
            self.render()
        if not self._n_actions:
            del info["action_mask"]
        for key, (field, kind) in self.task.info_fields.items():
            info[key] = kind(self._live.states.item(field))

    def _frame(self) -> Array:
        frame: Array = self._observe(self._live.states, self._view.obs)[0]
        return frame

    def _bind(self) -> None:
        """Store the env's arrays for its kernels, and cache the compiled reset and step calls.

        `__getstate__` leaves all of this out of a pickle.
        """
        view, rules = self._view, self.task.rules
        pinned = self._pinned = Pinned(self.task.kernel_rules, self._live, view, self.task.choices)
        self._stream = self._live.streams["counter"]
        self._observe_episode = None
        observe: Callable[[], Any]
        if self.obs_type == "index":
            observe = view.obs.item
        elif self.obs_type == "rgb":
            pixels = functools.partial(self.task.pixels, self._live.states[0])
            observe = self._frame if self.task.mark_cells else pixels
        else:
            observe = view.obs.reshape(self._obs_shape).copy
        # This is a plain tuple, because unpacking one is quicker than looking up each of its parts.
        self._bound = (
            rules,
            self._specialised(stepping.reset_episode),
            self._specialised(stepping.step_episode, 0 if self._n_actions else 0.0),
            pinned.address,
            view.masks[0].copy,
            observe,
        )

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | dict.fromkeys(["_pinned", "_bound", "_observe_episode", "_stream"])

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._view = self._view._replace(obs=self._view.obs.copy(), masks=self._view.masks.copy())
        self._bind()
