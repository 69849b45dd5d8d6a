"""Contexts, seeds and bad input, in the Env and the VectorEnv."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from helpers import assert_same, rollout

from gridnoise_gym import GridnoiseError, Noise, TooLargeError
from gridnoise_gym.tasks.pacman import Pacman

ID = "PacmanNoisy-v3"
MAKERS = [gym.make, lambda env_id, **arguments: gym.make_vec(env_id, 3, **arguments)]


@pytest.mark.parametrize("make", MAKERS)
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"mean": -0.1}, "mean must be a number from 0 to 100, not -0.1"),
        ({"std": float("nan")}, "std must be a number"),
        ({"std": float("inf")}, "std must be a number"),
        ({"mean": 100.1}, "mean must be"),
        ({"mean": "0.3"}, "mean must be"),
        ({"mean": True}, "mean must be"),
        ({"mean": None}, "mean must be"),
        ({"maen": 0.3}, "Unknown argument 'maen'. Did you mean 'mean'"),
        ({"layuot": "v2"}, "Did you mean 'layout'"),
        ({"distribution": "gauss"}, "Did you mean 'gaussian'"),
        ({"distribution": "poisson", "std": 0.1}, "takes mean alone"),
        ({"support": "state"}, "Did you mean 'states'"),
        ({"noise_seed": -1}, "noise_seed must be a whole number"),
        ({"noise_seed": 1.5}, "noise_seed must be a whole number"),
        ({"noise_seed": 2**63}, "noise_seed must be a whole number"),
        ({"obs_type": "pixels"}, "obs_type cannot be 'pixels'"),
        ({"ghost": "directed"}, "Did you mean 'directional'"),
        ({"ghost": "directional", "ghost_bias": 2}, "ghost_bias must be"),
        ({"ghost_bias": 0.9}, "no effect unless"),
        ({"max_states": 0}, "max_states must be"),
    ],
)
def test_a_bad_argument_is_named(make, arguments, message):
    with pytest.raises(GridnoiseError, match=message):
        make(ID, **arguments)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"std": [0.1, 0.2]}, "one for each of the 3 envs"),
        ({"std": np.zeros((3, 1))}, "one for each of the 3 envs"),
        ({"std": np.array([0.1, np.nan, 0.2])}, "std must be a number"),
        ({"mean": np.array([0.1, -1, 0.2])}, "not -1"),
        ({"noise_seed": np.array([0, 0.5, 1])}, "whole number"),
        ({"support": ["all", "legal", "some"]}, "cannot be 'some'"),
        ({"distribution": ["gaussian", "poisson", "gaussian"], "std": 0.1}, "takes mean alone"),
        ({"autoreset_mode": "same"}, "Choose from: NextStep, SameStep, Disabled"),
        ({"max_episode_steps": 0}, "max_episode_steps"),
    ],
)
def test_a_bad_argument_of_a_vector_env_is_named(arguments, message):
    with pytest.raises(GridnoiseError, match=message):
        gym.make_vec(ID, 3, **arguments)


@pytest.mark.parametrize("arguments", [{"obs_type": "index"}, {"support": "states"}])
def test_listing_is_limited_from_both_sides(arguments):
    assert gym.make(ID, max_states=1296, **arguments).reset()
    with pytest.raises(TooLargeError, match=r"1,296 of them.*What still works"):
        gym.make(ID, max_states=1295, **arguments)
    with pytest.raises(TooLargeError, match="max_states=2,000,000"):
        gym.make("PacmanNoisy-SmallClassic-v0", **arguments)


def assert_refused_and_unchanged(env, *calls):
    env.reset(seed=0)
    rollout(env, 3)
    twin = copy.deepcopy(env)
    for call in calls:
        with pytest.raises(GridnoiseError):
            call()
    assert env.unwrapped.context == twin.unwrapped.context
    assert_same(rollout(env, 50), rollout(twin, 50))


@pytest.mark.parametrize(
    "action", [-1, 4, 2**70, 1.0, np.nan, "1", None, True, [1], np.array([1, 2])]
)
def test_a_bad_action_changes_nothing(action):
    env = gym.make(ID, mean=0.3)
    assert_refused_and_unchanged(env, lambda: env.step(action))


@pytest.mark.parametrize(
    "actions",
    [
        [0, 1, 4],
        [0, -1, 2],
        [0, 1],
        [[0], [1], [2]],
        [0.0, 1.0, 2.0],
        1,
        None,
        [0, [1], 2],
        [0, 1, 2**63],
        np.array([0, 1, 2**64 - 1], np.uint64),
    ],
    ids=str,
)
def test_a_bad_batch_of_actions_changes_nothing(actions):
    envs = gym.make_vec(ID, 3, mean=0.3)
    assert_refused_and_unchanged(envs, lambda: envs.step(actions))


def test_a_bad_action_in_a_batch_is_pointed_out():
    with pytest.raises(
        GridnoiseError, match=r"actions\[1\] must be a whole number from 0 to 3, not 7"
    ):
        gym.make_vec(ID, 3).step([0, 7, 1])


@pytest.mark.parametrize("make", MAKERS)
def test_a_bad_context_or_reset_changes_nothing(make):
    env = make("PacmanNoisy-SmallClassic-v0", std=0.2)
    assert_refused_and_unchanged(
        env,
        lambda: env.unwrapped.set_context(mean=0.5, std=-1),
        lambda: env.unwrapped.set_context(mean=0.5, support="states"),
        lambda: env.unwrapped.set_context(distribution="poisson"),
        lambda: env.unwrapped.set_context(sdt=0.1),
        lambda: env.reset(seed=1, options={"context": {"mean": np.nan}}),
        lambda: env.reset(seed=1, options={"context": 0.3}),
        lambda: env.reset(seed=1, options={"contxt": {}}),
        lambda: env.reset(seed=-1, options={"context": {"mean": 1}}),
    )


@pytest.mark.parametrize("action", [2, np.int64(2), np.uint8(2), np.array(2)])
def test_any_kind_of_integer_is_an_action(action):
    env = gym.make(ID)
    env.reset(seed=0)
    assert env.step(action)[0][0] == 0.5


def test_any_integer_array_is_a_batch():
    wanted = np.array([2, 3, 2])
    read_only = np.broadcast_to(wanted, (2, 3))[0]
    for actions in (
        wanted.astype(np.uint8),
        wanted.astype(">i4"),
        wanted.repeat(2)[::2],
        read_only,
    ):
        envs = gym.make_vec(ID, 3)
        envs.reset(seed=0)
        assert (envs.step(actions)[0][:, 0] * 6).round().tolist() == [3, 1, 3]


def test_calls_out_of_order():
    with pytest.raises(ResetNeeded):
        gym.make(ID).step(0)
    with pytest.raises(ResetNeeded):
        gym.make(ID, render_mode="ansi").render()
    envs = gym.make_vec(ID, 2, autoreset_mode="Disabled", max_episode_steps=1)
    with pytest.raises(ResetNeeded):
        envs.step([0, 0])
    with pytest.raises(ResetNeeded):
        envs.reset(options={"reset_mask": np.array([True, False])})
    envs.reset()
    envs.step([0, 0])
    with pytest.raises(ResetNeeded, match="env 0 has ended"):
        envs.step([0, 0])


def test_a_context_changes_from_the_next_step_and_keeps_its_other_fields():
    env = gym.make(ID, noise_seed=4)
    env.reset(seed=0)
    assert not any(step[-1]["jumped"] for step in rollout(env, 100))
    env.unwrapped.set_context(mean=100, support="all")
    assert np.mean([step[-1]["jumped"] for step in rollout(env, 100) if len(step) == 5]) > 0.9
    env.reset(options={"context": {"mean": 0.0}})
    assert env.unwrapped.context == Noise(support="all", noise_seed=4)
    env.reset(options={"context": Noise(std=1)})
    assert env.unwrapped.context == Noise(std=1)


def test_some_envs_can_change_their_context():
    envs = gym.make_vec(ID, 3, std=[0, 1, 2])
    envs.set_context(mean=0.5, mask=[True, False, True])
    assert envs.context == (Noise(0.5, 0), Noise(0, 1), Noise(0.5, 2))


def test_batches_larger_than_a_block_equal_single_envs():
    envs, env = gym.make_vec(ID, 600, mean=1, std=1), gym.make(ID, mean=1, std=1)
    envs.reset(seed=10)
    batch = envs.step(np.full(600, 2))[0]
    for i in range(600):
        env.reset(seed=10 + i)
        assert_same(env.step(2)[0], batch[i])


@pytest.mark.parametrize("make", MAKERS)
def test_seeds_of_any_size_and_none(make):
    def trace(seed):
        env = make(ID, mean=1)
        env.reset(seed=seed)
        return [step[0].tolist() for step in rollout(env, 40)]

    assert trace(2**100) == trace(2**100) != trace(0)
    assert trace(np.int64(5)) == trace(5)
    assert trace(None) != trace(None)


def test_a_generator_put_in_by_the_user_seeds_the_next_game():
    traces = []
    for seed in (1, 2):
        env = gym.make(ID, mean=1)
        env.reset(seed=seed)
        env.np_random = np.random.default_rng(0)
        env.reset()
        traces.append(rollout(env, 40))
    assert_same(*traces)


def test_a_game_cut_off_by_the_time_limit_is_no_success():
    env = gym.make(ID, max_episode_steps=1)
    env.reset()
    *_, truncated, info = env.step(0)
    assert truncated
    assert info["is_success"] is False


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("env_id", ["PacmanNoisy-v3", "TwoStageLoCANoisy-v0", "DSFNoisy-v0"])
def test_without_copies_a_step_gives_the_same_in_the_last_steps_arrays(env_id, mode):
    fresh, reusing = (
        gym.make_vec(env_id, 5, mean=0.3, max_episode_steps=9, autoreset_mode=mode, copy=each)
        for each in (True, False)
    )
    assert_same(fresh.reset(seed=0), reusing.reset(seed=0))
    rewards = []
    for _ in range(40):
        actions = fresh.action_space.sample()
        ours, theirs = reusing.step(actions), fresh.step(actions)
        assert_same(ours, theirs)
        rewards.append((ours[1], theirs[1]))
    assert [np.shares_memory(*pair) for pair in zip(*rewards[:2], strict=True)] == [True, False]


@pytest.mark.parametrize("size", [None, 3])
def test_a_support_that_is_listed_in_mid_game_reaches_the_kernel(size):
    def make(**arguments):
        env = (
            gym.make_vec("PacmanNoisy-v3", size, **arguments)
            if size
            else gym.make("PacmanNoisy-v3", **arguments)
        )
        env.reset(seed=0)
        rollout(env, 2)
        return env

    late, early = make(), make(support="states")
    for env in (late, early):
        env.unwrapped.set_context(mean=5, support="states")
    assert_same(rollout(late, 50), rollout(early, 50))


def test_actions_in_any_layout_of_memory_are_read_right():
    actions = np.array([0, 3, 1, 2, 2, 1])
    frozen = actions[::2].copy()
    frozen.flags.writeable = False
    steps = []
    for given in (
        actions[::2].copy(),
        actions[::2],
        frozen,
        frozen.astype(">i8"),
        frozen.astype("u1"),
    ):
        envs = gym.make_vec("PacmanNoisy-v3", 3)
        envs.reset(seed=0)
        steps.append(envs.step(given))
        assert_same(steps[0], steps[-1])


def test_a_task_cannot_take_an_argument_that_every_env_has():
    class Slippery(Pacman):
        def __init__(self, slip=0.5):
            super().__init__()

    with pytest.raises(GridnoiseError, match="Rename it in Slippery"):
        gym.make(ID, task=Slippery, slip=0.1)
