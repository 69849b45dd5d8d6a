"""Fitting a model to each person: by maximum likelihood, under priors, or hierarchically."""

import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import map_on_threads
from gridnoise_gym.suites.two_stage.agents import (
    TRIAL,
    VALUES,
    Hybrid,
    SeparateWeights,
    write_values,
)
from gridnoise_gym.suites.two_stage.mixed import GroupPrior, fit_mixed
from gridnoise_gym.suites.two_stage.models import PARAMETERS, RANGES, Model, normal_factors
from gridnoise_gym.suites.two_stage.search import FitProblem, Found, evaluate, new_scratch, search

METHODS = ("ml", "map", "hierarchical")
_STARTS, _STARTS_WITH_PRIOR = 48, 12
# Expectation-maximisation ends after this many rounds, or at a change smaller than this.
_ROUNDS, _SETTLED = 500, 1e-3
_LOGIT_LIMIT = 15.0
_TYPICAL = np.array([(vars(SeparateWeights()) | vars(Hybrid()))[name] for name in PARAMETERS])
# This is the group's distribution before any data, on the logit scale. It counts as one more
# person.
_MEAN = scipy.special.logit((_TYPICAL - RANGES[:, 0]) / np.ptp(RANGES, axis=1))
_SD = np.array([1, 1, 1.5, 1.5, 1.5, 0.1, 1.5, 1, 1, 0.25])

# A fit calls this with the number of people that it has just finished, for the progress bar.
Tick = Callable[[float], None]


class FitPlan(NamedTuple):
    """The checked arguments of `analyze_two_stage` that concern models."""

    models: list[Model]
    method: str
    priors: dict[str, Array]
    recovery: int
    recovery_trials: int | None
    seed: int
    workers: int
    effects_on: list[str]
    draws: int


class Choices(NamedTuple):
    """All people's trials, as one array of `TRIAL` records.

    Person k has the records from `edges[k]` to `edges[k + 1]`. `design` has the people's groups and
    covariates, as `design_of` gives them.
    """

    records: Array
    edges: Array
    p_common: float
    design: pd.DataFrame = None

    @property
    def lengths(self) -> Array:
        """Each person's number of trials."""
        return np.diff(self.edges)


class Fit(NamedTuple):
    """The result of fitting one model to every person.

    Attributes:
        parameters: All `PARAMETERS`, by `[person, parameter]`. One without any effect is NaN.
        log_likelihood: Each person's log-likelihood at those parameters.
        log_evidence: In a hierarchical fit, the log of each person's likelihood, integrated over
            the group's prior.
        group: In a hierarchical fit, the group's prior.
        settled: Whether a hierarchical fit converged, and further draws would not change it.
        effects: With `effects_on`, the terms of the prior's mean for those parameters.
        intervals: With `effects_on`, 95% intervals by `[low or high, person, free parameter]`.
    """

    parameters: Array
    log_likelihood: Array
    log_evidence: Array | None = None
    group: pd.DataFrame | None = None
    settled: bool = True
    effects: pd.DataFrame | None = None
    intervals: Array | None = None


Fits = dict[tuple[str, str], Fit]  # by the name of the model, and the method


def choices_of(trials: pd.DataFrame, p_common: float) -> Choices:
    """Pack a data frame of valid trials, sorted by `subject`, into the arrays that a fit takes."""
    records = np.zeros(len(trials), TRIAL)
    for role in ("choice1", "state", "choice2", "reward"):
        records[role] = trials[role]
    person = pd.factorize(trials["subject"])[0]
    return Choices(records, np.flatnonzero(np.diff(person, prepend=-1, append=-1)), p_common)


def _transitions(p_common: float) -> Array:
    return np.array([[p_common, 1 - p_common], [1 - p_common, p_common]])


def _problem(model: Model, p_common: float, prior: Array, logistic: bool = False) -> FitProblem:
    # The log of a prior's density can be infinite at an end of the range, so the bounds move
    # inwards.
    bounds = model.ranges + 1e-9 * (prior[:, :2] != 0) * [1, -1]
    if logistic:
        bounds = np.tile([-_LOGIT_LIMIT, _LOGIT_LIMIT], (len(model.free), 1))
    fixed = np.nan_to_num(model.fixed)
    return FitProblem(_transitions(p_common), model.source, fixed, RANGES, logistic, bounds, prior)


def _starts(model: Model, count: int) -> Array:
    """Return `count` starting points for the search for a model's free parameters.

    The first is the medians of Daw et al. The rest are spread out so that they also reach tiny step
    sizes and the bounds.
    """
    even = scipy.stats.qmc.Halton(7, rng=0).random(count - 1)
    points = np.column_stack(
        [
            0.5 * 60 ** even[:, :2],
            even[:, 2:4] ** 3,
            np.clip(1.5 * even[:, 4] - 0.25, 0, 1),
            even[:, 5] - 0.4,
            np.clip(1.5 * even[:, 6] - 0.25, 0, 1),
        ]
    )
    # The perseveration is scaled down, because the learner multiplies it by beta1.
    points[:, 5] *= 2 / np.maximum(points[:, 0], 2)
    beta1, perseveration, w = points[:, [0, 5, 6]].T
    as_separate = np.column_stack([beta1 * w, beta1 * (1 - w), beta1 * perseveration])
    points = np.vstack([_TYPICAL, np.hstack([points, as_separate])])
    return np.ascontiguousarray(points[:, [PARAMETERS.index(name) for name in model.free]])


def _search_all(
    problem: FitProblem, choices: Choices, x: Array, starts: Array, workers: int, tick: Tick
) -> Found:
    """Find every person's best parameters of a two-stage learning model, on several threads.

    Each person's search starts from their row of `x`, and from all `starts` but the first.
    """
    size, free = x.shape
    low, high = problem.bounds.T
    found = Found(np.clip(x, low, high, order="C"), np.zeros(size), np.zeros((size, free, free)))
    starts, batch = np.clip(starts, low, high), max(1, 64 // max(len(starts), 1))

    def search_some(first: int) -> None:
        edges = choices.edges[first : first + batch + 1]
        scratch = new_scratch(free, int(np.diff(edges).max()), len(starts))
        own = Found(*(array[first : first + batch] for array in found))
        search(problem, choices.records, edges, starts, scratch, own)
        tick(len(edges) - 1)

    map_on_threads(search_some, range(0, size, batch), workers, np.zeros(1, bool))
    return found


def trial_values(choices: Choices, parameters: Array) -> pd.DataFrame:
    """Compute a learner's values, prediction errors and choice probabilities in people's trials.

    The trials are those of the two-stage task. `parameters` has a row for each person, with all
    parameters of the learner, whether free or not.
    """
    values, odds = np.zeros((len(choices.records), len(VALUES))), np.zeros(2 * len(choices.records))
    model, q = _transitions(choices.p_common), np.zeros((3, 2))
    rows = np.nan_to_num(np.array(parameters, float, order="C")).reshape(-1, len(PARAMETERS))
    for own, (start, end) in zip(rows, itertools.pairwise(choices.edges), strict=True):
        trials = choices.records[start:end]
        write_values(own, model, trials, q, values[start:end], odds[2 * start : 2 * end])
    table, logs = pd.DataFrame(values, columns=VALUES), scipy.special.log_expit(odds).reshape(-1, 2)
    # Without alpha1 and the eligibility, the first stage's model-free values are not known.
    needed = parameters[:, [PARAMETERS.index(name) for name in ("alpha1", "eligibility")]]
    is_unknown = np.isnan(needed).any(axis=1).repeat(choices.lengths)
    table.loc[is_unknown, ["q_mf_0", "q_mf_1", "rpe1_mf"]] = np.nan
    return table.assign(
        p_choice1=np.exp(logs[:, 0]), p_choice2=np.exp(logs[:, 1]), log_likelihood=logs.sum(axis=1)
    )


def log_likelihoods(choices: Choices, parameters: Array) -> Array:
    """Return the log-likelihood of each person's two-stage choices under their `parameters`."""
    by_trial = trial_values(choices, parameters)["log_likelihood"].to_numpy()
    return np.asarray(np.add.reduceat(by_trial, choices.edges[:-1]))


def fit_models(choices: Choices, plan: FitPlan, methods: list[str], tick: Tick) -> Fits:
    """Fit each planned learning model to every person's two-stage choices, by each of `methods`.

    A method is "ml" (maximum likelihood), "map" (maximum a posteriori) or "hierarchical". Only
    "map" uses the plan's priors. The fits are returned by model name and method.
    """
    return {
        (model.name, method): _fit(choices, plan, model, method, tick)
        for model in plan.models
        for method in methods
    }


def _fit(choices: Choices, plan: FitPlan, model: Model, method: str, tick: Tick) -> Fit:
    if method == "hierarchical" and plan.effects_on:
        return _fit_with_effects(choices, plan, model, tick)
    if method == "hierarchical":
        return _fit_hierarchically(choices, model, plan.workers, tick)
    prior = np.array([plan.priors[p] if method == "map" else np.zeros(4) for p in model.free])
    starts = _starts(model, _STARTS)
    if method == "map":
        # On a bound, the prior's curvature would hold a start in place.
        starts = np.clip(starts, model.ranges[:, 0] + 0.01, model.ranges[:, 1] - 0.01)
    x = np.tile(starts[0], (len(choices.lengths), 1))
    problem = _problem(model, choices.p_common, prior)
    found = _search_all(problem, choices, x, starts, plan.workers, tick)
    return Fit(model.parameters(found.x), found.log_likelihood)


def _fit_hierarchically(choices: Choices, model: Model, workers: int, tick: Tick) -> Fit:
    """Fit a model to all people, together with a normal prior on the logit of each parameter.

    The method is expectation-maximisation, with Laplace's approximation of each person's posterior.
    """
    size, places = len(choices.lengths), [PARAMETERS.index(name) for name in model.free]
    starts = _logit_starts(model)
    mean, variance = _MEAN[places], _SD[places] ** 2
    x, is_wide, settled = np.tile(mean, (size, 1)), True, False
    for done in itertools.count(1):
        problem = _problem(model, choices.p_common, normal_factors(mean, variance), logistic=True)
        # The first and the last round search widely. The others move on from the round before.
        own = starts if is_wide else starts[:1]
        found = _search_all(problem, choices, x, own, workers, lambda _: None)
        x = found.x
        doubts = np.linalg.inv(found.curvature).diagonal(axis1=1, axis2=2)
        new_mean = (x.sum(axis=0) + _MEAN[places]) / (size + 1)
        squares = ((x - new_mean) ** 2 + doubts).sum(axis=0)
        new_variance = (squares + _SD[places] ** 2) / (size + 1)
        change = np.maximum(abs(new_mean - mean), abs(np.sqrt(new_variance) - np.sqrt(variance)))
        is_still = bool((change < _SETTLED * _SD[places]).all())
        settled = is_still and is_wide
        if settled or done == _ROUNDS:
            break
        mean, variance, is_wide = new_mean, new_variance, is_still
        tick(size * 0.05 * 0.95 ** (done - 1))  # the number of rounds is not known ahead
    tick(size * 0.95 ** (done - 1))

    log_prior = -0.5 * ((x - mean) ** 2 / variance + np.log(variance)).sum(axis=1)
    evidence = found.log_likelihood + log_prior - 0.5 * np.linalg.slogdet(found.curvature)[1]
    group = _distributions(model, mean, np.sqrt(variance))
    return Fit(model.parameters(model.natural(x)), found.log_likelihood, evidence, group, settled)


def _fit_with_effects(choices: Choices, plan: FitPlan, model: Model, tick: Tick) -> Fit:
    """Fit a hierarchical model of choices, in which groups and covariates shift the prior's mean.

    The fit uses importance sampling. It starts from each person's best parameters under a broad
    prior.
    """
    design, places = choices.design, [PARAMETERS.index(name) for name in model.free]
    origin, unit = _MEAN[places], _SD[places]
    problem = _problem(model, choices.p_common, normal_factors(origin, unit**2), logistic=True)
    x = np.tile(origin, (len(design), 1))
    found = _search_all(problem, choices, x, _logit_starts(model), plan.workers, lambda _: None)

    def log_likelihood(person: int, points: Array) -> Array:
        own = choices.records[choices.edges[person] : choices.edges[person + 1]]
        out, scratch = np.zeros(len(points)), new_scratch(len(places), len(own), 0)
        evaluate(problem, own, np.ascontiguousarray(origin + unit * points), scratch, out)
        return out

    is_affected, is_intercept = np.isin(model.free, plan.effects_on), design.columns == "intercept"
    population = GroupPrior(design.to_numpy(), is_affected[:, None] | is_intercept)
    guess = (found.x - origin) / unit, np.linalg.inv(found.curvature) / np.outer(unit, unit)
    posterior = fit_mixed(
        log_likelihood, population, *guess, plan.draws, plan.seed, plan.workers, tick
    )

    parameter, term = np.nonzero(population.is_free)
    estimate = posterior.theta[: len(term)] * unit[parameter]
    estimate += origin[parameter] * is_intercept[term]
    error = np.sqrt(posterior.covariance.diagonal()[: len(term)]) * unit[parameter]
    half_width = scipy.special.stdtrit(len(design) - design.shape[1], 0.975) * error
    effects = pd.DataFrame(
        {"parameter": np.array(model.free)[parameter], "term": design.columns[term]}
        | {"estimate": estimate, "low": estimate - half_width, "high": estimate + half_width}
    )[is_affected[parameter]]
    means, sd = population.prior(posterior.theta)
    low, median, high = model.natural(origin + unit * posterior.quantiles)
    parameters = model.parameters(median)
    return Fit(
        parameters,
        log_likelihoods(choices, parameters),
        posterior.log_evidence,
        _distributions(model, origin + unit * means.mean(0), unit * np.hypot(sd, means.std(0))),
        posterior.settled,
        effects if len(effects) else None,
        np.stack([low, high]),
    )


def _logit_starts(model: Model) -> Array:
    shares = (_starts(model, _STARTS_WITH_PRIOR) - model.ranges[:, 0]) / np.ptp(model.ranges, 1)
    return np.asarray(scipy.special.logit(np.clip(shares, 0.02, 0.98)))


def _distributions(model: Model, mean: Array, sd: Array) -> pd.DataFrame:
    """Tabulate each parameter's group distribution, given the mean and the SD of its logit."""
    return pd.DataFrame(
        {"parameter": model.free, "median": model.natural(mean)}
        | {"low": model.natural(mean - 1.96 * sd), "high": model.natural(mean + 1.96 * sd)}
        | {"logit_mean": mean, "logit_sd": sd}
    )


def criteria(choices: Choices, model: Model, log_likelihood: Array) -> dict[str, Array]:
    """Return each person's AIC and BIC for a fitted model. A trial counts as two observations."""
    free = len(model.free)
    return {
        "aic": 2 * free - 2 * log_likelihood,
        "bic": free * np.log(2 * choices.lengths) - 2 * log_likelihood,
    }


def comparison(choices: Choices, models: list[Model], fits: Fits) -> pd.DataFrame:
    """Tabulate the criteria that compare models: AIC, BIC, evidence and integrated BIC.

    The first two come from each model's maximum-likelihood fit, and the others from its
    hierarchical fit.
    """
    rows, bics = [], []
    for model in models:
        likeliest, hierarchical = fits[model.name, "ml"], fits.get((model.name, "hierarchical"))
        scores = criteria(choices, model, likeliest.log_likelihood)
        bics.append(scores["bic"])
        # The group has a mean and a variance for each parameter, and perhaps effects on some.
        evidence, count = np.nan, 2 * len(model.free)
        if hierarchical and hierarchical.settled and hierarchical.log_evidence is not None:
            evidence = hierarchical.log_evidence.sum()
        if hierarchical is not None and hierarchical.effects is not None:
            count += int((hierarchical.effects["term"] != "intercept").sum())
        penalty = count * np.log(2 * choices.lengths.sum())
        rows.append(
            {"model": model.name, "parameters": len(model.free)}
            | {"log_likelihood": likeliest.log_likelihood.sum()}
            | {name: values.sum() for name, values in scores.items()}
            | {"log_evidence": evidence, "integrated_bic": penalty - 2 * evidence}
        )
    best = np.bincount(np.argmin(bics, axis=0), minlength=len(models))
    return pd.DataFrame(rows).assign(best_for=best)
