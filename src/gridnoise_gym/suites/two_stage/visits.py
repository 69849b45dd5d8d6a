"""People in the two-stage task with a local change, visit by visit."""

from collections.abc import Mapping

import pandas as pd

from gridnoise_gym.people.order import in_order
from gridnoise_gym.people.players import ROLES, PlayersAnalysis, case_of, over_players, read_cases
from gridnoise_gym.people.reading import Reader, Schema, refuse
from gridnoise_gym.people.repeats import copies_in, whole_people
from gridnoise_gym.people.sources import Data

_OWN_ROLES = ("trial", "phase", "choice1", "better", "reward")
SCHEMA = Schema(
    ROLES | {role: (role,) for role in ("game", *_OWN_ROLES)},
    required=_OWN_ROLES,
    texts=("subject", "env"),
)


def analyze_two_stage_loca(
    data: Data, columns: Mapping[str, str] | None = None, *, copies: str = "refuse"
) -> PlayersAnalysis:
    """Average people's reward and share of better first choices by trial of two-stage LoCA.

    The task has three parts, each called a `phase`. People learn the rewards in the first, meet a
    changed reward in the second, and show in the third whether their first choice has adapted. A
    trial's number within its phase is called its `visit`.

    Args:
        data: A data frame or a path, or a list of them, with a row for each trial. `better` is
            the first choice that truly leads to more. Choices are 0 or 1; none is empty or -1.
        columns: For each role whose column has an unusual name, that name.
        copies: What to do with rows that occur twice: "refuse", "drop" or "keep".
    """
    reader = Reader(SCHEMA, columns, copies=copies)
    reader.rows["used"] = 0
    trials = read_cases(data, reader)
    trials["game"] = trials["game"].fillna(1) if "game" in trials else 1
    run = [*case_of(trials), "subject", "game"]
    trials = in_order(trials, run, "trial", reader)
    refuse(trials, ~trials["phase"].isin([1, 2, 3]), "phase", "It must be 1, 2 or 3.")
    refuse(
        trials,
        trials.groupby(run)["trial"].diff() > 1,
        "trial",
        "The one before it is missing, so visits cannot be counted. Give it a row, with no values.",
    )
    choices = trials[["choice1", "better"]].fillna(-1)
    for role in choices:
        refuse(trials, ~choices[role].isin([-1, 0, 1]), role, "It must be 0, 1 or empty.")
    is_better = (choices["choice1"] == choices["better"]).astype(float)
    trials = trials.astype({"phase": int}).assign(
        visit=trials.groupby([*run, "phase"]).cumcount() + 1,
        p_better=is_better.where((choices >= 0).all(axis=1)),
    )
    trials = trials.drop(copies_in(trials, ["choice1", "reward"], [whole_people], reader))
    reader.rows["used"] = len(trials)
    return over_players(trials, ["phase", "visit"], ["p_better", "reward"], reader)


def first_and_last(summary: pd.DataFrame, *cases: str) -> pd.DataFrame:
    """Select the rows of a two-stage LoCA summary for the first and the last trial of each phase.

    A phase is one of the task's three parts: before, during and after the change of a reward.
    """
    last = summary.groupby([*cases, "phase"])["visit"].transform("max")
    return summary[(summary["visit"] == 1) | (summary["visit"] == last)]


def ends_of_phases(summary: pd.DataFrame) -> pd.DataFrame:
    """Tabulate the players' rounded results at the first and the last trial of each LoCA phase.

    A phase is one of the task's three parts: before, during and after the change of a reward.
    """
    rows = first_and_last(summary, *case_of(summary))
    return rows.sort_values([*case_of(rows), "metric", "phase", "visit"], kind="stable").round(3)
