"""Means over people, in which each person counts once however much they played."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import pandas as pd

from gridnoise_gym.noise import COLUMNS, columns_of, completed, level_columns
from gridnoise_gym.people.cells import plain
from gridnoise_gym.people.reading import SCRIPTED, Reader, player_word, refuse
from gridnoise_gym.report.statistics import mean_with_interval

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
        cautions: Which copies were left out.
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


def read_cases(data: Any, reader: Reader) -> pd.DataFrame:
    """The rows of all files, each with its `player`, env and level. No level means clean."""
    with reader.listing_columns():
        parts = [table.frame for table in reader.tables(data)]
    frame = joined([part.assign(env=part.get("env", "own")) for part in parts])
    for role in ("subject", *case_of(frame)):
        refuse(frame, frame[role].isna() | (frame[role] == ""), role, "Every row needs one.")
    return frame.assign(player=frame["subject"].str.startswith(SCRIPTED).map(player_word))


def over_players(
    frame: pd.DataFrame,
    conditions: Sequence[str],
    metrics: Sequence[str],
    reader: Reader,
) -> PlayersAnalysis:
    """Average each of `metrics` within each subject, and then over the subjects."""
    keys = [*case_of(frame), "player", *conditions, "metric"]
    values = frame.melt([*keys[:-1], "subject"], metrics, "metric").dropna(subset="value")
    people = values.groupby([*keys, "subject"], as_index=False).agg(
        value=("value", "mean"), count=("value", "size")
    )
    summary = mean_with_interval(people.groupby(keys)["value"]).reset_index()
    return PlayersAnalysis(summary, people, dict(+reader.rows), tuple(reader.cautions))
