"""Policies: what an agent does, in the one form that tests, scores and films take.

A policy is a table over the states, a function of the observation, or an actor with a memory. All
three can play. Only the first two have a `table`, and so an exact return.
"""

import abc
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym import checks
from gridnoise_gym.agents.asking import Observations
from gridnoise_gym.agents.evaluation import Actor, Turn
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.evaluating import greedy_policy
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.outcomes import playable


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

    def scored_actor(self, seed: int) -> Actor:
        """Return the actor whose episodes give a score that cannot be exact."""
        return self.actor(seed)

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
        return greedy_table(states, lambda obs, masks: playable(masks))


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


def draw_actions(generator: np.random.Generator, probabilities: Array) -> Array:
    """Draw one action from each of `probabilities[..., action]`."""
    ends = probabilities.cumsum(axis=-1)
    draws = generator.random((*ends.shape[:-1], 1)) * ends[..., -1:]
    return np.asarray((ends <= draws).sum(axis=-1))


def random_legal_actions(generator: np.random.Generator, masks: Array) -> Array:
    """Draw one legal action for each of `masks[..., action]`."""
    return np.asarray(((1 + generator.random(masks.shape)) * playable(masks)).argmax(axis=-1))


def greedy_table(states: States, values: Callable[[Observations, Array], Array]) -> Array:
    """Return the policy that spreads evenly over the best of `values(obs, masks)`."""
    q = np.zeros((states.task.count_states(""), states.task.n_actions))
    q[states.indices] = values(*states.view(states.indices))
    return greedy_policy(q)
