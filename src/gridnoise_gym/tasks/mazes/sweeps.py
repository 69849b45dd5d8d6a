"""The solver's sweeps for a maze game without jumps, over only the states that episodes reach.

Those are few: a route passes only some sets of things, and each after some counts of moves. They
are found by playing the game's own rules. Slot 0 stands for every ended episode, and has the
value 0. A test compares the results with the general solver's.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dice import STREAM
from gridnoise_gym.kernels.interface import PLAYING, WON
from gridnoise_gym.kernels.jit import Array, inline, kernel
from gridnoise_gym.tasks.factored import FactoredSteps, Goal, Player
from gridnoise_gym.tasks.mazes.rules import GameRules
from gridnoise_gym.tasks.outcomes import playable

MOST_STATES = 2**24  # Unless the user gives `max_states`, a board may have this many indices.
_ENDED, _START = 0, 1  # two slots


class _Moves(NamedTuple):
    """The clean step of each `[slot, action]`. One that is never taken just ends the episode."""

    successors: Array
    rewards: Array
    statuses: Array
    is_open: Array


class ReachableSteps(FactoredSteps):
    """The steps of a maze game on one board, under slips. With `masked`, all are legal."""

    def __init__(self, rules: GameRules, n_states: int, slip: float, masked: bool) -> None:
        # Only the pages of these arrays that the search writes to take any memory.
        slots, indices = np.zeros(n_states, np.int32), np.zeros(n_states + 1, np.int32)
        kinds = np.int32, np.float64, np.int8, np.bool_
        moves = _Moves(*(np.zeros((n_states + 1, 4), kind) for kind in kinds))
        scratch = rules.starts[0].copy(), np.zeros(1, STREAM)
        self.n_slots = self.first_odd = _search(rules, *scratch, masked, slots, indices, moves)
        self.start, self._indices = _START, indices[: self.n_slots].astype(np.int64)
        self._moves = _Moves(*(array[: self.n_slots].copy() for array in moves))
        self._legal = playable(self._moves.is_open)
        self._allowed, self._no_slip = self._legal | (not masked), 1 - slip
        self._slips = slip * self._legal / self._legal.sum(axis=1, keepdims=True)
        # Values may settle where no policy attains them if a penalty can be put off at no cost.
        outcomes = rules.outcomes
        can_recur = (outcomes["status"] == PLAYING) & (outcomes["takes"] == 0)
        is_free = (outcomes["reward"][can_recur] >= 0).any()
        self.can_put_off_penalties = bool(is_free and (outcomes["reward"] < 0).any())

    def _executed(self, player: Player) -> Array:
        """Return the probability that a policy executes each `[slot, action]`, with its slips."""
        if isinstance(player, str):
            chosen = self._allowed / self._allowed.sum(axis=1, keepdims=True)
        else:
            chosen = player.T
        return np.ascontiguousarray(self._no_slip * chosen + self._slips)

    def sweeper(self, player: Player, goal: Goal, discount: float) -> Callable[[Array, int], None]:
        moves, before = self._moves, np.empty(self.n_slots)
        paid = moves.rewards
        if goal != "return":
            paid = (moves.statuses == WON if goal == "win" else moves.statuses != PLAYING) * 1.0
        if isinstance(player, str) and player == "best":
            shares, share_of_best = self._slips, self._no_slip
        else:
            shares, share_of_best = self._executed(player), 0.0
        step = moves.successors, paid, shares, self._allowed, float(share_of_best), float(discount)
        return lambda values, steps: _back_up(*step, values, before, steps)

    def advance(self, present: Array, visits: Array, steps: int, player: Player) -> None:
        before = np.empty(self.n_slots)
        _advance(self._moves.successors, self._executed(player), present, before, visits, steps)

    def indices_of(self, slots: Array) -> Array:
        return np.asarray(self._indices[slots])

    def legal_in(self, slots: Array) -> Array:
        return np.asarray(self._legal[slots])


@inline
def _note_open(rules: GameRules, state: Array, is_open: Array) -> bool:
    """Write which moves are open in a state, and return whether any is."""
    any_open = False
    for action in range(4):
        is_open[action] = task.is_open(rules, state, action)
        any_open |= is_open[action]
    return any_open


@kernel
def _search(
    rules: GameRules,
    state: Array,
    streams: Array,
    masked: bool,
    slots: Array,
    indices: Array,
    moves: _Moves,
) -> int:
    """Search breadth first from the first `state`, and return the number of slots that it takes.

    Each state that is found gets its entry in `slots[index]`, `indices[slot]` and `moves`.
    """
    indices[_START] = task.encode(rules, state)
    slots[indices[_START]] = slot = _START
    n_slots = _START + 1
    while slot < n_slots:
        task.decode(rules, indices[slot], state)
        keeps_legal = _note_open(rules, state, moves.is_open[slot]) and masked
        for action in range(4):
            if keeps_legal and not moves.is_open[slot, action]:
                continue
            task.decode(rules, indices[slot], state)
            moves.rewards[slot, action] = task.step(rules, state, action, streams[0])
            moves.statuses[slot, action] = task.status(rules, state)
            if task.status(rules, state) == PLAYING:
                index = task.encode(rules, state)
                if slots[index] == _ENDED:
                    slots[index], indices[n_slots] = n_slots, index
                    n_slots += 1
                moves.successors[slot, action] = slots[index]
        slot += 1
    return n_slots


@kernel
def _back_up(
    successors: Array,
    paid: Array,
    shares: Array,
    allowed: Array,
    share_of_best: float,
    discount: float,
    values: Array,
    before: Array,
    steps: int,
) -> None:
    """Apply steps of value iteration to `values`, in place. `before` is scratch space.

    Each action is executed with its probability in `shares`, and the best of those that are
    `allowed` with `share_of_best` on top of that.
    """
    for _ in range(steps):
        for slot in range(len(values)):
            before[slot] = values[slot]
        for slot in range(_START, len(values)):
            total, best = 0.0, -np.inf
            for action in range(4):
                worth = paid[slot, action] + before[np.uint32(successors[slot, action])]
                total += shares[slot, action] * worth
                best = max(best, worth if allowed[slot, action] else -np.inf)
            values[slot] = discount * (total + share_of_best * best)


@kernel
def _advance(
    successors: Array, shares: Array, present: Array, before: Array, visits: Array, steps: int
) -> None:
    """Move the distribution `present` forward, and add it to `visits` before each of the steps.

    Each action is executed with its probability in `shares`. `before` is scratch space.
    """
    for _ in range(steps):
        for slot in range(len(present)):
            visits[slot] += present[slot]
            before[slot], present[slot] = present[slot], 0.0
        for slot in range(_START, len(present)):
            for action in range(4):
                present[np.uint32(successors[slot, action])] += before[slot] * shares[slot, action]
        present[_ENDED] = 0.0
