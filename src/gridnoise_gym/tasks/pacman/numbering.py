"""How Pacman's poses, targets, items and states are numbered. Stored results rely on all four.

A pose is a number in a mixed base, with one digit for each mover and Pacman's the lowest.
"""

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.interface import LOST, PLAYING, WON, implements
from gridnoise_gym.kernels.jit import Array, inline
from gridnoise_gym.kernels.weights import ALL, STATES
from gridnoise_gym.tasks import bits
from gridnoise_gym.tasks.grid import EAST
from gridnoise_gym.tasks.pacman import places
from gridnoise_gym.tasks.pacman.board import (
    ANY_COLOUR,
    CELL,
    FACING,
    FOOD_LEFT,
    OTHER_COLOUR,
    SCARED,
    SCARED_STEPS,
    START_COLOUR,
    STATUS,
    TIMER,
    Board,
)

_TIMER_VALUES = SCARED_STEPS - 1  # the step that eats the capsule is the first of them


@inline
def count_ghosts(board: Board) -> int:
    """Return the number of ghosts on a board."""
    return len(board.homes) - 1


@inline
def has_capsules(board: Board) -> bool:
    """Return whether a board starts with any capsules."""
    return len(board.item_cells) > board.n_food


@inline
def first_item_word(board: Board) -> int:
    """Return the position in a state at which the bits of the food and capsules begin."""
    return CELL + 1 + count_ghosts(board)


@inline
def has_item(board: Board, state: Array, item: int) -> int:
    """Return 1 if this food or capsule is still there in a state, and otherwise 0."""
    return bits.has(state, first_item_word(board), item)


@inline
def place_movers(board: Board, state: Array, support: int, target: int) -> None:
    """Put Pacman and the ghosts on a jump's numbered target, of the support "legal" or "all"."""
    block = ANY_COLOUR
    if support != ALL:
        other = target >= places.block_size(board, state, START_COLOUR)
        block = OTHER_COLOUR if other else START_COLOUR
        target -= other * places.block_size(board, state, START_COLOUR)
    last = count_ghosts(board)
    for mover in range(last):
        target, digit = divmod(target, places.block_choices(board, state, block, mover))
        state[CELL + mover] = places.block_cell(board, state, block, mover, digit)
    state[CELL + last] = places.block_cell(board, state, block, last, target)


@implements(task.count_targets, Board)
def _count_targets(board: Board, state: Array, support: int) -> int:
    if support == STATES:
        return len(board.clean_states)
    if support == ALL:
        return int(places.block_size(board, state, ANY_COLOUR))
    return int(
        places.block_size(board, state, START_COLOUR)
        + places.block_size(board, state, OTHER_COLOUR)
    )


@implements(task.pose_number, Board)
def _pose_number(board: Board, state: Array) -> int:
    number = 0
    for mover in range(count_ghosts(board), -1, -1):
        rank = places.rank_of(board, state, mover)
        number = number * places.block_choices(board, state, ANY_COLOUR, mover) + rank
    return number


@inline
def _caught_value(board: Board) -> int:
    """Return the value of the state index's digit for scared ghosts that marks a lost episode.

    Only boards with capsules need it: there Pacman may share a cell with an unscared ghost and
    live, if he has just eaten it on its own start.
    """
    return 1 + _TIMER_VALUES * ((1 << count_ghosts(board)) - 1)


@implements(task.encode, Board)
def _encode(board: Board, state: Array) -> int:
    scare = 0
    if state[SCARED]:
        scare = state[TIMER] + _TIMER_VALUES * (state[SCARED] - 1)
    elif has_capsules(board) and state[STATUS] == LOST:
        scare = _caught_value(board)
    items = state[first_item_word(board)] + (scare << len(board.item_cells))
    return int(items * places.block_size(board, state, ANY_COLOUR) + task.pose_number(board, state))


@implements(task.decode, Board)
def _decode(board: Board, index: int, state: Array) -> None:
    items, pose = divmod(index, places.block_size(board, state, ANY_COLOUR))
    place_movers(board, state, ALL, pose)
    scare, present = divmod(items, 1 << len(board.item_cells))
    state[first_item_word(board)] = present
    state[FACING], state[SCARED], state[TIMER] = EAST, 0, 0
    state[FOOD_LEFT] = bits.count(state, first_item_word(board), board.n_food)

    caught = scare == _caught_value(board)
    if scare and not caught:
        scared, timer = divmod(scare - 1, _TIMER_VALUES)
        state[SCARED], state[TIMER] = scared + 1, timer + 1
    if not has_capsules(board):
        for ghost in range(count_ghosts(board)):
            caught |= state[CELL + 1 + ghost] == state[CELL]
    state[STATUS] = WON if state[FOOD_LEFT] == 0 else LOST if caught else PLAYING
