"""The page, in headless Chromium. A script plays, and the server marks it as one."""

import json
import os
import sqlite3
from contextlib import ExitStack, closing
from urllib.parse import quote, urlsplit

from helpers import ROOT, gridnoise
from helpers.study import assert_replays, awaiting, press, rows_of, server, until

MARKUP = "=<img src=x onerror=alert(1)>"
STUDY = f"""
title = "{MARKUP}"
consent = "{MARKUP} Nobody is asked: a script plays."

[[envs]]
id = "EatersNoisy-v0"
max_episode_steps = 6
practice = {{ max_episode_steps = 2, pass_mark = 0 }}

[[envs]]
id = "TwoStageNoisy-v0"
trials = 1

[[envs]]
id = "DSFNoisy-v0"
inflow = [1, 2]

[[levels]]
mean = 0.5
"""


def picture(page):
    return page.evaluate("document.querySelector('canvas').toDataURL()"), page.inner_text("#score")


def play_through_faults(page, command, process, port):
    """Six steps, with a reload, an answer that is lost, and a killed server among them."""
    game = awaiting(page).split(":")[0]
    first = picture(page)
    press(page, "ArrowRight")
    assert press(page, "ArrowDown") == f"{game}:2"
    before = picture(page)
    assert before != first
    page.reload()
    assert (awaiting(page), picture(page)) == (f"{game}:2", before)

    page.route("**/api/step", lambda route: (route.fetch(), route.abort()), times=1)
    assert press(page, "ArrowLeft") == f"{game}:3"

    process.kill()
    process.wait()
    page.keyboard.press("ArrowUp")
    assert "Your game is saved" in page.wait_for_selector("#offline").inner_text()
    return server(*command, port)


def test_a_study_from_consent_to_code_with_a_reload_and_a_killed_server(page, tmp_path):
    (tmp_path / "study.toml").write_text(STUDY)
    command = "study", "serve", tmp_path / "study.toml", "--db", tmp_path / "s.db", "--port"
    with server(*command, 0) as (process, url), ExitStack() as restarted:
        assert urlsplit(url).hostname == "127.0.0.1"
        page.goto(f"{url}?PROLIFIC_PID={quote(MARKUP)}")
        page.wait_for_selector("#welcome")
        assert page.inner_text("#title") == MARKUP
        assert page.inner_text("#consent").startswith(MARKUP)
        assert page.is_disabled("#begin")
        page.check("#agree")
        page.click("#begin")

        assert press(page, "Enter") == "1:0"
        assert page.inner_text("#progress") == "Practice"
        press(page, "KeyW")
        assert press(page, "KeyA") == "1:over"
        assert "You passed" in page.inner_text("#hint")

        symbols = []
        while (at := press(page, "Enter")) != "done":
            if at == "2:briefing":
                assert "The real games begin now" in page.inner_text("#briefing")
            elif at.endswith("briefing"):
                assert f"Part {int(at[0]) - 1} of 3" in page.inner_text("#briefing")
            elif page.is_visible("#board"):
                restarted.enter_context(
                    play_through_faults(page, command, process, urlsplit(url).port)
                )
                assert awaiting(page, at.replace(":0", ":3")) == at.replace(":0", ":4")
                press(page, "ArrowUp")
                press(page, "ArrowUp")
            elif page.is_visible("#choice"):
                for side in ("left", "right"):
                    symbols.append(page.get_attribute(f"#{side}", "data-symbol"))
                    press(page, f"Arrow{side.title()}")
            else:
                for wrong, hint in (("1 000", "a plain number"), ("33", "at most 32")):
                    page.fill("#add", wrong)
                    page.click("#submit")
                    assert hint in page.inner_text("#flow-error")
                page.fill("#add", "1")
                page.fill("#remove", "3,5")
                press(page, "Enter")
                page.keyboard.type("0")
                press(page, "Enter")
        code = page.inner_text("#code")
        page.reload()
        assert (awaiting(page), page.inner_text("#code")) == ("done", code)

    gridnoise("study", "export", "--db", tmp_path / "s.db", "--out", tmp_path / "out", "--scripted")
    (person,) = rows_of(tmp_path / "out" / "participants.csv")
    assert person["participant_id"] == f"'{MARKUP}"
    assert (person["source"], person["status"]) == ("scripted", "completed")
    assert person["completion_code"] == code
    assert assert_replays(tmp_path / "out") == 2 + 6 + 2 + 2

    steps, actions = rows_of(tmp_path / "out" / "steps.csv"), {}
    for game in rows_of(tmp_path / "out" / "games.csv"):
        own = [json.loads(step["action"]) for step in steps if step["game"] == game["game"]]
        actions.setdefault(game["env_id"], []).extend(own)
    assert actions == {
        "EatersNoisy-v0": [0, 3, 2, 1, 3, 0, 0, 0],
        "TwoStageNoisy-v0": [int(symbol in ("triangle", "star", "cross")) for symbol in symbols],
        "DSFNoisy-v0": [-2.5 / 32, 0],
    }
    assert all(0 <= float(step["response_ms"]) < 600_000 for step in steps)
    assert b"127.0.0.1" not in (tmp_path / "s.db").read_bytes()
    assert not (tmp_path / "s.db-wal").exists()


def test_in_real_time_a_game_runs_on_from_one_key(page, tmp_path):
    (tmp_path / "study.toml").write_text(
        'title = "t"\nconsent = "A script plays."\npace = 20\n'
        'envs = [{ id = "EatersNoisy-v0", max_episode_steps = 4 }, '
        '{ id = "BreakoutNoisy-v0", max_episode_steps = 4 }]'
    )
    database = tmp_path / "s.db"
    with server("study", "serve", tmp_path / "study.toml", "--db", database, "--port", 0) as found:
        page.goto(found[1])
        page.check("#agree")
        page.click("#begin")
        for game in (1, 2):
            page.click("#start")
            page.wait_for_selector("#hint:has-text('to start')")
            # Down and up in one turn of the page's loop, so that no step finds the key held.
            page.evaluate(
                "for (const type of ['keydown', 'keyup'])"
                "dispatchEvent(new KeyboardEvent(type, { code: 'ArrowRight' }))"
            )
            page.wait_for_selector(f"body[data-awaiting='{game}:over']")
            page.click("#continue")
        page.wait_for_selector("#done")
    with closing(sqlite3.connect(database)) as connection:
        steps = connection.execute(
            "SELECT action, response_ms IS NOT NULL FROM steps JOIN games USING (subject, game) "
            "JOIN blocks USING (subject, block) ORDER BY env_id, step"
        ).fetchall()
    # The bar stays, and the eater keeps its direction.
    assert steps == [(2, 1), (0, 0), (0, 0), (0, 0), (2, 1), (2, 0), (2, 0), (2, 0)]


def test_play_opens_on_the_game(page):
    with server("play", "PacmanNoisy-v3", "--mean", 0.3, "--no-browser") as (_, url):
        page.goto(url)
        assert awaiting(page) == "1:0"
        assert "Pacman" in page.inner_text("#instructions")
        page.click("#controls button:has-text('←')")
        assert awaiting(page, "1:0") in ("1:1", "1:over")
        assert page.inner_text("#score") != "0"
        page.dblclick("#restart")
        until(page, "2:0")
        assert (page.inner_text("#progress"), page.inner_text("#score")) == ("Game 2", "0")
        assert "study" not in page.text_content("body").lower()


def test_generated_boards_take_the_arrow_keys_and_stopped_play_promises_nothing(page):
    with server("play", "PacmanNoisy-Mazes-v0", "--seed", 0, "--no-browser") as (process, url):
        page.goto(url)
        assert awaiting(page) == "1:0"
        assert "Pacman" in page.inner_text("#instructions")
        assert press(page, "ArrowLeft") == "1:1"
        process.terminate()
        process.wait()
        page.keyboard.press("ArrowUp")
        words = page.wait_for_selector("#offline").inner_text()
        assert "stores nothing" in words
        assert "saved" not in words


OWN_SCREEN = """
import pathlib
from helpers.corridor import corridor
import gridnoise_gym as gn
from gridnoise_gym.study.screens import Screen

class Meter(Screen):
    kind, instructions, script = "meter", "Push.", pathlib.Path(__file__).with_suffix(".js")
    def show(self, now): return {"cell": int(now.state[0])}
    def details(self, before, after): return {"cell": int(after.state[0])}

Corridor = corridor().Corridor
Corridor.browser_screen = Meter
gn.register_task("Meter-v0", 3, task=Corridor)
"""
OWN_SCRIPT = """
addScreen("meter", `<b id="cell"></b>`, {
  draw({ view }) { say("cell", view.cell); input.keys = new Map([["KeyP", 1]]); },
  answer: () => input.next(),
});
"""


def test_a_users_task_brings_its_own_screen(page, tmp_path, monkeypatch):
    (tmp_path / "meter.py").write_text(OWN_SCREEN)
    (tmp_path / "meter.js").write_text(OWN_SCRIPT)
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(tmp_path), str(ROOT / "tests")]))
    with server("play", "meter:Meter-v0", "--no-browser", "--seed", 1) as (_, url):
        page.goto(url)
        for _ in range(3):
            press(page, "KeyP")
        assert page.inner_text("#instructions") == "Push."
        assert int(page.inner_text("#cell")) > 0
        assert page.is_hidden("#board")
