"""Building a checked experiment from a built-in name, a file, or a dict of settings."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gridnoise_gym.core import catalogue, checks
from gridnoise_gym.experiments import config
from gridnoise_gym.experiments.base import Experiment


def built_in_experiments() -> dict[str, Path]:
    """Return the path of each built-in experiment's TOML file, by the experiment's name."""
    return catalogue.built_in_files("experiments")


def load_experiment(name_or_path: str | Path, /, **overrides: Any) -> Experiment:
    """Read and check a built-in experiment or a TOML file. `overrides` replace top-level keys.

    Users' modules and layouts are found beside the file or, for a built-in experiment, in the
    working folder.
    """
    built_in = built_in_experiments()
    path = config.find_file("experiment", name_or_path, built_in)
    folder = Path() if str(name_or_path) in built_in else path.parent
    with config.within(str(name_or_path)):
        experiment = build_experiment(config.read_toml(path) | overrides, folder)
        experiment.check_agents()
    return experiment


def build_experiment(settings: Mapping[str, Any], folder: Path = Path()) -> Experiment:
    """Check the settings of an experiment, and build an experiment of the kind that they name."""
    kind = checks.choice("kind", settings.get("kind", "train-test"), catalogue.KINDS)
    experiment: Experiment = catalogue.experiment_class(kind)(settings, folder)
    return experiment
