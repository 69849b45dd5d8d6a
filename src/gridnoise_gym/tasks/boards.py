"""Tasks that draw one of many numbered boards at each reset, and the choice among those."""

import abc
import copy
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.dice import cumulative
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.layouts import WALL
from gridnoise_gym.tasks.base import Task

Boards = range | Array


class Choice(NamedTuple):
    """Checked boards to draw from, in a form that can be hashed and compared.

    Attributes:
        listed: A range, or the bytes of int64 numbers.
        ends: The bytes of their cumulative probabilities; empty for equal ones.
    """

    listed: range | bytes
    ends: bytes = b""

    @property
    def wall_symbols(self) -> str:
        """The symbols of a layout that stand for a wall, or for something in a wall's place."""
        return WALL

    @property
    def boards(self) -> Boards:
        """The numbers of the boards from which a reset draws one for the new episode."""
        listed = self.listed
        return listed if isinstance(listed, range) else np.frombuffer(listed, np.int64).copy()


class BoardTask(Task):
    """A task with many boards. The last field of a state is its board's number.

    Attributes:
        n_boards: The boards that exist have the numbers below this.
        own_boards: Those that its arguments name.
        choice: What resets draw from in place of those, if anything.
    """

    n_boards: int
    own_boards: Boards
    choice: Choice | None = None

    @abc.abstractmethod
    def layout(self, board: int) -> str:
        """Return the layout of board number `board`, as text with a symbol for each cell."""

    @abc.abstractmethod
    def fixed(self, board: int) -> Task:
        """Return a task that always plays board number `board`, and so can be enumerated."""

    @abc.abstractmethod
    def game_on(self, board: int) -> str:
        """Return a text that identifies the game played on the board with the number `board`.

        The text serves as a key under which that game's solution is cached.
        """

    @abc.abstractmethod
    def start_on(self, board: int) -> Array:
        """Return the first state of an episode on the board with the number `board`."""

    @abc.abstractmethod
    def states_on(self, board: int, fixed_states: Array) -> Array:
        """Convert states of the game that plays only board number `board` to this task's own form.

        This task has many boards, so its states also hold the board's number.
        """

    @abc.abstractmethod
    def fixed_states(self, states: Array) -> Array:
        """Convert one state, or each row of `states`, to the form of the game on its one board.

        This undoes `states_on`.
        """

    @abc.abstractmethod
    def rules_for(self, choice: Choice | None) -> Any:
        """Return the task's rules, changed so that resets draw from the boards in `choice`.

        With None, resets draw from the boards that the task was made with.
        """

    @property
    def wall_symbols(self) -> str:
        """The symbols of a layout that stand for a wall, or for something in a wall's place."""
        return WALL

    @property
    def boards(self) -> Boards:
        """The boards that resets draw from."""
        return self.choice.boards if self.choice else self.own_boards

    def choosing(self, choice: Choice | None) -> Self:
        """Return a copy of this task whose resets draw from another choice of boards.

        The task itself is left unchanged, because envs may share it.
        """
        other = copy.copy(self)
        other.rules, other.choice = self.rules_for(choice), choice
        return other

    def checked_board(self, board: object, name: str = "board") -> int:
        """Return a board's number as an integer, or raise if there is no such board."""
        return checks.integer(name, board, 0, self.n_boards - 1)

    def checked_boards(self, boards: Any) -> Boards:
        """Check that `boards` names one or more existing boards, and return their numbers."""
        is_list = isinstance(boards, range | Sequence) or getattr(boards, "ndim", 0) == 1
        if not is_list or isinstance(boards, str) or not len(boards[:1]):
            raise checks.GridnoiseError(
                f"boards must be a range or a list of board numbers, not {checks.shown(boards)}."
            )
        if not isinstance(boards, range):
            return checks.indices("boards", boards, self.n_boards)
        for place in (0, -1):
            self.checked_board(boards[place], f"boards[{place}]")
        return boards

    def checked_choice(self, boards: Any, weights: Any = None) -> Choice:
        """Check the boards and weights given to `set_boards`, and return them as a `Choice`.

        Boards whose weight is 0 are left out.
        """
        numbers = self.checked_boards(boards)
        if weights is None:
            return Choice(numbers if isinstance(numbers, range) else numbers.tobytes())
        shares = _checked_weights(weights, len(numbers))
        kept = np.asarray(numbers, np.int64)[shares > 0]
        return Choice(kept.tobytes(), cumulative(shares[shares > 0] / shares.max()).tobytes())


def _checked_weights(weights: Any, count: int) -> Array:
    try:
        array = np.asarray(weights)
    except ValueError:
        array = np.empty(0, object)
    if array.shape != (count,) or array.dtype.kind not in "biuf":
        raise checks.GridnoiseError(
            f"weights must be {count:,} numbers, one for each board, not {checks.shown(weights)}."
        )
    is_valid = np.isfinite(array) & (array >= 0)
    if not is_valid.all():
        bad = is_valid.argmin()
        raise checks.GridnoiseError(
            f"weights[{bad}] must be a finite number of at least 0, not {array[bad]}."
        )
    if not array.any():
        raise checks.GridnoiseError("All weights are 0. At least one board needs a positive one.")
    return array.astype(float)


def with_boards(task: Task, user: str) -> BoardTask:
    """Return `task` if it has numbered boards, or else raise an error that names `user`."""
    if not isinstance(task, BoardTask):
        reason = "has a single board" if task.n_items else "does not number its boards"
        raise checks.GridnoiseError(
            f"{user} needs an env with numbered boards to choose from, such as "
            f"PacmanNoisy-Mazes-v0. This one {reason}."
        )
    return task


def is_among(boards: Boards, others: Boards) -> bool:
    """Return whether all `boards` are among the `others`, without listing a long range."""
    if not isinstance(others, range):
        fits = not isinstance(boards, range) or len(boards) <= len(others)
        return fits and bool(np.isin(boards, others).all())
    telling = [*boards[:2], *boards[-1:]] if isinstance(boards, range) else boards.tolist()
    return all(board in others for board in telling)
