"""DSF in a study: its table in the export, and its part of the report."""

import numpy as np
import pandas as pd

from gridnoise_gym.analysis.players import case_of
from gridnoise_gym.analysis.reading import player_word
from gridnoise_gym.levels import completed, is_noisy
from gridnoise_gym.report import plots
from gridnoise_gym.report.page import Page
from gridnoise_gym.study.export import Case, cases, one_subject_a_game
from gridnoise_gym.study.records import Records
from gridnoise_gym.suites.dsf.agents import AGENTS
from gridnoise_gym.suites.dsf.analysis import analyze_dsf
from gridnoise_gym.tasks import dsf


def export(records: Records) -> dict[str, pd.DataFrame]:
    """The table that `analyze_dsf` reads, if anyone has finished a game of DSF."""
    parts = _tank_tables(list(cases(records, dsf.DSF)))
    return {"dsf": pd.concat(parts, ignore_index=True)} if parts else {}


def report(page: Page, records: Records) -> None:
    """Set the players beside the baseline agents."""
    if not (tables := export(records)):
        return
    summary = analyze_dsf(tables["dsf"]).summary
    page.heading("The mean reward of a step")
    page.paragraph("The median game, beside the baseline agents of the clean conditions.")
    players = player_word(records.scripted)
    summary = summary.rename(columns={"people": "games", "median": players})
    rows = summary.query("reward_function == 'weighted'").melt("condition", [players, *AGENTS])
    figure, (axes,) = plots.panels(1, 1, (7.5, 3.1))
    bars = rows.assign(ci_high=rows["value"], condition=rows["condition"].str.wrap(14))
    plots.bars(axes, bars, "condition", "variable", plots.styles(rows["variable"]))
    plots.label(figure, "condition", "weighted reward")
    page.figure("dsf-rewards", figure, "The weighted reward, under which doing nothing earns 0.")
    page.table(summary.round(3))


def _tank_tables(found: list[Case]) -> list[pd.DataFrame]:
    names = [_standard_condition(case) for case in found]
    tables = []
    for case, name in zip(found, names, strict=True):
        # A standard name brings that condition's clean baselines, and pools all that bear it.
        if name is None or names.count(name) > 1:
            name = f"{case.env['name']} ({case.level_text(' ', ', ')})"
        first = case.steps[case.steps["step"] == 1]
        starts = first[["subject", "source", "game", *case_of(first), "goal"]].assign(
            step=0, level=first["level_before"]
        )
        rows = pd.concat([starts, case.steps]).sort_index(kind="stable").assign(condition=name)
        own = ["condition", "step", "goal", "level", "inflow", "flow", "jumped", "reward"]
        rows = rows[["subject", "source", "game", *case_of(first), *own, "response_ms"]]
        tables.append(one_subject_a_game(rows.reset_index(drop=True).astype({"jumped": "Int64"})))
    return tables


def _standard_condition(case: Case) -> str | None:
    """The name of the condition, if it is one of the nine and has no noise."""
    for name, condition in dsf.CONDITIONS.items():
        fields = condition._asdict().items()
        if all(np.array_equal(getattr(case.task.rules, key), value) for key, value in fields):
            return (
                None if is_noisy({key: case.env[key] for key in completed({}, case.env)}) else name
            )
    return None
