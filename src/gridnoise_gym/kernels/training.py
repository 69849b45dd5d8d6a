"""Whole training runs of a team of agents, for any tabular learner.

`stacked` holds the tables of all agents, each with the agent as a first axis.
"""

from typing import Any

import numpy as np

from gridnoise_gym.kernels import interface as task, learner as stubs, learning
from gridnoise_gym.kernels.acting import Compiled, no_action, read_values
from gridnoise_gym.kernels.jit import inline, kernel
from gridnoise_gym.kernels.learner import Step
from gridnoise_gym.kernels.memory import on_stack, row_of_each, unpin
from gridnoise_gym.kernels.table import Table
from gridnoise_gym.kernels.team import (
    CHOOSING,
    LEARNING,
    SPARE,
    TESTED,
    Team,
    begin_turn,
    take_steps,
)


@inline
def _index(number: Any) -> int:
    """Return `number` as an int64 that the compiler knows is not negative.

    This spares a test each time that it is used as an index.
    """
    return int(np.int64(np.uint32(number)))


@inline
def _read(agent: Compiled, stacked: Any, team: Team, i: Any) -> None:
    state = _index(team.envs.states[i, 0])
    read_values(agent, row_of_each(stacked, i), state, agent.legal[state])


@inline
def _explore(agent: Compiled, stacked: Any, team: Team, count: Any) -> None:
    """Choose an exploring action for each of the first `count` agents in the list `CHOOSING`.

    Under Boltzmann exploration, all their exponentials are computed in one loop, which vectorises.
    """
    agents, tuning, width = team.lists[CHOOSING], agent.tuning, np.uint64(len(agent.tuning.actions))
    if tuning.has_own_choice:
        for k in range(count):
            i = agents[k]
            state, tables = _index(team.envs.states[i, 0]), row_of_each(stacked, i)
            team.actions[i] = stubs.choose_action(
                agent.learner, tables, state, agent.legal[state], team.choices[i]
            )
    elif not tuning.boltzmann:
        for k in range(count):
            i = agents[k]
            _read(agent, stacked, team, i)
            team.actions[i] = learning.explore(tuning, agent.values, team.choices[i])
    else:
        for k in range(count):
            _read(agent, stacked, team, agents[k])
            learning.set_gaps(tuning, agent.values, team.weights, k * width)
        learning.gaps_to_weights(team.weights, count * width)
        for k in range(count):
            i = agents[k]
            team.actions[i] = learning.draw(tuning, team.weights, k * width, team.choices[i])


@inline
def _learn(
    table: Table, agent: Compiled, stacked: Any, team: Team, time_limit: int, count: Any
) -> None:
    """Update each learning agent from the step that it has just taken, and choose its next action.

    An on-policy learner chooses that action before the update, and any other learner after it.
    """
    agents, taken, n_going = team.lists[LEARNING], team.lists[SPARE], np.uint64(0)
    on_policy = agent.tuning.on_policy
    for k in range(count):
        i = agents[k]
        team.lists[CHOOSING, n_going], taken[k] = i, team.actions[i]
        n_going += np.uint64(task.status(table, team.envs.states[i]) == task.PLAYING)
    for phase in range(2):
        if phase != on_policy:
            _explore(agent, stacked, team, n_going)
            continue
        for k in range(count):
            i = agents[k]
            place, state = team.places[i], team.envs.states[i]
            ended = task.status(table, state) != task.PLAYING
            following = team.actions[i] if on_policy and not ended else no_action(agent, ended)
            step = Step(
                _index(place.index),
                _index(taken[k]),
                team.rewards[i],
                _index(place.index if ended else state[0]),
                ended,
                place.age == time_limit,
                _index(following),
                agent.legal,
            )
            stubs.update(agent.learner, row_of_each(stacked, i), step, team.choices[i])
            team.tried[i, step.state, step.action] = True
            place.index = state[0]
            place.train_steps += 1


@kernel
def train_team(kind: Any, address: int, given: Compiled, stacked: Any, turns: int) -> int:
    """Train and test a group of tabular agents side by side, for at most `turns` steps of each.

    Return the total number of steps. A later call goes on where this one ended. `kind` and
    `address` locate a stored tuple of the `Tables`, `TrainingPlan`, `Team`, unrolled actions and
    `stop` flag.
    """
    tables, plan, team, actions, stop = unpin(kind, address)
    steps = 0
    # On the stack, one state's values stay in registers.
    values = on_stack(8, np.float64) if len(actions) <= 8 else given.values
    agent = Compiled(given.learner, given.tuning, given.legal, values)
    # This test tells the compiler the length of a learner's loops over the actions.
    if agent.legal.shape[1] != len(actions):
        return steps
    for _ in range(turns):
        n_learning, n_tested, n_starting = begin_turn(kind, address)
        if stop[0] or n_learning + n_tested == np.uint64(0):
            break
        _explore(agent, stacked, team, n_starting)
        for k in range(n_tested):
            i = team.lists[TESTED, k]
            _read(agent, stacked, team, i)
            team.actions[i] = learning.greedy(agent.tuning, agent.values, team.envs.streams[i])
        take_steps(kind, address, n_learning, n_tested)
        steps += int(np.int64(n_learning + n_tested))
        _learn(tables[0], agent, stacked, team, plan.time_limit, n_learning)
    return steps
