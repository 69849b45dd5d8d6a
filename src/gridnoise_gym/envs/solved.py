"""The optimal values of the states that envs are in, from solved games that fit a budget."""

import contextlib
import functools
from collections import OrderedDict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.core.progress import progress_bar
from gridnoise_gym.envs.problem import Problem, noise_in_effect
from gridnoise_gym.kernels import lookup, weights
from gridnoise_gym.kernels.guards import explaining
from gridnoise_gym.kernels.jit import Array, specialise
from gridnoise_gym.kernels.memory import Pinned
from gridnoise_gym.kernels.threads import as_they_end
from gridnoise_gym.mdp.sweeps import UnsettledError
from gridnoise_gym.noise import Noise
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.boards import BoardTask

_BYTES_OF_OBJECTS = 1000  # what Python's objects add to the arrays of one table


class Game(NamedTuple):
    """What one table of values is for.

    Attributes:
        board: The board's number, or 0 if the task has only one.
        noise: The context.
        is_whole: Whether the table has all states. Otherwise it has those that an episode can
            reach if it is played under this noise from its start.
    """

    board: int
    noise: Noise
    is_whole: bool = False

    @classmethod
    def of(cls, board: int, context: Array) -> "Game":
        """Return the game on a board, under the noise that an env's context record holds."""
        return cls(board, _noise_of(context.tobytes()))


class _Table:
    """The optimal values `q[row, action]` of some states, and each state's row or `NO_ROW`."""

    def __init__(self, n_states: int, states: Array, q: Array) -> None:
        self._rows, self._q = np.full(n_states, lookup.NO_ROW, np.int32), np.ascontiguousarray(q)
        self._rows[states] = np.arange(len(states))
        self.binding = self._rows.ctypes.data, self._q.ctypes.data, n_states
        self.n_bytes = self._rows.nbytes + self._q.nbytes + _BYTES_OF_OBJECTS
        self.n_readers = 0  # A kernel reads it by its address, so it stays while it has any.


class SolvedGames:
    """Solves a problem on any board and under any noise, and keeps the most recently used tables.

    Attributes:
        tables: The tables that are kept, from the least recently used one on.
        n_bytes: The memory that they take.
    """

    def __init__(
        self, problem: Problem, discount: float, masked: bool, budget: int, workers: int
    ) -> None:
        self.problem, self.masked = problem, masked
        self.has_boards = isinstance(problem.task, BoardTask)
        self._discount, self._budget = discount, budget
        self._workers = workers if self.has_boards else 1  # One board's games share their tables.
        self.tables: OrderedDict[Game, _Table] = OrderedDict()
        self.n_bytes = 0

    def provide(self, games: Collection[Game]) -> None:
        """Solve those of `games` that have no table, and mark all of them as just used."""
        missing = []
        for game in games:
            try:
                self.tables.move_to_end(game)
            except KeyError:
                missing.append(game)
        if not missing:
            return
        missing, stop = list(dict.fromkeys(missing)), np.zeros(1, bool)
        n_threads = 1
        if min(len(missing), self._workers) > 1:
            n_threads = self._problem_of(missing[0]).threads_that_fit(self._workers)
        solve, wanted = functools.partial(self._solve, stop), set(games)
        solved = as_they_end(solve, missing, n_threads, lambda: stop.fill(True))
        with progress_bar("Solving boards", len(missing)) as advance, contextlib.closing(solved):
            for game, table in solved:
                self._make_room(table.n_bytes, wanted)
                self.tables[game] = table
                self.n_bytes += table.n_bytes
                advance(1)

    def _problem_of(self, game: Game) -> Problem:
        return self.problem.replace(
            noise=game.noise, **({"board": game.board} if self.has_boards else {})
        )

    def _solve(self, stop: Array, game: Game) -> _Table:
        problem = self._problem_of(game)
        if game.is_whole and self.has_boards:
            problem = problem.replace(task=problem.game, board=None)
        mdp = problem.mdp()
        mdp.stop = stop
        try:
            if game.is_whole:
                q = mdp.solve(horizon=None, discount=self._discount, masked=self.masked).q
                return _Table(mdp.n_states, np.arange(mdp.n_states), q)
            q = mdp.reachable_q(self.masked, self._discount)
        except UnsettledError:
            where = f"Board {game.board}" if self.has_boards else "This game"
            raise checks.GridnoiseError(
                f"{where} needs a discount. {problem.user} gives the values without the time "
                f"limit, and with discount={self._discount:g} no policy has such values, because "
                "some episodes need never end. Pass a lower one, such as discount=0.99."
            ) from None
        return _Table(mdp.n_states, mdp.reachable(self.masked), q)

    def _make_room(self, n_bytes: int, wanted: Collection[Game]) -> None:
        """Drop the least recently used tables that no env needs, until `n_bytes` more fit."""
        while self.n_bytes + n_bytes > self._budget:
            unread = (game for game, table in self.tables.items() if not table.n_readers)
            if (oldest := next((game for game in unread if game not in wanted), None)) is None:
                raise checks.TooLargeError(
                    f"{self.problem.user} keeps the values of each board and context that an env "
                    f"is in. Those are {len({*self.tables, *wanted}):,} now, of about "
                    f"{n_bytes / 1e6:.3g} MB each, and memory_budget is {self._budget / 1e6:.3g} "
                    "MB. Raise it, or use fewer envs."
                )
            self.n_bytes -= self.tables.pop(oldest).n_bytes


class Lookup:
    """Finds the optimal values of the rows of `states`, under the records of `contexts`.

    It reads those two arrays anew at each call, and follows any change of a board or a context.

    Attributes:
        games: For each row, the game whose table it is bound to, if any.
        sheet: The arrays that its kernel reads and writes.
    """

    def __init__(self, solved: SolvedGames, task: Task, states: Array, contexts: Array) -> None:
        size, words = len(states), contexts.view(np.int64).reshape(len(states), -1)
        self._solved, self.games = solved, list[Game | None]([None] * size)
        self.sheet = lookup.Sheet(
            states,
            words,
            np.zeros((size, words.shape[1] + 1), np.int64),
            np.zeros(size, lookup.BINDING),
            np.zeros(size, np.int64),
            np.zeros((size, task.n_actions)),
            np.zeros(size),
            solved.has_boards,
            solved.masked,
        )
        pinned = self._pinned = Pinned(task.kernel_rules, self.sheet)
        compiled = specialise(lookup.look_up, pinned.kind, pinned.address, 0)
        self._look_up = functools.partial(
            explaining(compiled, task.kernel_rules), None, pinned.address
        )

    def __call__(self, count: int) -> tuple[Array, Array]:
        """Return the optimal values `[row, action]` of the first `count` rows, and their maxima.

        The next call overwrites both arrays.
        """
        # A state that is missing from its game's table was reached under other noise.
        for is_whole in (False, True):
            if not self._look_up(count):
                break
            self._bind(np.flatnonzero(self.sheet.places[:count] == lookup.NO_ROW), is_whole)
        else:
            assert not self._look_up(count), "A table of all states lacks one."
        return self.sheet.q[:count], self.sheet.values[:count]

    def release(self, rows: Array) -> None:
        """Unbind some rows from their tables, which may then be dropped."""
        self.sheet.bindings[rows] = 0
        for row in rows.tolist():
            if game := self.games[row]:
                self._solved.tables.move_to_end(game)
                self._solved.tables[game].n_readers -= 1
                self.games[row] = None

    def _bind(self, rows: Array, is_whole: bool) -> None:
        """Bind some rows to the tables of the games that they are in now."""
        sheet, solved = self.sheet, self._solved
        self.release(rows)
        boards = sheet.states[rows, -1] * solved.has_boards
        contexts = sheet.contexts[rows]
        noises = map(_noise_of, contexts.view(f"V{weights.CONTEXT.itemsize}").ravel().tolist())
        games = [Game(*pair, is_whole) for pair in zip(boards.tolist(), noises, strict=True)]
        solved.provide(games)
        tables = [solved.tables[game] for game in games]
        for row, game, table in zip(rows.tolist(), games, tables, strict=True):
            self.games[row] = game
            table.n_readers += 1
        sheet.games[rows, :-1], sheet.games[rows, -1] = contexts, boards
        sheet.bindings[rows] = [table.binding for table in tables]


@functools.lru_cache(maxsize=1024)
def _noise_of(record: bytes) -> Noise:
    """Return the part of the noise that has an effect, given the bytes of a context record."""
    return noise_in_effect(weights.unpack(np.frombuffer(record, weights.CONTEXT)[0]))
