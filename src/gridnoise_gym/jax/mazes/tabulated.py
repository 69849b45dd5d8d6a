"""The rules and planes of any `MazeGame`, such as DoorKey or Eaters, from the table of its rule."""

import jax
import jax.numpy as jnp
import numpy as np

from gridnoise_gym.jax.mazes import rows
from gridnoise_gym.jax.mazes.game import Game, MazeState, Unpack
from gridnoise_gym.jax.mazes.levels import Kind, LevelFormat
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.tasks.mazes import MazeGame, Thing, rules as fields
from gridnoise_gym.tasks.mazes.task import MazeTask


class Tabulated(Game):
    """The game of the Gymnasium env's `task`. `tasks.mazes.turns` describes its table."""

    def __init__(self, task: MazeGame) -> None:
        rules, names = task.rules, [thing.name for thing in task.things]
        counts = np.bincount(rules.slots["kind"], minlength=len(names)).tolist()
        kinds = tuple(
            Kind(thing.name, (thing.symbol,), count if isinstance(thing, Thing) else None)
            for thing, count in zip(task.things, counts, strict=True)
        )
        self.format = LevelFormat(task.board_shape, task.player_symbol, kinds)
        self.shown = [names.index(name) for name in task.planes if name in names]
        self.first_counters, self.n_counters = rules.first_values, len(rules.shown_values)
        self._values, self._can_be_taken = rules.shown_values, task.can_be_taken
        self._rewards = rules.outcomes["reward"].astype(np.float32)
        # One look-up gives the new counters, the status in two bits, and whether a thing is taken.
        counters = rules.outcomes["situation"] >> len(names)
        self._effects = counters << 3 | rules.outcomes["status"] << 1 | rules.outcomes["takes"]
        self._shares = rules.shown_values / rules.shown_highs
        self.identity = self.first_counters, self._rewards.tobytes(), self._effects.tobytes()

    def arrive(self, state: MazeState) -> tuple[MazeState, jax.Array]:
        player, kinds = state.movers[0], np.arange(len(state.things))
        n_left = rows.count(state.things)
        situation = state.counters << len(kinds) | ((n_left > 0) << kinds).sum()
        event = (rows.has(state.things, player) * (1 + 2 * kinds + (n_left == 1))).sum()
        effect = jnp.asarray(self._effects)[situation, event]
        taken = rows.only(player, len(state.walls)) * (effect & 1 == 1)
        after = state.replace(
            things=state.things & ~taken, counters=effect >> 3, status=effect >> 1 & 3
        )
        return after, jnp.asarray(self._rewards)[situation, event]

    def targets(self, state: MazeState, is_anywhere: jax.Array, drawn: jax.Array) -> jax.Array:
        floor = ~state.walls
        for kind in self.format.kinds:
            if kind.number is None:
                floor &= ~rows.pack(state.level.things[kind.name])
        return floor[None]

    def planes(self, state: MazeState, unpack: Unpack, is_centred: bool) -> jax.Array:
        # Each counter shows its value on the player's cell, and the grid's last plane a 1.
        values = jnp.asarray(self._values)[state.counters]
        if not is_centred:
            values = jnp.append(values, jnp.uint8(1))
        player = rows.only(state.movers, len(state.walls))
        return unpack(player.repeat(len(values), axis=0), values)

    def further_numbers(self, state: MazeState) -> jax.Array:
        return jnp.asarray(self._shares)[state.counters]

    def item_spots(self, task: MazeTask, board: int) -> Array:
        slots = task.rules.slots
        items = np.flatnonzero(self._can_be_taken[slots["kind"]])
        return np.asarray(task.start_on(board)[fields.SLOTS + items[slots["bit"][items].argsort()]])

    def on_host(self, task: MazeTask, board: int, state: MazeState) -> Array:
        out, kinds = task.start_on(board), task.rules.slots["kind"]
        out[fields.STATUS], out[fields.FACING] = state.status, state.facing
        out[fields.SPOT] = state.movers[0]
        spots = out[fields.SLOTS :][: len(kinds)]
        spots[state.things[kinds, spots >> 5] >> (spots & 31) & 1 == 0] = fields.ABSENT
        left = state.things.any(axis=1) @ (1 << np.arange(len(state.things)))
        out[fields.SITUATION] = state.counters << len(state.things) | left
        return out
