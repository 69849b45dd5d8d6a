"""Running jobs on Ray. Jobs and results travel as messages, so no file system is shared."""

import contextlib
import logging
import os
import sys
from collections.abc import Generator, Iterator
from typing import Any
from unittest import mock

from gridnoise_gym.core import checks
from gridnoise_gym.experiments.base import Experiment, Job
from gridnoise_gym.experiments.execution import worker
from gridnoise_gym.experiments.execution.worker import Failure, Outcome
from gridnoise_gym.kernels.threads import count_workers

RETRIES = 3  # of a job whose worker is lost
_IN_FLIGHT = 10_000
_PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


@contextlib.contextmanager
def local_ray(workers: int | None) -> Iterator[str]:
    """Start a private Ray on this machine for a `with` block, and yield its address.

    It listens only on loopback, and contacts no other host.
    """
    with mock.patch.dict(os.environ, _PRIVATE | worker.ONE_THREAD):
        import ray

        # With the dashboard and usage reports off, Ray still starts the dashboard's process, which
        # then asks cloud providers' metadata servers where it is. No option turns that off.
        with (
            mock.patch("ray._private.node.Node.start_api_server"),
            mock.patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        ):
            started: Any = ray.init(
                "local",
                num_cpus=count_workers(workers),
                num_gpus=0,
                resources={"TPU": 0},
                object_store_memory=2**28,
                include_dashboard=False,
                logging_level=logging.ERROR,
            )
    try:
        yield started.address_info["gcs_address"]
    finally:
        ray.shutdown()


@contextlib.contextmanager
def _connected(address: str | None, workers: int | None) -> Iterator[None]:
    """Connect to Ray for a `with` block: at `address`, or as already connected, or privately."""
    if address is None and not ("ray" in sys.modules and sys.modules["ray"].is_initialized()):
        with local_ray(workers):
            yield
        return
    import ray

    if ray.is_initialized():
        if address is not None:
            raise checks.GridnoiseError("This process is connected to a Ray. Give no address.")
        yield
        return
    try:
        ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError, RuntimeError) as error:
        raise checks.GridnoiseError(f"Cannot reach Ray at {address!r}: {error}") from None
    try:
        yield
    finally:
        ray.shutdown()


def _answer(request: str) -> bytes:
    os.environ.update(worker.ONE_THREAD)
    return worker.answer(request)


def run_on_ray(
    experiment: Experiment, jobs: list[Job], workers: int | None, address: str | None
) -> Generator[tuple[Job, Outcome]]:
    """Run jobs on Ray, and yield each job with its results or its failure as it ends.

    `workers` limits the jobs that run at once.
    """
    if not jobs:
        return
    with _connected(address, workers):
        import ray

        shared = ray.remote(num_cpus=1, max_retries=RETRIES)(_answer)
        # An agent's globals must not reach the next job, so its worker ends with it.
        alone = ray.remote(num_cpus=1, max_retries=RETRIES, max_calls=1)(_answer)
        waiting, running = jobs[::-1], dict[Any, Job]()
        try:
            while waiting or running:
                while waiting and len(running) < (workers or _IN_FLIGHT):
                    job = waiting.pop()
                    task = alone if experiment.needs_process(job.case) else shared
                    running[task.remote(worker.request_for(experiment, job))] = job
                (done,), _ = ray.wait(list(running))
                outcome: Outcome
                try:
                    outcome = worker.outcome_of(ray.get(done))
                except ray.exceptions.RayError as error:
                    outcome = Failure(f"Ray reports {type(error).__name__}", str(error))
                yield running.pop(done), outcome
        finally:
            for unfinished in running:
                ray.cancel(unfinished, force=True)
