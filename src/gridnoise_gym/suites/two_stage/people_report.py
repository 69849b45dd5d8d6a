"""The report of `gridnoise analyze two-stage`."""

from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from gridnoise_gym.people.reading import players_word
from gridnoise_gym.people.report import add_cautions, add_reading, add_table
from gridnoise_gym.report import plots, statistics, wording
from gridnoise_gym.report.page import Page
from gridnoise_gym.suites.two_stage.analysis import TwoStageAnalysis
from gridnoise_gym.suites.two_stage.modelling import identified
from gridnoise_gym.suites.two_stage.models import PARAMETERS, WEIGHTS
from gridnoise_gym.suites.two_stage.report import stay_panels
from gridnoise_gym.suites.two_stage.stays import CELL_NAMES, CELLS

_METHODS = {
    "ml": "by maximum likelihood",
    "map": "under fixed priors",
    "hierarchical": "hierarchically",
}
_MOST_PANELS, _MOST_DOTS = 60, 300  # at most so many people get a panel, or a dot
_CLEAR_MARGIN = 6  # in BIC: a Bayes factor of about 20
_MOST_VERDICTS = 3  # a headline speaks of at most this many groups and covariates
_INTERACTION = "reward x transition"
_BAR_CENTRES = [-0.2, 0.2, 0.8, 1.2]
_TRIAL_VALUES = (
    "trial_values.csv has each trial's values, prediction errors and choice probabilities under "
    "each player's fitted parameters."
)
_EXPLANATIONS = {
    "summary": "The model-based index is the reward x transition interaction of a person's four "
    "stay probabilities, and the model-free index their main effect of reward. Intervals are 95%.",
    "regression": "In log odds. Rewarded and common are +1, and the others -1. The 95% intervals "
    "are clustered by person, if there are several, and are wider where few people carry a term. "
    "With groups, a term that names none is the first group's.",
    "parameter_effects": "On the logit of each parameter's range. The intercept is the first "
    "group's, at the covariates' means. The 95% intervals, from low to high, allow for the "
    "uncertainty of each person's fit.",
    "parameter_intervals": "Posterior medians and 95% intervals. They lean towards each person's "
    "group, so a test of them between groups would overstate the evidence.",
    "effects": "Linear regressions over people, with 95% intervals that allow unequal variances.",
    "comparison": "Lower is better for aic, bic and integrated_bic. The first two sum people's "
    "maximum-likelihood fits, and the last comes from the hierarchical fit's evidence. best_for "
    "counts the people whose own BIC prefers the model.",
    "group_priors": "Each parameter's fitted distribution: 95% of people lie from low to high.",
    "predictive": "low and high bound 95% of the means of groups that the fitted people simulated.",
    "parameter_recovery": "The fitted people were simulated, and fitted again.",
    "model_recovery": "The share of simulated groups that each model won.",
}


def finding(found: TwoStageAnalysis) -> str:
    """Sum up a two-stage analysis in words, starting with whether the people are model-based."""
    index = found.people[["model_based_index"]].dropna()
    who = players_word(found.people["subject"])
    if len(index) > 1:
        mean = statistics.mean_with_interval(index).iloc[0]
        verdict = "show no clear"
        if mean["ci_low"] > 0 or mean["ci_high"] < 0:
            verdict = "show the" if mean["value"] > 0 else "show the reverse of the"
        text = (
            f"As a group, these {len(index):,} {who} {verdict} sign of model-based choice: their "
            f"mean index is {mean['value']:z.2f} "
            f"(95% interval {mean['ci_low']:z.2f} to {mean['ci_high']:z.2f})."
        )
    elif len(index):
        text = f"The model-based index of this one player is {index.iloc[0, 0]:z.2f}."
    else:
        text = "No one has had all four kinds of trial, so there is no model-based index."
    if found.regression is not None:
        text += f" {_verdict(found.regression)}"
    if found.parameter_effects is not None:
        text += f" {_effects(found.parameter_effects)}"
    model = _first_model(found)
    if found.comparison is not None:
        model, words = _compared(found.comparison, who)
        text += f" {words}"
    if found.predictive is not None:
        rows = found.predictive[found.predictive["model"] == model].dropna()
        if misses := (~rows["observed"].between(rows["low"], rows["high"])).sum():
            text += (
                f" The model {model} misses {misses} of the {len(rows)} observed means, which lie "
                "outside the 95% range that it predicts."
            )
    return text


def _verdict(regression: pd.DataFrame) -> str:
    """Say how the regression's model-based term varies with the groups and covariates.

    If there are none, say whether the term differs from 0.
    """
    rows = regression[regression["term"].str.startswith(_INTERACTION)].to_dict("records")
    clauses = []
    for row in rows[1 : 1 + _MOST_VERDICTS] or rows:
        trait = row["term"].removeprefix(_INTERACTION).removeprefix(" x ")
        words = ("is above 0", "is below 0", "is not clearly different from 0")
        if trait:
            words = (
                f"rises with {trait}",
                f"falls with {trait}",
                f"shows no clear effect of {trait}",
            )
        if row["ci_low"] > 0:
            verdict = words[0]
        elif row["ci_high"] < 0:
            verdict = words[1]
        else:
            verdict = words[2]
        clauses.append(
            f"{verdict} ({row['estimate']:z.3f}, 95% interval {row['ci_low']:z.3f} to "
            f"{row['ci_high']:z.3f}, p = {row['p']:.2g})"
        )
    text = f"In the regression, the model-based term {_INTERACTION} {wording.listed(clauses)}."
    if len(rows) > 1 + _MOST_VERDICTS:
        text += f" These are the first {_MOST_VERDICTS} of {len(rows) - 1} effects on it."
    return text


def _main_rows(table: pd.DataFrame) -> pd.DataFrame:
    """Select the rows of a table of fits for its first model and that model's main parameter.

    The main parameter is the first of `w`, `beta_mb` and `beta_mf` that the model has, or else its
    first parameter.
    """
    own = table[table["model"] == table["model"].iloc[0]]
    names = [name for name in WEIGHTS if name in set(own["parameter"])] or list(own["parameter"])
    return own[own["parameter"] == names[0]]


def _effects(table: pd.DataFrame) -> str:
    """Describe in words the first effect of a group or a covariate on the model-based weight.

    The effect is chosen by its place in the table, and never by its size.
    """
    rows = table[table["term"] != "intercept"]
    weights = rows[rows["parameter"].isin(WEIGHTS)]
    row = _main_rows(weights if len(weights) else rows).iloc[0]
    text = (
        f"The effect of {row['term']} on the logit of {row['parameter']} is {row['estimate']:z.2f} "
        f"(95% interval {row['low']:z.2f} to {row['high']:z.2f})"
    )
    text += ", not clearly different from 0." if row["low"] <= 0 <= row["high"] else "."
    if len(rows) > 1:
        text += f" It is one of {len(rows)} that were estimated."
    return text


def _compared(comparison: pd.DataFrame, who: str) -> tuple[str, str]:
    """Return the name of the model with the lowest BIC, and a text on how clearly it wins.

    The integrated BIC is used if every model has one.
    """
    name = "integrated_bic" if comparison["integrated_bic"].notna().all() else "bic"
    best, second = comparison.nsmallest(2, name).to_dict("records")
    margin, criterion = second[name] - best[name], name.replace("_", " ").replace("bic", "BIC")
    if margin < _CLEAR_MARGIN:
        text = (
            f"The models {best['model']} and {second['model']} are too close to call, "
            f"{margin:.1f} apart in {criterion}."
        )
    else:
        text = (
            f"The model {best['model']} has the lowest {criterion}, {margin:,.1f} below that of "
            f"{second['model']}."
        )
    people = comparison.set_index("model")["best_for"].sort_values(ascending=False, kind="stable")
    if people.sum() > 1:
        disagree = margin >= _CLEAR_MARGIN and 2 * best["best_for"] <= people.sum()
        votes = wording.listed(
            f"{n:,} {'prefers' if n == 1 else 'prefer'} {model}" for model, n in people.items()
        )
        text += f" {'But of' if disagree else 'Of'} the {people.sum():,} {who}, by their own BIC, "
        text += f"{votes}."
    return best["model"], text


def tables(found: TwoStageAnalysis) -> dict[str, tuple[str, pd.DataFrame]]:
    """Return the tables of a two-stage analysis to show, as a title and a table by file name."""
    summary = found.summary.assign(cell=statistics.with_bounds(found.summary, 3))
    summary["group"] += " (n = " + summary.groupby("group")["n"].transform("max").astype(str) + ")"
    titled: dict[str, tuple[str, pd.DataFrame | None]] = {
        "summary": ("Means over players", statistics.spread(summary, ["measure"], "group")),
        "parameter_effects": ("Effects on the parameters", found.parameter_effects),
        "regression": ("The regression of staying on the trial before", _with_p(found.regression)),
        "effects": ("Groups and covariates", _with_p(found.effects)),
        "comparison": ("The models compared", _in_full(found.comparison)),
        "model_fits": (
            f"Parameters, fitted {_METHODS[found.method]}",
            _quartiles(found.model_fits),
        ),
        "group_priors": ("The group's distributions", found.group_priors),
        "predictive": ("What the fitted models predict", found.predictive),
        "parameter_recovery": ("Parameter recovery", found.parameter_recovery),
        "model_recovery": ("Model recovery", found.model_recovery),
        "people": ("Each player", found.people),
        "fits": (f"Each player's fit of {_first_model(found)}", found.fits),
        "parameter_intervals": ("Each player's intervals", _intervals(found.parameter_intervals)),
    }
    return {name: pair for name, pair in titled.items() if pair[1] is not None}


def _first_model(found: TwoStageAnalysis) -> str:
    return "" if found.model_fits is None else str(found.model_fits["model"].iloc[0])


def _with_p(table: pd.DataFrame | None) -> pd.DataFrame | None:
    """Format a table's p-values to two significant digits, so that none is rounded to 0."""
    if table is None:
        return None
    return table.assign(p=table["p"].map("{:.2g}".format, na_action="ignore"))


def _in_full(table: pd.DataFrame | None) -> pd.DataFrame | None:
    """Format a table's floats with one decimal, since large sums differ in their last digits."""
    if table is None:
        return None
    sums = table.select_dtypes(float).map("{:.1f}".format, na_action="ignore")
    return table.assign(**sums)


def _intervals(table: pd.DataFrame | None) -> pd.DataFrame | None:
    if table is None:
        return None
    rows = table.rename(columns={"estimate": "value", "low": "ci_low", "high": "ci_high"})
    keys = ["subject", "model"] if table["model"].nunique() > 1 else ["subject"]
    return statistics.spread(rows.assign(cell=statistics.with_bounds(rows, 2)), keys, "parameter")


def _quartiles(fits: pd.DataFrame | None) -> pd.DataFrame | None:
    """Tabulate the median and the quartiles of each fitted parameter over people, by model."""
    if fits is None:
        return None
    names = [name for name in PARAMETERS if name in fits]
    values = identified(fits).melt("model", names, "parameter").dropna()
    by_parameter = values.groupby(["parameter", "model"], sort=False)["value"]
    shares = {"value": 0.5, "ci_low": 0.25, "ci_high": 0.75}
    rows = pd.DataFrame(
        {name: by_parameter.quantile(q) for name, q in shares.items()}
    ).reset_index()
    table = statistics.spread(
        rows.assign(cell=statistics.with_bounds(rows, 2)), ["parameter"], "model"
    )
    return table.rename(columns={"parameter": "median [quartiles]"})


def _as_cells(rows: pd.DataFrame) -> pd.DataFrame:
    """Select the rows that hold stay probabilities, and add columns `reward` and `transition`."""
    return rows.merge(pd.DataFrame(CELLS).assign(measure=CELL_NAMES), on="measure")


def _means(found: TwoStageAnalysis) -> Figure:
    groups = plots.some(list(found.summary["group"].unique()))
    rows = _as_cells(found.summary[found.summary["group"].isin(groups)])
    return stay_panels(rows, "group", (3.1, 2.8), 3)


def _pooled(found: TwoStageAnalysis) -> Figure:
    rows = found.pooled.assign(value=found.pooled["p_stay"], ci_high=np.nan, who="pooled")
    figure = stay_panels(rows, "who", (5.5, 3.2), 1)
    dots = found.per_person["p_stay"].head(4 * _MOST_DOTS)
    places = np.resize(_BAR_CENTRES, len(dots)) + np.linspace(-0.1, 0.1, len(dots))
    figure.axes[0].scatter(places, dots, 10, "black", alpha=0.6, linewidths=0, clip_on=False)
    return figure


def _predictive(table: pd.DataFrame) -> Figure:
    rows = _as_cells(table)
    bars = rows.assign(value=rows["observed"], ci_high=np.nan)
    figure = stay_panels(bars, "model", (3.1, 2.8), 3)
    for axes, (_, own) in zip(figure.axes, rows.groupby("model", sort=False), strict=True):
        axes.vlines(_BAR_CENTRES, own["low"], own["high"], "black", linewidth=1.2)
        axes.plot(_BAR_CENTRES, own["predicted"], "o", color="black", markerfacecolor="white", ms=4)
    return figure


def _recovered(rows: pd.DataFrame) -> Figure:
    name, methods = rows["parameter"].iloc[0], rows.groupby("method", sort=False)
    figure, all_axes = plots.panels(len(methods), 3, (3.1, 2.8), sharex=True)
    for axes, (method, own) in zip(all_axes, methods, strict=True):
        axes.axline((0, 0), slope=1, color=plots.GREY, linewidth=1)
        axes.scatter(own["true"].head(2000), own["fitted"].head(2000), 9, alpha=0.5, linewidths=0)
        axes.set(title=f"fitted {_METHODS[method]}", xlabel=f"true {name}")
    all_axes[0].set_ylabel(f"fitted {name}")
    return figure


def write_people(found: TwoStageAnalysis, folder: Path) -> Path:
    """Write the report of `gridnoise analyze two-stage` into a folder, and return its path."""
    who, size = players_word(found.people["subject"]), len(found.people)
    with Page(folder, f"Choices of {who} in the two-stage task") as page:
        page.finding(finding(found))
        add_cautions(page, found.cautions)
        caption = f"How often the first choice was repeated: means over {who}, and 95% intervals."
        page.figure("stay-mean", _means(found), caption)
        for name, (title, table) in tables(found).items():
            page.heading(title)
            if name in _EXPLANATIONS:
                page.paragraph(_EXPLANATIONS[name])
            if name == "predictive":
                caption = "Bars are the data. Dots are the model's means, with their 95% range."
                page.figure("predictive", _predictive(table), caption)
            if name == "parameter_recovery" and found.recovered is not None:
                _add_recovery(page, found.recovered)
            if name == "people":
                _add_players(page, found, who, size)
            add_table(page, table, name)
            if name == "fits":
                page.paragraph(_TRIAL_VALUES)
        add_reading(page, found.notes, found.rows)
    return page.path


def _add_recovery(page: Page, recovered: pd.DataFrame) -> None:
    """Add plots to a report of the parameters fitted to simulated people against their true values.

    There is one for each of the weights `w`, `beta_mb` and `beta_mf`. It shows the first model in
    which that weight is free.
    """
    names = [name for name in WEIGHTS if name in set(recovered["parameter"])]
    for name in names:
        rows = _main_rows(recovered[recovered["parameter"] == name])
        file = "recovery" if name == names[0] else f"recovery-{name}"
        page.figure(file, _recovered(rows), f"The recovery of {name} in {rows['model'].iloc[0]}.")


def _add_players(page: Page, found: TwoStageAnalysis, who: str, size: int) -> None:
    dots = who if size <= _MOST_DOTS else f"the first {_MOST_DOTS} {who}"
    page.figure(
        "stay-pooled", _pooled(found), f"Bars pool all pairs of trials, and dots are {dots}."
    )
    page.table(found.pooled.round(3))
    if size <= _MOST_PANELS:
        rows = found.per_person.assign(value=found.per_person["p_stay"], ci_high=np.nan)
        caption = "Each player's stay probabilities."
        page.figure("stay-per-person", stay_panels(rows, "subject", (2.0, 1.5), 5), caption)
