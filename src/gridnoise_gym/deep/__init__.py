"""Whole populations of deep learners in torch. This needs the extra `deep`."""

from gridnoise_gym.core import extras

extras.require("deep", "batched_dqn", "torch")

from gridnoise_gym.deep.population import BatchedDQN  # noqa: E402

__all__ = ["BatchedDQN"]
