"""Checking that transitions are those of the two-stage task, and finding which are common."""

from collections.abc import Collection

import numpy as np
import pandas as pd
import scipy

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.people.reading import OTHER, Reader, refuse
from gridnoise_gym.suites.two_stage.codes import is_clear_minority, swapping

P_COMMON = 0.7  # unless the user gives another
_STRONG = np.log(100)  # a likelihood ratio that chance gives less than once in 100 times
_SIDES = (
    "The first choice may be a side of the screen or a key, while the symbols change sides. Name "
    "the chosen symbol with --column choice1=NAME, or give --derive choice1 if the file has both "
    "the state and the transition."
)
# This package's own files have these columns. In them, noise may have made both transitions equally
# likely.
_OWN_COLUMNS = (f"{OTHER}jumped", f"{OTHER}better")


def aligned_states(
    trials: pd.DataFrame, given: float | None, derive: Collection[str], reader: Reader
) -> pd.Series:
    """Renumber each person's states so that first choice 0 commonly leads to state 0.

    Raise an error if the transitions do not look like those of the two-stage task.

    `given` is the probability of the common transition, if the user has given it.
    """
    p_common = P_COMMON if given is None else given
    person, matches = trials["person"], trials["choice1"] == trials["state"]
    common = trials["common"] if "common" in trials else pd.Series(np.nan, trials.index)
    if "common" in trials:
        refuse_swapped(trials, "common", given, reader)

    agrees = matches == (common == 1)
    sums = (
        pd.DataFrame({"matches": matches, "told": common.notna(), "unordered": trials["unordered"]})
        .assign(agrees=agrees & common.notna(), trials=True)
        .groupby(person)
        .sum()
    )
    is_told, size = sums["told"] > 0, sums["trials"]
    swapped = is_told & (2 * sums["agrees"] < sums["told"])
    misfits = common.notna() & (agrees == swapped.to_numpy()[person])
    problem = "That does not fit this person's choices and states."
    if misfits.any() and misfits[person == person[misfits].iloc[0]].mean() > 0.2:
        problem = f"{problem} {_SIDES}"
    refuse(trials, misfits, "common", problem)

    is_open = ~is_told & ((sums["unordered"] > 0) | ("common" in derive))
    if p_common > 0.5:
        _check_rate(trials, sums["matches"], size, given, reader)
        is_reversed = ~is_told & ~is_open & is_clear_minority(sums["matches"], size)
        problem = (
            "This person's first code mostly leads to the second state, so common and rare may be "
            "swapped. Name the transition with --column common=NAME, or give --derive common to "
            "take each person's more frequent transitions as the common ones."
        )
        refuse(trials, is_reversed.to_numpy()[person], "subject", problem)
    if is_open.any():
        swapped |= is_open & _mostly_crossed(trials, sums, is_open, p_common)
        reader.note_for_all("Each person's more frequent transitions are taken as the common ones.")
    states = trials["state"] ^ swapped.to_numpy(np.int8)[person]

    share = (states == trials["choice1"]).mean()
    reader.note_for_all(f"{share:.1%} of the transitions are common.")
    return states


def checked_p_common(trials: pd.DataFrame, given: float | None, cautions: list[str]) -> float:
    """Return the probability of the common transition that the fitted models should assume.

    If the data contradict the default, raise an error. If they contradict the user's own value, add
    a caution.
    """
    p_common = P_COMMON if given is None else given
    count, size = int((trials["state"] == trials["choice1"]).sum()), len(trials)
    tails = (
        scipy.special.bdtr(count, size, p_common),
        scipy.special.bdtrc(count - 1, size, p_common),
    )
    if min(tails) < 0.001 and abs(count / size - p_common) > 0.02:
        finding = f"{count / size:.0%} of the transitions are common"
        if given is None:
            raise GridnoiseError(
                f"{finding}, and not the {p_common:.0%} that the models take by default. Give the "
                f"probability that the players knew, as in --p-common {count / size:.2f}."
            )
        cautions.append(f"{finding}. The models take it to be {given:.0%}, as --p-common says.")
    return p_common


def refuse_swapped(trials: pd.DataFrame, role: str, given: float | None, reader: Reader) -> None:
    """Raise an error if clearly less than half of a column's transitions are marked as common."""
    common, size = (trials[role] == 1).sum(), trials[role].count()
    if (given is None or given > 0.5) and is_clear_minority(common, size):
        raise GridnoiseError(
            f"The data mark only {common:,} of {size:,} transitions as common in {role}, so common "
            f"and rare may be swapped. To exchange them, give {swapping(role, reader)}."
        )


def _check_rate(
    trials: pd.DataFrame, matches: pd.Series, size: pd.Series, given: float | None, reader: Reader
) -> None:
    """Raise an error if the transitions look like tosses of a fair coin, with none being common.

    This package's own files get a caution instead, since noise can cause that.
    """
    p_common = P_COMMON if given is None else given
    p = min(p_common, 0.9)  # so that a few odd trials are not proof of a coin
    as_given, crossed = (
        count * np.log(p) + (size - count) * np.log(1 - p) for count in (matches, size - matches)
    )
    for_coin = size * np.log(0.5) - (np.logaddexp(as_given, crossed) - np.log(2))
    suspects, evidence = for_coin == for_coin.max(), for_coin.max() - np.log(10 * len(size))
    if for_coin.sum() > evidence:
        suspects, evidence = size > 0, for_coin.sum()
    if evidence < _STRONG / 2:
        return
    who = "The data's"
    if not suspects.all():
        who = f"The data of {trials['subject'][trials['person'] == suspects.idxmax()].iloc[0]!r}:"
    finding = (
        f"{who} first choices lead to one state about half of the time "
        f"({matches[suspects].sum():,} of {size[suspects].sum():,}), so only half of the "
        f"transitions look common, and not {p_common:.0%}."
    )
    if any(name in trials for name in _OWN_COLUMNS):
        reader.cautions.append(finding)
    elif evidence >= _STRONG:
        raise GridnoiseError(f"{finding} {_SIDES} If the task was so, give --p-common 0.5.")
    elif given is None:
        raise GridnoiseError(f"{finding} {_SIDES} If it is chance, give --p-common {p_common}.")


def _mostly_crossed(
    trials: pd.DataFrame, sums: pd.DataFrame, is_open: pd.Series, p_common: float
) -> pd.Series:
    """Tell, for each person, whether first choice 0 commonly leads to state 1.

    A person whose trials leave that in doubt follows the clear cases, if five or more all agree.
    Otherwise such a person is refused.
    """
    p = np.clip(p_common, 0.01, 0.99)
    lead = (sums["trials"] - 2 * sums["matches"]) * np.log(p / (1 - p))
    is_clear = lead.abs() > _STRONG
    ways = set((lead > 0)[is_open & is_clear])
    if len(ways) == 1 and (is_open & is_clear).sum() >= 5:
        return (lead > 0).where(is_clear, ways.pop())
    problem = (
        "This person's trials do not show which state each choice commonly leads to. Name the "
        "transition with --column common=NAME, or number the labels so that choice 0 commonly "
        "leads to state 0, as in --code state:red=0 --code state:blue=1."
    )
    in_doubt = is_open & (lead.abs() < _STRONG / 2)
    refuse(trials, in_doubt.to_numpy()[trials["person"]], "subject", problem)
    return lead > 0
