"""Writing the report of an experiment."""

from pathlib import Path

from gridnoise_gym.core import catalogue
from gridnoise_gym.experiments.base import Experiment, Tables
from gridnoise_gym.experiments.execution.store import read_record
from gridnoise_gym.kernels.threads import count_workers
from gridnoise_gym.report.page import Page


def write_report(
    experiment: Experiment, tables: Tables, folder: str | Path, workers: int | None = 1
) -> Path:
    """Write an experiment's `report.html` and its `figures/` into a folder, and return the path.

    On Linux, `workers` forks of this process draw the figures side by side. None uses all cores.
    """
    with Page(Path(folder), experiment.title, count_workers(workers)) as page:
        page.paragraph(experiment.description)
        catalogue.report_writer(experiment.kind)(page, experiment, tables)
        _say_which_code(page, Path(folder))
        page.configuration(experiment.recorded_settings or experiment.settings)
    return page.path


def _say_which_code(page: Page, folder: Path) -> None:
    """Add a note to the report if some of the run's jobs were computed by earlier code."""
    record = read_record(folder) if (folder / "run.json").exists() else {}
    if count := sum(len(code["jobs"]) for code in record.get("earlier_code", ())):
        page.paragraph(
            f"The code changed during this run. Jobs that earlier code computed: {count}. "
            "run.json names them."
        )
