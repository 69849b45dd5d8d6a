"""The solver's sweeps for a maze game, over only the states that episodes reach.

Without jumps those are few: a route passes only some sets of things, and each after some counts of
moves. They are found by playing the game's own rules. Slot 0 stands for every ended episode, and
has the value 0. Jumps must land evenly, so that all states with the same items share their mean.
A test compares the results with the general solver's.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dice import STREAM
from gridnoise_gym.kernels.interface import PLAYING, WON
from gridnoise_gym.kernels.jit import Array, inline, kernel
from gridnoise_gym.noise import Noise
from gridnoise_gym.tasks.factored import FactoredSteps, Goal, Player, jump_probability
from gridnoise_gym.tasks.mazes.rules import GameRules
from gridnoise_gym.tasks.outcomes import playable

MOST_STATES = 2**24  # Unless the user gives `max_states`, a board may have this many indices.
_ENDED, _START = 0, 1  # two slots


class _Moves(NamedTuple):
    """Steps by `[slot, action]`, or jumps by `[items, target]`. An unused one ends the episode."""

    successors: Array
    rewards: Array
    statuses: Array

    @classmethod
    def of_shape(cls, *shape: int) -> "_Moves":
        return cls(*(np.zeros(shape, kind) for kind in (np.int32, np.float64, np.int8)))

    def paying(self, goal: Goal) -> "_Moves":
        """Return these moves with the rewards that sum to `goal`."""
        if goal == "return":
            return self
        is_paid = self.statuses == WON if goal == "win" else self.statuses != PLAYING
        return self._replace(rewards=is_paid.astype(float))


class _Found(NamedTuple):
    """The states that a search has found so far."""

    n_slots: Array  # one number: how many are in use
    slots: Array  # by index
    indices: Array  # by slot
    is_open: Array  # by `[slot, action]`
    has_jumped: Array  # by items


class _Step(NamedTuple):
    """One noisy step under a policy."""

    moves: _Moves
    shares: Array  # by `[slot, action]`: the probability of executing it, without a jump
    jumps: _Moves
    items: Array  # by slot
    to_target: float  # the probability of a jump to any one target


class ReachableSteps(FactoredSteps):
    """The steps of a maze game on one board. With `masked`, only legal actions are taken."""

    def __init__(self, rules: GameRules, n_items: int, noise: Noise, masked: bool) -> None:
        state, jump = rules.starts[0].copy(), jump_probability(noise)
        size, n_targets = n_items * len(rules.pose_spots) + 1, task.count_targets(rules, state, 0)
        # Only the pages of these arrays that the search writes to take any memory.
        moves, jumps = _Moves.of_shape(size, 4), _Moves.of_shape(n_items if jump else 0, n_targets)
        slots, indices = np.zeros((2, size), np.int32)
        flags = np.zeros((size, 4), bool), np.zeros(n_items, bool)
        found = _Found(np.array([_START]), slots, indices, *flags)
        _search(rules, state, np.zeros(1, STREAM), masked, found, moves, jumps)
        self.start = _START
        self.n_slots = self.first_odd = int(found.n_slots[0])
        self._indices = indices[: self.n_slots].astype(np.int64)
        self._legal = playable(found.is_open[: self.n_slots])
        self._allowed, self._as_chosen = self._legal | (not masked), (1 - jump) * (1 - noise.slip)
        slips = (1 - jump) * noise.slip * self._legal / self._legal.sum(axis=1, keepdims=True)
        moves = _Moves(*(array[: self.n_slots].copy() for array in moves))
        items = self._indices // len(rules.pose_spots)
        self._by_noise = _Step(moves, slips, jumps, items, jump / n_targets)
        # Values may settle where no policy attains them if a penalty can be put off at no cost.
        outcomes = rules.outcomes
        can_recur = (outcomes["status"] == PLAYING) & (outcomes["takes"] == 0)
        is_free = (outcomes["reward"][can_recur] >= 0).any()
        self.can_put_off_penalties = bool(is_free and (outcomes["reward"] < 0).any())

    def _step_of(self, player: Player) -> _Step:
        """Return the step under a policy other than `"best"`."""
        if isinstance(player, str):
            chosen = self._allowed / self._allowed.sum(axis=1, keepdims=True)
        else:
            chosen = player.T
        shares = np.ascontiguousarray(self._by_noise.shares + self._as_chosen * chosen)
        return self._by_noise._replace(shares=shares)

    def _scratch(self) -> tuple[Array, Array]:
        return np.empty(self.n_slots), np.empty(len(self._by_noise.jumps.rewards))

    def sweeper(self, player: Player, goal: Goal, discount: float) -> Callable[[Array, int], None]:
        is_best = isinstance(player, str) and player == "best"
        step = self._by_noise if is_best else self._step_of(player)
        step = step._replace(moves=step.moves.paying(goal), jumps=step.jumps.paying(goal))
        options = self._allowed, float(self._as_chosen) if is_best else 0.0, float(discount)
        return functools.partial(_back_up, step, *options, *self._scratch())

    def advance(self, present: Array, visits: Array, steps: int, player: Player) -> None:
        _advance(self._step_of(player), *self._scratch(), present, visits, steps)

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


@inline
def _slot_of(rules: GameRules, state: Array, found: _Found) -> int:
    """Return a state's slot, and give it the next free one if it has none yet."""
    if task.status(rules, state) != PLAYING:
        return _ENDED
    index = task.encode(rules, state)
    if found.slots[index] == _ENDED:
        found.slots[index], found.indices[found.n_slots[0]] = found.n_slots[0], index
        found.n_slots[0] += 1
    return int(found.slots[index])


@kernel
def _search(
    rules: GameRules,
    state: Array,
    streams: Array,
    masked: bool,
    found: _Found,
    moves: _Moves,
    jumps: _Moves,
) -> None:
    """Search breadth first from the first `state`, and fill in `found`, `moves` and any `jumps`."""
    slot = _slot_of(rules, state, found)
    while slot < found.n_slots[0]:
        index = int(found.indices[slot])
        task.decode(rules, index, state)
        keeps_legal = _note_open(rules, state, found.is_open[slot]) and masked
        for action in range(4):
            if found.is_open[slot, action] or not keeps_legal:
                task.decode(rules, index, state)
                moves.rewards[slot, action] = task.step(rules, state, action, streams[0])
                moves.statuses[slot, action] = task.status(rules, state)
                moves.successors[slot, action] = _slot_of(rules, state, found)
        items = index // len(rules.pose_spots)
        if len(jumps.rewards) and not found.has_jumped[items]:
            found.has_jumped[items] = True
            for target in range(jumps.rewards.shape[1]):
                task.decode(rules, index, state)
                jumps.rewards[items, target] = task.land(rules, state, 0, 0, target, streams[0])
                jumps.statuses[items, target] = task.status(rules, state)
                jumps.successors[items, target] = _slot_of(rules, state, found)
        slot += 1


@inline
def _worth(moves: _Moves, row: int, column: int, values: Array) -> float:
    return float(moves.rewards[row, column] + values[np.uint32(moves.successors[row, column])])


@kernel
def _back_up(
    step: _Step,
    allowed: Array,
    share_of_best: float,
    discount: float,
    before: Array,
    by_items: Array,
    values: Array,
    steps: int,
) -> None:
    """Apply steps of value iteration to `values`, in place. `before` and `by_items` are scratch.

    On top of the step's shares, the best `allowed` action is executed with `share_of_best`.
    """
    for _ in range(steps):
        for slot in range(len(values)):
            before[slot] = values[slot]
        for items in range(len(by_items)):
            total = 0.0
            for target in range(step.jumps.rewards.shape[1]):
                total += _worth(step.jumps, items, target, before)
            by_items[items] = step.to_target * total
        has_changed = False
        for slot in range(_START, len(values)):
            total, best = by_items[step.items[slot]] if len(by_items) else 0.0, -np.inf
            for action in range(4):
                worth = _worth(step.moves, slot, action, before)
                total += step.shares[slot, action] * worth
                best = max(best, worth if allowed[slot, action] else -np.inf)
            values[slot] = discount * (total + share_of_best * best)
            has_changed |= values[slot] != before[slot]
        if not has_changed:
            break


@kernel
def _advance(
    step: _Step, before: Array, by_items: Array, present: Array, visits: Array, steps: int
) -> None:
    """Move the distribution `present` forward, and add it to `visits` before each of the steps.

    `before` and `by_items` are scratch space.
    """
    for _ in range(steps):
        for slot in range(len(present)):
            visits[slot] += present[slot]
            before[slot], present[slot] = present[slot], 0.0
        by_items[:] = 0.0
        for slot in range(_START, len(present)):
            for action in range(4):
                after = np.uint32(step.moves.successors[slot, action])
                present[after] += before[slot] * step.shares[slot, action]
            if len(by_items):
                by_items[step.items[slot]] += before[slot] * step.to_target
        for items in range(len(by_items)):
            for target in range(step.jumps.successors.shape[1]):
                present[np.uint32(step.jumps.successors[items, target])] += by_items[items]
        present[_ENDED] = 0.0
