"""What the networks of the vector learners see: one flat array, which ends in the action mask."""

from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, create_mlp
from stable_baselines3.common.vec_env import VecEnvWrapper

from gridnoise_gym.core import checks
from gridnoise_gym.deep.networks import Inputs
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.sb3.vec_env import NoisyVecEnv
from gridnoise_gym.scoring.asking import Observations
from gridnoise_gym.tasks.outcomes import playable

_ADDED_VARIANCE = 0.01  # It limits the factor of an input that has hardly varied in training.


class MaskedInputs:
    """A converter from observations and their action masks to a network's flat inputs.

    Args:
        form: What `form_of` gives: plain data, which a saved agent carries.
    """

    def __init__(self, form: dict[str, Any]) -> None:
        self.form, self.n_actions = form, form["actions"]
        seen: spaces.Space[Any] = spaces.Discrete(form["states"] or 1)
        if not form["states"]:
            seen = spaces.Box(0, 1, tuple(form["shape"]), np.dtype(form["dtype"]).type)
        self._inputs = Inputs(seen, form["context"])
        self.is_batch, size = self._inputs.is_batch, self._inputs.size + self.n_actions
        dtype: Any = self._inputs.dtype
        low, high = (0, 255) if dtype == np.uint8 else (-np.inf, np.inf)
        self.space = spaces.Box(low, high, (size,), dtype)

    def __call__(self, obs: Observations, masks: Any) -> Array:
        """Flatten one observation or a batch into `[batch, input]`, and append the action mask."""
        inputs = self._inputs(obs)
        shape = (len(inputs), self.n_actions) if self.is_batch(obs) else (self.n_actions,)
        if np.shape(masks) != shape:
            raise checks.GridnoiseError(
                f'action_masks must be info["action_mask"], not {checks.shown(masks)}.'
            )
        return np.hstack([inputs, playable(np.reshape(masks, (len(inputs), -1)))])


def _parts(envs: NoisyVecEnv) -> dict[str, Any]:
    return dict(getattr(envs.observation_space, "spaces", {"obs": envs.observation_space}))


def form_of(envs: NoisyVecEnv) -> dict[str, Any]:
    """Describe a vector env's observations and actions as plain data.

    A saved network fits only an env with the same description.
    """
    parts = _parts(envs)
    return {
        "obs_type": envs.get_attr("obs_type", 0)[0],
        "shape": list(parts["obs"].shape),
        "dtype": parts["obs"].dtype.name,
        "states": int(getattr(parts["obs"], "n", 0)),
        "context": parts["context"].shape[0] if "context" in parts else 0,
        "actions": int(spaces.flatdim(envs.action_space)),
    }


def scales_of(envs: NoisyVecEnv, size: int) -> Array:
    """Return the factor for each network input that scales each observed plane to at most 1."""
    scales, seen = np.ones(size, np.float32), _parts(envs)["obs"]
    if seen.dtype == np.uint8:
        scales[: seen.high.size] = 1 / seen.high.ravel().clip(min=1)
    return scales


class AsInputs(VecEnvWrapper):
    """A wrapper that shows a model flat inputs, with the action mask, in place of observations."""

    venv: NoisyVecEnv

    def __init__(self, envs: NoisyVecEnv, inputs: MaskedInputs) -> None:
        super().__init__(envs, inputs.space)
        self._inputs = inputs

    def reset(self) -> Array:
        return self._inputs(self.venv.reset(), self.venv.action_masks())

    def step_wait(self) -> tuple[Array, Array, Array, list[dict[str, Any]]]:
        obs, rewards, ended, infos = self.venv.step_wait()
        for i in ended.nonzero()[0].tolist():
            last = infos[i].pop("terminal_observation")
            if infos[i]["TimeLimit.truncated"]:  # only then does a model read it
                infos[i]["terminal_observation"] = self._inputs(last, infos[i]["action_mask"])[0]
        return self._inputs(obs, self.venv.action_masks()), rewards, ended, infos


class Standardiser(torch.nn.Module):
    """A layer that subtracts each input's mean in training, and divides by its spread.

    Most inputs hardly vary: a wall is nearly always there, and a ghost nearly never. Without this
    layer an update moves the policy in all states alike, and it can settle on one habit before it
    has told states apart. Only `add` changes the statistics, so an answer never depends on the
    rest of its batch.
    """

    means: torch.Tensor
    variances: torch.Tensor
    batches: torch.Tensor

    def __init__(self, size: int) -> None:
        super().__init__()
        self.register_buffer("means", torch.zeros(size))
        self.register_buffer("variances", torch.ones(size))
        self.register_buffer("batches", torch.tensor(0))

    def add(self, inputs: torch.Tensor) -> None:
        """Update the statistics with a batch `[batch, input]`. All batches count equally."""
        self.batches += 1
        share, means = 1 / int(self.batches), inputs.mean(0)
        variances, shift = (inputs - means).square().mean(0), means - self.means
        self.variances.lerp_(variances + (1 - share) * shift.square(), share)
        self.means += share * shift

    def forward(self, inputs: torch.Tensor, scales: torch.Tensor) -> torch.Tensor:
        """Return `inputs * scales`, standardised. Folding the factors saves a pass over a batch."""
        factors = (self.variances + _ADDED_VARIANCE).rsqrt()
        return torch.addcmul(-self.means * factors, inputs.float(), scales * factors)


class DenseLayers(BaseFeaturesExtractor):
    """The hidden layers, which the policy and the value share.

    Args:
        space: The space of the flat inputs.
        widths: The units of each layer.
        n_actions: How many of the last inputs are the action mask.
        standardise: Whether the inputs go through a `Standardiser`.
        layer_norm: Whether each layer's sums are normalised before their ReLU.
    """

    scales: torch.Tensor

    def __init__(
        self,
        space: spaces.Box,
        widths: list[int],
        n_actions: int,
        standardise: bool,
        layer_norm: bool,
    ) -> None:
        size = space.shape[0]
        super().__init__(space, widths[-1] if widths else size)
        self.register_buffer("scales", torch.ones(size))
        self.standardiser = Standardiser(size) if standardise else None
        norms: list[type[torch.nn.Module]] = [torch.nn.LayerNorm] if layer_norm else []
        self.layers = torch.nn.Sequential(*create_mlp(size, 0, widths, post_linear_modules=norms))
        self._n_actions = n_actions

    def note_inputs(self, inputs: torch.Tensor) -> None:
        """Add a batch of training inputs to the statistics that standardise all later ones."""
        if self.standardiser:
            self.standardiser.add(inputs * self.scales)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        """Compute the features `[batch, feature]` of flat observations that end in action masks.

        The masks are remembered, so that the policy can then rule out the illegal actions.
        """
        self._is_illegal = inputs[:, -self._n_actions :] == 0
        if self.standardiser:
            return cast(torch.Tensor, self.layers(self.standardiser(inputs, self.scales)))
        return cast(torch.Tensor, self.layers(inputs.float() * self.scales))

    def masked(self, logits: torch.Tensor) -> torch.Tensor:
        """Give the illegal actions of the last forward pass a very low logit."""
        return logits.masked_fill(self._is_illegal, -1e8)

    def mask_logits(
        self, layer: torch.nn.Module, features: object, logits: torch.Tensor
    ) -> torch.Tensor:
        """Apply `masked`, as a forward hook of the policy's last layer."""
        return self.masked(logits)
