"""The solver's parts as 32-bit NumPy arrays, factored as the solver has them.

A distribution is stored as its *ends*: cumulative probabilities, scaled to whole numbers that end
at `DRAWS`. A draw below that picks the first outcome whose end is above it.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import gymnasium as gym
import numpy as np

from gridnoise_gym.core.checks import TooLargeError
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.jax.endings import Endings
from gridnoise_gym.kernels import weights
from gridnoise_gym.kernels.dice import ROLLS
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.clean import CleanPart
from gridnoise_gym.mdp.jumps import EqualJumps, Jumps, SparseJumps, cheapest_form
from gridnoise_gym.noise import Noise

DRAWS = 2**31
ANY_TARGET = -1  # in place of a branch's target: all are equally likely
_BLOCK = 2**21  # entries of jump rows that are computed at once


class TaskArrays(NamedTuple):
    """The arrays of a task that do not depend on the context.

    The last four hold the clean outcomes, as in `kernels.table.Table`. A successor beyond the last
    state is one of the task's `Endings`.
    """

    observations: Any  # [row, ...]: each state's, then those that only an ending has
    ending_indices: Any  # [ending]
    ending_rows: Any  # [ending]: its row of `observations`
    legal: Any  # [state, action]
    playing: Any  # [state]
    won: Any  # [state]
    firsts: Any
    ends: Any
    successors: Any
    rewards: Any


def check_room(n_bytes: int, budget: int, what: str, advice: str) -> None:
    """Raise `TooLargeError` if `n_bytes` exceeds the memory `budget` of the JAX arrays.

    The message names `what` needs the memory, and suggests `advice`.
    """
    if n_bytes > budget:
        raise TooLargeError(
            f"With {what}, the JAX arrays would take {n_bytes:,} bytes or more, but "
            f"memory_budget={budget:,}. What still works: a higher memory_budget, {advice}, "
            "and the Gymnasium envs."
        )


def observation_bytes(space: gym.Space[Any], n_states: int) -> int:
    """Return the bytes that the observations of `n_states` states take, given their `space`."""
    return n_states * math.prod(space.shape or ()) * min(np.dtype(space.dtype).itemsize, 4)


def task_arrays(problem: Problem, clean: CleanPart, endings: Endings | None) -> TaskArrays:
    """Convert an env's observations and noise-free transitions to the arrays that JAX samples.

    `problem` describes the env, and `clean` lists its states and their transitions without noise.
    """
    table, observations = clean.task.rules, problem.view(np.arange(clean.n_states))[0]
    indices = rows = np.empty(0, np.int32)
    if problem.obs_type == "index":
        observations = observations.astype(np.int32)
        if endings:
            indices = rows = endings.indices
    elif endings:
        indices, rows = endings.indices, endings.lookalikes.copy()
        seen = problem.view_of(endings.states)[0]
        is_new = (seen != observations[rows]).reshape(len(rows), -1).any(axis=1)
        if is_new.any():
            rows[is_new] = clean.n_states + np.arange(is_new.sum())
            observations = np.concatenate([observations, seen[is_new]])
    return TaskArrays(
        observations=observations,
        ending_indices=indices.astype(np.int32),
        ending_rows=rows.astype(np.int32),
        legal=np.ascontiguousarray(clean.legal.T),
        playing=clean.playing,
        won=clean.won,
        firsts=table.firsts.astype(np.int32),
        ends=as_ends(table.ends / ROLLS),
        successors=(endings or table).successors.astype(np.int32),
        rewards=table.rewards.astype(np.float32),
    )


def context_arrays(
    clean: CleanPart, endings: Endings | None, contexts: Sequence[Noise], used: int, budget: int
) -> dict[str, Array]:
    """Compute the tables from which JAX draws the noisy transitions under each noise setting.

    The result holds arrays of `EnvParams`, each with a first axis over `contexts`. All settings get
    the widest shape that any needs, padded with outcomes that cannot be drawn. `used` bytes of the
    memory `budget` are taken already.
    """
    clean.task.prepare_contexts(weights.pack(contexts))
    landings = [clean.task.landings(context.support) for context in contexts]
    jumps = [
        cheapest_form(context, states.shape[1])(clean, context, budget, False, np.zeros(1, bool))
        for context, (states, _) in zip(contexts, landings, strict=True)
    ]
    n_branches, n_dense = np.max(list(map(_widths, jumps, contexts)), axis=0).tolist()
    n_rows = max(each.n_sources for each in jumps) * clean.n_actions
    landing_shape = len(landings[0][0]), max(each.n_targets for each in jumps)
    layout = {
        "jump_ends": ((n_rows, 1 + n_branches + n_dense), np.uint32),
        "branch_targets": ((n_rows, n_branches), np.int32),
        "landings": (landing_shape, np.int32),
        "landing_rewards": (landing_shape, np.float32),
    }
    what = "the jumps"
    advice = "noise that needs few numbers (slip, a Gaussian mean with std=0, or a small branching)"
    if len(contexts) > 1:
        what, advice = f"the jumps of {len(contexts):,} contexts", f"fewer contexts, {advice}"
    check_room(
        used + 4 * len(contexts) * sum(math.prod(shape) for shape, _ in layout.values()),
        budget,
        what,
        advice,
    )
    arrays = {
        name: np.zeros((len(contexts), *shape), kind) for name, (shape, kind) in layout.items()
    }
    for i, (each, (states, rewards)) in enumerate(zip(jumps, landings, strict=True)):
        landed = endings.landings[contexts[i].support] if endings else states
        arrays["landings"][i, :, : each.n_targets] = landed
        arrays["landing_rewards"][i, :, : each.n_targets] = rewards
        _fill_jumps(each, arrays["jump_ends"][i], arrays["branch_targets"][i])
    return arrays | {"n_targets": np.array([each.n_targets for each in jumps], np.int32)}


def as_ends(cumulative: Array) -> Array:
    """Scale cumulative probabilities to whole numbers that end at `DRAWS`."""
    return np.asarray(np.rint(cumulative * DRAWS), np.uint32)


def _widths(jumps: Jumps, context: Noise) -> tuple[int, int]:
    """Return how many columns a context's jump table needs for branches, and for single targets."""
    if not jumps.is_noisy or isinstance(jumps, EqualJumps):
        return 1, 0
    return (context.branching or 1, 0) if isinstance(jumps, SparseJumps) else (1, jumps.n_targets)


def _fill_jumps(jumps: Jumps, ends: Array, targets: Array) -> None:
    """Fill the table from which JAX draws the jumps, or noisy transitions, of one noise setting.

    `ends` gets the cumulative chances. Its row is `source * n_actions + action`, and its columns
    are the step without noise, each branch, and then each state that a jump can reach. A branch is
    one of a row's few listed jumps, and `targets` gets the place where it lands.
    """
    n_rows, width = ends.shape
    equal = jumps.source_chances() if isinstance(jumps, EqualJumps) else None
    size = max(_BLOCK // width, 1)
    for first in range(0, n_rows, size):
        rows = np.arange(first, min(first + size, n_rows))
        sources, actions = np.divmod(rows, jumps.clean.n_actions)
        sources %= jumps.n_sources  # another context may have a source for each state
        chances = np.zeros((len(rows), width))
        if equal is not None:
            chances[:, 1], targets[rows, 0] = equal[actions, sources], ANY_TARGET
        elif jumps.is_noisy and isinstance(jumps, SparseJumps):
            branches = jumps.source_rows(sources, actions)
            count = len(branches.data) // len(rows)
            chances[:, 1 : 1 + count] = branches.data.reshape(-1, count)
            targets[rows, :count] = branches.indices.reshape(-1, count)
        elif jumps.is_noisy:
            column = 1 + targets.shape[1]
            chances[:, column : column + jumps.n_targets] = jumps.source_rows(sources, actions)
        chances[:, 0] = 1 - chances.sum(axis=1)
        ends[rows] = as_ends(chances.cumsum(axis=1))
