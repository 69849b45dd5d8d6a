"""Factored sweeps for Pacman without capsules, which list no transition.

A step is a chain of independent parts: Pacman's move, his meal, and then each ghost's move. So a
sweep is one short pass along each axis of the values `[Pacman, ghost, ..., set of food]`.

A legal move takes a mover to the other colour of the chessboard. So the poses fall into two
*phases*, that of the start and the other one, and each phase's values come from the other's.
A mover whose colour says nothing, because Pacman may wait or a jump may land anywhere, has all its
cells in both. If that holds for all movers, there is only one phase.

This states Pacman's rules a second time. A test compares it with the general solver.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from gridnoise_gym.kernels import lanes
from gridnoise_gym.kernels.jit import Array, inline, kernel, specialise
from gridnoise_gym.noise import Noise
from gridnoise_gym.tasks.factored import FactoredSteps, Goal, Player, jump_probability, jumps_evenly
from gridnoise_gym.tasks.pacman import numbering, rules, sweeps
from gridnoise_gym.tasks.pacman.board import ANY_COLOUR, NO_ITEM, OTHER_COLOUR, START_COLOUR, Board
from gridnoise_gym.tasks.pacman.sweeps import NOWHERE, MoveShares, Pay, Room, SweepPlan

_PAY = {
    "return": Pay(rules.STEP_REWARD, rules.FOOD_REWARD, rules.WIN_REWARD, rules.DEATH_REWARD),
    "win": Pay(0.0, 0.0, 1.0, 0.0),
    "end": Pay(0.0, 0.0, 1.0, 1.0),
}
_NO_POLICY = np.empty(0)
_ALL_WAYS = 0b1111  # a bit for each direction


def applies(board: Board, noise: Noise) -> bool:
    """Return whether a Pacman board can be solved without listing its transitions.

    It must have no capsules, and any jumps must land evenly on the positions of Pacman and the
    ghosts.
    """
    return not numbering.has_capsules(board) and jumps_evenly(noise)


def count_slots(board: Board, noise: Noise, masked: bool) -> int:
    """Return how many state values it takes to solve a Pacman board without listing transitions."""
    sizes = board.block_choices[_blocks(board, noise, masked), range(len(board.homes))].tolist()
    return sum(map(math.prod, sizes)) * _count_sets(board)


def _count_sets(board: Board) -> int:
    """Return how many subsets of a board's food the solver stores values for.

    That is all subsets, padded to at least the width of one SIMD vector.
    """
    return int(max(2**board.n_food, lanes.WIDTH))


def _blocks(board: Board, noise: Noise, masked: bool) -> Array:
    """Return by `[phase, mover]` on which colour of cell Pacman and each ghost can stand.

    Cells are coloured like a chessboard, and a mover may have its start's colour, the other one, or
    any. The two phases are the even and the odd steps. There is only one phase if every mover can
    stand on any colour.
    """
    blocks = np.array([[START_COLOUR], [OTHER_COLOUR]]).repeat(len(board.homes), axis=1)
    if not masked:
        blocks[:, 0] = ANY_COLOUR
    if jump_probability(noise) and noise.support == "all":
        blocks[:] = ANY_COLOUR
    blocks[:, board.block_choices[ANY_COLOUR] == 1] = ANY_COLOUR  # Those are walled in.
    return blocks[:1] if (blocks == ANY_COLOUR).all() else blocks


class PacmanSteps(FactoredSteps):
    """Pacman's factored steps on one board, under a noise for which `applies` is true."""

    def __init__(self, board: Board, noise: Noise, masked: bool) -> None:
        self._board, self._slip = board, noise.slip
        blocks, movers = _blocks(board, noise, masked), np.arange(len(board.homes))
        cells, sizes = board.block_cells[blocks, movers], board.block_choices[blocks, movers]
        (n_phases, n_movers, n_places), n_sets = cells.shape, _count_sets(board)
        block_sizes = sizes[:, 1:].prod(axis=1) * n_sets
        n_values, n_arrivals = sizes[:, 0] * block_sizes, sizes[::-1, 0] * block_sizes
        seen, all_food = n_places if board.directional else 1, 2**board.n_food - 1
        # `_entry` relies on every plan having the same types, so all arrays are contiguous.
        plan = self._plan = SweepPlan(
            cells=np.ascontiguousarray(cells),
            sizes=np.ascontiguousarray(sizes),
            places=np.full((n_phases, n_movers, len(board.cells)), NOWHERE),
            n_moves=np.zeros(cells.shape, np.int64),
            directions=np.zeros((*cells.shape, 4), np.int64),
            near=np.zeros((*cells.shape, 4), np.int64),
            ghost_chances=np.zeros((n_phases, n_movers - 1, seen, n_places, 4)),
            food=np.zeros((n_phases, n_places), np.int64),
            landings=np.ascontiguousarray(_landings(board, noise, blocks, cells[:, 0])),
            blocks=block_sizes,
            firsts=n_values.cumsum() - n_values,
            arrivals=n_arrivals.cumsum() - n_arrivals,
            is_playing=(np.arange(n_sets) & all_food > 0).astype(float),
            jump=float(jump_probability(noise)),
        )
        self._slips_to, self._random = np.zeros((2, n_phases, n_places, 4))
        game = board.cells, board.ghost_moves, board.directional, bool(masked)
        arguments = *game, plan, self._slips_to, self._random
        _entry(_fill_plan, *arguments)(*arguments)
        self.n_slots = int(n_values.sum())
        self.first_odd = self.n_slots if plan.jump else int(n_values[0])
        pose = np.ravel_multi_index(tuple(plan.places[0, movers, board.homes]), sizes[0])
        self.start = int(pose * n_sets + all_food)
        # Between two ghosts' moves, a block has some ghosts in one phase and some in the other.
        widest = int(sizes[:, 1:].max(axis=0).prod()) * n_sets
        self._room_sizes = int(n_arrivals.sum()), 2 * widest, n_sets, n_sets

    def sweeper(self, player: Player, goal: Goal, discount: float) -> Callable[[Array, int], None]:
        fixed = self._plan, self._choices(player), _PAY[goal], float(discount), self._room()
        return functools.partial(_entry(sweeps.back_up, *fixed, _NO_POLICY, 0), *fixed)

    def advance(self, present: Array, visits: Array, steps: int, player: Player) -> None:
        arguments = self._plan, self._choices(player), present, visits, self._room(), int(steps)
        _entry(sweeps.advance, *arguments)(*arguments)

    def indices_of(self, slots: Array) -> Array:
        plan, ranks = self._plan, self._board.cells["rank"]
        phases = np.searchsorted(plan.firsts, slots, "right") - 1
        rest, indices = np.divmod(slots - plan.firsts[phases], len(plan.is_playing))
        # The last mover is the lowest digit of a slot, and the highest of an index's pose.
        for mover in reversed(range(plan.sizes.shape[1])):
            rest, places = np.divmod(rest, plan.sizes[phases, mover])
            indices *= self._board.block_choices[ANY_COLOUR, mover]
            indices += ranks[plan.cells[phases, mover, places]]
        return np.asarray(indices)

    def legal_in(self, slots: Array) -> Array:
        plan = self._plan
        is_legal = np.zeros(self._slips_to.shape, bool)
        np.put_along_axis(is_legal, plan.directions[:, 0], self._slips_to > 0, axis=-1)
        phases = np.searchsorted(plan.firsts, slots, "right") - 1
        return np.asarray(is_legal[phases, (slots - plan.firsts[phases]) // plan.blocks[phases]])

    def _room(self) -> Room:
        return Room(*map(lanes.aligned_zeros, self._room_sizes))

    def _choices(self, player: Player) -> MoveShares:
        slips, own_share = self._slip * self._slips_to, 1.0 - self._slip
        if isinstance(player, np.ndarray):
            return MoveShares(own_share, slips, player.ravel())
        if player == "best":
            return MoveShares(own_share, slips, _NO_POLICY)
        return MoveShares(0.0, slips + own_share * self._random, _NO_POLICY)


_entries: dict[object, Callable[..., None]] = {}


def _entry(compiled: Callable[..., None], *arguments: object) -> Callable[..., None]:
    """Return a direct call to a kernel's machine code, compiled once for the types of `arguments`.

    The code is the same for all boards. Looking it up by the types of its many arguments takes as
    long as a hundred small sweeps of value iteration.
    """
    if compiled not in _entries:
        _entries[compiled] = specialise(compiled, *arguments)
    return _entries[compiled]


def _landings(board: Board, noise: Noise, blocks: Array, cells: Array) -> Array:
    """Return the chance that a jump lands on one given arrangement of Pacman and the ghosts.

    The result is by `[phase, place]`, like `cells`, which lists Pacman's cells. A phase is the even
    or the odd steps, or all steps if they need not be told apart.
    """
    if not jump_probability(noise):
        return np.zeros(cells.shape)
    if noise.support == "all":
        return np.full(cells.shape, 1 / board.block_sizes[ANY_COLOUR])
    # With the support "legal", Pacman lands on the colour that goes with the ghosts' phase.
    is_target = np.ones(cells.shape, bool)
    if len(blocks) == 2:
        for phase, block in enumerate((START_COLOUR, OTHER_COLOUR)):
            own = board.block_cells[block, 0, : board.block_choices[block, 0]]
            is_target[phase] = np.isin(cells[phase], own)
    n_targets = board.block_sizes[START_COLOUR] + board.block_sizes[OTHER_COLOUR]
    return np.asarray(is_target / n_targets)


@kernel
def _fill_plan(
    records: Array,
    ghost_moves: Array,
    is_directional: bool,
    masked: bool,
    plan: SweepPlan,
    slips_to: Array,
    random: Array,
) -> None:
    """Fill in the solver's `plan` with where Pacman and each ghost can move from each cell.

    `slips_to` gets the chance that a slip takes a move, and `random` the chance that random play
    chooses it. Both are by `[phase, Pacman's place, move]`. A phase is the even or the odd steps,
    and a place is a position in the list of Pacman's cells in that phase.
    """
    for phase, mover in np.ndindex(plan.sizes.shape):
        for place in range(plan.sizes[phase, mover]):
            plan.places[phase, mover, plan.cells[phase, mover, place]] = place
    for phase, mover in np.ndindex(plan.sizes.shape):
        after = len(plan.sizes) - 1 - phase
        for place in range(plan.sizes[phase, mover]):
            here = records[plan.cells[phase, mover, place]]
            legal = int(here.exits) or _ALL_WAYS  # A mover that is walled in may try any way.
            allowed = legal if masked or mover > 0 else _ALL_WAYS
            directions, n_moves = plan.directions[phase, mover, place], _count_ways(allowed)
            _order_ways(allowed, directions)
            plan.n_moves[phase, mover, place] = n_moves
            for move in range(4):
                cell = here.next[directions[move if move < n_moves else 0]]
                plan.near[phase, mover, place, move] = plan.places[after, mover, cell]
            if mover == 0:
                plan.food[phase, place] = 0 if here.item == NO_ITEM else 1 << here.item
                for move in range(n_moves):
                    slips_to[phase, place, move] = (legal >> directions[move] & 1) / _count_ways(
                        legal
                    )
                    random[phase, place, move] = 1 / n_moves
                continue
            for seen in range(plan.sizes[after, 0] if is_directional else 1):
                pacman = records[plan.cells[after, 0, seen]]
                preferred = rules.preferred_exits(here, pacman, 0) if is_directional else here.exits
                ends = ghost_moves[here.exits << 4 | preferred].ends
                for move in range(n_moves):
                    way = directions[move]
                    chance = ends[way] - (ends[way - 1] if way else 0.0)
                    plan.ghost_chances[phase, mover - 1, seen, place, move] = chance


@inline
def _count_ways(ways: int) -> int:
    """Count the directions in a set that has a bit for each."""
    return (ways & 1) + (ways >> 1 & 1) + (ways >> 2 & 1) + (ways >> 3 & 1)


@inline
def _order_ways(first: int, directions: Array) -> None:
    """List all four directions, with those of the set `first` before the others."""
    n_listed = 0
    for is_first in (1, 0):
        for way in range(4):
            if first >> way & 1 == is_first:
                directions[n_listed] = way
                n_listed += 1
