"""The design of a train-test experiment, and the work of one of its jobs."""

import functools
import itertools
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.agents.cohort import Rounds
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.selectors import ContextSet
from gridnoise_gym.experiments.base import Arrays
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import map_on_threads
from gridnoise_gym.levels import CLEAN, Level, is_noisy
from gridnoise_gym.mdp.transfer import regret_of, transfer_regret
from gridnoise_gym.suites.train_test.pictures import Camera, Pictures
from gridnoise_gym.suites.train_test.protocols import PAIR, Protocol
from gridnoise_gym.training.entries import LearnerEntry
from gridnoise_gym.training.scoring import score
from gridnoise_gym.training.trainer import Curriculum, Group, Testing, Trained, Trainer, trainer_for
from gridnoise_gym.training.worlds import World, make_env, noise_seeds

_TIMING_SECONDS = 1.0
_GPU_STREAMS = 8
_RANDOM = LearnerEntry("random", "random", {})


class Design(NamedTuple):
    """What every case goes through. The fields are the keys of the file."""

    seed: int
    plan: Rounds
    protocols: list[Protocol]
    levels: list[Level]
    final_rounds: int
    exact_agents: int
    pictures: Pictures | None

    @property
    def names(self) -> list[str]:
        """The names of the protocols."""
        return [protocol.name for protocol in self.protocols]

    @property
    def learning(self) -> list[Protocol]:
        """The protocols that train."""
        return [protocol for protocol in self.protocols if protocol.trains]

    @property
    def n_trainings(self) -> int:
        """The training runs of one agent, at most."""
        return sum(len(self.levels) if each.depends_on_level else 1 for each in self.learning)


class _Trainings:
    """A group's training runs and their pictures. Runs that levels can share happen once."""

    def __init__(
        self, design: Design, world: World, learner: LearnerEntry, group: Group, keep: int
    ) -> None:
        self._design, self._group, self._keep = design, group, keep
        trainer = functools.cache(lambda who, observe: trainer_for(who, world, observe))
        self.trainers: dict[str, Trainer] = {
            each.name: trainer(learner if each.trains else _RANDOM, each.observe)
            for each in design.protocols
        }
        self._pictures = design.pictures if group.agents.start == 0 and design.learning else None
        self._cameras: dict[str, Camera] = {}
        self._playing = [protocol for protocol in design.protocols if not protocol.is_solved]
        self._shared = [protocol for protocol in self._playing if not protocol.depends_on_level]

    def by_level(self) -> Iterator[dict[str, Trained]]:
        """For each level, each protocol's training, with the returns of that level alone."""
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
        """What the cameras have recorded, one protocol after another."""
        if not self._pictures:
            return {}
        level = self._pictures.level
        names = [self._shared_name(each, level) or each.name for each in self._design.learning]
        films = [self._cameras[name].arrays() for name in names]
        joined = {key: np.concatenate([film[key] for film in films], axis=1) for key in films[0]}
        return joined | {"film_seeds": films[0]["film_seeds"]}

    def _shared_name(self, protocol: Protocol, level: Level) -> str | None:
        """The shared run that this protocol uses here. Without noise, both of `PAIR` use one."""
        name = PAIR[0] if protocol.name == PAIR[1] and not is_noisy(level) else protocol.name
        return name if any(shared.name == name for shared in self._shared) else None

    def _train(self, protocol: Protocol, tests: list[Level]) -> Trained:
        group, pictures, trainer = self._group, self._pictures, self.trainers[protocol.name]
        # A tabular agent that observes its context has no table over the task's states alone.
        keep = 0 if trainer.learner.is_tabular and protocol.observe else self._keep
        testing = Testing(tests, self._design.plan, keep)
        if pictures and protocol.trains and pictures.level in tests:
            seed, noise_seed = group.seeds[0], noise_seeds(trainer.world.entry, group.seeds)[0]
            camera = Camera(pictures.level, int(noise_seed), int(seed), group.stop)
            look = functools.partial(camera.record, trainer.world, protocol.observe, int(seed))
            self._cameras[protocol.name] = camera
            testing = testing._replace(stages=pictures.stages, look=look)
        curriculum = Curriculum(protocol.selector(tests[0]), protocol.observe, protocol.env)
        return trainer.train_and_test(group, curriculum, testing)


def _explored_by_one(trained: dict[str, Trained]) -> Array | float:
    """Of the state-action pairs that either agent of a pair tried, the share that only one did."""
    first, second = (trained[name].tried if name in trained else None for name in PAIR)
    if first is None or second is None:
        return np.nan
    by_one, by_any = (pairs.sum(axis=(1, 2)) for pairs in (first ^ second, first | second))
    share: Array = by_one / np.maximum(by_any, 1)
    return share


def run_agents(design: Design, world: World, learner: LearnerEntry, group: Group) -> Arrays:
    """Take some agents through every protocol and level."""
    names, levels, agents, seeds = design.names, design.levels, group.agents, group.seeds
    n_exact = max(0, min(agents.stop, design.exact_agents) - agents.start) * world.is_enumerable
    shape = len(agents), len(levels), len(names)
    returns, exact = np.full((*shape, design.plan.rounds), np.nan), np.full(shape, np.nan)
    optimal, explored = np.full((2, *shape[:2]), np.nan)
    trainings = _Trainings(design, world, learner, group, n_exact)
    regrets = np.full(shape, np.nan)
    solved = Problem.of(world.on_tables(), "An exact figure") if n_exact else None

    @functools.cache
    def view_under(protocol: str) -> dict[str, Any]:
        seen = Problem.of(make_env(trainings.trainers[protocol].world.entry), "An exact figure")
        return {"obs_type": seen.obs_type, "view_radius": seen.view_radius}

    for i, trained in enumerate(trainings.by_level()):
        explored[:, i] = _explored_by_one(trained)
        for name, training in trained.items():
            returns[:, i, names.index(name)] = training.returns[:, 0]
        for agent in range(n_exact):
            assert solved
            noise_seed = noise_seeds(world.entry, seeds)[agent]
            problem = solved.replace(noise=solved.noise.replace(**levels[i], noise_seed=noise_seed))
            mdp = problem.mdp()
            mdp.stop = group.stop
            best = optimal[agent, i] = problem.optimal_return()
            for k, protocol in enumerate(design.protocols):
                if protocol.is_solved:
                    is_best = protocol.name == "optimal"
                    value = best if is_best else transfer_regret(CLEAN, mdp).value
                    exact[agent, i, k] = returns[agent, i, k] = value
                    regrets[agent, i, k] = regret_of(best, value)
                elif policies := trained[protocol.name].policies:
                    seen = [problem.replace(**view_under(protocol.name))]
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


def seconds_per_agent(design: Design, world: World, learner: LearnerEntry, size: int) -> float:
    """Roughly the time of one agent in a group of this `size`, from the group's first episodes."""
    if "learning_starts" in learner.settings and not learner.is_own:
        learner = LearnerEntry("", learner.algorithm, learner.settings | {"learning_starts": 0})
    observe = max(protocol.observe for protocol in design.protocols)
    trainer, curriculum = trainer_for(learner, world, observe), Curriculum(ContextSet(), observe)
    group, test_games = Group(range(size), 0, np.zeros(1, bool)), min(design.plan.test_games, 100)

    def seconds(episodes: int, tests: list[Level]) -> float:
        start = time.perf_counter()
        trainer.train_and_test(group, curriculum, Testing(tests, Rounds(1, episodes, test_games)))
        return time.perf_counter() - start

    seconds(1, design.levels[:1])  # this loads the kernels and the libraries
    start_up, episodes = seconds(0, []), 4
    while (taken := seconds(episodes, [])) < start_up + _TIMING_SECONDS and episodes < 1000:
        episodes *= 4
    training = max(taken - start_up, 0) * design.plan.train_games / episodes
    test = max(seconds(0, design.levels[:1]) - start_up, 0) * design.plan.test_games / test_games
    n_tests = len(design.levels) * len(design.learning)
    return design.plan.rounds * (design.n_trainings * training + n_tests * test) / size
