"""The envs that agent objects learn in: they follow a curriculum, and spend a `Budget`."""

import functools
from typing import Any, NamedTuple, TypeVar, cast

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import AutoresetMode, VectorEnv

from gridnoise_gym.core import checks
from gridnoise_gym.envs import NoisyEnv, NoisyVectorEnv
from gridnoise_gym.envs.common import EnvCore
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.selectors import Selector
from gridnoise_gym.envs.wrappers import Chooser, SelectContext, VectorSelectContext
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.budget import Budget
from gridnoise_gym.tasks.boards import Boards, is_among, with_boards

_NAMESPACE = "gridnoise-budget"
Counted = TypeVar("Counted", bound="_Counted")


class _Counted(EnvCore):
    """A mixin for envs that charge their steps or episodes to a training budget.

    It counts inside all wrappers, so that `env.unwrapped` is no way around the budget. On a budget
    of steps it also follows a schedule, and refuses any other change of its context, and any board
    but its own.
    """

    budget: Budget
    is_counted = True
    n_steps = 0  # the steps of all envs together
    # The stages still to come, each as its first step and its context.
    _stages: tuple[tuple[int, dict[str, Any]], ...] | None = None

    def follow(self, schedule: Selector) -> None:
        """Make this env change its noise at the training steps that `schedule` gives.

        The steps are counted over the agent's whole training, and not in this env alone.
        """
        starts = schedule.selection.starts.tolist()
        self._stages = tuple(zip(starts, schedule.contexts, strict=False))
        self._begin_stages(self.budget.taken)

    def step(self, actions: Any) -> Any:
        budget, is_by_steps = self.budget, self.budget.unit == "steps"
        before = budget.taken
        budget.take(len(self._live.states) if is_by_steps else 0)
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

    def check_boards(self, boards: Boards) -> None:
        own = with_boards(self.task, "Training").own_boards
        if self._stages is not None and not is_among(boards, own):
            raise checks.GridnoiseError(
                f"The benchmark trains on the boards {checks.shown(own)}. Choose only among those."
            )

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
    """A chooser that counts the episodes and steps of all envs together, as if one played them."""

    def choose(self, starting: Array) -> None:
        envs = cast(_CountedVectorEnv, self._live)
        running = np.count_nonzero(~(starting | envs.ended))
        begun = envs.budget.taken + running  # the budget has counted the finished episodes
        self.clocks["episode"][starting] = begun - 1 + np.arange(np.count_nonzero(starting))
        self.clocks["step"] = envs.n_steps
        super().choose(starting)


class _SharedSelectContext(VectorSelectContext):
    _chooser_class, keeps_mdp = _SharedChooser, True


class _Maker(NamedTuple):
    """A factory of envs that share one problem, one budget and one schedule."""

    problem: Problem
    budget: Budget
    schedule: Selector | None

    def __deepcopy__(self, memo: dict[int, Any]) -> "_Maker":
        return self

    def single(self, **changes: Any) -> _CountedEnv:
        return self._counted(_CountedEnv(**self.problem.arguments), changes)

    def vector(
        self, num_envs: int, autoreset_mode: AutoresetMode | str, **changes: Any
    ) -> _CountedVectorEnv:
        changes.pop("max_episode_steps", None)  # `gym.make_vec` passes that of the spec.
        envs = self.problem.vector(num_envs, autoreset_mode, kind=_CountedVectorEnv)
        assert isinstance(envs, _CountedVectorEnv)
        return self._counted(envs, changes)

    def _counted(self, native: Counted, changes: dict[str, Any]) -> Counted:
        if names := [name for name, value in changes.items() if value is not None]:
            raise checks.GridnoiseError(
                f"The experiment sets this env's arguments, so not {names[0]}."
            )
        native.budget = self.budget
        if self.schedule is None:
            return native
        # As anywhere in Gymnasium, envs from a vector env's spec reset in the same way as it does.
        mode = getattr(native, "autoreset_mode", AutoresetMode.NEXT_STEP)
        # No registry knows this id, so a library cannot make an uncounted env from it by mistake.
        native.spec = EnvSpec(
            f"{_NAMESPACE}/{self.problem.env_id.rpartition('/')[2]}",
            self.single,
            max_episode_steps=self.problem.time_limit,
            vector_entry_point=functools.partial(self.vector, autoreset_mode=mode),
        )
        native.follow(self.schedule)
        return native


def training_env(
    problem: Problem,
    selector: Selector,
    observe: tuple[str, ...],
    budget: Budget,
    autoreset_mode: AutoresetMode = AutoresetMode.SAME_STEP,
) -> gym.Env[Any, Any] | VectorEnv[Any, Any, Any]:
    """Make the env in which one agent trains, with the noise settings that `selector` picks.

    If `budget` is enforced, the env counts its steps or episodes against it, and is a vector env if
    the budget has `n_envs`.
    """
    if not budget.is_enforced:
        return SelectContext(problem.env(), selector, observe)
    maker = _Maker(problem, budget, selector if budget.unit == "steps" else None)
    if budget.n_envs:
        envs = maker.vector(budget.n_envs, autoreset_mode)
        return envs if maker.schedule else _SharedSelectContext(envs, selector, observe)
    env, limit = maker.single(), problem.time_limit
    return gym.wrappers.TimeLimit(env, limit) if limit else env
