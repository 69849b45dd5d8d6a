"""Train a network on generated boards, score it exactly on others, and film it on one.

Usage: python examples/unseen_boards.py [steps]
"""

import sys

import gymnasium as gym
from PIL import Image

import gridnoise_gym as gn
from gridnoise_gym.sb3 import VectorPPOAgent

ID = "PacmanNoisy-Mazes-v0"
GAME = {"size": (9, 9), "food": 3, "slip": 0.2, "obs_type": "egocentric"}
steps = int(sys.argv[1]) if len(sys.argv) > 1 else 2_000_000

training, unseen = gn.board_split(gym.make(ID, **GAME), training=10_000, test=50)
envs = gym.make_vec(ID, 256, boards=training, autoreset_mode="SameStep", **GAME)
agent = VectorPPOAgent(envs, seed=0).learn(steps)

scores = gn.score_on_boards(agent, gym.make(ID, **GAME), unseen)
print(f"Score {scores['score'].mean():.2f}, regret {scores['regret'].mean():.0f}")

env = gym.make(ID, boards=unseen[:1], render_mode="rgb_array_list", **GAME)
(obs, info), over = env.reset(seed=0), False
while not over:
    obs, _, terminated, truncated, info = env.step(agent.predict(obs, info["action_mask"])[0])
    over = terminated or truncated
first, *frames = map(Image.fromarray, env.render())
first.save("unseen-board.gif", save_all=True, append_images=frames, duration=250, loop=0)
