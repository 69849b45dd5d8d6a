"""Converting observations into a network's inputs."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array


class Inputs:
    """Flattens observations for a network. An index becomes one-hot, and the context comes last.

    Args:
        space: The env's observation space, without the context.
        n_context: The number of observed fields of the context.
    """

    def __init__(self, space: spaces.Space[Any], n_context: int) -> None:
        self._is_index, self._shape = isinstance(space, spaces.Discrete), space.shape or ()
        self._own_size, self._n_context = spaces.flatdim(space), n_context
        self.size = self._own_size + n_context
        fits_bytes = not n_context and (self._is_index or space.dtype == np.uint8)
        self.dtype = np.dtype(np.uint8 if fits_bytes else np.float32)

    def __call__(self, obs: Any) -> Array:
        """Return the inputs `[batch, size]` for one observation or a batch."""
        own = np.asarray(obs["obs"] if self._n_context else obs)
        if self.is_batch(obs) and own.shape[1:] != self._shape:
            raise checks.GridnoiseError(
                f"An observation must have the shape {self._shape}, and these have {own.shape}."
            )
        flat = own.reshape(-1, math.prod(self._shape))
        if self._is_index:
            indices = checks.indices("observation", flat[:, 0], self._own_size)
            flat = indices[:, None] == np.arange(self._own_size)
        if self._n_context:
            flat = np.hstack([flat, np.reshape(obs["context"], (len(flat), -1))])
        return flat.astype(self.dtype)

    def is_batch(self, obs: Any) -> bool:
        """Return whether `obs` is a batch of observations."""
        return bool(np.shape(obs["obs"] if self._n_context else obs) != self._shape)
