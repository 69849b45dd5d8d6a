"""Train MaskablePPO, and check its critic against the true value of its policy in every state.

Usage: python examples/check_critic.py [steps]
"""

import sys

import gymnasium as gym
import numpy as np
import torch
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize

import gridnoise_gym as gn
from gridnoise_gym.sb3 import NoisyVecEnv

ID, GAME, DISCOUNT = "PacmanNoisy-v3", {"slip": 0.2}, 0.95
steps = int(sys.argv[1]) if len(sys.argv) > 1 else 200_000

envs = VecNormalize(NoisyVecEnv(ID, 64, **GAME), norm_obs=False, gamma=DISCOUNT)
model = MaskablePPO("MlpPolicy", envs, n_steps=32, batch_size=256, gamma=DISCOUNT, seed=0)
policy = model.learn(steps).policy


class AsTrained:
    """Draws its actions as in training. That is the policy whose value the critic has learned."""

    @torch.no_grad()
    def action_probabilities(self, observations, action_masks):
        choice = policy.get_distribution(policy.obs_to_tensor(observations)[0], action_masks)
        return choice.distribution.probs.cpu().numpy()


review = gn.review(AsTrained(), gym.make(ID, **GAME), discount=DISCOUNT)
states = review.states
with torch.no_grad():
    scaled = policy.predict_values(policy.obs_to_tensor(review.observations(states))[0])
states["critic"] = envs.unnormalize_reward(scaled.cpu().numpy().ravel())

# Weighting by the visits gives the error in the states that training shows the critic.
for name, rows in ("All states", states), ("Near the ghost", states.query("ghost_distance <= 2")):
    errors, visits = rows["critic"] - rows["value"], rows["visits"]
    bias, size = np.average(errors, weights=visits), np.average(errors.abs(), weights=visits)
    print(f"{name}: the critic is off by {size:.0f}, with a bias of {bias:.0f}")
