"""DoorKey: fetch the key, then reach the door, and keep clear of the lava."""

import itertools
from types import MappingProxyType
from typing import Any

from gridnoise_gym.tasks.drawing import BACKGROUND, YELLOW, Colour
from gridnoise_gym.tasks.mazes import Counter, MazeGame, Pen, Thing, Turn, WallThing

STEP_REWARD = -1.0
KEY_REWARD = 100.0
WIN_REWARD = 500.0
LAVA_REWARD = -500.0

_FRAME: Colour = (222, 178, 120)
_WOOD: Colour = (150, 92, 48)
_LAVA: Colour = (214, 52, 26)
_GLOW: Colour = (255, 170, 40)


class DoorKey(MazeGame):
    """Fetch the key and then reach the door, on a board that is drawn anew at each reset.

    Actions: 0 north, 1 south, 2 east, 3 west.
    Observation: `"vector"`, `"grid"`, `"egocentric"` or `"rgb"`. Each shows whether the player
    holds the key.
    Rewards: -1 a step, +100 the key, +500 the door with the key, -500 lava.
    End: the player reaches the door with the key, or steps into lava.

    Args:
        lava: The share of the inner walls that become lava.
        **maze: `size`, `boards` and `layouts`, as for `MazeGame`.
    """

    instructions = (
        "Fetch the key (100 points), and then walk to the door to win 500 points. If you step into "
        "the red lava, you lose 500. Each step costs 1 point."
    )
    loss_notice = "You lost: you stepped into lava."
    situations = MappingProxyType(
        {"lava_distance": "the distance to the nearest lava", "has_key": "holding the key"}
    )

    def __init__(self, lava: float = 1 / 6, **maze: Any) -> None:
        things = (
            Thing("key", "K", _paint_key),
            Thing("door", "D", _paint_door),
            WallThing("lava", "~", _paint_lava, share=lava),
        )
        has_key = Counter("has_key", start=0, most=1, look=_paint_held_key)
        super().__init__(things, [has_key], **maze)

    def play(self, turn: Turn) -> None:
        turn.reward = STEP_REWARD
        if turn.thing == "key":
            turn.take()
            turn.reward += KEY_REWARD
        elif turn.thing == "door" and not turn.any_left("key"):
            turn.reward += WIN_REWARD
            turn.win()
        elif turn.thing == "lava":
            turn.reward += LAVA_REWARD
            turn.lose()
        turn.counters["has_key"] = not turn.any_left("key")


def _draw_key(pen: Pen, left: float, y: float, length: float, rim: float, colour: Colour) -> None:
    """Draw the outline of a key that points to the right, widened on all sides by `rim`."""
    right, half = left + length, 0.06 * length + rim
    pen.disc(left + 0.22 * length, y, 0.22 * length + rim, colour)
    pen.box(left + 0.3 * length, y - half, right + rim, y + half, colour)
    for tooth in (right - 0.06 * length, right - 0.28 * length):
        pen.box(tooth - half, y, tooth + half, y + 0.24 * length + rim, colour)


def _paint_key(pen: Pen, left: float = 0.1, y: float = 0.5, length: float = 0.8) -> None:
    _draw_key(pen, left, y, length, 0.035, BACKGROUND)
    _draw_key(pen, left, y, length, 0, YELLOW)
    pen.disc(left + 0.22 * length, y, 0.09 * length, BACKGROUND)


def _paint_held_key(pen: Pen, has_key: int) -> None:
    if has_key:
        _paint_key(pen, 0.3, 0.78, 0.64)


def _paint_door(pen: Pen) -> None:
    for inset, colour in ((0.0, _FRAME), (0.07, _WOOD)):
        pen.box(0.08 + inset, 0.02 + inset, 0.92 - inset, 0.9, colour, radius=0.34 - inset)
        pen.box(0.08 + inset, 0.5, 0.92 - inset, 0.98, colour)
    pen.disc(0.5, 0.48, 0.1, BACKGROUND)
    pen.polygon([(0.5, 0.46), (0.59, 0.76), (0.41, 0.76)], BACKGROUND)


def _paint_lava(pen: Pen) -> None:
    pen.box(0.04, 0.04, 0.96, 0.96, _LAVA, radius=0.16)
    for y in (0.27, 0.5, 0.73):
        crests = [(0.16 + 0.17 * k, y + 0.05 * (-1) ** k) for k in range(5)]
        for start, end in itertools.pairwise(crests):
            pen.line(start, end, 0.06, _GLOW)
