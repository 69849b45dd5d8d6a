"""Finding damage in a study's database. SQLite reads many a damaged file without an error."""

import json
import sqlite3
from pathlib import Path

from gridnoise_gym.study import checksums, schema
from gridnoise_gym.study.database import Database
from gridnoise_gym.study.endings import STATUSES
from gridnoise_gym.study.order import MAIN, PRACTICE

# Reading a damaged file can raise these errors. The second arises when SQLite's own message quotes
# text that is not UTF-8.
UNREADABLE = (sqlite3.DatabaseError, UnicodeDecodeError)

_TIME = "{0} BETWEEN 0 AND 9e9"
_JSON = "json_valid({0}) OR is_python_json({0})"  # Python also writes NaN and Infinity
# Each of these conditions holds for every value of its column that is not NULL.
_VALUES = {
    ("study", "config"): _JSON,
    ("participants", "source"): "source IN ('human', 'scripted')",
    ("participants", "status"): f"status IN {STATUSES}",
    ("participants", "withdrawn_from"): f"withdrawn_from IN {STATUSES}",
    ("participants", "parameters"): _JSON,
    ("blocks", "stage"): f"stage IN {PRACTICE, MAIN}",
    ("blocks", "arguments"): _JSON,
    ("games", "outcome"): "outcome IN ('won', 'ended', 'step_limit')",
    ("steps", "details"): _JSON,
}
# These are states that no release writes, each with a query that finds it.
_CONTRADICTIONS = {
    "it has no settings": "SELECT 1 WHERE NOT EXISTS (SELECT * FROM study)",
    "a row belongs to no participant or game": "PRAGMA foreign_key_check",
    "a participant's games have a gap": """
        SELECT 1 FROM games GROUP BY subject HAVING min(game) != 1 OR max(game) != count(*)""",
    "a game's steps have a gap, or do not add up to its score": """
        SELECT 1 FROM games LEFT JOIN steps USING (subject, game) GROUP BY subject, game
        HAVING min(step) != 1 OR max(step) != count(*)
            OR abs(total(reward) - score) > 1e-9 * total(abs(reward))""",
}


def in_file(connection: sqlite3.Connection, path: Path) -> str | None:
    """Describe the first fault in an SQLite file's pages, rows and indexes, or return None."""
    ((verdict,),) = connection.execute("PRAGMA integrity_check(1)")
    if verdict != "ok":
        return str(verdict).splitlines()[-1]
    ((page_size,),) = connection.execute("PRAGMA page_size")
    # SQLite pads a short last page with zeros, so its own check does not notice one.
    return "it ends in the middle of a page" if path.stat().st_size % page_size else None


def in_data(connection: sqlite3.Connection) -> str | None:
    """Check a study's tables against their format and checksums, and describe the first fault.

    Return None if there is none.
    """
    version = schema.format_of(connection)
    if version != schema.format_of_tables(connection) or not (
        schema.columns_in_format(version) <= schema.columns_of(connection)
    ):
        return "its tables are not those of its format"
    if version < schema.FIRST_WITH_CHECKSUMS:
        return _impossible_value(connection, version)
    changed = checksums.mismatched(connection, schema.summed_tables())
    if checksums.SETTINGS in changed:
        return "its settings do not match their checksum"
    return "the data of a participant do not match their checksum" if changed else None


def _impossible_value(connection: sqlite3.Connection, version: int) -> str | None:
    """Describe the first value in a database that no release could have written, or return None.

    This is the only check of the data that is possible in a format without checksums.
    """
    connection.create_function("is_python_json", 1, _is_python_json)
    queries = {}
    for table, _, column, *_ in sorted(schema.columns_in_format(version)):
        rule = _TIME if column.endswith("_at") else _VALUES.get((table, column))
        if rule:
            query = f"SELECT 1 FROM {table} WHERE {column} NOTNULL AND NOT ({rule.format(column)})"
            queries[f"{table}.{column} has a value that cannot be"] = query
    for fault, query in (queries | _CONTRADICTIONS).items():
        if connection.execute(query).fetchone():
            return fault
    try:
        Database(connection)
    except KeyError as error:
        return f"its settings lack {error}"
    return None


def _is_python_json(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, TypeError):
        return False
    return True
