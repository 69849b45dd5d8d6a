"""Pong: return the ball until the opponent misses it."""

from collections.abc import Sequence
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from gridnoise_gym.core import checks
from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dice import choose_unchecked
from gridnoise_gym.kernels.interface import LOST, PLAYING, WON, implements
from gridnoise_gym.kernels.jit import Array, Record, inline, kernel
from gridnoise_gym.kernels.weights import LEGAL
from gridnoise_gym.layouts.parser import MAX_SIDE
from gridnoise_gym.tasks import ball
from gridnoise_gym.tasks.ball import LOSS_REWARD, SHIFTS, STEP_REWARD, WIN_REWARD
from gridnoise_gym.tasks.drawing import RED, Canvas
from gridnoise_gym.tasks.grid import GridTask, biased_moves, checked_bias, start_planes
from gridnoise_gym.tasks.outcomes import describe_states, reachable_states

SIZES = {"p1": (9, 6), "p2": (12, 6)}

# The fields of a state: the rows of the paddles' centres, and the ball, all within the interior.
# Whether the episode has ended follows from them.
PLAYER, OPPONENT, X, Y, DX, DY = range(6)
PLAYER_PLANE, OPPONENT_PLANE, BALL_PLANE, MARKER_PLANE = range(1, 5)


class Field(NamedTuple):
    """The fixed data of a Pong board, which kernels take as its `rules`."""

    walls: Array  # by cell of the board, which has a border of one cell around the interior
    opponent_moves: Array  # from `biased_moves`
    legal: Array  # the numbers of the "legal" poses, once they are enumerated
    width: int
    height: int


@implements(task.start, Field)
def _start(field: Field, state: Array, stream: Record) -> None:
    state[PLAYER], state[OPPONENT], state[X], state[Y], state[DX], state[DY] = 1, 1, 0, 1, 1, 0


@implements(task.status, Field)
def _status(field: Field, state: Array) -> int:
    lost = (state[X] == 0) & (abs(state[Y] - state[PLAYER]) > 1)
    won = (state[X] == field.width - 1) & (abs(state[Y] - state[OPPONENT]) > 1)
    return int(LOST * lost + WON * won)


@inline
def _can_move(field: Field, centre: int, action: int) -> bool:
    return (centre + SHIFTS[action] >= 1) & (centre + SHIFTS[action] <= field.height - 2)


@implements(task.is_open, Field)
def _is_open(field: Field, state: Array, action: int) -> bool:
    return _can_move(field, state[PLAYER], action)


@implements(task.step, Field)
def _step(field: Field, state: Array, action: int, stream: Record) -> float:
    state[PLAYER] += SHIFTS[action] * _can_move(field, state[PLAYER], action)
    _move_opponent(field, state, stream)
    if task.status(field, state) == PLAYING:
        if state[X] == 0:
            state[DX] = 1
            if choose_unchecked(stream, (0.5, 1.0)) == 0:
                state[DY] = state[Y] - state[PLAYER]
        elif state[X] == field.width - 1:
            state[DX], state[DY] = -1, state[Y] - state[OPPONENT]
        if not 0 <= state[Y] + state[DY] < field.height:
            state[DY] = -state[DY]
        state[X] += state[DX]
        state[Y] += state[DY]
    return _reward(field, state)


@inline
def _move_opponent(field: Field, state: Array, stream: Record) -> None:
    """Move the opponent's paddle at random, with a bias for the legal move that ends nearest to the
    ball's row.
    """
    centre, legal_moves = state[OPPONENT], 0
    for action in range(3):
        legal_moves |= _can_move(field, centre, action) << action
    towards = (state[Y] < centre) << 1 | (state[Y] > centre) << 2
    preferred = towards if towards & legal_moves else 1
    state[OPPONENT] += SHIFTS[
        choose_unchecked(stream, field.opponent_moves[legal_moves << 3 | preferred].ends)
    ]


@inline
def _reward(field: Field, state: Array) -> float:
    status = task.status(field, state)
    return STEP_REWARD + WIN_REWARD * (status == WON) + LOSS_REWARD * (status == LOST)


@implements(task.land, Field)
def _land(
    field: Field, state: Array, action: int, support: int, target: int, stream: Record
) -> float:
    task.decode(field, field.legal[target] if support == LEGAL else target, state)
    return _reward(field, state)


@inline
def _count_poses(field: Field) -> int:
    return 6 * field.width * field.height * (field.height - 2) ** 2


@implements(task.count_targets, Field)
def _count_targets(field: Field, state: Array, support: int) -> int:
    return len(field.legal) if support == LEGAL else _count_poses(field)


@implements(task.pose_number, Field)
@implements(task.encode, Field)
def _pose_number(field: Field, state: Array) -> int:
    """Encode the paddles and the ball as one number.

    Its digits, from the lowest, are the ball's dy, whether it heads right, its x and y, the
    player's row and the opponent's.
    """
    paddles = (state[OPPONENT] - 1) * (field.height - 2) + state[PLAYER] - 1
    place = (paddles * field.height + state[Y]) * field.width + state[X]
    return int(6 * place + 3 * (state[DX] > 0) + state[DY] + 1)


@implements(task.decode, Field)
def _decode(field: Field, index: int, state: Array) -> None:
    place, direction = divmod(index, 6)
    place, state[X] = divmod(place, field.width)
    paddles, state[Y] = divmod(place, field.height)
    opponent, player = divmod(paddles, field.height - 2)
    state[PLAYER], state[OPPONENT] = player + 1, opponent + 1
    state[DX], state[DY] = 2 * (direction // 3) - 1, direction % 3 - 1


@implements(task.observe_vector, Field)
def _observe_vector(field: Field, state: Array, out: Array) -> None:
    last_row = field.height - 1
    out[0], out[1] = state[PLAYER] / last_row, state[OPPONENT] / last_row
    out[2], out[3] = state[X] / (field.width - 1), state[Y] / last_row
    out[4], out[5] = (state[DX] + 1) / 2, (state[DY] + 1) / 2


@inline
def _cell(field: Field, x: int, y: int) -> int:
    return (y + 1) * (field.width + 2) + x + 1


@inline
def _marker(field: Field, state: Array) -> int:
    return _cell(field, state[X] + state[DX], state[Y] + state[DY])


@implements(task.observe_grid, Field)
def _observe_grid(field: Field, state: Array, out: Array) -> None:
    area = len(field.walls)
    start_planes(field.walls, out)
    for offset in range(-1, 2):
        out[PLAYER_PLANE * area + _cell(field, 0, state[PLAYER] + offset)] = 1
        out[OPPONENT_PLANE * area + _cell(field, field.width - 1, state[OPPONENT] + offset)] = 1
    out[BALL_PLANE * area + _cell(field, state[X], state[Y])] = 1
    out[MARKER_PLANE * area + _marker(field, state)] = 1


def _checked_size(layout: object) -> tuple[int, int]:
    if isinstance(layout, str) and layout in SIZES:
        return SIZES[layout]
    if not isinstance(layout, list | tuple) or len(layout) != 2:
        raise checks.LayoutError(
            f"layout must be (width, height) or a shipped name, not {checks.shown(layout)}. "
            + checks.suggestion(layout, SIZES)
        )
    width = checks.integer("The layout's width", layout[0], 2, MAX_SIDE)
    return width, checks.integer("The layout's height", layout[1], 3, MAX_SIDE)


@kernel
def _mark_cells(field: Field, states: Array, codes: Array) -> None:
    for i in range(len(states)):
        state, out = states[i], codes[i]
        for part in range(3):
            ball.mark(field.walls, out, _cell(field, 0, state[PLAYER] + part - 1), part + 1)
            other = _cell(field, field.width - 1, state[OPPONENT] + part - 1)
            ball.mark(field.walls, out, other, part + 1 << 2)
        cell = _cell(field, state[X], state[Y])
        ball.mark_ball(field.walls, out, cell, _marker(field, state), state[DX], state[DY])


class Pong(GridTask):
    """Return the ball until the opponent misses it.

    Actions: 0 stay, 1 up, 2 down.
    Observation: `"vector"`, `"grid"`, `"index"` or `"rgb"`; each holds the whole state.
    Start: both paddles are at the top, and the ball is in the centre of the player's.
    Rewards: -1 a step, +500 a win, -500 a loss.
    End: the ball is in a paddle's column, and uncovered.

    Args:
        layout: `"p1"`, `"p2"`, or the interior's `(width, height)`.
        opponent: A `"random"` one takes any legal move. A `"following"` one prefers the move that
            ends nearest to the ball.
        opponent_bias: How often a following opponent acts on its preference; 0.6 by default.
    """

    browser_screen = "gridnoise_gym.suites.train_test.screen:PongScreen"
    layout_names = tuple(SIZES)
    rules: Field
    mark_cells, index_decides_observations = staticmethod(_mark_cells), True
    state_size = 6
    n_items = 1
    unlisted_supports = ("all",)
    action_names = ("stay", "up", "down")
    situations = MappingProxyType({"ball_distance": "the ball's distance from the player's side"})

    def __init__(
        self,
        layout: str | Sequence[int] = "p1",
        opponent: str = "random",
        opponent_bias: float | None = None,
    ) -> None:
        width, height = _checked_size(layout)
        moves = biased_moves(3, checked_bias("opponent", opponent, "following", opponent_bias))
        walls = np.zeros((height + 2, width + 2), np.uint8)
        walls[[0, -1]] = 1
        super().__init__(walls, 6, [1] * 5)
        self.rules = Field(walls.ravel(), moves, np.empty(0, np.int64), width, height)
        self.n_poses = _count_poses(self.rules)
        self.action_space = spaces.Discrete(3)

    def prepare(self, support: str) -> None:
        super().prepare(support)
        if support == "legal" and not len(self.rules.legal):
            reached = reachable_states(self, "Pong's support='legal'")
            playing = describe_states(self, "")[0][reached] == PLAYING
            self.rules = self.rules._replace(legal=reached[playing])

    def _paddles(self, state: Array) -> list[list[int]]:
        columns = {PLAYER: 0, OPPONENT: self.rules.width - 1}
        return [
            [_cell(self.rules, x, state[side] + k) for k in (-1, 0, 1)]
            for side, x in columns.items()
        ]

    def player_cell(self, state: Array) -> tuple[int, int]:
        return self.place_of(_cell(self.rules, 0, state[PLAYER]))

    def describe(self, states: Array) -> dict[str, Array]:
        # The board has a border of one cell around the interior.
        return {
            "row": states[:, PLAYER] + 1,
            "opponent_row": states[:, OPPONENT] + 1,
            "ball_row": states[:, Y] + 1,
            "ball_distance": states[:, X],
            "ball_dx": states[:, DX],
            "ball_dy": states[:, DY],
        }

    def draw(self, canvas: Canvas, state: Array, for_people: bool) -> None:
        for cells, colour in zip(self._paddles(state), (ball.PLAYER, RED), strict=True):
            ball.draw_run(canvas, cells, colour, 0.36, upright=True)
        ball.draw_ball(canvas, _cell(self.rules, state[X], state[Y]), state[DX], state[DY])

    def write(self, symbols: Array, state: Array) -> None:
        symbols[np.array(self._paddles(state))] = "|"
        ball.write_ball(symbols, _cell(self.rules, state[X], state[Y]), _marker(self.rules, state))
