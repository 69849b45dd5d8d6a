"""A learner that the solver teaches. It is also the example of learning from `optimal_q`."""

from typing import Any, NamedTuple

import numpy as np
import torch

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners import storage
from gridnoise_gym.learners.deep_settings import ImitationSettings
from gridnoise_gym.sb3.vector_agents import DeclaredOracle, DenseAgent

_MOST_GRADIENT = 0.5  # the largest norm of an update's gradient, as in PPO


class _Turn(NamedTuple):
    """The network's `inputs[env, input]` at one step, and the `gaps[env, action]` of that state."""

    inputs: Array
    gaps: Array


class ImitationAgent(DenseAgent):
    """An agent with the network of `VectorPPOAgent`, which the solver teaches.

    It plays its own episodes, and learns to make the expected gap of its action small in the
    states that it meets. It never reads a reward. So it is no rival to a learner, but shows what
    this network can do with this view. See `ImitationSettings`.
    """

    vector_envs, reads_solver = ImitationSettings.vector_envs, True
    _settings_class, _format = ImitationSettings, storage.IMITATION
    settings: ImitationSettings
    _turn: _Turn | None = None  # where its episodes stand; None before the first rollout

    def _make_model(self, network: dict[str, Any], **shared: Any) -> Any:
        if self._envs:
            self._oracle = DeclaredOracle(self._envs.vector_env, discount=self.settings.discount)
        return super()._make_model(network, **shared)

    def _learn_from_rollout(self, decay: float) -> None:
        settings, policy = self.settings, self.model.policy
        turns = [self._play_turn() for _ in range(settings.n_steps)]
        inputs, gaps = (np.concatenate(column) for column in zip(*turns, strict=True))
        # The unit is what a random action costs, so that one temperature serves every task.
        is_legal = np.isfinite(gaps)
        unit = gaps[is_legal].mean() or 1.0
        costs = np.where(is_legal, gaps / unit, 0).astype(np.float32)

        policy.optimizer.param_groups[0]["lr"] = settings.learning_rate / decay
        temperature = settings.temperature / decay
        for _ in range(settings.n_epochs):
            for batch in torch.split(torch.randperm(len(inputs)), self.model.batch_size):
                rows = batch.numpy()
                logs = self._log_probabilities(inputs[rows])
                losses = self._tensor(costs[rows]) + temperature * logs
                policy.optimizer.zero_grad()
                torch.autograd.backward((logs.exp() * losses).sum(dim=1).mean())
                torch.nn.utils.clip_grad_norm_(policy.parameters(), _MOST_GRADIENT)
                policy.optimizer.step()
        self._note_inputs(inputs)

    def _play_turn(self) -> _Turn:
        """Take one step in every env, and return the states in which it was taken."""
        if self._turn is None:
            self._turn = self._turn_of(*self._oracle.reset(seed=self._env_seed))
        turn = self._turn
        with torch.no_grad():
            actions = self._log_probabilities(turn.inputs).exp().multinomial(1)[:, 0]
        obs, _, _, _, info = self._oracle.step(actions.cpu().numpy())
        self._turn = self._turn_of(obs, info)
        self.model.num_timesteps += len(actions)
        return turn

    def _turn_of(self, obs: Any, info: dict[str, Any]) -> _Turn:
        gaps = info["optimal_value"][:, None] - info["optimal_q"]  # infinite for a blocked move
        return _Turn(self._inputs(obs, info["action_mask"]), gaps)

    def _log_probabilities(self, inputs: Array) -> torch.Tensor:
        policy, layers = self.model.policy, self.model.policy.features_extractor
        logits = policy.action_net(layers(self._tensor(inputs)))
        return torch.log_softmax(layers.masked(logits), dim=1)
