"""The learner that the solver teaches."""

import gymnasium as gym
import pandas as pd
import pytest
import torch

import gridnoise_gym as gn
from gridnoise_gym.experiments import load_experiment
from gridnoise_gym.experiments.loading import build_experiment
from gridnoise_gym.sb3 import ImitationAgent, VectorPPOAgent
from gridnoise_gym.suites.benchmark.findings import findings

V3 = "PacmanNoisy-v3"


def envs(env_id=V3, n_envs=16, **arguments):
    return gym.make_vec(env_id, n_envs, autoreset_mode="SameStep", **arguments)


def weights_of(agent):
    return torch.nn.utils.parameters_to_vector(agent.model.policy.parameters()).detach()


def test_it_comes_near_the_optimum():
    agent, env = ImitationAgent(envs(V3, 128, slip=0.1)), gym.make(V3, slip=0.1)
    mdp = gn.MDP.from_env(env)
    random, optimal = mdp.evaluate(None).value, mdp.solve().value

    def score():
        return (mdp.evaluate(gn.policy_of(agent, env)).value - random) / (optimal - random)

    assert score() < 0.1
    agent.learn(100_000)
    assert score() > 0.8


def test_it_has_the_network_of_vector_ppo():
    assert weights_of(ImitationAgent(envs())).equal(weights_of(VectorPPOAgent(envs())))


def test_it_trains_in_parts_and_goes_on_after_loading(tmp_path):
    whole, parts = (ImitationAgent(envs(), seed=3) for _ in range(2))
    assert weights_of(whole.learn(1000)).equal(weights_of(parts.learn(100).learn(900)))
    whole.save(tmp_path / "agent.npz")
    loaded = ImitationAgent.load(tmp_path / "agent.npz", envs())
    assert weights_of(loaded).equal(weights_of(whole))
    assert loaded.learn(256).num_timesteps == 1024 + 256
    with pytest.raises(gn.GridnoiseError, match=r"Use ImitationAgent\.load"):
        VectorPPOAgent.load(tmp_path / "agent.npz")


def test_a_game_that_cannot_be_solved_is_refused_before_training():
    large = "PacmanNoisy-SmallClassic-v0"
    with pytest.raises(gn.TooLargeError):
        ImitationAgent(envs(large))
    with pytest.raises(gn.TooLargeError):
        load_experiment(
            "indoor-training", envs=[large], learners=["imitation"], protocols=["generalization"]
        )


@pytest.mark.parametrize("algorithm", ["imitation", "gridnoise_gym.sb3:ImitationAgent"])
def test_its_name_says_that_it_reads_the_solver(algorithm):
    learners = [{"algorithm": algorithm, "name": "mine"}]
    experiment = build_experiment({"kind": "benchmark", "learners": learners})
    for each in experiment, build_experiment(experiment.settings):
        assert [entrant.name for entrant in each.entrants] == ["mine (reads the solver)"]


@pytest.mark.usefixtures("shortcuts")
def test_its_review_says_so_too(tmp_path):
    page = gn.review(ImitationAgent(envs()), gym.make(V3)).write(tmp_path)
    assert "ImitationAgent (reads the solver)" in page.read_text()


def test_the_benchmark_does_not_rank_it():
    rows = pd.DataFrame({"agent": ["mine (reads the solver)", "ppo"], "value": [0.9, 0.5], "n": 10})
    rows = rows.assign(
        track=pd.Categorical(["boards"] * 2), ci_low=rows["value"], ci_high=rows["value"]
    )
    assert findings(rows, []) == [
        "On the track boards, ppo scores 0.50. mine (reads the solver) is not ranked, and scores "
        "0.90."
    ]
