"""The DQN of Mnih et al. (2015), for many independent agents that each take a step at once.

The loss, the clipping, the optimiser and the order of events are Stable-Baselines3's.
"""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch

from gridnoise_gym.deep.networks import CHOICES, SAMPLES, Inputs, Networks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.deep_settings import BatchedDQNSettings

MAX_GRADIENT_NORM = 10.0
_DRAWS_AT_ONCE = 128


class Steps(NamedTuple):
    """Transitions of all agents: by `[agent]`, or by `[agent, batch]` when sampled."""

    inputs: Any  # [..., input]
    actions: Any
    rewards: Any  # multiplied by `reward_scale`
    terminated: Any
    next_inputs: Any  # [..., input]; after a truncation, the episode's last observation
    next_legal: Any  # [..., action]


def _kinds(inputs: Inputs, n_actions: int) -> Steps:
    """Return the dtype, with its shape, that one transition has in each field of `Steps`."""
    seen = np.dtype((inputs.dtype, (inputs.size,)))
    others = np.dtype(np.int32), np.dtype(np.float32), np.dtype(bool)
    return Steps(seen, *others, seen, np.dtype((bool, (n_actions,))))


def layer_sizes(settings: BatchedDQNSettings, inputs: Inputs, n_actions: int) -> Sequence[int]:
    """Return the width of each layer, from the inputs to the actions."""
    return [inputs.size, *[settings.hidden_size] * settings.hidden_layers, n_actions]


def bytes_per_agent(
    settings: BatchedDQNSettings, inputs: Inputs, n_actions: int, snapshots: int
) -> int:
    """Estimate one DQN's memory in bytes.

    That covers a full replay buffer, the networks, Adam's state, one update, and `snapshots` saved
    copies of the network.
    """
    sizes = np.array(layer_sizes(settings, inputs, n_actions))
    weights = int((sizes[:-1] + 1) @ sizes[1:])
    step = sum(kind.itemsize for kind in _kinds(inputs, n_actions))
    floats = (5 + snapshots) * weights + 3 * settings.batch_size * int(sizes.sum())
    return settings.buffer_size * step + 4 * floats


def _uniforms(seeds: Array, purpose: int, width: int) -> Iterator[Array]:
    """Yield `[agent, width]` arrays of uniform draws for ever, with a generator for each agent."""
    generators = [np.random.default_rng([seed, purpose]) for seed in seeds.tolist()]
    while True:
        yield from np.stack([each.random((_DRAWS_AT_ONCE, width)) for each in generators], axis=1)


class DQNs:
    """The networks, replay buffers and optimisers of many DQN agents, one for each of `seeds`."""

    def __init__(
        self, settings: BatchedDQNSettings, seeds: Array, inputs: Inputs, n_actions: int
    ) -> None:
        self._settings, self._device = settings, settings.device
        self.online = Networks.new(seeds, layer_sizes(settings, inputs, n_actions), self._device)
        self.target = self.online.of()
        parameters = [each.requires_grad_() for each in self.online.parameters]
        self._optimiser = torch.optim.Adam(parameters, settings.learning_rate, fused=True)
        # The replay buffer is `[step, agent]`, so that a step is one write. It stays on the host.
        shape = settings.buffer_size, len(seeds)
        self._replay = Steps(*(np.empty(shape, kind) for kind in _kinds(inputs, n_actions)))
        self._choices = _uniforms(seeds, CHOICES, 1 + n_actions)
        self._samples = _uniforms(seeds, SAMPLES, settings.batch_size)
        self._agents = np.arange(len(seeds))[:, None]
        self.n_steps = self.n_updates = 0

    def choose(self, inputs: Array, legal: Array) -> Array:
        """Return epsilon-greedy actions for `inputs[agent, input]` and `legal[agent, action]`."""
        settings, draws = self._settings, next(self._choices)
        fallen = min(self.n_updates / settings.epsilon_updates, 1)
        explores = draws[:, 0] < 1 - fallen * (1 - settings.final_epsilon)
        actions = ((1 + draws[:, 1:]) * legal).argmax(axis=1)
        if explores.all():
            return np.asarray(actions)
        best = self.online.best_actions(inputs[:, None], legal[:, None])[:, 0]
        return np.where(explores, actions, best)

    def learn(self, step: Steps) -> None:
        """Store one transition of each agent in its replay buffer, and train when that is due.

        The target networks are refreshed on their own schedule.
        """
        settings = self._settings
        for stored, new in zip(self._replay, step, strict=True):
            stored[self.n_steps % settings.buffer_size] = new
        self.n_steps += 1
        if self.n_steps % settings.target_update_interval == 0:
            self.target.take(self.online)
        if self.n_steps % settings.train_freq == 0 and self.n_steps > settings.learning_starts:
            self.update(self._sample())

    def _sample(self) -> Steps:
        places = (next(self._samples) * min(self.n_steps, self._settings.buffer_size)).astype(int)
        rows = places * len(self._agents) + self._agents
        return Steps(*(each.reshape(-1, *each.shape[2:]).take(rows, 0) for each in self._replay))

    def update(self, steps: Steps) -> None:
        """Take one step of Adam for each agent, on its own batch `[agent, batch, ...]`."""
        batch = Steps(*(torch.from_numpy(each).to(self._device) for each in steps))
        with torch.no_grad():
            future = self.target(batch.next_inputs).where(batch.next_legal, -torch.inf).amax(2)
            targets = batch.rewards + self._settings.discount * future * ~batch.terminated
        values = self.online(batch.inputs).gather(2, batch.actions.long()[..., None])[..., 0]
        # Summing the agents' mean losses gives each agent the gradient that it would have alone.
        loss = torch.nn.functional.smooth_l1_loss(values, targets, reduction="sum")
        parameters = self.online.parameters
        gradients = torch.autograd.grad(loss / values.shape[1], parameters)
        norms = torch.stack([torch.linalg.vector_norm(each, dim=(1, 2)) for each in gradients])
        scale = (MAX_GRADIENT_NORM / (torch.linalg.vector_norm(norms, dim=0) + 1e-6)).clamp(max=1)
        is_clipped = bool(scale.min() < 1)
        for parameter, gradient in zip(parameters, gradients, strict=True):
            parameter.grad = gradient * scale[:, None, None] if is_clipped else gradient
        self._optimiser.step()
        self.n_updates += 1
