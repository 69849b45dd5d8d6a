"""Stable-Baselines3 on our envs, our adapter for it, and the deep learners."""

import contextlib

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import torch
from helpers import BASE_IDS, CAPSULE_BOARD, assert_mean_is, assert_same, python
from sb3_contrib import MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_checker import check_env
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.logger import configure
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    SubprocVecEnv,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
)

import gridnoise_gym as gn
from gridnoise_gym import ContextSet
from gridnoise_gym.experiments import run_experiment
from gridnoise_gym.experiments.loading import build_experiment
from gridnoise_gym.sb3 import BoardCNN, ContextEvalCallback, DQNAgent, NoisyVecEnv, PPOAgent

V2, V3 = "PacmanNoisy-v2", "PacmanNoisy-v3"
BOARD_CNN = {"features_extractor_class": BoardCNN}


def weights_of(model):
    return torch.nn.utils.parameters_to_vector(model.policy.parameters()).detach().clone()


@pytest.mark.parametrize("env_id", gn.env_ids())
def test_every_id_passes_the_checker_and_trains(env_id):
    check_env(gym.make(env_id))  # any warning is an error here
    model = A2C("MlpPolicy", make_vec_env(env_id, 2, seed=0), seed=0)
    before = weights_of(model)
    after = weights_of(model.learn(40))
    assert after.isfinite().all()
    assert not after.equal(before)


def assert_equal_vec_envs(ours, theirs, steps):
    def plain(infos):
        for info in infos:
            info.get("episode", {}).pop("t", None)
        return infos

    assert (ours.observation_space, ours.action_space) == (
        theirs.observation_space,
        theirs.action_space,
    )
    np.testing.assert_equal(ours.reset(), theirs.reset())
    ours.action_space.seed(0)
    games = 0
    for _ in range(steps):
        actions = np.array([ours.action_space.sample() for _ in range(ours.num_envs)])
        (*a, our_infos), (*b, their_infos) = ours.step(actions), theirs.step(actions)
        np.testing.assert_equal([a, plain(our_infos)], [b, plain(their_infos)])
        assert_same(a[1:], b[1:])
        np.testing.assert_equal(ours.reset_infos, theirs.reset_infos)
        if ours.has_attr("action_masks"):
            assert_same(ours.env_method("action_masks"), theirs.env_method("action_masks"))
        games += a[2].sum()
    assert games >= ours.num_envs


@pytest.mark.parametrize(
    ("env_id", "obs_type"),
    [*((env_id, "vector") for env_id in BASE_IDS), (V3, "grid"), (V3, "index"), (V3, "rgb")],
)
def test_the_native_vec_env_equals_the_dummy_one(env_id, obs_type):
    arguments = {"mean": 0.3, "obs_type": obs_type, "max_episode_steps": 17}
    theirs = make_vec_env(env_id, 3, seed=4, env_kwargs=arguments)
    assert_equal_vec_envs(NoisyVecEnv(env_id, 3, seed=4, **arguments), theirs, 60)


@pytest.mark.parametrize(
    "selector",
    [gn.ContextRanges(std=(0, 1)), gn.ContextSchedule({0: {}, 20: {"mean": 2}}, "steps")],
)
def test_a_selector_acts_as_on_single_envs(selector):
    theirs = make_vec_env(lambda: gn.SelectContext(gym.make(V3), selector, True), 3, seed=1)
    ours = NoisyVecEnv(V3, 3, seed=1, selector=selector, observe_context=True)
    assert_equal_vec_envs(ours, theirs, 80)
    with pytest.raises(gn.GridnoiseError, match="selector sets"):
        ours.env_method("set_context", mean=1)


def test_contexts_change_by_method_and_by_options():
    envs = NoisyVecEnv(V3, 3, std=[0, 0.1, 0.2], render_mode="rgb_array")
    envs.env_method("set_context", mean=0.5, indices=[0, -1])
    envs.set_options([{}, {"context": {"mean": 0.25}}, {"context": {"std": 0.3}}])
    envs.reset()
    levels = [(0.5, 0), (0.25, 0.1), (0.5, 0.3)]
    assert [(each.mean, each.std) for each in envs.get_attr("context")] == levels
    assert envs.render().shape[2] == 3

    envs.set_options([{"context": {"mean": 1}}, {}, {"context": {"mean": -1}}])
    for mistake, message in [
        (envs.reset, "mean must be"),
        (lambda: envs.set_attr("mean", 1), "use set_context"),
        (lambda: envs.env_method("set_context", mean=1, indices=3), "index must be"),
        (lambda: envs.step(np.array([0, 0, 4])), r"actions\[2\]"),
    ]:
        with pytest.raises(gn.GridnoiseError, match=message):
            mistake()
    assert [(each.mean, each.std) for each in envs.get_attr("context")] == levels


@pytest.mark.parametrize("make", [NoisyVecEnv, make_vec_env])
def test_maskable_ppo_takes_open_actions_only(make):
    envs, chosen = make(V3, 4), []

    def note(variables, _):
        chosen.extend(variables["action_masks"][np.arange(4), variables["actions"]])
        return True

    MaskablePPO("MlpPolicy", envs, n_steps=32, n_epochs=1, seed=0).learn(128, callback=note)
    assert chosen == [True] * 128


def test_the_extractor_is_the_thesis_network_and_scales_timers():
    env = gym.make(V3, layout=CAPSULE_BOARD, obs_type="grid")
    planes, height, width = env.observation_space.shape
    network = BoardCNN(env.observation_space)
    assert [tuple(p.shape) for p in network.parameters() if p.ndim > 1] == [
        (16, planes, 3, 3),
        (32, 16, 3, 3),
        (256, 32 * height * width),
    ]
    highest = torch.tensor(env.observation_space.high[None]).float()
    assert highest.max() == 40
    assert network(highest).equal(network.dense(network.convolutions(torch.ones_like(highest))))


def test_the_callback_measures_what_the_solver_computes(tmp_path):
    contexts = [{"mean": 0.3, "std": 0}, {"mean": 1, "support": "all"}]
    envs = NoisyVecEnv(V3, 4, obs_type="grid")
    model = MaskablePPO("CnnPolicy", envs, n_steps=16, policy_kwargs=BOARD_CNN, seed=0)
    tests = ContextEvalCallback(V3, contexts, 100, 1000, obs_type="grid")
    model.set_logger(configure(str(tmp_path), ["csv", "log"]))
    model.learn(128, callback=tests)
    model.logger.close()
    logged = pd.read_csv(tmp_path / "progress.csv").iloc[-1][
        ["eval/0_mean0.3_std0", "eval/1_mean1"]
    ]
    assert logged.tolist() == pytest.approx(tests.returns[-1].mean(axis=1))
    assert tests.timesteps == [100, 128]
    log = pd.read_csv(tmp_path / "progress.csv").dropna(subset="eval/1_mean1")
    assert set(log["time/total_timesteps"]) == {100, 128}
    for context, returns in zip(contexts, tests.returns[-1], strict=True):
        env = gym.make(V3, obs_type="grid", **context)
        assert_mean_is(returns, gn.MDP.from_env(env).evaluate(gn.policy_of(model, env)).value)
    model.save(tmp_path / "model")
    loaded = MaskablePPO.load(tmp_path / "model")
    assert_same(gn.policy_of(loaded, env), gn.policy_of(model, env))


def test_the_callback_shows_a_model_what_it_learned_on():
    envs, seen = VecNormalize(NoisyVecEnv(V3, 2)), []
    model = PPO("MlpPolicy", envs, n_steps=32, n_epochs=1, seed=0)
    model.predict = lambda obs: (seen.append(obs), np.zeros(len(obs), int))[::-1]
    model.learn(64, callback=ContextEvalCallback(V3, [{"mean": 1}], n_eval_episodes=1))
    assert_same(seen[0][0], envs.normalize_obs(gym.make(V3).reset()[0]))
    for envs, message in [
        (NoisyVecEnv(V3, 2, obs_type="grid"), "same obs_type"),
        (VecFrameStack(NoisyVecEnv(V3, 2), 2), "behind the wrapper VecFrameStack"),
    ]:
        with pytest.raises(gn.GridnoiseError, match=message):
            A2C("MlpPolicy", envs).learn(10, callback=ContextEvalCallback(V3, [{}]))


@pytest.mark.parametrize(
    ("kind", "settings", "games"),
    [(PPOAgent, {}, 200), (DQNAgent, {"learning_starts": 500, "epsilon_updates": 500}, 200)],
)
def test_a_deep_learner_beats_the_random_policy_on_clean_v2(kind, settings, games):
    env = gym.make(V2, obs_type="grid")
    mdp = gn.MDP.from_env(env)
    policy = gn.policy_of(kind(env, seed=0, **settings).learn(episodes=games), env)
    assert mdp.action_mask[np.arange(mdp.n_states), policy][~mdp.terminal].all()
    halfway = (mdp.evaluate(None).value + mdp.solve().value) / 2
    assert mdp.evaluate(policy).value > halfway


def test_the_dqn_keeps_to_its_schedule_and_to_open_actions():
    def agent():
        return DQNAgent(gym.make(V3), seed=3, learning_starts=50, epsilon_updates=100)

    whole, parts = agent().learn(episodes=12), agent().learn(episodes=5).learn(episodes=7)
    assert whole.model.num_timesteps == parts.model.num_timesteps
    assert weights_of(whole.model).equal(weights_of(parts.model))
    steps, buffer = whole.model.num_timesteps, whole.model.replay_buffer
    updates = steps // 4 - 50 // 4
    assert 0 < updates < 100
    assert whole.model.epsilon == pytest.approx(1 - 0.9 * updates / 100)
    assert buffer.observations["mask"][np.arange(steps), 0, buffer.actions[:steps, 0, 0]].all()


@pytest.mark.usefixtures("shortcuts")
def test_deep_learners_in_a_file_get_exact_returns(tmp_path):
    experiment = build_experiment(
        {
            "agents": 1,
            "rounds": 1,
            "train_games": 20,
            "test_games": 1500,
            "envs": [V2],
            "learners": [{"algorithm": "dqn", "learning_starts": 20}, "ppo"],
            "levels": [{"mean": 0.5}],
            "protocols": [
                "generalization",
                {"name": "seeing", "ranges": {"mean": [0, 1]}, "observe_context": True},
                "optimal",
            ],
            "pictures": False,
        }
    )
    agents = run_experiment(experiment, tmp_path)["agents"]
    assert len(agents) == 6
    assert (agents["final_regret"] >= 0).all()
    # A return lies between -1,000 and 520, which bounds its standard deviation.
    error = 760 / np.sqrt(1500)
    assert (agents["final_return"] - agents["exact_return"]).abs().max() < 4.5 * error


def test_ppo_takes_a_continuous_action():
    env = gym.make("DSFNoisy-v0")
    agent = PPOAgent(env, n_steps=64).learn(episodes=1)
    assert env.action_space.contains(agent.predict(env.reset()[0])[0])
    assert agent.model.num_timesteps == 128


def test_a_library_learner_gets_its_loca_regret():
    schedule = gn.LoCASchedule(
        phase1_steps=40, phase2_steps=40, phase3_steps=40, test_every=20, test_games=1
    )
    made = []

    def make(env):
        made.append(DQN("MlpPolicy", env, buffer_size=200, learning_starts=10, seed=0))
        return made[-1]

    assert 0 <= gn.loca_regret(make, schedule).loca_regret <= 0.04
    assert [model.num_timesteps for model in made] == [120, 40]


def test_a_missing_extra_gives_its_command():
    done = python(
        "-c", "import sys; sys.modules['torch'] = None; import gridnoise_gym.sb3", check=False
    )
    assert 'pip install ".[sb3]"' in done.stderr


def test_the_adapter_takes_and_shows_the_other_fields():
    arguments = {"selector": ContextSet(), "observe_context": ["slip", "branching"]}
    envs = NoisyVecEnv("PacmanNoisy-v3", 2, slip=[0, 1], branching=[None, 3], **arguments)
    assert envs.reset()["context"].tolist() == [[0, 0], [1, 3]]
    assert [info["slipped"] for info in envs.step(np.zeros(2, int))[3]] == [False, True]


def test_a_recurrent_model_is_tested_with_its_memory():
    model = RecurrentPPO("MlpLstmPolicy", NoisyVecEnv(V3, 2), n_steps=8, batch_size=16, seed=0)
    tests = ContextEvalCallback(V3, [{"mean": 0.3}], n_eval_episodes=6, max_episode_steps=40)
    model.learn(16, callback=tests)
    env = gym.make(V3, mean=0.3, max_episode_steps=40)
    for seed, reported in enumerate(tests.returns[-1][0]):
        (obs, _), state, over, total = env.reset(seed=seed), None, False, 0
        while not over:
            action, state = model.predict(obs, state, deterministic=True)
            obs, reward, terminated, truncated, _ = env.step(action)
            total, over = total + reward, terminated or truncated
        assert reported == total
    with pytest.raises(gn.GridnoiseError, match="has a memory"):
        gn.policy_of(model, env)


def test_a_table_is_of_the_observations_that_the_model_learned_on(tmp_path):
    envs, env = VecNormalize(NoisyVecEnv(V3, 4, seed=0)), gym.make(V3)
    model = PPO("MlpPolicy", envs, n_steps=64, seed=0).learn(256)
    obs, _ = env.unwrapped.view_states(range(1296))
    real, raw = (model.predict(x, deterministic=True)[0] for x in (envs.normalize_obs(obs), obs))
    assert (real != raw).any()
    assert_same(gn.policy_of(model, env), real)

    class Normalising:
        def predict(self, observations):
            return model.predict(envs.normalize_obs(observations), deterministic=True)

    assert_same(gn.policy_of(Normalising(), env), real)
    model.save(tmp_path / "model")
    assert_same(gn.policy_of(PPO.load(tmp_path / "model", envs), env), real)
    for without in None, envs.venv:
        with pytest.raises(gn.GridnoiseError, match="learned under VecNormalize"):
            gn.policy_of(PPO.load(tmp_path / "model", without), env)
    with pytest.raises(gn.GridnoiseError, match="Pass the model itself"):
        gn.policy_of(model.policy, env)


class Shifted(gym.Wrapper):
    """Changes observations without being an `ObservationWrapper`, and keeps their space."""

    def reset(self, **arguments):
        obs, info = self.env.reset(**arguments)
        return 1 - obs, info


@pytest.mark.parametrize(
    ("make", "name"),
    [
        (lambda: make_vec_env(V3, wrapper_class=gym.wrappers.NormalizeObservation), "Normalize"),
        (lambda: VecMonitor(VecFrameStack(NoisyVecEnv(V3), 1)), "VecFrameStack"),
        (lambda: make_vec_env(V3, wrapper_class=Shifted), "Shifted"),
        (lambda: SubprocVecEnv([lambda: Shifted(gym.make(V3))], "fork"), "Shifted"),
    ],
)
@pytest.mark.filterwarnings("ignore:The environment is already wrapped", "ignore:.*fork")
def test_a_model_behind_a_wrapper_that_may_change_observations_is_refused(make, name):
    refusal = pytest.raises(gn.GridnoiseError, match=f"behind the wrapper {name}")
    with contextlib.closing(make()) as envs, refusal:
        gn.policy_of(PPO("MlpPolicy", envs), gym.make(V3))


def test_a_saved_model_whose_wrapper_changed_the_space_is_refused(tmp_path):
    PPO("MlpPolicy", gym.wrappers.NormalizeObservation(gym.make(V3))).save(tmp_path / "model")
    with pytest.raises(gn.GridnoiseError, match=r"learned on Box\(-inf"):
        gn.policy_of(PPO.load(tmp_path / "model"), gym.make(V3))


def test_wrappers_that_keep_observations_are_no_obstacle():
    env, vouched = gym.make(V3), Shifted(gym.make(V3))
    vouched.keeps_observations = True
    expected = gn.policy_of(PPO("MlpPolicy", env, seed=0), env)
    for each in vouched, gym.wrappers.ClipReward(gym.make(V3), -1, 1):
        assert_same(gn.policy_of(PPO("MlpPolicy", each, seed=0), env), expected)


def test_our_own_agents_remember_a_wrapper_that_they_learned_behind(tmp_path):
    gn.QLearning(Shifted(gym.make(V3)), seed=0).learn(episodes=1).save(tmp_path / "agent.npz")
    for agent in gn.QLearning.load(tmp_path / "agent.npz"), PPOAgent(Shifted(gym.make(V3))):
        with pytest.raises(gn.GridnoiseError, match="behind the wrapper Shifted"):
            gn.policy_of(agent, gym.make(V3))


def test_ppo_keeps_the_epsilon_of_its_library():
    models = PPOAgent(gym.make(V3)).model, MaskablePPO("MlpPolicy", gym.make(V3))
    assert [each.policy.optimizer.defaults["eps"] for each in models] == [1e-5, 1e-5]


@pytest.mark.parametrize(
    ("kind", "settings"), [(PPOAgent, {"n_steps": 64}), (DQNAgent, {"learning_starts": 8})]
)
def test_a_seed_fixes_the_training_whatever_happens_meanwhile(kind, settings):
    alone = kind(gym.make(V3), seed=0, **settings).learn(episodes=2)
    users = torch.get_rng_state()
    first, second = (kind(gym.make(V3), seed=seed, **settings) for seed in (0, 1))
    second.learn(episodes=1)
    assert weights_of(first.learn(episodes=2).model).equal(weights_of(alone.model))
    assert torch.get_rng_state().equal(users)


def test_weights_that_are_no_longer_finite_are_an_error():
    agent = DQNAgent(gym.make(V3))
    next(agent.model.policy.parameters()).data.fill_(torch.nan)
    with pytest.raises(gn.GridnoiseError, match="Training diverged"):
        agent.learn(episodes=1)


def test_the_adapter_has_the_attributes_of_single_envs():
    arguments = {"render_mode": "rgb_array", "max_episode_steps": 9}
    theirs = make_vec_env(V3, 2, seed=0, env_kwargs=arguments | {"std": 0.5})
    ours = NoisyVecEnv(V3, 2, seed=0, std=[0.1, 0.5], **arguments)
    ours.reset(), theirs.reset()
    assert ours.metadata == theirs.metadata
    for name in "metadata", "observation_space", "action_space", "_max_episode_steps", "context":
        assert ours.get_attr(name, 1) == theirs.get_attr(name, 1)
    for name in "action_masks", "render":
        assert_same(*(envs.get_attr(name)[1]() for envs in (ours, theirs)))
    alone = gym.make(ours.get_attr("spec")[1])
    assert (alone.unwrapped.context.std, alone.spec.max_episode_steps) == (0.5, 9)
    ours.get_attr("set_context")[0](mean=1)
    assert [each.mean for each in ours.get_attr("context")] == [1, 0]


@pytest.mark.parametrize("kind", [DQNAgent, PPOAgent])
def test_an_agents_model_loads_again(kind, tmp_path):
    settings = {"buffer_size": 100, "epsilon_updates": 7} if kind is DQNAgent else {"n_steps": 64}
    model = kind(gym.make(V3), **settings).learn(episodes=1).model
    model.save(tmp_path / "model")
    loaded = type(model).load(tmp_path / "model", model.get_env())
    assert weights_of(loaded).equal(weights_of(model))
    assert vars(loaded).get("_epsilon_updates") == settings.get("epsilon_updates")
    assert loaded.learn(8, reset_num_timesteps=False).num_timesteps > model.num_timesteps


def test_the_oracles_keys_reach_each_envs_info():
    game = {"slip": 0.2, "max_episode_steps": 4}
    native = gym.make_vec("PacmanNoisy-v3", 2, autoreset_mode="SameStep", **game)
    ours = NoisyVecEnv(gn.VectorOracle(native, masked=False), seed=0)
    theirs = DummyVecEnv([lambda: gn.Oracle(gym.make("PacmanNoisy-v3", **game), masked=False)] * 2)
    theirs.seed(0)
    ours.reset(), theirs.reset()
    for actions in np.random.default_rng(0).integers(4, size=(20, 2)):
        infos = zip(ours.step(actions)[3], theirs.step(actions)[3], strict=True)
        for one, other in infos:
            for key in ("optimal_q", "optimal_value", "gap"):
                assert one[key] == pytest.approx(other[key])
        for one, other in zip(ours.reset_infos, theirs.reset_infos, strict=True):
            assert one["optimal_q"] == pytest.approx(other["optimal_q"])
            assert one["gap"] == 0
    with pytest.raises(gn.GridnoiseError, match="inside the oracle"):
        NoisyVecEnv(gn.VectorOracle(native), selector=gn.ContextSet())
