"""How any tabular learner chooses an action and learns from a step.

Both single agent objects and teams of agents use these kernels.
"""

from typing import Any, NamedTuple

from gridnoise_gym.kernels import learner as stubs, learning
from gridnoise_gym.kernels.jit import Array, inline, kernel, short_kernel
from gridnoise_gym.kernels.learner import Step
from gridnoise_gym.kernels.learning import CHOICES, TESTS, Tuning


class Compiled(NamedTuple):
    """A learner and its settings in the form that kernels take. Each thread needs its own."""

    learner: Any  # wrapped in a guard, if a user wrote it
    tuning: Tuning
    legal: Array  # [state, action], read-only
    values: Array  # scratch space for the action values of one state


@inline
def read_values(agent: Compiled, tables: Any, state: int, legal: Array) -> None:
    """Fill `agent.values` with one state's action values. Illegal actions get minus infinity."""
    for action in range(len(agent.tuning.actions)):
        value = stubs.action_value(agent.learner, tables, state, action)
        agent.values[action] = stubs.if_legal(value, legal[action])


@kernel
def fill_values(agent: Compiled, tables: Any, first_state: int, out: Array) -> None:
    """Fill `out[k, action]` with the agent's action values in the state `first_state + k`.

    Illegal actions get minus infinity.
    """
    for k in range(len(out)):
        read_values(agent, tables, first_state + k, agent.legal[first_state + k])
        for action in range(len(agent.tuning.actions)):
            out[k, action] = agent.values[action]


@inline
def _explore(agent: Compiled, tables: Any, state: int, legal: Array, streams: Array) -> int:
    if agent.tuning.has_own_choice:
        return stubs.choose_action(agent.learner, tables, state, legal, streams[CHOICES])
    read_values(agent, tables, state, legal)
    return learning.explore(agent.tuning, agent.values, streams[CHOICES])


@short_kernel
def act(
    agent: Compiled, tables: Any, streams: Array, state: int, legal: Array, is_greedy: bool
) -> int:
    """Choose a tabular agent's action in one state, either greedily or by exploring."""
    if not is_greedy:
        return _explore(agent, tables, state, legal, streams)
    read_values(agent, tables, state, legal)
    return learning.greedy(agent.tuning, agent.values, streams[TESTS])


@inline
def no_action(agent: Compiled, terminated: bool) -> int:
    """Return the placeholder for a step's `next_action` when no action was chosen.

    It is 0 for an on-policy learner whose episode has terminated. Otherwise it is out of range, so
    that a user's learner that reads it by mistake fails a bounds check.
    """
    return 0 if terminated and agent.tuning.on_policy else len(agent.tuning.actions)


@short_kernel
def learn_and_choose(
    agent: Compiled,
    tables: Any,
    streams: Array,
    state: int,
    action: int,
    reward: float,
    after: int,
    terminated: bool,
    truncated: bool,
) -> int:
    """Update a tabular agent from one step, and return its next action.

    An on-policy learner chooses that action before the update, and any other learner after it.
    """
    chosen, on_policy = no_action(agent, terminated), agent.tuning.on_policy
    if on_policy and not terminated:
        chosen = _explore(agent, tables, after, agent.legal[after], streams)
    step = Step(state, action, reward, after, terminated, truncated, chosen, agent.legal)
    stubs.update(agent.learner, tables, step, streams[CHOICES])
    if on_policy or terminated:
        return chosen
    return _explore(agent, tables, after, agent.legal[after], streams)
