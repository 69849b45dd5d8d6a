"""Recording the data for pictures of a policy: a few episodes' actions, and where many go."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.experiments import config
from gridnoise_gym.experiments.base import Arrays, Tables
from gridnoise_gym.experiments.conditions import read_levels
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.noise import Level, Observed, completed, is_noisy
from gridnoise_gym.report import statistics
from gridnoise_gym.scoring.episodes import Evaluator
from gridnoise_gym.scoring.policies import Policy

EPISODES = 100  # the episodes that one heatmap counts
# A GIF shows the first episodes, none of them picked for its looks.
FILM_EPISODES, FILM_STEPS = 3, 60
MAX_STAGES = 8
NO_STAGE = -1  # stands for the number of training episodes, for an agent that does not train


class Pictures(NamedTuple):
    """The numbers of training episodes after which a policy is pictured, and the noise level."""

    stages: list[int]
    level: Level


def read_stages(given: object, last: int) -> list[int]:
    """Check the numbers of training episodes after which to take pictures, and sort them."""
    stages = sorted(set(config.each("stages", given, lambda n: checks.integer("it", n, 0, last))))
    if len(stages) > MAX_STAGES:
        raise checks.GridnoiseError(f"a picture has room for {MAX_STAGES} stages.")
    return stages


def read_pictures(entry: object, levels: list[Level], episodes: int) -> Pictures:
    """Check a file's key `pictures`, and return when and at which noise level to take them.

    By default they are taken after 1%, 10% and all of the `episodes` of training, at the first of
    `levels` that has noise.
    """
    given = config.table({} if entry is True else entry, Pictures._fields)
    noisy = list(filter(is_noisy, levels))
    chosen = read_levels(given["level"], "level") if "level" in given else (noisy or levels)[:1]
    chosen = [completed(level, levels[0]) for level in chosen]
    if len(chosen) != 1 or chosen[0] not in levels:
        raise checks.GridnoiseError("level must be one of the experiment's levels.")
    stages = given.get("stages", [episodes // 100, episodes // 10, episodes])
    return Pictures(read_stages(stages, episodes), chosen[0])


class Camera:
    """Records how policies play at one noise level of one MDP, always from the same seeds."""

    def __init__(self, problem: Problem, level: Level, seed: int, stop: Array) -> None:
        self._problem, self._level, self._stop = problem, level, stop
        self._seed_of_ties, self._seed = seed, (seed + 2**45) % 2**62
        self._films: list[Array] = []
        self._occupancies: list[Array] = []

    def record(self, observe: Observed, policy: Policy, seed: int | None = None) -> None:
        """Play a policy for some episodes, and record them for a report's GIFs and heatmaps.

        The record has the actions of the first episodes, and the share of steps that end in each
        cell of the board. `seed` breaks the policy's ties. By default it is the recorder's own.
        """
        problem = self._problem.seen_as("index") if policy.needs_indices else self._problem
        actor = policy.actor(self._seed_of_ties if seed is None else seed)
        # With a render mode the states stay the task's own, and do not become indices of a table.
        evaluator = Evaluator(problem, [self._level], EPISODES, observe, render_mode="rgb_array")
        task, states = evaluator.native.task, evaluator.native.state_records
        film = np.full((FILM_EPISODES, FILM_STEPS), np.nan)
        counts = np.zeros(task.board_shape or (0, 0))
        for number, step in enumerate(evaluator.steps(actor, self._seed, self._stop)):
            if number < FILM_STEPS:
                filmed = step.playing < FILM_EPISODES
                film[step.playing[filmed], number] = step.actions[filmed]
            for cell in filter(None, map(task.player_cell, states[step.playing])):
                counts[cell] += 1
        self._films.append(film)
        self._occupancies.append(counts / max(counts.sum(), 1))

    def arrays(self) -> Arrays:
        """Return the recorded episodes' seeds, actions and shares of steps in each board cell.

        Each array has one row, because only the first agent is recorded.
        """
        return {
            "film_seeds": np.array([[self._seed, self._problem.noise.noise_seed]]),
            "film_actions": np.array([self._films]),
            "occupancy": np.array([self._occupancies]),
        }


def tabulate(results: Arrays, *axes: statistics.Axis) -> Tables:
    """Turn the arrays of an agent's recorded episodes into the tables `films` and `occupancy`.

    The first has the action at each step, and the second the share of steps in each cell of the
    board. `axes` label the recordings.
    """
    (seed, noise_seed), occupancy = results["film_seeds"][0], results["occupancy"][0]
    n_episodes, n_steps = results["film_actions"].shape[-2:]
    episodes = [{"noise_seed": noise_seed, "seed": seed + episode} for episode in range(n_episodes)]
    films = statistics.labels([*axes, episodes, statistics.axis("step", range(1, n_steps + 1))])
    tables = {"films": films.assign(action=results["film_actions"].ravel()).dropna()}
    if (tables["films"]["action"] % 1 == 0).all():
        tables["films"] = tables["films"].astype({"action": int})
    if occupancy.any():
        rows, columns = map(statistics.axis, ("row", "column"), map(range, occupancy.shape[1:]))
        cells: pd.DataFrame = statistics.labels([*axes, rows, columns])
        tables["occupancy"] = cells.assign(share=occupancy.ravel()).query("share > 0")
    return tables
