"""Storing items as bits of a state, from its field `first` on.

A bit is set while its item is on the board.
"""

import math

import numpy as np

from gridnoise_gym.kernels.jit import Array, inline

WORD_BITS = 32  # a task that can be enumerated has all of its items in one word


def count_words(n_items: int) -> int:
    """Return how many fields of a state are needed to hold one bit for each item."""
    return math.ceil(n_items / WORD_BITS)


def items_left(state: Array, first: int) -> Array:
    """Return the numbers of the items still on the board. Their bits must end the state."""
    return np.flatnonzero(state[first:, None] >> np.arange(WORD_BITS) & 1)


@inline
def has(state: Array, first: int, item: int) -> int:
    """Return 1 if the item is still on the board, and 0 if it is not."""
    return int(state[first + item // WORD_BITS] >> item % WORD_BITS & 1)


@inline
def toggle(state: Array, first: int, item: int) -> None:
    """Flip an item's bit, which takes the item off the board or puts it back."""
    state[first + item // WORD_BITS] ^= 1 << item % WORD_BITS


@inline
def fill(state: Array, first: int, n_items: int) -> None:
    """Set the bits of all `n_items` items, which puts them all on the board."""
    while n_items > WORD_BITS:
        state[first] = (1 << WORD_BITS) - 1
        first, n_items = first + 1, n_items - WORD_BITS
    state[first] = (1 << n_items) - 1


@inline
def count(state: Array, first: int, n_items: int) -> int:
    """Count how many of the first `n_items` items are still on the board."""
    total = 0
    for item in range(n_items):
        total += has(state, first, item)
    return total


@inline
def write_flags(state: Array, first: int, n_items: int, out: Array) -> None:
    """Set `out[item]` to 1 for each item that is on the board, and to 0 for each other."""
    for start in range(0, n_items, WORD_BITS):
        word, flags = state[first + start // WORD_BITS], out[start:]
        for bit in range(min(WORD_BITS, n_items - start)):
            flags[bit] = word >> bit & 1
