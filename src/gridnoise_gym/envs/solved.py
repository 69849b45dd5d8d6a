"""The optimal values of the states that envs are in, from solved games that fit a budget."""

import contextlib
import functools
import hashlib
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.core.progress import progress_bar
from gridnoise_gym.envs.problem import Problem, noise_in_effect
from gridnoise_gym.kernels import lookup, weights
from gridnoise_gym.kernels.guards import explaining
from gridnoise_gym.kernels.jit import Array, specialise
from gridnoise_gym.kernels.memory import Pinned, aligned
from gridnoise_gym.kernels.threads import as_they_end
from gridnoise_gym.mdp.sweeps import UnsettledError
from gridnoise_gym.noise import Noise
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.boards import BoardTask

# A table counts as at least this large, which covers its objects and keeps the list of all short.
_LEAST_BYTES = 2**13


class Game(NamedTuple):
    """A board under a noise, which one table of values is for. With one board, its number is 0."""

    board: int
    noise: Noise
    noise_number: int  # 62 bits of a hash, so that a kernel can tell noises apart

    @classmethod
    def of(cls, board: int, context: bytes) -> "Game":
        """Return the game on a board, given the bytes of an env's context record."""
        return cls(board, *_noise_of(context))

    @property
    def key(self) -> int:
        """The number by which the kernel finds this game's table."""
        return self.noise_number + self.board


@functools.lru_cache(maxsize=1024)
def _noise_of(context: bytes) -> tuple[Noise, int]:
    """Return the part of a context record's noise that has an effect, and its number."""
    noise = noise_in_effect(weights.unpack(np.frombuffer(context, weights.CONTEXT)[0]))
    return noise, int.from_bytes(hashlib.sha256(repr(noise).encode()).digest()[:8]) >> 2


class _Table:
    """The optimal values `q[row, action]` of some states, and each state's row or `NO_ROW`."""

    def __init__(self, n_states: int, states: Array, q: Array) -> None:
        self.rows, self.q = np.full(n_states, lookup.NO_ROW, np.int32), aligned(q)
        self.rows[states] = np.arange(len(states))
        self.n_bytes = max(self.rows.nbytes + self.q.nbytes, _LEAST_BYTES)


class SolvedGames:
    """Solves a problem on any board and under any noise, and keeps the most recently used tables.

    Attributes:
        entries: An `ENTRY` for each table that is kept, sorted by key.
        n_bytes: The memory that those tables take.
        time: The number of the present lookup. The tables that it uses are not dropped.
    """

    def __init__(
        self, problem: Problem, discount: float, masked: bool, budget: int, workers: int
    ) -> None:
        self.problem, self.masked = problem, masked
        self.has_boards = isinstance(problem.task, BoardTask)
        self._discount, self._budget = discount, budget
        self._workers = workers if self.has_boards else 1  # One board's games share their tables.
        self._tables: dict[int, _Table] = {}
        self.entries = np.zeros(0, lookup.ENTRY)
        self.n_bytes = self.time = 0

    def provide(self, games: Iterable[Game], is_whole: bool = False) -> None:
        """Solve those of `games` that have no table.

        A table has the states that an episode can reach if it is played under the game's noise from
        its start. With `is_whole`, each game gets a new table with all states.
        """
        wanted = {game.key: game for game in games}
        kept = np.searchsorted(self.entries["key"], [key for key in wanted if key in self._tables])
        self.entries["used"][kept] = self.time
        missing = [game for key, game in wanted.items() if is_whole or key not in self._tables]
        if not missing:
            return
        stop, n_threads = np.zeros(1, bool), 1
        if min(len(missing), self._workers) > 1:
            n_threads = self._problem_of(missing[0]).threads_that_fit(self._workers)
        solve = functools.partial(self._solve, stop, is_whole)
        solved = as_they_end(solve, missing, n_threads, lambda: stop.fill(True))
        with progress_bar("Solving boards", len(missing)) as advance, contextlib.closing(solved):
            for n_done, (game, table) in enumerate(solved):
                self._keep(game.key, table, len(missing) - n_done)
                advance(1)

    def copy_into(self, game: Game, out: Array) -> None:
        """Write a provided game's values into `out[state, action]`, for the states that it has."""
        table = self._tables[game.key]
        states = np.flatnonzero(table.rows != lookup.NO_ROW)
        out[states] = table.q[table.rows[states]]

    def _problem_of(self, game: Game) -> Problem:
        problem = self.problem.replace(noise=game.noise)
        return problem.on_board(game.board) if self.has_boards else problem

    def _solve(self, stop: Array, is_whole: bool, game: Game) -> _Table:
        problem = self._problem_of(game)
        if is_whole and self.has_boards:
            problem = problem.replace(task=problem.game, board=None)
        mdp = problem.mdp()
        mdp.stop = stop
        try:
            if is_whole:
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

    def _keep(self, key: int, table: _Table, n_waiting: int) -> None:
        """Store a table, and drop the least recently used ones if it does not fit the budget.

        `n_waiting` counts the tables that the present lookup still needs, with this one.
        """
        entries, n_bytes = self.entries, self.n_bytes + table.n_bytes
        is_dropped = entries["key"] == key
        n_bytes -= self._tables[key].n_bytes if key in self._tables else 0
        while n_bytes > self._budget:
            used = np.where(is_dropped, self.time, entries["used"])
            if (used == self.time).all():
                raise checks.TooLargeError(
                    f"{self.problem.user} keeps the values of each board and context that an env "
                    f"is in. Those are {(~is_dropped).sum() + n_waiting:,} now, of about "
                    f"{table.n_bytes / 1e6:.3g} MB each, and memory_budget is "
                    f"{self._budget / 1e6:.3g} MB. Raise it, or use fewer envs."
                )
            is_dropped[oldest := used.argmin()] = True
            n_bytes -= self._tables[entries["key"][oldest]].n_bytes
        entry = key, table.rows.ctypes.data, table.q.ctypes.data, len(table.rows), self.time
        left = entries[~is_dropped]
        # An entry holds addresses, so a table is freed only once it is no longer listed.
        self.entries = np.insert(left, np.searchsorted(left["key"], key), entry)
        self._tables[key], self.n_bytes = table, n_bytes
        for dropped in set(entries["key"][is_dropped].tolist()) - {key}:
            del self._tables[dropped]


class Lookup:
    """Finds the optimal values of the rows of `states`, under the records of `contexts`.

    It reads those two arrays anew at each call, and follows any change of a board or a context.

    Attributes:
        sheet: The arrays that its kernel reads and writes.
    """

    def __init__(self, solved: SolvedGames, task: Task, states: Array, contexts: Array) -> None:
        size, words = len(states), contexts.view(np.int64).reshape(len(states), -1)
        self._solved = solved
        self.sheet = lookup.Sheet(
            states,
            words,
            known_contexts=np.zeros_like(words),  # No context is all zeros, since it holds a hash.
            noises=np.zeros(size, np.int64),
            tables=np.zeros(size, np.int64),
            places=np.zeros(size, np.int64),
            q=np.zeros((size, task.n_actions)),
            values=np.zeros(size),
            has_boards=solved.has_boards,
            masked=solved.masked,
        )
        pinned = self._pinned = Pinned(task.kernel_rules, self.sheet)
        compiled = specialise(lookup.look_up, pinned.kind, pinned.address, solved.entries, 0, 0)
        self._kernel = explaining(compiled, task.kernel_rules)

    def __call__(self, count: int) -> tuple[Array, Array]:
        """Return the optimal values `[row, action]` of the first `count` rows, and their maxima.

        The next call overwrites both arrays.
        """
        self._solved.time += 1
        # A state that is missing from its game's table was reached under other noise.
        for is_whole in (False, True):
            if not self._count_missing(count):
                break
            self._provide(count, is_whole)
        else:
            n_missing = self._count_missing(count)
            assert not n_missing, "A table of all states lacks one."
        return self.sheet.q[:count], self.sheet.values[:count]

    def _count_missing(self, count: int) -> int:
        """Look up the first `count` rows, and return how many of them have no values yet."""
        solved = self._solved
        return self._kernel(None, self._pinned.address, solved.entries, solved.time, count)

    def _provide(self, count: int, is_whole: bool) -> None:
        """Find the games of the rows that have no values, and have those solved."""
        sheet = self.sheet
        rows = np.flatnonzero(sheet.places[:count] == lookup.NO_ROW)
        boards, contexts = sheet.states[rows, -1] * sheet.has_boards, sheet.contexts[rows]
        records = contexts.view(f"V{weights.CONTEXT.itemsize}").ravel()
        games = list(map(Game.of, boards.tolist(), records.tolist()))
        sheet.noises[rows] = [game.noise_number for game in games]
        sheet.known_contexts[rows] = contexts
        self._solved.provide(games, is_whole)
