"""Training in one context and testing in another: generalization against learnability."""

import itertools
import math
from pathlib import Path
from typing import Any, ClassVar

import pandas as pd

from gridnoise_gym import checks
from gridnoise_gym.agents.cohort import Rounds
from gridnoise_gym.envs.selectors import ContextSet
from gridnoise_gym.experiments import config
from gridnoise_gym.experiments.base import Arrays, Code, Experiment, Job, Tables
from gridnoise_gym.experiments.conditions import CODE_KEYS, read_env, read_learner, read_levels
from gridnoise_gym.suites.train_test import comparison
from gridnoise_gym.suites.train_test.design import Design, run_agents, seconds_per_agent
from gridnoise_gym.suites.train_test.pictures import read_pictures
from gridnoise_gym.suites.train_test.protocols import PAIR, Protocol
from gridnoise_gym.training.entries import LearnerEntry
from gridnoise_gym.training.trainer import Group, Trainer, trainer_for
from gridnoise_gym.training.worlds import World, make_env

MANY_CASES = 6  # with more, a run ends in one table of verdicts, and draws no case by itself
_BYTES_PER_GPU_JOB = 6 * 10**9


class TrainTest(Experiment):
    """Every learner in every env, tested at every level, after each protocol's training.

    An agent has the same seed and the same noisy MDPs under all protocols, so they are paired.
    """

    cases: list[tuple[World, LearnerEntry]]
    kind = "train-test"
    defaults: ClassVar[dict[str, Any]] = {
        "rounds": 100,
        "train_games": 10,
        "test_games": 10,
        "final_rounds": None,
        "exact_agents": None,
        "protocols": [*PAIR, "random"],
        "envs": None,
        "learners": [{}],
        "levels": None,
        "pictures": None,
    }

    def read(self, folder: Path) -> None:
        settings = self.settings
        plan = Rounds(
            self.whole("rounds", 1, 10**5),
            self.whole("train_games", 0, 10**9),
            self.whole("test_games", 1, 10**9),
        )
        protocols = config.each("protocols", settings["protocols"], lambda e: Protocol(e, folder))
        levels = read_levels(settings["levels"])
        learners = config.each("learners", settings["learners"], lambda e: read_learner(e, folder))
        worlds = config.each("envs", settings["envs"], lambda e: World(read_env(e, folder, levels)))
        has_bound = any(protocol.is_solved for protocol in protocols)
        config.distinct("protocols", [protocol.name for protocol in protocols])
        config.distinct("envs", [world.entry["name"] for world in worlds])
        config.distinct("learners", [learner.name for learner in learners])
        if taken := {"env", "level"} & {learner.name for learner in learners}:
            raise checks.GridnoiseError(f"learners: the name {min(taken)!r} is taken.")
        self.cases = list(itertools.product(worlds, learners))
        self._trainers: dict[int, Trainer] = {}

        for key, default in (
            ("final_rounds", min(10, plan.rounds)),
            ("exact_agents", 5 * has_bound),
            ("pictures", not self.has_many_cases),
        ):
            settings[key] = default if settings[key] is None else settings[key]
        pictures = None
        if settings["pictures"] is not False:
            with config.within("pictures"):
                pictures = read_pictures(
                    settings["pictures"], levels, plan.rounds * plan.train_games
                )
        self.design = Design(
            self.seed,
            plan,
            protocols,
            levels,
            self.whole("final_rounds", 1, plan.rounds),
            min(self.whole("exact_agents", int(has_bound)), self.agents),
            pictures,
        )
        config.each("envs", worlds, self._check_world)
        if any(not learner.is_own and learner.is_tabular for learner in learners):
            config.each("protocols", protocols, Protocol.check_tabular)
        if any(protocol.env for protocol in protocols):
            settings["protocols"] = [protocol.entry for protocol in protocols]
        settings.update(
            levels=levels,
            envs=[world.entry for world in worlds],
            learners=[learner.entry for learner in learners],
            pictures=pictures._asdict() if pictures else False,
        )

    def _check_world(self, world: World) -> None:
        """Raise now whatever error training and testing would raise about its contexts."""
        world.check([ContextSet(self.design.levels)])
        for protocol in self.design.protocols:
            world.changed(protocol.env).check(list(map(protocol.selector, self.design.levels)))
        # `exact_agents` applies to the envs that can be enumerated, and there must be one.
        none_enumerable = not any(other.is_enumerable for other, _ in self.cases)
        has_bound = any(protocol.is_solved for protocol in self.design.protocols)
        if has_bound or (self.design.exact_agents and none_enumerable):
            world.task.count_states("An exact figure (the protocol 'optimal', or exact_agents)")
        world.check_episodes_end()

    def check_case(self, case: int) -> None:
        world, learner = self.cases[case]
        with config.within(f"{learner.name} in {world.entry['name']}"):
            if not (learner.is_tabular or world.is_portable):
                raise checks.GridnoiseError(
                    "this learner runs in a process of its own, which would not know the id. "
                    'Register it in a module, and write it as "module:Id".'
                )
            if learner.is_tabular:
                config.each("protocols", self.design.protocols, Protocol.check_tabular)
            if 0 < self.design.plan.train_games < (size := learner.vector_envs or 0):
                raise checks.GridnoiseError(
                    f"it plays {size} episodes at once, so a round of fewer would give it several "
                    "times the play of a learner on one env. Raise train_games to at least "
                    f"{size}, or lower vector_envs."
                )
            seen = world.preferring(learner.obs_type)
            for observe in {protocol.observe for protocol in self.design.protocols}:
                learner.check(make_env(seen.entry), observe)
            for protocol in filter(lambda each: each.env, self.design.protocols):
                with config.within(protocol.name):
                    seen.check_transfer(protocol.env, learner.is_tabular and world.is_enumerable)

    def code_of(self, case: int) -> Code:
        world, learner = self.cases[case]
        return (learner.algorithm, *map(world.entry.get, CODE_KEYS)), not self.needs_process(case)

    @property
    def has_many_cases(self) -> bool:
        """Whether there are too many cases to show each."""
        return self.n_cases > MANY_CASES

    def _trainer(self, case: int) -> Trainer:
        """Return the slowest trainer that a case needs, which decides how its jobs run."""
        if case not in self._trainers:
            (world, learner), protocols = self.cases[case], self.design.protocols
            self._trainers[case] = trainer_for(learner, world, max(p.observe for p in protocols))
        return self._trainers[case]

    def needs_process(self, case: int) -> bool:
        return not self._trainer(case).is_compiled and self.cases[case][0].is_portable

    def runs_on_gpu(self, case: int) -> bool:
        return self._trainer(case).runs_on_gpu

    def agents_per_job(self, case: int) -> int:
        if not self.gpu:
            return self._trainer(case).agents_per_job
        # The host holds what each training tried, and the returns.
        task, design = self.cases[case][0].task, self.design
        pairs = task.count_states("") * task.n_actions
        each = len(design.levels) * len(design.protocols) * (pairs + 16 * design.plan.rounds)
        return min(max(_BYTES_PER_GPU_JOB // each, 1), math.ceil(self.agents / self.n_shards))

    def run_group(self, case: int, group: Group) -> Arrays:
        return run_agents(self.design, *self.cases[case], group)

    def estimate(self, case: int) -> float:
        if not self._trainer(case).is_compiled:
            size = min(self.agents, self.agents_per_job(case))
            return self.agents * seconds_per_agent(self.design, *self.cases[case], size)
        # Only the first agents have exact figures, and only the very first has pictures.
        exact = self.design.exact_agents
        few = range(exact + 1, exact + 1 + min(self.agents_per_job(case), 10))
        plain = self._time(Job(case, few)) / len(few)
        solved = self._time(Job(case, range(exact - 1, exact))) if exact else 0
        return plain * (self.agents - exact) + solved * exact

    def tabulate(self, case: int, results: Arrays) -> Tables:
        world, learner = self.cases[case]
        return comparison.tabulate(
            self.design, {"env": world.entry["name"], "agent": learner.name}, results
        )

    def across_cases(self, tables: Tables) -> Tables:
        return comparison.with_corrected_verdicts(tables)

    def headline(self, tables: Tables) -> pd.DataFrame:
        if self.has_many_cases and "gap" in tables:
            return comparison.verdict_table(tables)
        return comparison.returns_table(tables)
