"""Files that earlier releases wrote still open, whole. Never write these samples again."""

import pickle
import shutil

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.envs.registration import EnvSpec
from helpers import ROOT

import gridnoise_gym as gn
from gridnoise_gym.experiments import load_results
from gridnoise_gym.report import write_report

SAMPLES = ROOT / "tests" / "samples"


@pytest.mark.parametrize("sample", sorted(SAMPLES.glob("results-v*/*")), ids=lambda path: path.name)
@pytest.mark.usefixtures("shortcuts")
def test_a_result_folder_gives_its_tables_again(sample, tmp_path):
    experiment, tables = load_results(sample)
    assert (sample / "summary.csv").exists()
    for path in sample.glob("*.csv"):
        stored = pd.read_csv(path, keep_default_na=False, na_values=[""])
        again = tables[path.stem][list(stored)].reset_index(drop=True)
        pd.testing.assert_frame_equal(again, stored, check_dtype=False)
    if experiment.kind == "train-test":
        folder = shutil.copytree(sample, tmp_path / "copy")
        assert "data:image/gif" in write_report(experiment, tables, folder).read_text()


def test_a_saved_agent_has_its_values_and_learns_on():
    def env():
        return gym.make("PacmanNoisy-v3", std=0.1)

    stored = gn.Sarsa.load(SAMPLES / "agent-v1.npz", env())
    same = gn.Sarsa(env(), exploration="epsilon_greedy", seed=5).learn(episodes=30)
    assert (stored.settings, stored.episode_returns) == (same.settings, same.episode_returns)
    observations, _ = env().unwrapped.view_states(range(1296))
    np.testing.assert_equal(
        *([each.q_values(obs) for obs in observations] for each in (stored, same))
    )
    same.set_env(env())
    assert stored.learn(episodes=5).episode_returns == same.learn(episodes=5).episode_returns


def test_saved_dqns_have_their_values():
    from gridnoise_gym.deep import BatchedDQN

    env = gym.make("PacmanNoisy-v3")
    dqns, obs = BatchedDQN.load(SAMPLES / "dqns-v1.npz", env), env.reset()[0]
    values = [dqns.agent(1, after).q_values(obs)[0] for after in (50, 200)]
    assert values == pytest.approx([-43.8218, -40.7], abs=1e-3)


def test_saved_ppo_agents_act_as_they_did_and_learn_on():
    from gridnoise_gym.sb3 import RecurrentPPOAgent, VectorPPOAgent

    view = {"obs_type": "egocentric", "view_radius": 1}
    envs = gym.make_vec("PacmanNoisy-v3", 8, autoreset_mode="SameStep", **view)
    obs, info = gym.make("PacmanNoisy-v3", **view).reset()
    plain = VectorPPOAgent.load(SAMPLES / "vector-ppo-v1.npz", envs)
    chances = plain.action_probabilities(obs, info["action_mask"])
    assert chances == pytest.approx([0, 0, 0.44298, 0.55702], abs=1e-4)
    assert plain.learn(128).num_timesteps == 2048 + 128
    recurrent = RecurrentPPOAgent.load(SAMPLES / "recurrent-ppo-v1.npz")
    hidden = recurrent.predict(obs, action_masks=info["action_mask"])[1][0].ravel()
    assert hidden == pytest.approx([-0.16257, 0.21544, -0.15121, 0.07922], abs=1e-4)


@pytest.mark.parametrize(
    ("name", "sample", "drawn"),
    [
        ("VectorPPOAgent", "vector-ppo-v2.npz", "310033333330303033130033333333330331333232323303"),
        (
            "RecurrentPPOAgent",
            "recurrent-ppo-v2.npz",
            "300033332330303032010033313333310320233131311303",
        ),
        ("ImitationAgent", "imitation-v1.npz", "300033333330303033030033303333330330333333331303"),
    ],
)
def test_saved_agents_with_standardised_inputs_act_as_they_did(name, sample, drawn):
    from gridnoise_gym import sb3

    view = {"obs_type": "egocentric", "view_radius": 1}
    obs, masks = gym.make("PacmanNoisy-v3", **view).unwrapped.view_states(range(0, 1296, 27))
    agent = getattr(sb3, name).load(SAMPLES / sample)
    actions = agent.predict(obs, action_masks=np.ones_like(masks))[0]
    assert "".join(map(str, actions)) == drawn


def earned(env):
    """The rewards of 40 steps, which the release that wrote the samples earned too."""
    total = 0.0
    for step in range(40):
        _, reward, terminated, truncated, _ = env.step(step % 2)
        total += reward
        if terminated or truncated:
            env.reset()
    return total


def test_a_pickled_state_goes_on_as_it_did():
    env = gym.make("PacmanNoisy-Mazes-v0", slip=0.2)
    env.reset()
    env.unwrapped.set_state(pickle.loads((SAMPLES / "envs-v1/state.pickle").read_bytes()))
    assert earned(env) == 480


@pytest.mark.parametrize(("name", "total"), [("selector", -530), ("arrays", 220)])
def test_a_stored_spec_gives_the_same_game(name, total):
    stem = SAMPLES / "envs-v1" / name
    for spec in (
        EnvSpec.from_json(stem.with_suffix(".json").read_text()),
        pickle.loads(stem.with_suffix(".pickle").read_bytes()),
    ):
        env = gym.make(spec)
        env.reset(seed=0)
        assert earned(env) == total
        assert gym.make_vec(spec, 2, "sync").reset()[0].shape[0] == 2
