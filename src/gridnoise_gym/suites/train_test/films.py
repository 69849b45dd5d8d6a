"""Pictures of policies: GIFs of their episodes, and heatmaps of where they go."""

import functools
import io
import itertools
import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from PIL import Image, ImageDraw, ImageFont

from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.noise import level_name, level_of
from gridnoise_gym.report import plots
from gridnoise_gym.report.page import Page
from gridnoise_gym.suites.train_test import pictures
from gridnoise_gym.tasks import Task
from gridnoise_gym.tasks.drawing import BACKGROUND, WHITE, YELLOW

# In pixels: the width of a GIF and of one panel, the height of a caption, and a margin.
_WIDTH, _PANEL, _BAND, _GAP = 960, 320, 46, 8
_JUMP = (255, 70, 200)
_STEP_MS, _JUMP_MS, _END_MS = 220, 700, 2000


def write(page: Page, problem: Problem, tables: Tables, prefix: str = "") -> None:
    """Add heatmaps of one agent's steps to a report's page, and a GIF for each protocol."""
    films = tables["films"]
    level = level_name(level_of(films))
    if "occupancy" in tables and len(tables["occupancy"]):
        page.figure(
            f"{prefix}occupancy",
            heatmaps(problem, tables["occupancy"]),
            f"Where one agent's steps end, over {pictures.EPISODES} greedy episodes ({level}).",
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


def heatmaps(problem: Problem, occupancy: pd.DataFrame) -> Figure:
    """Draw where an agent's steps end, with a panel for each protocol and stage of training.

    All panels share one scale of colours.
    """
    height, width = shape = problem.task.board_shape or (1, 1)
    walls = getattr(problem.task, "walls", np.zeros(shape))
    parts = occupancy.groupby(["protocol", "training_games"], sort=False)
    stages = occupancy["training_games"].nunique()
    side = min(7.5 / stages, 2.2 * max(1, width / height))
    figure, all_axes = plots.panels(len(parts), stages, (side + 0.3, side * height / width + 0.45))
    for axes, ((protocol, episodes), rows) in zip(all_axes, parts, strict=True):
        shares = np.zeros(shape)
        shares[rows["row"], rows["column"]] = rows["share"]
        axes.set_facecolor("#b9bfcc")
        image = axes.imshow(
            np.ma.masked_where(walls != 0, shares), "magma", vmin=0, vmax=occupancy["share"].max()
        )
        title = "\n".join(filter(None, [protocol, _stage_name(episodes)]))
        axes.set(title=title, xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
    figure.colorbar(image, ax=all_axes, label="share of steps", shrink=0.8)
    return figure


class _Panel(NamedTuple):
    """One step of one episode, before it is drawn."""

    state: bytes
    title: str
    line: str
    jumped: bool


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
            durations.append(_JUMP_MS if jumps else _STEP_MS)
        durations[-1] = _END_MS

    def draw(scene: list[_Panel]) -> Image.Image:
        return _side_by_side([_draw(problem.task, panel) for panel in scene])

    # With one palette for all frames, the file holds only the pixels that change.
    some = [[panel._replace(jumped=True) for panel in scenes[0]], *scenes[:: len(scenes) // 8 + 1]]
    sample = Image.fromarray(np.concatenate([draw(scene) for scene in some]))
    palette = sample.quantize(128, Image.Quantize.FASTOCTREE)
    frames = (draw(scene).quantize(palette=palette, dither=Image.Dither.NONE) for scene in scenes)
    file = io.BytesIO()
    next(frames).save(file, "GIF", save_all=True, append_images=frames, duration=durations, loop=0)
    return file.getvalue()


def _side_by_side(panels: list[Image.Image]) -> Image.Image:
    width, height = (side + _GAP for side in panels[0].size)
    columns = min(len(panels), max(1, (_WIDTH + 2 * _GAP) // width))
    rows = math.ceil(len(panels) / columns)
    whole = Image.new("RGB", (columns * width - _GAP, rows * height - _GAP), WHITE)
    for place, panel in enumerate(panels):
        row, column = divmod(place, columns)
        whole.paste(panel, (column * width, row * height))
    return whole


def _replay(problem: Problem, film: pd.DataFrame) -> Iterator[_Panel]:
    first = next(film.itertuples())
    # With any observation but an index, an env keeps the task's own states, which can be drawn.
    problem = problem.seen_as(next(iter(problem.task.obs_types), None))
    env: Any = problem.with_noise(level_of(film), noise_seed=first.noise_seed).env()
    state, title = env.unwrapped.state_records[0], _stage_name(first.training_games)
    env.reset(seed=int(first.seed))
    yield _Panel(state.tobytes(), title, "start", False)
    total = 0.0
    for step, action in zip(itertools.count(1), film["action"]):
        _, reward, ended, cut_off, info = env.step(
            int(action) if problem.task.n_actions else action
        )
        total, jumped = total + reward, info["jumped"]
        end = "  won" if info["is_success"] else "  over" if ended or cut_off else ""
        line = f"step {step}, return {total:z.4g}{end}"
        yield _Panel(state.tobytes(), title, line, jumped)


@functools.lru_cache(maxsize=64)
def _board(task: Task, state: bytes) -> Image.Image:
    board = Image.fromarray(task.picture(np.frombuffer(state, np.int64).copy()))
    width = _PANEL - _GAP if board.width < 1.6 * board.height else _WIDTH // 2
    return board.resize((width, max(board.height * width // board.width, 1)), Image.Resampling.BOX)


_font = functools.cache(ImageFont.load_default)


@functools.lru_cache(maxsize=16)  # An episode that has ended shows the same panel again and again.
def _draw(task: Task, panel: _Panel) -> Image.Image:
    board = _board(task, panel.state)
    frame = Image.new("RGB", (board.width, board.height + _BAND), BACKGROUND)
    frame.paste(board, (0, _BAND))
    pen = ImageDraw.Draw(frame)
    pen.text((10, 6), panel.title, YELLOW, _font(15))
    pen.text((10, 25), panel.line, WHITE, _font(15))
    if panel.jumped:
        pen.rectangle((0, 0, frame.width - 1, frame.height - 1), outline=_JUMP, width=4)
        pen.text((frame.width - 12, 10), "JUMP", _JUMP, _font(22), anchor="ra")
    return frame
