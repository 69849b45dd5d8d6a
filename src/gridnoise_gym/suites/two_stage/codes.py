"""Converting a lab's codes for choices, states, transitions and rewards into 0 and 1."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import scipy

from gridnoise_gym.people.cells import number_of, plain
from gridnoise_gym.people.reading import DataTable, Reader, quoted, recoding, refuse

CODED = ("choice1", "state", "choice2")
_WORDS = {
    "reward": dict.fromkeys(("win", "won", "reward", "rewarded", "rew", "gain", "y"), 1)
    | dict.fromkeys(("loss", "lose", "lost", "nowin", "noreward", "unrewarded", "nothing"), 0)
    | dict.fromkeys(("notrewarded", "nonrewarded", "unrew", "norew", "n"), 0),
    "common": dict.fromkeys(("common", "c", "frequent", "likely", "y"), 1)
    | dict.fromkeys(("rare", "r", "uncommon", "infrequent", "unlikely", "n"), 0),
    "missed": {"slow": 1, "y": 1, "ok": 0, "n": 0},
    "stay": {"stay": 1, "stayed": 1, "y": 1, "switch": 0, "switched": 0, "shift": 0, "n": 0},
}
_FIRST_KEY_CODE = 8  # numbers from this one up are taken as labels, such as the codes of keys
_BEFORE = ("previous", "prev", "last", "prior", "lag", "lagged")


def is_clear_minority(count: object, total: object) -> np.ndarray:
    """Tell whether a fair coin would give as few as `count` of `total` less than once in 100."""
    return np.asarray(scipy.special.bdtr(count, total, 0.5) < 0.01)


def _has_words(column: pd.Series) -> bool:
    return not pd.api.types.is_numeric_dtype(column)


def decoded(
    table: DataTable, reader: Reader, coded_from: int | None, derive: Collection[str]
) -> pd.DataFrame:
    """Convert one table's choices, states and rewards from the lab's codes into 0 and 1.

    Two columns are added. `valid` marks the complete trials. `unordered` marks tables whose labels
    do not say which state each first choice commonly leads to.
    """
    frame = table.frame
    refuse(frame, frame["subject"] == "", "subject", "Every row needs one.")
    for role in frame.columns.intersection(list(_WORDS)):
        frame[role] = known_words(frame, role)
    roles = [role for role in CODED if role in frame]
    numeric = [role for role in roles if not _has_words(frame[role])]
    chose = frame[roles].notna().all(axis=1) & (frame[numeric] >= 0).all(axis=1)
    if "missed" in frame:
        chose &= frame["missed"].fillna(0) == 0
    if coded_from is None and _zero_marks_missed(frame[chose], numeric):
        reader.notes["Choices count from 1, and 0 marks a missed trial."] += 1
        coded_from = 1
    for role in numeric:
        # States may count from a lower number than choices do.
        if coded_from and (role != "state" or frame.loc[chose, role].max() > coded_from):
            chose &= frame[role] >= coded_from
    valid = chose & frame["reward"].notna()
    for role in numeric:
        if set(frame[role].dropna().unique()) == {-1, 1}:
            problem = f"That could be a choice, or a missed trial. {recoding(role, -1)}"
            refuse(frame, frame[role] == -1, role, problem)
    frame["reward"] = _rewards(frame, chose, reader)
    if "common" in frame:
        frame = _with_transitions(frame, valid, table.names["common"], reader)

    used, labels = frame[valid], [role for role in roles if role not in numeric]
    labels += [role for role in numeric if _has_key_codes(used, role)]
    has_four = "choice2" not in labels and used["choice2"].nunique() > 2
    if "state" not in frame and not has_four and "common" not in frame:
        problem = (
            "Its codes do not show the state. Name that, or the transition: "
            "--column state=NAME, or --column common=NAME."
        )
        refuse(used, used["choice2"].notna(), "choice2", problem)
    if "state" in frame and has_four:
        has_four = used.groupby(["subject", "state"])["choice2"].nunique().max() <= 2
    sizes = {
        role: 4 if role == "choice2" and has_four else 2 for role in roles if role not in labels
    }
    for role, first in _first_codes(used, sizes, coded_from).items():
        frame[role] -= first
    for role in [role for role in labels if role != "choice2"]:
        frame[role] = _ranks(used, role, ["subject"], reader)

    if has_four and "state" not in frame:
        frame["state"] = frame["choice2"] // 2
        reader.notes["The state follows from which of four second choices was made."] += 1
    frame, valid = _with_derived(frame, valid, table.label, derive, reader)
    if "choice2" in labels:
        frame["choice2"] = _ranks(frame[valid], "choice2", ["subject", "state"], reader)
    elif has_four:
        pair = (frame["choice2"] // 2)[valid].groupby([frame["subject"], frame["state"]])
        problem = "Of four codes, the first two must be one state's, and the last two the other's."
        refuse(frame[valid], pair.transform("nunique") > 1, "choice2", problem)
        frame["choice2"] %= 2
    for role in (*CODED, "reward"):
        frame[role] = frame[role].where(valid, 0).astype(np.int8)
    return frame.assign(valid=valid, unordered=bool({"choice1", "state"} & set(labels)))


def _has_key_codes(used: pd.DataFrame, role: str) -> bool:
    """Tell whether a column's numbers are mere labels, such as the codes of keys.

    Four consecutive codes of the second choice are not labels if nothing else shows the state.
    """
    low, high = used[role].min(), used[role].max()
    is_four = role == "choice2" and high - low == 3 and used[role].nunique() == 4
    return bool(low >= _FIRST_KEY_CODE) and not (is_four and not {"state", "common"} & set(used))


def swapping(role: str, reader: Reader) -> str:
    """Return the `--code` options that would exchange common and rare in the user's files."""
    options = []
    for cell, text in reader.spellings[role].items():
        number = number_of(text)
        value = _WORDS["common"].get(plain(text), np.nan) if number is None else number
        if not np.isnan(value):
            options.append(f"--code {quoted(f'{role}:{cell}', int(value <= 0))}")
    return " ".join(options)


def known_words(frame: pd.DataFrame, role: str) -> pd.Series:
    """Return a column as numbers, reading usual words such as "win" and "loss" as 1 and 0."""
    if not _has_words(frame[role]):
        return frame[role]
    words, known = frame[role].astype(object), _WORDS[role.removeprefix("previous_")]
    values = {word: known.get(plain(word)) for word in words.dropna().unique()}
    values |= {word: int(word) for word in values if word in ("0", "1")}
    if unknown := [word for word, value in values.items() if value is None]:
        refuse(frame, words == unknown[0], role, f"It must be 1 or 0. {recoding(role, unknown[0])}")
    return words.map(values).astype(np.float32)


def _zero_marks_missed(frame: pd.DataFrame, roles: list[str]) -> bool:
    """Tell whether the data use 0 for a missed trial, rather than for a choice.

    They do if 0 is a rare extra code in two columns, or in a column whose other codes are 2 and 3.
    """
    signs = 0
    for role in roles:
        codes = sorted(frame[role].unique())
        if len(codes) in (3, 5) and codes[0] == 0 and (frame[role] == 0).mean() < 0.2:
            # People whose codes count from 0 have a 0, and lack the highest code.
            ends = frame.groupby("subject")[role].agg(["min", "max", "mean"])
            if ((ends["min"] == 0) & (ends["max"] < codes[-1]) & (ends["mean"] < 0.8)).any():
                return False
            signs += 2 if codes == [0, 2, 3] else 1
    return signs >= 2


def refuse_lone_value(frame: pd.DataFrame, wanted: pd.Series, role: str) -> None:
    """Raise an error if a column has one value and many empty cells, which may mean the other."""
    given = frame.loc[wanted, role]
    if given.nunique() == 1 and given.isna().mean() > 0.1:
        problem = (
            f"Every other {role} is {given.max():g}, so this may not be a missed trial. Say what "
            f"it stands for, as in --code {role}:=0 for an empty cell or --code {role}:none=0."
        )
        refuse(frame, wanted & frame[role].isna(), role, problem)


def _rewards(frame: pd.DataFrame, chose: pd.Series, reader: Reader) -> pd.Series:
    """Return a table's rewards as 1 and 0, and raise an error if they cannot be read so."""
    refuse_lone_value(frame, chose, "reward")
    rewards = frame["reward"]
    values = sorted(rewards[chose].dropna().unique())
    if len(values) == 2 and values != [0, 1] and values[1] > 0 and values[0] in (0, -values[1]):
        reader.notes[f"A reward of {values[1]:g} counts as 1, and {values[0]:g} as 0."] += 1
        return (rewards > 0).astype(np.float32).where(rewards.notna())
    bad = chose & rewards.notna() & ~rewards.isin([0, 1])
    if bad.any():
        advice = recoding("reward", rewards[bad].iloc[0])
        refuse(frame, bad, "reward", f"It must be 0 or 1, or empty in a missed trial. {advice}")
    return rewards


def _with_transitions(
    frame: pd.DataFrame, valid: pd.Series, name: str, reader: Reader
) -> pd.DataFrame:
    """Convert the column of transitions to 1 for common and 0 for rare.

    If its name, such as "transition", does not say which code is which, a code that is clearly the
    more frequent is taken as common.
    """
    counts = frame.loc[valid, "common"].value_counts()
    is_told = "common" in plain(name) and "uncommon" not in plain(name)
    if not is_told and len(counts) == 2 and is_clear_minority(counts.iloc[1], counts.sum()):
        if list(counts.index) != [1, 0]:
            reader.notes[f"In {name!r}, the more frequent {counts.index[0]:g} is common."] += 1
        codes = dict(zip(counts.index, (1, 0), strict=True))
        return frame.assign(common=frame["common"].map(codes).astype(np.float32))
    bad = valid & ~frame["common"].fillna(0).isin([0, 1])
    if bad.any() and "common" not in reader.columns and not is_told and "state" in frame:
        reader.notes[f"{name!r} does not hold two kinds of transition, and was not used."] += 1
        return frame.drop(columns="common")
    if bad.any():
        advice = recoding("common", frame["common"][bad].iloc[0])
        refuse(frame, bad, "common", f"It must be 1 or 0. {advice}")
    return frame


def _first_codes(
    used: pd.DataFrame, sizes: dict[str, int], coded_from: int | None
) -> dict[str, int]:
    """Find the number from which each column of choices or states counts.

    Where a column leaves that open, it is taken to count as the columns of choices do.
    """
    options = {role: _possible_firsts(used, role, size, coded_from) for role, size in sizes.items()}
    settled = {
        firsts[0] for role, firsts in options.items() if len(firsts) == 1 and role != "state"
    }
    hint, result = settled if coded_from is None else {coded_from}, {}
    for role, firsts in options.items():
        chosen = firsts if len(firsts) == 1 else [first for first in firsts if hint == {first}]
        if not chosen:
            problem = f"It could count from {firsts[0]} or from {firsts[1]}. Give --coded-from."
            if coded_from is not None:
                problem = f"It could be either of the two. {recoding(role, used[role].max())}"
            refuse(used, used[role].notna(), role, problem)
        result[role] = chosen[0] if chosen else 0
    return result


def _possible_firsts(used: pd.DataFrame, role: str, size: int, coded_from: int | None) -> list[int]:
    """Return the numbers from which a column's codes could count, or raise an error if none fits.

    The user's `coded_from` is tried first, then the usual starts (0, 1, and 2 for states), and then
    any other.
    """
    counts = used[role].value_counts()

    def within(first: int) -> pd.Series:
        return counts[counts.index.isin(range(first, first + size))]

    given = [] if coded_from is None or role == "state" else [coded_from]
    usual = list(range(3 if role == "state" else 2))
    commonest = int(counts.index[0]) if len(counts) else 0
    others = list(range(max(commonest - size + 1, 0), commonest + 1))
    for candidates in (given, usual, others):
        if firsts := [first for first in candidates if len(within(first)) == len(counts)]:
            return firsts
    likeliest = max([*usual, *others], key=lambda first: within(first).sum())
    bad = ~used[role].isin(within(likeliest).index)
    advice = recoding(role, used[role][bad].iloc[0])
    if 0 in counts and not coded_from:
        advice = f"If 0 marks a missed trial, give --coded-from 1. Or else: {advice}"
    refuse(used, bad, role, f"That makes more than {size} codes in a row. {advice}")
    return []


def _ranks(used: pd.DataFrame, role: str, within: list[str], reader: Reader) -> pd.Series:
    """Replace a column's labels with 0 and 1, in sorted order.

    If there are more than two labels, each group of the columns `within` may have its own two.
    """
    codes, labels = pd.factorize(used[role].astype(object), sort=True)
    ranks = pd.Series(codes, used.index)
    if len(labels) > 2:
        groups = [used[name] for name in within]
        too_many = ranks.groupby(groups).transform("nunique") > 2
        if too_many.any():
            word = used[role][too_many].astype(object).value_counts().index[-1]  # the rarest
            problem = f"That makes more than two codes. {recoding(role, word)}"
            refuse(used, too_many & (used[role] == word), role, problem)
        ranks = ranks.groupby(groups).rank(method="dense") - 1
    shown = ", ".join(repr(each).removesuffix(".0") for each in labels[:6])
    reader.notes[f"The labels of {role} are numbered in sorted order: {shown}."] += 1
    return ranks


def _with_derived(
    frame: pd.DataFrame, valid: pd.Series, label: str, derive: Collection[str], reader: Reader
) -> tuple[pd.DataFrame, pd.Series]:
    """Derive the first choice from the state and the transition, or the state from the other two.

    Return the trials, and a mask of those that are still valid.
    """
    if "choice1" in derive or "choice1" not in frame:
        role, known = "choice1", "state"
    elif "state" not in frame:
        role, known = "state", "choice1"
    else:
        return frame, valid
    for needed in (known, "common"):
        if needed not in frame:
            raise reader.no_column(label, needed, f"It is needed to derive {role}. ")
    refuse_lone_value(frame, valid, "common")
    reader.notes[f"{role} was derived from {known} and the transition."] += 1
    if (valid & frame["common"].isna()).any():
        reader.notes["A trial without its transition counts as missed."] += 1
    derived = (frame[known] != 1 - frame["common"]).astype(np.int8)
    return frame.assign(**{role: derived}), valid & frame["common"].notna()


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


def decoded_pairs(table: DataTable, reader: Reader) -> pd.DataFrame:
    """Convert a table that is already lagged into 1 and 0, and mark its complete rows `valid`.

    Each row of such a table says whether a person stayed, and what happened in the trial before.
    """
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
