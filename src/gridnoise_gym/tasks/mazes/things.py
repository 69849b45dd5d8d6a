"""What a maze game is made of: the things on its board, and the counters of its player."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from gridnoise_gym.core import checks
from gridnoise_gym.layouts import WALL
from gridnoise_gym.tasks.drawing import Colour, Pen

MAX_KINDS, MAX_WALL_KINDS, MAX_COUNTERS = 8, 2, 3
MAX_COUNTER_VALUE = 255  # A plane holds bytes.


@dataclass(frozen=True)
class _Kind:
    name: str
    symbol: str
    look: Colour | Callable[[Pen], None]

    def __post_init__(self) -> None:
        _check_name(self.name)
        check_symbol(f"The symbol of {self.name}", self.symbol)
        if not callable(self.look):
            parts = checks.numbers_within(f"The colour of {self.name}", self.look, 0, 255, 3)
            vars(self)["look"] = tuple(map(round, parts))


@dataclass(frozen=True)
class Thing(_Kind):
    """A kind of thing that lies on the floor, and never moves.

    Args:
        name: Its name in the rules and the planes. If the game has an argument of that name, the
            argument must be the count.
        symbol: Its character in a layout.
        look: A colour `(red, green, blue)` for a dot, or a function that draws it with a `Pen`.
        count: How many of it each board has.
    """

    count: int = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["count"] = checks.integer(self.name, self.count, 0)


@dataclass(frozen=True)
class WallThing(_Kind):
    """A kind of thing that takes the place of some walls. The player can walk onto it, but a jump
    never lands there, and no other cell is cut off by it.

    Args:
        name: As for `Thing`, like `symbol`. An argument of that name must be the share.
        look: A colour that fills its cell, or a function that draws it with a `Pen`.
        share: The share of a generated board's inner walls that it replaces, rounded down.
    """

    share: float

    def __post_init__(self) -> None:
        super().__post_init__()
        vars(self)["share"] = checks.number(self.name, self.share, 0, 1)


@dataclass(frozen=True)
class Counter:
    """A whole number that the player carries, such as the moves that are left.

    Args:
        name: Its name in the rules and the planes.
        start: Its value at the start of an episode.
        most: Its highest value, up to 255. After each turn it is clipped to between 0 and this.
        look: A function `(pen, value)` that draws it on top of the player. By default its number
            stands in the upper wall.
    """

    name: str
    start: int
    most: int
    look: Callable[[Pen, int], None] | None = None

    def __post_init__(self) -> None:
        _check_name(self.name)
        most = checks.integer(f"The highest value of {self.name}", self.most, 1, MAX_COUNTER_VALUE)
        start = checks.integer(f"The start of {self.name}", self.start, 0, most)
        vars(self).update(most=most, start=start)
        if not (self.look is None or callable(self.look)):
            raise checks.GridnoiseError(
                f"The look of {self.name} must be a function, not {checks.shown(self.look)}."
            )


Kind = Thing | WallThing


def _check_name(name: object) -> None:
    if not (isinstance(name, str) and name.isidentifier()):
        raise checks.GridnoiseError(
            f"A thing or a counter needs a name such as 'gems', not {checks.shown(name)}."
        )


def check_symbol(owner: str, symbol: object) -> None:
    """Raise unless `symbol` can stand for something in a layout. `owner` begins the message."""
    is_visible = isinstance(symbol, str) and len(symbol) == 1 and "!" <= symbol <= "~"
    if not is_visible or symbol == WALL:
        raise checks.GridnoiseError(
            f"{owner} must be one ASCII character, and neither a space nor {WALL!r}; "
            f"not {checks.shown(symbol)}."
        )


def check_parts(things: Sequence[Kind], counters: Sequence[Counter], player_symbol: str) -> None:
    """Raise unless a game's things and counters go together, and are not too many."""
    for name, parts, kind, wanted, most in (
        ("things", things, Kind, "Thing or WallThing", MAX_KINDS),
        ("counters", counters, Counter, "Counter", MAX_COUNTERS),
    ):
        is_list = isinstance(parts, list | tuple) and all(isinstance(p, kind) for p in parts)
        if not is_list or len(parts) > most:
            raise checks.GridnoiseError(
                f"{name} must be a list of up to {most} of {wanted}, not {checks.shown(parts)}."
            )
    shares = [thing.share for thing in things if isinstance(thing, WallThing)]
    if len(shares) > MAX_WALL_KINDS or sum(shares) > 1:
        raise checks.GridnoiseError(
            f"Up to {MAX_WALL_KINDS} kinds of thing can replace walls, with shares that sum to at "
            f"most 1. This game has the shares {shares}."
        )
    check_symbol("player_symbol", player_symbol)
    if taken := {"row", "column"} & {counter.name for counter in counters}:
        raise checks.GridnoiseError(
            f"A counter cannot be called {min(taken)!r}, which names the player's position."
        )
    check_distinct("name", [each.name for each in (*things, *counters)])
    # A layout may have its letters in either case.
    check_distinct("symbol", list((player_symbol + "".join(t.symbol for t in things)).upper()))


def check_distinct(what: str, words: Sequence[str]) -> None:
    """Raise if a game uses one of `words` twice. `what` says what kind of word they are."""
    for word in words:
        if words.count(word) > 1:
            raise checks.GridnoiseError(f"The game has the {what} {word!r} twice.")
