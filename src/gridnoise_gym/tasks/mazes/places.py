"""Where the things of a maze game lie on a generated board.

Each thing has a *slot*, a field of the state that holds its spot. The free cells of a board stand
in a ring, in a random order, and the player starts on one of them. A slot's thing lies at a fixed
offset from there. Kinds take turns in going forward and backward, and those that go the same way
interleave, so the count of one kind never moves another. Inner walls form a second such ring.
"""

import math
from collections.abc import Sequence
from fractions import Fraction

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.layouts import Layout
from gridnoise_gym.tasks.mazes.things import Kind, Thing, WallThing
from gridnoise_gym.tasks.mazes.walls import room_on

SLOT = np.dtype(
    [
        ("kind", np.int16),  # the position of its kind among the game's things
        ("plane", np.int16),  # 0 if the thing is hidden
        ("offset", np.int16),
        ("least_walls", np.int16),  # It is used on boards with this many inner walls; 0 on floor.
        ("bit", np.int64),  # its bit among the items of a state's index; 0 if it is never taken
    ],
    align=True,
)


def generated_slots(things: Sequence[Kind], size: tuple[int, int]) -> Array:
    """Return the `SLOT` records, without planes and bits, for generated boards of this size."""
    room = room_on(*size)
    most_walls = (size[0] - 2) * (size[1] - 2) - room
    on_floor = [thing for thing in things if isinstance(thing, Thing)]
    in_walls = [thing for thing in things if isinstance(thing, WallThing)]
    slots, reach = [], [0, 0]  # how far the things go forward, and backward
    for turn, thing in enumerate(on_floor):
        lane, way = divmod(turn, 2)
        n_lanes = len(on_floor[way::2])
        steps = range(1 + lane, 1 + lane + thing.count * n_lanes, n_lanes)
        reach[way] = max(reach[way], steps[-1] if thing.count else 0)
        if 1 + sum(reach) > room:
            counts = ", ".join(f"{each.name}={each.count}" for each in on_floor)
            raise checks.GridnoiseError(
                f"A board of size {size} has no room for the player and {counts}. Use fewer "
                "things or a larger size."
            )
        slots += [(things.index(thing), 0, -step if way else step, 0, 0) for step in steps]
    for way, wall_thing in enumerate(in_walls):
        share = Fraction(wall_thing.share).limit_denominator()  # so that a sixth of 18 is 3
        for count in range(1, 1 + math.floor(share * most_walls)):
            offset = -count if way else count - 1
            slots.append((things.index(wall_thing), 0, offset, math.ceil(count / share), 0))
    return np.array(slots, SLOT)


def laid_out_slots(things: Sequence[Kind], layouts: Sequence[Layout]) -> Array:
    """Return `SLOT` records, without planes and bits, that hold the things of any of `layouts`."""
    slots = []
    for kind, thing in enumerate(things):
        count = max(len(layout.find(thing.symbol)) for layout in layouts)
        slots += [(kind, 0, 0, int(isinstance(thing, WallThing)), 0)] * count
    return np.array(slots, SLOT)
