"""The sections that reports on people's data share, and the report of their returns."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from gridnoise_gym.noise import by_level, columns_of, level_name
from gridnoise_gym.people.players import PlayersAnalysis, case_of
from gridnoise_gym.people.reading import describe_rows
from gridnoise_gym.report import plots, statistics, wording
from gridnoise_gym.report.page import Page

_MOST_ROWS = 200
METHOD = (
    "Each participant counts once, with the mean of their finished games after the practice. "
    "Bands and ± are 95% intervals over participants or agents; one alone has no interval."
)


def add_cautions(page: Page, cautions: Sequence[str]) -> None:
    """Add a paragraph to a report for each caution about the data."""
    for caution in cautions:
        page.paragraph(f"Caution: {caution}")


def add_table(page: Page, frame: pd.DataFrame, file: str) -> None:
    """Add a table to a report. A long table is cut short, with a pointer to its CSV file."""
    page.table(frame.head(_MOST_ROWS).round(3))
    if len(frame) > _MOST_ROWS:
        page.paragraph(f"These are {_MOST_ROWS} of {len(frame):,} rows. See {file}.csv.")


def add_reading(page: Page, notes: Sequence[str], rows: Mapping[str, int]) -> None:
    """Add the section of a report that says how the files were read and which rows were used."""
    page.heading("How the data were read")
    page.paragraph(" ".join(notes))
    page.paragraph(describe_rows(rows))


def write_returns(found: PlayersAnalysis, folder: Path) -> Path:
    """Write the report of `gridnoise analyze games` into a folder, and return its path."""
    with Page(folder, "Returns by noise level") as page:
        add_cautions(page, found.cautions)
        page.paragraph(f"{describe_rows(found.rows)} {METHOD}")
        add_returns(page, found.summary)
    return page.path


def headline(summary: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the mean returns, with a row for each env and level and a column for each kind of
    player.
    """
    cells = statistics.with_interval(summary) + " (n=" + summary["n"].astype(str) + ")"
    wide = summary.assign(cell=cells).pivot(index=case_of(summary), columns="player", values="cell")
    return wide[summary["player"].unique()].fillna("").rename_axis(columns=None).reset_index()


def add_returns(page: Page, summary: pd.DataFrame) -> None:
    """Add the players' mean returns to a report, with a figure and a table for each env."""
    levels = by_level(summary[summary["env"] == summary["env"].iloc[0]])
    ends = [levels[0], levels[-1]] if len(levels) > 1 else levels
    parts = (f"{wording.ranking(rows, 'player')} ({level_name(level)})" for level, rows in ends)
    page.finding(f"The mean return in {summary['env'].iloc[0]} is {'; and '.join(parts)}.")
    page.paragraph(wording.about_noise(level for level, _ in by_level(summary)))
    if len(summary.groupby(columns_of(summary))) == 1:  # one level makes no curve
        page.heading("The mean return of a game")
        page.table(headline(summary))
        return
    for number, (env, rows) in enumerate(summary.groupby("env", sort=False), 1):
        page.heading(env)
        figure, all_axes = plots.against_noise(rows, "player", "mean return")
        # A single kind of player gets a legend too, so that a script is not taken for people.
        if not figure.legends:
            plots.legend(figure)
        # The interval of two or three people is so wide that it would flatten every curve.
        low, high = rows["value"].min(), rows["value"].max()
        if margin := (high - low) / 2:
            bottom, top = all_axes[0].get_ylim()
            all_axes[0].set_ylim(max(bottom, low - margin), min(top, high + margin))
        caption = "The mean return of a game. Wide bands may run off the figure; see the table."
        page.figure(f"env{number}-return-by-noise", figure, caption)
        page.table(headline(rows).drop(columns="env"))
