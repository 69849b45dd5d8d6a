"""Pictures of a game for reports: states, maps of a figure by cell, moves as arrows, and GIFs."""

import functools
import io
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.boards import BoardTask
from gridnoise_gym.tasks.drawing import BACKGROUND, WHITE, YELLOW, Colour

WIDE = 1.6  # A picture whose width is this many times its height gets more room.
STEP_MS, PAUSE_MS, END_MS = 220, 700, 2000  # how long a GIF shows a step, an event and the end
# In pixels: the width of a GIF, the height of a frame's caption, and a margin.
_WIDTH, _BAND, _GAP = 960, 46, 8
_JUMP = (255, 70, 200)
_LEAST_LABELLED, _LEAST_TILE = 0.12, 24  # A map's cell gets a number if it is as hot and as wide.
_COOL, _HOT = np.array([(70, 20, 120), (240, 50, 200)])  # No game has a floor in these colours.
_LEAST_SIDE, _OVERSAMPLING = 380, 3
_HEADINGS = {
    **dict.fromkeys(("north", "up"), (0, -1)),
    **dict.fromkeys(("south", "down"), (0, 1)),
    **dict.fromkeys(("east", "right"), (1, 0)),
    **dict.fromkeys(("west", "left"), (-1, 0)),
}
# An arrow's outline, as steps along and across its heading from the player's centre, in cells.
_ARROW = (0.26, 0.09), (0.52, 0.09), (0.52, 0.25), (0.86, 0)

_font = functools.cache(ImageFont.load_default)


class Panel(NamedTuple):
    """One picture with its caption. It is drawn only when needed, since a GIF has many.

    Attributes:
        draw: Returns the picture.
        title: The caption's first line.
        text: Its other lines. A GIF has room for one.
        jumped: Whether a GIF marks it as the result of a jump.
    """

    draw: Callable[[], Image.Image]
    title: str
    text: str = ""
    jumped: bool = False


def picture(task: Task, state: Array) -> Image.Image:
    """Draw a state of a task. A tiny picture is enlarged, since a browser would blur it."""
    pixels = task.picture(state)
    times = math.ceil(_LEAST_SIDE / max(pixels.shape[:2]))
    return Image.fromarray(pixels.repeat(times, axis=0).repeat(times, axis=1))


def has_cells(task: Task, state: Array) -> bool:
    """Return whether a task's picture shows a board of square cells, with the player on one."""
    if not (task.board_shape and task.player_cell(state)):
        return False
    (rows, columns), (height, width) = task.board_shape, task.picture(state).shape[:2]
    return bool(width % columns == 0 and height >= rows * width // columns)


def board_panel(task: BoardTask, board: int, text: str) -> Panel:
    """Return a panel that shows the start of a numbered board."""
    return Panel(functools.partial(picture, task, task.start_on(board)), f"board {board}", text)


def heat_map(board: Image.Image, heat: Array, hottest: float) -> Image.Image:
    """Colour the cells of a board's picture by `heat[row, column]`, from 0 to `hottest`.

    The hotter cells get their number. What the picture shows stays visible.
    """
    pixels, tile = np.array(board, float), board.width // heat.shape[1]
    levels = (heat / hottest).clip(0, 1) if hottest > 0 else np.zeros(heat.shape)
    colours = _COOL + (_HOT - _COOL) * levels[..., None]
    colours, opacity = (
        each.repeat(tile, axis=0).repeat(tile, axis=1)
        for each in (colours, np.minimum(8 * levels, 1)[..., None])
    )
    cells = pixels[: len(colours), : colours.shape[1]]
    is_floor = (cells == BACKGROUND).all(axis=2, keepdims=True)
    if not is_floor.any():  # A user's picture has a floor of its own.
        is_floor = (cells == np.median(cells, axis=(0, 1))).all(axis=2, keepdims=True)
    cells += (colours - cells) * opacity * np.where(is_floor, 1, 0.2)
    image = Image.fromarray(pixels.round().astype(np.uint8))
    if tile >= _LEAST_TILE:
        pen, is_empty = ImageDraw.Draw(image), is_floor[tile // 2 :: tile, tile // 2 :: tile, 0]
        for row, column in np.argwhere(levels >= _LEAST_LABELLED):
            value = heat[row, column]
            label = f"{value:.0f}" if value >= 10 else f"{value:.2g}"
            # A number gives way to whatever stands in the middle of its cell.
            height, size = (0.5, 0.42) if is_empty[row, column] else (0.8, 0.36)
            centre = (column + 0.5) * tile, (row + height) * tile
            font = _font(min(size, 1.6 / len(label)) * tile)
            pen.text(
                centre, label, WHITE, font, "mm", stroke_width=tile // 20, stroke_fill=BACKGROUND
            )
    return image


def has_arrows(task: Task, state: Array) -> bool:
    """Return whether `with_moves` can draw any of a task's actions in a state."""
    return bool(set(task.action_names) & set(_HEADINGS)) and has_cells(task, state)


def with_moves(task: Task, state: Array, moves: Sequence[tuple[int, Colour]]) -> Image.Image:
    """Draw a state, with a coloured arrow from the player for each move that has a direction."""
    image, cell = picture(task, state), task.player_cell(state)
    if not (cell and task.board_shape and has_arrows(task, state)):
        return image
    tile = image.width // task.board_shape[1]
    side = 2 * tile * _OVERSAMPLING  # The arrows lie in a square of two cells around the player.
    arrows = Image.new("RGBA", (side, side))
    outline = np.array([*_ARROW, *((along, -across) for along, across in _ARROW[-2::-1])])
    for action, colour in moves:
        if heading := _HEADINGS.get(task.action_names[action]):
            dx, dy = heading
            corners = (1 + outline @ np.array([[dx, dy], [-dy, dx]])) * side / 2
            ImageDraw.Draw(arrows).polygon(corners.ravel().tolist(), colour, BACKGROUND, side // 80)
    arrows = arrows.reduce(_OVERSAMPLING)
    image.paste(arrows, (cell[1] * tile - tile // 2, cell[0] * tile - tile // 2), arrows)
    return image


def gif(scenes: Sequence[Sequence[Panel]], durations: Sequence[int], width: int) -> bytes:
    """Return a GIF with a frame for each scene, whose panels stand side by side.

    `durations` are in milliseconds. A panel is `width` pixels wide, or more if its picture is wide.
    """
    # An episode that has ended shows the same panel again and again.
    captioned = functools.lru_cache(16)(functools.partial(_captioned, width=width))

    def draw(scene: Sequence[Panel]) -> Image.Image:
        return _side_by_side([*map(captioned, scene)])

    # With one palette for all frames, the file holds only the pixels that change.
    longest = scenes[int(np.argmax(durations[:-1] or [0]))]
    some = [[each._replace(jumped=True) for each in longest], *scenes[:: len(scenes) // 8 + 1]]
    sample = Image.fromarray(np.concatenate([draw(scene) for scene in some]))
    palette = sample.quantize(128, Image.Quantize.FASTOCTREE)
    frames = (draw(scene).quantize(palette=palette, dither=Image.Dither.NONE) for scene in scenes)
    file = io.BytesIO()
    next(frames).save(file, "GIF", save_all=True, append_images=frames, duration=durations, loop=0)
    return file.getvalue()


def _captioned(panel: Panel, width: int) -> Image.Image:
    """Draw a panel as part of a GIF's frame, with its caption above it."""
    board = panel.draw()
    if board.width >= WIDE * board.height:
        width = width * 3 // 2
    board = board.resize((width, max(board.height * width // board.width, 1)), Image.Resampling.BOX)
    frame = Image.new("RGB", (board.width, board.height + _BAND), BACKGROUND)
    frame.paste(board, (0, _BAND))
    pen = ImageDraw.Draw(frame)
    pen.text((10, 6), panel.title, YELLOW, _font(15))
    pen.text((10, 25), panel.text, WHITE, _font(15))
    if panel.jumped:
        pen.rectangle((0, 0, frame.width - 1, frame.height - 1), outline=_JUMP, width=4)
        pen.text((frame.width - 12, 10), "JUMP", _JUMP, _font(22), anchor="ra")
    return frame


def _side_by_side(panels: list[Image.Image]) -> Image.Image:
    width, height = (side + _GAP for side in panels[0].size)
    columns = min(len(panels), max(1, (_WIDTH + 2 * _GAP) // width))
    rows = math.ceil(len(panels) / columns)
    whole = Image.new("RGB", (columns * width - _GAP, rows * height - _GAP), WHITE)
    for place, panel in enumerate(panels):
        row, column = divmod(place, columns)
        whole.paste(panel, (column * width, row * height))
    return whole
