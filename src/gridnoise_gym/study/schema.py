"""The tables of a study's database, and the migration of older ones. See docs/studies.md."""

import contextlib
import json
import secrets
import sqlite3

from gridnoise_gym.study import course
from gridnoise_gym.study.database import Database
from gridnoise_gym.study.endings import PLAYING, fixed_code
from gridnoise_gym.study.screens import Json
from gridnoise_gym.version import __version__

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"GNst")
# The tables that hold what a participant did.
OWN_TABLES = ("steps", "games", "blocks", "answers", "events")

_FORMAT_1 = """
CREATE TABLE study (key TEXT NOT NULL, package_version TEXT NOT NULL, config TEXT NOT NULL);
CREATE TABLE participants (
    subject INTEGER PRIMARY KEY,
    participant_id TEXT UNIQUE COLLATE NOCASE,
    token_hash TEXT NOT NULL UNIQUE,
    source TEXT NOT NULL CHECK (source IN ('human', 'scripted')),
    status TEXT NOT NULL,
    completion_code TEXT,
    joined_at REAL NOT NULL,
    finished_at REAL
);
CREATE TABLE blocks (
    subject INTEGER NOT NULL REFERENCES participants,
    block INTEGER NOT NULL,
    stage TEXT NOT NULL,
    env TEXT NOT NULL,
    env_id TEXT NOT NULL,
    arguments TEXT NOT NULL,
    games INTEGER NOT NULL,
    seed INTEGER NOT NULL,
    passed INTEGER,
    PRIMARY KEY (subject, block)
);
CREATE TABLE games (
    subject INTEGER NOT NULL,
    game INTEGER NOT NULL,
    block INTEGER NOT NULL,
    seed INTEGER NOT NULL,
    source_hash TEXT NOT NULL,
    started_at REAL NOT NULL,
    outcome TEXT,
    score REAL,
    seconds REAL,
    PRIMARY KEY (subject, game),
    FOREIGN KEY (subject, block) REFERENCES blocks
) WITHOUT ROWID;
CREATE TABLE steps (
    subject INTEGER NOT NULL,
    game INTEGER NOT NULL,
    step INTEGER NOT NULL,
    action NUMERIC NOT NULL,
    reward REAL NOT NULL,
    response_ms REAL,
    received_at REAL NOT NULL,
    jumped INTEGER NOT NULL,
    blocked INTEGER NOT NULL,
    details TEXT NOT NULL,
    PRIMARY KEY (subject, game, step),
    FOREIGN KEY (subject, game) REFERENCES games
) WITHOUT ROWID;
"""

_FORMAT_2 = """
ALTER TABLE participants ADD COLUMN place INTEGER;
ALTER TABLE participants ADD COLUMN parameters TEXT NOT NULL DEFAULT '{}';
ALTER TABLE participants ADD COLUMN withdrawn_from TEXT;
UPDATE participants SET place = (
    SELECT count(*) FROM participants AS earlier
    WHERE earlier.source = participants.source AND earlier.subject < participants.subject
);
CREATE TABLE answers (
    subject INTEGER NOT NULL REFERENCES participants,
    form TEXT NOT NULL,
    attempt INTEGER NOT NULL,
    question TEXT NOT NULL,
    answer TEXT,
    correct INTEGER,
    received_at REAL NOT NULL,
    PRIMARY KEY (subject, form, attempt, question)
);
CREATE TABLE events (
    subject INTEGER NOT NULL REFERENCES participants,
    browser_at REAL NOT NULL,
    event TEXT NOT NULL,
    game INTEGER,
    step INTEGER,
    received_at REAL NOT NULL,
    PRIMARY KEY (subject, browser_at, event)
);
PRAGMA user_version = 2;
"""


def format_of(connection: sqlite3.Connection) -> int:
    """The version of the format that a database has."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def columns_of(connection: sqlite3.Connection) -> set[tuple[str, str]]:
    """Return each column of a database, with its table."""
    query = """SELECT m.name, c.name FROM sqlite_master AS m, pragma_table_info(m.name) AS c
        WHERE m.type = 'table'"""
    return set(map(tuple, connection.execute(query)))


def columns_in_format(version: int) -> set[tuple[str, str]]:
    """Return the columns that a database of this format must have."""
    with contextlib.closing(sqlite3.connect(":memory:")) as model:
        model.executescript("".join((_FORMAT_1, _FORMAT_2)[:version]))
        return columns_of(model)


def create(connection: sqlite3.Connection, study: Json) -> None:
    """Make an empty database that of this study."""
    with connection:
        connection.executescript(
            f"BEGIN; PRAGMA application_id = {APPLICATION_ID}; {_FORMAT_1} {_FORMAT_2}"
        )
        row = secrets.token_hex(8), __version__, json.dumps(study)
        connection.execute("INSERT INTO study VALUES (?, ?, ?)", row)


def migrate(store: Database) -> None:
    """Bring a database to this release's format, wholly or not at all."""
    if format_of(store.connection) < 2:
        with store.connection:
            store.connection.executescript(f"BEGIN IMMEDIATE; {_FORMAT_2}")
            _finish_those_who_closed_the_page(store)


def _finish_those_who_closed_the_page(store: Database) -> None:
    """In format 1, a participant was `playing` until they clicked on after their last game."""
    for subject, last_step_at in store.rows(
        "SELECT subject, (SELECT max(received_at) FROM steps WHERE subject = p.subject) "
        "FROM participants AS p WHERE status = ? AND NOT EXISTS "
        "(SELECT 1 FROM games WHERE subject = p.subject AND outcome IS NULL)",
        PLAYING,
    ):
        if status := course.ending_due(store, subject):
            code = fixed_code(store.study, status)  # a random one is drawn when it is first shown
            store.update_participant(
                subject, status=status, completion_code=code, finished_at=last_step_at
            )
