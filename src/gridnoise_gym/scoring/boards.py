"""A policy's exact score on each of a task's boards."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.core.progress import progress_bar
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.kernels.threads import count_workers
from gridnoise_gym.layouts import WALL
from gridnoise_gym.scoring.agent_policies import agent_policy
from gridnoise_gym.scoring.scores import score
from gridnoise_gym.tasks.boards import BoardTask

if TYPE_CHECKING:
    from pandas import DataFrame

_SEARCHED = 100  # boards for each unseen one that is wanted


def score_on_boards(
    agent: Any,
    env: gym.Env[Any, Any],
    boards: Sequence[int],
    *,
    masked: bool | None = None,
    episodes: int = 1000,
    seed: int = 0,
    workers: int | None = None,
) -> "DataFrame":
    """Score an agent on each of some boards, and return a data frame with a row for each.

    The columns are `return`, `optimal`, `random`, `regret`, `score`, `exact` and `masked`. The
    score is `(return - random) / (optimal - random)`. On a board where no policy beats random play
    it is NaN, with a warning.

    Args:
        agent: Anything with `predict` or `action_probabilities`.
        env: A `PacmanNoisy-Mazes-v0`, for its observations, its noise, its size of board and
            its `max_states`.
        boards: Their numbers. They need not be among the env's own.
        masked: Whether the optimal and the random policy keep to legal actions. By default they do
            unless the agent takes blocked moves, so that it cannot beat the optimum.
        episodes: An agent that has a memory or acts by chance plays this many on each board, and
            its rows have `exact` false. Any other agent's return is exact.
        seed: The seed of those episodes.
        workers: The threads that solve boards; by default one for each core. The agent is asked
            only on the calling thread.
    """
    import pandas as pd

    problem = Problem.of(env, "score_on_boards")
    env.get_wrapper_attr("check_free")(problem.user)
    policy, problems = agent_policy(agent, env.observation_space), problem.on_boards(boards)
    with progress_bar("Scoring boards", len(problems)) as advance:
        found = score(
            policy,
            problems,
            masked=None if masked is None else checks.flag("masked", masked),
            episodes=checks.integer("episodes", episodes, 1, 10**7),
            seed=checks.integer("seed", seed, 0),
            workers=count_workers(workers),
            advance=advance,
        )
    columns = {
        "return": found.returns,
        "optimal": found.optimal,
        "random": found.random,
        "regret": found.regrets,
        "score": found.scores,
        "exact": found.is_exact,
        "masked": found.masked,
    }
    table = pd.DataFrame(columns, pd.Index(problems.numbers, name="board"))
    if trivial := table.index[table["score"].isna()].tolist():
        warnings.warn(
            f"No policy beats random play on the boards {checks.shown(trivial)}, so their score is "
            "NaN. Their returns and regrets hold.",
            stacklevel=2,
        )
    return table


def unseen_boards(task: BoardTask, training: range, count: int) -> list[int]:
    """Return the first boards after `training` with new walls, in any rotation or reflection."""
    known, found = {_walls(task, board) for board in training}, list[int]()
    for board in range(training.stop, min(training.stop + _SEARCHED * count, task.n_boards)):
        if (walls := _walls(task, board)) not in known:
            known.add(walls)
            found.append(board)
        if len(found) == count:
            return found
    raise checks.GridnoiseError(
        f"Only {len(found)} boards with new walls were found after those of training, not {count}. "
        "Use more or larger boards, or train on fewer."
    )


def _walls(task: BoardTask, board: int) -> str:
    """Return a text that boards share if a rotation or a reflection gives them the same walls."""
    walls = np.array([list(row) for row in task.layout(board).splitlines()]) == WALL
    turned = (np.rot90(each, k) for each in (walls, walls.T) for k in range(4))
    return min(f"{each.shape}{each.tobytes().hex()}" for each in turned)
