"""One participant's games: each is played on its env, stored step by step, and replayed."""

import json
import sqlite3
import time

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.core.version import source_hash
from gridnoise_gym.study import course, texts
from gridnoise_gym.study.database import Database
from gridnoise_gym.study.design import MAX_GAMES
from gridnoise_gym.study.game import Game, PlayedStep
from gridnoise_gym.study.order import PRACTICE, child_seed
from gridnoise_gym.study.screens import Json

# A gap between two steps counts as playing time up to this many seconds. The rest is a break.
LONGEST_PAUSE = 60.0


class ReplayError(RuntimeError):
    """The error for stored steps that the env does not reproduce when they are replayed."""


class Sitting:
    """Plays and stores one participant's games in one block.

    Attributes:
        block: The block's number.
        number: The number of the game in play, counted over all blocks.
    """

    def __init__(self, store: Database, subject: int, block: sqlite3.Row) -> None:
        self._store, self._subject, self.block = store, subject, block["block"]
        self._seed, self._is_practice = block["seed"], block["stage"] == PRACTICE
        self._entry, self._part = settings_of(store.study, block)
        self._sprites: set[str] = set()
        try:
            timed = self._entry["deadline"] is not None
            self.game = Game(block["env_id"], json.loads(block["arguments"]), timed)
        except GridnoiseError as error:  # its message is for the researcher, and may name a seed
            raise ReplayError(f"subject {subject}, block {self.block}: {error}") from error

    def begin(self, number: int, in_block: int) -> None:
        """Store and start a new game, numbered `number` overall and `in_block` in its block."""
        seed, now = child_seed(self._seed, in_block), time.time()
        self._store.insert(
            "games",
            subject=self._subject,
            game=number,
            block=self.block,
            seed=seed,
            source_hash=source_hash(),
            started_at=now,
        )
        self.resume(number, seed, now)

    def resume(self, number: int, seed: int, started_at: float) -> None:
        """Restore a stored game by replaying its steps, and raise `ReplayError` if they differ."""
        self.number, self._seconds, self._last_time = number, 0.0, started_at
        self.game.start(seed)
        query = "SELECT * FROM steps WHERE subject = ? AND game = ? ORDER BY step"
        for row in self._store.rows(query, self._subject, number):
            details = json.loads(row["details"])
            missed = self.game.timed and bool(details["missed"])
            done = self.game.step(row["action"], missed)
            stored = row["reward"], row["jumped"], row["blocked"], details
            if (done.reward, done.jumped, done.blocked, done.details) != stored:
                raise ReplayError(
                    f"subject {self._subject}, game {number}: the env does not repeat step "
                    f"{row['step']}. Serve the study with the version that began it."
                )
            self._count_time(row["received_at"])
        self._take_stock()

    def step(self, answer: float, response_ms: float | None) -> None:
        """Play the participant's answer as one step of the game, and store the step."""
        self._store_step(self.game.step(self.game.screen.action(answer)), response_ms)

    def miss(self) -> None:
        """Skip the rest of a trial whose deadline has passed, and store its steps as missed.

        The env has no action for that, so action 0 is played until the trial ends, for no points.
        """
        if not self.game.timed:
            raise GridnoiseError("This game has no deadline.")
        self._store_step(self.game.step(0, missed=True), None)
        while not (self.game.outcome or self.game.screen.starts_trial(self.game.now)):
            self._store_step(self.game.step(0, missed=True), None)

    def give_up(self) -> None:
        """End the game in play before it is over, and store its score so far."""
        self.game.outcome = "ended"
        self._end_game()

    def state(self, after_step: bool = False) -> Json:
        """Return the state of the game for the page to show.

        With `after_step`, the sprites that the page got with the last picture are left out.
        """
        game, left = self.game, self._seconds_left
        view = game.screen.show(game.now)
        if sprites := view.get("sprites"):
            known = self._sprites if after_step else set()
            self._sprites = set(sprites)
            view["sprites"] = {name: sprites[name] for name in sorted(self._sprites - known)}
        if left is not None and not game.outcome:
            left -= self._seconds
        return self._standing | {
            "step": game.now.steps,
            "score": game.score,
            "reward": game.reward,
            "over": game.outcome is not None,
            "result": game.screen.results[game.outcome] if game.outcome else None,
            "seconds_left": None if left is None else max(round(left), 0),
            "starts_trial": game.screen.starts_trial(game.now),
            "legal": game.legal_actions() if self._entry["early_turns"] else None,
            "view": view,
        }

    def last_step(self) -> Json:
        """Return the game's last `action`, with the page's states `before` and `after` it.

        The result is empty if there is no step yet, or if the last one was missed.
        """
        if (choice := self.game.last_choice) is None:
            return {}
        after, screen = self.state(), self.game.screen
        before = after | {
            "step": choice.before.steps,
            "score": choice.score,
            "reward": 0,
            "over": False,
            "result": None,
            "starts_trial": screen.starts_trial(choice.before),
            "view": screen.show(choice.before),
        }
        return {"action": choice.action, "before": before, "after": after}

    def _take_stock(self) -> None:
        """Compute and keep the facts for a participant's page that change only between games.

        They include the instructions, the number of games played and the mean score.
        """
        store, entry, part = self._store, self._entry, self._part
        blocks = course.open_blocks(store, self._subject)
        (block,) = (row for row in blocks if row["block"] == self.block)
        peers = [row["block"] for row in blocks if row["stage"] == block["stage"]]
        in_block = block["played"] + (self.game.outcome is None)
        left = None if self._is_practice else course.seconds_left(store, self._subject)
        self._seconds_left = left
        self._standing = {
            "screen": self.game.screen.kind,
            "game": self.number,
            "step_limit": self.game.step_limit,
            "pace": entry["pace"],
            "deadline": entry["deadline"],
            "instructions": part["instructions"],
            "instructions_html": texts.html(part["instructions"], store.study["text_format"]),
            "notice": part["notice"],
            "stage": block["stage"],
            "follows_practice": not self._is_practice and blocks[0]["stage"] == PRACTICE,
            "block_count": [peers.index(self.block) + 1, len(peers)],
            "game_count": [in_block, block["games"] if block["games"] < MAX_GAMES else None],
            "pass_mark": part.get("pass_mark"),
            "mean_score": block["mean_score"],
            "passed": None if block["passed"] is None else bool(block["passed"]),
        }

    def _count_time(self, now: float) -> None:
        self._seconds += min(max(now - self._last_time, 0), LONGEST_PAUSE)
        self._last_time = now

    def _store_step(self, done: PlayedStep, response_ms: float | None) -> None:
        self._count_time(time.time())
        self._store.insert(
            "steps",
            subject=self._subject,
            game=self.number,
            step=self.game.now.steps,
            response_ms=response_ms,
            received_at=self._last_time,
            **{name: value for name, value in done._asdict().items() if name != "outcome"},
        )
        if done.outcome:
            self._end_game()

    def _end_game(self) -> None:
        """Store a game's outcome and score. If it ends a practice, store whether that is passed."""
        self._store.rows(
            "UPDATE games SET outcome = ?, score = ?, seconds = ? WHERE subject = ? AND game = ?",
            *(self.game.outcome, self.game.score, self._seconds, self._subject, self.number),
        )
        self._take_stock()
        played, games = self._standing["game_count"]
        if self._is_practice and played == games:
            mark = self._part["pass_mark"]
            self._store.rows(
                "UPDATE blocks SET passed = ? WHERE subject = ? AND block = ?",
                *(mark is None or self._standing["mean_score"] >= mark, self._subject, self.block),
            )
            self._take_stock()


def settings_of(study: Json, block: sqlite3.Row) -> tuple[Json, Json]:
    """Return a block's entry in the study's `envs`, and the settings that the block plays by.

    Those are the entry's practice for a practice block, and otherwise the entry itself.
    """
    (entry,) = (entry for entry in study["envs"] if entry["env"]["name"] == block["env"])
    return entry, entry["practice"] if block["stage"] == PRACTICE else entry
