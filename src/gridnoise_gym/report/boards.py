"""Pictures of numbered boards."""

import textwrap
from collections.abc import Mapping

import pandas as pd
from matplotlib.figure import Figure

from gridnoise_gym.tasks.boards import BoardTask

_SIDE = 1.5  # inches


def gallery(rows: Mapping[str, tuple[BoardTask, pd.DataFrame]]) -> Figure:
    """Draw a labelled row of boards for each entry. Its frame has their `board` and `title`."""
    columns = max(len(frame) for _, frame in rows.values())
    figure = Figure((_SIDE * columns + 0.5, (_SIDE + 0.35) * len(rows)), layout="constrained")
    grid = figure.subplots(len(rows), columns, squeeze=False)
    for line, (label, (task, frame)) in zip(grid, rows.items(), strict=True):
        for axes in line:
            axes.set(xticks=[], yticks=[], frame_on=False)
        for axes, board, title in zip(line, frame["board"], frame["title"], strict=False):
            axes.imshow(task.picture(task.start_on(int(board))))
            axes.set_title(f"board {board}\n{title}")
        line[0].set_ylabel(textwrap.fill(label, 22))
    return figure
