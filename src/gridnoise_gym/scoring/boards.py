"""A policy's exact score on each of a task's boards."""

import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, cast

from gymnasium.vector import VectorEnv

from gridnoise_gym.core import checks
from gridnoise_gym.core.progress import progress_bar
from gridnoise_gym.envs.common import EnvCore
from gridnoise_gym.envs.problem import AnyEnv, OnBoards, Problem
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import count_workers
from gridnoise_gym.scoring.agent_policies import agent_policy
from gridnoise_gym.scoring.policies import Policy
from gridnoise_gym.scoring.scores import score

if TYPE_CHECKING:
    from pandas import DataFrame

# Episode `i` starts from the first seed plus `i`, so neighbouring seeds must begin far apart.
_SEED_STRIDE = 0x9E3779B97F4A7C15


def score_on_boards(
    agent: Any,
    env: AnyEnv,
    boards: Sequence[int],
    *,
    masked: bool | None = None,
    discount: float = 1.0,
    exact: bool = True,
    episodes: int = 1000,
    seed: int = 0,
    workers: int | None = None,
) -> "DataFrame":
    """Score an agent on each of some boards, and return a data frame with a row for each.

    The columns are `return`, `optimal`, `random`, `regret`, `score`, `exact`, `masked`,
    `win_probability` and `std_error`, which is that of the return. The score is
    `(return - random) / (optimal - random)`. On a board where no policy beats random play it is
    NaN, with a warning.

    Args:
        agent: Anything with `predict` or `action_probabilities`.
        env: A single or a vector env with generated boards, for its observations, its noise, its
            size of board and its `max_states`.
        boards: Their numbers. They need not be among the env's own.
        masked: Whether the optimal and the random policy keep to legal actions. By default they do
            unless the agent takes blocked moves, so that it cannot beat the optimum.
        discount: The weight of each later step's reward, in all returns.
        exact: With False, every agent is sampled, and boards may be of any size. On those that
            the solver cannot take, `optimal`, `random`, `regret` and `score` are NaN.
        episodes: An agent that is sampled plays this many on each board, and its rows have `exact`
            false. That is so for one that has a memory or acts by chance.
        seed: The seed of those episodes.
        workers: The threads that solve boards; by default one for each core. The agent is asked
            only on the calling thread.
    """
    policy, problem = policy_and_problem(agent, env, "score_on_boards")
    options = checked_options(masked, discount, exact, episodes, seed, workers)
    return score_table(policy, problem.on_boards(boards), options)


def policy_and_problem(agent: Any, env: AnyEnv, user: str) -> tuple[Policy, Problem]:
    """Return an agent's policy and an env's problem, or raise if the two may not be scored."""
    problem = Problem.of_any(env, user)
    cast(EnvCore, env.unwrapped).check_free(user)
    space = env.single_observation_space if isinstance(env, VectorEnv) else env.observation_space
    return agent_policy(agent, space), problem


def checked_options(
    masked: bool | None, discount: float, exact: bool, episodes: int, seed: int, workers: int | None
) -> dict[str, Any]:
    """Check the options of `score_on_boards`, and return them as `score` takes them."""
    return {
        "masked": None if masked is None else checks.flag("masked", masked),
        "discount": checks.number("discount", discount, 0, 1),
        "exact": checks.flag("exact", exact),
        "episodes": checks.integer("episodes", episodes, 1, 10**7),
        "seed": checks.integer("seed", seed, 0) * _SEED_STRIDE % 2**62,
        "workers": count_workers(workers),
    }


def score_table(
    policy: Policy,
    problems: Sequence[Problem],
    options: dict[str, Any],
    numbers: Sequence[int] | Array | None = None,
) -> "DataFrame":
    """Score a policy with the `options` of `score`, and return the table of `score_on_boards`.

    `numbers` name the boards, in place of the problems' own. A problem that has no numbered boards
    counts as board 0.
    """
    import pandas as pd

    with progress_bar("Scoring boards", len(problems)) as advance:
        found = score(policy, problems, with_wins=True, advance=advance, **options)
    columns = {
        "return": found.returns,
        "optimal": found.optimal,
        "random": found.random,
        "regret": found.regrets,
        "score": found.scores,
        "exact": found.is_exact,
        "masked": found.masked,
        "win_probability": found.win_probabilities,
        "std_error": found.std_errors,
    }
    if numbers is None:
        numbers = problems.numbers if isinstance(problems, OnBoards) else [0]
    table = pd.DataFrame(columns, pd.Index(numbers, name="board"))
    if trivial := table.index[table["score"].isna() & table["optimal"].notna()].tolist():
        warnings.warn(
            f"No policy beats random play on the boards {checks.shown(trivial)}, so their score is "
            "NaN. Their returns and regrets hold.",
            stacklevel=3,
        )
    return table
