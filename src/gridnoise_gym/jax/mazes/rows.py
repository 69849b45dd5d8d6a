"""Sets of cells, each packed into one 32-bit word for each row of the board.

Bit `x` of word `y` stands for the cell in row `y` and column `x`. That cell's *spot* is
`32 * y + x`.
"""

import jax
import jax.numpy as jnp
import numpy as np
from jax.lax import population_count

from gridnoise_gym.jax import draws
from gridnoise_gym.tasks.grid import DX, DY

_MOVES = np.array(32 * np.array(DY) + np.array(DX), np.int32)  # what each action adds to a spot
# For each set of actions as bits, twelve entries in which each of them occurs equally often. An
# empty set stands for all.
_EXITS = np.array(
    [np.resize([a for a in range(4) if (bits or 15) >> a & 1], 12) for bits in range(16)], np.int32
)


def spots_of(positions: jax.Array) -> jax.Array:
    """Convert pairs of a row and a column, along the last axis, to spots."""
    return 32 * positions[..., 0] + positions[..., 1]


def pack(flags: jax.Array) -> jax.Array:
    """Pack booleans `[y, x]` into rows."""
    bits = np.uint32(1) << np.arange(flags.shape[-1], dtype=np.uint32)
    return (flags * bits).sum(axis=-1, dtype=jnp.uint32)


def only(spots: jax.Array, height: int) -> jax.Array:
    """Return, for each of `spots`, the rows that hold just that cell."""
    spots = spots[..., None]
    return (np.arange(height) == spots >> 5).astype(jnp.uint32) << (spots & 31).astype(jnp.uint32)


def union(sets: jax.Array) -> jax.Array:
    """Return the rows of the cells that are in any of `sets[set, y]`."""
    return jnp.bitwise_or.reduce(sets, axis=0)


def has(rows: jax.Array, spots: jax.Array) -> jax.Array:
    """Return whether each of `spots` is in a set, or in each of the sets `rows[set, y]`."""
    words = jnp.take(rows, spots >> 5, axis=-1, mode="clip")
    return words >> (spots & 31).astype(jnp.uint32) & 1 == 1


def exits(walls: jax.Array, spot: jax.Array) -> jax.Array:
    """Return a bit for each action that no wall blocks on a spot."""
    bits = [~has(walls, spot + move) << action for action, move in enumerate(_MOVES.tolist())]
    return sum(bits)


def any_exit(bits: jax.Array, drawn: jax.Array) -> jax.Array:
    """Return one of the actions in `bits`, chosen uniformly by the number `drawn`."""
    return jnp.asarray(_EXITS)[bits, draws.below(drawn, _EXITS.shape[1])]


def walk(spot: jax.Array, action: jax.Array, open_bits: jax.Array) -> jax.Array:
    """Return the spot to which an action leads, given a bit for each action that is not blocked."""
    return spot + jnp.asarray(_MOVES)[action] * (open_bits >> action & 1)


def count(rows: jax.Array) -> jax.Array:
    """Count the cells of a set, or of each of the sets `rows[set, y]`."""
    return population_count(rows).sum(axis=-1, dtype=jnp.int32)


def rank(rows: jax.Array, spots: jax.Array) -> jax.Array:
    """Count the cells of a set that come before each of `spots`, in reading order."""
    is_above = np.arange(len(rows)) < spots[..., None] >> 5
    own = only(spots, len(rows))
    return count(jnp.where(is_above, rows, rows & jnp.maximum(own, 1) - 1))


def any_spot(rows: jax.Array, drawn: jax.Array) -> jax.Array:
    """Return the spot of one of a set's cells, chosen uniformly by the number `drawn`."""
    sizes = population_count(rows).astype(jnp.int32)
    place = draws.below(drawn, sizes.sum())
    is_above = (np.tri(len(rows), dtype=np.int32) * sizes).sum(axis=1) <= place
    y, place = is_above.sum(dtype=jnp.int32), place - (sizes * is_above).sum(dtype=jnp.int32)
    word, x = rows[y], jnp.uint32(0)
    for stride in (16, 8, 4, 2, 1):
        before = population_count(word & (jnp.uint32(1) << x + stride) - 1).astype(jnp.int32)
        x = jnp.where(before <= place, x + stride, x)
    return 32 * y + x.astype(jnp.int32)


def of_colour(colour: jax.Array, height: int) -> jax.Array:
    """Return the rows of all cells whose row and column sum to `colour`, modulo 2."""
    shifts = (np.arange(height) + colour[..., None]) & 1
    return np.uint32(0x55555555) << shifts.astype(jnp.uint32)


def flood(reached: jax.Array, passable: jax.Array) -> jax.Array:
    """Return the `passable` cells to which one can walk from those that are `reached` already."""

    def spread(pair: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        rows = pair[1]
        beside = rows << 1 | rows >> 1 | jnp.roll(rows, 1) | jnp.roll(rows, -1)
        return rows, rows | beside & passable

    def is_growing(pair: tuple[jax.Array, jax.Array]) -> jax.Array:
        return (pair[0] != pair[1]).any() & (passable & ~pair[1]).any()

    return jax.lax.while_loop(is_growing, spread, (jnp.zeros_like(reached), reached))[1]
