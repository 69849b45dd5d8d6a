"""A user's maze game: the manual's, and mistakes in others."""

import itertools
import pickle
import re
import sys
import types

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from helpers import KINDS, ROOT, assert_same, rollout
from helpers.maze_games import (
    assert_oracle_agrees,
    assert_play_earns_the_optimum,
    assert_review_adds_up,
    assert_solvers_agree,
    symbols_of,
)

import gridnoise_gym as gn
from gridnoise_gym.tasks.mazes import Counter, MazeGame, Thing, WallThing

ID = "DoorKeyNoisy-Mazes-v0"  # Each test gives it another task, so none need register an id.
RED = 255, 0, 0
GEM = Thing("gem", "*", RED)


@pytest.fixture
def courier(monkeypatch):
    """The manual's game, in a module of its own."""
    module = types.ModuleType("courier")
    monkeypatch.setitem(sys.modules, "courier", module)
    page = (ROOT / "docs/own-maze-game.md").read_text()
    exec(re.findall(r"```python\n(.*?)```", page, re.DOTALL)[0], vars(module))
    return module.Courier


def game(rule=lambda turn: None, things=(GEM,), counters=(), planes=None):
    class Mine(MazeGame):
        def __init__(self, **maze):
            super().__init__(things, counters, planes=planes, **maze)

        def play(self, turn):
            return rule(turn)

    return Mine


def test_the_manuals_game_has_exact_answers(courier):
    assert_play_earns_the_optimum(ID, 0, task=courier, size=(6, 7), **KINDS["all"])
    assert_solvers_agree(ID, task=courier, size=(6, 7))
    assert_review_adds_up(ID, task=courier, size=(6, 7), slip=0.2)


@pytest.mark.parametrize("noise", [{"mean": 0.2}, {"std": 0.2}], ids=str)
def test_the_oracle_ignores_dead_ends_that_no_episode_reaches(courier, noise):
    # Without a parcel on the board or in his hands, the courier would walk for ever.
    assert_oracle_agrees(ID, task=courier, size=(6, 7), **noise)


@pytest.mark.parametrize("obs_type", ["vector", "grid", "egocentric", "rgb"])
def test_the_manuals_game_plays_on_from_a_spec_and_from_a_pickle(courier, obs_type):
    env = gym.make(ID, task=courier(3, size=(6, 8)), obs_type=obs_type, mean=0.3)
    again = gym.make(EnvSpec.from_json(env.spec.to_json()))
    assert_same(env.reset(seed=0), again.reset(seed=0))
    twin, steps = pickle.loads(pickle.dumps(env)), rollout(env, 30)
    assert all(step[0] in env.observation_space for step in steps)
    assert_same([rollout(again, 30), rollout(twin, 30)], [steps, steps])


def test_the_manuals_game_can_be_replayed_by_its_regret(courier):
    envs = gym.make_vec(ID, 16, task=courier, boards=range(5), max_episode_steps=30)
    envs = gn.BoardReplay(envs, priority="regret")
    envs.reset(seed=0)
    rollout(envs, 70)
    assert sorted(envs.boards) == [0, 1, 2, 3, 4]
    assert (np.asarray(envs.priorities) > 0).all()


def test_games_that_differ_only_in_their_rule_share_no_answers():
    def paying(amount):
        def rule(turn):
            if turn.thing:
                turn.reward = amount
                turn.win()

        return gym.make(ID, task=game(rule))

    assert [gn.optimal_returns(paying(amount), [0]).item() for amount in (1, 2)] == [1, 2]


def test_the_oracle_refuses_values_that_no_policy_attains():
    def rule(turn):  # The gem pays 1, and the next step costs 3. To wait before it is free.
        if not turn.any_left("gem"):
            turn.reward = -3
            turn.lose()
        elif turn.thing:
            turn.take()
            turn.reward = 1

    env = gym.make(ID, task=game(rule), layouts=["%%%%%\n% P*%\n%%%%%"])
    with pytest.raises(gn.GridnoiseError, match="discount"):
        gn.Oracle(env, masked=False).reset()
    _, info = gn.Oracle(env, masked=False, discount=0.9).reset()
    assert info["optimal_value"] == pytest.approx(0, abs=1e-6)


def test_no_kind_moves_another_however_many_there_are():
    def boards(counts, shares):
        things = [Thing(s, s, RED, count) for s, count in zip("abcde", counts, strict=True)]
        things += [WallThing(s, s, RED, share) for s, share in zip("xy", shares, strict=True)]
        env = gym.make(ID, task=game(things=things)).unwrapped
        return np.array([symbols_of(env.board_layout(board)) for board in range(40)])

    full, few = boards([4, 5, 4, 5, 4], [0.5, 0.5]), boards([0, 5, 1, 2, 4], [0.1, 0.5])
    for symbol, count in zip("Pabcde", [1, 4, 5, 4, 5, 4], strict=True):
        assert set((full == symbol).sum(axis=(1, 2))) == {count}
    assert_same((full == "x").sum(axis=(1, 2)), (full == "y").sum(axis=(1, 2)))
    assert (set(full[full != few]), set(few[full != few])) == (set("acdx"), set(" %"))


@pytest.mark.parametrize("obs_type", ["vector", "grid", "egocentric", "rgb"])
def test_what_the_planes_leave_out_is_hidden(obs_type):
    def seen(planes, trap_row, start):
        counters = [Counter("fuel", 2, 5), Counter("secret", start, 5)]
        task = game(things=[Thing("trap", "x", RED), GEM], counters=counters, planes=planes)
        layout = f"%%%%\n%P*%\n%{trap_row}%\n%%%%"
        return gym.make(ID, task=task, layouts=[layout], obs_type=obs_type).reset()[0]

    assert_same(seen(["gem", "fuel"], "x ", 1), seen(["gem", "fuel"], " x", 4))
    assert (seen(None, "x ", 1) != seen(None, " x", 1)).any()
    assert (seen(None, "x ", 1) != seen(None, "x ", 4)).any()
    if obs_type == "grid":
        planes = seen(["gem", "trap", "secret", "fuel"], "x ", 4)
        assert planes[1:, 1:3, 1:3].reshape(5, 4).tolist() == [
            *([0, 1, 0, 0], [0, 0, 1, 0], [4, 0, 0, 0], [2, 0, 0, 0], [1, 0, 0, 0])
        ]


def test_counters_are_clipped_and_a_game_needs_no_things():
    def rule(turn):
        turn.counters["up"] += 2
        turn.counters["down"] -= 2

    task = game(rule, [], [Counter("up", 0, 3), Counter("down", 3, 4)])
    env = gym.make(ID, task=task, layouts=["%%%\n%P%\n%%%"], slip=0.5)
    env.reset()
    assert [(env.step(0)[0][-2:] * [3, 4]).round().tolist() for _ in range(2)] == [[2, 1], [3, 0]]
    assert gn.optimal_returns(env, [0]) == 0


def paying_in_turn(turn, rewards=itertools.count()):  # noqa: B008
    turn.reward = next(rewards)


@pytest.mark.parametrize(
    ("mistake", "words"),
    [
        (lambda: game(lambda turn: 1.0), "return nothing"),
        (lambda: game(lambda turn: setattr(turn, "reward", np.nan)), "finite reward"),
        (lambda: game(lambda turn: turn.take()), "bare floor"),
        (lambda: game(lambda turn: turn.any_left("gems")), "Did you mean 'gem'"),
        (lambda: game(lambda turn: turn.counters.update(typo=1)), "add none"),
        (lambda: game(lambda t: t.counters.update(n=0.5), [], [Counter("n", 0, 1)]), "whole"),
        (lambda: game(paying_in_turn), "two answers"),
        (lambda: game(things=GEM), "things must be a list"),
        (lambda: game(things=[GEM, Thing("gem", "g", RED)]), "name 'gem' twice"),
        (lambda: game(things=[Thing("pit", "p", RED)]), "symbol 'P' twice"),
        (lambda: game(things=[WallThing(s, s, RED, 0.6) for s in "xy"]), "sum to at most 1"),
        (lambda: game(counters=[Counter(name, 0, 255) for name in "ab"]), "cases"),
        (lambda: game(counters=[Counter("row", 0, 1)]), "player's position"),
        (lambda: game(planes=["gems"]), "Did you mean 'gem'"),
        (lambda: game(counters=[Counter("n", 0, 1)], planes=["n", "gem"]), "before the counters"),
        (lambda: Thing("gem", "%", RED), "one ASCII character"),
        (lambda: Thing("gem", "*", "red"), "colour of gem"),
        (lambda: Counter("fuel", 9, 5), "start of fuel"),
    ],
)
def test_mistakes_are_refused(mistake, words):
    with pytest.raises(gn.GridnoiseError, match=words):
        gym.make(ID, task=mistake())
