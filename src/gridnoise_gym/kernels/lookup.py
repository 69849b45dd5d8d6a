"""Looking up the optimal values of many envs' states, each in the table of its own game."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import intrinsic

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.jit import Array, inline, short_kernel
from gridnoise_gym.kernels.memory import unpin

ENTRY = np.dtype(
    [
        ("key", np.int64),  # the number of the table's noise, plus that of its board
        ("rows", np.int64),  # the address of its int32 array with each state's row
        ("q", np.int64),  # the address of its values, by `[row, action]`
        ("n_states", np.int64),
        ("used", np.int64),  # the time of the last lookup that read it
    ]
)
NO_ROW = -1  # In a table's `rows`, this marks a state that has no values there.
_ENDED = -2


class Sheet(NamedTuple):
    """The arrays of a lookup, each with a row for each env.

    Attributes:
        states: The envs' states.
        contexts: The envs' context records, as whole numbers.
        known_contexts: The records that `noises` was found for.
        noises: The number of each env's noise.
        tables: The lookup writes the position of each env's `ENTRY` here, and tries it first.
        places: The lookup writes each state's row of its table here, or `NO_ROW`.
        q: The lookup writes the optimal value of each action here.
        values: The lookup writes the largest of those here.
        has_boards: Whether the last field of a state is the number of its board.
        masked: Whether a blocked move has the value minus infinity.
    """

    states: Array
    contexts: Array
    known_contexts: Array
    noises: Array
    tables: Array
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
def _position_of(entries: Array, key: int, guess: int) -> int:
    """Return where `key` is among the sorted `entries`. If it is not, return any position."""
    if guess < len(entries) and entries[guess].key == key:
        return guess
    low, high = 0, len(entries) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (middle + 1, high) if entries[middle].key < key else (low, middle)
    return low


@inline
def _index_in_table(rules: Any, sheet: Sheet, entries: Array, time: int, i: int) -> int:
    """Find the table of env `i`, and return its state's index, or `NO_ROW` if it has no table."""
    state, differs = sheet.states[i], 0
    if task.status(rules, state) != task.PLAYING:
        return _ENDED
    for word in range(np.uint64(sheet.contexts.shape[1])):
        differs |= sheet.known_contexts[i, word] ^ sheet.contexts[i, word]
    key = sheet.noises[i] + (state[len(state) - 1] if sheet.has_boards else 0)
    sheet.tables[i] = _position_of(entries, key, sheet.tables[i])
    entry, index = entries[np.uint64(sheet.tables[i])], task.encode(rules, state)
    if differs or entry.key != key or not 0 <= index < entry.n_states:
        return NO_ROW
    entry.used = time
    return index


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
def look_up(kind: Any, address: int, entries: Array, time: int, count: int) -> int:
    """Write the optimal values of the first `count` envs, and return how many have none yet.

    `kind` and `address` locate a stored tuple of the task's rules and a `Sheet`. `entries` lists at
    least one table, sorted by key. Each read from a table has a short loop of its own, so that the
    processor waits for many of them at once.
    """
    rules, sheet = unpin(kind, address)
    tables, places, n_actions, n_missing = sheet.tables, sheet.places, sheet.q.shape[1], 0
    for i in range(np.uint64(count)):
        places[i] = _index_in_table(rules, sheet, entries, time, i)
    for i in range(np.uint64(count)):
        if places[i] >= 0:
            places[i] = _read(entries[np.uint64(tables[i])].rows, places[i], np.int32)
    for i in range(np.uint64(count)):
        if places[i] >= 0:
            last = (places[i] + 1) * n_actions - 1
            sheet.values[i] = _read(entries[np.uint64(tables[i])].q, last, np.float64)
    for i in range(np.uint64(count)):
        if places[i] >= 0:
            row, best = entries[np.uint64(tables[i])].q + 8 * places[i] * n_actions, sheet.values[i]
            for action in range(np.uint64(n_actions)):
                sheet.q[i, action] = value = _read(row, action, np.float64)
                best = max(best, value)
            sheet.values[i] = best
        elif places[i] == _ENDED:
            _write_ended(rules, sheet, i)
        else:
            n_missing += 1
    return n_missing


@short_kernel
def grade(q: Array, values: Array, actions: Array, ended: Array, gaps: Array) -> int:
    """Write what each env's action costs into `gaps`, or 0 if its episode has `ended`.

    Return the first env whose action is out of range or blocked, or -1 if there is none.
    """
    for i in range(len(gaps)):
        action = np.uint64(actions[i])  # Read as unsigned, a negative action is too large.
        if action >= np.uint64(q.shape[1]):
            return i
        gaps[i] = 0.0 if ended[i] else values[i] - q[i, action]
        if gaps[i] == np.inf:
            return i
    return -1
