"""The base class of games that state only their things, their rule and their planes."""

import abc
import functools
import hashlib
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.layouts import WALL, Layout, LayoutSource
from gridnoise_gym.tasks import drawing
from gridnoise_gym.tasks.drawing import Pen
from gridnoise_gym.tasks.mazes import observations, places, turns
from gridnoise_gym.tasks.mazes.game_layouts import read_game_layouts
from gridnoise_gym.tasks.mazes.one_board import OneBoard
from gridnoise_gym.tasks.mazes.pool import pool_of
from gridnoise_gym.tasks.mazes.rules import (
    ABSENT,
    SITUATION,
    SLOTS,
    SPOT,
    GameRules,
    begin,
    count_state_fields,
    generate,
)
from gridnoise_gym.tasks.mazes.task import MazeTask, checked_size
from gridnoise_gym.tasks.mazes.things import (
    Counter,
    Kind,
    Thing,
    WallThing,
    check_distinct,
    check_parts,
)
from gridnoise_gym.tasks.mazes.turns import Turn

DEFAULT_SIZE = 9, 9
_MOST_ITEM_BITS = 31  # With more, no `max_states` allows an enumeration.


class MazeGame(MazeTask):
    """A game in which a player walks through generated mazes, among things that stay in place.

    A subclass hands its things and counters to `__init__`, with the `**maze` arguments that it was
    given, and defines `play`. The actions are 0 north, 1 south, 2 east and 3 west.

    Args:
        things: Up to 8 kinds of `Thing` or `WallThing`. Their order decides where they lie.
        counters: Up to 3 of `Counter`.
        planes: The names of the things, and then of the counters, that the player sees, in the
            order of their planes. By default he sees all.
        size: The rows and the columns, with the outer wall. Each is from 5 to 31, and 9 by default.
        boards: A range or a list of the numbers to draw from; by default any.
        layouts: Texts or paths, in place of generated boards. They set the size and the things,
            and a board's number is its position.

    Attributes:
        player_symbol: The player's character in a layout.
        instructions: What a person is told before playing.
        situations: The fields of `describe` by which a review sorts the regret, with their words.
        loss_notice: What a person is told when an episode ends by `lose`.
    """

    player_symbol = "P"
    instructions = "Walk through the maze, and score as much as you can."
    loss_notice = "The game is over."

    rules: GameRules
    _left_to_subclass = ("things", "counters", "planes")
    browser_screen = "gridnoise_gym.study.screens:MazeScreen"
    mark_cells, _has_tiles = staticmethod(observations.mark_cells), True

    def __init__(
        self,
        things: Sequence[Kind],
        counters: Sequence[Counter] = (),
        planes: Sequence[str] | None = None,
        *,
        size: Sequence[int] | None = None,
        boards: range | Sequence[int] | None = None,
        layouts: Sequence[LayoutSource] | None = None,
    ) -> None:
        check_parts(things, counters, self.player_symbol)
        self.things, self.counters = tuple(things), tuple(counters)
        self.planes = self._checked_planes(planes)
        outcomes = turns.tabulate(self.play, [thing.name for thing in things], counters)
        self.can_be_taken = turns.kinds_taken(outcomes)
        self.is_deadly = turns.deadly_kinds(outcomes)
        if layouts is None:
            parsed, shape = [], checked_size(DEFAULT_SIZE if size is None else size)
            self.check_counts({t.name: t.count for t in things if isinstance(t, Thing)})
            slots = places.generated_slots(things, shape)
        else:
            parsed = read_game_layouts(self, layouts, size)
            shape, slots = parsed[0].shape, places.laid_out_slots(things, parsed)
        super().__init__(shape, boards, parsed)
        rules = self._build_rules(outcomes, slots)
        self.centred_highs = observations.centred_highs(rules)
        self._use_rules(rules, parsed)

    @abc.abstractmethod
    def play(self, turn: Turn) -> None:
        """Say what follows from a step, after the player has walked, jumped or been blocked.

        It must depend on nothing but `turn` and the game's arguments. It is asked about every case
        when the env is made, also about some that no episode can reach.
        """

    def check_counts(self, counts: Mapping[str, int]) -> None:
        """Raise a `GridnoiseError` if the game makes no sense with these counts of each `Thing`."""

    @staticmethod
    def paint_player(pen: Pen, dx: int, dy: int) -> None:
        """Draw the player, who looks in the direction `(dx, dy)`."""
        drawing.paint_walker(pen, dx, dy)

    def _checked_planes(self, planes: Sequence[str] | None) -> tuple[str, ...]:
        names = [each.name for each in (*self.things, *self.counters)]
        if planes is None:
            return tuple(names)
        if not isinstance(planes, list | tuple):
            raise checks.GridnoiseError(
                f"planes must be a list of names, not {checks.shown(planes)}."
            )
        check_distinct("plane", [checks.choice("A plane", name, names) for name in planes])
        is_counter = [names.index(name) >= len(self.things) for name in planes]
        if is_counter != sorted(is_counter):
            raise checks.GridnoiseError("planes must name the things before the counters.")
        return tuple(planes)

    @property
    def state_size(self) -> int:  # type: ignore[override]
        """The number of integers in a state."""
        return count_state_fields(self.rules)

    @property
    def shown_counters(self) -> list[Counter]:
        """The counters that the player sees, in the order of their planes."""
        by_name = {counter.name: counter for counter in self.counters}
        return [by_name[name] for name in self.planes if name in by_name]

    def _build_rules(self, outcomes: Array, slots: Array) -> GameRules:
        """Return the game's compiled rules, given its rule's table and its things' slots."""
        names, shown = [thing.name for thing in self.things], self.shown_counters
        for plane, name in enumerate(self.planes, 1):
            if name in names:
                slots["plane"][slots["kind"] == names.index(name)] = plane
        items = np.flatnonzero(self.can_be_taken[slots["kind"]])
        slots["bit"][items[:_MOST_ITEM_BITS]] = 1 << np.arange(len(items[:_MOST_ITEM_BITS]))
        columns = [self.counters.index(counter) for counter in shown]
        (height, width), first_row = self.board_shape, SLOTS + len(slots)
        first_floor = first_row + height if slots["least_walls"].any() else first_row
        return GameRules(
            outcomes=outcomes,
            n_kinds=len(names),
            first_values=turns.number_of(self.counters, [each.start for each in self.counters]),
            slots=slots[np.argsort(slots["plane"] == 0, kind="stable")],
            n_shown=int(np.count_nonzero(slots["plane"])),
            n_item_bits=len(items),
            counters_plane=1 + len(self.planes) - len(shown),
            shown_values=np.ascontiguousarray(turns.all_values(self.counters)[:, columns]),
            shown_highs=np.array([counter.most for counter in shown], np.float32),
            height=height,
            width=width,
            first_row=first_row,
            first_floor=first_floor,
            first_byte=first_floor + height,
            **pool_of(self.own_boards),
            pose_spots=np.empty(0, np.int64),
        )

    def _rules_on(self, layouts: list[Layout]) -> GameRules:
        return self._build_rules(self.rules.outcomes, places.laid_out_slots(self.things, layouts))

    def _generate(self, board: int, state: Array) -> None:
        generate(self.rules, board, state)

    def _lay_out(self, layout: Layout, board: int, state: Array) -> None:
        def spots_of(symbol: str) -> Array:
            rows, columns = np.divmod(np.array(layout.find(symbol), np.int64), layout.shape[1])
            return np.asarray(32 * rows + columns)

        (state[SPOT],) = spots_of(self.player_symbol)
        for kind, thing in enumerate(self.things):
            spots, slots = spots_of(thing.symbol), np.flatnonzero(self.rules.slots["kind"] == kind)
            state[SLOTS + slots[: len(spots)]] = spots
        begin(self.rules, board, state)

    def write_symbols(self, symbols: Array, state: Array) -> None:
        spots = state[SLOTS : self.rules.first_row]
        for spot, kind in zip(spots.tolist(), self.rules.slots["kind"].tolist(), strict=True):
            if spot != ABSENT:
                symbols[observations.cell_at(self.rules, spot)] = self.things[kind].symbol
        symbols[observations.cell_at(self.rules, state[SPOT])] = self.player_symbol

    def counters_in(self, states: Array) -> dict[str, Any]:
        """Return each counter's value by its name, in one state or in each row of `states`."""
        numbers = states[..., SITUATION] >> len(self.things)
        shape = [counter.most + 1 for counter in self.counters]
        values = np.unravel_index(numbers, shape) if shape else ()
        return {each.name: value for each, value in zip(self.counters, values, strict=True)}

    @property
    def wall_symbols(self) -> str:
        return WALL + "".join(each.symbol for each in self.things if isinstance(each, WallThing))

    def fixed(self, board: int) -> OneBoard:
        return _one_board(self, int(board), self.given_max_states)

    def fixed_states(self, states: Array) -> Array:
        return states

    def states_on(self, board: int, fixed_states: Array) -> Array:
        return fixed_states

    def game_on(self, board: int) -> str:
        return f"{self._digest}\n{self.layout(board)}"

    @functools.cached_property
    def _digest(self) -> str:
        """A hash of all that decides the game on a layout, and the form of its states."""
        rules = self.rules
        symbols = self.player_symbol, *(thing.symbol for thing in self.things)
        parts = symbols, rules.outcomes.tobytes(), rules.first_values, rules.slots["kind"].tobytes()
        return hashlib.sha256(repr(parts).encode()).hexdigest()

    def make_space(self, obs_type: str) -> spaces.Space[Any]:
        return observations.make_space(self.rules, obs_type)

    def player_cell(self, state: Array) -> tuple[int, int]:
        return divmod(int(state[SPOT]), 32)


@functools.lru_cache(maxsize=32)
def _one_board(game: MazeGame, board: int, max_states: int | None) -> OneBoard:
    task = OneBoard(game, board)
    if max_states is not None:
        task.max_states = max_states
    return task
