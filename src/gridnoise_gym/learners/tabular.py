"""The tabular learners. They train as a `Population` in one kernel wherever they can."""

import contextlib
import dataclasses
from typing import Any

import numpy as np

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.selectors import ContextRanges
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.base import Curriculum, Group, Look, Testing, Trained
from gridnoise_gym.learners.budget import Checkpoints
from gridnoise_gym.learners.objects import AnyEnv, ObjectLearner
from gridnoise_gym.learners.population import Population, gpu_obstacle
from gridnoise_gym.learners.tabular_agents import TabularAgent
from gridnoise_gym.learners.tabular_settings import ALGORITHMS, TabularSettings
from gridnoise_gym.scoring.policies import GreedyPolicy, Policy, RandomPolicy

_AGENTS_PER_JOB = 50  # enough to keep a thread's team of agents busy
_OBJECTS_PER_JOB = 5
_VALUES_PER_JOB = 5 * 10**6  # the most Q-values that a job holds at once


class TabularLearner(ObjectLearner):
    """A compiled tabular learner, ours or a user's, as experiments train it. If the task cannot be
    enumerated, its agents learn one at a time as objects.

    Attributes:
        rule: Its checked settings, with the update rule.
    """

    needs_own_process = False

    def __init__(self, algorithm: str, given: dict[str, Any]) -> None:
        self.rule = TabularSettings.from_arguments(given | {"algorithm": algorithm})
        self._algorithm, self.settings = algorithm, self.rule.as_arguments()
        del self.settings["algorithm"]

    @property
    def obs_type(self) -> str | None:
        # A user's rule may rely on the states' numbers, so it gets them where it can.
        return None if self._algorithm in ALGORITHMS else "index"

    def make(self, env: AnyEnv, seed: int) -> TabularAgent:
        return TabularAgent(env, seed=seed, algorithm=self._algorithm, **self.settings)  # type: ignore[arg-type]

    def check(self, curriculum: Curriculum, tested_in: Problem) -> None:
        if curriculum.observe and isinstance(curriculum.selector, ContextRanges):
            raise GridnoiseError(
                "a tabular agent that observes levels from ranges never meets one twice, and so "
                "learns nothing. Use contexts, or leave out observe_context."
            )
        curriculum.problem.check_transfer_to(tested_in, by_state=tested_in.is_enumerable)
        if self._algorithm != "random":
            self.make(self.trial_env(curriculum), 0)

    def runs_in_kernel(self, curriculum: Curriculum) -> bool:
        problem = curriculum.problem
        return problem.is_enumerable and not (curriculum.observe or problem.view_radius)

    def runs_on_gpu(self, curriculum: Curriculum) -> bool:
        return self.runs_in_kernel(curriculum) and not gpu_obstacle(self._algorithm)

    def agents_per_job(self, curriculum: Curriculum) -> int:
        if not self.runs_in_kernel(curriculum):
            return _OBJECTS_PER_JOB
        task = curriculum.problem.task
        pairs = task.count_states("") * task.n_actions
        return min(max(_VALUES_PER_JOB // pairs, 1), _AGENTS_PER_JOB)

    def train(
        self, group: Group, curriculum: Curriculum, checkpoints: Checkpoints, look: Look
    ) -> None:
        if self.runs_in_kernel(curriculum):
            q = self._values_at(group, curriculum, checkpoints)
            for number, k in np.ndindex(q.shape[:2]):
                look(number, k, GreedyPolicy(q[number, k]))
        elif self._algorithm == "random":
            for number, k in np.ndindex(len(group.agents), len(checkpoints.counts)):
                look(number, k, RandomPolicy())
        else:
            super().train(group, curriculum, checkpoints, look)

    def train_and_test(self, group: Group, curriculum: Curriculum, testing: Testing) -> Trained:
        """Train a group of tabular agents in rounds, test them after each, and return the results.

        Where possible, all this runs in one compiled function, on which the main experiment's speed
        depends. The first agent is trained again for each number of episodes in `testing.stages`,
        so that its policy at that point can be shown.
        """
        if not self.runs_in_kernel(curriculum):
            # An agent that observes its context has no table over the task's states alone.
            keep = 0 if curriculum.observe else testing.keep
            return super().train_and_test(group, curriculum, testing._replace(keep=keep))

        def policies(size: int, episodes: int) -> list[Policy]:
            first = dataclasses.replace(group, agents=group.agents[:size])
            q = self._values_at(first, curriculum, Checkpoints([episodes]))
            return [GreedyPolicy(each) for each in q[:, 0]]

        plan, keep = testing.plan, testing.keep
        for episodes in testing.stages:
            testing.look(policies(1, episodes)[0])
        result = self._population(group, curriculum.problem).train(
            curriculum.selector,
            testing.levels,
            test_env=None if testing.problem is curriculum.problem else testing.problem.table_env(),
            keep_q=bool(keep) and not group.gpu,  # Copying all values from a GPU would be slow.
            keep_tried=True,
            stop=group.stop,
            **plan._asdict(),
        )
        if result.q is not None:
            return Trained(result.returns, [*map(GreedyPolicy, result.q[:keep])], result.tried)
        kept = policies(keep, plan.rounds * plan.train_games) if keep else []
        return Trained(result.returns, kept, result.tried)

    def _values_at(self, group: Group, curriculum: Curriculum, checkpoints: Checkpoints) -> Array:
        """Train a group of tabular agents on the CPU, and return their Q-values along the way.

        The result is indexed `[agent, checkpoint, state, action]`, where a checkpoint is one of the
        given numbers of training steps or episodes.
        """
        agents = self._population(dataclasses.replace(group, gpu=None), curriculum.problem)
        selector, stop = curriculum.selector, group.stop
        if checkpoints.unit == "steps":
            return agents.q_after(checkpoints.counts, selector, stop=stop)
        # A longer training with the same seeds passes through the values of a shorter one.
        results = (
            agents.train(selector, [], rounds=1, train_games=episodes, keep_q=True, stop=stop)
            for episodes in checkpoints.counts
        )
        return np.stack([np.asarray(result.q) for result in results], axis=1)

    def _population(self, group: Group, problem: Problem) -> Population:
        """Return the `Population` that trains a group's tabular agents together in the given env.

        It uses one thread, or the group's GPU. The group caches it, since seeding is slow.
        """
        gpu = group.gpu
        if (key := (self, problem, group.agents, gpu)) not in group.kept:
            with gpu.use() if gpu else contextlib.nullcontext():
                group.kept[key] = Population(
                    problem.table_env(),
                    group.agents,
                    seed=group.seed,
                    own_noise=problem.own_noise,
                    workers=1,
                    device="cuda" if gpu else "cpu",
                    algorithm=self._algorithm,
                    **self.settings,
                )
        population: Population = group.kept[key]
        return population
