"""The envs that agent objects learn in: they follow a curriculum, and spend a `Budget`."""

from typing import Any

import gymnasium as gym
import numpy as np

from gridnoise_gym import checks
from gridnoise_gym.envs import NoisyEnv, NoisyVectorEnv
from gridnoise_gym.envs.common import EnvCore
from gridnoise_gym.envs.selectors import Selector
from gridnoise_gym.envs.wrappers import Chooser, SelectContext, VectorSelectContext
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.unwrap import unwrap
from gridnoise_gym.noise import as_changes
from gridnoise_gym.training.budget import Budget


class _Counted(EnvCore):
    """An env counts inside all wrappers, so that `env.unwrapped` is no way around its budget.

    On a budget of steps it also follows a schedule, and refuses any other change of its context.
    """

    budget: Budget
    n_steps = 0  # of all envs together
    _stages: tuple[tuple[int, dict[str, Any]], ...] | None = None  # first steps, and contexts

    def follow(self, schedule: Selector) -> None:
        """Take all contexts from a schedule over the steps of the whole budget."""
        starts = schedule.selection.starts.tolist()
        self._stages = tuple(zip(starts, schedule.contexts, strict=False))
        self._begin_stages(0)

    def step(self, actions: Any) -> Any:
        budget, is_by_steps = self.budget, self.budget.unit == "steps"
        before = budget.taken
        budget.take(len(self._live.states) * is_by_steps)
        self._begin_stages(before)
        result = super().step(actions)  # type: ignore[misc]
        self.n_steps += len(self._live.states)
        if not is_by_steps:
            budget.take(int((result[2] | result[3]).sum()))
        return result

    def _begin_stages(self, steps: int) -> None:
        while self._stages and self._stages[0][0] <= steps:
            super().set_context(self._stages[0][1])  # type: ignore[misc]
            self._stages = self._stages[1:]

    def set_context(self, *arguments: Any, **changes: Any) -> None:
        self.check_free("set_context")
        super().set_context(*arguments, **changes)  # type: ignore[misc]

    @property
    def context_records(self) -> Array:
        self.check_free("A selector")
        return super().context_records

    def check_free(self, user: str) -> None:
        if self._stages is not None:
            raise checks.GridnoiseError(
                f"{user} is refused in the benchmark, which sets the noise and counts the steps."
            )


class _CountedEnv(_Counted, NoisyEnv):
    pass


class _CountedVectorEnv(_Counted, NoisyVectorEnv):
    pass


class _SharedChooser(Chooser):
    """Numbers the episodes and the steps of all envs together, as if one env played them all."""

    def choose(self, starting: Array) -> None:
        envs: Any = self._live
        begun = envs.budget.taken + np.count_nonzero(~starting)  # those finished, and those running
        self.clocks["episode"][starting] = begun - 1 + np.arange(np.count_nonzero(starting))
        self.clocks["step"] = envs.n_steps
        super().choose(starting)


class _SharedSelectContext(VectorSelectContext):
    _chooser_class = _SharedChooser


def vector_like(plain: Any, size: int, kind: type[NoisyVectorEnv] = NoisyVectorEnv) -> Any:
    """Return `size` envs like the single env `plain`, with same-step autoreset, on one thread."""
    task, context, time_limit = unwrap(plain, "Training")
    arguments = plain.unwrapped.view | as_changes(context)
    envs = kind(size, task, max_episode_steps=time_limit, autoreset_mode="SameStep", **arguments)
    envs.workers = 1
    return envs


def training_env(plain: Any, selector: Selector, observe: tuple[str, ...], budget: Budget) -> Any:
    """Return an env like `plain` for one agent: a vector env, if its budget is for one."""
    if not budget.is_enforced:
        return SelectContext(plain, selector, observe)
    if budget.n_envs:
        env = native = vector_like(plain, budget.n_envs, _CountedVectorEnv)
    else:
        task, context, time_limit = unwrap(plain, "Training")
        native = _CountedEnv(task, **plain.unwrapped.view, **as_changes(context))
        env = gym.wrappers.TimeLimit(native, time_limit) if time_limit else native
    native.budget = budget
    if budget.unit == "episodes":
        return _SharedSelectContext(env, selector, observe)
    native.follow(selector)
    return env
