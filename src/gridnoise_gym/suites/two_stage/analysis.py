"""Analysing people's choices in the two-stage task: stay probabilities, regressions and fits."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gridnoise_gym.core import checks, extras
from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.people.reading import OTHER, Reader, other_columns
from gridnoise_gym.people.sources import Data, Source
from gridnoise_gym.people.traits import traits_of, with_traits
from gridnoise_gym.report.statistics import mean_with_interval, share
from gridnoise_gym.suites.two_stage import regression as regressions
from gridnoise_gym.suites.two_stage.agents import SoftmaxLearner, parameters_of
from gridnoise_gym.suites.two_stage.codes import CODED, LAGGED, NO_FIT
from gridnoise_gym.suites.two_stage.fitting import choices_of
from gridnoise_gym.suites.two_stage.modelling import fit_tables, identified, read_plan, values_table
from gridnoise_gym.suites.two_stage.models import WEIGHTS
from gridnoise_gym.suites.two_stage.stays import CELLS, INDICES, measures, stays_by_person
from gridnoise_gym.suites.two_stage.transitions import P_COMMON, checked_p_common
from gridnoise_gym.suites.two_stage.trials import DERIVABLE, SCHEMA, read_trials


@dataclass(frozen=True)
class TwoStageAnalysis:
    """What `analyze_two_stage` found. `docs/human-data.md` gives each table's columns.

    A table that was not asked for is None.

    Attributes:
        pooled: For each kind of trial: `stays`, `pairs`, and their ratio `p_stay`.
        per_person: The same counts and ratio for each `subject`.
        fits: Each subject's parameters in the first model, `trials`, `log_likelihood` and `bic`.
        trials: The valid trials, with choices and states counted from 0, and the other columns.
        rows: How many rows of the input were used, and how many were left out for each reason.
        people: Each subject's stay probabilities, indices, group and covariates.
        summary: The means of those measures over people, by `group`, with 95% intervals.
        notes: How the data were read.
        cautions: Who was left out, and what limits the data or the fit have.
        p_common: The probability of the common transition that the models took.
        method: How the models were fitted.
        regression: The logistic regression of staying on the trial before.
        effects: The indices, and the fitted weights, regressed on the group and the covariates.
        model_fits: Each subject's fit of each `model`, with `aic` and any `log_evidence` too.
        comparison: For each of several models, its criteria over the whole group.
        group_priors: What a hierarchical fit found each parameter's distribution to be.
        predictive: The people's mean measures, beside those of each fitted model.
        parameter_recovery: How well the parameters of simulated people were recovered.
        model_recovery: How often each model won on the groups that each model had simulated.
        recovered: The `true` and the `fitted` value for each of those simulated people.
        parameter_effects: The terms of the prior's mean for each parameter of `effects_on`.
        parameter_intervals: With `effects_on`, each subject's parameters with 95% intervals.
        trial_values: For each `model` and valid trial, the values, prediction errors and choice
            probabilities under the subject's fitted parameters.
    """

    pooled: pd.DataFrame
    per_person: pd.DataFrame
    fits: pd.DataFrame | None
    trials: pd.DataFrame
    rows: dict[str, int]
    people: pd.DataFrame
    summary: pd.DataFrame
    notes: tuple[str, ...]
    cautions: tuple[str, ...]
    p_common: float
    method: str
    regression: pd.DataFrame | None = None
    effects: pd.DataFrame | None = None
    model_fits: pd.DataFrame | None = None
    comparison: pd.DataFrame | None = None
    group_priors: pd.DataFrame | None = None
    predictive: pd.DataFrame | None = None
    parameter_recovery: pd.DataFrame | None = None
    model_recovery: pd.DataFrame | None = None
    recovered: pd.DataFrame | None = None
    parameter_effects: pd.DataFrame | None = None
    parameter_intervals: pd.DataFrame | None = None
    trial_values: pd.DataFrame | None = None


def analyze_two_stage(
    data: Data,
    columns: Mapping[str, str] | None = None,
    *,
    fit: bool = True,
    p_common: float | None = None,
    coded_from: int | None = None,
    keep: Mapping[str, Any] | None = None,
    drop: Mapping[str, Any] | None = None,
    codes: Mapping[str, Mapping[Any, Any]] | None = None,
    derive: Sequence[str] = (),
    regression: bool = False,
    group: str | None = None,
    covariates: Sequence[str] = (),
    models: Sequence[str] | None = None,
    method: str | None = None,
    priors: Mapping[str, str] | None = None,
    recovery: int = 0,
    recovery_trials: int | None = None,
    seed: int = 0,
    workers: int | None = None,
    effects_on: Sequence[str] = (),
    draws: int | None = None,
    people: Source | None = None,
    header: Sequence[str] = (),
    copies: str = "refuse",
) -> TwoStageAnalysis:
    """Analyse people's choices in the two-stage task, and fit a learning model to each person.

    The stay probabilities are taken over pairs of consecutive valid trials.

    Args:
        data: A data frame, a file or a folder, or a list of them.
        columns: For each role whose column has an unusual name, that name; "" for no column.
        fit: Whether to fit any model.
        p_common: The probability of the common transition, which the fitted models know. By
            default it is 0.7, and data that contradict that are refused.
        coded_from: The lowest code of a choice, if the data leave that open. Any lower code is
            then a missed trial.
        keep: For some columns, the value or values of the rows to use.
        drop: For some columns, the value or values of the rows to leave out.
        codes: For some roles, what some of their values stand for; None for a missed trial.
        derive: Roles to work out from the rest, even if they have a column: "trial", "choice1",
            "state" or "common".
        regression: Whether to regress staying on the trial before. A group or covariate implies it.
        group: The column that puts people into groups.
        covariates: Columns with one number for each person.
        models: "hybrid" (the default), "model_free", "model_based" or "separate_weights", each
            perhaps with fixed or tied parameters, as in "hybrid:alpha2=alpha1,eligibility=1".
            Several are compared.
        method: "ml" for maximum likelihood (the default), "map" for the maximum under `priors`
            (the default with those), or "hierarchical".
        priors: For some parameters, a prior such as "beta(2, 2)".
        recovery: How many groups to simulate from each model's fitted people, and to fit again.
        recovery_trials: How many trials each simulated person plays; by default their own number.
        seed: The seed of the simulations, and of the draws of a fit with `effects_on`.
        workers: The number of threads that fit; by default one for each core.
        effects_on: Parameters whose prior mean follows the group and the covariates. The fit is
            then hierarchical.
        draws: The least number of samples of each person's parameters in that fit; by default 2048.
            It draws more until the effects are stable.
        people: A path or a data frame with a row for each subject, and the columns of the group or
            of covariates.
        header: The names of the columns of MATLAB matrices, and of files that have no header.
        copies: What to do with rows that occur twice: "refuse", "drop" or "keep".
    """
    if p_common is not None:
        p_common = checks.number("p_common", p_common, 0, 1)
    if coded_from is not None:
        checks.integer("coded_from", coded_from, 0, 2**24)
    derive = [checks.choice("derive", role, DERIVABLE) for role in _texts("derive", derive)]
    covariates = _texts("covariates", covariates)
    if group is not None and not isinstance(group, str):
        raise GridnoiseError(f"group must be a column's name, not {checks.shown(group)}.")
    if regression := checks.flag("regression", regression) or bool(group or covariates):
        extras.require("analysis", "A regression", "statsmodels")
    names = _texts("models", ["hybrid"] if models is None else models)
    effects_on = _texts("effects_on", effects_on)
    plan = read_plan(
        names, method, priors, recovery, recovery_trials, seed, workers, effects_on, draws
    )
    if not fit and (models or method or priors or recovery or effects_on):
        raise GridnoiseError(
            "A model, a method, priors, effects and recovery need a fit. Remove --no-fit."
        )
    if (effects_on or people is not None) and not (group or covariates):
        option = "--effects-on" if effects_on else "--people"
        raise GridnoiseError(f"{option} needs a --group or a --covariate.")

    named = [group, *covariates] if group else covariates
    reader = Reader(SCHEMA, columns, keep, drop, codes, header, copies, named)
    reader.rows.update(used=0, missed=0)
    with reader.listing_columns():
        trials = read_trials(reader, data, p_common, coded_from, derive, people)
    if (is_lagged := "stay" in trials) and fit:
        raise GridnoiseError(f"{NO_FIT} Give --no-fit.")
    if people is not None:
        trials = with_traits(trials, people, group, covariates, reader)
        trials["person"] = pd.factorize(trials["subject"])[0]
    with reader.listing_columns():
        traits = traits_of(trials, group, covariates)
    subjects, (stays, pairs) = trials["subject"].unique(), stays_by_person(trials)
    observed = pd.DataFrame(measures(stays, pairs))
    design = regressions.design_of(traits).set_axis(subjects)
    trials = _for_the_user(trials)

    tables: dict[str, Any] = {"fits": None}
    # A file that is already lagged always gets the regression, because that is why people lag a
    # file.
    if regression or is_lagged:
        try:
            extras.require("analysis", "A regression", "statsmodels")
            tables["regression"] = regressions.stay_regression(stays, pairs, design)
        except GridnoiseError as error:
            if regression:
                raise
            reader.note_for_all(str(error))
    if fit:
        p_common = checked_p_common(trials, p_common, reader.cautions)
        choices = choices_of(trials, p_common)._replace(design=design)
        tables |= fit_tables(plan, choices, trials, observed, reader.cautions)
    if not traits.empty:
        outcomes = observed[list(INDICES)]
        # With `effects_on`, each fit is drawn towards its group's mean, so a regression of the
        # fitted weights would overstate the evidence.
        if fit and not effects_on:
            fitted = identified(tables["model_fits"][: len(subjects)])
            weights = [name for name in WEIGHTS if name in plan.models[0].free]
            outcomes = outcomes.join(fitted[weights])
        tables["effects"] = regressions.effects(outcomes, design)
    labels = traits.iloc[:, 0] if group else pd.Series("all", observed.index)
    return TwoStageAnalysis(
        pooled=_stay_table(stays.sum(axis=0), pairs.sum(axis=0)),
        per_person=_stay_table(stays, pairs, subject=np.repeat(subjects, 4)),
        trials=trials,
        rows=dict(+reader.rows),
        people=pd.concat([pd.DataFrame({"subject": subjects}), traits, observed], axis=1),
        summary=_summary(observed, labels),
        notes=reader.account(),
        cautions=tuple(reader.cautions),
        p_common=P_COMMON if p_common is None else p_common,
        method=plan.method,
        **tables,
    )


def two_stage_trial_values(
    data: TwoStageAnalysis | Data,
    learner: SoftmaxLearner | Mapping[str, SoftmaxLearner],
    *,
    p_common: float | None = None,
) -> pd.DataFrame:
    """Compute a learner's values, prediction errors and choice probabilities for people's trials.

    The columns are those of an analysis's `trial_values`, without `model`.

    Args:
        data: What `analyze_two_stage` returned, or data that it reads with no options.
        learner: One `Hybrid` or `SeparateWeights` for all, or one for each subject by name.
        p_common: What the learner takes that probability to be; by default the analysis's.
    """
    if not isinstance(data, TwoStageAnalysis):
        data = analyze_two_stage(data, fit=False, p_common=p_common)
    if "choice1" not in data.trials:
        raise GridnoiseError(NO_FIT)
    subjects, parameters = pd.Index(data.people["subject"]), []
    for subject in subjects:
        own = learner.get(subject) if isinstance(learner, Mapping) else learner
        if not isinstance(own, SoftmaxLearner) or own.model != "true":
            raise GridnoiseError(
                f"The learner of {subject!r} must be a Hybrid or a SeparateWeights with the true "
                f"model, not {checks.shown(own)}."
            )
        parameters.append(parameters_of(own))
    # The analysis's own table can be edited, and the kernel has no bounds checks.
    trials = data.trials
    if not trials[list(CODED)].isin([0, 1]).all(axis=None) or (
        list(trials["subject"][trials["subject"] != trials["subject"].shift()]) != list(subjects)
    ):
        raise GridnoiseError("The analysis's trials were changed. Pass them as data instead.")
    if p_common is None:
        is_unchecked = data.fits is None and data.p_common == P_COMMON
        p_common = checked_p_common(trials, None, []) if is_unchecked else data.p_common
    choices = choices_of(trials, checks.number("p_common", p_common, 0, 1))
    return values_table(trials, choices, np.array(parameters))


def two_stage_log_likelihood(
    data: TwoStageAnalysis | Data,
    learner: SoftmaxLearner | Mapping[str, SoftmaxLearner],
    *,
    p_common: float | None = None,
) -> pd.Series:
    """Return each subject's log-likelihood under a learner, over both choices of all valid trials.

    `data` is what `analyze_two_stage` returned, or data that it reads with no options. `learner` is
    one `Hybrid` or `SeparateWeights` for all, or one for each subject by name. `p_common` is what
    the learner takes the probability of the common transition to be; by default the analysis's.
    """
    values = two_stage_trial_values(data, learner, p_common=p_common)
    return values.groupby("subject", sort=False)["log_likelihood"].sum()


def _texts(name: str, value: Sequence[str]) -> list[str]:
    """Check an option that takes one string or several, and return them as a list."""
    values: list[Any] = list(value) if pd.api.types.is_list_like(value) else [value]
    if not all(isinstance(each, str) for each in values):
        raise GridnoiseError(f"{name} must be a list of texts, not {checks.shown(value)}.")
    return values


def _for_the_user(trials: pd.DataFrame) -> pd.DataFrame:
    """Return the trials as users see them: without working columns, and with their own columns."""
    roles = LAGGED if "stay" in trials else (*CODED, "reward")
    own = {role: trials[role].astype(int) for role in ("trial", *roles)}
    if "session" in trials:
        own["session"] = trials["session"]
    others = {key.removeprefix(OTHER): trials[key] for key in other_columns(trials)}
    others = {name: column for name, column in others.items() if name not in ("subject", *own)}
    return pd.DataFrame({"subject": trials["subject"]} | own | others, copy=False)


def _stay_table(stays: Array, pairs: Array, **labels: Array) -> pd.DataFrame:
    """Tabulate how often the first choice was repeated after each kind of two-stage trial.

    A trial is rewarded or not, and its transition common or rare. The table has the repeats
    (`stays`), the `pairs` of consecutive trials, and their ratio.
    """
    cells = {key: [cell[key] for cell in CELLS] * (stays.size // 4) for key in CELLS[0]}
    counts = {"stays": stays.ravel(), "pairs": pairs.ravel(), "p_stay": share(stays, pairs).ravel()}
    return pd.DataFrame(labels | cells | counts)


def _summary(observed: pd.DataFrame, groups: pd.Series) -> pd.DataFrame:
    parts = {name: mean_with_interval(own) for name, own in observed.groupby(groups)}
    return pd.concat(parts, names=["group", "measure"]).reset_index()
