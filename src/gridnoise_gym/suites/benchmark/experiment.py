"""The benchmark as an experiment: every learner in every cell."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.experiments import config, load_results
from gridnoise_gym.experiments.base import (
    Arrays,
    Code,
    Experiment,
    ExperimentFile,
    Tables,
    newer_array,
)
from gridnoise_gym.experiments.conditions import read_learner
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.base import Group
from gridnoise_gym.report import statistics
from gridnoise_gym.suites.benchmark.aggregates import OVERALL, aggregates, matrices
from gridnoise_gym.suites.benchmark.cells import TRACKS, VERSIONS, Cell
from gridnoise_gym.suites.benchmark.running import (
    OPTIMAL,
    SCRIPTED,
    Entrant,
    curriculum_of,
    run_cells,
)
from gridnoise_gym.suites.benchmark.standings import main_table

NOT_LEARNING = f"{SCRIPTED} (no learning)"
_NO_SCORE = "a short run, which only tries a class, and gives no score"


class Benchmark(Experiment):
    """An experiment that scores learners on the tracks of one version of the benchmark.

    A case is one learner with the cells that share one training.
    """

    cases: list[tuple[Entrant, list[Cell]]]
    kind = "benchmark"

    class File(ExperimentFile):
        """The keys of a benchmark file."""

        version: Annotated[int, config.whole(1, max(VERSIONS))] = 1
        tracks: Annotated[Sequence[str], config.choices(TRACKS)] = list(TRACKS)
        learners: object = [{}]
        cells: object = None
        short: bool = False

    file: File

    def read(self, folder: Path) -> None:
        def entrant(entry: object) -> Entrant:
            if entry in (OPTIMAL, SCRIPTED):
                return Entrant(OPTIMAL if entry == OPTIMAL else NOT_LEARNING)
            learner = read_learner(entry, folder)
            return Entrant(learner.name, learner)

        self.version, self.is_short = self.file.version, self.file.short
        self.rules = VERSIONS[self.version].shortened() if self.is_short else VERSIONS[self.version]
        self.cells = self.rules.cells
        self.entrants = config.each("learners", self.file.learners, entrant)
        config.distinct("learners", [each.name for each in self.entrants])
        chosen, self.cases = self._chosen_cells(), []
        for each in self.entrants:
            if not (played := [cell for cell in chosen if each.plays(cell)]):
                raise checks.GridnoiseError(
                    f"{each.name} has no cell here: replay needs boards, and the script Pacman."
                )
            shared = itertools.groupby(played, lambda cell: cell.training)
            self.cases += [(each, list(cells)) for _, cells in shared]
        self.settings["learners"] = [
            each.entry.table if each.entry else each.name.split()[0] for each in self.entrants
        ]
        self.settings["tracks"] = self.file.tracks
        for key in ("cells", "short"):  # A run that uses neither records what version 0.2.0 did.
            if not self.settings[key]:
                del self.settings[key]

    def _chosen_cells(self) -> list[Cell]:
        """Return the cells that the file's `tracks` and `cells` choose, in the version's order."""
        cells = {cell.label: cell for cell in self.cells if cell.track in self.file.tracks}
        if self.file.cells is None:
            return list(cells.values())
        labels = self.settings["cells"] = config.read_choices("cells", self.file.cells, cells)
        return [cell for label, cell in cells.items() if label in labels]

    def check_case(self, case: int) -> None:
        (name, entry), (cell, *_) = self.cases[case]
        if entry:
            with config.within(f"{name} on the track {cell.track}"):
                curriculum = curriculum_of(self.rules, cell, entry.learner)
                entry.learner.check(curriculum, curriculum.problem)
                checks.integer("vector_envs", entry.learner.vector_envs or 1, 1, cell.steps)

    def code_of(self, case: int) -> Code:
        entry = self.cases[case][0].entry
        return ((entry.algorithm,), not entry.learner.needs_own_process) if entry else ((), False)

    def needs_process(self, case: int) -> bool:
        (_, entry), (cell, *_) = self.cases[case]
        return cell.has_boards or bool(entry and entry.learner.needs_own_process)

    def agents_per_job(self, case: int) -> int:
        (_, entry), (cell, *_) = self.cases[case]
        if entry is None or not entry.learner.needs_own_process:
            return 20  # These learn in less time than it takes to solve their MDPs.
        return entry.learner.agents_per_job(curriculum_of(self.rules, cell, entry.learner))

    def run_group(self, case: int, group: Group) -> Arrays:
        entrant, cells = self.cases[case]
        by_cell = enumerate(run_cells(self.rules, cells, entrant, group))
        return {_key(name, k): each for k, found in by_cell for name, each in found.items()}

    def tabulate(self, case: int, results: Arrays) -> Tables:
        entrant, cells = self.cases[case]
        parts = [self._tabulate(entrant, cell, results, k) for k, cell in enumerate(cells)]
        return {
            name: pd.concat([part[name] for part in parts], ignore_index=True) for name in parts[0]
        }

    def _tabulate(self, entrant: Entrant, cell: Cell, results: Arrays, place: int) -> Tables:
        scores, returns, bounds, exact = (
            results[_key(name, place)] for name in ("scores", "returns", "bounds", "exact")
        )
        who = [{"agent": entrant.name, "track": cell.track, "cell": cell.name}]
        counted = slice(-1 if cell.is_scored_at_end else 0, None)
        metrics = {
            "score": scores[:, counted].mean(axis=1),
            "return": returns[:, counted].mean(axis=1),
            "random_return": bounds[:, 0],
            "optimal_return": bounds[:, 1],
            "exact": exact,
        }
        if (blocked_moves := newer_array(results, _key("blocked_moves", place))) is not None:
            metrics["blocked_moves"] = blocked_moves
        steps = statistics.axis("steps", self.rules.checkpoints(cell))
        tables = {"curves": statistics.summarise(scores, "score", who, steps)}
        if (by_board := results.get(_key("board_scores", place))) is not None:
            metrics["training_score"] = results[_key("training_scores", place)]
            boards = statistics.axis("board", self.rules.test_boards)
            tables["boards"] = statistics.summarise(by_board, "score", who, boards)
        return {"agents": statistics.by_agent(results["seeds"], metrics, who)} | tables

    def across_cases(self, tables: Tables) -> Tables:
        if not tables:
            return tables
        tables = aggregates(tables["agents"], self.cells) | tables
        if self.is_short:  # Its figures are renamed, so that none can pass for a score.
            trial = {"score": "trial", "training_score": "training_trial"}
            kept = [name for name in ("summary", "agents", "cells", "curves") if name in tables]
            return {
                name: tables[name].rename(columns=trial).replace({"metric": trial}) for name in kept
            }
        return tables

    def beside(self, tables: Tables, runs: Sequence[str | Path]) -> Tables:
        if self.is_short:
            raise checks.GridnoiseError(f"This is {_NO_SCORE}. Nothing can stand beside it.")
        agents, curves = tables["agents"].assign(run=""), tables["curves"]
        played = agents[["track", "cell"]].drop_duplicates()
        for run in runs:
            found, label = self._tables_of(run), Path(run).resolve().name
            others = found["agents"].merge(played)
            if others.empty:
                labels = ", ".join(played["track"] + "/" + played["cell"])
                raise checks.GridnoiseError(f"{run} has none of this run's cells: {labels}.")
            renamed: dict[str, str] = {}
            for name in sorted(set(others["agent"]) & set(agents["agent"])):
                free, taken = name, {*agents["agent"], *others["agent"], *renamed.values()}
                while free in taken:
                    free += f" ({label})"
                renamed[name] = free
            others = others.assign(run=str(run)).replace({"agent": renamed})
            agents = pd.concat([agents, others], ignore_index=True)
            if self.rules.is_detailed:
                more = found["curves"].merge(played)
                curves = pd.concat([curves, more.replace({"agent": renamed})], ignore_index=True)
        own = {"boards": tables["boards"]} if "boards" in tables else {}
        return self.across_cases({"agents": agents, "curves": curves} | own)

    def _tables_of(self, run: str | Path) -> Tables:
        """Return the tables of another stored run of this version, or of the shipped baselines."""
        if run == "baselines" and not Path(run).exists():
            stems = {"agents": "baselines"}
            if self.rules.is_detailed:
                stems["curves"] = "curves"
            return {
                name: pd.read_csv(Path(__file__).with_name(f"{stem}-{self.version}.csv"))
                for name, stem in stems.items()
            }
        other, tables = _scored_run(run)
        if other.version != self.version:
            raise checks.GridnoiseError(
                f"{run} is no run of the benchmark's version {self.version}, but of version "
                f"{other.version}. Their scores cannot be compared."
            )
        return tables

    def headline(self, tables: Tables) -> pd.DataFrame:
        """Return a table of each learner's score on each whole track, and in any other cells."""
        table = main_table(tables)
        return table.assign(note="short run: no score") if self.is_short else table


def _key(name: str, place: int) -> str:
    """Return the name under which a job stores the result array `name` of one benchmark cell.

    `place` is the cell's position among those that share a training. It is appended unless it is 0.
    """
    return f"{name}_{place}" if place else name


def _scored_run(folder: str | Path) -> tuple[Benchmark, Tables]:
    experiment, tables = load_results(folder)
    if not isinstance(experiment, Benchmark):
        raise checks.GridnoiseError(f"{folder} is no run of the benchmark.")
    if experiment.is_short:
        raise checks.GridnoiseError(f"{folder} is {_NO_SCORE}.")
    return experiment, tables


def benchmark_scores(folder: str | Path, track: str = OVERALL) -> dict[str, Array]:
    """Return each learner's scores in a stored run by `[run, cell]`, as rliable takes them."""
    experiment, tables = _scored_run(folder)
    by_track = matrices(tables["agents"], experiment.cells)
    return by_track[checks.choice("track", track, by_track)]
