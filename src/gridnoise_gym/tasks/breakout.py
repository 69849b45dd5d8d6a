"""Breakout: keep the ball in play with the bar until it has broken every brick."""

import re
import warnings
from types import MappingProxyType
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from gridnoise_gym.core.checks import LayoutWarning
from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dice import STREAM
from gridnoise_gym.kernels.interface import LOST, PLAYING, WON, implements
from gridnoise_gym.kernels.jit import Array, Record, inline, kernel
from gridnoise_gym.kernels.weights import LEGAL
from gridnoise_gym.layouts import WALL, Layout, LayoutSource, load_layout
from gridnoise_gym.tasks import ball, bits
from gridnoise_gym.tasks.ball import LOSS_REWARD, SHIFTS, STEP_REWARD, WIN_REWARD
from gridnoise_gym.tasks.drawing import GREEN, RED, Canvas
from gridnoise_gym.tasks.grid import GridTask, start_planes

BRICK, BAR, BALL = "B", "_", "."
BRICK_REWARD = 10.0
NO_BRICK = -1
_BRICK_COLOURS = (RED, (255, 160, 60), GREEN, (175, 115, 255))

# The fields of a state. The bar's centre and the ball are cells; the bricks' bits come last.
STATUS, BAR_CELL, BALL_CELL, BALL_DX, BALL_DY, BRICKS_LEFT, BRICKS = range(7)
BRICK_PLANE, BAR_PLANE, BALL_PLANE, MARKER_PLANE = range(1, 5)


class Court(NamedTuple):
    """The fixed data of a Breakout board, which kernels take as its `rules`."""

    walls: Array  # by cell
    bricks: Array  # by cell: its brick, or `NO_BRICK`
    ranks: Array  # by cell: its place in `interior`
    interior: Array  # the cells that the ball can be on
    legal: Array  # the numbers of the "legal" poses, once they are enumerated
    width: int
    n_bricks: int
    home: int  # where the bar's centre and the ball start
    leftmost: int  # the first cell that the bar's centre can be on
    bar_places: int


@implements(task.start, Court)
def _start(court: Court, state: Array, stream: Record) -> None:
    state[STATUS], state[BAR_CELL], state[BALL_CELL] = PLAYING, court.home, court.home
    state[BALL_DX], state[BALL_DY], state[BRICKS_LEFT] = 0, -1, court.n_bricks
    bits.fill(state, BRICKS, court.n_bricks)


@implements(task.status, Court)
def _status(court: Court, state: Array) -> int:
    return int(state[STATUS])


@implements(task.is_open, Court)
def _is_open(court: Court, state: Array, action: int) -> bool:
    return bool(
        np.uint64(state[BAR_CELL] + SHIFTS[action] - court.leftmost) < np.uint64(court.bar_places)
    )


@implements(task.step, Court)
def _step(court: Court, state: Array, action: int, stream: Record) -> float:
    state[BAR_CELL] += SHIFTS[action] * task.is_open(court, state, action)
    cell, dx, dy = state[BALL_CELL], state[BALL_DX], state[BALL_DY]
    # The bar's row is the lowest, so the ball is in it if its cell is past all others.
    if cell >= court.home - court.home % court.width:
        dx, dy = cell - state[BAR_CELL], -1
        if abs(dx) > 1:
            state[STATUS] = LOST
            return STEP_REWARD + LOSS_REWARD

    beside, ahead = cell + dx, cell + dy * court.width
    hits_beside = dx != 0 and _is_solid(court, state, beside)
    hits_ahead = _is_solid(court, state, ahead)
    reward = STEP_REWARD
    if hits_beside:
        reward += _break(court, state, beside)
    if hits_ahead:
        reward += _break(court, state, ahead)
    if not (hits_beside or hits_ahead) and _is_solid(court, state, ahead + dx):
        reward += _break(court, state, ahead + dx)
        hits_beside = hits_ahead = True
    state[BALL_DX], state[BALL_DY] = -dx if hits_beside else dx, -dy if hits_ahead else dy

    onward = _marker(court, state)
    if not _is_solid(court, state, onward):
        state[BALL_CELL] = onward
    return reward


@implements(task.land, Court)
def _land(
    court: Court, state: Array, action: int, support: int, target: int, stream: Record
) -> float:
    _place(court, state, court.legal[target] if support == LEGAL else target)
    return STEP_REWARD + _break(court, state, state[BALL_CELL])


@inline
def _marker(court: Court, state: Array) -> int:
    """Return the cell that the ball is heading for."""
    return int(state[BALL_CELL] + state[BALL_DY] * court.width + state[BALL_DX])


@inline
def _has_brick(court: Court, state: Array, cell: int) -> bool:
    return bool(court.bricks[cell] != NO_BRICK and bits.has(state, BRICKS, court.bricks[cell]))


@inline
def _is_solid(court: Court, state: Array, cell: int) -> bool:
    # A cell outside the interior may be open, if it touches it only by a corner.
    return bool(court.ranks[cell] < 0) or _has_brick(court, state, cell)


@inline
def _break(court: Court, state: Array, cell: int) -> float:
    """Break the brick on a cell, if there is one, and return the reward. The last brick wins."""
    if not _has_brick(court, state, cell):
        return 0.0
    bits.toggle(state, BRICKS, court.bricks[cell])
    state[BRICKS_LEFT] -= 1
    if state[BRICKS_LEFT]:
        return BRICK_REWARD
    state[STATUS] = WON
    return BRICK_REWARD + WIN_REWARD


@implements(task.pose_number, Court)
def _pose_number(court: Court, state: Array) -> int:
    """Encode the positions of the bar and the ball as one number.

    Its digits, from the lowest, are the ball's dx, whether it is falling, its cell, and the bar's
    place.
    """
    place = (state[BAR_CELL] - court.leftmost) * len(court.interior) + court.ranks[state[BALL_CELL]]
    return int(6 * place + 3 * (state[BALL_DY] > 0) + state[BALL_DX] + 1)


@inline
def _place(court: Court, state: Array, pose: int) -> None:
    place, direction = divmod(pose, 6)
    bar, rank = divmod(place, len(court.interior))
    state[BAR_CELL], state[BALL_CELL] = court.leftmost + bar, court.interior[rank]
    state[BALL_DX], state[BALL_DY] = direction % 3 - 1, 2 * (direction // 3) - 1


@inline
def _count_poses(court: Court) -> int:
    return 6 * court.bar_places * len(court.interior)


@implements(task.count_targets, Court)
def _count_targets(court: Court, state: Array, support: int) -> int:
    return len(court.legal) if support == LEGAL else _count_poses(court)


@implements(task.encode, Court)
def _encode(court: Court, state: Array) -> int:
    # The pose does not show a loss: after a jump, the bar may still reach an uncovered ball.
    items = 1 << court.n_bricks if state[STATUS] == LOST else state[BRICKS]
    return int(items * _count_poses(court) + task.pose_number(court, state))


@implements(task.decode, Court)
def _decode(court: Court, index: int, state: Array) -> None:
    items, pose = divmod(index, _count_poses(court))
    _place(court, state, pose)
    lost, state[BRICKS] = divmod(items, 1 << court.n_bricks)
    state[BRICKS_LEFT] = bits.count(state, BRICKS, court.n_bricks)
    state[STATUS] = LOST if lost else PLAYING if state[BRICKS_LEFT] else WON


@implements(task.observe_vector, Court)
def _observe_vector(court: Court, state: Array, out: Array) -> None:
    last_x, last_y = court.width - 1, len(court.walls) // court.width - 1
    y, x = divmod(state[BALL_CELL], court.width)
    out[0], out[1], out[2] = state[BAR_CELL] % court.width / last_x, x / last_x, y / last_y
    out[3], out[4] = (state[BALL_DX] + 1) / 2, (state[BALL_DY] + 1) / 2
    bits.write_flags(state, BRICKS, court.n_bricks, out[5:])


@implements(task.observe_grid, Court)
def _observe_grid(court: Court, state: Array, out: Array) -> None:
    area = len(court.walls)
    start_planes(court.walls, out)
    for rank in range(len(court.interior)):
        cell = court.interior[rank]
        out[BRICK_PLANE * area + cell] = _has_brick(court, state, cell)
    for offset in range(-1, 2):
        out[BAR_PLANE * area + state[BAR_CELL] + offset] = 1
    out[BALL_PLANE * area + state[BALL_CELL]] = out[MARKER_PLANE * area + _marker(court, state)] = 1


@kernel
def _mark_legal(
    court: Court, state: Array, streams: Array, near: Array, queue: Array, seen: Array
) -> None:
    """Mark in `seen` each pose that legal actions can reach, with any non-empty set of bricks
    present at each step.

    Only the bricks next to the ball can affect a step, and the ball is never inside one.
    """
    task.start(court, state, streams[0])
    queue[0] = task.pose_number(court, state)
    seen[queue[0]], done, found = True, 0, 1
    while done < found:
        pose, done = queue[done], done + 1
        _place(court, state, pose)
        n_near = _list_near_bricks(court, state[BALL_CELL], near)
        none_far = n_near + (court.bricks[state[BALL_CELL]] != NO_BRICK) == court.n_bricks
        for trial in range(3 * none_far, 3 << n_near):
            present, action = divmod(trial, 3)
            _place(court, state, pose)
            state[STATUS], state[BRICKS_LEFT] = PLAYING, court.n_bricks + 1
            for k in range(n_near):
                if bits.has(state, BRICKS, near[k]) != present >> k & 1:
                    bits.toggle(state, BRICKS, near[k])
            if _has_brick(court, state, state[BALL_CELL]):
                bits.toggle(state, BRICKS, court.bricks[state[BALL_CELL]])
            if task.is_open(court, state, action):
                task.step(court, state, action, streams[0])
                after = task.pose_number(court, state)
                if state[STATUS] == PLAYING and not seen[after]:
                    seen[after], queue[found], found = True, after, found + 1


@inline
def _list_near_bricks(court: Court, cell: int, near: Array) -> int:
    count = 0
    for k in range(9):
        brick = court.bricks[cell + (k // 3 - 1) * court.width + k % 3 - 1]
        is_new = brick != NO_BRICK and brick != court.bricks[cell]
        for other in range(count):
            is_new &= near[other] != brick
        if is_new:
            near[count], count = brick, count + 1
    return count


def _build_court(layout: Layout) -> tuple[Court, list[list[int]]]:
    """Check a Breakout layout, and return its rules and the cells of each brick."""
    symbols, width = layout.symbols, layout.shape[1]
    parts = layout.find(BAR + BALL)
    if len(parts) != 3 or symbols[parts[0] : parts[0] + 3] != BAR + BALL + BAR:
        raise layout.error(
            f"there must be exactly one bar with the ball on it: {BAR + BALL + BAR!r}.",
            parts[min(3, len(parts) - 1)] if parts else None,
        )
    home, interior = parts[1], layout.region(parts[1])
    if interior[-1] // width > home // width:
        raise layout.error("the bar must be in the lowest row, with a wall below it.", interior[-1])
    runs = [list(range(*run.span())) for run in re.finditer(f"{BRICK}{{1,3}}", symbols)]
    if not runs:
        raise layout.error(f"there are no bricks. Add at least one {BRICK!r}.")
    if in_bar_row := [run[0] for run in runs if run[0] // width >= home // width]:
        raise layout.error("a brick must be above the bar's row.", in_bar_row[0])

    ranks, bricks = np.full(len(symbols), -1, np.int32), np.full(len(symbols), NO_BRICK, np.int32)
    ranks[interior] = np.arange(len(interior))
    for brick, cells in enumerate(runs):
        bricks[cells] = np.where(ranks[cells] < 0, NO_BRICK, brick)
    if walled_off := [run[0] for run in runs if ranks[run[0]] < 0]:
        warnings.warn(
            f"{layout.where(walled_off[0])}: the ball cannot reach this brick, so it cannot win.",
            LayoutWarning,
            stacklevel=2,
        )
    left, right = symbols.rindex(WALL, 0, home), symbols.index(WALL, home)
    legal = np.empty(0, np.int64)
    court = Court(
        layout.walls,
        bricks,
        ranks,
        np.array(interior),
        legal,
        width,
        len(runs),
        home,
        left + 2,
        right - left - 3,
    )
    return court, runs


@kernel
def _mark_cells(court: Court, states: Array, codes: Array) -> None:
    for i in range(len(states)):
        state, out = states[i], codes[i]
        for cell in range(len(court.bricks)):
            out[cell] = (cell + 1) * _has_brick(court, state, cell) << 32
        for part in range(3):
            ball.mark(court.walls, out, state[BAR_CELL] + part - 1, part + 1)
        ahead = _marker(court, state)
        ball.mark_ball(court.walls, out, state[BALL_CELL], ahead, state[BALL_DX], state[BALL_DY])


class Breakout(GridTask):
    """Keep the ball in play with the bar until it has broken every brick.

    Actions: 0 stay, 1 left, 2 right.
    Observation: `"vector"`, `"grid"`, `"index"` or `"rgb"`; each holds the whole state.
    Start: the ball is on the bar's centre, heading straight up.
    Rewards: -1 a step, +10 a brick, +500 for the last, -500 a loss.
    End: no brick is left, or the ball is in the bar's row and uncovered after the bar has moved.

    Args:
        layout: `"small"`, `"medium"`, a path, or a layout's text.
    """

    browser_screen = "gridnoise_gym.suites.train_test.screen:BreakoutScreen"
    rules: Court
    mark_cells = staticmethod(_mark_cells)
    action_names = ("stay", "left", "right")
    situations = MappingProxyType(
        {
            "ball_height": "the ball's height above the bar",
            "bricks_left": "the number of bricks left",
        }
    )

    def __init__(self, layout: LayoutSource = "small") -> None:
        parsed = load_layout(layout, "breakout", WALL + BRICK + BAR + BALL)
        self.rules, self._runs = _build_court(parsed)
        super().__init__(parsed.walls.reshape(parsed.shape), 5 + len(self._runs), [1] * 5)
        self.state_size = BRICKS + bits.count_words(len(self._runs))
        self.n_poses, self.n_items = _count_poses(self.rules), 2 ** len(self._runs) + 1
        self.action_space = spaces.Discrete(3)

    def prepare(self, support: str) -> None:
        super().prepare(support)
        if support == "legal" and not len(self.rules.legal):
            seen, queue = np.zeros(self.n_poses, bool), np.empty(self.n_poses, np.int32)
            scratch = self.blank_state(), np.zeros(1, STREAM), np.empty(9, np.int32), queue
            _mark_legal(self.rules, *scratch, seen)
            self.rules = self.rules._replace(legal=np.flatnonzero(seen))

    def player_cell(self, state: Array) -> tuple[int, int]:
        return self.place_of(state[BAR_CELL])

    def describe(self, states: Array) -> dict[str, Array]:
        fields = self.places_of(states[:, BAR_CELL]) | self.places_of(states[:, BALL_CELL], "ball_")
        return fields | {
            "ball_dx": states[:, BALL_DX],
            "ball_dy": states[:, BALL_DY],
            "ball_height": fields["row"] - fields["ball_row"],
            "bricks_left": states[:, BRICKS_LEFT],
        }

    def draw(self, canvas: Canvas, state: Array, for_people: bool) -> None:
        for brick in bits.items_left(state, BRICKS):
            row = self._runs[brick][0] // self.rules.width
            ball.draw_run(canvas, self._runs[brick], _BRICK_COLOURS[(row - 1) % 4], 0.8)
        ball.draw_run(canvas, [state[BAR_CELL] + k for k in (-1, 0, 1)], ball.PLAYER, 0.36)
        ball.draw_ball(canvas, state[BALL_CELL], state[BALL_DX], state[BALL_DY])

    def write(self, symbols: Array, state: Array) -> None:
        for brick in bits.items_left(state, BRICKS):
            symbols[self._runs[brick]] = BRICK
        symbols[state[BAR_CELL] - 1 : state[BAR_CELL] + 2] = BAR
        ball.write_ball(symbols, state[BALL_CELL], _marker(self.rules, state))
