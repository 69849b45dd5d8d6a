"""Playing many episodes at once, without learning."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.envs.oracle import VectorOracle
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.selectors import ContextSet
from gridnoise_gym.envs.wrappers import VectorSelectContext
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import check_stop
from gridnoise_gym.noise import FIELDS, ContextLike, Observed, observed_fields
from gridnoise_gym.scoring.asking import Observations
from gridnoise_gym.tasks import Task


class Turn(NamedTuple):
    """What an actor sees before one step of a batch of episodes.

    Attributes:
        task: The task that they play.
        obs: The observations of all envs.
        masks: Their action masks `[env, action]`, or None if the action is continuous.
        playing: The numbers of the envs whose episodes count. The others have played theirs.
        starts: `[env]`, true where an episode has just begun.
    """

    task: Task
    obs: Observations
    masks: Array | None
    playing: Array
    starts: Array


# Returns a valid action for each of `turn.playing`. An actor serves one batch of episodes.
Actor = Callable[[Turn], Array]


def seed_of_test(seed: int, round_: int) -> int:
    """Return the seed of the first test episode in one round, for the agent with this `seed`."""
    return (seed + (round_ + 1) * 2**46) % 2**63


class BatchStep(NamedTuple):
    """The actions, rewards and wins of one step, in the envs whose numbers are in `playing`.

    `truncated` and `info` are those of all envs, and hold only until the next step.
    """

    playing: Array
    actions: Array
    rewards: Array
    won: Array
    truncated: Array
    info: dict[str, Any]


class Evaluator:
    """Plays some episodes in each of some contexts, side by side in one vector env.

    Args:
        problem: What they play.
        contexts: Changes to its noise.
        episodes: The episodes in each context. Episode `i` has the same seed in all of them.
        observe: What observations hold of the context, as for `SelectContext`.
        noise_masks: To play all of that once for each of several agents, a number for each, which
            is XORed into its `noise_seed`.
        render_mode: That of the vector env.
        graded: Whether `info` has the keys of `VectorOracle`. Actions must then be legal.
    """

    def __init__(
        self,
        problem: Problem,
        contexts: Sequence[ContextLike],
        episodes: int,
        observe: Observed = False,
        noise_masks: Array | None = None,
        render_mode: str | None = None,
        graded: bool = False,
    ) -> None:
        changes = ContextSet(contexts).contexts
        masks = np.zeros(1, np.int64) if noise_masks is None else noise_masks
        self._shape = len(masks), len(changes), episodes
        self.n_steps = 0  # of the last `play`
        self.native = problem.vector(math.prod(self._shape), render_mode=render_mode)
        noises = [problem.noise.replace(**each) for each in changes]
        columns = {
            name: np.tile(np.repeat([getattr(each, name) for each in noises], episodes), len(masks))
            for name in FIELDS
        }
        columns["noise_seed"] ^= np.repeat(masks, len(changes) * episodes)
        self.native.set_context(columns)
        self.envs: Any = self.native
        if observed_fields("observe_context", observe):
            self.envs = VectorSelectContext(self.native, ContextSet(), observe)
        self._is_graded = graded
        if graded:
            self.envs = VectorOracle(self.envs)

    def steps(
        self,
        actor: Actor,
        seed: int | Sequence[int] | None,
        stop: Array | None = None,
        options: dict[str, Any] | None = None,
    ) -> Iterator[BatchStep]:
        """Play one episode in each env to its end, and yield the result of every step.

        Episode `i` starts from `seed + i`. With several agents there is a `seed` for each. With
        None, the envs go on with their random streams. `options` are those of the reset.
        """
        task, (_, n_contexts, episodes), seeds = self.native.task, self._shape, None
        if seed is not None:
            firsts = seed if isinstance(seed, Sequence) else [seed]
            seeds = [first + i for first in firsts for i in [*range(episodes)] * n_contexts]
        obs, info = self.envs.reset(seed=seeds, options=options)
        playing, starts = np.arange(self.envs.num_envs), np.ones(self.envs.num_envs, bool)
        actions = np.zeros(len(playing), np.int64 if task.n_actions else np.float64)
        ended = ~starts
        while len(playing):
            if stop is not None:
                check_stop(stop)
            if self._is_graded:  # The oracle refuses a blocked move even where no episode counts.
                actions = info["action_mask"].argmax(axis=1)
            actions[playing] = actor(Turn(task, obs, info.get("action_mask"), playing, starts))
            obs, rewards, terminated, truncated, info = self.envs.step(actions)
            won = info["is_success"][playing]
            yield BatchStep(playing, actions[playing], rewards[playing], won, truncated, info)
            starts, ended = ended, terminated | truncated
            playing = playing[~ended[playing]]

    def play(
        self, actor: Actor, seed: int | Sequence[int] | None, stop: Array | None = None
    ) -> Array:
        """Let the policy `actor` play all episodes, and return the returns `[context, episode]`.

        With several agents, the rows of each follow those of the one before.
        """
        returns, self.n_steps = np.zeros(self.envs.num_envs), 0
        for step in self.steps(actor, seed, stop):
            returns[step.playing] += step.rewards
            self.n_steps += len(step.playing)
        return returns.reshape(-1, self._shape[2])
