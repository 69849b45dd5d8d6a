"""The kernels of Pacman's factored sweeps. `factored.py` explains them, and builds their plan.

All arrays of values are flat. A *block* holds the values for one place of Pacman, by
`[first ghost, ..., last ghost, set of food]`, and the sets of food lie in vector lanes.
"""

from typing import NamedTuple

import numpy as np

from gridnoise_gym.kernels.jit import Array, inline, kernel
from gridnoise_gym.kernels.lanes import WIDTH, Lanes, larger, load, spread, store

NOWHERE = -1


class SweepPlan(NamedTuple):
    """A board as the sweeps read it. Mover 0 is Pacman, and a *place* is a position in `cells`.

    Attributes:
        cells: By `[phase, mover, place]`, the cells on which a mover can stand in a phase.
        sizes: By `[phase, mover]`, how many those are.
        places: By `[phase, mover, cell]`, the place of that cell, or `NOWHERE`.
        n_moves: By `[phase, mover, place]`, how many moves are allowed there. They come first
            along the axis `move`.
        directions: By `[phase, mover, place, move]`, the move's direction.
        near: By `[phase, mover, place, move]`, the place that a move leads to in the next phase.
            One that is not allowed repeats the first, which changes no maximum.
        ghost_chances: By `[phase, ghost, Pacman's next place, place, move]`. If the ghosts
            ignore Pacman, his axis has the length 1.
        food: By `[phase, Pacman's place]`, the bit of the food that may lie there, or 0.
        landings: By `[phase, Pacman's place]`, the chance that a jump lands on one given pose
            with him there.
        blocks: By `[phase]`, the length of a block.
        firsts: By `[phase]`, where its values begin.
        arrivals: By `[phase]`, where the values after Pacman's move from that phase begin.
        is_playing: By `[set of food]`, 1.0 if some food is left, and otherwise 0.0.
        jump: The probability of a jump.
    """

    cells: Array
    sizes: Array
    places: Array
    n_moves: Array
    directions: Array
    near: Array
    ghost_chances: Array
    food: Array
    landings: Array
    blocks: Array
    firsts: Array
    arrivals: Array
    is_playing: Array
    jump: float


class MoveShares(NamedTuple):
    """How Pacman's move comes about.

    Attributes:
        own_share: The probability that the move is his own choice.
        others: By `[phase, place, move]`, the probability of each move that is not.
        policy: His choices by `[direction, slot]`, flattened. If it is empty, he takes the best.
    """

    own_share: float
    others: Array
    policy: Array


class Pay(NamedTuple):
    """The rewards that a sweep sums."""

    step: float
    food: float
    win: float
    death: float


class Room(NamedTuple):
    """Scratch space: the values after Pacman's move, two blocks, and two values for each set."""

    arrived: Array
    spare: Array
    jumped: Array
    sums: Array


class _Ghost(NamedTuple):
    """One ghost's parts of a `SweepPlan`, for one phase and one place of Pacman."""

    size: int
    n_moves: Array
    near: Array
    chances: Array


@inline
def _ghost(plan: SweepPlan, phase: int, ghost: int, pacman: int) -> _Ghost:
    chances = plan.ghost_chances[phase, ghost, pacman if plan.ghost_chances.shape[2] > 1 else 0]
    mover = ghost + 1
    return _Ghost(
        plan.sizes[phase, mover], plan.n_moves[phase, mover], plan.near[phase, mover], chances
    )


@inline
def _next_phase(plan: SweepPlan, phase: int) -> int:
    return len(plan.blocks) - 1 - phase


@inline
def _phases(plan: SweepPlan, step: int) -> tuple[int, int]:
    """Return the range of phases whose states an episode can be in at step number `step`.

    The solver may keep the states of even and of odd steps apart, as phases 0 and 1. Where jumps
    can happen, every phase is possible at every step.
    """
    if plan.jump > 0 or len(plan.blocks) == 1:
        return 0, len(plan.blocks)
    return step & 1, (step & 1) + 1


@inline
def _fill(values: Array, first: int, count: int, value: float) -> None:
    for i in range(first, first + count, WIDTH):
        store(values, i, spread(value))


@inline
def _mark_caught(
    plan: SweepPlan, phase: int, cell: int, values: Array, first: int, value: float
) -> None:
    """Write `value` into `values` for each state in which a ghost stands on Pacman's `cell`.

    The states with Pacman on that cell begin at `values[first]`.
    """
    inner = len(plan.is_playing)
    for ghost in range(plan.sizes.shape[1] - 1, 0, -1):
        size, place = plan.sizes[phase, ghost], plan.places[phase, ghost, cell]
        if place != NOWHERE:
            at = first + place * inner
            while at < first + plan.blocks[phase]:
                _fill(values, at, inner, value)
                at += size * inner
        inner *= size


@inline
def _eat(plan: SweepPlan, bit: int, values: Array, first: int, count: int, pay: Pay) -> None:
    """Turn state values from after Pacman eats a food item into those from before, in place.

    `bit` is that item's bit in a set of food. Among the `count` values from `values[first]` on,
    each state that has the item gets the reward for it, plus the value of the state without it or
    the reward for a win.
    """
    n_sets = len(plan.is_playing)
    for food in range(n_sets):
        if food & bit:
            is_last, at = not plan.is_playing[food ^ bit], np.uint64(first + food)
            while at < np.uint64(first + count):
                values[at] = pay.food + (pay.win if is_last else values[at - np.uint64(bit)])
                at += np.uint64(n_sets)


@inline
def _average(ghost: _Ghost, source: Array, first: int, target: Array, to: int, inner: int) -> None:
    """Average state values over one ghost's random move, for each cell that it can stand on.

    The values are read from `source[first:]`, with `inner` in a row for each cell. The averages are
    written to `target[to:]`.
    """
    near, chances = ghost.near, ghost.chances
    for k in range(np.uint64(ghost.size)):
        a, b = first + near[k, 0] * inner, first + near[k, 1] * inner
        p_a, p_b = spread(chances[k, 0]), spread(chances[k, 1])
        if ghost.n_moves[k] <= 2:  # Most cells of a maze have two exits.
            for i in range(0, inner, WIDTH):
                store(target, to + i, p_a * load(source, a + i) + p_b * load(source, b + i))
        else:
            c, d = first + near[k, 2] * inner, first + near[k, 3] * inner
            p_c, p_d = spread(chances[k, 2]), spread(chances[k, 3])
            for i in range(0, inner, WIDTH):
                mean = p_a * load(source, a + i) + p_b * load(source, b + i)
                store(target, to + i, mean + p_c * load(source, c + i) + p_d * load(source, d + i))
        to += inner


@inline
def _move_ghosts(
    plan: SweepPlan, phase: int, pacman: int, values: Array, first: int, room: Room, last: int
) -> None:
    """Average the next step's state values over all ghosts' moves, for one position of Pacman.

    The values begin at `values[first]`, and the averages go into `room.arrived[last:]`.
    """
    after, n_ghosts = _next_phase(plan, phase), plan.sizes.shape[1] - 1
    if n_ghosts == 0:
        for i in range(0, plan.blocks[phase], WIDTH):
            store(room.arrived, last + i, load(values, first + i))
    source, outer = values, 1
    for ghost in range(n_ghosts):
        inner = len(plan.is_playing)
        for later in range(ghost + 2, n_ghosts + 1):
            inner *= plan.sizes[after, later]
        target, begin = room.spare, (ghost & 1) * (len(room.spare) // 2)
        if ghost == n_ghosts - 1:
            target, begin = room.arrived, last
        moves, to = _ghost(plan, phase, ghost, pacman), begin
        for _ in range(outer):
            if inner == WIDTH:  # The commonest case gets machine code without an inner loop.
                _average(moves, source, first, target, to, WIDTH)
            else:
                _average(moves, source, first, target, to, inner)
            first, to = first + plan.sizes[after, ghost + 1] * inner, to + moves.size * inner
        source, first, outer = target, begin, outer * moves.size


@inline
def _add_landings(
    plan: SweepPlan, phase: int, pacman: int, values: Array, first: int, room: Room, pay: Pay
) -> None:
    """Add to `room.jumped` the expected value of the jumps that put Pacman on one given cell.

    There is a sum for each set of remaining food. The values of the states with Pacman on that cell
    begin at `values[first]`.
    """
    n_sets, chance = len(plan.is_playing), plan.landings[phase, pacman]
    _fill(room.sums, 0, n_sets, 0.0)
    for at in range(first, first + plan.blocks[phase], n_sets):
        for i in range(0, n_sets, WIDTH):
            store(room.sums, i, load(room.sums, i) + load(values, at + i))
    n_poses = plan.blocks[phase] // n_sets
    for food in range(n_sets):
        room.sums[food] /= n_poses
    _eat(plan, plan.food[phase, pacman], room.sums, 0, n_sets, pay)
    for food in range(n_sets):
        room.jumped[food] += chance * n_poses * room.sums[food]


@inline
def _arrive(plan: SweepPlan, phase: int, values: Array, room: Room, pay: Pay) -> None:
    """Compute the value of each state just after Pacman's move, before he eats and the ghosts move.

    `values` holds the next step's state values, and the result goes into `room.arrived`. `phase`
    says whether the move is made at an even or an odd step, if the solver keeps those apart.
    """
    after = _next_phase(plan, phase)
    for pacman in range(plan.sizes[after, 0]):
        cell, first = plan.cells[after, 0, pacman], plan.firsts[after] + pacman * plan.blocks[after]
        last = plan.arrivals[phase] + pacman * plan.blocks[phase]
        _mark_caught(plan, after, cell, values, first, pay.death)
        if plan.landings[after, pacman] > 0:
            _add_landings(plan, after, pacman, values, first, room, pay)
        _move_ghosts(plan, phase, pacman, values, first, room, last)
        _mark_caught(plan, phase, cell, room.arrived, last, pay.death)
        if plan.food[after, pacman]:
            _eat(plan, plan.food[after, pacman], room.arrived, last, plan.blocks[phase], pay)


@inline
def _choose(
    plan: SweepPlan, phase: int, choices: MoveShares, values: Array, room: Room, discount: float
) -> None:
    """Compute the `values` of Pacman's states from the values of his moves out of them.

    `choices` says how he picks a move. `phase` selects the states of even or of odd steps, if the
    solver keeps those apart. `room.jumped` already holds the step's reward and the value of jumps.
    """
    block, arrived, policy = plan.blocks[phase], room.arrived, choices.policy
    n_slots, sets, stay = len(values), len(plan.is_playing) - 1, discount * (1 - plan.jump)
    own = spread(stay * choices.own_share)
    for pacman in range(plan.sizes[phase, 0]):
        near, others = plan.near[phase, 0, pacman], choices.others[phase, pacman]
        first, to = plan.arrivals[phase], plan.firsts[phase] + pacman * block
        a, b = first + near[0] * block, first + near[1] * block
        c, d = first + near[2] * block, first + near[3] * block
        p_a, p_b = spread(stay * others[0]), spread(stay * others[1])
        p_c, p_d = spread(stay * others[2]), spread(stay * others[3])
        turns, has_more = plan.directions[phase, 0, pacman], plan.n_moves[phase, 0, pacman] > 2
        e, f = to + turns[0] * n_slots, to + turns[1] * n_slots  # where the policy's rows begin
        g, h = to + turns[2] * n_slots, to + turns[3] * n_slots
        for i in range(0, block, WIDTH):
            one, two = load(arrived, a + i), load(arrived, b + i)
            chosen, slipped = larger(one, two), p_a * one + p_b * two
            if len(policy):
                chosen = load(policy, e + i) * one + load(policy, f + i) * two
            if has_more:
                three, four = load(arrived, c + i), load(arrived, d + i)
                slipped = slipped + (p_c * three + p_d * four)
                if len(policy):
                    chosen = chosen + (load(policy, g + i) * three + load(policy, h + i) * four)
                else:
                    chosen = larger(chosen, larger(three, four))
            total = own * chosen + slipped + load(room.jumped, i & sets)
            store(values, to + i, total * load(plan.is_playing, i & sets))


@kernel
def back_up(
    plan: SweepPlan,
    choices: MoveShares,
    pay: Pay,
    discount: float,
    room: Room,
    values: Array,
    steps: int,
) -> None:
    """Apply `steps` sweeps of value iteration to the state `values` of a Pacman board, in place.

    Where the states of even and odd steps are kept apart, the last sweep updates those of even
    steps, which include the start.
    """
    for step in range(steps - 1, -1, -1):
        low, high = _phases(plan, step)
        _fill(room.jumped, 0, len(room.jumped), 0.0)
        for phase in range(low, high):
            _arrive(plan, phase, values, room, pay)
        for food in range(len(room.jumped)):
            room.jumped[food] = discount * (pay.step + plan.jump * room.jumped[food])
        for phase in range(low, high):
            _choose(plan, phase, choices, values, room, discount)


@inline
def _add(values: Array, first: int, lanes: Lanes) -> None:
    store(values, first, load(values, first) + lanes)


@inline
def _leave(
    plan: SweepPlan, phase: int, choices: MoveShares, present: Array, visits: Array, room: Room
) -> None:
    """Pass the state probabilities `present` through Pacman's move, which begins a step.

    They are first added to `visits`, the expected time spent in each state. The result goes into
    `room.arrived`, and the share that jumps into `room.jumped`. `phase` selects the states of even
    or of odd steps, if the solver keeps those apart.
    """
    block, sets, policy = plan.blocks[phase], len(plan.is_playing) - 1, choices.policy
    first, own = plan.arrivals[phase], spread((1 - plan.jump) * choices.own_share)
    _fill(room.arrived, first, plan.sizes[_next_phase(plan, phase), 0] * block, 0.0)
    for pacman in range(plan.sizes[phase, 0]):
        at = plan.firsts[phase] + pacman * block
        for i in range(0, block, WIDTH):
            _add(visits, at + i, load(present, at + i))
            if plan.jump > 0:
                _add(room.jumped, i & sets, spread(plan.jump) * load(present, at + i))
        for move in range(plan.n_moves[phase, 0, pacman]):
            to = first + plan.near[phase, 0, pacman, move] * block
            other = spread((1 - plan.jump) * choices.others[phase, pacman, move])
            chosen = plan.directions[phase, 0, pacman, move] * len(present) + at
            for i in range(0, block, WIDTH):
                chance = other + own * load(policy, chosen + i) if len(policy) else other
                _add(room.arrived, to + i, chance * load(present, at + i))


@inline
def _pass_meal(plan: SweepPlan, bit: int, chances: Array, first: int, count: int) -> None:
    """Let Pacman eat a food item, by moving state probabilities to the states that lack the item.

    `bit` is the item's bit in a set of food, and the `count` probabilities begin at
    `chances[first]`. Episodes that are won by eating it drop out.
    """
    n_sets = len(plan.is_playing)
    for at in range(first, first + count, n_sets):
        for food in range(n_sets):
            if food & bit:
                chances[at + (food ^ bit)] += chances[at + food] * plan.is_playing[food ^ bit]
                chances[at + food] = 0.0


@inline
def _scatter_ghosts(
    plan: SweepPlan, phase: int, pacman: int, room: Room, first: int, present: Array, last: int
) -> None:
    """Pass state probabilities through all ghosts' moves, for one position of Pacman.

    The probabilities begin at `room.arrived[first]`, and the result goes into `present[last:]`.
    """
    after, n_ghosts = _next_phase(plan, phase), plan.sizes.shape[1] - 1
    if n_ghosts == 0:
        for i in range(0, plan.blocks[phase], WIDTH):
            store(present, last + i, load(room.arrived, first + i))
    source, outer = room.arrived, 1
    for ghost in range(n_ghosts):
        inner = len(plan.is_playing)
        for later in range(ghost + 2, n_ghosts + 1):
            inner *= plan.sizes[phase, later]
        target, begin = room.spare, (ghost & 1) * (len(room.spare) // 2)
        if ghost == n_ghosts - 1:
            target, begin = present, last
        moves, size = _ghost(plan, phase, ghost, pacman), plan.sizes[after, ghost + 1]
        _fill(target, begin, outer * size * inner, 0.0)
        for base in range(begin, begin + outer * size * inner, size * inner):
            for k in range(moves.size):
                for move in range(moves.n_moves[k]):
                    to, chance = base + moves.near[k, move] * inner, spread(moves.chances[k, move])
                    for i in range(0, inner, WIDTH):
                        _add(target, to + i, chance * load(source, first + i))
                first += inner
        source, first, outer = target, begin, outer * size


@inline
def _settle_down(plan: SweepPlan, phase: int, present: Array, room: Room) -> None:
    """Finish a step of the distribution over Pacman's states, and write the result into `present`.

    `room.arrived` holds the probabilities just after Pacman's move. He then eats, the ghosts move,
    and the episodes that jumped land.
    """
    after, n_sets = _next_phase(plan, phase), len(plan.is_playing)
    for pacman in range(plan.sizes[after, 0]):
        cell, last = plan.cells[after, 0, pacman], plan.firsts[after] + pacman * plan.blocks[after]
        first, bit = plan.arrivals[phase] + pacman * plan.blocks[phase], plan.food[after, pacman]
        if bit:
            _pass_meal(plan, bit, room.arrived, first, plan.blocks[phase])
        _mark_caught(plan, phase, cell, room.arrived, first, 0.0)
        _scatter_ghosts(plan, phase, pacman, room, first, present, last)
        if plan.landings[after, pacman] > 0:
            for food in range(n_sets):
                room.sums[food] = plan.landings[after, pacman] * room.jumped[food]
            _pass_meal(plan, bit, room.sums, 0, n_sets)
            for i in range(0, plan.blocks[after], WIDTH):
                _add(present, last + i, load(room.sums, i & n_sets - 1))
        _mark_caught(plan, after, cell, present, last, 0.0)


@kernel
def advance(
    plan: SweepPlan, choices: MoveShares, present: Array, visits: Array, room: Room, steps: int
) -> None:
    """Move the distribution over Pacman's states, `present`, forward by `steps` steps, in place.

    The distribution before each step is added to `visits`, which so sums the expected time spent in
    each state. The first step counts as an even one, like the first of an episode.
    """
    for step in range(steps):
        low, high = _phases(plan, step)
        _fill(room.jumped, 0, len(room.jumped), 0.0)
        for phase in range(low, high):
            _leave(plan, phase, choices, present, visits, room)
        for phase in range(low, high):
            _settle_down(plan, phase, present, room)
