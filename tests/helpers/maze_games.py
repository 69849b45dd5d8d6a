"""Checks that hold for any maze game, ours or a user's. Each takes what `gym.make` does."""

from unittest import mock

import gymnasium as gym
import numpy as np
from helpers import assert_mean_is, first_games

import gridnoise_gym as gn
from gridnoise_gym.mdp.solving import FactoredSolution
from gridnoise_gym.tasks.mazes.one_board import OneBoard


def symbols_of(layout):
    return np.array([list(row) for row in layout.splitlines()])


def assert_play_earns_the_optimum(env_id, board, episodes=2000, **arguments):
    """The optimal policy, which knows states only by their planes, earns its value in envs."""
    arguments |= {"obs_type": "grid", "max_episode_steps": 40}
    mdp = gn.MDP.from_env(gym.make(env_id, **arguments), board=board)
    best, playing = mdp.solve(), np.flatnonzero(~mdp.terminal)
    seen = mdp.observations(playing)
    state_of = {obs.tobytes(): state for obs, state in zip(seen, playing, strict=True)}

    def policy(obs, info, step):
        return best.policy[step, [state_of.get(each.tobytes(), 0) for each in obs]]

    returns, won = first_games(gym.make_vec(env_id, episodes, boards=[board], **arguments), policy)
    assert_mean_is(returns, best.value)
    chance = mdp.evaluate(best.policy).win_probability
    assert_mean_is(won, chance, np.sqrt(max(chance * (1 - chance), 0) / episodes))


def assert_solvers_agree(env_id, **arguments):
    def figures(board, slip, mean, limit, masked, discount):
        env = gym.make(env_id, slip=slip, mean=mean, max_episode_steps=limit, **arguments)
        mdp, rng = gn.MDP.from_env(env, board=board), np.random.default_rng(board)
        options, states = {"masked": masked, "discount": discount}, mdp.reachable(masked)
        tastes = (rng.random((len(states), 4)) + 0.01) * (mdp.action_mask[states] | (not masked))
        policy = mdp.evaluate_reachable(tastes / tastes.sum(axis=1, keepdims=True), **options)
        best, numbers = mdp.solve(**options), [states, mdp.reachable_q(**options).ravel()]
        for each in (policy, mdp.evaluate(None, **options)):
            numbers += [[each.value, each.win_probability, each.length], each.occupancy.ravel()]
            numbers += [each.values_in(states), each.course_in(states).visits]
        return isinstance(best, FactoredSolution), np.concatenate([[best.value], *numbers])

    without_jumps = (0, 0.2, 0, 200, True, 1), (1, 0, 0, 7, False, 0.9), (2, 0.6, 0, 1, True, 0.5)
    for case in (*without_jumps, (3, 0.2, 0.3, 200, True, 1), (4, 0, 2, 5, False, 0.9)):
        is_swept, ours = figures(*case)
        with mock.patch.object(OneBoard, "has_factored_steps", return_value=False):
            is_swept_too, theirs = figures(*case)
        assert (is_swept, is_swept_too) == (True, False)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5, err_msg=str(case))


def assert_oracle_agrees(env_id, **arguments):
    """The oracle starts at each board's optimum, and the gaps of random play sum to its regret."""
    envs = gn.VectorOracle(gym.make_vec(env_id, 600, boards=[3, 4], **arguments))
    rng, (_, info) = np.random.default_rng(0), envs.reset(seed=0)
    env, places = gym.make(env_id, **arguments), info["board"] - 3
    exact = gn.score_on_boards(gn.RandomAgent(env), env, [3, 4], workers=1)
    np.testing.assert_allclose(
        info["optimal_value"], exact["optimal"].to_numpy()[places], atol=1e-5
    )
    lost, playing = np.zeros(600), np.ones(600, bool)
    while playing.any():
        *_, terminated, truncated, info = envs.step(
            (rng.random((600, 4)) * info["action_mask"]).argmax(axis=1)
        )
        lost += playing * (info["gap"] + truncated * info["optimal_value"])
        playing &= ~(terminated | truncated)
    assert_mean_is(lost - exact["regret"].to_numpy()[places], 0)


def assert_review_adds_up(env_id, **arguments):
    """The states' regrets sum to each board's, and have the fields that the game sorts them by."""
    env = gym.make(env_id, **arguments)
    review = gn.review(gn.RandomAgent(env), env, [3, 4], workers=1)
    parts = review.states.groupby("board")["regret"].sum() + review.boards["regret_at_limit"]
    np.testing.assert_allclose(parts, review.boards["regret"], rtol=1e-6)
    assert set(env.unwrapped.task.situations) < set(review.states)
