"""MaskablePPO under domain randomisation, and its exact regret. Needs the extra `sb3`."""

import sys

import gymnasium as gym
from sb3_contrib import MaskablePPO
from stable_baselines3.common.vec_env import VecNormalize

import gridnoise_gym as gn
from gridnoise_gym.sb3 import NoisyVecEnv

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
ID = "PacmanNoisy-v3"

envs = NoisyVecEnv(ID, 32, selector=gn.ContextRanges(std=(0, 0.2)))
envs = VecNormalize(envs)  # Rewards reach 500, and neighbouring cells look nearly alike.
settings = {"learning_rate": 2e-3, "n_steps": 32, "batch_size": 256, "gamma": 0.95}
model = MaskablePPO("MlpPolicy", envs, seed=0, device="cpu", **settings)
model.learn(STEPS)

for std in (0, 0.1, 0.5):
    env = gym.make(ID, std=std)
    mdp = gn.MDP.from_env(env)
    value = mdp.evaluate(gn.policy_of(model, env)).value
    print(f"std {std}: return {value:.1f}, regret {mdp.solve().value - value:.1f}")
