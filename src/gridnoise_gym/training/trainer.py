"""The interface of all ways to train, and the choice among them."""

import abc
import functools
from collections.abc import Callable, Sequence
from typing import ClassVar, NamedTuple

import numpy as np

from gridnoise_gym import checks
from gridnoise_gym.agents.cohort import Rounds
from gridnoise_gym.agents.evaluation import Evaluator, seed_of_test
from gridnoise_gym.agents.policies import Policy
from gridnoise_gym.agents.seeding import agent_seeds
from gridnoise_gym.envs.selectors import Selector
from gridnoise_gym.kernels.cuda.driver import Gpu
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.levels import Level
from gridnoise_gym.training.budget import Checkpoints
from gridnoise_gym.training.entries import LearnerEntry
from gridnoise_gym.training.worlds import World, noise_seeds

# `look(number, k, policy)` gets the policy of a group's agent `number` at checkpoint `k`.
Look = Callable[[int, int, Policy], object]


class Group(NamedTuple):
    """Some agents of an experiment with this `seed`. Setting `stop[0]` ends their training."""

    agents: range
    seed: int
    stop: Array
    gpu: Gpu | None = None

    @property
    def seeds(self) -> Array:
        """Each agent's own seed."""
        return agent_seeds(self.seed, self.agents)


class Curriculum(NamedTuple):
    """The contexts of training, the fields of them that agents see, and other task arguments."""

    selector: Selector
    observe: tuple[str, ...] = ()
    env: dict[str, object] = {}  # noqa: RUF012  (never changed)


class Testing(NamedTuple):
    """The `tests` that follow each round of the `plan`, and the policies that the caller wants.

    The first `keep` agents keep their last policies. `look(policy)` gets the first agent's policy
    after each number of episodes in `stages`.
    """

    tests: list[Level]
    plan: Rounds
    keep: int = 0
    stages: Sequence[int] = ()
    look: Callable[[Policy], object] = print


class Trained(NamedTuple):
    """What rounds of training and tests gave.

    Attributes:
        returns: The mean return by `[agent, test, round]`.
        policies: The last policies of the first agents.
        tried: As in `PopulationResult`, where the trainer records it.
    """

    returns: Array
    policies: list[Policy]
    tried: Array | None = None


class Trainer(abc.ABC):
    """Trains agents of one learner from scratch. A subclass need write only `train`.

    Attributes:
        world: The env of the tests, with the observations that the agents get.
        is_compiled: Whether training runs in a kernel, and so on a thread beside other jobs.
        runs_on_gpu: Whether it uses a group's `gpu`.
        agents_per_job: How many agents are worth training together.
    """

    is_compiled: ClassVar[bool] = False
    runs_on_gpu, agents_per_job = False, 1

    def __init__(self, learner: LearnerEntry, world: World) -> None:
        self.learner, self.world = learner, world

    @abc.abstractmethod
    def train(
        self, group: Group, curriculum: Curriculum, checkpoints: Checkpoints, look: Look
    ) -> None:
        """Train each agent, and call `look` at each of its checkpoints, in order.

        A policy may change when `look` has returned, unless it is the agent's last.
        """

    def train_and_test(self, group: Group, curriculum: Curriculum, testing: Testing) -> Trained:
        """Train in rounds, each followed by tests."""
        tests, plan = testing.tests, testing.plan
        seeds, kept = group.seeds, dict[int, Policy]()
        returns = np.empty((len(seeds), len(tests), plan.rounds))
        ends = [(plan.train_games * (round_ + 1), round_) for round_ in range(plan.rounds)]
        events = sorted([*ends, *((episodes, -1) for episodes in testing.stages)])

        @functools.lru_cache(maxsize=1)
        def evaluator(number: int) -> Evaluator:
            noise_seed = int(noise_seeds(self.world.entry, seeds)[number])
            return self.world.evaluator(tests, plan.test_games, curriculum.observe, noise_seed)

        def look(number: int, k: int, policy: Policy) -> None:
            if (round_ := events[k][1]) < 0 and number == 0:
                testing.look(policy)
            if round_ >= 0 and tests:
                seed = seed_of_test(int(seeds[number]), round_)
                played = evaluator(number).play(policy.actor(seed), seed, group.stop)
                returns[number, :, round_] = played.mean(axis=1)
            if number < testing.keep:
                kept[number] = policy

        self.train(group, curriculum, Checkpoints([count for count, _ in events], "episodes"), look)
        return Trained(returns, list(kept.values()))


def trainer_for(learner: LearnerEntry, world: World, observe: tuple[str, ...] = ()) -> Trainer:
    """Return the fastest trainer for a learner that sees these fields of the context."""
    fits_tables = learner.is_tabular and world.is_enumerable and not (observe or world.hides_state)
    path = "tabular:TabularTrainer" if fits_tables else learner.trainer
    kind: type[Trainer] = checks.imported("trainer", f"gridnoise_gym.training.{path}")
    return kind(learner, world)
