"""A Pacman layout as the arrays that the rules read, and the fields of a state."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from gridnoise_gym.core.checks import LayoutWarning
from gridnoise_gym.kernels.jit import Array, kernel
from gridnoise_gym.layouts import WALL, Layout
from gridnoise_gym.tasks import bits
from gridnoise_gym.tasks.grid import DX, DY, biased_moves

FOOD, CAPSULE, PACMAN, GHOSTS = ".", "o", "P", "G1234"
SYMBOLS = WALL + FOOD + CAPSULE + PACMAN + GHOSTS
MAX_GHOSTS = 8
SCARED_STEPS = 40

# The fields of a state.
STATUS = 0
FACING = 1  # Pacman's last action. Only pictures for people show it.
FOOD_LEFT = 2
SCARED = 3  # bit `g` is set while ghost `g`, from 0, is scared
TIMER = 4  # the steps for which ghosts stay scared; 0 if none is scared
CELL = 5  # Pacman's cell; mover `m` is at `CELL + m`, so the ghosts follow
# After the movers come the items' bits: the food, then the capsules.

# The targets of jumps come in three blocks. In them, each mover stands on a cell of the chessboard
# colour on which it started, of the other colour, or of any colour.
START_COLOUR, OTHER_COLOUR, ANY_COLOUR = 0, 1, 2

NO_ITEM = -1
CELL_RECORD = np.dtype(
    [
        ("next", np.int32, 4),  # by direction; the cell itself where a wall blocks it
        ("exits", np.uint32),  # a bit for each open direction
        ("rank", np.int32),  # its number within its region
        ("item", np.int32),
        ("x", np.int16),
        ("y", np.int16),
    ],
    align=True,
)


class Board(NamedTuple):
    """Pacman's `rules`. Mover 0 is Pacman and the others are the ghosts."""

    cells: Array
    walls: Array  # uint8 [cell]
    item_cells: Array
    # A tuple's length is part of its type, so loops over the movers are compiled unrolled.
    homes: tuple[int, ...]  # each mover's cell at the start
    block_cells: Array  # [block, mover, choice]
    block_choices: Array  # [block, mover]: how many of `block_cells` are used
    block_sizes: Array  # [block]: its number of targets
    ghost_moves: Array  # from `biased_moves`; a ghost without exits walks into a wall and stays
    clean_states: Array  # the targets of the support "states", once they are enumerated
    n_food: int
    directional: bool


def build_board(layout: Layout, ghost_bias: float) -> Board:
    """Check a Pacman layout, and build the arrays that the rules read.

    A `ghost_bias` of 0 makes the ghosts move at random.
    """
    movers = find_movers(layout)
    food = layout.find(FOOD)
    if not food:
        raise layout.error(f"there is no food. Add at least one {FOOD!r}.")
    regions: list[list[int]] = []
    for mover in movers:
        known = next((region for region in regions if mover in region), None)
        regions.append(known or layout.region(mover))
    if math.prod(map(len, regions)) >= 2**63:
        raise layout.error(
            "the movers have 2**63 poses or more. Use fewer ghosts or a smaller board."
        )
    if out_of_reach := set(food) - set(regions[0]):
        warnings.warn(
            f"{layout.where(min(out_of_reach))}: Pacman cannot reach this food, so he cannot win.",
            LayoutWarning,
            stacklevel=2,
        )

    walls = layout.walls
    item_cells = np.array(food + layout.find(CAPSULE), np.int32)
    cells = np.zeros(len(walls), CELL_RECORD)
    _number_cells(cells, layout.shape[1], item_cells)
    block_cells = np.zeros((3, len(movers), max(map(len, regions))), np.int32)
    choices = np.zeros((3, len(movers)), np.int64)
    for mover, region in enumerate(map(np.array, regions)):
        _connect_cells(cells, walls, layout.shape[1], region)
        _list_targets(cells, region, movers[mover], mover, block_cells, choices)
    sizes = choices.prod(axis=1)
    if sizes[ANY_COLOUR] == 1:
        sizes[OTHER_COLOUR] = 0  # Nobody can move, and the one pose counts once.
    return Board(
        cells,
        walls,
        item_cells,
        tuple(movers),
        block_cells,
        choices,
        sizes,
        ghost_moves=biased_moves(4, ghost_bias),
        clean_states=np.empty(0, np.int64),
        n_food=len(food),
        directional=ghost_bias > 0,
    )


def count_state_fields(board: Board) -> int:
    """Return the number of integers in a state of Pacman on this board."""
    return CELL + len(board.homes) + bits.count_words(len(board.item_cells))


def count_item_values(board: Board) -> int:
    """Count the combinations of items and scared ghosts that the state index tells apart."""
    n_ghosts = len(board.homes) - 1
    has_capsules = len(board.item_cells) > board.n_food
    # Nobody scared; a timer and a set of scared ghosts; Pacman caught.
    scare_values = 2 + (SCARED_STEPS - 1) * (2**n_ghosts - 1) if has_capsules and n_ghosts else 1
    return int(2 ** len(board.item_cells) * scare_values)


def find_movers(layout: Layout) -> list[int]:
    """Return the cell of Pacman, and then those of the ghosts in the order in which they move."""
    pacman, ghosts = layout.find_one(PACMAN, "Pacman"), layout.find(GHOSTS)
    if len(ghosts) > MAX_GHOSTS:
        raise layout.error(
            f"there are {len(ghosts)} ghosts; {MAX_GHOSTS} is the limit.", ghosts[MAX_GHOSTS]
        )
    numbers = layout.symbols.replace("G", "1")
    return [pacman, *sorted(ghosts, key=numbers.__getitem__)]


@kernel
def _number_cells(cells: Array, width: int, item_cells: Array) -> None:
    """Write each cell's position into its record, and the number of the item that lies on it."""
    for cell in range(len(cells)):
        cells[cell].y, cells[cell].x, cells[cell].item = cell // width, cell % width, NO_ITEM
    for item in range(len(item_cells)):
        cells[item_cells[item]].item = item


@kernel
def _connect_cells(cells: Array, walls: Array, width: int, region: Array) -> None:
    """Write the rank, the exits and the neighbours of each cell of a region that walls enclose."""
    for rank in range(len(region)):
        cell = region[rank]
        cells[cell].rank = rank
        for way in range(4):
            beside = cell + DY[way] * width + DX[way]
            cells[cell].next[way] = cell if walls[beside] else beside
            cells[cell].exits |= 0 if walls[beside] else 1 << way


@kernel
def _list_targets(
    cells: Array, region: Array, home: int, mover: int, block_cells: Array, choices: Array
) -> None:
    """List the cells on which a jump can put one mover, by their chessboard colour.

    A legal step takes a mover to the other colour, unless it is walled in. The results go into the
    `block_cells` and `block_choices` of a `Board`.
    """
    for cell in region:
        is_other = (cells[cell].x + cells[cell].y - cells[home].x - cells[home].y) % 2 == 1
        belongs = not is_other, is_other or len(region) == 1, True
        for block in (START_COLOUR, OTHER_COLOUR, ANY_COLOUR):
            if belongs[block]:
                block_cells[block, mover, choices[block, mover]] = cell
                choices[block, mover] += 1
