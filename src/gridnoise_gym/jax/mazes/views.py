"""The `"egocentric"`, `"grid"` and `"vector"` observations of any maze game."""

import jax
import jax.numpy as jnp
import numpy as np

from gridnoise_gym.jax.mazes.game import Game, MazeState


def observe(game: Game, obs_type: str, radius: int | None, state: MazeState) -> jax.Array:
    """Return the observation of one state. Only the centred view has a `radius`."""
    (height, width), ys, xs = game.format.size, state.movers >> 5, state.movers & 31

    def unpack(further: jax.Array, values: jax.Array) -> jax.Array:
        # Joining the planes while they are packed is several times as fast as joining bytes.
        sets = jnp.vstack([state.walls, *(state.things[kind] for kind in game.shown), further])
        columns = np.arange(width, dtype=np.uint32)
        if radius:  # Whatever lies beyond the board looks like its outer wall.
            offsets = np.arange(-radius, radius + 1, dtype=np.int32)
            sets = jnp.take(sets.T, ys[0] + offsets, axis=0, mode="clip").T
            columns = jnp.clip(xs[0] + offsets, 0, width - 1).astype(jnp.uint32)
        values = jnp.append(jnp.ones(len(sets) - len(values), jnp.uint8), values)
        return jnp.where(sets[:, :, None] & 1 << columns != 0, values[:, None, None], 0)

    if obs_type != "vector":
        return game.planes(state, unpack, is_centred=bool(radius))
    places = jnp.stack([_shares(width)[xs], _shares(height)[ys]], axis=1)
    flags = unpack(jnp.zeros((0, height), jnp.uint32), jnp.zeros(0, jnp.uint8))
    return jnp.concatenate([places.ravel(), flags.ravel(), game.further_numbers(state)])


def _shares(side: int) -> jax.Array:
    """Scale each place along a side to between 0 and 1. XLA's own division may round otherwise."""
    places = np.arange(side, dtype=np.float32)
    return jnp.asarray(places / places[-1])
