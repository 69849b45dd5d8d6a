"""What each suite offers. Shared code finds it here by name, and imports it only to use it."""

import importlib.util
import pkgutil
from collections.abc import Iterator
from pathlib import Path
from typing import Any

# For each folder of `suites/`, its kinds of experiment: each one's class, and the function that
# fills its report. A suite's TOML files are in its `experiments/` and `studies/`.
SUITES = {
    "train_test": {
        "train-test": ("experiment:TrainTest", "report:write"),
        "noise-kinds": ("noise_kinds:NoiseKinds", "paired_reports:write_kinds"),
        "regret-split": ("why:WhyCleanWins", "paired_reports:write_why"),
    },
    "benchmark": {"benchmark": ("experiment:Benchmark", "report:write")},
    "curricula": {"curricula": ("experiment:Curricula", "report:write")},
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
    """The class of a kind of experiment."""
    return _part(kind, 0)


def report_writer(kind: str) -> Any:
    """Its `write(page, experiment, tables)`."""
    return _part(kind, 1)


def _part(kind: str, place: int) -> Any:
    name = KINDS[kind]
    return pkgutil.resolve_name(f"gridnoise_gym.suites.{name}.{SUITES[name][kind][place]}")


def modules(part: str) -> Iterator[Any]:
    """Yield the module `commands` or `study` of each suite that has one.

    The first adds to the command line, and the second to a study's export and report.
    """
    for name in SUITES:
        if importlib.util.find_spec(module := f"gridnoise_gym.suites.{name}.{part}"):
            yield importlib.import_module(module)


def built_in_files(folder: str) -> dict[str, Path]:
    """The TOML files of all suites' `experiments` or `studies`, by name."""
    paths = Path(__file__).parent.with_name("suites").glob(f"*/{folder}/*.toml")
    return dict(sorted((path.stem, path) for path in paths))
