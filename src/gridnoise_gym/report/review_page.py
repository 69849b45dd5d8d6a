"""The page of a review: the verdict, where and when the regret arises, and the costliest moves."""

import functools
import math

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.noise import FIELDS, as_changes
from gridnoise_gym.report import panels, plots, review_film, verdict, wording
from gridnoise_gym.report.page import Page
from gridnoise_gym.report.panels import Panel
from gridnoise_gym.report.review_film import BEST, CHOSEN, action_name
from gridnoise_gym.report.verdict import Scale, percent
from gridnoise_gym.scoring.regret import FILM_CANDIDATES, RegretSplit
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.boards import BoardTask
from gridnoise_gym.tasks.outcomes import states_of

_BOARDS, _DECISIONS, _BARS = 8, 8, 14  # the most that the page shows of each
_TERMS = {
    "Regret": "The optimal return minus the agent's.",
    "Score": "The return on a scale of 0 for random play and 1 for optimal play.",
    "Cost of a move": "How much less than the best move it earns, if play is optimal from then on "
    "and has no time limit. The tables in Python call it the gap.",
    "Regret in a state": "The mean cost of the agent's move there, times its visits in an episode.",
}


def write_review(page: Page, split: RegretSplit) -> None:
    """Write a review onto a page."""
    scale = Scale(split.boards)
    page.finding(verdict.verdict(split))
    _write_summary(page, split, scale)
    has_costs = verdict.has_costly_moves(split)
    if has_costs:
        page.heading("Where the regret arises")
        if panels.has_cells(split.game, _first_state(split)):
            _write_maps(page, split, scale)
        else:
            page.table(_worst_states(split, scale))
    if len(split.boards) > 1:
        page.table(_worst_boards(split, scale))
    page.heading("When it arises" if has_costs else "The time limit")
    if has_costs and verdict.situations(split):
        _write_situations(page, split)
    page.paragraph(_about_the_limit(split, scale))
    if has_costs:
        page.heading("The costliest decisions")
        _write_decisions(page, split, scale)
    page.heading("A typical episode")
    _write_film(page, split, scale)
    page.heading("Terms")
    page.terms(_TERMS)
    page.configuration(_settings(split))


def _noise(split: RegretSplit) -> dict[str, object]:
    fields = as_changes(split.problem.noise).items()
    return {name: value for name, value in fields if value != FIELDS[name].default}


def _write_summary(page: Page, split: RegretSplit, scale: Scale) -> None:
    boards, noise = split.boards, _noise(split)
    means, score = boards.mean(), boards["score"].mean()
    page.numbers(
        {
            "the agent's return": scale.mean(boards["return"], boards["std_error"]),
            "optimal return": scale(means["optimal"]),
            "random return": scale(means["random"]),
            "regret": scale.mean(boards["regret_from_gaps"], boards["from_gaps_std_error"]),
            "score": "none" if math.isnan(score) else f"{score:z.2f}",
            "episodes won": percent(means["win_probability"]),
        }
    )
    settings = wording.listed(f"{name} {value}" for name, value in noise.items())
    name = split.problem.env_id if split.problem.env_id != "Env" else type(split.game).__name__
    sentences = [f"The game is {name}, with {settings or 'no noise'}."]
    if len(boards) > 1:
        sentences.append(f"The figures are means over its {len(boards):,} reviewed boards.")
    if boards["exact"].all():
        sentences.append("All figures are exact, and come from the solver.")
    else:
        sentences.append(
            f"The agent played {split.episodes:,} episodes on each board, and ± gives 95% "
            "intervals. The regret is summed from the costs of its moves, so it differs by chance "
            "from the optimal return minus the agent's. Maps and bars show that same sample."
        )
    if not boards["masked"].all():
        sentences.append("Optimal and random play may take blocked moves too.")
    if split.discount < 1:
        sentences.append(f"Rewards and steps are weighted by a discount of {split.discount:g}.")
    page.paragraph(" ".join([*sentences, wording.about_fields(noise)]).strip())


def _first_state(split: RegretSplit) -> Array:
    """Return any one state of `split.game`."""
    return _state(split.game, split.states["state"].iloc[0])


def _worst_states(split: RegretSplit, scale: Scale) -> pd.DataFrame:
    """Return a table of the states with the most regret, for a task that has no map."""
    rows = split.states[split.states["regret"] > scale.rounding].nlargest(_DECISIONS, "regret")
    table = rows.loc[:, "board" if len(split.boards) > 1 else "state" : "visits"].assign(
        visits=rows["visits"].map("{:.3g}".format),
        cost=rows["gap"].map(scale),
        regret=[*map(scale, rows["regret"], rows["regret_std_error"])],
    )
    table.attrs["notes"] = [
        "The states with the most regret, which is their visits in an episode times the mean cost "
        "of the agent's move there."
    ]
    return table


def _write_maps(page: Page, split: RegretSplit, scale: Scale) -> None:
    worst = split.boards.nlargest(_BOARDS, "regret_from_gaps")
    about = "The brighter a cell, the more regret arises while the player stands there."
    if len(worst) == 1:
        board = worst.index[0]
        maps = [
            _map(split, board, "regret", "Regret", "in an episode, by cell"),
            _map(split, board, "visits", "Steps", "in an episode, by cell"),
        ]
        caption = f"{about} The second map shows where it spends its steps."
    else:
        maps = []
        for board, row in worst.iterrows():
            text = f"regret {scale(row['regret_from_gaps'], row['from_gaps_std_error'])}"
            maps.append(_map(split, board, "regret", f"Board {board}", text))
        caption = (
            f"The {len(worst)} boards with the most regret, as they start. {about} The numbers are "
            "that regret in an episode, and each board has its own scale of colours."
        )
    page.panels("regret-maps", {"": maps}, caption)


def _map(split: RegretSplit, board: int, column: str, title: str, text: str) -> Panel:
    """Return a panel of a board's start, coloured by a column's sum by the player's cell."""
    game, task = split.on_board(board).game, split.problem.task
    rows = split.states[split.states["board"] == board]
    heat = np.zeros(game.board_shape or ())
    states = states_of(game, rows["state"].to_numpy())
    for cell, amount in zip(map(game.player_cell, states), rows[column], strict=True):
        if cell:
            heat[cell] += amount
    if isinstance(task, BoardTask):
        start = panels.picture(task, task.start_on(board))
    else:
        start = panels.picture(game, _state(game, split.film.steps.states[0]))
    return Panel(functools.partial(panels.heat_map, start, heat, heat.max()), title, text)


def _state(game: Task, index: int) -> Array:
    return np.asarray(states_of(game, np.array([index]))[0])


def _write_situations(page: Page, split: RegretSplit) -> None:
    with page.side_by_side():
        for number, (field, words) in enumerate(verdict.situations(split).items(), 1):
            worst = verdict.worst_situation(split.states, field, words)
            caption = (
                f"The {percent(worst.visits)} of steps {worst.words} cause "
                f"{percent(worst.regret)} of what the agent's moves cost."
            )
            figure = _bars(_in_few_rows(verdict.shares_by(split.states, field)), words)
            page.figure(f"situation{number}", figure, caption)


def _in_few_rows(shares: pd.DataFrame) -> pd.DataFrame:
    """Label the shares of a field's values for a chart, and join neighbours if there are many."""

    def label(value: object) -> str:
        if isinstance(value, bool):
            return "yes" if value else "no"
        return f"{value:g}".replace("inf", "∞") if isinstance(value, float) else str(value)

    groups = np.arange(len(shares)) // math.ceil(len(shares) / _BARS)
    labels = pd.Series([*map(label, shares.index.tolist())]).groupby(groups)
    joined = labels.agg(lambda part: "\N{EN DASH}".join(dict.fromkeys(part.iloc[[0, -1]])))
    return shares.groupby(groups).sum().set_axis(joined)


def _bars(shares: pd.DataFrame, words: str) -> Figure:
    figure = Figure((4.2, 2.7), layout="constrained")
    axes, places = figure.subplots(), np.arange(len(shares))
    axes.bar(places - 0.2, shares["visits"], 0.4, color="#aab1bf", label="share of steps")
    axes.bar(places + 0.2, shares["regret"], 0.4, color=plots.COLOURS[1], label="share of regret")
    is_crowded = sum(map(len, shares.index)) > 30
    axes.set_xticks(places, shares.index, rotation=45 if is_crowded else 0)
    axes.set_xlabel(words)
    axes.yaxis.set_major_locator(MaxNLocator(6, steps=[1, 2, 5, 10]))  # No tick falls on 2.5%.
    axes.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    axes.grid(axis="x", visible=False)
    plots.legend(figure)
    return figure


def _about_the_limit(split: RegretSplit, scale: Scale) -> str:
    boards, limit = split.boards, split.problem.time_limit
    if limit is None:
        return "This game has no time limit, so all regret arises in the agent's moves."
    part = scale.mean(boards["regret_at_limit"], boards["at_limit_std_error"])
    ended = percent(boards["limit_probability"].mean())
    start = f"The time limit of {limit:,} steps ends {ended} of the agent's episodes"
    if boards["regret_at_limit"].abs().max() <= scale.rounding:
        return f"{start}, and has no part in the regret."
    return (
        f"{start}. Its part of the regret is {part}: the value that those episodes leave unearned, "
        "minus what the limit takes from optimal play. The rest is the cost of the agent's moves, "
        f"which is {scale(split.states['regret'].sum() / len(boards))}."
    )


def _write_decisions(page: Page, split: RegretSplit, scale: Scale) -> None:
    states, game = split.states, split.game
    ranked = states.assign(
        cost=states["visits"] * states["action_probability"] * states["action_gap"]
    )
    ranked = ranked[ranked["cost"] > scale.rounding].sort_values("cost", ascending=False)
    from_each_board = math.ceil(_DECISIONS / len(split.boards))
    shown = []
    for row in ranked.groupby("board").head(from_each_board).head(_DECISIONS).itertuples():
        own = split.on_board(row.board).game
        moves = (row.action, CHOSEN), (row.best_action, BEST)
        chosen, best = (action_name(game, action) for action, _ in moves)
        place = f"on board {row.board}" if len(split.boards) > 1 else f"in state {row.state}"
        text = (
            f"Agent: {chosen} ({percent(row.action_probability)}). Best: {best}.\n"
            f"Regret {scale(row.cost)} {place}."
        )
        draw = functools.partial(panels.with_moves, own, _state(own, row.state), moves)
        shown.append(Panel(draw, f"A move that costs {scale(row.action_gap)}", text))
    caption = "The moves with the most regret, which is their cost times their count in an episode"
    if from_each_board < _DECISIONS:
        caption += f", with at most {from_each_board} from a board"
    caption += ". The percentage is how often the agent chooses that move in that state."
    if panels.has_arrows(game, _first_state(split)):
        caption += " Its move has a white arrow, and the best move a green one."
    if shown:
        page.panels("decisions", {"": shown}, caption)


def _write_film(page: Page, split: RegretSplit, scale: Scale) -> None:
    film, n_steps = split.film, len(split.film.gaps)
    where = f" on board {film.board}, which has the most regret" if len(split.boards) > 1 else ""
    caption = (
        f"Of {FILM_CANDIDATES} episodes{where}, the one whose moves cost nearest to the mean. The "
        "bars show the cost of each move, and the film pauses at the costliest. A cost is an "
        "expected loss, so a risky move has one even if it turns out well."
    )
    if n_steps > review_film.MOST_STEPS:
        caption += f" It shows the first {review_film.MOST_STEPS} of {n_steps:,} steps."
    game = split.on_board(film.board).game
    page.image("episode.gif", functools.partial(review_film.gif, game, film, scale), caption)


def _worst_boards(split: RegretSplit, scale: Scale) -> pd.DataFrame:
    worst = split.boards.nlargest(_BOARDS, "regret_from_gaps")
    columns = {
        "board": worst.index,
        "regret": [*map(scale, worst["regret_from_gaps"], worst["from_gaps_std_error"])],
        "score": worst["score"].map("{:z.2f}".format, "ignore"),
        "won": worst["win_probability"].map(percent),
        "return": [*map(scale, worst["return"], worst["std_error"])],
        "optimal": worst["optimal"].map(scale),
        "regret at the limit": [*map(scale, worst["regret_at_limit"], worst["at_limit_std_error"])],
    }
    return pd.DataFrame(columns)


def _settings(split: RegretSplit) -> dict[str, object]:
    problem, boards = split.problem, split.boards
    return {
        "env": problem.env_id,
        "noise": _noise(split),
        "time_limit": problem.time_limit,
        "obs_type": problem.obs_type,
        "boards": " ".join(map(str, boards.index)),
        "discount": split.discount,
        "masked": bool(boards["masked"].all()),
        "exact": bool(boards["exact"].all()),
    }
