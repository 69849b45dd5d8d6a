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
    """Write `report.html`, and its figures under `figures/`. Returns the report's path.

    On Linux, that many `workers` draw side by side in forks of this process; None for all cores.
    """
    with Page(Path(folder), experiment.title, count_workers(workers)) as page:
        page.paragraph(experiment.description)
        catalogue.report_writer(experiment.kind)(page, experiment, tables)
        _say_which_code(page, Path(folder))
        page.configuration(experiment.settings)
    return page.path


def _say_which_code(page: Page, folder: Path) -> None:
    record = read_record(folder) if (folder / "run.json").exists() else {}
    if count := sum(len(code["jobs"]) for code in record.get("earlier_code", ())):
        page.paragraph(
            f"The code changed during this run. Jobs that earlier code computed: {count}. "
            "run.json names them."
        )
