"""The review of an agent: its regret split over states, as tables and as a page."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import AnyEnv
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.entries import shown_name
from gridnoise_gym.report.verdict import verdict
from gridnoise_gym.scoring.boards import checked_options, policy_and_problem
from gridnoise_gym.scoring.regret import RegretSplit, split_regret


class Review:
    """Where an agent loses return to optimal play. `review` makes one.

    Attributes:
        boards: The table of `score_on_boards`, with `regret_at_limit`: the part of each board's
            regret that is due to the time limit.
        states: A row for each state that the agent reaches on each board, with its `visits` in an
            episode, its `optimal_value`, the agent's `value`, its expected `gap`, and the `regret`
            that arises there. The manual describes the other columns.
    """

    def __init__(self, split: RegretSplit, agent_name: str) -> None:
        self._split, self._agent_name = split, agent_name
        self.boards, self.states = split.boards, split.states

    @property
    def verdict(self) -> str:
        """One sentence that says how much the agent loses, and where."""
        return verdict(self._split)

    def observations(self, rows: pd.DataFrame | Sequence[int] | Array | None = None) -> Array:
        """Return what the agent sees in some rows of `states`, or by default in all of them.

        `rows` is a part of that data frame, a flag for each of its rows, or labels of its index.
        """
        chosen = self._rows(rows)
        boards, states = chosen["board"].to_numpy(), chosen["state"].to_numpy()
        example = self._split.on_board(self.boards.index[0]).view(np.empty(0, np.int64))[0]
        seen = np.empty((len(chosen), *example.shape[1:]), example.dtype)
        for board, places in pd.Series(boards).groupby(boards).indices.items():
            seen[places] = self._split.on_board(board).view(states[places])[0]
        return seen

    def _rows(self, rows: pd.DataFrame | Sequence[int] | Array | None) -> pd.DataFrame:
        if rows is None:
            return self.states
        if isinstance(rows, pd.DataFrame):
            if not {"board", "state"} <= set(rows):
                raise checks.GridnoiseError("The rows need their columns board and state.")
            return rows
        if np.ndim(rows) == 1 or isinstance(rows, slice):
            try:
                return self.states.iloc[rows] if isinstance(rows, slice) else self.states.loc[rows]
            except (LookupError, pd.errors.IndexingError):
                pass
        raise checks.GridnoiseError(
            "rows must be a part of the data frame states, a flag for each of its rows, or a list "
            f"of labels of its index; not {checks.shown(rows)}."
        )

    def write(self, path: str | os.PathLike[str], title: str | None = None) -> Path:
        """Write the review as a page that needs no other file, and return the page's path.

        A `path` that ends in `.html` gets the page alone. Any other is a folder, which gets
        `report.html`, and each figure as a PNG and a PDF under `figures/`.
        """
        from gridnoise_gym.report.page import Page  # Only a page needs Matplotlib.
        from gridnoise_gym.report.review_page import write_review

        path, title = Path(path), title or f"A review of {self._agent_name}"
        is_file = path.suffix.lower() in (".html", ".htm")
        page = Page(path.parent, title, only_file=path.name) if is_file else Page(path, title)
        with page:
            write_review(page, self._split)
        return page.path

    def __repr__(self) -> str:
        return f"Review({len(self.states):,} states: {self.verdict})"


def review(
    agent: Any,
    env: AnyEnv,
    boards: Sequence[int] | None = None,
    *,
    masked: bool | None = None,
    discount: float = 1.0,
    exact: bool = True,
    episodes: int = 1000,
    seed: int = 0,
    workers: int | None = None,
) -> Review:
    """Split an agent's regret over the states in which it arises.

    The split is exact if one table can hold the agent's policy. Any other agent, such as one with a
    memory, is sampled, and its figures have standard errors.

    Args:
        agent: Anything with `predict` or `action_probabilities`.
        env: A single or a vector env that can be solved, with a fixed board or generated ones.
        boards: The numbers of generated boards. By default they are the env's own, if it has at
            most 1,000. A fixed board counts as board 0, and needs none.
        masked: As for `score_on_boards`. So are `seed` and `workers`.
        discount: The weight of each later step, in all values and in the visits.
        exact: With False, any agent is sampled.
        episodes: An agent that is sampled plays this many on each board, and at least 2.
    """
    policy, problem = policy_and_problem(agent, env, "review")
    episodes = checks.integer("episodes", episodes, 2)
    options = checked_options(masked, discount, exact, episodes, seed, workers)
    name = shown_name(type(agent).__name__, agent)
    return Review(split_regret(policy, problem, boards, options), name)
