"""The files of saved agents: NumPy `.npz` archives with a JSON header, and no pickle."""

import json
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.core.files import read_arrays, replacing
from gridnoise_gym.core.version import __version__
from gridnoise_gym.kernels.jit import Array


class Format(NamedTuple):
    """A kind of file: its `name`, its newest `version`, and the class that loads it."""

    name: str
    version: int
    loader: str


TABULAR = Format("gridnoise-agent", 2, "TabularAgent")
DQNS = Format("gridnoise-dqns", 1, "BatchedDQN")
VECTOR_PPO = Format("gridnoise-vector-ppo", 2, "VectorPPOAgent")
RECURRENT_PPO = Format("gridnoise-recurrent-ppo", 2, "RecurrentPPOAgent")
IMITATION = Format("gridnoise-imitation", 1, "ImitationAgent")
_FORMATS = {each.name: each for each in (TABULAR, DQNS, VECTOR_PPO, RECURRENT_PPO, IMITATION)}


def write_agent(path: Path, kind: Format, header: dict[str, Any], arrays: dict[str, Any]) -> None:
    """Save an agent as an `.npz` archive of `arrays`, with a JSON header that names its format.

    An existing file stays whole until the new one is complete.
    """
    stamp = {"format": kind.name, "format_version": kind.version, "package_version": __version__}
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as file:
        np.savez_compressed(file, header=np.array(json.dumps(stamp | header)), **arrays)


def read_agent(path: Path, kind: Format) -> tuple[dict[str, Any], dict[str, Array]]:
    """Read a saved agent's header and arrays, or raise if the file is not of this `kind`."""
    found, header, arrays = read_any_agent(path)
    if found != kind:
        raise GridnoiseError(f"{path} holds a {found.loader}. Use {found.loader}.load().")
    return header, arrays


def read_any_agent(path: Path) -> tuple[Format, dict[str, Any], dict[str, Array]]:
    """Read a saved agent of any kind, and return that kind, its header and its arrays."""
    try:
        arrays = read_arrays(path.read_bytes()) or {}
        header = json.loads(arrays.pop("header").item())
        found = _FORMATS[header["format"]]
        is_newer = header["format_version"] > found.version
    except OSError as error:
        raise GridnoiseError(f"{path}: cannot read the agent: {error.strerror}.") from None
    except (ValueError, KeyError, TypeError):
        raise damaged(path) from None
    if is_newer:
        raise GridnoiseError(f"{path} was saved by a newer gridnoise-gym. Upgrade to load it.")
    return found, header, arrays


def check_fit(saved: object, found: dict[str, Any]) -> None:
    """Raise unless an env has the spaces that saved networks learned with."""
    if saved != found:
        raise GridnoiseError(
            f"The saved networks do not fit this env: they learned with {saved}, and it has "
            f"{found}. Check layout, obs_type and view_radius."
        )


def damaged(path: Path) -> GridnoiseError:
    """Return the error for a file that holds no usable agent."""
    return GridnoiseError(f"{path} is not a saved agent, or it is damaged.")
