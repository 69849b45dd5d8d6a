"""What the games on a board of cells share."""

import abc
import functools
from typing import Any

import numpy as np
from gymnasium import spaces

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.dice import cumulative
from gridnoise_gym.kernels.jit import Array, inline
from gridnoise_gym.layouts import EMPTY, WALL
from gridnoise_gym.tasks.base import Task
from gridnoise_gym.tasks.drawing import OBSERVED_TILE, Canvas, picture_tile, pixel_space

# North, south, east, west: the actions of every task in which the player walks.
DX = (0, 0, 1, -1)
DY = (-1, 1, 0, 0)
DIRECTIONS = ("north", "south", "east", "west")
EAST = 2

DEFAULT_BIAS = 0.6


class GridTask(Task):
    """A game on a board whose walls never change.

    Args:
        walls: Booleans by `[row, column]`.
        vector_size: The length of the `"vector"` observation, whose values are from 0 to 1.
        plane_highs: The largest value in each plane of the `"grid"` observation.
    """

    obs_types: tuple[str, ...] = ("vector", "grid", "rgb")

    def __init__(self, walls: Array, vector_size: int, plane_highs: list[int]) -> None:
        self.walls, self.shape = walls, (len(walls), walls.shape[1])
        self.board_shape = self.shape
        self._vector_size, self._plane_highs = vector_size, plane_highs
        self._backgrounds: dict[int, Canvas] = {}

    @abc.abstractmethod
    def draw(self, canvas: Canvas, state: Array, for_people: bool) -> None:
        """Draw everything of a state but the walls on `canvas`.

        Unless `for_people` is set, the picture is an observation, and must show the state and
        nothing else.
        """

    @abc.abstractmethod
    def write(self, symbols: Array, state: Array) -> None:
        """Write the text symbols of everything but the walls into `symbols[cell]`."""

    def place_of(self, cell: int) -> tuple[int, int]:
        """Return the row and the column of a numbered cell."""
        return divmod(int(cell), int(self.shape[1]))

    def places_of(self, cells: Array, prefix: str = "") -> dict[str, Array]:
        """Return the rows and the columns of numbered cells, as two fields for `describe`."""
        rows, columns = np.divmod(cells, self.shape[1])
        return {f"{prefix}row": rows, f"{prefix}column": columns}

    def make_space(self, obs_type: str) -> spaces.Space[Any]:
        if obs_type == "vector":
            return spaces.Box(0.0, 1.0, (self._vector_size,), np.float32)
        if obs_type == "grid":
            high = np.tile(np.array(self._plane_highs, np.uint8)[:, None, None], self.shape)
            return spaces.Box(np.zeros_like(high), high, dtype=np.uint8)
        return pixel_space(self.shape)

    def text(self, state: Array) -> str:
        symbols = np.where(self.walls, WALL, EMPTY)
        self.write(symbols.ravel(), state)
        return as_text(symbols)

    def picture(self, state: Array) -> Array:
        return self._pixels(state, picture_tile(self.shape), True)

    def pixels(self, state: Array) -> Array:
        return self._pixels(state, OBSERVED_TILE, False)

    def background(self) -> Array:
        return Canvas.of_walls(self.walls, OBSERVED_TILE).pixels

    def _pixels(self, state: Array, tile: int, for_people: bool) -> Array:
        if tile not in self._backgrounds:
            self._backgrounds[tile] = Canvas.of_walls(self.walls, tile)
        canvas = self._backgrounds[tile].copy()
        self.draw(canvas, state, for_people)
        return canvas.pixels


def walking_distances(blocked: Array, starts: Array, goals: Array) -> Array:
    """Return the steps of the shortest walk from each cell of `starts` to that of `goals`.

    The two arrays of cells are broadcast together. A walk avoids the true cells of
    `blocked[row, column]`, and where there is no way, the distance is infinite.
    """
    from scipy.sparse import csgraph, csr_array  # Making an env does not need SciPy.

    cells, is_free = np.arange(blocked.size).reshape(blocked.shape), blocked.ravel() == 0
    tails = np.concatenate([cells[:-1].ravel(), cells[:, :-1].ravel()])
    heads = np.concatenate([cells[1:].ravel(), cells[:, 1:].ravel()])
    is_open = is_free[tails] & is_free[heads]
    links = np.ones(is_open.sum()), (tails[is_open], heads[is_open])
    graph = csr_array(links, shape=(blocked.size, blocked.size))
    sources, which = np.unique(goals, return_inverse=True)
    distances = csgraph.dijkstra(graph, directed=False, indices=sources)
    return np.asarray(distances[which.reshape(np.shape(goals)), starts])


def as_text(symbols: Array) -> str:
    """Join an array of symbols, indexed `[row, column]`, into lines of text."""
    rows = np.ascontiguousarray(symbols, "U1").view(f"U{symbols.shape[1]}").ravel()
    return "".join([row.rstrip() + "\n" for row in rows.tolist()])


def checked_bias(name: str, kind: object, purposeful: str, bias: object) -> float:
    """Check the kind and the bias of a ghost or an opponent, and return the bias.

    That is how often it takes its preferred move, and it is 0 for the kind `"random"`.
    """
    if checks.choice(name, kind, ("random", purposeful)) == purposeful:
        return checks.number(f"{name}_bias", DEFAULT_BIAS if bias is None else bias, 0, 1)
    if bias is not None:
        raise checks.GridnoiseError(f"{name}_bias has no effect unless {name}={purposeful!r}.")
    return 0.0


@functools.lru_cache(maxsize=16)
def biased_moves(n_moves: int, bias: float) -> Array:
    """Tabulate the cumulative probabilities of the moves of a biased ghost or opponent.

    The table is indexed by `legal << n_moves | preferred`, where both are sets of moves as bits.
    Each record's `ends` is what `choose` takes. With probability `bias` the mover takes a preferred
    move, and otherwise any legal one. With none legal it takes move 0.
    """
    members = (np.arange(2**n_moves)[:, None] >> np.arange(n_moves)) & 1
    members[0, 0] = 1
    spread = members / members.sum(axis=1, keepdims=True)
    ends = cumulative((1 - bias) * spread[:, None] + bias * spread[None, :])
    return ends.ravel().view([("ends", np.float64, n_moves)])


@inline
def start_planes(walls: Array, out: Array) -> None:
    """Begin a `"grid"` observation with the walls in its first plane and zeros elsewhere."""
    for i in range(len(out)):
        out[i] = 0
    for cell in range(len(walls)):
        out[cell] = walls[cell]
