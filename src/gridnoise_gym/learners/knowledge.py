"""What an agent object has learned: its learner's tables, which grow as it meets states."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.kernels import acting
from gridnoise_gym.kernels.cache import is_built_in
from gridnoise_gym.kernels.guards import explaining
from gridnoise_gym.kernels.jit import Array, specialise
from gridnoise_gym.learners import keys, tables
from gridnoise_gym.learners.tabular_settings import TabularSettings
from gridnoise_gym.tasks.outcomes import masked, playable

_FIRST_ROOM = 64


class Knowledge:
    """One agent's tables, with a row for each visited state and a spare one for all others.

    States are numbered in the order of their first visits. A user's learner may rely on state
    indices, so for it a Discrete observation is its own number, and the tables never grow.

    Args:
        settings: The learner and its settings.
        forms: The spaces of the `"observations"` and the `"actions"`, from `keys.form_of`.
        streams: The agent's random streams.
    """

    def __init__(
        self, settings: TabularSettings, forms: dict[str, keys.Form], streams: Array
    ) -> None:
        self._learner, self._form, self._streams = settings.learner, forms["observations"], streams
        self._is_fixed = "n" in self._form and not is_built_in(type(self._learner))
        self.numbers: dict[bytes, int] = {}
        n_actions = checks.integer("n", forms["actions"]["n"], 1)
        if not (self._is_fixed or tables.can_grow(self._learner, n_actions)):
            raise checks.GridnoiseError(
                "What this learner's tables start with depends on the number of states, so it "
                'needs Discrete observations. Use obs_type="index".'
            )
        room = self._form["n"] if self._is_fixed else _FIRST_ROOM
        self._legal = np.ones((room, n_actions), bool)  # [state, action]
        self._compiled = settings.compiled(self._legal)
        self.tables = tables.first_tables(self._learner, room, n_actions)

    def visit(self, obs: Any, mask: Array | None) -> int:
        """Return the row number of a state met in training, and store its action mask.

        A new state is added to the tables, which grow if they are full.
        """
        key = keys.key_of(self._form, obs)
        if (state := self.numbers.get(key)) is None:
            state = self.numbers[key] = self._unmet(obs)
            if not self._is_fixed and len(self.numbers) == len(self._legal):
                self._grow(2 * len(self.numbers))
        if mask is not None and (marks := mask.tolist()) != self._legal[state].tolist():
            self._legal[state] = mask if any(marks) else playable(mask)  # `playable` is slower
        return state

    def number_of(self, obs: Any) -> int:
        """Return the row number of an observation's state, without adding it to the tables.

        A state that training never visited gets a row that is still untrained.
        """
        return self.numbers.get(keys.key_of(self._form, obs), self._unmet(obs))

    def act(self, state: int, mask: Array | None, is_greedy: bool) -> int:
        """Choose an action in a numbered state, either greedily or by exploring.

        The legal actions are those of `mask` or, if it is None, those last seen in that state.
        """
        legal = self._legal[state] if mask is None else playable(mask)
        legal.flags.writeable = False
        act = explaining(acting.act, self._compiled.learner)
        return act(self._compiled, self.tables, self._streams, state, legal, is_greedy)

    def values(self, state: int) -> Array:
        """Return a state's values by `[action]`, with minus infinity for illegal actions."""
        out = np.empty((1, self._legal.shape[1]))
        fill = explaining(acting.fill_values, self._compiled.learner)
        fill(self._compiled, self.tables, state, out)
        return np.asarray(out[0])

    def values_under(self, batch: Any, masks: Array) -> Array:
        """Return the action values `[k, action]` of a batch of observations.

        Actions that `masks` rules out get minus infinity, whatever mask was seen in training.
        """
        if self._is_fixed:
            states = list(map(self.number_of, batch))
        else:
            unmet = len(self.numbers)
            states = [self.numbers.get(key, unmet) for key in keys.keys_of(self._form, batch)]
        distinct, places = np.unique(states, return_inverse=True)
        out, everything = np.empty((len(distinct), 1, masks.shape[1])), np.ones_like(self._legal)
        everything.flags.writeable = False
        agent = self._compiled._replace(legal=everything)
        fill = explaining(acting.fill_values, agent.learner)
        for state, values in zip(distinct.tolist(), out, strict=True):
            fill(agent, self.tables, state, values)
        return masked(out[places, 0], masks)

    @functools.cached_property
    def learn_and_choose(self) -> Callable[..., int]:
        """A compiled function that updates this agent from one step and returns its next action.

        The agent's learner, tables and random streams are already bound, so the caller passes only
        what happened in the step.
        """
        first = self._compiled, self.tables, self._streams
        call = specialise(acting.learn_and_choose, *first, 0, 0, 0.0, 0, False, False)
        return functools.partial(explaining(call, self._compiled.learner), *first)

    def arrays(self) -> dict[str, Array]:
        """Return the tables, keys and masks as the named arrays that a saved agent's file holds."""
        used = tables.arrays_of(self._new_tables(self._n_used))
        stored = dict(zip(self._names, tables.corners(self.tables, used), strict=True))
        stored["keys"] = np.frombuffer(b"".join(self.numbers), np.uint8).reshape(-1, keys.KEY_BYTES)
        numbers = {"numbers": np.array([*self.numbers.values()], int)} if self._is_fixed else {}
        return stored | numbers | {"masks": self._legal[: self._n_used]}

    def restore(self, arrays: dict[str, Array]) -> None:
        """Restore the tables, keys and masks from the arrays of a saved agent's file.

        Raise ValueError or LookupError if they do not fit this learner.
        """
        numbers = arrays["numbers"].tolist() if self._is_fixed else range(len(arrays["keys"]))
        self.numbers = dict(zip(map(bytes, arrays["keys"]), numbers, strict=True))
        stored = [arrays[name] for name in self._names]
        wanted = [*tables.arrays_of(self._new_tables(self._n_used))]
        shapes = [each.shape for each in wanted], (self._n_used, self._legal.shape[1])
        is_whole = len(self.numbers) == len(numbers) and all(0 <= n < self._n_used for n in numbers)
        if not is_whole or shapes != ([each.shape for each in stored], arrays["masks"].shape):
            raise ValueError("The tables do not fit the header.")
        # Built-in learners have no bounds checks, so they check their tables here.
        is_sound = getattr(self._learner, "is_sound", lambda *tables: True)
        is_finite = not is_built_in(type(self._learner)) or np.isfinite(stored[0]).all()
        if not (is_finite and is_sound(*stored)):
            raise ValueError("The tables are not the learner's.")
        spare_rows = 0 if self._is_fixed else 1
        self._grow(max(self._n_used + spare_rows, len(self._legal)))
        tables.filled(self.tables, stored)
        self._legal[: self._n_used] = playable(arrays["masks"])

    @property
    def _names(self) -> list[str]:
        return ["values", *(f"table{k}" for k in range(1, len(tables.arrays_of(self.tables))))]

    @property
    def _n_used(self) -> int:
        return len(self._legal) if self._is_fixed else len(self.numbers)

    def _unmet(self, obs: Any) -> int:
        return int(obs) - int(self._form["start"]) if self._is_fixed else len(self.numbers)

    def _new_tables(self, n_states: int) -> tables.LearnerTables:
        return tables.first_tables(self._learner, n_states, self._legal.shape[1])

    def _grow(self, room: int) -> None:
        self.tables = tables.filled(self._new_tables(room), tables.arrays_of(self.tables))
        self._legal = tables.filled(np.ones((room, self._legal.shape[1]), bool), [self._legal])
        self._rebind()

    def _rebind(self) -> None:
        self._compiled = self._compiled._replace(legal=self._legal.view())
        self._compiled.legal.flags.writeable = False
        vars(self).pop("learn_and_choose", None)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"learn_and_choose": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._rebind()
