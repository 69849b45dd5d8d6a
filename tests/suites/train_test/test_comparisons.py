"""The statistics that compare protocols, and the thesis's other experiments."""

import numpy as np
import pandas as pd
import pytest
from helpers import SIGMAS, assert_mean_is, run_built_in
from scipy import stats

from gridnoise_gym.experiments import load_experiment
from gridnoise_gym.experiments.env_entries import make_env
from gridnoise_gym.report import plots, resampling, statistics
from gridnoise_gym.suites.train_test import comparison


def test_the_two_statistics_by_their_definitions():
    def value(statistic, *samples):
        return resampling.bootstrap(statistic, samples, "m", [{"i": 0}])["value"].item()

    assert value(resampling.interquartile_mean, np.array([9000, 1, 2, 3, 4, -50, 6, 7])) == 3.75
    first, second = np.random.default_rng(0).integers(5, size=(2, 30))
    wins = (first[:, None] > second) + (first[:, None] == second) / 2
    assert value(resampling.probability_of_improvement, first, second) == pytest.approx(wins.mean())


@pytest.mark.parametrize(
    ("statistic", "n_samples", "truth"),
    [
        (resampling.interquartile_mean, 1, 1),
        (resampling.probability_of_improvement, 2, stats.norm.cdf(1 / np.sqrt(2))),
    ],
)
def test_bootstrap_intervals_cover_the_truth(statistic, n_samples, truth):
    repeats = 300
    samples = np.random.default_rng(1).normal(size=(n_samples, 60, repeats))
    samples[0] += 1
    frame = resampling.bootstrap(statistic, samples, "m", statistics.axis("i", range(repeats)))
    covered = ((frame["ci_low"] < truth) & (truth < frame["ci_high"])).mean()
    assert abs(covered - 0.95) < min(SIGMAS * np.sqrt(0.95 * 0.05 / repeats), 0.05)


@pytest.mark.parametrize("size", [2, 7, 1501])
def test_the_intervals_are_scipys(size):
    samples = np.random.default_rng(2).integers(40, size=(2, size)) / 3

    def middle(values, axis):
        return stats.trim_mean(values, 0.25, axis=axis)

    def chance(first, second, axis):
        return stats.mannwhitneyu(first, second, axis=axis, method="asymptotic")[0] / size**2

    for ours, theirs, data in (
        (resampling.interquartile_mean, middle, samples[:1]),
        (resampling.probability_of_improvement, chance, samples),
    ):
        options = {"n_resamples": 1000, "paired": True, "method": "percentile", "batch": 666}
        known = stats.bootstrap(tuple(data), theirs, rng=np.random.default_rng(0), **options)
        found = resampling.bootstrap(ours, data, "m", [{"i": 0}])[["ci_low", "ci_high"]]
        np.testing.assert_allclose(found.iloc[0], known.confidence_interval, rtol=1e-12)


def test_a_bootstrap_skips_agents_that_were_not_measured():
    values = np.array([[1.0, 5, np.nan], [1, np.nan, np.nan]])
    frame = resampling.bootstrap(
        resampling.interquartile_mean, [values], "m", statistics.axis("i", range(3))
    )
    np.testing.assert_equal(frame[["value", "ci_low", "n"]].to_numpy(), [[1, 1, 2], [5, np.nan, 1]])


def test_the_full_experiment_ends_in_verdicts(tmp_path):
    settings = load_experiment("indoor-training-full").settings
    made = [make_env(entry).unwrapped for entry in settings["envs"]]
    assert len({(env.task.identity, env.context) for env in made}) == len(made)  # no MDP twice
    envs = [env for env in settings["envs"] if env["name"].startswith("Pacman v3, random")]
    tables = run_built_in("indoor-training-full", tmp_path, envs=envs, agents=12)
    verdicts = tables["verdicts"].set_index(["env", "agent", "noise_std"])["clean_training_holm"]
    assert len(verdicts) == 3 * 4 * 2
    assert verdicts["Pacman v3, random, legal", "Q, Boltzmann", 0.1] == "wins"
    assert verdicts["Pacman v3, random, all", "Q, Boltzmann", 0.1] == "loses"
    assert "Where clean training wins</h2>" in (tmp_path / "report.html").read_text()


def test_zero_shot_agents_score_their_exact_returns(tmp_path):
    levels = [{"std": [0, 0.1, 0.5]}]
    agents = run_built_in("zero-shot", tmp_path, agents=5, levels=levels, pictures=False)["agents"]
    rows = agents.query("protocol == 'generalization'")
    assert_mean_is(rows["final_return"] - rows["exact_return"], 0)
    assert rows.groupby("noise_std")["final_return"].mean().is_monotonic_decreasing


def test_the_least_noise_is_the_clean_game(tmp_path):
    levels = [{"std": [0, 1e-11, 0.01]}]
    summary = run_built_in("low-noise", tmp_path, agents=2, levels=levels, pictures=False)[
        "summary"
    ]
    values = summary.query("metric == 'final_return'").groupby("noise_std")["value"].apply(list)
    assert values[1e-11] == pytest.approx(values[0])
    assert values[0.01] != pytest.approx(values[0])


def test_a_noisy_start_is_noisy_training_for_500_games(tmp_path):
    curves = run_built_in("noisy-warm-start", tmp_path, agents=3, rounds=60, pictures=False)[
        "curves"
    ]
    of = curves.query("noise_std == 0.1").pivot(
        index="training_games", columns="protocol", values="value"
    )
    assert of["noisy start"].loc[:500].equals(of["learnability"].loc[:500])
    assert not of["noisy start"].loc[510:].equals(of["learnability"].loc[510:])


def verdicts_of(gaps):
    rows = statistics.summarise(gaps, "gap", statistics.axis("cell", range(gaps.shape[1])))
    return comparison.with_corrected_verdicts({"verdicts": rows})["verdicts"]


def test_corrected_verdicts_call_a_true_tie_in_one_run_of_twenty():
    generator = np.random.default_rng(0)
    runs = [verdicts_of(generator.normal(size=(20, 252))) for _ in range(400)]
    assert_mean_is([(run["clean_training_holm"] != "ties").any() for run in runs], 0.05)


def test_corrected_verdicts_are_holms():
    gaps = np.random.default_rng(0).normal([2, -2, 0, 0, 0], [1, 1, 1, 0, 0], (20, 5))
    gaps[1:, 4] = np.nan
    rows, p = verdicts_of(gaps), stats.ttest_1samp(gaps[:, :3], 0).pvalue
    assert rows["clean_training_holm"].tolist() == ["wins", "loses", "ties", "ties", "untested"]
    assert sorted(rows["p_holm"][:2]) == pytest.approx(
        np.maximum.accumulate(np.sort(p[:2]) * [4, 3])
    )


@pytest.mark.parametrize(("agents", "verdict"), [(2, "ties"), (5, "ties"), (6, "wins")])
@pytest.mark.parametrize("rounding", [0, 1e-15])
def test_equal_gaps_get_the_p_of_the_sign_test(agents, verdict, rounding):
    rows = verdicts_of(0.1 + rounding * np.arange(agents)[:, None])
    assert rows["p_holm"].item() == pytest.approx(stats.binomtest(agents, agents).pvalue)
    assert rows["clean_training_holm"].item() == statistics.verdicts(rows).item() == verdict


def test_gaps_that_are_only_rounding_give_no_verdict():
    assert verdicts_of(np.full((50, 1), 1e-14))["p_holm"].item() == 1


def test_a_figure_of_many_levels_keeps_the_first_and_the_last():
    frame = pd.DataFrame({"noise_mean": np.arange(190.0), "noise_std": 0.0})
    _, parts = plots.by_level(frame, 5, (1, 1))
    shown = [rows["noise_mean"].item() for _, rows in parts]
    assert (len(set(shown)), shown[0], shown[-1]) == (20, 0, 189)
