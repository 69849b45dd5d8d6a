"""A review splits the regret over states: exactly, or from episodes with standard errors."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import SIGMAS
from helpers.own_agents import Northerly

import gridnoise_gym as gn
from gridnoise_gym.scoring import regret
from gridnoise_gym.tasks.pacman import Pacman

V3, MAZES, DOOR_KEY = "PacmanNoisy-v3", "PacmanNoisy-Mazes-v0", "DoorKeyNoisy-Mazes-v0"


class Whimsical:
    """Has other probabilities for each observation. Blocked moves get the weight `blocked`."""

    def __init__(self, blocked=0.0):
        self.blocked = blocked

    def action_probabilities(self, observations, action_masks):
        flat = observations.reshape(len(observations), -1).astype(float)
        mixing = np.random.default_rng(0).normal(size=(flat.shape[1], action_masks.shape[1]))
        tastes = np.exp(np.sin(3 * flat @ mixing)) * np.where(action_masks, 1, self.blocked)
        return tastes / tastes.sum(axis=1, keepdims=True)


class Decided:
    """Always takes the likeliest action of `Whimsical`."""

    def __init__(self, blocked=0.0):
        self.inner = Whimsical(blocked)

    def predict(self, observations, action_masks):
        return self.inner.action_probabilities(observations, action_masks).argmax(axis=1)


class Stubborn:
    """Goes on in the same direction for as long as it can, which takes a memory."""

    def predict(self, observations, action_masks, state=None):
        last = np.zeros(len(observations), int) if state is None else state
        is_open = action_masks[np.arange(len(last)), last] == 1
        actions = np.where(is_open, last, action_masks.argmax(axis=1))
        return actions, actions


def summed(review):
    return review.states.groupby("board")["regret"].sum() + review.boards["regret_at_limit"]


def assert_adds_up(review):
    boards = review.boards
    tolerance = 1e-6 * max((boards["optimal"] - boards["random"]).min(), 1)
    np.testing.assert_allclose(summed(review)[boards.index], boards["regret"], 0, tolerance)
    np.testing.assert_allclose(boards["regret_from_gaps"], boards["regret"], 0, tolerance)


@pytest.mark.parametrize(
    ("env_id", "arguments", "boards"),
    [
        (MAZES, {"slip": 0.2}, [4, 1]),
        (MAZES, {"mean": 0.2, "max_episode_steps": 7}, [4]),
        (MAZES, {"std": 0.2, "max_episode_steps": 12}, [4]),
        (V3, {"max_episode_steps": 1}, None),
        (V3, {"ghost": "directional", "max_episode_steps": 20}, None),
        (DOOR_KEY, {"slip": 0.2, "max_episode_steps": 31}, [0]),
        ("LoCANoisy-v0", {}, None),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore:No policy beats random play")
def test_a_review_adds_up_to_the_regret(env_id, arguments, boards):
    env = gym.make(env_id, **arguments)
    cases = [
        (Whimsical(), {}),
        (Whimsical(blocked=1), {"discount": 0.9}),
        (Whimsical(blocked=1e-9), {}),
        (Decided(), {"masked": False}),
        (Decided(blocked=1), {}),
    ]
    for agent, options in cases:
        review = gn.review(agent, env, boards, workers=1, **options)
        assert_adds_up(review)
        assert (review.states["gap"] >= 0).all()
        if boards:
            scores = gn.score_on_boards(agent, env, boards, workers=1, **options)
            pd.testing.assert_frame_equal(review.boards[scores.columns], scores)


@pytest.mark.parametrize("arguments", [{"slip": 0.2}, {"std": 0.2}], ids=str)
def test_each_row_has_the_solvers_figures(arguments):
    env = gym.make(MAZES, max_episode_steps=9, obs_type="grid", **arguments)
    review, mdp = gn.review(Whimsical(), env, [2, 6]), gn.MDP.from_env(env, board=6)
    rows = review.states[review.states["board"] == 6]
    policy = Whimsical().action_probabilities(mdp.observations(), mdp.action_mask)
    found, best = mdp.evaluate(policy), mdp.solve(horizon=None)
    visits, states = found.occupancy.sum(axis=1), rows["state"].to_numpy()
    gaps = np.where(mdp.action_mask, best.values[:, None] - best.q, 0)[states]
    costs, actions = policy[states] * gaps, rows["action"].to_numpy()
    expected = {
        "visits": visits[states],
        "optimal_value": best.values[states],
        "value": found.values[states],
        "gap": costs.sum(axis=1),
        "regret": visits[states] * costs.sum(axis=1),
        "action_probability": policy[states, actions],
        "action_gap": gaps[np.arange(len(states)), actions],
    }
    assert states.tolist() == np.flatnonzero(visits).tolist()
    for name, values in expected.items():
        np.testing.assert_allclose(rows[name], values, atol=1e-6, err_msg=name)
    assert (rows["action_probability"] * rows["action_gap"]).tolist() == pytest.approx(
        costs.max(axis=1), abs=1e-6
    )
    assert best.q[states, rows["best_action"]] == pytest.approx(best.values[states])
    assert rows["ghost_distance"].tolist() == mdp.describe(states)["ghost_distance"].tolist()
    ended = 1 - (found.occupancy.ravel() @ mdp.to_sparse())[mdp.terminal].sum()
    assert review.boards.loc[6, "limit_probability"] == pytest.approx(ended)

    shuffled = review.states.sample(frac=1, random_state=0)
    is_six = (shuffled["board"] == 6).to_numpy()
    seen = mdp.observations(shuffled["state"][is_six])
    assert np.array_equal(review.observations(shuffled)[is_six], seen)
    assert np.array_equal(review.observations(shuffled.index[is_six]), seen)
    assert np.array_equal(
        review.observations(review.states["board"] == 6), mdp.observations(states)
    )
    with pytest.raises(gn.GridnoiseError, match="rows must be"):
        review.observations([len(shuffled)])


def test_a_game_that_is_worked_out_by_hand():
    """Going on wins 10 in two steps. Waiting costs 1, and the agent does it half of the time."""
    transitions = np.zeros((3, 2, 3))
    transitions[[0, 1, 2], 0, [0, 1, 2]] = transitions[[0, 1, 2], 1, [1, 2, 2]] = 1
    game = gn.from_arrays(
        transitions, [[-1, 0], [-1, 10], [0, 0]], start=0, terminal=[2], goals=[2]
    )
    env = gym.wrappers.TimeLimit(game, 2)
    review = gn.review(gn.RandomAgent(env), env)
    assert review.states[["state", "visits", "gap", "regret"]].to_numpy().tolist() == [
        [0, 1.5, 0.5, 0.75],
        [1, 0.5, 0.5, 0.25],
    ]
    totals = review.boards.loc[0, ["regret", "regret_at_limit", "limit_probability"]]
    assert totals.tolist() == [8.5, 7.5, 0.75]
    assert "88% of that is due to the time limit" in review.verdict


@pytest.mark.parametrize("obs_type", ["index", "vector"])
def test_sampled_figures_lie_within_their_errors_of_the_exact_ones(obs_type):
    env, n = gym.make(V3, slip=0.2, max_episode_steps=14, obs_type=obs_type), 4000
    exact = gn.review(Whimsical(), env, discount=0.95)
    sampled = gn.review(Whimsical(), env, discount=0.95, exact=False, episodes=n)
    assert list(sampled.states) == list(exact.states)
    ours, true = sampled.boards.loc[0], exact.boards.loc[0]
    for name in ("at_limit", "from_gaps"):
        error = ours[f"{name}_std_error"]
        assert abs(ours[f"regret_{name}"] - true[f"regret_{name}"]) < SIGMAS * error < 60
    assert summed(sampled).item() == pytest.approx(ours["regret_from_gaps"])

    both = sampled.states.merge(exact.states, on="state", suffixes=("", "_true"))
    assert len(both) == len(sampled.states)
    common = both[(both["visits_true"] * n > 60) & (both["gap_true"] > 1)]
    for name in ("visits", "gap", "regret"):
        z = (common[name] - common[f"{name}_true"]) / common[f"{name}_std_error"]
        # The errors are neither too small nor too large.
        assert abs((z**2).mean() - 1) < SIGMAS * np.sqrt(2 / len(z)) < 1, name


def test_a_sampled_value_is_the_return_that_follows():
    env, options = gym.make(V3, slip=0.2), {"discount": 0.9}
    true = gn.review(Whimsical(), env, **options).states.set_index("state")["value"]
    rows = gn.review(Whimsical(), env, exact=False, **options).states.nlargest(15, "visits")
    assert (
        abs(rows["value"] - true[rows["state"]].to_numpy()) < SIGMAS * rows["value_std_error"]
    ).all()
    assert rows["value_std_error"].max() < 20


@pytest.mark.parametrize("env_id", [MAZES, DOOR_KEY])
def test_an_agent_with_a_memory_is_sampled_in_the_scorers_episodes(env_id):
    env = gym.make(env_id, slip=0.2, max_episode_steps=30)
    review = gn.review(Stubborn(), env, [0, 1], episodes=500, seed=3)
    scores = gn.score_on_boards(Stubborn(), env, [0, 1], episodes=500, seed=3)
    pd.testing.assert_frame_equal(review.boards[scores.columns], scores)
    assert not scores["exact"].any()
    # The two estimates share their episodes, and the sum of their errors allows for that.
    error = scores["std_error"] + review.boards["from_gaps_std_error"]
    assert (abs(summed(review) - scores["regret"]) < SIGMAS * error).all()
    assert "±" in review.verdict


def test_all_boards_share_one_optimum_if_only_a_later_one_shows_a_blocked_move():
    class Easterly:
        def predict(self, observations, action_masks):
            has_food_in_the_west = observations[:, 1, 1, 1] == 1
            return np.where(action_masks[:, 2] | has_food_in_the_west, 2, 3)

    layouts = ["%%%%%%\n%P  .%\n%%%%%%\n%%%%%%", "%%%%%%\n%. P %\n%%%%%%\n%%%%%%"]
    env = gym.make(MAZES, layouts=layouts, obs_type="grid", max_episode_steps=9)
    assert gn.review(Easterly(), env, [0]).boards["masked"].all()
    review = gn.review(Easterly(), env, workers=1)
    assert review.boards["masked"].tolist() == [False, False]
    assert_adds_up(review)


def test_a_game_without_an_end_needs_a_discount():
    transitions = np.array([[[1, 0], [0, 1], [0, 1]], [[1, 0], [0, 1], [0, 1]]])
    env = gn.from_arrays(transitions, [[0, 0, 0], [0, 1, 2]], start=0, goals=[])
    limited = gym.wrappers.TimeLimit(env, 10)
    with pytest.raises(gn.GridnoiseError, match="Give a discount"):
        gn.review(gn.RandomAgent(env), limited)
    for each in (env, limited):
        assert_adds_up(gn.review(gn.RandomAgent(env), each, discount=0.9))


def test_what_cannot_be_reviewed_is_refused(monkeypatch):
    class Clashing(Pacman):
        def describe(self, states):
            return {"value": states[:, 0]}

    v3, mazes = gym.make(V3), gym.make(MAZES)
    cases = {
        "masked=False": lambda: gn.review(Whimsical(blocked=1), v3, masked=True),
        "those have no gap": lambda: gn.review(Whimsical(1), v3, masked=True, exact=False),
        "Say which to review": lambda: gn.review(Northerly(), mazes),
        "board 3 more than once": lambda: gn.review(Northerly(), mazes, [3, 4, 3]),
        "has a single board": lambda: gn.review(Northerly(), v3, [0]),
        "cannot be enumerated": lambda: gn.review(Northerly(), gym.make("TwoStageNoisy-v0")),
        "max_episode_steps": lambda: gn.review(Stubborn(), v3.unwrapped),
        "episodes must be": lambda: gn.review(Stubborn(), v3, episodes=1),
        "column 'value'": lambda: gn.review(Northerly(), gym.make(V3, task=Clashing)),
    }
    for message, call in cases.items():
        with pytest.raises(gn.GridnoiseError, match=message):
            call()
    monkeypatch.setattr(regret, "MOST_ROWS", 100)
    with pytest.raises(gn.TooLargeError, match="fewer or smaller boards"):
        gn.review(Whimsical(), mazes, [0])
