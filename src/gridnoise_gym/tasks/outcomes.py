"""Enumerating what a task's clean rules can do."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels import enumeration
from gridnoise_gym.kernels.dice import STREAM
from gridnoise_gym.kernels.interface import PLAYING
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.tasks.base import Task

_CHUNK = 2**18


class Outcomes(NamedTuple):
    """The clean outcomes of some pairs of a state and an action, listed pair after pair."""

    counts: Array
    ends: Array
    successors: Array
    rewards: Array


def describe_states(task: Task, purpose: str) -> tuple[Array, Array]:
    """Return the status `[index]` and the action mask `[index, action]` of a task's states."""
    n_states = task.count_states(purpose)
    statuses = np.empty(n_states, np.int8)
    masks = np.empty((n_states, task.n_actions), np.int8)
    task.run(enumeration.describe_states, task.blank_state(), statuses, masks)
    return statuses, masks


def states_of(task: Task, indices: Array) -> Array:
    """Decode state indices into an array with one state in each row."""
    states = np.zeros((len(indices), task.state_size), np.int64)
    task.run(enumeration.decode_states, np.array(indices, np.int64), states)
    return states


def indices_of(task: Task, states: Array) -> Array:
    """Encode each row of `states`, and return the array of their indices."""
    indices = np.empty(len(states), np.int64)
    task.run(enumeration.encode_states, states.copy(), indices)
    return indices


def check_no_draws(streams: Array) -> None:
    """Raise if a task's rules drew directly from the random stream while they were enumerated.

    The scratch stream starts at 0, so any other counter shows a draw.
    """
    if streams["counter"][0]:
        raise GridnoiseError(
            "A task that is enumerated must take all of its chance from choose. These rules also "
            "draw from the random stream itself."
        )


def playable(masks: Array) -> Array:
    """Turn action masks into booleans, with all actions allowed in a state where none is legal."""
    legal = masks != 0
    return np.asarray(legal | ~legal.any(axis=-1, keepdims=True))


def masked(values: Array | float, masks: Array) -> Array:
    """Return action values with minus infinity for each illegal action.

    A state where no action is legal keeps all its values.
    """
    return np.where(playable(masks), values, -np.inf)


def enumerate_outcomes(task: Task, indices: Array, actions: Array) -> Iterator[Outcomes]:
    """Yield the clean outcomes of each pair `(indices[i], actions[i])`, in bounded chunks."""
    state, streams = task.blank_state(), np.zeros(1, STREAM)
    indices, actions = (np.ascontiguousarray(array, np.int64) for array in (indices, actions))
    room = _CHUNK
    while len(indices):
        counts = np.empty(min(len(indices), room), np.int64)
        found = [np.empty(room, kind) for kind in (np.int64, np.int32, float)]
        pairs = indices[:room], actions
        done = task.run(enumeration.enumerate_outcomes, state, streams, *pairs, counts, *found)
        check_no_draws(streams)
        if done == 0:
            room *= 2
            continue
        filled = counts[:done].sum()
        yield Outcomes(counts[:done], *(column[:filled] for column in found))
        indices, actions = indices[done:], actions[done:]


def reachable_states(task: Task, purpose: str, legal_only: bool = True) -> Array:
    """Return the sorted indices of all states that the clean task can reach, even ended ones."""
    statuses, masks = describe_states(task, purpose)
    allowed = playable(masks) if legal_only else np.ones(masks.shape, bool)
    allowed[statuses != PLAYING] = False
    seen = np.zeros(len(statuses), bool)
    indices, actions = np.array([enumeration.START]), np.array([0])
    while len(indices):
        found = []
        for chunk in enumerate_outcomes(task, indices, actions):
            found.append(np.unique(chunk.successors[~seen[chunk.successors]]))
            seen[found[-1]] = True
        frontier = np.concatenate(found)
        which, actions = np.nonzero(allowed[frontier])
        indices = frontier[which]
    return np.flatnonzero(seen)
