"""The base class of every kind of experiment, and the jobs into which a run is split."""

import abc
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, NamedTuple

import numpy as np

from gridnoise_gym.core import checks, own_code
from gridnoise_gym.experiments import config
from gridnoise_gym.kernels.cuda.driver import Gpu
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.base import Group
from gridnoise_gym.learners.seeding import MAX_AGENTS

if TYPE_CHECKING:
    from pandas import DataFrame

Arrays = dict[str, Array]
Tables = dict[str, "DataFrame"]
Code = tuple[tuple[object, ...], bool]  # the arguments of `own_code.hash_of`


def newer_array(results: Arrays, name: str) -> Array | None:
    """Return the result array `name` if it has a row for every agent, and otherwise None.

    This is for arrays that the stored jobs of earlier releases lack.
    """
    found = results.get(name)
    return found if found is not None and len(found) == len(results["seeds"]) else None


class Job(NamedTuple):
    """A part of a run that depends on no other: some agents in one case of the experiment."""

    case: int
    agents: range

    @property
    def name(self) -> str:
        """The name under which the job's result is stored, such as `case0-agents0-99`."""
        return f"case{self.case}-agents{self.agents.start}-{self.agents.stop - 1}"


class ExperimentFile(config.Section):
    """The keys that the file of every kind of experiment has. Each kind adds its own."""

    kind: str
    title: str
    description: str = ""
    seed: Annotated[int, config.whole(0)] = 0
    agents: Annotated[int, config.whole(1, MAX_AGENTS)] = 100


class Experiment(abc.ABC):
    """An experiment whose settings have been checked.

    Args:
        settings: The contents of its file.
        folder: Where the paths in the file start from.

    Attributes:
        file: The keys of its file, after the checks that each key allows by itself.
        settings: The full configuration: plain data with every default filled in and every file
            read in. It builds the same experiment again, on any machine.
        recorded_settings: For a stored run, the configuration in its folder. It lacks the settings
            that were added since, whose defaults that run did not have.
        cases: What `read` found to vary, such as an env with a learner. All agents go through each.
        device: Where its jobs run, if they can. Results do not depend on it, so it is no setting.
        gpu: The GPU to use, if the device is `"cuda"`.
        n_shards: How many shards share the run.
    """

    device, n_shards = "cpu", 1
    gpu: Gpu | None = None
    recorded_settings: dict[str, Any] | None = None
    cases: Sequence[Any]
    job_size: int  # the agents of a job, where that is the same in all cases
    kind: ClassVar[str]
    File: ClassVar[type[ExperimentFile]]  # the keys of the kind's file

    def __init__(self, settings: Mapping[str, Any], folder: Path = Path()) -> None:
        given = {"kind": self.kind, "title": self.kind, **settings}
        self.settings: dict[str, Any] = self.File.defaults() | given
        self.file = file = self.File.read(self.settings)
        self.title, self.description = file.title, file.description
        self.seed, self.agents = file.seed, file.agents
        self._hashes: dict[Code, str] = {}
        self.read(folder)
        try:
            json.dumps(self.settings, allow_nan=False)
        except (TypeError, ValueError):
            raise checks.GridnoiseError(
                "a setting is a date, nan or inf, which a run cannot record. Put it in quotes."
            ) from None

    def __repr__(self) -> str:
        size = f"{self.agents:,} agents, {self.n_cases} cases"
        return f"Experiment({self.title!r}, kind={self.kind!r}, {size})"

    @property
    def n_cases(self) -> int:
        """The number of cases in the experiment."""
        return len(self.cases)

    def agents_per_job(self, case: int) -> int:
        """Return how many agents one job of a case should hold.

        They should be enough to be worth a file, and so few that an interruption loses little.
        """
        return self.job_size

    def jobs(self) -> Iterator[Job]:
        """Yield all jobs of the experiment. Results do not depend on how they divide the agents."""
        for case in range(self.n_cases):
            size = self.agents_per_job(case)
            for first in range(0, self.agents, size):
                yield Job(case, range(first, min(first + size, self.agents)))

    def check_agents(self) -> None:
        """Import the agents' classes, and raise if the agents of any case cannot run.

        This is not part of reading the settings, because a report needs none of those classes.
        """
        for case in range(self.n_cases):
            self.check_case(case)
            self.own_code(case)

    def check_case(self, case: int) -> None:  # noqa: B027  (most kinds have no class to import)
        """Raise if the agents of one case cannot run."""

    def code_of(self, case: int) -> Code:
        """Return those settings of an experiment's case that may name a user's module.

        They serve to hash the user's code. The second value says whether the case runs that code in
        this process.
        """
        return (), True

    def own_code(self, case: int) -> str:
        """Return a hash of the user's modules that a case runs, or "" if it runs none."""
        # The hash is kept, so that a job that starts after an edit is refused and not mixed in.
        if (code := self.code_of(case)) not in self._hashes:
            self._hashes[code] = own_code.hash_of(*code)
        return self._hashes[code]

    def runs_on_gpu(self, case: int) -> bool:
        """Return whether the jobs of a case can run on a GPU."""
        return False

    def needs_process(self, case: int) -> bool:
        """Return whether each job of a case needs a process of its own.

        It does if its work holds the GIL, or uses global random generators.
        """
        return False

    def estimate(self, case: int) -> float:
        """Estimate the seconds that one core needs for a case, by timing a few of its agents."""
        few = range(min(self.agents, max(1, self.agents_per_job(case) // 5)))
        return self._time(Job(case, few)) * self.agents / len(few)

    def across_cases(self, tables: Tables) -> Tables:
        """Return the tables of all cases, with any further tables that compare the cases."""
        return tables

    def beside(self, tables: Tables, runs: Sequence[str | Path]) -> Tables:
        """Return this run's tables joined with those of other stored runs, for one report."""
        raise checks.GridnoiseError("Only runs of the benchmark can be set beside each other.")

    def run(self, job: Job, stop: Array) -> Arrays:
        """Run one job, and return its result arrays together with the `seeds` of its agents."""
        group = Group(job.agents, self.seed, stop, self.gpu)
        return {"seeds": group.seeds} | self.run_group(job.case, group)

    def _time(self, job: Job) -> float:
        """Run one job of an experiment, and return the seconds that it took.

        One of its agents is run first, so that loading the compiled code is not timed.
        """
        stop = np.zeros(1, bool)
        self.run(Job(job.case, job.agents[:1]), stop)
        start = time.perf_counter()
        self.run(job, stop)
        return time.perf_counter() - start

    @abc.abstractmethod
    def read(self, folder: Path) -> None:
        """Build the experiment's `cases` from its file, and write the full values into `settings`.

        This also makes the checks that concern several keys of the file together. Paths start from
        `folder`.
        """

    @abc.abstractmethod
    def run_group(self, case: int, group: Group) -> Arrays:
        """Run a group of agents through one case, and return arrays with a row for each agent.

        Long work must end early when `group.stop[0]` is set.
        """

    @abc.abstractmethod
    def tabulate(self, case: int, results: Arrays) -> Tables:
        """Turn the results of all agents of one case into that case's rows of each CSV table.

        One of the tables must be called `summary`.
        """

    @abc.abstractmethod
    def headline(self, tables: Tables) -> "DataFrame":
        """Condense an experiment's result tables into one small table, for printing."""
