"""Means over people, in which each person counts once however much they played."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gridnoise_gym.analysis.cells import plain
from gridnoise_gym.analysis.reading import SCRIPTED, Reader, Schema, player_word, refuse
from gridnoise_gym.analysis.statistics import mean_with_interval
from gridnoise_gym.levels import COLUMNS, columns_of, completed, level_columns

# The roles that the files of a study share.
ROLES = {"subject": ("subject", "subjid", "participant"), "env": ("env",)} | {
    column: (plain(column),) for column in COLUMNS.values()
}


@dataclass(frozen=True)
class PlayersAnalysis:
    """What an analysis of a study's file found.

    Attributes:
        summary: For each condition and `metric`: the mean `value` of `n` people, and its 95%
            Student interval. `player` is "people" or "scripted players".
        people: Each subject's own mean `value`, and the `count` of values behind it.
        rows: Where every row of the input went.
        cautions: What may be wrong with the data.
    """

    summary: pd.DataFrame
    people: pd.DataFrame
    rows: dict[str, int]
    cautions: tuple[str, ...]


def case_of(frame: pd.DataFrame) -> list[str]:
    """The columns that name a row's env and level."""
    return ["env", *columns_of(frame)]


def joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Frames one below the other. One that lacks a level's column gets its clean value."""
    names = [name for name, column in COLUMNS.items() if any(column in each for each in frames)]
    (clean,) = level_columns([completed({}, names)])
    parts = [
        each.assign(**{key: clean[key] for key in clean if key not in each}) for each in frames
    ]
    return pd.concat(parts, ignore_index=True)


def read_cases(
    data: Any, schema: Schema, columns: Mapping[str, str] | None, rows: Counter[str]
) -> pd.DataFrame:
    """The rows of all files, each with its `player`, env and level. No level means clean."""
    reader = Reader(schema, columns)
    with reader.listing_columns():
        parts = [table.frame for table in reader.tables(data)]
    rows.update(reader.rows)
    frame = joined([part.assign(env=part.get("env", "own")) for part in parts])
    for role in ("subject", *case_of(frame)):
        refuse(frame, frame[role].isna() | (frame[role] == ""), role, "Every row needs one.")
    return frame.assign(player=frame["subject"].str.startswith(SCRIPTED).map(player_word))


def over_players(
    frame: pd.DataFrame,
    conditions: Sequence[str],
    metrics: Sequence[str],
    rows: Mapping[str, int],
    cautions: Sequence[str],
) -> PlayersAnalysis:
    """Average each of `metrics` within each subject, and then over the subjects."""
    keys = [*case_of(frame), "player", *conditions, "metric"]
    values = frame.melt([*keys[:-1], "subject"], metrics, "metric").dropna(subset="value")
    people = values.groupby([*keys, "subject"], as_index=False).agg(
        value=("value", "mean"), count=("value", "size")
    )
    summary = mean_with_interval(people.groupby(keys)["value"]).reset_index()
    counted = {what: count for what, count in rows.items() if count}
    return PlayersAnalysis(summary, people, counted, tuple(cautions))
