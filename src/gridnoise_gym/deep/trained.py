"""One DQN of a population, as an agent object."""

from typing import Any

import numpy as np

from gridnoise_gym.deep.inputs import Inputs
from gridnoise_gym.deep.networks import Networks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.scoring.asking import greedy
from gridnoise_gym.tasks.outcomes import masked


class TrainedDQN:
    """One agent of a population, as it was at some point of its training."""

    def __init__(self, network: Networks, inputs: Inputs, reward_scale: float) -> None:
        self._network, self._inputs, self._scale = network, inputs, reward_scale

    def q_values(self, observation: Any) -> Array:
        """Return the values by `[action]` or `[batch, action]`, in units of the env's rewards."""
        values = self._network.values(self._inputs(observation)[None])[0].astype(float)
        is_batch = self._inputs.is_batch(observation)
        return np.asarray((values if is_batch else values[0]) / self._scale)

    @greedy
    def predict(self, observation: Any, action_masks: Any) -> tuple[Array, None]:
        """Return `(action, None)` with the best legal action, or with one for each of a batch."""
        return masked(self.q_values(observation), np.asarray(action_masks)).argmax(axis=-1), None
