"""The public functions. They import JAX when called, so that the manual builds without it."""

from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from gridnoise_gym import registry
from gridnoise_gym.core import checks, extras
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.kernels.threads import count_workers
from gridnoise_gym.mdp.model import MEMORY_BUDGET
from gridnoise_gym.mdp.transfer import Standing
from gridnoise_gym.noise import ContextLike, as_changes
from gridnoise_gym.scoring.agent_policies import CHECKS
from gridnoise_gym.scoring.boards import score_table
from gridnoise_gym.scoring.policies import States
from gridnoise_gym.tasks.boards import BoardTask

if TYPE_CHECKING:
    from jax import Array
    from pandas import DataFrame

    from gridnoise_gym.jax.base import JaxEnv, Params
    from gridnoise_gym.jax.jaxued import UnderspecifiedMazes
    from gridnoise_gym.jax.mazes.env import MazeJaxEnv, MazeParams
    from gridnoise_gym.jax.mazes.levels import Level

_USER = "gridnoise_gym.jax.make"
_LARGEST_BUDGET = 2**34  # within this, an int32 can number the clean outcomes
_ILLEGAL_ACTION = (
    "The policy takes an illegal action, so the best legal policy does not bound its return. "
    "Apply the masks, or pass masked=False."
)


def make(
    id: str | gym.Env[Any, Any],
    *,
    oracle: bool | Mapping[str, float] = False,
    board: int | None = None,
    memory_budget: int = MEMORY_BUDGET,
    **arguments: Any,
) -> tuple["JaxEnv", "Params"]:
    """Return a gymnax env and its params, as `gymnax.make` does. Needs the extra `jax`.

    Args:
        id: The id of a maze game, or of a task whose states can be enumerated; or an env from
            `gym.make`, `add_noise` or `from_arrays`, in its current context.
        oracle: Whether `info` has `optimal_q`, `optimal_value` and `gap`. A dict turns them on
            too, and may set their `discount` and `masked`.
        board: For a maze game, the number of one board to enumerate in place of a pool. Every
            kind of noise then works.
        memory_budget: The most bytes for the arrays of the env and its params, up to `2**34`.
        **arguments: With an id, those of `gym.make`. `obs_type` may be any but `"rgb"`. A maze
            game needs `boards` or `layouts`, which become the pool that its params hold.
    """
    budget = checks.integer("memory_budget", memory_budget, 1, _LARGEST_BUDGET)
    _require_jax()
    import jax

    from gridnoise_gym.jax.env import NoisyJaxEnv
    from gridnoise_gym.jax.mazes.env import MazeJaxEnv
    from gridnoise_gym.jax.oracle import options_of

    options = options_of(oracle)
    if isinstance(id, str):
        if arguments.get("max_episode_steps") not in (None, -1):
            checks.integer("max_episode_steps", arguments["max_episode_steps"], 1)
        with registry.plain_errors():
            id = gym.make(registry.checked_id(id), **arguments)
    elif arguments:
        raise checks.GridnoiseError(
            f"{next(iter(arguments))} goes only with an id. Give it where the env is made."
        )
    problem = Problem.of(id, _USER)
    if problem.obs_type == "rgb":
        raise checks.GridnoiseError(f"{_USER} offers every obs_type but 'rgb'.")
    id.unwrapped.check_free(_USER)  # type: ignore[attr-defined]
    if board is not None:
        problem = problem.on_board(board)
    kind = MazeJaxEnv if isinstance(problem.game, BoardTask) else NoisyJaxEnv
    with jax.core.eval_context():  # The env may outlive a trace that it is made in.
        env: JaxEnv = kind(id, problem, options, budget)
    return env, env.default_params


def stack_params(env: "JaxEnv", contexts: Sequence[ContextLike]) -> "Params":
    """Return the params of many contexts, stacked along a first axis for `jax.vmap`.

    Args:
        env: An env from `make`. Its `memory_budget` bounds the whole stack.
        contexts: Each is a `Noise`, or a dict of changes to the env's context.
    """
    _check_env(env, "stack_params")
    if not isinstance(contexts, list | tuple) or not contexts:
        raise checks.GridnoiseError(
            f"contexts must be a list of at least one, not {checks.shown(contexts)}."
        )
    return env.stacked_params([env.problem.noise.replace(**as_changes(each)) for each in contexts])


def evaluate(
    policy: Callable[["Array", "Array"], "Array"],
    env: "JaxEnv",
    params: "Params",
    *,
    discount: float = 1.0,
    masked: bool = True,
    workers: int | None = None,
) -> "Standing | DataFrame":
    """Score a JAX policy exactly.

    For a maze game, return a data frame with a row for each board of the pool, as
    `score_on_boards` does. Otherwise return the policy's `value`, `optimal`, `random`, `regret` and
    `share`.

    Args:
        policy: A function of a batch of observations and their action masks. It returns an action
            for each, or probabilities by `[observation, action]`.
        env: An env from `make`.
        params: The params of one context. They give the time limit and any pool too.
        discount: From 0 to 1.
        masked: Whether the optimal and the random policy keep to legal actions. If so, `policy`
            must too.
        workers: The threads that solve a pool's boards; by default one for each core.
    """
    _check_env(env, "evaluate")
    import jax

    from gridnoise_gym.jax.mazes.env import MazeJaxEnv
    from gridnoise_gym.jax.oracle import Options
    from gridnoise_gym.jax.policy import FunctionPolicy

    env.check_params(params)
    asked, options = FunctionPolicy(policy), Options.checked(discount, masked)._asdict()
    n_threads = count_workers(workers)
    if isinstance(env, MazeJaxEnv):
        levels = jax.device_get(params.levels)
        problems = env.problems_on(levels, params.context, params.time_limit, "evaluate")
        # With None, the scorer notices a blocked move, and says so in the column `masked`.
        options |= {"masked": None if masked else False, "workers": n_threads}
        scores = score_table(asked, problems, options, levels.board.tolist())
        if masked and not scores["masked"].all():
            raise checks.GridnoiseError(_ILLEGAL_ACTION)
        return scores

    mdp, options["horizon"] = env.mdp.with_context(params.context), params.time_limit
    states = States(env.problem, np.arange(mdp.n_states))
    table = asked.table(states)
    value = mdp.evaluate(table, **options).value
    asked.check_table(states, table, range(CHECKS))
    taken = table > 0 if table.ndim == 2 else table[:, None] == np.arange(mdp.n_actions)
    if masked and (taken & ~np.asarray(env.arrays.legal))[~mdp.terminal].any():
        raise checks.GridnoiseError(_ILLEGAL_ACTION)
    return Standing(value, mdp, **options)


def optimal_returns(
    env: "MazeJaxEnv",
    params: "MazeParams",
    levels: "Level",
    *,
    discount: float = 1.0,
    masked: bool = True,
    workers: int | None = None,
) -> "Array":
    """Return the exact optimal return of each level, or NaN for one that is no valid board.

    It works under `jit` and `vmap`, through a callback to the solver on the host.

    Args:
        env: A maze game from `make`.
        params: The params of one context, for its noise and time limit.
        levels: One level, or a batch with any axes in front. They need not be in the pool.
        discount: From 0 to 1.
        masked: Whether the optimal policy keeps to legal actions. An agent that ignores the masks
            can beat that optimum, so its regret needs False.
        workers: The threads that solve boards; by default one for each core.
    """
    _check_env(env, "optimal_returns", needs_levels=True)
    from gridnoise_gym.jax.mazes import optima
    from gridnoise_gym.jax.oracle import Options

    env.check_params(params)
    options = Options.checked(discount, masked)
    return optima.optimal_returns(env, params, levels, options, count_workers(workers))


def for_jaxued(env: "MazeJaxEnv") -> "UnderspecifiedMazes":
    """Return a maze game from `make` with the interface of JaxUED's `UnderspecifiedEnv`.

    Its `step` returns five values, and never resets. `sample_level(rng)` draws from the pool.
    """
    _check_env(env, "for_jaxued", needs_levels=True)
    from gridnoise_gym.jax.jaxued import UnderspecifiedMazes

    return UnderspecifiedMazes(env)


def _require_jax() -> None:
    extras.require("jax", "gridnoise_gym.jax", "jax", "flax", "gymnax")


def _check_env(env: object, user: str, needs_levels: bool = False) -> None:
    _require_jax()
    from gridnoise_gym.jax.base import JaxEnv
    from gridnoise_gym.jax.mazes.env import MazeJaxEnv

    if not isinstance(env, JaxEnv):
        raise checks.GridnoiseError(
            f"{user} needs the env as gridnoise_gym.jax.make returns it, with no wrapper; "
            f"not {checks.shown(env)}."
        )
    if needs_levels and not isinstance(env, MazeJaxEnv):
        raise checks.GridnoiseError(
            f"{user} needs a maze game with a pool of boards, such as PacmanNoisy-Mazes-v0. This "
            "env has one board, whose optimal return is env.mdp.solve().value."
        )
