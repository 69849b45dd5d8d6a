"""A `MazeGame` on one of its boards, which can be enumerated and drawn."""

from typing import TYPE_CHECKING

import numpy as np

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.noise import Noise
from gridnoise_gym.tasks import drawing
from gridnoise_gym.tasks.drawing import Canvas, Colour, Pen
from gridnoise_gym.tasks.factored import jump_probability, jumps_evenly
from gridnoise_gym.tasks.grid import DIRECTIONS, DX, DY, EAST, GridTask, walking_distances
from gridnoise_gym.tasks.mazes.observations import (
    FIRST_COUNTER_CELL,
    cell_at,
    centred_highs,
    vector_size,
)
from gridnoise_gym.tasks.mazes.pool import pool_of
from gridnoise_gym.tasks.mazes.rules import ABSENT, FACING, SLOTS, SPOT, GameRules
from gridnoise_gym.tasks.mazes.sweeps import MOST_STATES, ReachableSteps
from gridnoise_gym.tasks.mazes.things import Thing, WallThing
from gridnoise_gym.tasks.mazes.walls import open_cells

if TYPE_CHECKING:
    from gridnoise_gym.tasks.mazes.game import MazeGame


class OneBoard(GridTask):
    """A maze game that always plays one board. Its states have the same form as the game's.

    The digits of a state's index are, from the lowest: the player's cell, counted in reading order
    among those that are not walls; a bit for each thing that can be taken, by its slot; and
    the number of the counters' values. Two last values of those digits stand for a win and a loss.
    """

    rules: GameRules
    n_items: int
    action_names = DIRECTIONS

    def __init__(self, game: "MazeGame", board: int) -> None:
        self._game, start, rules = game, game.start_on(board), game.rules
        is_open = open_cells(rules, start)
        super().__init__(~is_open, vector_size(rules), [*centred_highs(rules), 1])
        rows, columns = is_open.nonzero()
        pool = pool_of(range(board, board + 1))
        pool["starts"] = start[None]
        self.rules = rules._replace(**pool, pose_spots=32 * rows + columns)
        self.state_size, self.action_space = game.state_size, game.action_space
        self.n_poses, self.n_items = len(rows), (len(rules.shown_values) << rules.n_item_bits) + 2
        self.situations = game.situations

    def has_factored_steps(self, noise: Noise, masked: bool) -> bool:
        if jump_probability(noise):  # Jumps reach most states, so the usual limit holds.
            return jumps_evenly(noise) and self.is_enumerable
        return self.n_items * self.n_poses <= (self.given_max_states or MOST_STATES)

    def factored_steps(self, noise: Noise, masked: bool) -> ReachableSteps:
        return ReachableSteps(self.rules, self.n_items, noise, masked)

    def player_cell(self, state: Array) -> tuple[int, int]:
        return divmod(int(state[SPOT]), 32)

    def describe(self, states: Array) -> dict[str, Array]:
        game, start = self._game, self.rules.starts[0]
        player = cell_at(self.rules, states[:, SPOT])
        fields, counters = self.places_of(player), game.counters_in(states)
        for counter in game.counters:
            fields[counter.name] = counters[counter.name].astype(bool if counter.most == 1 else int)
        unsafe = self.walls.copy()
        for kind in np.flatnonzero(game.is_deadly).tolist():
            unsafe.ravel()[self._cells_of(kind, start)] = True
        for kind, thing in enumerate(game.things):
            slots = SLOTS + np.flatnonzero(self.rules.slots["kind"] == kind)
            is_there = states[:, slots] != ABSENT
            if game.can_be_taken[kind]:
                fields.setdefault(f"{thing.name}_left", is_there.sum(axis=1))
            blocked = self.walls if game.is_deadly[kind] else unsafe
            steps = walking_distances(blocked, player[:, None], cell_at(self.rules, start[slots]))
            nearest = steps.min(axis=1, initial=np.inf, where=is_there)
            fields.setdefault(f"{thing.name}_distance", nearest)
        return fields

    def _cells_of(self, kind: int, state: Array) -> Array:
        """Return the cells that hold a thing of one kind in a state."""
        spots = state[SLOTS : self.rules.first_row][self.rules.slots["kind"] == kind]
        return np.asarray(cell_at(self.rules, spots[spots != ABSENT]))

    def write(self, symbols: Array, state: Array) -> None:
        self._game.write_symbols(symbols, state)

    def text(self, state: Array) -> str:
        counters = self._game.counters_in(state)
        line = ", ".join(f"{name} {value}" for name, value in counters.items())
        return super().text(state) + (f"{line}\n" if line else "")

    def draw(self, canvas: Canvas, state: Array, for_people: bool) -> None:
        game, player = self._game, cell_at(self.rules, state[SPOT])
        shown = [(k, thing) for k, thing in enumerate(game.things) if thing.name in game.planes]
        for kind, thing in shown:
            if callable(thing.look):
                canvas.stamp(self._cells_of(kind, state), thing.look)
            elif isinstance(thing, WallThing):
                canvas.stamp(self._cells_of(kind, state), _paint_patch, thing.look)
        facing = int(state[FACING]) if for_people else EAST
        canvas.stamp(player, game.paint_player, DX[facing], DY[facing])
        for kind, thing in shown:  # The player would hide a dot.
            if isinstance(thing, Thing) and not callable(thing.look):
                canvas.stamp(self._cells_of(kind, state), drawing.paint_dot, 0.2, thing.look)
        values = game.counters_in(state)
        for cell, counter in enumerate(game.shown_counters, FIRST_COUNTER_CELL):
            if counter.look:
                canvas.stamp(player, counter.look, values[counter.name])
            else:
                caption = counter.name.replace("_", " ") if for_people else ""
                canvas.stamp(cell, _paint_number, values[counter.name], caption)


def _paint_patch(pen: Pen, colour: Colour) -> None:
    pen.box(0.04, 0.04, 0.96, 0.96, colour, radius=0.16)


def _paint_number(pen: Pen, value: int, caption: str) -> None:
    """Draw a counter's value on a plate, with a caption beneath it if one is given."""
    pen.box(0, 0.02, 1, 0.98, drawing.WALL_EDGE, radius=0.16)
    pen.box(0.05, 0.07, 0.95, 0.93, drawing.BACKGROUND, radius=0.12)
    height = min(0.56 if caption else 0.8, 1.5 / len(str(value)))
    pen.text(0.5, 0.38 if caption else 0.5, str(value), height, drawing.WHITE)
    if caption:
        pen.text(0.5, 0.76, caption, min(0.2, 1.8 / len(caption)), drawing.CREAM)
