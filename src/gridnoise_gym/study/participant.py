"""One participant's way through a study. The objects here only cache what the database holds."""

import contextlib
import functools
import time

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.study import course, endings, forms, texts
from gridnoise_gym.study.database import Database
from gridnoise_gym.study.endings import FAILED_QUIZ, FINISHED, PLAYING, SCREENED_OUT, WITHDRAWN
from gridnoise_gym.study.order import MAIN
from gridnoise_gym.study.screens import Json
from gridnoise_gym.study.sitting import Sitting, settings_of

MAX_EVENTS = 10_000  # at most this many events are stored for one participant


class Participant:
    """Answers the requests of one participant.

    Call its methods inside a transaction, and discard the object if the transaction fails.

    A request that does not fit the participant's state, such as a repeated one, changes nothing. If
    the request's step or answers differ from the stored ones, as when another tab was first, the
    state that is returned has the key `dropped`.
    """

    def __init__(self, store: Database, subject: int) -> None:
        self._store, self._subject = store, subject
        self._status: str = self._row()["status"]
        self._at_form = False

    @functools.cached_property
    def _sitting(self) -> Sitting | None:
        """The participant's latest game, or None if they have not begun one.

        It is replayed only when it is needed, so that a fault in it cannot prevent a withdrawal.
        """
        rows = self._store.rows(
            "SELECT b.*, game, g.seed AS game_seed, started_at "
            "FROM games AS g JOIN blocks AS b USING (subject, block) "
            "WHERE subject = ? ORDER BY game DESC LIMIT 1",
            self._subject,
        )
        if not rows:
            return None
        (last,) = rows
        sitting = Sitting(self._store, self._subject, last)
        sitting.resume(last["game"], last["game_seed"], last["started_at"])
        return sitting

    def state(self) -> Json:
        """Return what the participant's page should show now: a game, a form or the ending."""
        if self._status == PLAYING and not self._sitting:
            self._go_on()
        if self._status == PLAYING and self._sitting and not self._at_form:
            return self._sitting.state()
        due = self._form_due()
        return self._describe_form(due) if due else self._describe_ending()

    def last_step(self) -> Json:
        """Describe the participant's latest step, for a page that may have missed its outcome."""
        if self._status == WITHDRAWN or not self._sitting:
            return {}
        return self._sitting.last_step()

    def step(self, game: int, step: int, answer: float, response_ms: float | None) -> Json:
        """Play and store the participant's answer, and return the new state for their page.

        Nothing changes unless game number `game` is in play and has had exactly `step` steps.
        """
        if not (sitting := self._awaiting(game, step)):
            return self._unmoved(self._has_step(game, step + 1, answer, response_ms))
        sitting.step(answer, response_ms)
        return self._after_step(sitting)

    def miss(self, game: int, step: int) -> Json:
        """Record that the participant missed a deadline, and return the new state for their page.

        Nothing changes unless game number `game` is in play and has had exactly `step` steps.
        """
        if not (sitting := self._awaiting(game, step)):
            return self._unmoved(self._has_step(game, step + 1, 0, None))
        sitting.miss()
        return self._after_step(sitting)

    def move_on(self, game: int) -> Json:
        """Go on from a finished game to the next game or form, and return the new state.

        In free play, an unfinished game can be left too.
        """
        if sitting := self._at(game):
            if self._store.is_free_play and not sitting.game.outcome:
                sitting.give_up()
            if sitting.game.outcome:
                self._go_on()
        return self.state()

    def answer(self, form: str, attempt: int, answers: Json) -> Json:
        """Check and store the participant's answers to the form that is due, and return the new
        state.

        Failing a quiz at the last attempt ends the study for them.
        """
        due = self._form_due()
        if due is None or (due.form["name"], due.attempt) != (form, attempt):
            self._at_form = due is not None
            return self._unmoved(self._has_answers(form, attempt, answers))
        given, failed = forms.checked_answers(due.form, answers), False
        for question in due.form["questions"]:
            own = given[question["name"]]
            correct = own == question["answer"] if "answer" in question else None
            failed |= correct is False
            self._store.insert(
                "answers",
                subject=self._subject,
                form=form,
                attempt=attempt,
                question=question["name"],
                answer=own,
                correct=correct,
                received_at=time.time(),
            )
        if failed and attempt == due.form["attempts"]:
            self._finish(FAILED_QUIZ)
        elif self._status == PLAYING:
            self._go_on()
        return self.state()

    def withdraw(self) -> Json:
        """Withdraw the participant from the study, which takes their data out of all analyses.

        They keep a completion code that they have already earned.
        """
        if self._status != WITHDRAWN:
            self._store.update_participant(self._subject, withdrawn_from=self._status)
            if self._status == PLAYING:
                self._finish(WITHDRAWN)
            else:
                self._code()
                self._status = WITHDRAWN
                self._store.update_participant(self._subject, status=WITHDRAWN)
        return self.state()

    def log(self, event: str, browser_at: float, game: int | None, step: int | None) -> Json:
        """Store a pause, or a change of the page's focus or connection, if the study logs those.

        After an outage, an event can arrive later than the step that ended the study.
        """
        store, subject = self._store, self._subject
        if store.study["log_focus"] and self._status != WITHDRAWN:
            store.rows(
                "INSERT OR IGNORE INTO events SELECT ?, ?, ?, ?, ?, ? "
                "WHERE (SELECT count(*) FROM events WHERE subject = ?) < ?",
                *(subject, browser_at, event, game, step, time.time(), subject, MAX_EVENTS),
            )
        return {}

    def _row(self) -> Json:
        (row,) = self._store.rows("SELECT * FROM participants WHERE subject = ?", self._subject)
        return dict(row)

    def _unmoved(self, is_repeat: bool) -> Json:
        """Return what a participant's page should show after a request that changed nothing.

        Unless the request only repeats a stored one, or the participant has withdrawn, the result
        has `dropped`, to say that their entry was not stored.
        """
        # Someone who has withdrawn is not told of a dropped entry, since they want nothing stored.
        is_dropped = not is_repeat and self._status != WITHDRAWN
        return self.state() | ({"dropped": True} if is_dropped else {})

    def _has_step(self, game: int, step: int, answer: float, response_ms: float | None) -> bool:
        """Tell whether exactly this answer is already stored for this step of the latest game."""
        sitting = self._sitting if self._status != WITHDRAWN else None
        if not sitting or game != sitting.number or not 0 < step <= sitting.game.now.steps:
            return False
        query = "SELECT action, response_ms FROM steps WHERE subject = ? AND game = ? AND step = ?"
        (row,) = self._store.rows(query, self._subject, game, step)
        with contextlib.suppress(GridnoiseError):
            return tuple(row) == (sitting.game.screen.action(answer), response_ms)
        return False

    def _has_answers(self, name: str, attempt: int, answers: Json) -> bool:
        """Tell whether exactly these answers are already stored for this attempt at a form."""
        query = "SELECT * FROM answers WHERE subject = ? AND form = ?"
        rows = self._store.rows(query, self._subject, name)
        stored = {row["question"]: row["answer"] for row in rows if row["attempt"] == attempt}
        for form in forms.all_forms(self._store.study):
            if form["name"] == name:
                with contextlib.suppress(GridnoiseError):
                    return forms.checked_answers(form, answers) == stored
        return False

    def _at(self, game: int) -> Sitting | None:
        sitting = self._sitting if self._status == PLAYING else None
        return sitting if sitting and sitting.number == game else None

    def _awaiting(self, game: int, step: int) -> Sitting | None:
        """Return the game in play if it has this number and waits for this step, or else None."""
        sitting = self._at(game)
        is_due = sitting and not sitting.game.outcome and sitting.game.now.steps == step
        return sitting if is_due else None

    def _after_step(self, sitting: Sitting) -> Json:
        # The last step itself ends the study, because the page may close before it asks what
        # follows.
        if sitting.game.outcome and (status := course.ending_due(self._store, self._subject)):
            self._finish(status)
        return sitting.state(after_step=True)

    def _form_due(self) -> course.DueForm | None:
        store, subject = self._store, self._subject
        if self._status in FINISHED:
            return course.form_due(store, subject, forms.END)
        if self._status != PLAYING or (self._sitting and not self._sitting.game.outcome):
            return None
        block = course.next_block(store, subject)
        later = [forms.AFTER_PRACTICE] if block and block["stage"] == MAIN else []
        return course.form_due(store, subject, forms.START, *later)

    def _go_on(self) -> None:
        """Move the participant on to the form that is due, or else begin their next game."""
        self._at_form = self._form_due() is not None
        if self._at_form or not (block := course.next_block(self._store, self._subject)):
            return
        number = self._sitting.number + 1 if self._sitting else 1
        if not self._sitting or self._sitting.block != block["block"]:
            self._sitting = Sitting(self._store, self._subject, block)
        self._sitting.begin(number, block["played"] + 1)

    def _finish(self, status: str) -> None:
        self._status, code = status, endings.fixed_code(self._store.study, status)
        self._store.update_participant(
            self._subject, status=status, completion_code=code, finished_at=time.time()
        )
        self._code()

    def _code(self) -> str | None:
        """Return the participant's completion code, drawing and storing one if they have none.

        No code is drawn for someone who has withdrawn.
        """
        code: str | None = self._row()["completion_code"]
        if code is None and self._status != WITHDRAWN:
            code = endings.random_code()
            self._store.update_participant(self._subject, completion_code=code)
        return code

    def _describe_form(self, due: course.DueForm) -> Json:
        study = self._store.study
        state = forms.describe(due.form, study["text_format"], due.attempt, due.wrong)
        if due.form["name"] == forms.QUIZ:
            # The quiz tests understanding and not memory, so it shows the instructions.
            blocks = course.open_blocks(self._store, self._subject)
            parts = [settings_of(study, row)[1] for row in blocks if row["played"] < row["games"]]
            words = dict.fromkeys([study["instructions"], *(p["instructions"] for p in parts)])
            state["instructions_html"] = texts.html("\n\n".join(words), study["text_format"])
        return state

    def _describe_ending(self) -> Json:
        study, before = self._store.study, self._row()["withdrawn_from"]
        earned = None if before == PLAYING else before
        state = endings.describe(study, self._status, self._code(), earned)
        if self._status == SCREENED_OUT:
            state["ending"]["practice"] = [
                {
                    "mean_score": row["mean_score"],
                    "pass_mark": settings_of(study, row)[1]["pass_mark"],
                    "games": row["games"],
                }
                for row in course.open_blocks(self._store, self._subject)
            ]
        return state
