"""The look that the tasks on a grid share: a dark board of tiles, with sprites stamped on it."""

import functools
import itertools
import math
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np
from gymnasium import spaces

from gridnoise_gym.kernels.jit import Array

Colour = tuple[int, int, int]

BACKGROUND: Colour = (13, 16, 38)
WALL_EDGE: Colour = (77, 124, 255)
WALL_FILL: Colour = (26, 38, 104)
YELLOW: Colour = (255, 214, 10)
RED: Colour = (244, 63, 63)
GREEN: Colour = (90, 215, 110)
CYAN: Colour = (56, 220, 235)
CREAM: Colour = (255, 226, 190)
WHITE: Colour = (255, 255, 255)

OBSERVED_TILE = 12  # pixels to a cell in an "rgb" observation: 84 x 84 on a 7 x 7 board
_OVERSAMPLING = 4


def picture_tile(shape: tuple[int, int]) -> int:
    """Return how many pixels wide a cell is in a picture of a board for people.

    The number is even, as video encoders need.
    """
    return min(max(2 * (640 // max(shape)), 8), 64)


def pixel_space(shape: tuple[int, int]) -> spaces.Box:
    """Return the space of the `"rgb"` observation for a board of this shape."""
    return spaces.Box(0, 255, (shape[0] * OBSERVED_TILE, shape[1] * OBSERVED_TILE, 3), np.uint8)


class Pen:
    """A pen that draws shapes on a transparent tile whose corners are (0, 0) and (1, 1)."""

    def __init__(self, size: int) -> None:
        from PIL import Image, ImageDraw

        self.image = Image.new("RGBA", (size, size))
        self._draw = ImageDraw.Draw(self.image)
        self._size = size

    def _box(self, left: float, top: float, right: float, bottom: float) -> list[int]:
        x0, y0, x1, y1 = (round(value * self._size) for value in (left, top, right, bottom))
        return [x0, y0, max(x0, x1 - 1), max(y0, y1 - 1)]

    def box(
        self,
        left: float,
        top: float,
        right: float,
        bottom: float,
        colour: Colour,
        radius: float = 0,
    ) -> None:
        """Draw a filled rectangle whose corners are rounded by `radius`."""
        box = self._box(left, top, right, bottom)
        self._draw.rounded_rectangle(box, round(radius * self._size), colour)

    def disc(self, x: float, y: float, radius: float, colour: Colour) -> None:
        """Draw a filled circle."""
        self._draw.ellipse(self._box(x - radius, y - radius, x + radius, y + radius), colour)

    def pie(self, radius: float, start: float, end: float, colour: Colour) -> None:
        """Draw a slice of a disc at the tile's centre. Angles are degrees, clockwise from east."""
        low, high = 0.5 - radius, 0.5 + radius
        self._draw.pieslice(self._box(low, low, high, high), start, end, colour)

    def polygon(self, points: list[tuple[float, float]], colour: Colour) -> None:
        """Draw a filled polygon."""
        self._draw.polygon([(x * self._size, y * self._size) for x, y in points], colour)

    def line(
        self, start: tuple[float, float], end: tuple[float, float], width: float, colour: Colour
    ) -> None:
        """Draw a straight line."""
        points = [(x * self._size, y * self._size) for x, y in (start, end)]
        self._draw.line(points, colour, max(round(width * self._size), 1))

    def text(self, x: float, y: float, words: str, height: float, colour: Colour) -> None:
        """Draw words centred on a point."""
        place = x * self._size, y * self._size
        self._draw.text(place, words, colour, anchor="mm", font_size=height * self._size)


Painter = Callable[..., None]


@functools.lru_cache(maxsize=4096)
def _sprite(tile: int, painter: Painter, arguments: tuple[Hashable, ...]) -> tuple[Array, Array]:
    """Render what `painter(pen, *arguments)` draws as a square image, `tile` pixels wide.

    Return it as the arrays `paint` and `keep`. Stamping the image on a picture turns a pixel into
    `(pixel * keep + paint) / 255`.
    """
    pen = Pen(tile * _OVERSAMPLING)
    painter(pen, *arguments)
    rgba = np.asarray(pen.image.reduce(_OVERSAMPLING), np.uint16)
    return rgba[..., :3] * rgba[..., 3:], 255 - rgba[..., 3:]


def scene(painter: Painter, *arguments: Any) -> Array:
    """Return a square picture of what `painter(pen, *arguments)` draws.

    Tasks without a board use it.
    """
    pen = Pen(2 * 384)
    pen.box(0, 0, 1, 1, BACKGROUND)
    painter(pen, *arguments)
    return np.array(pen.image.convert("RGB").reduce(2))


class Canvas:
    """A picture of a board, addressed by cell."""

    def __init__(self, pixels: Array, tile: int) -> None:
        self.pixels = pixels
        self.tile = tile
        self.columns = pixels.shape[1] // tile

    @classmethod
    def of_walls(cls, walls: Array, tile: int) -> "Canvas":
        """Create a canvas that shows only the walls, the true cells of `walls[row, column]`."""
        height, width = walls.shape
        canvas = cls(np.full((height * tile, width * tile, 3), BACKGROUND, np.uint8), tile)
        windows = np.lib.stride_tricks.sliding_window_view(np.pad(walls != 0, 1), (3, 3))
        cells = np.flatnonzero(walls)
        patterns, kinds = np.unique(windows.reshape(-1, 9)[cells], axis=0, return_inverse=True)
        for kind, pattern in enumerate(patterns):
            canvas.stamp(cells[kinds.ravel() == kind], _paint_wall, tuple(pattern.tolist()))
        return canvas

    def copy(self) -> "Canvas":
        """Return a copy of the canvas, on which more can be drawn without changing this one."""
        return Canvas(self.pixels.copy(), self.tile)

    def stamp(self, cells: int | Array, painter: Painter, *arguments: Hashable) -> None:
        """Draw `painter(pen, *arguments)` on a cell, or on each of an array of cells."""
        paint, keep = _sprite(self.tile, painter, arguments)
        tiles = self.pixels.reshape(-1, self.tile, self.columns, self.tile, 3)
        rows, columns = divmod(cells, self.columns)
        tiles[rows, :, columns] = (tiles[rows, :, columns] * keep + paint) // 255


def paint_dot(pen: Pen, radius: float, colour: Colour, y: float = 0.5) -> None:
    """Draw a dot in a tile, such as a piece of food."""
    pen.disc(0.5, y, radius, colour)


def paint_eater(pen: Pen, dx: int, dy: int, colour: Colour) -> None:
    """Draw a disc whose mouth is open in the direction `(dx, dy)`."""
    angle = math.degrees(math.atan2(dy, dx))
    pen.pie(0.42, angle + 36, angle + 324, colour)


def paint_food(pen: Pen) -> None:
    """Draw the normal food of Eaters."""
    paint_dot(pen, 0.12, CREAM)


def paint_bonus(pen: Pen) -> None:
    """Draw the bonus food of Eaters."""
    pen.box(0.3, 0.3, 0.7, 0.7, RED, radius=0.06)


def paint_walker(pen: Pen, dx: int, dy: int) -> None:
    """Draw a round player whose eyes look in the direction `(dx, dy)`."""
    pen.disc(0.5, 0.5, 0.37, BACKGROUND)
    pen.disc(0.5, 0.5, 0.34, CYAN)
    for side in (-0.13, 0.13):
        x, y = 0.5 + side + 0.05 * dx, 0.44 + 0.06 * dy
        pen.disc(x, y, 0.11, WHITE)
        pen.disc(x + 0.04 * dx, y + 0.04 * dy, 0.06, BACKGROUND)


def _paint_wall(pen: Pen, around: tuple[bool, ...]) -> None:
    """Draw a wall tile so that it joins the other walls among the 3 x 3 cells `around` it."""

    def is_wall(dx: int, dy: int) -> bool:
        return around[3 * (dy + 1) + dx + 1]

    for half, colour in ((0.32, WALL_EDGE), (0.24, WALL_FILL)):
        for dx, dy in itertools.product((-1, 0, 1), repeat=2):
            if is_wall(dx, dy) and is_wall(dx, 0) and is_wall(0, dy):
                left, right = 0.5 + min(dx, 0) - half, 0.5 + max(dx, 0) + half
                top, bottom = 0.5 + min(dy, 0) - half, 0.5 + max(dy, 0) + half
                pen.box(left, top, right, bottom, colour, radius=half - 0.04)
