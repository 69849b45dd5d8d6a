"""What the tests of `device="cuda"` share."""

import numpy as np

import gridnoise_gym as gn
from gridnoise_gym.kernels.cuda.driver import on_host

V3 = "PacmanNoisy-v3"
LISTED_IDS = [V3, "PacmanNoisy-v2", "BreakoutNoisy-v0", "PongNoisy-v0", "LoCANoisy-v0"]


def fetched(value):
    """`value`, with a NumPy array for each device array. It must hold no other array."""
    if isinstance(value, dict):
        return {key: fetched(item) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map(fetched, value))
    array = on_host("value", value)
    assert array is not value
    return array


def assert_same_bits(ours, theirs):
    assert (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    np.testing.assert_array_equal(ours, theirs)
    assert ours.tobytes() == theirs.tobytes()


def random_table(**arguments):
    """An env with seven actions, some closed, and many outcomes to a step or a start."""
    rng, states, actions = np.random.default_rng(0), 23, 7
    return gn.from_arrays(
        rng.dirichlet(np.ones(states), (states, actions)),
        rng.normal(size=(states, actions, states)),
        start=np.append(rng.dirichlet(np.ones(states - 2)), [0, 0]),
        terminal=[states - 2, states - 1],
        jump_rewards=np.linspace(-1, 2, states),
        goals=[states - 1],
        action_masks=rng.random((states, actions)) < 0.6,
        max_episode_steps=12,
        **arguments,
    )
