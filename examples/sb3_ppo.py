"""PPO on an id, with nothing from this package but the id. Needs the extra `sb3`."""

import sys

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 50_000

envs = make_vec_env("gridnoise_gym:PacmanNoisyLow-v2", n_envs=8, seed=0)
model = PPO("MlpPolicy", envs, n_steps=64, seed=0, device="cpu").learn(STEPS)
mean, deviation = evaluate_policy(model, envs, n_eval_episodes=100)
print(f"Mean return of 100 episodes: {mean:.0f}")
