"""One noisy step, with its slip and its jump.

It is sampled exactly, in a time that does not depend on the number of targets.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dice import below, roll, uniform
from gridnoise_gym.kernels.jit import INLINE_OPTIONS, Array, Record, inline
from gridnoise_gym.kernels.weights import (
    STATES,
    can_jump,
    count_branches,
    row_key,
    target_of,
    weight,
)

ActionRange = int | tuple[float, float]  # the number of actions, or the bounds of a continuous one


@inline
def slip(
    rules: Any, state: Array, action: Any, context: Record, stream: Record, choices: ActionRange
) -> tuple[Any, bool]:
    """Replace the action by a random one, with the probability `context.slip`.

    Return the action that takes effect, and whether it slipped. A `slip` of 0 takes no random draw.
    """
    if context.slip > 0.0 and uniform(stream) < context.slip:
        return _random_action(rules, state, stream, choices), True
    return action, False


def _random_action(rules: Any, state: Array, stream: Record, choices: ActionRange) -> Any:
    raise NotImplementedError("Only compiled code can call this.")


@overload(_random_action, jit_options=INLINE_OPTIONS, strict=False)  # type: ignore[untyped-decorator]
def _random_action_for(rules: Any, state: Any, stream: Any, choices: Any) -> Any:
    return _legal_action if isinstance(choices, types.Integer) else _any_number


def _legal_action(rules: Any, state: Array, stream: Record, choices: int) -> int:
    """Draw uniformly among the legal actions, or among all actions if none is legal."""
    count = 0
    for action in range(choices):
        count += task.is_open(rules, state, action)
    rank = below(stream, count if count else choices)
    for action in range(choices):
        rank -= task.is_open(rules, state, action) or count == 0
        if rank < 0:
            return action
    return 0


def _any_number(rules: Any, state: Array, stream: Record, choices: tuple[float, float]) -> float:
    return choices[0] + (choices[1] - choices[0]) * uniform(stream)


REJECTED, CLEAN_ROW = -1, -2  # `try_target` returns these in place of a target.


class Envs(NamedTuple):
    """The states, random streams and contexts of some envs. Each env has a row in each array."""

    states: Array
    streams: Array
    contexts: Array


class Queues(NamedTuple):
    """Scratch arrays in which `noisy_steps` sorts the envs' numbers by what each does next."""

    waiting: Array
    trying: Array
    clean: Array
    jumping: Array
    heights: Array  # the height of each env in `trying`
    targets: Array  # the target of each env in `jumping`


def new_queues(size: int) -> Queues:
    """Allocate the scratch queues for stepping up to `size` envs together."""
    waiting, trying, clean, jumping = np.zeros((4, size), np.uint32)
    return Queues(waiting, trying, clean, jumping, np.zeros(size), np.zeros(size, np.int64))


@inline
def draw_height(context: Record, stream: Record) -> float:
    """Begin a round of rejection sampling by drawing a height from -1 to the largest weight.

    A height below 0 means that the env takes the clean step.
    """
    height: float = uniform(stream) * (1.0 + context.w_max) - 1.0
    return height


@inline
def try_target(
    rules: Any, state: Array, action: Any, context: Record, stream: Record, height: float
) -> int:
    """End a round of rejection sampling: draw a target, and accept it if its weight tops `height`.

    Return the target, `REJECTED`, or `CLEAN_ROW` if this row cannot jump. A round thus ends in the
    clean step with a chance proportional to 1, and on target `j` with one proportional to
    `w_j / N`. Those are the proportions of the noisy row.
    """
    whole = context.support == STATES
    source = task.encode(rules, state) if whole else task.pose_number(rules, state)
    key = row_key(context, source, task.action_number(rules, action))
    if not can_jump(context, key):
        return CLEAN_ROW
    n_targets = task.count_targets(rules, state, context.support)
    branch = below(stream, count_branches(context, n_targets))
    target = target_of(context, key, branch, n_targets)
    return target if height < weight(context, key, branch) else REJECTED


@inline
def start_episode(rules: Any, state: Array, stream: Record) -> None:
    """Set `state` to the start of a new episode, drawn from the random stream."""
    roll(stream)
    task.start(rules, state, stream)


@inline
def clean_step(rules: Any, state: Array, action: Any, stream: Record) -> float:
    """Take the task's own step, without noise, and return its reward."""
    roll(stream)
    return task.step(rules, state, action, stream)


@inline
def noisy_step(
    rules: Any, state: Array, action: Any, context: Record, stream: Record, choices: ActionRange
) -> tuple[float, bool, bool]:
    """Take one step under the context's noise, in an episode that has not ended.

    Return the reward, whether the step jumped, and whether the action slipped.
    """
    taken, slipped = slip(rules, state, action, context, stream, choices)
    target = REJECTED
    while target == REJECTED:
        height = draw_height(context, stream)
        if height < 0.0 or not task.takes_noise(rules, state):
            break
        target = try_target(rules, state, taken, context, stream, height)
    if target < 0:
        return clean_step(rules, state, taken, stream), False, slipped
    return task.land(rules, state, taken, context.support, target, stream), True, slipped


@inline
def noisy_steps(
    rules: Any,
    envs: Envs,
    actions: Array,
    choices: ActionRange,
    queues: Queues,
    n_waiting: Any,
    outcomes: tuple[Array, Array, Array],
    may_slip: bool,
) -> None:
    """Take a noisy step in each of the first `n_waiting` envs of `queues.waiting`.

    Each env takes the same random draws as it would if it were stepped alone. Whether an env jumps
    is a branch that no processor can predict. So each stage sorts the envs into queues without
    branching: an env is written to both, and only one queue grows.

    `outcomes` are the rewards, and the flags of jumps and of slips. A flag is only ever set. An
    action that slips is overwritten.
    """
    rewards, jumped, slipped = outcomes
    waiting, trying, clean, jumping, heights, targets = queues
    n_clean = n_jumping = zero = np.uint64(0)
    for k in range(n_waiting if may_slip else zero):
        i = waiting[k]
        if envs.contexts[i].slip > 0.0:
            state, context, stream = envs.states[i], envs.contexts[i], envs.streams[i]
            actions[i], slipped[i] = slip(rules, state, actions[i], context, stream, choices)
    while n_waiting:
        n_trying = zero
        for k in range(n_waiting):
            i = waiting[k]
            height = draw_height(envs.contexts[i], envs.streams[i])
            tries = (height >= 0.0) & task.takes_noise(rules, envs.states[i])
            clean[n_clean] = trying[n_trying] = i
            heights[n_trying] = height
            n_trying += np.uint64(tries)
            n_clean += np.uint64(not tries)
        n_waiting = zero
        for k in range(n_trying):
            i = trying[k]
            state, context, stream = envs.states[i], envs.contexts[i], envs.streams[i]
            target = try_target(rules, state, actions[i], context, stream, heights[k])
            jumping[n_jumping] = waiting[n_waiting] = clean[n_clean] = i
            targets[n_jumping] = target
            n_jumping += np.uint64(target >= 0)
            n_waiting += np.uint64(target == REJECTED)
            n_clean += np.uint64(target == CLEAN_ROW)
    for k in range(n_clean):
        i = clean[k]
        rewards[i] = clean_step(rules, envs.states[i], actions[i], envs.streams[i])
    for k in range(n_jumping):
        i = jumping[k]
        state, support, stream = (envs.states[i], envs.contexts[i].support, envs.streams[i])
        rewards[i] = task.land(rules, state, actions[i], support, targets[k], stream)
        jumped[i] = True
