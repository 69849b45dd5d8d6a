"""The counter-based random stream of one episode, and the chance events of its rules.

A clean step takes one *roll*, a whole number below `2**53`, however many chance events it has.
Each event gives each of its outcomes a part of the range that is left, and keeps the part that
holds the roll. So every way a step can go is one interval of rolls. Enumerating a task walks those
intervals, and a table that stores their ends turns the same roll into the same outcome.
"""

import hashlib
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.hashing import GAMMA, STREAM_ROOT, absorb, high_product, mix, to_unit
from gridnoise_gym.kernels.jit import Array, Record, inline, short_kernel

ROLLS = 2**53
NO_ROLL = -1  # While a user's task lands a jump, the stream's `span` has this value.
_ROUNDING = 1e-6  # a margin wide enough for float32 probabilities

# `span` is the length of the range that is left, and `offset` the roll's place in it.
STREAM = np.dtype([("counter", np.uint64), ("offset", np.int64), ("span", np.int64)], align=True)


def seeded_streams(seeds: Sequence[int]) -> Array:
    """Create an array of random streams, one for each non-negative seed."""
    if isinstance(seeds, range) and seeds.stop < 2**63:
        words = np.arange(seeds.start, seeds.stop, seeds.step).astype(np.uint64)
    else:
        words = np.array([_shorten(seed) for seed in seeds], np.uint64)
    streams = np.zeros(len(words), STREAM)
    streams["counter"] = absorb(STREAM_ROOT, words)
    return streams


def first_counter(seed: int) -> int:
    """Return the counter at which a seed's random stream starts.

    It equals the counter of `seeded_streams([seed])`, and is much quicker to compute.
    """
    word = _shorten(seed)
    signed_word = word - 2**64 if word >= 2**63 else word
    return _first_counter(signed_word)


@short_kernel
def _first_counter(signed_word: int) -> int:
    counter: int = absorb(STREAM_ROOT, signed_word)
    return counter


def _shorten(seed: int) -> int:
    return seed if seed < 2**64 else int.from_bytes(hashlib.sha256(hex(seed).encode()).digest()[:8])


def cumulative(probabilities: npt.ArrayLike) -> Array:
    """Turn probabilities along the last axis into cumulative ones that end at exactly 1.

    This is the form that `choose` takes.
    """
    ends = np.cumsum(probabilities, axis=-1, dtype=np.float64)
    return np.asarray(ends / ends[..., -1:])


@inline
def next_bits(stream: Record) -> Any:
    """Advance a random stream and return its next 64 bits."""
    stream.counter += GAMMA
    return mix(stream.counter)


@inline
def uniform(stream: Record) -> float:
    """Draw a float uniformly from [0, 1)."""
    unit: float = to_unit(next_bits(stream))
    return unit


@inline
def below(stream: Record, n: int) -> int:
    """Draw a whole number from 0 to `n - 1`, exactly uniformly for `n < 2**63` (Lemire 2019)."""
    size = np.uint64(n)
    while True:
        bits = next_bits(stream)
        low = bits * size
        if low >= size or low >= (np.uint64(0) - size) % size:
            return int(np.int64(high_product(bits, size)))


@inline
def set_roll(stream: Record, value: Any) -> None:
    """Fix the roll, the one random number that decides all chance events of the coming step."""
    stream.offset = value
    stream.span = ROLLS


@inline
def roll(stream: Record) -> None:
    """Draw the roll, the one random number that decides all chance events of the coming step."""
    set_roll(stream, next_bits(stream) >> np.uint64(11))


@inline
def rolls_to_next_outcome(stream: Record) -> int:
    """Return how much larger the last step's roll must be for that step to have another outcome."""
    distance: int = stream.span - stream.offset
    return distance


@inline
def look_up(stream: Record, ends: Array, first: int) -> int:
    """Find which of a step's tabulated outcomes holds the current roll, and return its position.

    `ends[first:]` says where each outcome's interval of rolls ends.
    """
    k, offset = np.uint64(first), stream.offset
    while True:
        # Most steps have at most four outcomes, which these three steps cover without a branch.
        for _ in range(3):
            k += np.uint64(offset >= ends[k])
        if offset < ends[k]:
            stream.span = ends[k]
            return int(k)


@inline
def choose(dice: Record, ends: Any) -> int:
    """Draw the outcome of a chance event, as an index into its cumulative probabilities `ends`."""
    if dice.span == NO_ROLL:
        raise GridnoiseError("land cannot call choose: the target is all of a jump's chance.")
    before, rises = 0.0, True
    for k in range(len(ends)):
        rises &= ends[k] >= before
        before = ends[k]
    if not (rises and abs(before - 1.0) <= _ROUNDING):
        raise GridnoiseError(
            "choose takes cumulative probabilities, which rise to 1: "
            "for the chances 0.2, 0.3 and 0.5, give (0.2, 0.5, 1.0)."
        )
    span, offset = dice.span, dice.offset
    outcome: int = choose_unchecked(dice, ends)
    # A sum may miss 1 by rounding, but the outcomes must share out the range exactly.
    rest = span - (offset - dice.offset)
    dice.span = rest if outcome == len(ends) - 1 else min(dice.span, rest)
    return outcome


@inline
def choose_unchecked(stream: Record, ends: Any) -> int:
    """Draw the outcome of a chance event without checking its cumulative probabilities `ends`.

    Only built-in tasks use it, since their `ends` are known to rise to exactly 1.
    """
    span = float(stream.span)
    outcome = 0
    for k in range(len(ends) - 1):
        outcome += stream.offset >= int(span * ends[k])
    low = int(span * ends[max(outcome - 1, 0)]) * (outcome > 0)
    stream.offset -= low
    stream.span = int(span * ends[outcome]) - low
    return outcome
