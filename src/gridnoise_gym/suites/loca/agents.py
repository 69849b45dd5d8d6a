"""The three reference learners of the LoCA gridworld."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.kernels import interface as task, learning, weights
from gridnoise_gym.kernels.jit import Array, inline, kernel
from gridnoise_gym.kernels.learning import Tuning
from gridnoise_gym.kernels.sampler import noisy_step, start_episode
from gridnoise_gym.kernels.table import Table
from gridnoise_gym.kernels.threads import check_stop
from gridnoise_gym.learners.seeding import agent_streams
from gridnoise_gym.learners.tabular_settings import TabularSettings
from gridnoise_gym.noise import Noise
from gridnoise_gym.suites.loca.regret import ENV_ID, TEST_ARGUMENTS, LoCASchedule
from gridnoise_gym.tasks.loca import CELLS

LEARNERS = ("q_learning", "sarsa_lambda", "model_based")
Q_LEARNING, SARSA_LAMBDA, MODEL_BASED = range(3)


class LoCAState(NamedTuple):
    """The arrays of a reference learner. As in the paper, it may also choose blocked moves."""

    kind: int
    learner: Tuning
    trace_decay: float
    q: Array  # [state, action]
    flat_q: Array  # the same, by `4 * cell + action`
    traces: Array
    # The learned model is indexed by `4 * cell + action`. It has each move's reward, and the cells
    # that have followed the move.
    rewards: Array
    n_successors: Array
    successors: Array
    chances: Array
    values: Array  # by cell
    memory: Array  # the value that Sarsa expected of the step that it is about to take


@inline
def _update_sarsa(agent: LoCAState, row: int, reward: float, future: float) -> None:
    """Make one update of true online Sarsa(lambda), with a feature for each cell and action."""
    q, traces, step_size = agent.flat_q, agent.traces, agent.learner.step_size
    decay, value = agent.learner.discount * agent.trace_decay, q[row]
    surplus, trace = value - agent.memory[0], traces[row]
    change = step_size * (learning.td_error(agent.learner, value, reward, future) + surplus)
    for k in range(len(traces)):
        traces[k] *= decay
    traces[row] += 1 - step_size * decay * trace
    for k in range(len(traces)):
        q[k] += change * traces[k]
    q[row] -= step_size * surplus
    agent.memory[0] = future


@inline
def _update_model(agent: LoCAState, row: int, reward: float, after: int) -> None:
    """Update the learned model of one move from its outcome, then do a sweep of value iteration."""
    step_size, count = agent.learner.step_size, agent.n_successors[row]
    agent.rewards[row] += step_size * (reward - agent.rewards[row])
    place = count
    for k in range(count):
        agent.chances[k, row] *= 1 - step_size
        place = k if agent.successors[k, row] == after else place
    if after < CELLS:
        agent.successors[place, row], agent.n_successors[row] = after, max(count, place + 1)
        agent.chances[place, row] += step_size
    for cell in range(CELLS):
        for action in range(4):
            pair, future = 4 * cell + action, 0.0
            for k in range(agent.n_successors[pair]):
                future += agent.chances[k, pair] * agent.values[agent.successors[k, pair]]
            agent.q[cell, action] = agent.rewards[pair] + agent.learner.discount * future
        agent.values[cell] = learning.best_value(agent.learner, agent.q[cell])


@inline
def _learn(
    agent: LoCAState, cell: int, action: int, reward: float, after: int, streams: Array
) -> int:
    """Update a LoCA learner from one step by its own algorithm, and return its next action."""
    learner, q, ended = agent.learner, agent.q, after >= CELLS
    if agent.kind == Q_LEARNING:
        return learning.update_and_choose(
            learner, q[cell], action, reward, q[after], ended, streams
        )
    if agent.kind == MODEL_BASED:
        _update_model(agent, 4 * cell + action, reward, after)
    next_action = learning.explore(learner, q[after], streams[learning.CHOICES])
    if agent.kind == SARSA_LAMBDA:
        future = learning.next_value(learner, q[after], next_action, ended)
        _update_sarsa(agent, 4 * cell + action, reward, future)
    return next_action


@kernel
def _train(
    table: Table,
    context: Array,
    agent: LoCAState,
    state: Array,
    streams: Array,
    episode: Array,
    steps: int,
    limit: int,
) -> None:
    """Train a LoCA learner for a number of steps, going on with the episode in progress.

    `episode` holds the number of steps left in that episode, and the action to take next.
    """
    for _ in range(steps):
        if episode[0] == 0:
            start_episode(table, state, streams[learning.WORLD])
            episode[0], episode[1] = (
                limit,
                learning.explore(agent.learner, agent.q[state[0]], streams[learning.CHOICES]),
            )
            agent.memory[0] = 0.0
            for k in range(len(agent.traces)):
                agent.traces[k] = 0.0
        cell, action = state[0], episode[1]
        reward = noisy_step(table, state, action, context[0], streams[learning.WORLD], 4)[0]
        episode[1] = _learn(agent, cell, action, reward, state[0], streams)
        episode[0] = episode[0] - 1 if task.status(table, state) == task.PLAYING else 0


@kernel
def _test(
    table: Table,
    limit: int,
    context: Array,
    agent: LoCAState,
    state: Array,
    streams: Array,
    episodes: int,
) -> float:
    """Play greedy test episodes, and return the share that end at the better exit."""
    wins = 0
    for _ in range(episodes):
        start_episode(table, state, streams[learning.TESTS])
        for _ in range(limit):
            if task.status(table, state) == task.PLAYING:
                action = learning.greedy(agent.learner, agent.q[state[0]], streams[learning.TESTS])
                noisy_step(table, state, action, context[0], streams[learning.TESTS], 4)
        wins += task.status(table, state) == task.WON
    return wins / episodes


@dataclass(frozen=True, kw_only=True)
class LoCALearner:
    """The settings of a reference learner for LoCA. The defaults are the paper's.

    By default `step_size` is 0.05 for Sarsa, and 0.2 for the others.
    """

    algorithm: str = "q_learning"
    step_size: float | None = None
    discount: float = 0.97
    epsilon: float = 0.1
    initial_value: float = 4.0
    trace_decay: float = 0.95

    def __post_init__(self) -> None:
        checks.choice("algorithm", self.algorithm, LEARNERS)
        if self.step_size is None:
            object.__setattr__(self, "step_size", 0.05 if self.algorithm == "sarsa_lambda" else 0.2)
        self._new_state()

    def _new_state(self) -> LoCAState:
        shared = {
            key: getattr(self, key) for key in ("step_size", "discount", "epsilon", "initial_value")
        }
        settings = TabularSettings.from_arguments({"exploration": "epsilon_greedy", **shared})
        rows, first = 4 * CELLS, settings.initial_value
        q = np.full((3 * CELLS, 4), first)
        return LoCAState(
            kind=LEARNERS.index(self.algorithm),
            learner=settings.tuning(4)._replace(on_policy=self.algorithm == "sarsa_lambda"),
            trace_decay=checks.number("trace_decay", self.trace_decay, 0, 1),
            q=q,
            flat_q=q.ravel(),
            traces=np.zeros(rows),
            rewards=np.full(rows, first),
            n_successors=np.zeros(rows, np.int64),
            successors=np.zeros((CELLS, rows), np.uint32),
            chances=np.zeros((CELLS, rows)),
            values=np.full(CELLS, first),
            memory=np.zeros(1),
        )

    def shares(
        self, phases: tuple[int, ...], plan: LoCASchedule, noise: Noise, seed: int, stop: Array
    ) -> Array:
        """Train a new agent through the given phases of LoCA, a test of adapting to a change.

        The agent learns the task in phase 1, meets the changed reward in phase 2, and is tested at
        intervals during phase 3. Return, for each test, the share of episodes that reached T2, the
        exit that is better after the change.
        """
        agent, context, streams = self._new_state(), weights.pack([noise]), agent_streams(seed)
        state, test_state, found = np.zeros(1, np.int64), np.zeros(1, np.int64), []
        test = _table(noise, **TEST_ARGUMENTS)
        for phase in phases:
            (table, limit), episode = _table(noise, phase=phase), np.zeros(2, np.int64)
            left = (plan.phase1_steps, plan.phase2_steps, plan.phase3_steps)[phase - 1]
            while left:
                check_stop(stop)
                steps = plan.test_every if phase == 3 else min(left, 20_000)
                _train(table, context, agent, state, streams, episode, steps, limit)
                left -= steps
                if phase == 3:
                    found.append(_test(*test, context, agent, test_state, streams, plan.test_games))
        return np.array(found)


def _table(noise: Noise, **arguments: Any) -> tuple[Table, int]:
    """Return the tabulated rules and the time limit of the LoCA env with these arguments."""
    problem = Problem.named(ENV_ID, arguments, "LoCA")
    tables = problem.tables()
    tables.prepare(noise.support)
    return tables.rules, problem.time_limit or 0
