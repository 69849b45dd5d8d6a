"""The returns of people's games, by env and noise level."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from gridnoise_gym.analysis.players import ROLES, PlayersAnalysis, case_of, over_players, read_cases
from gridnoise_gym.analysis.reading import Schema, in_order, other_columns, refuse
from gridnoise_gym.analysis.repeats import copied_people
from gridnoise_gym.checks import GridnoiseError

SCHEMA = Schema(
    ROLES | {"game": ("game",), "stage": ("stage",), "return": ("return", "score")},
    required=("game", "return"),
    texts=("subject", "env", "stage"),
)
_ENOUGH_GAMES = 8  # fewer returns may well agree by chance


def analyze_games(data: Any, columns: Mapping[str, str] | None = None) -> PlayersAnalysis:
    """The mean `return` of a game, without practice and without games that were not finished.

    Args:
        data: A data frame or a path, or a list of them, with a row for each game.
        columns: For each role whose column has an unusual name, that name.
    """
    rows = Counter({"used": 0, "of practice": 0, "of unfinished games": 0})
    games = read_cases(data, SCHEMA, columns, rows)
    games = in_order(games, [*case_of(games), "subject"], "game")
    games["stage"] = games["stage"].fillna("main").str.casefold() if "stage" in games else "main"
    refuse(games, ~games["stage"].isin(["main", "practice"]), "stage", "Use main or practice.")
    main = games[games["stage"] == "main"]
    used = main.dropna(subset="return")
    if used.empty:
        raise GridnoiseError("The data have no finished game beyond the practice.")
    rows["used"], rows["of practice"] = len(used), len(games) - len(main)
    rows["of unfinished games"] = len(main) - len(used)
    cautions, _ = copied_people(used, ["return", *other_columns(used)], "games", _ENOUGH_GAMES)
    return over_players(used, [], ["return"], rows, cautions)
