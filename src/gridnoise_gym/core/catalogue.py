"""The catalogue of what each suite offers.

Shared code finds a suite's parts here by name, and imports one only when it is used.
"""

import importlib.util
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from types import ModuleType
from typing import Any

# For each folder of `suites/`, this lists its kinds of experiment. Each kind has a class, and a
# function that fills its report. A suite's TOML files are in its `experiments/` and `studies/`.
SUITES = {
    "train_test": {
        "train-test": ("experiment:TrainTest", "report:write"),
        "noise-kinds": ("noise_kinds:NoiseKinds", "paired_reports:write_kinds"),
        "regret-split": ("why:WhyCleanWins", "paired_reports:write_why"),
    },
    "benchmark": {"benchmark": ("experiment:Benchmark", "report:write")},
    "curricula": {
        "curricula": ("experiment:Curricula", "report:write"),
        "unseen-boards": ("unseen:UnseenBoards", "unseen_report:write"),
    },
    "eaters": {"episodic-memory": ("experiment:EpisodicMemoryExperiment", "report:write")},
    "two_stage": {
        "two-stage-loca": ("experiment:TwoStageLoCAExperiment", "report:write_loca"),
        "two-stage-sweeps": ("sweeps:TwoStageSweeps", "report:write_sweeps"),
        "stay-probability": ("experiment:StayProbability", "report:write_stay"),
    },
    "loca": {"loca": ("experiment:LoCAExperiment", "report:write")},
    "dsf": {"dsf": ("experiment:DSFExperiment", "report:write")},
}
KINDS = {kind: name for name, kinds in SUITES.items() for kind in kinds}


def experiment_class(kind: str) -> Any:
    """Import and return the class that runs experiments of the named `kind`."""
    class_path, _ = SUITES[KINDS[kind]][kind]
    return _import_from_suite(kind, class_path)


def report_writer(kind: str) -> Any:
    """Import and return the function that fills the report of experiments of the named `kind`.

    That function is called as `write(page, experiment, tables)`.
    """
    _, writer_path = SUITES[KINDS[kind]][kind]
    return _import_from_suite(kind, writer_path)


def _import_from_suite(kind: str, path: str) -> Any:
    return pkgutil.resolve_name(f"gridnoise_gym.suites.{KINDS[kind]}.{path}")


def modules(part: str) -> Iterator[ModuleType]:
    """Import and yield the module named `part` from each suite that has one.

    A suite's `commands` adds to the command line, and its `study` adds to a study's export and
    report.
    """
    for name in SUITES:
        if importlib.util.find_spec(module := f"gridnoise_gym.suites.{name}.{part}"):
            yield importlib.import_module(module)


def built_in_files(folder: str) -> dict[str, Path]:
    """Return the paths of all suites' TOML files in `experiments` or `studies`, by name."""
    paths = Path(__file__).parent.with_name("suites").glob(f"*/{folder}/*.toml")
    return dict(sorted((path.stem, path) for path in paths))
