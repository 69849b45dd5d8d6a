"""Choosing an episode's context.

The choice is a pure function of a key and two counters, so a single env, a vector env and a
population all make the same one.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import literal_unroll

from gridnoise_gym.kernels.hashing import absorb, to_unit
from gridnoise_gym.kernels.jit import Array, Record, inline, short_kernel
from gridnoise_gym.kernels.weights import derive_one
from gridnoise_gym.noise import FIELDS, LEVEL_FIELDS

ROUND_ROBIN, RANDOM, FIXED, BY_EPISODE, BY_STEP = range(5)
# Each purpose has a number of its own, which is hashed into the episode's key for its draw.
FOR_OPTION, FOR_SEED = 0, 3
FOR_LEVELS = np.array([1, 2, *range(4, 2 + len(LEVEL_FIELDS))])
_FIELD_NAMES = tuple(FIELDS)
SELECTION_ROOT = np.uint64(int.from_bytes(b"gn-selec")) >> np.uint64(1)
NEVER = 2**63 - 1


class Selection(NamedTuple):
    """A rule for choosing among options, each of which changes some fields of a base context."""

    mode: int
    options: Array  # `CONTEXT` records
    given: Array  # [option, field]: whether the option sets it, in the order of `Noise`
    starts: Array  # in a schedule, where each option begins; then `NEVER`
    widths: Array  # by level field: a uniform draw from 0 to this is added to the option's value
    new_noise_seed: bool


@inline
def _draw_levels(selection: Selection, key: Any, context: Record) -> None:
    place = 0
    for name in literal_unroll(LEVEL_FIELDS):
        context[name] += selection.widths[place] * to_unit(absorb(key, FOR_LEVELS[place]))
        place += 1  # noqa: SIM113


@inline
def select(
    selection: Selection, base: Record, first_counter: int, episode: int, step: int, context: Record
) -> int:
    """Choose an env's noise settings for one episode and step, and write them into `context`.

    `selection` lists the options and the rule that picks one. Fields that the option does not set
    come from `base`. Return the number of the chosen option. `first_counter` stands for the env's
    seed.
    """
    key, count = absorb(absorb(first_counter, SELECTION_ROOT), episode), len(selection.options)
    chosen = 0
    if selection.mode == ROUND_ROBIN:
        chosen = episode % count
    elif selection.mode == RANDOM:
        chosen = int(np.int64(absorb(key, FOR_OPTION) % np.uint64(count)))
    elif selection.mode != FIXED:
        now = episode if selection.mode == BY_EPISODE else step
        while now >= selection.starts[chosen + 1]:
            chosen += 1

    option, given = selection.options[chosen], selection.given[chosen]
    place = 0
    for name in literal_unroll(_FIELD_NAMES):
        context[name] = option[name] if given[place] else base[name]
        place += 1  # noqa: SIM113  (numba unrolls no `enumerate`)
    _draw_levels(selection, key, context)
    if selection.new_noise_seed:
        context.noise_seed = np.int64(absorb(key, FOR_SEED) >> np.uint64(16))
    derive_one(context)
    return chosen


@inline
def next_switch(selection: Selection, chosen: int) -> int:
    """Return the step at which a schedule next changes the context, even within an episode.

    It is `NEVER` unless the schedule counts steps.
    """
    return int(selection.starts[chosen + 1]) if selection.mode == BY_STEP else NEVER


@short_kernel
def select_contexts(
    selection: Selection, bases: Array, clocks: Array, starting: Array, contexts: Array
) -> None:
    """Choose a new context for each env that starts an episode, or whose schedule switches now."""
    for i in range(len(clocks)):
        clock = clocks[i]
        clock.episode += starting[i]
        if starting[i] or clock.step >= clock.switch:
            clock.chosen = select(
                selection, bases[i], clock.first_counter, clock.episode, clock.step, contexts[i]
            )
            clock.switch = next_switch(selection, clock.chosen)
            if clock.seed_mask:
                contexts[i].noise_seed ^= clock.seed_mask
                derive_one(contexts[i])


# A clock records how far one env has come since its last seeded reset.
CLOCK = np.dtype(
    [("first_counter", np.uint64)]
    + [(name, np.int64) for name in ("episode", "step", "chosen", "switch", "seed_mask")]
)
