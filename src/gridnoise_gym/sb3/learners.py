"""The reference deep learners, as agents that an experiment file can name."""

import contextlib
import random
import threading
from collections.abc import Iterator
from types import ModuleType
from typing import Any, ClassVar, Self

import gymnasium as gym
import numpy as np
import torch
from gymnasium import spaces
from sb3_contrib import MaskablePPO
from stable_baselines3 import PPO
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.vec_env import DummyVecEnv

from gridnoise_gym.core import checks
from gridnoise_gym.deep.networks import check_finite, without_denormals
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.deep_settings import DQNSettings, PPOSettings, SingleEnvSettings
from gridnoise_gym.sb3.dqn import MaskedDQN
from gridnoise_gym.sb3.extractor import BoardCNN
from gridnoise_gym.scoring.asking import greedy
from gridnoise_gym.scoring.learned_on import changing_wrapper
from gridnoise_gym.tasks.outcomes import playable

_IN_USE = threading.RLock()  # Agents on different threads take turns with the generators.


class OwnGenerators:
    """One agent's states of the global generators of Python, NumPy and torch.

    Args:
        device: Where the agent's networks are. A GPU has a generator of its own.
    """

    def __init__(self, device: str = "cpu") -> None:
        self._device = device
        self._states = self._read()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Swap in this agent's states of the global random generators, inside a `with` block.

        Afterwards the agent's states are saved, and the earlier ones are put back.
        """
        with _IN_USE:
            others = self._read()
            self._write(self._states)
            try:
                yield
            finally:
                self._states = self._read()
                self._write(others)

    @property
    def _torch(self) -> list[ModuleType]:
        return [torch, torch.cuda] if self._device == "cuda" else [torch]

    def _read(self) -> list[Any]:
        of_numpy = np.random.get_state(legacy=False)  # noqa: NPY002
        return [random.getstate(), of_numpy, *(each.get_rng_state() for each in self._torch)]

    def _write(self, states: list[Any]) -> None:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        for each, state in zip(self._torch, states[2:], strict=True):
            each.set_rng_state(state)


# Stable-Baselines3 gives PPO this epsilon only if it gets no other arguments for Adam.
PPO_ADAM = {"fused": True, "eps": 1e-5}


def _as_dict(obs: Any, masks: Any) -> dict[str, Any]:
    parts = obs if isinstance(obs, dict) else {"obs": obs}
    return parts if masks is None else parts | {"mask": playable(np.asarray(masks)).astype(np.int8)}


class _Training(gym.Wrapper[Any, Any, Any, Any]):
    """A wrapper that adds the action mask to observations, scales rewards, and counts episodes."""

    def __init__(self, env: gym.Env[Any, Any], reward_scale: float) -> None:
        super().__init__(env)
        self.episodes, self._scale = 0, reward_scale
        parts = dict(getattr(env.observation_space, "spaces", {"obs": env.observation_space}))
        if isinstance(env.action_space, spaces.Discrete):
            parts["mask"] = spaces.MultiBinary(int(env.action_space.n))
        self.observation_space = spaces.Dict(parts)

    def reset(self, **arguments: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**arguments)
        self._seen = _as_dict(obs, info.get("action_mask"))
        return self._seen, {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        obs, reward, terminated, truncated, info = self.env.step(action)
        self.episodes += terminated or truncated
        self._seen = _as_dict(obs, info.get("action_mask"))
        return self._seen, float(reward) * self._scale, terminated, truncated, {}

    def action_masks(self) -> Array:
        return np.asarray(self._seen["mask"], bool)


class _DeepAgent:
    """The base class of the deep agents that learn in a single env.

    Args:
        env: An env of this package, best with `obs_type="grid"`.
        seed: It fixes the training, whatever else draws from the global generators meanwhile.
        **settings: The fields of the learner's settings.

    Attributes:
        model: The model of Stable-Baselines3.
    """

    _settings_class: ClassVar[type[SingleEnvSettings]]
    _adam: ClassVar[dict[str, Any]]  # the arguments of the optimiser

    def __init__(self, env: gym.Env[Any, Any], *, seed: int = 0, **settings: Any) -> None:
        self.settings: Any = checks.settings_of(self._settings_class, settings)
        self.settings.check_env(env)
        self._env, self._episodes_due = _Training(env, self.settings.reward_scale), 0
        self.learned_behind, self._generators = changing_wrapper(env), OwnGenerators()
        network = {"features_extractor_class": BoardCNN, "net_arch": []}
        with self._generators.in_use():
            self.model = self._make_model(
                DummyVecEnv([lambda: self._env]),
                learning_rate=self.settings.learning_rate,
                gamma=self.settings.discount,
                batch_size=self.settings.batch_size,
                seed=checks.integer("seed", seed, 0) % 2**32,
                device="cpu",
                policy_kwargs=network | {"optimizer_kwargs": dict(self._adam)},
            )
        self.model.set_logger(Logger(None, []))

    def _make_model(self, env: DummyVecEnv, **shared: Any) -> Any:
        raise NotImplementedError

    def learn(self, *, episodes: int) -> Self:
        """Train the agent for this many more episodes.

        Episodes that the last rollout plays beyond that number count towards the next call.
        """
        self._episodes_due += checks.integer("episodes", episodes, 0)
        with self._generators.in_use(), without_denormals():
            while self._env.episodes < self._episodes_due:
                # This runs one rollout and its updates. A callback that ended a longer call would
                # lose steps.
                self.model.learn(1, reset_num_timesteps=False, log_interval=None)
        check_finite(self.model.policy.parameters())
        return self


class DQNAgent(_DeepAgent):
    """An agent with the thesis's DQN, kept to legal actions. See `DQNSettings`."""

    _settings_class, _adam = DQNSettings, {"fused": True}

    def _make_model(self, env: DummyVecEnv, **shared: Any) -> MaskedDQN:
        settings = self.settings
        return MaskedDQN(
            env,
            settings.epsilon_updates,
            exploration_final_eps=settings.final_epsilon,
            buffer_size=settings.buffer_size,
            learning_starts=settings.learning_starts,
            train_freq=settings.train_freq,
            target_update_interval=settings.target_update_interval,
            **shared,
        )

    @greedy
    def predict(self, observation: Any, action_masks: Any) -> tuple[Array, None]:
        """Return `(action, None)` with the best legal action, or with one for each of a batch."""
        return self.model.policy.predict(_as_dict(observation, action_masks))[0], None


class PPOAgent(_DeepAgent):
    """A PPO agent on `BoardCNN`, kept to legal actions if they are discrete. See `PPOSettings`."""

    _settings_class, _adam = PPOSettings, PPO_ADAM

    def _make_model(self, env: DummyVecEnv, **shared: Any) -> Any:
        own = ("n_steps", "n_epochs", "gae_lambda", "clip_range", "ent_coef")
        kind = MaskablePPO if isinstance(env.action_space, spaces.Discrete) else PPO
        settings = {name: getattr(self.settings, name) for name in own}
        return kind("MultiInputPolicy", env, **settings, **shared)

    @greedy
    def predict(self, observation: Any, action_masks: Any = None) -> tuple[Array, None]:
        """Return `(action, None)` with the likeliest legal action, or one for each of a batch."""
        obs = _as_dict(observation, action_masks)
        if "mask" not in obs and isinstance(self.model, MaskablePPO):
            raise checks.GridnoiseError('predict needs action_masks=info["action_mask"].')
        masks = {"action_masks": obs["mask"].astype(bool)} if "mask" in obs else {}
        return self.model.predict(obs, deterministic=True, **masks)[0], None
