"""The compiled calls of a vector env's step, with their arguments looked up once."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from gridnoise_gym.kernels import packed, stepping
from gridnoise_gym.kernels.guards import explaining
from gridnoise_gym.kernels.jit import Array, specialise
from gridnoise_gym.kernels.memory import Pinned
from gridnoise_gym.kernels.sampler import Envs
from gridnoise_gym.kernels.stepping import Observations, Progress, StepResults
from gridnoise_gym.mdp.tables import TableTask
from gridnoise_gym.tasks import Task

Call = functools.partial[None]


class Binding:
    """The kernels of a vector env, bound to its arrays and to its task's present rules. Each kernel
    compiles at its first use.

    Attributes:
        actions: The array from which a step reads its actions.
        parts: The slice of the envs that each thread steps.
    """

    def __init__(
        self,
        task: Task,
        envs: Envs,
        progress: Progress,
        n_parts: int,
        view: Observations,
        results: StepResults,
    ) -> None:
        self.rules, self._task, self._envs, self._progress = task.rules, task, envs, progress
        self._examples = (
            view._replace(obs=view.obs[:1].copy(), masks=view.masks[:1].copy()),
            StepResults(*(array[:1].copy() for array in results)),
        )
        size, self._pinned = len(envs.states), list[Pinned]()
        self.actions = np.zeros(size, np.int64 if task.n_actions else np.float64)
        self.parts = [slice(size * k // n_parts, size * (k + 1) // n_parts) for k in range(n_parts)]
        self.copy_actions: Any = None  # stays None if the action is continuous
        if task.n_actions:
            self.copy_actions = specialise(stepping.copy_actions, self.actions, self.actions, 0)

    @functools.cached_property
    def steps(self) -> list[Call]:
        """For each thread, a function `step(view, results)` that steps that thread's envs."""
        return self._calls(stepping.step_episodes, self._task.kernel_rules)

    @functools.cached_property
    def packed_steps(self) -> list[Call]:
        """For each thread, a faster function `step(view, results)` that steps that thread's envs.

        It is only for envs that share one support, and whose noise sets nothing else but `mean`,
        `std` and `noise_seed`. It uses a table of fixed-size records if the rules fit one, and
        otherwise only skips the check for slips.
        """
        by_index = isinstance(self._task, TableTask) and self._examples[0].obs.dtype == np.int64
        if by_index and len(rows := packed.pack_rows(self.rules)):
            return self._calls(packed.step_packed, packed.Packed(self.rules, rows))
        return self._calls(stepping.step_episodes, self._task.kernel_rules, may_slip=False)

    @functools.cached_property
    def restart_ended(self) -> Call:
        """A function of `(view, results, flags, masks)` that restarts the envs that have ended."""
        more = np.zeros((1, 1), bool), self._examples[0].masks
        return self._calls(stepping.restart_ended, self._task.kernel_rules, *more)[0]

    def _calls(
        self, kernel: Callable[..., None], rules: Any, *more: Array, may_slip: bool = True
    ) -> list[Call]:
        calls = []
        for part in self.parts:
            share = stepping.new_share(part, may_slip)
            pinned = Pinned(
                rules, self._envs, self.actions, self._task.choices, self._progress, share
            )
            self._pinned.append(pinned)
            compiled = specialise(kernel, pinned.kind, pinned.address, *self._examples, *more)
            calls.append(functools.partial(explaining(compiled, rules), None, pinned.address))
        return calls
