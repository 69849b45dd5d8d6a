"""Training an agent object on a budget of episodes or steps, and looking at it at checkpoints."""

import contextlib
import inspect
import math
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal, NamedTuple, NoReturn, Self

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import check_stop

# `learn` may be called this many times without taking a step, because a learner that plays whole
# rollouts may be many episodes ahead of what it was asked for.
_IDLE_CALLS = 1000
_LONG_EPISODE = 1000  # the steps requested for each episode, if `learn` counts only steps
_ONE_PROCESS = "An env with a budget cannot go to another process. For many envs, set vector_envs."


class Checkpoints(NamedTuple):
    """The counts of episodes or steps, in rising order, after which an agent is looked at.

    With `at_once`, a call of `learn` is asked for all that is left, not just for the next count.
    """

    counts: Sequence[int]
    unit: Literal["episodes", "steps"] = "episodes"
    at_once: bool = False


class BudgetSpent(BaseException):
    """The exception that ends a call of `learn` when the budget is used up.

    Like Ctrl-C, it is not an error.
    """


class Budget:
    """The budget for training one agent. `look(k, agent)` is called once at each checkpoint `k`.

    The agent's env does the counting, through `take`. Only an agent in a single env is trusted to
    count its own episodes. In `n_envs` vector envs all of them count, and a checkpoint falls at
    the last whole batch that does not pass it.
    """

    def __init__(
        self,
        checkpoints: Checkpoints,
        look: Callable[[int, Any], object],
        stop: Array,
        n_envs: int | None = None,
    ) -> None:
        self._counts, self.unit, self._at_once = checkpoints
        self._look, self._stop, self._process = look, stop, os.getpid()
        self.n_envs, self.is_enforced = n_envs, self.unit == "steps" or n_envs is not None
        self.agent: Any = None
        self.taken = self._passed = self._n_takes = 0
        self._error: Exception | None = None
        self._is_looking = False

    def spend(self, make: Callable[[], Any]) -> None:
        """Create an agent with `make`, and train it until its steps or episodes are used up.

        The agent is scored at each checkpoint, which is a set amount of training. An agent that
        stops learning early is scored as it is at the remaining checkpoints.
        """
        with contextlib.suppress(BudgetSpent):
            self.agent = make()
            while (k := self._passed) < len(self._counts):
                if self.is_enforced:
                    self._learn_until(k)
                elif episodes := self._counts[k] - self.taken:
                    self.agent.learn(episodes=episodes)
                    self.taken += episodes
                if self._passed == k:
                    self._pass_checkpoint()
        if self._error:
            raise self._error

    def take(self, amount: int) -> None:
        """Count `amount` more steps or episodes against an agent's training budget.

        If that would pass a checkpoint, an amount of training at which a score is due, score the
        agent first. Raise `BudgetSpent` once the last checkpoint has passed.
        """
        if self._is_looking:
            raise checks.GridnoiseError("predict must not step the env, or a copy of it.")
        # A forked process would spend only its own copy of the budget.
        if os.getpid() != self._process:
            raise checks.GridnoiseError(_ONE_PROCESS)
        counts = self._counts
        while self._passed < len(counts) and self.taken + max(amount, 1) > counts[self._passed]:
            try:
                self._pass_checkpoint()
            except Exception as error:  # The agent might catch it, and so lose a score.
                self._error, self._passed = error, len(counts)
        if self._passed == len(counts):
            raise BudgetSpent
        self.taken, self._n_takes = self.taken + amount, self._n_takes + 1

    def _learn_until(self, k: int) -> None:
        """Call the agent's `learn` until its `k`-th score is due, or it stops taking steps."""
        names, idle = inspect.signature(self.agent.learn).parameters, 0
        while self._passed == k and idle < _IDLE_CALLS:
            left = self._counts[-1 if self._at_once else k] - self.taken
            before, request = self._n_takes, self._request(left, [*names])
            if not any(request.values()):
                return
            self.agent.learn(**request)
            if self._n_takes > before:
                idle = 0
            elif "episodes" in request:
                idle += 1
            else:
                return

    def _request(self, left: int, names: list[str]) -> dict[str, int]:
        """Return the arguments for the agent's `learn` that use up the `left` steps or episodes.

        `names` are the parameters that its `learn` takes.
        """
        size = self.n_envs or 1
        if self.unit == "steps":
            steps = left // size * size
            if "total_timesteps" in names:
                return {"total_timesteps": steps}
            return {"episodes": min(steps, 1)}
        if "total_timesteps" in names and "episodes" not in names:
            return {"total_timesteps": math.ceil(left / size) * size * _LONG_EPISODE}
        return {"episodes": left}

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

    def __reduce__(self) -> NoReturn:
        raise checks.GridnoiseError(_ONE_PROCESS)
