"""Experiment files, their results and reports, and the command line."""

import json

import numpy as np
import pandas as pd
import pytest
from helpers import assert_mean_is, gridnoise
from scipy import stats

from gridnoise_gym import GridnoiseError, __version__
from gridnoise_gym.experiments import load_experiment, run_experiment
from gridnoise_gym.experiments.loading import build_experiment
from gridnoise_gym.report import write_report

SMALL = {"agents": 12, "rounds": 4, "envs": ["PacmanNoisy-v3"], "levels": [{"std": [0, 0.2]}]}
CONDITIONS = ["env", "agent", "noise_mean", "noise_std", "protocol"]


@pytest.fixture(scope="module")
def indoor(tmp_path_factory):
    folder = tmp_path_factory.mktemp("indoor")
    done = gridnoise(
        "run", "indoor-training", "--agents", 40, "--set", "exact_agents=1", cwd=folder
    )
    return folder / "results/indoor-training", done.stdout


def test_indoor_training_writes_its_summary(indoor):
    folder, printed = indoor
    summary = pd.read_csv(folder / "summary.csv")
    assert list(summary) == [*CONDITIONS, "metric", "value", "ci_low", "ci_high", "n"]
    final = summary.query("metric == 'final_return'").set_index(CONDITIONS).sort_index()
    agents = pd.read_csv(folder / "agents.csv").set_index(CONDITIONS).sort_index()
    for protocol in ("generalization", "learnability", "random"):
        assert len(final.xs(protocol, level="protocol")) == 19
    for protocol, expected in [("generalization", 266), ("learnability", 137)]:
        key = ("PacmanNoisy-v3", "q_learning", 0, 0.1, protocol)
        row, returns = final.loc[key], agents.loc[key, "final_return"]
        assert_mean_is(returns, expected, its_error=2.5)
        assert (row["value"], row["n"]) == (pytest.approx(returns.mean()), 40)
        interval = stats.ttest_1samp(returns, 0).confidence_interval()
        assert (row["ci_low"], row["ci_high"]) == pytest.approx(interval)
        assert f"{row['value']:.1f} ±" in printed
    assert_mean_is(agents.loc[(*key[:2], 0, 0, "random"), "final_return"], -487.535)


def test_the_gap_is_paired(indoor):
    agents = pd.read_csv(indoor[0] / "agents.csv").query("noise_mean == 0.3")
    by_protocol = agents.pivot(index="agent_seed", columns="protocol", values="final_return")
    test = stats.ttest_rel(by_protocol["generalization"], by_protocol["learnability"])
    gap = pd.read_csv(indoor[0] / "gap.csv").query("noise_mean == 0.3 and metric == 'gap'")
    assert gap[["ci_low", "ci_high"]].to_numpy()[0] == pytest.approx(test.confidence_interval())


def test_the_folder_describes_itself(indoor):
    folder, printed = indoor
    record = json.loads((folder / "run.json").read_text())
    assert (record["format_version"], record["package_version"]) == (1, __version__)
    assert build_experiment(record["config"]).settings == record["config"]
    page = (folder / "report.html").read_text()
    figures = {path.name for path in (folder / "figures").glob("*.png")}
    assert figures >= {"learning-curves.png", "return-by-noise.png", "gap.png", "occupancy.png"}
    assert page.count('src="data:image/') == page.count("src=") >= len(figures)
    assert printed.rstrip().endswith("report.html")


def test_results_depend_on_the_seed_but_not_on_the_workers(tmp_path):
    def summary(name, workers, **changes):
        run_experiment(build_experiment(SMALL | changes), tmp_path / name, workers)
        return (tmp_path / name / "summary.csv").read_bytes()

    assert summary("a", 1) == summary("b", 3) != summary("c", 1, seed=1)


def test_a_folder_in_use_is_refused_and_left_alone(tmp_path):
    def contents():
        return {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}

    run_experiment(build_experiment(SMALL), tmp_path / "run")
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine/summary.csv").write_text("my own")
    before = contents()
    for name, message in [
        ("run", r"different experiment \(in seed\)"),
        ("mine", "summary.csv"),
        ("mine/summary.csv", "is a file"),
    ]:
        with pytest.raises(GridnoiseError, match=message):
            run_experiment(build_experiment(SMALL | {"seed": 1}), tmp_path / name)
    assert contents() == before


@pytest.mark.usefixtures("shortcuts")
def test_a_layout_file_is_found_beside_the_experiment_and_stored(tmp_path):
    (tmp_path / "board.lay").write_text("%%%%\n%P.%\n%%%%")
    text = 'agents = 2\nlevels = [{}]\n[[envs]]\nid = "PacmanNoisy-v3"\nlayout = "board.lay"\n'
    (tmp_path / "mine.toml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    experiment = load_experiment(tmp_path / "mine.toml")
    (tmp_path / "board.lay").unlink()
    summary = run_experiment(experiment, tmp_path / "out")["summary"]
    assert set(summary.query("metric == 'final_return'")["value"]) == {509}
    assert set(summary["env"]) == {"PacmanNoisy-v3 (layout=board.lay)"}


def test_users_text_stays_text(tmp_path):
    name = "=1+1 <script>$\\x$ 迷路"
    settings = {
        "title": name,
        "description": name,
        "agents": 1,
        "levels": [{"std": 0.1}],
        "learners": [{"name": name}],
    }
    experiment = build_experiment(SMALL | settings)
    page = write_report(experiment, run_experiment(experiment, tmp_path), tmp_path).read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;" in page
    summary = pd.read_csv(tmp_path / "summary.csv")
    assert set(summary["agent"]) == {f"'{name}"}
    assert np.isnan(summary["ci_low"]).all()


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"agnets": 3}, "Unknown key 'agnets'. Did you mean 'agents'"),
        ({"agents": "many"}, "agents must be a whole number"),
        ({"kind": "train_test"}, "Did you mean 'train-test'"),
        ({"final_rounds": 5}, "final_rounds must be a whole number from 1 to 4"),
        ({"envs": []}, "envs needs at least one entry"),
        (
            {"envs": ["PacmanNoisy-v4"]},
            "envs, entry 1: id cannot be 'PacmanNoisy-v4'. Did you mean",
        ),
        ({"envs": ["PacmanNoisyLow-v3"]}, "not a preset"),
        ({"envs": [{"id": "PacmanNoisy-v3", "suport": "all"}]}, "Did you mean 'support'"),
        ({"envs": [{"id": "PacmanNoisy-v3", "distribution": "poisson"}]}, "takes mean alone"),
        ({"envs": ["PacmanNoisy-v3"] * 2}, "two envs are called"),
        ({"learners": [{}, {"algorithm": "sarza"}]}, "learners, entry 2: .*Did you mean 'sarsa'"),
        ({"levels": [{"std": [0, -1]}]}, "levels, entry 1: std must be a number"),
        ({"learners": ["dnq"]}, "Did you mean 'dqn'"),
        ({"learners": [{"algoritm": "dqn"}]}, "Did you mean 'algorithm'"),
        ({"learners": [{"algorithm": "dqn", "batchsize": 8}]}, "Did you mean 'batch_size'"),
        ({"learners": [{"algorithm": "ppo", "n_steps": "many"}]}, "n_steps must be a whole number"),
        ({"learners": [{"algorithm": "a:B", "rate": float("nan")}]}, "cannot record"),
        ({"envs": [{"di": "PacmanNoisy-v3"}]}, "needs an id"),
        ({"pictures": {"stage": [1]}}, "pictures: Unknown key 'stage'. Did you mean 'stages'"),
        ({"pictures": {"stages": [41]}}, "from 0 to 40"),
        ({"pictures": {"level": {"std": 0.3}}}, "one of the experiment's levels"),
        ({"levels": [0.1]}, "must be a table"),
        ({"protocols": ["generalisation"]}, "Did you mean 'generalization'"),
    ],
)
def test_a_mistake_is_refused_before_any_work(changes, message):
    with pytest.raises(GridnoiseError, match=message):
        build_experiment(SMALL | changes)


def test_a_no_break_space_is_named_as_the_cause(tmp_path):
    (tmp_path / "copied.toml").write_text("agents =\N{NO-BREAK SPACE}3", "utf-8")
    with pytest.raises(GridnoiseError, match=r"line 1.*no-break spaces"):
        load_experiment(tmp_path / "copied.toml")
