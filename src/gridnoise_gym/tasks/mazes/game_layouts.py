"""Reading and checking the layouts of a `MazeGame`."""

import functools
import warnings
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from gridnoise_gym.core import checks
from gridnoise_gym.layouts import WALL, Layout, LayoutSource
from gridnoise_gym.tasks.base import argument_names
from gridnoise_gym.tasks.mazes.layouts import LayoutFormat, check_connected, read_layouts
from gridnoise_gym.tasks.mazes.things import Thing

if TYPE_CHECKING:
    from gridnoise_gym.tasks.mazes.game import MazeGame


def read_game_layouts(
    game: "MazeGame", sources: Sequence[LayoutSource], size: object
) -> list[Layout]:
    """Read the user's layouts for a game, and check them against the arguments that it was given.

    The layouts set the count of a thing if an argument of that name exists and was left out.
    """
    given, arguments = game.given_arguments(), argument_names(type(game))
    stated, counted = {"size": size}, {}
    for thing in game.things:
        if isinstance(thing, Thing):
            counted[thing.name] = thing.symbol
            if thing.name in given or thing.name not in arguments:
                stated[thing.name] = thing.count
        elif thing.name in given:
            raise checks.GridnoiseError(
                f"{thing.name} has no effect with layouts, which show where it lies."
            )
    symbols = WALL + game.player_symbol + "".join(thing.symbol for thing in game.things)
    form = LayoutFormat("", symbols, counted, functools.partial(_check, game))
    return read_layouts(sources, form, stated)


def _check(game: "MazeGame", layout: Layout) -> None:
    """Raise if a layout cannot be played, and warn if a thing lies behind deadly ones."""
    start = layout.find_one(game.player_symbol, "player")
    on_floor = [thing for thing in game.things if isinstance(thing, Thing)]
    try:
        game.check_counts({thing.name: len(layout.find(thing.symbol)) for thing in on_floor})
    except checks.GridnoiseError as error:
        raise layout.error(str(error)) from None
    check_connected(layout, "the player", start, game.wall_symbols)

    to_walls = {ord(game.things[kind].symbol): WALL for kind in game.is_deadly.nonzero()[0]}
    safe = replace(layout, rows=tuple(row.translate(to_walls) for row in layout.rows))
    reached = set(safe.region(start))
    for thing in on_floor:
        if cut_off := set(safe.find(thing.symbol)) - reached:
            where = layout.where(min(cut_off))
            warnings.warn(
                f"{where}: the player cannot walk to this {thing.name} without losing.",
                checks.LayoutWarning,
                stacklevel=2,
            )
