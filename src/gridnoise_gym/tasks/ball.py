"""What Breakout and Pong share: a ball with a direction, and paddles three cells long."""

from gridnoise_gym.kernels.jit import Array, inline
from gridnoise_gym.tasks.drawing import BACKGROUND, WHITE, YELLOW, Canvas, Colour, Pen

STEP_REWARD, WIN_REWARD, LOSS_REWARD = -1.0, 500.0, -500.0
SHIFTS = (0, -1, 1)  # by action: how far the paddle moves
PLAYER: Colour = (56, 220, 235)


def draw_ball(canvas: Canvas, cell: int, dx: int, dy: int) -> None:
    """Draw the ball, and a marker on the cell that it is heading for."""
    canvas.stamp(cell + dy * canvas.columns + dx, _paint_marker, dx, dy)
    canvas.stamp(cell, _paint_ball)


def draw_run(
    canvas: Canvas, cells: list[int], colour: Colour, thickness: float, upright: bool = False
) -> None:
    """Draw a paddle or a brick as one rounded bar over neighbouring cells."""
    for cell in cells:
        canvas.stamp(
            cell, _paint_run, cell == cells[0], cell == cells[-1], colour, thickness, upright
        )


@inline
def mark(walls: Array, codes: Array, cell: int, code: int) -> None:
    """Add the bits of `code` to the code that identifies a cell's picture.

    A wall's code also gets the cell's number, because each wall has a look of its own.
    """
    codes[cell] |= code | (cell + 1) * (walls[cell] != 0) << 32


@inline
def mark_ball(walls: Array, codes: Array, cell: int, ahead: int, dx: int, dy: int) -> None:
    """Add the ball and its direction marker to the codes that identify the cells' pictures.

    The lowest four bits are left to the paddles.
    """
    mark(walls, codes, cell, 16)
    mark(walls, codes, ahead, 32 * (5 + 3 * dx + dy))


def write_ball(symbols: Array, cell: int, ahead: int) -> None:
    """Write the ball into a text picture as `.`, and the cell that it is heading for as `x`."""
    symbols[ahead], symbols[cell] = "x", "."


def _paint_ball(pen: Pen) -> None:
    pen.disc(0.5, 0.5, 0.27, BACKGROUND)
    pen.disc(0.5, 0.5, 0.22, YELLOW)


def _paint_marker(pen: Pen, dx: int, dy: int) -> None:
    length = (dx * dx + dy * dy) ** 0.5
    ux, uy = dx / length, dy / length
    x, y = 0.5 - 0.3 * dx, 0.5 - 0.3 * dy
    corners = [(0.17, 0), (-0.1, 0.14), (-0.03, 0), (-0.1, -0.14)]
    pen.polygon([(x + a * ux - b * uy, y + a * uy + b * ux) for a, b in corners], WHITE)


def _paint_run(
    pen: Pen, first: bool, last: bool, colour: Colour, thickness: float, upright: bool
) -> None:
    begin, end = 0.06 if first else -1.0, 0.94 if last else 2.0
    low, high = 0.5 - thickness / 2, 0.5 + thickness / 2
    box = (low, begin, high, end) if upright else (begin, low, end, high)
    pen.box(*box, colour, radius=0.14)
