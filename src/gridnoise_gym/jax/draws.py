"""Random choices from 31-bit draws, which need no 64-bit mode."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from gridnoise_gym.jax.arrays import DRAWS


def draw(key: jax.Array, count: int) -> jax.Array:
    """Draw `count` uniform whole numbers below `DRAWS` from a JAX key."""
    return jax.random.bits(key, (count,), jnp.uint32) >> 1


def happens(chance: float | jax.Array, drawn: jax.Array) -> jax.Array:
    """Return whether an event with the probability `chance` happens for the number `drawn`.

    The numbers for which it happens are a range, and so are the others. Their remainders are
    therefore uniform in either case, and `below` can use the same number again.
    """
    return drawn < jnp.uint32(chance * float(DRAWS))


def below(drawn: jax.Array, count: int | jax.Array) -> jax.Array:
    """Turn the number `drawn` into a uniform whole number from 0 to `count - 1`."""
    return jax.lax.rem(drawn.astype(jnp.int32), jnp.asarray(count, jnp.int32))


def one_of(flags: jax.Array, drawn: jax.Array) -> jax.Array:
    """Return the position of one of the true `flags`, chosen uniformly by the number `drawn`."""
    ranks = jnp.tri(len(flags), dtype=bool) & flags
    return (ranks.sum(axis=1) <= below(drawn, flags.sum())).sum(dtype=jnp.int32)


def bisect(
    end_at: Callable[[jax.Array], jax.Array],
    first: int | jax.Array,
    last: int | jax.Array,
    most: int,
    drawn: jax.Array,
) -> jax.Array:
    """Find the outcome that the number `drawn` picks from a row of cumulative chances.

    That is the first position from `first` to `last` at which `end_at` is above `drawn`. There are
    at most `most` positions. `jnp.searchsorted` would copy each env's whole row.
    """
    for bit in reversed(range((most - 1).bit_length())):
        further = jnp.minimum(first + 2**bit, last)
        first = jnp.where(end_at(further - 1) <= drawn, further, first)
    return first
