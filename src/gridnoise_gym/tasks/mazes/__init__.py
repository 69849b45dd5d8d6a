"""Games on generated mazes: what they all share, and the classes with which one is stated."""

from gridnoise_gym.tasks.drawing import Pen
from gridnoise_gym.tasks.mazes.game import MazeGame
from gridnoise_gym.tasks.mazes.things import Counter, Thing, WallThing
from gridnoise_gym.tasks.mazes.turns import Turn

__all__ = ["Counter", "MazeGame", "Pen", "Thing", "Turn", "WallThing"]
