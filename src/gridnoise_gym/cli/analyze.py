"""`gridnoise analyze`: people's data. Suites add their own analyses to `app`."""

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import Annotated, Any

import typer

from gridnoise_gym.cli.options import Out
from gridnoise_gym.cli.text import named_texts, print_table
from gridnoise_gym.core.files import new_folder, write_csv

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
    """`--keep` and `--drop` as the arguments of an analysis."""
    result: dict[str, dict[str, list[str]]] = {"keep": {}, "drop": {}}
    for option, pairs in {"keep": keep, "drop": drop}.items():
        for pair in pairs or []:
            ((name, values),) = named_texts(f"--{option}", [pair]).items()
            result[option].setdefault(name, []).extend(values.split(","))
    return result


def show(title: str, frame: Any, file: str) -> None:
    """Print a table if there is one; or, if it is long, where to find it."""
    if frame is None or frame.empty:
        return
    if len(frame) > _PRINTED_ROWS:
        print(f"\n{title}: {len(frame):,} rows, in {file}.csv.")
    else:
        print(f"\n{title}:")
        print_table(frame.round(3).astype(object).fillna(""))


@contextlib.contextmanager
def saved(report: Path, found: Any, without: Collection[str] = ()) -> Iterator[None]:
    """Write the tables of `found` beside the report, except those that `without` names.

    That comes before the block prints, which a closed pipe would end. After the block, say where
    every row went.
    """
    from pandas import DataFrame

    from gridnoise_gym.people.reading import describe_rows

    for name, value in vars(found).items():
        if isinstance(value, DataFrame) and name not in without:
            write_csv(report.with_name(f"{name}.csv"), value)
    yield
    cautions = [f"Caution: {each}" for each in getattr(found, "cautions", ())]
    lines = *getattr(found, "notes", ()), describe_rows(found.rows), *cautions, f"Report: {report}"
    print("", *lines, sep="\n")


@app.command()
def games(files: Files, column: Columns = None, out: Out = None, copies: Copies = "refuse") -> None:
    """The mean return of a game, for each env and noise level of a study's games.csv."""
    from gridnoise_gym.people.players import analyze_games
    from gridnoise_gym.people.report import headline, write_returns

    folder = new_folder(out, "games-analysis")
    found = analyze_games(files, named_texts("--column", column), copies=copies)
    with saved(write_returns(found, folder), found):
        print_table(headline(found.summary))
