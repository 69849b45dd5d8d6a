"""The hash behind both the frozen noise and the trajectories.

It is SplitMix64 (Steele, Lea and Flood 2014, with Stafford's constants). Changing anything here
changes the MDP of every `noise_seed`. The functions also take NumPy arrays of uint64 from Python.
"""

from typing import Any

import numpy as np
from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from gridnoise_gym.kernels.jit import inline

GAMMA = np.uint64(0x9E3779B97F4A7C15)
FIRST_MULTIPLIER = np.uint64(0xBF58476D1CE4E5B9)
SECOND_MULTIPLIER = np.uint64(0x94D049BB133111EB)

# Different roots keep a trajectory's seed unrelated to the equal `noise_seed`.
NOISE_ROOT = np.uint64(int.from_bytes(b"gn-noise"))
STREAM_ROOT = np.uint64(int.from_bytes(b"gn-steps"))
# XORed into a row's key, these keep its density and its targets unrelated to its weights.
DENSITY_ROOT = np.uint64(int.from_bytes(b"gn-dense"))
BRANCH_ROOT = np.uint64(int.from_bytes(b"gn-forks"))


@inline
def mix(x: Any) -> Any:
    """Scramble 64 bits with SplitMix64's one-to-one mixing function."""
    x = (x ^ (x >> np.uint64(30))) * FIRST_MULTIPLIER
    x = (x ^ (x >> np.uint64(27))) * SECOND_MULTIPLIER
    return x ^ (x >> np.uint64(31))


@inline
def absorb(key: Any, value: Any) -> Any:
    """Hash `value` into `key`, and return the new 64-bit key.

    The result is output number `value` of the SplitMix64 stream that `key` seeds.
    """
    return mix(key + (np.uint64(value) + np.uint64(1)) * GAMMA)


@inline
def to_unit(bits: Any) -> Any:
    """Convert 64 random bits to a float in [0, 1), using the top 53 of them."""
    return np.int64(bits >> np.uint64(11)) * 2.0**-53


@intrinsic  # type: ignore[untyped-decorator]
def high_product(typing_context: Any, a: Any, b: Any) -> Any:
    """Return the top 64 bits of the product of two uint64. Only compiled code can call this."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        wide = ir.IntType(128)
        product = builder.mul(*(builder.zext(argument, wide) for argument in arguments))
        return builder.trunc(builder.lshr(product, wide(64)), ir.IntType(64))

    return types.uint64(types.uint64, types.uint64), generate
