"""Eaters in the browser."""

from gridnoise_gym.study.scenes import Scene, scene_of_walls
from gridnoise_gym.study.screens import WALK, BoardScreen, Moment
from gridnoise_gym.tasks import eaters


class EatersScreen(BoardScreen):
    """The screen of Eaters in a study. It shows only the cells that the eater can see."""

    controls = WALK

    def __init__(self, task: eaters.Eaters) -> None:
        super().__init__(task)
        penalty = task.rules.bump_penalty
        self.instructions = (
            "Move the green eater. You see only the cells around it. A small "
            f"dot earns {eaters.POINTS[eaters.FOOD]} points, and a red one "
            f"{eaters.POINTS[eaters.BONUS]}. Score as much as you can before your steps run out."
        )
        if penalty:
            self.instructions += f" Walking into a wall costs {penalty:g}."

    def scene(self, now: Moment) -> Scene:
        cells = self.task.seen_cells(now.state)
        scene = scene_of_walls(cells == eaters.WALL)
        eaters.draw_contents(scene, cells, cells.size // 2, int(now.state[eaters.FACING]))
        return scene
