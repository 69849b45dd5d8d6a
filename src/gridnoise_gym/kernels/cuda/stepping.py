"""A batch of envs on the GPU."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.kernels.cuda.arguments import CONTEXT, ENVS, VERDICT
from gridnoise_gym.kernels.cuda.driver import DeviceArray, Gpu, bytes_of
from gridnoise_gym.kernels.cuda.table import gather, upload_table
from gridnoise_gym.kernels.jit import Array, Record
from gridnoise_gym.kernels.table import Table

PROGRESS = ("states", "counters", "ages", "ended")
# One env's outputs in one step take at most this many bytes, besides its observation and its mask.
_OUTPUT_BYTES = 32
_VIEWS_ALIVE = 4  # this step's and the one before it, each perhaps with its final view


class DeviceView(NamedTuple):
    """The observations and infos of a batch of envs, as arrays on the GPU."""

    obs: DeviceArray
    indices: DeviceArray
    masks: DeviceArray
    jumped: DeviceArray
    slipped: DeviceArray
    won: DeviceArray
    reported: DeviceArray

    def fields(self) -> dict[str, Any]:
        """Return a batch's GPU arrays of observations and infos as the fields of a `VIEW` struct.

        The CUDA kernels take the arrays in that form.
        """
        return self._asdict() | {"size": len(self.indices), "n_keys": len(self.reported)}


class DeviceStep(NamedTuple):
    """The results of one step of a batch.

    If the verdict reports a fault, no env was stepped and the other fields mean nothing.
    """

    verdict: Record
    rewards: DeviceArray
    terminated: DeviceArray
    truncated: DeviceArray


class Batch:
    """A batch of envs of one enumerated task on a GPU. Call `set_tables` and `set_contexts` first.

    Args:
        gpu: The GPU that holds the envs. It must be in use during every call.
        size: The number of envs.
        n_actions: The number of the task's actions.
        time_limit: The age at which an episode is truncated.
    """

    def __init__(self, gpu: Gpu, size: int, n_actions: int, time_limit: int) -> None:
        self._gpu, self._size, self._n_actions = gpu, size, n_actions
        arrays = {name: ENVS.fields[name].element for name in PROGRESS}
        arrays["contexts"] = CONTEXT.dtype
        self._check_room(1 + sum(bytes_of((), kind) for kind in arrays.values()))
        self._live = {name: gpu.zeros((size,), kind) for name, kind in arrays.items()}
        self._live |= {"size": size, "time_limit": time_limit}
        self.everyone = gpu.upload(np.ones(size, bool))

    def set_tables(self, table: Table, observations: DeviceArray | None) -> None:
        """Upload the task's table to the GPU, and keep the observation of each state.

        `observations` is None if the observation is the state's index.
        """
        uploaded = upload_table(self._gpu, table)
        obs_bytes = 0 if observations is None else observations.nbytes // len(observations)
        self._check_room(_VIEWS_ALIVE * (_OUTPUT_BYTES + self._n_actions + obs_bytes))
        self._table, self._observations = uploaded, observations

    def set_contexts(self, contexts: Array) -> None:
        """Upload each env's noise settings to the GPU, given as one `CONTEXT` record for each env.

        The task's uploaded table must already hold the jump targets that these settings need.
        """
        self._gpu.upload(contexts, self._live["contexts"])

    def set_time_limit(self, steps: int) -> None:
        """Set the number of steps after which an episode is truncated."""
        self._live["time_limit"] = steps

    def read(self, name: str) -> Array:
        """Download one of the arrays that track the envs' progress, such as `"states"`."""
        return self._gpu.download(self._live[name])

    def save(self) -> dict[str, Array]:
        """Download all arrays that change as the episodes go on, so that they can be restored."""
        return {name: self.read(name) for name in PROGRESS}

    def restore(self, saved: dict[str, Array]) -> None:
        """Upload a saved snapshot of the envs' arrays to the GPU, so that they go on from it."""
        for name, array in saved.items():
            self._gpu.upload(array, self._live[name])

    def seed(self, which: Sequence[int], streams: Array) -> None:
        """Give the envs numbered in `which` new random streams, from `STREAM` records."""
        counters = self.read("counters")
        counters[which] = streams["counter"]
        self.restore({"counters": counters})

    def new_view(self, n_keys: int) -> DeviceView:
        """Allocate GPU arrays for the observations and infos of one call.

        This is done before the launch, so that running out of memory changes no episode.
        """
        empty, size, table = self._gpu.empty, self._size, self._observations
        indices = empty((size,), np.int64)
        obs = indices if table is None else empty((size, *table.shape[1:]), table.dtype)
        masks = empty((size, self._n_actions), np.int8)
        jumped, slipped, won = (empty((size,), bool) for _ in range(3))
        return DeviceView(obs, indices, masks, jumped, slipped, won, empty((n_keys, size), bool))

    def reset(self, view: DeviceView, which: DeviceArray) -> None:
        """Restart the envs on the GPU that `which` marks, and fill in the output arrays of `view`.

        The infos of the other envs are zeros.
        """
        self._launch("reset_episodes", view, which=which)

    def step(self, view: DeviceView, actions: DeviceArray, autoreset: bool) -> DeviceStep:
        """Step every env on the GPU, fill in the arrays of `view`, and return rewards and flags.

        `actions` are int64. If one is out of range, the result's `verdict` says so and no env is
        stepped.
        """
        gpu, shape = self._gpu, (self._size,)
        results = {
            "rewards": gpu.empty(shape, float),
            "terminated": gpu.empty(shape, bool),
            "truncated": gpu.empty(shape, bool),
        }
        verdict = gpu.zeros((1,), VERDICT.dtype)
        for name in ("check_step", "step_episodes"):
            self._launch(
                name, view, actions=actions, autoreset=autoreset, verdict=verdict, **results
            )
        return DeviceStep(gpu.download(verdict, np.empty(1, VERDICT.dtype))[0], **results)

    def finish(self, view: DeviceView, last: DeviceView) -> None:
        """Restart the envs on the GPU whose episode has ended, keeping their final outputs.

        Their final state indices, action masks and flags move from the arrays of `view` to those of
        `last`.
        """
        self._launch("finish_episodes", view, last=last.fields())

    def observe(self, view: DeviceView, which: DeviceArray) -> DeviceArray:
        """Look up on the GPU, and return, the observation of each state index in `view.indices`.

        Envs that `which` does not mark get zeros, unless the observation is the index itself.
        """
        if self._observations is not None:
            gather(self._gpu, self._observations, view.indices, which, view.obs, self._n_actions)
        return view.obs

    def _check_room(self, bytes_per_env: int) -> None:
        self._gpu.check_room(self._size * bytes_per_env, f"{self._size:,} envs")

    def _launch(self, name: str, view: DeviceView, **values: Any) -> None:
        values |= {"table": self._table, "envs": self._live, "view": view.fields()}
        self._gpu.launch(name, self._size, values, self._n_actions)
