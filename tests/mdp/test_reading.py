"""States that a user can read: one board's MDP, its observations and fields, and a policy's q."""

import gymnasium as gym
import numpy as np
import pytest

import gridnoise_gym as gn
from gridnoise_gym.tasks.pacman import Pacman

MAZES = "PacmanNoisy-Mazes-v0"


@pytest.mark.parametrize("obs_type", ["vector", "egocentric"])
def test_a_boards_mdp_shows_what_the_env_shows(obs_type):
    env = gym.make(MAZES, slip=0.2, obs_type=obs_type)
    mdp = gn.MDP.from_env(env, board=11)
    twin = gym.make("PacmanNoisy-v3", layout=gn.maze(11), slip=0.2, obs_type="index")
    assert mdp.solve().value == pytest.approx(gn.optimal_returns(env, [11])[0])

    env.reset(seed=0, options={"board": 11})
    state, _ = twin.reset(seed=0)
    policy, seen, states = mdp.solve().policy[0], [], []
    for seed in range(5):  # The same slips and moves of the ghost need the same generator.
        env.unwrapped.np_random = np.random.default_rng(seed)
        twin.unwrapped.np_random = np.random.default_rng(seed)
        action = policy[state]
        seen.append(env.step(action)[0])
        states.append(state := twin.step(action)[0])
    assert np.array_equal(mdp.with_context(slip=0).observations(states), seen)


def test_pacmans_fields_agree_with_his_planes():
    mdp = gn.MDP.from_env(gym.make("PacmanNoisy-v3", obs_type="grid"))
    table, planes = mdp.describe(), mdp.observations()
    states = table["state"]
    assert planes[states, 2, table["row"], table["column"]].all()
    assert planes[states, 3, table["ghost1_row"], table["ghost1_column"]].all()
    assert np.array_equal(table["food_left"], planes[:, 1].sum(axis=(1, 2)))
    # These two cells are two rows apart, and the walk between them goes around a wall.
    around = table.query("row == 1 and column == 3 and ghost1_row == 3 and ghost1_column == 3")
    assert set(around["ghost_distance"]) == {6}


@pytest.mark.parametrize("env_id", ["BreakoutNoisy-v0", "PongNoisy-v0", "LoCANoisy-v0"])
def test_the_players_row_is_that_of_the_picture(env_id):
    env = gym.make(env_id, obs_type="index")
    state, native = env.reset(seed=0)[0], env.unwrapped
    table = gn.MDP.from_env(env).describe([state])
    assert table["row"].item() == native.task.player_cell(native.state_records[0])[0]
    assert set(native.task.situations) <= set(table)
    assert len(native.task.action_names) == env.action_space.n


def test_a_users_task_has_its_index_alone_unless_it_names_fields():
    class Named(Pacman):
        def describe(self, states):
            return {"double": 2 * np.arange(2) if len(states) > 1 else []}

    lake = gn.add_noise(gym.make("FrozenLake-v1"))
    assert gn.MDP.from_env(lake).describe().to_dict("list") == {"state": [*range(16)]}
    mdp = gn.MDP.from_env(gn.NoisyEnv(task=Named))
    assert mdp.describe([4, 2]).to_dict("list") == {"state": [4, 2], "double": [0, 2]}
    with pytest.raises(gn.GridnoiseError, match="one value for each state"):
        mdp.describe([4])


def test_bad_boards_states_and_wrappers_are_refused():
    env = gym.make("PacmanNoisy-v3")
    with pytest.raises(gn.GridnoiseError, match="has a single board"):
        gn.MDP.from_env(env, board=0)
    with pytest.raises(gn.GridnoiseError, match="board must be"):
        gn.MDP.from_env(gym.make(MAZES), board=-1)
    mdp = gn.MDP.from_env(gym.wrappers.FrameStackObservation(env, 2))
    with pytest.raises(gn.GridnoiseError, match=r"states\[0\] must be"):
        mdp.describe([mdp.n_states])
    with pytest.raises(gn.GridnoiseError, match="FrameStackObservation"):
        mdp.observations([0])


@pytest.mark.parametrize(("horizon", "discount"), [(1, 1), (7, 1), (40, 0.9), (None, 0.9)])
@pytest.mark.parametrize("masked", [True, False])
def test_a_policys_q_is_the_value_of_another_first_action(horizon, discount, masked):
    mdp = gn.MDP.from_env(gym.make("PacmanNoisy-v3", slip=0.2, mean=0.1))
    policy, playing = gn.greedy_policy(mdp.action_mask), ~mdp.terminal
    found = mdp.evaluate(policy, horizon=horizon, discount=discount, masked=masked)
    later = np.zeros(mdp.n_states)
    if horizon != 1:
        later = mdp.evaluate(policy, horizon=horizon and horizon - 1, discount=discount).values
    expected = mdp.rewards + discount * (mdp.to_sparse() @ later).reshape(-1, 4)
    if masked:
        expected = np.where(mdp.action_mask, expected, -np.inf)
    assert found.q[playing] == pytest.approx(expected[playing], abs=1e-5)


def test_the_q_of_the_optimal_policy_by_step_is_the_optimal_q():
    mdp = gn.MDP.from_env(gym.make("PacmanNoisy-v3", slip=0.2, max_episode_steps=12))
    best = mdp.solve()
    assert mdp.evaluate(best.policy).q == pytest.approx(best.q)
