"""Keeping track of the submission (on MTurk, the assignment) under which someone takes part.

A recruiter pays for each submission, so a completion code must be earned for only one. A
participant's `parameters` hold a digest of their submission's id, since a study need not store the
id itself.
"""

import hashlib
import json
import sqlite3

from gridnoise_gym.study import course, forms, links
from gridnoise_gym.study.database import Database
from gridnoise_gym.study.endings import FINISHED, PLAYING
from gridnoise_gym.study.limits import RefusedError
from gridnoise_gym.study.screens import Json

DIGEST = " submission"  # no stored parameter has a name that starts with a space
_NAMES = "assignmentId", "SESSION_ID"


def _digest(parameters: Json) -> str | None:
    for name in _NAMES:
        if given := (parameters.get(name) or "").strip():
            return hashlib.sha256(given.encode()).hexdigest()
    return None


def stored_of(study: Json, parameters: dict[str, str]) -> Json:
    """Return the parameters of a link that the study stores, with a digest of its submission id."""
    digest = _digest(parameters)
    return links.kept_parameters(study, parameters) | ({DIGEST: digest} if digest else {})


def is_another(store: Database, person: sqlite3.Row, parameters: dict[str, str]) -> bool:
    """Tell whether a link is for another submission than the person's own.

    Raises:
        RefusedError: If it is, and the study has ended for them.
    """
    stored = json.loads(person["parameters"])
    own, given = stored.get(DIGEST) or _digest(stored), _digest(parameters)
    if own is None or given in (None, own):
        return False
    status = person["status"]
    if status == PLAYING or (
        status in FINISHED and course.form_due(store, person["subject"], forms.END)
    ):
        return True
    raise RefusedError(
        409,
        "You have already taken part in this study, under another assignment or submission. "
        "Each person can take part once, so please return this one.",
    )


def move(store: Database, person: sqlite3.Row, parameters: dict[str, str]) -> None:
    """Move a participant to the submission in their new link, as when their first has expired."""
    given = {name: value for name, value in stored_of(store.study, parameters).items() if value}
    stored = json.loads(person["parameters"]) | given
    store.update_participant(person["subject"], parameters=json.dumps(stored))
