"""Working out from the database what comes next for a participant who is between two games."""

import sqlite3
from typing import NamedTuple

from gridnoise_gym.study.database import Database
from gridnoise_gym.study.endings import COMPLETED, OUT_OF_TIME, SCREENED_OUT
from gridnoise_gym.study.forms import forms_at
from gridnoise_gym.study.order import MAIN, PRACTICE
from gridnoise_gym.study.screens import Json


class DueForm(NamedTuple):
    """A form that a participant must fill in, with the questions that they last got wrong."""

    form: Json
    attempt: int
    wrong: set[str]


def open_blocks(store: Database, subject: int) -> list[sqlite3.Row]:
    """Return a participant's blocks of games, without those that a failed practice rules out.

    Each row also has the number of games `played`, and their `mean_score`.
    """
    rows = store.rows(
        "SELECT b.*, count(outcome) AS played, avg(score) AS mean_score "
        "FROM blocks AS b LEFT JOIN games USING (subject, block) "
        "WHERE subject = ? GROUP BY block ORDER BY block",
        subject,
    )
    failed = {row["env"] for row in rows if row["passed"] == 0}
    return [row for row in rows if row["stage"] == PRACTICE or row["env"] not in failed]


def next_block(store: Database, subject: int) -> sqlite3.Row | None:
    """Return a participant's first open block that has a game left to play, or None."""
    return next((row for row in open_blocks(store, subject) if row["played"] < row["games"]), None)


def seconds_left(store: Database, subject: int) -> float | None:
    """Return how many seconds of a participant's playing time are left, or None without a limit.

    Only finished games after the practice count against the study's `minutes`.
    """
    if (minutes := store.study["minutes"]) is None:
        return None
    ((seconds,),) = store.rows(
        "SELECT total(seconds) FROM games JOIN blocks USING (subject, block) "
        "WHERE subject = ? AND stage = ?",
        *(subject, MAIN),
    )
    return float(60 * minutes - seconds)


def ending_due(store: Database, subject: int) -> str | None:
    """Return the status with which a participant's study now ends, or None if a game follows.

    Time runs out only between games, because the score of a game that is cut off means nothing.
    """
    if next_block(store, subject) is None:
        return COMPLETED if open_blocks(store, subject)[-1]["stage"] == MAIN else SCREENED_OUT
    left = seconds_left(store, subject)
    return OUT_OF_TIME if left is not None and left <= 0 else None


def form_due(store: Database, subject: int, *times: str) -> DueForm | None:
    """Return the first form that a participant has yet to answer or to pass, or None.

    Only the forms that the study shows at the given `times` are considered.
    """
    for form in forms_at(store.study, *times):
        rows = store.rows(
            "SELECT * FROM answers WHERE subject = ? AND form = ?", subject, form["name"]
        )
        last = max((row["attempt"] for row in rows), default=0)
        wrong = {row["question"] for row in rows if (row["attempt"], row["correct"]) == (last, 0)}
        if wrong or not rows:
            return DueForm(form, last + 1, wrong)
    return None
