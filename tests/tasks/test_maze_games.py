"""DoorKey and Eaters on generated boards."""

import hashlib

import gymnasium as gym
import numpy as np
import pytest
from helpers import KINDS, assert_counts_follow, assert_mean_is, assert_same, digest_of_play
from helpers.maze_games import (
    assert_oracle_agrees,
    assert_play_earns_the_optimum,
    assert_review_adds_up,
    assert_solvers_agree,
    symbols_of,
)
from scipy import ndimage

import gridnoise_gym as gn

DOOR_KEY, EATERS = GAMES = "DoorKeyNoisy-Mazes-v0", "EatersNoisy-Mazes-v0"
VAULT = "%%%%%%%%\n%P    K%\n% %~%% %\n% %%%  %\n%D    %%\n%%%%%%%%\n"
PANTRY = "%%%%%%%\n%o  E.%\n% %%% %\n%.  o.%\n%%%%%%%\n"
NORTH, SOUTH, EAST, WEST = range(4)


def boards_of(game, count, **arguments):
    env = gym.make(game, **arguments).unwrapped
    return np.array([symbols_of(env.board_layout(board)) for board in range(count)])


def play(env, actions):
    env.reset(seed=0)
    steps = [env.step(action) for action in actions]
    return [(reward, ended, info["is_success"]) for _, reward, ended, _, info in steps]


@pytest.mark.parametrize(
    ("game", "arguments", "answers"),
    [
        (DOOR_KEY, {"layouts": [VAULT]}, [587, 575.309, 461.225, -330.983]),
        (EATERS, {"layouts": [PANTRY], "moves": 7}, [25, 21.533, 21.509, 9.609]),
    ],
)
def test_known_answers(game, arguments, answers):
    clean = gn.MDP.from_env(gym.make(game, **arguments), board=0)
    slippery = clean.with_context(slip=0.2)
    transferred = gn.transfer_regret(clean, slippery)
    found = clean.solve(), slippery.solve(), transferred, clean.evaluate(None)
    assert [each.value for each in found] == pytest.approx(answers, abs=5e-4)


def test_the_rules_of_door_key():
    env = gym.make(DOOR_KEY, layouts=["%%%%%\n%PDK%\n%~%%%\n%%%%%"])
    walking, waiting = (-1, False, False), [NORTH]
    assert play(env, [*waiting, EAST, EAST, *waiting, WEST]) == [
        *(walking, walking, (99, False, False)),
        *(walking, (499, True, True)),
    ]
    assert env.reset()[1]["action_mask"].tolist() == [0, 1, 1, 0]
    assert play(env, [SOUTH]) == [(-501, True, False)]


def test_the_rules_of_eaters():
    env = gym.make(EATERS, layouts=["%%%%%\n%E.o%\n%%%%%"], moves=3)
    assert play(env, [NORTH, EAST, EAST]) == [
        (0, False, False),
        (5, False, False),
        (10, True, True),
    ]
    assert play(env, [EAST, WEST, EAST]) == [(5, False, False), (0, False, False), (0, True, False)]


@pytest.mark.parametrize("support", ["legal", "all"])
def test_a_jump_lands_on_floor_and_acts_as_a_walk(support):
    envs = gym.make_vec(DOOR_KEY, 4000, layouts=[VAULT], mean=3, support=support)
    envs.reset(seed=0)
    obs, rewards, ended, _, info = envs.step(np.full(4000, NORTH))
    landed = (obs[:, 1] * 5 * 8 + obs[:, 0] * 7).round().astype(int)
    cells, symbols = landed[info["jumped"]], symbols_of(VAULT).ravel()
    is_floor = ~np.isin(symbols, ["%", "~"])
    assert_counts_follow(np.bincount(cells, minlength=48), is_floor / is_floor.sum())
    assert_mean_is(info["jumped"], 0.75)
    assert_same(rewards, np.where(symbols[landed] == "K", 99.0, -1.0))
    assert not ended.any()


def test_boards_and_trajectories_never_change():
    sizes = (9, 9), (5, 5), (6, 31), (31, 9)
    things = {DOOR_KEY: {"lava": 0.3}, EATERS: {"food": 2, "bonus": 1}}
    boards = [boards_of(game, 30, size=size, **things[game]) for game in GAMES for size in sizes]
    text = "".join(symbol for each in boards for symbol in each.ravel())
    assert hashlib.sha256(text.encode()).hexdigest()[:16] == "b65c8bff5f3d50b4"
    assert [digest_of_play(game, **KINDS["all"]) for game in GAMES] == [
        "c5a4db3a41ba",
        "ba3334ecd79f",
    ]


@pytest.mark.parametrize("size", [(5, 5), (9, 9), (31, 6), (31, 31)], ids=str)
def test_lava_takes_its_share_of_pacmans_walls_and_cuts_nothing_off(size):
    for board, symbols in enumerate(boards_of(DOOR_KEY, 30, size=size)):
        is_blocked = np.isin(symbols, ["%", "~"])
        assert_same(is_blocked, symbols_of(gn.maze(board, size, 1, 0)) == "%")
        assert ndimage.label(~is_blocked)[1] == 1
        counts = [(symbols[1:-1, 1:-1] == symbol).sum() for symbol in "PKD~"]
        assert counts == [1, 1, 1, is_blocked[1:-1, 1:-1].sum() // 6]


@pytest.mark.parametrize(
    ("game", "symbol", "less", "more"),
    [
        (DOOR_KEY, "~", {"lava": 0}, {"lava": 0.2}),
        (DOOR_KEY, "~", {"lava": 0.2}, {"lava": 1}),
        (EATERS, ".", {"food": 1}, {"food": 21}),
        (EATERS, "o", {"bonus": 0}, {"bonus": 19}),
    ],
    ids=str,
)
def test_an_argument_adds_things_of_its_kind_and_moves_nothing(game, symbol, less, more):
    before, after = (boards_of(game, 100, **each) for each in (less, more))
    changed = before != after
    assert changed.any(axis=(1, 2)).all()
    assert (set(before[changed]), set(after[changed])) == (
        {"%" if symbol == "~" else " "},
        {symbol},
    )
    if game == EATERS:
        assert set((after == symbol).sum(axis=(1, 2))) == set(more.values())


@pytest.mark.parametrize(
    ("game", "things", "arguments"),
    [(DOOR_KEY, "KD~", {"lava": 0.4}), (EATERS, ".o", {"food": 40, "moves": 30})],
)
def test_every_observation_shows_what_the_text_does(game, things, arguments):
    arguments = arguments | {"size": (8, 19), "mean": 0.5, "max_episode_steps": 30}
    views = {"vector": {"render_mode": "ansi"}, "grid": {}, "egocentric": {"view_radius": 5}}
    envs = [gym.make_vec(game, 4, obs_type=k, **more, **arguments) for k, more in views.items()]
    rng, counts, most = np.random.default_rng(0), set(), arguments.get("moves", 1)
    for env in envs:
        env.reset(seed=0)
    for actions in rng.integers(4, size=(100, 4)):
        steps = [env.step(actions) for env in envs]
        for i, text in enumerate(envs[0].render()):
            *rows, line = text.splitlines()
            symbols, count = symbols_of("\n".join(rows)), int(line.split()[1])
            is_player = np.isin(symbols, ["P", "E"])
            ((y, x),) = np.argwhere(is_player)
            under = symbols_of(envs[0].board_layout(steps[0][4]["board"][i]))[y, x]
            symbols[y, x] = under if under in "D~" else " "
            planes = np.array([*(symbols == each for each in "%" + things), is_player * count])
            padded = np.pad(planes, ((0, 0), (5, 5), (5, 5)))
            padded[0] = np.pad(planes[0], 5, constant_values=1)
            vector, grid, centred = (step[0][i] for step in steps)
            np.testing.assert_array_equal(grid, [*planes, is_player])
            np.testing.assert_array_equal(centred, padded[:, y : y + 11, x : x + 11])
            expected = [x / 18, y / 7, *planes[:-1].ravel(), count / most]
            np.testing.assert_allclose(vector, expected, rtol=1e-6)
            counts.add(count)
    assert len(counts) > 1


@pytest.mark.parametrize(
    ("game", "arguments"),
    [
        (DOOR_KEY, {"layouts": ["%%%%%\n%PDK%\n%%%%%"]}),
        (EATERS, {"layouts": ["%%%%\n%E.%\n%%%%"], "moves": 255}),
    ],
)
def test_pixels_tell_apart_all_states_that_the_planes_do(game, arguments):
    envs = [gym.make(game, obs_type=each, **arguments) for each in ("grid", "rgb")]
    planes, pixels = (gn.MDP.from_env(env, board=0).observations() for env in envs)
    pairs = {(a.tobytes(), b.tobytes()) for a, b in zip(planes, pixels, strict=True)}
    assert len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs}) > 10


@pytest.mark.parametrize("game", GAMES)
def test_frames_from_tiles_equal_drawn_ones(game):
    envs = gym.make_vec(game, 4, obs_type="rgb", size=(7, 8), mean=1)
    envs.reset(seed=0)
    for step in range(15):
        frames = envs.step(np.full(4, step % 4))[0]
        assert_same(frames, np.array([envs.task.pixels(each) for each in envs.state_records]))


@pytest.mark.parametrize("game", GAMES)
def test_a_boards_text_plays_as_the_board(game):
    arguments = {"obs_type": "grid", "max_episode_steps": 20, **KINDS["all"]}
    generated = gym.make_vec(game, 8, boards=range(20), **arguments)
    laid_out = gym.make_vec(game, 8, layouts=[*map(generated.board_layout, range(20))], **arguments)
    assert_same(generated.reset(seed=0), laid_out.reset(seed=0))
    for actions in np.random.default_rng(0).integers(4, size=(60, 8)):
        assert_same(generated.step(actions), laid_out.step(actions))


@pytest.mark.parametrize("game", GAMES)
@pytest.mark.parametrize("kind", [kind for kind in KINDS if kind != "states"])
def test_play_earns_the_exact_return(game, kind):
    things = {"food": 2, "bonus": 1, "moves": 8} if game == EATERS else {"lava": 0.4}
    board = list(KINDS).index(kind)
    assert_play_earns_the_optimum(game, board, size=(7, 8), **things, **KINDS[kind])


@pytest.mark.parametrize(
    ("game", "arguments"), [(DOOR_KEY, {"lava": 0.4}), (EATERS, {"food": 2, "moves": 6})]
)
def test_the_sweeps_over_reachable_states_agree_with_the_general_solver(game, arguments):
    assert_solvers_agree(game, size=(6, 7), **arguments)


@pytest.mark.parametrize("noise", [{"mean": 0.2}, {"std": 0.2}], ids=str)
@pytest.mark.parametrize(
    ("game", "arguments"),
    [(DOOR_KEY, {}), (DOOR_KEY, {"lava": 0}), (EATERS, {"food": 2, "moves": 6})],
    ids=str,
)
def test_the_oracle_and_the_review_serve_both_games(game, arguments, noise):
    assert_oracle_agrees(game, size=(7, 7), **arguments, **noise)
    assert_review_adds_up(game, size=(7, 7), **arguments, **noise)


def test_states_are_described_by_their_things():
    mdp = gn.MDP.from_env(gym.make(DOOR_KEY, layouts=[VAULT]), board=0)
    (start,) = mdp.describe([mdp.start.argmax()]).drop(columns="state").to_dict("records")
    distances = {"key_distance": 5, "door_distance": 3, "lava_distance": 3}
    assert start == {"row": 1, "column": 1, "has_key": False, "key_left": 1} | distances


def test_a_split_counts_lava_as_wall():
    splits = (gn.board_split(gym.make(DOOR_KEY, size=(6, 6), lava=k), 20, 5) for k in (0, 0.5))
    assert next(splits) == next(splits)


def test_a_board_beyond_the_limit_is_refused_or_sampled():
    env = gym.make(EATERS, size=(31, 31), food=70, bonus=10)
    with pytest.raises(gn.TooLargeError, match="exact=False"):
        gn.optimal_returns(env, [0])
    table = gn.score_on_boards(gn.RandomAgent(env), env, [0], exact=False, episodes=20)
    assert table["return"].item() > 0
    assert np.isnan(table["optimal"].item())
    with pytest.raises(gn.TooLargeError, match="max_states=1,000"):
        gn.optimal_returns(gym.make(EATERS, max_states=1000), [12345])


@pytest.mark.parametrize(
    ("game", "arguments", "words"),
    [
        (DOOR_KEY, {"lava": 1.5}, "lava must be a number from 0 to 1"),
        (DOOR_KEY, {"size": (9, 32)}, r"size\[1\] must be"),
        (DOOR_KEY, {"food": 1}, "Unknown argument 'food'"),
        (DOOR_KEY, {"things": []}, "Unknown argument 'things'"),
        (DOOR_KEY, {"support": "states"}, "support cannot be"),
        (DOOR_KEY, {"layouts": [VAULT], "lava": 0.1}, "lava has no effect"),
        (DOOR_KEY, {"layouts": [VAULT.replace("K", " ")]}, "key=0, but the env has key=1"),
        (DOOR_KEY, {"layouts": [VAULT.replace("~", "D")]}, "line 5, column 2: it has door=2"),
        (
            DOOR_KEY,
            {"layouts": [VAULT, VAULT.replace("~", "P")]},
            r"\[1\].*line 3, column 4: there",
        ),
        (DOOR_KEY, {"layouts": [VAULT.replace("~", "G")]}, "line 3, column 4: unknown character"),
        (DOOR_KEY, {"layouts": ["~" + VAULT[1:]]}, "line 1, column 1: there is a gap"),
        (DOOR_KEY, {"layouts": ["%%%%%%\n%PK%D%\n%%%%%%"]}, "line 2, column 5: the player cannot"),
        (DOOR_KEY, {"layouts": ["v3"]}, "neither a file nor a text"),
        (EATERS, {"moves": 256}, "moves must be a whole number from 1 to 255"),
        (EATERS, {"food": -1}, "food must be a whole number"),
        (EATERS, {"food": 0, "bonus": 0}, "at least one food"),
        (EATERS, {"food": 22}, "no room for the player and food=22, bonus=2"),
        (EATERS, {"food": 10**18}, "no room"),
        (EATERS, {"layouts": ["%%%\n%E%\n%%%"]}, r"layouts\[0\]: .*at least one food"),
        (EATERS, {"layouts": [PANTRY], "food": 2}, "line 4, column 6: it has food=3, but the env"),
        (EATERS, {"layouts": [PANTRY], "size": (9, 9)}, r"size=\(5, 7\), but the env"),
        (EATERS, {"layouts": [PANTRY, PANTRY.replace("o", " ")]}, r"bonus=0, but layouts\[0\]"),
    ],
)
def test_bad_arguments_are_refused(game, arguments, words):
    with pytest.raises(gn.GridnoiseError, match=words):
        gym.make(game, **arguments)


def test_a_key_behind_lava_is_a_warning():
    with pytest.warns(gn.LayoutWarning, match="line 2, column 5: .* key without losing"):
        gym.make(DOOR_KEY, layouts=["%%%%%%\n%PD~K%\n%%%%%%"])


def test_a_saved_state_fits_only_its_own_game():
    env = gym.make(EATERS).unwrapped
    env.reset(seed=0)
    for other in ({"moves": 11}, {"food": 2, "bonus": 4}):
        with pytest.raises(gn.GridnoiseError, match="same task"):
            gym.make(EATERS, **other).unwrapped.set_state(env.get_state())
