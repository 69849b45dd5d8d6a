"""Reading a study's database into data frames, for either its people or its scripted players."""

import json
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.noise import completed, level_columns
from gridnoise_gym.people.reading import SCRIPTED
from gridnoise_gym.study import store, submissions
from gridnoise_gym.study.endings import DELETED, WITHDRAWN
from gridnoise_gym.study.screens import Json

# Of those who withdrew, only the row in `participants` is read, since they may have to be paid.
_USABLE = f"source = ? AND status != '{WITHDRAWN}'"
_QUERIES = {
    "participants": f"""
        SELECT subject, source, participant_id, status, completion_code, joined_at, finished_at,
            parameters
        FROM participants WHERE source = ? AND status != '{DELETED}' ORDER BY subject""",
    "games": f"""
        SELECT subject, source, game, block, stage, env, score AS "return", outcome,
            (SELECT count(*) FROM steps AS s WHERE s.subject = g.subject AND s.game = g.game)
                AS steps,
            seconds, passed, started_at, env_id, arguments, g.seed
        FROM games AS g JOIN blocks USING (subject, block) JOIN participants USING (subject)
        WHERE {_USABLE} ORDER BY subject, game""",
    "steps": f"""
        SELECT subject, source, game, step, action, reward, response_ms, received_at, jumped,
            blocked, details
        FROM steps JOIN participants USING (subject)
        WHERE {_USABLE} ORDER BY subject, game, step""",
    "answers": f"""
        SELECT subject, source, form, attempt, question, answer, correct, received_at
        FROM answers JOIN participants USING (subject)
        WHERE {_USABLE} ORDER BY subject, answers.rowid""",
    "events": f"""
        SELECT subject, source, event, game, step, browser_at, received_at
        FROM events JOIN participants USING (subject)
        WHERE {_USABLE} ORDER BY subject, browser_at""",
}

# These are the types of the columns that may be empty. Actions stay as they were stored, which is
# as whole numbers in all tasks but DSF.
_KINDS = {
    "return": "float",
    "seconds": "float",
    "response_ms": "float",
    "passed": "Int64",
    "action": "object",
    "correct": "Int64",
}


@dataclass(frozen=True)
class Records:
    """The data of a study's people, or of its scripted players, as data frames.

    `steps` has a column for each detail that the tasks store. `others` counts the players of the
    other kind, and `deleted` those who were deleted. Once the steps are graded, `ungraded` says why
    some have no grade.
    """

    study: Json
    scripted: bool
    others: int
    deleted: int
    participants: pd.DataFrame
    games: pd.DataFrame
    steps: pd.DataFrame
    answers: pd.DataFrame
    events: pd.DataFrame
    ungraded: tuple[str, ...] = ()

    def describe(self) -> str:
        """Say in a line whose data these are, and how many players were left out."""
        ours, theirs = "People", "Scripted players"
        if self.scripted:
            ours, theirs = theirs, ours
        withdrawn = int((self.participants["status"] == WITHDRAWN).sum())
        counts = {
            "Of these, withdrawn and in no analysis": withdrawn,
            "Deleted": self.deleted,
            f"{theirs} left out": self.others,
        }
        text = "Scripted play, not human data. " if self.scripted else ""
        text += f"{ours}: {len(self.participants)}."
        return text + "".join(f" {what}: {count}." for what, count in counts.items() if count)

    def finished_games(self) -> pd.DataFrame:
        """Return the games that count as results: those after the practice that were played out."""
        return self.games[(self.games["stage"] == "main") & self.games["outcome"].notna()]


def read_records(path: Path, scripted: bool = False) -> Records:
    """Read the people's data from a study's database, or with `scripted` the scripted players'."""
    source = "scripted" if scripted else "human"
    with store.reading(path) as database:
        frames = {}
        for name, query in _QUERIES.items():
            cursor = database.connection.execute(query, [source])
            columns = [column[0] for column in cursor.description]
            frames[name] = pd.DataFrame(map(tuple, cursor), columns=columns, dtype=object)
        ((others, deleted),) = database.rows(
            "SELECT count(*) FILTER (WHERE source != ? AND status != ?), "
            "count(*) FILTER (WHERE source = ? AND status = ?) FROM participants",
            *(source, DELETED, source, DELETED),
        )
    if frames["participants"].empty:
        hint = f" It holds {others} scripted: give --scripted." if others and not scripted else ""
        raise GridnoiseError(f"{path} holds no {source} players.{hint}")

    parameters = frames["participants"].pop("parameters")
    games, details = frames["games"], frames["steps"].pop("details")
    details = pd.DataFrame(list(map(json.loads, details)), dtype=object)
    taken = {name: f"{name}_detail" for name in frames["steps"]}
    frames["steps"] = frames["steps"].join(_in_order(details).rename(columns=taken))
    varied = completed({}, database.study["levels"][0])
    arguments = map(json.loads, games["arguments"])
    cells = level_columns({key: each.get(key, varied[key]) for key in varied} for each in arguments)
    for column, values in pd.DataFrame(cells, dtype=float).items():
        games.insert(games.columns.get_loc("return"), column, values)
    typed = {name: _typed(frame, SCRIPTED if scripted else "") for name, frame in frames.items()}
    kept = pd.DataFrame(list(map(json.loads, parameters)), dtype=object)
    kept = kept.drop(columns=submissions.DIGEST, errors="ignore")
    taken = {name: f"{name}_parameter" for name in typed["participants"]}
    typed["participants"] = typed["participants"].join(kept.rename(columns=taken))
    typed["events"] = typed["events"].astype({"game": "Int64", "step": "Int64"})
    return Records(database.study, scripted, others, deleted, **typed)


def _in_order(details: pd.DataFrame) -> pd.DataFrame:
    """Put the columns of step details that hold whole numbers before the others.

    That keeps the columns' order from depending on which task was played first.
    """
    is_whole = {name: pd.api.types.infer_dtype(details[name]) == "integer" for name in details}
    whole = [name for name in details if is_whole[name]]
    return details[whole].astype("Int64").join(details.drop(columns=whole))


def _typed(frame: pd.DataFrame, prefix: str) -> pd.DataFrame:
    """Convert raw database values for export: subjects to names, and times to ISO 8601 text."""
    for name, column in frame.items():
        if name == "subject":
            frame[name] = [f"{prefix}{number}" for number in column]
        elif name.endswith("_at"):
            times = pd.to_datetime(column.astype(float), unit="s")
            frame[name] = times.dt.strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        else:
            frame[name] = column.astype(_KINDS[name]) if name in _KINDS else column.infer_objects()
    return frame
