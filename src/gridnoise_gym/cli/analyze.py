"""`gridnoise analyze`, which analyses people's data. Suites add their own analyses to `app`."""

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from gridnoise_gym.cli.options import Out
from gridnoise_gym.cli.text import named_texts, print_table
from gridnoise_gym.core.files import new_folder, write_csv

if TYPE_CHECKING:
    from pandas import DataFrame

app = typer.Typer(no_args_is_help=True, help="Analyse files of people's choices.")

Files = Annotated[
    list[Path], typer.Argument(help="Text tables, workbooks, MATLAB files or folders.")
]
Columns = Annotated[list[str] | None, typer.Option(help="A column's name, as ROLE=NAME.")]
Keep = Annotated[list[str] | None, typer.Option(help="Use only rows with COLUMN=VALUE,VALUE.")]
Drop = Annotated[list[str] | None, typer.Option(help="Leave out rows with COLUMN=VALUE,VALUE.")]
Header = Annotated[
    str | None, typer.Option(help="NAME,NAME,... for a MATLAB matrix or a file with no header.")
]
Copies = Annotated[str, typer.Option(help="For rows that occur twice: refuse, drop or keep.")]
_PRINTED_ROWS = 40


def filters(keep: list[str] | None, drop: list[str] | None) -> dict[str, Any]:
    """Turn the options `--keep` and `--drop` into the row filters that an analysis takes."""
    result: dict[str, dict[str, list[str]]] = {"keep": {}, "drop": {}}
    for option, pairs in {"keep": keep, "drop": drop}.items():
        for pair in pairs or []:
            ((name, values),) = named_texts(f"--{option}", [pair]).items()
            result[option].setdefault(name, []).extend(values.split(","))
    return result


def show(title: str, frame: "DataFrame | None", file: str) -> None:
    """Print a table under a title or, if it is long, the name of its file. Skip an empty one."""
    if frame is None or frame.empty:
        return
    if len(frame) > _PRINTED_ROWS:
        print(f"\n{title}: {len(frame):,} rows, in {file}.csv.")
    else:
        print(f"\n{title}:")
        print_table(frame.round(3).astype(object).fillna(""))


@contextlib.contextmanager
def saved(report: Path, found: Any, without: Collection[str] = ()) -> Iterator[None]:
    """Save an analysis's tables before a `with` block, and print its notes after the block.

    Each data frame of `found` becomes a CSV file beside the report, unless `without` names it. They
    are written first because a closed pipe would end the command when the block prints. The notes
    say what became of every row of the input.
    """
    import pandas as pd

    from gridnoise_gym.people.reading import describe_rows

    for name, value in vars(found).items():
        if isinstance(value, pd.DataFrame) and name not in without:
            write_csv(report.with_name(f"{name}.csv"), value)
    yield
    cautions = [f"Caution: {each}" for each in getattr(found, "cautions", ())]
    lines = *getattr(found, "notes", ()), describe_rows(found.rows), *cautions, f"Report: {report}"
    print("", *lines, sep="\n")


@app.command()
def games(files: Files, column: Columns = None, out: Out = None, copies: Copies = "refuse") -> None:
    """Report the mean return of a game, for each env and noise level of a study's games.csv."""
    from gridnoise_gym.people.players import analyze_games
    from gridnoise_gym.people.report import headline, write_returns

    folder = new_folder(out, "games-analysis")
    found = analyze_games(files, named_texts("--column", column), copies=copies)
    with saved(write_returns(found, folder), found):
        print_table(headline(found.summary))
