"""The observations of a `MazeGame`, each beside its space.

Their planes are the walls, the things and the counters. A counter's value is on the player's cell.
"""

from typing import Any

import numpy as np
from gymnasium import spaces

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.interface import implements
from gridnoise_gym.kernels.jit import Array, inline, kernel
from gridnoise_gym.kernels.memory import copy_bytes
from gridnoise_gym.tasks.drawing import pixel_space
from gridnoise_gym.tasks.mazes.rules import ABSENT, SITUATION, SLOTS, SPOT, GameRules
from gridnoise_gym.tasks.mazes.views import (
    clear_all_but_walls,
    is_in_view,
    mark_walls,
    write_centred_walls,
)

FIRST_COUNTER_CELL = 1  # Pictures show the counters in the upper wall, from this cell on.


def centred_highs(game: GameRules) -> tuple[int, ...]:
    """Return the largest value in each plane of the centred view."""
    return (1,) * game.counters_plane + tuple(map(int, game.shown_highs))


def vector_size(game: GameRules) -> int:
    """Return the length of the `"vector"` observation.

    It has the player's x and y, a flag for each cell of each plane, and one value for each counter.
    """
    return 2 + game.counters_plane * game.height * game.width + len(game.shown_highs)


def make_space(game: GameRules, obs_type: str) -> spaces.Space[Any]:
    """Return the space of the `"vector"`, `"grid"` or `"rgb"` observation."""
    shape = game.height, game.width
    if obs_type == "vector":
        return spaces.Box(0.0, 1.0, (vector_size(game),), np.float32)
    if obs_type == "grid":
        high = np.tile(np.array([*centred_highs(game), 1], np.uint8)[:, None, None], shape)
        return spaces.Box(np.zeros_like(high), high, dtype=np.uint8)
    return pixel_space(shape)


@inline
def cell_at(game: GameRules, spot: Any) -> Any:
    """Convert a spot, or an array of them, to the number of its cell in reading order."""
    return (spot >> 5) * game.width + (spot & 31)


@inline
def _shown_value(game: GameRules, state: Array, counter: int) -> Any:
    return game.shown_values[np.uint64(state[SITUATION] >> game.n_kinds), np.uint64(counter)]


@inline
def _write_things(game: GameRules, state: Array, first: int, out: Array) -> None:
    """Write the things into flat planes of the whole board, which begin at `out[first]`."""
    for k in range(game.n_shown):
        spot, plane = state[np.uint64(SLOTS + k)], game.slots[np.uint64(k)].plane
        place = first + plane * game.height * game.width + cell_at(game, spot)
        out[np.uint64(place)] = spot != ABSENT


@implements(task.observe_vector, GameRules)
def _observe_vector(game: GameRules, state: Array, out: Array) -> None:
    out[0] = np.float32(state[SPOT] & 31) / np.float32(game.width - 1)
    out[1] = np.float32(state[SPOT] >> 5) / np.float32(game.height - 1)
    walls = state[game.first_byte :].view(np.uint8)
    flags, area = out[2:], np.uint64(game.height * game.width)
    for cell in range(area):
        flags[cell] = walls[cell]
    for i in range(area, np.uint64(len(flags))):
        flags[i] = 0
    _write_things(game, state, 2, out)
    first = len(out) - len(game.shown_highs)
    for k in range(len(game.shown_highs)):
        out[np.uint64(first + k)] = np.float32(_shown_value(game, state, k)) / game.shown_highs[k]


@implements(task.observe_grid, GameRules)
def _observe_grid(game: GameRules, state: Array, out: Array) -> None:
    area, player = game.height * game.width, cell_at(game, state[SPOT])
    copy_bytes(out, 0, state[game.first_byte :].view(np.uint8), 0, area)
    for i in range(np.uint64(area), np.uint64(len(out))):
        out[i] = 0
    _write_things(game, state, 0, out)
    for k in range(len(game.shown_highs)):
        out[np.uint64((game.counters_plane + k) * area + player)] = _shown_value(game, state, k)
    out[np.uint64(len(out) - area + player)] = 1


@implements(task.observe_centred, GameRules)
def _observe_centred(game: GameRules, state: Array, out: Array) -> None:
    side = out.shape[1]
    top, left = (state[SPOT] >> 5) - side // 2, (state[SPOT] & 31) - side // 2
    write_centred_walls(game, state, top, left, out)
    clear_all_but_walls(out)
    flat, centre = out.flat, side * side // 2
    for k in range(game.n_shown):
        spot, plane = state[np.uint64(SLOTS + k)], game.slots[np.uint64(k)].plane
        y, x = (spot >> 5) - top, (spot & 31) - left
        is_seen = is_in_view(y, x, side) & (spot != ABSENT)
        # A branch would be hard to predict, so the others write 0 where the player stands.
        flat[np.uint64((plane * side + y) * side + x if is_seen else centre)] = is_seen
    for k in range(len(game.shown_highs)):
        place = (game.counters_plane + k) * side * side + centre
        flat[np.uint64(place)] = _shown_value(game, state, k)


def mark_cells(game: GameRules, states: Array, codes: Array) -> None:
    """Give each cell of each state a code that decides its tile in the `"rgb"` observation."""
    mark_walls(game, states, codes)
    _mark_contents(game, states, codes)


@kernel
def _mark_contents(game: GameRules, states: Array, codes: Array) -> None:
    """Add to the codes: four bits for a thing's plane, one for the player, two for a counter's
    place in the wall, and above those the number of the counters' values where they are drawn.
    """
    for i in range(len(states)):
        state, out = states[i], codes[i]
        values = state[SITUATION] >> game.n_kinds << 7
        for k in range(game.n_shown):
            spot = state[SLOTS + k]
            out[cell_at(game, spot)] |= game.slots[k].plane * (spot != ABSENT)
        out[cell_at(game, state[SPOT])] |= 16 | values
        for k in range(len(game.shown_highs)):
            out[FIRST_COUNTER_CELL + k] |= k + 1 << 5 | values
