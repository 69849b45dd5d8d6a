"""Robust statistics of agents (Agarwal et al. 2021), with bootstrap intervals.

A resample is stored as the number of times that it holds each agent, so the agents are sorted once
for all resamples.
"""

import functools
from collections.abc import Callable, Sequence

import numpy as np
import pandas as pd

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.report.statistics import Axis, labels

RESAMPLES = 1000
_BATCHES = 20  # a statistic takes the resamples in this many parts, which keeps its arrays small


def interquartile_mean(values: Array, counts: Array | None = None) -> Array:
    """Return the mean of the middle half; with `counts[agent, resample]`, that of each resample."""
    size, order = len(values), np.argsort(values)
    cut, ranks = size // 4, _weights(counts, size)[order].cumsum(axis=0)
    in_middle = np.diff(ranks.clip(cut, size - cut), axis=0, prepend=cut)
    sums: Array = (values[order, None] * in_middle).sum(axis=0)
    return np.squeeze(sums / (size - 2 * cut))


def probability_of_improvement(first: Array, second: Array, counts: Array | None = None) -> Array:
    """Return the chance that an agent of `first` beats one of `second`. A tie counts half."""
    size, order, weights = len(first), np.argsort(second), _weights(counts, len(first))
    # `below[k]` is how often each resample holds the `k` lowest agents of `second`.
    below = np.insert(weights[order].cumsum(axis=0), 0, 0, axis=0)
    beaten = below[np.searchsorted(second[order], first, "left")]
    beaten_or_tied = below[np.searchsorted(second[order], first, "right")]
    half_wins: Array = (weights * (beaten + beaten_or_tied)).sum(axis=0)
    return np.squeeze(half_wins / (2 * size * size))


def _weights(counts: Array | None, size: int) -> Array:
    return np.ones((size, 1), np.int64) if counts is None else counts.astype(np.int64)


@functools.lru_cache(maxsize=2)
def _resamples(size: int) -> Array:
    """Counts by `[agent, resample]`, of the draws that SciPy's `bootstrap` makes from seed 0."""
    rng, counts = np.random.default_rng(0), np.empty((size, RESAMPLES), np.uint8)
    for resample in counts.T:
        resample[:] = np.bincount(rng.integers(size, size=size), minlength=size)
    return counts


def bootstrap(
    statistic: Callable[..., Array], samples: Sequence[Array], metric: str, *axes: Axis
) -> pd.DataFrame:
    """As `summarise`, for a statistic above, with the 95% percentile interval.

    An agent's values in all of `samples` are resampled together, which keeps them paired.
    """
    frame, rows = labels(axes), []
    for column in np.stack([each.reshape(len(each), len(frame)) for each in samples]).T:
        data = column[~np.isnan(column).any(axis=1)].T
        size, interval = data.shape[1], np.full(2, np.nan)
        if size > 1:
            batches = np.split(_resamples(size), _BATCHES, axis=1)
            interval = np.quantile([statistic(*data, each) for each in batches], [0.025, 0.975])
        rows.append((metric, float(statistic(*data)) if size else np.nan, *interval, size))
    frame[["metric", "value", "ci_low", "ci_high", "n"]] = pd.DataFrame(rows)
    return frame[frame["n"] > 0]
