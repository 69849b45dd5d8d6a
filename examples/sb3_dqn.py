"""DQN on the board's planes: train clean, test under noise on the way. Needs the extra `sb3`."""

import sys

from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import VecNormalize

from gridnoise_gym.sb3 import BoardCNN, ContextEvalCallback, NoisyVecEnv

STEPS = int(sys.argv[1]) if len(sys.argv) > 1 else 20_000
ID, LEVELS = "PacmanNoisy-v2", [{"std": 0}, {"std": 0.1}, {"std": 0.5}]

envs = VecNormalize(NoisyVecEnv(ID, 8, obs_type="grid"), norm_obs=False)  # rewards reach 500
model = DQN(
    "CnnPolicy",
    envs,
    learning_rate=1e-3,
    buffer_size=100_000,
    gamma=0.95,
    train_freq=1,
    target_update_interval=200,
    exploration_fraction=0.5,
    policy_kwargs={"features_extractor_class": BoardCNN, "net_arch": []},
    seed=0,
)
tests = ContextEvalCallback(ID, LEVELS, eval_freq=10_000, n_eval_episodes=20, obs_type="grid")
model.learn(STEPS, callback=tests)

for steps, returns in zip(tests.timesteps, tests.returns, strict=True):
    print(f"After {steps} steps, clean and at std 0.1 and 0.5: {returns.mean(axis=1).round()}")
