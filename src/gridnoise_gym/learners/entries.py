"""The learners that an experiment can name: ours, or a user's own class."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from gridnoise_gym.core import checks, own_code
from gridnoise_gym.learners import deep_settings
from gridnoise_gym.learners.base import Learner
from gridnoise_gym.learners.deep import BatchedDQNLearner, ImitationLearner, SB3Learner
from gridnoise_gym.learners.objects import OwnClass
from gridnoise_gym.learners.tabular import TabularLearner
from gridnoise_gym.learners.tabular_settings import ALGORITHMS, is_learner
from gridnoise_gym.tasks.base import CENTRED

# This maps each name to a function that makes the learner from the settings that a file gives.
LEARNERS: dict[str, Callable[[dict[str, Any]], Learner]] = {
    **{name: partial(TabularLearner, name) for name in ALGORITHMS},
    "dqn": partial(SB3Learner, "DQNAgent", deep_settings.DQNSettings, "grid"),
    "ppo": partial(SB3Learner, "PPOAgent", deep_settings.PPOSettings, "grid"),
    "vector_ppo": partial(SB3Learner, "VectorPPOAgent", deep_settings.VectorPPOSettings, CENTRED),
    "recurrent_ppo": partial(
        SB3Learner, "RecurrentPPOAgent", deep_settings.RecurrentPPOSettings, CENTRED
    ),
    "imitation": ImitationLearner,
    "batched_dqn": BatchedDQNLearner,
}
# These words end the name of a learner that is told the optimal values, in all results.
READS_SOLVER = "(reads the solver)"
_TAUGHT = ("imitation", "gridnoise_gym.sb3:ImitationAgent")


def shown_name(name: str, agent: object) -> str:
    """Return the name under which a page shows a trained agent, marked if the solver taught it."""
    return f"{name} {READS_SOLVER}" if getattr(agent, "reads_solver", False) else name


class LearnerEntry:
    """One entry of a file's `learners`.

    Making it imports neither torch nor a user's module, so stored results open without them.

    Args:
        name: Its name in the results. `READS_SOLVER` is added if the solver teaches it.
        algorithm: A name in `LEARNERS`, or `"module:Class"`.
        given: The settings that the entry names.
        folder: Where a user's module may lie.

    Attributes:
        settings: The settings as a run records them. For our learners, defaults are filled in.
        needs_boards: Whether it can train only where there are boards to choose from.
    """

    def __init__(
        self, name: str, algorithm: str, given: dict[str, Any], folder: Path = Path()
    ) -> None:
        if algorithm in _TAUGHT and READS_SOLVER not in name:
            name = f"{name} {READS_SOLVER}"
        self.name, self.algorithm, self._folder = name, algorithm, folder
        self.settings, self.needs_boards = given, False
        if ":" not in algorithm:
            checks.choice("algorithm", algorithm, [*LEARNERS, "module:Class"])
            self.settings = self.learner.settings
            self.needs_boards = bool(self.settings.get("replay"))
        elif not own_code.is_portable(algorithm):
            raise checks.GridnoiseError(
                "an agent runs in a process of its own. Put its class in a module, and write "
                '"module:Class".'
            )
        elif given.keys() & {"env", "seed"}:
            raise checks.GridnoiseError("the experiment gives each agent its env and its seed.")

    @property
    def table(self) -> dict[str, Any]:
        """The learner's name, algorithm and settings, as an experiment file would give them."""
        return {"name": self.name, "algorithm": self.algorithm, **self.settings}

    @cached_property
    def learner(self) -> Learner:
        """The object that trains agents with an algorithm and settings from an experiment file.

        If the algorithm is a user's class, reading this property imports its module.
        """
        if self.algorithm in LEARNERS:
            return LEARNERS[self.algorithm](self.settings)
        own_code.make_importable(self.algorithm, self._folder)
        found = checks.imported("algorithm", self.algorithm)
        if not callable(found):
            raise checks.GridnoiseError(f"algorithm: {self.algorithm!r} is not a class.")
        if is_learner(found):
            return TabularLearner(self.algorithm, self.settings)
        return OwnClass(self.algorithm, found, self.settings)
