"""Reading a layout, however it was saved."""

import functools
import os
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import numpy.typing as npt

from gridnoise_gym.core import checks
from gridnoise_gym.core.checks import LayoutError
from gridnoise_gym.core.files import decode_text

WALL, EMPTY = "%", " "


@dataclass(frozen=True)
class Layout:
    """A parsed board, which remembers where each of its cells stood in the file.

    Cells are numbered in reading order: `row * width + column`.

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
        """The board's height and width, in cells."""
        return len(self.rows), max(map(len, self.rows))

    @functools.cached_property
    def symbols(self) -> str:
        """The symbols of all cells as one string, in reading order."""
        width = self.shape[1]
        return "".join(row.ljust(width, EMPTY) for row in self.rows)

    @property
    def walls(self) -> npt.NDArray[np.uint8]:
        """A flat array with 1 for each cell that is a wall, and 0 for any other."""
        return np.array(np.frombuffer(self.symbols.encode("utf-32-le"), "<U1") == WALL, np.uint8)

    def find(self, symbols: str) -> list[int]:
        """Return the numbers of the cells that hold any of `symbols`."""
        return [found.start() for found in re.finditer(f"[{re.escape(symbols)}]", self.symbols)]

    def where(self, cell: int | None = None) -> str:
        """Name the layout's file for a message, with the line and column of `cell` if given."""
        if cell is None:
            return self.name
        row, column = divmod(cell, self.shape[1])
        return f"{self.name}, line {self.first_line + row}, column {self.first_column + column}"

    def error(self, problem: str, cell: int | None = None) -> LayoutError:
        """Build a `LayoutError` whose message gives the problem and its place in the file."""
        return LayoutError(f"{self.where(cell)}: {problem}")

    def find_one(self, symbol: str, name: str) -> int:
        """Return the cell of the one `symbol`, or raise an error that calls it `name`."""
        cells = self.find(symbol)
        if len(cells) != 1:
            raise self.error(
                f"there must be exactly one {name} ({symbol!r}), but there are {len(cells)}.",
                cells[1] if cells else None,
            )
        return cells[0]

    def region(self, start: int) -> list[int]:
        """Return the sorted cells that can be reached by walking from `start`.

        Raise if walls do not enclose them.
        """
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


MAX_BYTES = 2**20
MAX_SIDE = 256

LayoutSource = str | os.PathLike[str]

_FOLDER = Path(__file__).parent
_LINE_END = re.compile(r"\r*\n|\r")
# A tab is one empty cell, as in the thesis's files. Web pages turn spaces into no-break ones.
_SPACES = str.maketrans("\t\xa0", EMPTY * 2)


def shipped_layouts() -> dict[str, list[str]]:
    """Return the names of the layouts that come with the package, by game."""
    names: dict[str, list[str]] = {}
    for path in sorted(_FOLDER.glob("*/*.lay")):
        names.setdefault(path.parent.name, []).append(path.stem)
    return names


def load_layout(source: LayoutSource, game: str, symbols: str) -> Layout:
    """Parse a layout that is given as a shipped name, a path or its own text.

    Letters may be in either case, and are changed to the case that they have in `symbols`.
    """
    if not isinstance(source, str | os.PathLike):
        raise LayoutError(
            f"layout must be a shipped name, a path or a layout's text, not {checks.shown(source)}."
        )
    if isinstance(source, str) and _LINE_END.search(source):
        _check_size("layout text", len(source))
        return _parse("layout text", source, symbols)
    shipped = shipped_layouts().get(game, [])
    name = os.fsdecode(source)
    path = Path(os.path.expanduser(name))
    if isinstance(source, str) and source in shipped:
        return _parse(name, (_FOLDER / game / f"{source}.lay").read_text("utf-8"), symbols)
    if not os.path.isfile(path):
        if not shipped:
            raise LayoutError(f"layout {name[:300]!r} is neither a file nor a text with line ends.")
        raise LayoutError(
            f"layout {name[:300]!r} is neither a file nor a shipped name. "
            + checks.suggestion(name[:300], shipped)
        )
    return _parse(name, _read(name, path), symbols)


def portable_layout(source: str, folder: Path) -> str:
    """Replace the path of a layout file by the file's text, so that the file is no longer needed.

    A relative path starts from `folder`. Any other `source` is returned as it is.
    """
    is_shipped = any(source in names for names in shipped_layouts().values())
    path = folder / os.path.expanduser(source)
    if is_shipped or _LINE_END.search(source) or not os.path.isfile(path):
        return source
    return _read(source, path).rstrip("\r\n") + "\n"


def _check_size(name: str, size: int) -> None:
    if size > MAX_BYTES:
        raise LayoutError(f"{name}: a layout can be 1 MB at most.")


def _read(name: str, path: Path) -> str:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise LayoutError(f"{name}: cannot read the layout: {error.strerror}.") from None
    _check_size(name, len(data))
    return decode_text(data)


def _parse(name: str, text: str, symbols: str) -> Layout:
    either_case = {ord(symbol.swapcase()): symbol for symbol in symbols}
    text = text.removeprefix("\ufeff").translate(_SPACES).translate(either_case)
    lines = [line.rstrip(EMPTY) for line in _LINE_END.split(text)]
    used = [number for number, line in enumerate(lines) if line]
    if not used:
        raise LayoutError(f"{name}: the layout is empty.")
    indent = min(len(lines[number]) - len(lines[number].lstrip(EMPTY)) for number in used)
    rows = tuple(line[indent:] for line in lines[used[0] : used[-1] + 1])
    layout = Layout(name, rows, first_line=used[0] + 1, first_column=indent + 1)

    height, width = layout.shape
    if max(height, width) > MAX_SIDE:
        raise layout.error(
            f"the board is {width} wide and {height} high; {MAX_SIDE} x {MAX_SIDE} is the limit."
        )
    if unknown := re.search(f"[^{re.escape(EMPTY + symbols)}]", layout.symbols):
        raise layout.error(
            f"unknown character {unknown[0]!r}. Use a space or one of: {' '.join(symbols)}",
            unknown.start(),
        )
    return layout
