"""A hierarchical fit in which people's groups and covariates move the prior's mean.

Each person's parameters are integrated out by adaptive importance sampling. Laplace's
approximation, which the plain hierarchical fit uses, finds only about 70% of an effect on `w`.

All logits here are standardised by the broad prior, which is therefore a standard normal.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import map_on_threads

_ROUNDS = (8, 8, 4, 1)  # the last round has so many times the draws of each
_TAILS = 5  # the degrees of freedom of the Student distribution that draws come from
_INERTIA = 10  # how many effective draws the round before counts for, when that adapts
_PRIORS = 32  # plausible priors, over which a person's interval is averaged
_BLOCK = 16  # people whose draws are in one array

LogLikelihood = Callable[[int, Array], Array]  # of one person, for logits by `[draw, parameter]`


class Draws(NamedTuple):
    """Draws of some people's logits.

    Attributes:
        logits: By `[person, parameter, draw]`.
        log_ratios: By `[person, draw]`: the likelihood over the density that it was drawn with.
    """

    people: slice
    logits: Array
    log_ratios: Array

    def weigh(self, means: Array, sd: Array) -> tuple[Array, Array, Array]:
        """Return each draw's posterior weight and z-scores under a prior, and the log evidence."""
        z = (self.logits - means[self.people, :, None]) / sd[:, None]
        logs = self.log_ratios - 0.5 * np.einsum("npd,npd->nd", z, z)
        most = logs.max(axis=1)
        weights = np.exp(logs - most[:, None])
        total = weights.sum(axis=1)
        evidence = most + np.log(total / logs.shape[1]) - np.log(sd * np.sqrt(2 * np.pi)).sum()
        return weights / total[:, None], z, evidence


class Population(NamedTuple):
    """The form of the prior. Its `theta` is the free coefficients, and then each log of an SD.

    Attributes:
        design: By `[person, term]`.
        is_free: By `[parameter, term]`: whether that term moves that parameter's mean.
    """

    design: Array
    is_free: Array

    def prior(self, theta: Array) -> tuple[Array, Array]:
        """Return the means by `[person, parameter]`, and the standard deviations."""
        coefficients, count = np.zeros(self.is_free.shape), self.is_free.sum()
        coefficients[self.is_free] = theta[:count]
        return self.design @ coefficients.T, np.exp(theta[count:])

    def loss(self, theta: Array, blocks: list[Draws]) -> tuple[float, Array]:
        """Return minus the log posterior of `theta`, and its gradient."""
        means, sd = self.prior(theta)
        # The broad prior counts as one more person, whichever way the groups are coded.
        total = -0.5 * (means**2).mean(axis=0).sum() - (np.log(sd) + 0.5 / sd**2).sum()
        by_mean, by_sd = -means / len(means), sd**-2 - 1
        for block in blocks:
            weights, z, evidence = block.weigh(means, sd)
            total += evidence.sum()
            by_mean[block.people] += (z @ weights[..., None])[..., 0] / sd
            by_sd += (z**2 @ weights[..., None] - 1).sum(axis=(0, 2))
        return -total, -np.append((by_mean.T @ self.design)[self.is_free], by_sd)


class Posterior(NamedTuple):
    """What `fit_mixed` found.

    Attributes:
        theta: The most probable prior, as `Population` has it.
        covariance: That of `theta`.
        quantiles: Of each person's logits, by `[2.5% or 50% or 97.5%, person, parameter]`.
        log_evidence: Each person's likelihood, integrated over that prior.
        effective_draws: How many independent draws each person's weighted ones are worth.
        settled: Whether the search for `theta` ended at a maximum.
    """

    theta: Array
    covariance: Array
    quantiles: Array
    log_evidence: Array
    effective_draws: Array
    settled: bool


def fit_mixed(
    log_likelihood: LogLikelihood,
    population: Population,
    centres: Array,
    spreads: Array,
    draws: int,
    seed: int,
    workers: int,
    tick: Callable[[float], None],
) -> Posterior:
    """Fit the prior, from a first guess of each person's posterior mean and covariance.

    Each round adapts to the one before. The last has `draws` for each person, and gives the result.
    """
    size, free = centres.shape
    theta, effective = np.zeros(population.is_free.sum() + free), np.zeros(size)
    centres, spreads = centres.copy(), spreads.copy()
    counts = [draws // share for share in _ROUNDS]

    def draw(job: tuple[int, int]) -> Draws:
        number, first = job
        people, count = slice(first, first + _BLOCK), counts[number]
        logits, log_ratios = [], []
        for person in range(size)[people]:
            rng = np.random.default_rng([seed, number, person])
            source = scipy.stats.multivariate_t(centres[person], spreads[person], _TAILS)
            points = source.rvs(count, rng).reshape(count, free)
            logits.append(points.T)
            log_ratios.append(log_likelihood(person, points) - source.logpdf(points))
        tick(len(logits) * count / sum(counts))
        return Draws(people, np.array(logits, np.float32, order="C"), np.array(log_ratios))

    for number in range(len(counts)):
        jobs = [(number, first) for first in range(0, size, _BLOCK)]
        blocks = map_on_threads(draw, jobs, workers, np.zeros(1, bool))
        theta = scipy.optimize.minimize(
            population.loss, theta, (blocks,), "L-BFGS-B", jac=True, options={"gtol": 0.01}
        ).x
        for block in blocks:
            weights = block.weigh(*population.prior(theta))[0]
            for person, logits, own in zip(
                range(size)[block.people], block.logits, weights, strict=True
            ):
                effective[person] = 1 / (own**2).sum()
                trust = effective[person] / (effective[person] + _INERTIA)
                centres[person] += trust * (logits @ own - centres[person])
                spreads[person] += trust * (np.cov(logits, aweights=own, ddof=0) - spreads[person])

    curvature = scipy.optimize.approx_fprime(theta, lambda at: population.loss(at, blocks)[1], 1e-5)
    covariance = np.linalg.inv((curvature + curvature.T) / 2)
    slope = population.loss(theta, blocks)[1]
    settled = np.linalg.eigvalsh(covariance).min() > 0 and slope @ covariance @ slope < 0.01
    plausible = np.random.default_rng(seed).multivariate_normal(
        theta, covariance, _PRIORS // 2, check_valid="ignore"
    )
    priors = [population.prior(each) for each in (*plausible, *(2 * theta - plausible))]
    return Posterior(
        theta,
        covariance,
        np.concatenate([_quantiles(block, priors) for block in blocks], axis=1),
        np.concatenate([block.weigh(*population.prior(theta))[2] for block in blocks]),
        effective,
        bool(settled),
    )


def _quantiles(block: Draws, priors: list[tuple[Array, Array]]) -> Array:
    """Return the median and the 95% interval of each logit, mixed over some priors."""
    weights = np.mean([block.weigh(*prior)[0] for prior in priors], axis=0)
    spread = np.broadcast_to(weights[:, None], block.logits.shape)
    shares = [0.025, 0.5, 0.975]
    return np.quantile(block.logits, shares, axis=2, weights=spread, method="inverted_cdf")
