"""Joining the rows of a trial, for files in which each stage has its own."""

import re

import numpy as np
import pandas as pd

from gridnoise_gym.people.cells import plain
from gridnoise_gym.people.order import ROW, in_order
from gridnoise_gym.people.reading import (
    LINE,
    PLACE,
    SKIPPED,
    Reader,
    other_columns,
    refuse,
)

_STAGE = re.compile(r"(?:stage|step|level|choice|s)?([012]|first|second)(?:stage|step|choice)?")


def _stage_of(label: str) -> float:
    found = _STAGE.fullmatch(plain(label.removesuffix(".0")))
    return float({"first": 1, "second": 2}.get(found[1], found[1])) if found else np.nan


def joined_stages(frame: pd.DataFrame, reader: Reader) -> pd.DataFrame:
    """Join the rows of a trial's two stages into one row, with `choice1` and `choice2`."""
    stage = frame["stage"].map({label: _stage_of(label) for label in frame["stage"].unique()})
    if (stage == 0).any() and not (stage == 2).any():  # the stages count from 0
        stage += 1
    if not {1, 2} <= set(stage):
        problem = "Rows of stages 1 and 2 are needed. Say which is which: --code stage:NAME=1."
        refuse(frame, ~stage.isin([1, 2]) | stage.isin([1, 2]).all(), "stage", problem)
    frame = frame.assign(stage=stage.where(stage > 0, 0).astype(int))
    series = [role for role in ("subject", "session") if role in frame]

    staged, is_numbered = frame[frame["stage"] > 0], False
    if "trial" in frame:
        numbered = staged.dropna(subset="trial")
        copies = numbered.index.delete(in_order(numbered, [*series, "stage"], "trial", reader)[ROW])
        frame, staged = frame.drop(copies), staged.drop(copies)
        is_numbered = staged.duplicated([*series, "trial"]).any()
    if is_numbered:  # the file numbers its trials, and not its rows
        refuse(staged, staged["trial"].isna(), "trial", "Every stage's row needs one.")
        number = frame.groupby([*series, "trial"], sort=False).ngroup()
    else:
        if "trial" in frame and frame["trial"].notna().all():
            frame = frame.loc[
                frame.groupby(series, sort=False)["trial"].rank().sort_values(kind="stable").index
            ]
        frame = frame.drop(columns="trial", errors="ignore")
        people = [frame[role] for role in series]
        before = frame["stage"].replace(0, np.nan).groupby(people).ffill().groupby(people).shift()
        begins = (frame["stage"] == 1) | ((frame["stage"] == 2) & (before != 1))
        number = frame.groupby([*people, begins.groupby(people).cumsum()], sort=False).ngroup()

    first, second, other = (frame[frame["stage"] == k].groupby(number).last() for k in (1, 2, 0))
    trials = first.combine_first(second)[
        [name for name in (*series, "trial", PLACE, LINE, SKIPPED) if name in frame]
    ]
    trials["choice1"], trials["choice2"] = first["choice"], second["choice"]
    for role in frame.columns.intersection(["state", "reward", "common"]):
        # Rows of the other kinds often hold a constant for what is not known yet.
        trials[role] = max((second[role], other[role], first[role]), key=lambda c: c.nunique())
    if "missed" in frame:
        trials["missed"] = frame["missed"].groupby(number).max()
    for name in other_columns(frame):
        one, two = first[name].reindex(trials.index), second[name].reindex(trials.index)
        if ((one != two) & one.notna() & two.notna()).any():
            trials[f"{name}_1"], trials[f"{name}_2"] = one, two
        else:
            trials[name] = two.combine_first(one).combine_first(other[name].reindex(trials.index))
    reader.rows["of neither stage"] += len(frame) - len(staged)
    reader.rows["joined to their trial's other row"] += len(staged) - len(trials)
    reader.notes["Each stage has a row, and the rows of a trial were joined."] += 1
    return trials.reset_index(drop=True)
