"""Robust statistics of scores (Agarwal et al. 2021), with their 95% bootstrap intervals.

Scores are arrays by `[run, task]`, where a run is one agent's training. A resample is stored as the
number of times that it holds each score, in `counts[run, task, resample]`, so that the scores are
sorted once for many resamples. Each statistic returns its resamples on the last axis.

Stored result folders must give the same tables again, so the seeds and the draws never change.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.report.statistics import Axis, labels

# A statistic takes one or more arrays of scores, and then the counts of each.
Statistic = Callable[..., Array]
_PAIRED_RESAMPLES, _STRATIFIED_RESAMPLES = 1000, 2000
_MAX_BATCHES, _BATCH_SIZE = 20, 50_000  # A statistic is quickest on about this many counts.


class Interval(NamedTuple):
    """An estimate and the ends of its interval. The ends are NaN if there was only one run."""

    value: Array
    ci_low: Array
    ci_high: Array


def interquartile_mean(scores: Array, counts: Array) -> Array:
    """Return the mean of the middle half of `scores` in each bootstrap resample.

    `counts` says how often each resample holds each score.
    """
    values, size = scores.ravel(), scores.size
    order, cut = np.argsort(values), size // 4
    ranks = counts.reshape(size, -1)[order].cumsum(axis=0, dtype=np.int64)
    in_middle = np.diff(ranks.clip(cut, size - cut), axis=0, prepend=cut)
    sums: Array = (values[order, None] * in_middle).sum(axis=0)
    return sums / (size - 2 * cut)


def performance_profile(scores: Array, counts: Array, thresholds: Array) -> Array:
    """Return the share of `scores` that lie above each threshold, in each bootstrap resample.

    `counts` says how often each resample holds each score.
    """
    above = (scores.ravel() > thresholds[:, None]).astype(float)
    return np.asarray(above @ counts.reshape(scores.size, -1) / scores.size)


def probability_of_improvement(
    first: Array, second: Array, first_counts: Array, second_counts: Array
) -> Array:
    """Return the chance that a run of `first` beats a run of `second`, for each resample.

    A tie counts half. Runs are compared within each task, and the result is the mean over tasks.
    """
    wins = []
    for task, (ours, theirs) in enumerate(zip(first.T, second.T, strict=True)):
        order = np.argsort(theirs)
        # `below[k]` is how often each resample holds the `k` lowest scores of `second`.
        below = np.insert(second_counts[order, task].cumsum(axis=0, dtype=np.int64), 0, 0, axis=0)
        beaten = below[np.searchsorted(theirs[order], ours, "left")]
        beaten_or_tied = below[np.searchsorted(theirs[order], ours, "right")]
        wins.append((first_counts[:, task] * (beaten + beaten_or_tied)).sum(axis=0) / 2)
    return np.asarray(np.mean(wins, axis=0) / (len(first) * len(second)))


def _interval(statistic: Statistic, samples: Sequence[Array], counts: Sequence[Array]) -> Interval:
    """Return a statistic of `samples`, with its 95% percentile bootstrap interval.

    `counts` says how often each resample holds each value of each sample.
    """
    value = statistic(*samples, *(np.ones((*each.shape, 1), np.uint8) for each in samples))[..., 0]
    if min(map(len, samples)) == 1:
        return Interval(value, value * np.nan, value * np.nan)
    n_batches = min(1 + counts[0].size // _BATCH_SIZE, _MAX_BATCHES)
    batches = zip(*(np.array_split(each, n_batches, axis=-1) for each in counts), strict=True)
    found = np.concatenate([statistic(*samples, *batch) for batch in batches], axis=-1)
    return Interval(value, *np.quantile(found, [0.025, 0.975], axis=-1))


def stratified(statistic: Statistic, *samples: Array) -> Interval:
    """Bootstrap a statistic of scores by `[run, task]`, as rliable does.

    The runs of each task, and of each of `samples`, are resampled independently.
    """
    counts = []
    for seed, (runs, tasks) in enumerate(each.shape for each in samples):
        rng, shape = np.random.default_rng(seed), (_STRATIFIED_RESAMPLES, tasks)
        counts.append(rng.multinomial(runs, [1 / runs] * runs, shape).T.astype(np.uint8, order="C"))
    return _interval(statistic, samples, counts)


@functools.lru_cache(maxsize=2)
def _paired_counts(runs: int) -> Array:
    """Return how often each of `runs` runs is drawn in each bootstrap resample.

    The resamples are those that SciPy's `bootstrap` draws from seed 0.
    """
    rng, counts = np.random.default_rng(0), np.empty((runs, _PAIRED_RESAMPLES), np.uint8)
    for resample in counts.T:
        resample[:] = np.bincount(rng.integers(runs, size=runs), minlength=runs)
    return counts[:, None]


def bootstrap(
    statistic: Statistic, samples: Sequence[Array], metric: str, *axes: Axis
) -> pd.DataFrame:
    """Return a table of a statistic over agents, with its 95% bootstrap interval.

    Each array in `samples` has the agents first, and then the `axes` in order. The table has a row
    for each combination of the axes' labels at which an agent was measured. An agent's values in
    all of `samples` are resampled together, which keeps them paired.
    """
    frame, rows = labels(axes), []
    for column in np.stack([each.reshape(len(each), len(frame)) for each in samples]).T:
        measured = column[~np.isnan(column).any(axis=1)]  # by agent and sample
        numbers = [np.nan] * 3
        if size := len(measured):
            scores, counts = np.hsplit(measured, len(samples)), _paired_counts(size)
            numbers = list(map(float, _interval(statistic, scores, [counts] * len(samples))))
        rows.append((metric, *numbers, size))
    frame[["metric", "value", "ci_low", "ci_high", "n"]] = pd.DataFrame(rows)
    return frame[frame["n"] > 0]
