"""A connection that is slow, cut and restored costs no trial, and plays no entry twice."""

from urllib.parse import urlsplit

import pytest
from helpers.study import (
    SHORT,
    WEST,
    cut,
    press,
    query,
    served,
    slow,
    start,
    study_of,
    until,
    until_stored,
)

MISSED = "SELECT json_extract(details, '$.missed') FROM steps"
TROUBLE = "SELECT event, step FROM events WHERE event IN ('slow', 'offline', 'online')"
WATCH_PAYOUT = (
    "new MutationObserver(() => { window.paid ||= payout.textContent })"
    ".observe(payout, { childList: true })"
)
PAST_THE_DEADLINE = 601_000


def go_on(page, reason):
    """The game waits, for however long, until the player is back."""
    page.wait_for_selector(f"#paused:has-text('{reason}')")
    page.clock.fast_forward(PAST_THE_DEADLINE)
    page.click("#resume")


def test_no_clock_runs_after_an_outage_or_a_pause_until_the_player_goes_on(page, path):
    study = study_of({"id": "TwoStageNoisy-v0", "deadline": 600}, log_focus=True)
    page.clock.install()
    page.set_viewport_size({"width": 360, "height": 640})
    with served(path, study) as url:
        start(page, url)
    page.keyboard.press("ArrowLeft")
    banner = page.wait_for_selector("#offline:has-text('is lost')").bounding_box()
    menu = page.locator("nav").bounding_box()
    assert banner["y"] > menu["y"] + menu["height"]
    with served(path, study, port=urlsplit(url).port):
        go_on(page, "slow or lost")
        until(page, "1:1")
        with slow(page):
            page.keyboard.press("ArrowLeft")
            page.wait_for_selector("#offline:has-text('is slow')")
            page.clock.fast_forward(2000)
        page.wait_for_selector("#paused")
        assert page.text_content("#payout") == ""  # the reward waits for the player too
        page.evaluate(WATCH_PAYOUT)
        go_on(page, "slow or lost")
        until(page, "1:2")
        assert page.evaluate("paid") in ("+1", "No points")

        page.click("#pause")
        go_on(page, "Paused")
        until(page, "1:2")
        page.evaluate("dispatchEvent(new Event('blur'))")
        go_on(page, "You left")
        until(page, "1:2")
        page.click("#reread")
        page.clock.fast_forward(PAST_THE_DEADLINE)
        page.click("#agreed-close")
        assert press(page, "ArrowLeft") == "1:3"
        until_stored(page, path, f"SELECT 1 FROM ({TROUBLE}) LIMIT 1 OFFSET 3")
    assert query(path, MISSED) == [(0,)] * 3
    assert query(path, "SELECT max(response_ms) < 600000 FROM steps") == [(1,)]
    expected = [("offline", 0), ("online", 0), ("slow", 1), ("online", 1)]
    assert query(path, f"{TROUBLE} ORDER BY browser_at, rowid") == expected


@pytest.mark.parametrize("trials", [2, 1], ids=["in mid-game", "at the last step"])
def test_a_reload_in_an_outage_loses_no_event_and_no_outcome(page, path, trials):
    study = study_of({"id": "TwoStageNoisy-v0", "trials": trials}, log_focus=True)
    with served(path, study) as url:
        start(page, url)
        assert press(page, "ArrowLeft") == "1:1"
        room = page.inner_text("#room-name")
        # The server stores the step. Its answer is lost, and so is every event.
        page.route("**/api/event", lambda route: route.abort())
        page.route("**/api/step", lambda route: (route.fetch(), route.abort()), times=1)
        page.evaluate("() => { window.setTimeout = () => 0; }")  # so the page tries nothing again
        page.keyboard.press("ArrowRight")
        page.wait_for_selector("#offline:has-text('is lost')")
        page.goto("about:blank")
        page.unroute("**/api/event")
        ((reward,),) = query(path, "SELECT reward FROM steps WHERE step = 2")

        page.goto(url)
        page.wait_for_selector("#paused:has-text('Your last choice was stored')")
        assert (page.inner_text("#room-name"), page.get_attribute("#right", "class")) == (
            room,
            "chosen",
        )
        page.evaluate(WATCH_PAYOUT)
        page.click("#resume")
        until(page, following := "1:2" if trials == 2 else "done")
        assert page.evaluate("paid") == ("+1" if reward else "No points")
        until_stored(page, path, "SELECT 1 FROM events WHERE event = 'offline' AND step = 1")
        page.reload()  # an outcome that was seen is not shown again
        until(page, following)


def test_the_last_outcome_of_a_study_is_shown_though_its_answer_was_lost(page, path):
    with served(path, study_of({"id": "TwoStageNoisy-v0", "trials": 1})) as url:
        start(page, url)
        press(page, "ArrowLeft")
        page.route("**/api/step", lambda route: (route.fetch(), route.abort()), times=1)
        page.keyboard.press("ArrowLeft")
        page.evaluate(WATCH_PAYOUT)
        page.click("#resume")
        until(page, "done")
        assert page.evaluate("paid") in ("+1", "No points")


def test_the_tank_shows_that_it_waits_and_tells_of_each_entry_that_is_not_played(page, path):
    with served(path, study_of({"id": "DSFNoisy-v0", "inflow": [1] * 9})) as url:
        start(page, url)
        with slow(page):
            page.keyboard.type("5\n")
            assert page.inner_text("#submit") == "Sending: add 5 …"
            page.keyboard.type("5\n")
            page.wait_for_selector("#offline:has-text('is slow')")
        until(page, "1:1")
        assert "only your first entry was played" in page.inner_text("#notice")
        assert (page.inner_text("#submit"), page.is_hidden("#offline")) == ("Next step", True)

        tab = page.context.new_page()
        tab.goto(url)
        until(tab, "1:1")
        page.keyboard.type("2\n")
        until(page, "1:2")
        assert page.is_hidden("#notice")
        tab.keyboard.type("3\n")
        until(tab, "1:2")
        assert "your last entry here was not stored" in tab.inner_text("#notice")
    assert query(path, "SELECT json_extract(details, '$.flow') FROM steps") == [(5,), (2,)]


def test_a_key_that_is_pressed_again_in_an_outage_is_played_once(page, path):
    with served(path, study_of(SHORT)) as url:
        start(page, url)
        with cut(page):
            for _ in range(3):
                page.keyboard.press("ArrowLeft")
                page.wait_for_selector("#offline")
        until(page, "1:1")
        assert "only your first entry" in page.inner_text("#notice")
    assert query(path, "SELECT action FROM steps") == [(WEST,)]
