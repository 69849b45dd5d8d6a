"""The tables of a study's export, including those that its tasks' own analyses read."""

import json
import re
from collections.abc import Iterator
from decimal import Decimal
from typing import NamedTuple

import pandas as pd

from gridnoise_gym.core import catalogue
from gridnoise_gym.experiments.env_entries import make_env
from gridnoise_gym.noise import Level, by_level
from gridnoise_gym.people.players import case_of
from gridnoise_gym.study import forms
from gridnoise_gym.study.grades import GRADES
from gridnoise_gym.study.records import Records
from gridnoise_gym.study.screens import Json
from gridnoise_gym.tasks import Task

_SIGNED = re.compile(r"[-+\N{MINUS SIGN}][0-9]*\.?[0-9]+(e-[0-9]+)?")


class Case(NamedTuple):
    """One env at one level, with the steps of its finished games."""

    number: int  # the env's position in the study's file, from 1
    env: Json
    task: Task
    level: Level
    steps: pd.DataFrame
    noise_seeds: dict[tuple[str, int], int]  # by subject and game

    def level_text(self, between: str, separator: str) -> str:
        """Spell out the case's noise level for use in a name, such as "mean0-std0.1".

        `between` stands between a field and its value, and `separator` between the fields.
        """
        given = {name: value for name, value in self.level.items() if value is not None}
        return separator.join(f"{name}{between}{value:.15g}" for name, value in given.items())


def cases(records: Records, kind: type[Task]) -> Iterator[Case]:
    """Yield each env and noise level of a study whose task is of this class, with its steps.

    Only finished games after the practice count.
    """
    finished = records.finished_games()
    games = finished[["subject", "game", *case_of(finished)]]
    seeds = {
        (game.subject, game.game): json.loads(game.arguments)["noise_seed"]
        for game in finished.itertuples()
    }
    for number, entry in enumerate(records.study["envs"], 1):
        env = entry["env"]
        task = make_env(env).get_wrapper_attr("task")
        own = games[games["env"] == env["name"]]
        if isinstance(task, kind) and len(own):
            steps = own.merge(records.steps, on=["subject", "game"])
            for level, part in by_level(steps, sort=True):
                yield Case(number, env | level, task, level, part, seeds)


def export_tables(records: Records) -> dict[str, pd.DataFrame]:
    """Return all tables of a study's export, each under the name of its file."""
    tables = {"participants": records.participants, "games": records.games, "steps": records.steps}
    if records.study["quiz"] or records.study["questionnaires"]:
        tables["answers"] = _with_numbers(records.answers, records.study)
    if records.study["log_focus"]:
        tables["events"] = records.events
    for suite in catalogue.modules("study"):
        tables |= suite.export(records)
    # The grades come last, so that the other columns have the same places with and without them.
    steps = tables["steps"]
    tables["steps"] = steps[sorted(steps, key=lambda name: name in GRADES)]
    return tables


def _with_numbers(answers: pd.DataFrame, study: Json) -> pd.DataFrame:
    """Convert signed answers, such as "-2", into numbers, except in questions of free text.

    As text they would be exported with a leading `'`, which guards spreadsheets against formulas.
    """
    not_free_text = {
        (form["name"], question["name"])
        for form in forms.all_forms(study)
        for question in form["questions"]
        if question["type"] != "text"
    }
    cells = [
        Decimal(answer.replace("\N{MINUS SIGN}", "-"))
        if (form, question) in not_free_text and _SIGNED.fullmatch(str(answer))
        else answer
        for form, question, answer in answers[["form", "question", "answer"]].to_numpy()
    ]
    return answers.assign(answer=pd.Series(cells, answers.index, object))


def one_subject_a_game(frame: pd.DataFrame) -> pd.DataFrame:
    """Rename each later game of a person as a subject of its own, such as "7#2" and "7#3".

    The analyses that read these tables take one game for each subject.
    """
    order = frame.groupby("subject")["game"].rank(method="dense").astype(int)
    return frame.assign(subject=frame["subject"] + ("#" + order.astype(str)).where(order > 1, ""))
