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
_OUTPUT_BYTES = (
    32  # of an episode in one step, besides its observation and its mask: an upper bound
)
_VIEWS_ALIVE = 4  # this step's and the one before it, each perhaps with its final view


class DeviceView(NamedTuple):
    """What the player of each env sees, with the infos."""

    obs: DeviceArray
    indices: DeviceArray
    masks: DeviceArray
    jumped: DeviceArray
    slipped: DeviceArray
    won: DeviceArray
    reported: DeviceArray

    def fields(self) -> dict[str, Any]:
        """Those of a `VIEW`."""
        return self._asdict() | {"size": len(self.indices), "n_keys": len(self.reported)}


class DeviceStep(NamedTuple):
    """What one step did. If its verdict has a fault, it did nothing and the rest is void."""

    verdict: Record
    rewards: DeviceArray
    terminated: DeviceArray
    truncated: DeviceArray


class Batch:
    """Envs of one enumerated task. Call `set_tables` and `set_contexts` first.

    Args:
        gpu: Where they live. It must be in use during every call.
        size: Their number.
        n_actions: The task's.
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
        """Use this table, and each state's observation; None if that is its index."""
        uploaded = upload_table(self._gpu, table)
        obs_bytes = 0 if observations is None else observations.nbytes // len(observations)
        self._check_room(_VIEWS_ALIVE * (_OUTPUT_BYTES + self._n_actions + obs_bytes))
        self._table, self._observations = uploaded, observations

    def set_contexts(self, contexts: Array) -> None:
        """Use these `CONTEXT` records. The table must be prepared for their supports."""
        self._gpu.upload(contexts, self._live["contexts"])

    def set_time_limit(self, steps: int) -> None:
        """Truncate episodes at this age."""
        self._live["time_limit"] = steps

    def read(self, name: str) -> Array:
        """One of the arrays that change as the episodes go on."""
        return self._gpu.download(self._live[name])

    def save(self) -> dict[str, Array]:
        """All that changes as the episodes go on."""
        return {name: self.read(name) for name in PROGRESS}

    def restore(self, saved: dict[str, Array]) -> None:
        """Go on from what `save` gave."""
        for name, array in saved.items():
            self._gpu.upload(array, self._live[name])

    def seed(self, which: Sequence[int], streams: Array) -> None:
        """Give some envs new `STREAM` records."""
        counters = self.read("counters")
        counters[which] = streams["counter"]
        self.restore({"counters": counters})

    def new_view(self, n_keys: int) -> DeviceView:
        """Room for a view. Taking it before a launch means that a lack of it changes no episode."""
        empty, size, table = self._gpu.empty, self._size, self._observations
        indices = empty((size,), np.int64)
        obs = indices if table is None else empty((size, *table.shape[1:]), table.dtype)
        masks = empty((size, self._n_actions), np.int8)
        jumped, slipped, won = (empty((size,), bool) for _ in range(3))
        return DeviceView(obs, indices, masks, jumped, slipped, won, empty((n_keys, size), bool))

    def reset(self, view: DeviceView, which: DeviceArray) -> None:
        """Restart the envs that `which` marks. The infos of the others are zeros."""
        self._launch("reset_episodes", view, which=which)

    def step(self, view: DeviceView, actions: DeviceArray, autoreset: bool) -> DeviceStep:
        """Step every env. `actions` are int64, and may have any values."""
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
        """Restart the envs that have ended, and move their view to `last`."""
        self._launch("finish_episodes", view, last=last.fields())

    def observe(self, view: DeviceView, which: DeviceArray) -> DeviceArray:
        """The observations of a view, with zeros for the envs that `which` does not mark."""
        if self._observations is not None:
            gather(self._gpu, self._observations, view.indices, which, view.obs, self._n_actions)
        return view.obs

    def _check_room(self, bytes_per_env: int) -> None:
        self._gpu.check_room(self._size * bytes_per_env, f"{self._size:,} envs")

    def _launch(self, name: str, view: DeviceView, **values: Any) -> None:
        values |= {"table": self._table, "envs": self._live, "view": view.fields()}
        self._gpu.launch(name, self._size, values, self._n_actions)
