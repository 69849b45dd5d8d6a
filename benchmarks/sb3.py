"""The native `VecEnv` against Stable-Baselines3's own, and the way from it to PPO's update."""

import time
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.envs import V3, many_envs
from benchmarks.measure import NOISE, Row, Work, race

SIZE = 256
MAZES, BOARDS = "PacmanNoisy-Mazes-v0", {"size": (9, 9), "food": 3, "slip": 0.2}


def _stepping(envs: Any, steps: int) -> Work:
    envs.seed(0)
    envs.reset()
    batches = np.random.default_rng(0).integers(4, size=(steps, SIZE))

    def work() -> int:
        for actions in batches:
            envs.step(actions)
        return batches.size

    return work


def rows() -> Iterator[Row]:
    """One row. The peer goes without `Monitor`, although ours does that work too."""
    from stable_baselines3.common.vec_env import DummyVecEnv

    from gridnoise_gym.sb3 import NoisyVecEnv

    ours = _stepping(NoisyVecEnv(V3, SIZE, **NOISE), 500)
    peer = _stepping(DummyVecEnv([lambda: gym.make(V3, **NOISE)] * SIZE), 50)
    yield race(f"NoisyVecEnv, {SIZE} envs", ours, "DummyVecEnv", peer, 5)


def _learning(agent: Any, **amount: int) -> Work:
    def work() -> int:
        before = agent.model.num_timesteps
        return agent.learn(**amount).model.num_timesteps - before

    return work


def ppo_rows() -> Iterator[Row]:
    """In processor time, on one thread."""
    import torch

    from benchmarks import bare_ppo
    from gridnoise_gym.deep.networks import without_denormals
    from gridnoise_gym.sb3 import PPOAgent, RecurrentPPOAgent, VectorPPOAgent

    def envs() -> Any:
        return gym.make_vec(MAZES, SIZE, obs_type="egocentric", autoreset_mode="SameStep", **BOARDS)

    views = (many_envs(MAZES, obs_type=each, **BOARDS) for each in ("egocentric", "grid"))
    what = "1,024 envs, 9 x 9 boards, egocentric"
    yield race(what, next(views), "grid", next(views), 0.8, time.process_time)

    torch.set_num_threads(1)
    ours = _learning(VectorPPOAgent(envs()), total_timesteps=2**16)
    single = _learning(PPOAgent(gym.make(MAZES, obs_type="grid", **BOARDS)), episodes=30)
    recurrent = _learning(RecurrentPPOAgent(envs()), total_timesteps=2**14)
    yield race("vector_ppo, training", ours, "ppo", single, 50, time.process_time)
    with without_denormals():
        bare = bare_ppo.training(envs(), 16)
        yield race("vector_ppo, training", ours, "a bare loop", bare, 0.45, time.process_time)
    yield race("recurrent_ppo, training", recurrent, "vector_ppo", ours, None, time.process_time)
