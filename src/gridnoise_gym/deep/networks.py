"""Many dense networks of one shape, their inputs, and one of them as an agent object.

The networks run together, as one batched matrix product for each layer.
"""

import contextlib
import itertools
import math
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.scoring.asking import greedy
from gridnoise_gym.tasks.outcomes import masked


class Inputs:
    """A converter from observations to a network's flat inputs. An index becomes one-hot, and any
    observed context comes last.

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
        """Flatten one observation, or a batch of them, into the network inputs `[batch, size]`."""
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


WEIGHTS, CHOICES, SAMPLES = range(3)  # what each of an agent's generators draws


def parameter_shapes(sizes: Sequence[int]) -> list[tuple[int, int]]:
    """Return the shapes of one network's weights and biases, for layers of these sizes."""
    return [(rows, after) for before, after in itertools.pairwise(sizes) for rows in (before, 1)]


class Networks(NamedTuple):
    """One dense network for each agent, with the weights of all agents stacked.

    `parameters` holds each layer's weights `[agent, in, out]` and biases `[agent, 1, out]`.
    """

    parameters: list[torch.Tensor]

    @classmethod
    def new(cls, seeds: Array, sizes: Sequence[int], device: str) -> "Networks":
        """Make a network for each seed, with weights initialised as in `torch.nn.Linear`."""
        generators = [np.random.default_rng([seed, WEIGHTS]) for seed in seeds.tolist()]
        shapes = parameter_shapes(sizes)
        drawn = [
            np.stack([each.uniform(-1, 1, shape) for each in generators]) / sizes[k // 2] ** 0.5
            for k, shape in enumerate(shapes)
        ]
        return cls.from_arrays(drawn, device)

    @classmethod
    def from_arrays(cls, parameters: Sequence[Array], device: str) -> "Networks":
        """Make networks whose weights and biases are copies of these NumPy arrays, on `device`."""
        return cls([torch.tensor(each, dtype=torch.float32, device=device) for each in parameters])

    def __call__(self, inputs: torch.Tensor) -> torch.Tensor:
        """Return the Q-values `[agent, batch, action]` of `inputs[agent, batch, input]`."""
        signals = inputs.float()
        for k in range(0, len(self.parameters), 2):
            signals = torch.baddbmm(
                self.parameters[k + 1], signals.relu_() if k else signals, self.parameters[k]
            )
        return signals

    def values(self, inputs: Array) -> Array:
        """Return the networks' Q-values for NumPy inputs, as a NumPy array and without gradients.

        Raise if a network has diverged.
        """
        with torch.no_grad():
            found = self(torch.from_numpy(inputs).to(self.parameters[0].device)).cpu().numpy()
        if not np.isfinite(found).all():
            raise checks.GridnoiseError(
                "A network has diverged. Lower learning_rate or reward_scale."
            )
        return found

    def best_actions(self, inputs: Array, masks: Array) -> Array:
        """Return the legal action with the largest value, by `[agent, batch]`."""
        return np.asarray(masked(self.values(inputs), masks).argmax(axis=-1))

    def of(self, agents: slice | Array | list[int] = slice(None)) -> "Networks":
        """Return a copy of the networks of the agents that the index `agents` selects."""
        return Networks([each.detach()[agents].clone() for each in self.parameters])

    def take(self, others: "Networks", agents: slice | Array = slice(None)) -> None:
        """Overwrite the selected `agents`' weights with theirs from the networks `others`."""
        for ours, theirs in zip(self.parameters, others.parameters, strict=True):
            ours[agents] = theirs.detach()[agents]


def check_finite(weights: Iterable[torch.Tensor]) -> None:
    """Raise if training has made a weight infinite or NaN, since such a network acts blindly."""
    if not all(each.isfinite().all() for each in weights):
        raise checks.GridnoiseError(
            "Training diverged, and some weights are no longer finite. Lower the learning_rate, or "
            "scale the rewards down."
        )


def check_device(device: str) -> str:
    """Return `device`, or raise if networks cannot be put there."""
    if checks.choice("device", device, ("cpu", "cuda")) == "cuda" and not torch.cuda.is_available():
        raise checks.GridnoiseError("device='cuda' needs a GPU, and a torch built for CUDA.")
    return device


@contextlib.contextmanager
def without_denormals() -> Iterator[None]:
    """Treat denormal floats as 0 inside a `with` block.

    Arithmetic on them is slow, and Adam's averages decay into them.
    """
    was_on = sys.float_info.min / 2 == 0  # torch has no getter, but Python's floats obey the flag
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_on)


class TrainedDQN:
    """One agent of a population, as it was at some point of its training."""

    def __init__(self, network: Networks, inputs: Inputs, reward_scale: float) -> None:
        self._network, self._inputs, self._scale = network, inputs, reward_scale

    def q_values(self, observation: Any) -> Array:
        """Return the network's action values for an observation or a batch, in the env's reward
        units.
        """
        values = self._network.values(self._inputs(observation)[None])[0].astype(float)
        is_batch = self._inputs.is_batch(observation)
        return np.asarray((values if is_batch else values[0]) / self._scale)

    @greedy
    def predict(self, observation: Any, action_masks: Any) -> tuple[Array, None]:
        """Return `(action, None)` with the best legal action, or with one for each of a batch."""
        return masked(self.q_values(observation), np.asarray(action_masks)).argmax(axis=-1), None
