"""An open database of a study."""

import json
import sqlite3

from gridnoise_gym.study import wal
from gridnoise_gym.study.editions import filled_in
from gridnoise_gym.study.screens import Json

_CHANGES_IN_A_LOG = 800  # this many changed rows make a log of about 4 MB


class Database:
    """An open database of a study, with the study's settings.

    Attributes:
        stored: The settings of its study, as the release that began it wrote them.
        study: The same settings, with defaults for the keys that later releases added.
        key: A random name, under which browsers keep their tokens for this database.
    """

    def __init__(self, connection: sqlite3.Connection) -> None:
        connection.row_factory = sqlite3.Row
        self.connection = connection
        (row,) = self.rows("SELECT key, config FROM study")
        self.key: str = row["key"]
        self.stored: Json = json.loads(row["config"])
        self.study = filled_in(self.stored)
        self._changes_before_log = 0

    @property
    def is_free_play(self) -> bool:
        """Whether this is `gridnoise play`, which, unlike a study, asks for no consent."""
        return self.study["consent"] is None

    def rows(self, query: str, *values: object) -> list[sqlite3.Row]:
        """Run an SQL statement with these values for its placeholders, and return all its rows."""
        return self.connection.execute(query, values).fetchall()

    def renew_log_if_long(self) -> None:
        """Move the write-ahead log into the database file if it has grown long.

        A server calls this between its transactions.
        """
        if self.connection.total_changes - self._changes_before_log > _CHANGES_IN_A_LOG:
            wal.renew(self.connection)
            self._changes_before_log = self.connection.total_changes

    def insert(self, table: str, **values: object) -> int:
        """Insert a row into a table, and return its rowid. A dict is stored as JSON."""
        cells = [json.dumps(cell) if isinstance(cell, dict) else cell for cell in values.values()]
        query = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join('?' * len(cells))})"
        return self.connection.execute(query, cells).lastrowid or 0

    def update_participant(self, subject: int, **values: object) -> None:
        """Set the given columns in one participant's row of the database."""
        columns = ", ".join(f"{name} = ?" for name in values)
        self.rows(f"UPDATE participants SET {columns} WHERE subject = ?", *values.values(), subject)
