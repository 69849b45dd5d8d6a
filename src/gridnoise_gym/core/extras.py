"""Optional dependencies. Using one that is missing gives the command that installs it."""

import importlib.util

from gridnoise_gym.core.checks import MissingExtraError


def require(extra: str, purpose: str, *modules: str) -> None:
    """Raise an error with the install command unless all `modules` of an extra are installed.

    They are top-level modules, and none of them is imported.
    """
    for module in modules:
        if importlib.util.find_spec(module) is None:
            raise MissingExtraError(
                f"{purpose} needs {module}, which is not installed. "
                f'In a clone of gridnoise-gym, run: pip install ".[{extra}]"'
            )


def require_torch() -> None:
    """Raise an error with the install command unless the optional extra `deep` is installed."""
    require("deep", "batched_dqn", "torch", "psutil")


def require_deep_learning() -> None:
    """Raise an error with the install command unless the optional extra `sb3` is installed."""
    require("sb3", "Deep learning", "torch", "stable_baselines3", "sb3_contrib")
