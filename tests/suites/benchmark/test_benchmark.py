"""The benchmark: its cells, its budgets, its scores and their aggregates."""

import copy
import hashlib
import itertools
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, SIGMAS, assert_mean_is, first_games, gridnoise, run_built_in
from helpers.own_agents import AnyLegal, Northerly
from scipy import stats

import gridnoise_gym as gn
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.experiments import load_experiment
from gridnoise_gym.experiments.conditions import read_learner
from gridnoise_gym.learners.base import Group
from gridnoise_gym.learners.budget import Budget, BudgetSpent, Checkpoints
from gridnoise_gym.learners.counted_envs import training_env
from gridnoise_gym.report import resampling
from gridnoise_gym.scoring.agent_policies import agent_policy
from gridnoise_gym.scoring.scores import score
from gridnoise_gym.suites.benchmark import running
from gridnoise_gym.suites.benchmark.cells import TRACKS, VERSIONS

MAZES, STOP = "PacmanNoisy-Mazes-v0", np.zeros(1, bool)
BASELINES = ROOT / "src/gridnoise_gym/suites/benchmark/baselines-1.csv"
V1 = VERSIONS[1]
FIRST_CELLS = [next(cell for cell in V1.cells if cell.track == track) for track in TRACKS]


def run_one(cell, algorithm):
    entrant = running.Entrant(algorithm or "optimal", algorithm and read_learner(algorithm))
    group = Group(range(1), 0, STOP)
    return running.run_cells(V1, [cell], entrant, group)[0] | {"seeds": group.seeds}


def on_a_budget(cell, look, env=None):
    """A cell's budget, and an env that spends it."""
    budget = Budget(Checkpoints(V1.checkpoints(cell), "steps"), look, STOP)
    schedule = gn.ContextSchedule(cell.stages, "steps")
    return budget, training_env(
        Problem.of(env or gym.make("PacmanNoisy-v3"), "A test"), schedule, (), budget
    )


def test_version_1_is_frozen():
    cells = [(*cell[:6], V1.checkpoints(cell)) for cell in V1.cells]
    assert {(cell.boards, len(cell.tested)) for cell in V1.cells} == {(None, 0)}
    assert (V1.is_detailed, V1.dqn_sees) == (False, "grid")
    frozen = cells, V1.noise_seed, V1.training_boards, V1.test_boards
    assert V1.episodes == 2000
    assert hashlib.sha256(repr(frozen).encode()).hexdigest()[:16] == "2454167c9715e202"


@pytest.mark.parametrize("cell", FIRST_CELLS, ids=TRACKS)
def test_random_play_scores_0_and_optimal_play_1(cell):
    found = run_one(cell, "helpers.own_agents:AnyLegal")
    # A return lies within a span of about 1,100, so its deviation is at most half of that.
    error = 550 / np.sqrt(V1.episodes) / np.ptp(found["bounds"])
    assert np.abs(found["scores"]).max() < SIGMAS * error
    assert not found["exact"].any()
    assert run_one(cell, None)["scores"] == pytest.approx(1)


def test_no_agent_gets_more_steps_than_its_budget():
    cell, looks = FIRST_CELLS[2]._replace(steps=100, clean_steps=50), []
    budget, env = on_a_budget(cell, lambda k, agent: looks.append(agent.steps))
    env.reset(seed=0)
    budget.spend(lambda: AnyLegal(env, 0))
    assert (looks, budget.agent.steps) == ([60, 70, 80, 90, 100], 100)
    with pytest.raises(BudgetSpent):
        env.unwrapped.step(0)


def test_an_agent_cannot_swallow_an_error_in_its_scoring():
    budget, env = on_a_budget(FIRST_CELLS[0]._replace(steps=10), lambda k, agent: 1 / 0)
    env.reset(seed=0)
    with pytest.raises(ZeroDivisionError):
        budget.spend(lambda: AnyLegal(env, 0))


@pytest.mark.parametrize(
    ("name", "words"), [("Peeking", "predict must not"), ("Eager", "__init__")]
)
def test_steps_outside_learn_are_refused(name, words):
    with pytest.raises(gn.GridnoiseError, match=words):
        run_one(FIRST_CELLS[1]._replace(steps=10), f"helpers.own_agents:{name}")


def test_a_subclass_is_scored_by_its_own_predict():
    class Changed(gn.QLearning):
        predict = Northerly.predict

    env = gym.make(MAZES)
    ours, theirs = (gn.score_on_boards(agent, env, [0]) for agent in (Changed(env), Northerly()))
    assert ours["score"].item() == theirs["score"].item() != 0


def test_an_object_meets_the_steps_and_the_noise_that_a_population_does():
    cell = FIRST_CELLS[2]._replace(steps=3000, clean_steps=1500)
    population, world, looks = run_one(cell, "q_learning"), running.env_of(V1, cell), []
    problems = running.problems_of(V1, cell, None)
    budget, env = on_a_budget(
        cell,
        lambda k, agent: looks.append(score(agent_policy(agent), problems).returns[0]),
        world.problem.env(),
    )
    agent = budget.agent = gn.QLearning(env, seed=int(population["seeds"][0]))
    with pytest.raises(BudgetSpent):
        agent.learn(10**9)
    assert looks == pytest.approx(population["returns"][0])
    assert len(set(looks)) > 1


@pytest.mark.parametrize("obs_type", ["grid", "vector"])
def test_the_exact_return_on_unseen_boards_is_the_sampled_one(obs_type):
    class Hashing(Northerly):
        """Its action depends on all of the observation."""

        def predict(self, observations, action_masks):
            flat = observations.reshape(len(observations), -1).astype(float)
            tastes = np.sin(flat @ np.random.default_rng(0).normal(size=(flat.shape[1], 4)))
            return ((2 + tastes) * action_masks).argmax(axis=1)

    arguments = {"obs_type": obs_type, "mean": 0.2, "std": 0.3, "slip": 0.1, "branching": 3}
    agent, env = Hashing(), gym.make(MAZES, boards=range(200), **arguments)
    table = gn.score_on_boards(agent, env, [200, 201])
    assert table["exact"].all()
    for board, row in table.iterrows():
        envs = gym.make_vec(MAZES, 4000, boards=[board], **arguments)
        returns, _ = first_games(envs, lambda obs, info, _: agent.predict(obs, info["action_mask"]))
        assert_mean_is(returns, row["return"])
        assert row["score"] == pytest.approx(1 - row["regret"] / (row["optimal"] - row["random"]))


def test_the_aggregates_equal_a_plain_reference():
    rng = np.random.default_rng(0)
    first, second = (
        rng.normal(np.arange(3) + shift, 1, (n, 3)).round(1) for shift, n in ((0, 9), (0.5, 6))
    )

    def resample(scores):
        return np.take_along_axis(scores, rng.integers(len(scores), size=scores.shape), 0)

    def improvement(x, y):
        return (np.sign(x[:, None] - y[None]) + 1).mean() / 2

    def profile(scores, counts):
        return resampling.performance_profile(scores, counts, np.array([1.0]))

    for statistic, scores, plain in (
        (resampling.interquartile_mean, [first], lambda x, y: stats.trim_mean(x, 0.25, axis=None)),
        (resampling.probability_of_improvement, [first, second], improvement),
        (profile, [first], lambda x, y: (x > 1).mean()),
    ):
        ours = resampling.stratified(statistic, *scores)
        assert ours.value == pytest.approx(plain(first, second))
        samples = np.array([plain(resample(first), resample(second)) for _ in range(2000)])
        error = SIGMAS * np.sqrt(2 * 0.025 * 0.975 / 2000)
        for end, share in ((ours.ci_low, 0.025), (ours.ci_high, 0.975)):
            assert (
                (samples < end - 1e-9).mean() - error
                <= share
                <= (samples <= end + 1e-9).mean() + error
            )


def test_a_run_gives_its_summary_its_matrix_and_a_report_beside_others(tmp_path, monkeypatch):
    cells = tuple(
        cell._replace(steps=500, clean_steps=cell.clean_steps and 250) for cell in FIRST_CELLS
    )
    monkeypatch.setitem(VERSIONS, 1, V1._replace(cells=cells, test_boards=range(200, 203)))
    monkeypatch.setattr(
        "gridnoise_gym.suites.benchmark.experiment.Benchmark.needs_process", lambda *_: False
    )
    own = {"algorithm": "helpers.own_agents:Northerly", "name": "north"}
    tables = run_built_in(
        "benchmark", tmp_path, agents=2, learners=["optimal", "random", "sarsa", own]
    )
    summary = pd.read_csv(tmp_path / "summary.csv").set_index(["agent", "track"])
    assert list(summary.loc["sarsa"].index) == [*TRACKS, "overall"]
    assert set(summary["metric"]) == {"score"}
    assert (summary.loc["random", "value"] == 0).all()
    assert (summary.loc["optimal", "value"] == 1).all()
    matrix = gn.benchmark_scores(tmp_path)["sarsa"]
    assert matrix.shape == (2, 4)
    assert summary.loc[("sarsa", "overall"), "value"] == pytest.approx(
        stats.trim_mean(matrix, 0.25, None)
    )
    experiment = gn.experiments.load_results(tmp_path)[0]
    both = experiment.beside(tables, [tmp_path])["improvement"].query("agent == 'sarsa'")
    assert (both.loc[both["other"] == f"sarsa ({tmp_path.name})", "value"] == 0.5).tolist() == [
        True
    ] * 5


@pytest.mark.usefixtures("shortcuts")
def test_the_command_runs_a_track_and_shows_the_baselines(tmp_path):
    changes = "--set", 'learners=["q_learning"]', "--set", 'tracks=["robustness"]'
    gridnoise("run", "benchmark", "--agents", 2, *changes, "--out", tmp_path)
    ours = pd.read_csv(tmp_path / "summary.csv")
    assert ours["track"].tolist() == ["robustness"]  # no overall score without all tracks
    assert 0.05 < ours["value"].item() < 0.9
    assert "q_learning (baselines)" in gridnoise("report", tmp_path, "--beside", "baselines").stdout
    both = pd.read_csv(tmp_path / "agents.csv").merge(
        pd.read_csv(BASELINES), on=["agent", "track", "cell", "agent_seed"]
    )
    assert len(both) == 6
    assert both["score_x"].tolist() == pytest.approx(both["score_y"].tolist())


def test_the_manual_gives_the_scores_of_the_stored_baselines():
    benchmark = load_experiment("benchmark")
    table = benchmark.headline(benchmark.across_cases({"agents": pd.read_csv(BASELINES)}))
    rows = {f"| `{name}` | {' | '.join(map(str, rest))} |" for name, *rest in table.to_numpy()}
    assert len(rows) == 8
    assert rows <= set((ROOT / "docs/benchmark.md").read_text().splitlines())


def test_a_borrowed_predict_is_exact_and_a_late_change_of_mind_is_not():
    cell = FIRST_CELLS[0]
    world = running.env_of(V1, cell)
    problems = running.problems_of(V1, cell, None)
    agent = gn.QLearning(world.problem.env(), seed=0).learn(episodes=20)
    own, borrowed = agent_policy(agent), agent_policy(SimpleNamespace(predict=agent.predict))
    assert score(borrowed, problems).returns == score(own, problems).returns
    calls = itertools.count()
    fickle = SimpleNamespace(predict=lambda obs: np.full(len(obs), int(next(calls) == 7)))
    assert not score(agent_policy(fickle), problems).is_exact


def test_a_mistyped_obs_type_is_refused(monkeypatch):
    monkeypatch.setattr(Northerly, "obs_type", "Grid", raising=False)
    with pytest.raises(gn.GridnoiseError, match="Did you mean 'grid'"):
        load_experiment("benchmark", learners=["helpers.own_agents:Northerly"])


@pytest.mark.parametrize(
    "way",
    [
        lambda env: env.unwrapped.set_context(slip=0.2),
        lambda env: env.reset(options={"context": {"slip": 0.2}}),
        lambda env: copy.deepcopy(env).get_wrapper_attr("set_context")(slip=0.2),
        lambda env: gn.SelectContext(env, gn.ContextSet([{"slip": 0.2}])),
        lambda env: gn.Population(env, 1).train({"slip": 0.2}),
    ],
    ids=["set_context", "reset", "copy", "selector", "population"],
)
def test_a_class_cannot_choose_its_noise(way):
    _, env = on_a_budget(FIRST_CELLS[1], print)
    with pytest.raises(gn.GridnoiseError, match="refused in the benchmark"):
        way(env)
    assert env.unwrapped.context == gn.Noise()


def test_a_class_cannot_ask_the_oracle():
    _, env = on_a_budget(FIRST_CELLS[1], print)
    for wrap in (lambda: gn.Oracle(env), lambda: gn.VectorOracle(gym.make_vec(env.spec, 2))):
        with pytest.raises(gn.GridnoiseError, match="Oracle is refused in the benchmark"):
            wrap()
