"""The experiments `noise-kinds` and `indoor-training-why`."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import assert_mean_is, mdp_of, run_built_in

import gridnoise_gym as gn
from gridnoise_gym.experiments import load_experiment
from gridnoise_gym.learners.tabular_settings import TabularSettings
from gridnoise_gym.suites.train_test.why import stopped_trying

V3 = "PacmanNoisy-v3"


def test_kinds_are_trained_at_one_distance_and_differ_in_what_they_ask(tmp_path):
    tables = run_built_in("noise-kinds", tmp_path, envs=[V3], exact_agents=8, budgets=[1000])
    matched = tables["transfer"].query("matched").groupby("kind")
    assert_mean_is(matched.get_group("density")["total_variation"], 0.1)
    assert matched["total_variation"].mean().drop("density").tolist() == pytest.approx(
        [0.1] * 5, abs=0.002
    )
    assert matched.size().to_dict() == {
        **{"mean": 1, "slip": 1},
        **dict.fromkeys(["std", "density", "branching 1", "branching 4"], 8),
    }
    row = matched.get_group("branching 1").iloc[-1]
    noisy = mdp_of(mean=row["level"], branching=1, noise_seed=row["agent_seed"])
    assert row["share_lost"] == pytest.approx(gn.transfer_regret(gn.Noise(), noisy).share)
    verdicts = tables["gap"].set_index("kind")["clean_training_holm"]
    assert verdicts[["mean", "slip", "branching 1"]].tolist() == ["wins", "loses", "loses"]


def test_regret_splits_into_transfer_and_learning(tmp_path):
    changes = {"envs": [{"id": V3, "slip": 0.2}], "learners": [{}], "budgets": [300]}
    rows = run_built_in("indoor-training-why", tmp_path, agents=2, **changes)["agents"]
    assert rows["transfer_regret"].tolist() == pytest.approx([162.882] * 2 + [0] * 2, abs=1e-3)
    total = rows["exact_return"] + rows["transfer_regret"] + rows["learning_error"]
    assert total.tolist() == pytest.approx([449.103] * 4, abs=1e-3)
    population, mdp = gn.Population(gym.make(V3), 2), mdp_of(slip=0.2)
    plan = {"rounds": 1, "train_games": 300, "keep_q": True}
    q = np.concatenate([population.train({"slip": p}, **plan).q for p in (0, 0.2)])
    exact = [mdp.evaluate(gn.greedy_policy(each)).value for each in q]
    assert rows["exact_return"].tolist() == pytest.approx(exact)


def test_the_causes_of_no_longer_trying():
    # Action 0 is optimal everywhere: burnt, outbid, untried, still taken, and never visited.
    q = np.array([[-25.0, 3], [2, 40], [0, 40], [2, 4], [0, 40]])
    tried = np.array([[1, 1], [1, 1], [0, 1], [1, 1], [0, 0]], bool)
    optimal = np.array([[True, False]] * 5)
    found = stopped_trying(TabularSettings.from_arguments({}), q, tried, optimal, 0.001, -10)
    np.testing.assert_array_equal(found, np.eye(3, 5))
    explorer = TabularSettings.from_arguments({"exploration": "epsilon_greedy"})
    assert not stopped_trying(explorer, q, tried, optimal, 0.001, -10).any()


@pytest.mark.parametrize(
    ("name", "changes", "message"),
    [
        ("noise-kinds", {"kinds": [{"vary": "slip", "values": [2]}]}, "slip must"),
        ("noise-kinds", {"kinds": [{"vary": "slip", "slip": 0.1}]}, "what varies"),
        ("noise-kinds", {"envs": [{"id": V3, "slip": 0.1}]}, "levels set"),
        ("noise-kinds", {"envs": ["DSFNoisy-v0"]}, "This experiment"),
        ("indoor-training-why", {"learners": ["dqn"]}, "q_learning"),
        ("indoor-training-why", {"budgets": [0]}, "budgets"),
    ],
)
def test_bad_files(name, changes, message):
    with pytest.raises(gn.GridnoiseError, match=message):
        load_experiment(name, **changes)
