"""The tables of a study's database, and the migration of older ones. See docs/formats.md."""

import contextlib
import functools
import json
import secrets
import sqlite3
from typing import NamedTuple

from gridnoise_gym.core.version import __version__
from gridnoise_gym.study import checksums, course
from gridnoise_gym.study.database import Database
from gridnoise_gym.study.endings import PLAYING, fixed_code
from gridnoise_gym.study.screens import Json

FORMAT_VERSION = 3
FIRST_WITH_CHECKSUMS = 3
APPLICATION_ID = int.from_bytes(b"GNst")
# The tables that hold what a participant did.
OWN_TABLES = ("steps", "games", "blocks", "answers", "events")
IN_ORDER_OF_ARRIVAL = ("answers", "events")  # no column gives their order, but their rowid does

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

_FORMAT_3 = """
CREATE TABLE checksums (subject INTEGER PRIMARY KEY, checksum INTEGER NOT NULL);
CREATE TABLE study_copy (key TEXT NOT NULL, package_version TEXT NOT NULL, config TEXT NOT NULL);
CREATE TABLE log_mark (needs_log INTEGER NOT NULL);
INSERT INTO log_mark VALUES (0);
PRAGMA user_version = 3;
"""

# Each script brings a database from the previous format to the next.
_SCRIPTS = (
    f"PRAGMA application_id = {APPLICATION_ID}; {_FORMAT_1} PRAGMA user_version = 1;",
    _FORMAT_2,
    _FORMAT_3,
)


class Column(NamedTuple):
    """A column as it is declared. Its type decides how SQLite gives its values back."""

    table: str
    number: int
    name: str
    type: str
    default: str | None
    place_in_key: int


def format_of(connection: sqlite3.Connection) -> int:
    """Return the format version that a study's database declares."""
    return int(connection.execute("PRAGMA user_version").fetchone()[0])


def format_of_tables(connection: sqlite3.Connection) -> int:
    """Infer a database's format version from its tables, whatever version it declares."""
    rows = connection.execute("SELECT CAST(name AS BLOB) FROM sqlite_master WHERE name NOTNULL")
    names = {name.decode(errors="replace") for (name,) in rows}  # a name can be damaged too
    for version in range(FORMAT_VERSION, 1, -1):
        if names & (tables_in_format(version).keys() - tables_in_format(version - 1).keys()):
            return version
    return 1


def model_of(version: int) -> sqlite3.Connection:
    """Create an empty study database of this format version in memory."""
    model = sqlite3.connect(":memory:")
    model.executescript("".join(_SCRIPTS[:version]))
    return model


def columns_of(connection: sqlite3.Connection) -> frozenset[Column]:
    """Return the declaration of every column in every table of a database."""
    query = """SELECT m.name, cid, c.name, c.type, dflt_value, pk
        FROM sqlite_master AS m, pragma_table_info(m.name) AS c WHERE m.type = 'table'"""
    return frozenset(Column(*row) for row in connection.execute(query))


@functools.cache
def columns_in_format(version: int) -> frozenset[Column]:
    """Return the columns that a database of this format must have."""
    with contextlib.closing(model_of(version)) as model:
        return columns_of(model)


def tables_in_format(version: int) -> dict[str, list[str]]:
    """Return the tables of a format, each with the names of its columns in order."""
    tables: dict[str, list[str]] = {}
    for column in sorted(columns_in_format(version)):
        tables.setdefault(column.table, []).append(column.name)
    return tables


def summed_tables() -> checksums.Columns:
    """Return the tables that the checksums cover, each with the names of its columns."""
    tables = tables_in_format(FORMAT_VERSION)
    return {name: tables[name] for name in ("study", "participants", *OWN_TABLES)}


def create(connection: sqlite3.Connection, study: Json) -> None:
    """Create the tables of a study in an empty database, and store the study's settings there."""
    with connection:
        connection.executescript(f"BEGIN; {''.join(_SCRIPTS)}")
        row = secrets.token_hex(8), __version__, json.dumps(study)
        connection.execute("INSERT INTO study VALUES (?, ?, ?)", row)
        _seal(connection)


def migrate(store: Database) -> None:
    """Migrate a study's database to this release's format, in one transaction.

    From then on, the connection keeps the checksums up to date.
    """
    connection = store.connection
    if (version := format_of(connection)) < FORMAT_VERSION:
        with connection:
            connection.executescript(f"BEGIN IMMEDIATE; {''.join(_SCRIPTS[version:])}")
            if version == 1:
                _finish_those_who_closed_the_page(store)
            _seal(connection)
    checksums.keep_up(connection, summed_tables())


def _seal(connection: sqlite3.Connection) -> None:
    """Write a database's first checksums, and the spare copy of the study's settings."""
    sums = checksums.computed(connection, summed_tables())
    connection.executemany("INSERT INTO checksums VALUES (?, ?)", sums.items())
    connection.execute("INSERT INTO study_copy SELECT key, package_version, config FROM study")


def _finish_those_who_closed_the_page(store: Database) -> None:
    """Mark as finished the participants of a format 1 database who had played all their games.

    In that format, a participant stayed `playing` until they clicked on after their last game.
    """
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
