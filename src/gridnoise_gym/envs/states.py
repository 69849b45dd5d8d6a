"""The saved state of an env, for planners."""

from dataclasses import dataclass
from typing import Any

from gridnoise_gym.tasks.boards import Choice


@dataclass(frozen=True, slots=True, repr=False)
class EnvState:
    """A snapshot of an env's episodes, which `get_state` returns.

    You can keep, compare, hash or pickle it. Its fields are internal.
    """

    identity: bytes  # identifies the task and its arguments
    by_index: bool  # whether `states` are the indices of an env that runs on tables
    states: bytes  # int64 [env, field]
    streams: bytes  # uint64 [env]
    ages: bytes | None = None  # int64 [env]. A single env leaves counting to its `TimeLimit`.
    ended: bytes | None = None  # bool [env]
    choice: Choice | None = None  # from `set_boards`

    def __setstate__(self, fields: list[Any]) -> None:
        EnvState.__init__(self, *fields)  # a pickle of 0.2.0 has no `choice`

    def __repr__(self) -> str:
        return f"EnvState(of {len(self.streams) // 8} envs)"
