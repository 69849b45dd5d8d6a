"""Deriving a task's tables from its rules."""

import contextlib
from typing import Any

import numpy as np
from gymnasium import spaces

from gridnoise_gym.core.checks import GridnoiseError, TooLargeError
from gridnoise_gym.kernels import enumeration
from gridnoise_gym.kernels.dice import STREAM
from gridnoise_gym.kernels.interface import PLAYING
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.table import Table
from gridnoise_gym.mdp.comparing import compare_with_rules
from gridnoise_gym.noise import SUPPORTS
from gridnoise_gym.tasks import outcomes
from gridnoise_gym.tasks.base import MAX_STATES, Task

# A table may hold this many clean outcomes, and as many landings of each support, for each of the
# task's `max_states`. By default that is 64 million, or 1.3 GB.
ENTRIES_PER_STATE = 32
# Tables are faster than the rules while they stay in the processor's cache, and quick to build.
SMALL_STATES, SMALL_ENTRIES = 50_000, 1_000_000


class TableTask(Task):
    """A task whose rules are tables. Its state is its index."""

    rules: Table
    state_size = 1

    def landings(self, support: str) -> tuple[Array, Array]:
        """Return the next state and the reward of each jump, by `[set of remaining items, target]`.

        `support` names the set of targets on which jumps can land.
        """
        self.prepare(support)
        table, number = self.rules, SUPPORTS.index(support)
        first = table.first_targets[number]
        columns = slice(first, first + table.n_targets[number])
        return table.jump_successors[:, columns], table.jump_rewards[:, columns]


class EnumeratedTask(TableTask):
    """Another task, enumerated into tables. Both give the same trajectories.

    Args:
        source: The task to enumerate.
        purpose: What needs the tables, for the `TooLargeError` if they would take too much.
        max_outcomes: A lower limit than the usual one on the clean outcomes.
    """

    obs_types = ()

    def __init__(self, source: Task, purpose: str, max_outcomes: int | None = None) -> None:
        n_states = source.count_states(purpose)
        self.source, self._purpose = source, purpose
        self.action_space, self.supports = source.action_space, source.supports
        self.n_poses, self.n_items = source.n_poses, source.n_items
        self.max_states, self.identity = source.max_states, source.identity
        self._max_entries = ENTRIES_PER_STATE * max(source.max_states, MAX_STATES)

        indices, actions = np.divmod(np.arange(n_states * source.n_actions + 1), source.n_actions)
        indices[-1] = enumeration.START
        chunks, entries = [], 0
        for chunk in outcomes.enumerate_outcomes(source, indices, actions):
            chunks.append(chunk)
            entries += len(chunk.ends)
            self._check_room(entries, max_outcomes or self._max_entries)
        counts, ends, successors, rewards = map(np.concatenate, zip(*chunks, strict=True))
        statuses, masks = outcomes.describe_states(source, purpose)
        items, poses = np.divmod(np.arange(n_states, dtype=np.uint32), source.n_poses)
        no_landings = (n_states // source.n_poses, 0)
        self.rules = Table(
            statuses=statuses,
            poses=poses,
            items=items,
            masks=masks,
            firsts=np.concatenate([[0], np.cumsum(counts)]),
            ends=ends,
            successors=successors,
            rewards=rewards,
            first_targets=np.zeros(len(SUPPORTS), np.int64),
            n_targets=np.zeros(len(SUPPORTS), np.int64),
            jump_successors=np.empty(no_landings, np.int32),
            jump_rewards=np.empty(no_landings),
        )

    def prepare(self, support: str) -> None:
        self.source.prepare(support)
        table, number = self.rules, SUPPORTS.index(support)
        if table.n_targets[number]:
            return
        source, state, streams = self.source, self.source.blank_state(), np.zeros(1, STREAM)
        one_of_each_items = np.arange(0, len(table.statuses), self.n_poses)
        n_targets = source.run(enumeration.count_enumerated_targets, state, number)
        shape = len(one_of_each_items), n_targets
        self._check_room(shape[0] * shape[1], self._max_entries)
        successors, rewards = np.empty(shape, np.int32), np.empty(shape)
        landings = one_of_each_items, successors, rewards
        source.run(enumeration.enumerate_landings, state, streams, number, *landings)
        outcomes.check_no_draws(streams)
        is_new = np.arange(len(SUPPORTS)) == number
        table = table._replace(
            first_targets=np.where(is_new, table.jump_rewards.shape[1], table.first_targets),
            n_targets=np.where(is_new, shape[1], table.n_targets),
            jump_successors=np.hstack([table.jump_successors, successors]),
            jump_rewards=np.hstack([table.jump_rewards, rewards]),
        )
        if source.is_users:
            compare_with_rules(source, table, support, self._purpose)
        self.rules = table

    def make_space(self, obs_type: str) -> spaces.Space[Any]:
        return self.observation_space("index")

    def text(self, state: Array) -> str:
        return self.source.text(outcomes.states_of(self.source, state)[0])

    def picture(self, state: Array) -> Array:
        return self.source.picture(outcomes.states_of(self.source, state)[0])

    def _check_room(self, entries: int, room: int) -> None:
        if entries > room:
            raise TooLargeError(
                f"{self._purpose} needs a table of more than {room:,} transitions. Raising "
                f"max_states allows {ENTRIES_PER_STATE} for each state. Envs still work."
            )


def enumerated(task: Task, purpose: str) -> TableTask:
    """Return the task as tables, enumerating it if necessary."""
    return task if isinstance(task, TableTask) else EnumeratedTask(task, purpose)


def check_same_states(first: TableTask, second: TableTask) -> None:
    """Raise unless each index is the same state in both tasks, with the same legal actions."""
    ours, theirs = first.rules, second.rules
    some = np.linspace(0, len(ours.statuses) - 1, 16).astype(np.int64)[:, None]
    if first is not second and not (
        np.array_equal(ours.masks, theirs.masks)
        and np.array_equal(ours.statuses == PLAYING, theirs.statuses == PLAYING)
        and all(first.text(state) == second.text(state) for state in some)
    ):
        raise GridnoiseError(
            "The two envs must have the same states and legal actions, as on one board with "
            "another ghost. These differ."
        )


def fastest_form(task: Task) -> Task:
    """Return the task as tables if those are small, or else unchanged, for `obs_type="index"`.

    A task with `info_fields` or a user's rules stays as it is, since tables may not capture those.
    """
    n_states = task.count_states("obs_type='index'")
    most_landings = n_states // task.n_poses * n_states if "states" in task.supports else n_states
    is_small = n_states <= SMALL_STATES and most_landings <= SMALL_ENTRIES
    if is_small and not (isinstance(task, TableTask) or task.info_fields or task.is_users):
        with contextlib.suppress(TooLargeError):
            return EnumeratedTask(task, "obs_type='index'", SMALL_ENTRIES)
    return task
