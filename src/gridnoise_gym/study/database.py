"""An open database of a study."""

import json
import sqlite3
from typing import Any

from gridnoise_gym.study import wal
from gridnoise_gym.study.editions import filled_in
from gridnoise_gym.study.screens import Json

_CHANGES_IN_A_LOG = 800  # rows, which make a log of about 4 MB


class Database:
    """An open database.

    Attributes:
        stored: The settings of its study, as the release that began it wrote them.
        study: The same, with every key of this release.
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
        """Whether this is `gridnoise play`. Every study asks for consent."""
        return self.study["consent"] is None

    def rows(self, query: str, *values: Any) -> list[sqlite3.Row]:
        """Run a statement."""
        return self.connection.execute(query, values).fetchall()

    def renew_log_if_long(self) -> None:
        """Keep the log short. A server calls this between its transactions."""
        if self.connection.total_changes - self._changes_before_log > _CHANGES_IN_A_LOG:
            wal.renew(self.connection)
            self._changes_before_log = self.connection.total_changes

    def insert(self, table: str, **values: Any) -> int:
        """Add a row, with any dict as JSON. Returns its rowid, if the table has those."""
        cells = [json.dumps(cell) if isinstance(cell, dict) else cell for cell in values.values()]
        query = f"INSERT INTO {table} ({', '.join(values)}) VALUES ({', '.join('?' * len(cells))})"
        return self.connection.execute(query, cells).lastrowid or 0

    def update_participant(self, subject: int, **values: Any) -> None:
        """Set some columns of one participant."""
        columns = ", ".join(f"{name} = ?" for name in values)
        self.rows(f"UPDATE participants SET {columns} WHERE subject = ?", *values.values(), subject)
