"""A damaged database gets an error from every command, and stays as it is."""

import contextlib
import random
import shlex
import sqlite3
from pathlib import Path

import pytest
from helpers.study import (
    EAST,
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
from gridnoise_gym.study import database as databases, schema, store, wal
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


def take_back_to_format_2(path):
    for table in ("checksums", "study_copy", "log_mark"):
        query(path, f"DROP TABLE {table}")
    query(path, "PRAGMA user_version = 2")


@pytest.fixture
def killed(path):
    """The bytes of the database and of its log, as a killed server leaves them."""
    live = path.with_name("live.db")
    with open_roster(live, STUDY) as roster:
        play(roster)
        return live.read_bytes(), wal.path_of(live).read_bytes()


def leave(path, database, log=None):
    for file in path.parent.glob(f"{path.name}*"):
        file.unlink()
    path.write_bytes(database)
    if log is not None:
        wal.path_of(path).write_bytes(log)


def flipped(data, place, bit=0):
    return data[:place] + bytes([data[place] ^ 1 << bit]) + data[place + 1 :]


def contents(path, *subjects):
    """All that these participants, or else all, have in the export, with the type of each value."""
    with store.reading(path) as database:
        rows = [
            repr((table, *row))
            for table in ("participants", *schema.OWN_TABLES)
            for row in database.rows(f"SELECT * FROM {table}")
            if row["subject"] in subjects or not subjects
        ]
        return database.study, rows


def follow_the_advice(path):
    """Run the command that the refusal gives. Returns the new database, and what was printed."""
    with pytest.raises(GridnoiseError, match="is damaged") as refusal:
        read_records(path, scripted=True)
    _, *arguments = shlex.split(str(refusal.value).splitlines()[-1])
    Path(arguments[-1]).unlink(missing_ok=True)
    return Path(arguments[-1]), command(*arguments)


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
@pytest.mark.parametrize("version", [2, 3])
def test_what_no_release_writes(path, whole, change, version):
    if version == 2:
        take_back_to_format_2(path)
    query(path, change)
    assert_refused(path)


@pytest.mark.parametrize("version", [2, 3])
def test_details_that_are_not_finite_and_tables_of_ones_own_are_no_damage(path, whole, version):
    edit(path, """UPDATE steps SET details = '{"gap": NaN, "most": Infinity}'""")
    if version == 2:
        take_back_to_format_2(path)
    query(path, "ALTER TABLE participants ADD COLUMN remark")
    query(path, "CREATE TABLE notes (text)")
    assert list(read_records(path, scripted=True).steps["most"]) == [float("inf")] * 7


def test_no_flipped_bit_changes_the_data_unnoticed(path, whole):
    true, rng, refused = contents(path), random.Random(0), 0
    used = [place for place, byte in enumerate(whole) if byte]  # most of a small file is empty
    for place in [63, *rng.sample(used, 150)]:  # the first is in the format's version
        leave(path, flipped(whole, place, rng.randrange(8)))
        try:
            assert contents(path) == true
        except GridnoiseError:
            refused += 1
    assert refused


def test_a_type_that_has_changed_is_damage_though_every_value_is_equal(path, whole):
    path.write_bytes(whole.replace(b"reward REAL", b"reward REAM"))
    assert_refused(path)


def test_a_flipped_bit_in_the_log_is_refused_and_the_rest_of_the_log_is_salvaged(path, killed):
    database, log = killed
    leave(path, database, log)
    true, frame = contents(path), 24 + 4096
    last = len(log) - frame
    # Each word of the log's header and of its last frame's, a salt in the middle, and two pages.
    for place in [*range(3, 32, 4), *range(last + 3, last + 24, 4), len(log) - 1]:
        assert not wal.is_sound(flipped(log, place))
    for place in (10, 19, 32 + 5 * frame + 11, 32 + 5 * frame + 2000):
        leave(path, database, flipped(log, place))
        assert_refused(path)
        assert contents(follow_the_advice(path)[0]) == true


def test_a_log_that_is_missing_or_cut_off_is_refused_but_not_what_a_kill_leaves(path, killed):
    database, log = killed
    for left in (None, b"", log[:32], log[:-1], log[:-5000] + bytes(5000)):
        leave(path, database, left)
        for _ in range(2):  # the first attempt must leave nothing that fools the second
            with pytest.raises(GridnoiseError, match=r"is damaged .*study\.db-wal"):
                read_records(path, scripted=True)
    leave(path, database, log + log[-4120:-4096])  # killed between a frame's header and its page
    assert len(read_records(path, scripted=True).steps) == 7
    query(path, "SELECT * FROM study")  # another program moves the log into the file as it closes
    assert not wal.path_of(path).exists()
    assert len(read_records(path, scripted=True).steps) == 7


def test_a_log_that_was_begun_again_is_short_and_sound_and_is_missed(path, monkeypatch):
    monkeypatch.setattr(databases, "_CHANGES_IN_A_LOG", 10)
    live = path.with_name("live.db")
    with open_roster(live, STUDY) as roster:
        play(roster)
        database, log = live.read_bytes(), wal.path_of(live).read_bytes()
    leave(path, database, log)
    assert contents(path) == contents(live)
    assert len(log) < 20 * 4096
    leave(path, database)
    with pytest.raises(GridnoiseError, match="missing"):
        contents(path)


def test_frames_that_an_earlier_release_left_behind_in_its_log_are_no_damage(path, whole):
    take_back_to_format_2(path)
    with contextlib.closing(sqlite3.connect(path)) as server:
        server.executescript(
            "PRAGMA journal_mode = WAL; VACUUM; PRAGMA wal_checkpoint; "
            "UPDATE participants SET completion_code = 'LAST'"
        )
        files = path.read_bytes(), wal.path_of(path).read_bytes()
    assert len(wal.mended(files[1])) < len(files[1])
    leave(path, *files)
    assert set(read_records(path, scripted=True).participants["completion_code"]) == {"LAST"}


@pytest.mark.parametrize(
    ("version", "change"),
    [
        (3, "UPDATE steps SET response_ms = 500 WHERE subject = 3 AND step = 2"),
        (3, "UPDATE participants SET subject = 131 WHERE subject = 3"),
        (2, "DELETE FROM steps WHERE subject = 3 AND step = 2"),
    ],
)
def test_the_intact_are_salvaged_exported_and_served(path, whole, version, change):
    true = contents(path, 1, 2)
    if version == 2:
        take_back_to_format_2(path)
    query(path, change)
    damaged = path.read_bytes()
    new, printed = follow_the_advice(path)
    assert "2 of 3 participants are intact" in printed
    assert "count as deleted: 3." in printed
    assert ("from before checksums" in printed) == (version == 2)
    assert (contents(new, 1, 2), path.read_bytes()) == (true, damaged)
    with open_roster(new, STUDY) as roster:
        Script(roster, "c").finish(EAST)
    command("study", "export", "--scripted", "--db", new, "--out", out := path.with_name("out"))
    assert [row["subject"][-1] for row in rows_of(out / "participants.csv")] == ["1", "2", "4"]
    with pytest.raises(GridnoiseError, match="must be a new file"):
        command("study", "salvage", "--db", path, "--out", new)


def test_damage_to_the_settings_or_to_a_tables_description_costs_nobody(path, whole):
    true = contents(path)
    for text in (b"A scripted test", b"TABLE steps", b"response_ms"):
        leave(path, flipped(whole, whole.index(text) + 3, 7))
        assert contents(follow_the_advice(path)[0]) == true
    leave(path, b"notes " * 100)
    with pytest.raises(GridnoiseError, match="Nothing can be salvaged"):
        command("study", "salvage", "--db", path, "--out", path.with_name("new.db"))


def test_the_change_of_a_killed_writer_is_undone_by_the_export(path, whole):
    true = contents(path)
    with contextlib.closing(sqlite3.connect(path)) as writer:
        writer.execute("PRAGMA cache_size = 1")  # so that it writes into the file before its commit
        writer.execute("UPDATE participants SET completion_code = hex(zeroblob(50000))")
        half_done, journal = path.read_bytes(), store.journal_of(path).read_bytes()
    assert half_done != whole
    leave(path, half_done)
    store.journal_of(path).write_bytes(journal)
    assert contents(path) == true


def test_the_log_of_a_killed_server_is_read_but_not_moved_into_a_damaged_file(path, killed):
    leave(path, *killed)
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
