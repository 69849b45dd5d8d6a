"""Fitting, comparing and checking models, and the regressions, on simulated players."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import scipy
import statsmodels.api as sm
from helpers import gridnoise

import gridnoise_gym as gn
from gridnoise_gym.suites.two_stage.agents import HYBRID_RANGES, SEPARATE_RANGES
from gridnoise_gym.suites.two_stage.fitting import Choices, choices_of, log_likelihoods

PARAMETERS, RANGES = list(HYBRID_RANGES), list(HYBRID_RANGES.values())
MODELS = ["model_free", "model_based", "hybrid"]


def group_of(weights, trials=150):
    env = gym.make("TwoStageNoisy-v0", trials=trials)
    return pd.concat(
        gn.simulate_two_stage(env, gn.Hybrid(w=w), seed=k).assign(subject=f"s{k:03}")
        for k, w in enumerate(weights)
    )


def learners(fits):
    values = fits.set_index("subject")[list(PARAMETERS)].fillna(0)
    return {subject: gn.Hybrid(**row) for subject, row in values.iterrows()}


@pytest.fixture(scope="module")
def few():
    return gn.analyze_two_stage(group_of([0.1, 0.5, 0.9]))


def test_the_likelihood_by_hand():
    rows = {
        "trial": [1, 2],
        "choice1": [0, 1],
        "state": [0, 0],
        "choice2": [1, 0],
        "reward": [1, 0],
    }
    learner = gn.Hybrid(
        beta1=2, beta2=3, alpha1=0.5, alpha2=0.4, eligibility=0.6, perseveration=0.1, w=0.25
    )
    # After trial 1, Q1 is (0.5 * 0.6, 0), and the first state's Q2 is (0, 0.4).
    first, second = 2 * (0.25 * (0.7 - 0.3) * 0.4 + 0.75 * 0.3 + 0.1), 3 * 0.4
    expected = 2 * np.log(0.5) - np.log1p(np.exp(first)) - np.log1p(np.exp(second))
    found = gn.two_stage_log_likelihood(pd.DataFrame(rows), learner)
    assert found.tolist() == pytest.approx([expected])


def test_each_trials_values_by_hand():
    rows = {"choice1": [0, 1], "state": [0, 0], "choice2": [1, 1], "reward": [1, 0]}
    learner = gn.SeparateWeights(
        beta_mb=2, beta_mf=1, beta2=3, alpha1=0.5, alpha2=0.4, eligibility=0.6, stickiness=0.2
    )
    first, second = scipy.special.expit([-(2 * (0.28 - 0.12) + 0.3 + 0.2), 3 * 0.4])
    expected = (
        {"q_mb_0": [0, 0.28], "q_mb_1": [0, 0.12], "q_mf_0": [0, 0.3], "q_mf_1": [0, 0]}
        | {"q2_0": [0, 0], "q2_1": [0, 0.4], "rpe1_mb": [0, 0.28], "rpe1_mf": [0, 0.4]}
        | {"rpe2": [1, -0.4], "p_choice1": [0.5, first], "p_choice2": [0.5, second]}
        | {"log_likelihood": np.log([0.25, first * second])}
    )
    found = gn.two_stage_trial_values(pd.DataFrame(rows), learner)
    assert list(found) == ["subject", "trial", *rows, *expected]
    np.testing.assert_allclose(found[list(expected)], pd.DataFrame(expected), atol=1e-12)


def test_the_trials_values_give_each_persons_likelihood(few):
    names = ["separate_weights", "hybrid", "model_based"]
    found = gn.analyze_two_stage(few.trials.drop([3, 200]), models=names)
    values = found.trial_values.assign(both=lambda t: np.log(t["p_choice1"] * t["p_choice2"]))
    sums = values.groupby(["model", "subject"], sort=False)[["both", "log_likelihood"]].sum()
    for column in sums:
        np.testing.assert_allclose(sums[column], found.model_fits["log_likelihood"], atol=1e-8)
    assert values["q_mf_0"].isna().equals(values["model"] == "model_based")
    assert list(found.fits) == ["subject", *SEPARATE_RANGES, "trials", "log_likelihood", "bic"]
    assert found.comparison["parameters"].tolist() == [6, 7, 4]


def test_separate_weights_are_the_hybrids_in_other_terms(few):
    shared = {"beta2": 3, "alpha1": 0.5, "alpha2": 0.4, "eligibility": 0.6}
    hybrid = gn.Hybrid(beta1=4, w=0.25, perseveration=0.1, **shared)
    separate = gn.SeparateWeights(beta_mb=1, beta_mf=3, stickiness=0.4, **shared)
    pd.testing.assert_frame_equal(
        *(gn.two_stage_trial_values(few, each) for each in (hybrid, separate))
    )


def test_a_w_that_the_choices_leave_open_is_in_no_effect():
    found = gn.analyze_two_stage(
        group_of([1] * 8).assign(age=lambda t: t["subject"].str[-1]), covariates=["age"]
    )
    known = found.model_fits["w_identified"]
    assert 0 < known.sum() < 8
    assert set(found.effects.query("measure == 'w'")["n"]) == {known.sum()}


def test_another_optimiser_finds_no_higher_likelihood(few):
    own = gn.two_stage_log_likelihood(few, learners(few.fits))
    assert own.tolist() == pytest.approx(few.fits["log_likelihood"].tolist())
    rng = np.random.default_rng(0)
    for subject, row in few.fits.set_index("subject").iterrows():
        choices = choices_of(few.trials[few.trials["subject"] == subject], 0.7)
        for start in (row[list(PARAMETERS)].to_numpy(), rng.random(7)):
            other = scipy.optimize.minimize(
                lambda x, c=choices: -log_likelihoods(c, np.append(x, [0, 0, 0])[None])[0],
                start,
                bounds=RANGES,
            )
            assert -other.fun < row["log_likelihood"] + 0.01


def test_fixed_and_tied_parameters_hold_and_are_not_counted(few):
    names = ["hybrid:alpha2=alpha1,eligibility=1", "model_based"]
    found = gn.analyze_two_stage(few.trials, models=names)
    assert found.fits["alpha1"].equals(found.fits["alpha2"])
    assert (found.fits["eligibility"] == 1).all()
    assert (found.fits["log_likelihood"] <= few.fits["log_likelihood"] + 1e-6).all()
    table = found.comparison
    assert table["parameters"].tolist() == [5, 4]
    for name, price in {"aic": 2, "bic": np.log(300)}.items():
        expected = 3 * price * table["parameters"] - 2 * table["log_likelihood"]
        assert table[name].tolist() == pytest.approx(expected.tolist())
    assert list(found.fits) == ["subject", *PARAMETERS, "trials", "log_likelihood", "bic"]


def one_free(name):
    return "hybrid:" + ",".join(f"{k}={getattr(gn.Hybrid(), k)}" for k in PARAMETERS if k != name)


def along(trials, name, values):
    """One person's log-likelihood at each value of one parameter."""
    own, size = choices_of(trials, 0.7), len(values)
    many = Choices(np.tile(own.records, size), len(trials) * np.arange(size + 1), 0.7)
    rows = pd.DataFrame({k: getattr(gn.Hybrid(), k) for k in PARAMETERS} | {name: values})
    return log_likelihoods(many, rows.assign(beta_mb=0, beta_mf=0, stickiness=0).to_numpy())


@pytest.mark.parametrize(
    ("name", "text", "density"),
    [
        ("w", "beta(4, 2)", scipy.stats.beta(4, 2)),
        ("beta1", "gamma(3, 0.5)", scipy.stats.gamma(3, scale=0.5)),
        ("perseveration", "normal(0.3, 0.05)", scipy.stats.norm(0.3, 0.05)),
    ],
)
def test_a_prior_gives_the_posteriors_maximum(name, text, density, few):
    trials, grid = few.trials[:150], np.linspace(0.001, density.ppf(0.99999), 2000)
    best = grid[(along(trials, name, grid) + density.logpdf(grid)).argmax()]
    found = gn.analyze_two_stage(trials, models=[one_free(name)], priors={name: text})
    assert found.fits[name][0] == pytest.approx(best, abs=grid[1] - grid[0])


def test_the_evidence_is_the_integral_over_the_groups_prior(few):
    found = gn.analyze_two_stage(few.trials, models=[one_free("beta2")], method="hierarchical")
    mean, sd = found.group_priors[["logit_mean", "logit_sd"]].iloc[0]
    x = mean + sd * np.linspace(-6, 6, 600)
    joint = along(few.trials[:150], "beta2", 30 * scipy.special.expit(x))
    exact = scipy.special.logsumexp(joint + scipy.stats.norm.logpdf(x, mean, sd), b=x[1] - x[0])
    assert found.model_fits["log_evidence"][0] == pytest.approx(exact, abs=0.05)


@pytest.mark.parametrize(("w", "truth"), [(0, "model_free"), (1, "model_based"), (0.5, "hybrid")])
def test_the_true_model_has_most_evidence(w, truth):
    table = gn.analyze_two_stage(group_of([w] * 10, 200), models=MODELS).comparison
    assert table.set_index("model")["integrated_bic"].idxmin() == truth


def test_the_hierarchical_fit_recovers_w_better():
    found = gn.analyze_two_stage(
        group_of(np.linspace(0.05, 0.95, 20)),
        method="hierarchical",
        recovery=2,
        recovery_trials=125,
    )
    assert found.fits["w"].between(0.01, 0.99).all()
    w = found.recovered.query("parameter == 'w'")
    squares = {
        name: (own["true"] - own["fitted"]).to_numpy() ** 2 for name, own in w.groupby("method")
    }
    gain = squares["ml"] - squares["hierarchical"]
    assert gain.mean() > 2 * scipy.stats.sem(gain)
    table = found.parameter_recovery.set_index(["parameter", "method"])
    assert table["rmse"]["w", "ml"] == pytest.approx(np.sqrt(squares["ml"].mean()))


def test_workers_do_not_change_a_fit(few):
    one, three = (gn.analyze_two_stage(few.trials, workers=k).fits for k in (1, 3))
    pd.testing.assert_frame_equal(one, three, check_exact=True)


def test_the_predictive_check_fails_the_wrong_model():
    for model, fits in {"model_based": True, "model_free": False}.items():
        found = gn.analyze_two_stage(group_of([1] * 12, 200), models=[model], method="map")
        row = found.predictive.set_index("measure").loc["model_based_index"]
        error = (row["high"] - row["low"]) / 3.92
        assert (abs(row["observed"] - row["predicted"]) < 3 * error) == fits


def test_the_regression_is_that_of_single_trials_clustered_by_person():
    trials = group_of([0] * 15 + [1] * 15)
    trials["kind"] = np.where(trials["subject"] < "s015", "a", "b")
    found = gn.analyze_two_stage(trials, fit=False, group="kind")
    before = trials.groupby("subject").shift()
    used = before["reward"].notna()
    r, t = 2 * before["reward"] - 1, 2 * before["common"] - 1
    x = np.column_stack([r * 0 + 1, r, t, r * t])
    x = np.hstack([x, x * (trials[["kind"]] == "b").to_numpy()])[used]
    stayed = (trials["choice1"] == before["choice1"])[used].to_numpy(float)
    clusters = {"groups": pd.factorize(trials["subject"][used])[0]}
    fit = sm.Logit(stayed, x).fit(disp=False, cov_type="cluster", cov_kwds=clusters)
    table = found.regression
    assert table["estimate"].tolist() == pytest.approx(fit.params.tolist(), abs=1e-5)
    assert table["std_error"].tolist() == pytest.approx(fit.bse.tolist(), rel=1e-3)
    assert table.set_index("term")["ci_low"]["reward x transition x kind (b - a)"] > 0

    p = found.per_person["p_stay"].to_numpy().reshape(-1, 4)
    index = p[:, 0] - p[:, 1] - p[:, 2] + p[:, 3]
    assert found.people["model_based_index"].tolist() == pytest.approx(index.tolist())
    effect = found.effects.set_index(["measure", "term"])["estimate"]
    assert effect["model_based_index", "kind (b - a)"] == pytest.approx(
        index[15:].mean() - index[:15].mean()
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": ["hybird"]}, "Did you mean 'hybrid'"),
        ({"models": ["hybrid:w=2"]}, "w must be a number from 0 to 1"),
        ({"models": ["hybrid:w=beta1"]}, "cannot be tied"),
        ({"models": ["separate_weights:w=1"]}, "Unknown parameter 'w'"),
        ({"models": ["model_free:w=1"]}, "sets w twice"),
        ({"priors": {"w": "beta(0.5, 2)"}}, "prior of w"),
        ({"priors": {"beta1": "beta(2, 2)"}}, "cannot cover"),
        ({"priors": {"w": "beta(2, 2)"}, "method": "ml"}, "priors are for"),
        ({"fit": False, "recovery": 2}, "need a fit"),
        ({"group": "age"}, "need one column 'age'"),
        ({"covariates": ["better"]}, "better is .* the same in all of a person's rows"),
    ],
)
def test_bad_options_are_refused(options, message, few):
    with pytest.raises(gn.GridnoiseError, match=message):
        gn.analyze_two_stage(few.trials, **options)


@pytest.mark.usefixtures("shortcuts")
def test_the_command_goes_from_an_export_to_a_papers_tables(tmp_path):
    trials = group_of([0.2, 0.4, 0.6, 0.8], 100)
    trials = trials.assign(age=trials["subject"].str[1:].astype(int) + 20)
    trials.replace({"reward": {1: "coin", 0: "empty"}}).to_csv(tmp_path / "a.csv", index=False)
    options = (
        "--code reward:coin=1 --code reward:empty=0 --drop trial=0,1 --covariate age --out out "
        "--model hybrid --model model-free --prior w=beta(2,2) --recovery 1 --write-trials"
    )
    printed = gridnoise("analyze", "two-stage", "a.csv", *options.split(), cwd=tmp_path).stdout
    assert "392 used, 8 left out by trial" in printed
    assert len(pd.read_csv(tmp_path / "out/regression.csv")) == 8
    shares = pd.read_csv(tmp_path / "out/model_recovery.csv")[["hybrid", "model_free"]]
    assert shares.sum(axis=1).tolist() == [1] * 6
    assert pd.read_csv(tmp_path / "out/trials.csv")["age"].max() == 23
    assert len(pd.read_csv(tmp_path / "out/trial_values.csv")) == 2 * 392
    assert "In the regression, the model-based term" in printed
    assert (tmp_path / "out/figures/recovery.pdf").exists()
