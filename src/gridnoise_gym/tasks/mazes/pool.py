"""Drawing the board of an episode from a pool of boards, in compiled code."""

from typing import Protocol, TypedDict

import numpy as np

from gridnoise_gym.kernels.dice import below, uniform
from gridnoise_gym.kernels.jit import Array, Record, inline
from gridnoise_gym.tasks.boards import Boards

STARTED = -1  # `draw_board` returns this in place of a board that need not be generated.


class Pooled(Protocol):
    """The `rules` of a game that draws a board at each reset, with the fields of `Pool`."""

    @property
    def listed(self) -> Array: ...
    @property
    def start(self) -> int: ...
    @property
    def stride(self) -> int: ...
    @property
    def count(self) -> int: ...
    @property
    def starts(self) -> Array: ...
    @property
    def ends(self) -> Array: ...


class Pool(TypedDict):
    """The fields of a game's rules that say which boards its resets draw from."""

    listed: Array  # There are `count` boards: these or, if this is empty, those of a range.
    start: int
    stride: int
    count: int
    starts: Array  # the first state on each of them, unless they are generated at each reset
    ends: Array  # their cumulative probabilities, unless those are equal


def pool_of(boards: Boards) -> Pool:
    """Return the pool that draws each of `boards` equally often, and generates it at the reset."""
    if isinstance(boards, range):
        listed, start, stride = np.empty(0, np.int64), boards[0], boards.step
    else:
        listed, start, stride = boards, 0, 0
    return Pool(
        listed=listed,
        start=start,
        stride=stride if len(boards) > 1 else 0,
        count=len(boards),
        starts=np.empty((0, 0), np.int64),
        ends=np.empty(0),
    )


@inline
def draw_board(maze: Pooled, state: Array, stream: Record) -> int:
    """Draw the board of a new episode, and return its number for the caller to generate.

    If the pool holds that board's first state, copy it into `state` and return `STARTED`.
    """
    k = _weighted(stream, maze.ends) if len(maze.ends) else below(stream, maze.count)
    if len(maze.starts):
        copy_start(maze, k, state)
        return STARTED
    return int(maze.listed[k] if len(maze.listed) else maze.start + k * maze.stride)


@inline
def copy_start(maze: Pooled, k: int, state: Array) -> None:
    """Set `state` to the stored first state of the pool's board at position `k`."""
    for field in range(len(state)):
        state[field] = maze.starts[np.uint64(k), field]


@inline
def _weighted(stream: Record, ends: Array) -> int:
    """Draw a random position in a list, given the cumulative probabilities `ends`."""
    draw, low, high = uniform(stream), 0, len(ends) - 1
    while low < high:
        middle = (low + high) // 2
        low, high = (low, middle) if draw < ends[middle] else (middle + 1, high)
    return low
