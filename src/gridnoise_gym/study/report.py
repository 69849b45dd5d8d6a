"""The report of a study."""

from pathlib import Path

import pandas as pd

from gridnoise_gym.core import catalogue
from gridnoise_gym.core.files import write_csv
from gridnoise_gym.people.players import analyze_games, case_of, joined
from gridnoise_gym.people.report import METHOD, add_returns
from gridnoise_gym.report.page import Page
from gridnoise_gym.study.grades import add_gaps
from gridnoise_gym.study.peers import read_agents
from gridnoise_gym.study.records import Records

_UNITS = {
    "finished": "finished (games)",
    "unfinished": "unfinished (games)",
    "steps": "steps (count)",
    "jumped": "jumped (share of steps)",
    "blocked": "blocked (share of steps)",
    "missed": "missed (share of steps)",
    "median_response_ms": "median response (ms)",
}


def write_report(
    records: Records, agent_folders: list[Path], folder: Path
) -> tuple[Path, pd.DataFrame]:
    """Write a study's report and its CSV files, and return the report's path and the summary."""
    agents, notes = read_agents(agent_folders, records.study)
    found = analyze_games(records.games, copies="keep") if len(records.finished_games()) else None
    summary = pd.DataFrame()
    folder.mkdir(parents=True, exist_ok=True)
    title = records.study["title"] + (" (scripted play)" if records.scripted else "")
    with Page(folder, title) as page:
        page.paragraph(records.describe())
        page.table(records.participants["status"].value_counts().reset_index())
        _practice(page, records)
        if found is None:
            page.finding("Nobody has finished a game after the practice yet.")
        else:
            # Every learner of a run brings the same baselines, so only the first copy is kept.
            summary = joined([found.summary, *agents])
            summary = summary.drop_duplicates([*case_of(summary), "player"])
            summary = summary[summary["env"].isin(found.summary["env"])].reset_index(drop=True)
            page.paragraph(" ".join([METHOD, *notes]))
            add_returns(page, summary)
            for suite in catalogue.modules("study"):
                suite.report(page, records)
            if (gaps := add_gaps(page, records)) is not None:
                write_csv(folder / "gaps.csv", gaps)
            _conduct(page, records)
            write_csv(folder / "summary.csv", summary)
            write_csv(folder / "people.csv", found.people)
        page.configuration(records.study)
    return page.path, summary


def _practice(page: Page, records: Records) -> None:
    results = records.games.dropna(subset="passed").drop_duplicates(["subject", "block"])
    if len(results):
        page.paragraph("Those who finished each practice, and those who passed it:")
        counts = results.groupby("env", as_index=False)["passed"]
        page.table(counts.agg(finished="size", passed="sum"))


def _conduct(page: Page, records: Records) -> None:
    """Add a table to a study's report on how the games were played, such as response times."""
    page.heading("How the games were played")
    page.paragraph(
        "Over all steps of the finished games. A blocked move is one that the agents' mask rules "
        "out. Shares run from 0 to 1. Unfinished games are in no figure."
    )
    case = case_of(records.games)
    steps = records.finished_games()[["subject", "game", *case]].merge(records.steps)
    table = steps.groupby(case).agg(
        steps=("step", "size"),
        jumped=("jumped", "mean"),
        blocked=("blocked", "mean"),
        median_response_ms=("response_ms", "median"),
    )
    main = records.games[records.games["stage"] == "main"]
    games = main.groupby(case)["outcome"].agg(finished="count", unfinished="size")
    games["unfinished"] -= games["finished"]
    if "missed" in steps:
        table["missed"] = steps.groupby(case)["missed"].mean().astype(float)
    page.table(games.join(table).round(3).rename(columns=_UNITS).reset_index())
