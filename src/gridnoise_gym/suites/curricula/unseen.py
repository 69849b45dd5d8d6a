"""The experiment that asks why agents fail on boards that they never saw.

A learner's regret there is split into three parts, which add up to it. The first is the regret of a
network that the solver teaches, on the most boards. The second is what the learner loses beyond
that, on as many boards. The third is what it loses beyond that again, on fewer boards.
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.experiments import conditions, config
from gridnoise_gym.experiments.base import Arrays, Tables
from gridnoise_gym.learners.base import Group
from gridnoise_gym.learners.budget import Checkpoints
from gridnoise_gym.learners.entries import LearnerEntry
from gridnoise_gym.report import statistics
from gridnoise_gym.scoring.policies import Policy
from gridnoise_gym.scoring.scores import Scores, score
from gridnoise_gym.suites.curricula.trainings import BoardTrainings, Game, Training

CONDITIONS = ["env", "agent", "training_boards"]
PARTS = ("taught", "rewards", "few_boards")
PLACES = ("training", "unseen")


class UnseenBoards(BoardTrainings):
    """An experiment that trains each learner in each game on few and on many boards.

    Attributes:
        games: Its envs.
        learners: The learners whose regret is split.
        taught: The learner that the solver teaches. It trains only on the most boards.
        counts: The numbers of training boards, in rising order.
    """

    kind = "unseen-boards"

    class File(BoardTrainings.File):
        """The keys of a file that splits the regret on unseen boards."""

        envs: object = ["PacmanNoisy-Mazes-v0"]
        learners: object = ["vector_ppo"]
        taught: object = "imitation"
        training_boards: object = [16, 200, 2000]
        episodes: Annotated[int, config.whole(2, 10**4)] = 50

    file: File

    def read(self, folder: Path) -> None:
        file = self.file
        self.checkpoints = [file.steps]
        counts = config.each("training_boards", file.training_boards, _read_count)
        self.counts = sorted(set(counts))
        most = self.counts[-1]
        self.games = config.each(
            "envs", file.envs, lambda entry: Game(entry, folder, most, file.test_boards)
        )
        self.learners = config.each(
            "learners", file.learners, lambda entry: conditions.read_learner(entry, folder)
        )
        with config.within("taught"):
            name, algorithm, given = config.learner_entry(file.taught, "imitation")
            checks.choice("algorithm", algorithm, ["imitation"])
            self.taught = LearnerEntry(name, algorithm, given)
        trained = [(each, count) for each in self.learners for count in self.counts]
        names = [each.name for each in self.learners]
        if self.taught.table not in [each.table for each in self.learners]:
            trained.append((self.taught, most))
            names.append(self.taught.name)
        config.distinct("envs", [each.name for each in self.games])
        config.distinct("learners", names)
        self.cases = [Training(game, *each) for game in self.games for each in trained]
        self.settings.update(
            envs=[each.table for each in self.games],
            learners=[each.table for each in self.learners],
            taught=self.taught.table,
            training_boards=self.counts,
        )

    def run_group(self, case: int, group: Group) -> Arrays:
        game, entry, n_boards = training = self.cases[case]
        boards = range(min(n_boards, self.file.test_boards)), game.test_boards
        found: dict[str, list[Scores]] = {place: [] for place in PLACES}

        def look(number: int, k: int, policy: Policy) -> None:
            seed, episodes = int(group.seeds[number]) + (1 << 48), self.file.episodes
            for place, numbers in zip(PLACES, boards, strict=True):
                # All learners share one optimum, or else their regrets could not be subtracted.
                problems, stop = training.problem.on_boards(numbers), group.stop
                found[place].append(
                    score(policy, problems, masked=True, episodes=episodes, seed=seed, stop=stop)
                )

        checkpoints = Checkpoints(self.checkpoints, "steps", at_once=True)
        entry.learner.train(group, training.curriculum, checkpoints, look)
        if len(found["unseen"]) < len(group.agents):
            raise checks.GridnoiseError("The agent cut its scoring short, so a score is missing.")
        results = {
            "exact": np.array([each.is_exact for each in found["unseen"]]),
            "blocked_moves": np.array([each.takes_blocked_moves for each in found["unseen"]]),
        }
        for place, by_agent in found.items():
            results[f"{place}_scores"] = np.array([each.scores for each in by_agent])
            results[f"{place}_regrets"] = np.array([each.regrets for each in by_agent])
        return results

    def tabulate(self, case: int, results: Arrays) -> Tables:
        game, entry, n_boards = self.cases[case]
        who = [dict(zip(CONDITIONS, (game.name, entry.name, n_boards), strict=True))]
        # A board has no score if every policy does equally well there. pandas leaves it out.
        metrics = {
            f"{place}_{name}": pd.DataFrame(results[f"{place}_{name}s"]).mean(axis=1).to_numpy()
            for name in ("score", "regret")
            for place in PLACES
        }
        flags = {name: results[name] for name in ("exact", "blocked_moves")}
        return {
            "summary": statistics.summarise_all(metrics, who),
            "agents": statistics.by_agent(results["seeds"], metrics | flags, who),
        }

    def across_cases(self, tables: Tables) -> Tables:
        """Add the table `split`, with each learner's regret on unseen boards and its three parts.

        The agents of two cases are paired by their seeds.
        """
        if not tables:
            return tables
        regrets = tables["agents"].groupby(CONDITIONS, sort=False)["unseen_regret"]
        by_case = {case: values.to_numpy() for case, values in regrets}
        most, frames = self.counts[-1], []
        for (env, agent, count), regret in by_case.items():
            taught = by_case.get((env, self.taught.name, most))
            at_most = by_case.get((env, agent, most))
            if agent == self.taught.name or taught is None or at_most is None:
                continue  # A shard may lack the cases to compare with.
            parts = dict(zip(PARTS, (taught, at_most - taught, regret - at_most), strict=True))
            who = [dict(zip(CONDITIONS, (env, agent, count), strict=True))]
            frames.append(statistics.summarise_all({"regret": regret} | parts, who))
        if not frames:
            return tables
        return tables | {"split": pd.concat(frames, ignore_index=True)}

    def headline(self, tables: Tables) -> pd.DataFrame:
        summary = tables["summary"]
        scores = summary[summary["metric"].str.endswith("_score")]
        return statistics.spread(scores, CONDITIONS, "metric", 3)


def _read_count(entry: object) -> int:
    return checks.integer("a number of boards", entry, 1, 10**5)
