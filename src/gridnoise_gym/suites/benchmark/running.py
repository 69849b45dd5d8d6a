"""Some agents of one learner in one cell, by the fastest way that fits."""

import functools
from typing import Any

import numpy as np

from gridnoise_gym import checks
from gridnoise_gym.agents.policies import AgentPolicy, GreedyPolicy, States
from gridnoise_gym.agents.seeding import agent_seeds
from gridnoise_gym.envs.selectors import ContextSchedule
from gridnoise_gym.experiments.base import Arrays
from gridnoise_gym.experiments.conditions import make_env
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import check_stop
from gridnoise_gym.mdp.model import MDP
from gridnoise_gym.suites.benchmark.boards import board_scorers
from gridnoise_gym.suites.benchmark.budget import Budget, budgeted
from gridnoise_gym.suites.benchmark.cells import NOISE_SEED, TEST_BOARDS, TRAINING_BOARDS, Cell
from gridnoise_gym.suites.benchmark.scoring import Scorer
from gridnoise_gym.suites.train_test.learners import LearnerEntry
from gridnoise_gym.suites.train_test.populations import batched_dqns, tabular_population
from gridnoise_gym.suites.train_test.worlds import World

EPISODES = 2000  # for each score of an agent that acts by chance


def world_of(cell: Cell, learner: LearnerEntry | None) -> World:
    """The clean env of a cell, as a learner wants to see it."""
    is_boards = cell.track == "boards"
    world = World(
        cell.env | {"noise_seed": NOISE_SEED} | ({"boards": TRAINING_BOARDS} if is_boards else {})
    )
    if learner is None:
        return world
    return world.preferring("grid" if is_boards and learner.is_batched else learner.obs_type)


def _scorers(cell: Cell, world: World) -> list[Scorer]:
    env: Any = make_env(world.entry, **cell.context)
    if cell.track == "boards":
        return list(board_scorers(env, TEST_BOARDS, EPISODES // len(TEST_BOARDS)))

    def play(actor: Any, seed: int) -> Array:
        return world.evaluator([cell.context], EPISODES, False, NOISE_SEED).play(actor, seed)

    return [Scorer(MDP.from_env(env), States.of(env.unwrapped), play)]


def run_cell(
    cell: Cell, learner: LearnerEntry | None, agents: range, seed: int, stop: Array
) -> Arrays:
    """The results of a job. With no `learner`, each agent plays the solver's policy."""
    world, seeds = world_of(cell, learner), agent_seeds(seed, agents)
    scorers = _scorers(cell, world)
    found = np.full(
        (len(seeds), len(cell.checkpoints), len(scorers), 2), np.nan
    )  # return, is exact

    def look(number: int, k: int, agent: Any) -> None:
        check_stop(stop)
        test_seed = int(seeds[number]) + ((k + 1) << 48)
        found[number, k] = [scorer.value_of(AgentPolicy(agent), test_seed) for scorer in scorers]

    schedule = ContextSchedule(cell.stages, "steps")
    if learner is None:
        found[:] = [(each.mdp.evaluate(each.mdp.solve().policy).value, 1) for each in scorers]
    elif learner.is_tabular and world.is_enumerable:
        population = tabular_population(world, learner, agents, seed)
        q = population.q_after(cell.checkpoints, schedule, stop=stop)
        for place in np.ndindex(q.shape[:2]):
            check_stop(stop)
            found[place] = scorers[0].value_of(GreedyPolicy(q[place]), 0)
    elif learner.is_batched:
        dqns = batched_dqns(world, learner, agents, seed)
        dqns.train_steps(cell.checkpoints, schedule, stop=stop)
        for number, k in np.ndindex(found.shape[:2]):
            look(number, k, dqns.agent(number, cell.checkpoints[k]))
    else:
        for number, own_seed in enumerate(seeds.tolist()):
            _train_object(cell, world, learner, own_seed, functools.partial(look, number), stop)
    if np.isnan(found).any():
        raise checks.GridnoiseError("The agent cut its own scoring short, so a score is missing.")
    returns, bounds = found[..., 0], [[each.random, each.optimal] for each in scorers]
    scores = [scorer.score(returns[..., k]) for k, scorer in enumerate(scorers)]
    return {
        "seeds": seeds,
        "scores": np.mean(scores, axis=0),
        "returns": returns.mean(axis=2),
        "exact": found[..., 1].all(axis=(1, 2)),
        "bounds": np.tile(np.mean(bounds, axis=0), (len(seeds), 1)),
    }


def _train_object(
    cell: Cell, world: World, learner: LearnerEntry, seed: int, look: Any, stop: Array
) -> None:
    """Call `look(k, agent)` at each checkpoint."""
    numbers = iter(range(len(cell.checkpoints)))

    def at_checkpoint() -> None:
        if budget.agent is None:
            raise checks.GridnoiseError(
                "The agent reached a checkpoint in __init__. Take those steps in learn."
            )
        look(next(numbers), budget.agent)

    budget = Budget(cell, at_checkpoint, stop)
    env = budgeted(make_env(world.entry), budget)
    env.reset(seed=seed)  # so that results repeat even if the agent never seeds its env
    budget.spend(lambda: learner.make(env, seed))
