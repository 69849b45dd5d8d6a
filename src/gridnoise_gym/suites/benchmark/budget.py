"""Training an agent object on a budget of steps that it cannot exceed."""

import contextlib
import inspect
from collections.abc import Callable
from typing import Any, Self

import gymnasium as gym

from gridnoise_gym import checks
from gridnoise_gym.envs import NoisyEnv
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import check_stop
from gridnoise_gym.mdp.unwrap import unwrap
from gridnoise_gym.noise import ContextLike, as_changes
from gridnoise_gym.suites.benchmark.cells import Cell

# A learner that plays whole rollouts may be many episodes ahead of what it was asked for.
_IDLE_CALLS = 1000


class BudgetSpent(BaseException):
    """Ends a call of `learn` that asks for one step too many. Like Ctrl-C, it is not an error."""


class Budget:
    """The steps of one agent in one cell. `look()` is called once at each checkpoint."""

    def __init__(self, cell: Cell, look: Callable[[], None], stop: Array) -> None:
        self.cell, self._look, self._stop = cell, look, stop
        self.agent: Any = None
        self.taken, self.due = 0, cell.checkpoints
        self._error: Exception | None = None
        self._is_looking = False

    def take_step(self) -> None:
        """Count a step that is about to be taken. The agent has learned from all earlier ones."""
        if self._is_looking:
            raise checks.GridnoiseError("predict must not step the env, or a copy of it.")
        if self.due and self.taken == self.due[0]:
            try:
                self.pass_checkpoint()
            except Exception as error:  # the agent might catch it, and so lose a score
                self._error, self.due = error, []
        if not self.due:
            raise BudgetSpent
        self.taken += 1

    def pass_checkpoint(self) -> None:
        """Look at the agent for the next checkpoint."""
        check_stop(self._stop)
        self.due = self.due[1:]
        self._is_looking = True
        try:
            self._look()
        finally:
            self._is_looking = False

    def spend(self, make: Callable[[], Any]) -> None:
        """Let a new agent learn through all checkpoints. One that stops early is scored so."""
        with contextlib.suppress(BudgetSpent):
            self.agent = agent = make()
            by_steps = "total_timesteps" in inspect.signature(agent.learn).parameters
            while due := self.due:
                idle = 0
                while self.due is due and self.taken < due[0] and idle < _IDLE_CALLS:
                    before = self.taken
                    amount = {"total_timesteps": due[0] - before} if by_steps else {"episodes": 1}
                    agent.learn(**amount)
                    idle = 0 if self.taken > before else _IDLE_CALLS if by_steps else idle + 1
                if self.due is due:
                    self.pass_checkpoint()
        if self._error:
            raise self._error

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # a copy of the env spends the same budget

    def __reduce__(self) -> Any:
        raise checks.GridnoiseError("An env with a budget cannot go to another process.")


class _BudgetedEnv(NoisyEnv):
    """It counts inside all wrappers, so that `env.unwrapped` is no way around."""

    budget: Budget
    _is_clean = True

    def step(self, action: Any) -> Any:
        budget = self.budget
        budget.take_step()
        if self._is_clean and budget.taken > budget.cell.clean_steps:
            self._is_clean = False
            super().set_context(budget.cell.context)
        return super().step(action)

    def set_context(self, context: ContextLike | None = None, /, **changes: Any) -> None:
        self.check_free("set_context")
        super().set_context(context, **changes)

    @property
    def context_records(self) -> Array:
        self.check_free("A selector")
        return super().context_records

    def check_free(self, user: str) -> None:
        if hasattr(self, "budget"):
            raise checks.GridnoiseError(
                f"{user} is refused in the benchmark, which sets the noise and counts the steps."
            )


def budgeted(clean: Any, budget: Budget) -> gym.Env[Any, Any]:
    """An env like `clean`, which spends `budget` and changes its noise when the cell says."""
    task, context, time_limit = unwrap(clean, "The benchmark")
    env = _BudgetedEnv(task, obs_type=clean.unwrapped.obs_type, **as_changes(context))
    if not budget.cell.clean_steps:
        env.set_context(budget.cell.context)
    env.budget = budget
    assert time_limit
    return gym.wrappers.TimeLimit(env, time_limit)
