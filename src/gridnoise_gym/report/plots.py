"""The styles, panels, lines, bars and legends that the reports' figures share."""

import math
import re
import textwrap
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, TypeVar

import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from gridnoise_gym import noise
from gridnoise_gym.noise import CLEAN, FIELDS, columns_of, level_name, level_of
from gridnoise_gym.report.panels import WIDE, Panel

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e8eaef",
    "legend.frameon": False,
    "pdf.fonttype": 42,
    "text.parse_math": False,  # a "$" in a user's name is a dollar sign
}
# Okabe and Ito's colours, which readers with any colour vision tell apart.
COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
GREY = "#7a8190"
_DASHES = ("-", "-.", (0, (5, 2)), (0, (1, 1)))  # the next is taken when the colours run out
MAX_PANELS = 20
# These are the labels that Matplotlib gives to artists that were given none.
_UNNAMED = re.compile(r"_nolegend_|_(child|container)\d+|")
T = TypeVar("T")
Size = tuple[float, float]  # the width and the height of a panel, in inches
_GALLERY_COLUMNS, _GALLERY_WIDTH = 4, 8.0  # The width is in inches.


def styles(names: Iterable[str]) -> dict[str, dict[str, Any]]:
    """Choose a colour and a line style for each name. Baselines get fixed, broken lines."""
    result: dict[str, dict[str, Any]] = {}
    coloured = 0
    for name in dict.fromkeys(names):
        if name == "random":
            result[name] = {"color": GREY, "linestyle": ":"}
        elif name in ("optimal", "greedy"):
            result[name] = {"color": "#1d2330", "linestyle": "--"}
        elif name == "clean_optimal":
            result[name] = {"color": COLOURS[2], "linestyle": (0, (1, 1.5))}
        else:
            lap, colour = divmod(coloured, len(COLOURS))
            result[name] = {"color": COLOURS[colour], "linestyle": _DASHES[lap % len(_DASHES)]}
            coloured += 1
    return result


def panels(
    count: int, columns: int, size: Size, sharex: bool = False, sharey: bool = True
) -> tuple[Figure, list[Axes]]:
    """Create a figure with a grid of `count` panels, each of `size` inches, and return both."""
    columns = min(columns, count)
    rows = math.ceil(count / columns)
    figure = Figure((max(size[0] * columns, 5.5), size[1] * rows + 0.6), layout="constrained")
    grid = figure.subplots(rows, columns, sharex=sharex, sharey=sharey, squeeze=False)
    axes = list(grid.flat)
    for spare in axes[count:]:
        spare.remove()
    for lowest in axes[count - columns : count]:
        lowest.tick_params(labelbottom=True)
    return figure, axes[:count]


def titled_panels(
    parts: Iterable[tuple[str, pd.DataFrame]], columns: int, size: Size, **sharing: bool
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """Create a figure with one titled panel for each pair of a title and a data frame.

    Return the figure, and a list that pairs each panel with its data frame.
    """
    titles, frames = zip(*parts, strict=True)
    figure, all_axes = panels(len(titles), columns, size, **sharing)
    for axes, title in zip(all_axes, titles, strict=True):
        axes.set_title(title)
    return figure, list(zip(all_axes, frames, strict=True))


def band(axes: Axes, frame: pd.DataFrame, x: str, label: str, **style: Any) -> None:
    """Plot the means of a summary against `x` as a line, with their intervals as a shaded band."""
    frame = frame.sort_values(x)
    if len(frame) == 1:
        error = frame["ci_high"] - frame["value"]
        axes.errorbar(frame[x], frame["value"], error, color=style["color"], linestyle="none")
        style = style | {"marker": "o", "markersize": 4}
    axes.plot(frame[x], frame["value"], label=label, linewidth=1.4, **style)
    axes.fill_between(
        frame[x], frame["ci_low"], frame["ci_high"], color=style["color"], alpha=0.25, linewidth=0
    )


def legend(figure: Figure) -> None:
    """Add one legend above all panels of a figure, in as many columns as fit its width."""
    # Matplotlib's own search leaves out every label that starts with "_", as a user's name may.
    named: dict[str, Any] = {}
    for axes in figure.axes:
        artists: list[Any] = [*axes.lines, *axes.patches, *axes.containers]
        for artist in artists:
            if not _UNNAMED.fullmatch(name := artist.get_label() or ""):
                named.setdefault(name, artist)
    for columns in range(min(len(named), 5), 0, -1):
        figure.legends.clear()
        box = figure.legend(
            named.values(), ["-"] * len(named), loc="outside upper center", ncols=columns
        )
        for text, name in zip(box.get_texts(), named, strict=True):
            text.set_text(textwrap.fill(name, 32))
        width, height = (side / figure.dpi for side in box.get_window_extent().size)
        if width < figure.get_figwidth() - 0.2 or columns == 1:
            # `panels` leaves room for one row of the legend.
            figure.set_figheight(figure.get_figheight() + max(height - 0.3, 0))
            return


def sweeps(frame: pd.DataFrame) -> list[tuple[str, str, pd.DataFrame]]:
    """Split a summary into series of noise levels in which only one field of the noise varies.

    Each series is returned as its title, the column that varies, and its rows. The longest series
    come first, and every level is in at least one.
    """
    columns, found = columns_of(frame), []
    left = frame[columns].drop_duplicates(ignore_index=True)
    while len(left):
        series = (
            (varied, rows.drop(columns=varied))
            for varied in reversed(columns)
            for _, rows in left[left[varied] < math.inf].groupby(
                [c for c in columns if c != varied]
            )
        )
        varied, fixed = max(series, key=lambda each: len(each[1]))
        left = left.drop(fixed.index)
        shown = (
            f"{name} = {value:g}"
            for name, value in level_of(fixed).items()
            if name in CLEAN or value != FIELDS[name].default
        )
        rows = frame.merge(fixed.head(1))
        found.append((", ".join(shown), varied, rows[rows[varied] < math.inf]))
    return found


def some(parts: list[T]) -> list[T]:
    """Pick at most `MAX_PANELS` evenly spaced items of a list, to draw a panel for each.

    More panels could not be read, and would take minutes to draw.
    """
    count = min(len(parts), MAX_PANELS)
    return [parts[k * (len(parts) - 1) // max(count - 1, 1)] for k in range(count)]


def against_noise(frame: pd.DataFrame, series: str, y_label: str) -> tuple[Figure, list[Axes]]:
    """Plot the means of a summary against the noise level, with a line for each `series` value."""
    parts, style = some(sweeps(frame)), styles(frame[series])
    figure, all_axes = panels(len(parts), 3, (4.4 if len(parts) < 3 else 3.2, 3.1))
    for axes, (title, x, rows) in zip(all_axes, parts, strict=True):
        for name, line in rows.groupby(series, sort=False):
            band(axes, line, x, name, marker="o", markersize=3, **style[name])
        axes.set(title=title, xlabel=x.replace("_", " "))
        _spread_decades(axes, rows[x])
    all_axes[0].set_ylabel(y_label)
    if len(style) > 1:
        legend(figure)
    return figure, all_axes


def _spread_decades(axes: Axes, values: pd.Series) -> None:
    """Make the x axis logarithmic if the noise levels span more than three powers of ten.

    The level 0 is drawn one step to the left of the smallest positive level.
    """
    least = values[values > 0].min()
    if values.max() > 1000 * least:
        axes.set_xscale("symlog", linthresh=least)
        decades = range(math.ceil(math.log10(least)), math.floor(math.log10(values.max())) + 1)
        ticks = [10.0**n for n in decades[:: len(decades) // 8 + 1]]
        if (values == 0).any():
            ticks.insert(0, 0.0)
        axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
        axes.set_xlim(values.min() - least / 3, values.max() * 2)


def bars(
    axes: Axes, frame: pd.DataFrame, x: str, series: str, style: dict[str, dict[str, Any]]
) -> None:
    """Plot the means of a summary as bars with error bars, in a group for each value of `x`."""
    places = {value: place for place, value in enumerate(frame[x].unique())}
    groups = frame.groupby(series, sort=False)
    width = 0.8 / max(len(groups), 1)
    for k, (name, rows) in enumerate(groups):
        centres = rows[x].map(places) + (k + 0.5) * width - 0.4
        error = (rows["ci_high"] - rows["value"]).fillna(0)
        axes.bar(
            centres,
            rows["value"],
            width,
            yerr=error,
            label=name,
            color=style[name]["color"],
            error_kw={"linewidth": 1},
        )
    axes.set_xticks(list(places.values()), list(map(str, places)))
    axes.grid(axis="x", visible=False)


def by_level(
    frame: pd.DataFrame, columns: int, size: Size
) -> tuple[Figure, list[tuple[Axes, pd.DataFrame]]]:
    """Create a figure with a titled panel for each noise level in a frame.

    Return the figure, and a list that pairs each panel with the rows of its level.
    """
    parts = [(level_name(level), rows) for level, rows in some(noise.by_level(frame))]
    return titled_panels(parts, columns, size, sharex=True)


def lines_by_level(frame: pd.DataFrame, x: str, series: str, y_label: str) -> Figure:
    """Plot a summary against `x`, with a panel for each noise level and a line for each `series`
    value.
    """
    many = len(frame.groupby(columns_of(frame))) > 6
    columns, size = (5, (1.95, 1.7)) if many else (3, (3.1, 2.8))
    figure, parts = by_level(frame, columns, size)
    style = styles(frame[series])
    for axes, rows in parts:
        for name, line in rows.groupby(series, sort=False):
            band(axes, line, x, name, **style[name])
    label(figure, x.replace("_", " "), y_label)
    return figure


def label(figure: Figure, x_label: str, y_label: str) -> None:
    """Label the axes of all panels at once, and add the legend."""
    figure.supxlabel(x_label, fontsize=10)
    figure.supylabel(y_label, fontsize=10)
    legend(figure)


def gallery(groups: Mapping[str, Sequence[Panel]]) -> Figure:
    """Draw named groups of panels as one figure. Each group begins a new row."""
    first = next(iter(groups.values()))[0].draw()
    ratio = first.width / first.height
    most = _GALLERY_COLUMNS // 2 if ratio >= WIDE else _GALLERY_COLUMNS
    rows = [
        (name if start == 0 else "", group[start : start + most])
        for name, group in groups.items()
        for start in range(0, len(group), most)
    ]
    columns, width = max(len(row) for _, row in rows), _GALLERY_WIDTH / most
    n_lines = max(len(each.text.splitlines()) + 1 for _, row in rows for each in row)
    size = width * columns + 0.5, (width / ratio + 0.17 * n_lines + 0.2) * len(rows)
    figure = Figure(size, layout="constrained")
    grid = figure.subplots(len(rows), columns, squeeze=False)
    for line, (name, row) in zip(grid, rows, strict=True):
        for axes in line:
            axes.set(xticks=[], yticks=[], frame_on=False)
        for axes, panel in zip(line, row, strict=False):
            axes.imshow(panel.draw())
            axes.set_title(f"{panel.title}\n{panel.text}".strip(), fontsize=8)
        line[0].set_ylabel(textwrap.fill(name, 22))
    return figure
