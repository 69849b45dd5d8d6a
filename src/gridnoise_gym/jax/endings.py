"""The terminal states that their index does not describe in full.

All lost games of Breakout with one pose share an index, yet each shows the bricks that were left.
The JAX tables number such *endings* after the states, so that a last observation is the right one.
"""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gridnoise_gym.core.checks import TooLargeError
from gridnoise_gym.kernels import enumeration
from gridnoise_gym.kernels.dice import STREAM
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.clean import CleanPart
from gridnoise_gym.mdp.tables import EnumeratedTask
from gridnoise_gym.noise import SUPPORTS
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.outcomes import states_of


class Endings(NamedTuple):
    """A task's endings, and the tables that lead to them.

    Attributes:
        states: By `[ending, field]`, as kernels hold them.
        indices: The index of each.
        lookalikes: For each, the index with its pose and with the items from before its last step.
        successors: Where each clean outcome leads: to an index, or to `n_states + ending`.
        landings: The same for jumps, by support and then by `[items, target]`.
    """

    states: Array
    indices: Array
    lookalikes: Array
    successors: Array
    landings: dict[str, Array]


class _Arrivals(NamedTuple):
    """The steps of one flat `table` that end an episode: their `places` in it, the indices of
    their `sources`, and the `states` that the rules really give."""

    table: Array
    places: Array
    sources: Array
    states: Array


def find_endings(clean: CleanPart) -> Endings | None:
    """Run a task's rules for each step that ends an episode, and return the endings, if any."""
    tables = clean.task
    if not isinstance(tables, EnumeratedTask):
        return None
    task = tables.source
    if task.index_decides_observations and not task.is_users:
        return None
    successors, landings = tables.rules.successors.astype(np.int32), {}
    for support in task.supports:
        with contextlib.suppress(TooLargeError):  # Params with that support are refused later.
            landings[support] = tables.landings(support)[0].copy()
    found = [_steps(task, clean, successors), *_jumps(task, clean, landings)]

    states = np.concatenate([each.states for each in found])
    indices = np.concatenate([each.table[each.places] for each in found])
    sources = np.concatenate([each.sources for each in found])
    hides = (states != states_of(task, indices)).any(axis=1)
    if not hides.any():
        return None
    distinct, firsts, numbers = np.unique(
        states[hides], return_index=True, return_inverse=True, axis=0
    )
    renumbered = indices.copy()
    renumbered[hides] = clean.n_states + numbers
    splits = np.cumsum([len(each.places) for each in found])[:-1]
    for each, part in zip(found, np.split(renumbered, splits), strict=True):
        each.table[each.places] = part
    lookalikes = sources - sources % task.n_poses + indices % task.n_poses
    return Endings(
        distinct, indices[hides][firsts], lookalikes[hides][firsts], successors, landings
    )


def _steps(task: Task, clean: CleanPart, successors: Array) -> _Arrivals:
    """Take each clean step that ends an episode."""
    table = clean.task.rules
    places = np.flatnonzero(~clean.playing[successors[: table.firsts[-2]]])
    rows = np.searchsorted(table.firsts, places, side="right") - 1
    is_live = clean.playing[rows // clean.n_actions]
    places, (sources, actions) = places[is_live], np.divmod(rows[is_live], clean.n_actions)
    states, rolls = states_of(task, sources), table.ends[places] - 1
    task.run(enumeration.step_states, states, np.zeros(1, STREAM), actions, rolls)
    return _Arrivals(successors, places, sources, states)


def _jumps(task: Task, clean: CleanPart, landings: dict[str, Array]) -> Iterator[_Arrivals]:
    """Take each jump that ends an episode, for one support after another."""
    playing = clean.playing.reshape(-1, task.n_poses)
    for support, table in landings.items():
        places = np.flatnonzero(~clean.playing[table] & playing.any(axis=1, keepdims=True))
        items, targets = np.divmod(places, table.shape[1])
        sources = items * task.n_poses + playing.argmax(axis=1)[items]
        states, number = states_of(task, sources), SUPPORTS.index(support)
        task.run(enumeration.land_states, states, np.zeros(1, STREAM), number, targets)
        yield _Arrivals(table.reshape(-1), places, sources, states)
