"""The episodes of a team of agents, on tables and on one thread, whatever they learn by.

A single agent is slow, because each step depends on the last and has unpredictable branches. So
the agents of a team take each step together. Each has its own random streams, and learns exactly
as it would alone. The kernels here hold no learner, so a new one does not compile them again.
"""

from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.kernels import interface as task
from gridnoise_gym.kernels.dice import STREAM
from gridnoise_gym.kernels.hashing import absorb
from gridnoise_gym.kernels.jit import Array, inline, kernel
from gridnoise_gym.kernels.learning import CHOICES, TESTS, WORLD
from gridnoise_gym.kernels.memory import unpin
from gridnoise_gym.kernels.packed import Packed, step_block
from gridnoise_gym.kernels.sampler import Envs, Queues, new_queues, noisy_steps, start_episode
from gridnoise_gym.kernels.selection import BY_STEP, Selection, next_switch, select
from gridnoise_gym.kernels.table import Table
from gridnoise_gym.kernels.weights import CONTEXT, derive_one

TRAINING, DONE = 0, -1  # the other stages are the tests, from 1

# These number the lists of a team: agents that are learning, that are in a test, whose episode is
# over, and that need an action for their training. The last list is scratch space.
LEARNING, TESTED, OVER, CHOOSING, SPARE = range(5)

# This record says how far one agent has come in the plan.
_PLACE = np.dtype(
    [
        *((name, np.int64) for name in ("index", "age", "train_steps", "switch")),
        ("score", np.float64),  # the return of this episode so far
        ("total", np.float64),  # the sum of the returns in this test
        *((name, np.int64) for name in ("stage", "episodes_done", "rounds_done", "seed_mask")),
        # These three belong to the agent's random streams.
        *((name, np.uint64) for name in ("first_counter", "world", "tests_key")),
    ]
)


Tables = tuple[Table, Table]  # for training and for tests; both have the same states


class TrainingPlan(NamedTuple):
    """The plan that each agent follows: rounds of training, each followed by tests."""

    selection: Selection  # chooses the contexts of training
    base: Array  # one context record, which the selection changes
    test_contexts: Array
    train_games: int
    test_games: int
    time_limit: int
    rows: Array  # the rows for `kernels.packed`; empty unless they serve training and all tests


class Team(NamedTuple):
    """The arrays that change as a team of agents learns. Their first axis is the agent."""

    tried: Array  # [agent, state, action]: whether training has taken it
    returns: Array  # [agent, test, round]: the mean return
    places: Array
    envs: Envs
    choices: Array  # the random streams for choosing actions
    actions: Array  # the actions that the agents chose
    taken: Array  # the actions that took effect after any slip
    rewards: Array
    flags: Array  # the flags of jumps and slips, which nothing reads
    # The remaining fields are scratch space.
    is_done: Array
    following: Array
    queues: Queues
    lists: Array
    n_over: Array  # one number
    weights: Array


def new_team(shape: tuple[int, ...], counters: Array, seed_masks: Array, returns: Array) -> Team:
    """Create a team of untrained agents from their streams' counters, indexed `[agent, stream]`.

    `shape` counts the states and the actions. Each agent's `seed_mask` is XORed into the
    `noise_seed` of every context.
    """
    size = len(counters)
    places, (streams, choices) = np.zeros(size, _PLACE), np.zeros((2, size), STREAM)
    places["seed_mask"], places["tests_key"] = seed_masks, counters[:, TESTS]
    places["first_counter"] = streams["counter"] = counters[:, WORLD]
    choices["counter"] = counters[:, CHOICES]
    return Team(
        tried=np.zeros((size, *shape), bool),
        returns=returns,
        places=places,
        envs=Envs(np.zeros((size, 1), np.int64), streams, np.zeros(size, CONTEXT)),
        choices=choices,
        actions=np.zeros(size, np.int64),
        taken=np.zeros(size, np.int64),
        rewards=np.zeros(size),
        flags=np.zeros(size, bool),
        is_done=np.zeros(size, bool),
        following=np.zeros(size, np.int64),
        queues=new_queues(size),
        lists=np.tile(np.arange(size, dtype=np.uint32), (5, 1)),
        n_over=np.array([size], np.uint64),
        weights=np.zeros(size * shape[1]),
    )


@inline
def _make_context_own(team: Team, i: Any) -> None:
    team.envs.contexts[i].noise_seed ^= team.places[i].seed_mask
    derive_one(team.envs.contexts[i])


@inline
def _select_context(plan: TrainingPlan, team: Team, i: Any) -> None:
    place, context = team.places[i], team.envs.contexts[i]
    episode = place.rounds_done * plan.train_games + place.episodes_done
    clock = place.first_counter, episode, place.train_steps
    chosen = select(plan.selection, plan.base[0], *clock, context)
    _make_context_own(team, i)
    place.switch = next_switch(plan.selection, chosen)


@inline
def _next_stage(plan: TrainingPlan, team: Team, i: Any) -> None:
    """Move agent `i` on from training to its first test, from one test to the next, or from the
    last test to a new round.

    The draws of a test depend only on the agent and the round, so they never affect training or
    another test.
    """
    place, stream = team.places[i], team.envs.streams[i]
    if place.stage == TRAINING:
        place.world = stream.counter
    else:
        team.returns[i, place.stage - 1, place.rounds_done] = place.total / plan.test_games
    place.episodes_done, place.total = 0, 0.0
    if place.stage < len(plan.test_contexts):
        team.envs.contexts[i] = plan.test_contexts[place.stage]
        _make_context_own(team, i)
        stream.counter = absorb(place.tests_key, place.rounds_done)
        place.stage += 1
    else:
        stream.counter = place.world
        place.rounds_done += 1
        place.stage = TRAINING if place.rounds_done < team.returns.shape[2] else DONE


@inline
def _next_episode(tables: Tables, plan: TrainingPlan, team: Team, i: Any, stop: Array) -> None:
    """Begin the next training or test episode of agent `i`, unless it has played all of them."""
    place, state = team.places[i], team.envs.states[i]
    while place.stage != DONE and not stop[0]:
        if place.episodes_done == (
            plan.train_games if place.stage == TRAINING else plan.test_games
        ):
            _next_stage(plan, team, i)
            continue
        table = tables[0] if place.stage == TRAINING else tables[1]
        start_episode(table, state, team.envs.streams[i])
        place.index, place.age, place.score = state[0], 0, 0.0
        if place.stage == TRAINING:
            _select_context(plan, team, i)
            return
        if task.status(table, state) == task.PLAYING:
            return
        place.episodes_done += 1


@kernel
def begin_turn(kind: Any, address: int) -> tuple[Any, Any, Any]:
    """Begin a new episode for each agent whose last one is over, and sort the agents into lists.

    Return how many agents are learning, are in a test, and need a first action for training. `kind`
    and `address` locate a stored tuple of the `Tables`, `TrainingPlan`, `Team`, unrolled actions
    and `stop` flag.
    """
    tables, plan, team, _, stop = unpin(kind, address)
    n_learning = n_tested = n_choosing = np.uint64(0)
    for k in range(team.n_over[0]):
        i = team.lists[CHOOSING, n_choosing] = team.lists[OVER, k]
        _next_episode(tables, plan, team, i, stop)
        team.is_done[i] = team.places[i].stage == DONE
        n_choosing += np.uint64(team.places[i].stage == TRAINING)
    for i in range(np.uint64(len(team.places))):
        team.lists[LEARNING, n_learning] = team.lists[TESTED, n_tested] = i
        n_learning += np.uint64(team.places[i].stage == TRAINING)
        n_tested += np.uint64(team.places[i].stage > TRAINING)
    if plan.selection.mode == BY_STEP:
        for k in range(n_learning):
            i = team.lists[LEARNING, k]
            if team.places[i].train_steps == team.places[i].switch:
                _select_context(plan, team, i)
    return n_learning, n_tested, n_choosing


@inline
def _step(tables: Tables, team: Team, n_actions: int, n_learning: Any, n_tested: Any) -> None:
    """Step the envs of the agents that are learning, and then of those that are in a test."""
    outcomes = team.rewards, team.flags, team.flags
    for stage in range(2):
        agents, count = team.lists[stage], n_tested if stage == TESTED else n_learning
        for k in range(count):
            team.queues.waiting[k] = agents[k]
            team.taken[agents[k]] = team.actions[agents[k]]
        noisy_steps(
            tables[stage], team.envs, team.taken, n_actions, team.queues, count, outcomes, True
        )


@inline
def _step_packed(packed: Packed, team: Team, n_actions: Any) -> None:
    """Step the envs of all agents that train together, using a table of fixed-size outcome records.

    The env of an agent that has finished restarts, and nothing reads the result.
    """
    size, outcomes = np.uint64(len(team.places)), (team.following, team.rewards, team.flags)
    step_block(
        packed, team.envs, team.actions, n_actions, team.is_done, outcomes, np.uint64(0), size
    )
    for i in range(size):
        team.envs.states[i, 0] = team.following[i]


@kernel
def take_steps(kind: Any, address: int, n_learning: Any, n_tested: Any) -> None:
    """Step each agent's env with its chosen action, and list the agents whose episode is over."""
    tables, plan, team, actions, _ = unpin(kind, address)
    if len(plan.rows):
        _step_packed(Packed(tables[0], plan.rows), team, np.uint64(len(actions)))
    else:
        _step(tables, team, len(actions), n_learning, n_tested)
    n_over = np.uint64(0)
    for i in range(np.uint64(len(team.places))):
        place = team.places[i]
        place.age += 1
        place.score += team.rewards[i]
        ended = task.status(tables[0], team.envs.states[i]) != task.PLAYING
        team.lists[OVER, n_over] = i
        n_over += np.uint64((ended | (place.age == plan.time_limit)) & (place.stage != DONE))
    for k in range(n_over):
        place = team.places[team.lists[OVER, k]]
        place.total += place.score
        place.episodes_done += 1
    team.n_over[0] = n_over
