"""The sentences that reports share."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import pandas as pd

from gridnoise_gym.noise import FIELDS, completed, is_noisy, level_name
from gridnoise_gym.report import statistics

_EFFECTS = {
    "slip": "slip is the chance that a random action replaces the chosen one.",
    "density": "density is the share of moves that can jump.",
    "branching": "branching is the number of places to which one move can jump.",
}


def about_noise(levels: Iterable[Mapping[str, Any]]) -> str:
    """Return a report's paragraph that explains the kinds of noise that these levels use.

    The text is empty if no level has any noise.
    """
    used = {
        name
        for level in levels
        for name in level
        if name in FIELDS and level[name] != FIELDS[name].default
    }
    if not used:
        return ""
    opening = "A level is one setting of the noise, and the clean game has none."
    return f"{opening} {about_fields(used)}".strip()


def about_fields(used: Collection[str]) -> str:
    """Explain what some fields of the noise do, given their names."""
    sentences = []
    if "mean" in used or "std" in used:
        sentences.append(
            "A jump is a step that the noise takes in place of the game's own: all that moves "
            "lands somewhere else. Jumps grow more frequent with mean and std."
        )
    return " ".join(
        sentences + [f"The field {text}" for name, text in _EFFECTS.items() if name in used]
    )


def under(noise: Mapping[str, Any]) -> str:
    """Describe a noise setting in words, as "without noise" or "under noise (std 0.1)"."""
    return f"under noise ({level_name(completed(noise))})" if is_noisy(noise) else "without noise"


def about_means(count: int, unit: str) -> str:
    """Return a sentence that says how many runs, agents or episodes a report's means are over."""
    if count == 1:
        return f"The figures are those of one {unit}, so they have no intervals."
    return f"The figures are means of {count:,} {unit}s, and ± gives their 95% intervals."


def ranking(rows: pd.DataFrame, name: str, digits: int = 1) -> str:
    """List the means of a summary in words, from the highest to the lowest.

    An example is "9.1 ± 0.2 for greedy and 3.0 ± 0.1 for null".
    """
    rows = rows.sort_values("value", ascending=False, kind="stable")
    return listed(statistics.with_interval(rows, digits) + " for " + rows[name].astype(str))


def listed(parts: Iterable[str]) -> str:
    """Join words into a list for a sentence, as in "a, b and c"."""
    words = list(parts)
    return ", ".join([*words[:-2], " and ".join(words[-2:])])


def verdicts(gaps: pd.DataFrame) -> str:
    """Say how often training without noise beats training in noise, given `verdicts.csv`."""
    counts = gaps["clean_training_holm"].value_counts()
    wins, losses, ties, untested = (counts.get(each, 0) for each in statistics.VERDICTS)
    if untested == len(gaps):
        return "One agent gives no interval, and so no verdict on whether training clean wins."
    if len(gaps) == 1:
        outcome = "beats" if wins else "loses to" if losses else "is not shown to differ from"
        return (
            f"Training clean {outcome} training in the noise of the test. The gap in return is "
            f"{statistics.with_interval(gaps).item()}, over {gaps['n'].item():,} agents."
        )
    text = (
        f"Training clean beats training in the noise of the test in {wins} of {len(gaps)} "
        f"comparisons, and loses {losses or 'none'}."
    )
    if undecided := ties + untested:
        text += f" The tests, corrected for their number, leave {undecided} undecided."
    return text
