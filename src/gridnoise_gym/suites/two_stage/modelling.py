"""Running the fits and simulations that a two-stage analysis asks for, and tabulating them."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.core.progress import progress_bar
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import count_workers
from gridnoise_gym.people.reading import some_names
from gridnoise_gym.suites.two_stage import fitting
from gridnoise_gym.suites.two_stage.codes import CODED
from gridnoise_gym.suites.two_stage.fitting import METHODS, Choices, Fit, FitPlan
from gridnoise_gym.suites.two_stage.mixed import MOST_DRAWS
from gridnoise_gym.suites.two_stage.models import PARAMETERS, Model, read_model, read_priors
from gridnoise_gym.suites.two_stage.simulated import predictive_check, recover

_DRAWS = 2048  # by default, the least number of draws for each person


def read_plan(
    names: list[str],
    method: str | None,
    priors: Mapping[str, str] | None,
    recovery: int,
    recovery_trials: int | None,
    seed: int,
    workers: int | None,
    effects_on: list[str],
    draws: int | None = None,
) -> FitPlan:
    """Check the options of `analyze_two_stage` that concern models, before any file is read."""
    models, factors = [read_model(name) for name in names], read_priors(priors)
    if not models or len({model.name for model in models}) < len(models):
        raise GridnoiseError("models must name at least one model, and each once.")
    usual = "hierarchical" if effects_on else "map" if priors else "ml"
    method = checks.choice("method", method or usual, METHODS)
    if effects_on and method != "hierarchical":
        raise GridnoiseError(f"effects_on is for the method 'hierarchical', not {method!r}.")
    if priors and method != "map":
        raise GridnoiseError(f"priors are for the method 'map', not {method!r}.")
    checks.known_keys("parameter", effects_on, PARAMETERS)
    for name in [*(priors or ()), *effects_on]:
        if not any(name in model.free for model in models):
            has = "a prior" if priors else "effects on it"
            raise GridnoiseError(f"{name} has {has}, but is fixed, tied or unused in every model.")
    if recovery_trials is not None:
        checks.integer("recovery_trials", recovery_trials, 2, 100_000)
        if not recovery:
            raise GridnoiseError("recovery_trials needs recovery, the number of groups.")
    recovery, seed = checks.integer("recovery", recovery, 0, 200), checks.integer("seed", seed, 0)
    if draws is not None and not effects_on:
        raise GridnoiseError("draws is for a fit with effects_on.")
    draws = checks.integer("draws", _DRAWS if draws is None else draws, 512, MOST_DRAWS)
    workers = count_workers(workers)
    return FitPlan(
        models, method, factors, recovery, recovery_trials, seed, workers, effects_on, draws
    )


def fit_tables(
    plan: FitPlan,
    choices: Choices,
    trials: pd.DataFrame,
    observed: pd.DataFrame,
    cautions: list[str],
) -> dict[str, Any]:
    """Fit the planned learning models to people's two-stage choices, and simulate those people.

    Return the resulting tables, each under the name of its field in `TwoStageAnalysis`. Warnings
    about the fits are appended to `cautions`.
    """
    subjects = trials["subject"].unique()
    models, size = plan.models, len(subjects)
    if plan.method == "hierarchical" and size < 2:
        raise GridnoiseError("A hierarchical fit needs a group. These data have one person.")
    for_comparing = list(dict.fromkeys(["ml", plan.method]))
    if size > 1 and plan.method != "hierarchical":
        for_comparing.append("hierarchical")
    methods = for_comparing if len(models) > 1 else [plan.method]
    with progress_bar("Fitting", size * len(models) * len(methods)) as tick:
        fits = fitting.fit_models(choices, plan, methods, tick)
    chosen = {model.name: fits[model.name, plan.method] for model in models}
    if unsettled := [name for name, fit in chosen.items() if not fit.settled]:
        other = "leave out --effects-on" if plan.effects_on else "give --method map"
        raise GridnoiseError(
            f"The hierarchical fit of {unsettled[0]} did not settle: these data say too little "
            f"about its parameters. Fix or tie some of them with --model, or {other}."
        )
    people = {
        model.name: _people(choices, subjects, model, chosen[model.name], plan.method)
        for model in models
    }
    first, model_fits = people[models[0].name], _by_model(people)
    leading = ["model", "subject", *dict.fromkeys(name for each in models for name in each.names)]
    tables = {
        "fits": first[["subject", *models[0].names, "trials", "log_likelihood", "bic"]],
        "model_fits": model_fits[[*leading, *model_fits.columns.drop(leading)]],
        "trial_values": _by_model(
            {name: values_table(trials, choices, fit.parameters) for name, fit in chosen.items()}
        ),
    }
    if len(models) > 1:
        tables["comparison"] = fitting.comparison(choices, models, fits)
    settled = [(name, fit) for (name, _), fit in fits.items() if fit.settled]
    if groups := {name: fit.group for name, fit in settled if fit.group is not None}:
        tables["group_priors"] = _by_model(groups)
    if effects := {name: fit.effects for name, fit in chosen.items() if fit.effects is not None}:
        tables["parameter_effects"] = _by_model(effects)
    if plan.effects_on:
        tables["parameter_intervals"] = _by_model(
            {model.name: _intervals(subjects, model, chosen[model.name]) for model in models}
        )
    cautions += [
        f"The hierarchical fit of {name} did not settle, so it has no evidence to compare."
        for (name, _), fit in fits.items()
        if not fit.settled
    ]
    if plan.method == "ml":
        cautions += _doubts(models[0], first)

    with progress_bar("Simulating", size * len(models)) as tick:
        tables["predictive"] = _by_model(
            {
                model.name: predictive_check(
                    choices, model, fit.parameters, observed, plan.seed, tick
                )
                for model, fit in zip(models, chosen.values(), strict=True)
            }
        )
    if plan.recovery:
        total = size * len(models) ** 2 * len(for_comparing) * plan.recovery
        with progress_bar("Recovering", total) as tick:
            tables |= recover(choices, plan, chosen, for_comparing, tick)
    return tables


def _by_model(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    return pd.concat(tables, names=["model"]).reset_index(level=0).reset_index(drop=True)


def values_table(trials: pd.DataFrame, choices: Choices, parameters: Array) -> pd.DataFrame:
    """Tabulate each trial's subject, number, choices and reward, beside the learner's values."""
    keys = [name for name in ("subject", "session", "trial", *CODED, "reward") if name in trials]
    values = fitting.trial_values(choices, parameters)
    return pd.concat([trials[keys].reset_index(drop=True), values], axis=1)


def _people(choices: Choices, subjects: Array, model: Model, fit: Fit, method: str) -> pd.DataFrame:
    """Tabulate each person's fitted parameters and criteria under one model."""
    people = pd.DataFrame(
        {"subject": subjects}
        | {name: fit.parameters[:, PARAMETERS.index(name)] for name in model.names}
        | {"trials": choices.lengths, "log_likelihood": fit.log_likelihood}
        | fitting.criteria(choices, model, fit.log_likelihood)
        | ({} if fit.log_evidence is None else {"log_evidence": fit.log_evidence})
    )
    if method == "ml" and {"w", "beta1"} <= set(model.free):
        # If the model-free values stay near 0, the choices show only the product of beta1 and w.
        people["w_identified"] = people["alpha1"] * people["trials"] >= 1
    return people


def identified(model_fits: pd.DataFrame) -> pd.DataFrame:
    """Return a table of fits with NaN for each model-based weight `w` that is not determined."""
    if "w_identified" not in model_fits:
        return model_fits
    return model_fits.assign(w=model_fits["w"].mask(model_fits["w_identified"].isin([False])))


def _intervals(subjects: Array, model: Model, fit: Fit) -> pd.DataFrame:
    rows = pd.MultiIndex.from_product([subjects, model.free], names=["subject", "parameter"])
    estimates = fit.parameters[:, [PARAMETERS.index(name) for name in model.free]]
    low, high = np.reshape(np.asarray(fit.intervals), (2, -1))
    return rows.to_frame(index=False).assign(estimate=estimates.ravel(), low=low, high=high)


def _doubts(model: Model, fits: pd.DataFrame) -> list[str]:
    """Return cautions about people's maximum-likelihood fits that the data determine poorly.

    There is one if over a quarter of the fits have a parameter on a bound, and one if someone's
    model-based weight `w` is not determined.
    """
    doubts, cure = [], "--method hierarchical or --method map avoids that."
    distances = abs(fits[list(model.free)].to_numpy()[..., None] - model.ranges)
    if (count := int((distances < 1e-4).any(axis=(1, 2)).sum())) > len(fits) / 4:
        doubts.append(
            f"{count:,} of {len(fits):,} maximum-likelihood fits have a parameter on a bound, "
            f"where the data say little about it. {cure}"
        )
    if "w_identified" in fits and not fits["w_identified"].all():
        doubts.append(
            f"The choices of {some_names(fits['subject'][~fits['w_identified']])} do not determine "
            "w: their alpha1 is below 1 / trials, where w trades off against beta1. Their w is in "
            f"no summary and no effect. {cure}"
        )
    return doubts
