"""The commands `gridnoise analyze two-stage` and `gridnoise analyze two-stage-loca`."""

from pathlib import Path
from typing import Annotated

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
from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.core.files import new_folder

Texts = list[str] | None


def _codes(pairs: Texts) -> dict[str, dict[str, str]]:
    """Parse the `--code ROLE:OLD=NEW` options into a mapping of old to new codes for each role."""
    codes: dict[str, dict[str, str]] = {}
    for name, value in named_texts("--code", pairs).items():
        role, colon, old = name.partition(":")
        if not colon:
            raise GridnoiseError(f"--code takes ROLE:OLD=NEW, as in reward:coin=1; not {name!r}.")
        codes.setdefault(role, {})[old] = value
    return codes


@app.command("two-stage")
def two_stage(
    files: Files,
    column: Columns = None,
    out: Out = None,
    fit: Annotated[bool, typer.Option(help="Fit a model to each person.")] = True,
    p_common: Annotated[
        float | None, typer.Option(help="The common transition's probability; 0.7 by default.")
    ] = None,
    coded_from: Annotated[int | None, typer.Option(help="The lowest code of a choice.")] = None,
    keep: Keep = None,
    drop: Drop = None,
    code: Annotated[Texts, typer.Option(help="What a value stands for, as ROLE:OLD=NEW.")] = None,
    derive: Annotated[
        Texts, typer.Option(help="Work out trial, choice1, state or common from the rest.")
    ] = None,
    regression: Annotated[bool, typer.Option(help="Regress staying on the trial before.")] = False,
    group: Annotated[str | None, typer.Option(help="The column of people's groups.")] = None,
    covariate: Annotated[Texts, typer.Option(help="A column with a number a person.")] = None,
    model: Annotated[
        Texts,
        typer.Option(
            help="hybrid, model_free, model_based or separate_weights, or such as "
            "hybrid:alpha2=alpha1,eligibility=1. Several are compared."
        ),
    ] = None,
    method: Annotated[str | None, typer.Option(help="ml (default), map or hierarchical.")] = None,
    prior: Annotated[Texts, typer.Option(help="A prior, such as w=beta(2,2).")] = None,
    recovery: Annotated[int, typer.Option(help="Groups to simulate and fit again.")] = 0,
    recovery_trials: Annotated[int | None, typer.Option(help="Their number of trials.")] = None,
    write_trials: Annotated[
        bool, typer.Option(help="Write trials.csv: the valid trials, with your other columns.")
    ] = False,
    seed: Annotated[int, typer.Option(help="The seed of simulations and draws.")] = 0,
    workers: Annotated[int | None, typer.Option(help="Threads; one a core by default.")] = None,
    effects_on: Annotated[
        Texts, typer.Option(help="A parameter, such as w, that the group and covariates may move.")
    ] = None,
    draws: Annotated[int | None, typer.Option(help="The fewest for --effects-on.")] = None,
    people: Annotated[
        Path | None, typer.Option(help="A file with each person's group or covariates.")
    ] = None,
    header: Header = None,
    copies: Copies = "refuse",
) -> None:
    """Compute people's stay probabilities, and fit model-free and model-based learners to them."""
    from gridnoise_gym.suites.two_stage import people_report
    from gridnoise_gym.suites.two_stage.analysis import analyze_two_stage

    folder = new_folder(out, "two-stage-analysis")
    found = analyze_two_stage(
        files,
        named_texts("--column", column),
        fit=fit,
        p_common=p_common,
        coded_from=coded_from,
        **filters(keep, drop),
        codes=_codes(code),
        derive=derive or (),
        regression=regression,
        group=group,
        covariates=covariate or (),
        models=model or None,
        method=method,
        priors=named_texts("--prior", prior),
        recovery=recovery,
        recovery_trials=recovery_trials,
        seed=seed,
        workers=workers,
        effects_on=[name.strip() for each in effects_on or () for name in each.split(",")],
        draws=draws,
        people=people,
        header=header or (),
        copies=copies,
    )
    without = [] if write_trials else ["trials"]
    with saved(people_report.write_people(found, folder), found, without):
        print(people_report.finding(found), end="\n\n")
        print_table(found.pooled.round(3))
        for name, (title, table) in people_report.tables(found).items():
            show(title, table, name)


@app.command("two-stage-loca")
def two_stage_loca(
    files: Files, column: Columns = None, out: Out = None, copies: Copies = "refuse"
) -> None:
    """Compute the reward and the share of better first choices, at each visit of each phase."""
    from gridnoise_gym.suites.two_stage.report import write_visits
    from gridnoise_gym.suites.two_stage.visits import analyze_two_stage_loca, ends_of_phases

    folder = new_folder(out, "two-stage-loca-analysis")
    found = analyze_two_stage_loca(files, named_texts("--column", column), copies=copies)
    with saved(write_visits(found, folder), found):
        print_table(ends_of_phases(found.summary))
