"""Training some agents of one benchmark entrant, and scoring them in the benchmark's cells."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.selectors import ContextSchedule
from gridnoise_gym.experiments.base import Arrays
from gridnoise_gym.experiments.env_entries import EnvEntry
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.learners.base import Curriculum, Group, Learner
from gridnoise_gym.learners.budget import Checkpoints
from gridnoise_gym.learners.entries import LearnerEntry
from gridnoise_gym.scoring.policies import OptimalPolicy, Policy
from gridnoise_gym.scoring.scores import Scores, score
from gridnoise_gym.suites.benchmark.cells import Cell, Version
from gridnoise_gym.suites.benchmark.scripted import ScriptedPolicy

OPTIMAL, SCRIPTED = "optimal", "scripted"


class Entrant(NamedTuple):
    """One entry of a benchmark file's `learners`.

    The optimal policy and the scripted rule learn nothing, so their `entry` is None.
    """

    name: str
    entry: LearnerEntry | None = None

    def plays(self, cell: Cell) -> bool:
        """Return whether this learner or baseline can run in a benchmark cell, or test setting.

        The scripted rule plays only Pacman, and a learner that replays boards needs generated ones.
        """
        if self.entry is None:
            return self.name == OPTIMAL or issubclass(cell.task_class, ScriptedPolicy.tasks)
        return cell.has_boards or not self.entry.needs_boards


def env_of(version: Version, cell: Cell) -> EnvEntry:
    """Return the env in which a benchmark cell trains, before the cell's noise is added."""
    boards = {"boards": version.boards_of(cell)} if cell.has_boards else {}
    return EnvEntry(cell.env | {"noise_seed": version.noise_seed} | boards)


def view_of(version: Version, cell: Cell, learner: Learner | None) -> str | None:
    """Return the type of observation that a learner prefers in a benchmark cell, if any."""
    if learner and learner.takes_offered_planes and cell.has_boards:
        return version.dqn_sees
    return learner.obs_type if learner else None


def curriculum_of(version: Version, cell: Cell, learner: Learner) -> Curriculum:
    """Return the problem and the schedule of noise on which a learner trains in a cell."""
    problem = env_of(version, cell).preferring(view_of(version, cell, learner))
    return Curriculum(problem, ContextSchedule(cell.stages, "steps"))


def problems_of(
    version: Version, cell: Cell, obs_type: str | None, boards: Sequence[int] | None = None
) -> list[Problem]:
    """Return the problems in which the agents of a benchmark cell are scored.

    A cell on generated boards has one problem for each test board, or for each of `boards` if those
    are given. Any other cell has a single problem.
    """
    env = env_of(version, cell).changed(cell.tested)
    problem = env.preferring(obs_type).with_noise(cell.context)
    if cell.has_boards:
        return list(problem.on_boards(version.test_boards if boards is None else boards))
    return [problem]


class _Tally:
    """The scores of some agents in one cell, collected as they pass their checkpoints."""

    def __init__(self, version: Version, cell: Cell, obs_type: str | None, group: Group) -> None:
        self._group, self._tests = group, problems_of(version, cell, obs_type)
        self._episodes = version.episodes // len(self._tests)
        self._trained_on = list[Problem]()  # scored only at the last checkpoint
        if cell.has_boards and version.is_detailed:
            boards = version.boards_of(cell)[: len(self._tests)]
            self._trained_on = problems_of(version, cell, obs_type, boards)
        self._n_checkpoints = len(version.checkpoints(cell))
        self._found: list[list[Scores]] = [[] for _ in group.agents]  # by agent and checkpoint
        self._training_scores = np.full(len(group.agents), np.nan)

    def look(self, number: int, k: int, policy: Policy) -> None:
        """Score an agent's policy in a benchmark cell's test envs, and keep the scores.

        `number` is the agent's position in its group, and `k` counts the times that it has been
        scored before.
        """
        seed = int(self._group.seeds[number]) + ((k + 1) << 48)

        def score_in(problems: list[Problem]) -> Scores:
            # All learners share one scale, even those that take blocked moves.
            episodes, stop = self._episodes, self._group.stop
            return score(policy, problems, masked=True, episodes=episodes, seed=seed, stop=stop)

        self._found[number].append(score_in(self._tests))
        if self._trained_on and k == self._n_checkpoints - 1:
            self._training_scores[number] = score_in(self._trained_on).scores.mean()

    def look_once(self, policy: Policy) -> None:
        """Score a policy that never changes in a benchmark cell's test envs.

        The one result is recorded for every agent, and for every point of training at which a score
        is due.
        """
        self.look(0, self._n_checkpoints - 1, policy)
        self._found = [self._found[0] * self._n_checkpoints for _ in self._found]
        self._training_scores[:] = self._training_scores[0]

    def results(self) -> Arrays:
        """Return the scores collected in a benchmark cell, as arrays with a row for each agent."""
        is_whole = all(len(looks) == self._n_checkpoints for looks in self._found)
        if not is_whole or (self._trained_on and np.isnan(self._training_scores).any()):
            raise checks.GridnoiseError("The agent cut its scoring short, so a score is missing.")

        def gathered(name: str) -> Array:
            return np.array([[getattr(each, name) for each in looks] for looks in self._found])

        scores = gathered("scores")  # by agent, checkpoint and problem
        bounds = [gathered(name)[:, 0].mean(axis=1) for name in ("random", "optimal")]
        results = {
            "scores": scores.mean(axis=2),
            "returns": gathered("returns").mean(axis=2),
            "exact": gathered("is_exact").all(axis=1),
            "blocked_moves": gathered("takes_blocked_moves").any(axis=1),
            "bounds": np.stack(bounds, axis=1),
        }
        if self._trained_on:
            results |= {"board_scores": scores[:, -1], "training_scores": self._training_scores}
        return results


def run_cells(
    version: Version, cells: Sequence[Cell], entrant: Entrant, group: Group
) -> list[Arrays]:
    """Train a group of agents once, and score them in all the cells that share that training.

    The result has one dict of arrays for each cell.
    """
    first, learner = cells[0], entrant.entry.learner if entrant.entry else None
    obs_type = view_of(version, first, learner)
    tallies = [_Tally(version, cell, obs_type, group) for cell in cells]

    def look(number: int, k: int, policy: Policy) -> None:
        for each in tallies:
            each.look(number, k, policy)

    if learner:
        curriculum = curriculum_of(version, first, learner)
        checkpoints = Checkpoints(version.checkpoints(first), "steps", version.is_detailed)
        learner.train(group, curriculum, checkpoints, look)
    else:
        for each in tallies:
            each.look_once(OptimalPolicy() if entrant.name == OPTIMAL else ScriptedPolicy())
    return [each.results() for each in tallies]
