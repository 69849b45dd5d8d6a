"""A network that is small enough for a board."""

from collections.abc import Sequence
from typing import Any, cast

import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import get_flattened_obs_dim, is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn


class BoardCNN(BaseFeaturesExtractor):
    """The thesis's network: 3 x 3 convolutions that keep the board's size, then one dense layer.

    It is for `"grid"` or `"egocentric"`, and scales each plane to at most 1. An observation that is
    not planes goes straight to the dense layer, and so does an observed context.

    Args:
        observation_space: Stable-Baselines3 passes it.
        features_dim: The width of the dense layer.
        channels: The filters of each convolution.
    """

    highs: torch.Tensor

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        features_dim: int = 256,
        channels: Sequence[int] = (16, 32),
    ) -> None:
        super().__init__(observation_space, features_dim)
        parts = getattr(observation_space, "spaces", {"obs": observation_space})
        seen, highs = parts["obs"], torch.ones(())
        size, layers = get_flattened_obs_dim(seen), []
        if isinstance(seen, spaces.Box) and len(seen.shape) == 3:
            if not is_image_space(seen):  # an image arrives divided by 255
                highs = torch.tensor(seen.high).float().clamp(min=1)
            widths = [seen.shape[0], *channels]
            for before, after in zip(widths, channels, strict=False):
                layers += [nn.Conv2d(before, after, 3, padding=1), nn.ReLU()]
            size = widths[-1] * seen.shape[1] * seen.shape[2]
        if "context" in parts:
            size += get_flattened_obs_dim(parts["context"])
        self.register_buffer("highs", highs)
        self.convolutions = nn.Sequential(*layers, nn.Flatten())
        self.dense = nn.Sequential(nn.Linear(size, features_dim), nn.ReLU())

    def forward(self, observations: torch.Tensor | dict[str, torch.Tensor]) -> torch.Tensor:
        """Return the features that the network extracts from a batch of observations."""
        parts = observations if isinstance(observations, dict) else {"obs": observations}
        features = self.convolutions(parts["obs"] / self.highs)
        if "context" in parts:
            features = torch.cat([features, parts["context"]], dim=1)
        return cast(torch.Tensor, self.dense(features))
