"""Finding data that occur more than once, although no number of a row repeats."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.people.order import ROW
from gridnoise_gym.people.reading import LINE, OTHER, PLACE, SCRIPTED, Reader, other_columns

LONG_RUN = 20  # rows: so many do not agree by chance
_ALIKE = 0.35  # how often the trials of two people who always press the same keys may agree
_FALSE_ALARMS = 1e-3  # the share of data sets of such people that would be refused
_MIXER = np.uint64(0x9E3779B97F4A7C15)  # a large odd number, to hash a window of rows
_SHOWN = 5
# A study may give people the same seed. If they then choose alike, their times still differ.
_RESPONSE_TIMES = [OTHER + name for name in ("response_ms", "response1_ms", "response2_ms")]


class Copy(NamedTuple):
    """The positions of some rows, and those of the earlier rows that they repeat."""

    rows: Array
    originals: Array


# Finds copies in a frame, given a number for each row that is equal for rows that agree.
Search = Callable[[pd.DataFrame, Array], list[Copy]]


def copies_in(
    frame: pd.DataFrame, columns: Sequence[str], searches: Sequence[Search], reader: Reader
) -> pd.Index:
    """Return the index of the rows to leave out as copies, or refuse them, as `reader` is told.

    The frame is `in_order`. Rows agree if `columns` do, and any response times of a study. Of two
    people who agree, the one who comes later in the files is the copy.
    """
    if reader.copies == "keep":
        reader.note_for_all("Rows that repeat others are counted too, as --copies keep asks.")
        return frame.index[:0]
    others = other_columns(frame)
    compared = list(dict.fromkeys([*columns, *(key for key in others if key in _RESPONSE_TIMES)]))
    rows = frame[list(dict.fromkeys(["subject", PLACE, LINE, *compared, *others]))]
    firsts = frame[ROW].groupby(frame["subject"]).transform("min")
    order = np.argsort(firsts.to_numpy(), kind="stable")
    is_scripted = frame["subject"].isin(
        [name for name in frame["subject"].unique() if name.startswith(SCRIPTED)]
    )
    rows = rows.take(order[~is_scripted.to_numpy()[order]])  # programs do play alike
    before, kinds, found = rows.index, _kinds(rows, compared), list[str]()
    for search in searches:
        if len(rows) and (copies := search(rows, kinds)):
            found += [_describe(rows, copy) for copy in copies]
            rest = np.delete(np.arange(len(rows)), np.concatenate([copy.rows for copy in copies]))
            rows, kinds = rows.take(rest), kinds[rest]
    if not found:
        return before[:0]
    count, listed = len(before) - len(rows), "; ".join(found[:_SHOWN])
    if len(found) > _SHOWN:
        listed += f"; and {len(found) - _SHOWN:,} more"
    if reader.copies == "refuse":
        raise GridnoiseError(
            f"Copies would be counted ({count:,} in all): {listed}. Leave them out with "
            "--copies drop, or count them with --copies keep if they are real."
        )
    reader.cautions.append(f"Copies were left out: {listed}.")
    reader.rows["copies"] += count
    return before.difference(rows.index)


def _kinds(frame: pd.DataFrame, columns: Sequence[str]) -> Array:
    """Return a number for each row, which is equal for rows that agree in these columns."""
    return np.asarray(pd.util.hash_pandas_object(frame[list(columns)], index=False))


def _describe(frame: pd.DataFrame, copy: Copy) -> str:
    def lines(positions: Array) -> str:
        rows = frame.iloc[positions[[0, -1]]]
        first, last = rows[LINE]
        span = f"{first} to {last}" if len(positions) > 1 else first
        return f"{rows['subject'].iloc[0]!r} in {rows[PLACE].iloc[0]} {span}"

    if copy.originals[-1] > copy.rows[0]:
        return f"{lines(np.union1d(*copy))} has each row several times"
    return f"{lines(copy.rows)} repeats {lines(copy.originals)}"


def _varies(kinds: Array) -> bool:
    return len(np.unique(kinds)) > 2


def whole_people(frame: pd.DataFrame, kinds: Array, least: int = LONG_RUN) -> list[Copy]:
    """Find the subjects whose rows are all another's.

    A subject needs `least` rows, of at least three kinds, for that to be more than chance.
    """
    seen: dict[bytes, Array] = {}
    copies = []
    for own in frame.groupby("subject", sort=False).indices.values():
        if len(own) >= least and _varies(kinds[own]):
            first = seen.setdefault(kinds[own].tobytes(), own)
            if first is not own:
                copies.append(Copy(own, first))
    return copies


def doubled_rows(frame: pd.DataFrame, kinds: Array) -> list[Copy]:
    """Find the people whose runs of equal rows all have lengths with a common factor."""
    copies = []
    for own in frame.groupby("subject", sort=False).indices.values():
        ends = np.append(np.flatnonzero(np.diff(kinds[own])) + 1, len(own))
        if len(ends) >= LONG_RUN // 2 and (factor := np.gcd.reduce(ends)) > 1:
            copies.append(Copy(np.delete(own, np.s_[::factor]), own[::factor]))
    return copies


def stretches(trials: pd.DataFrame, kinds: Array) -> list[Copy]:
    """Find the stretches of trials that equal an earlier one for longer than chance allows."""
    length = math.ceil(math.log(_FALSE_ALARMS / len(kinds) ** 2) / math.log(_ALIKE))
    windows = np.zeros(max(len(kinds) - length + 1, 0), np.uint64)
    for k in range(length):
        windows *= _MIXER
        windows += kinds[k : k + len(windows)]
    # A window that spans two people or two tables gets a number of its own.
    person, table = (pd.factorize(trials[name])[0] for name in ("subject", PLACE))
    part = np.cumsum((np.diff(person, prepend=0) != 0) | (np.diff(table, prepend=0) != 0))
    spanning = np.flatnonzero(part[length - 1 :] != part[: len(windows)])
    windows[spanning] = spanning
    if np.diff(np.sort(windows)).all():  # as in most data; the search below costs much more
        return []
    _, firsts, inverse = np.unique(windows, return_index=True, return_inverse=True)
    lag = np.arange(len(windows)) - firsts[inverse]
    copies = []
    for run in _runs(lag >= length):  # a pattern that overlaps itself is a habit
        start, end, back = run[0], run[-1] + length, lag[run[0]]
        if _varies(kinds[start:end]):
            copies.append(
                Copy(np.arange(start, end), np.arange(start, min(end, start + back)) - back)
            )
    return copies


def single_rows(trials: pd.DataFrame, kinds: Array) -> list[Copy]:
    """Find whole rows that a person has twice, if a column such as a clock shows it.

    That column repeats a value in no other row.
    """
    others = [name for name in other_columns(trials) if trials[name].nunique() >= LONG_RUN]
    if not others:
        return []
    rows = _kinds(trials, ["subject", *other_columns(trials)]) + kinds
    is_copy = pd.Series(rows).duplicated().to_numpy()
    if not is_copy.any() or not any(
        (trials.duplicated(["subject", name]) == is_copy).all() for name in others
    ):
        return []
    _, firsts, inverse = np.unique(rows, return_index=True, return_inverse=True)
    return [Copy(run, firsts[inverse[run]]) for run in _runs(is_copy)]


def _runs(marked: Array) -> list[Array]:
    """Return the positions in each unbroken run of marked rows."""
    places = np.flatnonzero(marked)
    return np.split(places, np.flatnonzero(np.diff(places) > 1) + 1) if len(places) else []
