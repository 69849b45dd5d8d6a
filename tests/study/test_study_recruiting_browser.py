"""Consent, links, the quiz and the endings, in headless Chromium. A mock is the recruiter."""

import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import quote

import pytest
from helpers.study import (
    QUIZ,
    SHORT,
    agree,
    awaiting,
    command,
    cut,
    press,
    query,
    rows_of,
    served,
    start,
    study_of,
    until,
)

ENDINGS = "completed", "out_of_time", "screened_out", "failed_quiz", "withdrawn", "declined"


class Echo(BaseHTTPRequestHandler):
    def do_GET(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.send_response(200)
        framed = self.path.partition("/frame?")[2]
        self.send_header("Content-Type", "text/html" if framed else "text/plain")
        self.end_headers()
        if framed:
            height = 2500 if self.path.startswith("/tall") else 600
            body = (
                f'<h1>Task</h1><iframe src="{framed}" width=1100 height={height}></iframe>'.encode()
            )
        self.wfile.write(f"{self.command} {self.path} ".encode() + body)

    do_POST = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture(scope="module")
def recruiter():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as mock:
        threading.Thread(target=mock.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{mock.server_port}"
        mock.shutdown()


def study_with_endings(recruiter, env=SHORT, **settings):
    endings = {
        name: {"code": f"{name}&", "redirect": recruiter + "/?cc={code}"} for name in ENDINGS
    }
    return study_of(env, endings=endings, debrief="# Why\nTo test.", **settings)


def assert_ends(page, recruiter, ending, data):
    until(page, "done")
    assert page.inner_text("#code") == f"{ending}&"
    assert data in page.inner_text("#data")
    assert page.is_visible("#debrief h1") == (ending != "declined")
    page.click("#redirect")
    page.wait_for_url(f"{recruiter}/?cc={ending}%26")
    assert page.inner_text("body").startswith("GET")


def test_consent_needs_every_box_and_declining_stores_nothing(page, path, recruiter):
    consent = f"## Risks\n- none\n\n[More]({recruiter}) <img src=x onerror=alert(1)>"
    study = study_with_endings(recruiter, consent=consent, agreements=["Adult", "Willing"])
    with served(path, study) as url:
        page.goto(f"{url}?participant=a")
        assert page.get_attribute("#consent a", "target") == "_blank"
        assert [page.locator(f"#consent {tag}").count() for tag in ("h2", "li", "img")] == [1, 1, 0]
        page.check("#agree")
        assert page.is_disabled("#begin")
        page.check("#agree-2")
        assert page.is_enabled("#begin")
        page.click("#decline")
        page.click("#reconsider")
        page.click("#decline")
        assert_ends(page, recruiter, "declined", "Nothing about you has been stored")
        page.goto(f"{url}?PROLIFIC_PID={quote('{{%PROLIFIC_PID%}}')}")
        page.wait_for_selector("#preview")
        assert (page.is_visible("#consent"), page.is_visible("#begin")) == (True, False)
    assert query(path, "SELECT * FROM participants") == []


def test_rereading_the_consent_and_withdrawing(page, path, recruiter):
    with served(path, study_with_endings(recruiter)) as url:
        start(page, url)
        page.click("#reread")
        assert "a script plays" in page.inner_text("#agreed")
        page.keyboard.press("ArrowRight")  # no step, while the game is covered
        page.click("#agreed-close")
        page.click("#stop")
        page.click("#stay")
        assert press(page, "ArrowLeft") == "1:1"
        page.click("#stop")
        page.click("#withdraw")
        assert_ends(page, recruiter, "withdrawn", "left out of every analysis")
    assert query(path, "SELECT status, action FROM participants, steps") == [("withdrawn", 3)]


def test_the_quiz_is_failed_or_passed_and_a_questionnaire_precedes_the_code(page, path, recruiter):
    questions = [{"question": "<b>Age</b>", "type": "number"}, {"question": "More?"}]
    study = study_with_endings(
        recruiter,
        quiz=QUIZ,
        questionnaires=[{"name": "last", "questions": questions}],
        stored_parameters=["STUDY_ID", "SESSION_ID"],
        log_focus=True,
    )
    with served(path, study) as url:
        for name, second in (("a", "West"), ("b", "East")):
            assert (
                agree(page, f"{url}?PROLIFIC_PID={name}&STUDY_ID=007&SESSION_ID=s{name}")
                == "quiz:1"
            )
            assert "Steer the yellow Pacman" in page.inner_text("#form")
            page.check("[value=West]")
            page.dblclick("#hand-in")
            until(page, "quiz:2")
            assert "Dots!" in page.inner_text("#questions")
            page.check(f"[value={second}]")
            page.click("#hand-in")
            if second == "West":
                assert_ends(page, recruiter, "failed_quiz", "is stored")
        page.click("#start")
        until(page, "1:0")
        with page.expect_response(lambda answer: "blur" in (answer.request.post_data or "")):
            page.evaluate("dispatchEvent(new Event('blur'))")
        press(page, "ArrowRight")
        assert page.inner_text("#hint") == "You won! You scored 509."
        assert press(page, "Enter") == "last:1"
        assert "<b>Age</b>" in page.inner_text("#questions")
        page.fill("[name=q0]", "0")
        page.fill("[name=q1]", "é" * 1000)
        page.click("#hand-in")
        assert_ends(page, recruiter, "completed", "will be used")
    command("study", "export", "--db", path, "--out", out := path.with_name("out"), "--scripted")
    people = [(p["STUDY_ID"], p["SESSION_ID"]) for p in rows_of(out / "participants.csv")]
    assert people == [("007", "sa"), ("007", "sb")]
    answers = [row["answer"] for row in rows_of(out / "answers.csv")]
    assert answers == ["West", "West", "West", "East", "0", "é" * 1000]
    events = [(e["subject"], e["event"], e["game"], e["step"]) for e in rows_of(out / "events.csv")]
    assert ("scripted-2", "blur", "1", "0") in events


def test_a_failed_practice_shows_the_mean_that_decided(page, path, recruiter):
    env = SHORT | {"practice": {"games": 2, "pass_mark": 253.1}}
    with served(path, study_with_endings(recruiter, env)) as url:
        start(page, url)
        for key in ("ArrowLeft", "ArrowLeft", "ArrowLeft"):
            press(page, key)
        assert "you reached its step limit" in page.inner_text("#hint")
        press(page, "Enter")
        press(page, "ArrowRight")
        verdict = "Your average over the 2 games is 253, and the pass mark is 253.1."
        assert f"You scored 509. {verdict} You did not pass" in page.inner_text("#hint")
        press(page, "Enter")
        assert page.inner_text("#verdicts") == verdict
        assert_ends(page, recruiter, "screened_out", "is stored")


def test_the_time_left_is_shown_and_its_end_redirects_by_itself(page, path, recruiter):
    study = study_with_endings(recruiter, games=9, minutes=0.001)
    study["endings"]["out_of_time"]["redirect_after"] = 0
    with served(path, study) as url:
        start(page, url)  # the briefing alone takes longer than the budget
        assert (
            page.inner_text("#progress") == "Main games · Game 1 of 9 · Time is up after this game"
        )
        press(page, "ArrowRight")
        page.click("#continue")
        page.wait_for_url(f"{recruiter}/?cc=out_of_time%26")


def test_a_task_on_mturk_posts_its_code_but_only_to_a_listed_site(page, path, recruiter):
    with served(path, study_of(SHORT, completion_code="C", turk_submit_to=[recruiter])) as url:
        link = f"{url}?workerId=w&assignmentId=A1&turkSubmitTo="
        start(page, link + quote(url))
        press(page, "ArrowRight")
        page.reload()  # in place of Continue
        assert (awaiting(page), page.is_visible("#turk-submit")) == ("done", False)
        page.goto(link + quote(recruiter))
        page.click("#turk-submit")
        page.wait_for_url(f"{recruiter}/mturk/externalSubmit")
        assert page.inner_text("body").endswith("assignmentId=A1&completion_code=C")


def test_in_the_frame_of_mturk_keys_work_after_a_reload_and_one_assignment_is_paid(
    page, path, recruiter
):
    study = study_of(SHORT, completion_code="C", turk_submit_to=[recruiter])
    with served(path, study) as url:
        link = f"{url}?workerId=w&turkSubmitTo={quote(recruiter)}&assignmentId="

        def framed(assignment):
            page.goto(f"{recruiter}/frame?{link}{assignment}")
            return page.frames[1]

        frame = framed("A1")
        frame.check("#agree")
        frame.click("#begin")
        frame.click("#start")
        until(frame, "1:0")
        page.keyboard.press("ArrowLeft")
        until(frame, "1:1")
        until(frame := framed("A1"), "1:1")
        page.keyboard.press("ArrowLeft")
        until(frame, "1:2")
        page.click("h1")
        frame.wait_for_selector("#unfocused")
        frame.click("#count")
        frame.wait_for_selector("#unfocused", state="hidden")

        tab = page.context.new_page()  # goes on under a second assignment, which gets the code
        assert agree(tab, link + "A2") == "1:2"
        page.keyboard.press("ArrowRight")
        frame.click("#continue")
        frame.wait_for_selector("#failure:has-text('already taken part')")
        tab.reload()
        tab.click("#turk-submit")
        tab.wait_for_selector("text=assignmentId=A2&completion_code=C")
        frame = framed("A3")
        frame.wait_for_selector("#failure:has-text('please return this one')")
        assert frame.is_hidden("#turk-submit")

        frame.evaluate("localStorage.clear()")  # as for a tab, where storage is kept by top page
        tab.goto(link + "A2")
        tab.wait_for_selector('#failure:has-text("the task on MTurk\'s own page")')


def test_a_double_click_posts_to_mturk_once(page, path, recruiter):
    with served(path, study_of(SHORT, completion_code="C", turk_submit_to=[recruiter])) as url:
        start(page, f"{url}?workerId=w&assignmentId=A1&turkSubmitTo={quote(recruiter)}")
        press(page, "ArrowRight")
        assert press(page, "Enter") == "done"
        # The page stays, as it does while MTurk is slow to answer.
        page.evaluate(
            """() => {
                window.posts = 0;
                addEventListener("submit", (event) => { posts += 1; event.preventDefault(); });
            }"""
        )
        page.dblclick("#turk-submit")
        assert page.evaluate("posts") == 1


def test_in_a_frame_taller_than_the_window_each_screen_opens_in_sight(page, path, recruiter):
    from playwright.sync_api import expect

    env = {"id": "TwoStageNoisy-v0", "deadline": 600, "instructions": "Long.\n\n" * 30}

    def assert_in_sight(selector):
        expect(frame.locator(selector)).to_be_in_viewport(ratio=1)

    with served(path, study_of(env, consent="Long.\n\n" * 40)) as url:
        page.goto(f"{recruiter}/tall/frame?{url}")
        frame = page.frames[1]
        frame.check("#agree")
        assert page.evaluate("scrollY") > 500
        frame.click("#begin")
        assert_in_sight("#briefing-heading")
        frame.click("#start")
        until(frame, "1:0")
        assert_in_sight("#room")
        frame.click("#pause")
        assert_in_sight("#resume")
        page.evaluate("scrollTo(0, 900)")  # to read the rules again
        page.keyboard.press("Escape")
        assert_in_sight("#room")


def test_declining_at_first_brings_no_promise_of_a_code(page, path, recruiter):
    with served(path, study_with_endings(recruiter)) as url:
        page.goto(url)
        page.click("#decline")
        page.click("#reconsider")
        page.check("#agree")
        page.click("#begin")
        page.click("#stop")
        assert "If not, you do not get that code" in page.inner_text("#stopping")
        assert "You keep your code" not in page.inner_text("#stopping")


def test_declining_tells_of_what_is_stored_and_offers_to_withdraw_it(page, path, recruiter):
    with served(path, study_with_endings(recruiter)) as url:
        tab = page.context.new_page()
        for name in ("in-a-second-tab", "released"):
            tab.goto(link := f"{url}?participant={name}")
            tab.wait_for_selector("#decline")
            agree(page, link)
            if name == "released":
                command("study", "release", "--db", path, "--participant", name)
                page.click("#stop")
                page.click("#withdraw")
                page.wait_for_selector("#stop-status:has-text('You have not withdrawn')")
            tab.click("#decline")
            tab.wait_for_selector("#stopping:has-text('what you did then is stored')")
            tab.click("#withdraw")
            assert_ends(tab, recruiter, "withdrawn", "left out of every analysis")
    assert query(path, "SELECT status FROM participants") == [("withdrawn",)] * 2


def test_a_dialog_puts_off_the_redirect_and_a_late_withdrawal_keeps_the_pay(page, path, recruiter):
    study = study_with_endings(recruiter)
    study["endings"]["completed"]["redirect_after"] = 600
    study["endings"]["withdrawn"]["text"] = "Please return your submission."
    page.clock.install()
    with served(path, study) as url:
        start(page, url)
        press(page, "ArrowRight")
        assert press(page, "Enter") == "done"
        with cut(page):
            page.click("#stop")
            page.click("#withdraw")
            page.wait_for_selector("#stopping #offline")
            for _ in range(3):  # a browser lets a page refuse only the first
                page.keyboard.press("Escape")
            page.wait_for_selector("#stopping[open]")  # the page opens it again a moment later
            page.clock.fast_forward(601_000)
            page.wait_for_selector("#stopping:has-text('keep this page open')")
        page.wait_for_selector("#ending:has-text('You keep your code')")
        assert "return your submission" not in page.inner_text("#done")
        page.click("#reread")
        page.clock.fast_forward(601_000)
        assert page.get_attribute("body", "data-awaiting") is None
        page.click("#agreed-close")
        until(page, "done")  # the timer is set again
        page.clock.fast_forward(601_000)
        page.wait_for_url(f"{recruiter}/?cc=completed%26")


def test_no_link_gets_the_game_of_another(page, path):
    with served(path, study_of(SHORT), max_participants=3) as url:
        for link in ("?id=erin", "?id=frank", "?participant=Bob"):
            assert agree(page, url + link) == "1:briefing"
        # Under the name that the first release gave to the token.
        page.evaluate(
            """() => {
                const name = Object.keys(localStorage).find((key) => key.endsWith(":bob"));
                localStorage.setItem(name.replace(/bob$/, "Bob"), localStorage.getItem(name));
                localStorage.removeItem(name);
            }"""
        )
        for link in ("?participant=bob", "?id=erin"):
            page.goto(url + link)
            assert awaiting(page) == "1:briefing"
        page.evaluate("localStorage.clear()")
        for link, reason in (("?participant=bob", "is in use"), ("?participant=x", "is full")):
            page.goto(url + link)
            page.wait_for_selector(f"#failure:has-text('{reason}')")
    with served(path.with_name("b.db"), study_of(SHORT, require_id=True)) as url:
        page.goto(f"{url}?id=erin")
        page.wait_for_selector("#failure:has-text('no participant id')")
