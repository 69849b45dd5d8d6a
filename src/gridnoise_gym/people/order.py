"""Sorting people's rows, and refusing ambiguous subject names and repeated trial numbers."""

import unicodedata
from collections.abc import Callable

import numpy as np
import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.people.cells import label_of, plain, without_stray_marks
from gridnoise_gym.people.reading import (
    LINE,
    OTHER,
    PLACE,
    SKIPPED,
    Reader,
    other_columns,
    quoted,
    refuse,
    some_names,
)

ROW = "_row"  # the column with each row's position before the rows were put in order
TOTALS = ("total", "totals", "grandtotal", "sum", "mean", "average")


def _without_case(name: str) -> str:
    """Return a group's name without accidental differences, such as letter case or quotes.

    Signs are kept, so "A+" still differs from "A-".
    """
    visible = "".join(each for each in name if unicodedata.category(each)[0] != "C")
    return label_of(unicodedata.normalize("NFKC", visible).strip("*_'\"`").rstrip(".,;:"))


def refuse_two_spellings(
    frame: pd.DataFrame, role: str, essence: Callable[[str], str] = _without_case
) -> None:
    """Raise an error if the column `role` has two names that may be spellings of one name.

    Two names count as such if `essence` gives the same text for both.
    """
    spellings: dict[str, str] = {}
    for name in frame[role].dropna().unique():
        if (first := spellings.setdefault(essence(name), name)) != name:
            problem = (
                f"It differs from {checks.shown(first)} only in letter case or by a stray mark. "
                "Spell them alike, or further apart."
            )
            refuse(frame, frame[role] == name, role, problem)


def in_order(
    frame: pd.DataFrame, series: list[str], time: str, reader: Reader, advice: str = ""
) -> pd.DataFrame:
    """Sort people's rows by the `series` columns and then by the trial number in `time`.

    Raise an error if a number is not whole or occurs twice in a series, or if a subject's name is
    ambiguous. Exact copies of a row are dropped instead, if the user has asked for that.
    """
    for name in frame["subject"].unique():
        if plain(name) in TOTALS and (is_own := frame["subject"] == name).sum() == 1:
            refuse(frame, is_own, "subject", "That looks like a row of totals. Remove it.")
    refuse_two_spellings(frame, "subject", without_stray_marks)
    refuse(frame, frame[time] % 1 != 0, time, "It must be a whole number.")
    keys = [pd.factorize(frame[name], sort=True)[0].astype(np.int32) for name in [*series, time]]
    order = np.lexsort(keys[::-1])
    repeated = np.zeros(len(frame), bool)
    repeated[order[1:]] = np.all([np.diff(key[order]) == 0 for key in keys], axis=0)
    if repeated.any():
        is_copy = frame.drop(columns=[PLACE, LINE, SKIPPED], errors="ignore").duplicated()
        problem = "This person has had that one already, so several people may share one name."
        if (conflicts := repeated & ~is_copy).any():
            cure = _how_to_tell_apart(frame[~is_copy], [*series, time])
            refuse(frame, conflicts, time, f"{problem} {cure} {advice}".strip())
        copies = f"{repeated.sum():,} in all, of {some_names(frame['subject'][repeated].unique())}"
        if reader.copies != "drop":
            problem = f"This row is an exact copy. Leave out such rows ({copies}): --copies drop."
            refuse(frame, repeated, time, problem)
        reader.cautions.append(f"Exact copies of numbered rows were left out: {copies}.")
        reader.rows["copies"] += int(repeated.sum())
        order = order[~repeated[order]]
    ordered = frame.take(order).reset_index(drop=True)
    ordered[ROW] = order.astype(np.int32)
    return ordered


def _how_to_tell_apart(frame: pd.DataFrame, keys: list[str]) -> str:
    """Return advice for data in which several people seem to share one subject name."""
    for key in other_columns(frame):
        if frame[key].nunique() * 3 < len(frame) and not frame.duplicated([*keys, key]).any():
            name = key.removeprefix(OTHER)
            option = quoted("subject", name)
            return f"{name!r} tells them apart. If it names people, give --column {option}."
    return "Give each person and session a subject name of its own."
