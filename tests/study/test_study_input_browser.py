"""What is stored is what was meant, however late the server answers; and on phones."""

import pytest
from helpers.study import (
    EAST,
    SHORT,
    WEST,
    agree,
    awaiting,
    command,
    delayed,
    press,
    query,
    rows_of,
    served,
    start,
    study_of,
    until,
)

TANK = {"id": "DSFNoisy-v0", "max_flow": 2**30}
FLOWS = "SELECT json_extract(details, '$.flow') FROM steps"
DOWN = 1


def test_the_tank_stores_each_entry_once_and_whole(page, path):
    with served(path, study_of(TANK | {"inflow": [1] * 9})) as url:
        start(page, url)
        page.keyboard.type("1\n")
        until(page, "1:1")
        page.keyboard.press("Enter")  # the second of a double Enter, after the answer
        assert "0 to do nothing" in page.inner_text("#flow-error")
        with delayed(page):  # and before it
            page.keyboard.type("2\n\n")
            page.keyboard.type("2.")
        until(page, "1:2")
        page.keyboard.type("5\n")
        until(page, "1:3")

        page.fill("#remove", "4")
        with delayed(page):
            page.dblclick("#submit")
        until(page, "1:4")
        page.keyboard.type("500")  # the cursor is still in Remove
        page.click("#submit")
        until(page, "1:5")
        page.click("#submit")
        ticks = [float(text) for text in page.locator("#scale span").all_inner_texts()]
        share = float(page.evaluate("water.style.height").rstrip("%")) / 100
        assert page.inner_text("#level") == "-491.50"
        assert ticks[0] + share * (ticks[-1] - ticks[0]) == pytest.approx(-491.5, abs=0.01)
        assert 0 < share < 1

        page.fill("#add", "-3")
        page.keyboard.press("Enter")
        assert "under Remove, with no minus sign" in page.inner_text("#flow-error")
        page.fill("#add", "")
        with delayed(page):
            page.keyboard.type("6\n7\n")
        until(page, "1:7")
    assert [flow for (flow,) in query(path, FLOWS)] == [1, 2, 2.5, -4, -500, 6, 7]


def test_a_double_enter_does_not_skip_a_result_that_is_shown_unrounded(page, path):
    practice = {"inflow": [30] * 3, "start": 4, "pass_mark": 3}
    with served(path, study_of(TANK | {"inflow": [1], "practice": practice})) as url:
        start(page, url)
        # Enter and a click, at the very moment at which the result appears.
        page.evaluate(
            """new MutationObserver(() => document.querySelector("#continue").click())
                .observe(document.querySelector("#continue"), { attributeFilter: ["hidden"] })"""
        )
        page.focus("#remove")
        with delayed(page):
            page.keyboard.type("30\n30\n29\n\n9\n")
        until(page, "1:over")
        assert "Your score is 2.97, and the pass mark is 3. You did not" in page.inner_text("#hint")
        assert page.inner_text("#score") == "2.97"
    assert [flow for (flow,) in query(path, FLOWS)] == [-30, -30, -29]


def test_a_questionnaire_stores_what_was_typed_or_says_why_not(page, path):
    questions = [{"question": "Hours?", "type": "number", "max": 24}] * 3 + [{"question": "More?"}]
    form = {"name": "first", "when": "start", "questions": questions}
    with served(path, study_of(SHORT, questionnaires=[form])) as url:
        agree(page, url)
        tab = page.context.new_page()
        tab.goto(url)
        for name, wrong, fault in (
            ("q0", "1,000", "Enter 1000 if you mean thousands, or 1 if not"),
            ("q0", "21.000", "Enter 21000 if you mean thousands, or 21 if not"),
            ("q0", "1.000.000", "plain number"),
            ("q0", "7 5", "plain number"),
            ("q0", "24,5", "24 or less"),
            ("q3", "x" * 1001, "1001 characters"),
        ):
            page.fill(f"[name={name}]", wrong)
            page.click("#hand-in")
            assert fault in page.inner_text(f"fieldset:has(> [name={name}]) .fault")
            page.fill(f"[name={name}]", "")
        for name, typed in (("q0", "7,5"), ("q1", " "), ("q2", "\N{MINUS SIGN}0,125")):
            page.locator(f"[name={name}]").press_sequentially(typed)
        page.click("#hand-in")
        until(page, "1:briefing")
        tab.click("#hand-in")
        tab.wait_for_selector("#notice:has-text('was not stored')")
    assert query(path, "SELECT answer FROM answers") == [("7.5",), (None,), ("-0.125",), (None,)]


def test_the_tank_says_why_it_asks_again_and_takes_what_it_advises(page, path):
    with served(path, study_of(TANK | {"inflow": [1] * 9})) as url:
        start(page, url)
        for step, typed in enumerate(("2,125", "2.125")):
            page.keyboard.type(f"{typed}\n")
            assert f"Enter 2125 if you mean thousands, or {typed}0" in page.inner_text(
                "#flow-error"
            )
            page.keyboard.type("0\n")
            until(page, f"1:{step + 1}")
    assert query(path, FLOWS) == [(2.125,)] * 2


def test_enter_goes_to_the_next_question_and_a_reload_keeps_the_answers(page, path):
    questions = [
        {"question": "Age?", "type": "number"},
        {"question": "Mood?", "options": [-2, 0, "+2"]},
        {"question": "More?"},
        {"question": "Change?", "type": "number"},
    ]
    form = {"name": "first", "when": "start", "questions": questions}
    with served(path, study_of(SHORT, questionnaires=[form])) as url:
        agree(page, url)
        page.focus("[name=q0]")
        page.keyboard.type("31\n \n-1\nlines")  # the space ticks the first option
        page.reload()
        until(page, "first:1")
        page.focus("[name=q3]")
        page.keyboard.type("-0,5\n")
        assert query(path, "SELECT * FROM answers") == []
        assert press(page, "Enter") == "1:briefing"
        assert page.evaluate("sessionStorage.length") == 0
    command("study", "export", "--db", path, "--out", out := path.with_name("out"), "--scripted")
    answers = [row["answer"] for row in rows_of(out / "answers.csv")]
    assert answers == ["31", "-2", "'-1\nlines", "-0.5"]


def test_a_board_in_turns_keeps_every_key_but_none_for_the_next_game(page, path):
    with served(path, study_of(SHORT | {"max_episode_steps": 9}, games=2)) as url:
        start(page, url)
        with delayed(page):
            for key in ["ArrowLeft", "ArrowDown"] * 3 + ["ArrowRight"] * 3:
                page.keyboard.press(key)
        until(page, "1:over")
        page.dblclick("#continue")
        until(page, "2:0")
        assert press(page, "ArrowDown") == "2:1"
    expected = [WEST, DOWN] * 3 + [EAST, DOWN]
    assert [action for (action,) in query(path, "SELECT action FROM steps")] == expected


def tap_key(page, code):
    """Down and up in one turn of the page's loop, so that no step finds the key held."""
    page.evaluate(
        "(code) => ['keydown', 'keyup'].map((t) => dispatchEvent(new KeyboardEvent(t, { code })))",
        code,
    )


@pytest.mark.parametrize(
    ("early_turns", "expected"), [(True, [EAST] * 3 + [DOWN]), (False, [EAST] + [DOWN] * 3)]
)
def test_an_early_turn_waits_for_its_junction(page, path, early_turns, expected):
    layout = "%%%%%%%\n%P    %\n%%%%.%%\n%%%%%%%\n"
    env = SHORT | {"layout": layout, "max_episode_steps": 4}
    with served(path, study_of(env, pace=20, early_turns=early_turns)) as url:
        start(page, url)
        with delayed(page):
            tap_key(page, "ArrowRight")
            tap_key(page, "ArrowDown")
        until(page, "1:over")
    assert [action for (action,) in query(path, "SELECT action FROM steps")] == expected


def test_a_pause_stops_a_game_in_real_time(page, path):
    with served(path, study_of(SHORT | {"max_episode_steps": 99}, pace=20)) as url:
        start(page, url)
        with delayed(page):
            tap_key(page, "ArrowLeft")
            page.click("#pause")
        page.wait_for_selector("#hint:has-text('Paused')", state="attached")
        tap_key(page, "ArrowRight")
        page.click("#resume")
        assert query(path, "SELECT action FROM steps") == [(WEST,)]
        tap_key(page, "ArrowRight")
        until(page, "1:over")


def test_a_deadline_gives_up_trials_and_then_waits_for_the_player(page, path):
    with served(path, study_of({"id": "TwoStageNoisy-v0", "deadline": 0.1})) as url:
        assert agree(page, url) == "1:briefing"
        assert "0.1 seconds for each choice" in page.inner_text("#briefing")
        page.click("#start")
        page.wait_for_selector("#payout:has-text('Too slow')")
        page.wait_for_selector("#paused:has-text('You missed 3 trials in a row')")
        page.reload()
        assert awaiting(page) == "1:briefing"  # no clock starts by itself
    stored = "SELECT reward, response_ms, json_extract(details, '$.missed') FROM steps"
    assert query(path, stored) == [(0, None, 1)] * 6


def test_a_double_click_chooses_one_symbol(page, path):
    with served(path, study_of({"id": "TwoStageNoisy-v0", "deadline": 600})) as url:
        start(page, url)
        with delayed(page):
            page.dblclick("#left")
        until(page, "1:1")
        assert press(page, "ArrowLeft") == "1:2"
    stored = "SELECT response_ms > 0, json_extract(details, '$.missed') FROM steps"
    assert query(path, stored) == [(1, 0)] * 2


@pytest.mark.parametrize(
    "page",
    [
        {"viewport": {"width": width, "height": height}, "has_touch": True, "is_mobile": True}
        for width, height in ((390, 844), (844, 390))
    ],
    ids=["upright", "landscape"],
    indirect=True,
)
def test_a_phone_shows_the_instructions_and_then_the_board_with_its_pad(page, path):
    with served(path, study_of("PacmanNoisy-SmallClassic-v0", consent="Long.\n\n" * 60)) as url:
        agree(page, url)
        assert page.evaluate("scrollY") == 0
        assert "Tap the buttons" in page.inner_text("#briefing")
        page.tap("#start")
        until(page, "1:0")
        size = page.viewport_size
        boxes = [each.bounding_box() for each in page.locator("canvas, #controls button").all()]
        for box in boxes:
            assert min(box["width"], box["height"]) >= 44
            assert 0 <= box["x"] <= size["width"] - box["width"]
            assert 0 <= box["y"] <= size["height"] - box["height"]
        assert (len(boxes), boxes[0]["width"] > 360) == (5, True)
        page.tap("#controls button:has-text('←')")
        until(page, "1:1")
    assert query(path, "SELECT action FROM steps") == [(WEST,)]
