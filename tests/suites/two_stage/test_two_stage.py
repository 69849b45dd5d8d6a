"""The two-stage tasks, their learners and their experiments."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
from helpers import SIGMAS, assert_mean_is, digest_of_play, rollout, run_built_in, weight_rows

from gridnoise_gym import GridnoiseError, Hybrid, ModelBased, ModelFree, simulate_two_stage
from gridnoise_gym.suites.two_stage.agents import run_trials
from gridnoise_gym.suites.two_stage.fitting import Choices, log_likelihoods
from gridnoise_gym.tasks.two_stage import MEANS

DAW, LOCA = "TwoStageNoisy-v0", "TwoStageLoCANoisy-v0"


def one_run(env_id, **arguments):
    env = gym.make(env_id, obs_type="index", **arguments)
    steps = [env.reset(seed=0)]
    while len(steps[-1]) == 2 or not steps[-1][2]:
        steps.append(env.step(0))
    return steps


def test_a_run_of_trials():
    _, *steps = one_run(DAW)
    assert [step[4]["trial_end"] for step in steps] == [False, True] * 201
    assert [step[4]["trial"] for step in steps[1::2]] == list(range(1, 202))
    assert all(step[4]["common"] == (step[0] == 1) and step[1] == 0 for step in steps[::2])
    assert {step[1] for step in steps[1::2]} == {0, 1}


def test_the_three_phases():
    start, *steps = one_run(LOCA, visits=(2, 3, 1), p_common=1, reward_std=0)
    assert [start[0], *(step[0] for step in steps)] == [0, 1, 0, 1, 1, 1, 1, 0, 1, 0]
    assert [step[1] for step in steps] == [0, 4, 0, 4, 1, 1, 1, 0, 1]
    assert [step[4]["phase"] for step in steps] == [1, 1, 1, 2, 2, 2, 3, 3, 3]


@pytest.mark.parametrize(("phase", "length", "reward"), [(1, 100, 4), (2, 50, 1), (3, 100, 1)])
def test_one_phase_alone(phase, length, reward):
    steps = one_run(LOCA, phase=phase, p_common=1, reward_std=0)
    assert ({step[-1]["phase"] for step in steps}, len(steps) - 1, steps[-1][1]) == (
        {phase},
        length,
        reward,
    )


@pytest.mark.parametrize(
    "noise", [{}, {"std": 1, "noise_seed": 3}, {"mean": 2, "distribution": "poisson"}]
)
def test_noise_acts_on_the_first_stage_alone(noise):
    envs = gym.make_vec(LOCA, 50_000, obs_type="index", p_common=0.8, **noise)
    envs.reset(seed=0)
    w, ones = weight_rows(envs.context[0], [0], 1, 2)[0], np.ones(50_000, int)
    stages = envs.step(ones)[0]
    assert_mean_is(stages == 2, (2 * 0.8 + w[1]) / (2 + w.sum()))
    _, rewards, _, _, info = envs.step(ones)
    assert not info["jumped"].any()
    assert_mean_is(rewards[stages == 2], 2)
    assert_mean_is((rewards[stages == 2] - 2) ** 2, 1)


def test_reward_probabilities_drift_and_reflect():
    envs = gym.make_vec(DAW, 5000, reward_probabilities=[0.5, 0.5, 0.5, 0.75])
    envs.reset(seed=0)
    rollout(envs, 2)
    means = envs.state_records[:, MEANS:].view(float)
    assert_mean_is((means[:, :3].ravel() - 0.5) ** 2, 0.025**2)
    assert_mean_is(0.75 - means[:, 3], 0.025 * np.sqrt(2 / np.pi))
    rollout(envs, 390)
    assert 0.25 <= means.min() < means.max() <= 0.75


@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [
        (DAW, {"p_common": 1.1}),
        (DAW, {"trials": 0}),
        (DAW, {"reward_bounds": (0.7, 0.3)}),
        (DAW, {"reward_probabilities": [0.5] * 3}),
        (DAW, {"reward_probabilities": [0.1] * 4}),
        (LOCA, {"visits": (50, 50)}),
        (LOCA, {"reward_means": (np.nan, 1)}),
        (LOCA, {"phase": 4}),
        (LOCA, {"obs_type": "grid"}),
    ],
)
def test_bad_arguments(env_id, arguments):
    with pytest.raises(GridnoiseError, match=next(iter(arguments))):
        gym.make(env_id, **arguments)


@pytest.mark.parametrize(("env_id", "digest"), [(DAW, "90d68e834921"), (LOCA, "e423d0787c0d")])
def test_pinned_trajectories(env_id, digest):
    assert digest_of_play(env_id, std=0.5) == digest


@pytest.mark.parametrize(
    ("learner", "rewards", "shares"),
    [
        (ModelFree(), (3.193, 1.402, 1.600), (0.742, 0.254, 0.756)),
        (ModelBased(), (3.356, 1.633, 1.648), (0.946, 0.829, 0.868)),
    ],
)
def test_known_answers(learner, rewards, shares):
    trials = run_trials(gym.make(LOCA), learner, np.arange(40_000))[:, [49, 100, 149]]
    for visit, reward, share in zip(trials.T, rewards, shares, strict=True):
        assert_mean_is(visit["reward"], reward, its_error=0.003)
        assert_mean_is(visit["choice1"] == visit["better"], share, its_error=0.001)


@pytest.mark.parametrize(("p_common", "shares"), [(0.6, (0.362, 0.832)), (0.8, (0.185, 0.827))])
def test_known_answers_of_other_splits(p_common, shares):
    for learner, share in zip((ModelFree(), ModelBased()), shares, strict=True):
        visit = run_trials(gym.make(LOCA, p_common=p_common), learner, np.arange(40_000))[:, 100]
        assert_mean_is(visit["choice1"] == 1, share, its_error=0.001)


def test_a_learned_model_starts_behind_the_true_one_and_catches_up():
    true, learned = (
        run_trials(gym.make(LOCA), ModelBased(model=model), np.arange(20_000))["choice1"] == 0
        for model in ("true", "learned")
    )
    assert true[:, 5].mean() - learned[:, 5].mean() > SIGMAS * np.sqrt(0.5 / 20_000)
    assert learned[:, 49].mean() > 0.9


def test_the_likelihood_is_the_formula():
    b1, b2, a1, a2, lam, p, w = parameters = np.array([4, 3, 0.5, 0.4, 0.6, 0.2, 0.3])
    trials = run_trials(gym.make(DAW), Hybrid(), np.arange(1))[0]
    model, q1, q2 = np.array([[0.7, 0.3], [0.3, 0.7]]), np.zeros(2), np.zeros((2, 2))
    likelihood, last = 0, None
    for c1, s, c2, r in trials[["choice1", "state", "choice2", "reward"]]:
        first = np.exp(
            b1 * (w * model @ q2.max(axis=1) + (1 - w) * q1 + p * (np.arange(2) == last))
        )
        second = np.exp(b2 * q2[s])
        likelihood += np.log(first[c1] / first.sum() * second[c2] / second.sum())
        d1, d2, last = q2[s, c2] - q1[c1], r - q2[s, c2], c1
        q1[c1] += a1 * (d1 + lam * d2)
        q2[s, c2] += a2 * d2
    choices = Choices(trials, np.array([0, len(trials)]), 0.7)
    assert log_likelihoods(choices, np.append(parameters, [0, 0, 0])[None]) == pytest.approx(
        [likelihood]
    )


def test_simulated_trials_replay_in_the_env():
    env = gym.make(DAW, std=0.5, obs_type="index")
    env.reset(seed=5)
    for trial in run_trials(env, Hybrid(), np.array([5]), own_noise=False)[0]:
        assert env.step(trial["choice1"])[0] == 1 + trial["state"]
        assert env.step(trial["choice2"])[1] == trial["reward"]


@pytest.mark.parametrize(
    "call",
    [
        lambda: Hybrid(w=2),
        lambda: ModelBased(model="lerned"),
        lambda: ModelFree(epsilon=np.nan),
        lambda: simulate_two_stage(gym.make(DAW), "hybrid"),
        lambda: simulate_two_stage(gym.make("LoCANoisy-v0"), Hybrid()),
    ],
)
def test_bad_learners(call):
    with pytest.raises(GridnoiseError):
        call()


def test_the_experiment(tmp_path):
    summary = run_built_in("two-stage-loca", tmp_path, agents=2000)["summary"]
    assert list(summary)[:4] == ["agent", "phase", "visit", "metric"]
    rows = summary.set_index(["metric", "agent", "phase", "visit"]).sort_index()
    cells = list(itertools.product(["model_based", "model_free"], [1, 2, 3], range(1, 51)))
    assert list(rows.loc["reward"].index) == cells
    assert list(rows.loc["p_better"].index) == [cell for cell in cells if cell[1] != 2]
    assert abs(rows.loc[("p_better", "model_free", 3, 1), "value"] - 0.254) < SIGMAS * np.sqrt(
        0.19 / 2000
    )


def test_the_papers_claim_needs_trials_that_end(tmp_path):
    gap = run_built_in("two-stage-loca-sensitivity", tmp_path, agents=3000)["gap"]
    cells = gap.query("sweep == 'factorial' and metric == 'p_better'")
    assert (cells["value"] < 0).groupby(cells["bootstrap"]).sum().to_dict() == {True: 21, False: 0}


def test_the_signatures_of_the_stay_probabilities(tmp_path):
    agents = run_built_in("stay-probability", tmp_path, agents=400)["agents"]
    effects = {}
    for name, rows in agents.groupby("agent"):
        cells = rows["p_stay"].to_numpy().reshape(4, -1).T
        effects[name] = cells @ [1, 1, -1, -1], cells @ [1, -1, -1, 1]
    assert_mean_is(effects["model_based"][0], 0)
    for larger, smaller, which in [
        ("model_free", "hybrid", 0),
        ("hybrid", "model_based", 0),
        ("model_based", "hybrid", 1),
        ("hybrid", "model_free", 1),
    ]:
        lead = effects[larger][which] - effects[smaller][which]
        assert lead.mean() > SIGMAS * lead.std() / np.sqrt(len(lead))


def test_a_sweep_of_slips(tmp_path):
    sweeps = [{"name": "slips", "slip": [0, 1]}, {"name": "plain"}]
    tables = run_built_in("two-stage-loca-sensitivity", tmp_path, agents=50, sweeps=sweeps)
    rows = tables["summary"].query("metric == 'reward' and agent == 'model_based'")
    assert rows["noise_slip"].tolist() == [0, 1, 0]
    none, always, plain = rows["value"]
    assert none == plain != always
