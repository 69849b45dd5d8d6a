"""The `"egocentric"` observation is a window cut from the `"grid"` one."""

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from helpers import CAPSULE_BOARD, assert_equal_in_step, run_built_in
from helpers.own_agents import Northerly

import gridnoise_gym as gn

V3, MAZES = "PacmanNoisy-v3", "PacmanNoisy-Mazes-v0"


def window(grid, n_ghosts, radius):
    """The view around Pacman, from the planes of the whole board."""
    ghosts, rest = grid[3 : 3 + n_ghosts], grid[3 + n_ghosts :]
    planes = [1 - grid[0], grid[1], ghosts.sum(axis=0)]
    if len(rest):
        planes += [rest[0], (rest[1:] > 0).sum(axis=0), rest[1:].max(axis=0)]
    ((y, x),), side = np.argwhere(grid[2]), 2 * radius + 1
    view = np.pad(planes, [(0, 0), *[(radius, radius)] * 2])[:, y : y + side, x : x + side]
    view[0] = 1 - view[0]
    return view


@pytest.mark.parametrize("radius", [1, 4, 30])
@pytest.mark.parametrize(
    ("env_id", "size", "n_ghosts", "arguments"),
    [
        (V3, 3, 1, {}),
        (V3, 130, 1, {}),  # so many envs look their observations up
        (V3, 20, 2, {"layout": CAPSULE_BOARD}),
        (MAZES, 20, 1, {"size": (9, 12), "food": 5}),
        (MAZES, 20, 1, {"size": (31, 31), "food": 70}),
        (MAZES, 20, 2, {"size": (5, 6), "ghosts": 2}),
    ],
    ids=["v3", "tables", "capsules", "boards", "largest", "two ghosts"],
)
def test_the_view_is_a_window_on_the_board(env_id, size, n_ghosts, arguments, radius):
    centred, whole = (
        gym.make_vec(env_id, size, mean=1, **arguments, **view)
        for view in ({"obs_type": "egocentric", "view_radius": radius}, {"obs_type": "grid"})
    )
    views, grids = [centred.reset(seed=0)[0]], [whole.reset(seed=0)[0]]
    for actions in np.random.default_rng(0).integers(4, size=(30, size)):
        views.append(centred.step(actions)[0])
        grids.append(whole.step(actions)[0])
    expected = [window(grid, n_ghosts, radius) for grid in np.concatenate(grids)]
    np.testing.assert_array_equal(np.concatenate(views), expected)
    assert all(map(centred.observation_space.contains, views))
    assert np.any(expected, axis=(0, 2, 3)).all()  # each plane has shown something


@pytest.mark.parametrize("env_id", [V3, MAZES])
def test_single_and_vector_envs_agree(env_id):
    arguments = {"obs_type": "egocentric", "view_radius": 2, "slip": 0.2}
    check_env(gym.make(env_id, **arguments).unwrapped, skip_render_check=True)
    sync = gym.make_vec(env_id, 3, "sync", {"autoreset_mode": "SameStep"}, **arguments)
    assert_equal_in_step(gym.make_vec(env_id, 3, autoreset_mode="SameStep", **arguments), sync, 60)


def test_one_space_serves_every_size():
    small, large = (gym.make(MAZES, size=(n, n), obs_type="egocentric") for n in (7, 11))
    assert small.observation_space == large.observation_space
    assert small.observation_space.shape == (3, 9, 9)


def test_the_exact_tools_show_the_envs_own_radius():
    class Seeing(Northerly):
        def predict(self, observations, action_masks):
            assert observations.shape[1:] == (3, 3, 3)
            return super().predict(observations, action_masks)

    view = {"obs_type": "egocentric", "view_radius": 1}
    fixed = gym.make(V3, layout=gn.maze(0), **view)
    value = gn.MDP.from_env(fixed).evaluate(gn.policy_of(Seeing(), fixed)).value
    assert gn.score_on_boards(Seeing(), gym.make(MAZES, **view), [0])["return"][0] == value


@pytest.mark.parametrize("radius", [0, 31, 2.5, True, "4"])
def test_a_bad_radius_is_refused(radius):
    for make in gym.make, gym.make_vec:
        with pytest.raises(gn.GridnoiseError, match="view_radius must be a whole number from 1 to"):
            make(MAZES, obs_type="egocentric", view_radius=radius)


def test_a_radius_needs_the_view():
    with pytest.raises(gn.GridnoiseError, match="no effect unless obs_type='egocentric'"):
        gym.make(V3, view_radius=2)
    with pytest.raises(gn.GridnoiseError, match="obs_type cannot be 'egocentric'"):
        gym.make("PongNoisy-v0", obs_type="egocentric")


def test_a_tabular_learner_keeps_to_the_view(tmp_path):
    view = {"obs_type": "egocentric", "view_radius": 1}
    with pytest.raises(gn.GridnoiseError, match="cannot keep to a centred view"):
        gn.Population(gym.make(V3, **view), 1)
    changes = {"agents": 1, "rounds": 1, "train_games": 50, "final_rounds": 1, "exact_agents": 1}
    changes |= {"envs": [{"id": V3, **view}], "levels": [{}], "protocols": ["generalization"]}
    (row,) = run_built_in("indoor-training", tmp_path, pictures=True, **changes)["agents"].iloc
    env = gym.make(V3, **view)
    agent = gn.QLearning(env, seed=int(row["agent_seed"])).learn(episodes=50)
    q = agent.legal_values(*env.unwrapped.view_states(range(1296)))
    value = gn.MDP.from_env(env).evaluate(gn.greedy_policy(q)).value
    assert row["exact_return"] == pytest.approx(value)
