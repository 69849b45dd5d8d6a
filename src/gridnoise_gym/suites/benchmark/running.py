"""Training and scoring some agents of one entrant in the cells of one training."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym import checks
from gridnoise_gym.agents.evaluation import Actor
from gridnoise_gym.agents.policies import Policy, SolvedPolicy, States
from gridnoise_gym.envs.selectors import ContextSchedule
from gridnoise_gym.experiments.base import Arrays
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.threads import check_stop
from gridnoise_gym.mdp.model import MDP
from gridnoise_gym.suites.benchmark.cells import Cell, Version
from gridnoise_gym.suites.benchmark.scripted import ScriptedPolicy
from gridnoise_gym.training.boards import board_scorers
from gridnoise_gym.training.budget import Checkpoints
from gridnoise_gym.training.entries import LearnerEntry
from gridnoise_gym.training.scoring import Scorer
from gridnoise_gym.training.trainer import Curriculum, Group, trainer_for
from gridnoise_gym.training.worlds import World, make_env

OPTIMAL, SCRIPTED = "optimal", "scripted"


class Entrant(NamedTuple):
    """An entry of `learners`. `OPTIMAL` and `SCRIPTED` learn nothing, and have no `learner`."""

    name: str
    learner: LearnerEntry | None = None

    def plays(self, cell: Cell) -> bool:
        """Return whether it runs in a cell: the script needs Pacman, and replay needs boards."""
        if self.learner is None:
            return self.name == OPTIMAL or cell.env["id"].startswith("Pacman")
        return cell.has_boards or self.learner.is_own or not self.learner.settings.get("replay")


def world_of(version: Version, cell: Cell, learner: LearnerEntry | None) -> World:
    """Return the clean env of a cell, as a learner wants to see it."""
    boards = {"boards": version.boards_of(cell)} if cell.has_boards else {}
    world = World(cell.env | {"noise_seed": version.noise_seed} | boards)
    if learner is None:
        return world
    if learner.algorithm == "batched_dqn" and boards:  # elsewhere it takes the default
        return world.preferring(version.dqn_sees)
    return world.preferring(learner.obs_type)


def scorers_of(
    version: Version, cell: Cell, world: World, boards: Sequence[int] | None = None
) -> list[Scorer]:
    """Return a scorer for each MDP in which a cell's agents are scored, or for other `boards`."""
    env: Any = make_env(world.entry, **cell.context, **cell.tested)
    if cell.has_boards:
        boards = version.test_boards if boards is None else boards
        return list(board_scorers(env, boards, version.episodes // len(boards)))

    def play(actor: Actor, seed: int) -> Array:
        evaluator = world.evaluator([cell.context], version.episodes, False, version.noise_seed)
        return evaluator.play(actor, seed)

    return [Scorer(MDP.from_env(env), States.of(env.unwrapped), play)]


class _Scores:
    """The returns of some agents in one cell, as they pass their checkpoints."""

    def __init__(self, version: Version, cell: Cell, world: World, group: Group) -> None:
        self._group, self._tests = group, scorers_of(version, cell, world)
        self._trained_on = list[Scorer]()  # scored only at the last checkpoint
        if cell.has_boards and version.is_detailed:
            boards = version.boards_of(cell)[: len(self._tests)]
            self._trained_on = scorers_of(version, cell, world, boards)
        shape = len(group.agents), len(version.checkpoints(cell))
        self._found = np.full((*shape, len(self._tests), 2), np.nan)  # return, is exact
        self._training_scores = np.full(len(group.agents), np.nan)

    def look(self, number: int, k: int, policy: Policy) -> None:
        """Score an agent's policy at checkpoint `k`."""
        seed = int(self._group.seeds[number]) + ((k + 1) << 48)

        def value_in(scorer: Scorer) -> tuple[float, bool]:
            check_stop(self._group.stop)
            return scorer.value_of(policy, seed)

        self._found[number, k] = [value_in(scorer) for scorer in self._tests]
        if self._trained_on and k == self._found.shape[1] - 1:
            scores = [scorer.score(value_in(scorer)[0]) for scorer in self._trained_on]
            self._training_scores[number] = np.mean(scores)

    def take(self, policy_in: Callable[[Scorer], Policy]) -> None:
        """Let all agents play one policy for each MDP, at all checkpoints."""
        self._found[:] = [each.value_of(policy_in(each)) for each in self._tests]
        if scores := [each.score(each.value_of(policy_in(each))[0]) for each in self._trained_on]:
            self._training_scores[:] = np.mean(scores)

    def results(self) -> Arrays:
        """Return what a job stores of them."""
        found, tests = self._found, self._tests
        if np.isnan(found).any() or (self._trained_on and np.isnan(self._training_scores).any()):
            raise checks.GridnoiseError("The agent cut its scoring short, so a score is missing.")
        scores = np.array([each.score(found[:, :, k, 0]) for k, each in enumerate(tests)])
        bounds = np.mean([[each.random, each.optimal] for each in tests], axis=0)
        results = {
            "scores": scores.mean(axis=0),
            "returns": found[..., 0].mean(axis=2),
            "exact": found[..., 1].all(axis=(1, 2)),
            "bounds": np.tile(bounds, (len(found), 1)),
        }
        if self._trained_on:
            results |= {"board_scores": scores[..., -1].T, "training_scores": self._training_scores}
        return results


def run_cells(
    version: Version, cells: Sequence[Cell], entrant: Entrant, group: Group
) -> list[Arrays]:
    """Train a group's agents once, and return their results in cells that share that training."""
    first, learner = cells[0], entrant.learner
    world = world_of(version, first, learner)
    tallies = [_Scores(version, cell, world, group) for cell in cells]

    def look(number: int, k: int, policy: Policy) -> None:
        for each in tallies:
            each.look(number, k, policy)

    if learner:
        curriculum = Curriculum(ContextSchedule(first.stages, "steps"))
        checkpoints = Checkpoints(version.checkpoints(first), "steps", version.is_detailed)
        trainer_for(learner, world).train(group, curriculum, checkpoints, look)
    else:
        for each in tallies:
            each.take(_solved if entrant.name == OPTIMAL else lambda scorer: ScriptedPolicy())
    return [each.results() for each in tallies]


def _solved(scorer: Scorer) -> Policy:
    return SolvedPolicy(scorer.mdp.solve().policy)
