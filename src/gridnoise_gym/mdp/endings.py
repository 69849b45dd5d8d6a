"""Tables that tell apart terminal states which share a state index.

In Breakout, all losses with one pose share an index, whatever bricks were left, but their last
observations show those bricks. An env that looks up observations by state needs them apart.
"""

import numpy as np

from gridnoise_gym.kernels import enumeration
from gridnoise_gym.kernels.dice import STREAM
from gridnoise_gym.kernels.interface import PLAYING
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.table import Table
from gridnoise_gym.mdp.tables import TableTask
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.outcomes import states_of


class Endings:
    """Extra state numbers, after the indices, for terminal states that `decode` cannot restore.

    A number never changes. No step starts from such a state, so it has no outcomes in the table.
    """

    def __init__(self, source: Task, enumerated: TableTask) -> None:
        self._source, self._enumerated = source, enumerated
        self._n_indices = len(enumerated.rules.statuses)
        self._numbers: dict[bytes, int] = {}
        self._indices: list[int] = []

    def table(self) -> Table:
        """Return the task's table of outcomes, with a number for each distinct terminal state.

        Terminal states that their index cannot restore get extra numbers, after the indices.
        """
        table = self._enumerated.rules
        if isinstance(self._source, TableTask):  # its index is its whole state, so nothing is lost
            return table
        successors, jump_successors = self._successors(table), self._jump_successors(table)
        indices = np.concatenate([np.arange(self._n_indices), np.array(self._indices, np.int64)])
        return table._replace(
            statuses=table.statuses[indices],
            masks=table.masks[indices],
            successors=successors,
            jump_successors=jump_successors,
        )

    def states(self, numbers: Array) -> Array:
        """Return the full state that each of `numbers` stands for, with one state in each row.

        A number is a state index, or an extra number for a terminal state that its index cannot
        restore.
        """
        is_ending = numbers >= self._n_indices
        states = states_of(self._source, np.where(is_ending, 0, numbers))
        if is_ending.any():
            endings = np.frombuffer(b"".join(self._numbers), np.int64).reshape(-1, states.shape[1])
            states[is_ending] = endings[numbers[is_ending] - self._n_indices]
        return states

    def _successors(self, table: Table) -> Array:
        ended, successors = table.statuses != PLAYING, table.successors.copy()
        places = np.flatnonzero(ended[successors[: table.firsts[-2]]])
        rows = np.searchsorted(table.firsts, places, "right") - 1
        is_step = ~ended[rows // self._source.n_actions]
        places = places[is_step]
        (indices, actions) = np.divmod(rows[is_step], self._source.n_actions)
        states, last_rolls = self.states(indices), table.ends[places] - 1
        self._source.run(enumeration.step_states, states, np.zeros(1, STREAM), actions, last_rolls)
        successors[places] = self._numbered(states, successors[places])
        return successors

    def _jump_successors(self, table: Table) -> Array:
        successors = table.jump_successors.copy()
        for support, (first, count) in enumerate(
            zip(table.first_targets, table.n_targets, strict=True)
        ):
            landings = successors[:, first : first + count]
            items, targets = map(np.array, np.nonzero(table.statuses[landings] != PLAYING))
            states = self.states(items * self._source.n_poses)
            self._source.run(enumeration.land_states, states, np.zeros(1, STREAM), support, targets)
            landings[items, targets] = self._numbered(states, landings[items, targets])
        return successors

    def _numbered(self, states: Array, indices: Array) -> Array:
        """Return a number for each of `states`, from which that state can be restored exactly.

        That is its index in `indices` or, if the index decodes to another state, an extra number
        beyond all indices.
        """
        numbers = indices.astype(np.int64)
        for i in np.flatnonzero((states != self.states(numbers)).any(axis=1)).tolist():
            key = states[i].tobytes()
            if key not in self._numbers:
                self._numbers[key] = self._n_indices + len(self._indices)
                self._indices.append(int(indices[i]))
            numbers[i] = self._numbers[key]
        return numbers
