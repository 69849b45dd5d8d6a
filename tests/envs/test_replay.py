"""`BoardReplay`: its priorities, its weights and its pool."""

import copy

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import assert_counts_follow, assert_same, rollout

import gridnoise_gym as gn
from gridnoise_gym.sb3 import NoisyVecEnv, VectorPPOAgent

MAZES = "PacmanNoisy-Mazes-v0"


def make(count=64, boards=range(6), mode="SameStep", **more):
    return gym.make_vec(MAZES, count, size=(5, 6), boards=boards, autoreset_mode=mode, **more)


def episodes_of(envs, steps):
    """Play at random, and list the finished episodes in order."""
    envs.reset(seed=0)
    sums, rows = np.zeros(envs.num_envs), []
    for _, rewards, terminated, truncated, info in rollout(envs, steps):
        sums, last = sums + rewards, info.get("final_info", info)
        for i in np.flatnonzero(terminated | truncated):
            rows.append((last["board"][i], sums[i], last["is_success"][i]))
            sums[i] = 0
    return pd.DataFrame(rows, columns=["board", "return", "won"]).groupby("board")


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
@pytest.mark.parametrize("priority", ["regret", "best_return", "learnability", "uniform"])
def test_each_priority_follows_from_the_finished_episodes(priority, mode):
    envs = gn.BoardReplay(make(mode=mode, slip=0.1), priority, memory=10**6)
    by_board = episodes_of(envs, 150)
    means, wins = by_board["return"].mean(), by_board["won"].mean()
    expected = {
        "regret": gn.optimal_returns(envs, range(6)) - means,
        "best_return": by_board["return"].max() - means,
        "learnability": wins * (1 - wins),
        "uniform": 0 * means,
    }
    assert wins.any()
    assert envs.priorities == pytest.approx(expected[priority].to_numpy())


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_the_oracles_gaps_give_each_episodes_regret_where_nothing_is_left_to_chance(mode):
    """In DoorKey without noise, the gaps and the value cut off are the optimum minus the return."""
    doors = {"id": "DoorKeyNoisy-Mazes-v0", "size": (5, 6), "boards": range(6)}
    game = gym.make_vec(**doors, num_envs=64, autoreset_mode=mode, max_episode_steps=8)
    with pytest.raises(gn.GridnoiseError, match="masked=False"):  # The replay adds its own oracle.
        episodes_of(gn.BoardReplay(game, "oracle_gaps"), 60)
    envs = gn.BoardReplay(gn.VectorOracle(game, masked=False), "oracle_gaps", memory=1)
    by_board = episodes_of(envs, 60)
    assert 0 < by_board["won"].mean().mean() < 1  # The other episodes were truncated.
    regrets = gn.optimal_returns(gym.make(**doors), range(6)) - by_board["return"].last()
    assert envs.priorities == pytest.approx(regrets.to_numpy(), abs=1e-3)


def test_older_episodes_fade():
    envs = gn.BoardReplay(make(), "best_return", memory=1)
    returns = episodes_of(envs, 50)["return"]
    assert envs.priorities == pytest.approx((returns.max() - returns.last()).to_numpy())


def until_new_weights(envs):
    before = envs.weights
    for actions in np.random.default_rng(0).integers(4, size=(1000, envs.num_envs)):
        envs.step(actions)
        if not np.array_equal(envs.weights, before):
            return
    raise AssertionError("The weights never changed.")


def test_draws_go_by_rank():
    envs = gn.BoardReplay(make(5000), staleness=0, temperature=0.5)
    envs.reset(seed=0)
    assert envs.weights == pytest.approx(np.full(6, 1 / 6))
    until_new_weights(envs)
    by_rank = pd.Series(envs.priorities).rank(ascending=False).to_numpy() ** -2.0
    assert envs.weights == pytest.approx(by_rank / by_rank.sum())
    assert_counts_follow(np.bincount(envs.reset()[1]["board"], minlength=6), envs.weights)


def test_staleness_brings_back_a_board_that_its_rank_would_starve():
    def fewest_episodes(staleness):
        envs = gn.BoardReplay(make(boards=range(20)), temperature=0.01, staleness=staleness)
        return episodes_of(envs, 1000).size().min()

    assert fewest_episodes(0.5) > 3 * fewest_episodes(0)


def test_new_boards_replace_the_lowest_and_stay_among_the_envs_own():
    envs = gn.BoardReplay(make(boards=range(0, 10**9, 7)), capacity=8, renewal=0.01)
    envs.reset(seed=0)
    first = set(envs.boards)
    until_new_weights(envs)
    assert (len(envs.boards), len(set(envs.boards) - first)) == (8, 2)
    assert not (envs.boards % 7).any()
    lone = make()
    lone.set_boards([11, 12, 11])
    assert set(episodes_of(gn.BoardReplay(lone, "learnability"), 100).groups) == {11, 12}


def test_a_seed_repeats_a_run_and_a_copy_goes_on_alike():
    envs = gn.BoardReplay(make(boards=None), "best_return", capacity=10)
    runs = [(envs.reset(seed=4), rollout(envs, 100)) for _ in range(2)]
    assert_same(*runs)
    twin = copy.deepcopy(envs)
    assert_same(rollout(twin, 100), rollout(envs, 100))


def test_new_noise_brings_new_optima():
    envs = gn.BoardReplay(make(), memory=10**6)
    episodes_of(envs, 100)
    envs.unwrapped.set_context(slip=1)  # so that no policy is better than another
    rollout(envs, 3000)
    assert np.abs(envs.priorities).max() < 200 < gn.optimal_returns(make(), range(6)).min()


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: gn.BoardReplay(make(), "regrets"), "Did you mean 'regret'"),
        (lambda: gn.BoardReplay(make(), staleness=2), "staleness"),
        (lambda: gn.BoardReplay(gym.make(MAZES)), "native vector env"),
        (lambda: gn.BoardReplay(gym.make_vec("PacmanNoisy-v3", 2)), "single board"),
        (lambda: gn.BoardReplay(make(2, slip=[0, 0.1])), "one context"),
        (lambda: gn.BoardReplay(make(max_states=10)), "enumeration"),
        (lambda: gn.BoardReplay(gn.BoardReplay(make())), "only one"),
        (lambda: gn.BoardReplay(gym.wrappers.vector.NormalizeReward(make())), "NormalizeReward"),
        (lambda: NoisyVecEnv(gn.BoardReplay(make())).set_boards([0]), "BoardReplay sets"),
        (lambda: VectorPPOAgent(make(), replay="regrets"), "replay"),
    ],
)
def test_what_would_give_wrong_priorities_is_refused(build, words):
    with pytest.raises(gn.GridnoiseError, match=words):
        build()


def test_ppo_replays_by_its_setting_and_again_after_loading(tmp_path):
    def largest_share(envs):
        return np.bincount([*np.ravel([envs.reset()[1]["board"] for _ in range(50)])]).max() / 3200

    first, second, plain = (make(boards=range(30)) for _ in range(3))
    VectorPPOAgent(first, replay="regret").learn(8192).save(tmp_path / "agent.npz")
    VectorPPOAgent.load(tmp_path / "agent.npz", second).learn(8192)
    VectorPPOAgent(plain).learn(8192)
    # The first rank alone has 0.7 / (1 + 1/2 + ... + 1/30) = 0.175, against 0.033 for each.
    assert min(map(largest_share, (first, second))) > 0.1 > largest_share(plain)
