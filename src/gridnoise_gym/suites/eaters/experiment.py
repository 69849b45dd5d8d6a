"""Nuxoll and Laird's experiment: eaters that keep their episodic memory from board to board."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.experiments import conditions, config, env_entries
from gridnoise_gym.experiments.base import Arrays, Experiment, ExperimentFile, Tables
from gridnoise_gym.kernels.threads import check_stop
from gridnoise_gym.learners.base import Group
from gridnoise_gym.noise import Level, columns_of, is_noisy, level_columns
from gridnoise_gym.report import statistics
from gridnoise_gym.report.statistics import axis
from gridnoise_gym.suites.eaters.agents import STRATEGIES, Eater
from gridnoise_gym.suites.eaters.memory import CUT_OFF, DECAY

_EATER_KEYS = ("decay", "cut_off", "shuffle_weights")
_ACTIONS_PER_POINT = 10  # of the curve of accuracy


class EpisodicMemoryExperiment(Experiment):
    """An experiment in which eaters of each memory strategy play at each noise level.

    An agent has the same seed under all strategies and levels, so that they can be paired.
    """

    kind, job_size = "episodic-memory", 25

    class File(ExperimentFile):
        """The keys of an episodic-memory file. `Eater` checks the last three."""

        env: object = "EatersNoisy-v0"
        strategies: Annotated[Sequence[str], config.choices(STRATEGIES)] = list(STRATEGIES)
        levels: object = [{}]
        iterations: Annotated[int, config.whole(1, 1000)] = 5
        actions: Annotated[int, config.whole(1, 10**4)] = 130
        scored_actions: object = 100
        decay: object = DECAY
        cut_off: object = CUT_OFF
        shuffle_weights: object = False

    file: File

    def read(self, folder: Path) -> None:
        file = self.file
        self.iterations, self.actions, self.cases = file.iterations, file.actions, file.strategies
        self.scored_actions = checks.integer("scored_actions", file.scored_actions, 1, self.actions)
        self.levels = conditions.read_levels(file.levels)
        with config.within("env"):
            self.env = conditions.read_env(file.env, folder, self.levels)
            if "max_episode_steps" in self.env:
                raise checks.GridnoiseError(
                    "actions sets the length of a game, not max_episode_steps."
                )
        for level in self.levels:
            self._eater(self.cases[0], level, 0, 0)
        self.settings.update(env=self.env, levels=self.levels, strategies=self.cases)

    def _eater(self, strategy: str, level: Level, seed: int, noise_seed: int) -> Eater:
        env = env_entries.make_env(
            self.env, max_episode_steps=self.actions, noise_seed=noise_seed, **level
        )
        return Eater(env, strategy, seed=seed, **{key: self.settings[key] for key in _EATER_KEYS})

    def run_group(self, case: int, group: Group) -> Arrays:
        seeds = group.seeds
        noise_seeds = env_entries.noise_seeds(self.env, seeds)
        shape = len(seeds), self.iterations, len(self.levels)
        score = np.empty(shape)
        evaluations, correct = np.zeros((2, *shape, self.actions), np.int8)
        for agent, i in np.ndindex(len(seeds), len(self.levels)):
            own_seeds = int(seeds[agent]), int(noise_seeds[agent])
            eater = self._eater(self.cases[case], self.levels[i], *own_seeds)
            for iteration in range(self.iterations):
                check_stop(group.stop)
                game = eater.play()
                score[agent, iteration, i] = game.scores[: self.scored_actions][-1]
                taken = agent, iteration, i, slice(len(game.scores))
                evaluations[taken], correct[taken] = game.evaluations, game.correct
        return {"score": score, "evaluations": evaluations, "correct": correct}

    def tabulate(self, case: int, results: Arrays) -> Tables:
        agent, levels = [{"agent": self.cases[case]}], level_columns(self.levels)
        axes = agent, axis("iteration", range(1, self.iterations + 1)), levels
        counts = results["correct"], results["evaluations"]
        accuracy = statistics.share(*(each.sum(axis=-1) for each in counts))
        metrics = {"score": results["score"], "accuracy": accuracy}

        # The same share, for every few actions of the whole run.
        firsts = np.arange(0, self.iterations * self.actions, _ACTIONS_PER_POINT)
        in_order = (each.swapaxes(1, 2).reshape(len(each), len(levels), -1) for each in counts)
        curve = statistics.share(
            *(np.add.reduceat(each, firsts, axis=-1, dtype=int) for each in in_order)
        )
        actions = axis(
            "actions", np.minimum(firsts + _ACTIONS_PER_POINT, self.iterations * self.actions)
        )
        curves = statistics.summarise(curve, "accuracy", agent, levels, actions)
        return statistics.tables(results["seeds"], metrics, *axes) | {"curves": curves}

    def across_cases(self, tables: Tables) -> Tables:
        """Add the table `gaps` to the eaters' results: what weighting memories by activation gains.

        The gain is the score of the strategy "activation" minus that of "unbiased" in the last
        iteration, paired by seed. If the run has a level without noise, the table also says how
        each noisy level changes that gain.
        """
        if not tables or not {"activation", "unbiased"} <= set(tables["agents"]["agent"]):
            return tables
        last = tables["agents"][tables["agents"]["iteration"] == self.iterations]
        weighted, unbiased = (
            last.loc[last["agent"] == name, "score"].to_numpy().reshape(-1, self.agents).T
            for name in ("activation", "unbiased")
        )
        gains = weighted - unbiased  # by agent and level
        parts = [statistics.summarise(gains, "gain", level_columns(self.levels))]
        noisy = np.array([is_noisy(level) for level in self.levels])
        if noisy.any() and not noisy.all():
            changes = gains[:, noisy] - gains[:, ~noisy][:, :1]
            levels = level_columns(filter(is_noisy, self.levels))
            parts.append(statistics.summarise(changes, "change_of_gain", levels))
        gaps = pd.concat(parts, ignore_index=True)
        gaps["p"], gaps["verdict"] = statistics.corrected_verdicts(gaps)
        return tables | {"gaps": gaps}

    def headline(self, tables: Tables, metric: str = "score") -> pd.DataFrame:
        rows = tables["summary"][tables["summary"]["metric"] == metric]
        rows = rows.assign(iteration=rows["iteration"].map("iteration {}".format))
        digits = 0 if metric == "score" else 3
        return statistics.spread(rows, [*columns_of(rows), "agent"], "iteration", digits)
