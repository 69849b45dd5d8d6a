"""The two-stage tasks in the browser."""

import hashlib
from pathlib import Path

from gridnoise_gym.study.screens import Json, Moment, Screen
from gridnoise_gym.tasks import two_stage


class ChoiceScreen(Screen):
    """The screen of the two-stage tasks in a study.

    It does not use the task's own picture, which would reveal the transition probabilities.
    """

    kind = "choice"
    script, style = Path(__file__).with_suffix(".js"), Path(__file__).with_suffix(".css")
    jump_notice = "A symbol may lead to its other room more often than usual."

    def __init__(self, task: two_stage.TwoStageTask) -> None:
        super().__init__(task)
        rules = task.rules
        # The LoCA variant allows no deadline, because its phases count visits and must lose none.
        self.takes_deadline = rules.drifts
        if rules.drifts:
            pay = "There you choose again, and win 1 point or nothing. Each of those four symbols "
            pay += "has its own chance of winning"
            pay += ", which drifts slowly up and down as you play." if rules.spread else "."
        else:
            pay = "There you choose again, and get points. The amount varies from trial to trial, "
            pay += "and can be negative, so you can lose points. What a symbol pays on average "
            pay += "can change."
        if rules.phase_ends[1] > rules.phase_ends[0]:
            pay += (
                " For a stretch of trials you skip the blue room, and start in one of the others. "
                "Points count there too, and what you learn there still holds afterwards."
            )
        self.instructions = (
            "Your aim is to win as many points as you can.\n\n"
            "A trial starts in the blue room. One of its symbols usually leads to the orange room, "
            "and the other usually to the green room. That stays the same throughout.\n\n"
            f"{pay}\n\nThe symbols can change sides. Only the symbol matters, and not its side."
        )

    def starts_trial(self, now: Moment) -> bool:
        return now.steps == 0 or bool(now.state[two_stage.TRIAL_END])

    @staticmethod
    def _left(now: Moment) -> int:
        """Return the action to show on the left.

        It varies, so that a choice is not tied to a side.
        """
        return hashlib.sha256(f"{now.seed} {now.steps}".encode()).digest()[0] & 1

    def show(self, now: Moment) -> Json:
        return {
            "stage": int(now.state[two_stage.STAGE]),
            "left": self._left(now),
            "trials_done": int(now.state[two_stage.TRIAL]),
            "trials": self.task.rules.phase_ends[2],
        }

    def details(self, before: Moment, after: Moment) -> Json:
        return {
            "trial": int(before.state[two_stage.TRIAL]) + 1,
            "phase": int(before.state[two_stage.PHASE]),
            "state": int(before.state[two_stage.STAGE]),
            "left": self._left(before),
        }
