"""Finding damage in a study's database. SQLite reads many a damaged file without an error."""

import sqlite3
from pathlib import Path

# What no release writes, and a query that finds it.
_CONTRADICTIONS = {
    "the study's settings are unreadable": """
        SELECT 1 WHERE (SELECT total(json_valid(config)) FROM study) != 1""",
    "a row belongs to no participant or game": "PRAGMA foreign_key_check",
    "a block's arguments are unreadable": "SELECT 1 FROM blocks WHERE NOT json_valid(arguments)",
    "a participant's games have a gap": """
        SELECT 1 FROM games GROUP BY subject HAVING min(game) != 1 OR max(game) != count(*)""",
    "a game's steps have a gap, are unreadable, or do not add up to its score": """
        SELECT 1 FROM games LEFT JOIN steps USING (subject, game) GROUP BY subject, game
        HAVING min(step) != 1 OR max(step) != count(*) OR NOT min(json_valid(ifnull(details, 0)))
            OR abs(total(reward) - score) > 1e-9 * total(abs(reward))""",
}


def in_file(connection: sqlite3.Connection, path: Path) -> str | None:
    """Return the first fault in the pages, rows and indexes of any SQLite file, if there is one."""
    ((verdict,),) = connection.execute("PRAGMA integrity_check(1)")
    if verdict != "ok":
        return str(verdict).splitlines()[-1]
    ((page_size,),) = connection.execute("PRAGMA page_size")
    # SQLite fills a short page up with zeros.
    return "it ends in the middle of a page" if path.stat().st_size % page_size else None


def in_data(connection: sqlite3.Connection) -> str | None:
    """Return the first way in which a study's rows contradict each other, if there is one."""
    found = (
        what for what, query in _CONTRADICTIONS.items() if connection.execute(query).fetchone()
    )
    return next(found, None)
