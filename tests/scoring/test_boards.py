"""The options of `score_on_boards`, and splits of boards."""

from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from helpers.own_agents import Batched, Northerly

import gridnoise_gym as gn
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.kernels.interface import PLAYING
from gridnoise_gym.scoring.agent_policies import agent_policy
from gridnoise_gym.scoring.policies import States
from gridnoise_gym.scoring.scores import score
from gridnoise_gym.tasks.outcomes import describe_states, reachable_states
from gridnoise_gym.tasks.pacman import Pacman

MAZES, GAME = "PacmanNoisy-Mazes-v0", {"slip": 0.2, "max_episode_steps": 40}


@pytest.mark.parametrize("noise", [{}, {"std": 0.2}, {"mean": 0.2, "branching": 1}], ids=str)
def test_exact_figures_are_those_of_the_board_and_of_its_episodes(noise):
    env = gym.make(MAZES, **GAME, **noise)
    row = gn.score_on_boards(Batched(), env, [3], discount=0.9).loc[3]
    fixed = gym.make("PacmanNoisy-v3", layout=gn.maze(3), **GAME, **noise)
    mdp = gn.MDP.from_env(fixed)
    found = mdp.evaluate(gn.policy_of(Batched(), fixed), discount=0.9)
    bounds = mdp.solve(discount=0.9).value, mdp.evaluate(None, discount=0.9).value
    columns = ["return", "win_probability", "optimal", "random", "std_error"]
    assert row[columns].tolist() == pytest.approx([found.value, found.win_probability, *bounds, 0])

    n, wins = 4000, found.win_probability
    played = gn.score_on_boards(Batched(), env, [3], discount=0.9, exact=False, episodes=n).loc[3]
    assert not played["exact"]
    assert played["optimal"] == row["optimal"]
    assert abs(played["return"] - row["return"]) < 4 * played["std_error"] < 25
    assert abs(played["win_probability"] - wins) < 4 * np.sqrt(wins * (1 - wins) / n)


def test_an_agent_is_asked_once_about_each_state_that_it_can_reach():
    asked = []

    def predict(observations, action_masks):
        asked.extend(each.tobytes() for each in observations)
        return action_masks.argmax(axis=1)

    policy = agent_policy(SimpleNamespace(predict=predict))
    policy.check_table = lambda *_: None
    score(policy, Problem.named(MAZES, {}, "A test").on_boards([3]))
    fixed, states = Pacman(gn.maze(3)), Problem.named(MAZES, {}, "A test").on_board(3)
    reached = reachable_states(fixed, "A test")
    playing = reached[describe_states(fixed, "A test")[0][reached] == PLAYING]
    assert sorted(asked) == sorted(each.tobytes() for each in states.view(playing)[0])


def test_beyond_the_solver_the_return_is_sampled_and_the_rest_is_nan():
    env = gym.make(MAZES, size=(31, 31), food=30, ghosts=3, max_episode_steps=20)
    with pytest.raises(gn.TooLargeError, match="exact=False"):
        gn.score_on_boards(Northerly(), env, [0])
    row = gn.score_on_boards(Northerly(), env, [0], exact=False, episodes=50).loc[0]
    assert row[["optimal", "random", "regret", "score"]].isna().all()
    assert row[["return", "std_error", "win_probability"]].notna().all()


def test_a_vector_env_gives_the_scores_of_a_single_one():
    envs = gym.make_vec(MAZES, 2, obs_type="egocentric", view_radius=2, **GAME)
    env = gym.make(MAZES, obs_type="egocentric", view_radius=2, **GAME)
    agent = SimpleNamespace(predict=lambda obs: obs[:, 0].sum(axis=(1, 2)).astype(int) % 4)
    expected = gn.score_on_boards(agent, env, [0, 1])
    assert gn.score_on_boards(agent, gn.BoardReplay(envs), [0, 1]).equals(expected)
    for wrapped in (
        gym.wrappers.vector.FlattenObservation(envs),
        gn.VectorSelectContext(envs, gn.ContextSet()),
    ):
        with pytest.raises(gn.GridnoiseError, match=f"wrapper {type(wrapped).__name__}"):
            gn.score_on_boards(agent, wrapped, [0])


def test_one_slow_board_moves_the_progress_bar():
    shares, problems = [], Problem.named(MAZES, {"std": 0.1}, "A test").on_boards([0])
    score(agent_policy(Northerly()), problems, advance=shares.append)
    assert sum(shares) == pytest.approx(1)
    assert len(shares) > 100


def test_no_test_board_has_the_walls_of_a_training_board():
    def turns(board):
        walls = np.array([list(row) for row in gn.maze(board, (9, 9)).splitlines()]) == "%"
        return {np.rot90(each, k).tobytes() for each in (walls, walls[::-1]) for k in range(4)}

    training, test = gn.board_split(gym.make_vec(MAZES, 2, size=(9, 9)), 1000, 100)
    known = set().union(*map(turns, training))
    assert (training, len(test)) == (range(1000), 100)
    assert not any(turns(board) & known for board in test)
    assert any(turns(board) & known for board in range(1000, test[-1]))
    with pytest.raises(gn.GridnoiseError, match="Use more or larger boards"):
        gn.board_split(gym.make(MAZES, size=(5, 5)), 100, 5)


def test_states_with_one_centred_view_are_asked_about_once_and_all_get_the_answer():
    weights, seen = np.random.default_rng(0).normal(size=(3 * 5 * 5, 4)), []

    def action_probabilities(obs, masks):
        seen.extend(each.tobytes() for each in obs)
        shares = np.exp(obs.reshape(len(obs), -1) @ weights / 4) * masks
        return shares / shares.sum(axis=1, keepdims=True)

    env = gym.make(MAZES, obs_type="egocentric", view_radius=2, **GAME)
    problem = Problem.of(env, "The test").on_board(3)
    states = States(problem, problem.mdp().reachable(masked=True))
    agent = SimpleNamespace(action_probabilities=action_probabilities)
    table = agent_policy(agent).table(states)
    assert len(seen) == len(set(seen)) < len(table)
    assert table == pytest.approx(action_probabilities(*states.view(states.indices)))
