"""Factored sweeps for Pacman without capsules, which list no transition.

A step is a chain of independent parts: Pacman's move, his meal, and then each ghost's move. So a
sweep is one short pass along each axis of the values `[Pacman, ghost, ..., set of food]`.

A legal move takes a mover to the other colour of the chessboard. So the poses fall into two
*phases*, that of the start and the other one, and each phase's values come from the other's.
A mover whose colour says nothing, because Pacman may wait or a jump may land anywhere, has all its
cells in both. If that holds for all movers, there is only one phase.

This states Pacman's rules a second time. A test compares it with the general solver.
"""

import math

import numpy as np

from gridnoise_gym.kernels import lanes
from gridnoise_gym.kernels.jit import Array, kernel
from gridnoise_gym.noise import Noise
from gridnoise_gym.tasks.factored import FactoredSteps, Goal, Player
from gridnoise_gym.tasks.pacman import numbering, rules, sweeps
from gridnoise_gym.tasks.pacman.board import ANY_COLOUR, OTHER_COLOUR, START_COLOUR, Board
from gridnoise_gym.tasks.pacman.sweeps import NOWHERE, Choices, Pay, Room, SweepPlan

_PAY = {
    "return": Pay(rules.STEP_REWARD, rules.FOOD_REWARD, rules.WIN_REWARD, rules.DEATH_REWARD),
    "win": Pay(0.0, 0.0, 1.0, 0.0),
    "end": Pay(0.0, 0.0, 1.0, 1.0),
}
_NO_POLICY = np.empty(0)
# For each set of exits, which directions a random legal move may take. With no exit, it is any.
_IS_PLAYABLE = (np.arange(16)[:, None] >> np.arange(4) & 1).astype(bool)
_IS_PLAYABLE[0] = True


def count_slots(board: Board, noise: Noise, masked: bool) -> int | None:
    """Return how many values the sweeps would need, or None if they cannot serve this game."""
    is_even = noise.distribution == "gaussian" and not noise.std and noise.density == 1
    lands_evenly = is_even and not noise.branching and noise.support != "states"
    if numbering.has_capsules(board) or (_jump_probability(noise) and not lands_evenly):
        return None
    sizes = board.block_choices[_blocks(board, noise, masked), range(len(board.homes))].tolist()
    return sum(map(math.prod, sizes)) * _count_sets(board)


def _jump_probability(noise: Noise) -> float:
    """Return the chance of a jump under even weights. Under others it is only above 0 or not."""
    weight = (noise.mean + noise.std) * noise.density
    return weight / (1 + weight)


def _count_sets(board: Board) -> int:
    """Return the number of sets of food. Too few to fill the lanes are repeated."""
    return int(max(2**board.n_food, lanes.WIDTH))


def _blocks(board: Board, noise: Noise, masked: bool) -> Array:
    """Return by `[phase, mover]` which of the board's lists of cells a mover has in each phase."""
    blocks = np.array([[START_COLOUR], [OTHER_COLOUR]]).repeat(len(board.homes), axis=1)
    if not masked:
        blocks[:, 0] = ANY_COLOUR
    if _jump_probability(noise) and noise.support == "all":
        blocks[:] = ANY_COLOUR
    blocks[:, board.block_choices[ANY_COLOUR] == 1] = ANY_COLOUR  # Those are walled in.
    return blocks[:1] if (blocks == ANY_COLOUR).all() else blocks


class PacmanSteps(FactoredSteps):
    """The steps on one board, for which `count_slots` must give a number."""

    def __init__(self, board: Board, noise: Noise, masked: bool) -> None:
        self._board, self._slip = board, noise.slip
        blocks, movers = _blocks(board, noise, masked), np.arange(len(board.homes))
        cells, sizes = board.block_cells[blocks, movers], board.block_choices[blocks, movers]
        phases, n_sets = np.arange(len(blocks)), _count_sets(board)

        places = np.full((*blocks.shape, len(board.cells)), NOWHERE)
        phase, mover, place = np.nonzero(np.arange(cells.shape[2]) < sizes[..., None])
        places[phase, mover, cells[phase, mover, place]] = place
        records = board.cells[cells]
        near = places[phases[::-1, None, None, None], movers[:, None, None], records["next"]]
        is_legal = _IS_PLAYABLE[records["exits"]]
        is_allowed = is_legal.copy()
        is_allowed[:, 0] |= not masked
        # A legal move stands in for one that is not allowed. That changes no maximum.
        stand_in = np.where(is_legal, near, 0).max(axis=-1, keepdims=True)
        self._slips_to = is_legal[:, 0] / is_legal[:, 0].sum(axis=-1, keepdims=True)
        self._random = self._slips_to if masked else np.full(self._slips_to.shape, 1 / 4)

        block_sizes = sizes[:, 1:].prod(axis=1) * n_sets
        n_values, n_arrivals = sizes[:, 0] * block_sizes, sizes[::-1, 0] * block_sizes
        items, all_food = records["item"][:, 0], 2**board.n_food - 1
        self._plan = SweepPlan(
            cells=cells,
            sizes=sizes,
            places=places,
            near=np.where(is_allowed, near, stand_in),
            ghost_chances=_ghost_chances(board, cells),
            food=np.where(items < 0, 0, 1 << items.clip(min=0)),
            landings=_landings(board, noise, blocks, cells[:, 0]),
            blocks=block_sizes,
            firsts=np.cumsum(n_values) - n_values,
            arrivals=np.cumsum(n_arrivals) - n_arrivals,
            is_playing=(np.arange(n_sets) & all_food > 0).astype(float),
            jump=_jump_probability(noise),
        )
        self.n_slots = int(n_values.sum())
        pose = np.ravel_multi_index(tuple(places[0, movers, board.homes]), sizes[0])
        self.start = int(pose * n_sets + all_food)
        # Between two ghosts' moves, a block has some ghosts in one phase and some in the other.
        widest = int(sizes[:, 1:].max(axis=0).prod()) * n_sets
        self._room_sizes = int(n_arrivals.sum()), 2 * widest, n_sets, n_sets

    def back_up(
        self, values: Array, steps: int, player: Player, goal: Goal, discount: float
    ) -> None:
        choices, pay = self._choices(player), _PAY[goal]
        sweeps.back_up(self._plan, choices, pay, float(discount), values, self._room(), steps)

    def advance(self, present: Array, visits: Array, steps: int, player: Player) -> None:
        sweeps.advance(self._plan, self._choices(player), present, visits, self._room(), steps)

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
        phases = np.searchsorted(plan.firsts, slots, "right") - 1
        return np.asarray(
            self._slips_to[phases, (slots - plan.firsts[phases]) // plan.blocks[phases]] > 0
        )

    def _room(self) -> Room:
        return Room(*map(np.empty, self._room_sizes))

    def _choices(self, player: Player) -> Choices:
        slips, own_share = self._slip * self._slips_to, 1.0 - self._slip
        if isinstance(player, np.ndarray):
            return Choices(own_share, slips, player.ravel())
        if player == "best":
            return Choices(own_share, slips, _NO_POLICY)
        return Choices(0.0, slips + own_share * self._random, _NO_POLICY)


def _landings(board: Board, noise: Noise, blocks: Array, cells: Array) -> Array:
    """Return `SweepPlan.landings`, given Pacman's `cells[phase, place]`."""
    if not _jump_probability(noise):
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


def _ghost_chances(board: Board, cells: Array) -> Array:
    """Return `SweepPlan.ghost_chances` for the movers' `cells[phase, mover, place]`."""
    n_phases, n_movers, n_places = cells.shape
    chances = np.empty((n_phases, n_movers - 1, n_places if board.directional else 1, n_places, 4))
    _fill_ghost_chances(board.cells, board.ghost_moves, board.directional, cells, chances)
    return chances


@kernel
def _fill_ghost_chances(
    records: Array, moves: Array, is_directional: bool, cells: Array, chances: Array
) -> None:
    for phase, ghost, pacman, place in np.ndindex(chances.shape[:4]):
        here = records[cells[phase, ghost + 1, place]]
        preferred = here.exits
        if is_directional:
            target = records[cells[len(cells) - 1 - phase, 0, pacman]]
            preferred = rules.preferred_exits(here, target, 0)
        ends, before = moves[here.exits << 4 | preferred].ends, 0.0
        for direction in range(4):
            chances[phase, ghost, pacman, place, direction] = ends[direction] - before
            before = ends[direction]
