"""The text that commands read and print."""

from typing import TYPE_CHECKING, Any

from rich.console import Console
from rich.table import Table

from gridnoise_gym.core import checks

if TYPE_CHECKING:
    from pandas import DataFrame


def plain_console(stderr: bool = False) -> Console:
    """Return a Rich console that prints users' text as it is, without reading it as markup."""
    return Console(stderr=stderr, markup=False, highlight=False, emoji=False)


def print_table(frame: "DataFrame") -> None:
    """Print a data frame as aligned columns, without cutting any cell short."""
    table = Table(box=None, pad_edge=False, header_style="bold")
    for name in frame.columns:
        table.add_column(str(name), justify="right")
    for row in frame.itertuples(index=False):
        table.add_row(*(f"{cell + 0:g}" if isinstance(cell, float) else str(cell) for cell in row))
    console = plain_console()
    console.width = 1000  # a long line may wrap in the terminal, but no number is cut
    console.print(table)


def given(**options: Any) -> dict[str, Any]:
    """Return the options that the user gave, which are those that are not None."""
    return {name: value for name, value in options.items() if value is not None}


def named_texts(option: str, pairs: list[str] | None) -> dict[str, str]:
    """Parse the `NAME=VALUE` pairs of a repeated command-line option into a dict."""
    texts = {}
    for pair in pairs or []:
        name, equals, value = pair.partition("=")
        if not equals or name in texts:
            raise checks.GridnoiseError(
                f"{option} takes NAME=VALUE, once for each name; not {pair!r}."
            )
        texts[name] = value
    return texts
