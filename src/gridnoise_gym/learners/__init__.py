"""The learners. This module exports all that a user needs to write a compiled tabular one."""

from gridnoise_gym.kernels.dice import below, uniform
from gridnoise_gym.kernels.dispatch import implements
from gridnoise_gym.kernels.learner import (
    Step,
    action_value,
    argmax_legal,
    choose_action,
    max_legal,
    new_tables,
    update,
)

__all__ = [
    "Step",
    "action_value",
    "argmax_legal",
    "below",
    "choose_action",
    "implements",
    "max_legal",
    "new_tables",
    "uniform",
    "update",
]
