"""Stable-Baselines3's DQN, kept to legal actions. Its observations hold their `"mask"`."""

from typing import Any

import numpy as np
import torch
from stable_baselines3 import DQN
from stable_baselines3.dqn.policies import MultiInputPolicy, QNetwork

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.scoring.policies import random_legal_actions

_CLOSED = -1e9  # finite, because the target of an episode's last step multiplies it by 0


class _MaskedQNetwork(QNetwork):
    def forward(self, obs: Any) -> torch.Tensor:
        return super().forward(obs).masked_fill(obs["mask"] == 0, _CLOSED)


class _MaskedPolicy(MultiInputPolicy):
    def make_q_net(self) -> QNetwork:
        arguments = self._update_features_extractor(self.net_args, features_extractor=None)
        return _MaskedQNetwork(**arguments).to(self.device)


class MaskedDQN(DQN):
    """A DQN whose choices and targets never use an illegal action.

    Epsilon falls with the number of updates, so it needs no total of timesteps.
    """

    def __init__(self, env: Any, epsilon_updates: int = 1, **arguments: Any) -> None:
        # `load` names the policy, and sets `_epsilon_updates` afterwards.
        super().__init__(**{"policy": _MaskedPolicy, "env": env} | arguments)
        self._epsilon_updates = epsilon_updates
        self._choices = np.random.default_rng(self.seed)

    @property
    def epsilon(self) -> float:
        """The current probability of taking a random action."""
        ends = self.exploration_initial_eps, self.exploration_final_eps
        return float(np.interp(self._n_updates, (0, self._epsilon_updates), ends))

    def _sample_action(
        self, learning_starts: int, action_noise: Any = None, n_envs: int = 1
    ) -> tuple[Array, Array]:
        obs: Any = self._last_obs
        if self._choices.random() < self.epsilon:
            actions = random_legal_actions(self._choices, obs["mask"])
        else:
            actions, _ = self.policy.predict(obs)
        return actions, actions
