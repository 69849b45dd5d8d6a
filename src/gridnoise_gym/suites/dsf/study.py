"""DSF in a study: its table in the export, and its part of the report."""

import dataclasses

import numpy as np
import pandas as pd

from gridnoise_gym.experiments.env_entries import make_env
from gridnoise_gym.noise import completed, is_noisy
from gridnoise_gym.people.players import case_of
from gridnoise_gym.people.reading import player_word
from gridnoise_gym.report import plots
from gridnoise_gym.report.page import Page
from gridnoise_gym.study.export import Case, cases, one_subject_a_game
from gridnoise_gym.study.order import MAIN, PRACTICE
from gridnoise_gym.study.records import Records
from gridnoise_gym.suites.dsf.agents import AGENTS
from gridnoise_gym.suites.dsf.analysis import analyze_dsf
from gridnoise_gym.suites.dsf.screen import TankScreen
from gridnoise_gym.tasks import dsf


def export(records: Records) -> dict[str, pd.DataFrame]:
    """Return the DSF tables of a study's export.

    `steps` gains the amounts that players typed, once anyone has taken a step in DSF. `dsf` is the
    table that `analyze_dsf` reads, and exists once a game is finished.
    """
    entered = _amounts_entered(records)
    if entered.isna().all():
        return {}
    tables = {"steps": records.steps.assign(entered=entered)}
    if found := list(cases(dataclasses.replace(records, steps=tables["steps"]), dsf.DSF)):
        tables["dsf"] = pd.concat(_tank_tables(found), ignore_index=True)
    return tables


def report(page: Page, records: Records) -> None:
    """Add a section to a study's report that compares its DSF players with the baseline agents."""
    if "dsf" not in (tables := export(records)):
        return
    summary = analyze_dsf(tables["dsf"], copies="keep").summary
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


def _amounts_entered(records: Records) -> pd.Series:
    """Return the net flow that the player typed at each step of a study, or NaN outside DSF."""
    games = records.games[["subject", "game", "env", "stage"]]
    steps = records.steps[["subject", "game", "action"]].merge(games, "left")
    entered = pd.Series(np.nan, steps.index)
    for entry in records.study["envs"]:
        for stage, part in ((MAIN, entry), (PRACTICE, entry["practice"])):
            task = make_env(part["env"]).get_wrapper_attr("task") if part else None
            if isinstance(task, dsf.DSF):
                is_own = (steps["env"] == entry["env"]["name"]) & (steps["stage"] == stage)
                entered[is_own] = list(map(TankScreen(task).entry, steps["action"][is_own]))
    return entered


def _tank_tables(found: list[Case]) -> list[pd.DataFrame]:
    """Build a table of steps for each DSF env and level, in the form that `analyze_dsf` reads."""
    names = [_standard_condition(case) for case in found]
    tables = []
    for case, name in zip(found, names, strict=True):
        # The analysis pools all rows with one standard name and compares them with noiseless
        # baselines, so only a single, noiseless case may have that name.
        if name is None or names.count(name) > 1:
            name = f"{case.env['name']} ({case.level_text(' ', ', ')})"
        first = case.steps[case.steps["step"] == 1]
        starts = first[["subject", "source", "game", *case_of(first), "goal"]].assign(
            step=0, level=first["level_before"]
        )
        rows = pd.concat([starts, case.steps]).sort_index(kind="stable").assign(condition=name)
        own = ["condition", "step", "goal", "level", "inflow", "flow", "jumped", "reward"]
        rows = rows[["subject", "source", "game", *case_of(first), *own, "response_ms", "entered"]]
        tables.append(one_subject_a_game(rows.reset_index(drop=True).astype({"jumped": "Int64"})))
    return tables


def _standard_condition(case: Case) -> str | None:
    """Return the name of the standard DSF condition that a case plays without noise, or None."""
    for name, condition in dsf.CONDITIONS.items():
        fields = condition._asdict().items()
        if all(np.array_equal(getattr(case.task.rules, key), value) for key, value in fields):
            return (
                None if is_noisy({key: case.env[key] for key in completed({}, case.env)}) else name
            )
    return None
