"""The text that commands read and print."""

from typing import Any

from rich.console import Console
from rich.table import Table

from gridnoise_gym.core import checks


def plain_console(stderr: bool = False) -> Console:
    """A console on which users' text stays text."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def print_table(frame: Any) -> None:
    """Print a data frame."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for name in frame.columns:
        table.add_column(str(name), justify="right")
    for row in frame.itertuples(index=False):
        table.add_row(*(f"{cell + 0:g}" if isinstance(cell, float) else str(cell) for cell in row))
    console = plain_console()
    console.width = 1000  # a long line may wrap in the terminal, but no number is cut
    console.print(table)


def given(**options: Any) -> dict[str, Any]:
    """The options that the user gave."""
    return {name: value for name, value in options.items() if value is not None}


def named_texts(option: str, pairs: list[str] | None) -> dict[str, str]:
    """The `NAME=VALUE` pairs of a repeated option."""
    texts = {}
    for pair in pairs or []:
        name, equals, value = pair.partition("=")
        if not equals or name in texts:
            raise checks.GridnoiseError(
                f"{option} takes NAME=VALUE, once for each name; not {pair!r}."
            )
        texts[name] = value
    return texts
