"""Copying the participants who are intact out of a damaged database."""

import contextlib
import shutil
import sqlite3
import tempfile
from collections import Counter
from pathlib import Path
from typing import NamedTuple

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.core.files import replacing
from gridnoise_gym.study import checksums, damage, schema, store, wal
from gridnoise_gym.study.database import Database
from gridnoise_gym.study.endings import DELETED
from gridnoise_gym.study.roster import UNBOUND

Rows = dict[str, list[tuple[object, ...]]]  # by table


class Salvaged(NamedTuple):
    """The result of a salvage: who was copied, who was lost, and how far that can be trusted."""

    kept: list[int]
    lost: list[int]
    has_checksums: bool
    needed_log: bool


def salvage(path: Path, out: Path) -> Salvaged:
    """Copy the intact participants of a damaged database into a new one. The old is unchanged."""
    store.require_file(path)
    with (
        tempfile.TemporaryDirectory(dir=out.parent) as folder,
        contextlib.closing(sqlite3.connect(":memory:")) as target,
    ):
        copy = _working_copy(path, Path(folder))
        try:
            version = _restore_tables(copy)
            with contextlib.closing(_opened(copy)) as source:
                salvaged = _copy_intact(source, version, target)
        except (GridnoiseError, *damage.UNREADABLE) as error:
            raise GridnoiseError(
                f"Nothing can be salvaged from {path}: {error}. Use a backup."
            ) from None
        with replacing(out) as file:
            file.write(target.serialize())
    return salvaged


def _working_copy(path: Path, folder: Path) -> Path:
    copy = Path(shutil.copyfile(path, folder / "copy.db"))
    if store.journal_of(path).exists():
        shutil.copyfile(store.journal_of(path), store.journal_of(copy))
    if wal.path_of(path).exists():
        wal.path_of(copy).write_bytes(wal.mended(wal.path_of(path).read_bytes()))
    return copy


def _opened(copy: Path) -> sqlite3.Connection:
    connection = sqlite3.connect(copy)
    connection.execute("PRAGMA writable_schema = ON")  # SQLite then reads a file that is cut short
    return connection


def _restore_tables(copy: Path) -> int:
    """Repair the table definitions in a copy of a damaged database, and return its format."""
    with contextlib.closing(_opened(copy)) as connection, connection:
        if schema.format_of(connection) > schema.FORMAT_VERSION:
            raise GridnoiseError("it says that a newer gridnoise-gym wrote it")
        version = schema.format_of_tables(connection)
        with contextlib.closing(schema.model_of(version)) as model:
            tables = model.execute("SELECT sql, name FROM sqlite_master WHERE type = 'table'")
            connection.executemany("UPDATE sqlite_master SET sql = ? WHERE name = ?", tables)
    return version


def _copy_intact(source: sqlite3.Connection, version: int, target: sqlite3.Connection) -> Salvaged:
    """Copy a study's settings and each participant who passes the checks into an empty database."""
    has_checksums = version >= schema.FIRST_WITH_CHECKSUMS
    with contextlib.closing(schema.model_of(version)) as trial:
        with trial:
            _insert(trial, version, _settings(source, has_checksums))
        trial.backup(target)
        if fault := damage.in_data(trial):
            raise GridnoiseError(fault)
        mentions, kept = _mentions(source), []
        for subject in sorted(mentions):
            # Each participant's rows must pass, on their own, the check that a whole database gets.
            with contextlib.suppress(*damage.UNREADABLE), target:
                rows = _rows_of(source, version, subject)
                _insert(trial, version, rows)
                if rows["participants"] and not damage.in_data(trial):
                    _insert(target, version, rows)
                    kept.append(subject)
            trial.rollback()
    # A subject number that occurs in only one table may itself be the result of damage.
    last = max([*kept, *(subject for subject in mentions if mentions[subject] > 1)], default=0)
    lost = sorted(set(range(1, last + 1)) - set(kept))
    schema.migrate(database := Database(target))
    with target:
        # A lost participant gets the row of a deleted one, so that no newcomer gets the number.
        for subject in lost:
            own = {"subject": subject, "token_hash": f"{UNBOUND}{subject}", "joined_at": 0}
            database.insert("participants", source="human", status=DELETED, **own)
    return Salvaged(kept, lost, has_checksums, wal.is_in_use(source))


def _settings(source: sqlite3.Connection, has_checksums: bool) -> Rows:
    """Return the rows that hold a study's settings, from their spare copy if they are damaged."""
    query = "SELECT key, package_version, config FROM "
    first = _readable(source, query + "study")
    if not has_checksums:
        return {"study": first}
    spare = _readable(source, query + "study_copy")
    stored = _readable(source, f"SELECT * FROM checksums WHERE subject = {checksums.SETTINGS}")
    for row in first + spare:
        checksum = (checksums.SETTINGS, checksums.of_row("study", *row))
        if checksum in stored or first == spare:
            return {"study": [row], "study_copy": [row], "checksums": [checksum]}
    raise GridnoiseError("its settings are damaged")


def _mentions(source: sqlite3.Connection) -> Counter[int]:
    """Count, for each subject number, how many tables of a damaged database mention it."""
    return Counter(
        subject
        for table in ("participants", "checksums", "blocks")
        for subject in {row[0] for row in _readable(source, f"SELECT subject FROM {table}")}
        if isinstance(subject, int) and subject > 0
    )


def _readable(source: sqlite3.Connection, query: str) -> list[tuple[object, ...]]:
    """Run a query on a damaged database, and return its rows up to the first unreadable one."""
    rows: list[tuple[object, ...]] = []
    with contextlib.suppress(*damage.UNREADABLE):
        rows.extend(source.execute(query))
    return rows


def _rows_of(source: sqlite3.Connection, version: int, subject: int) -> Rows:
    rows = {}
    for table, columns in schema.tables_in_format(version).items():
        if "subject" in columns:
            order = "ORDER BY rowid" if table in schema.IN_ORDER_OF_ARRIVAL else ""
            query = f"SELECT {', '.join(columns)} FROM {table} WHERE subject = ? {order}"
            rows[table] = source.execute(query, [subject]).fetchall()
    return rows


def _insert(connection: sqlite3.Connection, version: int, rows: Rows) -> None:
    for table, own in rows.items():
        marks = ", ".join("?" * len(schema.tables_in_format(version)[table]))
        connection.executemany(f"INSERT INTO {table} VALUES ({marks})", own)
