"""Populations of tabular agents, each trained inside one kernel, on all cores or on a GPU."""

import functools
import math
import operator
import threading
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.selectors import Selector
from gridnoise_gym.kernels import acting, packed, training, weights
from gridnoise_gym.kernels.cuda.driver import Gpu
from gridnoise_gym.kernels.cuda.learning import Outputs, new_agents, train_agents
from gridnoise_gym.kernels.devices import resolve_device
from gridnoise_gym.kernels.guards import explaining
from gridnoise_gym.kernels.jit import Array, specialise
from gridnoise_gym.kernels.memory import Pinned, aligned
from gridnoise_gym.kernels.selection import NEVER
from gridnoise_gym.kernels.team import Tables, TrainingPlan, new_team
from gridnoise_gym.kernels.threads import check_stop, count_workers, map_on_threads
from gridnoise_gym.learners.cohort import (
    Cohort,
    PopulationResult,
    Rounds,
    rising,
    selector_and_tests,
    stop_flag,
)
from gridnoise_gym.learners.seeding import agent_streams
from gridnoise_gym.learners.tables import arrays_of, each, first_tables
from gridnoise_gym.learners.tabular_settings import GPU_ALGORITHMS, TabularSettings
from gridnoise_gym.mdp.tables import TableTask, check_same_states
from gridnoise_gym.noise import ContextLike, Noise
from gridnoise_gym.tasks.outcomes import masked, playable

SEES_ALL = (
    "A population sees the whole state, so it cannot keep to a centred view. TabularAgent can."
)
TEAM_SIZE = 64  # the most agents that one thread steps together; no more than a `BLOCK`
_TEAM_BYTES = 8 * 10**7  # the most memory that one team's tables take
# Trainings may run on several threads, and each may add the landings of a support to the tables.
_preparing = threading.Lock()


class Population(Cohort):
    """Independent tabular agents in one env, whose states must be few enough to enumerate.

    Args:
        env: An env of this package from `gym.make`, with a time limit.
        agents: The number of agents; or a range of their numbers, to train part of a population.
        seed: Agent `i` depends on this and on `i`, and not on `agents` or `workers`.
        own_noise: Whether each agent meets its own MDPs, with its seed XORed into the `noise_seed`
            of every context. Otherwise all agents meet the same ones.
        workers: The number of threads; by default one for each core. A GPU needs none.
        device: `"cpu"`, `"cuda"` or `"auto"`. The results are the same, bit for bit.
        **settings: The `algorithm`, as a name or a learner's class, and its settings.
    """

    def __init__(
        self,
        env: gym.Env[Any, Any],
        agents: int | range,
        *,
        seed: int = 0,
        own_noise: bool = True,
        workers: int | None = None,
        device: str = "cpu",
        **settings: Any,
    ) -> None:
        self.settings = TabularSettings.from_arguments(settings)
        super().__init__(env, agents, seed, own_noise)
        if self._problem.view_radius:
            raise checks.GridnoiseError(SEES_ALL)
        self.workers = count_workers(workers)
        self.device = resolve_device(device, obstacle=gpu_obstacle(self.settings.algorithm))
        self._gpu = Gpu() if self.device == "cuda" else None
        self._task = self._problem.tables()
        self._legal = playable(self._task.rules.masks)  # [state, action]

    def train(
        self,
        context: ContextLike | Selector | None = None,
        tests: Sequence[ContextLike] | None = None,
        *,
        rounds: int = 100,
        train_games: int = 10,
        test_games: int = 10,
        keep_q: bool = False,
        keep_tried: bool = False,
        test_env: gym.Env[Any, Any] | None = None,
        stop: Array | None = None,
    ) -> PopulationResult:
        """Train every agent from scratch. Each round is training, then greedy tests.

        A context is a dict of changes to the env's own, or a whole `Noise`.

        Args:
            context: The context to train in, or a selector of them.
            tests: The contexts to test in; by default the one of training or, after a selector,
                the env's own.
            rounds: The number of rounds.
            train_games: The episodes of training in a round.
            test_games: The episodes of each test in a round. Nothing is learned from them.
            keep_q: Whether to return the final values, and which of them training tried.
            keep_tried: Whether to return only which actions were tried, in a ninth of the memory.
            test_env: Another env to test in, with the same states and time limit, such as one
                with another kind of ghost. `tests` then change its context.
            stop: An array of one boolean. If another thread sets it, this ends with `Stopped`.
        """
        lengths = Rounds(rounds, train_games, test_games).checked()
        tables, plan = self._plan(context, tests, lengths, test_env)
        size, keep_tried = len(self.seeds), keep_q or keep_tried
        outputs = Outputs(
            returns=np.empty((size, len(plan.test_contexts), lengths.rounds)),
            q=np.empty((size if keep_q else 0, *self._legal.shape)),
            tried=np.empty((size if keep_tried else 0, *self._legal.shape), bool),
        )
        stop = stop_flag(stop)
        if self._gpu:
            tuning = self.settings.tuning(self._task.n_actions)
            agents = new_agents(self._counters, self._seed_masks)
            first_q = masked(self.settings.initial_value, self._legal)
            steps = train_agents(self._gpu, tables, tuning, plan, first_q, agents, outputs, stop)
        else:
            by_stage = outputs._replace(q=outputs.q[:, None])
            steps = self._train_on_threads(tables, plan, [NEVER], by_stage, stop)
        q, tried = outputs.q if keep_q else None, outputs.tried if keep_tried else None
        return PopulationResult(outputs.returns, self.seeds, steps, q, tried)

    def q_after(
        self,
        steps: Sequence[int],
        context: ContextLike | Selector | None = None,
        *,
        stop: Array | None = None,
    ) -> Array:
        """Train every agent from scratch for a budget of steps, and return its values along the
        way.

        The result is indexed `[agent, k, state index, action]`, for the values after `steps[k]`
        steps. It always trains on the CPU.
        """
        turns, size = np.diff([0, *rising("steps", steps)]).tolist(), len(self.seeds)
        tables, plan = self._plan(context, [], Rounds(1, NEVER, 1), None)
        q = np.empty((size, len(turns), *self._legal.shape))
        outputs = Outputs(np.empty((size, 0, 1)), q, np.empty(0))
        self._train_on_threads(tables, plan, turns, outputs, stop_flag(stop))
        return q

    def _plan(
        self,
        context: ContextLike | Selector | None,
        tests: Sequence[ContextLike] | None,
        lengths: Rounds,
        test_env: gym.Env[Any, Any] | None,
    ) -> tuple[Tables, TrainingPlan]:
        selector, changes = selector_and_tests(context, tests)
        with _preparing:
            (tested, test_base), base = self._tested(test_env), weights.pack([self._problem.noise])
            selector.prepare(self._task, base)
            contexts = weights.pack([test_base.replace(**test) for test in changes])
            tested.prepare_contexts(contexts)
            tables = self._task.rules, tested.rules
        extremes = weights.pack([self._problem.noise.replace(**end) for end in selector.extremes])
        is_packed = test_env is None and packed.suits(np.concatenate([extremes, contexts]))
        rows = self._rows if is_packed and not self._gpu else packed.NO_ROWS
        train_games = 0 if self.settings.algorithm == "random" else lengths.train_games
        return tables, TrainingPlan(
            selector.selection,
            base,
            contexts,
            train_games,
            lengths.test_games,
            self._time_limit,
            rows,
        )

    def _train_on_threads(
        self, tables: Tables, plan: TrainingPlan, turns: list[int], outputs: Outputs, stop: Array
    ) -> int:
        """Train a population's tabular agents on the CPU's threads, and return the total steps.

        The results are written into `outputs`. `outputs.q[agent, k]` gets the agent's action values
        after `turns[k]` more steps.
        """
        first = first_tables(self.settings.learner, *self._legal.shape)
        seed_masks = self._seed_masks

        def train(which: slice) -> int:
            masks, agent = seed_masks[which], self.settings.compiled(self._legal)
            team = new_team(self._legal.shape, self._counters[which], masks, outputs.returns[which])
            stacked = each(
                lambda table: aligned(np.broadcast_to(table, (len(masks), *table.shape))), first
            )
            pinned, steps = Pinned(tables, plan, team, agent.tuning.actions, stop), 0
            run = specialise(training.train_team, pinned.kind, pinned.address, agent, stacked, 0)
            for k, count in enumerate(turns):
                steps += explaining(run, agent.learner)(None, pinned.address, agent, stacked, count)
                check_stop(stop)
                for i, q in enumerate(outputs.q[which]):
                    own = each(operator.itemgetter(i), stacked)
                    explaining(acting.fill_values, agent.learner)(agent, own, 0, q[k])
            if len(outputs.tried):
                outputs.tried[which] = team.tried
            return steps

        teams = self._teams(sum(table.nbytes for table in arrays_of(first)))
        return sum(map_on_threads(train, teams, self.workers, stop))

    def _teams(self, bytes_of_agent: int) -> list[slice]:
        """Split the agents into teams of about equal size, with equally many for each worker."""
        size, largest = len(self.seeds), min(max(_TEAM_BYTES // (bytes_of_agent + 1), 1), TEAM_SIZE)
        count = min(math.ceil(size / largest / self.workers) * self.workers, size)
        return [slice(size * k // count, size * (k + 1) // count) for k in range(count)]

    @functools.cached_property
    def _counters(self) -> Array:
        """The starting counter of each agent's three random streams, by `[agent, stream]`.

        It is cached because seeding is slow.
        """
        return np.reshape([agent_streams(seed)["counter"] for seed in self.seeds.tolist()], (-1, 3))

    @functools.cached_property
    def _rows(self) -> Array:
        return packed.pack_rows(self._task.rules)

    def _tested(self, env: gym.Env[Any, Any] | None) -> tuple[TableTask, Noise]:
        """Return the tabulated task and the noise of a test env, or of the training env for None.

        Raise an error if the test env has other states or another time limit than the training env.
        """
        if env is None:
            return self._task, self._problem.noise
        tested = Problem.of(env, self._problem.user)
        if tested.time_limit != self._time_limit:
            raise checks.GridnoiseError("test_env must have the time limit of the env of training.")
        check_same_states(self._task, tested.tables())
        return tested.tables(), tested.noise


def gpu_obstacle(algorithm: str) -> str | None:
    """Return why a population of this algorithm cannot train on a GPU, or None if it can."""
    if algorithm in GPU_ALGORITHMS:
        return None
    return f"Of the tabular learners, only q_learning and sarsa run on a GPU, not {algorithm}."
