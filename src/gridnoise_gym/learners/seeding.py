"""Agents' seeds, and the random streams that follow from them."""

import secrets

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.dice import seeded_streams
from gridnoise_gym.kernels.hashing import absorb
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.learning import CHOICES, TESTS, WORLD

MAX_AGENTS = 10**7
_POPULATION_ROOT = np.uint64(int.from_bytes(b"gn-agent"))


def agent_seeds(seed: int, agents: range) -> Array:
    """Derive each numbered agent's own seed from the seed of its population or experiment.

    The seeds have 48 bits, so that a spreadsheet does not round them.
    """
    key = absorb(_POPULATION_ROOT, np.array([checks.integer("seed", seed, 0)], np.uint64))
    return np.asarray(absorb(key, np.array(agents, np.uint64)) >> np.uint64(16), np.int64)


def seed_or_random(seed: int | None) -> int:
    """Return the user's seed after checking it, or a random seed for None."""
    return secrets.randbits(63) if seed is None else checks.integer("seed", seed, 0)


def agent_streams(seed: int) -> Array:
    """Return an agent's three random streams: for its env, its choices and its tests.

    The first equals the stream of an env that is reset with this seed.
    """
    return seeded_streams([seed + (stream << 64) for stream in (WORLD, CHOICES, TESTS)])
