"""What a task's rules provide, as stubs that kernels call.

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
    """Put the movers on a target, apply the contact rules there, and return the step's reward.

    There is no roll for `choose`. In a task that can be enumerated,
    the result depends on nothing but the items and the target.
    """
    raise GridnoiseError("The task does not implement land.")


@_stub
def status(rules: Any, state: Array) -> int:
    """`PLAYING`, `WON`, or `LOST` for an episode that has ended in any other way."""
    raise GridnoiseError("The task does not implement status.")


@_stub
def count_targets(rules: Any, state: Array, support: int) -> int:
    """`N`, the number of targets. It may differ between episodes, but not within one."""
    raise GridnoiseError("The task does not implement count_targets.")


@_stub
def pose_number(rules: Any, state: Array) -> int:
    """The pose's number among all poses, which the hash takes."""
    raise GridnoiseError("The task does not implement pose_number.")


@_stub
def action_number(rules: Any, action: Any) -> int:
    """The whole number that the hash takes for an action."""
    return int(action)


@_stub
def takes_noise(rules: Any, state: Array) -> bool:
    """Whether a step from this state can be a jump. Tables need it to be always true."""
    return True


@_stub
def is_open(rules: Any, state: Array, action: int) -> bool:
    """The action mask."""
    return True


@_stub
def encode(rules: Any, state: Array) -> int:
    """The state's index: `items * n_poses + pose_number`. Only for tasks that can be enumerated."""
    return -1


@_stub
def decode(rules: Any, index: int, state: Array) -> None:
    """Set `state` to the one with this index. Only for tasks that can be enumerated."""
    raise GridnoiseError("The task does not implement decode.")


@_stub
def observe_vector(rules: Any, state: Array, out: Array) -> None:
    """Fill all of `out`, a flat float32 array."""
    raise GridnoiseError("The task does not implement observe_vector.")


@_stub
def observe_grid(rules: Any, state: Array, out: Array) -> None:
    """Fill all of `out`, uint8 planes `(C, H, W)` laid flat."""
    raise GridnoiseError("The task does not implement observe_grid.")


@_stub
def observe_centred(rules: Any, state: Array, out: Array) -> None:
    """Fill all of `out`, uint8 planes `(C, side, side)` with the player at their centre."""
    raise GridnoiseError("The task does not implement observe_centred.")
