"""The state of a maze game in JAX, and what a game must say about itself."""

import abc
from collections.abc import Callable

import jax
import jax.numpy as jnp
from flax import struct
from gymnax.environments import environment

from gridnoise_gym.jax.mazes.levels import Level, LevelFormat
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.tasks.mazes.task import MazeTask

Unpack = Callable[[jax.Array, jax.Array], jax.Array]


@struct.dataclass
class MazeState(environment.EnvState):  # type: ignore[misc]
    """The state of a maze game. `time`, `level`, `board` and `positions` are public."""

    level: Level  # as the episode started
    is_valid: jax.Array  # whether that is a valid board
    place: jax.Array  # its position in the pool, or -1
    status: jax.Array  # as in `kernels.interface`
    facing: jax.Array  # the player's last action. Only pictures show it.
    movers: jax.Array  # the spot of the player, and then those of the things that move
    walls: jax.Array  # rows
    things: jax.Array  # `[kind, y]`: the rows of what is left of each kind that does not move
    counters: jax.Array  # one number for all that the player carries

    @property
    def board(self) -> jax.Array:
        """The board's number, or -1 on a level that is not among those of the pool."""
        return self.level.board

    @property
    def positions(self) -> jax.Array:
        """The rows and columns of the player and then of any ghosts, as `[mover, 2]`."""
        return jnp.stack([self.movers >> 5, self.movers & 31], axis=-1)


class Game(abc.ABC):
    """The rules and the planes of one game, with its arguments fixed.

    Attributes:
        format: Its levels' size and things. The kinds that do not move are `MazeState.things`.
        identity: Equal for games with the same rules.
        shown: The places in `MazeState.things` of the kinds that the player sees, in order.
        first_counters: `MazeState.counters` at the start.
        n_counters: How many values that number can take.
    """

    format: LevelFormat
    identity: object
    shown: list[int]
    first_counters, n_counters = 0, 1

    @abc.abstractmethod
    def arrive(self, state: MazeState) -> tuple[MazeState, jax.Array]:
        """Apply what follows when the player has walked, jumped or been blocked, and pay for it."""

    def react(self, state: MazeState, drawn: jax.Array) -> tuple[MazeState, jax.Array]:
        """Move the others after a step that was no jump, given a draw for each, and pay for it."""
        return state, jnp.float32(0)

    @abc.abstractmethod
    def targets(self, state: MazeState, is_anywhere: jax.Array, drawn: jax.Array) -> jax.Array:
        """Return by `[mover, y]` the rows of the cells among which a jump puts each mover.

        `is_anywhere` says whether the support is `"all"`, and `drawn` is one random draw.
        """

    @abc.abstractmethod
    def planes(self, state: MazeState, unpack: Unpack, is_centred: bool) -> jax.Array:
        """Return the `"egocentric"` observation if `is_centred`, and otherwise the `"grid"`.

        `unpack` takes the rows of some sets of cells, and a byte for each set. It returns the
        view's planes of the walls and the shown things, and then for each set a plane with its
        byte on its cells.
        """

    def further_numbers(self, state: MazeState) -> jax.Array:
        """Return what ends the `"vector"` observation, after the flags of the things."""
        return jnp.zeros(0, jnp.float32)

    @abc.abstractmethod
    def item_spots(self, task: MazeTask, board: int) -> Array:
        """Return the spots of the things that can be taken on a numbered board of `task`.

        They are in the order of their bits in the solver's index.
        """

    @abc.abstractmethod
    def on_host(self, task: MazeTask, board: int, state: MazeState) -> Array:
        """Convert a state in NumPy arrays to the form that kernels hold.

        The state's level is the board with the number `board` of the Gymnasium env's `task`.
        """
