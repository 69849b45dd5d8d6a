"""The returns of people's games, by env and noise level."""

import functools
from collections.abc import Mapping
from typing import Any

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.people.order import in_order
from gridnoise_gym.people.players import ROLES, PlayersAnalysis, case_of, over_players, read_cases
from gridnoise_gym.people.reading import Reader, Schema, other_columns, refuse
from gridnoise_gym.people.repeats import copies_in, whole_people

SCHEMA = Schema(
    ROLES | {"game": ("game",), "stage": ("stage",), "return": ("return", "score")},
    required=("game", "return"),
    texts=("subject", "env", "stage"),
)
_ENOUGH_GAMES = 8  # fewer returns may well agree by chance


def analyze_games(
    data: Any, columns: Mapping[str, str] | None = None, *, copies: str = "refuse"
) -> PlayersAnalysis:
    """The mean `return` of a game, without practice and without games that were not finished.

    Args:
        data: A data frame or a path, or a list of them, with a row for each game.
        columns: For each role whose column has an unusual name, that name.
        copies: What to do with rows that occur twice: "refuse", "drop" or "keep".
    """
    reader = Reader(SCHEMA, columns, copies=copies)
    rows = reader.rows
    rows.update({"used": 0, "of practice": 0, "of unfinished games": 0})
    games = read_cases(data, reader)
    games = in_order(games, [*case_of(games), "subject"], "game", reader)
    games["stage"] = games["stage"].fillna("main").str.casefold() if "stage" in games else "main"
    refuse(games, ~games["stage"].isin(["main", "practice"]), "stage", "Use main or practice.")
    main = games[games["stage"] == "main"]
    used = main.dropna(subset="return")
    if used.empty:
        raise GridnoiseError("The data have no finished game beyond the practice.")
    rows["of practice"], rows["of unfinished games"] = len(games) - len(main), len(main) - len(used)
    search = functools.partial(whole_people, least=_ENOUGH_GAMES)
    used = used.drop(copies_in(used, ["return", *other_columns(used)], [search], reader))
    rows["used"] = len(used)
    return over_players(used, [], ["return"], reader)
