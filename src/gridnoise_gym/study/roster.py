"""Who takes part in a study, and how each request finds its own participant."""

import contextlib
import hashlib
import itertools
import re
import sqlite3
import time
from collections import OrderedDict
from collections.abc import Callable, Iterator

from gridnoise_gym.study import links, submissions
from gridnoise_gym.study.database import Database
from gridnoise_gym.study.endings import FINISHED, PLAYING, SCREENED_OUT
from gridnoise_gym.study.limits import Allowances, RefusedError
from gridnoise_gym.study.order import plan
from gridnoise_gym.study.participant import Participant
from gridnoise_gym.study.screens import Json

# Each rate is the number of requests a second, and how many may come at once.
OWN_RATE, JOIN_RATE = (40, 120), (10, 1000)
UNBOUND = "unbound "  # a `token_hash` that starts with this belongs to no browser
_MOST_IN_MEMORY = 1000
_TOKEN = re.compile(r"[0-9a-f]{32,64}")
_NOT_JOINED = (
    "This browser has not joined the study, or the researchers have since released or deleted its "
    "id. Please open your link again."
)
_RESTARTED = "This game ended when its server stopped. Reload the page to play a new one."
_LAST_SEEN = """max(
    joined_at,
    ifnull((SELECT max(started_at) FROM games WHERE subject = p.subject), 0),
    ifnull((SELECT max(received_at) FROM answers WHERE subject = p.subject), 0),
    ifnull((SELECT received_at FROM steps WHERE subject = p.subject
            ORDER BY game DESC, step DESC LIMIT 1), 0)
)"""


class Roster:
    """The participants of one study. Use it from one thread, so that no two requests interleave.

    A browser draws a random token before it joins, so even the request to join can safely be
    repeated. The token is the only key to a game, because an id in a URL is no secret.
    """

    def __init__(
        self,
        store: Database,
        max_participants: int,
        clock: Callable[[], float] = time.monotonic,
        refill_after: float | None = None,
    ) -> None:
        self.store, self._max_participants = store, max_participants
        self._refill_after = refill_after
        self._requests, self._joins = Allowances(OWN_RATE, clock), Allowances(JOIN_RATE, clock)
        self._present: OrderedDict[int, Participant] = OrderedDict()

    def check(
        self, token: str, participant_id: str | None, scripted: bool, parameters: dict[str, str]
    ) -> Json:
        """Check a visitor's link before they consent, and refuse it if they could not join.

        Nothing is stored. The result says whether the link is a `preview`, whether it has `joined`,
        and whether data are `stored` for it. Data can be stored for someone who has not joined, if
        their id was released or their link is for a new submission.
        """
        self._requests.spend(_hash(token))
        participant_id = links.checked_id(participant_id)
        if links.is_preview(participant_id, parameters):
            return {"preview": True, "joined": False, "stored": False}
        own = self._own(token, participant_id)
        person = own or self._released(participant_id, parameters)
        moves = person is not None and submissions.is_another(self.store, person, parameters)
        joined = own is not None and not moves
        if not joined:
            self._require_id(participant_id)
            links.kept_parameters(self.store.study, parameters)
        if person is None:
            self._free_place(_source(scripted))
        return {"preview": False, "joined": joined, "stored": person is not None}

    def join(
        self,
        token: str,
        participant_id: str | None,
        scripted: bool,
        parameters: dict[str, str] | None = None,
    ) -> Json:
        """Enrol a visitor who has consented, if their token is new, and return their state."""
        self._requests.spend(_hash(token))
        participant_id, parameters = links.checked_id(participant_id), parameters or {}
        with self.store.connection:
            own = self._own(token, participant_id)
            person = own or self._enrol(token, participant_id, scripted, parameters)
            if person and submissions.is_another(self.store, person, parameters):
                _refuse_preview(participant_id, parameters)
                submissions.move(self.store, person, parameters)
        with self._participant(_hash(token)) as participant:
            return participant.state()

    def visit(self, token: str) -> contextlib.AbstractContextManager[Participant]:
        """Return a context manager that yields the participant whose browser has this token.

        The `with` block runs inside a transaction of the study's database.
        """
        self._requests.spend(token_hash := _hash(token))
        return self._participant(token_hash)

    @contextlib.contextmanager
    def _participant(self, token_hash: str) -> Iterator[Participant]:
        self.store.renew_log_if_long()
        # The participant is cached only after the commit, so the cache is never ahead of the
        # database.
        with self.store.connection:
            # From here on, no command can delete this participant before the request is done.
            self.store.rows("BEGIN IMMEDIATE")
            query = "SELECT subject FROM participants WHERE token_hash = ?"
            if not (rows := self.store.rows(query, token_hash)):
                raise RefusedError(401, _RESTARTED if self.store.is_free_play else _NOT_JOINED)
            subject = rows[0][0]
            participant = self._present.pop(subject, None) or Participant(self.store, subject)
            yield participant
        self._present[subject] = participant
        if len(self._present) > _MOST_IN_MEMORY:
            self._present.popitem(last=False)

    def _own(self, token: str, participant_id: str | None) -> sqlite3.Row | None:
        """Return the row of the participant who has this token, or None if nobody has it."""
        query = "SELECT participant_id IS ?, * FROM participants WHERE token_hash = ?"
        rows = self.store.rows(query, participant_id, _hash(token))
        if rows and participant_id is not None and not rows[0][0]:
            raise RefusedError(409, "This token belongs to another participant id.")
        return rows[0] if rows else None

    def _require_id(self, participant_id: str | None) -> None:
        study = self.store.study
        if participant_id is None and study["require_id"]:
            raise RefusedError(
                422,
                "This link has no participant id. Please open the whole link that you were "
                f"given, with its part “{study['id_parameters'][0]}=…”.",
            )

    def _released(
        self, participant_id: str | None, parameters: dict[str, str]
    ) -> sqlite3.Row | None:
        """Return the participant with this id, if the researcher has freed it for another browser.

        Return None if the id is new, and refuse the request if the id is still in use.
        """
        query = "SELECT * FROM participants WHERE participant_id = ?"
        rows = self.store.rows(query, participant_id)
        if not rows:
            return None
        (person,) = rows
        if person["token_hash"].startswith(UNBOUND):
            return person
        # This refuses someone who has already taken part, which is the more useful message.
        submissions.is_another(self.store, person, parameters)
        # A browser keeps one storage for a page in a tab, and another for it in a frame.
        where = (
            "go back to where you began: the task on MTurk's own page, or the tab that you "
            "used. A browser keeps the two apart, so one cannot take over from the other"
            if parameters.get("assignmentId")
            else "open the link in the browser in which you began"
        )
        raise RefusedError(
            409,
            "This participant id is in use, and what was done with it is stored. To continue "
            f"or to withdraw, {where}. If you cannot, ask the researchers to release your id.",
        )

    def _free_place(self, source: str) -> int:
        # Scripted players are counted apart, so that they take no place from a person.
        held = _held_places(self.store, source, self._refill_after)
        if len(held) >= self._max_participants:
            raise RefusedError(403, "This study is full. Thank you for your interest.")
        return _first_free(held)

    def _enrol(
        self, token: str, participant_id: str | None, scripted: bool, parameters: dict[str, str]
    ) -> sqlite3.Row | None:
        """Connect a browser's token to a participant, who is new unless their id was released.

        If the researcher has freed this id, return its participant. Otherwise create a new one with
        their blocks of games, and return None.
        """
        store, source = self.store, _source(scripted)
        if not _TOKEN.fullmatch(token):
            raise RefusedError(401, "The token must be 32 to 64 random hexadecimal digits.")
        _refuse_preview(participant_id, parameters)
        if not scripted:  # a program that tries the routes needs no id
            self._require_id(participant_id)
        if person := self._released(participant_id, parameters):
            if person["source"] != source:
                raise RefusedError(409, "A script and a person cannot share a participant id.")
            store.update_participant(person["subject"], token_hash=_hash(token))
            return person
        kept, place = submissions.stored_of(store.study, parameters), self._free_place(source)
        self._joins.spend(source)
        ((arrival,),) = store.rows("SELECT count(*) FROM participants WHERE source = ?", source)
        subject = store.insert(
            "participants",
            participant_id=participant_id,
            token_hash=_hash(token),
            source=source,
            status=PLAYING,
            joined_at=time.time(),
            place=place,
            parameters=kept,
        )
        for block in plan(store.study, arrival, place):
            store.insert("blocks", subject=subject, **block._asdict())
        return None


def _refuse_preview(participant_id: str | None, parameters: dict[str, str]) -> None:
    if links.is_preview(participant_id, parameters):
        raise RefusedError(403, "This link is a preview, so it cannot take part.")


def _source(scripted: bool) -> str:
    return "scripted" if scripted else "human"


def _hash(token: str) -> str:
    return hashlib.sha256(token.encode()).hexdigest()


def _held_places(store: Database, source: str, refill_after: float | None) -> list[int]:
    """Return the places that people, or scripted players, hold in the study's counterbalancing.

    A place is a row of the counterbalancing, and one that is given up goes to the next who joins.
    With `refill_after`, those who failed the practice hold none, nor do those who have done nothing
    for that many minutes.
    """
    holding = list(FINISHED)
    if refill_after is None:
        holding += [PLAYING, SCREENED_OUT]
    since = time.time() - 60 * (refill_after or 0)
    rows = store.rows(
        "SELECT place FROM participants AS p WHERE source = ? AND "
        f"(status IN ({', '.join('?' * len(holding))}) OR (status = ? AND {_LAST_SEEN} > ?))",
        *(source, *holding, PLAYING, since),
    )
    return [place for (place,) in rows]


def _first_free(held: list[int]) -> int:
    """Return the lowest place in the counterbalancing that nobody holds."""
    taken = set(held)
    return next(place for place in itertools.count() if place not in taken)
