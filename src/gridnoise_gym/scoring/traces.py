"""Recording the states through which episodes go, as the solver numbers them."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.scoring.episodes import Actor, BatchStep, Evaluator, Turn
from gridnoise_gym.tasks.boards import BoardTask
from gridnoise_gym.tasks.outcomes import indices_of


class Trace(NamedTuple):
    """The steps of a batch of episodes, in the order of time. Each array has an entry for each.

    Attributes:
        episodes: The number of the step's episode.
        ages: How many steps that episode had taken before.
        states: The index of the state before the step.
        actions: The action that the agent chose.
        rewards: What the step paid.
        next_states: The index of the state after it.
        jumped: Whether it was a jump.
        slipped: Whether a random action replaced the chosen one.
        won: Whether it won the episode.
    """

    episodes: Array
    ages: Array
    states: Array
    actions: Array
    rewards: Array
    next_states: Array
    jumped: Array
    slipped: Array
    won: Array

    def of_episode(self, number: int) -> "Trace":
        """Return the steps of one episode."""
        return Trace(*(column[self.episodes == number] for column in self))


class Tracer(Evaluator):
    """An `Evaluator` that records the episodes of a problem whose states can be numbered."""

    def __init__(self, problem: Problem, episodes: int, observe: Sequence[str] = ()) -> None:
        super().__init__(problem, [{}], episodes, list(observe))
        self._problem = problem
        self._steps: list[Trace] = []

    @property
    def trace(self) -> Trace:
        """The steps that have been played."""
        return Trace(*map(np.concatenate, zip(*self._steps, strict=True)))

    def steps(
        self,
        actor: Actor,
        seed: int | Sequence[int] | None,
        stop: Array | None = None,
        options: dict[str, Any] | None = None,
    ) -> Iterator[BatchStep]:
        before = np.empty(0, np.int64)

        def act(turn: Turn) -> Array:
            nonlocal before
            before = self._indices(turn.playing)
            return actor(turn)

        for age, step in enumerate(super().steps(act, seed, stop, options)):
            playing, after = step.playing, self._indices(step.playing)
            flags = step.info["jumped"][playing], step.info["slipped"][playing], step.won
            ages = np.full(len(playing), age)
            self._steps.append(
                Trace(playing, ages, before, step.actions, step.rewards, after, *flags)
            )
            yield step

    def _indices(self, envs: Array) -> Array:
        task, states = self.native.task, self.native.state_records[envs]
        if isinstance(task, BoardTask):
            return indices_of(self._problem.game, task.fixed_states(states))
        return indices_of(task, states)
