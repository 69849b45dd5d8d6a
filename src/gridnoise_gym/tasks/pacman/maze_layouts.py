"""Users' layouts in place of generated boards."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.layouts import WALL, Layout, LayoutSource, load_layout
from gridnoise_gym.tasks.pacman import maze_rules
from gridnoise_gym.tasks.pacman.board import CAPSULE, FOOD, GHOSTS, SYMBOLS, find_movers
from gridnoise_gym.tasks.pacman.generator import MAX_SIDE, Maze


class Form(NamedTuple):
    """What all boards of one env share, under the names of the env's arguments."""

    size: tuple[int, int]
    food: int
    ghosts: int

    @classmethod
    def of(cls, layout: Layout) -> "Form":
        """Return the size of a Pacman layout, and its numbers of food items and ghosts."""
        return cls(layout.shape, len(layout.find(FOOD)), len(layout.find(GHOSTS)))


def read_layouts(sources: Sequence[LayoutSource], **stated: Any) -> list[Layout]:
    """Read a user's layouts, and check that all have one size and equal counts of things.

    `stated` holds the env's own `size`, `food` and `ghosts`, each None if it was not given.
    """
    if not isinstance(sources, list | tuple) or not sources:
        raise checks.LayoutError(
            f"layouts must be a list of at least one text or path, not {checks.shown(sources)}."
        )
    layouts: list[Layout] = []
    for number, source in enumerate(sources):
        try:
            layouts.append(layout := load_layout(source, "pacman", SYMBOLS))
            _check(layout, Form.of(layouts[0]), stated)
        except checks.LayoutError as error:
            raise checks.LayoutError(f"layouts[{number}]: {error}") from None
    return layouts


def _check(layout: Layout, first: Form, stated: dict[str, Any]) -> None:
    reached, form = set(layout.region(find_movers(layout)[0])), Form.of(layout)
    if not form.food:
        raise layout.error(f"there is no food. Add at least one {FOOD!r}.")
    if capsules := layout.find(CAPSULE):
        raise layout.error("a capsule needs a fixed board: use the argument layout.", capsules[0])
    if cut_off := set(np.flatnonzero(layout.walls == 0).tolist()) - reached:
        raise layout.error(
            f"Pacman cannot reach this cell. Join it, or make it {WALL!r}.", min(cut_off)
        )
    if max(layout.shape) > MAX_SIDE:
        raise layout.error(f"its size is {layout.shape}, and a side has at most {MAX_SIDE} cells.")
    for name, ours in form._asdict().items():
        if ours != (theirs := getattr(first, name)):
            raise layout.error(f"it has {name}={ours}, but layouts[0] has {name}={theirs}.")
        if stated[name] is not None and not np.array_equal(ours, stated[name]):
            raise layout.error(f"it has {name}={ours}, but the env has {name}={stated[name]}.")


def first_state(maze: Maze, layout: Layout, number: int, state: Array) -> Array:
    """Write the start of an episode on a checked layout into `state`, and return it."""
    is_open = (layout.walls == 0).reshape(layout.shape)
    state[maze.first_row :][: maze.height] = is_open @ (1 << np.arange(maze.width))
    state[maze.first_home : maze.first_exits] = find_movers(layout) + layout.find(FOOD)
    maze_rules.start_laid_out(maze, number, state)
    return state
