"""SQLite's write-ahead log, `FILE-wal`, which holds the latest steps of a running or killed server.

SQLite takes a damaged frame for the end of the log, and a missing log for an empty one. Either
gives a sound database that lacks its latest steps, so both are looked for here. The layout of a
log is in section 4 of SQLite's "Database File Format".
"""

import sqlite3
import struct
from collections.abc import Iterator
from pathlib import Path

_HEADER_BYTES, _FRAME_HEADER_BYTES = 32, 24
_MAGIC, _VERSION = 0x377F0682, 3007000  # the last bit of the magic says that sums are big-endian
_DEFAULT_PAGE_BYTES = 4096
_WORD = 2**32

Sums = tuple[int, int]


def path_of(database: Path) -> Path:
    """Return the path of a database's write-ahead log."""
    return Path(f"{database.resolve()}-wal")


def take_charge(connection: sqlite3.Connection) -> None:
    """Switch a database to a write-ahead log, which only `renew` moves into the main file."""
    # A commit then reaches the operating system at once, but does not wait for the disk.
    connection.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL; "
        "PRAGMA wal_autocheckpoint = 0; PRAGMA journal_size_limit = 0"
    )
    renew(connection)


def renew(connection: sqlite3.Connection, wipe: bool = False) -> bool:
    """Move the write-ahead log into the database file, and start a new log.

    The file gets a mark that only the new log removes, so a missing log can be detected. With
    `wipe`, wait for readers and empty the old log. Return whether no reader was in the way.
    """
    if not is_in_use(connection):
        return True
    set_mark(connection, True)
    ((is_busy, *_),) = connection.execute(
        f"PRAGMA wal_checkpoint({'TRUNCATE' if wipe else 'PASSIVE'})"
    )
    set_mark(connection, False)
    return not is_busy


def set_mark(connection: sqlite3.Connection, needs_log: bool) -> None:
    """Record whether the database is incomplete without its log."""
    with connection:
        connection.execute("UPDATE log_mark SET needs_log = ?1 WHERE needs_log != ?1", [needs_log])


def is_missing(connection: sqlite3.Connection, database: Path) -> bool:
    """Tell whether a database of format 3 needs its write-ahead log, and that log is missing."""
    log = path_of(database)
    is_marked = bool(connection.execute("SELECT 1 FROM log_mark WHERE needs_log").fetchall())
    # A server that is killed in `renew` leaves the mark on, and the old log whole.
    has_frames = log.exists() and log.stat().st_size > _HEADER_BYTES
    return is_marked and is_in_use(connection) and not has_frames


def is_in_use(connection: sqlite3.Connection) -> bool:
    """Tell whether a database is in write-ahead mode.

    It is not once its server has stopped cleanly.
    """
    return bool(connection.execute("PRAGMA journal_mode").fetchall()[0][0] == "wal")


def is_sound(log: bytes) -> bool:
    """Tell whether a write-ahead log is undamaged, so that SQLite would read all of it."""
    if len(log) < _HEADER_BYTES:
        return not log
    whole = mended(log)
    rest = log[len(whole) :]
    # A server can be killed between writing the header of a frame and writing its page.
    is_at_end = len(rest) in (0, _FRAME_HEADER_BYTES) or _is_left_over(rest, log)
    return log.startswith(whole) and is_at_end


def mended(log: bytes) -> bytes:
    """Return a write-ahead log with recomputed checksums, so that SQLite reads past any damage.

    The damage stays in its page, where the checksums of the participants find it.
    """
    if len(log) < _HEADER_BYTES:
        return b""
    order = ">" if log[3] & 1 else "<"
    header = log[:24]
    if _packed(_summed(header, (0, 0), order)) != log[24:_HEADER_BYTES]:
        header = struct.pack(">3I", _MAGIC | log[3] & 1, _VERSION, _DEFAULT_PAGE_BYTES) + log[12:24]
    sums = _summed(header, (0, 0), order)
    parts = [header, _packed(sums)]
    for frame in _frames(log, page_bytes=int.from_bytes(header[8:12])):
        place, page = frame[:8], frame[_FRAME_HEADER_BYTES:]
        sums = _summed(place + page, sums, order)
        parts += [place, header[16:24], _packed(sums), page]
    return b"".join(parts)


def _frames(log: bytes, page_bytes: int) -> Iterator[bytes]:
    size = _FRAME_HEADER_BYTES + page_bytes
    for start in range(_HEADER_BYTES, len(log) - size + 1, size):
        if _is_left_over(frame := log[start : start + size], log):
            return
        yield frame


def _is_left_over(frame: bytes, log: bytes) -> bool:
    """Tell whether a frame of a write-ahead log is left over from before the log was restarted.

    Such a frame is already in the database. Each restart adds one to the first of the log's two
    salts, and draws the second anew.
    """
    age = (int.from_bytes(log[16:20]) - int.from_bytes(frame[8:12])) % _WORD
    return len(frame) >= _FRAME_HEADER_BYTES and 0 < age < 2**24 and frame[12:16] != log[20:24]


def _summed(data: bytes, sums: Sums, order: str) -> Sums:
    """Continue the running checksum of an SQLite log over these bytes."""
    first, second = sums
    for one, other in struct.iter_unpack(f"{order}2I", data):
        first = (first + one + second) % _WORD
        second = (second + other + first) % _WORD
    return first, second


def _packed(sums: Sums) -> bytes:
    return struct.pack(">2I", *sums)
