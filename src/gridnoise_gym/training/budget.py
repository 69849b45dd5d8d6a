"""Training an agent object up to checkpoints, in episodes or in steps that it cannot exceed."""

import contextlib
import inspect
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, Self

import gymnasium as gym

from gridnoise_gym import checks
from gridnoise_gym.envs import NoisyEnv
from gridnoise_gym.envs.selectors import Selector
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import check_stop
from gridnoise_gym.mdp.unwrap import unwrap
from gridnoise_gym.noise import ContextLike, as_changes

# A learner that plays whole rollouts may be many episodes ahead of what it was asked for.
_IDLE_CALLS = 1000


class Checkpoints(NamedTuple):
    """The counts of episodes or steps, in rising order, after which an agent is looked at."""

    counts: Sequence[int]
    unit: Literal["episodes", "steps"] = "episodes"


class BudgetSpent(BaseException):
    """Ends a call of `learn` that asks for one step too many. Like Ctrl-C, it is not an error."""


class Budget:
    """The training of one agent. `look(k, agent)` is called once at each checkpoint `k`.

    Steps are counted by the agent's env. Episodes are counted by the agent itself.
    """

    def __init__(
        self, checkpoints: Checkpoints, look: Callable[[int, Any], object], stop: Array
    ) -> None:
        (self._counts, self._unit), self._look, self._stop = checkpoints, look, stop
        self.agent: Any = None
        self.taken = self._passed = 0
        self._error: Exception | None = None
        self._is_looking = False

    def spend(self, make: Callable[[], Any]) -> None:
        """Let a new agent learn through all checkpoints. One that stops early is judged so."""
        with contextlib.suppress(BudgetSpent):
            self.agent = make()
            while (k := self._passed) < len(self._counts):
                if self._unit == "steps":
                    self._learn_steps(k)
                elif episodes := self._counts[k] - self.taken:
                    self.agent.learn(episodes=episodes)
                    self.taken += episodes
                if self._passed == k:
                    self._pass_checkpoint()
        if self._error:
            raise self._error

    def take_step(self) -> None:
        """Count a step that is about to be taken. The agent has learned from all earlier ones."""
        if self._is_looking:
            raise checks.GridnoiseError("predict must not step the env, or a copy of it.")
        if self._passed < len(self._counts) and self.taken == self._counts[self._passed]:
            try:
                self._pass_checkpoint()
            except Exception as error:  # the agent might catch it, and so lose a score
                self._error, self._passed = error, len(self._counts)
        if self._passed == len(self._counts):
            raise BudgetSpent
        self.taken += 1

    def _learn_steps(self, k: int) -> None:
        """Call `learn` until it has reached checkpoint `k`, or takes no more steps."""
        by_steps, idle = "total_timesteps" in inspect.signature(self.agent.learn).parameters, 0
        while self._passed == k and (left := self._counts[k] - self.taken) and idle < _IDLE_CALLS:
            before = self.taken
            self.agent.learn(**{"total_timesteps": left} if by_steps else {"episodes": 1})
            idle = 0 if self.taken > before else _IDLE_CALLS if by_steps else idle + 1

    def _pass_checkpoint(self) -> None:
        check_stop(self._stop)
        if self.agent is None:
            raise checks.GridnoiseError(
                "The agent reached a checkpoint in __init__. Take those steps in learn."
            )
        self._passed, self._is_looking = self._passed + 1, True
        try:
            self._look(self._passed - 1, self.agent)
        finally:
            self._is_looking = False

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self  # a copy of the env spends the same budget

    def __reduce__(self) -> Any:
        raise checks.GridnoiseError("An env with a budget cannot go to another process.")


class _BudgetedEnv(NoisyEnv):
    """It counts inside all wrappers, so that `env.unwrapped` is no way around."""

    budget: Budget
    stages: tuple[tuple[int, dict[str, Any]], ...]  # those to come: a first step, and a context

    def step(self, action: Any) -> Any:
        self.budget.take_step()
        self.begin_stages(self.budget.taken - 1)
        return super().step(action)

    def begin_stages(self, steps: int) -> None:
        """Set the context that is due after this many steps."""
        while self.stages and self.stages[0][0] <= steps:
            super().set_context(self.stages[0][1])
            self.stages = self.stages[1:]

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


def budgeted(plain: Any, schedule: Selector, budget: Budget) -> gym.Env[Any, Any]:
    """Return an env like `plain`, which spends `budget` and follows a schedule of steps."""
    task, context, time_limit = unwrap(plain, "The benchmark")
    env = _BudgetedEnv(task, **plain.unwrapped.view, **as_changes(context))
    env.budget = budget
    env.stages = tuple(zip(schedule.selection.starts.tolist(), schedule.contexts, strict=False))
    env.begin_stages(0)
    assert time_limit
    return gym.wrappers.TimeLimit(env, time_limit)
