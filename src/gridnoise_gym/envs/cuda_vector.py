"""The native VectorEnv on a GPU."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from gridnoise_gym.core import checks
from gridnoise_gym.envs.actions import checked_actions
from gridnoise_gym.envs.common import not_started
from gridnoise_gym.envs.vector import NoisyVectorEnv
from gridnoise_gym.kernels.cuda.driver import DeviceArray, Gpu, bytes_of, is_on_a_gpu, on_host
from gridnoise_gym.kernels.cuda.stepping import PROGRESS, Batch, DeviceView
from gridnoise_gym.kernels.dice import seeded_streams
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.selection import NEVER
from gridnoise_gym.kernels.table import Table
from gridnoise_gym.mdp.endings import Endings
from gridnoise_gym.mdp.tables import enumerated
from gridnoise_gym.noise import ContextLike, as_changes
from gridnoise_gym.tasks.outcomes import indices_of

_CHUNK_BYTES = 2**26  # the most bytes of observations on the host at once
_INFO = {
    "action_mask": "masks",
    "jumped": "jumped",
    "slipped": "slipped",
    "is_success": "won",
}  # each key of `info`, and its field in a `DeviceView`


def _info(view: DeviceView) -> dict[str, Any]:
    info = {}
    for number, (key, field) in enumerate(_INFO.items()):
        info[key], info["_" + key] = getattr(view, field), view.reported[number]
    return info


class CudaVectorEnv(NoisyVectorEnv):
    """`NoisyVectorEnv` on the current GPU. Make one with `gym.make_vec(..., device="cuda")`.

    It gives the same values, as CuPy arrays, and takes any library's arrays on that GPU. With
    same-step autoreset, `info["final_obs"]` is like `obs`, with zeros where the episode goes on.
    """

    device = "cuda"

    def _set_up(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        context = super()._set_up(*arguments, **options)
        if self.task.info_fields and self.task.n_items:
            raise checks.TooLargeError(
                "device='cuda' keeps only each env's state index, and this task's info needs more."
            )
        try:
            self._enumerated = enumerated(self.task, "device='cuda'")
        except checks.TooLargeError as error:
            raise checks.TooLargeError(f"{error} That takes device='cpu'.") from None
        self._endings = Endings(self.task, self._enumerated)
        self._make_batch()
        return context

    @property
    def context_records(self) -> Array:
        """Raise an error, because the GPU would not see what a wrapper wrote into the contexts."""
        raise checks.GridnoiseError(
            "A selector needs an env with device='cpu'. On a GPU, use set_context with a mask."
        )

    @property
    def state_records(self) -> Array:
        """A copy of the envs' states on the host, in the task's own form, one to a row."""
        with self._gpu.use():
            return self._endings.states(self._batch.read("states"))

    @property
    def ended(self) -> Array:
        with self._gpu.use():
            return self._batch.read("ended")

    def set_context(
        self, context: ContextLike | None = None, /, *, mask: Any = None, **changes: Any
    ) -> None:
        changes = as_changes(context) | as_changes(changes)
        super().set_context({name: on_host(name, changes[name]) for name in changes}, mask=mask)

    def reset(
        self,
        *,
        seed: int | Sequence[int | None] | None = None,
        options: dict[str, Any] | None = None,
    ) -> tuple[Any, dict[str, Any]]:
        only_a_mask = isinstance(options, Mapping) and list(options) == ["reset_mask"]
        if (
            options
            and only_a_mask
            and seed is None
            and self._started
            and not self._has_new_generator
        ):
            mask = self._from_gpu("reset_mask", options["reset_mask"], "b", bool)
            if mask is not None:
                return self._start(mask)
        return super().reset(seed=on_host("seed", seed), options=options)

    def step(self, actions: Any) -> tuple[Any, Any, Any, Any, dict[str, Any]]:
        batch, mode = self._batch, self.autoreset_mode
        with self._gpu.use():
            ready = self._from_gpu("actions", actions, "iu", np.int64)
            if ready is None:
                ready = self._gpu.upload(self._checked_on_host(actions))
            if not self._started:
                raise not_started("step")
            if self._has_new_generator:
                self._seed_from_generator()
            view = batch.new_view(len(_INFO))
            last = batch.new_view(len(_INFO) + 2) if mode is AutoresetMode.SAME_STEP else None
            verdict, *results = batch.step(view, ready, mode is not AutoresetMode.DISABLED)
            if verdict["bad_action"]:
                self._checked_on_host(actions)  # This raises the error that names the bad action.
                raise checks.GridnoiseError("actions changed while the env was reading them.")
            if verdict["needs_reset"]:
                raise self._not_reset(batch.read("ended"))
            info = _info(view)
            if last and verdict["some_ended"]:
                batch.finish(view, last)
                info["_final_obs"], info["_final_info"] = last.reported[-2], last.reported[-1]
                info["final_obs"] = batch.observe(last, info["_final_obs"])
                info["final_info"] = _info(last)
            obs = batch.observe(view, batch.everyone)
        if self.render_mode == "human":
            self.render()
        rewards, terminated, truncated = results
        return obs, rewards, terminated, truncated, info

    def render(self) -> tuple[Any, ...]:
        if self.render_mode:
            self._live.states[:] = self.state_records
        return super().render()

    def _set_time_limit(self, steps: int) -> None:
        super()._set_time_limit(steps)
        self._batch.set_time_limit(steps)

    def _read_progress(self) -> tuple[Array, ...]:
        with self._gpu.use():
            return self.state_records, *map(self._batch.read, ("counters", "ages", "ended"))

    def _write_progress(self, *saved: Array) -> None:
        arrays = indices_of(self.task, saved[0]), *saved[1:]
        whole = (np.broadcast_to(array, self.num_envs) for array in arrays)
        with self._gpu.use():
            self._batch.restore(dict(zip(PROGRESS, whole, strict=True)))

    def _make_batch(self) -> None:
        self._gpu, limit = Gpu(), self.max_episode_steps or NEVER
        self._uploaded: Table | None = None
        with self._gpu.use():
            self._batch = Batch(self._gpu, self.num_envs, self._n_actions, limit)

    def _use_contexts(self, contexts: Array) -> None:
        self._enumerated.prepare_contexts(contexts)
        with self._gpu.use():
            if self._uploaded is not self._enumerated.rules:  # a new support adds its landings
                self._upload_tables()
            self._batch.set_contexts(contexts)
        self._live.contexts[:] = contexts

    def _upload_tables(self) -> None:
        if self.obs_type == "index" and self.render_mode is None:
            self._batch.set_tables(self._enumerated.rules, None)
        else:
            table = self._endings.table()
            self._batch.set_tables(table, self._upload_observations(len(table.statuses)))
        self._uploaded = self._enumerated.rules

    def _upload_observations(self, n_states: int) -> DeviceArray:
        shape, dtype = (n_states, *self._obs_shape), np.dtype(self._space.dtype)
        self._gpu.check_room(bytes_of(shape, dtype), f"Each state's {self.obs_type!r} observation")
        table = self._gpu.empty(shape, dtype)
        size = max(_CHUNK_BYTES // bytes_of(shape[1:], dtype), 1)
        for first in range(0, n_states, size):
            states = self._endings.states(np.arange(first, min(first + size, n_states)))
            self._gpu.upload(self.view_of(states)[0], table[first : first + size])
        return table

    def _count_targets(self) -> Array:
        return np.asarray(self._enumerated.rules.n_targets[self._live.contexts["support"]])

    def _seed(self, which: Sequence[int], seeds: Sequence[int]) -> None:
        with self._gpu.use():
            self._batch.seed(which, seeded_streams(seeds))

    def _start(self, which: Any, starts: Any = None) -> tuple[Any, dict[str, Any]]:
        # `starts` is never needed here: a task with a choice of boards cannot be enumerated.
        with self._gpu.use():
            which = which if is_on_a_gpu(which) else self._gpu.upload(which)
            view = self._batch.new_view(len(_INFO))
            self._batch.reset(view, which)
            obs = self._batch.observe(view, self._batch.everyone)
            self._gpu.wait()  # the mask's owner may now change or free it
        self._started = True
        if self.render_mode == "human":
            self.render()
        return obs, _info(view)

    def _from_gpu(self, name: str, value: Any, kinds: str, dtype: type) -> DeviceArray | None:
        """Return a user's GPU array as a CuPy array of `dtype`, if it has one fitting value per
        env.

        Return None if it is not on a GPU, or has the wrong shape or kind of element.
        """
        if not is_on_a_gpu(value):
            return None
        with self._gpu.use():
            array = self._gpu.adopt(name, value)
            fits = array.shape == (self.num_envs,) and array.dtype.kind in kinds
            return array.astype(dtype, order="C", copy=False) if fits else None

    def _checked_on_host(self, actions: Any) -> Array:
        return checked_actions(self.task, on_host("actions", actions), self.num_envs)

    def _checked_mask(self, name: str, mask: object) -> Array:
        return super()._checked_mask(name, on_host(name, mask))

    def __getstate__(self) -> dict[str, Any]:
        with self._gpu.use():
            return super().__getstate__() | {"_batch": self._batch.save(), "_uploaded": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._make_batch()
        self._use_contexts(self._live.contexts)
        with self._gpu.use():
            self._batch.restore(state["_batch"])
