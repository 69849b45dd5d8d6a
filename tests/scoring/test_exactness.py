"""A score is called exact only if one table is the agent's policy, and is on a fair scale."""

import functools
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from helpers import run_built_in
from helpers.own_agents import Northerly

import gridnoise_gym as gn

MAZES = "PacmanNoisy-Mazes-v0"
TASTES = np.array([0.4, 0.3, 0.2, 0.1])


def scores(boards=(0, 1), options=None, **methods):
    env = gym.make(MAZES, slip=0.2, max_episode_steps=40)
    return gn.score_on_boards(SimpleNamespace(**methods), env, boards, episodes=20, **options or {})


def first_legal(observations, action_masks):
    return action_masks.argmax(axis=1)


def last_legal(observations, action_masks):
    return 3 - action_masks[:, ::-1].argmax(axis=1)


def by_taste(observations, action_masks):
    return action_masks * TASTES / (action_masks * TASTES).sum(axis=1, keepdims=True)


def test_an_answer_that_depends_on_the_batch_is_sampled():
    def centred(observations, action_masks):
        tastes = action_masks * np.exp((observations - observations.mean(axis=0))[:, :4])
        return tastes / tastes.sum(axis=1, keepdims=True)

    assert not scores(action_probabilities=centred)["exact"].any()
    assert scores(action_probabilities=by_taste)["exact"].all()


@pytest.mark.parametrize(("chance", "coins"), [(0.02, lambda rows: 1), (0.001, len)])
def test_rare_chance_is_sampled(chance, coins):
    generator = np.random.default_rng(0)

    def predict(observations, action_masks):
        explores = generator.random(coins(observations)) < chance
        return np.where(explores, last_legal(None, action_masks), first_legal(None, action_masks))

    assert not scores(predict=predict)["exact"].any()


def test_chance_on_the_last_board_makes_every_board_sampled():
    walls = gym.make(MAZES, boards=[2]).reset()[0][4:53]
    generator = np.random.default_rng(0)

    def predict(observations, action_masks):
        noise = generator.random(action_masks.shape) * (observations[0, 4:53] == walls).all()
        return (action_masks * (1 + noise)).argmax(axis=1)

    assert scores([0, 1], predict=predict)["exact"].all()
    assert not scores([0, 1, 2], predict=predict)["exact"].any()


def test_each_state_is_asked_about_once_and_the_check_does_not_grow_with_the_boards():
    sizes = []

    def predict(observations, action_masks):
        sizes.append(len(observations))
        return first_legal(observations, action_masks)

    scores(range(10), predict=predict)
    fixed = (gym.make("PacmanNoisy-v3", layout=gn.maze(board)) for board in range(10))
    playing = sum((~gn.MDP.from_env(env).terminal).sum() for env in fixed)
    assert sum(sizes) <= playing + 12_000


def test_probabilities_without_masks_are_the_policy():
    def plain(observations, temperature=1.0):
        return np.tile(TASTES**temperature, (len(observations), 1))

    expected = scores(action_probabilities=lambda obs, masks: plain(obs))
    assert scores(action_probabilities=plain, predict=lambda obs: 0).equals(expected)
    with pytest.raises(gn.GridnoiseError, match="two are different policies"):
        scores(action_probabilities=plain, predict=first_legal)


@pytest.mark.parametrize(
    "method",
    [
        lambda obs, *, action_masks: by_taste(obs, action_masks),
        lambda obs, scale=1, mask=None: by_taste(obs, mask),
        lambda obs, **named: by_taste(obs, **named),
        lambda *given: by_taste(*given),
    ],
)
def test_probabilities_get_their_masks_wherever_they_take_them(method):
    assert scores(action_probabilities=method).equals(scores(action_probabilities=by_taste))


def test_a_predict_that_hands_on_its_arguments_gets_masks_if_its_model_takes_them():
    def forwarding(model, observations, **named):
        return model(observations, **named)

    for model in first_legal, lambda obs: np.zeros(len(obs), int):
        expected = scores(predict=model)
        assert scores(predict=functools.partial(forwarding, model)).equals(expected)


@pytest.mark.parametrize(
    ("methods", "message"),
    [
        ({"predict": lambda obs, hidden=None: (np.zeros(len(obs), int), obs)}, "'hidden' may be"),
        ({"predict": lambda obs, h=None, **_: (np.zeros(len(obs), int), obs)}, "'h' may be"),
        ({"predict": lambda obs, mask=None: np.zeros(len(obs), int)}, "parameter 'mask'"),
        ({"predict": lambda obs, carry: np.zeros(len(obs), int)}, "parameter 'carry'"),
        ({"action_probabilities": lambda obs, m: (by_taste(obs, m), obs)}, "probabilities alone"),
        (
            {"action_probabilities": by_taste, "predict": lambda obs, hidden=None: ([0], obs)},
            "'hidden' may be",
        ),
    ],
)
def test_an_agent_whose_needs_are_unknown_is_refused(methods, message):
    with pytest.raises(gn.GridnoiseError, match=message):
        scores(**methods)


@pytest.mark.parametrize("by_chance", [False, True])
def test_an_agent_that_takes_blocked_moves_meets_an_optimum_that_may_too(by_chance):
    """It is blocked only on board 21, where waiting pays. All boards then share one scale."""
    walls, generator = gym.make(MAZES, boards=[21]).reset()[0][4:53], np.random.default_rng(0)

    def predict(observations, action_masks):
        if not (observations[0, 4:53] == walls).all():
            return first_legal(observations, action_masks)
        return generator.integers(1 + by_chance, size=len(observations))

    table = scores([0, 21], predict=predict)
    assert table["exact"].tolist() == [not by_chance] * 2
    assert not table["masked"].any()
    for board, row in table.iterrows():
        env = gym.make("PacmanNoisy-v3", layout=gn.maze(board), slip=0.2, max_episode_steps=40)
        mdp = gn.MDP.from_env(env)
        assert row["optimal"] == pytest.approx(mdp.solve(masked=False).value)
        assert row["random"] == pytest.approx(mdp.evaluate(None, masked=False).value)

    legal = scores([0, 21], predict=first_legal)
    assert legal["masked"].all()
    assert legal.loc[21, "optimal"] < table.loc[21, "optimal"] - 1
    assert scores([0, 21], {"masked": True}, predict=predict)["optimal"].equals(legal["optimal"])
    assert scores([0, 21], {"masked": False}, predict=first_legal)["optimal"].equals(
        table["optimal"]
    )


def test_more_envs_or_episodes_than_the_memory_holds_are_refused():
    with pytest.raises(gn.TooLargeError, match=r"2,000,000,000 envs need about .* GB"):
        gym.make_vec(MAZES, 2 * 10**9, obs_type="grid")
    agent = SimpleNamespace(predict=lambda obs, state: (np.zeros(len(obs), int), 1))
    with pytest.raises(gn.TooLargeError, match="fewer envs or episodes"):
        gn.score_on_boards(agent, gym.make(MAZES, obs_type="rgb"), [0], episodes=10**7)


def test_refusals_say_what_is_true_of_the_env():
    with pytest.raises(gn.TooLargeError, match=r"score_on_boards .* board=n"):
        gn.MDP.from_env(gym.make(MAZES, boards=[1]))
    with pytest.raises(gn.GridnoiseError, match="does not number its boards"):
        gn.score_on_boards(Northerly(), gym.make("EatersNoisy-v0"), [1])


def test_experiments_know_of_blocked_moves(tmp_path):
    """`Waiting` always walks north, even into a wall."""
    names = [f"helpers.own_agents:{name}" for name in ("Northerly", "Waiting")]
    changes = {"agents": 1, "learners": names, "cells": ["robustness/pacman"]}
    agents = run_built_in("benchmark", tmp_path / "a", **changes)["agents"]
    assert agents["blocked_moves"].tolist() == [False, True]
    assert agents["optimal_return"].nunique() == 1

    board = {"layout": gn.maze(21), "max_episode_steps": 40}
    changes = {"agents": 1, "rounds": 1, "final_rounds": 1, "exact_agents": 1, "pictures": False}
    changes |= {"envs": [{"id": "PacmanNoisy-v3"} | board], "levels": [{"slip": 0.2}]}
    changes |= {"learners": names[1:], "protocols": ["generalization"]}
    row = run_built_in("indoor-training", tmp_path / "b", **changes)["agents"].iloc[0]
    mdp = gn.MDP.from_env(gym.make("PacmanNoisy-v3", slip=0.2, **board))
    assert row["exact_return"] + row["final_regret"] == pytest.approx(mdp.solve(masked=False).value)


def test_a_predict_that_replaces_the_agents_own_is_the_one_that_is_scored():
    class Both:
        action_probabilities, predict = staticmethod(by_taste), staticmethod(last_legal)

    class Wrapping:
        predict = staticmethod(first_legal)

        def __getattr__(self, name):
            return getattr(Both(), name)

    patched, env = Both(), gym.make(MAZES, slip=0.2, max_episode_steps=40)
    patched.predict = first_legal
    for agent in patched, Wrapping():
        assert gn.score_on_boards(agent, env, [0, 1]).equals(scores(predict=first_legal))
    assert gn.score_on_boards(Both(), env, [0, 1]).equals(scores(action_probabilities=by_taste))


def test_a_function_that_wraps_our_own_predict_is_checked():
    generator = np.random.default_rng(0)

    @functools.wraps(gn.QLearning(gym.make(MAZES)).predict)
    def predict(observations, action_masks, **_):
        return ((1 + generator.random(action_masks.shape)) * action_masks).argmax(axis=1)

    assert not scores(predict=predict)["exact"].any()


def test_the_check_has_batches_of_all_sizes_however_many_boards_share_it():
    sizes = set()

    def predict(observations, action_masks):
        sizes.add(len(observations))
        return first_legal(observations, action_masks)

    scores(range(250), predict=predict)
    assert {1, 2, 3, 5, 8, 13, 21, 34, 55, 89} <= sizes


def test_other_seeds_play_other_episodes():
    env, seeds = gym.make(MAZES, slip=0.2), range(30)
    rows = [gn.score_on_boards(Northerly(), env, [0], exact=False, seed=k).loc[0] for k in seeds]
    ratio = np.std([row["return"] for row in rows], ddof=1) / rows[0]["std_error"]
    assert abs(ratio - 1) < 4 / np.sqrt(2 * len(seeds))


def test_a_wrapper_that_changes_only_actions_is_refused():
    class Mirrored(gym.Wrapper):
        def step(self, action):
            return self.env.step(3 - action)

    agent = gn.QLearning(Mirrored(gym.make(MAZES)), seed=0).learn(episodes=1)
    with pytest.raises(gn.GridnoiseError, match="behind the wrapper Mirrored"):
        gn.score_on_boards(agent, gym.make(MAZES), [0])
