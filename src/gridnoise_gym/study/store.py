"""Opening the SQLite file of a study."""

import contextlib
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock

from gridnoise_gym.checks import GridnoiseError
from gridnoise_gym.study import damage, schema
from gridnoise_gym.study.database import Database
from gridnoise_gym.study.editions import differences
from gridnoise_gym.study.screens import Json


@contextlib.contextmanager
def reading(path: Path) -> Iterator[Database]:
    """The database as it is at this moment, even while a server writes to it. It is not changed."""
    with _existing(path, "ro") as connection:
        if schema.format_of(connection) == schema.FORMAT_VERSION:
            connection.execute("BEGIN")
            yield Database(connection)
            return
        with contextlib.closing(sqlite3.connect(":memory:")) as copy:
            connection.backup(copy)
            schema.migrate(store := Database(copy))
            yield store


@contextlib.contextmanager
def editing(path: Path) -> Iterator[Database]:
    """The database, for a command that changes it. A server may be running."""
    with _existing(path, "rw") as connection:
        connection.execute("PRAGMA busy_timeout = 10000")
        schema.migrate(store := Database(connection))
        yield store


@contextlib.contextmanager
def writing(path: Path, study: Json, earlier: Iterable[Json] = ()) -> Iterator[Database]:
    """A new database, or one of this study or of its `earlier` editions, for one server."""
    if path.is_dir() or not path.parent.is_dir():
        raise GridnoiseError(f"{path} must be a file in a folder that exists.")
    try:
        lock = filelock.FileLock(f"{path.resolve()}.lock").acquire(blocking=False)
    except filelock.Timeout:
        raise GridnoiseError(f"Another server is writing into {path}.") from None
    with lock, _checked(path, "rwc") as connection:
        if _is_empty(connection):
            schema.create(connection, study)
        store = Database(connection)
        differing = differences(store.stored, study)
        if differing and all(differences(store.stored, edition) for edition in earlier):
            raise GridnoiseError(
                f"{path} holds a different study (in {', '.join(differing)}). "
                "Choose another file with --db."
            )
        schema.migrate(store)
        # A commit then reaches the operating system at once, but does not wait for the disk.
        connection.executescript("PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL")
        try:
            yield store
        finally:
            # At rest the database is one file. If a reader is in the way, SQLite keeps its log.
            with contextlib.suppress(sqlite3.OperationalError):
                connection.execute("PRAGMA journal_mode = DELETE")


@contextlib.contextmanager
def in_memory(study: Json) -> Iterator[Database]:
    """A database that leaves nothing behind."""
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        schema.create(connection, study)
        yield Database(connection)


def _existing(path: Path, mode: str) -> contextlib.AbstractContextManager[sqlite3.Connection]:
    if not path.is_file():
        raise GridnoiseError(f"{path} is not a file. Give the --db of gridnoise study serve.")
    return _checked(path, mode)


@contextlib.contextmanager
def _checked(path: Path, mode: str) -> Iterator[sqlite3.Connection]:
    """Connect to a sound database of a study, or in the mode `rwc` also to an empty one."""
    has_log = path.exists() and Path(f"{path.resolve()}-wal").exists()
    if has_log and not path.stat().st_size:  # SQLite would delete the log
        raise _damaged(path, "it is empty, but has a log")
    # A connection that may write would move the log into a damaged file as it closes.
    with _connected(path, "ro" if has_log else mode) as connection:
        try:
            fault = damage.in_file(connection, path)
            if not fault and not (mode == "rwc" and _is_empty(connection)):
                _check_format(connection, path)
                fault = damage.in_data(connection)
        except UnicodeDecodeError:  # SQLite's own error quotes the damaged text
            fault = "the description of its tables is unreadable"
    if fault:
        raise _damaged(path, fault)
    with _connected(path, mode) as connection:
        yield connection


@contextlib.contextmanager
def _connected(path: Path, mode: str) -> Iterator[sqlite3.Connection]:
    try:
        uri = f"{path.resolve().as_uri()}?mode={mode}"
        with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=1)) as connection:
            yield connection
    except sqlite3.DatabaseError as error:
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_CORRUPT"):
            raise _damaged(path, str(error)) from None
        raise GridnoiseError(f"{path} cannot be used as a study's database: {error}.") from None


def _damaged(path: Path, fault: str) -> GridnoiseError:
    return GridnoiseError(
        f"{path} is damaged ({fault}), and was left as it is. Use a backup, or copy the file "
        "again from the server, with any -wal file beside it."
    )


def _is_empty(connection: sqlite3.Connection) -> bool:
    return not connection.execute("SELECT 1 FROM sqlite_master").fetchall()


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    if connection.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
        raise GridnoiseError(f"{path} is not the database of a study.")
    if schema.format_of(connection) > schema.FORMAT_VERSION:
        raise GridnoiseError(f"{path} was written by a newer gridnoise-gym. Upgrade to read it.")
