"""Opening the SQLite file of a study."""

import contextlib
import shlex
import sqlite3
from collections.abc import Iterable, Iterator
from pathlib import Path

import filelock

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.study import damage, schema, wal
from gridnoise_gym.study.database import Database
from gridnoise_gym.study.editions import differences
from gridnoise_gym.study.screens import Json


@contextlib.contextmanager
def reading(path: Path) -> Iterator[Database]:
    """Open a study's database for reading, as a snapshot that a running server does not disturb.

    The file is not changed, except that SQLite undoes a change during which its writer was killed.
    An older format is migrated in memory.
    """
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
    """Open a study's database for a command that changes it, even while a server is running."""
    with _existing(path, "rw") as connection:
        connection.execute("PRAGMA busy_timeout = 10000")
        if schema.format_of(connection) < schema.FORMAT_VERSION and _is_served(path):
            # That server would go on writing without keeping the checksums up to date.
            raise GridnoiseError(
                f"An earlier release is serving {path}. Stop that server, and serve the study "
                "with this release first."
            )
        schema.migrate(store := Database(connection))
        wal.set_mark(connection, False)  # a server may have been killed as it renewed its log
        yield store


@contextlib.contextmanager
def writing(path: Path, study: Json, earlier: Iterable[Json] = ()) -> Iterator[Database]:
    """Open or create a study's database for a server, and lock other servers out of it.

    An existing database must hold this study, or one of its `earlier` editions.
    """
    if path.is_dir() or not path.parent.is_dir():
        raise GridnoiseError(f"{path} must be a file in a folder that exists.")
    try:
        lock = _lock_of(path).acquire(blocking=False)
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
        wal.take_charge(connection)
        try:
            yield store
        finally:
            # Without a server, the database should be one file. If a reader prevents that, SQLite
            # keeps its log.
            with contextlib.suppress(sqlite3.OperationalError):
                connection.execute("PRAGMA journal_mode = DELETE")


@contextlib.contextmanager
def in_memory(study: Json) -> Iterator[Database]:
    """Create a study's database in memory, so that nothing is left on the disk."""
    with contextlib.closing(sqlite3.connect(":memory:")) as connection:
        schema.create(connection, study)
        schema.migrate(store := Database(connection))
        yield store


def require_file(path: Path) -> None:
    """Raise an error if the path given as `--db` is not an existing file."""
    if not path.is_file():
        raise GridnoiseError(f"{path} is not a file. Give the --db of gridnoise study serve.")


def journal_of(path: Path) -> Path:
    """Return the path of a database's journal, with which SQLite undoes an interrupted change."""
    return Path(f"{path.resolve()}-journal")


def _existing(path: Path, mode: str) -> contextlib.AbstractContextManager[sqlite3.Connection]:
    require_file(path)
    return _checked(path, mode)


def _lock_of(path: Path) -> filelock.BaseFileLock:
    return filelock.FileLock(f"{path.resolve()}.lock")


def _is_served(path: Path) -> bool:
    """Tell whether a running server holds the lock on this database."""
    lock = _lock_of(path)
    try:
        if Path(lock.lock_file).exists():
            with lock.acquire(blocking=False):
                pass
    except OSError as error:  # in a read-only folder the lock cannot be tested
        return isinstance(error, filelock.Timeout)
    return False


@contextlib.contextmanager
def _checked(path: Path, mode: str) -> Iterator[sqlite3.Connection]:
    """Connect to a study's database after checking it for damage, and raise an error if it has any.

    In a server's mode, `rwc`, the database may also be empty or not yet exist.
    """
    if fault := _fault_in_log(path, mode) or _fault_in_database(path, mode):
        raise _damaged(path, fault)
    with _connected(path, mode) as connection:
        yield connection


def _fault_in_log(path: Path, mode: str) -> str | None:
    """Describe any damage to a database's write-ahead log, or return None if it is sound."""
    # A running server's log changes as we read it, so it is not checked. SQLite then learns the
    # log's length from the server.
    if not path.exists() or (mode != "rwc" and _is_served(path)):
        return None
    if not (log := wal.path_of(path)).exists():
        return None
    if not path.stat().st_size:  # SQLite would delete the log
        return "it is empty, but has a log"
    return None if wal.is_sound(log.read_bytes()) else f"its log, {log.name}, is corrupt or cut off"


def _fault_in_database(path: Path, mode: str) -> str | None:
    """Describe any damage to a study's database file, or return None if it is sound."""
    may_be_empty = mode == "rwc"
    if path.exists() and journal_of(path).exists():
        mode = "rw"  # only a connection that may write can undo what a killed writer had begun
    elif path.exists() and wal.path_of(path).exists():
        mode = "ro"  # a writing connection would move the log into a damaged file as it closes
    with _connected(path, mode) as connection:
        try:
            connection.execute("BEGIN")  # a server's next step must not come between two queries
            fault = damage.in_file(connection, path)
            if fault or (may_be_empty and _is_empty(connection)):
                return fault
            _check_format(connection, path)
            if fault := damage.in_data(connection):
                return fault
            is_marked = schema.format_of(connection) >= schema.FIRST_WITH_CHECKSUMS
            if is_marked and wal.is_missing(connection, path):
                return f"its latest data are in {wal.path_of(path).name}, which is missing or empty"
        except damage.UNREADABLE as error:
            # Errors of other kinds, such as a lock or a failing disk, are no fault of the file.
            if getattr(error, "sqlite_errorname", "SQLITE_ERROR") != "SQLITE_ERROR":
                raise
            return "a part of it is unreadable"
    return None


@contextlib.contextmanager
def _connected(path: Path, mode: str) -> Iterator[sqlite3.Connection]:
    try:
        uri = f"{path.resolve().as_uri()}?mode={mode}"
        with contextlib.closing(sqlite3.connect(uri, uri=True, timeout=1)) as connection:
            yield connection
    except sqlite3.DatabaseError as error:
        kind = getattr(error, "sqlite_errorname", "")
        if kind.startswith("SQLITE_CORRUPT"):
            raise _damaged(path, str(error)) from None
        if kind == "SQLITE_READONLY_ROLLBACK":
            raise GridnoiseError(
                f"A change of {path} was cut off, and cannot be undone where the file is "
                f"read-only. Copy it and {journal_of(path).name} to a folder that you can write to."
            ) from None
        raise GridnoiseError(f"{path} cannot be used as a study's database: {error}.") from None


def _damaged(path: Path, fault: str) -> GridnoiseError:
    new = path.with_stem(f"{path.stem}-intact")
    return GridnoiseError(
        f"{path} is damaged ({fault}), and was left as it is. Use a backup, or copy the file "
        "again from the server, with any -wal file beside it. Otherwise copy the participants who "
        "are intact into a new database, which you can export or serve:\n"
        + shlex.join(["gridnoise", "study", "salvage", "--db", str(path), "--out", str(new)])
    )


def _is_empty(connection: sqlite3.Connection) -> bool:
    return not connection.execute("SELECT 1 FROM sqlite_master").fetchall()


def _check_format(connection: sqlite3.Connection, path: Path) -> None:
    if connection.execute("PRAGMA application_id").fetchone()[0] != schema.APPLICATION_ID:
        raise GridnoiseError(f"{path} is not the database of a study.")
    if schema.format_of(connection) > schema.FORMAT_VERSION:
        raise GridnoiseError(f"{path} was written by a newer gridnoise-gym. Upgrade to read it.")
