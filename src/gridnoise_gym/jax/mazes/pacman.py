"""Pacman's rules and planes, for boards without capsules."""

from typing import TypeGuard

import jax
import jax.numpy as jnp
import numpy as np

from gridnoise_gym.jax import draws
from gridnoise_gym.jax.mazes import rows
from gridnoise_gym.jax.mazes.game import Game, MazeState, Unpack
from gridnoise_gym.jax.mazes.levels import Kind, LevelFormat
from gridnoise_gym.kernels.interface import LOST, PLAYING, WON
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.tasks import Task, bits
from gridnoise_gym.tasks.grid import DX, DY
from gridnoise_gym.tasks.mazes.task import MazeTask
from gridnoise_gym.tasks.pacman import board as fields, rules
from gridnoise_gym.tasks.pacman.centred import GHOSTS
from gridnoise_gym.tasks.pacman.generator import Maze
from gridnoise_gym.tasks.pacman.mazes import Mazes

_GHOST_SYMBOLS = ("G1", "2", "3", "4")  # in the order in which ghosts move


def is_pacman(task: Task) -> TypeGuard[Mazes]:
    """Return whether a task is Pacman on generated boards, and has no rules of a user's own."""
    return isinstance(task, Mazes) and type(task.rules) is Maze


class Pacman(Game):
    """Pacman on the boards of the Gymnasium env's `task`."""

    def __init__(self, task: Mazes) -> None:
        food = Kind("food", (fields.FOOD,), task.rules.n_food)
        ghosts = Kind("ghosts", _GHOST_SYMBOLS, len(task.rules.homes) - 1, moves=True)
        self.format = LevelFormat(task.board_shape, fields.PACMAN, (food, ghosts))
        self.identity = self._bias = task.bias
        self.shown = [0]

    def arrive(self, state: MazeState) -> tuple[MazeState, jax.Array]:
        pacman, ghosts = state.movers[0], state.movers[1:]
        food = state.things & ~rows.only(pacman, len(state.walls))
        has_won = ~food.any()
        has_lost = ~has_won & (ghosts == pacman).any()
        reward = rules.STEP_REWARD + rules.FOOD_REWARD * rows.has(state.things[0], pacman)
        reward += rules.WIN_REWARD * has_won + rules.DEATH_REWARD * has_lost
        status = jnp.where(has_won, WON, jnp.where(has_lost, LOST, PLAYING))
        return state.replace(things=food, status=status), reward

    def react(self, state: MazeState, drawn: jax.Array) -> tuple[MazeState, jax.Array]:
        pacman, *ghosts = state.movers
        was_playing = is_playing = state.status == PLAYING
        for k, ghost in enumerate(ghosts):
            ghosts[k] = jnp.where(is_playing, self._move_ghost(state, ghost, drawn[k]), ghost)
            is_playing &= ghosts[k] != pacman
        is_caught = was_playing & ~is_playing
        status = jnp.where(is_caught, LOST, state.status)
        after = state.replace(movers=jnp.stack([pacman, *ghosts]), status=status)
        return after, rules.DEATH_REWARD * is_caught

    def _move_ghost(self, state: MazeState, ghost: jax.Array, drawn: jax.Array) -> jax.Array:
        """Draw the spot to which the ghost on the spot `ghost` moves."""
        exits, pacman = rows.exits(state.walls, ghost), state.movers[0]
        if self._bias:
            down, right = (pacman >> 5) - (ghost >> 5), (pacman & 31) - (ghost & 31)
            nearer = exits & sum((DY[a] * down + DX[a] * right > 0) << a for a in range(4))
            exits = jnp.where(draws.happens(self._bias, drawn) & (nearer > 0), nearer, exits)
        return rows.walk(ghost, rows.any_exit(exits, drawn), exits)

    def targets(self, state: MazeState, is_anywhere: jax.Array, drawn: jax.Array) -> jax.Array:
        # In a legal pose all movers stand on the chessboard colour of their start, or none does.
        homes = jnp.vstack([state.level.player, state.level.things["ghosts"]])
        floor = ~state.walls
        same = floor & rows.of_colour(homes.sum(axis=1), len(floor))
        other = floor & ~same
        odds = jnp.prod(rows.count(same) / rows.count(other))
        legal = jnp.where(draws.happens(odds / (1 + odds), drawn), same, other)
        return jnp.where(is_anywhere, floor, legal)

    def planes(self, state: MazeState, unpack: Unpack, is_centred: bool) -> jax.Array:
        movers = state.movers[1:] if is_centred else state.movers
        planes = unpack(rows.only(movers, len(state.walls)), jnp.ones(len(movers), jnp.uint8))
        if is_centred and len(movers) != 1:  # One plane counts all the ghosts.
            ghosts = planes[GHOSTS:].sum(axis=0, keepdims=True, dtype=jnp.uint8)
            return jnp.concatenate([planes[:GHOSTS], ghosts])
        return planes

    def item_spots(self, task: MazeTask, board: int) -> Array:
        cells = task.start_on(board)[task.rules.first_food : task.rules.first_exits]
        y, x = np.divmod(np.sort(cells), task.board_shape[1])
        return np.asarray(32 * y + x)

    def on_host(self, task: MazeTask, board: int, state: MazeState) -> Array:
        out, first_item = task.start_on(board), fields.CELL + len(state.movers)
        out[fields.STATUS], out[fields.FACING] = state.status, state.facing
        out[fields.CELL : first_item] = (state.movers >> 5) * task.board_shape[
            1
        ] + state.movers % 32
        for item, (y, x) in enumerate(sorted(state.level.things["food"].tolist())):
            if not state.things[0, y] >> x & 1:
                bits.toggle(out, first_item, item)
                out[fields.FOOD_LEFT] -= 1
        return out
