"""What all games on generated mazes share, as the rest of the package sees them."""

import abc
import copy
import hashlib
from collections.abc import Sequence
from types import MappingProxyType
from typing import Any, Self

import numpy as np
from gymnasium import spaces

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.layouts import EMPTY, WALL, Layout
from gridnoise_gym.tasks.base import CENTRED
from gridnoise_gym.tasks.boards import BoardTask, Choice
from gridnoise_gym.tasks.drawing import OBSERVED_TILE, Canvas
from gridnoise_gym.tasks.grid import GridTask, as_text
from gridnoise_gym.tasks.mazes.pool import pool_of
from gridnoise_gym.tasks.mazes.walls import MAX_SIDE, MIN_SIDE, open_cells, rows_of

N_BOARDS = 2**31
_FEW_BOARDS = 4096  # Up to this many boards are generated once, and not at each reset.


class MazeTask(BoardTask):
    """A game that draws a maze at each reset, keeps it in the state, and names it in `info`.

    A subclass calls `__init__`, builds rules that are `Walled` and `Pooled`, and hands those to
    `_use_rules`.

    Args:
        size: The rows and the columns of every board.
        boards: A range or a list of the numbers to draw from, or None for all.
        layouts: The user's checked layouts, or none if boards are generated.
    """

    obs_types = (*GridTask.obs_types, CENTRED)
    info_fields = MappingProxyType({"board": (-1, int)})
    board_shape: tuple[int, int]

    def __init__(
        self, size: tuple[int, int], boards: range | Sequence[int] | None, layouts: list[Layout]
    ) -> None:
        self.board_shape, self.action_space = size, spaces.Discrete(4)
        self.n_boards = len(layouts) or N_BOARDS
        self.own_boards = self.checked_boards(range(self.n_boards) if boards is None else boards)
        self._texts = ["\n".join(each.rows) + "\n" for each in layouts]

    @abc.abstractmethod
    def _generate(self, board: int, state: Array) -> None:
        """Generate the board with this number, and set `state` to the start of an episode on it."""

    @abc.abstractmethod
    def _lay_out(self, layout: Layout, board: int, state: Array) -> None:
        """Start an episode on a user's layout, in a `state` that holds nothing but its rows."""

    @abc.abstractmethod
    def write_symbols(self, symbols: Array, state: Array) -> None:
        """Write the symbols of a first state's player and things into `symbols[cell]`."""

    @abc.abstractmethod
    def fixed(self, board: int) -> GridTask:
        """Return the game that always plays board number `board`, which also draws its states."""

    def _use_rules(self, rules: Any, layouts: list[Layout]) -> None:
        """Adopt the game's rules, and store the first states of its layouts or of a few boards."""
        self.rules = rules
        self._laid_out = np.zeros((len(layouts), self.state_size), np.int64)
        for board, (layout, state) in enumerate(zip(layouts, self._laid_out, strict=True)):
            is_open = (layout.walls == 0).reshape(layout.shape)
            state[rules.first_row :][: rules.height] = rows_of(is_open)
            self._lay_out(layout, board, state)
        if layouts or len(self.own_boards) <= _FEW_BOARDS:
            starts = np.array([self.start_on(board) for board in self.own_boards])
            self.rules = rules._replace(starts=starts)
        self._own_rules = self.rules
        if layouts:  # a later choice may name any of them
            self.identity = hashlib.sha256(self.identity + self._laid_out.tobytes()).digest()

    def on_layouts(self, texts: Sequence[str]) -> Self:
        """Return this game on other boards, which are numbered by their position in `texts`.

        The layouts must be valid, with this task's size and counts, since nothing checks them.
        """
        layouts = [Layout("layout text", tuple(text.splitlines())) for text in texts]
        other = copy.copy(self)
        for outdated in ("choice", "identity", "_digest"):
            vars(other).pop(outdated, None)
        MazeTask.__init__(other, self.board_shape, None, layouts)
        other._use_rules(other._rules_on(layouts), layouts)
        return other

    def _rules_on(self, layouts: list[Layout]) -> Any:
        """Return the game's rules, with room in the state for the things of `layouts`."""
        return self._own_rules._replace(**pool_of(self.own_boards))

    def rules_for(self, choice: Choice | None) -> Any:
        if choice is None:
            return self._own_rules
        pool = pool_of(choice.boards)
        pool["ends"] = np.frombuffer(choice.ends).copy()
        if self._texts:
            pool["starts"] = self._laid_out[choice.boards]
        return self._own_rules._replace(**pool)

    def start_on(self, board: int) -> Array:
        number, state = self.checked_board(board), self.blank_state()
        if self._texts:
            state[:] = self._laid_out[number]
        else:
            self._generate(number, state)
        return state

    def layout(self, board: int) -> str:
        if self._texts:
            return self._texts[self.checked_board(board)]
        state = self.start_on(board)
        symbols = np.where(open_cells(self.rules, state), EMPTY, WALL)
        self.write_symbols(symbols.ravel(), state)
        return as_text(symbols)

    def count_states(self, purpose: str) -> int:
        raise checks.TooLargeError(
            f"{purpose} needs an enumeration of all states, but this env draws a new board at each "
            "reset. For exact answers on its boards, use score_on_boards or optimal_returns. For "
            "the MDP of one board, use MDP.from_env(env, board=n)."
        )

    def text(self, state: Array) -> str:
        return self.fixed(state[-1]).text(self.fixed_states(state))

    def picture(self, state: Array) -> Array:
        return self.fixed(state[-1]).picture(self.fixed_states(state))

    def pixels(self, state: Array) -> Array:
        return self.fixed(state[-1]).pixels(self.fixed_states(state))

    def background(self) -> Array:
        return Canvas.of_walls(np.zeros(self.board_shape, bool), OBSERVED_TILE).pixels


def checked_size(size: Any) -> tuple[int, int]:
    """Return the rows and the columns of generated boards, or raise if there can be none such."""
    checks.numbers_within("size", size, MIN_SIDE, MAX_SIDE, 2)
    return checks.integer("size[0]", size[0], 1), checks.integer("size[1]", size[1], 1)
