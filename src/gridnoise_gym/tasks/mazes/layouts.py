"""Users' layouts in place of generated boards."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.layouts import WALL, Layout, LayoutSource, load_layout
from gridnoise_gym.tasks.mazes.walls import MAX_SIDE


class LayoutFormat(NamedTuple):
    """How one game's layouts are read.

    Attributes:
        folder: The game whose shipped layouts can be named.
        symbols: All symbols that a layout may hold, apart from the space.
        counted: The symbols of each kind of thing of which all layouts must have equally many, by
            the name of the argument that sets its count.
        check: Raises if a layout breaks a rule of the game's own.
    """

    folder: str
    symbols: str
    counted: Mapping[str, str]
    check: Callable[[Layout], None]


def read_layouts(
    sources: Sequence[LayoutSource], form: LayoutFormat, stated: Mapping[str, object]
) -> list[Layout]:
    """Read a user's layouts, and check that all have one size and equal counts of things.

    `stated` holds the env's own `size` and counts, each None or missing if it was not given.
    """
    if not isinstance(sources, list | tuple) or not sources:
        raise checks.LayoutError(
            f"layouts must be a list of at least one text or path, not {checks.shown(sources)}."
        )
    layouts: list[Layout] = []
    for number, source in enumerate(sources):
        try:
            layouts.append(layout := load_layout(source, form.folder, form.symbols))
            form.check(layout)
            _check_form(layout, layouts[0], form, stated)
        except checks.LayoutError as error:
            raise checks.LayoutError(f"layouts[{number}]: {error}") from None
    return layouts


def _check_form(
    layout: Layout, first: Layout, form: LayoutFormat, stated: Mapping[str, object]
) -> None:
    if max(layout.shape) > MAX_SIDE:
        raise layout.error(f"its size is {layout.shape}, and a side has at most {MAX_SIDE} cells.")
    for name in ("size", *form.counted):
        if name == "size":
            cells, ours, theirs = [], layout.shape, first.shape
        else:
            cells = layout.find(form.counted[name])
            ours, theirs = len(cells), len(first.find(form.counted[name]))  # type: ignore[assignment]
        for owner, wanted in (("layouts[0]", theirs), ("the env", stated.get(name))):
            if wanted is not None and not np.array_equal(ours, wanted):  # type: ignore[arg-type]
                is_surplus = isinstance(wanted, int) and 0 <= wanted < len(cells)
                raise layout.error(
                    f"it has {name}={ours}, but {owner} has {name}={wanted}.",
                    cells[wanted] if is_surplus else None,  # type: ignore[call-overload]
                )


def check_connected(layout: Layout, player: str, start: int, optional: str = "") -> None:
    """Raise unless the `player` can walk from the cell `start` to each cell that is not a wall.

    Cells with one of the `optional` symbols need not be reached, but must be walled in too.
    """
    cut_off = set(np.flatnonzero(layout.walls == 0).tolist()) - set(layout.region(start))
    for cell in sorted(cut_off):
        if layout.symbols[cell] not in optional:
            raise layout.error(
                f"{player} cannot reach this cell. Join it, or make it {WALL!r}.", cell
            )
    while cut_off:
        cut_off -= set(layout.region(min(cut_off)))
