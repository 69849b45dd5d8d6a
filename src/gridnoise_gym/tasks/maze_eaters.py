"""Eaters on generated mazes: plan the route that earns most before the moves run out."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import Any

from gridnoise_gym.core import checks
from gridnoise_gym.tasks import drawing
from gridnoise_gym.tasks.mazes import Counter, MazeGame, Pen, Thing, Turn
from gridnoise_gym.tasks.mazes.things import MAX_COUNTER_VALUE

POINTS = {"food": 5.0, "bonus": 10.0}


class MazeEaters(MazeGame):
    """Eat as much as you can in a few moves, on a board that is drawn anew at each reset.

    Actions: 0 north, 1 south, 2 east, 3 west. A blocked move and a jump each use up a move too.
    Observation: `"vector"`, `"grid"`, `"egocentric"` or `"rgb"`. Each shows the moves left.
    Rewards: +5 food, +10 bonus food.
    End: no food is left, which is a win, or no move is.

    Args:
        food: The number of food items.
        bonus: The number of bonus food items.
        moves: The moves that the player has, from 1 to 255.
        **maze: `size`, `boards` and `layouts`, as for `MazeGame`.
    """

    player_symbol = "E"
    instructions = (
        "Move the green eater. A small dot earns 5 points, and a red square 10. You have only a "
        "few moves, so plan your route."
    )
    loss_notice = "The game is over: you have no moves left."
    situations = MappingProxyType(
        {
            "moves_left": "the number of moves left",
            "bonus_distance": "the distance to the nearest bonus",
        }
    )

    def __init__(self, food: int = 4, bonus: int = 2, moves: int = 12, **maze: Any) -> None:
        moves = checks.integer("moves", moves, 1, MAX_COUNTER_VALUE)
        things = (
            Thing("food", ".", drawing.paint_food, count=food),
            Thing("bonus", "o", drawing.paint_bonus, count=bonus),
        )
        super().__init__(things, [Counter("moves_left", start=moves, most=moves)], **maze)

    def check_counts(self, counts: Mapping[str, int]) -> None:
        if not any(counts.values()):
            raise checks.GridnoiseError("A board needs at least one food ('.') or bonus ('o').")

    def play(self, turn: Turn) -> None:
        turn.counters["moves_left"] -= 1
        if turn.thing:
            turn.take()
            turn.reward = POINTS[turn.thing]
        if not (turn.any_left("food") or turn.any_left("bonus")):
            turn.win()
        elif turn.counters["moves_left"] <= 0:
            turn.lose()

    @staticmethod
    def paint_player(pen: Pen, dx: int, dy: int) -> None:
        drawing.paint_eater(pen, dx, dy, drawing.GREEN)
