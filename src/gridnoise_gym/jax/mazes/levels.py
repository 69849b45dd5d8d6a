"""A board as a pytree of arrays, and its conversion from and to the text of a layout."""

from collections.abc import Sequence
from typing import NamedTuple, cast

import jax
import jax.numpy as jnp
import numpy as np
from flax import struct

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.layouts import EMPTY, WALL
from gridnoise_gym.tasks.grid import as_text

UNNUMBERED = -1  # the `board` of a level that is not among those of the pool


class Level(struct.PyTreeNode):  # type: ignore[misc]
    """A board, with everything where an episode starts. `replace` gives an edited copy.

    Attributes:
        board: Its number.
        walls: Booleans by `[row, column]`.
        player: The player's row and column.
        things: By the name of each kind of thing, their rows and columns as `[thing, 2]`. A kind
            that takes the place of walls, such as lava, has booleans by `[row, column]` instead.
    """

    board: jax.Array
    walls: jax.Array
    player: jax.Array
    things: dict[str, jax.Array]


class Kind(NamedTuple):
    """A kind of thing in a level.

    Attributes:
        name: Its key in `Level.things`.
        symbols: Its characters in a layout. Things with an earlier one come first.
        number: How many each level has, or None if they take the place of any number of walls.
        moves: Whether they move, as ghosts do.
    """

    name: str
    symbols: tuple[str, ...]
    number: int | None
    moves: bool = False


class LevelFormat(NamedTuple):
    """What all levels of one env share: their `size`, the `player`'s symbol, and their `kinds`."""

    size: tuple[int, int]
    player: str
    kinds: tuple[Kind, ...]

    @property
    def n_movers(self) -> int:
        """The number of things that move, with the player among them."""
        return 1 + sum(kind.number or 0 for kind in self.kinds if kind.moves)

    @property
    def shapes(self) -> Level:
        """A level that holds the shape and the type of each array."""
        plane = jax.ShapeDtypeStruct(self.size, bool)

        def integers(*shape: int) -> jax.ShapeDtypeStruct:
            return jax.ShapeDtypeStruct(shape, np.int32)

        things = {k.name: plane if k.number is None else integers(k.number, 2) for k in self.kinds}
        return Level(integers(), plane, integers(2), things)

    def checked(self, level: object, is_batch: bool = False) -> Level:
        """Return a user's level with arrays of the usual types, or raise if it has another form.

        With `is_batch`, all arrays may have the same further axes in front.
        """
        wanted = self.shapes
        if not isinstance(level, Level) or sorted(level.things) != sorted(wanted.things):
            raise checks.GridnoiseError(
                f"A level must come from env.level, and keep its things {sorted(wanted.things)}; "
                f"not {checks.shown(level)}."
            )
        batch = np.shape(level.board) if is_batch else ()

        def convert(path: jax.tree_util.KeyPath, form: Array, given: object) -> jax.Array:
            array, shape = jnp.asarray(given), batch + form.shape
            if array.shape != shape or array.dtype.kind not in "biu":
                raise checks.GridnoiseError(
                    f"level{jax.tree_util.keystr(path)} must be {form.dtype} of shape {shape}, not "
                    f"{array.dtype} of shape {array.shape}. jax.vmap takes many levels."
                )
            return array.astype(form.dtype)

        return cast(Level, jax.tree_util.tree_map_with_path(convert, wanted, level))

    def read(self, numbers: Sequence[int] | Array, texts: Sequence[str]) -> Level:
        """Convert the checked layouts `texts` to a batch of levels, in NumPy arrays."""
        joined = "".join(texts).replace("\n", "").encode("ascii")
        cells = np.frombuffer(joined, "S1").reshape(len(texts), -1)

        def plane(symbols: str) -> Array:
            return np.isin(cells, [s.encode() for s in symbols]).reshape(-1, *self.size)

        def positions(symbols: Sequence[str], number: int) -> Array:
            found = np.stack([*map(plane, symbols)], axis=1).nonzero()
            return np.stack(found[2:], axis=-1).astype(np.int32).reshape(len(texts), number, 2)

        things = {
            k.name: plane(k.symbols[0]) if k.number is None else positions(k.symbols, k.number)
            for k in self.kinds
        }
        player = positions([self.player], 1)[:, 0]
        return Level(np.asarray(numbers, np.int32), plane(WALL), player, things)

    def write(self, level: Level) -> str:
        """Convert one valid level, in NumPy arrays, to the text of its layout."""
        cells = np.where(level.walls, WALL, EMPTY)
        cells[tuple(level.player)] = self.player
        for kind in self.kinds:
            where, firsts = level.things[kind.name], np.array([s[0] for s in kind.symbols])
            if kind.number is None:
                cells[where] = firsts[0]
            else:  # A thing that breaks the reading order takes the next symbol, if there is one.
                goes_back = np.diff(where @ [32, 1], prepend=0) < 0
                cells[tuple(where.T)] = firsts.take(goes_back.cumsum(), mode="clip")
        return as_text(cells)
