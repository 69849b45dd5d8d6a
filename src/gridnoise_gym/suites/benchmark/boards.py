"""A policy's exact score on generated boards."""

import warnings
from collections.abc import Iterator, Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from gridnoise_gym import checks
from gridnoise_gym.agents.agent_policies import agent_policy
from gridnoise_gym.agents.evaluation import Actor, Evaluator, envs_of
from gridnoise_gym.agents.policies import States
from gridnoise_gym.envs import NoisyEnv
from gridnoise_gym.envs.common import view_unchecked
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.model import MDP
from gridnoise_gym.mdp.unwrap import unwrap
from gridnoise_gym.noise import as_changes
from gridnoise_gym.tasks.outcomes import states_of
from gridnoise_gym.tasks.pacman.mazes import N_BOARDS, Mazes
from gridnoise_gym.training.scoring import Scorer

MAZES = "PacmanNoisy-Mazes-v0"


def score_on_boards(
    agent: Any,
    env: gym.Env[Any, Any],
    boards: Sequence[int],
    *,
    episodes: int = 1000,
    seed: int = 0,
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
    """
    import pandas as pd

    policy, numbers, rows = agent_policy(agent), checks.indices("boards", boards, N_BOARDS), []
    episodes, seed = checks.integer("episodes", episodes, 1, 10**7), checks.integer("seed", seed, 0)
    for scorer in board_scorers(env, numbers.tolist(), episodes):
        value, is_exact = scorer.value_of(policy, seed)
        bounds = scorer.optimal, scorer.random, scorer.optimal - value
        rows.append((value, *bounds, scorer.score(value), is_exact))
    columns = ["return", "optimal", "random", "regret", "score", "exact"]
    table = pd.DataFrame(rows, pd.Index(numbers, name="board"), columns)
    if trivial := table.index[table["score"].isna()].tolist():
        warnings.warn(
            f"No policy beats random play on the boards {checks.shown(trivial)}, so their score is "
            "NaN. Their returns and regrets hold.",
            stacklevel=2,
        )
    return table


def board_scorers(env: Any, boards: Sequence[int], episodes: int) -> Iterator[Scorer]:
    """One for each board, as `env` would show it."""
    task, context, time_limit = unwrap(env, "score_on_boards")
    if not isinstance(task, Mazes) or time_limit is None:
        raise checks.GridnoiseError(f"Scores on boards need an env of {MAZES}, with a time limit.")
    noise = as_changes(context)
    seen = noise | env.unwrapped.view | {"max_episode_steps": time_limit}

    def scorer(board: int) -> Scorer:
        fixed = task.fixed(board)

        def view(indices: Any) -> tuple[Array, Array]:
            states = task.states_on(board, states_of(fixed, np.asarray(indices)))
            return view_unchecked(env.unwrapped, states)

        def play(actor: Actor, seed: int) -> Array:
            arguments = task.as_arguments() | seen | {"boards": [board]}
            evaluator = Evaluator(envs_of(MAZES, arguments), [{}], episodes)
            return evaluator.play(actor, seed + board * episodes)

        states = States(fixed, np.arange(fixed.count_states("score_on_boards")), view)
        limited = gym.wrappers.TimeLimit(NoisyEnv(fixed, obs_type="index", **noise), time_limit)
        return Scorer(MDP.from_env(limited), states, play)

    return map(scorer, boards)
