"""Pictures of policies: GIFs of their episodes, and heatmaps of where they go."""

import functools
import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd
from PIL import Image

from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.noise import level_name, level_of
from gridnoise_gym.report import panels
from gridnoise_gym.report.page import Page
from gridnoise_gym.report.panels import END_MS, PAUSE_MS, STEP_MS, Panel
from gridnoise_gym.suites.train_test import pictures
from gridnoise_gym.tasks.drawing import Canvas, picture_tile

_PANEL_WIDTH = 312  # pixels, so that three stages of training stand side by side


def write(page: Page, problem: Problem, tables: Tables, prefix: str = "") -> None:
    """Add heatmaps of one agent's steps to a report's page, and a GIF for each protocol."""
    films = tables["films"]
    level = level_name(level_of(films))
    if "occupancy" in tables and len(tables["occupancy"]):
        page.panels(
            f"{prefix}occupancy",
            heatmaps(problem, tables["occupancy"]),
            f"Where one agent's steps end, over {pictures.EPISODES} greedy episodes ({level}). "
            "The brighter a cell, the more steps end there. The numbers are percentages.",
        )
    for number, (protocol, rows) in enumerate(films.groupby("protocol", sort=False)):
        page.image(
            f"{prefix}policy{number}.gif",
            functools.partial(gif, problem, rows),
            f"{protocol}: the first {pictures.FILM_EPISODES} episodes of one agent ({level}), "
            f"for at most {pictures.FILM_STEPS} steps each. A pink frame marks a jump.",
        )


def _stage_name(episodes: int) -> str:
    return "" if episodes == pictures.NO_STAGE else f"after {episodes:,} episodes"


def heatmaps(problem: Problem, occupancy: pd.DataFrame) -> dict[str, list[Panel]]:
    """Draw where an agent's steps end, with a panel for each stage of training, by protocol.

    All panels share one scale of colours.
    """
    shape = problem.task.board_shape or (1, 1)
    walls = getattr(problem.task, "walls", np.zeros(shape))
    board = Image.fromarray(Canvas.of_walls(walls, picture_tile(shape)).pixels)
    hottest, groups = 100 * occupancy["share"].max(), dict[str, list[Panel]]()
    for (protocol, episodes), rows in occupancy.groupby(["protocol", "training_games"], sort=False):
        percent = np.zeros(shape)
        percent[rows["row"], rows["column"]] = 100 * rows["share"]
        draw = functools.partial(panels.heat_map, board, percent, hottest)
        groups.setdefault(protocol, []).append(Panel(draw, _stage_name(episodes)))
    return groups


def gif(problem: Problem, films: pd.DataFrame) -> bytes:
    """Replay recorded episodes from their seeds and actions, and return them as a GIF.

    The episodes play one after another, with the stages of training side by side.
    """
    scenes, durations = [], []
    for _, of_seed in films.groupby("seed", sort=False):
        stages = of_seed.groupby("training_games", sort=False)
        episodes = [list(_replay(problem, rows)) for _, rows in stages]
        for step in range(max(map(len, episodes))):
            scenes.append([episode[min(step, len(episode) - 1)] for episode in episodes])
            jumps = any(episode[step].jumped for episode in episodes if step < len(episode))
            durations.append(PAUSE_MS if jumps else STEP_MS)
        durations[-1] = END_MS
    return panels.gif(scenes, durations, _PANEL_WIDTH)


def _replay(problem: Problem, film: pd.DataFrame) -> Iterator[Panel]:
    first = next(film.itertuples())
    # With any observation but an index, an env keeps the task's own states, which can be drawn.
    problem = problem.seen_as(next(iter(problem.task.obs_types), None))
    env: Any = problem.with_noise(level_of(film), noise_seed=first.noise_seed).env()
    state, title = env.unwrapped.state_records[0], _stage_name(first.training_games)
    env.reset(seed=int(first.seed))
    yield Panel(functools.partial(panels.picture, problem.task, state.copy()), title, "start")
    total = 0.0
    for step, action in zip(itertools.count(1), film["action"]):
        _, reward, ended, cut_off, info = env.step(
            int(action) if problem.task.n_actions else action
        )
        total, jumped = total + reward, info["jumped"]
        end = "  won" if info["is_success"] else "  over" if ended or cut_off else ""
        line = f"step {step}, return {total:z.4g}{end}"
        yield Panel(
            functools.partial(panels.picture, problem.task, state.copy()), title, line, jumped
        )
