"""The design of a train-test experiment, and the work of one of its jobs."""

import functools
import itertools
import time
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gridnoise_gym.envs.selectors import ContextSet
from gridnoise_gym.experiments.base import Arrays
from gridnoise_gym.experiments.env_entries import EnvEntry
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import map_on_threads
from gridnoise_gym.learners.base import Curriculum, Group, Learner, Testing, Trained
from gridnoise_gym.learners.cohort import Rounds
from gridnoise_gym.learners.tabular import TabularLearner
from gridnoise_gym.mdp.transfer import regret_of, transfer_regret
from gridnoise_gym.noise import CLEAN, Level, is_noisy
from gridnoise_gym.scoring.scores import score
from gridnoise_gym.suites.train_test.pictures import Camera, Pictures
from gridnoise_gym.suites.train_test.protocols import PAIR, Protocol

_TIMING_SECONDS = 1.0
_GPU_STREAMS = 8
_RANDOM = TabularLearner("random", {})


class Design(NamedTuple):
    """The training and the tests that every case of a train-test experiment goes through.

    `plan` holds the numbers of rounds and episodes. The other fields are keys of the file.
    """

    seed: int
    plan: Rounds
    protocols: list[Protocol]
    levels: list[Level]
    final_rounds: int
    exact_agents: int
    pictures: Pictures | None

    @property
    def names(self) -> list[str]:
        """The names of the experiment's protocols, or ways to prepare an agent for a test."""
        return [protocol.name for protocol in self.protocols]

    @property
    def learning(self) -> list[Protocol]:
        """The experiment's ways to train an agent, without the baselines that learn nothing."""
        return [protocol for protocol in self.protocols if protocol.trains]

    @property
    def n_trainings(self) -> int:
        """The largest number of separate trainings that one agent goes through."""
        return sum(len(self.levels) if each.depends_on_level else 1 for each in self.learning)


class _Trainings:
    """All trainings of one group of agents, and the pictures that are taken during them.

    A training that does not depend on the level of the test happens once, for all levels.
    """

    def __init__(
        self, design: Design, env: EnvEntry, learner: Learner, group: Group, keep: int
    ) -> None:
        self._design, self._env, self._learner = design, env, learner
        self._group, self._keep = group, keep
        self._pictures = design.pictures if group.agents.start == 0 and design.learning else None
        self._cameras: dict[str, Camera] = {}
        self._playing = [protocol for protocol in design.protocols if not protocol.is_solved]
        self._shared = [protocol for protocol in self._playing if not protocol.depends_on_level]

    def by_level(self) -> Iterator[dict[str, Trained]]:
        """Train and test a group of agents, and yield a dict of their results for each noise level.

        The dict's keys are the names of the protocols, which are the ways to train before a test.
        """
        levels = self._design.levels
        trainings = [(protocol, levels) for protocol in self._shared] + [
            (protocol, [level])
            for level in levels
            for protocol in self._playing
            if self._shared_name(protocol, level) is None
        ]
        # A GPU takes many trainings at once. The CPU takes one when it is needed, to save memory.
        done: Iterator[Trained] = itertools.starmap(self._train, trainings)
        if self._group.gpu:
            done = iter(
                map_on_threads(
                    lambda each: self._train(*each), trainings, _GPU_STREAMS, self._group.stop
                )
            )
        shared = {protocol.name: next(done) for protocol in self._shared}
        for i, level in enumerate(levels):
            trained = {}
            for protocol in self._playing:
                name = self._shared_name(protocol, level)
                whole, test = (next(done), 0) if name is None else (shared[name], i)
                trained[protocol.name] = whole._replace(returns=whole.returns[:, [test]])
            yield trained

    def films(self) -> Arrays:
        """Return the episodes that were recorded for a report's pictures, as result arrays.

        The recordings are joined in the order of the protocols, the experiment's ways of training.
        """
        if not self._pictures:
            return {}
        level = self._pictures.level
        names = [self._shared_name(each, level) or each.name for each in self._design.learning]
        films = [self._cameras[name].arrays() for name in names]
        joined = {key: np.concatenate([film[key] for film in films], axis=1) for key in films[0]}
        return joined | {"film_seeds": films[0]["film_seeds"]}

    def _shared_name(self, protocol: Protocol, level: Level) -> str | None:
        """Return the name of the training that a protocol reuses for a test at this noise level.

        A protocol is a way to train before a test. Return None if it needs a training for this
        level alone. At a level without noise, "learnability" uses the clean training of
        "generalization".
        """
        name = PAIR[0] if protocol.name == PAIR[1] and not is_noisy(level) else protocol.name
        return name if any(shared.name == name for shared in self._shared) else None

    def learner_under(self, protocol: Protocol) -> Learner:
        """Return who plays under a protocol: the case's learner, or the random agent."""
        return self._learner if protocol.trains else _RANDOM

    def _train(self, protocol: Protocol, levels: list[Level]) -> Trained:
        group, pictures, learner = self._group, self._pictures, self.learner_under(protocol)
        problem = self._env.preferring(learner.obs_type)
        testing = Testing(problem, levels, self._design.plan, self._keep)
        if pictures and protocol.trains and pictures.level in levels:
            seed = int(group.seeds[0])
            camera = Camera(problem.of_agent(seed), pictures.level, seed, group.stop)
            look = functools.partial(camera.record, protocol.observe)
            self._cameras[protocol.name] = camera
            testing = testing._replace(stages=pictures.stages, look=look)
        curriculum = protocol.curriculum(self._env, learner.obs_type, levels[0])
        return learner.train_and_test(group, curriculum, testing)


def _explored_by_one(trained: dict[str, Trained]) -> Array | float:
    """Return how differently each agent explored in its clean and its noisy training.

    That is the share, among the state-action pairs that either training tried, that only one tried.
    It is NaN if the learner does not record them.
    """
    first, second = (trained[name].tried if name in trained else None for name in PAIR)
    if first is None or second is None:
        return np.nan
    by_one, by_any = (pairs.sum(axis=(1, 2)) for pairs in (first ^ second, first | second))
    share: Array = by_one / np.maximum(by_any, 1)
    return share


def run_agents(design: Design, env: EnvEntry, learner: Learner, group: Group) -> Arrays:
    """Train and test a group of agents under every protocol and level, and return the results."""
    names, levels, agents, seeds = design.names, design.levels, group.agents, group.seeds
    n_exact = max(0, min(agents.stop, design.exact_agents) - agents.start)
    if not env.problem.is_enumerable:
        n_exact = 0
    shape = len(agents), len(levels), len(names)
    returns, exact = np.full((*shape, design.plan.rounds), np.nan), np.full(shape, np.nan)
    optimal, explored = np.full((2, *shape[:2]), np.nan)
    trainings = _Trainings(design, env, learner, group, n_exact)
    regrets = np.full(shape, np.nan)
    clean = env.problem.with_noise(CLEAN)
    for i, trained in enumerate(trainings.by_level()):
        explored[:, i] = _explored_by_one(trained)
        for name, training in trained.items():
            returns[:, i, names.index(name)] = training.returns[:, 0]
        for agent in range(n_exact):
            problem = env.problem.of_agent(seeds[agent]).with_noise(levels[i])
            mdp = problem.mdp()
            mdp.stop = group.stop
            best = optimal[agent, i] = problem.optimal_return()
            for k, protocol in enumerate(design.protocols):
                if protocol.is_solved:
                    is_best = protocol.name == "optimal"
                    value = best if is_best else transfer_regret(clean.mdp(), mdp).value
                    exact[agent, i, k] = returns[agent, i, k] = value
                    regrets[agent, i, k] = regret_of(best, value)
                elif policies := trained[protocol.name].policies:
                    view = env.preferring(trainings.learner_under(protocol).obs_type)
                    seen = [problem.seen_as(view.obs_type)]
                    found = score(policies[agent], seen, observe=protocol.observe, stop=group.stop)
                    exact[agent, i, k], regrets[agent, i, k] = found.returns[0], found.regrets[0]
    return {
        "returns": returns,
        "exact_return": exact,
        "optimal_return": optimal,
        "regret": regrets,
        "explored_by_one": explored,
        **trainings.films(),
    }


def seconds_per_agent(design: Design, env: EnvEntry, learner: Learner, size: int) -> float:
    """Estimate the seconds that one agent needs in a group of `size`, by timing a few episodes."""
    learner, problem = learner.without_warm_up(), env.preferring(learner.obs_type)
    observe = max(protocol.observe for protocol in design.protocols)
    curriculum = Curriculum(problem, ContextSet(), observe)
    group, test_games = Group(range(size), 0, np.zeros(1, bool)), min(design.plan.test_games, 100)

    def seconds(episodes: int, tests: list[Level]) -> float:
        start = time.perf_counter()
        testing = Testing(problem, tests, Rounds(1, episodes, test_games))
        learner.train_and_test(group, curriculum, testing)
        return time.perf_counter() - start

    seconds(1, design.levels[:1])  # this loads the kernels and the libraries
    start_up, episodes = seconds(0, []), 4
    while (taken := seconds(episodes, [])) < start_up + _TIMING_SECONDS and episodes < 1000:
        episodes *= 4
    training = max(taken - start_up, 0) * design.plan.train_games / episodes
    test = max(seconds(0, design.levels[:1]) - start_up, 0) * design.plan.test_games / test_games
    n_tests = len(design.levels) * len(design.learning)
    return design.plan.rounds * (design.n_trainings * training + n_tests * test) / size
