"""Eaters (Nuxoll and Laird): score as much as you can, seeing only the cells around you."""

import math
from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from gridnoise_gym.core import checks
from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dice import below, uniform
from gridnoise_gym.kernels.interface import PLAYING, WON, implements
from gridnoise_gym.kernels.jit import Array, Record, inline, kernel
from gridnoise_gym.layouts import Layout, LayoutSource, load_layout
from gridnoise_gym.tasks import drawing
from gridnoise_gym.tasks.base import Task
from gridnoise_gym.tasks.drawing import Canvas
from gridnoise_gym.tasks.grid import DX, DY, EAST, as_text
from gridnoise_gym.tasks.planes import plane_writer

# These say what a cell can hold, with the symbol in a layout and the points of each.
EMPTY, WALL, FOOD, BONUS = range(4)
SYMBOLS, EATER = " %.o", "E"
POINTS = (0, 0, 5, 10)
_MARK = 4  # added to a cell while a region is being found

SIDE = 16
SIGHT = 2  # cells in each direction. The board has that many walls around it, so none is off it.
VIEW = 2 * SIGHT + 1
_write_view = plane_writer(VIEW, (WALL, FOOD, BONUS))
_AROUND = sum(0b111 << row * (VIEW + 2) for row in range(3))
SCORE_UNIT, MOVE_UNIT = 1000, 130

# The fields of a state. Then comes the board, a byte to a cell, and then the cells of the region.
STATUS, CELL, FACING, EARNED, BUMPS, MOVES, FOOD_LEFT, REGION_SIZE, BOARD = range(9)


class Arena(NamedTuple):
    """The fixed data of an Eaters board, which kernels take as its `rules`.

    Cells are numbered on the board with its added border of walls.
    """

    template: Array  # by cell: what it holds before walls are drawn
    starts: Array  # the cells that the eater may start on, if they are open and have a way out
    width: int
    board_words: int
    draws_walls: bool
    bump_penalty: float


@inline
def content(state: Array, cell: int) -> int:
    """Return what a cell holds: `EMPTY`, `WALL`, `FOOD` or `BONUS`."""
    return int(state[BOARD:].view(np.uint8)[np.uint64(cell)])


@inline
def neighbour(world: Arena, cell: int, action: int) -> int:
    """Return the cell next to `cell` in the direction of `action`."""
    return cell + DY[action] * world.width + DX[action]


@inline
def seen_cell(world: Arena, state: Array, place: int) -> int:
    """Return the board cell at a place of the eater's view. Places are counted in reading order."""
    row, column = divmod(place, VIEW)
    return int(state[CELL] + (row - SIGHT) * world.width + column - SIGHT)


@implements(task.start, Arena)
def _start(world: Arena, state: Array, stream: Record) -> None:
    board = state[BOARD:].view(np.uint8)
    for cell in range(len(world.template)):
        board[cell] = world.template[cell]
    if world.draws_walls:
        _draw_walls(world, board, stream)
    while True:
        cell = world.starts[below(stream, len(world.starts))]
        if board[cell] != WALL and _count_walls_beside(world, board, cell) < 4:
            break
    board[cell] = EMPTY
    state[STATUS], state[CELL], state[FACING] = PLAYING, cell, EAST
    state[EARNED] = state[BUMPS] = state[MOVES] = 0
    _survey(world, state)


@inline
def _is_wall(board: Array, cell: int) -> int:
    return int(board[np.uint64(cell)] == WALL)


@inline
def _count_walls_beside(world: Arena, board: Array, cell: int) -> int:
    count = 0
    for action in range(4):
        count += _is_wall(board, neighbour(world, cell, action))
    return count


@inline
def _draw_walls(world: Arena, board: Array, stream: Record) -> None:
    """Add random walls to a new board.

    They tend to extend other walls, and never touch one only at a corner.
    """
    for x in range(2, 13):
        for y in range(2, 13):
            cell, corners = (y + SIGHT) * world.width + x + SIGHT, 0
            for row in (cell - world.width, cell + world.width):
                corners += _is_wall(board, row - 1) + _is_wall(board, row + 1)
            if not corners:
                chance = 0.75 if _count_walls_beside(world, board, cell) else 0.25
                board[cell] = WALL if uniform(stream) < chance else board[cell]


@inline
def _survey(world: Arena, state: Array) -> None:
    """Count the food on an Eaters board, and list the cells that the eater can reach.

    The cells are in reading order. Both results are stored in `state`.
    """
    board, region = state[BOARD:].view(np.uint8), state[BOARD + world.board_words :].view(np.uint32)
    # Drawn walls are straight and touch no others, so they leave all open cells connected.
    if not world.draws_walls:
        region[0], done, found = state[CELL], 0, 1
        board[state[CELL]] += _MARK
        while done < found:
            for action in range(4):
                cell = neighbour(world, int(region[done]), action)
                if board[cell] != WALL and board[cell] < _MARK:
                    board[cell] += _MARK
                    region[found], found = cell, found + 1
            done += 1
    size, food = np.uint64(0), 0
    for cell in range(len(world.template)):
        region[size] = cell  # one spare place takes the cells after the last
        size += np.uint64(board[cell] != WALL if world.draws_walls else board[cell] >= _MARK)
    for cell in range(len(world.template)):  # a loop of its own, so that it vectorises
        board[cell] &= _MARK - 1
        food += board[cell] >= FOOD
    state[REGION_SIZE], state[FOOD_LEFT] = size, food


@implements(task.status, Arena)
def _status(world: Arena, state: Array) -> int:
    return int(state[STATUS])


@implements(task.is_open, Arena)
def _is_open(world: Arena, state: Array, action: int) -> bool:
    return bool(content(state, neighbour(world, state[CELL], action)) != WALL)


@implements(task.step, Arena)
def _step(world: Arena, state: Array, action: int, stream: Record) -> float:
    if task.is_open(world, state, action):
        return _arrive(world, state, action, neighbour(world, state[CELL], action))
    state[BUMPS] += 1
    return _arrive(world, state, action, state[CELL]) - world.bump_penalty


@implements(task.land, Arena)
def _land(
    world: Arena, state: Array, action: int, support: int, target: int, stream: Record
) -> float:
    return _arrive(world, state, action, state[BOARD + world.board_words :].view(np.uint32)[target])


@inline
def _arrive(world: Arena, state: Array, action: int, cell: int) -> float:
    board = state[BOARD:].view(np.uint8)
    points, board[cell] = POINTS[board[cell]], EMPTY
    state[CELL], state[FACING] = cell, action
    state[MOVES] += 1
    state[EARNED] += points
    state[FOOD_LEFT] -= points > 0
    state[STATUS] = PLAYING if state[FOOD_LEFT] else WON
    return float(points)


@implements(task.count_targets, Arena)
def _count_targets(world: Arena, state: Array, support: int) -> int:
    return int(state[REGION_SIZE])


@implements(task.pose_number, Arena)
def _pose_number(world: Arena, state: Array) -> int:
    """Return the number of the eater's cell, in reading order on the board without its border."""
    y, x = divmod(state[CELL], world.width)
    return int((y - SIGHT) * (world.width - 2 * SIGHT) + x - SIGHT)


@inline
def _score(world: Arena, state: Array) -> float:
    return float(state[EARNED] - world.bump_penalty * state[BUMPS])


@implements(task.observe_grid, Arena)
def _observe_grid(world: Arena, state: Array, out: Array) -> None:
    _write_view(state[BOARD:].view(np.uint8), seen_cell(world, state, 0), world.width, out)


@implements(task.observe_vector, Arena)
def _observe_vector(world: Arena, state: Array, out: Array) -> None:
    task.observe_grid(world, state, out)
    out[3 * VIEW**2] = _score(world, state) / SCORE_UNIT
    out[3 * VIEW**2 + 1] = state[MOVES] / MOVE_UNIT


def _standard_board() -> tuple[Array, Array]:
    """Return the standard Eaters board's contents, and a mask of where the eater may start."""
    cells = np.full((SIDE, SIDE), FOOD, np.uint8)
    cells[:, 2::3] = BONUS
    cells[[0, -1]] = cells[:, [0, -1]] = WALL
    return cells, cells != WALL


def _fixed_board(layout: Layout) -> tuple[Array, Array]:
    eaters, food = layout.find(EATER), layout.find(SYMBOLS[FOOD] + SYMBOLS[BONUS])
    if len(eaters) > 1:
        raise layout.error(f"there can be one eater ({EATER!r}) at most.", eaters[1])
    if not food:
        raise layout.error(f"there is no food. Add at least one {SYMBOLS[FOOD]!r}.")
    starts, covered = np.zeros(len(layout.symbols), bool), set()
    for cell in eaters + food:
        if cell not in covered:
            region = layout.region(cell)
            covered.update(region)
            starts[region] = len(region) > 1
    if eaters:
        starts &= np.arange(len(starts)) == eaters[0]
    elif len(food) == 1:
        starts[food] = False  # the start is emptied, and the episode would be over
    if not starts.any():
        raise layout.error("the eater has no start with a way out.", (eaters + food)[0])
    cells = [SYMBOLS.index(symbol) for symbol in layout.symbols.replace(EATER, SYMBOLS[EMPTY])]
    return np.array(cells, np.uint8).reshape(layout.shape), starts.reshape(layout.shape)


@kernel
def _mark_cells(world: Arena, states: Array, codes: Array) -> None:
    """Give each cell of the eater's view a code that identifies its picture.

    The code says what the cell holds, whether the eater is on it, and which neighbours a wall
    joins.
    """
    for i in range(len(states)):
        walls = 0  # a bit for each cell, in rows with an empty border
        for place in range(VIEW**2):
            codes[i, place] = held = content(states[i], seen_cell(world, states[i], place))
            walls |= (held == WALL) << (place // VIEW + 1) * (VIEW + 2) + place % VIEW + 1
        for place in range(VIEW**2):
            around = walls >> place // VIEW * (VIEW + 2) + place % VIEW & _AROUND
            codes[i, place] |= around * (codes[i, place] == WALL) << 3
        codes[i, VIEW**2 // 2] |= 4


class Eaters(Task):
    """Score as much as you can, seeing only the 5 x 5 cells around you.

    Actions: 0 north, 1 south, 2 east, 3 west.
    Observation: `"grid"` and `"rgb"` are the view; `"vector"` adds the score and the move count.
    Start: a random open cell with a way out, emptied; or the layout's `E`.
    Rewards: +5 normal food, +10 bonus food, minus `bump_penalty` for a blocked move.
    End: no food is left.

    Args:
        layout: None for a new 16 x 16 board in each episode; or a path, or a layout's text.
        bump_penalty: The cost of a blocked move.
    """

    browser_screen = "gridnoise_gym.suites.eaters.screen:EatersScreen"
    rules: Arena
    mark_cells = staticmethod(_mark_cells)
    obs_types = ("vector", "grid", "rgb")

    def __init__(self, layout: LayoutSource | None = None, bump_penalty: float = 0.0) -> None:
        penalty = checks.number("bump_penalty", bump_penalty, 0, 1e6)
        if layout is None:
            cells, starts = _standard_board()
        else:
            cells, starts = _fixed_board(load_layout(layout, "eaters", SYMBOLS.strip() + EATER))
        template = np.pad(cells, SIGHT, constant_values=WALL)
        self.shape, self.n_poses = template.shape, cells.size
        self.board_shape = len(cells), cells.shape[1]
        words = math.ceil(template.size / 8)
        self.state_size = BOARD + words + int((cells != WALL).sum()) // 2 + 1
        starts = np.flatnonzero(np.pad(starts, SIGHT))
        self.rules = Arena(template.ravel(), starts, self.shape[1], words, layout is None, penalty)
        self.action_space = spaces.Discrete(4)

    def make_space(self, obs_type: str) -> spaces.Space[Any]:
        if obs_type == "grid":
            return spaces.Box(0, 1, (3, VIEW, VIEW), np.uint8)
        if obs_type == "rgb":
            return drawing.pixel_space((VIEW, VIEW))
        # Without a time limit the score and the moves have no bound, but a space needs one.
        low, high = np.zeros(3 * VIEW**2 + 2, np.float32), np.ones(3 * VIEW**2 + 2, np.float32)
        low[-2], high[-2:] = -1e15, 1e15
        return spaces.Box(low, high)

    def _cells(self, state: Array) -> tuple[Array, int, int]:
        """Return the board's contents without the added border, and the eater's row and column."""
        cells = state[BOARD:].view(np.uint8)[: len(self.rules.template)].reshape(self.shape)
        row, column = divmod(int(state[CELL]), self.shape[1])
        return cells[SIGHT:-SIGHT, SIGHT:-SIGHT], row - SIGHT, column - SIGHT

    def player_cell(self, state: Array) -> tuple[int, int]:
        return self._cells(state)[1:]

    def text(self, state: Array) -> str:
        cells, row, column = self._cells(state)
        symbols = np.array(list(SYMBOLS))[cells]
        symbols[row, column] = EATER
        return as_text(symbols) + f"score {_score(self.rules, state):g}, moves {state[MOVES]}\n"

    def picture(self, state: Array) -> Array:
        """Draw the whole board, dimmed outside the eater's view."""
        cells, row, column = self._cells(state)
        tile = drawing.picture_tile((len(cells), cells.shape[1]))
        pixels = _draw(cells, row * cells.shape[1] + column, int(state[FACING]), tile)
        view = tuple(
            slice(max(at - SIGHT, 0) * tile, (at + SIGHT + 1) * tile) for at in (row, column)
        )
        dimmed = pixels // 2
        dimmed[view] = pixels[view]
        return dimmed

    def seen_cells(self, state: Array) -> Array:
        """Return the contents of the cells that the eater sees, indexed `[row, column]`."""
        places = [seen_cell(self.rules, state, place) for place in range(VIEW**2)]
        return state[BOARD:].view(np.uint8)[places].reshape(VIEW, VIEW)

    def background(self) -> Array:
        return Canvas.of_walls(np.zeros((VIEW, VIEW)), drawing.OBSERVED_TILE).pixels

    def pixels(self, state: Array) -> Array:
        return _draw(self.seen_cells(state), VIEW**2 // 2, EAST, drawing.OBSERVED_TILE)


def _draw(cells: Array, eater: int, facing: int, tile: int) -> Array:
    canvas = Canvas.of_walls(cells == WALL, tile)
    draw_contents(canvas, cells, eater, facing)
    return canvas.pixels


def draw_contents(canvas: Canvas, cells: Array, eater: int, facing: int) -> None:
    """Draw the food in `cells`, and the eater on its cell."""
    canvas.stamp(np.flatnonzero(cells == FOOD), drawing.paint_food)
    canvas.stamp(np.flatnonzero(cells == BONUS), drawing.paint_bonus)
    canvas.stamp(eater, drawing.paint_eater, DX[facing], DY[facing], drawing.GREEN)
