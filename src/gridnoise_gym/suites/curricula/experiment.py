"""The experiment on curricula that replay generated boards.

It measures how well the usual estimates rank boards by their true regret, and whether replay by the
exact regret trains a better agent.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.envs.priorities import (
    BY_GAPS,
    PRIORITIES,
    add_episodes,
    costs_of_step,
    new_records,
)
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.experiments import config
from gridnoise_gym.experiments.base import Arrays, Tables
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.base import Group
from gridnoise_gym.learners.budget import Checkpoints
from gridnoise_gym.learners.entries import LearnerEntry
from gridnoise_gym.report import statistics
from gridnoise_gym.scoring.episodes import Evaluator
from gridnoise_gym.scoring.policies import Policy
from gridnoise_gym.scoring.scores import score
from gridnoise_gym.suites.curricula.trainings import BoardTrainings, Game, Training

UNIFORM, REGRET = "uniform", "regret"
STAGES = {"early": 0.1, "late": 1.0}  # shares of the steps
_RANKING_PRIORITIES = [name for name in PRIORITIES if name != UNIFORM]
# Jobs store their estimates in this order. Those of version 0.2.0 lack the last.
RANKERS = (REGRET, "best_return", "learnability", "failure_rate", BY_GAPS)
METRICS = ("mean_score", "worst_tenth")
# Each priority that reads the solver has a table of its leads over the others, with this name.
LEADS = {REGRET: "gaps", BY_GAPS: BY_GAPS}


class Curricula(BoardTrainings):
    """An experiment that trains one learner under each priority of `BoardReplay`.

    Each priority is a case, and the first case draws boards uniformly.
    """

    kind = "curricula"

    class File(BoardTrainings.File):
        """The keys of a file that compares curricula."""

        env: object = "PacmanNoisy-Mazes-v0"
        learner: object = "vector_ppo"
        priorities: Annotated[Sequence[str], config.choices(PRIORITIES)] = list(_RANKING_PRIORITIES)
        training_boards: Annotated[int, config.whole(3, 10**5)] = 500
        ranked_boards: Annotated[int, config.whole(3, 10**4)] = 100
        episodes: Annotated[int, config.whole(2, 1000)] = 10

    file: File

    def read(self, folder: Path) -> None:
        file = self.file
        self.n_training, self.n_test = file.training_boards, file.test_boards
        self.n_ranked, self.episodes = min(file.ranked_boards, self.n_training), file.episodes
        self.checkpoints = [round(share * file.steps) for share in STAGES.values()]
        with config.within("learner"):
            name, algorithm, given = config.learner_entry(file.learner, "vector_ppo")
            checks.choice("algorithm", algorithm, ["vector_ppo"])
            if given.pop("replay", None) is not None:
                raise checks.GridnoiseError("priorities sets replay. Leave it out here.")
            entries = [
                LearnerEntry(priority, algorithm, given | {"replay": priority})
                for priority in dict.fromkeys([UNIFORM, *file.priorities])
            ]
        with config.within("env"):
            self.game = Game(file.env, folder, self.n_training, self.n_test)
        self.cases = [Training(self.game, entry, self.n_training) for entry in entries]
        learner = entries[0].table | {"name": name}
        del learner["replay"]
        self.settings.update(env=self.game.table, learner=learner, priorities=file.priorities)

    def run_group(self, case: int, group: Group) -> Arrays:
        training, seeds = self.cases[case], group.seeds.tolist()
        problem = training.problem
        found: dict[str, list[Any]] = {"unseen": [], "ranked": []}

        def look(number: int, k: int, policy: Policy) -> None:
            if case == 0:
                exact = score(policy, problem.on_boards(range(self.n_ranked)), stop=group.stop)
                seed = seeds[number] + ((k + 1) << 48)
                estimates = self._estimates(problem, policy, exact.optimal, seed)
                found["ranked"].append([exact.regrets, *estimates])
            if k == len(STAGES) - 1:
                exact = score(policy, problem.on_boards(self.game.test_boards), stop=group.stop)
                found["unseen"].append([exact.regrets, exact.scores])

        checkpoints = Checkpoints(self.checkpoints, "steps")
        training.entry.learner.train(group, training.curriculum, checkpoints, look)
        regrets, scores = np.swapaxes(found["unseen"], 0, 1)
        ranked = np.reshape(found["ranked"], (len(seeds), len(STAGES), 1 + len(RANKERS), -1))
        return {"regrets": regrets, "scores": scores, "ranked": ranked}

    def _estimates(
        self, problem: Problem, policy: Policy, optimal: Array, seed: int
    ) -> list[Array]:
        """Play a policy on generated boards, and estimate how much each is worth replaying.

        The result has an array over boards for each name in `RANKERS`. All are priorities of
        `BoardReplay`, but for the share of episodes that were not won.
        """
        records = new_records(np.arange(self.n_ranked))
        places = records["board"].repeat(self.episodes)
        (returns, costs), wins = np.zeros((2, len(places))), np.zeros(len(places), bool)
        evaluator = Evaluator(problem, [{}], len(places), graded=True)
        for step in evaluator.steps(policy.actor(seed), seed, options={"board": places}):
            returns[step.playing] += step.rewards
            costs[step.playing] += costs_of_step(step.info, step.truncated)[step.playing]
            wins[step.playing] = step.won
        records["optimal"] = optimal
        add_episodes(records, places, returns, wins, costs, self.episodes)
        # Rounding keeps boards with equal counts of wins tied.
        records["win_rate"] = records["win_rate"].round(9)
        found = {name: PRIORITIES[name](records).round(9) for name in _RANKING_PRIORITIES}
        found["failure_rate"] = 1 - records["win_rate"]
        return [found[name] for name in RANKERS]

    def tabulate(self, case: int, results: Arrays) -> Tables:
        who, scores = [{"priority": self.cases[case].entry.name}], pd.DataFrame(results["scores"])
        tenth = math.ceil(self.n_test / 10)
        worst = scores.apply(lambda row: row.nsmallest(tenth).mean(), axis=1)
        metrics = dict(zip(METRICS, map(np.array, (scores.mean(axis=1), worst)), strict=True))
        tables = statistics.tables(results["seeds"], metrics, who)
        numbers = statistics.axis("board", self.game.test_boards)
        tables["boards"] = statistics.summarise(results["regrets"], REGRET, who, numbers)
        if case == 0:
            by_stage = results["ranked"].reshape(-1, *results["ranked"].shape[2:])
            fits = [pd.DataFrame(each.T).corr("spearman").iloc[0, 1:] for each in by_stage]
            rankers = RANKERS[: by_stage.shape[1] - 1]
            axes = statistics.axis("stage", STAGES), statistics.axis("ranker", rankers)
            by_agent = np.reshape(fits, (len(scores), -1))
            tables["ranking"] = statistics.summarise(by_agent, "rank_correlation", *axes)
        return tables

    def across_cases(self, tables: Tables) -> Tables:
        """Add the tables of `LEADS` to a run's results, to compare ways to choose training boards.

        Each says how much more agents score when boards are replayed by one priority than by each
        other. The agents of two priorities are paired by their seeds.
        """
        if not tables:
            return tables
        agents = tables["agents"]
        names = list(agents["priority"].unique())
        wide = agents.pivot(index="agent_number", columns="priority", values=[*METRICS])
        tables = dict(tables)
        for priority, table in LEADS.items():
            others = [name for name in names if name != priority]
            if priority not in names or not others:
                continue
            leads = {
                metric: wide[metric][others].rsub(wide[metric][priority], axis=0).to_numpy()
                for metric in METRICS
            }
            gaps = tables[table] = statistics.summarise_all(leads, statistics.axis("over", others))
            gaps["p"], gaps["verdict"] = statistics.corrected_verdicts(gaps)
        return tables

    def headline(self, tables: Tables) -> pd.DataFrame:
        return statistics.spread(tables["summary"], ["priority"], "metric", 3)
