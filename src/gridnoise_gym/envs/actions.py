"""Checking actions before they reach a kernel."""

from typing import Any

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.tasks import Task

_ROUNDING = 1e-6  # a few rounding steps of float32


def checked_action(task: Task, action: Any) -> float:
    """Check one action against the task's action space, and return it as a plain int or float."""
    if not task.n_actions:
        if type(action) is np.ndarray and action.shape == (1,):
            action = action.item()
        elif isinstance(action, list | tuple) and len(action) == 1:
            action = action[0]
        is_fine = type(action) is float and -1 <= action <= 1
        return action if is_fine else _within_bounds("action", action)
    if getattr(action, "shape", None) == ():
        action = action.item()
    return checks.integer("action", action, 0, task.n_actions - 1)


def checked_actions(task: Task, actions: Any, size: int) -> Array:
    """Check that there is a valid action for each of `size` envs, and return them as a flat array.

    Its dtype is int64, or float64 for a continuous action.
    """
    try:
        array = np.asarray(actions)
    except ValueError:
        array = np.empty(0, object)
    if not task.n_actions:
        return _checked_numbers(array, size)
    if array.shape != (size,) or array.dtype.kind not in "iu":
        raise checks.GridnoiseError(
            f"actions must be {size} whole numbers, one for each env, "
            f"not an array of {array.dtype} with shape {array.shape}."
        )
    ready = array.astype(np.int64)
    # Read as unsigned, a negative action is too large, so one pass finds both faults.
    unsigned = ready.view(np.uint64)
    worst = unsigned.argmax()
    if unsigned[worst] >= task.n_actions:
        checks.integer(f"actions[{worst}]", array[worst], 0, task.n_actions - 1)
    return ready


def _checked_numbers(array: Array, size: int) -> Array:
    if array.shape not in ((size, 1), (size,)) or array.dtype.kind not in "fiu":
        raise checks.GridnoiseError(
            f"actions must be numbers of shape ({size}, 1), "
            f"not an array of {array.dtype} with shape {array.shape}."
        )
    ready = array.astype(np.float64).reshape(size)
    worst = np.abs(ready).argmax()  # NaN counts as the largest
    if not -1 <= ready[worst] <= 1:
        _within_bounds(f"actions[{worst}]", ready[worst])
        ready = ready.clip(-1, 1)
    return ready


def _within_bounds(name: str, action: object) -> float:
    """Return a continuous action as a float, or raise unless it is from -1 to 1.

    An action that rounding has put just beyond a bound counts as that bound.
    """
    try:
        return min(max(checks.number(name, action, -1 - _ROUNDING, 1 + _ROUNDING), -1.0), 1.0)
    except checks.GridnoiseError as error:
        raise checks.GridnoiseError(
            f"{error} If your policy is unbounded, wrap the env in Gymnasium's ClipAction."
        ) from None
