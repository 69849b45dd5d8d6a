"""Training in one context and testing in another: generalization against learnability."""

import itertools
import math
from pathlib import Path
from typing import Annotated

import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.envs.selectors import ContextSet
from gridnoise_gym.experiments import config
from gridnoise_gym.experiments.base import Arrays, Code, Experiment, ExperimentFile, Job, Tables
from gridnoise_gym.experiments.conditions import CODE_KEYS, read_env, read_learner, read_levels
from gridnoise_gym.experiments.env_entries import EnvEntry
from gridnoise_gym.learners.base import Curriculum, Group, Learner
from gridnoise_gym.learners.cohort import Rounds
from gridnoise_gym.learners.entries import LearnerEntry
from gridnoise_gym.suites.train_test import comparison
from gridnoise_gym.suites.train_test.design import Design, run_agents, seconds_per_agent
from gridnoise_gym.suites.train_test.pictures import read_pictures
from gridnoise_gym.suites.train_test.protocols import PAIR, Protocol

MANY_CASES = 6  # with more, a run ends in one table of verdicts, and draws no case by itself
_BYTES_PER_GPU_JOB = 6 * 10**9


class TrainTest(Experiment):
    """An experiment that trains agents under several protocols, and tests them at each noise level.

    An agent has the same seed and the same noisy MDPs under all protocols, so they are paired.
    """

    cases: list[tuple[EnvEntry, LearnerEntry]]
    kind = "train-test"

    class File(ExperimentFile):
        """The keys of a train-test file. Those that default to None depend on other keys."""

        rounds: Annotated[int, config.whole(1, 10**5)] = 100
        train_games: Annotated[int, config.whole(0, 10**9)] = 10
        test_games: Annotated[int, config.whole(1, 10**9)] = 10
        final_rounds: object = None
        exact_agents: object = None
        protocols: object = [*PAIR, "random"]
        envs: object
        learners: object = [{}]
        levels: object
        pictures: object = None

    file: File

    def read(self, folder: Path) -> None:
        file, settings = self.file, self.settings
        plan = Rounds(file.rounds, file.train_games, file.test_games)
        protocols = config.each("protocols", file.protocols, lambda e: Protocol(e, folder))
        levels = read_levels(file.levels)
        learners = config.each("learners", file.learners, lambda e: read_learner(e, folder))
        envs = config.each("envs", file.envs, lambda e: EnvEntry(read_env(e, folder, levels)))
        has_bound = any(protocol.is_solved for protocol in protocols)
        config.distinct("protocols", [protocol.name for protocol in protocols])
        config.distinct("envs", [env.name for env in envs])
        config.distinct("learners", [learner.name for learner in learners])
        if taken := {"env", "level"} & {learner.name for learner in learners}:
            raise checks.GridnoiseError(f"learners: the name {min(taken)!r} is taken.")
        self.cases = list(itertools.product(envs, learners))

        for key, default in (
            ("final_rounds", min(10, plan.rounds)),
            ("exact_agents", 5 if has_bound else 0),
            ("pictures", not self.has_many_cases),
        ):
            settings[key] = default if settings[key] is None else settings[key]
        pictures = None
        if settings["pictures"] is not False:
            with config.within("pictures"):
                pictures = read_pictures(
                    settings["pictures"], levels, plan.rounds * plan.train_games
                )
        final_rounds = checks.integer("final_rounds", settings["final_rounds"], 1, plan.rounds)
        exact = checks.integer("exact_agents", settings["exact_agents"], int(has_bound))
        self.design = Design(
            self.seed, plan, protocols, levels, final_rounds, min(exact, self.agents), pictures
        )
        config.each("envs", envs, self._check_env)
        if any(protocol.env for protocol in protocols):
            settings["protocols"] = [protocol.entry for protocol in protocols]
        settings.update(
            levels=levels,
            envs=[env.table for env in envs],
            learners=[learner.table for learner in learners],
            pictures=pictures._asdict() if pictures else False,
        )

    def _check_env(self, env: EnvEntry) -> None:
        """Raise now any error that training or testing in this env would raise later."""
        env.check_contexts([ContextSet(self.design.levels)])
        for protocol in self.design.protocols:
            env.changed(protocol.env).check_contexts(map(protocol.selector, self.design.levels))
        # `exact_agents` applies to the envs that can be enumerated, and there must be one.
        none_enumerable = not any(other.problem.is_enumerable for other, _ in self.cases)
        has_bound = any(protocol.is_solved for protocol in self.design.protocols)
        if has_bound or (self.design.exact_agents and none_enumerable):
            purpose = "An exact figure (the protocol 'optimal', or exact_agents)"
            env.problem.task.count_states(purpose)
        env.check_episodes_end()

    def check_case(self, case: int) -> None:
        env, entry = self.cases[case]
        config.each("protocols", self.design.protocols, Protocol.check_name)
        with config.within(f"{entry.name} in {env.name}"):
            learner = entry.learner
            if learner.needs_own_process and not env.is_portable:
                raise checks.GridnoiseError(
                    "this learner runs in a process of its own, which would not know the id. "
                    'Register it in a module, and write it as "module:Id".'
                )
            if 0 < self.design.plan.train_games < (size := learner.vector_envs or 0):
                raise checks.GridnoiseError(
                    f"it plays {size} episodes at once, so a round of fewer would give it several "
                    "times the play of a learner on one env. Raise train_games to at least "
                    f"{size}, or lower vector_envs."
                )
            # The plain training comes first, so that a learner's own faults name no protocol.
            tested_in = env.preferring(learner.obs_type)
            learner.check(Curriculum(tested_in, ContextSet()), tested_in)
            for protocol in self.design.protocols:
                if protocol.env or protocol.observe:
                    curriculum = protocol.curriculum(env, learner.obs_type, self.design.levels[0])
                    with config.within(protocol.name):
                        learner.check(curriculum, tested_in)

    def code_of(self, case: int) -> Code:
        env, entry = self.cases[case]
        return (entry.algorithm, *map(env.table.get, CODE_KEYS)), not self.needs_process(case)

    @property
    def has_many_cases(self) -> bool:
        """Whether the experiment has too many cases for its report to show each by itself."""
        return self.n_cases > MANY_CASES

    def _slowest_training(self, case: int) -> tuple[Learner, Curriculum]:
        """Return a case's learner and its most demanding curriculum, which decide how jobs run.

        A curriculum in which the agent observes the context is more demanding than a plain one.
        """
        env, learner = self.cases[case][0], self.cases[case][1].learner
        observe = max(protocol.observe for protocol in self.design.protocols)
        return learner, Curriculum(env.preferring(learner.obs_type), ContextSet(), observe)

    def needs_process(self, case: int) -> bool:
        learner, curriculum = self._slowest_training(case)
        return not learner.runs_in_kernel(curriculum) and self.cases[case][0].is_portable

    def runs_on_gpu(self, case: int) -> bool:
        learner, curriculum = self._slowest_training(case)
        return learner.runs_on_gpu(curriculum)

    def agents_per_job(self, case: int) -> int:
        learner, curriculum = self._slowest_training(case)
        if not self.gpu:
            return learner.agents_per_job(curriculum)
        # The host holds what each training tried, and the returns.
        task, design = curriculum.problem.task, self.design
        pairs = task.count_states("") * task.n_actions
        each = len(design.levels) * len(design.protocols) * (pairs + 16 * design.plan.rounds)
        return min(max(_BYTES_PER_GPU_JOB // each, 1), math.ceil(self.agents / self.n_shards))

    def run_group(self, case: int, group: Group) -> Arrays:
        env, entry = self.cases[case]
        return run_agents(self.design, env, entry.learner, group)

    def estimate(self, case: int) -> float:
        learner, curriculum = self._slowest_training(case)
        if not learner.runs_in_kernel(curriculum):
            size = min(self.agents, self.agents_per_job(case))
            return self.agents * seconds_per_agent(self.design, self.cases[case][0], learner, size)
        # Only the first agents have exact figures, and only the very first has pictures.
        exact = self.design.exact_agents
        few = range(exact + 1, exact + 1 + min(self.agents_per_job(case), 10))
        plain = self._time(Job(case, few)) / len(few)
        solved = self._time(Job(case, range(exact - 1, exact))) if exact else 0
        return plain * (self.agents - exact) + solved * exact

    def tabulate(self, case: int, results: Arrays) -> Tables:
        env, learner = self.cases[case]
        return comparison.tabulate(self.design, {"env": env.name, "agent": learner.name}, results)

    def across_cases(self, tables: Tables) -> Tables:
        return comparison.with_corrected_verdicts(tables)

    def headline(self, tables: Tables) -> pd.DataFrame:
        if self.has_many_cases and "gap" in tables:
            return comparison.verdict_table(tables)
        return comparison.returns_table(tables)
