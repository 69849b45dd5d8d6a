"""Simulating fitted people: a predictive check, and the recovery of parameters and models."""

import itertools
from collections.abc import Iterator, Mapping

import gymnasium as gym
import numpy as np
import pandas as pd

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.seeding import agent_seeds
from gridnoise_gym.report.statistics import share
from gridnoise_gym.suites.two_stage.agents import run_trials
from gridnoise_gym.suites.two_stage.fitting import (
    Choices,
    Fit,
    FitPlan,
    Tick,
    comparison,
    fit_models,
)
from gridnoise_gym.suites.two_stage.models import PARAMETERS, Model
from gridnoise_gym.suites.two_stage.stays import count_stays, measures

_GROUPS = 200  # a predictive check simulates this many groups
CRITERIA = ("aic", "bic", "integrated_bic")


def _runs(
    model: Model,
    parameters: Array,
    lengths: Array,
    p_common: float,
    runs: int,
    seed: int,
    batch: int,
) -> Iterator[Array]:
    """Simulate each fitted person `runs` times, and yield their `TRIAL` records by `[run, trial]`.

    Each value of `batch` gives different seeds.
    """
    envs = {
        length: gym.make("TwoStageNoisy-v0", trials=length, p_common=p_common)
        for length in set(lengths.tolist())
    }
    for number, (own, length) in enumerate(zip(parameters, lengths, strict=True)):
        learner = model.learner(own)
        first = (batch * len(lengths) + number) * max(runs, _GROUPS)
        yield run_trials(envs[length], learner, agent_seeds(seed, range(first, first + runs)))


def predictive_check(
    choices: Choices, model: Model, parameters: Array, observed: pd.DataFrame, seed: int, tick: Tick
) -> pd.DataFrame:
    """Compare the people's mean stay measures with those of groups that the fitted model simulates.

    The table has each measure's observed mean, its predicted mean and a 95% range.
    """
    totals, counts = np.zeros((2, observed.shape[1], _GROUPS))
    runs = _runs(model, parameters, choices.lengths, choices.p_common, _GROUPS, seed, 0)
    for trials, known in zip(runs, observed.notna().to_numpy(), strict=True):
        found = measures(*count_stays(trials["choice1"], trials["state"], trials["reward"]))
        values = np.where(known[:, None], [found[name] for name in observed], np.nan)
        totals += np.nan_to_num(values)
        counts += ~np.isnan(values)
        tick(1)
    means = pd.DataFrame(share(totals, counts).T, columns=observed.columns)
    table = pd.DataFrame(
        {"observed": observed.mean(), "predicted": means.mean()}
        | {"low": means.quantile(0.025), "high": means.quantile(0.975)}
    )
    return table.rename_axis("measure").reset_index()


def recover(
    choices: Choices, plan: FitPlan, truths: Mapping[str, Fit], methods: list[str], tick: Tick
) -> dict[str, pd.DataFrame | None]:
    """Test how well parameters and models are recovered, by simulating groups and fitting them.

    Groups are simulated from each model's fitted people, and every model is fitted to each group.

    `truths` holds the fitted people by model. The results are tables of `TwoStageAnalysis`.
    """
    people, winners, models = [], [], plan.models
    lengths = choices.lengths
    if plan.recovery_trials:
        lengths = np.full(len(lengths), plan.recovery_trials)
    for batch, true_model in enumerate(models, 1):
        truth = truths[true_model.name].parameters
        runs = list(
            _runs(true_model, truth, lengths, choices.p_common, plan.recovery, plan.seed, batch)
        )
        for group in range(plan.recovery):
            records = np.concatenate([own[group] for own in runs])
            simulated = choices._replace(records=records, edges=np.append(0, lengths.cumsum()))
            fits = fit_models(simulated, plan, methods, tick)
            settled = [method for method in methods if fits[true_model.name, method].settled]
            for method, name in itertools.product(settled, true_model.free):
                k = PARAMETERS.index(name)
                labels = {"model": true_model.name, "parameter": name, "method": method}
                fitted = fits[true_model.name, method].parameters[:, k]
                values = {"group": group + 1, "true": truth[:, k], "fitted": fitted}
                people.append(pd.DataFrame(labels | values))
            compared = comparison(simulated, models, fits).set_index("model")
            scores = compared[list(CRITERIA)].dropna(axis=1)
            winners += [(name, true_model.name, best) for name, best in scores.idxmin().items()]

    recovered = pd.concat(people, ignore_index=True)
    by_parameter = recovered.groupby(["model", "parameter", "method"], sort=False)
    return {
        "parameter_recovery": by_parameter[["true", "fitted"]].apply(_accuracy).reset_index(),
        "model_recovery": _confusion(winners, models) if len(models) > 1 else None,
        "recovered": recovered,
    }


def _accuracy(rows: pd.DataFrame) -> pd.Series:
    varies = (rows.nunique() > 1).all()
    correlation = rows["true"].corr(rows["fitted"]) if varies else np.nan
    rmse = np.sqrt(((rows["true"] - rows["fitted"]) ** 2).mean())
    return pd.Series({"correlation": correlation, "rmse": rmse})


def _confusion(winners: list[tuple[str, str, str]], models: list[Model]) -> pd.DataFrame:
    """Tabulate how often each model won on the groups that each model had simulated."""
    frame = pd.DataFrame(winners, columns=["criterion", "simulated", "winner"])
    frame = frame.sort_values("criterion", kind="stable")
    won = frame.assign(**{model.name: frame["winner"] == model.name for model in models})
    shares = won.drop(columns="winner").groupby(["criterion", "simulated"], sort=False).mean()
    return shares.reset_index()
