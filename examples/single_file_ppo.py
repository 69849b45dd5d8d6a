"""PPO in one file, as a class that the deep benchmark can score. Needs torch.

Copy it into a folder as `my_ppo.py`, and run there:

    gridnoise run benchmark-deep-short --set 'learners=["my_ppo:PPO"]'
"""

import sys

import gymnasium as gym
import numpy as np
import torch
from torch import nn

ROLLOUT, BATCH, DISCOUNT, LAMBDA, CLIP = 16, 512, 0.98, 0.7, 0.2


class PPO:
    vector_envs = 256  # so `envs` is a vector env, with same-step autoreset
    obs_type = "egocentric"  # where a task offers it

    def __init__(self, envs, seed, learning_rate=3e-3):
        torch.manual_seed(seed)
        self.envs, self.learning_rate = envs, learning_rate
        inputs = int(np.prod(envs.single_observation_space.shape))
        outputs = envs.single_action_space.n + 1  # a logit for each action, and the value
        hidden = nn.Linear(inputs, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU()
        self.network = nn.Sequential(nn.Flatten(), *hidden, nn.Linear(128, outputs))
        self.optimiser = torch.optim.Adam(self.network.parameters(), eps=1e-5)

    def policy_and_value(self, obs, masks):
        outputs = self.network(torch.as_tensor(obs).float())
        logits = outputs[:, :-1].masked_fill(torch.as_tensor(masks) == 0, -1e9)
        return torch.distributions.Categorical(logits=logits), outputs[:, -1]

    @torch.no_grad()
    def action_probabilities(self, observations, action_masks):
        return self.policy_and_value(observations, action_masks)[0].probs.numpy()

    def learn(self, total_timesteps):
        updates = total_timesteps // (ROLLOUT * self.envs.num_envs)
        obs, info = self.envs.reset()
        for update in range(updates):
            self.optimiser.param_groups[0]["lr"] = self.learning_rate * (1 - update / updates)
            batch, obs, info = self.roll_out(obs, info)
            for rows in torch.randperm(len(batch[0])).split(BATCH):
                self.update(*(each[rows] for each in batch))

    @torch.no_grad()
    def roll_out(self, obs, info):
        steps = []
        for _ in range(ROLLOUT):
            seen = torch.as_tensor(obs), torch.as_tensor(info["action_mask"])
            policy, value = self.policy_and_value(*seen)
            action = policy.sample()
            obs, reward, terminated, truncated, info = self.envs.step(action.numpy())
            after = (
                torch.as_tensor(reward / 500).float(),
                torch.as_tensor(~(terminated | truncated)),
            )
            steps.append((*seen, action, policy.log_prob(action), value, *after))
        *taken, values, rewards, goes_on = map(torch.stack, zip(*steps, strict=True))
        later, advantage = self.policy_and_value(obs, info["action_mask"])[1], 0.0
        advantages = torch.empty_like(values)
        for t in reversed(range(ROLLOUT)):
            future = DISCOUNT * goes_on[t] * (later + LAMBDA * advantage)
            advantages[t] = advantage = rewards[t] + future - values[t]
            later = values[t]
        return [each.flatten(0, 1) for each in (*taken, advantages, advantages + values)], obs, info

    def update(self, obs, masks, actions, old_log_probs, advantages, targets):
        policy, values = self.policy_and_value(obs, masks)
        ratios = (policy.log_prob(actions) - old_log_probs).exp()
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
        gains = torch.min(ratios * advantages, ratios.clamp(1 - CLIP, 1 + CLIP) * advantages)
        loss = 0.5 * (values - targets) ** 2 - gains - 0.02 * policy.entropy()
        self.optimiser.zero_grad()
        loss.mean().backward()
        nn.utils.clip_grad_norm_(self.network.parameters(), 0.5)
        self.optimiser.step()


if __name__ == "__main__":
    import gridnoise_gym as gn

    game = {"id": "PacmanNoisy-Mazes-v0", "obs_type": PPO.obs_type}
    agent = PPO(gym.make_vec(num_envs=PPO.vector_envs, autoreset_mode="SameStep", **game), seed=0)
    agent.learn(int(sys.argv[1]) if len(sys.argv) > 1 else 500_000)
    print(
        f"Mean score: {gn.score_on_boards(agent, gym.make(**game), range(5))['score'].mean():.2f}"
    )
