"""Enumeration: running a task's rules from every state, to find all that they can do.

Each kernel takes a scratch `state` and a scratch array of one `streams` record.
"""

from typing import Any

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dice import ROLLS, rolls_to_next_outcome, set_roll
from gridnoise_gym.kernels.jit import Array, Record, inline, kernel

START = -1  # As a state's index, this stands for the chance events at the start of an episode.


@inline
def _outcome(
    rules: Any, state: Array, stream: Record, index: int, action: int, roll: int
) -> tuple[int, float, int]:
    """Take the clean step that one roll gives from a state and an action. Return the next state's
    index, the reward, and the lowest later roll that has another outcome.

    An episode that has ended stays where it is, and pays nothing.
    """
    set_roll(stream, roll)
    reward = 0.0
    if index == START:
        task.start(rules, state, stream)
    else:
        task.decode(rules, index, state)
        if task.status(rules, state) == task.PLAYING:
            reward = task.step(rules, state, action, stream)
    return task.encode(rules, state), reward, roll + rolls_to_next_outcome(stream)


@kernel
def describe_states(rules: Any, state: Array, statuses: Array, masks: Array) -> None:
    """Fill `statuses` and `masks` with the status and the action mask of every state."""
    for index in range(len(statuses)):
        task.decode(rules, index, state)
        statuses[index] = task.status(rules, state)
        for action in range(masks.shape[1]):
            masks[index, action] = task.is_open(rules, state, action)


@kernel
def enumerate_outcomes(
    rules: Any,
    state: Array,
    streams: Array,
    indices: Array,
    actions: Array,
    counts: Array,
    ends: Array,
    successors: Array,
    rewards: Array,
) -> int:
    """List the noise-free outcomes of each pair of a state index and an action, while they fit.

    `counts` gets each pair's number of outcomes. `ends`, `successors` and `rewards` get the
    outcomes, pair after pair. An outcome's end is the upper bound of the random numbers that lead
    to it. Return the number of pairs that are complete.
    """
    filled = 0
    for pair in range(len(indices)):
        first, roll = filled, 0
        while roll < ROLLS:
            if filled == len(ends):
                return pair
            successor, reward, roll = _outcome(
                rules, state, streams[0], indices[pair], actions[pair], roll
            )
            ends[filled], successors[filled], rewards[filled] = roll, successor, reward
            filled += 1
        counts[pair] = filled - first
    return len(indices)


@kernel
def enumerate_landings(
    rules: Any,
    state: Array,
    streams: Array,
    support: int,
    indices: Array,
    successors: Array,
    rewards: Array,
) -> None:
    """Fill in the next state and the reward of a jump from each of `indices` to each target."""
    for i in range(len(indices)):
        for target in range(successors.shape[1]):
            task.decode(rules, indices[i], state)
            rewards[i, target] = task.land(rules, state, 0, support, target, streams[0])
            successors[i, target] = task.encode(rules, state)


@kernel
def decode_states(rules: Any, indices: Array, states: Array) -> None:
    """Fill each row of `states` with the state that has the matching index in `indices`."""
    for i in range(len(indices)):
        task.decode(rules, indices[i], states[i])


@kernel
def step_states(rules: Any, states: Array, streams: Array, actions: Array, rolls: Array) -> None:
    """Advance each of `states` in place by the clean step that its action and its roll give."""
    for i in range(len(actions)):
        set_roll(streams[0], rolls[i])
        task.step(rules, states[i], actions[i], streams[0])


@kernel
def land_states(rules: Any, states: Array, streams: Array, support: int, targets: Array) -> None:
    """Advance each of `states` in place by a jump to its target."""
    for i in range(len(targets)):
        task.land(rules, states[i], 0, support, targets[i], streams[0])


@kernel
def count_enumerated_targets(rules: Any, state: Array, support: int) -> int:
    """Return the number of jump targets of an enumerated task. All its states have the same."""
    task.decode(rules, 0, state)
    return task.count_targets(rules, state, support)


@kernel
def encode_states(rules: Any, states: Array, indices: Array) -> None:
    """Fill `indices` with the index of each row of `states`."""
    for i in range(len(indices)):
        indices[i] = task.encode(rules, states[i])


@kernel
def mark_ended(rules: Any, states: Array, ended: Array) -> None:
    """Set each of `ended` to whether the episode has ended in its state."""
    for i in range(len(ended)):
        ended[i] = task.status(rules, states[i]) != task.PLAYING
