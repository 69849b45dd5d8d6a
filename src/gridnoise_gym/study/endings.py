"""The ways in which a study ends for a participant, each with its words, code and redirect."""

import secrets
from urllib.parse import quote

from gridnoise_gym.core import checks
from gridnoise_gym.experiments import config
from gridnoise_gym.study import texts
from gridnoise_gym.study.screens import Json

# These are the statuses of participants. DECLINED is never stored, since nothing is kept of
# someone who declines.
PLAYING, DELETED = "playing", "deleted"
COMPLETED, OUT_OF_TIME = "completed", "out_of_time"
SCREENED_OUT, FAILED_QUIZ = "screened_out", "failed_quiz"
WITHDRAWN, DECLINED = "withdrawn", "declined"
FINISHED = (COMPLETED, OUT_OF_TIME)

_USED = "Your data are stored, and will be used in the research."
_KEPT = "What you have done so far is stored, and the researchers may use it."
# For each ending, the last page says what has happened and what becomes of the data.
_WORDS = {
    COMPLETED: ("You have played all the games.", _USED),
    OUT_OF_TIME: ("The time for this study is over, so you have finished it.", _USED),
    SCREENED_OUT: ("The study ends for you after the practice.", _KEPT),
    FAILED_QUIZ: ("The study ends for you here, as some answers were not right.", _KEPT),
    WITHDRAWN: (
        "You have withdrawn from the study.",
        "Your games and answers are left out of every analysis from now on. They stay in the "
        "study's database, with your participant id, until the researchers delete them.",
    ),
    DECLINED: ("You have chosen not to take part.", "Nothing about you has been stored."),
}
_WITHDRAWN_LATE = "You have withdrawn your data after the study had ended. You keep your code."
STATUSES = (PLAYING, DELETED, *_WORDS)
_STANDS_IN = {OUT_OF_TIME: COMPLETED, FAILED_QUIZ: SCREENED_OUT}
_CODE_LETTERS = "ABCDEFGHJKLMNPQRSTUVWXYZ23456789"


def read_endings(given: object) -> Json:
    """Check the table `endings` of a study's file, and return the keys that each ending gives."""
    found = {}
    for name, entry in config.table(given, _WORDS).items():
        with config.within(name):
            found[name] = _read_ending(name, entry)
    return found


def _read_ending(name: str, entry: object) -> Json:
    own = config.table(entry, ("text", "code", "redirect", "redirect_after"))
    for key in own.keys() & {"text", "code"}:
        own[key] = texts.words(key, own[key])
    if "redirect" in own:
        own["redirect"] = web_address("redirect", own["redirect"])
        if "{code}" in own["redirect"] and name in (WITHDRAWN, DECLINED) and "code" not in own:
            raise checks.GridnoiseError("redirect has {code} in it, so this ending needs a code.")
    if "redirect_after" in own:
        own["redirect_after"] = checks.number("redirect_after", own["redirect_after"], 0, 3600)
        if "redirect" not in own:
            raise checks.GridnoiseError("redirect_after needs a redirect.")
    return own


def web_address(name: str, value: object) -> str:
    """Return the value of the key `name`, or raise if it is not a whole http or https address."""
    address = texts.words(name, value)
    scheme, _, rest = address.partition("://")
    if scheme not in ("http", "https") or not rest or len(address.split()) > 1:
        raise checks.GridnoiseError(
            f"{name} must be an address that starts with https:// and has no spaces, "
            f"not {checks.shown(value)}."
        )
    return address


def _settings(study: Json, status: str) -> Json:
    """Return the text, the code and the redirect that a study's file gives for an ending.

    If "out_of_time" has no code and no redirect, it takes those of "completed". In the same way
    "failed_quiz" takes those of "screened_out".
    """
    own: Json = study["endings"].get(status, {})
    if own.keys() & {"code", "redirect"}:
        return own
    other = study["endings"].get(_STANDS_IN.get(status), {})
    return {key: value for key, value in other.items() if key != "text"} | own


def fixed_code(study: Json, status: str) -> str | None:
    """Return the completion code that the study's file gives to all with this ending, or None."""
    shared = None if status in (WITHDRAWN, DECLINED) else study["completion_code"]
    code: str | None = _settings(study, status).get("code", shared)
    return code


def random_code() -> str:
    """Return a new random completion code for one participant."""
    return "".join(secrets.choice(_CODE_LETTERS) for _ in range(10))


def describe(study: Json, status: str, code: str | None, earned: str | None = None) -> Json:
    """Return the data from which the browser draws a participant's last page.

    `earned` is the ending that someone had already reached before they withdrew.
    """
    happened, data = _WORDS[status]
    # The study's own words are for those who stop early, and may ask them to give up their pay.
    text = _WITHDRAWN_LATE if earned else _settings(study, status).get("text", happened)
    debrief = "" if status == DECLINED else study["debrief"]
    way_back = _settings(study, earned or status)
    redirect = way_back.get("redirect")
    return {
        "screen": "done",
        "status": status,
        "completion_code": code,
        "ending": {
            "text": texts.html(text, study["text_format"]),
            "data": data,
            "debrief": texts.html(debrief, study["text_format"]),
            "redirect": redirect and redirect.replace("{code}", quote(code or "", safe="")),
            "redirect_after": way_back.get("redirect_after"),
        },
    }
