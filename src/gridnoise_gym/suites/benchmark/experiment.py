"""The benchmark as an experiment: every learner in every cell."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import pandas as pd

from gridnoise_gym import checks
from gridnoise_gym.analysis import statistics
from gridnoise_gym.experiments import config, load_results
from gridnoise_gym.experiments.base import Arrays, Code, Experiment, Tables
from gridnoise_gym.experiments.conditions import read_learner
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.suites.benchmark.aggregates import OVERALL, aggregates, matrices
from gridnoise_gym.suites.benchmark.cells import TRACKS, VERSIONS, Cell
from gridnoise_gym.suites.benchmark.running import run_cell, world_of
from gridnoise_gym.training.entries import LearnerEntry
from gridnoise_gym.training.trainer import Group, trainer_for
from gridnoise_gym.training.worlds import make_env

_OPTIMAL = "optimal"


class Entrant(NamedTuple):
    """An entry of `learners`. The solver's policy has no `learner`."""

    name: str
    learner: LearnerEntry | None


class Benchmark(Experiment):
    """Scores on the tracks of one version of the benchmark."""

    cases: list[tuple[Entrant, Cell]]
    kind = "benchmark"
    defaults: ClassVar[dict[str, Any]] = {"version": 1, "tracks": list(TRACKS), "learners": [{}]}

    def read(self, folder: Path) -> None:
        def entrant(entry: Any) -> Entrant:
            learner = None if entry == _OPTIMAL else read_learner(entry, folder)
            return Entrant(learner.name if learner else _OPTIMAL, learner)

        self.version = self.whole("version", 1, max(VERSIONS))
        self.rules = VERSIONS[self.version]
        self.cells = self.rules.cells
        tracks = config.choices("tracks", self.settings["tracks"], TRACKS)
        entrants = config.each("learners", self.settings["learners"], entrant)
        config.distinct("learners", [each.name for each in entrants])
        self.cases = list(itertools.product(entrants, [c for c in self.cells if c.track in tracks]))
        entries = [each.learner.entry if each.learner else _OPTIMAL for each in entrants]
        self.settings.update(tracks=tracks, learners=entries)

    def check_case(self, case: int) -> None:
        (name, learner), cell = self.cases[case]
        if learner:
            with config.within(f"{name} on the track {cell.track}"):
                learner.check(make_env(world_of(self.rules, cell, learner).entry))
                checks.integer("vector_envs", learner.vector_envs or 1, 1, cell.steps)

    def code_of(self, case: int) -> Code:
        learner = self.cases[case][0].learner
        return ((learner.algorithm,), learner.is_tabular) if learner else ((), False)

    def needs_process(self, case: int) -> bool:
        (_, learner), cell = self.cases[case]
        return cell.track == "boards" or bool(learner and not learner.is_tabular)

    def agents_per_job(self, case: int) -> int:
        (_, learner), cell = self.cases[case]
        if learner is None or learner.is_tabular:
            return 20  # these learn in less time than solving their MDPs takes
        return trainer_for(learner, world_of(self.rules, cell, learner)).agents_per_job

    def run_group(self, case: int, group: Group) -> Arrays:
        entrant, cell = self.cases[case]
        return run_cell(self.rules, cell, entrant.learner, group)

    def tabulate(self, case: int, results: Arrays) -> Tables:
        entrant, cell = self.cases[case]
        who = [{"agent": entrant.name, "track": cell.track, "cell": cell.name}]
        metrics = {
            "score": results["scores"].mean(axis=1),
            "return": results["returns"].mean(axis=1),
            "random_return": results["bounds"][:, 0],
            "optimal_return": results["bounds"][:, 1],
            "exact": results["exact"],
        }
        steps = statistics.axis("steps", self.rules.checkpoints(cell))
        return {
            "agents": statistics.by_agent(results["seeds"], metrics, who),
            "curves": statistics.summarise(results["scores"], "score", who, steps),
        }

    def across_cases(self, tables: Tables) -> Tables:
        return aggregates(tables["agents"], self.cells) | tables if tables else tables

    def beside(self, tables: Tables, runs: Sequence[str | Path]) -> Tables:
        agents = tables["agents"].assign(run="")
        for run in runs:
            others, label = self._agents_of(run), Path(run).resolve().name
            others = others[others["track"].isin(self.settings["tracks"])].assign(run=str(run))
            if others.empty:
                raise checks.GridnoiseError(
                    f"{run} has none of this run's tracks: {', '.join(self.settings['tracks'])}."
                )
            for name in sorted(set(others["agent"]) & set(agents["agent"])):
                free, taken = name, {*agents["agent"], *others["agent"]}
                while free in taken:
                    free += f" ({label})"
                others["agent"] = others["agent"].replace(name, free)
            agents = pd.concat([agents, others], ignore_index=True)
        return self.across_cases({"agents": agents, "curves": tables["curves"]})

    def _agents_of(self, run: str | Path) -> pd.DataFrame:
        if run == "baselines" and not Path(run).exists():
            return pd.read_csv(Path(__file__).with_name(f"baselines-{self.version}.csv"))
        other, tables = load_results(run)
        if not isinstance(other, Benchmark) or other.version != self.version:
            raise checks.GridnoiseError(
                f"{run} is no run of the benchmark's version {self.version}."
            )
        return tables["agents"]

    def headline(self, tables: Tables) -> pd.DataFrame:
        summary = tables["summary"]
        cells = summary.assign(cell=statistics.with_bounds(summary, 2))
        return statistics.spread(cells, ["agent", "n"], "track").rename(columns={"n": "runs"})


def benchmark_scores(folder: str | Path, track: str = OVERALL) -> dict[str, Array]:
    """For each learner of a stored run, its scores by `[run, cell]`, as rliable takes them."""
    experiment, tables = load_results(folder)
    if not isinstance(experiment, Benchmark):
        raise checks.GridnoiseError(f"{folder} is no run of the benchmark.")
    by_track = matrices(tables["agents"], experiment.cells)
    return by_track[checks.choice("track", track, by_track)]
