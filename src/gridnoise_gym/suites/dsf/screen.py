"""DSF in the browser."""

from pathlib import Path

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.study.screens import Json, Moment, Screen
from gridnoise_gym.tasks import dsf


class TankScreen(Screen):
    """The screen of DSF in a study. The page sends the net flow in the tank's units."""

    kind = "tank"
    script, style = Path(__file__).with_suffix(".js"), Path(__file__).with_suffix(".css")
    jump_notice = "The level may suddenly jump, whatever you enter."

    def __init__(self, task: dsf.DSF) -> None:
        super().__init__(task)
        self.instructions = (
            "Keep the water at the yellow goal line. In each step some water flows in or out by "
            "itself, and you see how much only afterwards. You can add or remove water.\n\n"
            + _scoring(task.rules)
        )

    def _values(self, now: Moment) -> Json:
        level, inflow, flow = now.state.view(np.float64)[dsf.LEVEL : dsf.PENDING].tolist()
        return {"goal": self.task.rules.goal, "level": level, "inflow": inflow, "flow": flow}

    def show(self, now: Moment) -> Json:
        tank = self.task.rules
        return self._values(now) | {"steps": len(tank.inflow), "max_flow": tank.max_flow}

    def action(self, answer: object) -> float:
        most = self.task.rules.max_flow
        # The action is rounded to float32, as in the action space, so that a replay gives the same
        # result with a float or with a float32 array.
        return float(np.float32(checks.number("The net flow", answer, -most, most) / most))

    def entry(self, action: float) -> float:
        """Recover the net flow that a player typed from the action that was stored for it.

        An action is a float32, so several flows give it. The one with the fewest digits is
        returned, which is what was typed unless that had more than six digits.
        """
        most = self.task.rules.max_flow
        flow = float(action * most)
        for digits in range(1, 10):
            rounded = float(f"{flow:.{digits}g}")
            if abs(rounded) <= most and self.action(rounded) == action:
                return rounded
        return flow

    def details(self, before: Moment, after: Moment) -> Json:
        return self._values(after) | {"level_before": self._values(before)["level"]}


def _scoring(tank: dsf.Tank) -> str:
    """Explain the tank's reward function in words, for the player's instructions."""
    absolute = "Each step earns 1 point"
    if tank.steepness:
        absolute += (
            f" if it ends on the goal, and less the further off it ends: 0 at a distance of "
            f"{1 / tank.steepness:.3g}, and -1 at {2 / tank.steepness:.3g} or more"
        )
    return {
        dsf.ABSOLUTE: f"{absolute}.",
        dsf.PROGRESS: "A step earns 1 point if it ends at least as near to the goal as it began. "
        "If it ends further off, you lose 1 point.",
        dsf.WEIGHTED: "You score for doing better than doing nothing. Each step is compared with "
        "where the level would have ended without your flow. Closing all of that gap to the goal "
        "earns 1 point, half of it 0.5, and none of it 0. Ending further from the goal than that "
        "loses up to 1 point, even if you are close to it.",
    }[tank.reward_function]
