"""What this suite's experiments share: agents train on some boards, and are scored on others."""

import functools
from pathlib import Path
from typing import Annotated, NamedTuple

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.selectors import ContextSchedule
from gridnoise_gym.experiments import conditions, config
from gridnoise_gym.experiments.base import Code, Experiment, ExperimentFile
from gridnoise_gym.experiments.env_entries import EnvEntry
from gridnoise_gym.learners.base import Curriculum
from gridnoise_gym.learners.entries import LearnerEntry
from gridnoise_gym.scoring import splits
from gridnoise_gym.tasks.base import CENTRED
from gridnoise_gym.tasks.boards import with_boards


class Game:
    """One env of an experiment, with the boards on which its agents are tested.

    Args:
        entry: Its entry in the file.
        folder: Where the paths in that entry start from.
        most_boards: The most boards that an agent trains on. They are the first ones.
        n_test: How many boards to test on.

    Attributes:
        table: The entry in full.
    """

    def __init__(self, entry: object, folder: Path, most_boards: int, n_test: int) -> None:
        self.table = conditions.read_env(entry, folder)
        if "boards" in self.table:
            raise checks.GridnoiseError("training_boards sets the boards. Leave them out here.")
        self._env = EnvEntry({"noise_seed": 0} | self.table)
        self.name, self.task = self._env.name, with_boards(self._env.problem.task, "This kind")
        checks.integer("training_boards", most_boards, 1, self.task.n_boards)
        self._most_boards, self._n_test = most_boards, n_test

    def on_first(self, n_boards: int) -> EnvEntry:
        """Return the env that draws each episode's board from the first `n_boards`."""
        return self._env.changed({"boards": range(n_boards)})

    @functools.cached_property
    def test_boards(self) -> list[int]:
        """The first boards after those of training whose walls no training board has."""
        return splits.unseen_boards(self.task, range(self._most_boards), self._n_test)


class Training(NamedTuple):
    """One case of an experiment: a learner on the first `n_boards` boards of a game."""

    game: Game
    entry: LearnerEntry
    n_boards: int

    @property
    def problem(self) -> Problem:
        """The game on the training boards, as the learner sees it."""
        learner = self.entry.learner
        view = CENTRED if learner.takes_offered_planes else learner.obs_type
        return self.game.on_first(self.n_boards).preferring(view)

    @property
    def curriculum(self) -> Curriculum:
        """The game on the training boards, under a noise that never changes."""
        return Curriculum(self.problem, ContextSchedule({0: {}}, "steps"))


class BoardTrainings(Experiment):
    """An experiment that trains agents on numbered boards, and scores them on unseen ones.

    Attributes:
        checkpoints: The steps of training after which agents are scored.
    """

    cases: list[Training]
    checkpoints: list[int]
    job_size = 1

    class File(ExperimentFile):
        """The keys that all such experiments have."""

        steps: Annotated[int, config.whole(10)] = 1_000_000
        test_boards: Annotated[int, config.whole(1, 10**4)] = 100

    def check_case(self, case: int) -> None:
        game, entry, _ = training = self.cases[case]
        with config.within(f"{entry.name} in {game.name}"):
            problem = training.problem
            problem.on_boards(game.test_boards)[0].check_solvable()
            entry.learner.check(training.curriculum, problem)
            checks.integer("vector_envs", entry.learner.vector_envs or 1, 1, self.checkpoints[0])

    def code_of(self, case: int) -> Code:
        game, entry, _ = self.cases[case]
        return (entry.algorithm, *map(game.table.get, conditions.CODE_KEYS)), False

    def needs_process(self, case: int) -> bool:
        return True
