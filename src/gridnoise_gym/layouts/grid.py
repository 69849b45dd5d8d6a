"""A parsed layout, which remembers where each of its cells stood in the file."""

import functools
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from gridnoise_gym.core.checks import LayoutError

WALL, EMPTY = "%", " "


@dataclass(frozen=True)
class Layout:
    """A board. Cells are numbered in reading order: `row * width + column`.

    Attributes:
        name: The file or shipped name, for messages.
        rows: The rows, without the spaces after them, so they may differ in length.
        first_line: The file's line that holds the first row, from 1.
        first_column: The file's column that holds the first column, from 1.
    """

    name: str
    rows: tuple[str, ...]
    first_line: int = 1
    first_column: int = 1

    @functools.cached_property
    def shape(self) -> tuple[int, int]:
        """The height and the width."""
        return len(self.rows), max(map(len, self.rows))

    @functools.cached_property
    def symbols(self) -> str:
        """The symbol of each cell."""
        width = self.shape[1]
        return "".join(row.ljust(width, EMPTY) for row in self.rows)

    @property
    def walls(self) -> npt.NDArray[np.uint8]:
        """1 for each cell that is a wall, else 0."""
        return np.array([symbol == WALL for symbol in self.symbols], np.uint8)

    def find(self, symbols: str) -> list[int]:
        """The cells that hold any of `symbols`."""
        return [cell for cell, symbol in enumerate(self.symbols) if symbol in symbols]

    def where(self, cell: int | None = None) -> str:
        """The file and, given a cell, its line and column."""
        if cell is None:
            return self.name
        row, column = divmod(cell, self.shape[1])
        return f"{self.name}, line {self.first_line + row}, column {self.first_column + column}"

    def error(self, problem: str, cell: int | None = None) -> LayoutError:
        """An error that says where the problem is."""
        return LayoutError(f"{self.where(cell)}: {problem}")

    def region(self, start: int) -> list[int]:
        """The cells that a mover can walk to from `start`, in order. They must be walled in."""
        height, width = self.shape
        symbols = self.symbols
        queue, seen = [start], {start}
        for cell in queue:
            row, column = divmod(cell, width)
            if not (0 < row < height - 1 and 0 < column < len(self.rows[row]) - 1):
                raise self.error(f"there is a gap to the outside. Close it with {WALL!r}.", cell)
            for neighbour in (cell - width, cell + width, cell + 1, cell - 1):
                if symbols[neighbour] != WALL and neighbour not in seen:
                    seen.add(neighbour)
                    queue.append(neighbour)
        return sorted(seen)
