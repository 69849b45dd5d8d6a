"""Pacman's rules, targets, numbering and observations."""

import itertools
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from helpers import (
    CAPSULE_BOARD,
    assert_mean_is,
    digest_of_play,
    first_games,
    rollout,
)
from helpers.reference_pacman import Reference

from gridnoise_gym.kernels.dice import ROLLS
from gridnoise_gym.mdp.tables import EnumeratedTask
from gridnoise_gym.scoring.policies import random_legal_actions
from gridnoise_gym.tasks.outcomes import reachable_states
from gridnoise_gym.tasks.pacman import Pacman

NORTH, SOUTH, EAST, WEST = range(4)
WALLED_IN_GHOST = "%%%%%%%\n%P.%G%%\n%o.%%%%\n%%%%%%%"
OPEN_ROOM = "%%%%%\n%P .%\n% G %\n%o  %\n%%%%%"


def make(layout, **arguments):
    return gym.make("PacmanNoisy-v3", layout=layout, **arguments)


def play(layout, actions, **arguments):
    env = make(layout, **arguments)
    env.reset(seed=0)
    return [env.step(action)[1:3] for action in actions]


@pytest.mark.parametrize(
    ("layout", "counts"),
    [("v2", (312, 625, 982)), ("v3", (162, 324, 466)), ("v4", (200, 400, 626))],
)
def test_known_numbers_of_targets(layout, counts):
    supports = ("legal", "all", "states")
    assert tuple(make(layout, support=name).unwrapped.n_targets for name in supports) == counts


def test_blocked_moves_reach_more_states():
    assert len(reachable_states(Pacman("v3"), "", legal_only=False)) == 931


@pytest.mark.parametrize(
    ("layout", "mean", "expected"),
    [
        ("v2", 0, -404.826),
        ("v2", 0.3, -257.093),
        ("v3", 0, -487.535),
        ("v3", 0.3, -365.450),
        ("v4", 0, -500.777),
        ("v4", 0.3, -343.840),
    ],
)
def test_known_returns_of_the_random_policy(layout, mean, expected):
    envs, rng = (
        gym.make_vec("PacmanNoisy-v3", 30_000, layout=layout, mean=mean),
        np.random.default_rng(0),
    )
    returns, _ = first_games(
        envs, lambda _, info, __: random_legal_actions(rng, info["action_mask"])
    )
    assert_mean_is(returns, expected)


def reference_states(reference):
    found = [reference.start]
    seen = set(found)
    for state in found:
        for action in range(4 * (not state.end)):
            new = {after for after, _ in reference.step(state, action)} - seen
            seen |= new
            found += sorted(new, key=reference.index)
    return found


@pytest.mark.parametrize("bias", [None, 0.6, 1.0])
@pytest.mark.parametrize(
    "layout", [CAPSULE_BOARD, WALLED_IN_GHOST, OPEN_ROOM, "%%%%%\n%oP.%\n%%%%%"]
)
def test_every_clean_step_equals_the_reference(layout, bias):
    reference = Reference(layout, bias or 0)
    task = Pacman(layout) if bias is None else Pacman(layout, "directional", bias)
    table = EnumeratedTask(task, "").rules
    for state in reference_states(reference):
        index = reference.index(state)
        assert ["", "won", "lost"][table.statuses[index]] == state.end
        for action in range(4 * (not state.end)):
            span = slice(*table.firsts[4 * index + action :][:2])
            ours, theirs = Counter(), Counter()
            shares = np.diff(table.ends[span], prepend=0) / ROLLS
            for *outcome, share in zip(
                table.successors[span], table.rewards[span], shares, strict=True
            ):
                ours[tuple(outcome)] += share
            for (after, reward), share in reference.step(state, action).items():
                theirs[reference.index(after), reward] += share
            assert ours.keys() == theirs.keys()
            assert all(abs(ours[outcome] - theirs[outcome]) <= 1e-12 for outcome in ours)


@pytest.mark.parametrize("layout", [CAPSULE_BOARD, WALLED_IN_GHOST, OPEN_ROOM])
@pytest.mark.parametrize("support", ["legal", "all"])
def test_every_landing_equals_the_reference(layout, support):
    reference, task = Reference(layout), EnumeratedTask(Pacman(layout), "")
    start = (reference.start.pacman, *reference.start.ghosts)
    # The last mover varies slowest.
    poses = [pose[::-1] for pose in itertools.product(*map(reference.region, start[::-1]))]
    if support == "legal":
        legal = [start]
        for pose in legal:
            legal += set(itertools.product(*(reference.exits(c) or [c] for c in pose))) - set(legal)
        colour = lambda pose: (sum(pose[0]) - sum(start[0])) % 2  # noqa: E731
        poses = sorted((pose for pose in poses if pose in legal), key=colour)
    successors, rewards = task.landings(support)
    by_items = {
        reference.index(s) // task.n_poses: s for s in reference_states(reference) if not s.end
    }
    for items, state in by_items.items():
        landed = [reference.land(state, pose[0], pose[1:]) for pose in poses]
        assert successors[items].tolist() == [reference.index(after) for after, _ in landed]
        assert rewards[items].tolist() == [reward for _, reward in landed]


def test_a_jump_to_a_whole_state_pays_for_food_that_was_there():
    layout = "%%%%%%\n%.P.G%\n%%%%%%"
    reference, task = Reference(layout), EnumeratedTask(Pacman(layout), "")
    states = {reference.index(state): state for state in reference_states(reference)}
    successors, rewards = task.landings("states")
    for index, state in states.items():
        for target, reward in zip(successors[0], rewards[index // task.n_poses], strict=True):
            after = states[target]
            ending = {"": 0, "won": 500, "lost": -500}[after.end]
            assert reward == -1 + 10 * (after.pacman in state.food) + ending


def test_the_last_food_wins_even_under_a_ghost():
    assert play("%%%%%%\n%P .G%\n%%%%%%", [EAST, EAST]) == [(-1, False), (509, True)]


def test_a_capsule_lasts_forty_steps():
    env = make(WALLED_IN_GHOST, render_mode="ansi")
    env.reset(seed=0)
    scared_after = [(env.step(SOUTH), "S" in env.render())[1] for _ in range(45)]
    assert scared_after == [True] * 39 + [False] * 6


def test_a_game_that_has_ended_stays_and_pays_nothing():
    assert play("%%%%\n%P.%\n%%%%", [EAST, WEST]) == [(509, True), (0, True)]


def test_a_pacman_walled_in_has_one_target():
    with pytest.warns(UserWarning, match="cannot reach"):
        env = make("%%%%%\n%P%.%\n%%%%%", mean=5)
    assert env.unwrapped.n_targets == 1
    assert not env.reset(seed=0)[1]["action_mask"].any()
    assert {step[1] for step in rollout(env, 50)} == {-1}


def test_numbered_ghosts_move_in_their_order():
    obs, _ = make("%%%%%%%\n%2P.G3%\n%%%%%%%").reset()
    assert (obs[2:8:2] * 6).round().tolist() == [4, 1, 5]


def test_eight_ghosts_play():
    env = make(
        "%%%%%%%%%%\n%GGGGGGGG%\n%        %\n%Po     .%\n%%%%%%%%%%", mean=1, ghost="directional"
    )
    env.reset(seed=0)
    assert env.unwrapped.n_targets == 2 * 12**9
    assert all(env.observation_space.contains(step[0]) for step in rollout(env, 500))


def test_the_observations_of_the_start():
    vector, grid, index = (
        make("v3", obs_type=kind).reset()[0] for kind in ("vector", "grid", "index")
    )
    np.testing.assert_allclose(vector, [2 / 6, 1 / 6, 5 / 6, 4 / 6, 1, 1], rtol=1e-6)
    assert grid[0].sum() == 49 - 18
    assert np.argwhere(grid[1:]).tolist() == [[0, 3, 3], [0, 5, 1], [1, 1, 2], [2, 4, 5]]
    assert index == 1 + 18 * 12 + 324 * 3


@pytest.mark.parametrize("obs_type", ["vector", "grid", "rgb"])
def test_an_observation_holds_the_whole_state(obs_type):
    """States and observations pair off one to one."""
    pairs = set()
    kinds = ("index", obs_type)
    twins = [
        gym.make_vec(
            "PacmanNoisy-v3", 32, layout=CAPSULE_BOARD, obs_type=k, mean=0.3, support="states"
        )
        for k in kinds
    ]
    for envs in twins:
        envs.reset(seed=0)
    for by_index, other in zip(*(rollout(envs, 400) for envs in twins), strict=True):
        playing = ~by_index[2]
        pairs |= set(
            zip(by_index[0][playing], map(np.ndarray.tobytes, other[0][playing]), strict=True)
        )
    assert len(pairs) == len({index for index, _ in pairs}) == len({obs for _, obs in pairs}) > 300


def test_the_text_is_the_layout():
    env = make(CAPSULE_BOARD, render_mode="ansi")
    env.reset()
    assert env.render() == CAPSULE_BOARD.lstrip()


def test_pinned_trajectory():
    """Stored studies replay from their seeds. Never change these numbers."""
    env = make("v3", mean=0.3, std=0.1, noise_seed=7, obs_type="index")
    env.reset(seed=1)
    assert [env.step(action)[0] for action in [EAST, EAST, WEST, SOUTH, WEST, NORTH]] == [
        1266,
        1284,
        1266,
        1252,
        1269,
        1251,
    ]


@pytest.mark.parametrize(
    ("arguments", "digest"),
    [
        ({"layout": "smallClassic", "ghost": "directional", "std": 0.1}, "7d2c2a457a29"),
        (
            {"layout": CAPSULE_BOARD, "distribution": "poisson", "mean": 0.5, "support": "all"},
            "45b549aefccb",
        ),
        ({"layout": "v4", "std": 0.5, "support": "states", "noise_seed": 3}, "80daf713d40f"),
    ],
)
def test_pinned_long_trajectories(arguments, digest):
    assert digest_of_play("PacmanNoisy-v3", **arguments) == digest
