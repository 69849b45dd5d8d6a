"""The compiled rules that all games of the class `MazeGame` share. A game is only their data."""

import math
from typing import NamedTuple

import numpy as np

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.interface import PLAYING, implements
from gridnoise_gym.kernels.jit import Array, Record, inline, short_kernel
from gridnoise_gym.kernels.memory import on_stack
from gridnoise_gym.tasks.grid import DX, DY, EAST
from gridnoise_gym.tasks.mazes.pool import STARTED, copy_start, draw_board
from gridnoise_gym.tasks.mazes.views import start_grid
from gridnoise_gym.tasks.mazes.walls import (
    N_SPOTS,
    add_counts,
    count_above,
    draw_below,
    find_open,
    grow_walls,
    rank_in,
    room_on,
    row_of,
)

# The fields of a state. After the slots come the rows and the walls' plane, and the board's number
# ends it.
STATUS = 0
FACING = 1  # the player's last action. Only pictures for people show it.
SPOT = 2  # the player's
SITUATION = 3  # see `turns`
SLOTS = 4  # for each slot, the spot of its thing, or `ABSENT`
ABSENT = 0  # That spot is a corner of the outer wall.

_MOVES = 32 * np.array(DY) + np.array(DX)


class GameRules(NamedTuple):
    """The `rules` of a `MazeGame`, on many boards or on one."""

    outcomes: Array  # `turns.OUTCOME` records by `[situation, event]`
    n_kinds: int
    first_values: int  # the number of the counters' values at the start
    slots: Array  # `places.SLOT` records. Those of hidden things come last.
    n_shown: int  # how many slots are not hidden
    n_item_bits: int  # how many slots hold things that can be taken
    counters_plane: int  # the first plane after those of the walls and the things
    shown_values: Array  # uint8 `[number of the values, counter]`, without the hidden counters
    shown_highs: Array  # float32 `[counter]`
    height: int
    width: int
    first_row: int  # where a state holds the rows of all cells that are not walls
    first_floor: int  # and those of the floor, where jumps land. They may be the same rows.
    first_byte: int  # where it holds the walls again, as bytes that observations only copy
    # These are the fields of a `Pool`.
    listed: Array
    start: int
    stride: int
    count: int  # type: ignore[assignment]
    starts: Array
    ends: Array
    pose_spots: Array  # by the number of a pose. Only the game on one board has them.


def count_state_fields(game: GameRules) -> int:
    """Return the number of integers in a state. The walls' plane has 8 bytes to spill into."""
    return game.first_byte + math.ceil(game.height * game.width / 8) + 2


@implements(task.start, GameRules)
def _start(game: GameRules, state: Array, stream: Record) -> None:
    if len(game.pose_spots):  # The game on one board is enumerated, so it must take no draw.
        copy_start(game, 0, state)
        return
    board = draw_board(game, state, stream)
    if board != STARTED:
        _generate(game, board, state)


@inline
def _generate(game: GameRules, board: int, state: Array) -> None:
    """Generate a numbered board, and set `state` to the start of an episode on it.

    `places` describes where things go.
    """
    rows = state[game.first_row :]
    floor, walls = on_stack(N_SPOTS, np.int64), on_stack(N_SPOTS, np.int64)
    size = grow_walls(game, board, room_on(game.height, game.width), rows, floor)
    n_floor = n_walls = 0
    for k in range(size):
        spot = floor[np.uint32(n_floor)] = walls[np.uint32(n_walls)] = floor[k]
        is_open = rows[np.uint32(spot >> 5)] >> (spot & 31) & 1
        n_floor += is_open
        n_walls += 1 - is_open
    first = np.int64(draw_below(board, size, n_floor))
    first_wall = np.int64(draw_below(board, size + 1, n_walls))
    state[SPOT] = floor[first]
    for k in range(len(game.slots)):
        slot = game.slots[k]
        if slot.least_walls == 0:
            spot = _in_ring(floor, n_floor, first + slot.offset)
        else:
            is_used = slot.least_walls <= n_walls
            spot = _in_ring(walls, n_walls, first_wall + slot.offset * is_used) * is_used
            rows[np.uint32(spot >> 5)] |= is_used << (spot & 31)
        state[SLOTS + k] = spot
    _begin(game, board, state)


@inline
def _in_ring(spots: Array, size: int, place: int) -> int:
    """Return an entry of the ring `spots[:size]`. `place` may be up to one round out of range."""
    return int(spots[np.uint32(place + size * (int(place < 0) - int(place >= size)))])


@inline
def _begin(game: GameRules, board: int, state: Array) -> None:
    """Start an episode in a state that already holds its rows, its things and the player."""
    rows, floor = state[game.first_row :], state[game.first_floor :]
    if game.first_floor != game.first_row:
        for y in range(game.height):
            floor[y] = rows[y]
        for k in range(len(game.slots)):
            spot = _spot_in(state, k)
            floor[np.uint32(spot >> 5)] &= ~((game.slots[k].least_walls > 0) << (spot & 31))
        add_counts(floor, game.height)
    add_counts(rows, game.height)
    start_grid(game, state, state[game.first_byte : len(state) - 1].view(np.uint8))
    state[STATUS], state[FACING] = PLAYING, EAST
    state[SITUATION] = _situation(game, state, game.first_values)
    state[len(state) - 1] = board


generate, begin = short_kernel(_generate), short_kernel(_begin)


@inline
def _spot_in(state: Array, slot: int) -> int:
    return int(state[np.uint64(SLOTS + slot)])  # unsigned: no test for a negative index


@inline
def _situation(game: GameRules, state: Array, values: int) -> int:
    """Return the situation of a state's things, with the counters' values of this number."""
    situation = values << game.n_kinds
    for k in range(len(game.slots)):
        situation |= (_spot_in(state, k) != ABSENT) << game.slots[k].kind
    return situation


@implements(task.status, GameRules)
def _status(game: GameRules, state: Array) -> int:
    return int(state[STATUS])


@inline
def _is_passable(game: GameRules, state: Array, spot: int) -> int:
    return row_of(game, state, spot >> 5) >> (spot & 31) & 1


@implements(task.is_open, GameRules)
def _is_open(game: GameRules, state: Array, action: int) -> bool:
    return bool(_is_passable(game, state, state[SPOT] + _MOVES[np.uint64(action)]))


@implements(task.step, GameRules)
def _step(game: GameRules, state: Array, action: int, stream: Record) -> float:
    move = _MOVES[np.uint64(action)]
    state[FACING] = action
    state[SPOT] += move * _is_passable(game, state, state[SPOT] + move)
    return _arrive(game, state)


@implements(task.land, GameRules)
def _land(
    game: GameRules, state: Array, action: int, support: int, target: int, stream: Record
) -> float:
    y, x = find_open(game, state[game.first_floor :], target, False, 0)
    state[FACING], state[SPOT] = action, 32 * y + x
    return _arrive(game, state)


@inline
def _arrive(game: GameRules, state: Array) -> float:
    """Apply the game's rule to the cell on which the player now stands, and return the reward."""
    found, event = -1, 0
    for k in range(len(game.slots)):
        found = k if _spot_in(state, k) == state[SPOT] else found
    if found >= 0:
        kind, n_left = game.slots[found].kind, 0
        for k in range(len(game.slots)):
            n_left += (game.slots[k].kind == kind) & (_spot_in(state, k) != ABSENT)
        event = 1 + 2 * kind + (n_left == 1)
    outcome = game.outcomes[np.uint64(state[SITUATION]), np.uint64(event)]
    if outcome.takes:
        state[SLOTS + found] = ABSENT
    state[STATUS], state[SITUATION] = outcome.status, outcome.situation
    return float(outcome.reward)


@implements(task.count_targets, GameRules)
def _count_targets(game: GameRules, state: Array, support: int) -> int:
    return count_above(state[np.uint64(game.first_floor + game.height - 1)], False, 0)


@implements(task.pose_number, GameRules)
def _pose_number(game: GameRules, state: Array) -> int:
    return rank_in(row_of(game, state, state[SPOT] >> 5), state[SPOT] & 31)


@inline
def _count_playing(game: GameRules) -> int:
    """Count the combinations of items and counters that a running episode can have."""
    return len(game.shown_values) << game.n_item_bits


@implements(task.encode, GameRules)
def _encode(game: GameRules, state: Array) -> int:
    items = state[SITUATION] >> game.n_kinds << game.n_item_bits
    for k in range(len(game.slots)):
        items |= game.slots[k].bit * (_spot_in(state, k) != ABSENT)
    if state[STATUS] != PLAYING:  # All wins share one value, and all losses another.
        items = _count_playing(game) + state[STATUS] - 1
    n_poses = count_above(row_of(game, state, game.height - 1), False, 0)
    return int(items * n_poses + task.pose_number(game, state))


@implements(task.decode, GameRules)
def _decode(game: GameRules, index: int, state: Array) -> None:
    items, pose = divmod(index, len(game.pose_spots))
    copy_start(game, 0, state)
    state[SPOT] = game.pose_spots[pose]
    if items >= _count_playing(game):
        state[STATUS] = items - _count_playing(game) + 1
        return
    for k in range(len(game.slots)):
        state[np.uint64(SLOTS + k)] *= game.slots[k].bit & ~items == 0
    state[SITUATION] = _situation(game, state, items >> game.n_item_bits)
