"""Scoring people in Dynamic Stocks and Flows, and comparing them with agents."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gridnoise_gym.people.reading import Reader, where
from gridnoise_gym.people.sources import Data
from gridnoise_gym.suites.dsf.agents import AGENTS, mean_rewards, step_rewards
from gridnoise_gym.suites.dsf.agreement import EPISODES, all_agents, compare
from gridnoise_gym.suites.dsf.steps import MOST_FAULTS, PERSON, ROUNDING, SCHEMA, read_steps
from gridnoise_gym.tasks.dsf import CONDITIONS, REWARD_FUNCTIONS


@dataclass(frozen=True)
class DSFAnalysis:
    """The people's scores and the agents' agreement with them, as `analyze_dsf` returns them.

    Attributes:
        people: Each person's mean reward under each function, by `condition`, with their `steps`,
            `faulty_rows`, whether they are `included`, and a `note`.
        summary: For each condition and function: the `people` included, their `median`, and the
            mean of each baseline agent, where the condition is one of the nine.
        faults: The rows in which the level does not follow from the flows, or the inflow or the
            goal is not the condition's: `where`, and `off_by`.
        rows: How many rows of the input were used, and how many were left out for each reason.
        agreement: For each condition and `agent`: the `rmse` and `r_squared` of its median distance
            from the goal against the people's, and its median episode's reward under each function.
            The agent "half of the people" is a random half against the rest.
        distances: Those medians, by `condition`, `agent` and `step`, with the agent "people".
        notes: How the data were read.
        cautions: Warnings about rows that were left out.
    """

    people: pd.DataFrame
    summary: pd.DataFrame
    faults: pd.DataFrame
    rows: dict[str, int]
    agreement: pd.DataFrame
    distances: pd.DataFrame
    notes: tuple[str, ...]
    cautions: tuple[str, ...]

    def faulty_people(self) -> pd.DataFrame:
        """List the people whose rows do not add up, with the place of their `first` such row."""
        firsts = self.faults.groupby(PERSON, as_index=False).agg(first=("where", "first"))
        return self.people[[*PERSON, "faulty_rows", "included", "note"]].merge(firsts, on=PERSON)


def analyze_dsf(
    data: Data,
    columns: Mapping[str, str] | None = None,
    *,
    keep: Mapping[str, Any] | None = None,
    drop: Mapping[str, Any] | None = None,
    delay: int | Mapping[str, int] | None = None,
    agents: Mapping[str, Any] | None = None,
    header: Sequence[str] = (),
    copies: str = "refuse",
) -> DSFAnalysis:
    """Score people's DSF games under the three reward functions, and compare agents with them.

    Args:
        data: A data frame, a file or a folder, or a list of them. A row holds the level after
            its step.
        columns: For each role whose column has an unusual name, that name.
        keep: For some columns, the value or values of the rows to use.
        drop: For some columns, the value or values of the rows to leave out.
        delay: How many steps late a flow takes effect: for each condition by its name, or one
            number for all that are not among the nine.
        agents: More agents, by name. Each has `predict(observation)`, or is a class or a function
            that makes such an agent for each episode, or is `"module:Name"` of one of these.
        header: The names of the columns of MATLAB matrices, and of files that have no header.
        copies: What to do with rows that occur twice: "refuse", "drop" or "keep".
    """
    players = all_agents(agents)
    reader = Reader(SCHEMA, columns, keep, drop, header=header, copies=copies)
    reader.rows["scored"] = 0
    with reader.listing_columns():
        steps = read_steps(reader, data, delay)
    rewards = step_rewards(
        steps["before"] - steps["goal"], steps["inflow"], steps["level"] - steps["goal"]
    )
    steps = steps.assign(faulty=steps["off_by"].abs() > ROUNDING, **rewards)
    by_person = steps.groupby(PERSON)
    people = by_person.agg(
        steps=("step", "size"),
        faulty_rows=("faulty", "sum"),
        **{name: (name, "mean") for name in REWARD_FUNCTIONS},
    )
    people["included"] = people["faulty_rows"] <= MOST_FAULTS * people["steps"]
    people["note"] = [
        "" if included else _diagnosis(by_person.get_group(person))
        for person, included in people["included"].items()
    ]
    included = steps[np.repeat(people["included"].to_numpy(), people["steps"])]
    reader.rows.update({"scored": len(included), "of people left out": len(steps) - len(included)})
    faults = steps[steps["faulty"]].reset_index(drop=True)
    faults = faults.assign(where=where(faults))[["where", *PERSON, "step", "off_by"]]

    people = people.reset_index()
    present = set(people["condition"])
    conditions = [name for name in CONDITIONS if name in present]
    conditions += sorted(present - set(CONDITIONS))
    return DSFAnalysis(
        people,
        _summary(people, conditions),
        faults,
        dict(+reader.rows),
        *compare(included, conditions, players),
        reader.account(),
        tuple(reader.cautions),
    )


def _diagnosis(scored: pd.DataFrame) -> str:
    """Say why a person's levels do not add up, naming another condition if it fits them."""
    implied = scored["level"] - scored["before"] - scored["acting"]
    places = scored["step"].astype(int) - 1
    for name, condition in CONDITIONS.items():
        if name != scored["condition"].iloc[0] and np.allclose(
            implied, condition.inflow.take(places, mode="clip"), rtol=0, atol=ROUNDING
        ):
            return f"the levels follow {name}"
    return "the levels, flows and goal do not fit together, or do not fit the condition"


def _summary(people: pd.DataFrame, conditions: list[str]) -> pd.DataFrame:
    """Tabulate the people's median reward and the baselines, by condition and reward function."""
    rows, seeds = [], np.arange(EPISODES)
    for condition in conditions:
        included = people[(people["condition"] == condition) & people["included"]]
        for function in REWARD_FUNCTIONS:
            case = {"condition": condition, "reward_function": function}
            baselines = dict.fromkeys(AGENTS, np.nan)
            if condition in CONDITIONS:
                baselines = {agent: mean_rewards(agent, seeds, **case).mean() for agent in AGENTS}
            rows.append(
                case | {"people": len(included), "median": included[function].median()} | baselines
            )
    return pd.DataFrame(rows)
