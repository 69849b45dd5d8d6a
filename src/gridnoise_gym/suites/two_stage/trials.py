"""Reading people's trials in the two-stage task."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.people.cells import meaning, plain
from gridnoise_gym.people.order import in_order
from gridnoise_gym.people.reading import (
    OTHER,
    SKIPPED,
    SUBJECT_NAMES,
    DataTable,
    Reader,
    Schema,
    other_columns,
    quoted,
    refuse,
    some_names,
)
from gridnoise_gym.people.repeats import (
    LONG_RUN,
    copies_in,
    doubled_rows,
    single_rows,
    stretches,
    whole_people,
)
from gridnoise_gym.people.sources import Data, Source
from gridnoise_gym.suites.two_stage.codes import CODED, LAGGED, decoded, decoded_pairs
from gridnoise_gym.suites.two_stage.stages import joined_stages
from gridnoise_gym.suites.two_stage.transitions import aligned_states, refuse_swapped

DERIVABLE = ("trial", "choice1", "state", "common")
_PARTS_OF_A_RUN = ("block", "blocknumber", "run", "phase", "session")


def _choice_names(number: int, word: str) -> tuple[str, ...]:
    """List the column names that labs use for the first or the second choice, best first.

    Names for what was chosen come before names for a key, which may only be a side of the screen.
    """
    forms = (
        *("stage{n}choice", "choicestage{n}", "step{n}choice", "s{n}choice", "choices{n}"),
        *("{w}choice", "{w}stagechoice", "action{n}", "stage{n}action", "ch{n}", "c{n}", "a{n}"),
        *("response{n}", "resp{n}", "stage{n}response", "stage{n}resp"),
    )
    return tuple(form.format(n=number, w=word) for form in forms)


SCHEMA = Schema(
    {
        "subject": ("subject", "subjid", "subjectid", "participant", "participantid"),
        "session": (),
        "trial": ("trial",),
        "choice1": ("choice1", "level1choice"),
        "state": ("state", "finalstate"),
        "choice2": ("choice2", "level2choice"),
        "reward": ("reward",),
        "common": ("common",),
        "missed": ("missed", "slow"),
        "stage": (),
        "choice": (),
    }
    | LAGGED,
    required=("reward",),
    texts=("subject", "session", "stage"),
    also={
        "subject": SUBJECT_NAMES,
        "trial": (
            *("trialnumber", "trialnum", "trialno", "trialnr", "trialn", "ntrial", "trialid"),
            *("trialcount", "trials", "trl", "trialsthisn", "trialindex"),
        ),
        "choice1": _choice_names(1, "first"),
        "state": ("state2", "stage2state", "secondstate", "secondstagestate", "planet", "s2", "st"),
        "choice2": _choice_names(2, "second"),
        "reward": ("rewarded", "rew", "win", "won", "outcome", "money", "points", "r"),
        "common": (
            *("iscommon", "commontransition", "transition", "transitiontype", "trans", "rare"),
            *("israre", "uncommon"),
        ),
        "missed": ("timeout", "timedout", "missedtrial", "tooslow"),
        "stage": ("trialstage", "stage", "step"),
        "choice": ("choice", "action", "response"),
    },
    words=(*CODED, "reward", "common", "missed", "choice", *LAGGED),
    events=("reward", "choice1", "choice", "stay"),
    unless=dict.fromkeys(("stage", "choice"), ("choice2",))
    | dict.fromkeys(LAGGED, ("choice2", "stage")),
    stand_ins=tuple(LAGGED),
)


def read_trials(
    reader: Reader,
    data: Data,
    p_common: float | None,
    coded_from: int | None,
    derive: Collection[str],
    people: Source | None,
) -> pd.DataFrame:
    """Read people's two-stage trials, and return the valid ones in order, coded from 0.

    The user's other columns are kept. `person` numbers the subjects, and `follows` marks a trial
    that came directly after the row above it. Data that are already lagged have the roles of
    `LAGGED` instead of choices. The file `people` is skipped if it is among the data.
    """
    tables = reader.tables(data, besides=people)
    trials = pd.concat(
        [_prepared(t, reader, coded_from, derive) for t in tables], ignore_index=True
    )
    is_lagged = "stay" in trials
    if is_lagged:
        problem = "This table is not lagged, as others are. Analyse the two kinds apart."
        refuse(trials, trials["stay"].isna(), "stay", problem)
    series = ["subject"]
    if "session" in trials:
        # In the order of their numbers, or else of the file: "pre" comes before "post".
        numbers = pd.to_numeric(trials["session"], errors="coerce")
        in_file = trials.groupby(["subject", "session"], sort=False).ngroup()
        trials["session_number"] = numbers if numbers.notna().all() else in_file
        series.append("session_number")
    advice = "For sessions or blocks of one person, give --column session=NAME."
    trials = in_order(trials, series, "trial", reader, advice)
    trials = _without_copies(trials, series, reader)
    reader.rows.update(used=int(trials["valid"].sum()), missed=int((~trials["valid"]).sum()))
    if not trials["valid"].any():
        raise GridnoiseError("The data have no valid trial.")

    person = pd.factorize(trials["subject"])[0].astype(np.int32)
    trials["follows"] = is_lagged or _follows(trials, person, reader)
    _note_left_out(trials, person, reader)
    trials = trials[trials["valid"]].reset_index(drop=True)
    trials["person"] = pd.factorize(trials["subject"])[0].astype(np.int32)
    if not trials["follows"].any():
        raise GridnoiseError(
            "The data have no pair of consecutive valid trials of one person. If the rows are "
            "consecutive trials whatever their numbers, give --derive trial."
        )
    if is_lagged:
        refuse_swapped(trials, "previous_common", p_common, reader)
    else:
        trials["state"] = aligned_states(trials, p_common, derive, reader)
    reward = "previous_reward" if is_lagged else "reward"
    if len(trials) >= LONG_RUN and trials[reward].nunique() == 1:
        raise GridnoiseError(
            "The data have the same reward in every trial, so its effect cannot be measured. Name "
            f"the column of rewards with --column {reward}=NAME."
        )
    return trials


def _without_copies(trials: pd.DataFrame, series: list[str], reader: Reader) -> pd.DataFrame:
    """Drop or refuse the trials that are copies of others, as the user's `copies` option says.

    Where trials were numbered by their rows, the numbers are shifted to close the gaps.
    """
    valid, columns = trials["valid"], list(LAGGED) if "stay" in trials else [*CODED, "reward"]
    searches = doubled_rows, whole_people, stretches, single_rows
    copies = copies_in(trials[valid], columns, searches, reader)
    if copies.empty:
        return trials
    # A missed trial is a copy too if the valid ones around it are.
    keys = [trials[name] for name in series]
    marks = pd.Series(trials.index.isin(copies), dtype=float).where(valid).groupby(keys)
    before, after = marks.ffill(), marks.bfill()
    is_copy = (before.fillna(after) == 1) & (after.fillna(before) == 1)
    reader.rows["copies"] += int((is_copy & ~valid).sum())
    trials["trial"] -= (is_copy & trials["counts_rows"]).groupby(keys).cumsum()
    return trials[~is_copy].reset_index(drop=True)


def _follows(trials: pd.DataFrame, person: Array, reader: Reader) -> pd.Series:
    """Mark the trials that come directly after a valid trial of the same person and session."""
    continues = np.diff(person, prepend=-1) == 0
    if "session" in trials:
        continues &= trials["session_number"].diff().to_numpy() == 0
    is_next = _is_next(trials["trial"].diff().where(continues), person, trials, reader)
    return is_next & trials["valid"].shift(fill_value=False)


def _prepared(
    table: DataTable, reader: Reader, coded_from: int | None, derive: Collection[str]
) -> pd.DataFrame:
    """Turn one table into a row for each trial, with trial numbers and with codes of 0 and 1."""
    # A derived first choice is still read, since its column shows which trials were missed.
    frame = table.frame.drop(columns=list({*derive} - {"choice1"}), errors="ignore")
    is_lagged = set(LAGGED) <= set(frame)
    if not is_lagged:
        frame = _with_both_choices(frame, table.label, reader, derive)
    if "subject" not in table.names and "session" not in frame and "subject" not in reader.columns:
        _check_for_people(table.label, frame, reader)
    frame["counts_rows"] = "trial" not in frame
    if "trial" not in frame:
        series = [frame[role] for role in ("subject", "session") if role in frame]
        skipped = frame[SKIPPED] if SKIPPED in frame else pd.Series(0, frame.index)
        by_series = skipped.groupby(series)
        frame["trial"] = 1.0 + by_series.cumcount() + skipped - by_series.transform("first")
        reader.notes[
            "Trials are numbered in the order of their rows, so a missed one must have a row."
        ] += 1
    if is_lagged:
        return decoded_pairs(table._replace(frame=frame), reader)
    counts_screens = plain(table.names.get("trial", "")) == "trialindex"
    frame = decoded(table._replace(frame=frame), reader, coded_from, derive)
    return frame.assign(counts_screens=counts_screens)


def _with_both_choices(
    frame: pd.DataFrame, label: str, reader: Reader, derive: Collection[str]
) -> pd.DataFrame:
    """Make sure that a table has both choices of each trial, joining its stages' rows if needed."""
    advice = "If each stage has a row, name the roles stage and choice. "
    if "stay" in frame:
        advice = f"If the rows are already lagged, name the roles {', '.join(LAGGED)}. "
    frame = frame.drop(columns=list(LAGGED), errors="ignore")
    if "choice2" not in frame and {"stage", "choice"} <= set(frame):
        frame = joined_stages(frame, reader)
    for role in ("choice1", "choice2"):
        if role not in frame and role not in derive:
            raise reader.no_column(label, role, advice)
    return frame


def _check_for_people(label: str, frame: pd.DataFrame, reader: Reader) -> None:
    """Raise an error if a table without a subject column seems to hold several people.

    The sign of that is a column whose values each fill one long stretch of rows.
    """
    for key in other_columns(frame):
        codes, values = pd.factorize(frame[key])
        is_stretches = (np.diff(codes) != 0).sum() == len(values) - 1 and codes.min() == 0
        if not is_stretches or len(values) < 2:
            continue
        sizes = np.bincount(codes)
        # A flag, or a lagged value, may set the first or the last few trials apart.
        is_flag = set(map(meaning, values)) <= {-1, 0, 1} and (sizes >= LONG_RUN).sum() < 2
        if np.median(sizes) >= LONG_RUN and (sizes > 1).sum() > 1 and not is_flag:
            name = key.removeprefix(OTHER)
            if "trial" in frame and plain(name) in _PARTS_OF_A_RUN:
                continue
            raise GridnoiseError(
                f"{label} may hold several people under one name: {name!r} divides it into "
                f"{len(values)} parts. Give --column {quoted('subject', name)} if they are people, "
                f"--column {quoted('session', name)} if they are sessions, or --column subject= if "
                "it is one run of one person."
            )


def _is_next(steps: pd.Series, person: Array, trials: pd.DataFrame, reader: Reader) -> pd.Series:
    """Mark the rows whose trial number directly follows that of the row above.

    `steps` holds the differences of the numbers. Some programs number every screen, so a regular
    step of more than 1 can also mean the next trial.
    """
    stride = steps.groupby(person).transform("min")
    is_next = steps == stride
    if (stride > 1).any():
        is_regular = is_next.astype(float).where(steps.notna()).groupby(person).transform("mean")
        # A step of 2 may just as well mean that every other trial is missing.
        is_wide = (stride > 2) | trials["counts_screens"]
        is_long = steps.groupby(person).transform("count") >= 5
        is_next &= (stride == 1) | (is_wide & is_long & (is_regular >= 0.75))
    if len(strides := stride[is_next & (stride > 1)].unique()):
        shown = " or ".join(f"{each:g}" for each in strides)
        reader.note_for_all(f"Trial numbers rise by {shown}, which is taken as the next trial.")
    gaps = int((steps.notna() & ~is_next).sum())
    if gaps:
        reader.note_for_all(
            f"No pair spans a gap in the trial numbers, of which there are {gaps:,}."
        )
    if gaps > 0.25 * steps.count():
        reader.cautions.append(
            f"{gaps:,} of {steps.count():,} rows are not numbered right after the one before. If "
            "they are consecutive trials, give --derive trial."
        )
    return is_next


def _note_left_out(trials: pd.DataFrame, person: Array, reader: Reader) -> None:
    """Add cautions that name the people who have no usable trials, or many missed ones."""
    names = trials["subject"].unique()
    valid, pairs, rows = (
        np.bincount(person, weights)
        for weights in (trials["valid"], trials["valid"] & trials["follows"], None)
    )
    findings = {
        "No trial is valid, so the results lack": valid == 0,
        "No two valid trials are consecutive for": (valid > 0) & (pairs == 0),
        "Over a quarter of the trials are missed for": (pairs > 0) & (valid < 0.75 * rows),
    }
    reader.cautions += [
        f"{finding}: {some_names(names[whose])}."
        for finding, whose in findings.items()
        if whose.any()
    ]
