"""Tabular agents as objects. They store only visited states, so they work on any board."""

import math
import os
from pathlib import Path
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.envs import NoisyEnv
from gridnoise_gym.kernels import learning
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners import keys, storage
from gridnoise_gym.learners.knowledge import Knowledge
from gridnoise_gym.learners.seeding import agent_streams, seed_or_random
from gridnoise_gym.learners.tables import LearnerTables
from gridnoise_gym.learners.tabular_settings import ALGORITHMS, TabularSettings
from gridnoise_gym.scoring.asking import greedy
from gridnoise_gym.scoring.learned_on import changing_wrapper


class TabularAgent:
    """An agent object for any tabular learner. Its methods follow Stable-Baselines3.

    Args:
        env: Any Gymnasium env with discrete observations and actions.
        seed: Seeds the agent's choices and the first episode that it learns from.
        use_mask: Whether to take only the actions that `info["action_mask"]` marks as legal.
        **settings: The `algorithm`, as a name or a learner's class, and its settings.
    """

    algorithm: ClassVar[str | None] = None  # a subclass may fix it
    # This names a wrapper of its env that may have changed the observations.
    learned_behind: str | None = None

    def __init__(
        self,
        env: gym.Env[Any, Any],
        *,
        seed: int | None = None,
        use_mask: bool = True,
        **settings: Any,
    ) -> None:
        if self.algorithm and "algorithm" in settings:
            raise checks.GridnoiseError("The class sets the algorithm. TabularAgent takes any.")
        fixed = {"algorithm": self.algorithm} if self.algorithm else {}
        self.settings = TabularSettings.from_arguments(settings | fixed)
        self.use_mask = checks.flag("use_mask", use_mask)
        self.seed = seed_or_random(seed)
        self.num_timesteps = 0
        self.episode_returns: list[float] = []
        self._forms = self._forms_of(env)
        self.env: gym.Env[Any, Any] | None = env
        self._next_seed: int | None = self.seed
        self._streams = agent_streams(self.seed)
        self._knowledge = Knowledge(self.settings, self._forms, self._streams)

    def __repr__(self) -> str:
        learned = f"{self.num_timesteps:,} steps, {self.n_states_seen:,} states"
        return f"{type(self).__name__}({self.settings}; {learned})"

    @property
    def n_states_seen(self) -> int:
        """The number of states that the agent has visited in training."""
        return len(self._knowledge.numbers)

    @property
    def tables(self) -> LearnerTables:
        """The learner's tables. They may have spare rows for states not yet visited."""
        return self._knowledge.tables

    def set_env(self, env: gym.Env[Any, Any]) -> None:
        """Switch the agent to another env with the same spaces.

        Its next episode there is seeded.
        """
        for what, theirs in self._forms_of(env).items():
            if theirs != self._forms[what]:
                raise checks.GridnoiseError(
                    f"The agent does not fit this env: its {what} are {self._forms[what]}, "
                    f"and the env's are {theirs}. Check layout and obs_type."
                )
        self.env, self._next_seed = env, self.seed + (self.num_timesteps << 66)

    def learn(self, total_timesteps: int | None = None, *, episodes: int | None = None) -> Self:
        """Learn from new episodes, for this many steps or for this many whole episodes."""
        if (total_timesteps is None) == (episodes is None):
            raise checks.GridnoiseError("learn() takes either total_timesteps or episodes.")
        if self.env is None:
            raise checks.GridnoiseError("The agent has no env. Give one to load() or set_env().")
        if episodes is not None:
            self._learn_episodes(self.env, checks.integer("episodes", episodes, 0), math.inf)
            return self
        last_step = self.num_timesteps + checks.whole_steps(total_timesteps)
        self._learn_episodes(self.env, math.inf, last_step)
        return self

    @greedy
    def predict(
        self,
        observation: Any,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[Any, None]:
        """Choose an action for an observation, or for each of a batch, and return `(action, None)`.

        With `deterministic` the action is a best one, with ties broken at random; otherwise the
        agent explores. Without `action_masks` it uses the mask that it saw in that state.
        `state` and `episode_start` are there for Stable-Baselines3's `evaluate_policy`.
        """
        batch = keys.split_batch(self._forms["observations"], observation)
        n_actions, first_action = self._forms["actions"]["n"], self._forms["actions"]["start"]
        masks: Array | list[None] = [None] * (1 if batch is None else len(batch))
        if action_masks is not None:
            shape = (n_actions,) if batch is None else (len(batch), n_actions)
            masks = _checked_mask(action_masks, shape).reshape(-1, n_actions)
        known = self._knowledge
        actions = [
            known.act(known.number_of(obs), mask, bool(deterministic))
            for obs, mask in zip([observation] if batch is None else batch, masks, strict=True)
        ]
        chosen = first_action + np.array(actions, np.int64)
        return (chosen.item() if batch is None else chosen), None

    def seed_ties(self, seed: int) -> None:
        """Seed the tie-breaks of greedy predictions. Learning has a stream of its own."""
        streams = agent_streams(checks.integer("seed", seed, 0))
        self._streams[learning.TESTS] = streams[learning.TESTS]

    def q_values(self, observation: Any) -> Array:
        """Return the agent's value of each action for an observation.

        Actions that it has seen to be illegal there get minus infinity.
        """
        return self._knowledge.values(self._knowledge.number_of(observation))

    def legal_values(self, observations: Any, masks: Array) -> Array:
        """Return the agent's action values `[batch, action]` for a batch of observations.

        Actions that `masks` rules out get minus infinity.
        """
        return self._knowledge.values_under(observations, masks)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the agent to exactly this path, as an `.npz` archive."""
        header = {
            "settings": self.settings.as_arguments(),
            "spaces": self._forms,
            "seed": self.seed,
            "use_mask": self.use_mask,
            "num_timesteps": self.num_timesteps,
            "learned_behind": self.learned_behind,
        }
        arrays = self._knowledge.arrays() | {
            "streams": self._streams["counter"],
            "episode_returns": np.array(self.episode_returns, float),
        }
        storage.write_agent(Path(path), storage.TABULAR, header, arrays)

    @classmethod
    def load(
        cls,
        path: str | os.PathLike[str],
        env: gym.Env[Any, Any] | None = None,
        algorithm: str | type | None = None,
    ) -> Self:
        """Read a saved agent. Given an env with the same spaces, it can go on learning.

        A file never decides what code is imported, so a user's learner is given as `algorithm`.
        """
        header, arrays = storage.read_agent(Path(path), storage.TABULAR)
        given = _algorithm_of(header, algorithm, Path(path))
        try:
            agent = _restore(cls, header, arrays, given)
        except (ValueError, LookupError, TypeError):
            raise storage.damaged(Path(path)) from None
        if not isinstance(agent, cls):
            name = type(agent).__name__
            raise checks.GridnoiseError(f"{path} holds a {name} agent. Use {name}.load().")
        if env is not None:
            agent.set_env(env)
        return agent

    def _learn_episodes(self, env: gym.Env[Any, Any], episodes: float, last_step: float) -> None:
        self.learned_behind = self.learned_behind or changing_wrapper(env)
        first_action, known = self._forms["actions"]["start"], self._knowledge
        last_episode = len(self.episode_returns) + episodes
        while len(self.episode_returns) < last_episode and self.num_timesteps < last_step:
            state = self._visit(*env.reset(seed=self._next_seed))
            self._next_seed = None
            action = known.act(state, None, False)
            total, over = 0.0, False
            while not over and self.num_timesteps < last_step:
                obs, given, terminated, truncated, info = env.step(first_action + action)
                if not abs(reward := float(given)) < 1e100:
                    raise checks.GridnoiseError(f"The env gave the reward {reward}.")
                after = state if terminated else self._visit(obs, info)
                action = known.learn_and_choose(state, action, reward, after, terminated, truncated)
                state, over = after, terminated or truncated
                total += reward
                self.num_timesteps += 1
            if over:
                self.episode_returns.append(total)

    def _visit(self, obs: Any, info: dict[str, Any]) -> int:
        has_mask, shape = self.use_mask and "action_mask" in info, (self._forms["actions"]["n"],)
        mask = _checked_mask(info["action_mask"], shape) if has_mask else None
        return self._knowledge.visit(obs, mask)

    def _forms_of(self, env: gym.Env[Any, Any]) -> dict[str, keys.Form]:
        if not isinstance(env, gym.Env):
            raise checks.GridnoiseError(f"env must be one Gymnasium env, not {checks.shown(env)}.")
        if not isinstance(env.action_space, gym.spaces.Discrete):
            raise checks.GridnoiseError(
                f"A tabular agent needs Discrete actions, not {checks.shown(env.action_space)}."
            )
        # Our observations take finitely many values, though they are floats.
        floats_will_do = isinstance(env.unwrapped, NoisyEnv) or self.settings.algorithm == "random"
        return {
            "observations": keys.form_of(env.observation_space, floats_will_do),
            "actions": keys.form_of(env.action_space, False),
        }


class QLearning(TabularAgent):
    """A Q-learning agent, which learns the values of the greedy policy.

    See `TabularAgent` for the arguments.
    """

    algorithm = "q_learning"


class Sarsa(TabularAgent):
    """A SARSA agent, which learns the values of the policy that it follows.

    See `TabularAgent` for the arguments.
    """

    algorithm = "sarsa"


class RandomAgent(TabularAgent):
    """An agent that takes every legal action with the same probability, and learns nothing."""

    algorithm = "random"


_CLASSES = {kind.algorithm: kind for kind in (QLearning, Sarsa, RandomAgent)}


def _checked_mask(mask: object, shape: tuple[int, ...]) -> Array:
    array = np.asarray(mask)
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise checks.GridnoiseError(
            f"The action mask must have the shape {shape}, not be {checks.shown(mask)}."
        )
    return array


def _algorithm_of(
    header: dict[str, Any], given: str | type | None, path: Path
) -> str | type | None:
    """Return the algorithm with which to load a saved agent.

    That is the file's built-in one, or the user's class `given`. Raise if `given` does not match
    the file.
    """
    try:
        stored = str(header["settings"]["algorithm"])
    except (LookupError, TypeError):
        raise storage.damaged(path) from None
    if given is None and (stored in ALGORITHMS or ":" not in stored):
        return stored
    name = given and TabularSettings.from_arguments({"algorithm": given}).algorithm
    # Only the class names are compared, because a class may have moved to another module.
    if not name or name.rpartition(":")[2] != stored.rpartition(":")[2]:
        raise checks.GridnoiseError(
            f"{path} holds an agent of {stored}. Give that to load() as algorithm."
        )
    return given


def _restore(
    asked: type[TabularAgent],
    header: dict[str, Any],
    arrays: dict[str, Array],
    algorithm: str | type | None,
) -> TabularAgent:
    given = header["settings"] | {"algorithm": algorithm}
    if header["format_version"] == 1:  # version 1 stored both epsilon and temperature
        del given["epsilon" if given["exploration"] == "boltzmann" else "temperature"]
    settings = TabularSettings.from_arguments(given)
    is_asked = asked is not TabularAgent and asked.algorithm in (None, settings.algorithm)
    kind = asked if is_asked else _CLASSES.get(settings.algorithm, TabularAgent)
    agent = kind.__new__(kind)
    agent.settings, agent.env, agent._forms = settings, None, header["spaces"]
    agent.seed, agent.use_mask = header["seed"], header["use_mask"]
    agent.num_timesteps = header["num_timesteps"]
    agent.learned_behind = header.get("learned_behind")
    agent.episode_returns = arrays["episode_returns"].tolist()
    agent._streams = agent_streams(agent.seed)
    agent._streams["counter"] = arrays["streams"]
    agent._knowledge = Knowledge(settings, agent._forms, agent._streams)
    agent._knowledge.restore(arrays)
    return agent
