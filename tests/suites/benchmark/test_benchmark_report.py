"""What the benchmark's report says, alone and beside other runs."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from helpers.study import command
from matplotlib.figure import Figure

from gridnoise_gym import GridnoiseError
from gridnoise_gym.experiments import load_experiment, load_results, run_experiment
from gridnoise_gym.experiments.base import newer_array
from gridnoise_gym.experiments.execution.store import RunFolder
from gridnoise_gym.report import write_report
from gridnoise_gym.report.page import Page
from gridnoise_gym.suites.benchmark.findings import findings


def run(folder, names, track, agents=1):
    learners = [{"algorithm": "q_learning", "name": name} for name in names]
    experiment = load_experiment("benchmark", learners=learners, tracks=[track], agents=agents)
    run_experiment(experiment, folder, 1)
    return folder


def summary_of(*rows):
    frame = pd.DataFrame(rows, columns=["agent", "track", "value", "ci_low", "ci_high", "n"])
    return frame.assign(track=pd.Categorical(frame["track"], frame["track"].unique()))


@pytest.fixture
def undrawn(monkeypatch):
    """The figures that a report would draw, by name."""
    figures = {}
    monkeypatch.setattr(Page, "figure", lambda _, name, figure, __: figures.update({name: figure}))
    return figures


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return run(tmp_path_factory.mktemp("ours"), ["q_learning", "_mine"], "learning", 3)


def test_a_report_beside_the_baselines_names_their_best_and_keeps_their_numbers(ours, monkeypatch):
    legends = []
    monkeypatch.setattr("gridnoise_gym.report.writing.count_workers", lambda _: 1)
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: legends.extend(figure.legends))
    command("report", ours)
    own = (ours / "summary.csv").read_bytes()
    command("report", ours, "--beside", "baselines")
    page = (ours / "report.html").read_text()
    assert "On the track learning, dyna_q scores highest: 0.61 [0.60, 0.63]. In this run" in page
    assert re.search(r"In this run, _mine scores 0.\d\d \[.*?\] \((shared )?place \d of 10\)", page)
    marked = re.findall(r'<tr class="marked"><td class="key">(.*?)<', page)
    assert sorted(marked) == ["_mine (this run)", "q_learning (this run)"]
    assert "3 runs are too few for q_learning and _mine" in page
    assert {legend.get_texts()[1].get_text() for legend in legends} == {"_mine"}

    assert (ours / "summary.csv").read_bytes() == own
    joint = pd.read_csv(ours / "beside-summary.csv", index_col="agent")["value"]
    assert (len(joint), joint.idxmax()) == (10, "dyna_q")
    runs = pd.read_csv(ours / "beside-agents.csv").dropna(subset="run")
    assert set(runs["run"]) == {"baselines"}
    assert set(runs["agent"]) == set(joint.index) - {"q_learning", "_mine"}


def test_a_run_with_no_shared_track_is_refused(ours, tmp_path):
    experiment, tables = load_results(ours)
    with pytest.raises(
        GridnoiseError, match="theirs has none of this run's cells: learning/pacman"
    ):
        experiment.beside(tables, [run(tmp_path / "theirs", ["rival"], "robustness")])


def test_learners_set_beside_never_share_a_name(ours, tmp_path):
    experiment, tables = load_results(ours)
    theirs = run(tmp_path / "b", ["_mine", "_mine (b)"], "learning")
    names = experiment.beside(tables, [theirs])["summary"]["agent"]
    assert list(names) == ["q_learning", "_mine", "_mine (b) (b)", "_mine (b)"]


def test_a_part_of_a_track_is_compared_with_the_same_cells_of_the_baselines(tmp_path, undrawn):
    learners = [{"algorithm": "q_learning", "name": "mine"}]
    experiment = load_experiment("benchmark", learners=learners, cells=["learning/pong"], agents=1)
    score = run_experiment(experiment, tmp_path, 1)["agents"]["score"].item()
    printed = command("report", tmp_path, "--beside", "baselines")
    assert re.search(rf"mine \(this run\) +1 +{score:.2f}", printed)
    assert "overall" not in printed
    page = (tmp_path / "report.html").read_text()
    assert re.search(f"In the cell learning/pong, [^<]* In this run, mine scores {score:.2f}", page)
    labels = [label.get_text() for label in undrawn["scores"].axes[0].get_yticklabels()]
    assert (len(labels), "mine (this run)" in labels) == (9, True)


def test_tables_beside_other_runs_last_only_as_long_as_their_report(ours, tmp_path, undrawn):
    folder = shutil.copytree(ours, tmp_path / "copy")
    experiment, _ = load_results(folder)
    (folder / "beside-notes.csv").write_text("A user's own file")
    for rewrite in lambda: run_experiment(experiment, folder, 1), lambda: command("report", folder):
        command("report", folder, "--beside", "baselines")
        with pytest.raises(GridnoiseError, match="holds no run"):
            command("report", folder, "--beside", tmp_path / "mistyped")
        assert (folder / "beside-agents.csv").exists()
        rewrite()
        assert [path.name for path in folder.glob("beside-*")] == ["beside-notes.csv"]


def test_a_learner_that_takes_blocked_moves_is_marked(ours, tmp_path, undrawn):
    folder = shutil.copytree(ours, tmp_path / "copy")
    for path in folder.glob("jobs/*.npz"):
        with np.load(path) as job:
            arrays = {name: job[name] for name in job if name != "blocked_moves"}
        if path.name.startswith("case5"):  # one cell of _mine; the other jobs are as of old
            arrays["blocked_moves"] = np.array([False, True, False])
        np.savez(path, **arrays)
    printed = command("report", folder, "--beside", "baselines")
    assert pd.read_csv(folder / "agents.csv")["blocked_moves"].dropna().tolist() == [0, 1, 0]
    for text in printed, (folder / "report.html").read_text():
        assert re.findall(r"\w+ \(this run\) \*", text) == ["_mine (this run) *"]
        assert text.count("* marks a learner that takes blocked moves") == 1
    experiment, tables = load_results(ours)
    assert "blocked moves" not in write_report(experiment, tables, tmp_path).read_text()


def test_an_array_that_only_some_jobs_of_a_case_hold_is_left_out(ours, tmp_path):
    folder = shutil.copytree(ours, tmp_path / "copy")
    whole = folder / "jobs/case0-agents0-2.npz"
    with np.load(whole) as job:
        stamp, seeds = job["run"], job["seeds"]
    whole.unlink()
    np.savez(folder / "jobs/case0-agents0-1.npz", run=stamp, seeds=seeds[:2])
    np.savez(folder / "jobs/case0-agents2-2.npz", run=stamp, seeds=seeds[2:], blocked_moves=[True])
    assert newer_array(RunFolder(folder).load(0, 3), "blocked_moves") is None


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ((0.4, 0.3, 0.49, 10), "a scores highest: 0.60 [0.50, 0.70]."),
        ((0.4, 0.3, 0.499, 10), "no clear winner: its interval overlaps with b at 0.40"),
        ((0.05, np.nan, np.nan, 1), "a scores highest: 0.60 [0.50, 0.70]. In this run, b scores"),
        ((1, np.nan, np.nan, 1), "b has the highest score, 1.00, from one run. The next is a"),
        ((0.601, 0.6, 0.7, 10), "b and a share the highest score, 0.60."),
    ],
)
def test_a_winner_needs_an_interval_that_is_clear_of_the_others(second, words):
    summary = summary_of(("b", "overall", *second), ("a", "overall", 0.6, 0.5, 0.7, 10))
    assert words in findings(summary, ["b"])[0]


def test_each_track_has_its_finding_and_no_learner_is_passed_over():
    high, low = (0.8, 0.7, 0.9, 10), (0.2, 0.1, 0.3, 10)
    summary = summary_of(("a", "learning", *low), ("b", "learning", *high), ("a", "boards", *low))
    assert findings(summary, ["a"]) == [
        "On the track learning, b scores highest: 0.80 [0.70, 0.90]. "
        "In this run, a scores 0.20 [0.10, 0.30] (place 2 of 2).",
        "On the track boards, a scores 0.20 [0.10, 0.30]. There is no such score for b.",
    ]
