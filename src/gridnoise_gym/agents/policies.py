"""Policies: what an agent does, in the one form that tests, scores and films take.

A policy is a table over the states, a function of the observation, or an actor with a memory. All
three can play. Only the first two have a `table`, and so an exact return.
"""

import abc
import inspect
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
from gridnoise_gym.mdp.evaluating import are_probabilities, greedy_policy
from gridnoise_gym.mdp.unwrap import unwrap
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.outcomes import playable

BATCH = 1024  # the most observations that an agent gets at once, which bounds a network's memory
_ASKS = 8  # of each state. A fair coin in a single state goes unnoticed once in 128 times.
_HAS_MEMORY = (
    "The agent has a memory, since its predict returns a state. No table can be its policy, so "
    "play episodes to find its return."
)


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


class PredictedPolicy(Policy):
    """Asks an agent's `predict`, as the agent is at that time. `Asker` describes the arguments."""

    def __init__(self, agent: Any, normalise: bool = False) -> None:
        self._agent, self._asker = agent, Asker(agent, normalise)

    def actor(self, seed: int) -> Actor:
        if callable(seed_ties := getattr(self._agent, "seed_ties", None)):
            seed_ties(seed)
        return self._actor()

    def scored_actor(self, seed: int) -> Actor:
        # Released scores let a tabular agent go on with its own stream of ties.
        return self._actor() if isinstance(self._agent, TabularAgent) else self.actor(seed)

    def has_memory(self, turn: Turn) -> bool:
        """Return whether `predict` names a `state`, and returns one at this turn."""
        return self._asker.takes_state and self._ask(turn, turn.playing[:1], None)[1] is not None

    def _actor(self) -> Actor:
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
                    raise NoTableError(_HAS_MEMORY)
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


class DrawnPolicy(Policy):
    """Draws each action from `agent.action_probabilities(observations, action_masks)`.

    That method takes no state, so an agent whose `predict` shows a memory plays by `predict`.
    """

    def __init__(self, agent: Any) -> None:
        self._agent = agent
        self._predicted = PredictedPolicy(agent) if hasattr(agent, "predict") else None

    def actor(self, seed: int) -> Actor:
        generator, chosen = np.random.default_rng(seed), list[Actor]()

        def act(turn: Turn) -> Array:
            if not chosen:
                other = self._predicted
                is_needed = other and (turn.masks is None or other.has_memory(turn))
                chosen.append(other.actor(seed) if other and is_needed else draw)
            return chosen[0](turn)

        def draw(turn: Turn) -> Array:
            if turn.masks is None:
                raise checks.GridnoiseError("action_probabilities needs discrete actions.")
            parts = [self._ask(turn.obs, turn.masks, rows) for rows in _batches(turn.playing)]
            return draw_actions(generator, np.concatenate(parts))

        return act

    def table(self, states: States) -> Array:
        n_actions = states.task.n_actions
        table = np.full((states.task.count_states(""), n_actions), 1 / n_actions)
        for indices in _batches(states.indices):
            view, rows = states.view(indices), np.arange(len(indices))
            first = Turn(states.task, *view, rows, np.ones(len(rows), bool))
            if self._predicted and self._predicted.has_memory(first):
                raise NoTableError(_HAS_MEMORY)
            table[indices] = self._ask(*view, rows)
            if not np.allclose(table[indices], self._ask(*view, rows), rtol=0, atol=1e-6):
                raise NoTableError(
                    "action_probabilities gave two answers for one observation, so one table "
                    "cannot be its policy."
                )
        return table

    def _ask(self, obs: Observations, masks: Array, rows: Array) -> Array:
        """Return the checked probabilities `[row, action]`. The agent gets copies."""
        found = np.asarray(self._agent.action_probabilities(rows_of(obs, rows), masks[rows]))
        if found.shape != (shape := (len(rows), masks.shape[1])) or found.dtype.kind not in "biuf":
            raise checks.GridnoiseError(
                f"action_probabilities must return numbers of shape {shape}, "
                f"not {found.dtype} of shape {found.shape}."
            )
        found = found.astype(float)
        for bad in found[~are_probabilities(found)][:1]:
            raise checks.GridnoiseError(
                "action_probabilities must return rows that are not negative or NaN, and sum to 1; "
                f"not {checks.shown(bad.round(6).tolist())}."
            )
        return np.asarray(found / found.sum(axis=1, keepdims=True))


def agent_policy(agent: Any) -> DrawnPolicy | PredictedPolicy:
    """Return an agent's policy: by its `action_probabilities` if it has them, or else `predict`."""
    return DrawnPolicy(agent) if _acts_by_probabilities(agent) else PredictedPolicy(agent)


def _acts_by_probabilities(agent: Any) -> bool:
    """Return whether an agent has that method, with a second parameter for the masks."""
    if not callable(method := getattr(agent, "action_probabilities", None)):
        return False
    parameters = list(inspect.signature(method).parameters.values())
    others = [each for each in parameters if each.kind is each.VAR_POSITIONAL] or parameters[1:]
    if not others or (others[0].default is not others[0].empty and "mask" not in others[0].name):
        return False
    # A subclass that changes only `predict` means to act otherwise than its base.
    owners = [vars(cls).keys() & {"predict", "action_probabilities"} for cls in type(agent).__mro__]
    return [names for names in owners if names][:2] != [
        {"predict"},
        {"predict", "action_probabilities"},
    ]


def policy_of(agent: Any, env: gym.Env[Any, Any]) -> Array:
    """Return an agent's policy in each state of `env`, for `MDP.evaluate`.

    That is its `action_probabilities` by `[state, action]`, if it has that method. Otherwise it is
    the action of `predict`, which must have no memory and not act by chance. `predict` gets
    batches of observations, and `action_masks` if it takes them. A model of Stable-Baselines3 that
    learned under `VecNormalize` gets normalised observations.
    """
    unwrap(env, "policy_of")
    policy, states = agent_policy(agent), States.of(env.unwrapped)
    return policy.table(states) if isinstance(policy, DrawnPolicy) else policy.actions(states)


def draw_actions(generator: np.random.Generator, probabilities: Array) -> Array:
    """Draw one action from each of `probabilities[..., action]`."""
    ends = probabilities.cumsum(axis=-1)
    draws = generator.random((*ends.shape[:-1], 1)) * ends[..., -1:]
    return np.asarray((ends <= draws).sum(axis=-1))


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
