"""Pacman, Breakout and Pong in the browser."""

from gridnoise_gym.study.screens import (
    BOARDS_CHANGE,
    DOWN,
    LEFT,
    RIGHT,
    STAY,
    UP,
    WALK,
    BoardScreen,
)

_PACMAN = (
    "Steer the yellow Pacman. Eat all the dots (10 points each) to win "
    "500 points. If a ghost catches you, you lose 500. Each step costs 1 point."
)
_BALL = "The small white arrow shows where the ball is heading. Each step costs 1 point."
_BALL_RESULTS = BoardScreen.results | {"ended": "You lost: you missed the ball."}


class PacmanScreen(BoardScreen):
    """The instructions and the keys of Pacman."""

    instructions = (
        f"{_PACMAN}\n\n"
        "On some boards a large dot turns the ghosts blue for a while. Catching a blue ghost "
        "earns 200."
    )
    results = BoardScreen.results | {"ended": "You lost: a ghost caught you."}
    controls = WALK


class MazesScreen(PacmanScreen):
    """The screen of Pacman on generated boards."""

    instructions = f"{_PACMAN}\n\n{BOARDS_CHANGE}"


class BreakoutScreen(BoardScreen):
    """The instructions and the keys of Breakout."""

    instructions = (
        "Move the bar left or right, or let it stay in place. Each brick "
        f"earns 10 points, and the last 500 more. Missing the ball costs 500.\n\n{_BALL}"
    )
    results = _BALL_RESULTS
    controls = (STAY, LEFT, RIGHT)


class PongScreen(BoardScreen):
    """The instructions and the keys of Pong."""

    instructions = (
        "Move the left paddle up or down, or let it stay in place. Keep it "
        "on the ball until the ball has left it. You win 500 points if the other side misses, "
        f"and lose 500 if you do.\n\n{_BALL}"
    )
    results = _BALL_RESULTS
    controls = (STAY, UP, DOWN)
