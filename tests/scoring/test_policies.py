"""Users' agents get their real return, whatever their `predict` remembers or overwrites."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from helpers import assert_mean_is, problem_of, run_built_in
from helpers.own_agents import Northerly, Taped

import gridnoise_gym as gn
from gridnoise_gym.scoring import agent_policies
from gridnoise_gym.scoring.agent_policies import agent_policy
from gridnoise_gym.scoring.episodes import Evaluator
from gridnoise_gym.suites.dsf.agreement import episodes_of

V3, MAZES = "PacmanNoisy-v3", "PacmanNoisy-Mazes-v0"
CORNER = "%%%%\n%P %\n%%.%\n%%%%\n"  # east and then south earns 508


def one_at_a_time(agent, env, seeds):
    """The return of each episode, with the state carried as Stable-Baselines3 documents it."""
    returns = []
    for seed in seeds:
        (obs, _), state, over, total = env.reset(seed=seed), None, False, 0
        while not over:
            action, state = agent.predict(obs[None], state, np.array([state is None]))
            obs, reward, terminated, truncated, _ = env.step(action[0])
            total, over = total + reward, terminated or truncated
        returns.append(total)
    return returns


class Forwarding:
    def __init__(self):
        self.inner = Taped()

    def predict(self, observations, **others):
        return self.inner.predict(observations, **others)


@pytest.mark.parametrize("agent", [Taped(), Forwarding()], ids=["named", "kwargs"])
def test_each_episode_of_a_batch_keeps_its_own_memory(agent, monkeypatch):
    monkeypatch.setattr(agent_policies, "BATCH", 7)
    evaluator = Evaluator(problem_of(V3, {"mean": 0.3}), [{}], 30)
    expected = one_at_a_time(Taped(), gym.make(V3, mean=0.3), range(5, 35))
    for _ in range(2):  # and the next test starts without one
        assert evaluator.play(agent_policy(agent).actor(0), 5)[0].tolist() == expected
    assert len(set(expected)) > 10


def test_a_memory_has_no_table():
    env = gym.make(V3, layout=CORNER)
    with pytest.raises(gn.GridnoiseError, match="has a memory"):
        gn.policy_of(Taped(tape=[2, 1]), env)

    def by_the_start(observations, episode_start):
        return np.where(episode_start, 2, 1)

    agent = SimpleNamespace(predict=by_the_start)
    with pytest.raises(gn.GridnoiseError, match="two answers"):
        gn.policy_of(agent, env)
    evaluator = Evaluator(problem_of(V3, {"layout": CORNER}), [{}], 2)
    assert evaluator.play(agent_policy(agent).actor(0), 0).tolist() == [[508, 508]]


def test_a_second_value_that_cannot_go_back_is_no_memory():
    env, first = gym.make(V3), Northerly().predict
    with_values = SimpleNamespace(predict=lambda obs, action_masks: (first(obs, action_masks), obs))
    assert (gn.policy_of(with_values, env) == gn.policy_of(Northerly(), env)).all()
    with_extras = SimpleNamespace(predict=lambda obs, **_: (np.zeros(len(obs), int), {}))
    assert not gn.policy_of(with_extras, env).any()


def test_on_boards_a_memory_is_sampled():
    env = gym.make(MAZES, boards=[3], slip=0.2)
    row = gn.score_on_boards(Taped(), env, [3], episodes=20).loc[3]
    assert not row["exact"]
    assert row["return"] == pytest.approx(np.mean(one_at_a_time(Taped(), env, range(60, 80))))


def test_in_experiments_a_memory_is_sampled(tmp_path):
    learner = {"algorithm": "helpers.own_agents:Taped", "tape": [2, 1]}
    changes = {"agents": 1, "rounds": 1, "levels": [{}], "protocols": ["generalization", "optimal"]}
    changes |= {"envs": [{"id": V3, "layout": CORNER}], "learners": [learner], "exact_agents": 1}
    tables = run_built_in("indoor-training", tmp_path, pictures=True, final_rounds=1, **changes)
    row = tables["agents"].query("protocol == 'generalization'").iloc[0]
    assert row["final_return"] == 508
    assert np.isnan(row["exact_return"])
    assert tables["films"]["action"].tolist()[:2] == [2, 1]


def test_in_the_benchmark_a_memory_is_sampled(tmp_path):
    changes = {"agents": 1, "tracks": ["robustness"], "learners": ["helpers.own_agents:Taped"]}
    row = run_built_in("benchmark", tmp_path, **changes)["agents"].set_index("cell").loc["pacman"]
    played = one_at_a_time(Taped(), gym.make(V3, slip=0.2, mean=0.1, noise_seed=1), range(2000))
    assert not row["exact"]
    assert_mean_is(played, row["return"], np.std(played) / np.sqrt(2000))


class Counting:
    """Takes single observations, and records the state and the start that it is given."""

    def __init__(self, env=None, action=0):
        self.given, self.action = [], action

    def learn(self, steps):
        pass

    set_env = learn

    def predict(self, obs, state=None, episode_start=None, deterministic=False):
        self.given.append((state, episode_start.tolist()))
        return self.action, (state or 0) + 1


def test_the_loca_protocol_and_dsf_carry_the_state():
    in_loca, in_dsf = Counting(), Counting(action=np.zeros(1))
    steps = dict.fromkeys(["phase1_steps", "phase2_steps", "phase3_steps", "test_every"], 1)
    gn.loca_regret(lambda env: in_loca, gn.LoCASchedule(**steps, test_games=1))
    episodes_of("mine", in_dsf, {"inflow": [1] * 40})
    episode = [(None, [True]), *((step, [False]) for step in range(1, 40))]
    assert in_loca.given == episode * 2
    assert in_dsf.given[:80] == episode * 2


def test_a_predict_may_overwrite_what_it_is_given():
    env, weights = gym.make(V3), np.random.default_rng(0).normal(size=(6, 4))

    def careful(observations, action_masks):
        return np.where(action_masks, (observations - 0.5) @ weights, -np.inf).argmax(axis=1)

    def careless(observations, action_masks):
        actions = careful(observations, action_masks)
        observations -= 0.5
        action_masks[:] = 0
        return actions

    tables = [gn.policy_of(SimpleNamespace(predict=each), env) for each in (careful, careless)]
    np.testing.assert_array_equal(*tables)


@pytest.mark.parametrize("arguments", [{"max_episode_steps": 1}, {"slip": 1.0}], ids=str)
def test_a_board_on_which_no_choice_matters_has_no_score(arguments):
    with pytest.warns(UserWarning, match=r"No policy beats random play on the boards \[0, 1\]"):
        table = gn.score_on_boards(Northerly(), gym.make(MAZES, **arguments), [0, 1])
    assert table["score"].isna().all()
    assert table["regret"].tolist() == pytest.approx([0, 0], abs=1e-5)


def test_scores_on_boards_keep_to_max_states():
    with pytest.raises(gn.TooLargeError, match=r"score_on_boards .* max_states=10\."):
        gn.score_on_boards(Northerly(), gym.make(MAZES, max_states=10), [0])
    huge = gym.make(MAZES, max_states=3_000_000, size=(15, 15), ghosts=3)
    with pytest.raises(gn.TooLargeError, match="max_states=3,000,000"):
        gn.score_on_boards(Northerly(), huge, [0])
    assert len(gn.score_on_boards(Northerly(), gym.make(MAZES), [0])) == 1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"agent": "mine"}, "needs predict"),
        ({"env": MAZES}, "needs a single env"),
        ({"boards": 3}, "boards must be a range or a list"),
        ({"boards": range(2**31)}, "at most 1,000,000 at a time"),
        ({"masked": 1}, "masked must be"),
        ({"boards": [-1]}, r"boards\[0\]"),
        ({"boards": [True]}, "boards must be a list"),
        ({"episodes": 10**12}, "episodes must be"),
        ({"seed": 1.5}, "seed must be"),
    ],
    ids=str,
)
def test_scores_on_boards_check_their_arguments(changes, message):
    arguments = {"agent": Northerly(), "env": gym.make(MAZES), "boards": [0]} | changes
    with pytest.raises(gn.GridnoiseError, match=message):
        gn.score_on_boards(**arguments)


def test_a_subclass_of_a_tabular_agent_is_sampled_from_the_seed():
    class Own(gn.QLearning):
        def predict(self, observations, action_masks):
            return super().predict(observations, action_masks=action_masks)

    env = gym.make(MAZES)
    first, second = (gn.score_on_boards(Own(env, seed=k), env, [0], episodes=20) for k in (0, 1))
    assert not first["exact"].item()
    assert first.equals(second)
