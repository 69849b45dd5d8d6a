"""The row kernel and population training, on one core."""

from collections.abc import Iterator

import gymnasium as gym
import numpy as np

from benchmarks.envs import V3, frozen_lake
from benchmarks.measure import NOISE, Row, race
from gridnoise_gym import Noise, Population
from gridnoise_gym.kernels import weights
from gridnoise_gym.kernels.rows import jump_rows

ROWS, TARGETS = 64, 1024


def rows() -> Iterator[Row]:
    """Time the compiled kernels, and yield a row of results for each measurement."""
    context, sources, actions = (
        weights.pack([Noise(**NOISE)]),
        np.arange(ROWS),
        np.zeros(ROWS, np.int64),
    )
    out, jump, rng = np.empty((ROWS, TARGETS)), np.empty(ROWS), np.random.default_rng(0)

    def our_rows() -> int:
        for _ in range(500):
            jump_rows(context, sources, actions, out, jump)
        return 500 * out.size

    def numpy_rows() -> int:
        for _ in range(50):
            w = np.abs(rng.normal(NOISE["mean"], NOISE["std"], out.shape))
            w /= TARGETS + w.sum(axis=1, keepdims=True)
        return 50 * out.size

    yield race("Row kernel, entries", our_rows, "NumPy", numpy_rows, 8)

    population = Population(gym.make(V3, **NOISE), 100, workers=1)
    yield race(
        "Population Q-learning, training only",
        lambda: population.train(tests=[]).steps,
        *frozen_lake(),
        100,
    )
