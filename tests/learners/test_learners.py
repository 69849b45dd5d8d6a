"""The reference learners, and users' own."""

import copy
import json
from typing import NamedTuple

import gymnasium as gym
import numpy as np
import pytest
from helpers import ROOT, SIGMAS, contents_of
from helpers.own_learners import DoubleQ, Faulty

import gridnoise_gym as gn
from gridnoise_gym import learners
from gridnoise_gym.experiments import load_experiment, run_experiment
from gridnoise_gym.kernels.jit import short_kernel
from gridnoise_gym.kernels.learning import CHOICES
from gridnoise_gym.learners.seeding import agent_streams

NEW = ["double_q", "dyna_q", "r_max", "robust_q"]
ANY_ACTION = {"exploration": "epsilon_greedy", "epsilon": 1}


def pacman(board="v3", **arguments):
    return gym.make(f"PacmanNoisy-{board}", obs_type="index", **arguments)


def q_of(agent, states):
    return np.array([agent.q_values(state) for state in states])


@pytest.mark.parametrize("algorithm", [*NEW, DoubleQ])
def test_an_object_learns_what_its_population_does_and_survives_a_file(algorithm, tmp_path):
    env = pacman(std=0.2, max_episode_steps=12)
    population = gn.Population(env, 3, algorithm=algorithm, own_noise=False)
    result = population.train(rounds=2, train_games=100, keep_q=True)
    agent = gn.TabularAgent(env, algorithm=algorithm, seed=int(result.seeds[2])).learn(episodes=200)
    met = np.flatnonzero(result.tried[2].any(axis=1))
    assert len(met) > 64  # its tables have grown
    np.testing.assert_array_equal(q_of(agent, met), result.q[2, met])
    np.testing.assert_array_equal(population.q_after([3, agent.num_timesteps])[2, 1], result.q[2])

    agent.save(tmp_path / "agent.npz")
    own = {} if algorithm in NEW else {"algorithm": algorithm}
    twins = gn.TabularAgent.load(tmp_path / "agent.npz", **own), copy.deepcopy(agent)
    for each in (agent, *twins):
        each.set_env(env)
        each.learn(episodes=50)
    for twin in twins:
        np.testing.assert_array_equal(q_of(twin, met), q_of(agent, met))


def test_a_users_double_q_equals_the_built_in_one():
    ours, theirs = (
        gn.Population(pacman(std=0.1), 5, algorithm=name, workers=workers).train(rounds=5).returns
        for name, workers in (("double_q", 1), ("helpers.own_learners:DoubleQ", 2))
    )
    np.testing.assert_array_equal(ours, theirs)


@short_kernel
def draw_below(streams, n):
    return learners.below(streams[CHOICES], n)


def plain_learning(algorithm, env, seed, episodes):
    """Double Q-learning or Dyna-Q under uniform exploration, with the agent's own draws."""
    streams, q, model = agent_streams(seed), np.zeros((2, 1296, 4)), {}
    legal = [np.flatnonzero(mask) for mask in env.unwrapped.view_states(range(1296))[1]]

    def pick(actions):
        return actions[draw_below(streams, len(actions)) if len(actions) > 1 else 0]

    def explore(state):
        draw_below(streams, 2)  # whether to explore
        return pick(legal[state])

    def back_up(state, action, reward, after, ended, this=0, other=0):
        future = 0
        if not ended:
            values = q[this, after, legal[after]]
            best = legal[after][values == values.max()]
            future = q[other, after, best[0] if this == other else pick(best)]
        q[this, state, action] += 0.05 * (reward + 0.9 * future - q[this, state, action])

    for episode in range(episodes):
        state, _ = env.reset(seed=None if episode else seed)
        action, ended = explore(state), False
        while not ended:
            after, reward, ended, _, _ = env.step(action)
            if algorithm == "double_q":
                this = draw_below(streams, 2)
                back_up(state, action, reward, after, ended, this, 1 - this)
            else:
                model[state, action] = reward, after, ended
                pairs = list(model)
                replays = [pairs[draw_below(streams, len(pairs))] for _ in range(5)]
                for pair in [(state, action), *replays]:
                    back_up(*pair, *model[pair])
            state, action = after, 0 if ended else explore(after)
    return q.mean(axis=0) if algorithm == "double_q" else q[0]


@pytest.mark.parametrize("algorithm", ["double_q", "dyna_q"])
def test_a_learner_equals_its_plain_version(algorithm):
    env = pacman(std=0.2)
    population = gn.Population(env, 1, algorithm=algorithm, own_noise=False, **ANY_ACTION)
    result = population.train(tests=[], rounds=1, train_games=60, keep_q=True)
    plain, tried = plain_learning(algorithm, env, int(result.seeds[0]), 60), result.tried[0]
    np.testing.assert_allclose(result.q[0][tried], plain[tried], rtol=1e-12)


def cliff(gamble=0.0):
    """From 0, action 0 leads to a ledge (1) and action 1 to a safe place (2). 3 is the end."""
    moves = np.zeros((4, 2, 4))
    moves[0, 0, [1, 2]], moves[0, 1, 2], moves[1:, :, 3] = (1 - gamble, gamble), 1, 1
    rewards = np.array([[0, 0], [10, -100], [6, 4], [0, 0]], float)
    return moves, rewards


def cliff_env(**arguments):
    moves, rewards = cliff(**arguments)
    return gn.from_arrays(moves, rewards, start=0, terminal=[3], goals=[3], max_episode_steps=9)


def test_robust_q_learns_in_the_clean_game_the_values_under_slip():
    settings = {"algorithm": "robust_q", "step_size": 0.5, "expected_slip": 0.2, **ANY_ACTION}
    q = gn.Population(cliff_env(), 1, **settings).train(rounds=1, train_games=900, keep_q=True).q[0]
    slippery = gn.MDP.from_env(cliff_env()).with_context(slip=0.2).solve(discount=0.9).q
    np.testing.assert_allclose(0.8 * q[:3] + 0.2 * q[:3].mean(1, keepdims=True), slippery[:3])
    assert q[0].argmax() == 1  # the clean game's best action is 0


def test_r_max_plans_its_way_to_the_exact_values():
    env, tries = cliff_env(gamble=0.3), 1000
    population = gn.Population(env, 1, algorithm="r_max", known_after=tries, max_reward=10)
    q = population.train(rounds=1, train_games=6 * tries, keep_q=True).q[0]
    error = 0.9 * (10 - 6) * np.sqrt(0.3 * 0.7 / tries)
    exact = gn.MDP.from_env(env).solve(discount=0.9).q
    np.testing.assert_allclose(q[:3], exact[:3], atol=SIGMAS * error)
    with pytest.raises(gn.GridnoiseError, match="above its max_reward"):
        gn.Population(env, 1, algorithm="r_max", max_reward=9).train()


@pytest.mark.parametrize("algorithm", [*NEW, DoubleQ])
def test_the_gpu_is_refused(algorithm, caplog):
    with pytest.raises(gn.GridnoiseError, match="only q_learning and sarsa run on a GPU"):
        gn.Population(pacman(), 1, algorithm=algorithm, device="cuda")
    assert gn.Population(pacman(), 1, algorithm=algorithm, device="auto").device == "cpu"


@pytest.mark.parametrize(
    ("fault", "words"),
    [(1, "finite"), (2, "legal action"), (3, "each action"), (4, "on_policy"), (5, "past the end")],
)
def test_a_learners_mistake_is_an_error(fault, words):
    with pytest.raises(gn.GridnoiseError, match=words):
        gn.Population(pacman(), 2, algorithm=Faulty, fault=fault).train(rounds=1)
    with pytest.raises(gn.GridnoiseError, match=words):
        gn.TabularAgent(pacman(), algorithm=Faulty, fault=fault).learn(50).predict(0)


def test_a_learner_may_choose_for_itself_and_need_the_number_of_states():
    counts = -gn.Population(pacman(), 1, algorithm=Faulty).q_after([500])[0, 0]
    tries = np.ma.masked_invalid(counts)
    assert (tries.sum(), tries.ptp(axis=1).max()) == (500, 1)
    with pytest.raises(gn.GridnoiseError, match="Discrete observations"):
        gn.TabularAgent(gym.make("PacmanNoisy-v3"), algorithm=Faulty)
    with pytest.raises(gn.GridnoiseError, match="Unknown agent setting 'epsilon'"):
        gn.Population(pacman(), 1, algorithm=Faulty, epsilon=0.5)


def test_an_edited_learner_runs_as_it_now_reads():
    class Constant(NamedTuple):
        unused: int = 0

    level = 1.0
    learners.implements(learners.new_tables, Constant)(lambda *sizes: np.zeros(1))
    learners.implements(learners.action_value, Constant)(lambda *where: level)
    with pytest.raises(gn.GridnoiseError, match="does not implement update"):
        gn.TabularAgent(pacman(), algorithm=Constant)
    learners.implements(learners.update, Constant)(lambda *step: None)
    assert gn.TabularAgent(pacman(), algorithm=Constant).q_values(0)[0] == 1
    level = 2.0
    assert gn.TabularAgent(pacman(), algorithm=Constant).q_values(0)[0] == 2
    learners.implements(learners.new_tables, Constant)(
        lambda *sizes: np.random.default_rng().random(1)
    )
    with pytest.raises(gn.GridnoiseError, match="other tables at each call"):
        gn.TabularAgent(pacman(), algorithm=Constant)
    learners.implements(learners.update, Constant)(lambda *step: np.random.rand())  # noqa: NPY002
    with pytest.raises(gn.GridnoiseError, match="no seed controls"):
        gn.TabularAgent(pacman(), algorithm=Constant)


def test_a_file_imports_no_code_and_gives_a_kernel_no_bad_index(tmp_path):
    path = tmp_path / "agent.npz"
    gn.TabularAgent(pacman(), algorithm=DoubleQ).save(path)
    with pytest.raises(gn.GridnoiseError, match=r"own_learners:DoubleQ\. Give that to load"):
        gn.TabularAgent.load(path)
    for algorithm, table in (("dyna_q", "table2"), ("dyna_q", "table4"), ("r_max", "table3")):
        gn.TabularAgent(pacman(), algorithm=algorithm).learn(300).save(path)
        arrays = dict(np.load(path))
        np.savez(path, **arrays | {table: arrays[table] + 10**6})
        with pytest.raises(gn.GridnoiseError, match="damaged"):
            gn.TabularAgent.load(path)


def test_the_stored_agent_of_format_2_has_its_values():
    stored = gn.TabularAgent.load(ROOT / "tests/samples/agent-v2.npz")
    same = gn.TabularAgent(pacman(std=0.1), algorithm="dyna_q", seed=5).learn(episodes=10)
    np.testing.assert_array_equal(q_of(stored, range(1296)), q_of(same, range(1296)))


def test_an_experiment_takes_a_learner_by_its_import_path_and_resumes(tmp_path):
    path = "helpers.own_learners:DoubleQ"
    changes = {"agents": 3, "rounds": 3, "exact_agents": 2, "pictures": False}
    changes |= {"levels": [{"std": 0.1}], "learners": ["double_q", path]}
    experiment = load_experiment("noisy-warm-start", **changes)
    assert not experiment.needs_process(1)
    agents = run_experiment(experiment, tmp_path)["agents"]
    ours, theirs = (rows.drop(columns="agent") for _, rows in agents.groupby("agent"))
    assert ours["final_regret"].notna().any()
    assert ours.to_csv(index=False) == theirs.to_csv(index=False)
    assert json.loads((tmp_path / "run.json").read_text())["own_code"]["1"]
    before = contents_of(tmp_path, "*.csv")
    next(tmp_path.glob("jobs/case1*")).unlink()
    run_experiment(experiment, tmp_path)
    assert contents_of(tmp_path, "*.csv") == before
    with pytest.raises(gn.GridnoiseError, match="only q_learning and sarsa"):
        run_experiment(experiment, tmp_path, device="cuda")
