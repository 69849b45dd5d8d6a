"""The LoCA gridworld of van Seijen et al. (2020)."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from gridnoise_gym.core import checks
from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dice import choose_unchecked, cumulative
from gridnoise_gym.kernels.interface import LOST, PLAYING, WON, implements
from gridnoise_gym.kernels.jit import Array, Record, inline, kernel
from gridnoise_gym.tasks import drawing
from gridnoise_gym.tasks.drawing import Canvas, Pen
from gridnoise_gym.tasks.grid import DIRECTIONS, DX, DY, GridTask, start_planes

COLUMNS, ROWS = 25, 4
CELLS = COLUMNS * ROWS
BOARD_WIDTH = COLUMNS + 2  # the picture has T2 and T1 as columns of their own

# The fields of a state. `EXIT` is 0 until the episode ends.
X, Y, EXIT = range(3)
T1, T2 = 1, 2
T2_REWARD = 2.0


class Corridor(NamedTuple):
    """The fixed data of the LoCA gridworld, which kernels take as its `rules`."""

    walls: Array  # by cell of the picture
    start_ends: Array  # by cell: cumulative probabilities
    rewards: tuple[float, float, float]  # by exit
    better_exit: int


@inline
def _place(state: Array, cell: int) -> None:
    state[Y], state[X] = divmod(cell, COLUMNS)
    state[EXIT] = 0


@implements(task.start, Corridor)
def _start(rules: Corridor, state: Array, stream: Record) -> None:
    _place(state, choose_unchecked(stream, rules.start_ends))


@implements(task.status, Corridor)
def _status(rules: Corridor, state: Array) -> int:
    return PLAYING if not state[EXIT] else WON if state[EXIT] == rules.better_exit else LOST


@implements(task.is_open, Corridor)
def _is_open(rules: Corridor, state: Array, action: int) -> bool:
    """Return whether a move is legal: it may not cross a wall, or go west from the last column."""
    y = state[Y] + DY[action]
    return bool((y >= 0) & (y < ROWS) & ((state[X] < COLUMNS - 1) | (DX[action] >= 0)))


@implements(task.step, Corridor)
def _step(rules: Corridor, state: Array, action: int, stream: Record) -> float:
    moves = task.is_open(rules, state, action)
    x = state[X] + DX[action] * moves
    state[Y] += DY[action] * moves
    state[EXIT] = T1 * (x == COLUMNS) + T2 * (x < 0)
    state[X] = min(max(x, 0), COLUMNS - 1)
    return float(rules.rewards[state[EXIT]])


@implements(task.land, Corridor)
def _land(
    rules: Corridor, state: Array, action: int, support: int, target: int, stream: Record
) -> float:
    _place(state, target)
    return 0.0


@implements(task.count_targets, Corridor)
def _count_targets(rules: Corridor, state: Array, support: int) -> int:
    return CELLS


@implements(task.pose_number, Corridor)
def _pose_number(rules: Corridor, state: Array) -> int:
    return int(state[Y] * COLUMNS + state[X])


@implements(task.encode, Corridor)
def _encode(rules: Corridor, state: Array) -> int:
    return int(state[EXIT] * CELLS + task.pose_number(rules, state))


@implements(task.decode, Corridor)
def _decode(rules: Corridor, index: int, state: Array) -> None:
    _place(state, index % CELLS)
    state[EXIT] = index // CELLS


@inline
def _shown_column(state: Array) -> int:
    return int(state[X] + 1 + (state[EXIT] == T1) - (state[EXIT] == T2))


@inline
def _shown_cell(state: Array) -> int:
    return int((state[Y] + 1) * BOARD_WIDTH + _shown_column(state))


@implements(task.observe_vector, Corridor)
def _observe_vector(rules: Corridor, state: Array, out: Array) -> None:
    out[0], out[1] = _shown_column(state) / (BOARD_WIDTH - 1), state[Y] / (ROWS - 1)


@implements(task.observe_grid, Corridor)
def _observe_grid(rules: Corridor, state: Array, out: Array) -> None:
    start_planes(rules.walls, out)
    out[len(rules.walls) + _shown_cell(state)] = 1


@kernel
def _mark_cells(rules: Corridor, states: Array, codes: Array) -> None:
    for i in range(len(states)):
        for cell in range(BOARD_WIDTH, (ROWS + 1) * BOARD_WIDTH):
            codes[i, cell] = 2 * cell
        codes[i, _shown_cell(states[i])] += 1


class LoCA(GridTask):
    """Walk to the exit that pays more: T1 on the right, or T2 on the left.

    Actions: 0 north, 1 south, 2 east, 3 west. West from the last column is blocked.
    Observation: `"vector"`, `"grid"`, `"index"` or `"rgb"`; none shows the phase.
    Start: any cell; in phase 2, any cell of the last column.
    Rewards: T2 pays 2. T1 pays 4 in phase 1, and 1 after it.
    End: either exit.

    Args:
        phase: 1, 2 or 3.
        start_columns: The first and the last column of the start, in place of the phase's.
    """

    browser_screen = "gridnoise_gym.suites.loca.screen:LoCAScreen"
    rules: Corridor
    mark_cells = staticmethod(_mark_cells)
    state_size, n_poses, n_items = 3, CELLS, 3
    action_names = DIRECTIONS

    def __init__(self, phase: int = 1, start_columns: Sequence[int] | None = None) -> None:
        phase = checks.integer("phase", phase, 1, 3)
        first, last = COLUMNS - 1 if phase == 2 else 0, COLUMNS - 1
        if start_columns is not None:
            checks.numbers_within("start_columns", start_columns, 0, last, 2)
            first = checks.integer("start_columns[0]", start_columns[0], 0, last)
            last = checks.integer("start_columns[1]", start_columns[1], first, last)
        starts = np.zeros((ROWS, COLUMNS))
        starts[:, first : last + 1] = 1
        walls = np.zeros((ROWS + 2, BOARD_WIDTH), np.uint8)
        walls[[0, -1]] = 1
        super().__init__(walls, 2, [1, 1])
        t1_reward, better = (4.0, T1) if phase == 1 else (1.0, T2)
        rewards = 0.0, t1_reward, T2_REWARD
        self.rules = Corridor(walls.ravel(), cumulative(starts.ravel()), rewards, better)
        self.action_space = spaces.Discrete(4)

    def player_cell(self, state: Array) -> tuple[int, int]:
        return self.place_of(_shown_cell(state))

    def describe(self, states: Array) -> dict[str, Array]:
        return self.places_of(np.array([*map(_shown_cell, states)], np.int64))

    def draw(self, canvas: Canvas, state: Array, for_people: bool) -> None:
        cells = np.arange(self.walls.size).reshape(self.shape)[1:-1]
        canvas.stamp(cells[:, 1:-2].ravel(), drawing.paint_dot, 0.05, drawing.WALL_EDGE)
        canvas.stamp(cells[:, -2], _paint_one_way)
        canvas.stamp(cells[:, 0], _paint_exit, "T2", drawing.GREEN)
        canvas.stamp(cells[:, -1], _paint_exit, "T1", (255, 160, 60))
        canvas.stamp(_shown_cell(state), drawing.paint_dot, 0.36, drawing.YELLOW)

    def write(self, symbols: Array, state: Array) -> None:
        rows = symbols.reshape(self.shape)[1:-1]
        rows[:, 0], rows[:, -2], rows[:, -1] = "2", ">", "1"
        symbols[_shown_cell(state)] = "A"


def _paint_one_way(pen: Pen) -> None:
    pen.polygon([(0.35, 0.3), (0.7, 0.5), (0.35, 0.7)], drawing.WALL_EDGE)


def _paint_exit(pen: Pen, name: str, colour: drawing.Colour) -> None:
    pen.box(0.06, 0.06, 0.94, 0.94, colour, radius=0.12)
    pen.text(0.5, 0.5, name, 0.5, drawing.BACKGROUND)
