"""Choosing between the CPU and the GPU."""

import functools
import logging
from collections.abc import Callable
from types import ModuleType

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.kernels import rows, weights
from gridnoise_gym.kernels.cuda.driver import Gpu, load_cupy
from gridnoise_gym.kernels.cuda.rows import rows_on_gpu
from gridnoise_gym.noise import Noise

DEVICES = ("cpu", "cuda", "auto")

# This is a warning, because lower levels do not show in a program that has not set up `logging`.
say_choice = logging.getLogger("gridnoise_gym").warning


def resolve_device(
    device: object, say: Callable[[str], object] = say_choice, obstacle: str | None = None
) -> str:
    """Turn a `device` argument into `"cpu"` or `"cuda"`.

    `"cuda"` raises unless a GPU works. `"auto"` falls back to the CPU, and reports its choice
    through `say`. An `obstacle` is a reason why this work cannot use any GPU.
    """
    if checks.choice("device", device, DEVICES) == "cpu":
        return "cpu"
    try:
        if obstacle:
            raise checks.GridnoiseError(obstacle)
        name = _working_gpu()
    except checks.GridnoiseError as error:
        if device == "cuda":
            raise
        say(cpu_chosen(error))
        return "cpu"
    if device == "auto":
        say(f"device='auto' chose cuda: {name}.")
    return "cuda"


def cpu_chosen(reason: Exception) -> str:
    """Write the message which says that `device="auto"` fell back to the CPU, and why."""
    return f"device='auto' chose cpu. {reason}"


def _working_gpu() -> str:
    """Return the name of the current GPU, or raise unless it works and agrees with the CPU."""
    try:
        gpu = Gpu()
        agrees = _agrees_with_numba(load_cupy(), gpu.number)
        name = gpu.name
    except checks.GridnoiseError:
        raise
    except Exception as error:  # a broken driver or toolkit can raise anything
        detail = str(error).strip().partition("\n")[0].rstrip(".")
        raise checks.GridnoiseError(
            f"device='cuda' needs an NVIDIA GPU that CuPy can use, but: {detail}."
        ) from error
    if not agrees:
        raise checks.GridnoiseError(
            f"The {name} computes other weights than the CPU, so device='cuda' is refused."
        )
    return name


@functools.cache
def _agrees_with_numba(cupy: ModuleType, gpu_number: int) -> bool:
    """Return whether a GPU computes some sample rows exactly as the CPU does.

    The answer is cached for each GPU.
    """
    gpu, numbers, n_targets = Gpu(), np.arange(256), 101
    context, expected = weights.pack([Noise(0.3, 0.7)]), np.empty((len(numbers), n_targets))
    with gpu.use():
        found = gpu.download(
            rows_on_gpu(gpu, context[0], numbers, numbers, n_targets, normalised=True)
        )
    rows.jump_rows(context, numbers, numbers, expected, np.empty(len(numbers)))
    return np.array_equal(found, expected)
