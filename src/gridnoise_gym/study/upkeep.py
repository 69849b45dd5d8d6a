"""What researchers do to single participants: deleting them, and releasing their ids."""

from gridnoise_gym.core.checks import GridnoiseError, shown
from gridnoise_gym.study import wal
from gridnoise_gym.study.database import Database
from gridnoise_gym.study.endings import DELETED, WITHDRAWN
from gridnoise_gym.study.links import checked_id
from gridnoise_gym.study.roster import UNBOUND
from gridnoise_gym.study.schema import OWN_TABLES


def by_id(store: Database, participant_id: str) -> int:
    """The subject with this id, in any letter case."""
    query = "SELECT subject FROM participants WHERE participant_id = ?"
    for (subject,) in store.rows(query, checked_id(participant_id)):
        return int(subject)
    raise GridnoiseError(
        f"No participant has the id {shown(participant_id)}. participants.csv of "
        "gridnoise study export lists the ids."
    )


def by_number(store: Database, subject: int) -> int:
    """The subject with this number, if there is one."""
    query = "SELECT 1 FROM participants WHERE subject = ? AND status != ?"
    if not store.rows(query, subject, DELETED):
        raise GridnoiseError(f"There is no subject {subject}.")
    return subject


def withdrawn(store: Database) -> list[int]:
    """The subjects who have withdrawn."""
    rows = store.rows("SELECT subject FROM participants WHERE status = ?", WITHDRAWN)
    return [subject for (subject,) in rows]


def release(store: Database, subject: int) -> None:
    """Let the next browser with this participant's link go on with their game."""
    with store.connection:
        store.update_participant(subject, token_hash=f"{UNBOUND}{subject}")


def delete(store: Database, subjects: list[int]) -> bool:
    """Remove all but their numbers, which are never given out again.

    Returns whether the old pages are gone from SQLite's log too: a reader can be in the way.
    """
    store.rows("PRAGMA secure_delete = ON")
    with store.connection:
        for subject in subjects:
            for table in OWN_TABLES:
                store.rows(f"DELETE FROM {table} WHERE subject = ?", subject)
            emptied = "participant_id", "completion_code", "finished_at", "place", "withdrawn_from"
            store.update_participant(
                subject,
                status=DELETED,
                token_hash=f"{UNBOUND}{subject}",
                joined_at=0,
                parameters="{}",
                **dict.fromkeys(emptied),
            )
    store.rows("VACUUM")  # earlier versions of their rows may lie in the file's free space
    return wal.renew(store.connection, wipe=True)
