"""The rules of Pacman: a clean step, and landing on a target."""

from typing import Any

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dice import choose_unchecked
from gridnoise_gym.kernels.interface import LOST, PLAYING, WON, implements
from gridnoise_gym.kernels.jit import Array, Record, inline
from gridnoise_gym.kernels.weights import STATES
from gridnoise_gym.tasks import bits
from gridnoise_gym.tasks.grid import DX, DY, EAST
from gridnoise_gym.tasks.pacman import numbering, places
from gridnoise_gym.tasks.pacman.board import (
    CELL,
    FACING,
    FOOD_LEFT,
    NO_ITEM,
    SCARED,
    SCARED_STEPS,
    STATUS,
    TIMER,
    Board,
)

STEP_REWARD = -1.0
FOOD_REWARD = 10.0
WIN_REWARD = 500.0
DEATH_REWARD = -500.0
GHOST_REWARD = 200.0


@implements(task.start, Board)
def _start(board: Board, state: Array, stream: Record) -> None:
    set_up(board, state)


@inline
def set_up(board: Any, state: Array) -> None:
    """Put the movers and the items where they start."""
    state[STATUS], state[FACING], state[FOOD_LEFT] = PLAYING, EAST, board.n_food
    state[SCARED], state[TIMER] = 0, 0
    for mover in range(len(board.homes)):
        state[CELL + mover] = places.home_of(board, state, mover)
    bits.fill(state, numbering.first_item_word(board), len(board.item_cells))


@implements(task.status, Board)
def _status(board: Board, state: Array) -> int:
    return int(state[STATUS])


@implements(task.is_open, Board)
def _is_open(board: Board, state: Array, action: int) -> bool:
    return bool(places.cell_of(board, state, 0).exits >> action & 1)


@implements(task.step, Board)
def _step(board: Board, state: Array, action: int, stream: Record) -> float:
    state[FACING] = action
    state[CELL] = places.cell_of(board, state, 0).next[action]
    reward = STEP_REWARD + _arrive(board, state)
    for ghost in range(numbering.count_ghosts(board)):
        if state[STATUS] != PLAYING:
            break
        _move_ghost(board, state, ghost, stream)
        reward += _meet(board, state, ghost)
    _count_down(state)
    return reward


@implements(task.land, Board)
def _land(
    board: Board, state: Array, action: int, support: int, target: int, stream: Record
) -> float:
    if support == STATES:
        return STEP_REWARD + _become(board, state, board.clean_states[target])
    state[STATUS], state[FACING] = PLAYING, action
    numbering.place_movers(board, state, support, target)
    reward = STEP_REWARD + _arrive(board, state)
    _count_down(state)
    return reward


@inline
def _arrive(board: Board, state: Array) -> float:
    """Let Pacman eat what is on his cell, and meet the ghosts there unless he has won.

    Return the reward for both.
    """
    reward = 0.0
    item = places.item_under_pacman(board, state)
    if item != NO_ITEM and numbering.has_item(board, state, item):
        bits.toggle(state, numbering.first_item_word(board), item)
        if item < board.n_food:
            reward += FOOD_REWARD
            state[FOOD_LEFT] -= 1
        else:
            state[SCARED], state[TIMER] = (1 << numbering.count_ghosts(board)) - 1, SCARED_STEPS
    if state[FOOD_LEFT] == 0:
        state[STATUS] = WON
        return reward + WIN_REWARD
    for ghost in range(numbering.count_ghosts(board)):
        reward += _meet(board, state, ghost)
    return reward


@inline
def _meet(board: Board, state: Array, ghost: int) -> float:
    """Let Pacman or a ghost eat the other if they share a cell, and return the reward.

    Pacman dies only once, however many ghosts are there.
    """
    field = CELL + 1 + ghost
    if state[field] != state[CELL]:
        return 0.0
    if state[SCARED] >> ghost & 1:
        state[field] = places.home_of(board, state, 1 + ghost)
        state[SCARED] ^= 1 << ghost
        return GHOST_REWARD
    if state[STATUS] == LOST:
        return 0.0
    state[STATUS] = LOST
    return DEATH_REWARD


@inline
def _move_ghost(board: Board, state: Array, ghost: int, stream: Record) -> None:
    here = places.cell_of(board, state, 1 + ghost)
    preferred = here.exits
    if board.directional:
        preferred = preferred_exits(
            here, places.cell_of(board, state, 0), state[SCARED] >> ghost & 1
        )
    moves = board.ghost_moves[here.exits << 4 | preferred]
    state[CELL + 1 + ghost] = here.next[choose_unchecked(stream, moves.ends)]


@inline
def preferred_exits(here: Record, pacman: Record, scared: int) -> int:
    """Return, as bits, a ghost's exits that lead towards Pacman, or away if it is scared.

    If there are none, return all its exits.
    """
    # A move changes the Manhattan distance by exactly one, so the exits fall into two groups.
    nearer = 0
    for direction in range(4):
        towards = DX[direction] * (pacman.x - here.x) + DY[direction] * (pacman.y - here.y)
        nearer |= (towards > 0) << direction
    wanted: int = here.exits & (~nearer if scared else nearer)
    return wanted if wanted else int(here.exits)


@inline
def _count_down(state: Array) -> None:
    """Count down the timer of the scared ghosts, at the end of a step or a jump."""
    if state[TIMER] > 1 and state[SCARED] and state[STATUS] != LOST:
        state[TIMER] -= 1
    else:
        state[SCARED], state[TIMER] = 0, 0


@inline
def _become(board: Board, state: Array, index: int) -> float:
    """Jump to the state with this index, and return the reward for any food, win or loss there."""
    # A board that can be enumerated has all of its items in the state's last word.
    items_before = state[len(state) - 1]
    task.decode(board, index, state)
    item = places.item_under_pacman(board, state)
    reward = FOOD_REWARD if 0 <= item < board.n_food and items_before >> item & 1 else 0.0
    if state[STATUS] == WON:
        reward += WIN_REWARD
    elif state[STATUS] == LOST:
        reward += DEATH_REWARD
    return reward
