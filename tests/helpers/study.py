"""Servers, browsers and scripted players for the tests of studies. All stay on loopback."""

import contextlib
import csv
import json
import re
import secrets
import shutil
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import Future

import gymnasium as gym
import numpy as np
from helpers.shortcuts import pictures_in_this_process
from typer.testing import CliRunner

from gridnoise_gym.cli import app
from gridnoise_gym.study import design, server as servers, store
from gridnoise_gym.study.roster import Roster

# The headless shell is Chromium without its own interface, and opens a page in half the time.
_PROGRAMS = "chromium-headless-shell", "chromium", "chromium-browser"
CHROMIUM = next(filter(None, map(shutil.which, _PROGRAMS)), None)
_QUIET = [
    "--disable-gpu",
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
TEXTS = {"title": "A scripted test", "consent": "Nobody is asked: a script plays."}
# Going east wins at once, for 509.
SHORT = {"id": "PacmanNoisy-v3", "layout": "%%%%\n%P.%\n%%%%\n", "max_episode_steps": 3}
EAST, WEST = 2, 3
QUIZ = {
    "questions": [
        {"question": "Which way?", "options": ["East", "West"], "answer": "East", "hint": "Dots!"}
    ]
}


def query(path, text):
    with contextlib.closing(sqlite3.connect(path)) as connection, connection:
        return connection.execute(text).fetchall()


def edit(path, text):
    """Change a database as the package itself would, so that its checksums still hold."""
    with store.editing(path) as database, database.connection:
        database.rows(text)


def command(*arguments, **options):
    words = list(map(str, arguments))
    with pictures_in_this_process():
        result = CliRunner().invoke(app, words, catch_exceptions=False, **options)
    assert result.exit_code == 0, result.output
    return result.output


def study_of(*envs, **settings):
    return design.build_study(TEXTS | {"envs": list(envs)} | settings)


@contextlib.contextmanager
def open_roster(path, study, max_participants=1000, **options):
    """A roster whose clock runs so fast that it refuses no request."""
    with store.writing(path, study) as database:
        yield Roster(database, max_participants, iter(range(10**9)).__next__, **options)


class Script:
    """A scripted player that talks to a roster directly, and keeps what it was shown."""

    def __init__(self, roster, participant_id=None, seed=0):
        self.roster, self.token = roster, secrets.token_hex(16)
        self.rng = np.random.default_rng(seed)
        self.seen = [roster.join(self.token, participant_id, scripted=True)]

    @property
    def state(self):
        return self.seen[-1]

    def ask(self, method, *arguments):
        with self.roster.visit(self.token) as participant:
            self.seen.append(getattr(participant, method)(*arguments))
        return self.state

    def act(self, action=None):
        """One step, or the way out of a game that is over."""
        state, view = self.state, self.state["view"]
        if state["over"]:
            return self.ask("move_on", state["game"])
        if action is None and state["screen"] == "tank":
            action = float(np.clip(view["goal"] - view["level"] - view["inflow"], -32, 32))
        elif action is None:
            action = int(self.rng.integers(len(view.get("controls", "01"))))
        return self.ask("step", state["game"], state["step"], action, 250.0)

    def finish(self, action=None):
        while self.state["screen"] != "done":
            self.act(action)
        return self


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def assert_replays(folder):
    """An export's steps come out of `gym.make` exactly. Returns their number."""
    steps = rows_of(folder / "steps.csv")
    for game in rows_of(folder / "games.csv"):
        env = gym.make(game["env_id"], **json.loads(game["arguments"]))
        env.reset(seed=int(game["seed"]))
        own = [s for s in steps if (s["subject"], s["game"]) == (game["subject"], game["game"])]
        assert [int(step["step"]) for step in own] == list(range(1, int(game["steps"]) + 1))
        total, over, info = 0.0, False, {}
        for step in own:
            assert not over
            action = np.array(json.loads(step["action"]), env.action_space.dtype)
            _, reward, terminated, truncated, info = env.step(action)
            reward *= step.get("missed") != "1"
            assert (reward, info["jumped"]) == (float(step["reward"]), step["jumped"] == "1")
            total, over = total + reward, terminated or truncated
        assert over == bool(game["outcome"])
        assert game["return"] == (repr(total) if over else "")
        assert (game["outcome"] == "won") == info.get("is_success", False)
    return len(steps)


@contextlib.contextmanager
def server(*arguments):
    """A `gridnoise` command that serves, as its process and its URL."""
    command = [sys.executable, "-m", "gridnoise_gym", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield process, re.search(r"http://\S+", process.stdout.readline())[0]
        finally:
            process.terminate()
            process.wait(30)


@contextlib.contextmanager
def served(path, study, max_participants=1000, port=0):
    """The URL of a study that a thread serves. That starts far sooner than a process."""
    started = Future()

    def run(listener):
        try:
            with store.writing(path, study) as database:
                web = servers.web_server(Roster(database, max_participants))
                started.set_result(web)
                web.run([listener])
        except Exception as error:
            started.set_exception(error)

    with servers.listening("127.0.0.1", port) as (listener, url):
        thread = threading.Thread(target=run, args=[listener])
        thread.start()
        web = started.result()
        try:
            yield url
        finally:
            web.should_exit = True
            thread.join()


@contextlib.contextmanager
def chromium():
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=CHROMIUM, args=_QUIET)
        yield browser
        browser.close()


def awaiting(page, other_than=None):
    """Wait until the page wants an answer. Returns what it waits for.

    That is "GAME:briefing", "GAME:STEP", "GAME:over", "FORM:ATTEMPT" or "done".
    """
    page.wait_for_selector(
        f'body[data-awaiting]:not([data-awaiting="{other_than}"])', state="attached"
    )
    return page.evaluate("document.body.dataset.awaiting")


def press(page, key):
    """Press a key in a game that is played in turns, and wait for what follows."""
    before = awaiting(page)
    page.keyboard.press(key)
    return awaiting(page, before)


def agree(page, url):
    """Open a link, and consent."""
    page.goto(url)
    page.check("#agree")
    page.click("#begin")
    return awaiting(page)


def start(page, url):
    """Open a link, and go on to the first step."""
    assert agree(page, url) == "1:briefing"
    assert press(page, "Enter") == "1:0"


@contextlib.contextmanager
def delayed(page):
    """No request leaves the page until the block is over, and none is late on a slow machine."""
    page.evaluate(
        """() => {
            const real = fetch, gate = new Promise((resolve) => { window.openGate = resolve; });
            window.fetch = async (...parts) => (await gate, real(...parts));
            const timer = setTimeout;
            window.setTimeout = (act, ms) => (ms < 1000 ? timer(act, ms) : 0);
            gate.then(() => { window.setTimeout = timer; });
        }"""
    )
    yield
    page.evaluate("openGate()")


@contextlib.contextmanager
def slow(page):
    """The server gets each step at once, and its answer is on the way until the block is over."""
    held = []
    page.route("**/api/step", lambda route: held.append((route, route.fetch())))
    yield
    while not held:  # Playwright runs the handler only while the test waits for the page
        page.evaluate("0")
    for route, response in held:
        route.fulfill(response=response)
    page.unroute("**/api/step")


@contextlib.contextmanager
def cut(page):
    page.context.set_offline(True)
    yield
    page.context.set_offline(False)


def until_stored(page, path, text):
    """Wait until a query finds a row. The page sends its events without waiting for an answer."""
    for _ in range(600):
        if query(path, text):
            return
        page.wait_for_timeout(50)
    raise AssertionError(f"Nothing was found by {text}")


def until(page, what):
    page.wait_for_selector(f'body[data-awaiting="{what}"]', state="attached")
