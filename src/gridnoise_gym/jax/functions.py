"""The public functions. They import JAX when called, so that the manual builds without it."""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import TYPE_CHECKING, Any

import gymnasium as gym
import numpy as np

from gridnoise_gym import registry
from gridnoise_gym.core import checks, extras
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.model import MEMORY_BUDGET
from gridnoise_gym.mdp.transfer import Standing
from gridnoise_gym.noise import ContextLike, as_changes
from gridnoise_gym.scoring.agent_policies import CHECKS, AskedPolicy, checked_probabilities
from gridnoise_gym.scoring.episodes import Actor, Turn
from gridnoise_gym.scoring.policies import States
from gridnoise_gym.tasks.outcomes import playable

if TYPE_CHECKING:
    from gridnoise_gym.jax.env import EnvParams, NoisyJaxEnv

_USER = "gridnoise_gym.jax.make"
_LARGEST_BUDGET = 2**34  # within this, an int32 can number the clean outcomes


def make(
    id: str | gym.Env[Any, Any], *, memory_budget: int = MEMORY_BUDGET, **arguments: Any
) -> tuple["NoisyJaxEnv", "EnvParams"]:
    """Return a gymnax env and its params, as `gymnax.make` does. Needs the extra `jax`.

    Args:
        id: An id whose states can be enumerated; or an env from `gym.make`, `add_noise` or
            `from_arrays`, in its current context.
        memory_budget: The most bytes for the arrays of the env and its params, up to `2**34`.
        **arguments: With an id, those of `gym.make`. `obs_type` may be any but `"rgb"`.
    """
    budget = checks.integer("memory_budget", memory_budget, 1, _LARGEST_BUDGET)
    module = _env_module()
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
    name = id.spec.id if id.spec else type(problem.task).__name__
    with module.jax.ensure_compile_time_eval():  # The env may outlive a trace that it is made in.
        env = module.NoisyJaxEnv(problem, id.unwrapped.observation_space, name, budget)
    return env, env.default_params


def stack_params(env: "NoisyJaxEnv", contexts: Sequence[ContextLike]) -> "EnvParams":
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
    return env.stacked_params([env.mdp.context.replace(**as_changes(each)) for each in contexts])


def evaluate(
    policy: Callable[[Any, Any], Any],
    env: "NoisyJaxEnv",
    params: "EnvParams",
    *,
    discount: float = 1.0,
    masked: bool = True,
) -> Standing:
    """Score a JAX policy exactly, and return its `value`, `optimal`, `random`, `regret` and
    `share`.

    Args:
        policy: A function of a batch of observations and their action masks. It returns an action
            for each, or probabilities by `[observation, action]`.
        env: An env from `make`.
        params: The params of one context. They give the time limit too.
        discount: From 0 to 1.
        masked: Whether the optimal and the random policy keep to legal actions. If so, `policy`
            must too.
    """
    _check_env(env, "evaluate")
    env.check_params(params)
    if not callable(policy):
        raise checks.GridnoiseError(
            f"policy must be a function of observations and masks, not {checks.shown(policy)}."
        )
    mdp, horizon = env.mdp.with_context(params.context), params.time_limit
    options: dict[str, Any] = {"horizon": horizon, "discount": discount, "masked": masked}

    states = States(env.problem, np.arange(mdp.n_states))
    asked = _FunctionPolicy(policy)
    table = asked.table(states)
    value = mdp.evaluate(table, **options).value
    asked.check_table(states, table, range(CHECKS))
    taken = table > 0 if table.ndim == 2 else table[:, None] == np.arange(mdp.n_actions)
    if masked and (taken & ~np.asarray(env.arrays.legal))[~mdp.terminal].any():
        raise checks.GridnoiseError(
            "The policy takes an illegal action, so the best legal policy does not bound its "
            "return. Apply the masks, or pass masked=False."
        )
    return Standing(value, mdp, **options)


class _FunctionPolicy(AskedPolicy):
    """A policy given as a function of observations and masks, both of which are JAX arrays."""

    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self._function = function

    def actor(self, seed: int) -> Actor:
        raise TypeError("A policy for JAX is only ever scored exactly, through its table.")

    def answers(self, turn: Turn, rows: Array) -> Array:
        seen = turn.obs[rows], playable(np.asarray(turn.masks)[rows])
        observations, masks = _env_module().jax.device_put(seen)
        answer = np.asarray(self._function(observations, masks))
        if answer.shape == masks.shape[:1] and answer.dtype.kind in "iu":
            return answer.astype(np.int64)
        if answer.shape != masks.shape:
            raise checks.GridnoiseError(
                f"policy must return whole-number actions of shape {masks.shape[:1]} or "
                f"probabilities of shape {masks.shape}, not {answer.dtype} of shape {answer.shape}."
            )
        return checked_probabilities("policy", answer, masks.shape)


def _env_module() -> ModuleType:
    extras.require("jax", "gridnoise_gym.jax", "jax", "flax", "gymnax")
    from gridnoise_gym.jax import env

    return env


def _check_env(env: object, user: str) -> None:
    if not isinstance(env, _env_module().NoisyJaxEnv):
        raise checks.GridnoiseError(
            f"{user} needs the env as gridnoise_gym.jax.make returns it, with no wrapper; "
            f"not {checks.shown(env)}."
        )
