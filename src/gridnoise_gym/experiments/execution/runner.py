"""Running an experiment's jobs, and gathering their results."""

import contextlib
import copy
import itertools
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from gridnoise_gym.core import checks, extras
from gridnoise_gym.experiments import config
from gridnoise_gym.experiments.base import Experiment, Job, Tables
from gridnoise_gym.experiments.execution import cluster
from gridnoise_gym.experiments.execution.local import run_locally
from gridnoise_gym.experiments.execution.shards import Shard
from gridnoise_gym.experiments.execution.store import FAILURES, RunFolder, RunWriter
from gridnoise_gym.experiments.execution.worker import Failure
from gridnoise_gym.experiments.loading import build_experiment
from gridnoise_gym.kernels import devices
from gridnoise_gym.kernels.cuda.driver import Gpu
from gridnoise_gym.kernels.threads import count_workers

EXECUTORS = ("local", "ray")


class JobsFailedError(checks.GridnoiseError):
    """Some jobs of a run failed. The others are stored, and `failures` says why, by job."""

    failures: dict[str, str]


def run_experiment(
    experiment: Experiment,
    folder: str | Path,
    workers: int | None = None,
    *,
    executor: str = "local",
    address: str | None = None,
    shard: str | None = None,
    device: str = "cpu",
    allow_code_change: bool = False,
    on_job: Callable[[Job], object] = lambda job: None,
) -> Tables:
    """Run the jobs that `folder` lacks, write the CSV files, and return their tables by name.

    Args:
        experiment: The experiment, as `load_experiment` returns it.
        folder: Where the results go.
        workers: The most jobs that run at once; by default one for each core.
        executor: `"local"` or `"ray"`.
        address: The address of a Ray cluster. Without it, the run uses the Ray that this process is
            connected to, or else starts its own.
        shard: `"I/N"`, to run only that share of the jobs. While others are missing, no tables are
            written, and none are returned.
        device: `"cpu"`, `"cuda"` or `"auto"`, for tabular populations. Results are the same.
        allow_code_change: Whether to go on with a run that another version of this package, or of
            your own modules, began. `run.json` then records which code made each job.
        on_job: Called for each job that is done, whether now or before.
    """
    check_executor(executor, address, workers)
    part = Shard.parse(shard)
    experiment.check_agents()
    experiment = on_device(experiment, device, executor, part)
    workers = 1 if experiment.gpu else workers  # one job fills a GPU
    store, failures = RunWriter(Path(folder), experiment, allow_code_change), {}
    with store.writing(part):
        missing = store.missing(jobs := part.of(experiment.jobs()))
        for job in itertools.filterfalse(set(missing).__contains__, jobs):
            on_job(job)
        if executor == "ray":
            outcomes = cluster.run_on_ray(experiment, missing, workers, address)
        else:
            outcomes = run_locally(experiment, missing, workers)
        with contextlib.closing(outcomes):
            for job, outcome in outcomes:
                if isinstance(outcome, Failure):
                    failures[job.name] = outcome.reason
                    store.save_failure(job, outcome.details or outcome.reason)
                else:
                    store.save(job, outcome)
                    on_job(job)
        # A mean over the agents that happened to finish could be biased, so a case needs all.
        whole = [
            case for case in range(experiment.n_cases) if store.is_whole(case, experiment.agents)
        ]
        is_done = len(whole) == experiment.n_cases
        tables = gather(experiment, store, whole) if is_done or (failures and not shard) else {}
        store.save_tables(tables)
    if failures:
        name, reason = min(failures.items())
        error = JobsFailedError(
            f"{len(failures)} of {len(jobs)} jobs failed, {name} with {reason}\n"
            f"The others are stored, and the same command retries only these. The tables hold only "
            f"cases with no failure. See {store.folder / FAILURES}."
        )
        error.failures = failures
        raise error
    return tables


def check_executor(executor: str, address: str | None, workers: int | None) -> None:
    """Raise if a run could not start with this executor, address and number of workers."""
    count_workers(workers)
    if checks.choice("executor", executor, EXECUTORS) == "ray":
        extras.require("ray", "The executor 'ray'", "ray")
    elif address is not None:
        raise checks.GridnoiseError("An address needs the executor 'ray'.")


def on_device(experiment: Experiment, device: str, executor: str, shard: Shard) -> Experiment:
    """Return a copy of the experiment whose jobs run on `device` and are sized for it.

    If `"cuda"` is asked for and cannot be used, this raises, and never falls back to the CPU.
    """
    obstacle = None
    if executor == "ray":
        obstacle = "A run on Ray uses no GPU. To use several, give each a shard."
    elif not all(map(experiment.runs_on_gpu, range(experiment.n_cases))):
        obstacle = (
            "Only tabular learners in train-test experiments use a GPU, and of those only "
            "q_learning and sarsa on enumerated states. batched_dqn has a device in its own entry."
        )
    placed = copy.copy(experiment)
    placed.device = devices.resolve_device(device, obstacle=obstacle)
    # The current GPU belongs to a thread, so the threads that run the jobs must be told of it.
    placed.gpu, placed.n_shards = Gpu() if placed.device == "cuda" else None, shard.total
    return placed


class Estimate(NamedTuple):
    """How many jobs a run has, how many are still to do, and about how long one core needs."""

    jobs: int
    missing: int
    core_seconds: float


def estimate_run(
    experiment: Experiment,
    folder: str | Path,
    shard: str | None = None,
    *,
    allow_code_change: bool = False,
) -> Estimate:
    """Count the jobs that `run_experiment` would run, and estimate how long they would take.

    It times a little of each case, and writes nothing.
    """
    store = RunWriter(Path(folder), experiment, allow_code_change)
    store.take_over()
    missing = store.missing(jobs := Shard.parse(shard).of(experiment.jobs()))
    seconds = sum(
        experiment.estimate(case) * sum(len(job.agents) for job in of_case) / experiment.agents
        for case, of_case in itertools.groupby(missing, lambda job: job.case)
    )
    return Estimate(len(jobs), len(missing), seconds)


def load_results(folder: str | Path) -> tuple[Experiment, Tables]:
    """Return the experiment of a result folder, and its tables, made anew from the stored jobs."""
    results = RunFolder(Path(folder))
    with config.within(str(results.folder / "run.json")):
        experiment = build_experiment(results.record["config"])
    experiment.recorded_settings = results.record["config"]
    cases = range(experiment.n_cases)
    if short := [case for case in cases if not results.is_whole(case, experiment.agents)]:
        raise checks.GridnoiseError(
            f"{folder} is unfinished: {len(short)} of its {len(cases)} cases lack jobs. Copy in "
            f"the jobs of its other shards, or {results.how_to_resume()}."
        )
    return experiment, gather(experiment, results, cases)


def gather(experiment: Experiment, results: RunFolder, cases: Iterable[int]) -> Tables:
    """Load the stored jobs of some finished cases, and return the result tables of those cases."""
    import pandas as pd

    parts = [experiment.tabulate(case, results.load(case, experiment.agents)) for case in cases]
    names = dict.fromkeys(itertools.chain(*parts))
    joined = {
        name: pd.concat([part[name] for part in parts if name in part], ignore_index=True)
        for name in names
    }
    return experiment.across_cases(joined)
