"""The frozen weights `w_j`, and a context in the form that kernels read.

Only IEEE addition, multiplication and division lead from the hash to a weight, so that it has
the same bits on every machine.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from gridnoise_gym.kernels.hashing import (
    BRANCH_ROOT,
    DENSITY_ROOT,
    NOISE_ROOT,
    absorb,
    high_product,
    to_unit,
)
from gridnoise_gym.kernels.jit import Array, Record, inline, short_kernel
from gridnoise_gym.noise import DISTRIBUTIONS, FIELDS, SUPPORTS, Noise, as_number, from_number

POISSON = DISTRIBUTIONS.index("poisson")
LEGAL, ALL, STATES = (SUPPORTS.index(name) for name in ("legal", "all", "states"))

_STORED_AS = {float: np.float64, int: np.int64, str: np.uint32}
CONTEXT = np.dtype(
    [
        *((name, _STORED_AS[field.kind]) for name, field in FIELDS.items()),
        # `derive` fills in the rest.
        ("key", np.uint64),
        ("w_max", np.float64),
        ("exp_mean", np.float64),
    ],
    align=True,
)

Z_BITS = 12
Z_GRID = 2**20


def _normal_quantiles() -> Array:
    """Tabulate the standard normal's quantiles at the midpoints of `2**Z_BITS` equally likely bins.

    Rounding to a grid hides any difference in the last bits between maths libraries.
    """
    bins = 2**Z_BITS
    inverse = NormalDist().inv_cdf
    grid_points = [round(inverse((k + 0.5) / bins) * Z_GRID) for k in range(bins)]
    return np.array(grid_points, np.float32) / np.float32(Z_GRID)


Z = _normal_quantiles()
Z_MAX = float(Z[-1])


def pack(contexts: Sequence[Noise]) -> Array:
    """Convert `Noise` contexts to the array of `CONTEXT` records that kernels read."""
    derived = (0,) * (len(CONTEXT.names or ()) - len(FIELDS))
    rows = [(*(as_number(n, getattr(noise, n)) for n in FIELDS), *derived) for noise in contexts]
    records = np.array(rows, CONTEXT)
    derive(records)
    return records


def unpack(record: Record) -> Noise:
    """Convert a `CONTEXT` record back to a `Noise`."""
    return Noise(*map(from_number, FIELDS, record.item()))


@short_kernel
def derive(contexts: Array) -> None:
    """Fill in the fields of each `CONTEXT` record that follow from its other fields."""
    for i in range(len(contexts)):
        derive_one(contexts[i])


@inline
def derive_one(context: Record) -> None:
    """Fill in the derived fields of one context record: `key`, `w_max` and `exp_mean`."""
    context.key = absorb(NOISE_ROOT, context.noise_seed)
    if context.distribution == POISSON:
        # Sum the series of exp(mean), up to the last term that still changes the total.
        k, term, total = 0, 1.0, 0.0
        while total + term > total:
            total += term
            k += 1
            term *= context.mean / k
        context.w_max, context.exp_mean = k - 1, total
    else:
        context.w_max, context.exp_mean = context.mean + context.std * Z_MAX, 0.0


@inline
def row_key(context: Record, source: int, action: int) -> Any:
    """Hash a source and an action into the key from which that row's weights are drawn.

    `source` is a pose's number or, with the support "states", a state's index.
    """
    return absorb(absorb(context.key, source), action)


@inline
def can_jump(context: Record, key: Any) -> bool:
    """Return whether the noise allows jumps from the pose or state and action hashed into `key`.

    Only the share `context.density` of all such pairs can jump.
    """
    return bool(context.density == 1.0 or to_unit(absorb(key ^ DENSITY_ROOT, 0)) < context.density)


@inline
def count_branches(context: Record, n_targets: int) -> int:
    """Return how many possible jumps the noise gives a state and an action.

    That is `context.branching` if it is set, or else one for each of the `n_targets` places where a
    jump can land.
    """
    return int(context.branching) if context.branching else n_targets


@inline
def target_of(context: Record, key: Any, branch: int, n_targets: int) -> int:
    """Return the number of the target on which possible jump number `branch` lands.

    `key` is the hash of the pose or state and the action that the jump starts from. Without
    `context.branching`, the target is `branch` itself.
    """
    if not context.branching:
        return branch
    return int(np.int64(high_product(absorb(key ^ BRANCH_ROOT, branch), np.uint64(n_targets))))


@inline
def gaussian_weight(mean: float, std: float, bits: Any, quarter: Any) -> float:
    """Return the weight `|mean + std * z|`, with the normal `z` taken from a quarter of 64 bits.

    Four targets share a hash, which more than doubles the speed of whole rows.
    """
    quantile = (bits >> np.uint64(16 * quarter)) & np.uint64(2**Z_BITS - 1)
    return abs(mean + std * float(Z[quantile]))


@inline
def standard_normal(bits: Any) -> float:
    """Convert 64 random bits to a standard normal draw, for rules that need one."""
    return float(Z[bits >> np.uint64(64 - Z_BITS)])


@inline
def poisson_weight(context: Record, bits: Any) -> float:
    """Convert 64 hashed bits to a weight that is Poisson distributed with the context's mean."""
    threshold = to_unit(bits) * context.exp_mean
    k, term, total = 0.0, 1.0, 1.0
    while total <= threshold and k < context.w_max:
        k += 1.0
        term *= context.mean / k
        total += term
    return k


@inline
def weight(context: Record, key: Any, branch: int) -> float:
    """Return the weight that the noise gives possible jump number `branch`. It never changes.

    `key` is the hash of the pose or state and the action that the jump starts from.
    """
    if context.distribution == POISSON:
        return poisson_weight(context, absorb(key, branch))
    return gaussian_weight(context.mean, context.std, absorb(key, branch >> 2), branch & 3)
