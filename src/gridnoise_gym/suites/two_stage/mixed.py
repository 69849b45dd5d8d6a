"""A hierarchical fit in which people's groups and covariates move the prior's mean.

Each person's parameters are integrated out by adaptive importance sampling. Laplace's
approximation, which the plain hierarchical fit uses, finds only about 70% of an effect on `w`.

All logits here are standardised by the broad prior, which is therefore a standard normal.
"""

import functools
import itertools
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import scipy

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import map_on_threads

MOST_DRAWS = 2**17  # for one person in one round
_FIRST_ROUNDS = (8, 8, 4, 2)  # the first rounds divide the number of draws by these
_PROGRESS = 0.2  # the share of what is left of the progress bar that a round fills
# A person's effective number of draws must be at least this share of a round's draws.
_WORTH = 1 / 16
_FROM_PRIOR = 1 / 8  # the share of draws that come from the prior, which bounds their weights
_PRECISION = 0.05  # how far chance may move a coefficient, in its standard errors
_TAILS = 5  # the degrees of freedom of the Student distribution that draws come from
# When a proposal adapts, its old shape counts for this many effective draws.
_INERTIA = 10
_PRIORS = 32  # a person's interval is averaged over this many plausible priors
_BLOCK = 16  # the draws of this many people share one array

# This gives one person's log-likelihood at each draw of logits, by `[draw, parameter]`.
LogLikelihood = Callable[[int, Array], Array]


class Draws(NamedTuple):
    """Random draws of the parameters of a block of people, on the logit scale.

    Attributes:
        logits: The draws, by `[person, parameter, draw]`.
        log_ratios: The log of each draw's likelihood over its density, by `[person, draw]`.
    """

    people: slice
    logits: Array
    log_ratios: Array

    def weigh(self, means: Array, sd: Array) -> tuple[Array, Array, Array]:
        """Compute the importance weights of samples of people's parameters under a normal prior.

        Return the weights, the samples' z-scores under that prior, and each person's log evidence.
        """
        z = (self.logits - means[self.people, :, None]) / sd[:, None]
        logs = self.log_ratios - 0.5 * np.einsum("npd,npd->nd", z, z)
        most = logs.max(axis=1)
        weights = np.exp(logs - most[:, None])
        total = weights.sum(axis=1)
        evidence = most + np.log(total / logs.shape[1]) - np.log(sd * np.sqrt(2 * np.pi)).sum()
        return weights / total[:, None], z, evidence


class Proposal:
    """The distribution that one person's logits are drawn from. It adapts to their posterior."""

    def __init__(self, centre: Array, spread: Array) -> None:
        self.centre, self.spread = centre, spread
        self.count = 0  # how many draws were needed last time
        self.effective = 0.0  # how many independent draws those were worth

    def sample(
        self,
        log_likelihood: Callable[[Array], Array],
        prior: tuple[Array, Array],
        count: int,
        least: float,
        rng: np.random.Generator,
    ) -> tuple[Array, Array]:
        """Draw `count` samples of one person's parameters for importance sampling.

        Return them with the log of their likelihood over the density that they were drawn from. The
        number of draws doubles until their effective sample size is at least `least`. If that makes
        more than `count`, the samples are picked among them by weight.
        """
        mean, sd = prior
        self.count = max(self.count, count)
        while True:
            source = scipy.stats.multivariate_t(self.centre, self.spread, _TAILS)
            points = source.rvs(self.count, rng).reshape(self.count, len(mean))
            broad = int(self.count * _FROM_PRIOR)
            points[:broad] = rng.normal(mean, sd, (broad, len(mean)))
            log_prior = -0.5 * (((points - mean) / sd) ** 2 + np.log(2 * np.pi * sd**2)).sum(axis=1)
            share = broad / self.count
            density = np.logaddexp(
                np.log(share) + log_prior, np.log1p(-share) + source.logpdf(points)
            )
            log_ratios = log_likelihood(points) - density
            weights = scipy.special.softmax(log_ratios + log_prior)
            self._adapt(points, weights)
            if self.effective >= least or self.count >= MOST_DRAWS:
                break
            self.count = min(2 * self.count, MOST_DRAWS)
        if self.count == count:
            return points, log_ratios
        evidence = scipy.special.logsumexp(log_ratios + log_prior) - np.log(self.count)
        marks = (np.arange(count) + rng.random()) / count
        picked = np.searchsorted(weights.cumsum(), marks).clip(max=self.count - 1)
        return points[picked], evidence - log_prior[picked]

    def _adapt(self, points: Array, weights: Array) -> None:
        self.effective = 1 / (weights**2).sum()
        trust = self.effective / (self.effective + _INERTIA)
        spread = np.cov(points.T, aweights=weights, ddof=0)
        self.centre = self.centre + trust * (weights @ points - self.centre)
        self.spread = self.spread + trust * (spread - self.spread)


class GroupPrior(NamedTuple):
    """The form of the group's prior: which groups and covariates shift which parameter's mean.

    A vector `theta` describes one such prior. It holds the free coefficients, and then the log of
    each parameter's standard deviation.

    Attributes:
        design: The people's groups and covariates, by `[person, term]`.
        is_free: By `[parameter, term]`: whether that term moves that parameter's mean.
    """

    design: Array
    is_free: Array

    def prior(self, theta: Array) -> tuple[Array, Array]:
        """Return the means by `[person, parameter]` and the SDs of a group's prior over parameters.

        `theta` holds the coefficients of the regression that gives the means, and then the log SDs.
        """
        coefficients, count = np.zeros(self.is_free.shape), self.is_free.sum()
        coefficients[self.is_free] = theta[:count]
        return self.design @ coefficients.T, np.exp(theta[count:])

    def loss(self, theta: Array, blocks: list[Draws]) -> tuple[float, Array]:
        """Return the negative log posterior of a group's prior, and its gradient in `theta`.

        `theta` holds the prior's regression coefficients and log SDs. `blocks` holds the samples of
        each person's parameters from which their evidence is estimated.
        """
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
    """The result of a hierarchical fit with effects, as `fit_mixed` returns it.

    Attributes:
        theta: The most probable prior, in the form that `GroupPrior` describes.
        covariance: The posterior covariance of `theta`.
        quantiles: Each person's logits, by `[2.5% or 50% or 97.5%, person, parameter]`.
        log_evidence: Each person's likelihood, integrated over that prior.
        effective_draws: How many independent draws each person's weighted ones are worth.
        settled: Whether `theta` is a maximum that other draws would hardly change.
    """

    theta: Array
    covariance: Array
    quantiles: Array
    log_evidence: Array
    effective_draws: Array
    settled: bool


def fit_mixed(
    log_likelihood: LogLikelihood,
    population: GroupPrior,
    centres: Array,
    spreads: Array,
    draws: int,
    seed: int,
    workers: int,
    tick: Callable[[float], None],
) -> Posterior:
    """Fit the group's prior and every person's posterior, by adaptive importance sampling.

    `centres` and `spreads` are a first guess of each person's posterior mean and covariance. Each
    round adapts to the one before. The number of draws for each person rises to `draws`, and then
    doubles until the result is stable.
    """
    size, free = centres.shape
    theta, errors = np.zeros(population.is_free.sum() + free), np.zeros(0)
    proposals = [Proposal(*guess) for guess in zip(centres, spreads, strict=True)]
    # The effects are the coefficients of those parameters that have more than an intercept.
    parameter = np.nonzero(population.is_free)[0]
    effects = np.flatnonzero(population.is_free.sum(axis=1)[parameter] > 1)

    def draw(job: tuple[int, int, int, Array]) -> Draws:
        number, count, first, at = job
        people, (means, sd), samples = slice(first, first + _BLOCK), population.prior(at), []
        for person in range(size)[people]:
            rng = np.random.default_rng([seed, number, person])
            own, prior = functools.partial(log_likelihood, person), (means[person], sd)
            samples.append(proposals[person].sample(own, prior, count, count * _WORTH, rng))
            tick(_PROGRESS * (1 - _PROGRESS) ** number)  # the number of rounds is not known ahead
        logits = np.array([points.T for points, _ in samples], np.float32, order="C")
        return Draws(people, logits, np.array([log_ratios for _, log_ratios in samples]))

    counts = [draws // share for share in _FIRST_ROUNDS] + [draws]
    for number in itertools.count():
        count, before, errors_before = counts[min(number, len(counts) - 1)], theta, errors
        jobs = [(number, count, first, theta) for first in range(0, size, _BLOCK)]
        blocks = map_on_threads(draw, jobs, workers, np.zeros(1, bool))
        theta = scipy.optimize.minimize(
            population.loss, theta, (blocks,), "L-BFGS-B", jac=True, options={"gtol": 0.01}
        ).x
        if count < draws // 2:
            continue
        covariance, is_maximum = _covariance(population, theta, blocks)
        errors = np.sqrt(abs(covariance.diagonal()))[effects]
        if count < draws:
            continue
        chance = _chance(population, theta, blocks, proposals, covariance)[effects]
        is_precise = (chance < _PRECISION * errors).all()
        # Draws that miss a part of a posterior look precise, so two rounds must also agree.
        settled = (
            is_maximum
            and is_precise
            and (abs(theta - before)[effects] < 3 * _PRECISION * errors).all()
            and (abs(errors - errors_before) < _PRECISION * errors).all()
            and min(each.effective for each in proposals) >= draws * _WORTH
        )
        if settled or (count == MOST_DRAWS and counts[-2] == count):
            break
        counts.append(min(2 * count, MOST_DRAWS))
    tick(size * (1 - _PROGRESS) ** (number + 1))

    plausible = np.random.default_rng(seed).multivariate_normal(
        theta, covariance, _PRIORS // 2, check_valid="ignore"
    )
    priors = [population.prior(each) for each in (*plausible, *(2 * theta - plausible))]
    return Posterior(
        theta,
        covariance,
        np.concatenate([_quantiles(block, priors) for block in blocks], axis=1),
        np.concatenate([block.weigh(*population.prior(theta))[2] for block in blocks]),
        np.array([each.effective for each in proposals]),
        bool(settled),
    )


def _covariance(population: GroupPrior, theta: Array, blocks: list[Draws]) -> tuple[Array, bool]:
    """Return the covariance of the fitted coefficients `theta` of a group's prior.

    The second result says whether `theta` lies at a maximum of the posterior.
    """
    curvature = scipy.optimize.approx_fprime(theta, lambda at: population.loss(at, blocks)[1], 1e-5)
    covariance = np.linalg.inv((curvature + curvature.T) / 2)
    slope = population.loss(theta, blocks)[1]
    is_concave = np.linalg.eigvalsh(covariance).min() > 0
    return covariance, is_concave and slope @ covariance @ slope < 0.01


def _chance(
    population: GroupPrior,
    theta: Array,
    blocks: list[Draws],
    proposals: list[Proposal],
    covariance: Array,
) -> Array:
    """Estimate the Monte Carlo error of the fitted prior: the SD of `theta` over other draws.

    A person's share of the gradient is a weighted mean over their draws, and has that mean's error.
    """
    (means, sd), variance = population.prior(theta), np.zeros(len(theta))
    parameter, term = np.nonzero(population.is_free)
    for block in blocks:
        weights, all_z, _ = block.weigh(means, sd)
        people = range(len(means))[block.people]
        for person, own, z in zip(people, weights, all_z, strict=True):
            by_mean = (z / sd[:, None])[parameter] * population.design[person, term, None]
            moves = covariance @ np.vstack([by_mean, z**2])
            # Draws that were picked by weight are worth no more than those they were picked from.
            worth = min(1 / (own**2).sum(), proposals[person].effective)
            variance += (moves - (moves @ own)[:, None]) ** 2 @ own / worth
    return np.asarray(np.sqrt(variance))


def _quantiles(block: Draws, priors: list[tuple[Array, Array]]) -> Array:
    """Return the median and the 95% interval of each person's logits, over a mixture of priors."""
    weights = np.mean([block.weigh(*prior)[0] for prior in priors], axis=0)
    spread = np.broadcast_to(weights[:, None], block.logits.shape)
    shares = [0.025, 0.5, 0.975]
    return np.quantile(block.logits, shares, axis=2, weights=spread, method="inverted_cdf")
