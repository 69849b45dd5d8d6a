"""Sampled steps against the rows of the row kernels."""

import functools

import gymnasium as gym
import numpy as np
import pytest
from helpers import BASE_IDS, CAPSULE_BOARD, SIGMAS, assert_counts_follow, assert_mean_is

from gridnoise_gym import MDP

CONTEXTS = [
    {},
    {"mean": 0.3, "std": 0.5},
    {"std": 20, "noise_seed": 9},
    {"distribution": "poisson", "mean": 0.4},
    {"distribution": "poisson", "mean": 30},
]
BOARDS = [(env_id, {}) for env_id in BASE_IDS if gym.make(env_id).unwrapped.task.is_enumerable]
BOARDS.append(("PacmanNoisy-v3", {"layout": CAPSULE_BOARD, "ghost": "directional"}))
CASES = [
    (env_id, arguments | {"support": support})
    for env_id, arguments in BOARDS
    for support in gym.make(env_id).unwrapped.task.supports
]


@functools.lru_cache(maxsize=1)
def clean_mdp(env_id, **arguments):
    """Return a board's MDP, whose states are enumerated once for all its contexts."""
    return MDP.from_env(gym.make(env_id, **arguments))


@pytest.mark.parametrize("context", CONTEXTS, ids=str)
@pytest.mark.parametrize(("env_id", "arguments"), CASES)
def test_steps_follow_the_rows(env_id, arguments, context):
    """Two steps of many envs: the first from the start, the second from where most have gone."""
    mdp = clean_mdp(env_id, **arguments).with_context(**context)
    envs = gym.make_vec(env_id, 100_000, obs_type="index", **arguments, **context)
    states, _ = envs.reset(seed=0)
    for action in (2, 1):
        state = np.bincount(states[~mdp.terminal[states]]).argmax()
        here = states == state
        states, rewards, terminated, _, info = envs.step(np.full(envs.num_envs, action))
        counts = np.bincount(states[here], minlength=mdp.n_states)
        assert_counts_follow(counts, mdp.row(state, action))
        jump = mdp.target_probabilities(state, action).sum()
        assert abs(info["jumped"][here].mean() - jump) <= SIGMAS * np.sqrt(
            jump * (1 - jump) / here.sum()
        )
        assert (terminated == mdp.terminal[states]).all()
        if here.sum() > 10_000 and mdp.n_states < 10_000:
            assert_mean_is(rewards[here], mdp.rewards[state, action])


def test_the_comparison_can_tell_two_noise_seeds_apart():
    envs = gym.make_vec("PacmanNoisy-v3", 100_000, obs_type="index", std=0.5)
    start = envs.reset(seed=0)[0][0]
    other = MDP.from_env(gym.make("PacmanNoisy-v3", std=0.5, noise_seed=1))
    counts = np.bincount(envs.step(np.full(100_000, 2))[0], minlength=other.n_states)
    with pytest.raises(AssertionError):
        assert_counts_follow(counts, other.row(start, 2))


def test_targets_are_uniform_beyond_the_precision_of_a_float():
    """With 1e18 targets, `floor(u * N)` would never reach most cells of the lowest digit."""
    layout = "%" * 66 + "\n%PGGGGGGGG" + " " * 54 + ".%\n%" + " " * 64 + "%\n" + "%" * 66
    layout = layout.replace("%" + " " * 64 + "%", "%%%" + " " * 62 + "%")
    envs = gym.make_vec("PacmanNoisy-v3", 50_000, layout=layout, mean=100, support="all")
    assert envs.n_targets[0] == 126**9
    envs.reset(seed=0)
    obs, *_, info = envs.step(np.zeros(50_000, int))
    for mover in (0, 8):
        _, counts = np.unique(obs[info["jumped"], 2 * mover :][:, :2], axis=0, return_counts=True)
        assert_counts_follow(counts, np.full(126, 1 / 126))
    assert_mean_is(info["jumped"], 100 / 101)
