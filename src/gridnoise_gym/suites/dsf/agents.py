"""Agents for Dynamic Stocks and Flows, and the playing and scoring of episodes.

An agent takes one observation, or a batch from episodes that are all at the same step.
"""

from typing import Any, Protocol

import gymnasium as gym
import numpy as np
from numpy.typing import ArrayLike

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array, kernel
from gridnoise_gym.tasks.dsf import (
    CONDITIONS,
    MAX_DELAY,
    REWARD_FUNCTIONS,
    STEEPNESS,
    TOLERANCE,
    reward_of,
)

ENV_ID = "DSFNoisy-v0"
AGENTS = ("null", "random", "controller")
RANDOM_FLOW_STD = 5.0
_PERIODS = range(2, 9)
_FORGETTING = 0.9  # the factor by which a forecast's past errors fade at each step

# We measure a condition's complexity by how many numbers a player must learn: two for a trend, or
# one for each step of a cycle; one for each step of delay; and one for noise.
COMPLEXITY = {
    name: (4 if name == "Seq4" else 2) + condition.delay + (condition.inflow_noise > 0)
    for name, condition in CONDITIONS.items()
}


def read_observation(observation: ArrayLike, who: str, steps: int, episodes: int) -> Array:
    """Check a DSF observation or a batch of them, and return it as `[value, episode]`.

    Unless the episodes are just starting, the agent must have acted in all their `steps` so far,
    and the batch must still hold the same number of `episodes`.
    """
    obs = np.asarray(observation, float)
    if obs.ndim not in (1, 2) or obs.shape[-1] != 5:
        raise checks.GridnoiseError(f"A DSF observation has 5 values, not the shape {obs.shape}.")
    values = np.atleast_2d(obs).T
    if values[0].any() and ((values[0] != steps).any() or len(values[0]) != episodes):
        raise checks.GridnoiseError(f"The {who} must see every step, of episodes that are in step.")
    return values


class DSFController:
    """Learns the inflow's trend or period, and the delay of its actions, from what it sees.

    It forecasts the inflow in several ways: as the last inflow, by a straight line through the last
    two, and by the mean of a cycle of each length from 2 to 8. It trusts the forecast with the
    smallest recent error. It assumes the shortest delay that explains the flows that its commands
    have caused.

    Args:
        max_flow: The env's `max_flow`.
    """

    def __init__(self, max_flow: float = 32.0) -> None:
        self.max_flow = checks.number("max_flow", max_flow, 1e-6, 1e30)
        self._commands: list[Array] = []

    def predict(self, observation: ArrayLike, *_: object, **__: object) -> tuple[Array, None]:
        """Return the action that should bring the level to the goal, and None as the state.

        The controller must see every step of an episode, from the first.
        """
        episodes_before = len(self._commands[0]) if self._commands else 0
        step, goal, level, inflow, flow = read_observation(
            observation, "controller", len(self._commands), episodes_before
        )
        if not step.any():
            self._begin(len(step))
        else:
            self._observe(inflow, flow)

        episodes = np.arange(len(step))
        delay = self._fits.argmax(axis=0)
        best = self._errors.argmin(axis=0)
        expected = level.copy()
        for ahead in range(delay.max() + 1):
            expected += self._forecasts(ahead + 1)[best, episodes] * (ahead <= delay)
            if 0 < ahead <= len(self._commands):
                expected += self._commands[-ahead] * (ahead <= delay)
        action = np.clip((goal - expected) / self.max_flow, -1, 1).astype(np.float32)
        self._commands.append(action.astype(float) * self.max_flow)
        return action.reshape(*np.shape(observation)[:-1], 1), None

    def _begin(self, size: int) -> None:
        self._commands = []
        self._inflows = np.zeros((0, size))
        self._errors = np.zeros((2 + len(_PERIODS), size))
        self._fits = np.ones((MAX_DELAY + 1, size), bool)

    def _observe(self, inflow: Array, flow: Array) -> None:
        """Update what the tank's controller knows, from a step's `inflow` and its own `flow`.

        The controller updates the error of each way to forecast the inflow. It also rules out each
        delay of its commands that does not explain the flow.
        """
        self._errors = _FORGETTING * self._errors + (self._forecasts(1) - inflow) ** 2
        self._inflows = np.vstack([self._inflows, inflow])
        recent = self._commands[-MAX_DELAY - 1 :]
        by_delay = np.zeros(self._fits.shape)  # Nothing was commanded before the first step.
        by_delay[: len(recent)] = recent[::-1]
        self._fits &= np.isclose(flow, by_delay, rtol=1e-5, atol=TOLERANCE)
        if not self._fits.any(axis=0).all():
            raise checks.GridnoiseError(
                "The flows are not those that the controller commanded. "
                f"Is the env's max_flow {self.max_flow:g}?"
            )

    def _forecasts(self, ahead: int) -> Array:
        """Forecast the tank's outside inflow `ahead` steps from now, as `[method, episode]`.

        The methods are the last inflow, its linear trend, and a cycle for each of several periods.
        """
        seen = self._inflows
        if not len(seen):
            return np.zeros(self._errors.shape)
        trend = seen[-1] + ahead * (seen[-1] - seen[max(len(seen) - 2, 0)])
        cycles = (seen[(len(seen) + ahead - 1) % period :: period] for period in _PERIODS)
        return np.array(
            [seen[-1], trend, *(same.mean(axis=0) if len(same) else seen[-1] for same in cycles)]
        )


class BatchAgent(Protocol):
    """An agent that acts in a batch of DSF episodes at once."""

    def predict(self, observation: Array, /) -> tuple[Array, object]:
        """Return an action for each episode's observation, and a state that is not used."""


def play(agent: str | BatchAgent, seeds: Array, **arguments: Any) -> tuple[Array, Array]:
    """Let an agent play one DSF episode for each seed.

    Return the observations as `[step, episode, value]`, and each episode's mean reward. `agent` is
    one of `AGENTS`, or has a `predict` that takes batches. `arguments` go to the vector env.
    """
    envs: Any = gym.make_vec(ENV_ID, len(seeds), **arguments)
    tank = envs.task.rules
    shape = len(tank.inflow), 1
    flows = np.zeros((len(seeds), *shape))
    if agent == "random":
        flows[:] = [np.random.default_rng(seed).normal(0, RANDOM_FLOW_STD, shape) for seed in seeds]
    elif agent == "controller":
        agent = DSFController(tank.max_flow)
    seen, total = [envs.reset(seed=seeds)[0]], np.zeros(len(seeds))
    for planned in np.clip(flows / tank.max_flow, -1, 1).swapaxes(0, 1):
        actions = planned if isinstance(agent, str) else agent.predict(seen[-1])[0]
        obs, rewards, *_ = envs.step(actions)
        seen.append(obs)
        total += rewards
    return np.array(seen, float), total / len(tank.inflow)


def mean_rewards(agent: str, seeds: Array, **arguments: Any) -> Array:
    """Let a baseline agent play one DSF episode for each seed, and return their mean rewards.

    `arguments` go to the vector env.
    """
    return play(checks.choice("agent", agent, AGENTS), seeds, **arguments)[1]


def anytime_score(rewards: dict[str, Any]) -> Any:
    """Average the mean rewards of the nine DSF conditions, each weighted by its `COMPLEXITY`."""
    rewards = checks.mapping("rewards", rewards, "{'Lin+': 0.9, ...}")
    if rewards.keys() != COMPLEXITY.keys():
        raise checks.GridnoiseError(
            f"The score needs a mean reward for each of: {', '.join(COMPLEXITY)}."
        )
    return sum(COMPLEXITY[name] * reward for name, reward in rewards.items()) / sum(
        COMPLEXITY.values()
    )


def step_rewards(before: Array, inflow: Array, after: Array) -> dict[str, Array]:
    """Compute the reward of each DSF step under each of the three reward functions.

    `before` and `after` hold the level minus the goal, before and after each step.
    """
    steps = np.array([before, inflow, after], float).reshape(3, -1)
    out = np.empty((len(REWARD_FUNCTIONS), steps.shape[1]))
    _fill(steps, out)
    return dict(zip(REWARD_FUNCTIONS, out, strict=True))


@kernel
def _fill(steps: Array, out: Array) -> None:
    for function in range(len(out)):
        for k in range(steps.shape[1]):
            out[function, k] = reward_of(function, steps[0, k], steps[1, k], steps[2, k], STEEPNESS)
