"""Tabular learning: choosing an action, and updating a value.

An illegal action has the value minus infinity, so no choice here needs a mask.
"""

from decimal import Context
from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.kernels.dice import below, uniform
from gridnoise_gym.kernels.jit import Array, Record, inline

KNOTS_PER_UNIT = 32
CUT_OFF = 40  # exp(-40) is less than a uniform draw of 53 bits can tell from 0
_EXPONENTS = [Context(20).divide(-k, KNOTS_PER_UNIT) for k in range(CUT_OFF * KNOTS_PER_UNIT)]
KNOTS = np.array([*(float(Context(20).exp(x)) for x in _EXPONENTS), 0.0])


@inline
def exp_of_minus(x: float) -> float:
    """Compute `exp(-x)` for `x >= 0`, with a relative error of at most 1e-15.

    The result is exactly 0 from about `CUT_OFF` on. Only IEEE addition and multiplication are used,
    so it has the same bits on every machine, unlike the C library's. It is also faster.
    """
    x = x if x < CUT_OFF else float(CUT_OFF)
    knot = int(x * KNOTS_PER_UNIT + 0.5)
    r = knot * (1 / KNOTS_PER_UNIT) - x
    r2 = r * r
    series = (1 + r) + r2 * ((1 / 2 + r * (1 / 6)) + r2 * (1 / 24 + r * (1 / 120) + r2 * (1 / 720)))
    return float(KNOTS[np.uint64(knot)]) * series


# These number the three random streams of one agent: its env's, its choices' and its tests'.
WORLD, CHOICES, TESTS = 0, 1, 2


class Tuning(NamedTuple):
    """An agent's settings in the form that kernels take, with some scratch space."""

    on_policy: bool
    step_size: float
    discount: float
    boltzmann: bool
    temperature: float
    epsilon: float
    has_own_choice: bool  # whether the learner's `choose_action` takes the place of `explore`
    actions: Any  # `unrolled(n_actions)`
    weights: Array  # float64 [action]


@inline
def best_value(learner: Tuning, values: Array) -> float:
    """Return the largest of one state's action values."""
    best: float = values[0]
    for action in range(1, len(learner.actions)):
        best = values[action] if values[action] > best else best
    return best


@inline
def _any_reaching(learner: Tuning, values: Array, floor: float, stream: Record) -> int:
    """Draw uniformly among the actions whose value is at least `floor`."""
    count = 0
    for action in range(len(learner.actions)):
        count += values[action] >= floor
    rank = below(stream, count) if count > 1 else 0
    chosen = passed = 0
    for action in range(len(learner.actions) - 1):
        passed += values[action] >= floor
        chosen += passed <= rank
    return chosen


@inline
def greedy(learner: Tuning, values: Array, stream: Record) -> int:
    """Return an action with the largest value. Ties are broken at random."""
    return _any_reaching(learner, values, best_value(learner, values), stream)


@inline
def set_gaps(learner: Tuning, values: Array, out: Array, at: Any) -> None:
    """Write how far each of one state's action `values` lies below the best into `out[at:]`.

    The gaps are divided by the learner's temperature, ready for Boltzmann exploration.
    """
    best, coldness = best_value(learner, values), 1.0 / learner.temperature
    for action in range(len(learner.actions)):
        out[at + np.uint64(action)] = (best - values[action]) * coldness


@inline
def gaps_to_weights(numbers: Array, count: Any) -> None:
    """Replace each of the first `count` numbers by its Boltzmann weight, `exp(-number)`."""
    for k in range(count):
        numbers[k] = exp_of_minus(numbers[k])


@inline
def draw(learner: Tuning, weights: Array, at: Any, stream: Record) -> int:
    """Draw an action in proportion to its weight. The weights start at `weights[at]`."""
    total = 0.0
    for action in range(len(learner.actions)):
        total += weights[at + np.uint64(action)]
    threshold, passed, chosen = uniform(stream) * total, 0.0, 0
    for action in range(len(learner.actions) - 1):
        passed += weights[at + np.uint64(action)]
        chosen += passed <= threshold
    return chosen


@inline
def explore(learner: Tuning, values: Array, stream: Record) -> int:
    """Choose an action from one state's values, by Boltzmann or epsilon-greedy exploration."""
    if not learner.boltzmann:
        best = best_value(learner, values)
        floor = -np.finfo(np.float64).max if uniform(stream) < learner.epsilon else best
        return _any_reaching(learner, values, float(floor), stream)
    set_gaps(learner, values, learner.weights, np.uint64(0))
    gaps_to_weights(learner.weights, len(learner.actions))
    return draw(learner, learner.weights, np.uint64(0), stream)


@inline
def next_value(learner: Tuning, values: Array, next_action: Any, terminated: bool) -> float:
    """Return the value of the next state for a temporal-difference update.

    That is the chosen action's value in SARSA, the best value in Q-learning, and 0 if the episode
    has terminated. A truncated episode keeps the value of its last state.
    """
    value = values[next_action] if learner.on_policy else best_value(learner, values)
    return 0.0 if terminated else value


@inline
def td_error(learner: Any, value: float, reward: float, future: float) -> float:
    """Return the temporal-difference error, `reward + discount * future - value`."""
    error: float = reward + learner.discount * future - value
    return error


@inline
def update(learner: Any, values: Array, action: Any, reward: float, future: float) -> None:
    """Move `values[action]` toward `reward + discount * future`, by the learner's step size."""
    values[action] += learner.step_size * td_error(learner, values[action], reward, future)


@inline
def update_and_choose(
    learner: Tuning,
    values: Array,
    action: int,
    reward: float,
    after: Array,
    terminated: bool,
    streams: Array,
) -> int:
    """Update `values[action]` by Q-learning or SARSA, and return the next action.

    `after` holds the action values of the next state.
    """
    chosen = (
        explore(learner, after, streams[CHOICES]) if learner.on_policy and not terminated else 0
    )
    update(learner, values, action, reward, next_value(learner, after, chosen, terminated))
    return chosen if terminated or learner.on_policy else explore(learner, after, streams[CHOICES])
