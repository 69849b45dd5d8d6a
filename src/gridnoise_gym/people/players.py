"""Averaging people's results so that each person counts once, however much they played."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import pandas as pd

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.noise import COLUMNS, columns_of, completed, level_columns
from gridnoise_gym.people.cells import plain
from gridnoise_gym.people.order import in_order
from gridnoise_gym.people.reading import (
    SCRIPTED,
    Reader,
    Schema,
    other_columns,
    player_word,
    refuse,
)
from gridnoise_gym.people.repeats import copies_in, whole_people
from gridnoise_gym.people.sources import Data
from gridnoise_gym.report.statistics import mean_with_interval

# These are the roles of the columns that all files of a study's export have.
ROLES = {"subject": ("subject", "subjid", "participant"), "env": ("env",)} | {
    column: (plain(column),) for column in COLUMNS.values()
}
_GAMES_SCHEMA = Schema(
    ROLES | {"game": ("game",), "stage": ("stage",), "return": ("return", "score")},
    required=("game", "return"),
    texts=("subject", "env", "stage"),
)
_ENOUGH_GAMES = 8  # fewer returns may well agree by chance


@dataclass(frozen=True)
class PlayersAnalysis:
    """The means that an analysis of a study's exported file found.

    Attributes:
        summary: For each condition and `metric`: the mean `value` of `n` people, and its 95%
            Student interval. `player` is "people" or "scripted players".
        people: Each subject's own mean `value`, and the `count` of values behind it.
        rows: How many rows of the input were used, and how many were left out for each reason.
        cautions: Which copies were left out.
    """

    summary: pd.DataFrame
    people: pd.DataFrame
    rows: dict[str, int]
    cautions: tuple[str, ...]


def case_of(frame: pd.DataFrame) -> list[str]:
    """Return the names of the columns that say which env and noise level a row belongs to."""
    return ["env", *columns_of(frame)]


def joined(frames: Sequence[pd.DataFrame]) -> pd.DataFrame:
    """Concatenate data frames that may have different noise columns.

    Where a frame lacks one of those columns, its rows get the value that means no noise.
    """
    names = [name for name, column in COLUMNS.items() if any(column in each for each in frames)]
    (clean,) = level_columns([completed({}, names)])
    parts = [
        each.assign(**{key: clean[key] for key in clean if key not in each}) for each in frames
    ]
    return pd.concat(parts, ignore_index=True)


def read_cases(data: Data, reader: Reader) -> pd.DataFrame:
    """Read a study's files into one frame, with each row's env, noise level and kind of player.

    A file without noise columns counts as played without noise.
    """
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
    """Average each column in `metrics` within each subject, and then over the subjects."""
    keys = [*case_of(frame), "player", *conditions, "metric"]
    values = frame.melt([*keys[:-1], "subject"], metrics, "metric").dropna(subset="value")
    people = values.groupby([*keys, "subject"], as_index=False).agg(
        value=("value", "mean"), count=("value", "size")
    )
    summary = mean_with_interval(people.groupby(keys)["value"]).reset_index()
    return PlayersAnalysis(summary, people, dict(+reader.rows), tuple(reader.cautions))


def analyze_games(
    data: Data, columns: Mapping[str, str] | None = None, *, copies: str = "refuse"
) -> PlayersAnalysis:
    """Average the returns of people's games, for each env and noise level.

    Practice games and games that were not finished are left out.

    Args:
        data: A data frame or a path, or a list of them, with a row for each game.
        columns: For each role whose column has an unusual name, that name.
        copies: What to do with rows that occur twice: "refuse", "drop" or "keep".
    """
    reader = Reader(_GAMES_SCHEMA, columns, copies=copies)
    rows = reader.rows
    rows.update({"used": 0, "of practice": 0, "of unfinished games": 0})
    games = read_cases(data, reader)
    games = in_order(games, [*case_of(games), "subject"], "game", reader)
    games["stage"] = games["stage"].fillna("main").str.casefold() if "stage" in games else "main"
    refuse(games, ~games["stage"].isin(["main", "practice"]), "stage", "Use main or practice.")
    main = games[games["stage"] == "main"]
    used = main.dropna(subset="return")
    if used.empty:
        raise GridnoiseError("The data have no finished game beyond the practice.")
    rows["of practice"], rows["of unfinished games"] = len(games) - len(main), len(main) - len(used)
    search = functools.partial(whole_people, least=_ENOUGH_GAMES)
    used = used.drop(copies_in(used, ["return", *other_columns(used)], [search], reader))
    rows["used"] = len(used)
    return over_players(used, [], ["return"], reader)
