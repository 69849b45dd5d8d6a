"""Context sets, ranges, schedules and splits."""

import copy

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from gymnasium.vector import AutoresetMode
from helpers import SIGMAS, assert_counts_follow, assert_equal_in_step, assert_same, rollout
from scipy import stats

from gridnoise_gym import (
    MDP,
    ContextRanges,
    ContextSchedule,
    ContextSet,
    GridnoiseError,
    Noise,
    Population,
    QLearning,
    SelectContext,
    VectorSelectContext,
    context_split,
)
from gridnoise_gym.envs.splits import SPLITS

ID = "PacmanNoisy-v3"
THREE = [{"mean": 0.5}, {"std": 1, "support": "all"}, Noise(2, 0, "poisson", "states", 4)]
SELECTORS = {
    "round robin": ContextSet(THREE),
    "random": ContextSet(THREE, "random", new_noise_seed=True),
    "fixed": ContextSet(THREE, "fixed"),
    "ranges": ContextRanges((0, 1), (0.5, 2)),
    "episodes": ContextSchedule({0: THREE[0], 2: THREE[1], 5: {}}),
    "steps": ContextSchedule.ramp(
        {"mean": 0}, {"mean": 3}, 40, 7, unit="steps", new_noise_seed=True
    ),
}


def episodes(selector, count, seed=0, **arguments):
    env = SelectContext(gym.make(ID, **arguments), selector)
    ids, contexts = [], []
    for episode in range(count):
        ids.append(env.reset(seed=None if episode else seed)[1]["context_id"])
        contexts.append(env.unwrapped.context)
    return ids, contexts


def test_each_context_changes_the_envs_own_and_not_the_last():
    ids, contexts = episodes(ContextSet(THREE), 4, std=0.1)
    assert ids == [0, 1, 2, 0]
    assert contexts == [Noise(0.5, 0.1), Noise(0, 1, support="all"), THREE[2], Noise(0.5, 0.1)]
    assert episodes(SELECTORS["fixed"], 3)[0] == [0, 0, 0]


def test_random_order_is_uniform_and_independent():
    ids = np.array(episodes(ContextSet(THREE, "random"), 3000)[0])
    assert_counts_follow(np.bincount(3 * ids[::2] + ids[1::2]), np.full(9, 1 / 9))
    assert episodes(ContextSet(THREE, "random"), 30, seed=1)[0] != ids[:30].tolist()


def test_ranges_are_uniform_and_independent():
    contexts = episodes(SELECTORS["ranges"], 2000)[1]
    means, stds = np.array([(context.mean, context.std) for context in contexts]).T
    assert stats.kstest(means, stats.uniform(0, 1).cdf).pvalue > 1e-5
    assert stats.kstest(stds, stats.uniform(0.5, 1.5).cdf).pvalue > 1e-5
    assert abs(np.corrcoef(means, stds)[0, 1]) < SIGMAS / np.sqrt(2000)


def test_a_new_noise_seed_each_episode():
    contexts = episodes(ContextSet(new_noise_seed=True), 100, std=0.3)[1]
    assert len({context.noise_seed for context in contexts}) == 100
    assert {context.std for context in contexts} == {0.3}


def test_a_schedule_over_episodes():
    assert episodes(SELECTORS["episodes"], 7)[0] == [0, 0, 1, 1, 1, 2, 2]
    ramp = episodes(ContextSchedule.ramp({"std": 0}, {"std": 1}, 4), 6)[1]
    assert [context.std for context in ramp] == [0, 0.25, 0.5, 0.75, 1, 1]


def test_a_schedule_over_steps_switches_at_its_step():
    env = SelectContext(gym.make(ID), ContextSchedule({0: {}, 30: {"mean": 100}, 33: {}}, "steps"))
    env.reset(seed=0)
    jumped = [step[-1]["jumped"] for step in rollout(env, 60) if len(step) == 5]
    assert np.flatnonzero(jumped).tolist() == [30, 31, 32]


@pytest.mark.parametrize("name", SELECTORS)
def test_a_wrapped_env_passes_the_checker_and_can_be_copied(name):
    env = SelectContext(gym.make(ID), SELECTORS[name], observe=True)
    with pytest.warns(UserWarning, match="different from the unwrapped"):
        check_env(env, skip_render_check=True)
    env.reset(seed=0)
    obs = rollout(env, 25)[-1][0]
    context = env.unwrapped.context
    assert obs["context"].tolist() == pytest.approx([context.mean, context.std])
    assert_same(*(rollout(each, 100) for each in (copy.deepcopy(env), env)))


@pytest.mark.parametrize("mode", AutoresetMode)
@pytest.mark.parametrize("name", SELECTORS)
def test_the_vector_wrapper_equals_sync(name, mode):
    arguments = {"max_episode_steps": 6, "obs_type": "index"}
    native = gym.make_vec(ID, 16, autoreset_mode=mode, noise_seed=range(16), **arguments)
    native = VectorSelectContext(native, SELECTORS[name], observe=True)
    sync = gym.vector.SyncVectorEnv(
        [
            lambda i=i: SelectContext(
                gym.make(ID, noise_seed=i, **arguments), SELECTORS[name], True
            )
            for i in range(16)
        ],
        autoreset_mode=mode,
    )
    assert_equal_in_step(native, sync, 70)


@pytest.mark.parametrize("name", SELECTORS)
def test_a_population_meets_the_contexts_that_an_object_does(name):
    env = gym.make(ID, obs_type="index")
    result = Population(env, 1, own_noise=False).train(SELECTORS[name], rounds=5, keep_q=True)
    agent = QLearning(SelectContext(env, SELECTORS[name]), seed=int(result.seeds[0])).learn(
        episodes=50
    )
    states = np.flatnonzero(result.tried[0].any(axis=1))
    assert (np.array([agent.q_values(state) for state in states]) == result.q[0, states]).all()
    assert (result.tried == (np.nan_to_num(result.q, neginf=0) != 0)).all()


@pytest.mark.parametrize("name", SPLITS)
def test_a_split_tests_where_its_name_says(name):
    train, test = context_split(name, mean=0.6, std=0.3, points=4)
    assert len(train) == 7
    assert all(0 in level.values() for level in train)
    assert test
    for level in test:
        assert level not in train
        assert (level["mean"] > 0.6) == (name in ("extrapolate_mean", "extrapolate_both"))
        assert (level["std"] > 0.3) == (name in ("extrapolate_std", "extrapolate_both"))
        seen = all(any(level[key] == other[key] for other in train) for key in level)
        assert seen == (name == "combinatorial")
        assert name != "interpolation" or 0 in level.values()


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ContextSet([]), "at least one"),
        (lambda: ContextSet([{"sdt": 1}]), "Did you mean 'std'"),
        (lambda: ContextSet([{"mean": -1}]), "mean must be"),
        (lambda: ContextSet(THREE, "roundrobin"), "Did you mean 'round_robin'"),
        (lambda: ContextRanges((0.5, 0.1)), r"\(low, high\)"),
        (lambda: ContextRanges(std=(0, 101)), "std must be"),
        (lambda: ContextSchedule({5: {}}), "from 0 on"),
        (lambda: ContextSchedule({0: {}, -1: {}}), "start must be"),
        (lambda: ContextSchedule.ramp({"mean": 0}, {"std": 1}, 5), "same fields"),
        (lambda: ContextSchedule.ramp(0, 0.5, 5), "first must be a dict"),
        (
            lambda: SelectContext(SelectContext(gym.make(ID), ContextSet()), ContextSet()),
            "only one",
        ),
        (lambda: SelectContext(gym.wrappers.Autoreset(gym.make(ID)), ContextSet()), "outside"),
        (lambda: context_split("extrapolation"), "Choose from"),
        (lambda: SelectContext(gym.make(ID), THREE), "selector must be"),
        (lambda: SelectContext(gym.make_vec(ID, 2), ContextSet()), "VectorSelectContext"),
        (
            lambda: SelectContext(gym.make(ID, distribution="poisson"), ContextRanges(std=(0, 1))),
            "mean alone",
        ),
        (
            lambda: SelectContext(gym.make(ID, layout="smallClassic"), ContextSet(THREE)),
            "enumeration of all",
        ),
        (
            lambda: SelectContext(gym.make(ID), ContextSet()).reset(options={"context": {}}),
            "selector sets",
        ),
        (lambda: MDP.from_env(SelectContext(gym.make(ID), ContextSet())), "SelectContext"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(GridnoiseError, match=message):
        call()


def test_a_partial_reset_around_the_recorder_keeps_the_other_contexts():
    envs = gym.make_vec("PacmanNoisy-v3", 3, autoreset_mode="Disabled")
    envs = gym.wrappers.vector.RecordEpisodeStatistics(envs)
    envs = VectorSelectContext(envs, ContextSet([{"slip": 0.0}, {"slip": 0.9}]))
    envs.reset(seed=0)
    options = {"reset_mask": np.array([True, False, False])}
    for expected in [0.9, 0, 0], [0, 0, 0]:
        envs.reset(options=options)
        assert [noise.slip for noise in envs.unwrapped.context] == expected
