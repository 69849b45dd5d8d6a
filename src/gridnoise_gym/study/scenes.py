"""A board as a list of sprites, which the page stamps as `tasks.drawing` would.

Encoding a picture at each step would take some ten times as long as all the rest of the step.
"""

import base64
import functools
import hashlib
import io
from collections.abc import Hashable
from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.tasks.drawing import BACKGROUND, Canvas, Painter, Pen

TILE = 96
_OVERSAMPLING = 3


class Sprite(NamedTuple):
    """A picture as a data URL, with a name that is a hash of its contents."""

    name: str
    url: str

    @classmethod
    def of(cls, image: Image.Image) -> Self:
        """Encode an image as a PNG sprite, which is named after a hash of its contents."""
        png = io.BytesIO()
        image.save(png, "png")
        name = hashlib.blake2b(png.getvalue(), digest_size=6).hexdigest()
        return cls(name, f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}")


@functools.lru_cache(maxsize=4096)
def _painted(painter: Painter, arguments: tuple[Hashable, ...]) -> Sprite:
    pen = Pen(TILE * _OVERSAMPLING)
    painter(pen, *arguments)
    return Sprite.of(pen.image.reduce(_OVERSAMPLING))


class Scene(Canvas):
    """A canvas that records which sprite goes in which cells, instead of drawing pixels.

    Create one with `of_walls(walls, 1)` or `of_picture`.
    """

    def __init__(self, pixels: Array, tile: int) -> None:
        super().__init__(pixels, tile)
        self.stamps: list[tuple[str, list[int]]] = []
        self.sprites: dict[str, str] = {}
        self.sprite_size = [TILE, TILE]

    @classmethod
    def of_picture(cls, picture: Array) -> Self:
        """Create a scene with a single cell that holds a whole picture."""
        scene = cls(picture[:1, :1], 1)
        scene._add(Sprite.of(Image.fromarray(picture)), [0])
        scene.sprite_size = [picture.shape[1], picture.shape[0]]
        return scene

    def copy(self) -> "Scene":
        scene = Scene(self.pixels, self.tile)
        scene.stamps, scene.sprites = self.stamps.copy(), self.sprites.copy()
        return scene

    def stamp(self, cells: Any, painter: Painter, *arguments: Hashable) -> None:
        if places := np.asarray(cells).ravel().tolist():
            self._add(_painted(painter, arguments), places)

    def _add(self, sprite: Sprite, cells: list[int]) -> None:
        self.stamps.append((sprite.name, cells))
        self.sprites[sprite.name] = sprite.url

    def describe(self) -> dict[str, Any]:
        """Return the scene as the JSON data from which the page draws it."""
        return {
            "rows": len(self.pixels),
            "columns": self.columns,
            "sprite_size": self.sprite_size,
            "background": BACKGROUND,
            "stamps": self.stamps,
            "sprites": self.sprites,
        }


def scene_of_walls(walls: Array) -> Scene:
    """Create a scene with a wall in each cell where `walls[row, column]` is true."""
    return _walls(walls.astype(bool).tobytes(), walls.shape).copy()


@functools.lru_cache(maxsize=1024)
def _walls(cells: bytes, shape: tuple[int, ...]) -> Scene:
    scene = Scene.of_walls(np.frombuffer(cells, bool).reshape(shape), 1)
    assert isinstance(scene, Scene)
    return scene
