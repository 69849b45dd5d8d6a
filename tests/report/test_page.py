"""A report's page."""

import sys

import pandas as pd
import pytest
from matplotlib.figure import Figure

from gridnoise_gym.report import plots
from gridnoise_gym.report.page import Page


def write(folder, workers):
    with Page(folder, "Lines", workers) as page:
        for slope in range(3):
            figure = Figure((2, 2))
            figure.subplots().plot([0, slope])
            page.figure(f"line{slope}", figure, f"Slope {slope}")
    return page.path.read_text()


def test_a_page_does_not_depend_on_who_draws_it(tmp_path):
    assert write(tmp_path / "one", 1) == write(tmp_path / "two", 2)
    assert len(list(tmp_path.glob("two/figures/*.pdf"))) == 3


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux draws in the background")
def test_an_error_in_the_background_reaches_the_caller(tmp_path):
    with pytest.raises(ZeroDivisionError), Page(tmp_path, "Broken", 2) as page:
        page.image("broken.png", lambda: 1 / 0, "")
    assert not page.path.exists()


@pytest.mark.parametrize(
    "names", [["plain", "_mine"], [f"q_learning (run {k})" for k in range(14)], ["W" * 30]]
)
def test_a_legend_names_every_line_of_every_panel_within_the_picture(names):
    figure, (first, second) = plots.panels(2, 2, (2.5, 2.5))
    for name, style in plots.styles(names).items():
        second.plot([0, 1], label=name, **style)
    first.axhline(0)
    first.bar([0], [1], yerr=[1])
    plots.legend(figure)
    figure.draw_without_rendering()
    (legend,) = figure.legends
    assert [text.get_text() for text in legend.get_texts()] == names
    assert len({str(style) for style in plots.styles(names).values()}) == len(names)
    assert all(figure.bbox.contains(*corner) for corner in legend.get_window_extent().corners())
    assert second.get_window_extent().height > 2 * figure.dpi


def test_a_table_fits_a_laptop_and_keeps_its_labels_on_a_phone(browser, tmp_path):
    labels = {"env": ["<b>Pacman", "<b>Pacman"], "agent": ["sarsa", "q_learning"]}
    chances = {f"over agent {k}": "0.50 [0.25, 0.75]" for k in range(10)}
    with Page(tmp_path, "Wide") as report:
        report.table(pd.DataFrame(labels | chances))
    page = browser.new_page(viewport={"width": 1280, "height": 720})
    page.goto(report.path.as_uri())
    table, cells = page.locator(".table"), page.locator("tbody tr:last-child td:visible")
    assert table.evaluate("table => table.scrollWidth - table.clientWidth") == 0
    assert cells.all_inner_texts() == ["<b>Pacman", "q_learning", *chances.values()]

    page.set_viewport_size({"width": 390, "height": 720})
    assert table.evaluate("table => (table.scrollLeft = 9999, table.scrollLeft)") > 0
    assert cells.all_inner_texts() == ["<b>Pacman\xa0· q_learning", *chances.values()]
    label, last = cells.first.bounding_box(), cells.last.bounding_box()
    assert 0 <= label["x"] < label["x"] + label["width"] <= last["x"] <= 390 - last["width"]
