"""What researchers do to participants: computing bonuses, releasing ids and deleting data."""

import re
from decimal import ROUND_HALF_UP, Decimal

from gridnoise_gym.core.checks import GridnoiseError, shown
from gridnoise_gym.study import wal
from gridnoise_gym.study.database import Database
from gridnoise_gym.study.endings import DELETED, FINISHED, WITHDRAWN
from gridnoise_gym.study.links import checked_id
from gridnoise_gym.study.order import MAIN
from gridnoise_gym.study.roster import UNBOUND
from gridnoise_gym.study.schema import OWN_TABLES

# Any other id could add a field to a file of bonuses, or be run by a spreadsheet as a formula.
_PAYABLE = re.compile(r"\w[\w.@+-]*")


def by_id(store: Database, participant_id: str) -> int:
    """Return the subject number of the participant with this id, in any letter case."""
    query = "SELECT subject FROM participants WHERE participant_id = ?"
    if rows := store.rows(query, checked_id(participant_id)):
        return int(rows[0]["subject"])
    raise GridnoiseError(
        f"No participant has the id {shown(participant_id)}. participants.csv of "
        "gridnoise study export lists the ids."
    )


def by_number(store: Database, subject: int) -> int:
    """Check that a participant with this subject number exists, and return the number."""
    query = "SELECT 1 FROM participants WHERE subject = ? AND status != ?"
    if not store.rows(query, subject, DELETED):
        raise GridnoiseError(f"There is no subject {subject}.")
    return subject


def withdrawn(store: Database) -> list[int]:
    """Return the subject numbers of the participants who have withdrawn."""
    rows = store.rows("SELECT subject FROM participants WHERE status = ?", WITHDRAWN)
    return [subject for (subject,) in rows]


def release(store: Database, subject: int) -> None:
    """Free a participant's id from its browser, so that they can continue in another one."""
    with store.connection:
        store.update_participant(subject, token_hash=f"{UNBOUND}{subject}")


def delete(store: Database, subjects: list[int]) -> bool:
    """Delete all data of these participants except their numbers, which are never reused.

    Return whether the data are gone from SQLite's log too, which another reader can prevent.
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


def bonuses(
    store: Database, source: str, per_point: float, most: float | None
) -> tuple[dict[str, Decimal], dict[int, Decimal]]:
    """Compute the bonus that each participant who finished the study has earned by their score.

    The first result has the amounts by participant id. The second has them by subject number, for
    those whose id cannot safely go into a payment file. Someone who withdrew after the end keeps
    their bonus. Amounts that round to 0 or less are left out.
    """
    payable, others = {}, {}
    for subject, participant_id, points in store.rows(
        "SELECT subject, participant_id, total(score) FROM participants "
        "JOIN games USING (subject) JOIN blocks USING (subject, block) "
        "WHERE source = ? AND stage = ? AND ifnull(withdrawn_from, status) IN (?, ?) "
        "GROUP BY subject ORDER BY subject",
        *(source, MAIN, *FINISHED),
    ):
        earned = Decimal(repr(points)) * Decimal(repr(per_point))
        earned = earned if most is None else min(earned, Decimal(repr(most)))
        if (amount := earned.quantize(Decimal("0.01"), ROUND_HALF_UP)) <= 0:
            continue
        if _PAYABLE.fullmatch(participant_id or ""):
            payable[participant_id] = amount
        else:
            others[subject] = amount
    return payable, others
