"""The part of an MDP that no context changes."""

import functools

import numpy as np
from scipy import sparse

from gridnoise_gym.kernels.dice import ROLLS
from gridnoise_gym.kernels.interface import PLAYING, WON
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.tables import EnumeratedTask, TableTask, enumerated
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.outcomes import playable


def read_only(array: Array) -> Array:
    """Return a read-only view, so that a user cannot change later answers by writing to it."""
    view = array.view()
    view.flags.writeable = False
    return view


class CleanPart:
    """A task's clean outcomes as matrices.

    `legal` and `rewards` are `[action, state]`, which makes a maximum over actions quick, and
    `transitions` is `[action * n_states + state, next state]`. `start` and the flags are `[state]`.
    """

    def __init__(self, task: TableTask) -> None:
        self.task = task
        table = task.rules
        self.n_states, self.n_actions = n_states, n_actions = table.masks.shape
        self.playing = table.statuses == PLAYING
        self.won = table.statuses == WON
        self.legal = np.ascontiguousarray(playable(table.masks).T)

        shares = np.diff(table.ends, prepend=0)
        shares[table.firsts[:-1]] = table.ends[table.firsts[:-1]]
        self.probabilities = shares / ROLLS  # [outcome], in the table's order
        rows = sparse.csr_array(
            (self.probabilities, table.successors, table.firsts),
            shape=(n_states * n_actions + 1, n_states),
        )
        self.start: Array = rows[[-1]].toarray()[0]
        order = np.arange(n_states * n_actions).reshape(n_states, n_actions).T.ravel()
        self.transitions = rows[order]
        rewards = np.add.reduceat(self.probabilities * table.rewards, table.firsts[:-1])
        self.rewards: Array = rewards[order].reshape(n_actions, n_states)

    @functools.cached_property
    def possible(self) -> Array:
        """Whether some sequence of actions and jumps, under any noise, can reach each `[state]`."""
        return self.within_reach("all", legal_only=False)

    def within_reach(self, support: str, legal_only: bool) -> Array:
        """Return by `[state]` whether an episode can get there by noise-free steps and jumps.

        `support` names the set of targets on which jumps can land. With `legal_only`, steps take
        only legal actions.
        """
        landings, _ = self.task.landings(support)
        allowed = self.legal | (not legal_only)
        seen = np.zeros(self.n_states, bool)
        frontier = np.flatnonzero(self.start)
        while len(frontier):
            seen[frontier] = True
            frontier = frontier[self.playing[frontier]]
            actions, places = np.nonzero(allowed[:, frontier])
            rows = actions * self.n_states + frontier[places]
            jumped = landings[np.unique(frontier // self.task.n_poses)].ravel()
            found = np.concatenate([self.transitions[rows].indices, jumped])
            frontier = np.unique(found[~seen[found]])
        return seen


class Enumeration:
    """A task's tables, which are built when they are first needed and then shared by all threads.

    Args:
        task: The task. It may be tables already.
        purpose: What needs the tables, for the error if the task is too large.
    """

    def __init__(self, task: Task, purpose: str) -> None:
        self.task = task.source if isinstance(task, EnumeratedTask) else task
        self._tables = task if isinstance(task, TableTask) else None
        self._purpose = purpose
        self._clean: CleanPart | None = None

    @property
    def tables(self) -> TableTask:
        """The task with its states and outcomes enumerated in tables, built on first use."""
        if self._tables is None:
            tables = enumerated(self.task, self._purpose)
            self._tables = self._tables or tables  # Another thread may have been quicker.
        return self._tables

    @property
    def clean(self) -> CleanPart:
        """The task's outcomes without noise, as matrices."""
        self._clean = self._clean or CleanPart(self.tables)
        return self._clean
