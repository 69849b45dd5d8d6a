"""Choosing boards: at a reset, by weights, and as layouts of one's own."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from helpers import assert_counts_follow, assert_same, rollout

import gridnoise_gym as gn
from gridnoise_gym.envs.states import EnvState
from gridnoise_gym.experiments.conditions import read_env
from gridnoise_gym.sb3 import NoisyVecEnv
from gridnoise_gym.tasks.boards import is_among

MAZES = "PacmanNoisy-Mazes-v0"
NOISE = {"mean": 0.3, "std": 0.2, "slip": 0.1}
FORK = "%%%%%%\n%P  .%\n% %% %\n%.  G%\n%%%%%%\n"
HOOK = "%%%%%%\n%.%.G%\n% % %%\n%  P %\n%%%%%%\n"


def drawn(envs, seed=0):
    return envs.reset(seed=seed)[1]["board"]


def test_a_reset_on_a_board_plays_as_an_env_of_that_board_alone():
    chosen, alone = gym.make(MAZES, **NOISE), gym.make(MAZES, boards=[77], **NOISE)
    assert_same(chosen.reset(seed=3, options={"board": 77}), alone.reset(seed=3))
    assert_same(chosen.step(1), alone.step(1))
    assert chosen.reset()[1]["board"] != 77


def test_a_vector_env_takes_one_board_or_one_for_each_env():
    envs, alone = gym.make_vec(MAZES, 3), gym.make_vec(MAZES, 3, boards=[5])
    assert_same(envs.reset(seed=0, options={"board": 5}), alone.reset(seed=0))
    free = drawn(envs)[1]
    assert [*envs.reset(seed=0, options={"board": [7, None, 9]})[1]["board"]] == [7, free, 9]
    envs.reset(options={"board": np.array([1, 2, 3]), "reset_mask": np.array([0, 0, 1], bool)})
    assert [*envs.step([0, 0, 0])[4]["board"]] == [7, free, 3]


@pytest.mark.parametrize("layouts", [None, [FORK, HOOK] * 3], ids=["generated", "layouts"])
def test_draws_follow_their_weights(layouts):
    envs, weights = gym.make_vec(MAZES, 20_000, layouts=layouts), np.array([3, 0, 0.5, 6.5, 0])
    envs.set_boards([4, 0, 2, 1, 5], weights)
    assert_counts_follow(
        np.bincount(drawn(envs), minlength=6), np.array([0, 6.5, 0.5, 0, 3, 0]) / 10
    )
    envs.set_boards(range(1, 5, 3))
    assert_counts_follow(np.bincount(drawn(envs)), np.array([0, 0.5, 0, 0, 0.5]))


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_automatic_resets_draw_from_the_choice_and_running_episodes_go_on(mode):
    envs = gym.make_vec(MAZES, 32, boards=[1], autoreset_mode=mode, max_episode_steps=4)
    envs.reset(seed=0)
    envs.step(np.zeros(32, int))
    envs.set_boards([8, 9], [1, 1e-300])
    boards = np.array([step[4]["board"] for step in rollout(envs, 6)])
    assert (set(boards[0]), set(boards[-1])) == ({1}, {8})
    envs.set_boards(None)
    assert set(drawn(envs)) == {1}


def test_copies_and_saved_states_keep_the_choice_and_share_none():
    env, other = gym.make(MAZES).unwrapped, gym.make(MAZES).unwrapped
    env.reset(seed=0)
    before = env.get_state()
    env.set_boards([3, 4, 5], [1, 2, 3])
    other.set_state(pickle.loads(pickle.dumps(env.get_state())))
    twins = [other, copy.copy(env), copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    expected = [env.reset()[1]["board"] for _ in range(30)]
    env.set_state(before)
    assert set(expected) == {3, 4, 5}
    assert all([twin.reset()[1]["board"] for _ in range(30)] == expected for twin in twins)
    assert env.reset()[1]["board"] > 5
    envs = gym.make_vec(MAZES, 4)
    envs.set_state(other.get_state())
    assert envs.get_state().choice == other.get_state().choice
    assert set(drawn(envs)) <= {3, 4, 5}


def test_a_state_that_was_pickled_without_a_choice_opens():
    state = EnvState.__new__(EnvState)
    state.__setstate__([b"task", False, b"states", b"streams", None, None])
    assert state == EnvState(b"task", False, b"states", b"streams")


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda envs: envs.set_boards([0, 2]), r"boards\[1\] must be .* 0 to 1"),
        (lambda envs: envs.set_boards(range(3)), r"boards\[-1\] must be"),
        (lambda envs: envs.set_boards([]), "a range or a list"),
        (lambda envs: envs.set_boards("01"), "a range or a list"),
        (lambda envs: envs.set_boards([0.0]), "whole numbers"),
        (lambda envs: envs.set_boards([0, 1], [1, -1]), r"weights\[1\] must be .* not -1"),
        (lambda envs: envs.set_boards([0, 1], [np.nan, 1]), r"weights\[0\] must be .* not nan"),
        (lambda envs: envs.set_boards([0, 1], [np.inf, 1]), "finite"),
        (lambda envs: envs.set_boards([0, 1], [0, 0]), "All weights are 0"),
        (lambda envs: envs.set_boards([0, 1], [1]), "2 numbers, one for each board"),
        (lambda envs: envs.reset(seed=9, options={"board": 2, "context": NOISE}), "board must be"),
        (lambda envs: envs.reset(options={"board": [0, 1, 0]}), "one for each of the 2 envs"),
        (lambda envs: envs.reset(options={"board": 0, "context": {"slip": 2}}), "slip"),
    ],
)
def test_a_bad_choice_names_its_cause_and_changes_nothing(call, words):
    envs = gym.make_vec(MAZES, 2, layouts=[FORK, HOOK])
    envs.set_boards([1, 0], [1, 5])
    envs.reset(seed=0)
    before = envs.get_state(), envs.context
    with pytest.raises(gn.GridnoiseError, match=words):
        call(envs)
    assert (envs.get_state(), envs.context) == before


def test_an_env_with_one_board_refuses_a_choice():
    env = gym.make("PacmanNoisy-v3")
    for call in (lambda: env.reset(options={"board": 0}), lambda: env.unwrapped.set_boards([0])):
        with pytest.raises(gn.GridnoiseError, match="single board"):
            call()


@pytest.mark.parametrize("obs_type", ["grid", "egocentric", "rgb"])
@pytest.mark.parametrize("layout", [HOOK, "%%%%%\n%P.G%\n%%%%%\n", "v4"], ids=["hook", "row", "v4"])
def test_a_layout_has_the_mdp_and_the_observations_of_the_fixed_game(layout, obs_type):
    env = gym.make(MAZES, layouts=[layout], obs_type=obs_type, **NOISE).unwrapped
    fixed = gym.make("PacmanNoisy-v3", layout=layout, obs_type=obs_type, **NOISE).unwrapped
    for seed in range(20):
        assert_same(env.reset(seed=seed)[0], fixed.reset(seed=seed)[0])
        for each in env, fixed:  # the same chance from here on
            each.set_state(each.get_state(), seed)
        ended = False
        while not ended:
            action = np.random.default_rng(seed := seed + 1).integers(4)
            assert_same((step := env.step(action))[:4], fixed.step(action)[:4])
            ended = step[2]


def test_numbered_ghosts_keep_their_order():
    text = "%%%%%%\n%2 P1%\n%.   %\n%%%%%%\n"
    ours, fixed = gym.make(MAZES, layouts=[text]), gym.make("PacmanNoisy-v3", layout=text)
    assert_same(ours.reset(seed=0)[0][:6], fixed.reset(seed=0)[0][:6])
    assert gn.optimal_returns(ours, [0]) == pytest.approx(gn.MDP.from_env(fixed).solve().value)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"layouts": [FORK, gn.maze(0)]}, r"layouts\[1\]: .*size=\(7, 7\), but layouts\[0\] has"),
        ({"layouts": [FORK, FORK.replace(".", " ", 1)]}, r"food=1, but layouts\[0\] has food=2"),
        ({"layouts": [FORK, FORK.replace("G", " ")]}, "ghosts=0, but"),
        ({"layouts": [FORK], "food": 3}, "food=2, but the env has food=3"),
        ({"layouts": [FORK.replace(".", "o", 1)]}, "line 2, column 5: a capsule"),
        ({"layouts": [HOOK.replace("% % %%", "%%% %%")]}, "line 2, column 2: Pacman cannot reach"),
        ({"layouts": [FORK.replace("P", " ")]}, "exactly one Pacman"),
        ({"layouts": [FORK.replace(".", " ")]}, "no food"),
        ({"layouts": [f"{'%' * 32}\n%P.{' ' * 28}%\n{'%' * 32}"]}, "at most 31"),
        ({"layouts": [FORK, "missing.lay"]}, r"layouts\[1\]: .*neither a file"),
        ({"layouts": FORK}, "a list"),
        ({"layouts": []}, "at least one"),
        ({"layouts": [FORK], "boards": [1]}, "from 0 to 0"),
    ],
)
def test_layouts_that_do_not_match_are_refused(arguments, words):
    with pytest.raises(gn.GridnoiseError, match=words):
        gym.make(MAZES, **arguments)


def test_layout_files_go_into_a_runs_settings_as_text(tmp_path):
    (tmp_path / "a.lay").write_text(HOOK.replace("\n", "\r\n"), "utf-16")
    entry = read_env({"id": MAZES, "layouts": [FORK, "a.lay"]}, tmp_path)
    for layouts in entry["layouts"], [FORK, tmp_path / "a.lay"]:
        assert gym.make(MAZES, layouts=layouts).unwrapped.task.layout(1) == HOOK


def test_the_adapter_of_stable_baselines_chooses_boards():
    def boards():
        envs.reset()
        return [info["board"] for info in envs.reset_infos]

    envs = NoisyVecEnv(MAZES, 2, boards=[0])
    envs.set_options([{"board": 5, "context": {"slip": 0.5}}, {}])
    assert (boards(), [each.slip for each in envs.get_attr("context")]) == ([5, 0], [0.5, 0])
    envs.env_method("set_boards", [6, 7], weights=[0, 1])
    assert boards() == [7, 7]
    with pytest.raises(gn.GridnoiseError, match="share their boards"):
        envs.env_method("set_boards", [6], indices=[0])
    envs.set_options([{"board": -1, "context": {"slip": 0.1}}, {}])
    with pytest.raises(gn.GridnoiseError, match="board must be"):
        envs.reset()
    assert envs.get_attr("context")[0].slip == 0.5


def test_boards_are_among_others_exactly_if_they_are_a_subset():
    some = [range(0, 12, 2), range(0, 12, 4), range(9), range(8, 0, -2), range(0, 7, 3)]
    some += [np.array(each) for each in some]
    for ours in some:
        assert [is_among(ours, each) for each in some] == [{*ours} <= {*each} for each in some]
