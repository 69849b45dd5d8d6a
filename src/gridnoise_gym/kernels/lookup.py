"""Looking up the optimal values of many envs' states, each in the table of its own game."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.jit import Array, inline, short_kernel
from gridnoise_gym.kernels.memory import unpin

# The binding of an env gives the addresses of its table's arrays, and how many states they cover.
BINDING = np.dtype([("rows", np.int64), ("q", np.int64), ("n_states", np.int64)])
NO_ROW = -1  # In a table's `rows`, this marks a state that has no values there.
_ENDED = -2


class Sheet(NamedTuple):
    """The arrays of a lookup, each with a row for each env.

    Attributes:
        states: The envs' states.
        contexts: The envs' context records, as whole numbers.
        games: The game whose table an env is bound to: its context, and then its board.
        bindings: Where that table lies.
        places: The lookup writes each state's row of its table here, or `NO_ROW`.
        q: The lookup writes the optimal value of each action here.
        values: The lookup writes the largest of those here.
        has_boards: Whether the last field of a state is the number of its board.
        masked: Whether a blocked move has the value minus infinity.
    """

    states: Array
    contexts: Array
    games: Array
    bindings: Array
    places: Array
    q: Array
    values: Array
    has_boards: bool
    masked: bool


@intrinsic  # type: ignore[untyped-decorator]
def _read(typing_context: Any, address: Any, position: Any, dtype: Any) -> Any:
    """Read one item of the array that begins at `address`. Nothing is checked."""

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer = context.get_value_type(signature.return_type).as_pointer()
        return builder.load(builder.gep(builder.inttoptr(arguments[0], pointer), [arguments[1]]))

    return dtype.instance_type(types.int64, types.int64, dtype), generate


@inline
def _index_in_table(rules: Any, sheet: Sheet, i: int) -> int:
    """Return the index of the state of env `i`, or `NO_ROW` if its table is another game's."""
    state, n_words = sheet.states[i], sheet.contexts.shape[1]
    if task.status(rules, state) != task.PLAYING:
        return _ENDED
    differs = sheet.games[i, n_words] ^ (state[len(state) - 1] if sheet.has_boards else 0)
    for word in range(n_words):
        differs |= sheet.games[i, word] ^ sheet.contexts[i, word]
    index = task.encode(rules, state)
    return index if differs == 0 and 0 <= index < sheet.bindings[i].n_states else NO_ROW


@inline
def _write_ended(rules: Any, sheet: Sheet, i: int) -> None:
    """Write the values of a state whose episode has ended: 0, or minus infinity where masked."""
    any_open = False
    for action in range(sheet.q.shape[1]):
        any_open |= task.is_open(rules, sheet.states[i], action)
    for action in range(sheet.q.shape[1]):
        is_blocked = any_open and not task.is_open(rules, sheet.states[i], action)
        sheet.q[i, action] = -np.inf if sheet.masked and is_blocked else 0.0
    sheet.values[i] = 0.0


@short_kernel
def look_up(kind: Any, address: int, count: int) -> int:
    """Write the optimal values of the first `count` envs, and return how many have none yet.

    `kind` and `address` locate a stored tuple of the task's rules and a `Sheet`. Each read of a
    table has a short loop of its own, so that the processor waits for many of them at once.
    """
    rules, sheet = unpin(kind, address)
    places, n_actions, n_missing = sheet.places, sheet.q.shape[1], 0
    for i in range(count):
        places[i] = _index_in_table(rules, sheet, i)
    for i in range(count):
        if places[i] >= 0:
            places[i] = _read(sheet.bindings[i].rows, places[i], np.int32)
    for i in range(count):
        if places[i] >= 0:
            best = -np.inf
            for action in range(n_actions):
                value = _read(sheet.bindings[i].q, places[i] * n_actions + action, np.float64)
                sheet.q[i, action], best = value, max(best, value)
            sheet.values[i] = best
        elif places[i] == _ENDED:
            _write_ended(rules, sheet, i)
        else:
            n_missing += 1
    return n_missing
