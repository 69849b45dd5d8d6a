"""Stable-Baselines3: a native `VecEnv`, a network for boards, a callback, and the learners."""

from gridnoise_gym.core import extras

extras.require_deep_learning()

from gridnoise_gym.sb3.callback import ContextEvalCallback  # noqa: E402
from gridnoise_gym.sb3.extractor import BoardCNN  # noqa: E402
from gridnoise_gym.sb3.imitation import ImitationAgent  # noqa: E402
from gridnoise_gym.sb3.learners import DQNAgent, PPOAgent  # noqa: E402
from gridnoise_gym.sb3.vec_env import NoisyVecEnv  # noqa: E402
from gridnoise_gym.sb3.vector_learners import RecurrentPPOAgent, VectorPPOAgent  # noqa: E402

__all__ = [
    "BoardCNN",
    "ContextEvalCallback",
    "DQNAgent",
    "ImitationAgent",
    "NoisyVecEnv",
    "PPOAgent",
    "RecurrentPPOAgent",
    "VectorPPOAgent",
]
