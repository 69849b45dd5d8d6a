"""The base of the experiments that train each tabular agent twice: clean, and in noise."""

from pathlib import Path

from gridnoise_gym.core import checks
from gridnoise_gym.envs.selectors import ContextSet
from gridnoise_gym.experiments import config
from gridnoise_gym.experiments.base import Code, Experiment
from gridnoise_gym.experiments.conditions import CODE_KEYS, read_env, read_learner
from gridnoise_gym.experiments.env_entries import EnvEntry
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.base import Curriculum, Group, Testing, Trained
from gridnoise_gym.learners.cohort import Rounds
from gridnoise_gym.learners.entries import LEARNERS, LearnerEntry
from gridnoise_gym.learners.population import SEES_ALL
from gridnoise_gym.learners.tabular import TabularLearner
from gridnoise_gym.learners.tabular_settings import ALGORITHMS, TabularSettings
from gridnoise_gym.mdp.model import MDP
from gridnoise_gym.noise import CLEAN, Level

NO_NOISE = CLEAN | {"slip": 0.0}
_THAT_LEARN = [name for name in ALGORITHMS if name != "random"]


class PairedTraining(Experiment):
    """An experiment that trains tabular learners both clean and in noise.

    It does so for several budgets of episodes, in envs that must be enumerable. Each case is a
    tuple that begins with its `EnvEntry`.
    """

    def read_shared(self, folder: Path, levels: list[Level]) -> list[EnvEntry]:
        """Read the file's `learners`, `budgets` and `envs`, and return the envs.

        An env must not set a field of the noise that `levels` set.
        """
        settings = self.settings

        def learner(entry: object) -> LearnerEntry:
            found = read_learner(entry, folder)
            if found.algorithm in LEARNERS:
                checks.choice("algorithm", found.algorithm, _THAT_LEARN)
            return found

        def env(entry: object) -> EnvEntry:
            found = EnvEntry(read_env(entry, folder, levels))
            found.problem.task.count_states("This experiment")
            found.check_episodes_end()
            return found

        budgets = config.each(
            "budgets", settings["budgets"], lambda n: checks.integer("it", n, 1, 10**9)
        )
        self.budgets = sorted(set(budgets))
        self.learners = config.each("learners", settings["learners"], learner)
        envs = config.each("envs", settings["envs"], env)
        config.distinct("learners", [each.name for each in self.learners])
        config.distinct("envs", [each.name for each in envs])
        settings.update(
            budgets=self.budgets,
            learners=[each.table for each in self.learners],
            envs=[each.table for each in envs],
        )
        return envs

    def check_agents(self) -> None:
        for entry in self.learners:
            with config.within(entry.name):
                self.check_learner(rule_of(entry))
        if any(env.problem.view_radius for env, *_ in self.cases):
            raise checks.GridnoiseError(SEES_ALL)
        super().check_agents()

    def check_learner(self, settings: TabularSettings) -> None:
        """Raise if the experiment cannot use a tabular learner with these settings."""

    def code_of(self, case: int) -> Code:
        of_env = map(self.cases[case][0].table.get, CODE_KEYS)
        return (*of_env, *(each.algorithm for each in self.learners)), True

    def mdp(self, env: EnvEntry, stop: Array) -> MDP:
        """Return an env's MDP for one job to solve. Solving it ends early when `stop` is set."""
        mdp = env.problem.with_noise().mdp()
        mdp.stop = stop
        return mdp

    def train(
        self, env: EnvEntry, entry: LearnerEntry, group: Group, level: Level, test_games: int = 0
    ) -> dict[tuple[int, int], Trained]:
        """Train a group of agents for each budget, once clean and once at a noise level.

        With `test_games`, the agents are then tested at that level. Without, their policies are
        kept. A result's key is the budget's position, and 0 for clean or 1 for noisy training.
        """
        found = {}
        tests, keep = ([level], 0) if test_games else ([], len(group.agents))
        for place, budget in enumerate(self.budgets):
            testing = Testing(env.problem, tests, Rounds(1, budget, test_games or 1), keep)
            for is_noisy, context in enumerate([NO_NOISE, level]):
                curriculum = Curriculum(env.problem, ContextSet([context]))
                found[place, is_noisy] = entry.learner.train_and_test(group, curriculum, testing)
        return found


def rule_of(entry: LearnerEntry) -> TabularSettings:
    """Return the settings of a tabular learner, or raise if the entry names another kind."""
    if not isinstance(entry.learner, TabularLearner):
        raise checks.GridnoiseError("this experiment takes only compiled tabular learners.")
    return entry.learner.rule
