"""The learners that an experiment can name: tabular, deep, or a user's own class."""

import dataclasses
import functools
import inspect
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium as gym
from gymnasium.vector import AutoresetMode

from gridnoise_gym import checks, extras, own_code
from gridnoise_gym.agents import deep_settings as deep
from gridnoise_gym.agents.settings import ALGORITHMS, TabularSettings, is_learner
from gridnoise_gym.agents.tabular import TabularAgent
from gridnoise_gym.envs.replay import BoardReplay
from gridnoise_gym.envs.selectors import ContextSet
from gridnoise_gym.envs.wrappers import SelectContext, VectorSelectContext
from gridnoise_gym.tasks.base import CENTRED
from gridnoise_gym.tasks.grid import GridTask
from gridnoise_gym.training.counted_envs import vector_like

_METHODS = ("learn", "predict", "action_probabilities")
_OBJECTS = "objects:ObjectTrainer"
_OBS_TYPES = *GridTask.obs_types, CENTRED, "index"  # a class may prefer one that a task lacks


class BuiltIn(NamedTuple):
    """A learner of ours that is not tabular.

    Attributes:
        settings: The class of its settings, which checks them without torch.
        path: Its agents' class, within this package.
        obs_type: The observations that it prefers.
        trainer: Its `Trainer`, within `training`.
    """

    settings: type[deep.DeepSettings]
    path: str
    obs_type: str | None
    trainer: str = _OBJECTS


BUILT_IN = {
    "dqn": BuiltIn(deep.DQNSettings, "sb3:DQNAgent", "grid"),
    "ppo": BuiltIn(deep.PPOSettings, "sb3:PPOAgent", "grid"),
    "vector_ppo": BuiltIn(deep.VectorPPOSettings, "sb3:VectorPPOAgent", CENTRED),
    "recurrent_ppo": BuiltIn(deep.RecurrentPPOSettings, "sb3:RecurrentPPOAgent", CENTRED),
    "batched_dqn": BuiltIn(
        deep.BatchedDQNSettings, "deep:BatchedDQN", None, "batched:BatchedTrainer"
    ),
}


class LearnerEntry:
    """One entry of `learners`. Making it imports neither torch nor a user's module.

    Args:
        name: Its name in the results.
        algorithm: A built-in name, or `"module:Class"`.
        given: The settings that the entry names.
        folder: Where a user's module may lie.

    Attributes:
        settings: What its agents take beside the env and the seed, with defaults filled in.
        trainer: The path of its `Trainer`, unless it can train as a tabular population.
    """

    def __init__(
        self, name: str, algorithm: str, given: dict[str, Any], folder: Path = Path()
    ) -> None:
        self.name, self.algorithm, self._folder = name, algorithm, folder
        self.is_own, self._built_in = ":" in algorithm, BUILT_IN.get(algorithm)
        self.trainer = self._built_in.trainer if self._built_in else _OBJECTS
        self.settings = given
        if self._built_in:
            self.settings = dataclasses.asdict(checks.settings_of(self._built_in.settings, given))
        elif not self.is_own:
            checks.choice("algorithm", algorithm, [*ALGORITHMS, *BUILT_IN, "module:Class"])
            self.settings = self.tabular_settings.as_arguments()
            del self.settings["algorithm"]
        elif not own_code.is_portable(algorithm):
            raise checks.GridnoiseError(
                "an agent runs in a process of its own. Put its class in a module, and write "
                '"module:Class".'
            )
        elif given.keys() & {"env", "seed"}:
            raise checks.GridnoiseError("the experiment gives each agent its env and its seed.")

    @functools.cached_property
    def is_tabular(self) -> bool:
        """Whether it is a compiled learner. For a user's class, asking imports its module."""
        return is_learner(self.agent_class) if self.is_own else self.algorithm in ALGORITHMS

    @property
    def tabular_settings(self) -> TabularSettings:
        """The settings of a compiled learner."""
        algorithm = self.agent_class if self.is_own else self.algorithm
        return TabularSettings.from_arguments(self.settings | {"algorithm": algorithm})

    @property
    def entry(self) -> dict[str, Any]:
        """The entry in full."""
        return {"name": self.name, "algorithm": self.algorithm, **self.settings}

    @property
    def obs_type(self) -> str | None:
        """The observations that it gets, where a task offers them and the file names none."""
        if self.is_own:
            return "index" if self.is_tabular else getattr(self.agent_class, "obs_type", None)
        return self._built_in.obs_type if self._built_in else None

    @property
    def vector_envs(self) -> int | None:
        """The size of the vector env that its agents learn in; None for a single env."""
        declared = getattr(self.agent_class, "vector_envs", None) if self.is_own else None
        size = (
            self.settings.get("vector_envs", declared) if declared or self._built_in else declared
        )
        return None if size is None else checks.integer("vector_envs", size, 1, deep.MAX_ENVS)

    @property
    def autoreset_mode(self) -> AutoresetMode:
        """How that vector env restarts episodes. A user's class may ask for next-step autoreset."""
        mode = (
            getattr(self.agent_class, "autoreset_mode", "SameStep") if self.is_own else "SameStep"
        )
        name = mode.value if isinstance(mode, AutoresetMode) else mode
        return AutoresetMode(checks.choice("autoreset_mode", name, ["SameStep", "NextStep"]))

    @property
    def agent_class(self) -> Any:
        """The class that the entry names, unless it is one of our tabular learners."""
        if self._built_in:
            return checks.imported("algorithm", f"gridnoise_gym.{self._built_in.path}")
        own_code.make_importable(self.algorithm, self._folder)
        found = checks.imported("algorithm", self.algorithm)
        if not callable(found):
            raise checks.GridnoiseError(f"algorithm: {self.algorithm!r} is not a class.")
        return found

    def make(self, env: Any, seed: int) -> Any:
        """Return a new agent object."""
        if self.is_tabular:
            return TabularAgent(env, seed=seed, algorithm=self.algorithm, **self.settings)
        # NumPy's global generator takes 32 bits.
        return self.agent_class(env, seed=seed % 2**32, **self.settings)

    def check(self, plain: gym.Env[Any, Any], observe: tuple[str, ...] | None = None) -> None:
        """Raise now if its agents cannot be made for an env like `plain`.

        Unless `observe` is None, that env has a selector, which shows these fields of the context.
        """
        size = self.vector_envs
        env: Any = vector_like(plain, size, mode=self.autoreset_mode) if size else plain
        if observe is not None:
            env = (VectorSelectContext if self.vector_envs else SelectContext)(
                env, ContextSet(), observe
            )
        if self._built_in:
            is_sb3 = self._built_in.path.startswith("sb3")
            extras.require_deep_learning() if is_sb3 else extras.require_torch()
            self._built_in.settings.check_env(env)
            if self.settings.get("replay"):
                BoardReplay(env, self.settings["replay"])
        elif not self.is_tabular:
            self._check_own(env)
        elif self.algorithm != "random":
            self.make(env, 0)

    def _check_own(self, env: Any) -> None:
        if self.obs_type is not None:
            offered = env.unwrapped.task.obs_types
            checks.choice("obs_type", self.obs_type, dict.fromkeys([*_OBS_TYPES, *offered]))
        parameters = inspect.signature(self.agent_class).parameters
        if not any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
            checks.known_keys("agent setting", self.settings, list(parameters)[1:])
        try:
            agent = self.make(env, 2**48 - 1)
        except checks.GridnoiseError:
            raise
        except Exception as error:
            raise checks.GridnoiseError(
                f"{self.algorithm}(env, seed=...) raised {type(error).__name__}: {error}"
            ) from error
        has = {name: callable(getattr(agent, name, None)) for name in _METHODS}
        if not (has["learn"] and (has["predict"] or has["action_probabilities"])):
            raise checks.GridnoiseError(f"{self.algorithm} needs the methods learn and predict.")
