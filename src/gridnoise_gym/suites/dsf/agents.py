"""Agents for Dynamic Stocks and Flows. Each takes one observation, or a batch in step."""

from typing import Any

import gymnasium as gym
import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.tasks.dsf import CONDITIONS, MAX_DELAY, TOLERANCE

ENV_ID = "DSFNoisy-v0"
AGENTS = ("null", "random", "controller")
RANDOM_FLOW_STD = 5.0
_PERIODS = range(2, 9)
_FORGETTING = 0.9  # of the errors by which a forecast is chosen

# Our measure of a condition's complexity: the numbers that a player must learn. Those are two for
# a trend, or one for each step of a cycle; one for each step of delay; and one for noise.
COMPLEXITY = {
    name: (4 if name == "Seq4" else 2) + condition.delay + (condition.inflow_noise > 0)
    for name, condition in CONDITIONS.items()
}


def read_observation(observation: Any, who: str, steps: int, episodes: int) -> Array:
    """The five values by episode, for an agent that has acted in `steps` steps of `episodes`."""
    obs = np.asarray(observation, float)
    if obs.ndim not in (1, 2) or obs.shape[-1] != 5:
        raise checks.GridnoiseError(f"A DSF observation has 5 values, not the shape {obs.shape}.")
    values = np.atleast_2d(obs).T
    if values[0].any() and ((values[0] != steps).any() or len(values[0]) != episodes):
        raise checks.GridnoiseError(f"The {who} must see every step, of episodes that are in step.")
    return values


class DSFController:
    """Learns the inflow's trend or period, and the delay of its actions, from what it sees.

    It forecasts by the last inflow, by a straight line through the last two, and by the mean of a
    cycle of each length from 2 to 8, and trusts the one that has erred least of late. It takes the
    delay to be the shortest that explains the flows that have come of its commands.

    Args:
        max_flow: The env's.
    """

    def __init__(self, max_flow: float = 32.0) -> None:
        self.max_flow = checks.number("max_flow", max_flow, 1e-6, 1e30)
        self._commands: list[Array] = []

    def predict(self, observation: Any, *_: Any, **__: Any) -> tuple[Array, None]:
        """The next action, and None. It must see every step of an episode, from the first."""
        step, goal, level, inflow, flow = read_observation(
            observation, "controller", len(self._commands), sum(map(len, self._commands[:1]))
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
        self._errors = _FORGETTING * self._errors + (self._forecasts(1) - inflow) ** 2
        self._inflows = np.vstack([self._inflows, inflow])
        for delay in range(MAX_DELAY + 1):
            command = self._commands[-1 - delay] if delay < len(self._commands) else 0
            self._fits[delay] &= np.isclose(flow, command, rtol=1e-5, atol=TOLERANCE)
        if not self._fits.any(axis=0).all():
            raise checks.GridnoiseError(
                "The flows are not those that the controller commanded. "
                f"Is the env's max_flow {self.max_flow:g}?"
            )

    def _forecasts(self, ahead: int) -> Array:
        """Each forecast of the inflow this many steps on, by `[forecast, episode]`."""
        seen = self._inflows
        if not len(seen):
            return np.zeros(self._errors.shape)
        trend = seen[-1] + ahead * (seen[-1] - seen[max(len(seen) - 2, 0)])
        cycles = (seen[(len(seen) + ahead - 1) % period :: period] for period in _PERIODS)
        return np.array(
            [seen[-1], trend, *(same.mean(axis=0) if len(same) else seen[-1] for same in cycles)]
        )


def play(agent: Any, seeds: Array, **arguments: Any) -> tuple[Array, Array]:
    """One episode for each seed: observations by `[step, episode, value]`, and mean rewards.

    `agent` is one of `AGENTS`, or has a `predict` for batches. `arguments` are a vector env's.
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
        obs, rewards, *_ = envs.step(planned if agent in AGENTS else agent.predict(seen[-1])[0])
        seen.append(obs)
        total += rewards
    return np.array(seen, float), total / len(tank.inflow)


def mean_rewards(agent: str, seeds: Array, **arguments: Any) -> Array:
    """The mean reward of one episode for each seed. `arguments` are those of a vector env."""
    return play(checks.choice("agent", agent, AGENTS), seeds, **arguments)[1]


def anytime_score(rewards: dict[str, Any]) -> Any:
    """The mean of the nine conditions' mean rewards, each weighted by its `COMPLEXITY`."""
    rewards = checks.mapping("rewards", rewards, "{'Lin+': 0.9, ...}")
    if rewards.keys() != COMPLEXITY.keys():
        raise checks.GridnoiseError(
            f"The score needs a mean reward for each of: {', '.join(COMPLEXITY)}."
        )
    return sum(COMPLEXITY[name] * reward for name, reward in rewards.items()) / sum(
        COMPLEXITY.values()
    )
