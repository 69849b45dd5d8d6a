"""The least work that PPO can do on the vector env: the peer of `vector_ppo`.

It has that learner's layers and settings, but no scaling of inputs or rewards, no floor under the
entropy, no value after a time limit, and no infos. It is for timing, and not a learner to use.
"""

import itertools
from typing import Any

import torch
from torch import nn

from benchmarks.measure import Work
from gridnoise_gym.learners.deep_settings import VectorPPOSettings

S = VectorPPOSettings()


def training(envs: Any, rollouts: int) -> Work:
    """Work that collects some rollouts and learns from each."""
    obs, info = envs.reset(seed=0)
    widths = [obs[0].size, *[S.hidden_size] * S.hidden_layers]
    hidden: list[nn.Module] = []
    for before, after in itertools.pairwise(widths):
        hidden += [nn.Linear(before, after), nn.LayerNorm(after), nn.ReLU()]
    network = nn.Sequential(nn.Flatten(), *hidden, nn.Linear(widths[-1], 5))
    optimiser = torch.optim.Adam(network.parameters(), S.learning_rate, fused=True)

    def heads(seen: torch.Tensor, illegal: torch.Tensor) -> tuple[torch.Tensor, torch.Tensor]:
        logits, value = network(seen.float()).split([4, 1], dim=1)
        return logits.masked_fill(illegal, -1e8).log_softmax(dim=1), value.squeeze(1)

    @torch.no_grad()
    def collect() -> list[torch.Tensor]:
        nonlocal obs, info
        steps, outcomes = [], []
        for _ in range(S.n_steps):
            view = torch.from_numpy(obs), torch.from_numpy(info["action_mask"] == 0)
            log_chances, value = heads(*view)
            action = torch.multinomial(log_chances.exp(), 1)
            obs, reward, terminated, truncated, info = envs.step(action.numpy().ravel())
            steps.append((*view, action, log_chances.gather(1, action).squeeze(1)))
            discount = torch.from_numpy(~(terminated | truncated)) * S.discount
            outcomes.append((value, torch.from_numpy(reward).float() / 500, discount))
        after = heads(torch.from_numpy(obs), torch.from_numpy(info["action_mask"] == 0))[1]
        advantage, targets = 0.0, []
        for value, reward, discount in reversed(outcomes):
            advantage = reward + discount * after - value + discount * S.gae_lambda * advantage
            targets.insert(0, (advantage, advantage + value))
            after = value
        return [
            torch.cat(column) for rows in (steps, targets) for column in zip(*rows, strict=True)
        ]

    def update(seen, illegal, action, old_log_chance, advantage, target) -> None:
        log_chances, value = heads(seen, illegal)
        ratio = torch.exp(log_chances.gather(1, action).squeeze(1) - old_log_chance)
        advantage = (advantage - advantage.mean()) / (advantage.std() + 1e-8)
        clipped = ratio.clamp(1 - S.clip_range, 1 + S.clip_range)
        gain = torch.minimum(ratio * advantage, clipped * advantage).mean()
        entropy = -(log_chances.exp() * log_chances).sum(dim=1).mean()
        optimiser.zero_grad()
        (nn.functional.mse_loss(value, target) / 2 - gain - S.ent_coef * entropy).backward()
        nn.utils.clip_grad_norm_(network.parameters(), 0.5)
        optimiser.step()

    def work() -> int:
        for _ in range(rollouts):
            columns = collect()
            for _ in range(S.n_epochs):
                for rows in torch.randperm(len(columns[0])).split(S.batch_size):
                    update(*(column[rows] for column in columns))
        return rollouts * S.n_steps * envs.num_envs

    return work
