"""Many dense networks of one shape, which run as one batched matrix product for each layer."""

import contextlib
import itertools
import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.tasks.outcomes import masked

WEIGHTS, CHOICES, SAMPLES = range(3)  # what each of an agent's generators draws


def parameter_shapes(sizes: Sequence[int]) -> list[tuple[int, int]]:
    """Return the shapes of one network's weights and biases, for layers of these sizes."""
    return [(rows, after) for before, after in itertools.pairwise(sizes) for rows in (before, 1)]


class Networks(NamedTuple):
    """`parameters` holds each layer's weights `[agent, in, out]` and biases `[agent, 1, out]`."""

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
        """Make networks with copies of these parameters."""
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
        """Call the networks on a NumPy array, without gradients. Raise if one has diverged."""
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
        """Return a copy of some agents' networks."""
        return Networks([each.detach()[agents].clone() for each in self.parameters])

    def take(self, others: "Networks", agents: slice | Array = slice(None)) -> None:
        """Copy some agents' weights from `others`."""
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
    """Flush denormal floats to 0. They are slow, and Adam's averages decay into them."""
    was_on = sys.float_info.min / 2 == 0  # torch has no getter, but Python's floats obey the flag
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(was_on)
