"""Aggregates of scores by `[run, task]`, as Agarwal et al. (2021) define them for rliable.

Each comes with the 95% percentile interval of a bootstrap that resamples each task's runs apart.
"""

from typing import NamedTuple

import numpy as np

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.report import resampling

RESAMPLES = 2000


class Interval(NamedTuple):
    """An estimate, and its interval, which is NaN for a single run."""

    value: Array
    ci_low: Array
    ci_high: Array


def _counts(shape: tuple[int, ...], seed: int = 0) -> Array:
    """By `[run, task, sample]`: how often the data, and then each resample, holds a run."""
    runs, tasks = shape
    drawn = np.random.default_rng(seed).multinomial(runs, [1 / runs] * runs, (RESAMPLES, tasks))
    return np.ascontiguousarray(np.concatenate([np.ones((1, tasks, runs)), drawn]).T, np.uint8)


def _interval(samples: Array, runs: int) -> Interval:
    ends = np.quantile(samples[..., 1:], [0.025, 0.975], axis=-1)
    return Interval(samples[..., 0], *(ends if runs > 1 else ends * np.nan))


def interquartile_mean(scores: Array) -> Interval:
    """The mean of the middle half of all runs of all tasks."""
    counts = _counts(scores.shape).reshape(scores.size, -1)
    return _interval(resampling.interquartile_mean(scores.ravel(), counts), len(scores))


def performance_profile(scores: Array, thresholds: Array) -> Interval:
    """For each threshold, the share of all runs that score above it."""
    above = (scores.ravel() > thresholds[:, None]).astype(float)
    counts = _counts(scores.shape).reshape(scores.size, -1)
    return _interval(above @ counts / scores.size, len(scores))


def probability_of_improvement(first: Array, second: Array) -> Interval:
    """The chance that a run of `first` beats one of `second` on a task. A tie counts half."""
    ours, theirs = _counts(first.shape), _counts(second.shape, 1)
    chances = []
    for task in range(first.shape[1]):
        wins = (np.sign(first[:, task, None] - second[:, task]) + 1) / 2
        chances.append((ours[:, task] * (wins @ theirs[:, task])).sum(axis=0))
    pairs = len(first) * len(second)
    return _interval(np.mean(chances, axis=0) / pairs, min(len(first), len(second)))
