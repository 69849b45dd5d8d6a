"""The first state of an episode on a level, and whether that level is a valid board."""

import jax
import jax.numpy as jnp
import numpy as np

from gridnoise_gym.jax.mazes import rows
from gridnoise_gym.jax.mazes.game import Game, MazeState
from gridnoise_gym.jax.mazes.levels import Level
from gridnoise_gym.kernels.interface import PLAYING
from gridnoise_gym.tasks.grid import EAST


def start_on(game: Game, level: Level, place: jax.Array) -> MazeState:
    """Return the first state on a valid level, whose position in the pool is `place`."""
    (height, width), movers = game.format.size, [level.player[None]]
    things = [jnp.zeros((0, height), jnp.uint32)]
    for kind in game.format.kinds:
        where = level.things[kind.name]
        if kind.moves:
            movers.append(where)
        elif kind.number is None:
            things.append(rows.pack(where)[None])
        else:
            things.append(rows.union(rows.only(rows.spots_of(where), height))[None])
    return MazeState(
        time=jnp.int32(0),
        level=level,
        is_valid=jnp.bool(True),
        place=place,
        status=jnp.int32(PLAYING),
        facing=jnp.int32(EAST),
        movers=rows.spots_of(jnp.concatenate(movers)),
        walls=rows.pack(level.walls) | ~np.uint32((1 << width) - 1),  # Beyond the board is wall.
        things=jnp.concatenate(things),
        counters=jnp.int32(game.first_counters),
    )


def is_valid(game: Game, state: MazeState) -> jax.Array:
    """Return whether a first state's level is one that the Gymnasium env takes as a layout.

    That is so if it has an outer wall, each cell holds one thing at most, and the player can walk
    to every cell of the floor.
    """
    level, kinds, (height, width) = state.level, game.format.kinds, game.format.size
    positions = jnp.vstack([level.player, *(level.things[k.name] for k in kinds if k.number)])
    in_walls = [rows.pack(level.things[kind.name]) for kind in kinds if kind.number is None]
    is_inside = ((positions >= 0) & (positions < np.array([height, width]))).all()
    sets = jnp.vstack([state.walls, *in_walls, rows.only(rows.spots_of(positions), height)])
    are_apart = rows.count(sets).sum() == rows.count(rows.union(sets))
    is_walled = level.walls[np.array([0, -1])].all() & level.walls[:, np.array([0, -1])].all()
    floor = ~rows.union(jnp.stack([state.walls, *in_walls]))
    # A level of the pool is known to be connected, so the search ends at once.
    first = jnp.where(state.place < 0, rows.only(state.movers[0], height), ~state.walls)
    is_connected = ~(floor & ~rows.flood(first, ~state.walls)).any()
    return is_inside & are_apart & is_walled & is_connected
