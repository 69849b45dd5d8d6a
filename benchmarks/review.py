"""A review of a trained network, beside the training that made it."""

import time
from collections.abc import Iterator

import gymnasium as gym

import gridnoise_gym as gn
from benchmarks.measure import Row

MAZES = "PacmanNoisy-Mazes-v0"
GAME = {"size": (9, 9), "food": 3, "slip": 0.2, "obs_type": "egocentric"}
STEPS, TIMED_STEPS = 2_000_000, 2**18  # the tutorial's training, and the part of it that is timed


def rows() -> Iterator[Row]:
    """One row, in processor time on one thread. The review solves its boards anew."""
    import torch

    from gridnoise_gym.sb3 import VectorPPOAgent

    torch.set_num_threads(1)
    envs = gym.make_vec(MAZES, 256, boards=range(10_000), autoreset_mode="SameStep", **GAME)
    agent, env = VectorPPOAgent(envs).learn(2**14), gym.make(MAZES, **GAME)
    gn.review(agent, env, [0], workers=1)

    start = time.process_time()
    agent.learn(TIMED_STEPS)
    trained = time.process_time()
    gn.review(agent, env, range(10**6, 10**6 + 100), workers=1)
    reviewing, training = time.process_time() - trained, (trained - start) * STEPS / TIMED_STEPS
    peer = f"its training, scaled to 2 million steps: {training:.3g} s"
    what, ratio = "review of vector_ppo, 100 new boards", training / reviewing
    yield Row(what, f"{reviewing:.2g} s", peer, f"{ratio:.3g}x", "1x", ratio >= 1)
