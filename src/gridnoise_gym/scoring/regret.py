"""Where an agent loses: its regret on some boards, split over the states that it reaches."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.scoring.boards import score_table
from gridnoise_gym.scoring.grading import Graded, Grader
from gridnoise_gym.scoring.policies import Policy, PolicyRows
from gridnoise_gym.scoring.traces import Trace, Tracer
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.boards import BoardTask

MOST_ROWS = 2 * 10**7  # Building a table of this many states takes about 7 GB.
MOST_OWN_BOARDS = 1000  # Beyond this many, the user must say which boards to review.
FILM_CANDIDATES = 25  # The episode that a page shows is the most typical of this many.
_FILM_LIMIT = 1000  # the steps of those episodes, in an env without a time limit


class Film(NamedTuple):
    """One episode on one `board`, with the gap of each step and the best action there."""

    board: int
    steps: Trace
    gaps: Array
    best_actions: Array


@dataclass(frozen=True, repr=False, eq=False)
class RegretSplit:
    """An agent's regret by board and by state. `Review` describes the two tables.

    Attributes:
        problem: What was played, on any board.
        discount: The weight of each later step's reward.
        episodes: How many were played on each board, if the agent was sampled.
        film: A typical episode on the board with the most regret.
    """

    boards: pd.DataFrame
    states: pd.DataFrame
    problem: Problem
    discount: float
    episodes: int
    film: Film

    @property
    def game(self) -> Task:
        """The game on the first board. All boards have the same fields and actions."""
        return self.on_board(self.boards.index[0]).game

    def on_board(self, board: int) -> Problem:
        """Return the problem of one of the reviewed boards."""
        has_boards = isinstance(self.problem.task, BoardTask)
        return self.problem.on_board(board) if has_boards else self.problem


def problems_to_review(problem: Problem, boards: Sequence[int] | None) -> Sequence[Problem]:
    """Return a problem for each of `boards`. None stands for the env's own board or boards."""
    if boards is None:
        if not isinstance(problem.task, BoardTask):
            return [problem]
        if len(own := problem.task.boards) > MOST_OWN_BOARDS:
            raise checks.GridnoiseError(
                f"This env draws from {len(own):,} boards. Say which to review, as in "
                "boards=range(100)."
            )
        return problem.on_boards(np.unique(own))
    problems = problem.on_boards(boards)
    numbers, counts = np.unique(problems.numbers, return_counts=True)
    if counts.max() > 1:
        raise checks.GridnoiseError(
            f"boards names board {numbers[counts.argmax()]} more than once. A review takes each "
            "board once."
        )
    return problems


def split_regret(
    policy: Policy, problem: Problem, boards: Sequence[int] | None, options: dict[str, Any]
) -> RegretSplit:
    """Score a policy on some boards with the `options` of `score`, and split its regret."""
    problems, discount = problems_to_review(problem, boards), options["discount"]
    graded: dict[int, Graded] = {}
    frames: dict[int, pd.DataFrame] = {}
    graders: dict[int, Grader] = {}  # That of a single board is kept, so the film needs no solve.
    sizes = np.zeros(len(problems), np.int64)

    def examine(place: int, problem: Problem, play: PolicyRows | Trace, masked: bool) -> None:
        grader = Grader(problem, masked, discount)
        if len(problems) == 1:
            graders[place] = grader
        found = grader.grade(play)
        sizes[place] = len(found.states)
        if sizes.sum() > MOST_ROWS:
            raise checks.TooLargeError(
                f"A review has a row for each state that the agent reaches, and at most "
                f"{MOST_ROWS:,}. Review fewer or smaller boards, or pass exact=False, which keeps "
                "only the states of sampled episodes."
            )
        graded[place], frames[place] = found._replace(columns={}), _frame(problem, found)

    table = score_table(policy, problems, options | {"examine": examine})
    masked = bool(table["masked"].iloc[0])
    if any(each.masked != masked for each in graded.values()):
        # Only a later board showed a blocked move, and all boards need the same kind of optimum.
        table = score_table(policy, problems, options | {"examine": examine, "masked": masked})
    places = range(len(problems))
    table = table.join(pd.DataFrame([graded[k].totals for k in places], table.index))
    states = pd.concat([frames[k] for k in places], ignore_index=True)
    worst = int(table["regret_from_gaps"].to_numpy().argmax())
    grader = graders.get(worst) or Grader(problems[worst], masked, discount)
    film = _film(policy, grader, frames[worst]["regret"].sum(), options["seed"])
    return RegretSplit(table, states, problem, discount, options["episodes"], film)


def _frame(problem: Problem, graded: Graded) -> pd.DataFrame:
    """Return one board's rows of `Review.states`."""
    fields = problem.mdp().describe(graded.states)
    if taken := sorted({"board", *graded.columns} & set(fields)):
        raise checks.GridnoiseError(
            f"A review has a column {taken[0]!r} of its own. Give that field another name in "
            f"{type(problem.game).__name__}.describe."
        )
    return pd.DataFrame({"board": problem.board or 0} | dict(fields.items()) | graded.columns)


def _film(policy: Policy, grader: Grader, typical: float, seed: int) -> Film:
    """Play some episodes, and return the one whose gaps add up most nearly to `typical`."""
    problem, discount = grader.problem, grader.discount
    tracer = Tracer(problem.replace(time_limit=problem.time_limit or _FILM_LIMIT), FILM_CANDIDATES)
    tracer.play(policy.actor(seed), seed)
    trace = tracer.trace
    sums = np.bincount(trace.episodes, discount**trace.ages * grader.gaps_of(trace))
    steps = trace.of_episode(int(np.abs(sums - typical).argmin()))
    best_actions = grader.gaps[grader.places_of(steps.states)[0]].argmin(axis=1)
    return Film(problem.board or 0, steps, grader.gaps_of(steps), best_actions)
