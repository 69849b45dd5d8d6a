"""Joining the CUDA source into one text, with the constants that numba's kernels use."""

import functools
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import numpy as np

from gridnoise_gym.kernels import hashing, interface, learning, selection, weights
from gridnoise_gym.kernels.cuda.arguments import STRUCTS, c_name
from gridnoise_gym.noise import FIELDS, LEVEL_FIELDS

# A fused multiply-add rounds once where numba rounds twice, and so would give another MDP.
OPTIONS = ("--std=c++17", "--fmad=false")
WARP = 32

# There is no #include, because CuPy's cache would not notice an edit to an included file.
_FILES = (
    *("hashing", "dice", "weights", "rows", "gather", "table", "sampler", "stepping"),
    *("selection", "learning"),
)
_SHARED = {
    hashing: (
        "GAMMA",
        "FIRST_MULTIPLIER",
        "SECOND_MULTIPLIER",
        "NOISE_ROOT",
        "DENSITY_ROOT",
        "BRANCH_ROOT",
    ),
    weights: ("POISSON", "STATES", "Z_BITS", "Z_MAX", "Z"),
    interface: ("PLAYING", "WON"),
    selection: (
        *("ROUND_ROBIN", "RANDOM", "FIXED", "BY_EPISODE", "BY_STEP", "NEVER", "SELECTION_ROOT"),
        *("FOR_OPTION", "FOR_LEVELS", "FOR_SEED"),
    ),
    learning: ("KNOTS_PER_UNIT", "CUT_OFF", "KNOTS"),
}


@functools.cache
def cuda_source(n_actions: int) -> str:
    """Return the source text of all CUDA kernels, for a task with this many actions.

    The number is compiled in as a constant, so that loops over the actions unroll.
    """
    constants = {name: getattr(module, name) for module, names in _SHARED.items() for name in names}
    constants |= {
        "N_FIELDS": len(FIELDS),
        "N_ACTIONS": n_actions,
        "WARP": WARP,
        "LOWEST_VALUE": np.finfo(np.float64).min,
    }
    return "\n".join(
        [
            _file("basics"),
            *(_constant(name, value) for name, value in constants.items()),
            _macro("EACH_FIELD", FIELDS),
            _macro("EACH_LEVEL_FIELD", LEVEL_FIELDS),
            *(struct.declaration() for struct in STRUCTS),
            *map(_file, _FILES),
        ]
    )


def _file(name: str) -> str:
    text = Path(__file__).with_name(f"{name}.cu").read_text(encoding="utf-8")
    return f'#line 1 "{name}.cu"\n{text}'


def _macro(name: str, fields: Iterable[str]) -> str:
    return f"#define {name}(DO) " + " ".join(f"DO({each}, {k})" for k, each in enumerate(fields))


def _constant(name: str, value: Any) -> str:
    array = np.asarray(value)
    if array.dtype.kind == "f":
        literals = [number.hex() for number in array.ravel().tolist()]  # exact, unlike decimals
    else:
        literals = [
            f"{number}{'ULL' if array.dtype.kind == 'u' else 'LL'}" for number in array.flat
        ]
    if array.ndim:
        return f"__device__ const {c_name(array.dtype)} {name}[] = {{{', '.join(literals)}}};"
    return f"constexpr {c_name(array.dtype)} {name} = {literals[0]};"
