"""The jumps of a whole MDP, computed as matrix products.

Where a jump lands depends only on the items, and its probability only on the pose. With states
numbered `items * n_poses + pose`, the jumps of a step are then one matrix product, which needs
`poses x actions x targets` numbers rather than `states x actions x states`. Some contexts need
far fewer.
"""

import functools
from collections.abc import Iterator
from typing import TypeAlias

import numpy as np
from scipy import sparse

from gridnoise_gym.kernels import rows, weights
from gridnoise_gym.kernels.cuda.driver import DeviceArray
from gridnoise_gym.kernels.jit import Array, kernel
from gridnoise_gym.kernels.threads import check_stop
from gridnoise_gym.mdp.clean import CleanPart
from gridnoise_gym.noise import Noise

Matrix: TypeAlias = DeviceArray  # NumPy's, SciPy's sparse or CuPy's, by the subclass of `Jumps`


@kernel
def _scatter(
    product: Array,
    first: int,
    n_poses: int,
    actions: Array,
    poses: Array,
    playing: Array,
    out: Array,
) -> None:
    """Copy expected values of jumps from `product[items, column]` into `out[action, state]`.

    Each column belongs to one of `actions` and one of `poses`, and the states begin at index
    `first`. Terminal states get 0.
    """
    for items in range(len(product)):
        for column in range(len(poses)):
            state = np.uint64(first + items * n_poses + poses[column])
            out[np.uint64(actions[column]), state] = product[items, column] * playing[state]


class Jumps:
    """The jumps under any context, computed from dense blocks of their probabilities.

    It keeps as many blocks as fit in `memory_budget` bytes, and computes the others anew each time
    that it needs them. With `legal_only` it skips illegal actions, whose results then mean nothing.
    On most boards that halves the work.

    A row's weights depend on its *source*, `state % n_sources`: the pose, or the whole state.
    """

    _block_bytes = 2**24

    def __init__(
        self, clean: CleanPart, context: Noise, memory_budget: int, legal_only: bool, stop: Array
    ) -> None:
        self.clean, self._stop = clean, stop
        n_items, self.n_targets = clean.task.landings(context.support)[0].shape
        self._shape = clean.n_actions, n_items, clean.task.n_poses
        self._context = weights.pack([context])
        self._by_state = context.support == "states"
        self.n_sources = clean.n_states if self._by_state else clean.task.n_poses
        self.is_noisy = bool(self._context["w_max"][0] > 0 and context.density > 0)
        self._needed = ((clean.legal | (not legal_only)) & clean.playing).reshape(self._shape)
        row_bytes = self._row_bytes()
        self._rows_per_block = max(1, min(self._block_bytes, memory_budget // 4) // row_bytes)
        self._room = memory_budget - 2 * self._rows_per_block * row_bytes
        self._kept: list[Array] = []

    def skip(self, states: Array) -> None:
        """Leave the jumps from the states that `states` marks out of all later computations.

        Call this method before any other.
        """
        self._needed = self._needed & ~states.reshape(self._shape[1:])

    def expect(self, landed: Array) -> Array:
        """Return what jumps add to the expected next value of each `[action, state]`.

        `landed[items, target]` is the value of landing on each target.
        """
        sums = np.zeros(self.clean.legal.shape)
        for items, actions, poses, block in self._blocks():
            product = np.ascontiguousarray(self._product(landed[items], block))
            first = items.start * self._shape[2]
            _scatter(product, first, self._shape[2], actions, poses, self.clean.playing, sums)
        return sums

    def advance(self, flow: Array) -> Array:
        """Return the probability of jumping to each target, by `[set of remaining items, target]`.

        `flow[action, state]` is the probability of being in each state and executing each action
        there.
        """
        leaving = (flow * self.clean.playing).reshape(self._shape)
        arriving = np.zeros((self._shape[1], self.n_targets))
        for items, actions, poses, block in self._blocks():
            arriving[items] += self._product(block, leaving[actions, items, poses]).T
        return arriving

    def rows(self, states: Array, actions: Array, normalised: bool = True) -> Matrix:
        """Return the probability of a jump to each target, for each pair of `states` and `actions`.

        Without `normalised`, return the noise's raw weights instead. The result is by `[pair,
        target]`, on the CPU or GPU that holds the jumps.
        """
        playing = self.clean.playing[states]
        return self._compute(states % self.n_sources, actions, normalised, playing)

    def source_rows(self, sources: Array, actions: Array) -> Matrix:
        """Return the probability of a jump to each target, for pairs of `sources` and `actions`.

        A source is the number of the pose or the state that the noise depends on. The result is by
        `[pair, target]`, and holds in each state of a source in which the episode has not ended.
        """
        return self._compute(sources, actions)

    def mixed_rows(self, states: Array, shares: Array) -> Matrix:
        """Return the chance of a jump from each of `states` to each target, averaged over actions.

        `shares[action, i]` is the probability that an action is executed in `states[i]`.
        """
        total = None
        for action, share in enumerate(shares):
            part = self.rows(states, np.full_like(states, action)) * self._on_device(share[:, None])
            total = part if total is None else total + part
        return total

    def on_host(self, array: Matrix) -> Array:
        """Return an array from the device as a NumPy array."""
        return np.asarray(array)

    def _on_device(self, array: Array) -> Matrix:
        return array

    def _row_bytes(self) -> int:
        return 8 * int(self.n_targets)

    def _compute(
        self, sources: Array, actions: Array, normalised: bool = True, playing: Array | bool = True
    ) -> Matrix:
        sources, actions = (np.array(array, np.int64) for array in (sources, actions))
        out = np.empty((len(sources), self.n_targets))
        if normalised:
            rows.jump_rows(self._context, sources, actions, out, np.empty(len(sources)))
        else:
            rows.weight_rows(self._context, sources, actions, out)
        out[np.logical_not(playing)] = 0.0
        return out

    def _product(self, left: Matrix, right: Matrix) -> Array:
        """Return the matrix product `left @ right` as a NumPy array.

        One factor is a block of jump probabilities, and the other is a NumPy array.
        """
        return np.asarray(left @ right)

    def _for_keeping(self, block: Matrix) -> Matrix:
        return np.ascontiguousarray(block)  # which makes its products three times as fast

    @functools.cached_property
    def _parts(self) -> list[tuple[slice, Array, Array]]:
        """The division of the matrix of jump probabilities into blocks, to compute one by one.

        Each block has a slice of the sets of remaining items, and an action and a pose for each of
        its columns.
        """
        if not self.is_noisy:
            return []
        n_items, size = self._shape[1], self._rows_per_block
        groups = (
            [slice(i, i + 1) for i in range(n_items)] if self._by_state else [slice(0, n_items)]
        )
        parts = []
        for items in groups:
            actions, poses = np.array(np.nonzero(self._needed[:, items].any(axis=1)))
            for first in range(0, len(poses), size):
                parts.append((items, actions[first : first + size], poses[first : first + size]))
        return parts

    def _blocks(self) -> Iterator[tuple[slice, Array, Array, Array]]:
        """Yield the jump probabilities `[target, column]` one block at a time.

        Each block comes with its items, actions and poses. Blocks are kept while memory allows.
        """
        for number, (items, actions, poses) in enumerate(self._parts):
            check_stop(self._stop)
            if number < len(self._kept):
                block = self._kept[number]
            else:
                block = self._compute(items.start * self._shape[2] + poses, actions).T
                size = len(poses) * self._row_bytes()
                if number == len(self._kept) and size <= self._room:
                    block = self._for_keeping(block)
                    self._kept.append(block)
                    self._room -= size
            yield items, actions, poses, block


class SparseJumps(Jumps):
    """The jumps under a small `branching`, whose blocks are sparse matrices."""

    def _row_bytes(self) -> int:
        return 12 * int(self._context["branching"][0])

    def _compute(
        self, sources: Array, actions: Array, normalised: bool = True, playing: Array | bool = True
    ) -> sparse.csr_array:
        shape = len(sources), self._context["branching"][0]
        targets, out = np.empty(shape, np.int32), np.empty(shape)
        sources, actions = (np.array(array, np.int64) for array in (sources, actions))
        rows.branch_rows(self._context, sources, actions, self.n_targets, targets, out)
        out[np.logical_not(playing)] = 0.0
        starts = np.arange(len(sources) + 1, dtype=np.int32) * int(shape[1])
        entries = out.ravel(), targets.ravel(), starts
        return sparse.csr_array(entries, shape=(len(sources), self.n_targets))

    def _for_keeping(self, block: Matrix) -> Matrix:
        return block


class EqualJumps(Jumps):
    """The jumps under Gaussian `std=0`: all weights are equal, so no blocks are needed."""

    def source_chances(self) -> Array:
        """Return the probability of any jump by `[action, source]`, if the episode goes on."""
        noisy = np.empty((self._shape[0], self.n_sources), bool)
        rows.mark_noisy(self._context, noisy)
        mean = self._context["mean"][0]
        return np.asarray(noisy * (mean / (1 + mean)))

    @functools.cached_property
    def _each_target(self) -> Array:
        """The probability of a jump to any one target, by `[action, items, pose]`."""
        n_actions, n_items, n_poses = self._shape
        chances = self.source_chances().reshape(n_actions, -1, n_poses) / self.n_targets
        return np.asarray(chances * self.clean.playing.reshape(n_items, n_poses))

    def expect(self, landed: Array) -> Array:
        sums = self._each_target * landed.sum(axis=1)[:, None]
        return np.asarray(sums.reshape(self.clean.legal.shape))

    def advance(self, flow: Array) -> Array:
        by_items = (self._each_target * flow.reshape(self._shape)).sum(axis=(0, 2))
        return np.asarray(by_items[:, None].repeat(self.n_targets, axis=1))


def cheapest_form(context: Noise, n_targets: int) -> type[Jumps]:
    """Return the class that stores the jump probabilities of the noise `context` most compactly."""
    if context.branching:
        return SparseJumps if 4 * context.branching <= n_targets else Jumps
    return EqualJumps if context.distribution == "gaussian" and not context.std else Jumps
