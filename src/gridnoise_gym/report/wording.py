"""The sentences that reports share."""

from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from gridnoise_gym.analysis import statistics
from gridnoise_gym.noise import FIELDS

_EFFECTS = {
    "slip": "slip is the chance that a random action replaces the chosen one.",
    "density": "density is the share of moves that can jump.",
    "branching": "branching is the number of places to which one move can jump.",
}


def about_noise(levels: Iterable[Mapping[str, Any]]) -> str:
    """What a level and a jump are, and what those fields do that some of `levels` use."""
    used = {
        name
        for level in levels
        for name in level
        if name in FIELDS and level[name] != FIELDS[name].default
    }
    if not used:
        return ""
    sentences = ["A level is one setting of the noise, and the clean game has none."]
    if used & {"mean", "std"}:
        sentences.append(
            "A jump is a step that the noise takes in place of the game's own: all that moves "
            "lands somewhere else. Jumps grow more frequent with mean and std."
        )
    return " ".join(
        sentences + [f"The field {text}" for name, text in _EFFECTS.items() if name in used]
    )


def ranking(rows: pd.DataFrame, name: str, digits: int = 1) -> str:
    """Rows of a summary from the highest down: "9.1 ± 0.2 for greedy and 3.0 ± 0.1 for null"."""
    rows = rows.sort_values("value", ascending=False, kind="stable")
    return listed(statistics.with_interval(rows, digits) + " for " + rows[name].astype(str))


def listed(parts: Iterable[str]) -> str:
    """Join some words as in "a, b and c"."""
    words = list(parts)
    return ", ".join([*words[:-2], " and ".join(words[-2:])])


def verdicts(found: pd.Series) -> str:
    """How often training clean wins, from the verdict of each comparison."""
    wins, losses, ties, untested = ((found == each).sum() for each in statistics.VERDICTS)
    if untested:
        return "One agent gives no interval, and so no verdict on whether training clean wins."
    if len(found) == 1:
        outcome = "beats" if wins else "loses to" if losses else "is too close to call against"
        return f"Training clean {outcome} training in the noise of the test."
    rest = [f"it loses {losses}"] * bool(losses) + [f"{ties} too close to call"] * bool(ties)
    return (
        f"Training clean beats training in the noise of the test in {wins} of {len(found)} "
        "comparisons" + (f" ({'; '.join(rest)})." if rest else ".")
    )
