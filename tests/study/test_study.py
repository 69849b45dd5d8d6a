"""A study's file, its order of blocks, its course, and what its players are shown."""

import base64
import io
import itertools
import json
import sqlite3
from collections import Counter

import gymnasium as gym
import numpy as np
import pytest
from helpers import BASE_IDS, CAPSULE_BOARD
from helpers.study import EAST, QUIZ, SHORT, TEXTS, WEST, Script, edit, open_roster, query, study_of
from PIL import Image

from gridnoise_gym import GridnoiseError, from_arrays
from gridnoise_gym.core.catalogue import built_in_files
from gridnoise_gym.study import design, order, schema, screens, sitting, store
from gridnoise_gym.study.game import Game
from gridnoise_gym.tasks import eaters, two_stage

V3 = "PacmanNoisy-v3"


@pytest.mark.parametrize("size", [2, 3, 4, 7, 19])
def test_each_item_has_each_place_and_each_predecessor_equally_often(size):
    rows = [order.williams_row(size, size, row, 5) for row in range(order.count_rows(size))]
    assert all(sorted(row) == list(range(size)) for row in rows)
    places = Counter(pair for row in rows for pair in enumerate(row))
    pairs = Counter(pair for row in rows for pair in itertools.pairwise(row))
    assert (len(places), len(pairs)) == (size * size, size * (size - 1))
    assert set(places.values()) == set(pairs.values()) == {len(rows) // size}


def test_the_thesis_study_gives_practice_and_then_half_of_the_levels():
    study = design.load_study("thesis")
    plans = [order.plan(study, arrival) for arrival in range(38)]
    counts = Counter()
    for arrived, blocks in enumerate(plans, 1):
        cases = [(b.env, b.arguments["mean"], b.arguments["std"]) for b in blocks]
        assert [(b.stage, b.games) for b in blocks[:2]] == [("practice", 10)] * 2
        assert sorted(cases[:2]) == [("PacmanNoisy-SmallClassic-v0", 0, 0), (V3, 0, 0)]
        assert len(set(cases[2:])) == len(cases[2:]) == 20
        counts.update(cases[2:])
        if arrived == 20:  # as many as the thesis had
            assert (min(counts.values()), max(counts.values())) == (10, 12)
    assert len(counts) == 38
    assert set(counts.values()) == {20}
    assert Counter(blocks[0].env for blocks in plans)[V3] == 19
    assert len({blocks[2].arguments["noise_seed"] for blocks in plans}) == 38
    assert len({block.seed for blocks in plans for block in blocks}) == 38 * 22
    assert order.plan(study, 3) == plans[3]
    other = order.plan(study | {"seed": 1}, 3)
    assert [b.arguments["std"] for b in other] != [b.arguments["std"] for b in plans[3]]


def test_envs_and_levels_between_participants_are_crossed():
    envs = SHORT | {"name": "a", "noise_seed": 7}, SHORT | {"name": "b", "noise_seed": 7}
    study = study_of(*envs, levels={"mean": [0, 1]}, envs_each=1, levels_each=1)
    blocks = [block for arrival in range(4) for block in order.plan(study, arrival)]
    cases = sorted((b.env, b.arguments["mean"], b.arguments["noise_seed"]) for b in blocks)
    assert cases == [("a", 0, 7), ("a", 1, 7), ("b", 0, 7), ("b", 1, 7)]


def test_a_preset_keeps_its_noise_but_its_practice_is_clean():
    practice, main = order.plan(study_of({"id": "PacmanNoisyHigh-v3", "practice": {}}), 0)
    assert (practice.arguments["std"], main.arguments["std"]) == (0, 0.5)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"consent": " "}, "consent needs some text"),
        ({"minuts": 3}, "Did you mean 'minutes'"),
        ({"minutes": 0}, "minutes must be"),
        ({"pace": 100}, "pace must be"),
        ({"completion_code": 123}, "completion_code must be text"),
        ({"levels_each": 2}, "levels_each must be a whole number from 1 to 1"),
        ({"envs": [V3, V3]}, "two envs"),
        ({"envs": ["DSFNoisy-v0"], "pace": 2}, "played in turns"),
        ({"envs": [{"id": V3, "obs_type": "rgb"}]}, "obs_type has no use"),
        ({"envs": [{"id": V3, "practice": {"passmark": 1}}]}, "practice: Unknown .*passmark"),
        ({"envs": [{"id": V3, "practice": {"pass_mark": "high"}}]}, "pass_mark must be"),
        ({"envs": [{"id": V3, "mean": 1}], "levels": {"std": 1}}, "levels set mean"),
        ({"envs": [{"id": V3, "distribution": "poisson"}], "levels": {"std": 1}}, "poisson"),
        ({"deadline": 2}, "takes no deadline"),
        ({"envs": [{"id": "TwoStageLoCANoisy-v0", "deadline": 2}]}, "takes no deadline"),
        ({"require_id": "yes"}, "true or false"),
        ({"agreements": []}, "at least one"),
        ({"endings": {"complete": {}}}, "Did you mean 'completed'"),
        ({"endings": {"completed": {"redirect": "javascript:alert(1)"}}}, "starts with https"),
        ({"endings": {"declined": {"redirect": "http://127.0.0.1/{code}"}}}, "needs a code"),
        ({"endings": {"completed": {"redirect_after": 3}}}, "needs a redirect"),
        ({"quiz": {"questions": [QUIZ["questions"][0] | {"answer": "Up"}]}}, "cannot be 'Up'"),
        ({"quiz": QUIZ | {"when": "end"}}, "when cannot be 'end'"),
        ({"questionnaires": [{"name": "quiz"}]}, "kept for the quiz"),
        ({"questionnaires": [{"name": "a", "questions": [{"question": "?", "min": 1}]}]}, "'min'"),
    ],
)
def test_a_bad_study_is_refused(changes, message):
    with pytest.raises(GridnoiseError, match=message):
        design.build_study(TEXTS | {"envs": [V3]} | changes)


def test_a_file_saved_on_windows_reads_alike(tmp_path):
    text = built_in_files("studies")["dsf"].read_text()
    (tmp_path / "s.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
    assert design.load_study(tmp_path / "s.toml") == design.load_study("dsf")


def test_only_the_boards_passed_are_played(path):
    envs = [
        SHORT | {"name": name, "practice": {"games": 2, "pass_mark": mark}}
        for name, mark in (("reached", 509), ("missed", 509.5))
    ]
    with open_roster(path, study_of(*envs, games=3, completion_code="FIXED")) as roster:
        good, bad = Script(roster).finish(EAST), Script(roster).finish(WEST)
    assert (good.state["status"], good.state["completion_code"]) == ("completed", "FIXED")
    assert bad.state["status"] == "screened_out"
    assert query(
        path,
        "SELECT subject, stage, env, count(*), passed FROM games "
        "JOIN blocks USING (subject, block) GROUP BY 1, 2, 3",
    ) == [
        (1, "main", "reached", 3, None),
        (1, "practice", "missed", 2, 0),
        (1, "practice", "reached", 2, 1),
        (2, "practice", "missed", 2, 0),
        (2, "practice", "reached", 2, 0),
    ]


def test_the_budget_skips_practice_and_breaks_and_never_cuts_a_game(path, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(sitting.time, "time", lambda: now[0])
    study = study_of(SHORT | {"practice": {"games": 2}}, games=9, minutes=4)
    with open_roster(path, study) as roster:
        script = Script(roster)
        while script.state["screen"] != "done":
            now[0] += 10**5
            script.act(WEST)
    assert script.state["status"] == "out_of_time"
    assert [s["seconds_left"] for s in script.seen[:-1]] == [None] * 8 + [
        *(240, 180, 120, 60),
        *(60, 0, 0, 0),
    ]
    assert query(path, "SELECT outcome, seconds FROM games") == [("step_limit", 180)] * 4


@pytest.mark.parametrize("env_id", BASE_IDS)
def test_a_restart_before_every_request_changes_nothing(env_id, tmp_path):
    study = study_of({"id": env_id, "max_episode_steps": 5}, games=2, levels={"mean": 1})
    study["completion_code"] = "X"
    with open_roster(tmp_path / "a.db", study) as roster:
        steady = Script(roster).finish()
    with open_roster(tmp_path / "b.db", study) as roster:
        script = Script(roster)
        while script.state["screen"] != "done":
            script.roster = type(roster)(roster.store, 1)
            script.act()
    for state in steady.seen + script.seen:
        state.get("view", {}).pop("sprites", None)
    assert script.seen == steady.seen


def test_a_request_counts_once_and_only_at_its_moment(path):
    with open_roster(path, study_of(SHORT, games=3)) as roster:
        script = Script(roster)
        assert script.ask("move_on", 1)["game"] == 1
        for game, step in ((1, 0), (1, 0), (1, 2), (2, 1), (0, 1)):
            assert script.ask("step", game, step, WEST, None)["step"] == 1
        assert script.ask("step", 1, 1, EAST, 3.5)["score"] == 508
        assert script.ask("step", 1, 2, EAST, None)["step"] == 2
        assert [script.ask("move_on", 1)["game"] for _ in range(2)] == [2, 2]
        assert roster.join(script.token, None, True)["game"] == 2
    assert query(path, "SELECT step, action, reward, response_ms, blocked FROM steps") == [
        (1, WEST, -1, None, 1),
        (2, EAST, 509, 3.5, 0),
    ]


def test_a_step_that_was_not_stored_did_not_happen(path):
    with open_roster(path, study_of(SHORT)) as roster:
        script = Script(roster)
        roster.store.rows(
            "CREATE TEMP TRIGGER fault BEFORE UPDATE ON games BEGIN SELECT raise(FAIL, 'full'); END"
        )
        with pytest.raises(sqlite3.Error, match="full"):
            script.act(EAST)
        assert (script.ask("state")["step"], query(path, "SELECT * FROM steps")) == (0, [])
        roster.store.rows("DROP TRIGGER fault")
        assert script.act(EAST)["score"] == 509
        assert query(path, "SELECT reward FROM steps") == [(509,)]


def test_a_game_that_does_not_replay_is_not_continued(path):
    with open_roster(path, study_of(SHORT)) as roster:
        script = Script(roster)
        script.act(WEST)
    edit(path, "UPDATE steps SET reward = 5")
    with (
        open_roster(path, study_of(SHORT)) as script.roster,
        pytest.raises(sitting.ReplayError, match="step 1"),
    ):
        script.act()
    with open_roster(path, study_of(SHORT)) as script.roster:
        assert script.ask("withdraw")["status"] == "withdrawn"


def test_scripted_players_take_no_place_in_the_counterbalancing(path):
    with open_roster(path, study_of(SHORT, levels={"mean": [0, 1]}, levels_each=1)) as roster:
        for token, scripted in (("a", False), ("b", True), ("c", False)):
            roster.join(token * 32, None, scripted)
    means = "SELECT json_extract(arguments, '$.mean') FROM blocks WHERE subject != 2 ORDER BY 1"
    assert query(path, means) == [(0,), (1,)]


def test_a_file_that_is_not_this_study_is_refused_and_kept(path, tmp_path):
    study = study_of(SHORT)

    def assert_refused(target, settings, message):
        before = target.read_bytes()
        with pytest.raises(GridnoiseError, match=message), store.writing(target, settings):
            pass
        assert target.read_bytes() == before

    with store.writing(path, study):
        assert_refused(path, study, "Another server")
    assert_refused(path, study | {"seed": 1}, r"different study \(in seed\)")
    query(path, f"PRAGMA user_version = {schema.FORMAT_VERSION + 1}")
    assert_refused(path, study, "newer")
    query(tmp_path / "other.db", "CREATE TABLE notes (text)")
    assert_refused(tmp_path / "other.db", study, "not the database of a study")
    (tmp_path / "notes.txt").write_text("notes " * 100)
    assert_refused(tmp_path / "notes.txt", study, "not a database")


def first_states(path, *entries, action=0):
    """For each entry, all that its player is sent up to the answer to the first step."""
    seen = []
    for number, entry in enumerate(entries):
        with open_roster(path.with_name(f"{number}.db"), study_of(entry)) as roster:
            script = Script(roster)
            script.act(action)
            seen.append(json.dumps(script.seen))
    return seen


@pytest.mark.parametrize(
    ("env_id", "one", "other"),
    [
        (V3, {"mean": 1e-12, "noise_seed": 1}, {"mean": 1e-9, "noise_seed": 2}),
        ("TwoStageNoisy-v0", {"p_common": 1}, {"p_common": 0.9999, "drift": 0.1}),
        ("TwoStageLoCANoisy-v0", {"visits": [1, 2, 3]}, {"visits": [3, 2, 1]}),
        ("DSFNoisy-v0", {"inflow": [1, 2]}, {"inflow": [1, 9]}),
        ("LoCANoisy-v0", {"phase": 1}, {"phase": 3}),
    ],
)
def test_what_is_hidden_makes_no_difference_to_the_page(env_id, one, other, path):
    first, second = first_states(path, {"id": env_id} | one, {"id": env_id} | other)
    assert first == second


def test_the_notice_of_jumps_is_the_same_at_every_level(path):
    def notices(name, **settings):
        study = study_of(SHORT | {"practice": {}}, **settings)
        with open_roster(path.with_name(name), study) as roster:
            return {(s["stage"], s["notice"]) for s in Script(roster).finish().seen[:-1]}

    jumps = "Things may suddenly jump to other places. That is part of the game."
    assert notices("a", levels={"mean": [0, 0.5]}) == {("practice", ""), ("main", jumps)}
    silent = {("practice", ""), ("main", "")}
    assert notices("b") == notices("c", levels={"mean": 0.5}, announce_noise=False) == silent


@pytest.mark.parametrize(
    ("function", "words"),
    [
        ("weighted", "better than doing nothing"),
        ("progress", "at least as near to the goal as it began"),
        ("absolute", "0 at a distance of 0.2, and -1 at 0.4"),
    ],
)
def test_the_tanks_words_follow_the_reward_in_force(function, words):
    other = "progress" if function == "weighted" else "weighted"
    env = {"id": "DSFNoisy-v0", "reward_function": other, "practice": {"reward_function": function}}
    (entry,) = study_of(env)["envs"]
    assert words in entry["practice"]["instructions"]
    assert words not in entry["instructions"]


def test_the_page_gets_no_field_but_these(path):
    general = "screen game step step_limit score reward over pace instructions stage block_count "
    general += "result seconds_left starts_trial legal deadline instructions_html notice "
    general += "follows_practice mean_score"
    fields = {
        V3: "rows columns sprite_size background stamps sprites controls idle",
        "TwoStageNoisy-v0": "stage left trials_done trials",
        "DSFNoisy-v0": "goal level inflow flow steps max_flow",
    }
    states = first_states(path, *({"id": env_id, "mean": 100} for env_id in fields))
    for own, seen in zip(fields.values(), states, strict=True):
        for state in json.loads(seen):
            assert set(state) == set(f"{general} game_count pass_mark passed view".split())
            assert set(state["view"]) == set(own.split())


def test_an_eater_sees_nothing_beyond_its_view():
    def shown(beyond):
        layout = f"%%%%%%%%\n%E.%{beyond}..%\n%......%\n%%%%%%%%\n"
        game = Game("EatersNoisy-v0", {"layout": layout})
        game.start(0)
        return game.screen.show(game.now)

    assert shown("%") == shown("o")
    assert (shown("%")["rows"], shown("%")["columns"]) == (eaters.VIEW, eaters.VIEW)


def test_the_symbols_change_sides_evenly():
    game = Game("TwoStageNoisy-v0", {})
    game.start(3)
    sides = []
    while not game.outcome:
        left = game.screen.show(game.now)["left"]
        stage = game.now.state[two_stage.STAGE]
        details = game.step(0).details
        assert (details["left"], details["state"]) == (left, stage)
        sides.append(left)
    assert 0.4 < np.mean(sides) < 0.6


def painted(view):
    """What the page makes of a scene."""
    width, height = view["sprite_size"]
    image = Image.new("RGB", (view["columns"] * width, view["rows"] * height), view["background"])
    for name, cells in view["stamps"]:
        sprite = Image.open(io.BytesIO(base64.b64decode(view["sprites"][name].split(",")[1])))
        for row, column in (divmod(cell, view["columns"]) for cell in cells):
            image.paste(sprite, (column * width, row * height), sprite.convert("RGBA"))
    return image


@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [(V3, {"layout": CAPSULE_BOARD}), ("BreakoutNoisy-v0", {}), ("PongNoisy-v0", {})],
)
def test_a_scene_is_the_envs_own_picture(env_id, arguments):
    game, env = Game(env_id, arguments), gym.make(env_id, render_mode="rgb_array", **arguments)
    game.start(1)
    env.reset(seed=1)
    for action in (2, 0, 1):
        game.step(action)
        env.step(action)
        view = game.screen.show(game.now)
        size = 4 * view["columns"], 4 * view["rows"]
        ours, theirs = (
            np.array(image.resize(size, Image.Resampling.BOX), int)
            for image in (painted(view), Image.fromarray(env.render()))
        )
        assert np.abs(ours - theirs).max() < 20


def test_any_other_task_is_shown_as_its_picture():
    env = from_arrays(np.full((2, 3, 2), 0.5), np.zeros((2, 3)))
    env.reset(seed=0)
    task = env.unwrapped.task
    state = task.blank_state()
    view = screens.screen_of(task).show(screens.Moment(0, 0, state, None))
    assert np.array_equal(painted(view), task.picture(state))
    assert [control.keys for control in view["controls"]] == [(f"Digit{k}",) for k in (1, 2, 3)]
