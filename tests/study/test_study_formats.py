"""Databases of each format open whole and go on. Never write the samples again."""

import hashlib
import json
import shutil
import sqlite3

import filelock
import pytest
from helpers import ROOT
from helpers.study import SHORT, Script, assert_replays, command, query, rows_of, study_of

from gridnoise_gym import GridnoiseError
from gridnoise_gym.study import course, design, frontend, store
from gridnoise_gym.study.roster import Roster


def sample(name, path):
    return shutil.copy(ROOT / "tests" / "samples" / f"scripted-study-{name}.db", path)


def exported(path, name):
    command("study", "export", "--db", path, "--out", path.with_name(name), "--scripted")
    return {file.stem: rows_of(file) for file in path.with_name(name).iterdir()}


def test_a_released_built_in_study_goes_on_under_its_name_with_its_own_texts(path):
    """In the sample, one script left after its last game, and the other in the middle of it."""
    original = sample("v1-dsf", path).read_bytes()
    ((config,),), steps = (
        query(path, "SELECT config FROM study"),
        query(path, "SELECT * FROM steps"),
    )
    before = exported(path, "before")
    assert [row["status"] for row in before["participants"]] == ["completed", "playing"]
    with (
        pytest.raises(GridnoiseError, match="different study"),
        store.writing(path, design.load_study("thesis"), design.earlier_editions("thesis")),
    ):
        pass
    assert path.read_bytes() == original

    with store.writing(path, design.load_study("dsf"), design.earlier_editions("dsf")) as database:
        assert exported(path, "after") == before
        assert query(path, "SELECT * FROM steps") == steps
        assert query(path, "SELECT config FROM study") == [(config,)]
        assert frontend.welcome(database)["consent"] == json.loads(config)["consent"]
        roster = Roster(database, 3)
        assert len(roster.join("1" * 32, "script-1", True)["completion_code"]) == 10
        with roster.visit("2" * 32) as second:
            state = second.step(2, 2, 1.5, 250.0)
        assert (state["step"], state["view"]["flow"]) == (3, 1.5)
        assert state["instructions"] == json.loads(config)["envs"][0]["instructions"]
        Script(roster)
    assert len(exported(path, "at the end")["steps"]) == len(steps) + 1
    assert query(path, "PRAGMA user_version") == [(3,)]
    assert query(path, "SELECT place FROM participants") == [(0,), (1,), (2,)]
    assert query(path, "SELECT count(DISTINCT env) FROM blocks") == [(3,)]


def test_a_released_file_goes_on_unless_it_was_changed(path):
    sample("v1", path)
    envs = [
        {"id": "PacmanNoisy-v3", "max_episode_steps": 12, "practice": {"pass_mark": -600}},
        {"id": "TwoStageNoisy-v0", "trials": 4},
        {"id": "TwoStageLoCANoisy-v0", "visits": 2},
        {"id": "DSFNoisy-v0", "inflow": [1, 2, 3, 4]},
    ]
    title = "A sample of format version 1: scripted play, not human data"
    settings = {"title": title, "levels": {"mean": 0.3, "std": 0.1}}
    with store.writing(path, study_of(*envs, **settings)) as database:
        assert database.study["text_format"] == "plain"
        assert {state["notice"] for state in Script(Roster(database, 9)).finish().seen[:-1]} == {""}
    own = [envs[0] | {"instructions": "Other words."}, *envs[1:]]
    for key, change in {"envs": own, "consent": "Other words.", "log_focus": True}.items():
        with (
            pytest.raises(GridnoiseError, match=rf"\(in {key}\)"),
            store.writing(path, study_of(*envs, **settings | {key: change})),
        ):
            pass


def test_instructions_that_were_taken_out_of_a_file_are_a_change(path):
    with store.writing(path, study_of(SHORT | {"instructions": "Ours."})):
        pass
    with pytest.raises(GridnoiseError, match="in envs"), store.writing(path, study_of(SHORT)):
        pass


def test_a_migration_that_fails_changes_nothing(path, monkeypatch):
    def fail(*_):
        raise sqlite3.OperationalError("the disk is full")

    original = sample("v1-dsf", path).read_bytes()
    monkeypatch.setattr(course, "ending_due", fail)
    with pytest.raises(GridnoiseError, match="disk is full"), store.editing(path):
        pass
    assert path.read_bytes() == original


@pytest.mark.parametrize("name", ["v2", "v3"])
def test_the_samples_of_later_formats_open_and_go_on(path, name):
    tables = exported(sample(name, path), "out")
    assert assert_replays(path.with_name("out")) == 6 + 3
    assert [(row["status"], row["STUDY_ID"]) for row in tables["participants"]] == [
        (status, "s1") for status in ("completed", "playing", "withdrawn")
    ]
    assert [row["answer"] for row in tables["answers"]] == ["East", "No.", "East"]
    assert [row["browser_at"] for row in tables["events"]] == ["2027-01-15T08:00:00.000000Z"] * 2
    assert [row["missed"] for row in tables["two-stage-env1-mean0-std0"]] == ["1", "0", "0"]
    with store.reading(path) as database:
        study = database.study
    with store.writing(path, study) as database:
        assert exported(path, "served") == tables
        with Roster(database, 2).visit("2" * 32) as second:
            assert second.miss(1, 3)["step"] == 4
    assert len(exported(path, "after")["steps"]) == 6 + 4
    query(path, "UPDATE steps SET received_at = received_at + 1 WHERE subject = 1")
    with pytest.raises(GridnoiseError, match="checksum"):
        exported(path, "changed")


def test_a_checksum_is_what_the_manual_says(path):
    (row,) = query(sample("v3", path), "SELECT * FROM participants WHERE status = 'deleted'")
    text = '["participants", 4, null, "unbound 4", "scripted", "deleted", '
    text += 'null, 0, null, null, "{}", null]'
    assert json.loads(text)[1:] == list(row)
    expected = int(hashlib.sha256(text.encode()).hexdigest()[:16], 16) % 2**62
    assert query(path, "SELECT checksum FROM checksums WHERE subject = 4") == [(expected,)]


def test_no_command_migrates_a_database_under_the_server_of_an_earlier_release(path):
    original = sample("v2", path).read_bytes()
    with filelock.FileLock(f"{path}.lock"), pytest.raises(GridnoiseError, match="Stop that server"):
        command("study", "delete", "--db", path, "--withdrawn", "--yes")
    assert path.read_bytes() == original
