"""Policies: what an agent does, in the one form that tests, scores and films take.

A policy is a table over the states, a function of the observation, or an actor with a memory. All
three can play. Only the first two have a `table`, and so an exact return.
"""

import abc
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.evaluating import greedy_policy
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
        """The task that is enumerated to number the states about which a policy is asked."""
        return self.problem.game

    def view(self, indices: Array) -> tuple[Observations, Array]:
        """Return the observations and action masks that a policy sees in the states `indices`."""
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
        """Return a function that chooses the actions for one batch of episodes.

        `seed` seeds any random draws that are made for the policy.
        """

    @abc.abstractmethod
    def table(self, states: States) -> Array:
        """Return the policy in each of `states`, or raise `NoTableError`.

        That is actions `[row]` or `[step, row]`, or probabilities `[row, action]`.
        """

    def check_table(self, states: States, table: Array, numbers: range) -> None:  # noqa: B027
        """Ask again about some states, and raise `NoTableError` if any answer differs from `table`.

        `numbers` are those of this check's batches, among all that one scoring asks.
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
        return greedy_policy(playable(states.view(states.indices)[1]))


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
        return greedy_policy(self.q[states.indices])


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
        return states.problem.mdp().solve().policy[:, states.indices]


class PolicyRows(NamedTuple):
    """A policy in the states of a problem that it can reach.

    Attributes:
        rows: Probabilities `[state, action]` or actions `[step, state]`, for the states
            `MDP.reachable(keeps_legal)`.
        keeps_legal: Whether it gives no blocked move any probability at all.
        takes_blocked_moves: Whether it gives one more probability than rounding explains.
        is_random: Whether it takes each legal action equally often.
    """

    rows: Array
    keeps_legal: bool
    takes_blocked_moves: bool
    is_random: bool


def ask_policy(
    policy: Policy, problem: Problem, observe: Sequence[str], checks: range
) -> PolicyRows:
    """Ask a policy once about each state that it can reach, and then check its answers.

    Raises `NoTableError` if one table cannot hold the policy.
    """
    mdp, n_actions = problem.mdp(), problem.task.n_actions
    states = States(problem, mdp.reachable(masked=True), observe)
    table = policy.table(states)
    if table.ndim == 2 and table.dtype.kind in "iu":  # Only the solver's legal policy has steps.
        return PolicyRows(table, True, False, False)

    def as_probabilities(table: Array) -> Array:
        return np.eye(n_actions)[table] if table.ndim == 1 else table

    legal, rows = mdp.reachable_legal(), as_probabilities(table)
    blocked = rows[~legal].max(initial=0)
    is_random = np.array_equal(rows, legal / legal.sum(axis=1, keepdims=True))
    if blocked > 0:  # By waiting, it can reach more states.
        asked, states = states.indices, states._replace(indices=mdp.reachable(masked=False))
        is_new = ~np.isin(states.indices, asked, assume_unique=True)
        known, table = table, np.empty((len(is_new), *table.shape[1:]), table.dtype)
        table[~is_new] = known
        if is_new.any():
            table[is_new] = policy.table(states._replace(indices=states.indices[is_new]))
    policy.check_table(states, table, checks)
    return PolicyRows(as_probabilities(table), not blocked, bool(blocked > _NEVER), is_random)


def draw_actions(generator: np.random.Generator, probabilities: Array) -> Array:
    """Draw one action from each of `probabilities[..., action]`."""
    ends = probabilities.cumsum(axis=-1)
    draws = generator.random((*ends.shape[:-1], 1)) * ends[..., -1:]
    return np.asarray((ends <= draws).sum(axis=-1))


def random_legal_actions(generator: np.random.Generator, masks: Array) -> Array:
    """Draw one legal action for each of `masks[..., action]`."""
    return np.asarray(((1 + generator.random(masks.shape)) * playable(masks)).argmax(axis=-1))
