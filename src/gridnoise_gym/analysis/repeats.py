"""Cautions about data that occur more than once, although no number of a row repeats."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from gridnoise_gym.analysis.reading import LINE, PLACE, other_columns, some_names
from gridnoise_gym.kernels.jit import Array

LONG_RUN = 20  # rows: so many do not agree by chance
_ALIKE = 0.35  # how often the trials of two people who always press the same keys may agree
_FALSE_ALARMS = 1e-3  # the share of data sets of such people that would get a caution
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # a large odd number, to hash a window of rows
_SHOWN = 5


def _kinds(frame: pd.DataFrame, columns: Sequence[str]) -> Array:
    """Return a number for each row, which is equal for rows that agree in these columns."""
    return np.asarray(pd.util.hash_pandas_object(frame[list(columns)], index=False))


def copied_people(
    frame: pd.DataFrame, columns: Sequence[str], what: str, least: int = LONG_RUN
) -> tuple[list[str], list[str]]:
    """Return a caution about subjects whose rows are all another's, and those but the first.

    A subject needs `least` rows, of at least three kinds, for that to be more than chance.
    """
    kinds = _kinds(frame, columns)
    rows = {name: kinds[own] for name, own in frame.groupby("subject").indices.items()}
    runs = pd.Series(
        {name: own.tobytes() for name, own in rows.items() if len(own) >= least and _varies(own)},
        dtype=object,
    )
    copies = runs.index[runs.duplicated(keep=False)]
    cautions = [f"These have exactly another's {what}: {some_names(copies)}."]
    return cautions if len(copies) else [], list(runs.index[runs.duplicated()])


def _varies(kinds: Array) -> bool:
    return len(np.unique(kinds)) > 2


def repeated_trials(trials: pd.DataFrame, columns: Sequence[str]) -> list[str]:
    """Return cautions about people, stretches and single rows that occur twice.

    The trials are in order, and `columns` hold the choices and their chance outcomes.
    """
    cautions, copies = copied_people(trials, columns, "trials")
    if copies:
        trials = trials[~trials["subject"].isin(copies)]
    kinds, person = _kinds(trials, columns), pd.factorize(trials["subject"])[0]
    found, is_told = _stretches(trials, kinds, person)
    found += _single_rows(trials, kinds, is_told)
    if found:
        more = f"; and {len(found) - _SHOWN:,} more" * (len(found) > _SHOWN)
        cautions.append(
            f"Rows seem to occur twice, and were counted twice: {'; '.join(found[:_SHOWN])}{more}. "
            "Remove any copy."
        )
    if doubled := _with_every_row_repeated(kinds, person):
        names = some_names(trials["subject"].unique()[doubled])
        cautions.append(f"Every row occurs several times in a row for {names}. Remove the copies.")
    return cautions


def _lines(rows: pd.DataFrame) -> str:
    first, last = rows[LINE].iloc[[0, -1]]
    return f"{rows[PLACE].iloc[0]} {first}" + f" to {last}" * (len(rows) > 1)


def _stretches(trials: pd.DataFrame, kinds: Array, person: Array) -> tuple[list[str], Array]:
    """Describe and mark the stretches that equal an earlier one for longer than chance allows."""
    is_copy, found = np.zeros(len(kinds), bool), []
    length = math.ceil(math.log(_FALSE_ALARMS / max(len(kinds), 1) ** 2) / math.log(_ALIKE))
    windows = np.zeros(max(len(kinds) - length + 1, 0), np.uint64)
    for k in range(length):
        windows *= _MIXER
        windows += kinds[k : k + len(windows)]
    # A window that spans two people or two tables gets a number of its own.
    table = pd.factorize(trials[PLACE])[0]
    part = np.cumsum((np.diff(person, prepend=0) != 0) | (np.diff(table, prepend=0) != 0))
    spanning = np.flatnonzero(part[length - 1 :] != part[: len(windows)])
    windows[spanning] = spanning
    if np.diff(np.sort(windows)).all():  # as in most data; the search below costs much more
        return [], is_copy
    _, firsts, inverse = np.unique(windows, return_index=True, return_inverse=True)
    lag = np.arange(len(windows)) - firsts[inverse]
    starts = np.flatnonzero(lag >= length)  # a pattern that overlaps itself is a habit
    for run in np.split(starts, np.flatnonzero(np.diff(starts) > 1) + 1) if len(starts) else ():
        start, end, back = run[0], run[-1] + length, lag[run[0]]
        if _varies(kinds[start:end]):
            is_copy[start:end] = True
            original = trials.iloc[start - back : min(end - back, start)]
            found.append(f"{_lines(trials.iloc[start:end])} repeats {_lines(original)}")
    return found, is_copy


def _single_rows(trials: pd.DataFrame, kinds: Array, is_told: Array) -> list[str]:
    """Describe whole rows that a person has twice, if a column such as a clock shows it.

    That column repeats a value in no other row. Rows that are `is_told` are left aside.
    """
    others = [name for name in other_columns(trials) if trials[name].nunique() >= LONG_RUN]
    if not others:
        return []
    rows = _kinds(trials, ["subject", *other_columns(trials)]) + kinds
    is_copy = pd.Series(rows).duplicated().to_numpy()
    places = np.flatnonzero(is_copy & ~is_told)
    if not len(places) or not any(
        (trials.duplicated(["subject", name]) == is_copy).all() for name in others
    ):
        return []
    _, firsts, inverse = np.unique(rows, return_index=True, return_inverse=True)
    return [
        f"{_lines(trials.iloc[run])} repeats {_lines(trials.iloc[firsts[inverse[run]]])}"
        for run in np.split(places, np.flatnonzero(np.diff(places) > 1) + 1)
    ]


def _with_every_row_repeated(kinds: Array, person: Array) -> list[int]:
    """Return the people whose runs of equal rows all have lengths with a common factor."""
    begins = np.flatnonzero(np.append(True, (np.diff(kinds) != 0) | (np.diff(person) != 0)))
    firsts = np.flatnonzero(np.diff(person[begins], prepend=-1))
    factors = np.gcd.reduceat(np.diff(begins, append=len(kinds)), firsts)
    counts = np.diff(firsts, append=len(begins))
    return list(np.flatnonzero((factors > 1) & (counts >= LONG_RUN // 2)))
