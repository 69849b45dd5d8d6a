"""Training tabular agents as a `Population`, inside one kernel."""

import contextlib

import numpy as np

from gridnoise_gym.agents.policies import GreedyPolicy, Policy
from gridnoise_gym.agents.population import SEES_ALL, Population, gpu_obstacle
from gridnoise_gym.checks import GridnoiseError
from gridnoise_gym.kernels.cuda.driver import Gpu
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.training.budget import Checkpoints
from gridnoise_gym.training.entries import LearnerEntry
from gridnoise_gym.training.trainer import Curriculum, Group, Look, Testing, Trained, Trainer
from gridnoise_gym.training.worlds import World, has_own_noise

_AGENTS_PER_JOB = 50  # enough to keep a thread's team of agents busy
_VALUES_PER_JOB = 5 * 10**6  # the most Q-values that a job holds at once


class TabularTrainer(Trainer):
    """For compiled learners in a world whose states can be enumerated."""

    is_compiled = True

    def __init__(self, learner: LearnerEntry, world: World) -> None:
        super().__init__(learner, world)
        if world.hides_state:
            raise GridnoiseError(SEES_ALL)
        pairs = world.task.count_states("") * world.task.n_actions
        self.agents_per_job = min(max(_VALUES_PER_JOB // pairs, 1), _AGENTS_PER_JOB)
        self.runs_on_gpu = not gpu_obstacle(learner.algorithm)
        self._populations: dict[tuple[World, range, int, Gpu | None], Population] = {}

    def population(self, group: Group, world: World) -> Population:
        """Return a group's population, on one thread. It is kept, since seeding it is slow."""
        gpu = group.gpu
        if (key := (world, group.agents, group.seed, gpu)) not in self._populations:
            with gpu.use() if gpu else contextlib.nullcontext():
                self._populations[key] = Population(
                    world.on_tables(),
                    group.agents,
                    seed=group.seed,
                    own_noise=has_own_noise(self.world.entry),
                    workers=1,
                    device="cuda" if gpu else "cpu",
                    algorithm=self.learner.algorithm,
                    **self.learner.settings,
                )
        return self._populations[key]

    def train(
        self, group: Group, curriculum: Curriculum, checkpoints: Checkpoints, look: Look
    ) -> None:
        agents = self.population(group._replace(gpu=None), self.world.changed(curriculum.env))
        selector, stop = curriculum.selector, group.stop

        def q_after(episodes: int) -> Array:
            """A longer training with the same seeds passes through the same values."""
            plan = {"rounds": 1, "train_games": episodes, "keep_q": True}
            return np.asarray(agents.train(selector, [], stop=stop, **plan).q)  # type: ignore[arg-type]

        if checkpoints.unit == "steps":
            q = agents.q_after(checkpoints.counts, selector, stop=stop)
        else:
            q = np.stack([q_after(episodes) for episodes in checkpoints.counts], axis=1)
        for number, k in np.ndindex(q.shape[:2]):
            look(number, k, GreedyPolicy(q[number, k]))

    def train_and_test(self, group: Group, curriculum: Curriculum, testing: Testing) -> Trained:
        """The tests run inside the kernel. Agents whose policies are wanted train a second time."""

        def policies(size: int, episodes: int) -> list[Policy]:
            found: list[Policy] = []
            first, end = group._replace(agents=group.agents[:size]), Checkpoints([episodes])
            self.train(first, curriculum, end, lambda number, k, policy: found.append(policy))
            return found

        plan, keep = testing.plan, testing.keep
        for episodes in testing.stages:
            testing.look(policies(1, episodes)[0])
        result = self.population(group, self.world.changed(curriculum.env)).train(
            curriculum.selector,
            testing.tests,
            test_env=self.world.on_tables() if curriculum.env else None,
            keep_q=bool(keep) and not group.gpu,  # copying all values from a GPU would be slow
            keep_tried=True,
            stop=group.stop,
            **plan._asdict(),
        )
        if result.q is not None:
            return Trained(result.returns, [*map(GreedyPolicy, result.q[:keep])], result.tried)
        kept = policies(keep, plan.rounds * plan.train_games) if keep else []
        return Trained(result.returns, kept, result.tried)
