"""Building many `"rgb"` observations at once, by copying tiles that are drawn only once.

A task marks each cell that differs from the background with a code, which decides its picture.
The first frame with a new code is drawn in Python, and its tiles are kept. So the drawing code
alone says what things look like.
"""

from collections.abc import Callable

import numpy as np

from gridnoise_gym.kernels.jit import Array, inline, kernel
from gridnoise_gym.kernels.memory import copy_bytes
from gridnoise_gym.tasks.drawing import OBSERVED_TILE as TILE

_LINE = 3 * TILE  # bytes


class Tiles:
    """A cache of the tiles that one task has shown so far, by their codes."""

    def __init__(self, background: Array) -> None:
        self._background = background
        self._columns = background.shape[1] // TILE
        self.n_cells = len(background) // TILE * self._columns
        self._known = np.zeros(0, np.int64), np.zeros((0, TILE, TILE, 3), np.uint8)

    def compose(self, codes: Array, out: Array, draw: Callable[[int], Array]) -> None:
        """Build RGB frames in `out` from the cached tile of each of `codes[frame, cell]`.

        For a frame with a new code, `draw(frame)` draws it the slow way, and its tiles are cached.
        """
        known, done = self._known, 0  # another thread may replace `_known` at any time
        while (done := _compose(self._background, *known, codes, out, done)) < len(codes):
            new, cells = np.unique(codes[done], return_index=True)
            is_new = (new != 0) & ~np.isin(new, known[0])
            rows, columns = divmod(cells[is_new], self._columns)
            tiles = draw(done).reshape(-1, TILE, self._columns, TILE, 3)[rows, :, columns]
            places = np.searchsorted(known[0], new[is_new])
            known = np.insert(known[0], places, new[is_new]), np.insert(known[1], places, tiles, 0)
            self._known = known


@kernel
def _compose(
    background: Array, known: Array, tiles: Array, codes: Array, out: Array, first: int
) -> int:
    """Copy the background and the known tiles into the frames of `out`, from `first` on.

    Return the first frame that has an unknown code, or the number of frames if none has.
    """
    size, columns = background.size, background.shape[1] // TILE
    for frame in range(first, len(codes)):
        copy_bytes(out, frame * size, background, 0, size)
        for cell in range(codes.shape[1]):
            code = codes[frame, cell]
            if code == 0:
                continue
            tile = _place_of(code, known)
            if tile < 0:
                return frame
            corner = frame * size + (cell // columns * TILE * columns + cell % columns) * _LINE
            for y in range(TILE):
                copy_bytes(
                    out, corner + y * columns * _LINE, tiles, (tile * TILE + y) * _LINE, _LINE
                )
    return len(codes)


@inline
def _place_of(code: int, known: Array) -> int:
    """Find the position of `code` in the sorted array `known`. Return -1 if it is not there."""
    place, left = 0, len(known)
    if left == 0:
        return -1
    while left > 1:
        half = left // 2
        place += half * int(known[place + half] <= code)
        left -= half
    return place if known[place] == code else -1
