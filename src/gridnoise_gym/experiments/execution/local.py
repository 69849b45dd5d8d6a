"""Running jobs on this machine's cores."""

import os
import subprocess
import sys
from collections.abc import Generator

import numpy as np
from threadpoolctl import threadpool_limits

from gridnoise_gym.experiments.base import Experiment, Job
from gridnoise_gym.experiments.execution import worker
from gridnoise_gym.experiments.execution.worker import Failure, Outcome
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import as_they_end, check_stop, count_workers

# -P keeps the current folder off the path. multiprocessing would run a user's script again.
_WORKER = [sys.executable, "-P", "-c", f"import {worker.__name__} as worker; worker.serve()"]
_NO_BARS = {"TERM": "dumb"}  # a job's own progress bar would garble that of the run


def run_locally(
    experiment: Experiment, jobs: list[Job], workers: int | None
) -> Generator[tuple[Job, Outcome]]:
    """Run jobs on this machine, and yield each job with its results or its failure as it ends.

    Closing the generator stops the jobs that are still running.
    """
    # Each job has its own stop flag, because a job that fails sets it and the others must go on.
    stops, processes = {job: np.zeros(1, bool) for job in jobs}, set[subprocess.Popen[bytes]]()

    def in_own_process(job: Job, stop: Array) -> Outcome:
        # The worker gets its own process group, so Ctrl-C reaches only the run, which then ends it.
        with subprocess.Popen(
            _WORKER,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ
            | worker.ONE_THREAD
            | _NO_BARS
            | {"PYTHONPATH": os.pathsep.join(sys.path)},
            start_new_session=True,
        ) as process:
            processes.add(process)
            try:
                check_stop(stop)
                assert process.stdin
                assert process.stdout
                process.stdin.write(worker.request_for(experiment, job).encode() + b"\n")
                process.stdin.flush()
                answered, status = process.stdout.read(), process.wait()
            finally:
                processes.discard(process)
        if status or not answered:
            return Failure(f"its process ended with status {status}, and gave no result")
        return worker.outcome_of(answered)

    def run(job: Job) -> Outcome:
        if experiment.needs_process(job.case):
            return in_own_process(job, stops[job])
        return worker.attempt(experiment, job, stops[job])

    def cancel() -> None:
        for stop in stops.values():
            stop[0] = True
        for process in processes.copy():
            process.kill()

    # BLAS gets one thread: the jobs already fill the cores, and more would change the rounding.
    with threadpool_limits(1, "blas"):
        yield from as_they_end(run, jobs, count_workers(workers), cancel)
