"""PPO on an id, with nothing from this package but the id. Needs the extra `sb3`."""

import sys

from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import VecNormalize

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 50_000

envs = make_vec_env("gridnoise_gym:PacmanNoisyLow-v2", n_envs=16, seed=0)
envs = VecNormalize(envs)  # Rewards reach 500, and neighbouring cells look nearly alike.
settings = {"learning_rate": 1e-3, "n_steps": 32, "batch_size": 128, "gamma": 0.95}
model = PPO("MlpPolicy", envs, seed=0, device="cpu", **settings)
model.learn(STEPS)

envs.training = False
mean, deviation = evaluate_policy(model, envs, n_eval_episodes=100)
print(f"Mean return of 100 episodes: {mean:.0f}")
