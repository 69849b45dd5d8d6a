"""Turning discrete observations into the keys of a Q-table.

A space is first reduced to its *form*, plain JSON data that a saved agent can carry.
"""

import hashlib
from typing import Any

import numpy as np
from gymnasium import spaces

from gridnoise_gym.core import checks

Form = dict[str, Any]
KEY_BYTES = 16


def form_of(space: spaces.Space[Any], floats_are_discrete: bool) -> Form:
    """Describe a discrete space as JSON data, or raise if it is not discrete."""
    if isinstance(space, spaces.Discrete):
        return {"start": int(space.start), "n": int(space.n)}
    if isinstance(space, spaces.Tuple | spaces.Dict):
        parts = space.spaces.items() if isinstance(space, spaces.Dict) else enumerate(space.spaces)
        return {"parts": [[name, form_of(part, floats_are_discrete)] for name, part in parts]}
    if isinstance(space, spaces.Box | spaces.MultiDiscrete | spaces.MultiBinary):
        dtype = np.dtype(space.dtype)
        if dtype.kind != "f" or floats_are_discrete:
            return {"shape": list(space.shape), "dtype": dtype.newbyteorder("<").str}
    raise checks.GridnoiseError(
        f"A tabular agent needs discrete observations, not {checks.shown(space)}. "
        "gymnasium.wrappers.DiscretizeObservation makes a Box discrete."
    )


def key_of(form: Form, obs: Any) -> bytes:
    """Hash an observation into the 16-byte key under which a tabular agent stores its state."""
    return _hash(_bytes_of(form, obs))


def keys_of(form: Form, batch: Any) -> list[bytes]:
    """Hash each observation of a batch into its key.

    An array is checked and converted only once.
    """
    if "shape" not in form or not isinstance(batch, np.ndarray):
        return [key_of(form, obs) for obs in batch]
    data = _bytes_of(form | {"shape": [len(batch), *form["shape"]]}, batch)
    return list(map(_hash, np.frombuffer(data, np.uint8).reshape(len(batch), -1)))


def _hash(data: Any) -> bytes:
    return hashlib.blake2b(data, digest_size=KEY_BYTES).digest()


def split_batch(form: Form, obs: Any) -> list[Any] | None:
    """Return the observations of a batch as a list, or None if `obs` is a single one."""
    if "parts" not in form:
        return list(np.asarray(obs)) if np.ndim(obs) == len(form.get("shape", ())) + 1 else None
    columns = {name: split_batch(part, _part(obs, name)) for name, part in form["parts"]}
    if not all(columns.values()):
        return None
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _part(obs: Any, name: str | int) -> Any:
    try:
        return obs[name]
    except (LookupError, TypeError):
        raise checks.GridnoiseError(f"The observation has no part {name!r}.") from None


def _bytes_of(form: Form, obs: Any) -> bytes:
    if "n" in form:
        index = checks.integer("observation", obs, form["start"], form["start"] + form["n"] - 1)
        return index.to_bytes(8, "little", signed=True)
    if "parts" in form:
        return b"".join(_bytes_of(part, _part(obs, name)) for name, part in form["parts"])
    array = np.asarray(obs)
    kinds = "fiub" if "f" in form["dtype"] else "iub"
    if list(array.shape) != form["shape"] or array.dtype.kind not in kinds:
        raise checks.GridnoiseError(
            f"The observation must be an array of {np.dtype(form['dtype'])} with shape "
            f"{tuple(form['shape'])}, not of {array.dtype} with shape {array.shape}."
        )
    return array.astype(form["dtype"], copy=False).tobytes()
