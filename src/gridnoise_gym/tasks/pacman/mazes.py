"""Pacman on generated boards, as the shared code sees it."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.layouts import Layout, LayoutSource
from gridnoise_gym.tasks import bits
from gridnoise_gym.tasks.drawing import pixel_space
from gridnoise_gym.tasks.grid import DX, DY, biased_moves, checked_bias
from gridnoise_gym.tasks.mazes.layouts import LayoutFormat, check_connected, read_layouts
from gridnoise_gym.tasks.mazes.pool import pool_of
from gridnoise_gym.tasks.mazes.task import MazeTask, checked_size
from gridnoise_gym.tasks.mazes.views import mark_walls
from gridnoise_gym.tasks.mazes.walls import room_on
from gridnoise_gym.tasks.pacman import centred, drawing, maze_rules, observations
from gridnoise_gym.tasks.pacman.board import (
    CAPSULE,
    CELL,
    CELL_RECORD,
    FOOD,
    GHOSTS,
    MAX_GHOSTS,
    PACMAN,
    SYMBOLS,
    find_movers,
)
from gridnoise_gym.tasks.pacman.generator import Maze
from gridnoise_gym.tasks.pacman.task import Pacman


def maze(board: int, size: Sequence[int] = (7, 7), food: int = 2, ghosts: int = 1) -> str:
    """Return the text of a generated Pacman board. It is connected, has loops and never changes.

    Args:
        board: From 0 to `2**31 - 1`.
        size: The rows and the columns, with the outer wall. Each is from 5 to 31.
        food: The number of food items.
        ghosts: The number of ghosts, up to 8.
    """
    return Mazes(size=size, food=food, ghosts=ghosts).layout(board)


class Mazes(MazeTask):
    """Pacman on a board that is drawn anew at each reset, and that `info["board"]` names.

    Actions, rewards and end: as in `Pacman`.
    Observation: `"grid"`, `"egocentric"` or `"rgb"`, as on the same fixed board; or `"vector"`:
    each mover's x and y, then a flag for each cell that is a wall, and one for each with food.

    Args:
        boards: A range or a list of the numbers to draw from; by default any.
        size: As for `maze`, like `food` and `ghosts`.
        ghost: As for `Pacman`, like `ghost_bias`.
        layouts: Texts, paths or shipped names, in place of generated boards. They set `size`,
            `food` and `ghosts`, and a board's number is its position.
    """

    rules: Maze
    browser_screen = "gridnoise_gym.suites.train_test.screen:MazesScreen"

    def __init__(
        self,
        boards: range | Sequence[int] | None = None,
        size: Sequence[int] | None = None,
        food: int | None = None,
        ghosts: int | None = None,
        ghost: str = "random",
        ghost_bias: float | None = None,
        layouts: Sequence[LayoutSource] | None = None,
    ) -> None:
        if layouts is None:
            parsed, (size, food, ghosts) = [], _generated_form(size, food, ghosts)
        else:
            parsed = read_layouts(layouts, _FORMAT, {"size": size, "food": food, "ghosts": ghosts})
            first = parsed[0]
            size, food, ghosts = first.shape, len(first.find(FOOD)), len(first.find(GHOSTS))
        super().__init__(size, boards, parsed)
        (height, width), n_movers = size, 1 + ghosts
        self.n_poses = ((height - 2) * (width - 2)) ** n_movers
        if self.n_poses >= 2**63:
            raise checks.GridnoiseError(
                "The movers could have 2**63 poses or more. Use fewer ghosts or a smaller size."
            )
        self._ghost: dict[str, Any] = {"ghost": ghost, "ghost_bias": ghost_bias}
        bias = self.bias = checked_bias("ghost", ghost, "directional", ghost_bias)
        first_home = CELL + n_movers + bits.count_words(food)
        sizes = first_home, n_movers, food, math.ceil(height * width / 16)
        _, first_food, first_exits, first_row = itertools.accumulate(sizes)
        rules = Maze(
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
            **pool_of(self.own_boards),
        )
        self.state_size = first_row + height + maze_rules.N_BLOCKS + 1
        self.centred_highs = centred.plane_highs(rules)
        self._use_rules(rules, parsed)

    def _generate(self, board: int, state: Array) -> None:
        maze_rules.start_on(self.rules, board, state)

    def _lay_out(self, layout: Layout, board: int, state: Array) -> None:
        rules = self.rules
        state[rules.first_home : rules.first_exits] = find_movers(layout) + layout.find(FOOD)
        maze_rules.start_laid_out(rules, board, state)

    def write_symbols(self, symbols: Array, state: Array) -> None:
        rules = self.rules
        things = PACMAN + "G" * (len(rules.homes) - 1) + FOOD * rules.n_food
        symbols[state[rules.first_home : rules.first_exits]] = list(things)

    def fixed(self, board: int) -> Pacman:
        return _fixed(self.layout(board), self.given_max_states, **self._ghost)

    def game_on(self, board: int) -> str:
        return f"Pacman {self._ghost}\n{self.layout(board)}"

    def fixed_states(self, states: Array) -> Array:
        return states[..., : self.rules.first_home]

    def states_on(self, board: int, fixed_states: Array) -> Array:
        states = np.tile(self.start_on(board), (len(fixed_states), 1))
        states[:, : self.rules.first_home] = fixed_states
        return states

    def make_space(self, obs_type: str) -> spaces.Space[Any]:
        if obs_type == "vector":
            size = 2 * (len(self.rules.homes) + math.prod(self.board_shape))
            return spaces.Box(0.0, 1.0, (size,), np.float32)
        if obs_type == "grid":
            return spaces.Box(
                0, 1, (len(observations.plane_highs(self.rules)), *self.board_shape), np.uint8
            )
        return pixel_space(self.board_shape)

    @staticmethod
    def mark_cells(rules: Maze, states: Array, codes: Array) -> None:
        mark_walls(rules, states, codes)
        drawing.mark_cells(rules, states, codes)

    def player_cell(self, state: Array) -> tuple[int, int]:
        return divmod(int(state[CELL]), self.rules.width)


def _generated_form(size: Any, food: Any, ghosts: Any) -> tuple[tuple[int, int], int, int]:
    """Check and return the size and the numbers of food items and ghosts for generated boards.

    None stands for the default: 7 by 7 cells, two food items and one ghost.
    """
    height, width = checked_size((7, 7) if size is None else size)
    ghosts = checks.integer("ghosts", 1 if ghosts is None else ghosts, 0, MAX_GHOSTS)
    food = checks.integer("food", 2 if food is None else food, 1)
    if 1 + ghosts + food > (room := room_on(height, width)):
        raise checks.GridnoiseError(
            f"A board of size {height, width} has room for {room} things, Pacman among "
            "them. Use less food, fewer ghosts or a larger size."
        )
    return (height, width), food, ghosts


def _check_layout(layout: Layout) -> None:
    """Raise unless a user's layout can take the place of a generated board."""
    pacman = find_movers(layout)[0]
    if not layout.find(FOOD):
        raise layout.error(f"there is no food. Add at least one {FOOD!r}.")
    if capsules := layout.find(CAPSULE):
        raise layout.error("a capsule needs a fixed board: use the argument layout.", capsules[0])
    check_connected(layout, "Pacman", pacman)


_FORMAT = LayoutFormat("pacman", SYMBOLS, {"food": FOOD, "ghosts": GHOSTS}, _check_layout)


@functools.lru_cache(maxsize=32)
def _fixed(layout: str, max_states: int | None, **ghost: Any) -> Pacman:
    task = Pacman(layout, **ghost)
    if max_states is not None:
        task.max_states = max_states
    return task


def _cells(height: int, width: int) -> Array:
    """Build the `CELL_RECORD` of every cell of a grid, once for each of the 16 sets of exits."""
    cells, number = np.zeros((height * width, 16), CELL_RECORD), np.arange(height * width)[:, None]
    cells["y"], cells["x"] = np.divmod(number, width)
    cells["exits"] = exits = np.arange(16)
    moves = (exits[:, None] >> np.arange(4) & 1) * (np.array(DY) * width + np.array(DX))
    cells["next"] = number[..., None] + moves
    return cells.T.ravel()
