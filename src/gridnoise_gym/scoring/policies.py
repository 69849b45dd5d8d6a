"""Policies: what an agent does, in the one form that tests, scores and films take.

A policy is a table over the states, a function of the observation, or an actor with a memory. All
three can play. Only the first two have a `table`, and so an exact return.
"""

import abc
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.evaluating import greedy_policy
from gridnoise_gym.mdp.model import MDP
from gridnoise_gym.noise import as_number
from gridnoise_gym.scoring.asking import Observations
from gridnoise_gym.scoring.episodes import Actor, Turn
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.outcomes import playable

_NEVER = 1e-6  # A blocked move with less probability than this is only a mask's rounding.


class NoTableError(checks.GridnoiseError):
    """No table can hold this policy, so its return must be sampled."""


class States(NamedTuple):
    """Some states of a problem, for which a policy's table is wanted.

    Attributes:
        problem: The problem, whose states can be enumerated.
        indices: The states' indices.
        observe: The fields of the context that the policy sees beside its observations.
    """

    problem: Problem
    indices: Array
    observe: Sequence[str] = ()

    @property
    def task(self) -> Task:
        """The task whose states these are."""
        return self.problem.game

    def view(self, indices: Array) -> tuple[Observations, Array]:
        """Return the observations and the action masks of some of the states."""
        obs, masks = self.problem.view(indices)
        if not self.observe:
            return obs, masks
        context = [as_number(name, getattr(self.problem.noise, name)) for name in self.observe]
        seen = np.tile(np.array(context, np.float32), (len(indices), 1))
        return {"obs": obs, "context": seen}, masks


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

    def check_table(self, states: States, table: Array, n_batches: int) -> None:  # noqa: B027
        """Ask again about some states, and raise `NoTableError` if any answer differs from `table`.

        Our own policies need no such check.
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
        self.q = q

    def actor(self, seed: int) -> Actor:
        generator, q = np.random.default_rng(seed), self.q
        return lambda turn: random_legal_actions(
            generator, greedy_policy(q[turn.obs[turn.playing]])
        )

    def table(self, states: States) -> Array:
        return greedy_policy(self.q)


class OptimalPolicy(Policy):
    """Takes the solver's best legal action. To play episodes, it needs to know their `problem`."""

    needs_indices = True

    def __init__(self, problem: Problem | None = None) -> None:
        self._problem = problem

    def actor(self, seed: int) -> Actor:
        assert self._problem
        by_step = iter(self._problem.mdp().solve().policy)
        return lambda turn: next(by_step)[turn.obs[turn.playing]]

    def table(self, states: States) -> Array:
        return states.problem.mdp().solve().policy


def takes_blocked_moves(table: Array, mdp: MDP) -> bool:
    """Return whether a table takes a blocked move in any state where the episode goes on."""
    is_blocked = ~playable(mdp.action_mask) & ~mdp.terminal[:, None]
    if table.dtype.kind == "f":
        return bool((table[is_blocked] > _NEVER).any())
    states = np.arange(mdp.n_states)
    return any(is_blocked[states, actions].any() for actions in np.atleast_2d(table))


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
