"""What a review finds, in numbers and words: how much an agent loses, and in which situations."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridnoise_gym.scoring.regret import RegretSplit

_ROUNDING = 1e-6  # A regret below this share of the range of returns is the solver's rounding.
_TELLING = 0.1  # A situation is named if its share of the regret exceeds that of the steps by this.
_MINOR = 0.02  # The time limit is left out of a verdict if its share of the regret is below this.
_Z = 1.96  # A 95% interval reaches this many standard errors to each side.


class Scale:
    """Writes returns with as many digits as suit the range of returns in a review.

    Attributes:
        rounding: A cost below this is no cost.
    """

    def __init__(self, boards: pd.DataFrame) -> None:
        returns = boards[["return", "optimal", "random"]].mean()
        spread = max(returns.max() - returns.min(), _ROUNDING * returns.abs().max()) or 1.0
        self._digits = max(3 - math.floor(math.log10(spread)), 1)
        self.rounding = _ROUNDING * spread

    def __call__(self, value: float, std_error: float = 0.0) -> str:
        """Write a value, with its 95% interval if it has a standard error."""
        text = f"{value:z,.{self._digits}f}"
        return f"{text} ± {_Z * std_error:,.{self._digits}f}" if std_error > 0 else text

    def mean(self, values: pd.Series, std_errors: pd.Series) -> str:
        """Write the mean over boards, whose episodes are independent."""
        return self(values.mean(), math.sqrt((std_errors**2).sum()) / len(values))


def percent(share: float) -> str:
    """Write a share as a percentage, with a decimal if it is close to 0 or 100."""
    if 1e-9 < share <= 0.0005:
        return "under 0.1%"
    is_near_an_end = 0.0005 < min(share, abs(1 - share)) < 0.01
    return f"{share:z.1%}" if is_near_an_end else f"{share:z.0%}"


def situations(split: RegretSplit) -> dict[str, str]:
    """Return the fields by which the task sorts the regret and that vary, with their words."""
    named, states = split.game.situations, split.states
    return {
        name: words
        for name, words in named.items()
        if name in states and states[name].nunique() > 1
    }


def shares_by(states: pd.DataFrame, field: str) -> pd.DataFrame:
    """Return the shares of all `visits` and of all `regret` that each value of a field has."""
    figures = states[["visits", "regret"]]
    return figures.groupby(states[field]).sum() / figures.sum()


class Situation(NamedTuple):
    """Some of an agent's steps, as words that follow "its steps", with their two shares."""

    words: str
    visits: float
    regret: float


def _candidates(shares: pd.DataFrame, words: str) -> Iterator[Situation]:
    """Yield each situation that one value of a field, or one threshold, marks out."""
    if pd.api.types.is_bool_dtype(shares.index):
        for flag, visits, regret in shares.itertuples():
            yield Situation(f"taken while {'' if flag else 'not '}{words}", visits, regret)
    elif pd.api.types.is_numeric_dtype(shares.index):
        for side, summed in ("at most", shares.cumsum()), ("at least", shares[::-1].cumsum()):
            for place, (value, visits, regret) in enumerate(summed.itertuples()):
                bound = f"{side} {value:g}" if place else f"{value:g}"
                yield Situation(f"where {words} is {bound}", visits, regret)
    else:
        for value, visits, regret in shares.itertuples():
            yield Situation(f"where {words} is {value}", visits, regret)


def worst_situation(states: pd.DataFrame, field: str, words: str) -> Situation:
    """Return the situation whose share of the regret exceeds that of the steps by most."""
    candidates = _candidates(shares_by(states, field), words)
    return max(candidates, key=lambda each: each.regret - each.visits)


def has_costly_moves(split: RegretSplit) -> bool:
    """Return whether the agent's moves cost more than rounding."""
    return bool(split.states["regret"].sum() / len(split.boards) > Scale(split.boards).rounding)


def verdict(split: RegretSplit) -> str:
    """Say in one sentence how much the agent loses to optimal play, and where most of it arises."""
    boards, scale = split.boards, Scale(split.boards)
    regret, at_limit = boards["regret_from_gaps"].mean(), boards["regret_at_limit"].mean()
    start = f"On {len(boards):,} boards the agent" if len(boards) > 1 else "The agent"
    is_exact = boards["exact"].all()
    if is_exact and regret <= scale.rounding:
        return f"{start} plays optimally."
    lost = scale.mean(boards["regret_from_gaps"], boards["from_gaps_std_error"])
    start += f" earns {lost} less than optimal play in an episode"
    if regret <= scale.rounding:
        return f"{start}, so the sampled episodes show no regret."
    start += ", and" if is_exact else ", and in the sampled episodes"
    if at_limit >= regret / 2 or not has_costly_moves(split):
        return f"{start} {percent(min(at_limit / regret, 1))} of that is due to the time limit."
    whole = "that" if abs(at_limit) < _MINOR * regret else "what its moves cost"
    return f"{start} {_where(split, whole)}."


def _where(split: RegretSplit, whole: str) -> str:
    """Say in which situations, or else in how few states, the regret named `whole` arises."""
    states = split.states
    found = [worst_situation(states, *each) for each in situations(split).items()]
    worst = max(found, key=lambda each: each.regret - each.visits, default=None)
    if worst and worst.regret - worst.visits >= _TELLING:
        steps = f"the {percent(worst.visits)} of its steps {worst.words}"
        return f"{percent(worst.regret)} of {whole} arises in {steps}"
    shares = np.sort(states["regret"].to_numpy())[::-1].cumsum() / states["regret"].sum()
    count = int(np.searchsorted(shares, 0.5)) + 1
    return (
        f"{percent(shares[count - 1])} of {whole} arises in {count:,} of the {len(states):,} "
        "states that it reaches"
    )
