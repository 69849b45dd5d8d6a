"""PPO on many envs at once, with and without a memory."""

import math
from typing import Any

import numpy as np
import torch
from sb3_contrib import RecurrentPPO
from stable_baselines3.common.utils import ConstantSchedule

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners import storage
from gridnoise_gym.learners.deep_settings import RecurrentPPOSettings, VectorPPOSettings
from gridnoise_gym.sb3.vector_agents import DenseAgent, VectorAgent
from gridnoise_gym.scoring.asking import Memory, Observations

_ENTROPY_GAIN = 0.6  # One rollout multiplies the weight of the entropy by at most exp of this.
_MOST_ENT_COEF = 0.6  # the highest weight of the entropy, at the start of training
# Files of version 1 lack these settings, and their agents had none of the three.
_AS_IN_VERSION_1 = {"entropy_floor": 0, "standardise": False, "layer_norm": False}


class _PPOAgent(VectorAgent):
    """The way that both PPO agents learn: by Stable-Baselines3, with a floor under the entropy."""

    settings: VectorPPOSettings

    def _learn_from_rollout(self, decay: float) -> None:
        model, settings = self.model, self.settings
        model.lr_schedule = ConstantSchedule(settings.learning_rate / decay)
        model.learn(1, reset_num_timesteps=False, log_interval=None)
        inputs = model.rollout_buffer.observations.reshape(-1, *self._inputs.space.shape)
        self._note_inputs(inputs)
        self._keep_exploring(inputs, decay)

    def _keep_exploring(self, inputs: Array, decay: float) -> None:
        """Raise the weight of the entropy while the policy's is too low, and otherwise lower it.

        A policy that is sure of its actions tries no others, and so never learns that it is wrong.
        The floor is a share of the entropy that random play has in the states of `inputs`. It is
        divided by `decay`, and the highest weight by its square, so that the policy may grow sure
        in the end.
        """
        settings = self.settings
        n_legal = inputs[:, -self._inputs.n_actions :].sum(axis=1)
        if not (wanted := settings.entropy_floor / decay * float(np.log(n_legal).mean())):
            return
        entropy = -float(self.model.logger.name_to_value["train/entropy_loss"])
        weight = self.model.ent_coef * math.exp(_ENTROPY_GAIN * (1 - entropy / wanted))
        self.model.ent_coef = max(min(weight, _MOST_ENT_COEF / decay**2), settings.ent_coef)

    @staticmethod
    def _upgraded(header: dict[str, Any]) -> dict[str, Any]:
        if header["format_version"] > 1:
            return header
        settings = header["settings"] | _AS_IN_VERSION_1
        return header | {"settings": settings, "ent_coef": settings["ent_coef"]}


class VectorPPOAgent(_PPOAgent, DenseAgent):
    """An agent with MaskablePPO and a dense network, on a vector env. See `VectorPPOSettings`."""

    vector_envs = VectorPPOSettings.vector_envs
    _settings_class, _format = VectorPPOSettings, storage.VECTOR_PPO


class RecurrentPPOAgent(_PPOAgent):
    """An agent with RecurrentPPO: a dense network and an LSTM. See `RecurrentPPOSettings`."""

    vector_envs = RecurrentPPOSettings.vector_envs
    _settings_class, _format = RecurrentPPOSettings, storage.RECURRENT_PPO
    settings: RecurrentPPOSettings

    def _make_model(self, network: dict[str, Any], **shared: Any) -> RecurrentPPO:
        network |= {"lstm_hidden_size": self.settings.memory_size}
        model = RecurrentPPO("MlpLstmPolicy", self._scaler, policy_kwargs=network, **shared)
        policy: Any = model.policy
        policy.action_net.register_forward_hook(policy.features_extractor.mask_logits)
        return model

    def predict(
        self,
        observation: Observations,
        state: Memory = None,
        episode_start: Any = None,
        action_masks: Any = None,
        *,
        greedy: bool = False,
    ) -> tuple[Array, tuple[Array, Array]]:
        """Choose an action for an observation or a batch, and return it with the LSTM's new
        `state`.

        The action is drawn from the policy or, with `greedy`, is the likeliest. Pass `state` back
        at the next step. `episode_start` marks the observations whose memory is cleared first.
        """
        inputs, policy = self._inputs(observation, action_masks), self.model.policy
        blank = np.zeros((1, len(inputs), self.settings.memory_size), np.float32)
        memory = tuple(map(self._tensor, (blank, blank) if state is None else state))
        starts = np.broadcast_to(episode_start is not None and episode_start, len(inputs))
        with torch.no_grad():
            distribution, (hidden, cells) = policy.get_distribution(
                self._tensor(inputs), memory, self._tensor(starts.astype(np.float32))
            )
        actions = self._choose(
            self._probabilities(distribution.distribution.logits, inputs), greedy
        )
        state = hidden.cpu().numpy(), cells.cpu().numpy()
        return actions if self._inputs.is_batch(observation) else actions[0], state
