"""Comparing agents with people in DSF, by the median distance from the goal at each step."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.scoring.asking import Asker
from gridnoise_gym.suites.dsf.agents import AGENTS, DSFController, play, step_rewards
from gridnoise_gym.suites.dsf.instances import DSFInstanceLearner
from gridnoise_gym.tasks.dsf import CONDITIONS, REWARD_FUNCTIONS

EPISODES = 200
MODEL, PEOPLE, HALVES = "instance_learner", "people", "half of the people"
_SPLITS = 200
# Large groups of people are split into halves fewer times, since their halves vary less.
_MOST_SPLIT_CELLS = 5_000_000


class _OneByOne:
    """Lets an agent that takes one observation at a time play a batch of one episode."""

    def __init__(self, name: str, agent: object) -> None:
        self._name, self._act = name, Asker(agent).through_one_episode()

    def predict(self, batch: Array) -> tuple[Array, None]:
        action = self._act(batch[0].astype(np.float32))
        if action.size != 1 or action.dtype.kind not in "fiu" or not np.isfinite(action).all():
            raise checks.GridnoiseError(
                f"agents: {self._name} must predict one number, not {checks.shown(action)}."
            )
        return action.reshape(1, 1).astype(np.float32), None


def all_agents(own: Mapping[str, Any] | None) -> dict[str, Any]:
    """Return the built-in DSF agents together with the user's own, by name.

    A value is a built-in agent's name, an agent, or a class or function that makes an agent.
    """
    given = checks.mapping("agents", {} if own is None else own, "{'mine': MyAgent}")
    built_in = {name: name for name in AGENTS} | {MODEL: MODEL}
    if taken := given.keys() & {*built_in, PEOPLE, HALVES}:
        raise checks.GridnoiseError(f"agents: the name {min(taken)!r} is taken. Choose another.")
    return built_in | {
        str(name): checks.imported("agents", agent) if isinstance(agent, str) else agent
        for name, agent in given.items()
    }


def episodes_of(name: str, agent: Any, env: dict[str, Any]) -> Array:
    """Let an agent play `EPISODES` episodes of DSF, and return `[step, episode, value]`.

    The values are the observations. If `agent` is a class or a function, it is called to make a new
    agent for each episode.
    """
    seeds = np.arange(EPISODES)
    agent = DSFInstanceLearner(seed=0) if agent == MODEL else agent
    if agent in AGENTS or type(agent) in (DSFController, DSFInstanceLearner):
        return play(agent, seeds, **env)[0]
    episodes = []
    for seed in seeds:
        is_maker = isinstance(agent, type) or (callable(agent) and not hasattr(agent, "predict"))
        made = agent() if is_maker else agent
        if not hasattr(made, "predict"):
            raise checks.GridnoiseError(
                f"agents: {name} must have predict(observation), or return something that has."
            )
        episodes.append(play(_OneByOne(name, made), np.array([seed]), **env)[0])
    return np.concatenate(episodes, axis=1)


def median_distance(seen: Array) -> Array:
    """Return, for each step, the median over episodes of the level's distance from the goal."""
    return np.asarray(np.median(abs(seen[1:, :, 2] - seen[1:, :, 1]), axis=1))


def median_rewards(seen: Array) -> dict[str, float]:
    """Return the median of DSF episodes' mean rewards, under each reward function."""
    off = seen[..., 2] - seen[..., 1]
    return {
        name: float(np.median(rewards.reshape(off[1:].shape).mean(axis=0)))
        for name, rewards in step_rewards(off[:-1], seen[1:, :, 3], off[1:]).items()
    }


def closeness(one: Array, other: Array) -> tuple[float, float]:
    """Return the RMSE and the squared correlation of two curves, over the steps that both have."""
    both = ~np.isnan(one + other)
    one, other = one[both], other[both]
    if not both.any():
        return np.nan, np.nan
    varies = min(np.ptp(one), np.ptp(other)) > 1e-9
    r_squared = np.corrcoef(one, other)[0, 1] ** 2 if varies else np.nan
    return float(np.sqrt(np.mean((one - other) ** 2))), float(r_squared)


def _halves(distances: pd.DataFrame) -> pd.Series:
    """Split the people into random halves many times, and compare the halves' median curves.

    Return the median RMSE and the median squared correlation over the splits.
    """
    rng, size = np.random.default_rng(0), distances.shape[1]
    values, scores = distances.to_numpy(), []
    for _ in range(min(_SPLITS, max(_MOST_SPLIT_CELLS // distances.size, 5))):
        halves = np.split(values[:, rng.permutation(size)], [size // 2], axis=1)
        scores.append(closeness(*(_row_medians(half) for half in halves)))
    return pd.DataFrame(scores, columns=["rmse", "r_squared"]).median()


def _row_medians(values: Array) -> Array:
    # NumPy warns about a step that no one has played. Its median is NaN, as it should be.
    with warnings.catch_warnings(action="ignore"):
        return np.asarray(np.nanmedian(values, axis=1))


def _env_of(condition: str, steps: pd.DataFrame) -> dict[str, Any] | None:
    """Return the env arguments that reproduce the DSF task that these people played.

    Return None if noise moved the level, or if they did not all face the same task.
    """
    if steps["jumped"].any():
        return None
    if condition in CONDITIONS:
        return {"condition": condition, "delay": int(steps["delay"].iloc[0])}
    inflows, starts = steps.groupby("step")["inflow"], steps.loc[steps["step"] == 1, "before"]
    is_whole = list(inflows.groups) == list(range(1, len(inflows) + 1))
    spreads = (inflows.max() - inflows.min()).max(), steps["goal"].std(ddof=0), starts.std(ddof=0)
    if (
        not is_whole
        or max(spreads) > 0.03
        or steps[["inflow", "goal", "before"]].abs().max().max() > 1e6
    ):
        return None
    return {
        "inflow": inflows.median().tolist(),
        "start": starts.median(),
        "goal": steps["goal"].median(),
        "delay": int(steps["delay"].iloc[0]),
    }


def _curves(
    condition: str, steps: pd.DataFrame, agents: dict[str, Any]
) -> Iterator[tuple[str, Array | None, dict[str, Any]]]:
    """Yield the results in one DSF condition for the people, their random halves and each agent.

    Each result is a name, a curve of median distances from the goal, and a dict of scores. The
    people have no scores, and the halves have no curve.
    """
    env = _env_of(condition, steps)
    if env is None:
        return
    length = len(env["inflow"] if "inflow" in env else CONDITIONS[condition].inflow)
    distances = (
        steps.assign(distance=(steps["level"] - steps["goal"]).abs())
        .pivot(index="step", columns="subject", values="distance")
        .reindex(np.arange(1.0, length + 1))
    )
    people = _row_medians(distances.to_numpy())
    yield PEOPLE, people, {}
    if distances.shape[1] > 1:
        yield HALVES, None, _halves(distances).to_dict()
    for name, agent in agents.items():
        seen = episodes_of(name, agent, env)
        curve = median_distance(seen)
        scores = dict(zip(("rmse", "r_squared"), closeness(curve, people), strict=True))
        yield name, curve, scores | median_rewards(seen)


def compare(
    steps: pd.DataFrame, conditions: list[str], agents: dict[str, Any]
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Compare each agent's distance from the goal with the people's, in each DSF condition.

    Return two tables. The first has the RMSE and the squared correlation between the agent's and
    the people's median distances, and the agent's rewards. The second has those distances by step.
    """
    scores, distances = [], []
    for condition in conditions:
        own = steps[steps["condition"] == condition]
        if own.empty:
            continue
        for name, curve, score in _curves(condition, own, agents):
            if score:
                scores.append({"condition": condition, "agent": name} | score)
            if curve is not None:
                distances += [(condition, name, *each) for each in enumerate(curve, 1)]
    return (
        pd.DataFrame(
            scores, columns=["condition", "agent", "rmse", "r_squared", *REWARD_FUNCTIONS]
        ),
        pd.DataFrame(distances, columns=["condition", "agent", "step", "distance"]),
    )
