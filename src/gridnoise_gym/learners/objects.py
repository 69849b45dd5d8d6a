"""Learners whose agents are objects with `learn` and `predict`, trained one at a time."""

import abc
import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any

import gymnasium as gym
from gymnasium.vector import AutoresetMode, VectorEnv

from gridnoise_gym.core import checks
from gridnoise_gym.envs.common import BUDGET_RUNS
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.wrappers import SelectContext, VectorSelectContext
from gridnoise_gym.learners.base import Curriculum, Group, Learner, Look
from gridnoise_gym.learners.budget import Budget, Checkpoints
from gridnoise_gym.learners.counted_envs import training_env
from gridnoise_gym.learners.deep_settings import MAX_ENVS
from gridnoise_gym.scoring.agent_policies import agent_policy
from gridnoise_gym.scoring.policies import Policy
from gridnoise_gym.tasks.base import CENTRED
from gridnoise_gym.tasks.grid import GridTask

AnyEnv = gym.Env[Any, Any] | VectorEnv[Any, Any, Any]
# A user's class may prefer one of these kinds of observation even if a task lacks it.
_OBS_TYPES = *GridTask.obs_types, CENTRED, "index"


class ObjectLearner(Learner):
    """A learner that makes one agent at a time, and lets it learn on a budget."""

    @abc.abstractmethod
    def make(self, env: AnyEnv, seed: int) -> Any:
        """Return a new, untrained agent with this seed, set up to learn in `env`."""

    @property
    def autoreset_mode(self) -> AutoresetMode:
        """The autoreset mode of the vector env that this learner's agents train in, if any."""
        return AutoresetMode.SAME_STEP

    def train(
        self, group: Group, curriculum: Curriculum, checkpoints: Checkpoints, look: Look
    ) -> None:
        def look_at(number: int, k: int, agent: Any) -> None:
            look(number, k, agent_policy(agent))

        problem, selector, observe = curriculum
        for number, seed in enumerate(group.seeds.tolist()):
            seeing = functools.partial(look_at, number)
            budget = Budget(checkpoints, seeing, group.stop, self.vector_envs)
            own = problem.of_agent(seed)
            env = training_env(own, selector, observe, budget, self.autoreset_mode)
            env.reset(seed=seed)  # Results then repeat even if the agent never seeds its env.
            budget.spend(functools.partial(self.make, env, seed))

    def trial_env(self, curriculum: Curriculum) -> AnyEnv:
        """Make an env like the one that an agent will train in, but whose steps are not counted.

        It serves to try an agent out before training.
        """
        problem, selector, observe = curriculum
        if self.vector_envs:
            envs = problem.vector(self.vector_envs, self.autoreset_mode)
            return VectorSelectContext(envs, selector, observe)
        return SelectContext(problem.env(), selector, observe)


@contextlib.contextmanager
def _only_counted_envs(is_on: bool) -> Iterator[None]:
    """Forbid or allow, inside a `with` block, the making of envs whose steps no budget counts."""
    before = os.environ.get(BUDGET_RUNS, "")
    os.environ[BUDGET_RUNS] = "1" if is_on else ""
    try:
        yield
    finally:
        os.environ[BUDGET_RUNS] = before


class OwnClass(ObjectLearner):
    """A learner whose agents are a user's class.

    The manual's page on your own agent has the contract.

    Args:
        path: Its `"module:Class"`, for error messages.
        agent_class: The class itself.
        settings: The other arguments of its constructor.
    """

    def __init__(
        self, path: str, agent_class: Callable[..., Any], settings: dict[str, Any]
    ) -> None:
        self._path, self._class, self.settings = path, agent_class, settings

    @property
    def obs_type(self) -> str | None:
        return getattr(self._class, "obs_type", None)

    @property
    def vector_envs(self) -> int | None:
        if (declared := getattr(self._class, "vector_envs", None)) is None:
            return None
        size = self.settings.get("vector_envs", declared)
        return checks.integer("vector_envs", size, 1, MAX_ENVS)

    @property
    def autoreset_mode(self) -> AutoresetMode:
        mode = getattr(self._class, "autoreset_mode", "SameStep")
        name = mode.value if isinstance(mode, AutoresetMode) else mode
        return AutoresetMode(checks.choice("autoreset_mode", name, ["SameStep", "NextStep"]))

    def make(self, env: AnyEnv, seed: int) -> Any:
        return self._class(env, seed=seed % 2**32, **self.settings)  # NumPy's seed has 32 bits.

    def train(
        self, group: Group, curriculum: Curriculum, checkpoints: Checkpoints, look: Look
    ) -> None:
        """Train a group's agents from scratch, and pass their policies to `look` along the way.

        If training is limited to a number of steps, an agent may not make envs of its own, because
        their steps would not be counted.
        """

        def look_freely(number: int, k: int, policy: Policy) -> None:
            with _only_counted_envs(False):
                look(number, k, policy)

        with _only_counted_envs(checkpoints.unit == "steps"):
            super().train(group, curriculum, checkpoints, look_freely)

    def check(self, curriculum: Curriculum, tested_in: Problem) -> None:
        curriculum.problem.check_transfer_to(tested_in)
        if self.obs_type is not None:
            offered = curriculum.problem.task.obs_types
            checks.choice("obs_type", self.obs_type, dict.fromkeys([*_OBS_TYPES, *offered]))
        parameters = inspect.signature(self._class).parameters
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            checks.known_keys("agent setting", self.settings, list(parameters)[1:])
        env = self.trial_env(curriculum)
        try:
            agent = self.make(env, 2**48 - 1)
        except checks.GridnoiseError:
            raise
        except Exception as error:
            raise checks.GridnoiseError(
                f"{self._path}(env, seed=...) raised {type(error).__name__}: {error}"
            ) from error
        learns, predicts, has_probabilities = (
            callable(getattr(agent, name, None))
            for name in ("learn", "predict", "action_probabilities")
        )
        if not (learns and (predicts or has_probabilities)):
            raise checks.GridnoiseError(f"{self._path} needs the methods learn and predict.")
