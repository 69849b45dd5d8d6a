"""Forms, endings, places, and the commands for single participants."""

import pytest
from helpers.study import (
    EAST,
    QUIZ,
    SHORT,
    WEST,
    Script,
    command,
    edit,
    open_roster,
    query,
    rows_of,
    study_of,
)

from gridnoise_gym import GridnoiseError
from gridnoise_gym.study import roster as rosters, schema, texts
from gridnoise_gym.study.limits import RefusedError
from gridnoise_gym.study.records import read_records

ABOUT = {
    "name": "about",
    "questions": [
        {"name": "age", "question": "Age?", "type": "number", "min": 18, "required": True},
        {"name": "fun", "question": "Fun?", "options": [1, 2, 3]},
        {"name": "words", "question": "More?"},
    ],
}


def export(path, name="out"):
    printed = command("study", "export", "--db", path, "--out", path.with_name(name), "--scripted")
    return path.with_name(name), printed


def test_texts_have_headings_lists_and_links_but_no_html():
    html = texts.html("# A\n- b\n\n[c](mailto:c@localhost)\n\n    d", "markdown")
    assert html.split() == [
        *("<h1>A</h1>", "<ul>", "<li>b</li>", "</ul>"),
        *("<p><a", 'href="mailto:c@localhost">c</a></p>', "<p>d</p>"),
    ]
    unsafe = texts.html("<script>x</script> [a](javascript:alert(1)) ![b](/b.png)", "markdown")
    assert not [part for part in ("<script", 'href="javascript', "<img") if part in unsafe]
    assert texts.html("# 2*3*4\n- <b>", "plain") == "<p># 2*3*4<br>\n- &lt;b&gt;</p>\n"


@pytest.mark.parametrize(("action", "status"), [(EAST, "completed"), (WEST, "screened_out")])
def test_the_last_step_finishes_the_study_without_another_request(path, action, status):
    with open_roster(path, study_of(SHORT | {"practice": {"pass_mark": 0}})) as roster:
        script = Script(roster)
        while query(path, "SELECT status FROM participants") == [("playing",)]:
            script.act(action)
        assert script.state["over"]  # the page still gets that game's result
    assert query(path, "SELECT status, length(completion_code) FROM participants") == [(status, 10)]


def test_forms_come_at_their_times_and_reach_the_export(path):
    first = {"name": "first", "when": "start", "questions": [{"question": "Hello?"}]}
    quiz = QUIZ | {"when": "after_practice"}
    study = study_of(SHORT | {"practice": {}}, quiz=quiz, questionnaires=[ABOUT, first])
    with open_roster(path, study) as roster:
        script = Script(roster)

        def ask(*request):
            script.roster = type(roster)(roster.store, 1)  # nothing may rest on memory
            return script.ask(*request)

        assert ask("step", 1, 0, EAST, None)["form"] == "first"
        assert ask("answer", "quiz", 1, {"q1": "East"})["form"] == "first"
        assert ask("answer", "first", 1, {})["stage"] == "practice"
        script.act(EAST)
        assert ask("move_on", 1)["form"] == "quiz"
        (question,) = script.state["questions"]
        assert ("answer" in question, question["hint"]) == (False, "")
        for _ in range(2):  # a repeated request is no second attempt
            assert ask("answer", "quiz", 1, {"q1": "West"})["questions"][0]["hint"] == "Dots!"
        assert ask("answer", "quiz", 2, {"q1": "East"})["stage"] == "main"
        script.act(EAST)
        assert ask("move_on", 2)["form"] == "about"
        for bad, message in (
            ({}, "is missing"),
            ({"age": 17}, "from 18"),
            ({"age": 20, "fun": "4"}, "cannot be '4'"),
            ({"age": 20, "words": "x" * 1001}, "1000 characters"),
            ({"age": 20, "other": "x"}, "Unknown question"),
        ):
            with pytest.raises(GridnoiseError, match=message):
                ask("answer", "about", 1, bad)
        assert ask("answer", "about", 1, {"age": 20.0, "words": "=1\r2"})["status"] == "completed"
    rows = rows_of(export(path)[0] / "answers.csv")
    assert [tuple(row.values())[2:7] for row in rows] == [
        ("first", "1", "q1", "", ""),
        ("quiz", "1", "q1", "West", "0"),
        ("quiz", "2", "q1", "East", "1"),
        ("about", "1", "age", "20", ""),
        ("about", "1", "fun", "", ""),
        ("about", "1", "words", "'=1\n2", ""),
    ]


def test_those_who_withdraw_leave_every_table_but_that_of_participants(path):
    study = study_of(SHORT, games=2, quiz=QUIZ, log_focus=True, stored_parameters=["STUDY_ID"])
    with open_roster(path, study) as roster:
        stays, early, late = scripts = [Script(roster, name) for name in ("a", "b", "c")]
        for script in scripts:
            script.ask("log", "blur", 1.0, None, None)
            script.ask("answer", "quiz", 1, {"q1": "East"})
            script.act(EAST)
        stays.finish(EAST)
        code = late.finish(WEST).state["completion_code"]
        for _ in range(2):
            assert [each.ask("withdraw")["completion_code"] for each in (early, late)] == [
                None,
                code,
            ]
    out, printed = export(path)
    assert "withdrawn and in no analysis: 2" in printed
    for name in ("games", "steps", "answers", "events"):
        assert {row["subject"] for row in rows_of(out / f"{name}.csv")} == {"scripted-1"}
    statuses = [row["status"] for row in rows_of(out / "participants.csv")]
    assert statuses == ["completed", "withdrawn", "withdrawn"]
    command("study", "report", "--db", path, "--out", out / "report", "--scripted")
    (row,) = rows_of(out / "report" / "summary.csv")
    assert (float(row["value"]), row["n"]) == (509, "1")


def test_a_study_in_which_nobody_has_a_game_is_exported_and_reported(path):
    with open_roster(path, study_of("DSFNoisy-v0", quiz=QUIZ, log_focus=True)) as roster:
        Script(roster).ask("withdraw")
        Script(roster)
    out, _ = export(path)
    assert (len(rows_of(out / "participants.csv")), rows_of(out / "games.csv")) == (2, [])
    command("study", "report", "--db", path, "--out", out / "report", "--scripted")
    assert "Nobody has finished" in (out / "report" / "report.html").read_text()


def test_deleting_leaves_no_trace_in_the_files_while_the_server_runs(path):
    with open_roster(path, study_of(SHORT, questionnaires=[ABOUT])) as roster:
        kept, gone = Script(roster, "kept-id"), Script(roster, "secret-id")
        gone.act(EAST)
        code = gone.ask("answer", "about", 1, {"age": 30, "words": "secret-words"})[
            "completion_code"
        ]
        with pytest.raises(AssertionError, match="Aborted"):
            command("study", "delete", "--db", path, "--participant", "secret-id", input="n\n")
        with pytest.raises(GridnoiseError, match="no subject 3"):
            command("study", "delete", "--db", path, "--subject", 1, "--subject", 3, "--yes")
        assert b"secret-words" in b"".join(map(type(path).read_bytes, path.parent.glob("*.db*")))
        command("study", "delete", "--db", path, "--participant", "SECRET-id", "--yes")
        stored = b"".join(map(type(path).read_bytes, path.parent.glob("*.db*")))
        assert [each for each in (b"secret", code.encode(), b"kept-id") if each in stored] == [
            b"kept-id"
        ]
        with pytest.raises(RefusedError, match="not joined"):
            gone.ask("state")
        assert kept.act(EAST)["score"] == 509
        Script(roster, "secret-id").ask("withdraw")
        assert "subject 3" in command("study", "delete", "--db", path, "--withdrawn", "--yes")
    tables = {
        name for (name,) in query(path, "SELECT name FROM sqlite_master WHERE type = 'table'")
    }
    others = {"study", "study_copy", "participants", "checksums", "log_mark"}
    assert tables == {*schema.OWN_TABLES, *others}
    for table in tables - others:
        assert query(path, f"SELECT * FROM {table} WHERE subject > 1") == []
    records = read_records(path, scripted=True)
    assert (list(records.participants["subject"]), records.deleted) == (["scripted-1"], 2)


def test_a_released_id_goes_on_with_its_game_in_one_other_browser(path):
    with open_roster(path, study_of(SHORT)) as roster:
        old = Script(roster, "bob")
        old.act(WEST)
        with pytest.raises(GridnoiseError, match="No participant has the id 'rob'"):
            command("study", "release", "--db", path, "--participant", "rob")
        command("study", "release", "--db", path, "--participant", "Bob")
        assert Script(roster, "bob").state["step"] == 1
        for ask in (lambda: Script(roster, "bob"), lambda: old.ask("state")):
            with pytest.raises(RefusedError):
                ask()
    assert query(path, "SELECT count(*) FROM participants") == [(1,)]


@pytest.mark.parametrize("name", ["assignmentId", "SESSION_ID"])
@pytest.mark.parametrize("is_stored", [False, True])
def test_a_code_is_earned_for_the_last_submission_before_the_end(path, name, is_stored):
    study = study_of(SHORT, questionnaires=[ABOUT], stored_parameters=[name] * is_stored)
    token = "a" * 32
    with open_roster(path, study) as roster:

        def ask(route, submission):
            return route(token, "w", True, {name: submission})

        ask(roster.join, "expired-1")
        assert [ask(roster.check, f"expired-{k}")["joined"] for k in (1, 2)] == [True, False]
        ask(roster.join, "expired-2")
        with roster.visit(token) as person:
            person.step(1, 0, EAST, None)
        assert ask(roster.join, "paid")["form"] == "about"
        with roster.visit(token) as person:
            code = person.answer("about", 1, {"age": 30})["completion_code"]
        for _ in ("in the same browser", "and once the id is released"):
            for route in (roster.check, roster.join):
                with pytest.raises(RefusedError, match="already taken part"):
                    ask(route, "expired-2")
            assert ask(roster.join, "paid")["completion_code"] == code
            command("study", "release", "--db", path, "--participant", "w")
    (row,) = rows_of(export(path)[0] / "participants.csv")
    assert list(row.items())[7:] == [(name, "paid")] * is_stored
    assert (b"paid" in path.read_bytes()) == is_stored


def test_a_stored_assignment_counts_in_a_database_that_has_no_digest_of_it(path):
    with open_roster(path, study_of(SHORT, stored_parameters=["assignmentId"])) as roster:
        token = Script(roster, "w").finish(EAST).token
        edit(path, "UPDATE participants SET parameters = json_object('assignmentId', 'A1')")
        assert roster.check(token, "w", True, {"assignmentId": "A1"})["joined"]
        with pytest.raises(RefusedError, match="already taken part"):
            roster.check(token, "w", True, {"assignmentId": "A2"})


def test_a_request_that_comes_second_is_dropped_unless_it_repeats_the_first(path):
    with open_roster(path, study_of({"id": "DSFNoisy-v0", "inflow": [1]}, quiz=QUIZ)) as roster:
        script = Script(roster)
        requests = [("answer", "quiz", 1, {"q1": way}) for way in ("East", "East", "West", "Up")]
        requests += [("step", 1, 0, *each) for each in ((0.1, 5), (0.1, 5), (0.2, 5), (0.1, 6))]
        dropped = ["dropped" in script.ask(*request) for request in requests]
    assert dropped == [False, False, True, True] * 2


@pytest.mark.parametrize(("refill_after", "expected"), [(None, [1]), (10, [1, 2, 3])])
def test_a_place_that_is_given_up_goes_to_the_next(path, monkeypatch, refill_after, expected):
    now = [0.0]
    monkeypatch.setattr(rosters.time, "time", lambda: now[0])
    env = SHORT | {"practice": {"pass_mark": 0}}
    study = study_of(env, levels={"std": [0, 1e-9, 2e-9, 3e-9, 4e-9, 5e-9]}, levels_each=1)
    with open_roster(path, study, 5, refill_after=refill_after) as roster:
        done, withdraws, fails, _idle, active = (Script(roster) for _ in range(5))
        done.finish(EAST)
        withdraws.ask("withdraw")
        fails.finish(WEST)
        now[0] = 500
        active.act(WEST)
        now[0] = 700
        for _ in expected:
            Script(roster)
        with pytest.raises(RefusedError, match="full"):
            Script(roster)
    rows = query(path, "SELECT json_extract(arguments, '$.std'), seed FROM blocks WHERE block = 2")
    levels, seeds = zip(*rows, strict=True)
    assert [levels.index(level) for level in levels[5:]] == expected
    assert len(set(seeds)) == len(seeds)


def test_bonuses_are_for_the_main_games_of_those_who_finished(path):
    with open_roster(path, study_of(SHORT | {"practice": {}}, games=2)) as roster:
        for name in ("won", "=odd,id"):
            Script(roster, name).finish(EAST)
        Script(roster, "lost").finish(WEST)
        Script(roster, "withdrew-after").finish(EAST).ask("withdraw")
        unfinished = Script(roster, "unfinished")
        for _ in range(3):
            unfinished.act(EAST)
    arguments = "study", "bonuses", "--db", path, "--scripted", "--per-point", 0.0025, "--out"
    assert "subject 2, with 2.55" in command(*arguments, path.with_name("a.csv"))
    assert path.with_name("a.csv").read_text() == "won,2.55\nwithdrew-after,2.55\n"  # of 2.545
    command(*arguments, path.with_name("b.csv"), "--max-bonus", 2)
    assert path.with_name("b.csv").read_text() == "won,2.00\nwithdrew-after,2.00\n"
    with pytest.raises(GridnoiseError, match="must be a new file"):
        command(*arguments, path)
