"""Pacman on generated boards, as the shared code sees it."""

import functools
import hashlib
import itertools
import math
from collections.abc import Sequence
from types import MappingProxyType
from typing import Any

import numpy as np
from gymnasium import spaces

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.layouts import EMPTY, WALL, LayoutSource
from gridnoise_gym.tasks import bits
from gridnoise_gym.tasks.boards import Boards, BoardTask, Choice
from gridnoise_gym.tasks.drawing import OBSERVED_TILE, Canvas, pixel_space
from gridnoise_gym.tasks.grid import DX, DY, as_text, biased_moves, checked_bias
from gridnoise_gym.tasks.pacman import centred, drawing, maze_rules, observations
from gridnoise_gym.tasks.pacman.board import CELL, CELL_RECORD, FOOD, MAX_GHOSTS, PACMAN
from gridnoise_gym.tasks.pacman.generator import MAX_SIDE, MIN_SIDE, Maze
from gridnoise_gym.tasks.pacman.maze_layouts import Form, first_state, read_layouts
from gridnoise_gym.tasks.pacman.task import Pacman

N_BOARDS = 2**31
_FEW_BOARDS = 4096  # Up to this many boards are generated once, and not at each reset.


def maze(board: int, size: Sequence[int] = (7, 7), food: int = 2, ghosts: int = 1) -> str:
    """Return the text of a generated Pacman board. It is connected, has loops and never changes.

    Args:
        board: From 0 to `2**31 - 1`.
        size: The rows and the columns, with the outer wall. Each is from 5 to 31.
        food: The number of food items.
        ghosts: The number of ghosts, up to 8.
    """
    return Mazes(size=size, food=food, ghosts=ghosts).layout(board)


class Mazes(BoardTask):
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
    obs_types = Pacman.obs_types
    info_fields = MappingProxyType({"board": (-1, int)})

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
        stated = {"size": size, "food": food, "ghosts": ghosts}
        parsed = [] if layouts is None else read_layouts(layouts, **stated)
        form = Form.of(parsed[0]) if parsed else _generated_form(**stated)
        height, width = self.board_shape = self._shape = form.size
        food, n_movers = form.food, 1 + form.ghosts
        self.n_poses, self.n_boards = (
            ((height - 2) * (width - 2)) ** n_movers,
            len(parsed) or N_BOARDS,
        )
        self.own_boards = self.checked_boards(range(self.n_boards) if boards is None else boards)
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
            **_drawing_from(self.own_boards),
            starts=np.empty((0, 0), np.int64),
            ends=np.empty(0),
        )
        self.state_size = self.rules.first_row + height + maze_rules.N_BLOCKS + 1
        self.action_space = spaces.Discrete(4)
        self.centred_highs = centred.plane_highs(self.rules)
        self._texts = ["\n".join(each.rows) + "\n" for each in parsed]
        self._laid_out = np.array(
            [first_state(self.rules, each, k, self.blank_state()) for k, each in enumerate(parsed)]
        )
        if parsed or len(self.own_boards) <= _FEW_BOARDS:
            starts = np.array([self.start_on(board) for board in self.own_boards])
            self.rules = self.rules._replace(starts=starts)
        self._own_rules = self.rules
        if parsed:  # a later choice may name any of them
            self.identity = hashlib.sha256(self.identity + self._laid_out.tobytes()).digest()

    def rules_for(self, choice: Choice | None) -> Maze:
        if choice is None:
            return self._own_rules
        boards = choice.boards
        starts = self._laid_out[boards] if self._texts else np.empty((0, 0), np.int64)
        ends = np.frombuffer(choice.ends).copy()
        return self._own_rules._replace(**_drawing_from(boards), starts=starts, ends=ends)

    def layout(self, board: int) -> str:
        if self._texts:
            return self._texts[self.checked_board(board)]
        state, rules = self.start_on(board), self.rules
        is_open = state[rules.first_row :][: rules.height, None] >> np.arange(rules.width) & 1
        symbols, things = (
            np.where(is_open, EMPTY, WALL),
            state[rules.first_home : rules.first_exits],
        )
        symbols.ravel()[things] = list(PACMAN + "G" * (len(rules.homes) - 1) + FOOD * rules.n_food)
        return as_text(symbols)

    def fixed(self, board: int) -> Pacman:
        return _fixed(self.layout(board), self.given_max_states, **self._ghost)

    def count_states(self, purpose: str) -> int:
        raise checks.TooLargeError(
            f"{purpose} needs an enumeration of all states, but this env draws a new board at each "
            "reset. For exact answers on its boards, use score_on_boards or optimal_returns. For "
            'one board as an env of its own, use gym.make("PacmanNoisy-v3", layout=gn.maze(n)).'
        )

    def game_on(self, board: int) -> str:
        return f"Pacman {self._ghost}\n{self.layout(board)}"

    def start_on(self, board: int) -> Array:
        number, state = self.checked_board(board), self.blank_state()
        if self._texts:
            state[:] = self._laid_out[number]
        else:
            maze_rules.start_on(self.rules, number, state)
        return state

    def states_on(self, board: int, fixed_states: Array) -> Array:
        states = np.tile(self.start_on(board), (len(fixed_states), 1))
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


def _generated_form(size: Any, food: Any, ghosts: Any) -> Form:
    """Check and return the size and the numbers of food items and ghosts for generated boards.

    None stands for the default: 7 by 7 cells, two food items and one ghost.
    """
    size = (7, 7) if size is None else size
    checks.numbers_within("size", size, MIN_SIDE, MAX_SIDE, 2)
    height, width = (checks.integer(f"size[{k}]", size[k], 1) for k in range(2))
    ghosts = checks.integer("ghosts", 1 if ghosts is None else ghosts, 0, MAX_GHOSTS)
    food = checks.integer("food", 2 if food is None else food, 1)
    if 1 + ghosts + food > (room := (height - 2) * (width - 2) // 2):
        raise checks.GridnoiseError(
            f"A board of size {height, width} has room for {room} things, Pacman among "
            "them. Use less food, fewer ghosts or a larger size."
        )
    return Form((height, width), food, ghosts)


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


def _drawing_from(boards: Boards) -> dict[str, Any]:
    """Return the fields of Pacman's `Maze` rules that make resets draw from `boards`."""
    if not isinstance(boards, range):
        return {"listed": boards, "start": 0, "stride": 0, "count": len(boards)}
    stride = boards.step if len(boards) > 1 else 0
    numbers = {"start": boards[0], "stride": stride, "count": len(boards)}
    return {"listed": np.empty(0, np.int64)} | numbers
