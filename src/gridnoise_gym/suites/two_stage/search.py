"""The compiled search for each person's best parameters. It frees the GIL, so threads share it.

It is Fisher scoring with Levenberg and Marquardt's damping, within bounds. The likelihood is that
of many logistic choices, so the slopes of their log odds give both its gradient and its curvature.
"""

import math
from typing import NamedTuple

import numpy as np

from gridnoise_gym.kernels.jit import Array, inline, kernel
from gridnoise_gym.suites.two_stage.agents import PARAMETER_RANGES, chosen_log_odds

_NUDGE = 1e-7  # the step of the finite differences
_SCOUTING, _FINISHING = 25, 1000  # the most steps from each start, and from the best few
_FINALISTS = 4


class FitProblem(NamedTuple):
    """What the search minimises over the free parameters `x`: the negative log posterior."""

    transitions: Array  # [first choice, second stage]
    source: Array  # [hybrid parameter]: its place in `x`, or -1 if it is fixed
    fixed: Array  # [hybrid parameter]
    ranges: Array  # [hybrid parameter, low or high]
    logistic: bool  # whether `x` is the logit of a parameter's place in its range
    bounds: Array  # [free parameter, low or high]
    # Each free parameter's log prior is given by its coefficients of log(x), log(1 - x), x and
    # x**2.
    prior: Array


class Found(NamedTuple):
    """The search's result for each person: the best `x`, and the log-likelihood and curvature
    there.
    """

    x: Array
    log_likelihood: Array
    curvature: Array


class Scratch(NamedTuple):
    """The working arrays of one thread's search."""

    parameters: Array
    q: Array
    odds: Array  # [choice]
    nudged: Array  # [free parameter, choice]
    gradient: Array
    curvature: Array
    system: Array
    step: Array
    proposal: Array
    points: Array  # [start, free parameter]
    values: Array  # [start]


def new_scratch(free: int, trials: int, starts: int) -> Scratch:
    """Allocate one thread's working arrays, for people who have at most this many trials."""
    return Scratch(
        parameters=np.zeros(len(PARAMETER_RANGES)),
        q=np.zeros((3, 2)),
        odds=np.zeros(2 * trials),
        nudged=np.zeros((free, 2 * trials)),
        gradient=np.zeros(free),
        curvature=np.zeros((free, free)),
        system=np.zeros((free, free)),
        step=np.zeros(free),
        proposal=np.zeros(free),
        points=np.zeros((starts, free)),
        values=np.zeros(starts),
    )


@inline
def _set_odds(problem: FitProblem, x: Array, trials: Array, scratch: Scratch, out: Array) -> None:
    """Write the log odds of each of a person's choices under the free parameters `x` into `out`."""
    for k in range(len(problem.source)):
        value = problem.fixed[k] if problem.source[k] < 0 else x[problem.source[k]]
        if problem.logistic and problem.source[k] >= 0:
            low, high = problem.ranges[k, 0], problem.ranges[k, 1]
            value = low + (high - low) / (1 + math.exp(-value))
        scratch.parameters[k] = value
    chosen_log_odds(scratch.parameters, problem.transitions, trials, scratch.q, out)


@inline
def _log_likelihood(problem: FitProblem, x: Array, trials: Array, scratch: Scratch) -> float:
    """Return the log-likelihood of one person's trials under the free parameters `x`.

    The log odds of the choices are left in `scratch.odds`. To save time, the logarithm is taken of
    a product over many choices.
    """
    _set_odds(problem, x, trials, scratch, scratch.odds)
    total, product = 0.0, 1.0
    for choice in range(2 * len(trials)):
        total += min(scratch.odds[choice], 0.0)
        product *= 1 + math.exp(-abs(scratch.odds[choice]))
        if product > 1e100:
            total, product = total - math.log(product), 1.0
    return float(total - math.log(product))


@inline
def _objective(problem: FitProblem, x: Array, trials: Array, scratch: Scratch) -> float:
    """Return the negative log of one person's likelihood times the prior, at the parameters `x`."""
    total = _log_likelihood(problem, x, trials, scratch)
    for k in range(len(x)):
        factors = problem.prior[k]
        total += (factors[2] + factors[3] * x[k]) * x[k]
        total += factors[0] * math.log(x[k]) if factors[0] else 0.0
        total += factors[1] * math.log(1 - x[k]) if factors[1] else 0.0
    return -total


@inline
def _differentiate(problem: FitProblem, x: Array, trials: Array, scratch: Scratch) -> None:
    """Compute the gradient and expected curvature of one person's negative log posterior at `x`.

    They are written into the arrays of `scratch`. `scratch.odds` must already hold the log odds of
    the person's choices under the parameters `x`.
    """
    gradient, curvature, slopes = scratch.gradient, scratch.curvature, scratch.nudged
    for k in range(len(x)):
        kept, factors = x[k], problem.prior[k]
        x[k] += _NUDGE
        _set_odds(problem, x, trials, scratch, slopes[k])
        x[k] = kept
        for other in range(len(x)):
            curvature[k, other] = 0.0
        gradient[k], curvature[k, k] = -factors[2] - 2 * factors[3] * kept, -2 * factors[3]
        if factors[0]:
            gradient[k] -= factors[0] / kept
            curvature[k, k] += factors[0] / kept**2
        if factors[1]:
            gradient[k] += factors[1] / (1 - kept)
            curvature[k, k] += factors[1] / (1 - kept) ** 2
    for choice in range(2 * len(trials)):
        odds = scratch.odds[choice]
        unchosen = 1 / (1 + math.exp(odds))
        for k in range(len(x)):
            slope = scratch.step[k] = (slopes[k, choice] - odds) * (1 / _NUDGE)
            gradient[k] -= unchosen * slope
            weighted = unchosen * (1 - unchosen) * slope
            for other in range(k + 1):
                curvature[k, other] += weighted * scratch.step[other]
    for k in range(len(x)):
        for other in range(k):
            curvature[other, k] = curvature[k, other]


@inline
def _propose(problem: FitProblem, x: Array, scratch: Scratch, damping: float) -> None:
    """Put a fit's next parameters into `scratch.proposal`, by a damped Newton step from `x`.

    A parameter that presses against its bound stays there.
    """
    system, step, size = scratch.system, scratch.step, len(x)
    for k in range(size):
        low, high, slope = problem.bounds[k, 0], problem.bounds[k, 1], scratch.gradient[k]
        is_held = (x[k] <= low and slope > 0) or (x[k] >= high and slope < 0)
        for other in range(size):
            system[k, other] = 0.0 if is_held else scratch.curvature[k, other]
        system[k, k] += damping * (scratch.curvature[k, k] + 1 / (high - low) ** 2)
        step[k] = 0.0 if is_held else -slope
    for k in range(size):
        for below in range(k + 1, size):
            factor = system[below, k] / system[k, k]
            step[below] -= factor * step[k]
            for other in range(k, size):
                system[below, other] -= factor * system[k, other]
    for k in range(size - 1, -1, -1):
        for other in range(k + 1, size):
            step[k] -= system[k, other] * step[other]
        step[k] /= system[k, k]
        scratch.proposal[k] = min(max(x[k] + step[k], problem.bounds[k, 0]), problem.bounds[k, 1])


@inline
def _descend(problem: FitProblem, x: Array, trials: Array, scratch: Scratch, steps: int) -> float:
    """Improve one person's parameters `x` in place, by at most `steps` damped Newton steps.

    The steps lower the negative log of the likelihood times the prior, whose last value is
    returned.
    """
    value, damping, idle = _objective(problem, x, trials, scratch), 0.1, 0
    for _ in range(steps):
        _differentiate(problem, x, trials, scratch)
        gain = -1.0
        while not gain > 0:
            if damping > 1e6:
                return value
            _propose(problem, x, scratch, damping)
            gain = value - _objective(problem, scratch.proposal, trials, scratch)
            damping = max(damping / 3, 1e-9) if gain > 0 else damping * 5
        for k in range(len(x)):
            x[k] = scratch.proposal[k]
        value, idle = value - gain, idle + 1 if gain < 1e-7 else 0
        if idle == 2:
            break
    return value


@kernel
def search(
    problem: FitProblem, trials: Array, edges: Array, starts: Array, scratch: Scratch, found: Found
) -> None:
    """Search for each person's best parameters, starting from `found.x` and from `starts[1:]`.

    The results are written into `found`.

    Person k has the `TRIAL` records from `edges[k]` to `edges[k + 1]`.
    """
    points, values = scratch.points, scratch.values
    for person in range(len(edges) - 1):
        own, x, least = trials[edges[person] : edges[person + 1]], found.x[person], np.inf
        for start in range(len(starts)):
            for k in range(len(x)):
                points[start, k] = starts[start, k] if start else x[k]
        for turn in range(len(starts) + min(_FINALISTS, len(starts))):
            is_final, start = turn >= len(starts), turn
            if is_final:
                start = 0
                for other in range(len(starts)):
                    start = other if values[other] < values[start] else start
            steps = _FINISHING if is_final else _SCOUTING
            value = _descend(problem, points[start], own, scratch, steps)
            values[start] = np.inf if is_final else value
            if is_final and value < least:
                least = value
                for k in range(len(x)):
                    x[k] = points[start, k]
        found.log_likelihood[person] = _log_likelihood(problem, x, own, scratch)
        _differentiate(problem, x, own, scratch)
        for k in range(len(x)):
            for other in range(len(x)):
                found.curvature[person, k, other] = scratch.curvature[k, other]


@kernel
def evaluate(
    problem: FitProblem, trials: Array, points: Array, scratch: Scratch, out: Array
) -> None:
    """Set `out` to the log-likelihood of one person's trials under each row of `points`.

    Each row holds the free parameters of a learning model.
    """
    for k in range(len(points)):
        out[k] = _log_likelihood(problem, points[k], trials, scratch)
