"""Generated boards."""

import hashlib

import gymnasium as gym
import numpy as np
import pytest
from helpers import KINDS, assert_counts_follow, assert_same
from scipy import ndimage

import gridnoise_gym as gn

MAZES = "PacmanNoisy-Mazes-v0"
SHAPES = [
    {},
    {"size": (5, 5)},
    {"size": (6, 31), "food": 40, "ghosts": 1},
    {"size": (31, 9), "ghosts": 1},
]


def test_boards_never_change():
    assert gn.maze(0) == "%%%%%%%\n%  G  %\n% %% %%\n%  .  %\n% %%P%%\n%.    %\n%%%%%%%\n"
    boards = [gn.maze(board, **shape) for shape in SHAPES for board in (*range(50), 2**31 - 1)]
    assert hashlib.sha256("".join(boards).encode()).hexdigest()[:16] == "f3dffcee799210ec"


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_boards_are_connected_and_have_loops(shape):
    boards = [gn.maze(board, **shape) for board in range(200)]
    for text in boards:
        is_open = np.array([list(row) for row in text.splitlines()]) != "%"
        assert is_open.shape == shape.get("size", (7, 7))
        assert [text.count(symbol) for symbol in "PG."] == [1, 1, shape.get("food", 2)]
        assert ndimage.label(is_open)[1] == 1
        assert ndimage.label(~is_open, np.ones((3, 3)))[1] > 1  # a wall that one can walk around
    assert len(set(boards)) > (195 if shape.get("size") != (5, 5) else 30)


@pytest.mark.parametrize("obs_type", ["grid", "rgb"])
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "states"])
def test_a_drawn_board_plays_as_the_same_fixed_one(kind, obs_type):
    shape, rng = {"size": (8, 11), "food": 3, "ghosts": 2}, np.random.default_rng(0)
    shared = {"obs_type": obs_type, "ghost": "directional", **KINDS[kind]}
    drawing = gym.make(MAZES, **shape, **shared).unwrapped
    for seed in range(12 if obs_type == "grid" else 3):
        obs, info = drawing.reset(seed=seed)
        layout = gn.maze(info["board"], **shape)
        fixed = gym.make("PacmanNoisy-v3", layout=layout, **shared).unwrapped
        assert_same(obs, fixed.reset()[0])
        for env in (drawing, fixed):
            env.set_state(env.get_state(), seed=seed)
        for action in rng.integers(4, size=40):
            ours, theirs = drawing.step(action), fixed.step(action)
            assert ours[4].pop("board") == info["board"]
            assert_same(ours, theirs)


def test_the_vector_shows_the_walls_and_the_food():
    env = gym.make(MAZES, boards=[7])
    obs, planes = env.reset()[0], gym.make(MAZES, boards=[7], obs_type="grid").reset()[0]
    np.testing.assert_array_equal(obs[4:], planes[:2].ravel())
    np.testing.assert_allclose(obs[:4] * 6, np.argwhere(planes[2:])[:, :0:-1].ravel(), rtol=1e-6)


@pytest.mark.parametrize("boards", [range(30, 0, -7), [5, 2**31 - 1, 9]])
def test_each_reset_draws_one_of_the_boards(boards):
    envs = gym.make_vec(MAZES, 500, boards=boards, max_episode_steps=1)
    seen = [envs.reset(seed=0)[1]["board"]]
    seen += [envs.step(np.zeros(500, int))[4]["board"] for _ in range(2)][1:]
    assert (seen[0] != seen[1]).any()
    counts = (np.ravel(seen)[:, None] == list(boards)).sum(axis=0)
    assert counts.sum() == 1000
    assert_counts_follow(counts, np.full(len(boards), 1 / len(boards)))


@pytest.mark.parametrize(
    "wrong",
    [
        {"boards": 3},
        {"boards": []},
        {"boards": [-1]},
        {"boards": range(2**40)},
        {"size": 7},
        {"size": (4, 7)},
        {"size": (7.5, 7)},
        {"food": 0},
        {"food": 20},
        {"support": "states"},
    ],
    ids=str,
)
def test_bad_arguments_are_refused(wrong):
    with pytest.raises(gn.GridnoiseError, match=next(iter(wrong))):
        gym.make(MAZES, **wrong)


@pytest.mark.parametrize("boards", [range(5, 50, 3), [9, 2, 2**31 - 1]])
def test_boards_that_are_generated_once_play_as_those_generated_at_each_reset(boards, monkeypatch):
    def play():
        envs = gym.make_vec(MAZES, 16, boards=boards, obs_type="grid", mean=0.3)
        envs.reset(seed=0)
        steps = [envs.step(np.full(16, k % 4)) for k in range(200)]
        return len(envs.task.rules.starts), [(*step[:3], step[4]["board"]) for step in steps]

    n_stored, stored = play()
    monkeypatch.setattr("gridnoise_gym.tasks.mazes.task._FEW_BOARDS", 0)
    n_fresh, fresh = play()
    assert (n_stored, n_fresh) == (len(boards), 0)
    np.testing.assert_equal(stored, fresh)
