"""Reading a layout, however it was saved."""

import os
import re
from pathlib import Path

from gridnoise_gym.core import checks
from gridnoise_gym.core.checks import LayoutError
from gridnoise_gym.core.files import decode_text
from gridnoise_gym.layouts.grid import EMPTY, Layout

MAX_BYTES = 2**20
MAX_SIDE = 256

LayoutSource = str | os.PathLike[str]

_FOLDER = Path(__file__).parent
_LINE_END = re.compile(r"\r*\n|\r")
# A tab is one empty cell, as in the thesis's files. Web pages turn spaces into no-break ones.
_SPACES = str.maketrans("\t\xa0", EMPTY * 2)


def shipped_layouts() -> dict[str, list[str]]:
    """The names of the shipped layouts of each game."""
    names: dict[str, list[str]] = {}
    for path in sorted(_FOLDER.glob("*/*.lay")):
        names.setdefault(path.parent.name, []).append(path.stem)
    return names


def load_layout(source: LayoutSource, game: str, symbols: str) -> Layout:
    """Read a shipped name, a path or a layout's text. Letters take the case of `symbols`."""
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
        raise LayoutError(
            f"layout {name[:300]!r} is neither a file nor a shipped name. "
            + checks.suggestion(name[:300], shipped)
        )
    return _parse(name, _read(name, path), symbols)


def portable_layout(source: str, folder: Path) -> str:
    """`source` in a form that needs no file: a path, from `folder`, becomes the file's text."""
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
    for cell, symbol in enumerate(layout.symbols):
        if symbol != EMPTY and symbol not in symbols:
            raise layout.error(
                f"unknown character {symbol!r}. Use a space or one of: {' '.join(symbols)}", cell
            )
    return layout
