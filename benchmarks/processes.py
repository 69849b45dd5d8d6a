"""Whole processes: start-up, and the main experiment."""

import tempfile
from collections.abc import Iterator

from benchmarks.measure import Row, process

FIRST_STEP = "import gymnasium as gym; env = gym.make({}); env.reset(); env.step(0)"


def start_up() -> Iterator[Row]:
    """From a new process to its first step."""
    ours = FIRST_STEP.format("'gridnoise_gym:PacmanNoisy-v3', mean=0.3, std=0.1")
    peer = min(process("-c", FIRST_STEP.format("'FrozenLake-v1'")).seconds for _ in range(3))
    with tempfile.TemporaryDirectory() as cache:
        first, *later = (process("-c", ours, NUMBA_CACHE_DIR=cache).seconds for _ in range(4))
    for what, seconds, target in (
        ("compiled before", min(later), 1.5),
        ("first time ever", first, 15),
    ):
        yield Row(
            f"First step, {what}",
            f"{seconds:.2f} s",
            f"FrozenLake-v1: {peer:.2f} s",
            f"{seconds / peer:.1f}x the time",
            f"{target:g} s",
            seconds <= target,
        )


def experiment(name: str, seconds: float) -> Row:
    """Time a built-in experiment with its report, once its kernels are compiled."""
    with tempfile.TemporaryDirectory() as folder:
        command = "-m", "gridnoise_gym", "run", name, "--workers", 2
        process(*command, "--agents", 2, "--out", f"{folder}/compile")
        run = process(*command, "--out", f"{folder}/run")
    met = run.seconds <= seconds and run.megabytes <= 1000
    return Row(
        f"gridnoise run {name}",
        f"{run.seconds:.1f} s, {run.megabytes:.0f} MB",
        target=f"{seconds:g} s, 1 GB",
        met=met,
    )


def experiments() -> Iterator[Row]:
    """Time each experiment that has a target for its duration, and yield the results."""
    yield experiment("indoor-training", 60)
    yield experiment("episodic-memory", 60)
    yield experiment("two-stage-loca", 15)
