"""Pacman on generated boards, as the shared code sees it."""

import functools
import itertools
import math
from collections.abc import Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
from gymnasium import spaces

from gridnoise_gym import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.layouts import EMPTY, WALL
from gridnoise_gym.tasks import bits
from gridnoise_gym.tasks.base import Task
from gridnoise_gym.tasks.drawing import OBSERVED_TILE, Canvas, pixel_space
from gridnoise_gym.tasks.grid import DX, DY, as_text, biased_moves, checked_bias
from gridnoise_gym.tasks.pacman import centred, drawing, maze_rules, observations
from gridnoise_gym.tasks.pacman.board import CELL, CELL_RECORD, FOOD, MAX_GHOSTS, PACMAN
from gridnoise_gym.tasks.pacman.generator import MAX_SIDE, MIN_SIDE, Maze
from gridnoise_gym.tasks.pacman.task import Pacman

N_BOARDS = 2**31
_FEW_BOARDS = 4096  # so many are generated once, and not at each reset


def maze(board: int, size: Sequence[int] = (7, 7), food: int = 2, ghosts: int = 1) -> str:
    """The layout of generated board number `board`: connected, with loops, and never changing.

    Args:
        board: From 0 to `2**31 - 1`.
        size: The rows and the columns, with the outer wall. Each is from 5 to 31.
        food: How many.
        ghosts: How many, up to 8.
    """
    return Mazes(size=size, food=food, ghosts=ghosts).layout(board)


class Mazes(Task):
    """Pacman on a board that is drawn anew at each reset, and that `info["board"]` names.

    Actions, rewards and end: as in `Pacman`.
    Observation: `"grid"`, `"egocentric"` or `"rgb"`, as on the same fixed board; or `"vector"`:
    each mover's x and y, then a flag for each cell that is a wall, and one for each with food.

    Args:
        boards: A range or a list of the numbers to draw from; by default any.
        size: As for `maze`, like `food` and `ghosts`.
        ghost: As for `Pacman`, like `ghost_bias`.
    """

    rules: Maze
    browser_screen = "gridnoise_gym.suites.train_test.screen:MazesScreen"
    obs_types = Pacman.obs_types
    info_fields = MappingProxyType({"board": (-1, int)})

    def __init__(
        self,
        boards: range | Sequence[int] | None = None,
        size: Sequence[int] = (7, 7),
        food: int = 2,
        ghosts: int = 1,
        ghost: str = "random",
        ghost_bias: float | None = None,
    ) -> None:
        checks.numbers_within("size", size, MIN_SIDE, MAX_SIDE, 2)
        height, width = self.board_shape = self._shape = (
            checks.integer("size[0]", size[0], 1),
            checks.integer("size[1]", size[1], 1),
        )
        inner, n_movers = (
            (height - 2) * (width - 2),
            1 + checks.integer("ghosts", ghosts, 0, MAX_GHOSTS),
        )
        food, self.n_poses = checks.integer("food", food, 1), inner**n_movers
        if n_movers + food > inner // 2:
            raise checks.GridnoiseError(
                f"A board of size {self._shape} has room for {inner // 2} things, Pacman among "
                "them. Use less food, fewer ghosts or a larger size."
            )
        if self.n_poses >= 2**63:
            raise checks.GridnoiseError(
                "The movers could have 2**63 poses or more. Use fewer ghosts or a smaller size."
            )
        self._ghost: dict[str, Any] = {"ghost": ghost, "ghost_bias": ghost_bias}
        bias = checked_bias("ghost", ghost, "directional", ghost_bias)
        first_home = CELL + n_movers + bits.count_words(food)
        sizes = first_home, n_movers, food, math.ceil(height * width / 16)
        _, first_food, first_exits, first_row = itertools.accumulate(sizes)
        self.rules = Maze(
            _cells(height, width),
            np.zeros(food, np.int32),
            (0,) * n_movers,
            biased_moves(4, bias),
            np.empty(0, np.int64),
            food,
            bias > 0,
            height,
            width,
            first_home,
            first_food,
            first_exits,
            first_row,
            *_checked_boards(boards),
            np.empty((0, 0), np.int64),
        )
        self.state_size = self.rules.first_row + height + maze_rules.N_BLOCKS + 1
        self.action_space = spaces.Discrete(4)
        self.centred_highs = centred.plane_highs(self.rules)
        if boards is not None and len(boards) <= _FEW_BOARDS:
            starts = np.array([self._start_on(board) for board in boards])
            self.rules = self.rules._replace(starts=starts)

    def layout(self, board: int) -> str:
        """The text of one board."""
        state, rules = self._start_on(board), self.rules
        is_open = state[rules.first_row :][: rules.height, None] >> np.arange(rules.width) & 1
        symbols, things = (
            np.where(is_open, EMPTY, WALL),
            state[rules.first_home : rules.first_exits],
        )
        symbols.ravel()[things] = list(PACMAN + "G" * (len(rules.homes) - 1) + FOOD * rules.n_food)
        return as_text(symbols)

    def fixed(self, board: int) -> Pacman:
        """The same game on one board, which can be enumerated."""
        return _fixed(self.layout(board), self.max_states, **self._ghost)

    def states_on(self, board: int, fixed_states: Array) -> Array:
        """Some states of `fixed(board)` as this task holds them."""
        states = np.tile(self._start_on(board), (len(fixed_states), 1))
        states[:, : self.rules.first_home] = fixed_states
        return states

    def make_space(self, obs_type: str) -> spaces.Space[Any]:
        if obs_type == "vector":
            size = 2 * (len(self.rules.homes) + math.prod(self._shape))
            return spaces.Box(0.0, 1.0, (size,), np.float32)
        if obs_type == "grid":
            return spaces.Box(
                0, 1, (len(observations.plane_highs(self.rules)), *self._shape), np.uint8
            )
        return pixel_space(self._shape)

    def text(self, state: Array) -> str:
        return self.fixed(state[-1]).text(state[: self.rules.first_home])

    def picture(self, state: Array) -> Array:
        return self.fixed(state[-1]).picture(state[: self.rules.first_home])

    def pixels(self, state: Array) -> Array:
        return self.fixed(state[-1]).pixels(state[: self.rules.first_home])

    def background(self) -> Array:
        return Canvas.of_walls(np.zeros(self._shape, bool), OBSERVED_TILE).pixels

    @staticmethod
    def mark_cells(rules: Maze, states: Array, codes: Array) -> None:
        maze_rules.mark_walls(rules, states, codes)
        drawing.mark_cells(rules, states, codes)

    def player_cell(self, state: Array) -> tuple[int, int]:
        return divmod(int(state[CELL]), self.rules.width)

    def _start_on(self, board: int) -> Array:
        state = self.blank_state()
        maze_rules.start_on(self.rules, checks.integer("board", board, 0, N_BOARDS - 1), state)
        return state


@functools.lru_cache(maxsize=32)
def _fixed(layout: str, max_states: int, **ghost: Any) -> Pacman:
    task = Pacman(layout, **ghost)
    task.max_states = max_states
    return task


def _cells(height: int, width: int) -> Array:
    """A record for each cell with each set of exits."""
    cells, number = np.zeros((height * width, 16), CELL_RECORD), np.arange(height * width)[:, None]
    cells["y"], cells["x"] = np.divmod(number, width)
    cells["exits"] = exits = np.arange(16)
    moves = (exits[:, None] >> np.arange(4) & 1) * (np.array(DY) * width + np.array(DX))
    cells["next"] = number[..., None] + moves
    return cells.T.ravel()


def _checked_boards(boards: Any) -> tuple[Array, int, int, int]:
    """The fields of `Maze` from `listed` to `count`."""
    boards = range(N_BOARDS) if boards is None else boards
    if not isinstance(boards, range | list | tuple | np.ndarray) or not np.size(boards[:1]):
        raise checks.GridnoiseError(
            f"boards must be a range or a list of board numbers, not {checks.shown(boards)}."
        )
    if not isinstance(boards, range):
        return checks.indices("boards", boards, N_BOARDS), 0, 0, len(boards)
    checks.indices("boards", [boards[0], boards[-1]], N_BOARDS)
    return np.empty(0, np.int64), boards[0], boards.step * (len(boards) > 1), len(boards)
