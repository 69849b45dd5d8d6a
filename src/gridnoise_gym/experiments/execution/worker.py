"""Running one job, in this process or another, and returning any failure as a value."""

import functools
import io
import json
import os
import sys
import threading
import traceback
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.core.version import source_hash
from gridnoise_gym.experiments.base import Arrays, Experiment, Job
from gridnoise_gym.experiments.loading import build_experiment
from gridnoise_gym.kernels.jit import Array

# A worker gets these before torch loads, since the rounding of its sums depends on its threads.
ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
_DONE, _FAILED = b"+", b"-"


class Failure(NamedTuple):
    """The reason why a job gave no result, in one line, and details such as its traceback."""

    reason: str
    details: str = ""


Outcome = Arrays | Failure


def _failure(error: BaseException) -> Failure:
    reason = " ".join(f"{type(error).__name__}: {error}".split())
    return Failure(reason, "".join(traceback.format_exception(error)))


def attempt(experiment: Experiment, job: Job, stop: Array) -> Outcome:
    """Run a job in this process, and return its results or, if it raises, a `Failure`."""
    try:
        return experiment.run(job, stop)
    except Exception as error:
        return _failure(error)


def request_for(experiment: Experiment, job: Job) -> str:
    """Return a line of JSON from which any process with the same code can run the job."""
    code = [source_hash(), experiment.own_code(job.case)]
    which = [job.case, job.agents.start, job.agents.stop]
    settings = json.dumps(experiment.settings)
    return json.dumps({"settings": settings, "job": which, "code": code, "path": sys.path})


def answer(request: str) -> bytes:
    """Run the job that a request describes, and return its results or its failure as bytes.

    `outcome_of` decodes those bytes.
    """
    try:
        asked = json.loads(request)
        sys.path += [folder for folder in asked["path"] if folder not in sys.path]  # users' modules
        experiment, (case, start, stop) = _experiment(asked["settings"]), asked["job"]
        if asked["code"] != [source_hash(), experiment.own_code(case)]:
            raise GridnoiseError(
                "this worker has other code than the run began with: a file was edited since, or "
                "another version is installed here."
            )
        with threadpool_limits(1, "blas"):
            results = experiment.run(Job(case, range(start, stop)), np.zeros(1, bool))
    except Exception as error:
        return _FAILED + json.dumps(_failure(error)).encode()
    archive = io.BytesIO()
    np.savez_compressed(archive, allow_pickle=False, **results)
    return _DONE + archive.getvalue()


def outcome_of(answered: bytes) -> Outcome:
    """Decode the bytes that a worker sent back into a job's results or its `Failure`."""
    if answered.startswith(_FAILED):
        return Failure(*json.loads(answered[1:]))
    with np.load(io.BytesIO(answered[1:]), allow_pickle=False) as archive:
        return dict(archive)


@functools.lru_cache(maxsize=1)
def _experiment(settings: str) -> Experiment:
    return build_experiment(json.loads(settings))


def serve() -> None:
    """Read one job's request from standard input, run it, and write the answer to standard output.

    The process ends at once if its input closes, because the run that started it is then over.
    """

    def watch() -> None:
        os.read(pipe, 1)
        os._exit(1)

    request = sys.stdin.readline()
    # On Windows a library that loads, such as SciPy's BLAS, inspects standard input, and hangs
    # while a thread is reading it. So the pipe moves to a descriptor that no library knows.
    pipe = os.dup(0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)
    threading.Thread(target=watch, daemon=True).start()
    with os.fdopen(os.dup(1), "wb") as out:
        os.dup2(2, 1)  # what an agent prints must not get into the answer
        out.write(answer(request))
