"""Computing whole rows of the noise, from the weights that the sampler computes one at a time."""

from typing import Any

import numpy as np

from gridnoise_gym.kernels.hashing import absorb
from gridnoise_gym.kernels.jit import Array, Record, inline, kernel
from gridnoise_gym.kernels.weights import (
    POISSON,
    can_jump,
    count_branches,
    gaussian_weight,
    row_key,
    target_of,
    weight,
)


@inline
def _fill_weights(context: Record, key: Any, out: Array) -> float:
    """Fill `out` with the noise's weight of each jump target, and return the sum of the weights.

    `key` is the hash of the pose or state and the action that the jumps start from. The sum has a
    fixed order, with four running sums that need not wait for each other.
    """
    mean, std, a, b, c, d = context.mean, context.std, 0.0, 0.0, 0.0, 0.0
    fours = 0 if context.distribution == POISSON else len(out) // 4
    for group in range(fours):
        bits, first = absorb(key, group), np.uint64(4 * group)
        out[first] = w = gaussian_weight(mean, std, bits, 0)
        a += w
        out[first + np.uint64(1)] = w = gaussian_weight(mean, std, bits, 1)
        b += w
        out[first + np.uint64(2)] = w = gaussian_weight(mean, std, bits, 2)
        c += w
        out[first + np.uint64(3)] = w = gaussian_weight(mean, std, bits, 3)
        d += w
    for target in range(4 * fours, len(out)):
        out[target] = w = weight(context, key, target)
        a += w
    return (a + b) + (c + d)


@inline
def _fill_row(context: Record, key: Any, out: Array) -> float:
    """Set `out[target]` to the noise's total weight of jumping to that target, and return the sum.

    `key` is the hash of the pose or state and the action that the jumps start from. With
    `branching`, several of the possible jumps may lead to one target, and their weights add up.
    """
    if can_jump(context, key) and not context.branching:
        return _fill_weights(context, key, out)
    out[:] = 0.0
    total = 0.0
    for branch in range(context.branching * can_jump(context, key)):
        w = weight(context, key, branch)
        out[target_of(context, key, branch, len(out))] += w
        total += w
    return total


@kernel
def weight_rows(contexts: Array, sources: Array, actions: Array, out: Array) -> None:
    """Set `out[i, j]` to the noise's weight of a jump to target `j` by `actions[i]`.

    The jump starts from `sources[i]`, which is the number of a pose or a state.
    """
    for i in range(len(sources)):
        _fill_row(contexts[0], row_key(contexts[0], sources[i], actions[i]), out[i])


@kernel
def jump_rows(contexts: Array, sources: Array, actions: Array, out: Array, jump: Array) -> None:
    """Set `out[i, j]` to the probability of a jump to target `j` from `sources[i]` by `actions[i]`.

    A source is the number of a pose or a state. `jump[i]` gets the probability of any jump. The
    remaining probability goes to the noise-free step.
    """
    for i in range(len(sources)):
        row = out[i]
        total = _fill_row(contexts[0], row_key(contexts[0], sources[i], actions[i]), row)
        scale = 1.0 / (count_branches(contexts[0], len(row)) + total)
        for target in range(len(row)):
            row[target] *= scale
        jump[i] = total * scale


@kernel
def branch_rows(
    contexts: Array, sources: Array, actions: Array, n_targets: int, targets: Array, out: Array
) -> None:
    """List the jumps of rows that use `branching`, for each pair of a source and an action.

    Branch `b` of row `i` leads to `targets[i, b]`, with the probability `out[i, b]`.
    """
    for i in range(len(sources)):
        key, row = row_key(contexts[0], sources[i], actions[i]), out[i]
        scale = can_jump(contexts[0], key) / (len(row) + _fill_weights(contexts[0], key, row))
        for branch in range(len(row)):
            row[branch] *= scale
            targets[i, branch] = target_of(contexts[0], key, branch, n_targets)


@kernel
def mark_noisy(contexts: Array, out: Array) -> None:
    """Set `out[action, source]` to whether the noise lets an action jump from a pose or state."""
    for action in range(len(out)):
        for source in range(out.shape[1]):
            out[action, source] = can_jump(contexts[0], row_key(contexts[0], source, action))
