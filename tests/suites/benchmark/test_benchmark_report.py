"""What the benchmark's report says, alone and beside other runs."""

import numpy as np
import pandas as pd
import pytest
from helpers.study import command
from matplotlib.figure import Figure

from gridnoise_gym import GridnoiseError
from gridnoise_gym.experiments import load_experiment, load_results, run_experiment
from gridnoise_gym.suites.benchmark.report import findings


def run(folder, names, track, agents=1):
    learners = [{"algorithm": "q_learning", "name": name} for name in names]
    experiment = load_experiment("benchmark", learners=learners, tracks=[track], agents=agents)
    run_experiment(experiment, folder, 1)
    return folder


def summary_of(*rows):
    return pd.DataFrame(rows, columns=["agent", "track", "value", "ci_low", "ci_high", "n"])


@pytest.fixture(scope="module")
def ours(tmp_path_factory):
    return run(tmp_path_factory.mktemp("ours"), ["q_learning", "_mine"], "learning", 3)


def test_a_report_beside_the_baselines_names_their_best_and_keeps_their_numbers(ours, monkeypatch):
    legends = []
    monkeypatch.setattr("gridnoise_gym.report.count_workers", lambda _: 1)
    monkeypatch.setattr(Figure, "savefig", lambda figure, *_, **__: legends.extend(figure.legends))
    command("report", ours)
    own = (ours / "summary.csv").read_bytes()
    command("report", ours, "--beside", "baselines")
    page = (ours / "report.html").read_text()
    assert "On the track learning, dyna_q scores highest: 0.61 [0.60, 0.63]. In this run" in page
    assert "are too close to call" in page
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
    with pytest.raises(GridnoiseError, match="theirs has none of this run's tracks: learning"):
        experiment.beside(tables, [run(tmp_path / "theirs", ["rival"], "robustness")])


def test_learners_set_beside_never_share_a_name(ours, tmp_path):
    experiment, tables = load_results(ours)
    theirs = run(tmp_path / "b", ["_mine", "_mine (b)"], "learning")
    names = experiment.beside(tables, [theirs])["summary"]["agent"]
    assert list(names) == ["q_learning", "_mine", "_mine (b) (b)", "_mine (b)"]


@pytest.mark.parametrize(
    ("second", "words"),
    [
        ((0.4, 0.3, 0.49, 10), "a scores highest: 0.60 [0.50, 0.70]."),
        ((0.4, 0.3, 0.51, 10), "a at 0.60 [0.50, 0.70] and b at 0.40 [0.30, 0.51] are too close"),
        ((0.1, np.nan, np.nan, 1), "too close to call, as one run gives no interval."),
    ],
)
def test_a_winner_needs_an_interval_that_is_clear_of_the_others(second, words):
    summary = summary_of(("b", "overall", *second), ("a", "overall", 0.6, 0.5, 0.7, 10))
    (found,) = findings(summary, ["a", "b"])
    assert words in found


def test_each_track_has_its_finding_and_no_learner_is_passed_over():
    high, low = (0.8, 0.7, 0.9, 10), (0.2, 0.1, 0.3, 10)
    summary = summary_of(("a", "learning", *low), ("b", "learning", *high), ("a", "boards", *low))
    assert findings(summary, ["a"]) == [
        "On the track learning, b scores highest: 0.80 [0.70, 0.90]. "
        "In this run, a scores 0.20 [0.10, 0.30].",
        "On the track boards, a scores 0.20 [0.10, 0.30]. "
        "Not ranked, for want of a score there: b.",
    ]
