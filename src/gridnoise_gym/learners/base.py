"""What every learner offers to experiments: it checks a problem, and trains agents in it."""

import abc
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.selectors import Selector
from gridnoise_gym.kernels.cuda.driver import Gpu
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.budget import Checkpoints
from gridnoise_gym.learners.cohort import Rounds
from gridnoise_gym.learners.seeding import agent_seeds
from gridnoise_gym.noise import Level
from gridnoise_gym.scoring.episodes import Evaluator, seed_of_test
from gridnoise_gym.scoring.policies import Policy

# `look(number, k, policy)` gets the policy of a group's agent `number` at checkpoint `k`.
Look = Callable[[int, int, Policy], object]


@dataclasses.dataclass(frozen=True)
class Group:
    """The agents that one job trains, with what they share.

    Attributes:
        agents: Their numbers within the experiment.
        seed: The experiment's seed.
        stop: An array of one boolean. Setting it ends their training.
        gpu: The card that they may train on.
        kept: What a learner wants to reuse in the job's next training.
    """

    agents: range
    seed: int
    stop: Array
    gpu: Gpu | None = None
    kept: dict[object, Any] = dataclasses.field(default_factory=dict)

    @property
    def seeds(self) -> Array:
        """Each agent's own seed, derived from its group's seed and its number."""
        return agent_seeds(self.seed, self.agents)


class Curriculum(NamedTuple):
    """The problem that agents train in, and how its context varies.

    Attributes:
        problem: The task, and the observations that the agents get.
        selector: It chooses the context of each episode.
        observe: The fields of that context that the agents see.
    """

    problem: Problem
    selector: Selector
    observe: tuple[str, ...] = ()


class Testing(NamedTuple):
    """The tests that follow each round of training, and the policies that the caller wants.

    Attributes:
        problem: Where the tests are played.
        levels: Each test's changes to that problem's noise.
        plan: The number of rounds, and their episodes.
        keep: This many agents, from the first on, keep their last policies.
        stages: Numbers of training episodes, after each of which `look` is called.
        look: It gets the first agent's policy.
    """

    problem: Problem
    levels: list[Level]
    plan: Rounds
    keep: int = 0
    stages: Sequence[int] = ()
    look: Callable[[Policy], object] = print


class Trained(NamedTuple):
    """The results of training a group of agents in rounds with tests.

    Attributes:
        returns: The mean return by `[agent, test, round]`.
        policies: The last policies of the first agents.
        tried: As in `PopulationResult`, if the learner records it.
    """

    returns: Array
    policies: list[Policy]
    tried: Array | None = None


class Learner(abc.ABC):
    """An algorithm with its settings. A subclass need write only `check` and `train`.

    Attributes:
        settings: What its agents take beside the env and the seed, with defaults filled in.
        needs_own_process: Whether its jobs must not share a process with others, because they
            hold the GIL or use global generators.
        takes_offered_planes: Whether it leaves its view of generated boards to the benchmark.
    """

    settings: dict[str, Any]
    needs_own_process: ClassVar[bool] = True
    takes_offered_planes: ClassVar[bool] = False

    @abc.abstractmethod
    def check(self, curriculum: Curriculum, tested_in: Problem) -> None:
        """Raise an error before any training if this learner cannot run in the given envs.

        `curriculum` gives the env and the noise that its agents would train in, and `tested_in` the
        env that they would then play in.
        """

    @abc.abstractmethod
    def train(
        self, group: Group, curriculum: Curriculum, checkpoints: Checkpoints, look: Look
    ) -> None:
        """Train each agent of a group from scratch, and pass its policy to `look` along the way.

        A checkpoint is a number of training steps or episodes. At each one, in order, `look` gets
        the agent's position in the group, the checkpoint's position and the policy. A policy may
        change when `look` has returned, unless it is the agent's last.
        """

    def train_and_test(self, group: Group, curriculum: Curriculum, testing: Testing) -> Trained:
        """Train a group's agents in rounds, test them after each, and return the returns and
        policies.

        A learner whose agents can play their tests all at once overrides this, to be faster.
        """
        levels, plan = testing.levels, testing.plan
        seeds, kept = group.seeds, dict[int, Policy]()
        returns = np.empty((len(seeds), len(levels), plan.rounds))
        ends = [(plan.train_games * (round_ + 1), round_) for round_ in range(plan.rounds)]
        # An event is a number of episodes with the round that ends there, or with -1 for a stage.
        events = sorted([*ends, *((episodes, -1) for episodes in testing.stages)])

        @functools.lru_cache(maxsize=1)
        def evaluator(number: int) -> Evaluator:
            problem = testing.problem.of_agent(seeds[number])
            return Evaluator(problem, levels, plan.test_games, curriculum.observe)

        def look(number: int, k: int, policy: Policy) -> None:
            _, round_ = events[k]
            if round_ < 0 and number == 0:
                testing.look(policy)
            if round_ >= 0 and levels:
                seed = seed_of_test(int(seeds[number]), round_)
                played = evaluator(number).play(policy.actor(seed), seed, group.stop)
                returns[number, :, round_] = played.mean(axis=1)
            if number < testing.keep:
                kept[number] = policy

        self.train(group, curriculum, Checkpoints([count for count, _ in events], "episodes"), look)
        return Trained(returns, list(kept.values()))

    @property
    def obs_type(self) -> str | None:
        """The kind of observation that this learner prefers, or None.

        It is used where the task offers it and the experiment names no other.
        """
        return None

    @property
    def vector_envs(self) -> int | None:
        """The size of the vector env that each agent learns in, or None for a single env."""
        return None

    def runs_in_kernel(self, curriculum: Curriculum) -> bool:
        """Return whether this learner trains in compiled code, and so can share a process on
        threads.
        """
        return False

    def runs_on_gpu(self, curriculum: Curriculum) -> bool:
        """Return whether this learner would use a GPU to train in the given env and noise."""
        return False

    def agents_per_job(self, curriculum: Curriculum) -> int:
        """Return how many of this learner's agents are worth training together in one job."""
        return 1

    def without_warm_up(self) -> Self:
        """Return a version of this learner that updates from its first step, for timing.

        Its first episodes then take as long as this learner's later ones do.
        """
        return self
