"""A model of people in Dynamic Stocks and Flows: instance-based learning."""

import numpy as np
from numpy.typing import ArrayLike

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.seeding import seed_or_random
from gridnoise_gym.suites.dsf.agents import read_observation

IGNORE, ESTIMATE, TREND, SEQUENCE = range(4)  # the strategies for forecasting the inflow
# These are the parameters that can be fitted to people in the four monotonic conditions, with their
# ranges.
RANGES = {
    "decay": (0.1, 5.0),
    "noise": (0.05, 1.0),
    "attention": (0.05, 1.0),
    "discovery": (0.01, 0.5),
    "imprecision": (0.0, 2.0),
    "lapse": (0.0, 0.3),
    "reach": (2.0, 60.0),
}
_MISMATCH = 1.0  # the activation that an instance loses for each unit by which its cue differs


class DSFInstanceLearner:
    """A model of a person in DSF, which forecasts the inflow from remembered instances.

    Each step leaves an instance: the inflow, the one before it, the strategy that was used, and by
    how much the level missed what was intended. Instances decay, are recalled with noise, and are
    blended. It never allows for flows that are still on their way, and so oscillates under delay.
    Each episode is a new simulated person. The defaults are fitted to people in the four training
    conditions of the 2009 challenge (Lebiere, Gonzalez and Warwick); see `docs/dsf.md`.

    Args:
        max_flow: The env's `max_flow`.
        seed: The seed of its noise; None for a new one.
        decay: The exponent with which an instance fades.
        noise: The scale of the logistic noise in an instance's activation.
        attention: The probability, at each step, of starting to allow for the inflow at all.
        discovery: The probability, at each step after that, of starting to calculate its trend.
        imprecision: The initial coefficient of variation of amounts that it only estimates.
        lapse: The probability that a calculation gives way to an estimate.
        reach: The largest correction that it makes in one step.
    """

    def __init__(
        self,
        max_flow: float = 32.0,
        seed: int | None = None,
        *,
        decay: float = 0.97,
        noise: float = 0.74,
        attention: float = 0.18,
        discovery: float = 0.05,
        imprecision: float = 0.98,
        lapse: float = 0.13,
        reach: float = 6.2,
    ) -> None:
        self.max_flow = checks.number("max_flow", max_flow, 1e-6, 1e30)
        self.decay = checks.number("decay", decay, 0, 20)
        self.noise = checks.number("noise", noise, 1e-3, 10)
        self.attention = checks.number("attention", attention, 0, 1)
        self.discovery = checks.number("discovery", discovery, 0, 1)
        self.imprecision = checks.number("imprecision", imprecision, 0, 10)
        self.lapse = checks.number("lapse", lapse, 0, 1)
        self.reach = checks.number("reach", reach, 1e-6, 1e30)
        self._rng = np.random.default_rng(seed_or_random(seed))
        self._steps = 0
        self._intended = np.zeros(0)

    def predict(self, observation: ArrayLike, *_: object, **__: object) -> tuple[Array, None]:
        """Return the simulated person's next action, and None as the state.

        The learner must see every step of an episode, from the first.
        """
        step, goal, level, inflow, _flow = read_observation(
            observation, "learner", self._steps, len(self._intended)
        )
        if step.any():
            self._remember(level, inflow)
            forecasts, misses = self._recall()
        else:
            self._begin(len(step))
            forecasts, misses = np.zeros((2, 4, len(step)))
        lapses, slips = self._rng.random(len(step)), self._rng.standard_normal((2, len(step)))
        best = np.where(self._known, misses, np.inf).argmin(axis=0)
        self._strategy = np.where((best > ESTIMATE) & (lapses < self.lapse), ESTIMATE, best)
        spread = self.imprecision / np.sqrt(1 + self._steps)  # it falls with practice
        blur = 1 + spread * slips * (self._strategy <= ESTIMATE)
        forecast = forecasts[self._strategy, np.arange(len(step))] * blur[0]
        correction = self.reach * np.tanh((goal - level) * blur[1] / self.reach)

        action = np.clip((correction - forecast) / self.max_flow, -1, 1).astype(np.float32)
        self._intended = level + forecast + action.astype(float) * self.max_flow
        self._steps += 1
        return action.reshape(*np.shape(observation)[:-1], 1), None

    def _begin(self, size: int) -> None:
        self._steps = 0
        self._instances = np.zeros((3, 0, size))  # [slot, step, episode]
        self._known = np.zeros((4, size), bool)
        self._known[IGNORE] = True

    def _remember(self, level: Array, inflow: Array) -> None:
        instance = np.array([inflow, self._strategy, abs(level - self._intended)])
        self._instances = np.concatenate([self._instances, instance[:, None]], axis=1)

    def _recall(self) -> tuple[Array, Array]:
        """Return each strategy's forecast of the inflow and its expected error, from memory.

        The learner may also discover a new strategy here.
        """
        inflows, strategies, misses = self._instances
        ages = np.arange(len(inflows), 0, -1)[:, None]
        activation = self._rng.logistic(0, self.noise, inflows.shape) - self.decay * np.log(ages)
        weights = self._weights(activation)
        forecasts = np.zeros(self._known.shape)
        forecasts[ESTIMATE:] = _blend(weights, inflows)
        lag = np.full(inflows.shape[1], np.inf)
        if len(inflows) > 1:
            unlike = abs(inflows[:-1] - inflows[-1])
            forecasts[TREND] = inflows[-1] + _blend(weights[1:], np.diff(inflows, axis=0))
            matched = self._weights(activation[1:] - _MISMATCH * unlike)
            forecasts[SEQUENCE] = _blend(matched, inflows[1:])
            # The lag is the number of steps since the inflow was most like the latest one.
            lag = 1.0 + unlike[::-1].argmin(axis=0)

        chances = self._rng.random((3, inflows.shape[1]))
        attends = self._known[ESTIMATE].copy()
        self._known[ESTIMATE] |= chances[0] < self.attention
        self._known[TREND] |= attends & (chances[1] < self.discovery)
        self._known[SEQUENCE] |= (
            attends & (lag > 1) & (chances[2] < self.discovery / 2 ** (lag - 1))
        )
        # A strategy that was never used is expected not to miss, so each new one is tried.
        expected = np.array([_blend(weights * (strategies == k), misses) for k in range(4)])
        expected[IGNORE] = np.where(self._known[ESTIMATE], np.inf, 0.0)
        return forecasts, expected

    def _weights(self, activation: Array) -> Array:
        relative = (activation - activation.max(axis=0)) / (self.noise * np.sqrt(2))
        return np.asarray(np.exp(np.maximum(relative, -600)))


def _blend(weights: Array, values: Array) -> Array:
    """Return the weighted mean of the remembered instances' values, or 0 if none has any weight."""
    total = weights.sum(axis=0)
    return np.asarray((weights * values).sum(axis=0) / np.where(total > 0, total, 1))
