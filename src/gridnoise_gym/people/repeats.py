"""Finding data that were copied under another subject's name or with new trial numbers."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.people.order import ROW
from gridnoise_gym.people.reading import LINE, OTHER, PLACE, SCRIPTED, Reader, other_columns

LONG_RUN = 20  # this many rows in a row do not agree by chance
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


# A search finds copies in a frame. It is also given a hash of each row, which is the same for rows
# that agree.
Search = Callable[[pd.DataFrame, Array], list[Copy]]


def copies_in(
    frame: pd.DataFrame, columns: Sequence[str], searches: Sequence[Search], reader: Reader
) -> pd.Index:
    """Search people's data for copied rows, and return the index of those to leave out.

    The reader's `copies` option says whether copies are dropped, kept, or refused with an error.
    The frame must be sorted by person and trial, by `in_order`. Two rows agree if they are equal in
    `columns` and in any response times of a study. If two people agree, the one who comes later in
    the files is the copy.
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
    # Scripted players are not searched, because programs really do play alike.
    rows = rows.take(order[~is_scripted.to_numpy()[order]])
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
    """Hash each row, so that rows that agree in these columns get the same number."""
    return np.asarray(pd.util.hash_pandas_object(frame[list(columns)], index=False))


def _describe(frame: pd.DataFrame, copy: Copy) -> str:
    """Say which lines of a file are a copy, and which lines they repeat."""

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
    """Find the subjects whose rows are, from first to last, the same as another subject's.

    To rule out chance, a subject must have at least `least` rows, of which three or more differ.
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
    """Find the people who have every row twice, or several times, in succession.

    This shows as runs of equal rows whose lengths all have a common factor.
    """
    copies = []
    for own in frame.groupby("subject", sort=False).indices.values():
        ends = np.append(np.flatnonzero(np.diff(kinds[own])) + 1, len(own))
        if len(ends) >= LONG_RUN // 2 and (factor := np.gcd.reduce(ends)) > 1:
            copies.append(Copy(np.delete(own, np.s_[::factor]), own[::factor]))
    return copies


def stretches(trials: pd.DataFrame, kinds: Array) -> list[Copy]:
    """Find stretches of trials that repeat an earlier stretch for longer than chance allows."""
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
    # Most data have no repeated window, and the search below costs much more than this test.
    if np.diff(np.sort(windows)).all():
        return []
    _, firsts, inverse = np.unique(windows, return_index=True, return_inverse=True)
    lag = np.arange(len(windows)) - firsts[inverse]
    copies = []
    # A pattern that overlaps its own repetition is a habit, and does not count as a copy.
    for run in _runs(lag >= length):
        start, end, back = run[0], run[-1] + length, lag[run[0]]
        if _varies(kinds[start:end]):
            copies.append(
                Copy(np.arange(start, end), np.arange(start, min(end, start + back)) - back)
            )
    return copies


def single_rows(trials: pd.DataFrame, kinds: Array) -> list[Copy]:
    """Find single rows that occur twice in one person's data.

    They count as copies only if some column, such as a timestamp, repeats its value in those rows
    and in no others.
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
    """Split the positions at which a mask is true into runs of consecutive positions."""
    places = np.flatnonzero(marked)
    return np.split(places, np.flatnonzero(np.diff(places) > 1) + 1) if len(places) else []
