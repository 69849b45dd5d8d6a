"""Bringing a study's stored settings up to date, and comparing them with its file.

A database goes on with the study that it holds, whichever release began it.
"""

import json

from gridnoise_gym.study.design import DEFAULTS, ENTRY_DEFAULTS
from gridnoise_gym.study.screens import Json

# A study that was stored before these keys existed behaved like this, and not like their defaults.
_FORMERLY = {"text_format": "plain", "announce_noise": False}


def filled_in(stored: Json) -> Json:
    """Return a study's stored settings with the keys that later releases have added."""
    return DEFAULTS | _FORMERLY | stored | {"envs": list(map(_filled_entry, stored["envs"]))}


def _filled_entry(entry: Json) -> Json:
    practice = entry["practice"]
    if practice:
        practice = {"instructions": entry["instructions"], "notice": ""} | practice
    return ENTRY_DEFAULTS | {"notice": ""} | entry | {"practice": practice}


def differences(stored: Json, study: Json) -> list[str]:
    """Return the keys in which a study's file differs from the settings in its database.

    Instructions and notices that the package itself supplies are not compared, because participants
    go on seeing the stored ones.
    """
    ours, theirs = filled_in(json.loads(json.dumps(study))), filled_in(stored)
    for key in _FORMERLY.keys() - stored.keys():
        theirs[key] = ours[key]
    if len(ours["envs"]) == len(theirs["envs"]):
        ours["envs"] = list(map(_with_stored_words, ours["envs"], theirs["envs"]))
    return [key for key in ours if ours[key] != theirs.get(key)]


def _with_stored_words(entry: Json, stored: Json) -> Json:
    """Give an env's entry the stored wording of the texts that the package supplies."""
    # Format 1 does not record whether the instructions are the researcher's or the package's.
    own = entry.pop("own_instructions", False) | stored.pop("own_instructions", False)
    keys = ["notice"] if own else ["notice", "instructions"]
    for ours, theirs in ((entry, stored), (entry["practice"], stored["practice"])):
        if ours and theirs:
            ours.update({key: theirs[key] for key in keys})
    return entry
