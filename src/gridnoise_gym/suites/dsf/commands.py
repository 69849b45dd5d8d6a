"""The command `gridnoise analyze dsf`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from gridnoise_gym.cli.analyze import (
    Columns,
    Copies,
    Drop,
    Files,
    Header,
    Keep,
    app,
    filters,
    saved,
    show,
)
from gridnoise_gym.cli.options import Out
from gridnoise_gym.cli.text import named_texts, print_table
from gridnoise_gym.core.files import new_folder


def _delay(texts: list[str] | None) -> Any:
    """Parse the `--delay` options into one number of steps, or a number for each condition."""
    if texts and len(texts) == 1 and texts[0].isdecimal():
        return int(texts[0])
    named = named_texts("--delay", texts)
    return {name: int(steps) if steps.isdecimal() else steps for name, steps in named.items()}


@app.command()
def dsf(
    files: Files,
    column: Columns = None,
    out: Out = None,
    keep: Keep = None,
    drop: Drop = None,
    delay: Annotated[
        list[str] | None, typer.Option(help="How late flows act: STEPS, or CONDITION=STEPS.")
    ] = None,
    agent: Annotated[
        list[str] | None, typer.Option(help="An agent of your own to score, as module:Name.")
    ] = None,
    header: Header = None,
    copies: Copies = "refuse",
) -> None:
    """Score people under the three reward functions, and compare each agent's play with theirs."""
    from gridnoise_gym.core.own_code import make_importable
    from gridnoise_gym.suites.dsf.analysis import analyze_dsf
    from gridnoise_gym.suites.dsf.report import finding, write_people

    folder = new_folder(out, "dsf-analysis")
    for path in agent or []:
        make_importable(path, Path.cwd())
    found = analyze_dsf(
        files,
        named_texts("--column", column),
        **filters(keep, drop),
        delay=_delay(delay),
        agents={path: path for path in agent or []},
        header=header or (),
        copies=copies,
    )
    with saved(write_people(found, folder), found):
        print(finding(found), end="\n\n")
        print_table(found.summary.round(3))
        show("Each agent against the median distance from the goal", found.agreement, "agreement")
        show("Rows that do not add up; faults.csv lists them all", found.faulty_people(), "people")
