"""Taking some agents through rounds of training and tests, by the fastest way that fits."""

import contextlib
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.agents.cohort import Rounds
from gridnoise_gym.agents.evaluation import Actor, seed_of_test
from gridnoise_gym.agents.policies import (
    AgentPolicy,
    GreedyPolicy,
    NoTableError,
    Policy,
    RandomPolicy,
    States,
)
from gridnoise_gym.agents.population import Population
from gridnoise_gym.agents.seeding import agent_seeds
from gridnoise_gym.envs.selectors import Selector
from gridnoise_gym.experiments.conditions import has_own_noise, make_env, noise_seeds
from gridnoise_gym.kernels.cuda.driver import Gpu
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import check_stop
from gridnoise_gym.levels import Level
from gridnoise_gym.mdp.evaluating import greedy_policy
from gridnoise_gym.noise import as_number
from gridnoise_gym.suites.train_test.learners import LearnerEntry
from gridnoise_gym.suites.train_test.populations import batched_dqns, tabular_population
from gridnoise_gym.suites.train_test.worlds import World

RANDOM = LearnerEntry("random")


class Curriculum(NamedTuple):
    """What an agent learns in, what it sees of the context, and the task's other arguments."""

    selector: Selector
    observe: tuple[str, ...] = ()
    env: dict[str, Any] = {}  # noqa: RUF012  (never changed)


class Stages(NamedTuple):
    """When to look at the first agent: `look(actor, world)` after each number of `episodes`."""

    episodes: Sequence[int]
    look: Callable[[Actor, World], object]


class Trained(NamedTuple):
    """What training gave.

    Attributes:
        returns: The mean return by `[agent, test, round]`.
        policy: An agent's last policy at a level, as `MDP.evaluate` takes it; None if no table is.
        tried: As in `PopulationResult`, for agents that trained as a population.
    """

    returns: Array
    policy: Callable[[int, Level], Array | None]
    tried: Array | None = None


def in_population(world: World, learner: LearnerEntry, observe: tuple[str, ...]) -> bool:
    """Whether these agents train inside a kernel. Others play as objects, in Python."""
    return learner.is_tabular and world.is_enumerable and not observe


class Group:
    """Some agents in one env. The first `keep` of them keep their policies."""

    def __init__(
        self, world: World, agents: range, seed: int, keep: int = 0, gpu: Gpu | None = None
    ) -> None:
        self._world, self._agents, self._seed, self._keep = world, agents, seed, keep
        self.gpu = gpu
        self._populations: dict[tuple[World, LearnerEntry, range, Gpu | None], Population] = {}
        self.seeds = agent_seeds(seed, agents)
        self.noise_seeds = noise_seeds(world.entry, self.seeds)

    def train(
        self,
        learner: LearnerEntry,
        curriculum: Curriculum,
        tests: list[Level],
        plan: Rounds,
        stop: Array,
        stages: Stages | None = None,
    ) -> Trained:
        """Train each agent from scratch."""
        if learner.is_batched:
            return self._train_batched(learner, curriculum, tests, plan, stop, stages)
        if not in_population(self._world, learner, curriculum.observe):
            return self._train_objects(learner, curriculum, tests, plan, stop, stages)
        selector, source = curriculum.selector, self._world.changed(curriculum.env)

        def values(agents: range, episodes: int) -> Any:
            """Q-values after this many episodes. The full run passes through the same ones."""
            few = self._population(source, learner, agents, None)
            return few.train(selector, [], rounds=1, train_games=episodes, keep_q=True, stop=stop).q

        if stages:
            world = self._world.by_index()
            for episodes in stages.episodes:
                stages.look(
                    GreedyPolicy(values(self._agents[:1], episodes)[0]).actor(int(self.seeds[0])),
                    world,
                )
        # Copying all Q-values from a GPU is slow, so the few agents that need theirs train again.
        keep_q = bool(self._keep) and not self.gpu
        result = self._population(source, learner, self._agents, self.gpu).train(
            selector,
            tests,
            test_env=self._world.on_tables() if curriculum.env else None,
            keep_q=keep_q,
            keep_tried=True,
            stop=stop,
            **plan._asdict(),
        )
        q: Any = result.q
        if self._keep and not keep_q:
            q = values(self._agents[: self._keep], plan.rounds * plan.train_games)
        return Trained(result.returns, lambda number, level: greedy_policy(q[number]), result.tried)

    def _population(
        self, world: World, learner: LearnerEntry, agents: range, gpu: Gpu | None
    ) -> Population:
        if (key := (world, learner, agents, gpu)) not in self._populations:
            with gpu.use() if gpu else contextlib.nullcontext():
                self._populations[key] = tabular_population(
                    world,
                    learner,
                    agents,
                    self._seed,
                    own_noise=has_own_noise(self._world.entry),
                    device="cuda" if gpu else "cpu",
                )
        return self._populations[key]

    def _train_objects(
        self,
        learner: LearnerEntry,
        curriculum: Curriculum,
        tests: list[Level],
        plan: Rounds,
        stop: Array,
        stages: Stages | None,
    ) -> Trained:
        world = self._world.preferring(learner.obs_type)
        returns = np.empty((len(self.seeds), len(tests), plan.rounds))
        kept: dict[int, Policy] = {}
        for number, seed in enumerate(self.seeds.tolist()):
            noise_seed = int(self.noise_seeds[number])
            env = world.changed(curriculum.env).training(*curriculum[:2], noise_seed)
            agent = AgentInTraining(learner, env, seed, stop)
            evaluator = world.evaluator(
                tests or [{}], plan.test_games, curriculum.observe, noise_seed
            )
            looks = list(stages.episodes) if stages and number == 0 else []
            for round_ in range(plan.rounds):
                due = (round_ + 1) * plan.train_games
                while stages and looks and looks[0] <= due:
                    agent.learn_until(looks.pop(0))
                    stages.look(agent.actor(seed), world)
                agent.learn_until(due)
                if tests:
                    test_seed = seed_of_test(seed, round_)
                    scores = evaluator.play(agent.actor(test_seed), test_seed, stop)
                    returns[number, :, round_] = scores.mean(axis=1)
            if number < self._keep and not learner.is_tabular:
                kept[number] = agent.policy

        return Trained(returns, functools.partial(_policy, world, curriculum.observe, kept))

    def _train_batched(
        self,
        learner: LearnerEntry,
        curriculum: Curriculum,
        tests: list[Level],
        plan: Rounds,
        stop: Array,
        stages: Stages | None,
    ) -> Trained:
        world, looks = self._world, stages.episodes if stages else ()
        dqns = batched_dqns(
            world.changed(curriculum.env), learner, self._agents, self._seed, curriculum.observe
        )
        options = {"keep_after": looks, "test_env": make_env(world.entry), "stop": stop}
        result = dqns.train(curriculum.selector, tests, **plan._asdict(), **options)
        for episodes in looks:
            assert stages
            stages.look(AgentPolicy(dqns.agent(0, episodes)).actor(0), world)
        kept: dict[int, Policy] = {
            number: AgentPolicy(dqns.agent(number)) for number in range(self._keep)
        }
        return Trained(result.returns, functools.partial(_policy, world, curriculum.observe, kept))


def _policy(
    world: World, observe: tuple[str, ...], actors: dict[int, Policy], number: int, level: Level
) -> Array | None:
    if number not in actors:
        return None
    env: Any = make_env(world.entry, **level).unwrapped
    seen = [as_number(name, getattr(env.context, name)) for name in observe]
    try:
        return actors[number].table(States.of(env, seen))
    except NoTableError:
        return None


class AgentInTraining:
    """One agent as an object, and the episodes that it has learned from."""

    def __init__(
        self, learner: LearnerEntry, env: Any, seed: int, stop: Array, **changes: Any
    ) -> None:
        # Seeded here too, so that results repeat even if the agent never seeds its env.
        env.reset(seed=seed)
        self._agent = None if learner.algorithm == "random" else learner.make(env, seed, **changes)
        self._episodes, self._stop = 0, stop

    def learn_until(self, episodes: int) -> None:
        """Learn, up to this many episodes in all."""
        check_stop(self._stop)
        if self._agent is not None and episodes > self._episodes:
            self._agent.learn(episodes=episodes - self._episodes)
            self._episodes = episodes

    @property
    def policy(self) -> Policy:
        """Its greedy play."""
        return RandomPolicy() if self._agent is None else AgentPolicy(self._agent)

    def actor(self, seed: int) -> Actor:
        """An actor of its policy. `seed` breaks the ties."""
        return self.policy.actor(seed)
