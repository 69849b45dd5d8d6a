"""An env's spec in a form that goes to JSON and back, as loggers and Minari need."""

import dataclasses
import enum
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium.envs.registration import EnvSpec, WrapperSpec

from gridnoise_gym.tasks import Task


class PortableSpec(EnvSpec):
    """An `EnvSpec` that converts its arguments to plain data only when it is written as JSON."""

    @classmethod
    def of(cls, spec: EnvSpec) -> "PortableSpec":
        """Copy an `EnvSpec` into a `PortableSpec` with the same fields."""
        return cls(**_fields(spec))

    def to_json(self) -> str:
        arguments = dict(self.kwargs)
        if isinstance(task := arguments.get("task"), Task):
            arguments |= task.as_arguments()
        wrappers = tuple(
            WrapperSpec(each.name, each.entry_point, _plain(each.kwargs))
            for each in self.additional_wrappers
        )
        plain = {"kwargs": _plain(arguments), "additional_wrappers": wrappers}
        return EnvSpec(**_fields(self) | plain).to_json()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, EnvSpec) and _plain(_fields(self)) == _plain(_fields(other))


def _fields(spec: EnvSpec) -> dict[str, Any]:
    return {each.name: getattr(spec, each.name) for each in dataclasses.fields(spec) if each.init}


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range | set):
        return [_plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic):
        return value.tolist()
    if isinstance(value, enum.Enum):
        return value.value
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, type) and issubclass(value, Task):
        return f"{value.__module__}:{value.__qualname__}"
    return value
