"""The policy of an agent object, from its `predict` or its `action_probabilities`."""

import inspect
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from gridnoise_gym import checks
from gridnoise_gym.agents.asking import Asker, Memory, Observations, rows_of
from gridnoise_gym.agents.evaluation import Actor, Turn
from gridnoise_gym.agents.policies import NoTableError, Policy, States, draw_actions, greedy_table
from gridnoise_gym.agents.tabular import TabularAgent
from gridnoise_gym.envs.actions import checked_actions
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.evaluating import are_probabilities
from gridnoise_gym.mdp.unwrap import unwrap

BATCH = 1024  # the most observations that an agent gets at once, which bounds a network's memory
_ASKS = 8  # of each state. A fair coin in a single state goes unnoticed once in 128 times.
_HAS_MEMORY = (
    "The agent has a memory, since its predict returns a state. No table can be its policy, so "
    "play episodes to find its return."
)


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
            asked += [(rows, None) for rows in _batches(is_waiting.nonzero()[0])]
            for rows, memory in asked:
                actions[rows], after = self._ask(turn, rows, memory)
                if after is not None:
                    groups.append((rows, after))
            return np.asarray(actions[turn.playing])

        return act

    def table(self, states: States) -> Array:
        predict = self._agent.predict
        if getattr(predict, "__func__", None) is TabularAgent.predict:  # its ties are known
            return greedy_table(states, predict.__self__.legal_values)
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
    both = {"predict", "action_probabilities"}
    defined = [names for cls in type(agent).__mro__ if (names := both & vars(cls).keys())]
    return defined[:2] != [{"predict"}, both]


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


def _batches(rows: Array) -> Iterator[Array]:
    return (rows[first : first + BATCH] for first in range(0, len(rows), BATCH))
