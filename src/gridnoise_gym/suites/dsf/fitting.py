"""Fitting the instance learner to people's median distances from the goal."""

import numpy as np
import scipy

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.suites.dsf.agents import play
from gridnoise_gym.suites.dsf.agreement import PEOPLE, median_distance, median_rewards
from gridnoise_gym.suites.dsf.analysis import DSFAnalysis
from gridnoise_gym.suites.dsf.instances import RANGES, DSFInstanceLearner
from gridnoise_gym.tasks.dsf import CONDITIONS

_EPISODES = 100


def fit_dsf_learner(
    analysis: DSFAnalysis, *, generations: int = 25, seed: int = 0
) -> dict[str, float]:
    """Fit `DSFInstanceLearner` to the people of an analysis, and return its best arguments.

    Differential evolution minimises a loss that is summed over the standard conditions in the data.
    One term is the mean squared difference between the square roots of the median distances from
    the goal. The roots keep the first few steps from deciding everything. The other terms are the
    squared differences between the median rewards, because a median at each step misses rare
    lapses.
    """
    if not isinstance(analysis, DSFAnalysis):
        raise checks.GridnoiseError("analysis must be what analyze_dsf returns.")
    people = analysis.distances[analysis.distances["agent"] == PEOPLE].groupby("condition")
    targets = {name: own["distance"].to_numpy() for name, own in people if name in CONDITIONS}
    if not targets:
        raise checks.GridnoiseError(f"The fit needs people in one of: {', '.join(CONDITIONS)}.")
    rewards = analysis.summary.set_index(["condition", "reward_function"])["median"]

    def loss(values: Array) -> float:
        learner = DSFInstanceLearner(seed=seed, **dict(zip(RANGES, values, strict=True)))
        total = 0.0
        for name, target in targets.items():
            seen = play(learner, np.arange(_EPISODES), condition=name)[0]
            total += np.nanmean((np.sqrt(median_distance(seen)) - np.sqrt(target)) ** 2)
            total += sum((r - rewards[name, f]) ** 2 for f, r in median_rewards(seen).items())
        return float(total)

    best = scipy.optimize.differential_evolution(
        loss,
        list(RANGES.values()),
        maxiter=checks.integer("generations", generations, 0),
        popsize=4,
        polish=False,
        rng=checks.integer("seed", seed, 0),
    )
    return dict(zip(RANGES, best.x.tolist(), strict=True))
