"""Files that are already lagged: a row has `stay`, and what the trial before brought."""

import numpy as np
import pandas as pd

from gridnoise_gym.people.reading import Reader, Table, recoding, refuse
from gridnoise_gym.suites.two_stage.codes import known_words, refuse_lone_value

_BEFORE = ("previous", "prev", "last", "prior", "lag", "lagged")


def _names(*words: str) -> tuple[str, ...]:
    forms = ("{before}{word}", "{word}{before}", "{word}lag1")
    return tuple(f.format(before=b, word=word) for word in words for f in forms for b in _BEFORE)


LAGGED = {
    "stay": ("stay", "stayed", "stay1"),
    "previous_reward": _names("reward", "rewarded", "rew", "win", "outcome"),
    "previous_common": _names("common", "transition", "trans"),
}
NO_FIT = (
    "The data are already lagged: they tell who stayed, but not what was chosen, so no model can "
    "be fitted."
)


def decoded_pairs(table: Table, reader: Reader) -> pd.DataFrame:
    """Return one table's rows with 1 and 0 in the lagged roles. `valid` marks the whole ones."""
    frame = table.frame
    refuse(frame, frame["subject"] == "", "subject", "Every row needs one.")
    is_whole = frame[list(LAGGED)].notna().all(axis=1)
    if "missed" in frame:
        is_whole &= known_words(frame, "missed").fillna(0) == 0
    for role in LAGGED:
        frame[role] = known_words(frame, role)
        refuse_lone_value(frame, frame[list({*LAGGED} - {role})].notna().all(axis=1), role)
        values = frame.loc[is_whole, role]
        high = values[values > 0].mode().min()
        bad = is_whole & ~frame[role].isin([-high if (values < 0).any() else 0, high])
        if bad.any():
            advice = recoding(role, frame[role][bad].iloc[0])
            refuse(frame, bad, role, f"It must be 1 and 0, or 1 and -1. {advice}")
    reader.notes["The rows are already lagged: each is a pair of trials."] += 1
    codes = {role: (frame[role] > 0).astype(np.int8) for role in LAGGED}
    return frame.assign(**codes, valid=is_whole)
