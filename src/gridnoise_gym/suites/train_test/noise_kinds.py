"""The experiment that compares kinds of noise at equal distances from the clean game."""

import itertools
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.experiments import config
from gridnoise_gym.experiments.base import Arrays, ExperimentFile, Tables
from gridnoise_gym.experiments.env_entries import EnvEntry, noise_seeds
from gridnoise_gym.learners.base import Group
from gridnoise_gym.mdp.distances import distance, find_level
from gridnoise_gym.mdp.model import MDP
from gridnoise_gym.mdp.transfer import transfer_regret
from gridnoise_gym.noise import LEVEL_FIELDS, Level, Noise, checked_field, completed
from gridnoise_gym.report import statistics
from gridnoise_gym.report.statistics import axis
from gridnoise_gym.suites.train_test.paired import NO_NOISE, PairedTraining
from gridnoise_gym.suites.train_test.protocols import PAIR

_EXACT = ("total_variation", "optimal", "clean_optimal", "random", "transfer_regret", "share_lost")


class NoiseKinds(PairedTraining):
    """An experiment that measures transfer regret, and trains agents, under each kind of noise.

    A kind is one field of the noise that varies, beside others that stay fixed. Each kind in each
    env is a case.
    """

    cases: list[tuple[EnvEntry, dict[str, Any]]]
    kind, job_size = "noise-kinds", 100

    class File(ExperimentFile):
        """The keys of a file that compares kinds of noise."""

        envs: object
        kinds: object
        total_variation: Annotated[float, config.number(0, 1)] = 0.1
        exact_agents: Annotated[int, config.whole(1)] = 3
        learners: object = [{}]
        budgets: object = [1000]
        test_games: Annotated[int, config.whole(1, 10**9)] = 100

    file: File

    def read(self, folder: Path) -> None:
        kinds = self.settings["kinds"] = config.each("kinds", self.file.kinds, _read_kind)
        config.distinct("kinds", [kind["name"] for kind in kinds])
        self.matched = self.file.total_variation
        self.exact_agents = min(self.file.exact_agents, self.agents)
        envs = self.read_shared(folder, [completed({}, LEVEL_FIELDS)])
        self.cases = list(itertools.product(envs, kinds))

    def run_group(self, case: int, group: Group) -> Arrays:
        env, kind = self.cases[case]
        mdp, vary, seeds = self.mdp(env, group.stop), kind["vary"], group.seeds
        fixed = {name: kind[name] for name in LEVEL_FIELDS if name in kind}
        with config.within(f"{kind['name']} in {env.name}"):
            values = [self._match(mdp, vary, fixed, env.problem.own_noise), *kind["values"]]
        levels: list[Level] = [fixed | {vary: value} for value in values]

        exact = np.full((len(seeds), len(levels), len(_EXACT)), np.nan)
        for agent, seed in enumerate(noise_seeds(env.table, seeds)):
            for k, level in enumerate(levels):
                noisy = mdp.with_context(level, noise_seed=seed)
                # If all agents meet the same MDP, it is solved only for the first of them.
                own = _is_drawn(noisy.context) and env.problem.own_noise
                if group.agents[agent] < (self.exact_agents if own else 1):
                    exact[agent, k] = _solve(noisy)

        returns = np.empty((len(seeds), len(self.learners), len(self.budgets), 2))
        for k, learner in enumerate(self.learners):
            trained = self.train(env, learner, group, levels[0], self.file.test_games)
            for place, result in trained.items():
                returns[:, k, *place] = result.returns[:, 0, 0]
        return {"levels": np.tile(values, (len(seeds), 1)), "exact": exact, "returns": returns}

    def _match(self, mdp: MDP, vary: str, fixed: Level, own_noise: bool) -> float:
        """Find the value of the noise's field `vary` that moves an MDP a set distance from clean.

        The distance is the mean total variation that the experiment's file asks for. The agents
        train at that value, so that all kinds of noise are equally far from clean.
        """
        if vary == "density" and own_noise:
            # One seed's distance depends on which rows it picks. The mean over seeds is linear.
            low, high = (distance(mdp, NO_NOISE, fixed | {vary: x}).mean_tv for x in (0, 1))
            if low < self.matched <= high:
                return (self.matched - low) / (high - low)
        found = find_level(total_variation=self.matched, vary=vary, env=mdp, **fixed)
        return float(getattr(found, vary))

    def tabulate(self, case: int, results: Arrays) -> Tables:
        env, kind = self.cases[case]
        names = [{"env": env.name, "kind": kind["name"], "field": kind["vary"]}]
        levels = [{"level": x, "matched": k == 0} for k, x in enumerate(results["levels"][0])]
        exact = dict(zip(_EXACT, np.moveaxis(results["exact"], -1, 0), strict=True))
        seeds, returns = results["seeds"], results["returns"]
        axes = (
            names,
            [{"level": levels[0]["level"]}],
            axis("agent", [learner.name for learner in self.learners]),
            axis("training_games", self.budgets),
        )
        return statistics.tables(
            seeds, {"final_return": returns}, *axes, axis("protocol", PAIR)
        ) | {
            "gap": statistics.summarise(returns[..., 0] - returns[..., 1], "gap", *axes),
            "transfer": statistics.by_agent(seeds, exact, names, levels).dropna(subset="optimal"),
        }

    def across_cases(self, tables: Tables) -> Tables:
        p_holm, verdicts = statistics.corrected_verdicts(tables["gap"])
        return tables | {"gap": tables["gap"].assign(p_holm=p_holm, clean_training_holm=verdicts)}

    def headline(self, tables: Tables) -> pd.DataFrame:
        gap, case = tables["gap"], ["env", "kind"]
        lost = tables["transfer"].query("matched").groupby(case)["share_lost"].mean()
        gap = gap.join(lost.map("{:.1%}".format).rename("share lost"), on=case).assign(
            level=gap["level"].map("{:.3g}".format),
            budget=gap["training_games"].map("gap at {:,}".format),
        )
        who = [*case, "agent"] if len(self.learners) > 1 else case
        return statistics.spread(gap, [*who, "level", "share lost"], "budget", 0)


def _read_kind(entry: object) -> dict[str, Any]:
    """Check an experiment file's entry for one kind of noise, and return it with its defaults.

    The result has its name, the field of the noise that varies, its values, and the fixed fields.
    """
    given = config.table(entry, ("name", "vary", "values", *LEVEL_FIELDS))
    vary = checks.choice("vary", given.get("vary"), ("mean", "std", "slip", "density"))
    if vary in given:
        raise checks.GridnoiseError(f"{vary} is what varies. Put its numbers in values.")
    values = config.each("values", given.get("values"), lambda value: checked_field(vary, value))
    fixed = {name: checked_field(name, given[name]) for name in LEVEL_FIELDS if name in given}
    name = config.text("name", given.get("name", vary))
    return {"name": name, "vary": vary, "values": sorted(set(values)), **fixed}


def _is_drawn(noise: Noise) -> bool:
    """Return whether the MDP under this noise depends on the `noise_seed`."""
    equal_weights = noise.distribution == "gaussian" and not noise.std
    return not (equal_weights and noise.density == 1 and noise.branching is None)


def _solve(noisy: MDP) -> list[float]:
    """Solve a noisy MDP, and return six figures that compare it with the same MDP without noise.

    They are the mean total variation between the two, the optimal return, the return of the policy
    that is optimal without noise, the random return, and what the policy that is optimal without
    noise loses, as a return and as a share.
    """
    moved, lost = distance(noisy, NO_NOISE).mean_tv, transfer_regret(NO_NOISE, noisy)
    return [moved, lost.optimal, lost.value, lost.random, lost.regret, lost.share]
