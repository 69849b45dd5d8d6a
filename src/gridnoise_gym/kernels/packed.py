"""The fastest step of vector envs and populations, for small tables with plain Gaussian jumps.

It takes the same draws as `sampler.noisy_step`. Each stage either hashes, in a loop that
vectorises, or looks up, in a loop without branches.
"""

from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dice import ROLLS
from gridnoise_gym.kernels.hashing import GAMMA, absorb, mix, to_unit
from gridnoise_gym.kernels.jit import Array, inline, kernel
from gridnoise_gym.kernels.memory import aligned, copy_bytes, on_stack, unpin
from gridnoise_gym.kernels.sampler import Envs
from gridnoise_gym.kernels.stepping import BLOCK, Observations, StepResults
from gridnoise_gym.kernels.table import Table
from gridnoise_gym.kernels.weights import STATES, gaussian_weight
from gridnoise_gym.noise import FIELDS, as_number

u64 = np.uint64
OUTCOMES = 4
_READ = {"mean", "std", "noise_seed", "support"}  # other fields must have their defaults
# A `ROW` holds all that a step needs of one state and action, in one cache line. The last row holds
# the starts.
ROW = np.dtype(
    [
        ("ends", np.int64, OUTCOMES - 1),
        ("successors", np.uint32, OUTCOMES),
        ("rewards", np.float32, OUTCOMES),
        ("pose", np.uint32),
        ("items", np.uint32),
    ]
)
NO_ROWS, MAX_ROWS = np.zeros(0, ROW), 2**16


class Packed(NamedTuple):
    """An enumerated task's table, together with its `ROW` records."""

    table: Table
    rows: Array


def pack_rows(table: Table) -> Array:
    """Pack a task's table of outcomes into one fixed-size record for each state and action.

    The fastest step reads these `ROW` records. Return no records if the table does not fit that
    format, or is too large for the processor's cache.
    """
    counts, n_actions = np.diff(table.firsts), table.masks.shape[1]
    starts = table.successors[table.firsts[-2] :]
    if (
        len(counts) > MAX_ROWS
        or counts.max() > OUTCOMES
        or (table.rewards.astype(np.float32) != table.rewards).any()
        or (table.statuses[starts] != task.PLAYING).any()
    ):
        return NO_ROWS
    rows = aligned(np.zeros(len(counts), ROW))
    places = np.minimum(table.firsts[:-1, None] + np.arange(OUTCOMES), table.firsts[1:, None] - 1)
    rows["ends"] = np.where(places[:, 1:] > places[:, :-1], table.ends[places[:, :-1]], ROLLS)
    rows["successors"], rows["rewards"] = table.successors[places], table.rewards[places]
    rows["rewards"][-1] = 0
    rows["pose"][:-1], rows["items"][:-1] = (
        x.repeat(n_actions) for x in (table.poses, table.items)
    )
    return rows


def suits(contexts: Array) -> bool:
    """Return whether envs with these noise settings can use the fast step for packed tables.

    The `CONTEXT` records must share one support, which is the set of places where jumps land. They
    may set nothing else but `mean`, `std` and `noise_seed`.
    """
    defaults = {name: as_number(name, FIELDS[name].default) for name in FIELDS.keys() - _READ}
    shared = defaults | {"support": contexts["support"][0]}
    return all((contexts[name] == value).all() for name, value in shared.items())


@inline
def _outcome(row: Any, roll: Any) -> Any:
    return u64(roll >= row.ends[0]) + u64(roll >= row.ends[1]) + u64(roll >= row.ends[2])


@inline
def _round(counter: Any, w_max: float) -> tuple[float, Any]:
    """Draw the two random numbers of one round of rejection sampling from a stream's counter.

    The first is a height from -1 to `w_max`, where a negative one means that no jump happens. The
    second decides the chance events of the noise-free step in that case.
    """
    height = to_unit(mix(counter + GAMMA)) * (1.0 + w_max) - 1.0
    return height, np.int64(mix(counter + GAMMA + GAMMA) >> u64(11))


@inline
def _padded(count: Any) -> Any:
    """Round `count` up to a multiple of 16, which spares a vectorised loop its slow end.

    What the extra places hold is never used.
    """
    return count + u64(15) & ~u64(15)


@inline
def step_block(
    packed: Packed,
    envs: Envs,
    actions: Array,
    n_actions: Any,
    ended: Array,
    outcomes: tuple[Array, Array, Array],
    first: Any,
    size: Any,
) -> None:
    """Step `size` envs, from number `first` on, using a table of fixed-size outcome records.

    `size` is at most `BLOCK`. Envs that have `ended` restart instead. The results go into
    `outcomes`: the next states, the rewards, and the flags of jumps, which the caller must clear.
    `envs.states` stays as it is.
    """
    table, rows, context, states = packed.table, packed.rows, envs.contexts[0], envs.states
    (following, rewards, jumped), by_state = outcomes, context.support == STATES
    n_targets, first_target = (
        u64(table.n_targets[context.support]),
        table.first_targets[context.support],
    )
    too_low = (u64(0) - n_targets) % n_targets  # see `dice.below`

    # These arrays are indexed first by an env's place in the block, and later by its place in the
    # queue of envs that try a target.
    counters = on_stack(BLOCK, u64)
    heights = on_stack(BLOCK, np.float64)
    rolls = on_stack(BLOCK, np.int64)
    queue = on_stack(BLOCK, u64)
    numbers = on_stack(BLOCK, u64)  # the number of each env's row
    sources = on_stack(BLOCK, u64)
    taken = on_stack(BLOCK, u64)
    targets = on_stack(BLOCK, u64)
    hits, keys = on_stack(BLOCK, u64), on_stack(BLOCK, u64)
    means, stds = on_stack(BLOCK, np.float64), on_stack(BLOCK, np.float64)
    bounds = on_stack(BLOCK, np.float64)
    for k in range(size):  # A start draws no height, so its roll comes one draw earlier.
        counters[k] = envs.streams[first + k].counter - GAMMA * u64(ended[first + k])
        bounds[k] = envs.contexts[first + k].w_max
    for k in range(size):
        heights[k], rolls[k] = _round(counters[k], bounds[k])
    count, start_row = u64(0), u64(len(rows) - 1)
    for k in range(size):  # Every env takes the clean step, which a jump then overwrites.
        i, counter, height = first + k, counters[k] + GAMMA + GAMMA, heights[k]
        stepping = u64(ended[i]) - u64(1)  # all bits are set unless the episode has ended
        number = (
            u64(states[i, 0]) * n_actions + u64(actions[i])
        ) & stepping | start_row & ~stepping
        row = rows[number]
        outcome = _outcome(row, rolls[k])
        following[i], rewards[i] = row.successors[outcome], row.rewards[outcome]
        envs.streams[i].counter = counter
        queue[count], numbers[count], counters[count], heights[count] = i, number, counter, height
        count += u64(height >= 0.0) & stepping

    for q in range(count):
        i = queue[q]
        sources[q] = u64(states[i, 0]) if by_state else u64(rows[numbers[q]].pose)
        taken[q], keys[q] = actions[i], envs.contexts[i].key
    for q in range(_padded(count)):
        keys[q] = absorb(absorb(keys[q], sources[q]), taken[q])

    while count:  # For the queued envs, the draw that served as a roll picks the target instead.
        for q in range(count):
            own = envs.contexts[queue[q]]
            means[q], stds[q], bounds[q] = own.mean, own.std, own.w_max
        padded, redrawn = _padded(count), u64(1)
        while redrawn:
            redrawn = u64(0)
            for q in range(padded):
                bits = mix(counters[q])
                is_low = u64(bits * n_targets < too_low)
                counters[q] += GAMMA * is_low
                redrawn |= is_low
                # This computes the top 64 bits of the product, in parts that vectorise.
                carry = (bits & u64(2**32 - 1)) * n_targets >> u64(32)
                targets[q] = (bits >> u64(32)) * n_targets + carry >> u64(32)
        # Multiplications take long to finish, and only in short loops do many of them overlap.
        for q in range(padded):
            hits[q] = absorb(keys[q], targets[q] >> u64(2))
        for q in range(padded):
            quarter = np.int64(targets[q] & u64(3))
            hits[q] = heights[q] < gaussian_weight(means[q], stds[q], hits[q], quarter)
        for q in range(padded):
            heights[q], rolls[q] = _round(counters[q], bounds[q])
        tried, count = count, u64(0)
        for q in range(tried):
            i, number, hit, height = queue[q], numbers[q], hits[q], heights[q]
            row, column = rows[number], u64(first_target) + targets[q]
            outcome, missed = _outcome(row, rolls[q]), hit - u64(1)
            landing = u64(table.jump_successors[row.items, column])
            following[i] = u64(row.successors[outcome]) & missed | landing & ~missed
            both = np.float64(row.rewards[outcome]), table.jump_rewards[row.items, column]
            paid = np.float64(both[0]).view(u64) & missed | np.float64(both[1]).view(u64) & ~missed
            rewards[i], jumped[i] = u64(paid).view(np.float64), hit
            envs.streams[i].counter = counter = counters[q] + (GAMMA + GAMMA & missed)
            queue[count], numbers[count], keys[count] = i, number, keys[q]
            counters[count], heights[count] = counter, height
            count += u64(height >= 0.0) & missed


@kernel
def step_packed(kind: Any, address: int, view: Observations, results: StepResults) -> None:
    """Step one thread's slice of a vector env, using a table of fixed-size outcome records.

    Envs that ended in the last step restart instead. `kind` and `address` locate a stored tuple of
    the `Packed` table, the envs, their actions, the action range, their progress and the slice.
    """
    packed, envs, actions, _, progress, share = unpin(kind, address)
    table, states, n_actions = packed.table, envs.states, len(view.actions)
    outcomes = view.obs, results.rewards, results.jumped
    for block in range(share.begin, share.end, BLOCK):
        first, last = u64(block), u64(min(block + BLOCK, share.end))
        for i in range(first, last):
            results.jumped[i] = results.slipped[i] = False
        step_block(
            packed, envs, actions, u64(n_actions), progress.ended, outcomes, first, last - first
        )
        for i in range(first, last):
            states[i, 0] = index = view.obs[i]
            status = table.statuses[u64(index)]
            results.terminated[i], results.won[i] = status != task.PLAYING, status == task.WON
            copy_bytes(
                view.masks, np.int64(i) * n_actions, table.masks, index * n_actions, n_actions
            )
        for i in range(first, last):
            progress.ages[i] = age = 0 if progress.ended[i] else progress.ages[i] + 1
            results.truncated[i] = age >= progress.time_limit
        for i in range(first, last):
            progress.ended[i] = results.terminated[i] | results.truncated[i]
