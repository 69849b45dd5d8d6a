"""A checksum of each participant's rows, and one of the study's settings. See docs/formats.md.

A checksum is the sum of its rows' hashes, so a new step adds to it without reading earlier ones.
"""

import hashlib
import json
import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence

SETTINGS = 0  # the checksum of the table `study` is stored under this subject number
_MODULUS = 2**62  # two checksums then add up within SQLite's integers

Columns = Mapping[str, Sequence[str]]  # the names of the columns that count, by table


def of_row(table: str, *cells: object) -> int:
    """Return the hash of one database row, which is its share of a checksum."""
    # SQLite turns 1 into 1.0 and back as it stores a row, so the two must hash alike.
    plain = [int(cell) if isinstance(cell, float) and cell.is_integer() else cell for cell in cells]
    text = json.dumps([table, *plain], default=repr)  # damage can turn a text into bytes
    return int.from_bytes(hashlib.sha256(text.encode()).digest()[:8]) % _MODULUS


def keep_up(connection: sqlite3.Connection, tables: Columns) -> None:
    """Install triggers that update a participant's checksum whenever one of their rows changes."""
    connection.create_function("row_hash", -1, of_row, deterministic=True)
    for table, columns in tables.items():
        if "subject" not in columns:
            continue
        new, old = (
            f"row_hash('{table}', {', '.join(f'{row}.{name}' for name in columns)})"
            for row in ("NEW", "OLD")
        )
        add, remove = _adding("NEW.subject", new), _adding("OLD.subject", f"{_MODULUS} - {old}")
        for change, body in {"INSERT": add, "UPDATE": remove + add, "DELETE": remove}.items():
            connection.execute(
                f"CREATE TEMP TRIGGER IF NOT EXISTS checksum_{table}_{change} "
                f"AFTER {change} ON main.{table} BEGIN {body} END"
            )


def _adding(subject: str, amount: str) -> str:
    return (
        f"INSERT INTO checksums VALUES ({subject}, {amount}) ON CONFLICT (subject) "
        f"DO UPDATE SET checksum = (checksum + excluded.checksum) % {_MODULUS};"
    )


def computed(connection: sqlite3.Connection, tables: Columns) -> dict[object, int]:
    """Compute each subject's checksum afresh from the rows that the database holds now."""
    sums: Counter[object] = Counter()
    for table, columns in tables.items():
        owner = "subject" if "subject" in columns else SETTINGS
        query = f"SELECT {owner}, {', '.join(columns)} FROM {table}"
        for subject, *cells in connection.execute(query):
            sums[subject] += of_row(table, *cells)
    return {subject: total % _MODULUS for subject, total in sums.items()}


def mismatched(connection: sqlite3.Connection, tables: Columns) -> set[object]:
    """Return the subjects whose rows do not give their stored checksum."""
    stored = set(map(tuple, connection.execute("SELECT subject, checksum FROM checksums")))
    return {subject for subject, _ in stored ^ set(computed(connection, tables).items())}
