"""Training and scoring some agents of one learner in one cell."""

from typing import Any

import numpy as np

from gridnoise_gym import checks
from gridnoise_gym.agents.evaluation import Actor
from gridnoise_gym.agents.policies import Policy, SolvedPolicy, States
from gridnoise_gym.envs.selectors import ContextSchedule
from gridnoise_gym.experiments.base import Arrays
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import check_stop
from gridnoise_gym.mdp.model import MDP
from gridnoise_gym.suites.benchmark.boards import board_scorers
from gridnoise_gym.suites.benchmark.cells import Cell, Version
from gridnoise_gym.training.budget import Checkpoints
from gridnoise_gym.training.entries import LearnerEntry
from gridnoise_gym.training.scoring import Scorer
from gridnoise_gym.training.trainer import Curriculum, Group, trainer_for
from gridnoise_gym.training.worlds import World, make_env


def world_of(version: Version, cell: Cell, learner: LearnerEntry | None) -> World:
    """Return the clean env of a cell, as a learner wants to see it."""
    boards = {"boards": version.training_boards} if cell.track == "boards" else {}
    world = World(cell.env | {"noise_seed": version.noise_seed} | boards)
    if learner is None:
        return world
    is_dense = boards and learner.algorithm == "batched_dqn"  # which otherwise takes the default
    return world.preferring("grid" if is_dense else learner.obs_type)


def scorers_of(version: Version, cell: Cell, world: World) -> list[Scorer]:
    """Return a scorer for each MDP in which a cell's agents are scored."""
    env: Any = make_env(world.entry, **cell.context)
    if cell.track == "boards":
        boards = version.test_boards
        return list(board_scorers(env, boards, version.episodes // len(boards)))

    def play(actor: Actor, seed: int) -> Array:
        evaluator = world.evaluator([cell.context], version.episodes, False, version.noise_seed)
        return evaluator.play(actor, seed)

    return [Scorer(MDP.from_env(env), States.of(env.unwrapped), play)]


def run_cell(version: Version, cell: Cell, learner: LearnerEntry | None, group: Group) -> Arrays:
    """Return the results of a job. With no `learner`, each agent plays the solver's policy."""
    world, seeds, steps = world_of(version, cell, learner), group.seeds, version.checkpoints(cell)
    scorers = scorers_of(version, cell, world)
    found = np.full((len(seeds), len(steps), len(scorers), 2), np.nan)  # return, is exact

    def look(number: int, k: int, policy: Policy) -> None:
        check_stop(group.stop)
        test_seed = int(seeds[number]) + ((k + 1) << 48)
        found[number, k] = [scorer.value_of(policy, test_seed) for scorer in scorers]

    if learner is None:
        found[:] = [each.value_of(SolvedPolicy(each.mdp.solve().policy)) for each in scorers]
    else:
        curriculum = Curriculum(ContextSchedule(cell.stages, "steps"))
        trainer_for(learner, world).train(group, curriculum, Checkpoints(steps, "steps"), look)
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
