"""The policy of an agent object, from its `predict` or its `action_probabilities`."""

import abc
import inspect
import itertools
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from gridnoise_gym.core import checks
from gridnoise_gym.envs.actions import checked_actions
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.evaluating import are_probabilities, greedy_policy
from gridnoise_gym.scoring.asking import Asker, Memory, Observations, is_greedy, rows_of
from gridnoise_gym.scoring.episodes import Actor, Turn
from gridnoise_gym.scoring.learned_on import preparation
from gridnoise_gym.scoring.policies import NoTableError, Policy, States, draw_actions

BATCH = 1024  # the most observations that an agent gets at once, which bounds a network's memory
_CELLS_AT_ONCE = 2**20  # Centred views with this many cells in all are compared at a time.
CHECKS = 500  # the small batches that check a table. They miss a coin of 1% in one check of 150.
_CHECK_SIZES = 1, 2, 3, 5, 8, 13, 21, 34, 55, 89
_CHECKS_PER_VIEW = 40  # The observations of this many are made at once, which is about a `BATCH`.
_ROUNDING = 1e-4  # how far a network's float32 probabilities may move with the size of the batch
_HAS_MEMORY = (
    "The agent has a memory, since its predict returns a state. No table can be its policy, so "
    "play episodes to find its return."
)


class AskedPolicy(Policy):
    """A policy that we know only by asking the user's code about batches of observations."""

    @abc.abstractmethod
    def answers(self, turn: Turn, rows: Array) -> Array:
        """Ask the agent what it does in the envs numbered `rows`, in one batch and with no memory.

        `turn` holds all envs' observations and action masks at one step. Return actions `[row]` or
        probabilities `[row, action]`, or raise `NoTableError`.
        """

    def table(self, states: States) -> Array:
        if radius := states.problem.view_radius:
            size = max(_CELLS_AT_ONCE // (2 * radius + 1) ** 2, BATCH)
            parts = (_turn_in(states, part, True) for part in _batches(states.indices, size))
            return np.concatenate([*map(self._answers_by_view, parts)])
        turns = (_turn_in(states, indices, True) for indices in _batches(states.indices))
        return np.concatenate([self.answers(turn, turn.playing) for turn in turns])

    def _answers_by_view(self, turn: Turn) -> Array:
        """Return the `answers` for all rows of `turn`, asking only once about equal ones.

        Many states look the same in a centred view, since things lie beyond its edge.
        """
        planes = turn.obs["obs"] if isinstance(turn.obs, dict) else turn.obs
        seen = np.hstack([planes.reshape(len(planes), -1), np.asarray(turn.masks, planes.dtype)])
        first_with: dict[bytes, int] = {}
        keys = seen.view(f"V{seen[0].nbytes}").ravel().tolist()
        firsts = np.fromiter(map(first_with.setdefault, keys, itertools.count()), int)
        asked = np.flatnonzero(firsts == turn.playing)
        found = np.concatenate([self.answers(turn, rows) for rows in _batches(asked)])
        return np.asarray(found[np.searchsorted(asked, firsts)])

    def check_table(self, states: States, table: Array, numbers: range) -> None:
        generator = np.random.default_rng(len(states.indices))
        sizes = [_CHECK_SIZES[number % len(_CHECK_SIZES)] for number in numbers]
        shuffled = np.resize(generator.permutation(len(table)), sum(sizes))
        batches = np.split(shuffled, np.cumsum(sizes)[:-1])
        for first in range(0, len(numbers), _CHECKS_PER_VIEW):
            some = batches[first : first + _CHECKS_PER_VIEW]
            rows = np.concatenate(some)
            turn = _turn_in(states, states.indices[rows], False)
            parts = np.split(turn.playing, np.cumsum([*map(len, some)])[:-1])
            again = np.concatenate([self.answers(turn, part) for part in parts])
            if not np.abs(again - table[rows]).max() <= _ROUNDING:
                raise NoTableError(
                    "The agent gave two answers for one observation, so one table cannot be its "
                    "policy. It acts by chance, or its answer depends on the rest of the batch, as "
                    "with batch norm in training mode. Let it return its probabilities, and put "
                    "its network in eval mode."
                )


class PredictedPolicy(AskedPolicy):
    """Asks an agent's `predict`, as the agent is at that time. `Asker` describes the arguments."""

    def __init__(
        self, agent: Any, space: spaces.Space[Any] | None = None, normalise: bool = False
    ) -> None:
        self._agent, self.asker = agent, Asker(agent, space, normalise)
        self._is_greedy = is_greedy(agent.predict)

    def has_memory(self, turn: Turn) -> bool:
        """Return whether the agent's `predict` returns a recurrent state along with its action.

        It is tried on one of the observations in `turn`, if it may have such a state.
        """
        return self.asker.may_remember and self._ask(turn, turn.playing[:1], None)[1] is not None

    def actor(self, seed: int) -> Actor:
        if callable(seed_ties := getattr(self._agent, "seed_ties", None)):
            seed_ties(seed)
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
        owner = getattr(self._agent.predict, "__self__", None)
        if self._is_greedy and (values := getattr(owner, "legal_values", None)):
            parts = (values(*states.view(indices)) for indices in _batches(states.indices))
            return greedy_policy(np.concatenate([*parts]))  # The table shares out its ties.
        return super().table(states)

    def check_table(self, states: States, table: Array, numbers: range) -> None:
        if not self._is_greedy:
            super().check_table(states, table, numbers)

    def answers(self, turn: Turn, rows: Array) -> Array:
        actions, memory = self._ask(turn, rows, None)
        if memory is not None:
            raise NoTableError(_HAS_MEMORY)
        return actions

    def _ask(self, turn: Turn, rows: Array, memory: Memory) -> tuple[Array, Memory]:
        """Call the agent's `predict` for the envs in `rows`, and return its actions and memory.

        `turn` holds all envs' observations and action masks at one step. `predict` gets copies of
        the observations, which it may overwrite.
        """
        masks = {} if turn.masks is None else {"action_masks": turn.masks[rows]}
        actions, memory = self.asker(
            rows_of(turn.obs, rows), memory, turn.starts[rows], deterministic=True, **masks
        )
        return np.array(checked_actions(turn.task, actions, len(rows))), memory


class DrawnPolicy(AskedPolicy):
    """Draws each action from `agent.action_probabilities(observations, action_masks)`.

    That method takes no state, so an agent whose `predict` shows a memory plays by `predict`.
    """

    def __init__(self, agent: Any, space: spaces.Space[Any] | None = None) -> None:
        self._prepare = preparation(agent.action_probabilities, agent, space)
        self._predicted = PredictedPolicy(agent, space) if hasattr(agent, "predict") else None
        needs_masks = self._predicted is not None and "action_masks" in self._predicted.asker.names
        self._probabilities = _with_masks(agent.action_probabilities, needs_masks)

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
            parts = [self._ask(rows_of(turn.obs, k), turn.masks[k]) for k in _batches(turn.playing)]
            return draw_actions(generator, np.concatenate(parts))

        return act

    def table(self, states: States) -> Array:
        first = _turn_in(states, states.indices[:1], True)
        if self._predicted and self._predicted.has_memory(first):
            raise NoTableError(_HAS_MEMORY)
        return super().table(states)

    def answers(self, turn: Turn, rows: Array) -> Array:
        return self._ask(rows_of(turn.obs, rows), np.asarray(turn.masks)[rows])

    def _ask(self, obs: Observations, masks: Array) -> Array:
        """Call the agent's `action_probabilities`, and return its checked `[row, action]`."""
        found = self._probabilities(self._prepare(obs), masks)
        if isinstance(found, tuple) and np.ndim(found[0]) == 2:
            raise checks.GridnoiseError(
                "action_probabilities must return the probabilities alone. An agent with a memory "
                "acts through predict, which gets it back as 'state'."
            )
        return checked_probabilities("action_probabilities", np.asarray(found), masks.shape)


def checked_probabilities(name: str, found: Array, shape: tuple[int, ...]) -> Array:
    """Check and normalise the probabilities `[row, action]` that the function `name` gave."""
    if found.shape != shape or not np.can_cast(found.dtype, float):
        raise checks.GridnoiseError(
            f"{name} must return numbers of shape {shape}, "
            f"not {found.dtype} of shape {found.shape}."
        )
    found = found.astype(float)
    if not (is_valid := are_probabilities(found)).all():
        raise checks.GridnoiseError(
            f"{name} must return rows that are not negative or NaN, and sum to 1; "
            f"not {checks.shown(found[is_valid.argmin()].round(6).tolist())}."
        )
    return np.asarray(found / np.einsum("ra->r", found)[:, None])


def agent_policy(agent: Any, space: spaces.Space[Any] | None = None) -> AskedPolicy:
    """Return an agent's policy: by its `action_probabilities` if it has them, or else `predict`.

    `space` is that of the observations which it will be shown.
    """
    if callable(getattr(agent, "action_probabilities", None)) and not _replaces_predict(agent):
        return DrawnPolicy(agent, space)
    return PredictedPolicy(agent, space)


def _replaces_predict(agent: object) -> bool:
    """Return whether an agent's own `predict` replaces the one that goes with its probabilities.

    It then means to act otherwise. That is so for a subclass or an instance that sets only
    `predict`, and for a wrapper that gets the probabilities from the agent inside it.
    """
    namespaces = [getattr(agent, "__dict__", {}), *map(vars, type(agent).__mro__)]
    predicts = [place for place, names in enumerate(namespaces) if "predict" in names]
    own = [place for place, names in enumerate(namespaces) if "action_probabilities" in names]
    if not own:
        return bool(predicts)
    return bool(predicts) and predicts[0] < own[0] <= predicts[-1]


def _with_masks(
    method: Callable[..., Any], needs_masks: bool
) -> Callable[[Observations, Array], Any]:
    """Return a function of observations and masks that gives `method` the masks if it takes any."""
    others = list(inspect.signature(method).parameters.values())
    if others and others[0].kind is others[0].VAR_POSITIONAL:
        return method
    for place, each in enumerate(others[1:]):
        is_positional = each.kind not in (each.KEYWORD_ONLY, each.VAR_KEYWORD)
        if place == 0 and is_positional and (each.default is each.empty or "mask" in each.name):
            return method
        if each.kind is each.VAR_KEYWORD or "mask" in each.name:
            name = "action_masks" if each.kind is each.VAR_KEYWORD else each.name
            return lambda obs, masks: method(obs, **{name: masks})
    if needs_masks:
        raise checks.GridnoiseError(
            "The agent's predict takes action_masks and its action_probabilities does not, so the "
            "two are different policies. Give action_probabilities that second parameter, or "
            "another name if it is only a helper of predict."
        )
    return lambda obs, masks: method(obs)


def policy_of(agent: Any, env: gym.Env[Any, Any]) -> Array:
    """Return an agent's policy in each state of `env`, for `MDP.evaluate`.

    That is its `action_probabilities` by `[state, action]`, if it has that method. Otherwise it is
    the action of `predict`, or for a tabular agent probabilities that share out its ties. An agent
    is refused if it has a memory, or if it gives two answers for one observation. A model of
    Stable-Baselines3 gets its `VecNormalize` applied.
    """
    problem, policy = Problem.of(env, "policy_of"), agent_policy(agent, env.observation_space)
    states = States(problem, np.arange(problem.task.count_states(problem.user)))
    table = policy.table(states)
    policy.check_table(states, table, range(CHECKS))
    return table


def _turn_in(states: States, indices: Array, at_start: bool) -> Turn:
    """Build a policy's input for a batch of episodes, with one in each of the states `indices`.

    It holds their observations and action masks. `at_start` says whether the episodes count as
    having just begun.
    """
    rows = np.arange(len(indices))
    return Turn(states.task, *states.view(indices), rows, np.full(len(rows), at_start))


def _batches(rows: Array, size: int = BATCH) -> Iterator[Array]:
    return (rows[first : first + size] for first in range(0, len(rows), size))
