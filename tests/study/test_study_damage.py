"""A damaged database gets an error from every command, and stays as it is."""

import shutil

import pytest
from helpers.study import EAST, SHORT, WEST, Script, command, open_roster, query, study_of

from gridnoise_gym import GridnoiseError
from gridnoise_gym.study import store
from gridnoise_gym.study.records import read_records

STUDY = study_of(SHORT)


def play(roster):
    for name, action in (("a", WEST), ("b", EAST), ("c", WEST)):
        Script(roster, name).finish(action)


@pytest.fixture
def whole(path):
    with open_roster(path, STUDY) as roster:
        play(roster)
    return path.read_bytes()


def assert_refused(path):
    files = [each for each in (path, path.with_suffix(".db-wal")) if each.exists()]
    before = [each.read_bytes() for each in files]
    for opened in (store.reading(path), store.editing(path), store.writing(path, STUDY)):
        with pytest.raises(GridnoiseError, match="is damaged"), opened:
            pass
        assert [each.read_bytes() for each in files] == before


def test_a_file_that_is_cut_short_or_miscounts_the_rows_of_a_page(path, whole):
    ((size,),) = query(path, "PRAGMA page_size")
    damaged = [whole[:-lost] for lost in (1, 100, size, len(whole) - 1)]
    for count in (104, *range(size + 4, len(whole), size)):
        for left in {whole[count] & (whole[count] - 1), 0} - {whole[count]}:
            damaged.append(whole[:count] + bytes([left]) + whole[count + 1 :])
    assert len(damaged) > 12
    damaged.append(whole.replace(b"CREATE TABLE games", b"CREATE T\xc1BLE games"))
    damaged.append(whole.replace(b"scripted" + b"completed", b"scrIpted" + b"completed", 1))
    for data in damaged:
        path.write_bytes(data)
        assert_refused(path)


@pytest.mark.parametrize(
    "change",
    [
        "DELETE FROM participants WHERE subject = 2",
        "DELETE FROM steps WHERE subject = 2",
        "UPDATE steps SET step = 7 WHERE step = 3",
        "UPDATE steps SET reward = -2 WHERE step = 3",
        "UPDATE participants SET status = 'wathdrawn' WHERE subject = 2",
        "UPDATE games SET started_at = 1e100",
        "ALTER TABLE blocks RENAME stage TO stagg",
        "PRAGMA user_version = 0",
        "UPDATE steps SET details = '{'",
        "UPDATE study SET config = substr(config, 2)",
        "UPDATE study SET config = replace(config, 'practice', 'practicd')",
    ],
)
def test_what_no_release_writes(path, whole, change):
    query(path, change)
    assert_refused(path)


def test_details_that_are_not_finite_and_tables_of_ones_own_are_no_damage(path, whole):
    query(path, """UPDATE steps SET details = '{"gap": NaN, "most": Infinity}'""")
    query(path, "CREATE TABLE notes (text)")
    assert list(read_records(path, scripted=True).steps["most"]) == [float("inf")] * 7


def test_the_log_of_a_killed_server_is_read_but_not_moved_into_a_damaged_file(path):
    live, log = path.with_name("live.db"), path.with_suffix(".db-wal")
    with open_roster(live, STUDY) as roster:
        play(roster)
        shutil.copy(live, path)
        shutil.copy(f"{live}-wal", log)
    with store.reading(path) as database:
        assert len(database.rows("SELECT * FROM participants")) == 3
    for data in (path.read_bytes()[:-1], b""):
        path.write_bytes(data)
        assert_refused(path)


def test_each_command_refuses_and_writes_nothing(path, whole):
    path.write_bytes(whole[:-1])
    out = path.with_name("out")
    for arguments in (
        ("export", "--scripted", "--out", out),
        ("report", "--scripted", "--out", out),
        ("bonuses", "--scripted", "--per-point", 1, "--out", out),
        ("release", "--participant", "a"),
        ("delete", "--participant", "a", "--yes"),
        ("serve", "dsf", "--port", 0),
    ):
        with pytest.raises(GridnoiseError, match="is damaged"):
            command("study", *arguments, "--db", path)
    assert (path.read_bytes(), out.exists()) == (whole[:-1], False)
