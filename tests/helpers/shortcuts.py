"""Ways to run an experiment and write its report without repeating slow work.

Tests of job processes, and of how a figure is laid out, do not use them.
"""

import contextlib
import inspect
from unittest import mock

from gridnoise_gym.experiments.execution import local, runner, worker
from gridnoise_gym.report.background import Background
from gridnoise_gym.report.page import Page

_add_figure = Page.figure
_drawn = {}  # the PNG and the PDF of each kind of figure that this process has drawn


def jobs_in_this_process():
    """Return a context in which the jobs that would get a process run here, one after another.

    A new process would load torch and compile again for each job. The job and its results still
    travel as the messages that such a process would get and send.
    """

    def run(experiment, jobs, workers):
        alone = [job for job in jobs if experiment.needs_process(job.case)]
        if others := [job for job in jobs if job not in alone]:
            yield from local.run_locally(experiment, others, workers)
        for job in alone:
            yield job, worker.outcome_of(worker.answer(worker.request_for(experiment, job)))

    return mock.patch.object(runner, "run_locally", run)


def pictures_in_this_process():
    """Return a context in which reports draw here, since each fork would load the fonts again."""
    return mock.patch.object(Background, "start", lambda self, call: call())


@contextlib.contextmanager
def each_figure_drawn_once():
    """Let Matplotlib draw only the first figure of each kind, and give later ones its files.

    Two figures are of one kind if one function adds them under one name. Every figure is still
    built from its report's tables.
    """

    def add(page, name, figure, caption):
        kind = inspect.currentframe().f_back.f_code, name
        if kind in _drawn:
            png, pdf = _drawn[kind]
            page._save(f"{name}.pdf", pdf)
            page.image(f"{name}.png", lambda: png, caption)
            return
        _add_figure(page, name, figure, caption)
        folder = page._figures
        _drawn[kind] = [(folder / f"{name}.{suffix}").read_bytes() for suffix in ("png", "pdf")]

    with pictures_in_this_process(), mock.patch.object(Page, "figure", add):
        yield
