"""The parts that reports on people's data share."""

from collections.abc import Mapping, Sequence

import pandas as pd

from gridnoise_gym.people.reading import describe_rows
from gridnoise_gym.report.page import Page

_MOST_ROWS = 200


def add_cautions(page: Page, cautions: Sequence[str]) -> None:
    """Say what may be wrong."""
    for caution in cautions:
        page.paragraph(f"Caution: {caution}")


def add_table(page: Page, frame: pd.DataFrame, file: str) -> None:
    """Add a table, or the top of a long one and the name of its CSV file."""
    page.table(frame.head(_MOST_ROWS).round(3))
    if len(frame) > _MOST_ROWS:
        page.paragraph(f"These are {_MOST_ROWS} of {len(frame):,} rows. See {file}.csv.")


def add_reading(page: Page, notes: Sequence[str], rows: Mapping[str, int]) -> None:
    """Say how the files were read, and where every row went."""
    page.heading("How the data were read")
    page.paragraph(" ".join(notes))
    page.paragraph(describe_rows(rows))
