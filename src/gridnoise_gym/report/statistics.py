"""Turning arrays with one row for each agent into tidy tables of means, intervals and verdicts."""

import itertools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
import pandas as pd
import scipy  # its parts load when they are first used, and a job uses none

from gridnoise_gym.kernels.jit import Array

# An axis has a label for each position along one axis of an array. A label maps one or more
# columns of a table to their values there.
Axis = Sequence[Mapping[str, Any]]
VERDICTS = ("wins", "loses", "ties", "untested")
_Column: TypeAlias = "Array | pd.Series"
_ROUNDING = 1e-9  # numbers that are closer than this differ only by rounding


def axis(column: str, values: Iterable[object]) -> Axis:
    """Return the labels of an array's axis whose positions stand for these values of one column."""
    return [{column: value} for value in values]


def labels(axes: Sequence[Axis]) -> pd.DataFrame:
    """Return a table with a row for each combination of the axes' labels.

    The last axis changes fastest, as in a flattened array.
    """
    return pd.DataFrame(
        [{k: v for label in each for k, v in label.items()} for each in itertools.product(*axes)]
    )


def share(part: Array, whole: Array) -> Array:
    """Return `part / whole`, with NaN (not measured) wherever `whole` is 0."""
    return np.asarray(part / np.where(whole == 0, np.nan, whole))


def mean_with_interval(samples: pd.DataFrame | pd.api.typing.SeriesGroupBy) -> pd.DataFrame:
    """Return the mean and 95% interval of each column of a frame, or each group of a series.

    The interval is Student's, and NaN for a single value.
    """
    return _student(samples.mean(), samples.sem(), samples.count())


def _student(mean: _Column, error: _Column, n: _Column) -> pd.DataFrame:
    half_width = scipy.special.stdtrit(n - 1, 0.975) * error
    return pd.DataFrame(
        {"value": mean, "ci_low": mean - half_width, "ci_high": mean + half_width, "n": n}
    )


def summarise(values: Array, metric: str, *axes: Axis) -> pd.DataFrame:
    """Return a table of the mean over agents and its 95% Student interval, by label.

    `values` has the agents first, and then the other axes in order; an axis with one label may
    be left out of it. NaN marks an agent that was not measured.
    """
    frame = labels(axes)
    rows = np.asarray(values, float).reshape(len(values), len(frame))
    measured = ~np.isnan(rows)
    n = measured.sum(axis=0)
    mean = share(rows.sum(axis=0, where=measured), n)
    squares = ((rows - mean) ** 2).sum(axis=0, where=measured)
    error = np.sqrt(share(squares, n * (n - 1)))
    frame = frame.assign(metric=metric, **_student(mean, error, n))
    return frame[frame["n"] > 0]


def summarise_all(metrics: Mapping[str, Array], *axes: Axis) -> pd.DataFrame:
    """Return one table of the mean over agents and its 95% Student interval, for several metrics.

    `metrics` maps each name to an array that has the agents first, and then the `axes` in order.
    The table has rows for each metric, labelled by the axes.
    """
    frames = [summarise(values, metric, *axes) for metric, values in metrics.items()]
    return pd.concat(frames, ignore_index=True)


def verdicts(gaps: pd.DataFrame) -> Array:
    """Test each mean gap of a summary against 0 at 5%, with no correction for their number.

    A row's verdict is "wins", "loses" or "ties", or "untested" if it has a single agent.
    """
    return _verdicts_by(_p_values(gaps), gaps)


def corrected_verdicts(gaps: pd.DataFrame) -> tuple[Array, Array]:
    """Test each mean gap of a summary against 0, with Holm's correction for their number.

    Return the corrected p-values, and the verdicts at 5%, such as "wins", "loses" and "ties".
    """
    p = _holm(_p_values(gaps))
    return p, _verdicts_by(p, gaps)


def _verdicts_by(p: Array, gaps: pd.DataFrame) -> Array:
    cases = [(p < 0.05) & (gaps["value"] > 0), p < 0.05, gaps["n"] > 1]
    *tested, untested = VERDICTS
    return np.select(cases, tested, untested)


def _p_values(summary: pd.DataFrame) -> Array:
    """Return a two-sided p-value for a mean of 0, for each row of a table of means and intervals.

    The test is Student's, and a single agent gives NaN. If all agents have the same value, the test
    has no variance to go by, and would give 0 however few they are. Such a row gets the p of the
    sign test.
    """
    size, freedom = summary["value"].abs(), summary["n"] - 1
    error = (summary["ci_high"] - summary["value"]) / scipy.special.stdtrit(freedom, 0.975)
    student = 2 * scipy.special.stdtr(freedom, -size / error)
    are_equal = error <= _ROUNDING * size
    cases = [freedom < 1, size < _ROUNDING, are_equal]
    return np.select(cases, [np.nan, 1.0, 0.5**freedom], student)


def _holm(p: Array) -> Array:
    """Adjust p-values for their number (Holm 1979). A NaN stays NaN, and is not counted."""
    order = np.argsort(p)
    factors = np.count_nonzero(~np.isnan(p)) - np.arange(len(p))
    adjusted = np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * factors).clip(max=1)
    return adjusted


def as_shown(summary: pd.DataFrame, digits: int) -> pd.DataFrame:
    """Round the values and intervals of a summary as a table with this many digits shows them."""
    numbers = summary[["value", "ci_low", "ci_high"]].map(lambda x: float(f"{x:z.{digits}f}"))
    return summary.assign(**numbers)


def overlapping(summary: pd.DataFrame, row: pd.Series) -> pd.DataFrame:
    """Return the rows of a summary whose intervals overlap the interval of `row`.

    A row without an interval overlaps nothing.
    """
    return summary[(summary["ci_high"] >= row["ci_low"]) & (summary["ci_low"] <= row["ci_high"])]


def by_agent(seeds: Array, metrics: Mapping[str, Array], *axes: Axis) -> pd.DataFrame:
    """Return a table of the agents' own values, with a column for each metric.

    It has a row for each agent at each combination of the axes' labels.
    """
    names = labels(axes)
    frame = names.loc[names.index.repeat(len(seeds))].reset_index(drop=True)
    return frame.assign(
        agent_number=np.tile(np.arange(len(seeds)), len(names)),
        agent_seed=np.tile(seeds, len(names)),
        **{name: values.reshape(len(seeds), -1).T.ravel() for name, values in metrics.items()},
    )


def tables(seeds: Array, metrics: Mapping[str, Array], *axes: Axis) -> dict[str, pd.DataFrame]:
    """Turn arrays of metrics, each with a row for each agent, into two tables by name.

    `summary` has the means over agents with their 95% intervals, and `agents` has each agent's own
    values.
    """
    return {"summary": summarise_all(metrics, *axes), "agents": by_agent(seeds, metrics, *axes)}


def with_interval(frame: pd.DataFrame, digits: int = 1) -> pd.Series:
    """Format each row of a summary as its value and half its interval, as in "266.3 ± 4.9"."""
    half_widths = (frame["ci_high"] - frame["ci_low"]) / 2
    cells = [
        f"{value:z.{digits}f}" + (f" ± {half:.{digits}f}" if half > _ROUNDING else "")
        for value, half in zip(frame["value"], half_widths, strict=True)
    ]
    return pd.Series(cells, frame.index)


def with_bounds(frame: pd.DataFrame, digits: int = 1) -> pd.Series:
    """Format each row of a summary as its value and both ends, as in "0.93 [0.90, 0.95]".

    This suits intervals that may be lopsided.
    """
    cells = [
        f"{value:z.{digits}f}" + (f" [{low:z.{digits}f}, {high:z.{digits}f}]" if high > low else "")
        for value, low, high in frame[["value", "ci_low", "ci_high"]].itertuples(index=False)
    ]
    return pd.Series(cells, frame.index)


def spread(frame: pd.DataFrame, rows: list[str], column: str, digits: int = 1) -> pd.DataFrame:
    """Pivot a summary into a table for people to read, with a column for each value of `column`.

    Its cells are those of the column `cell` if it has one, and otherwise values with intervals.
    """
    cells = frame if "cell" in frame else frame.assign(cell=with_interval(frame, digits))
    wide = cells.pivot_table("cell", rows, column, aggfunc="first", sort=False).fillna("")
    return wide[list(frame[column].unique())].rename_axis(columns=None).reset_index()
