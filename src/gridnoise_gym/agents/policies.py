"""Policies: what an agent does, in the one form that tests, scores and films take.

A policy is a table over the states, a function of the observation, or an actor with a memory. All
three can play. Only the first two have a `table`, and so an exact return.
"""

import abc
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gridnoise_gym import checks
from gridnoise_gym.agents.asking import Asker, Memory, Observations, rows_of
from gridnoise_gym.agents.evaluation import Actor, Turn
from gridnoise_gym.agents.tabular import TabularAgent
from gridnoise_gym.envs.actions import checked_actions
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.evaluating import greedy_policy
from gridnoise_gym.mdp.unwrap import unwrap
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.outcomes import playable

BATCH = 1024  # the most observations that an agent gets at once, which bounds a network's memory
_ASKS = 8  # of each state. A fair coin in a single state goes unnoticed once in 128 times.


class NoTableError(checks.GridnoiseError):
    """No table can hold this policy, so its return must be sampled."""


class States(NamedTuple):
    """Some states of an enumerable task, for which a policy's table is wanted.

    Attributes:
        task: The task.
        indices: The states' indices.
        view: Gives the observations and the action masks of some of them.
    """

    task: Task
    indices: Array
    view: Callable[[Array], tuple[Observations, Array]]

    @classmethod
    def of(cls, env: Any, context: Sequence[float] = ()) -> "States":
        """Return all states of an unwrapped env. Observations also show any `context`."""

        def view(indices: Array) -> tuple[Observations, Array]:
            obs, masks = env.view_states(indices)
            seen = np.tile(np.array(context, np.float32), (len(indices), 1))
            return {"obs": obs, "context": seen} if context else obs, masks

        return cls(env.task, np.arange(env.task.count_states("An agent's exact policy")), view)


class Policy(abc.ABC):
    """How an agent acts when it does not learn.

    Attributes:
        needs_indices: Whether it must play with `obs_type="index"`.
    """

    needs_indices = False

    @abc.abstractmethod
    def actor(self, seed: int) -> Actor:
        """Return an actor for one batch of episodes. `seed` seeds the chance that we add."""

    @abc.abstractmethod
    def table(self, states: States) -> Array:
        """Return actions `[state]` or probabilities `[state, action]`, or raise `NoTableError`.

        It has a row for every state of the task, but only those of `states` need be right.
        """


class RandomPolicy(Policy):
    """Takes any legal action, or any number from -1 to 1."""

    def actor(self, seed: int) -> Actor:
        generator = np.random.default_rng(seed)

        def act(turn: Turn) -> Array:
            if turn.masks is None:
                return generator.uniform(-1, 1, len(turn.playing))
            return random_legal_actions(generator, turn.masks[turn.playing])

        return act

    def table(self, states: States) -> Array:
        return _greedy_table(states, lambda obs, masks: playable(masks))


class GreedyPolicy(Policy):
    """Takes one of the best actions of `q[state, action]`, at random."""

    needs_indices = True

    def __init__(self, q: Array) -> None:
        self._q = q

    def actor(self, seed: int) -> Actor:
        generator, q = np.random.default_rng(seed), self._q
        return lambda turn: random_legal_actions(
            generator, greedy_policy(q[turn.obs[turn.playing]])
        )

    def table(self, states: States) -> Array:
        return greedy_policy(self._q)


class SolvedPolicy(Policy):
    """Takes `actions[step, state]`, as the solver gives them."""

    needs_indices = True

    def __init__(self, actions: Array) -> None:
        self._actions = actions

    def actor(self, seed: int) -> Actor:
        by_step = iter(self._actions)
        return lambda turn: next(by_step)[turn.obs[turn.playing]]

    def table(self, states: States) -> Array:
        return self._actions


class AgentPolicy(Policy):
    """Asks an agent's `predict`, as the agent is at that time. `Asker` describes the arguments."""

    def __init__(self, agent: Any, normalise: bool = False) -> None:
        self._agent, self._asker = agent, Asker(agent, normalise)

    def actor(self, seed: int) -> Actor:
        if isinstance(self._agent, TabularAgent):
            self._agent.seed_ties(seed)
        # A memory cannot be cut into rows, so envs that share one are asked together from then on,
        # even those whose episodes have ended.
        groups: list[tuple[Array, Memory]] = []

        def act(turn: Turn) -> Array:
            actions = np.zeros(len(turn.starts), np.int64 if turn.task.n_actions else np.float64)
            is_waiting = np.zeros(len(actions), bool)
            is_waiting[turn.playing] = True
            asked = [(rows, memory) for rows, memory in groups if is_waiting[rows].any()]
            for rows, _ in asked:
                is_waiting[rows] = False
            groups.clear()
            for rows, memory in asked + [
                (rows, None) for rows in _batches(is_waiting.nonzero()[0])
            ]:
                actions[rows], after = self._ask(turn, rows, memory)
                if after is not None:
                    groups.append((rows, after))
            return np.asarray(actions[turn.playing])

        return act

    def table(self, states: States) -> Array:
        predict = self._agent.predict
        if getattr(predict, "__func__", None) is TabularAgent.predict:  # its ties are known
            return _greedy_table(states, predict.__self__.legal_values)
        return self.actions(states)

    def actions(self, states: States) -> Array:
        """Return the one action that `predict` gives in each state, or raise `NoTableError`."""
        actions = np.zeros(states.task.count_states(""), np.int64)
        for indices in _batches(states.indices):
            rows, view = np.arange(len(indices)), states.view(indices)
            for ask in range(_ASKS):
                turn = Turn(states.task, *view, rows, np.full(len(rows), ask == 0))
                answer, memory = self._ask(turn, rows, None)
                if memory is not None:
                    raise NoTableError(
                        "The agent has a memory, since its predict returns a state. No table can "
                        "be its policy, so play episodes to find its return."
                    )
                if ask and not np.array_equal(answer, actions[indices]):
                    raise NoTableError(
                        "The agent gave two actions for one observation, so one table cannot be "
                        "its policy."
                    )
                actions[indices] = answer
        return actions

    def _ask(self, turn: Turn, rows: Array, memory: Memory) -> tuple[Array, Memory]:
        """Ask about some rows of a turn. `predict` gets copies, which it may overwrite."""
        masks = {} if turn.masks is None else {"action_masks": turn.masks[rows]}
        actions, memory = self._asker(
            rows_of(turn.obs, rows), memory, turn.starts[rows], deterministic=True, **masks
        )
        return checked_actions(turn.task, actions, len(rows)), memory


def policy_of(agent: Any, env: gym.Env[Any, Any]) -> Array:
    """Return the action that `agent.predict` gives in each state of `env`, for `MDP.evaluate`.

    An agent that has a memory or acts by chance is refused. `predict` gets batches of
    observations, and `action_masks` if it takes them. A model of Stable-Baselines3 that learned
    under `VecNormalize` gets normalised observations.
    """
    unwrap(env, "policy_of")
    return AgentPolicy(agent).actions(States.of(env.unwrapped))


def random_legal_actions(generator: np.random.Generator, masks: Array) -> Array:
    """Draw one legal action for each of `masks[..., action]`."""
    return np.asarray(((1 + generator.random(masks.shape)) * playable(masks)).argmax(axis=-1))


def _greedy_table(states: States, values: Callable[[Observations, Array], Array]) -> Array:
    """Return the policy that spreads evenly over the best of `values(obs, masks)`."""
    q = np.zeros((states.task.count_states(""), states.task.n_actions))
    q[states.indices] = values(*states.view(states.indices))
    return greedy_policy(q)


def _batches(rows: Array) -> Iterator[Array]:
    return (rows[first : first + BATCH] for first in range(0, len(rows), BATCH))
