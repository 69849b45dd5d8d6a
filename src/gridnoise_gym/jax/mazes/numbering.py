"""The index that the solver gives a state of a maze game, for looking up its optimal values.

Its digits are, from the lowest: each mover's cell, counted in reading order among those that are
not walls; a bit for each thing that can be taken; and the counters.
"""

import jax
import numpy as np

from gridnoise_gym.jax.mazes import rows
from gridnoise_gym.jax.mazes.game import Game, MazeState


def index_of(state: MazeState, item_spots: jax.Array) -> jax.Array:
    """Return the index of a state that is in play, given the `Game.item_spots` of its board."""
    are_left = rows.has(rows.union(state.things), item_spots)
    index = state.counters << len(item_spots) | (are_left << np.arange(len(item_spots))).sum()
    for rank in rows.rank(~state.walls, state.movers)[::-1]:
        index = index * rows.count(~state.walls) + rank
    return index


def most_states(game: Game, n_items: int) -> int:
    """Return a bound on the indices of a game in which `n_items` things can be taken.

    It allows for boards without inner walls, so that pools of one size have arrays of one shape.
    """
    height, width = game.format.size
    n_poses: int = ((height - 2) * (width - 2)) ** game.format.n_movers
    return (game.n_counters << n_items) * n_poses
