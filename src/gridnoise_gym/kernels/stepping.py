"""The loops behind the Env and the VectorEnv."""

from typing import Any, NamedTuple

import numpy as np
from numba import types
from numba.extending import overload

from gridnoise_gym.kernels import interface as task, sampler
from gridnoise_gym.kernels.jit import INLINE_OPTIONS, Array, inline, kernel, short_kernel
from gridnoise_gym.kernels.memory import unpin
from gridnoise_gym.kernels.sampler import ActionRange, Envs, Queues


class Observations(NamedTuple):
    """The arrays that receive each env's observation and action mask.

    The dtype and the number of axes of `obs` pick the kind of observation.
    """

    obs: Array
    masks: Array
    actions: Any  # `unrolled(n_actions)`


class StepResults(NamedTuple):
    """The arrays that receive each env's reward and flags from one step."""

    rewards: Array
    terminated: Array
    truncated: Array
    jumped: Array
    slipped: Array
    won: Array


BLOCK = 256  # envs stepped together: few enough to stay in the first-level cache


class Progress(NamedTuple):
    """The age of each episode in a batch, whether it has ended, and the time limit."""

    ages: Array
    ended: Array
    time_limit: int


class Share(NamedTuple):
    """The envs of a batch that one thread steps, and its scratch space."""

    begin: int
    end: int
    may_slip: bool
    restarting: Array
    queues: Queues


def new_share(envs: slice, may_slip: bool) -> Share:
    """Describe the slice of a batch that one thread steps, and allocate its scratch space."""
    return Share(
        envs.start, envs.stop, may_slip, np.zeros(BLOCK, np.uint32), sampler.new_queues(BLOCK)
    )


def new_progress(size: int, time_limit: int | None) -> Progress:
    """Create the record of ages and end flags for `size` episodes that have just begun."""
    return Progress(
        ages=np.zeros(size, np.int64),
        ended=np.zeros(size, bool),
        time_limit=time_limit or 2**63 - 1,
    )


def _observe(rules: Any, state: Array, obs: Array, i: int) -> None:
    raise NotImplementedError("Only compiled code can call this.")


@overload(_observe, jit_options=INLINE_OPTIONS, strict=False)  # type: ignore[untyped-decorator]
def _observer_for(rules: Any, state: Any, obs: Any, i: Any) -> Any:
    def vector(rules: Any, state: Array, obs: Array, i: int) -> None:
        task.observe_vector(rules, state, obs[i])

    def grid(rules: Any, state: Array, obs: Array, i: int) -> None:
        task.observe_grid(rules, state, obs[i])

    def centred(rules: Any, state: Array, obs: Array, i: int) -> None:
        task.observe_centred(rules, state, obs[i])

    def index(rules: Any, state: Array, obs: Array, i: int) -> None:
        obs[i] = task.encode(rules, state)

    def drawn_in_python(rules: Any, state: Array, obs: Array, i: int) -> None:
        pass

    observers = {types.float32: vector, types.uint8: grid, types.int64: index}
    return centred if obs.ndim == 4 else observers.get(obs.dtype, drawn_in_python)


@inline
def _look(rules: Any, state: Array, view: Observations, i: int) -> None:
    n_actions = len(view.actions)
    if n_actions < 64:
        # The bits are collected first, because after each write the compiler would load the state
        # again.
        bits = 0
        for action in range(n_actions):
            bits |= task.is_open(rules, state, action) << action
        for action in range(n_actions):
            view.masks[i, action] = bits >> action & 1
    else:
        for action in range(n_actions):
            view.masks[i, action] = task.is_open(rules, state, action)
    _observe(rules, state, view.obs, i)


@short_kernel
def reset_episodes(rules: Any, envs: Envs, view: Observations, which: Array) -> None:
    """Restart the envs that `which` marks, and write the observations and masks of all envs."""
    for i in range(len(which)):
        if which[i]:
            sampler.start_episode(rules, envs.states[i], envs.streams[i])
        _look(rules, envs.states[i], view, i)


@short_kernel
def reset_episode(kind: Any, address: int) -> None:
    """Restart a single env, and write its observation and action mask.

    `kind` and `address` locate a stored tuple of its rules, `Envs`, `Observations` and
    `ActionRange`.
    """
    rules, envs, view, _ = unpin(kind, address)
    sampler.start_episode(rules, envs.states[0], envs.streams[0])
    _look(rules, envs.states[0], view, 0)


@short_kernel
def observe_episode(kind: Any, address: int) -> None:
    """Write the observation and action mask of a single env's present state.

    `kind` and `address` locate a stored tuple of its rules, `Envs`, `Observations` and
    `ActionRange`.
    """
    rules, envs, view, _ = unpin(kind, address)
    _look(rules, envs.states[0], view, 0)


@short_kernel
def step_episode(kind: Any, address: int, action: Any) -> tuple[float, bool, bool, bool, bool]:
    """Take one noisy step in a single env, and write its observation and action mask.

    Return the reward, and whether the env has ended, jumped, slipped and won. `kind` and `address`
    locate a stored tuple of its rules, `Envs`, `Observations` and `ActionRange`.
    """
    rules, envs, view, choices = unpin(kind, address)
    state, context, stream = envs.states[0], envs.contexts[0], envs.streams[0]
    reward, jumped, slipped = 0.0, False, False
    if task.status(rules, state) == task.PLAYING:
        reward, jumped, slipped = sampler.noisy_step(rules, state, action, context, stream, choices)
    _look(rules, state, view, 0)
    status = task.status(rules, state)
    return reward, status != task.PLAYING, jumped, slipped, status == task.WON


@short_kernel
def copy_actions(given: Array, ready: Array, n_actions: int) -> bool:
    """Copy whole-number actions into `ready`, and return whether all are in `range(n_actions)`."""
    largest = np.uint64(0)
    for i in range(len(ready)):
        ready[i] = action = given[i]
        largest = max(largest, np.uint64(action))  # read as unsigned, a negative one is too large
    return bool(largest < np.uint64(n_actions))


@kernel
def step_episodes(kind: Any, address: int, view: Observations, results: StepResults) -> None:
    """Step one thread's slice of a vector env, and restart the envs that ended in the last step.

    `kind` and `address` locate a stored tuple of the rules, the envs, their actions, the action
    range, their progress and the slice.
    """
    rules, envs, actions, choices, progress, share = unpin(kind, address)
    for block in range(share.begin, share.end, BLOCK):
        # Unsigned indices spare the test for negative ones, a third of all instructions here.
        first, last = np.uint64(block), np.uint64(min(block + BLOCK, share.end))
        _step_block(rules, envs, actions, choices, progress, share, results, first, last)
        for i in range(first, last):
            status = task.status(rules, envs.states[i])
            _look(rules, envs.states[i], view, i)
            results.terminated[i], results.won[i] = status != task.PLAYING, status == task.WON
        for i in range(first, last):
            results.truncated[i] = progress.ages[i] >= progress.time_limit
            progress.ended[i] = results.terminated[i] | results.truncated[i]


@short_kernel
def restart_ended(
    kind: Any, address: int, view: Observations, results: StepResults, flags: Array, masks: Array
) -> None:
    """Restart the envs that have just ended, for same-step autoreset.

    Their final flags and action masks are first copied into `flags` and `masks`, which start as
    zeros.
    """
    rules, envs, _, _, progress, _ = unpin(kind, address)
    for i in range(len(progress.ended)):
        if progress.ended[i]:
            flags[0, i], flags[1, i], flags[2, i] = (
                results.jumped[i],
                results.slipped[i],
                results.won[i],
            )
            results.jumped[i] = results.slipped[i] = results.won[i] = False
            for action in range(len(view.actions)):
                masks[i, action] = view.masks[i, action]
            sampler.start_episode(rules, envs.states[i], envs.streams[i])
            _look(rules, envs.states[i], view, i)
            progress.ages[i], progress.ended[i] = 0, False


@inline
def _step_block(
    rules: Any,
    envs: Envs,
    actions: Array,
    choices: ActionRange,
    progress: Progress,
    share: Share,
    results: StepResults,
    first: Any,
    last: Any,
) -> None:
    """Step the envs from `first` up to `last` that are still playing, and restart the others."""
    ended, waiting = share.restarting, share.queues.waiting
    n_ended = n_waiting = np.uint64(0)
    for i in range(first, last):
        progress.ages[i] += 1
        results.jumped[i] = results.slipped[i] = False
    for i in range(first, last):
        has_ended = progress.ended[i]
        ended[n_ended] = waiting[n_waiting] = i
        n_ended += np.uint64(has_ended)
        n_waiting += np.uint64(not has_ended)
    outcomes = results.rewards, results.jumped, results.slipped
    sampler.noisy_steps(
        rules, envs, actions, choices, share.queues, n_waiting, outcomes, share.may_slip
    )
    for k in range(n_ended):
        i = ended[k]
        sampler.start_episode(rules, envs.states[i], envs.streams[i])
        results.rewards[i], progress.ages[i] = 0.0, 0


@short_kernel
def count_targets(rules: Any, envs: Envs, out: Array) -> None:
    """Fill `out` with the number of jump targets that each env has."""
    for i in range(len(out)):
        out[i] = task.count_targets(rules, envs.states[i], envs.contexts[i].support)
