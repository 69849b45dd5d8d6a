"""The functions that a task's rules provide, as stubs that kernels call.

A task keeps what never changes in a NamedTuple type of its own, its `rules`, and implements the
stubs for that type with `@implements`. Kernels are compiled once for each such type. Called from
Python, a stub runs the same implementation, uncompiled.

A `state` is a one-dimensional int64 array that the rules change in place. An `action` is an
integer or, in a task with a continuous action, a float. Rules that can be enumerated take all their
chance from `dice.choose`; others may also draw from the stream itself.
"""

from typing import Any

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.kernels.dispatch import implements as implements, interface_stub
from gridnoise_gym.kernels.jit import Array, F, Record

PLAYING, WON, LOST = 0, 1, 2


def _stub(default: F) -> F:
    return interface_stub("a task's rules", default)


@_stub
def start(rules: Any, state: Array, dice: Record) -> None:
    """Set all of `state` to the start of an episode."""
    raise GridnoiseError("The task does not implement start.")


@_stub
def step(rules: Any, state: Array, action: Any, dice: Record) -> float:
    """Take one clean step in an episode that has not ended, and return its reward."""
    raise GridnoiseError("The task does not implement step.")


@_stub
def land(rules: Any, state: Array, action: Any, support: int, target: int, dice: Record) -> float:
    """Carry out a jump: move to `target`, apply the contact rules there, and return the reward.

    It cannot call `choose`, because a jump has no roll. In a task that can be enumerated, the
    result must depend on nothing but the items and the target.
    """
    raise GridnoiseError("The task does not implement land.")


@_stub
def status(rules: Any, state: Array) -> int:
    """Return `PLAYING`, `WON`, or `LOST` for an episode that has ended in any other way."""
    raise GridnoiseError("The task does not implement status.")


@_stub
def count_targets(rules: Any, state: Array, support: int) -> int:
    """Return `N`, the number of targets where a jump can land.

    It may differ between episodes, but not within one.
    """
    raise GridnoiseError("The task does not implement count_targets.")


@_stub
def pose_number(rules: Any, state: Array) -> int:
    """Return the number of the state's pose among all poses. The noise is hashed from it."""
    raise GridnoiseError("The task does not implement pose_number.")


@_stub
def action_number(rules: Any, action: Any) -> int:
    """Return the whole number that stands for an action when the noise is hashed."""
    return int(action)


@_stub
def takes_noise(rules: Any, state: Array) -> bool:
    """Return whether a step from this state can be a jump.

    A task that is enumerated must always return True.
    """
    return True


@_stub
def is_open(rules: Any, state: Array, action: int) -> bool:
    """Return whether `action` is legal in this state. The answers make up the action mask."""
    return True


@_stub
def encode(rules: Any, state: Array) -> int:
    """Return the state's index, `items * n_poses + pose_number`.

    Only tasks that can be enumerated need it.
    """
    return -1


@_stub
def decode(rules: Any, index: int, state: Array) -> None:
    """Set `state` to the one with this index. Only tasks that can be enumerated need it."""
    raise GridnoiseError("The task does not implement decode.")


@_stub
def observe_vector(rules: Any, state: Array, out: Array) -> None:
    """Write the state's `"vector"` observation into all of `out`, a flat float32 array."""
    raise GridnoiseError("The task does not implement observe_vector.")


@_stub
def observe_grid(rules: Any, state: Array, out: Array) -> None:
    """Write the state's `"grid"` observation into all of `out`.

    That array holds uint8 planes of shape `(C, H, W)`, laid flat.
    """
    raise GridnoiseError("The task does not implement observe_grid.")


@_stub
def observe_centred(rules: Any, state: Array, out: Array) -> None:
    """Write an observation that is centred on the player into all of `out`.

    That array holds uint8 planes of shape `(C, side, side)`.
    """
    raise GridnoiseError("The task does not implement observe_centred.")
