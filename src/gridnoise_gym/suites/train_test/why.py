"""Why clean training wins: regret split into its causes, and a test of the hot stove effect."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import scipy

from gridnoise_gym.core import checks
from gridnoise_gym.experiments import config
from gridnoise_gym.experiments.base import Arrays, ExperimentFile, Tables
from gridnoise_gym.experiments.env_entries import EnvEntry, noise_seeds
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.base import Group
from gridnoise_gym.learners.tabular_settings import TabularSettings
from gridnoise_gym.mdp.evaluating import greedy_policy
from gridnoise_gym.mdp.model import MDP
from gridnoise_gym.mdp.solving import best_actions
from gridnoise_gym.mdp.transfer import transfer_regret
from gridnoise_gym.report import statistics
from gridnoise_gym.report.statistics import axis
from gridnoise_gym.scoring.policies import GreedyPolicy
from gridnoise_gym.suites.train_test.paired import NO_NOISE, PairedTraining, rule_of
from gridnoise_gym.suites.train_test.protocols import PAIR

CAUSES = ("burnt", "outbid", "untried")
_METRICS = (
    *("exact_return", "regret", "transfer_regret", "learning_error"),
    *CAUSES,
    "regained",
)


class WhyCleanWins(PairedTraining):
    """An experiment that splits the regret of clean and of noisy training into its causes.

    Every learner is trained both ways in every noisy env, and all returns are exact.
    """

    cases: list[tuple[EnvEntry]]
    kind, job_size = "regret-split", 8

    class File(ExperimentFile):
        """The keys of a file that splits regret into its causes."""

        envs: object
        learners: object = [{}]
        budgets: object = [100, 1000, 10_000]
        stopped_below: Annotated[float, config.number(0, 1)] = 0.001
        burnt_below: Annotated[float, config.number(-1e9, 1e9)] = -10.0

    file: File

    def read(self, folder: Path) -> None:
        self.cases = [(env,) for env in self.read_shared(folder, [])]

    def check_learner(self, settings: TabularSettings) -> None:
        if not hasattr(settings, "discount"):
            raise checks.GridnoiseError("it needs a setting discount, to tell its optimal actions.")

    def needs_process(self, case: int) -> bool:
        return self.cases[case][0].is_portable  # Its many small sweeps would hold the GIL.

    def run_group(self, case: int, group: Group) -> Arrays:
        (env,), seeds = self.cases[case], group.seeds
        mdp = self.mdp(env, group.stop)
        trained = [self.train(env, each, group, {}) for each in self.learners]
        settings = [rule_of(each) for each in self.learners]
        discounts, clean = {each.discount for each in settings}, mdp.with_context(NO_NOISE)
        best_clean = {discount: _best(clean, discount) for discount in discounts}
        values = np.empty((len(seeds), len(trained), len(self.budgets), 2, len(_METRICS)))
        for agent, seed in enumerate(noise_seeds(env.table, seeds)):
            noisy = mdp.with_context(noise_seed=seed)
            transfer = transfer_regret(clean, noisy)
            best = best_clean, {discount: _best(noisy, discount) for discount in discounts}
            for k, learner in enumerate(settings):
                for (budget, is_noisy), result in trained[k].items():
                    greedy = result.policies[agent]
                    assert isinstance(greedy, GreedyPolicy)
                    assert result.tried is not None
                    q, optimal = greedy.q, best[is_noisy][learner.discount]
                    stopped = stopped_trying(
                        learner,
                        q,
                        result.tried[agent],
                        optimal,
                        self.file.stopped_below,
                        self.file.burnt_below,
                    )
                    policy = greedy_policy(q)
                    value = mended = noisy.evaluate(policy).value
                    if stopped[0].any():
                        policy[stopped[0]] = greedy_policy(optimal[stopped[0]])
                        mended = noisy.evaluate(policy).value
                    regret, moved = transfer.optimal - value, 0 if is_noisy else transfer.regret
                    split = value, regret, moved, regret - moved
                    values[agent, k, budget, is_noisy] = *split, *stopped.sum(1), mended - value
        return dict(zip(_METRICS, np.moveaxis(values, -1, 0), strict=True))

    def tabulate(self, case: int, results: Arrays) -> Tables:
        axes = (
            axis("env", [self.cases[case][0].name]),
            axis("agent", [learner.name for learner in self.learners]),
            axis("training_games", self.budgets),
        )
        metrics = {name: results[name] for name in _METRICS}
        gap = results["exact_return"][..., 0] - results["exact_return"][..., 1]
        left = gap + results["regained"][..., 0] - results["regained"][..., 1]
        return statistics.tables(results["seeds"], metrics, *axes, axis("protocol", PAIR)) | {
            "gap": statistics.summarise_all({"gap": gap, "gap_without_burns": left}, *axes)
        }

    def headline(self, tables: Tables) -> pd.DataFrame:
        returns = tables["summary"].query("metric == 'exact_return'")
        gaps = tables["gap"].assign(protocol=tables["gap"]["metric"].str.replace("_", " "))
        frame = pd.concat([returns, gaps], ignore_index=True)
        frame = frame.rename(columns={"training_games": "episodes"})
        return statistics.spread(frame, ["env", "agent", "episodes"], "protocol", 0)


def _best(mdp: MDP, discount: float) -> Array:
    """Return a mask by `[state, action]` of the actions that are optimal at this discount."""
    return np.asarray(best_actions(mdp.solve(discount=discount).q.T).T > 0)


def stopped_trying(
    learner: TabularSettings,
    q: Array,
    tried: Array,
    optimal: Array,
    stopped_below: float,
    burnt_below: float,
) -> Array:
    """Find the states in which an agent has acted, but now hardly ever takes an optimal action.

    The result is a mask by `[cause, state]`, in the order of `CAUSES`. A state is burnt if the
    agent has tried an optimal action and values all of them below `burnt_below`. It is outbid if
    the agent has tried one but values another action far higher, and untried if it has tried none.
    """
    if learner.exploration == "boltzmann":
        chances = scipy.special.softmax(q / learner.temperature, axis=1)
    elif learner.exploration is None:
        chances = greedy_policy(q)
    else:
        chances = learner.epsilon * greedy_policy(q > -np.inf)
        chances += (1 - learner.epsilon) * greedy_policy(q)
    stopped = tried.any(axis=1) & ((chances * optimal).sum(axis=1) < stopped_below)
    known = (tried & optimal).any(axis=1)
    burnt = known & (np.where(optimal, q, -np.inf).max(axis=1) < burnt_below)
    return np.asarray(stopped & np.stack([burnt, known & ~burnt, ~known]))
