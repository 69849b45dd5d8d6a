"""What a participant's link says: their id, and the recruiter's other parameters."""

import re
import unicodedata

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.study.screens import Json

MAX_ID_LENGTH = 128
_MTURK_PREVIEW = "ASSIGNMENT_ID_NOT_AVAILABLE"
_PLACEHOLDER = re.compile(r"\{\{.*\}\}")  # as in Prolific's {{%PROLIFIC_PID%}}, left unfilled


def checked_id(given: str | None, what: str = "The participant id") -> str | None:
    """Return an id from a link in the form in which it is stored, or None if it is blank."""
    text = unicodedata.normalize("NFC", given or "").strip()
    if len(text) > MAX_ID_LENGTH or not text.isprintable():
        raise GridnoiseError(
            f"{what} in the link must be printable, and {MAX_ID_LENGTH} characters at most."
        )
    return text or None


def kept_parameters(study: Json, parameters: dict[str, str]) -> Json:
    """Return the checked values of the link's parameters that the study's file says to store."""
    return {name: checked_id(parameters.get(name), name) for name in study["stored_parameters"]}


def is_preview(participant_id: str | None, parameters: dict[str, str]) -> bool:
    """Return whether a link only previews the study, so that nobody is to be enrolled."""
    return (
        "preview" in parameters
        or parameters.get("assignmentId") == _MTURK_PREVIEW
        or bool(_PLACEHOLDER.fullmatch(participant_id or ""))
    )
