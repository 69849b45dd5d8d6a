"""A policy's exact score on each of a task's boards."""

import contextlib
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from gridnoise_gym import checks
from gridnoise_gym.agents.agent_policies import agent_policy
from gridnoise_gym.agents.evaluation import Actor, Evaluator
from gridnoise_gym.agents.policies import Policy, States
from gridnoise_gym.envs import NoisyVectorEnv
from gridnoise_gym.envs.common import view_unchecked
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import as_they_end, count_workers
from gridnoise_gym.layouts import WALL
from gridnoise_gym.mdp.boards import BoardMDPs
from gridnoise_gym.noise import as_changes
from gridnoise_gym.progress import progress_bar
from gridnoise_gym.tasks.boards import BoardTask
from gridnoise_gym.tasks.outcomes import states_of
from gridnoise_gym.training.scoring import Scorer

COLUMNS = ["return", "optimal", "random", "regret", "score", "exact"]
_USER = "score_on_boards"
_SEARCHED = 100  # boards for each unseen one that is wanted


def score_on_boards(
    agent: Any,
    env: gym.Env[Any, Any],
    boards: Sequence[int],
    *,
    episodes: int = 1000,
    seed: int = 0,
    workers: int | None = None,
) -> Any:
    """A data frame with a row for each board: `return`, `optimal`, `random`, `regret` and `score`.

    The score is `(return - random) / (optimal - random)`. On a board where no policy beats random
    play it is NaN, with a warning.

    Args:
        agent: Anything with `predict`.
        env: A `PacmanNoisy-Mazes-v0`, for its observations, its noise, its size of board and
            its `max_states`.
        boards: Their numbers. They need not be among the env's own.
        episodes: An agent that has a memory or acts by chance plays this many on each board, and
            its rows have `exact` false. Any other agent's return is exact.
        seed: Of those episodes.
        workers: The threads that solve boards; by default one for each core. The agent is asked
            only on the calling thread.
    """
    import pandas as pd

    policy, task = agent_policy(agent), BoardMDPs.of(env, _USER, keep_observations=True).task
    env.get_wrapper_attr("check_free")(_USER)
    numbers = checks.indices("boards", boards, task.n_boards)
    episodes, seed = checks.integer("episodes", episodes, 1, 10**7), checks.integer("seed", seed, 0)
    scorers = board_scorers(env, numbers.tolist(), episodes)
    with progress_bar("Scoring boards", len(numbers)) as advance:
        rows = score_each(policy, scorers, seed, count_workers(workers), advance)
    table = pd.DataFrame(rows, pd.Index(numbers, name="board"), COLUMNS)
    if trivial := table.index[table["score"].isna()].tolist():
        warnings.warn(
            f"No policy beats random play on the boards {checks.shown(trivial)}, so their score is "
            "NaN. Their returns and regrets hold.",
            stacklevel=2,
        )
    return table


def score_each(
    policy: Policy,
    scorers: Iterator[Scorer],
    seed: int,
    workers: int,
    advance: Callable[[float], object],
) -> list[tuple[Any, ...]]:
    """Return a policy's `COLUMNS` with each scorer. Threads sweep while this one asks ahead."""
    stop, rows = np.zeros(1, bool), {}

    def finish(asked: tuple[int, Scorer, Callable[[], tuple[float, bool]]]) -> tuple[Any, ...]:
        _, scorer, evaluate = asked
        scorer.mdp.stop = stop
        optimal, random, (value, is_exact) = scorer.optimal, scorer.random, evaluate()
        return value, optimal, random, optimal - value, scorer.score(value), is_exact

    asked = ((k, scorer, scorer.ask(policy, seed)) for k, scorer in enumerate(scorers))
    with contextlib.closing(as_they_end(finish, asked, workers, lambda: stop.fill(True))) as ended:
        for (k, _, _), row in ended:
            rows[k] = row
            advance(1)
    return [rows[k] for k in range(len(rows))]


def board_scorers(env: Any, boards: Sequence[int], episodes: int) -> Iterator[Scorer]:
    """Yield a scorer for each board, as `env` would show it."""
    mdps = BoardMDPs.of(env, _USER, keep_observations=True)
    task, native = mdps.task, env.unwrapped

    def scorer(board: int) -> Scorer:
        fixed = task.fixed(board)

        def view(indices: Any) -> tuple[Array, Array]:
            states = task.states_on(board, states_of(fixed, np.asarray(indices)))
            return view_unchecked(native, states)

        def play(actor: Actor, seed: int) -> Array:
            return evaluator_on(env, [board], episodes).play(actor, seed + board * episodes)

        states = States(fixed, np.arange(fixed.count_states(_USER)), view)
        return Scorer(mdps.mdp(board), states, play, mdps.known(board))

    return map(scorer, boards)


def evaluator_on(env: Any, boards: Sequence[int], episodes: int) -> Evaluator:
    """Return an evaluator of episodes like those of `env`, which draws from these boards."""
    task, context, limit, _ = BoardMDPs.of(env, _USER, keep_observations=True)
    chosen, arguments = task.choosing(task.checked_choice(boards)), env.unwrapped.view
    arguments |= as_changes(context) | {"max_episode_steps": limit}
    return Evaluator(lambda size: NoisyVectorEnv(size, chosen, **arguments), [{}], episodes)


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
