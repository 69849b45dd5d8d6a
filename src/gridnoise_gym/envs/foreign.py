"""Adding noise to a user's own MDP, which is given as a toy-text env or as arrays."""

import copy
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from gridnoise_gym import registry
from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp import transitions as reading
from gridnoise_gym.mdp.array_task import ArrayTask
from gridnoise_gym.mdp.arrays import read_arrays
from gridnoise_gym.mdp.unwrap import peel
from gridnoise_gym.tasks.outcomes import playable

_STEPS_COMPARED = 2000


def add_noise(
    env: gym.Env[Any, Any],
    *,
    start: Any = None,
    jump_rewards: Any = None,
    goals: Any = None,
    **arguments: Any,
) -> gym.Env[Any, Any]:
    """Make a noisy version of an env with a toy-text table `P`, such as FrozenLake or Taxi.

    The targets are the states that the clean game can reach, terminal ones too.
    `gym.make_vec(result.spec, n)` gives the vector form.

    Args:
        env: The env. Its time limit carries over, and so does its `action_mask` method.
        start: A state, or a probability for each; by default the env's `initial_state_distrib`.
        jump_rewards: What a jump pays: one number, or one for each state. By default that is
            the reward of the clean steps into that state. If those differ, jumps are refused.
        goals: The terminal states that count as a win; by default those that pay most to enter,
            if they pay. If the rewards do not show the wins, they must be given.
        **arguments: As for `gym.make` with any of our ids, but `obs_type` is `"index"` by default.
    """
    inner, time_limit = peel(env, "add_noise", until="P")
    both = getattr(inner, "observation_space", None), getattr(inner, "action_space", None)
    sizes = [int(s.n) for s in both if isinstance(s, gym.spaces.Discrete) and s.start == 0]
    if not hasattr(inner, "P") or len(sizes) != 2:
        raise checks.GridnoiseError(
            "add_noise needs an env with a table P[state][action], and Discrete states and actions "
            f"from 0; not {checks.shown(inner)}. from_arrays takes arrays."
        )
    if getattr(inner, "fickle_passenger", False):
        raise checks.GridnoiseError("Taxi's fickle_passenger is not in its table P. Turn it off.")
    start = getattr(inner, "initial_state_distrib", None) if start is None else start
    if start is None:
        raise checks.GridnoiseError("The env has no initial_state_distrib. Give start=.")
    mask_of = getattr(inner, "action_mask", None)
    masks = [mask_of(state) for state in range(sizes[0])] if callable(mask_of) else None
    legal = reading.legal_actions(masks, *sizes)
    outcomes = reading.from_toy_text(inner.P, sizes[0], sizes[1], legal)
    if departure := _overridden(inner) or _departure_from(outcomes, legal, inner, time_limit):
        raise checks.GridnoiseError(
            f"add_noise reads the table P and never calls the env, but {departure}, so the result "
            "would be another game. Write that into P, and pass an env that only plays its table; "
            "or give the arrays to from_arrays."
        )
    if jump_rewards is None and type(inner).__name__ == "CliffWalkingEnv":
        jump_rewards = -1  # The -100 is for the cliff, and not for the start that a fall leads to.
    task = ArrayTask(outcomes, start, legal, jump_rewards, goals)
    name = inner.spec.name if inner.spec else "Table"
    return _make(name, task, {"max_episode_steps": time_limit} | arguments)


def _overridden(env: object) -> str | None:
    """Describe how an env's subclass overrides `step` or `reset`, or return None if it does not.

    Such a subclass may play differently from its table.
    """
    classes = [cls for cls in type(env).__mro__ if cls not in gym.Wrapper.__mro__]
    for method in ("step", "reset"):
        if len(owners := [cls for cls in classes if method in vars(cls)]) > 1:
            return f"{owners[0].__name__} overrides {method}"
    return None


def _departure_from(
    outcomes: reading.Transitions, legal: Array, env: Any, time_limit: int | None
) -> str | None:
    """Play a copy of the env at random, and describe the first step that its table does not allow.

    Return None if all steps agree with the table.
    """
    generator, age = np.random.default_rng(0), 0
    try:
        twin = copy.deepcopy(env)
        twin.unwrapped.render_mode = None
        state, _ = twin.reset(seed=0)
        for _ in range(_STEPS_COMPARED):
            action = int(generator.choice(np.flatnonzero(playable(legal[state]))))
            row = state * outcomes.n_actions + action
            known = reading.subset(outcomes, np.arange(*outcomes.rows.searchsorted([row, row + 1])))
            after, reward, terminated, truncated, _ = twin.step(action)
            fits = np.isclose(known.rewards, reward) & (known.terminated == terminated)
            if not (fits & (terminated | (known.successors == after))).any():
                return f"its step from {outcomes.name(row)} led to {after} and paid {reward}"
            state, age = after, age + 1
            if truncated and not terminated and age < (time_limit or np.inf):
                return f"it truncates an episode by itself, after {age} steps"
            if terminated or truncated:
                state, age = twin.reset()[0], 0
    except Exception:  # an env need not be playable: its table is all that counts
        return None
    return None


def from_arrays(
    transitions: Any,
    rewards: Any,
    *,
    start: Any = 0,
    terminal: Any = (),
    action_masks: Any = None,
    jump_rewards: Any = None,
    goals: Any = None,
    order: str | None = None,
    s_indices: Any = None,
    a_indices: Any = None,
    **arguments: Any,
) -> gym.Env[Any, Any]:
    """Make a noisy env from an MDP's arrays of transitions and rewards. Arguments that are not
    listed here mean what they do in `add_noise`.

    Args:
        transitions: `[state, action, next state]`, a SciPy sparse matrix with the rows
            `state * n_actions + action`, or a list with a sparse matrix for each action.
        rewards: `[state]`, `[state, action]`, or like `transitions`. Minus infinity marks an
            illegal action.
        start: A state, or a probability for each.
        terminal: The terminal states: a list, or a boolean for each. Their rows are unused.
        action_masks: `[state, action]`; all actions are legal by default. An illegal one needs
            no row.
        order: `"state_first"`, or `"action_first"` for `[action, state, next state]`. By default
            the shape decides, and where it cannot, the order must be given.
        s_indices: With `a_indices`, the state and the action of each row and each reward, where
            only the legal pairs are given, as in QuantEcon.
    """
    outcomes, legal, by_action = read_arrays(
        transitions, rewards, terminal, action_masks, order, (s_indices, a_indices)
    )
    first = reading.start_probabilities(start, outcomes.n_states)
    if first[reading.state_set("terminal", terminal, outcomes.n_states)].any():
        raise checks.GridnoiseError("An episode cannot start in a terminal state. Check start=.")
    return _make(
        "Table", ArrayTask(outcomes, start, legal, jump_rewards, goals, by_action), arguments
    )


def _make(name: str, task: ArrayTask, arguments: dict[str, Any]) -> gym.Env[Any, Any]:
    time_limit = arguments.pop("max_episode_steps", None)
    if time_limit not in (None, -1):
        time_limit = checks.integer("max_episode_steps", time_limit, 1)
    fields = registry.spec_fields(
        None if time_limit == -1 else time_limit, {"task": task, "obs_type": "index"} | arguments
    )
    with registry.plain_errors():
        return gym.make(EnvSpec(f"{name}Noisy-v0", **fields))
