"""Grading each step that people took, by playing their games again under the oracle."""

import dataclasses
import json

import numpy as np
import pandas as pd

from gridnoise_gym import registry
from gridnoise_gym.core.checks import GridnoiseError, TooLargeError
from gridnoise_gym.core.progress import progress_bar
from gridnoise_gym.envs.oracle import Oracle
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.people.players import case_of
from gridnoise_gym.report import statistics
from gridnoise_gym.report.page import Page
from gridnoise_gym.study.records import Records
from gridnoise_gym.tasks.outcomes import playable

GRADES = ["gap", "random_gap"]
_DIGITS = 6  # The solver's values are no more exact than this.


def graded(records: Records) -> Records:
    """Return `records` with the columns `gap` and `random_gap` in its steps, if any can be graded.

    People can take blocked moves, so the optimal player may take them too. A step has no grade if
    it was missed, or if its game cannot be solved or replayed. `ungraded` gives those reasons.
    """
    steps, reasons = records.steps, dict[str, None]()
    grades = np.full((len(steps), len(GRADES)), np.nan)
    rows_of, played = steps.groupby(["subject", "game"]).indices, records.games.query("steps > 0")
    with progress_bar("Grading games", len(played)) as advance:
        for (name, env_id, arguments), games in played.groupby(["env", "env_id", "arguments"]):
            try:
                oracle = Oracle(registry.make(env_id, json.loads(arguments)), masked=False)
                for game in games.itertuples():
                    rows = rows_of[game.subject, game.game]
                    grades[rows] = _replayed(oracle, game.seed, steps.iloc[rows])
            except TooLargeError:
                reasons[f"Steps in {name} have no gap, since the solver cannot take it."] = None
            except GridnoiseError as error:
                reasons[f"Some steps in {name} have no gap. {error}"] = None
            advance(len(games))
    if not np.isnan(grades).all():
        steps = steps.rename(columns={name: f"{name}_detail" for name in GRADES})
        steps[GRADES] = grades.round(_DIGITS)
    return dataclasses.replace(records, steps=steps, ungraded=tuple(reasons))


def _replayed(oracle: Oracle, seed: int, steps: pd.DataFrame) -> Array:
    """Play one game's steps again, and return each one's gap beside that of a random legal move."""
    is_missed = (steps["missed"] == 1).fillna(False) if "missed" in steps else [False] * len(steps)
    grades, info = np.full((len(steps), len(GRADES)), np.nan), oracle.reset(seed=seed)[1]
    taken = zip(steps["action"], steps["reward"], is_missed, strict=True)
    for grade, (action, stored_reward, missed) in zip(grades, taken, strict=True):
        random_gap = info["optimal_value"] - info["optimal_q"][playable(info["action_mask"])].mean()
        _, reward, _, _, info = oracle.step(action)
        if missed:
            continue
        if reward != stored_reward:
            raise GridnoiseError("Its rules no longer give the rewards that the study stored.")
        grade[:] = info["gap"], max(random_gap, 0)
    return grades


def add_gaps(page: Page, records: Records) -> pd.DataFrame | None:
    """Add a section to a study's report that sets the players' mean gap beside random play's.

    Return each player's own means, or None if no finished game has grades.
    """
    case = case_of(records.games)
    steps = records.finished_games()[["subject", "game", *case]].merge(records.steps)
    if "random_gap" not in steps or steps["random_gap"].isna().all():
        return None
    people = steps.groupby([*case, "subject"])[GRADES].mean().dropna().reset_index()
    who = "scripted players" if records.scripted else "people"
    columns = {
        who: people["gap"],
        "random play": people["random_gap"],
        "difference": people["gap"] - people["random_gap"],
    }
    keys, table = [people[name] for name in case], pd.DataFrame()
    for name, values in columns.items():
        summary = statistics.mean_with_interval(values.groupby(keys))
        table[name] = statistics.with_interval(summary, 2)
    page.heading("What a move cost")
    page.paragraph(
        "A move's gap is the return that it gives up, on average, beside the best move. So 0 is "
        "perfect play. Random play is the mean gap of the legal moves in the very states that the "
        f"{who} were in, and a difference below 0 means that they chose better than that. Each "
        "participant counts once, with the mean over the steps of their finished games, and ± "
        "gives 95% intervals."
    )
    page.table(table.assign(n=summary["n"]).reset_index())
    page.paragraph(" ".join(records.ungraded))
    return people
