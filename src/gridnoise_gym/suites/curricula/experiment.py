"""The experiment on curricula that replay generated boards.

It measures how well the usual estimates rank boards by their true regret, and whether replay by the
exact regret trains a better agent.
"""

import functools
import math
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.envs.priorities import PRIORITIES, add_episodes, new_records
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.selectors import ContextSchedule
from gridnoise_gym.experiments import conditions, config
from gridnoise_gym.experiments.base import Arrays, Experiment, ExperimentFile, Tables
from gridnoise_gym.experiments.env_entries import EnvEntry
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.base import Curriculum, Group
from gridnoise_gym.learners.budget import Checkpoints
from gridnoise_gym.learners.entries import LearnerEntry
from gridnoise_gym.report import statistics
from gridnoise_gym.scoring import splits
from gridnoise_gym.scoring.episodes import Evaluator
from gridnoise_gym.scoring.policies import Policy
from gridnoise_gym.scoring.scores import score
from gridnoise_gym.tasks.boards import with_boards

UNIFORM, REGRET = "uniform", "regret"
STAGES = {"early": 0.1, "late": 1.0}  # shares of the steps
_RANKING_PRIORITIES = [name for name in PRIORITIES if name != UNIFORM]
RANKERS = (*_RANKING_PRIORITIES, "failure_rate")
METRICS = ("mean_score", "worst_tenth")


class Curricula(Experiment):
    """An experiment that trains one learner under each priority of `BoardReplay`.

    Each priority is a case, and the first case draws boards uniformly.
    """

    cases: list[LearnerEntry]
    kind, job_size = "curricula", 1

    class File(ExperimentFile):
        """The keys of a file that compares curricula."""

        env: object = "PacmanNoisy-Mazes-v0"
        learner: object = "vector_ppo"
        priorities: Annotated[Sequence[str], config.choices(PRIORITIES)] = list(_RANKING_PRIORITIES)
        steps: Annotated[int, config.whole(10)] = 1_000_000
        training_boards: Annotated[int, config.whole(3, 10**5)] = 500
        test_boards: Annotated[int, config.whole(1, 10**4)] = 100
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
            self.cases = [
                LearnerEntry(priority, algorithm, given | {"replay": priority})
                for priority in dict.fromkeys([UNIFORM, *file.priorities])
            ]
        with config.within("env"):
            entry = conditions.read_env(file.env, folder)
            if "boards" in entry:
                raise checks.GridnoiseError("training_boards sets the boards. Leave them out here.")
            self.task = with_boards(EnvEntry(entry).problem.task, "A curriculum")
        with config.within("training_boards"):
            self.env = EnvEntry({"noise_seed": 0} | entry | {"boards": range(self.n_training)})
        self.problem = self.env.preferring(self.cases[0].learner.obs_type)
        self._curriculum = Curriculum(self.problem, ContextSchedule({0: {}}, "steps"))
        learner = self.cases[0].table | {"name": name}
        del learner["replay"]
        self.settings.update(env=entry, learner=learner, priorities=file.priorities)

    @functools.cached_property
    def test_boards(self) -> list[int]:
        """The numbers of the generated boards on which agents are tested.

        They are the first boards after those of training whose walls no training board has.
        """
        return splits.unseen_boards(self.task, range(self.n_training), self.n_test)

    def check_case(self, case: int) -> None:
        learner = self.cases[case].learner
        learner.check(self._curriculum, self.problem)
        self.problem.on_board(self.test_boards[0]).check_solvable()
        checks.integer("vector_envs", learner.vector_envs, 1, self.checkpoints[0])

    def needs_process(self, case: int) -> bool:
        return True

    def run_group(self, case: int, group: Group) -> Arrays:
        problem, seeds = self.problem, group.seeds.tolist()
        found: dict[str, list[Any]] = {"unseen": [], "ranked": []}

        def look(number: int, k: int, policy: Policy) -> None:
            if case == 0:
                exact = score(policy, problem.on_boards(range(self.n_ranked)), stop=group.stop)
                seed = seeds[number] + ((k + 1) << 48)
                estimates = self._estimates(problem, policy, exact.optimal, seed)
                found["ranked"].append([exact.regrets, *estimates])
            if k == len(STAGES) - 1:
                exact = score(policy, problem.on_boards(self.test_boards), stop=group.stop)
                found["unseen"].append([exact.regrets, exact.scores])

        checkpoints = Checkpoints(self.checkpoints, "steps")
        self.cases[case].learner.train(group, self._curriculum, checkpoints, look)
        regrets, scores = np.swapaxes(found["unseen"], 0, 1)
        ranked = np.reshape(found["ranked"], (len(seeds), len(STAGES), 1 + len(RANKERS), -1))
        return {"regrets": regrets, "scores": scores, "ranked": ranked}

    def _estimates(
        self, problem: Problem, policy: Policy, optimal: Array, seed: int
    ) -> list[Array]:
        """Play a policy on generated boards, and estimate how much each is worth replaying.

        The result has an array over boards for each name in `RANKERS`: the priorities of
        `BoardReplay` that rank boards, and then the share of episodes that were not won.
        """
        records = new_records(np.arange(self.n_ranked))
        places = records["board"].repeat(self.episodes)
        returns, wins = np.zeros(len(places)), np.zeros(len(places), bool)
        evaluator = Evaluator(problem, [{}], len(places))
        for step in evaluator.steps(policy.actor(seed), seed, options={"board": places}):
            returns[step.playing] += step.rewards
            wins[step.playing] = step.won
        records["optimal"] = optimal
        add_episodes(records, places, returns, wins, self.episodes)
        # Rounding keeps boards with equal counts of wins tied.
        records["win_rate"] = records["win_rate"].round(9)
        found = [PRIORITIES[name](records).round(9) for name in _RANKING_PRIORITIES]
        return [*found, 1 - records["win_rate"]]

    def tabulate(self, case: int, results: Arrays) -> Tables:
        who, scores = [{"priority": self.cases[case].name}], pd.DataFrame(results["scores"])
        tenth = math.ceil(self.n_test / 10)
        worst = scores.apply(lambda row: row.nsmallest(tenth).mean(), axis=1)
        metrics = dict(zip(METRICS, map(np.array, (scores.mean(axis=1), worst)), strict=True))
        tables = statistics.tables(results["seeds"], metrics, who)
        numbers = statistics.axis("board", self.test_boards)
        tables["boards"] = statistics.summarise(results["regrets"], REGRET, who, numbers)
        if case == 0:
            by_stage = results["ranked"].reshape(-1, *results["ranked"].shape[2:])
            fits = [pd.DataFrame(each.T).corr("spearman").iloc[0, 1:] for each in by_stage]
            axes = statistics.axis("stage", STAGES), statistics.axis("ranker", RANKERS)
            by_agent = np.reshape(fits, (len(scores), -1))
            tables["ranking"] = statistics.summarise(by_agent, "rank_correlation", *axes)
        return tables

    def across_cases(self, tables: Tables) -> Tables:
        """Add the table `gaps` to a run's results, to compare ways to choose training boards.

        It says how much more agents score when boards are replayed by their regret than by each
        other priority. The agents of two priorities are paired by their seeds.
        """
        if not tables or REGRET not in set(tables["agents"]["priority"]):
            return tables
        wide = tables["agents"].pivot(index="agent_number", columns="priority", values=[*METRICS])
        others = [each.name for each in self.cases if each.name != REGRET]
        leads = {
            metric: wide[metric][others].rsub(wide[metric][REGRET], axis=0).to_numpy()
            for metric in METRICS
        }
        gaps = statistics.summarise_all(leads, statistics.axis("over", others))
        gaps["p"], gaps["verdict"] = statistics.corrected_verdicts(gaps)
        return tables | {"gaps": gaps}

    def headline(self, tables: Tables) -> pd.DataFrame:
        return statistics.spread(tables["summary"], ["priority"], "metric", 3)
