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

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.hashing import GAMMA, STREAM_ROOT, absorb, high_product, mix, to_unit
from gridnoise_gym.kernels.jit import Array, Record, inline, short_kernel

ROLLS = 2**53
NO_ROLL = -1  # the `span` of a user's task during a jump
_ROUNDING = 1e-6  # float32 probabilities pass

# `span` is the length of the range that is left, and `offset` the roll's place in it.
STREAM = np.dtype([("counter", np.uint64), ("offset", np.int64), ("span", np.int64)], align=True)


def seeded_streams(seeds: Sequence[int]) -> Array:
    """One stream for each non-negative seed."""
    if isinstance(seeds, range) and seeds.stop < 2**63:
        words = np.arange(seeds.start, seeds.stop, seeds.step).astype(np.uint64)
    else:
        words = np.array([_shorten(seed) for seed in seeds], np.uint64)
    streams = np.zeros(len(words), STREAM)
    streams["counter"] = absorb(STREAM_ROOT, words)
    return streams


def first_counter(seed: int) -> int:
    """The counter of `seeded_streams([seed])`, in a fraction of its time."""
    word = _shorten(seed)
    return _first_counter(word - 2**64 * (word >= 2**63))


@short_kernel
def _first_counter(signed_word: int) -> int:
    counter: int = absorb(STREAM_ROOT, signed_word)
    return counter


def _shorten(seed: int) -> int:
    return seed if seed < 2**64 else int.from_bytes(hashlib.sha256(hex(seed).encode()).digest()[:8])


def cumulative(probabilities: Any) -> Array:
    """Probabilities along the last axis, in the form that `choose` takes: summed, ending at 1."""
    ends = np.cumsum(probabilities, axis=-1, dtype=np.float64)
    return np.asarray(ends / ends[..., -1:])


@inline
def next_bits(stream: Record) -> Any:
    """The stream's next 64 bits."""
    stream.counter += GAMMA
    return mix(stream.counter)


@inline
def uniform(stream: Record) -> float:
    """A draw from [0, 1)."""
    unit: float = to_unit(next_bits(stream))
    return unit


@inline
def below(stream: Record, n: int) -> int:
    """A draw from `0..n-1`, exactly uniform for any `n < 2**63` (Lemire 2019)."""
    size = np.uint64(n)
    while True:
        bits = next_bits(stream)
        low = bits * size
        if low >= size or low >= (np.uint64(0) - size) % size:
            return int(np.int64(high_product(bits, size)))


@inline
def set_roll(stream: Record, value: Any) -> None:
    """Make `value` the roll of the coming step."""
    stream.offset = value
    stream.span = ROLLS


@inline
def roll(stream: Record) -> None:
    """Draw the roll of the coming step."""
    set_roll(stream, next_bits(stream) >> np.uint64(11))


@inline
def rolls_to_next_outcome(stream: Record) -> int:
    """After a step: how much larger its roll must be for the step to go another way."""
    distance: int = stream.span - stream.offset
    return distance


@inline
def look_up(stream: Record, ends: Array, first: int) -> int:
    """The position of a whole step's outcome, given where its intervals end: `ends[first:]`."""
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
    """The outcome of a chance event whose cumulative probabilities are `ends`."""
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
    """`choose`, for the built-in tasks, whose `ends` are known to rise to exactly 1."""
    span = float(stream.span)
    outcome = 0
    for k in range(len(ends) - 1):
        outcome += stream.offset >= int(span * ends[k])
    low = int(span * ends[max(outcome - 1, 0)]) * (outcome > 0)
    stream.offset -= low
    stream.span = int(span * ends[outcome]) - low
    return outcome
