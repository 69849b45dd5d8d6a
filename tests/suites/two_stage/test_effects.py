"""Effects of groups and covariates on the parameters, and the file of people. All are simulated."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import scipy
from helpers import SIGMAS, gridnoise

import gridnoise_gym as gn
from gridnoise_gym.suites.two_stage import mixed, regression
from gridnoise_gym.suites.two_stage.agents import HYBRID_RANGES
from gridnoise_gym.suites.two_stage.mixed import GroupPrior, fit_mixed
from gridnoise_gym.suites.two_stage.people_report import finding

ONLY_W = "hybrid:" + ",".join(f"{k}={getattr(gn.Hybrid(), k)}" for k in HYBRID_RANGES if k != "w")


def played(logits, trials):
    env = gym.make("TwoStageNoisy-v0", trials=trials)
    return pd.concat(
        gn.simulate_two_stage(env, gn.Hybrid(w=w), seed=k).assign(subject=f"{k:03}")
        for k, w in enumerate(scipy.special.expit(logits))
    )


def test_sampling_gives_the_exact_answer_of_a_linear_mixed_model():
    """Each person is seen once, with normal noise of a known size."""
    rng, size, noise = np.random.default_rng(0), 60, 0.8
    design = np.column_stack([np.ones(size), np.arange(size) % 2])
    seen = rng.normal(design @ [-0.3, 1], np.hypot(0.7, noise))

    def loss(theta):
        means, sd = design @ theta[:2], np.exp(theta[2])
        prior = -0.5 * np.mean(means**2) - np.log(sd) - 0.5 / sd**2
        return -prior - scipy.stats.norm.logpdf(seen, means, np.hypot(sd, noise)).sum()

    best = scipy.optimize.minimize(loss, np.zeros(3)).x
    curvature = scipy.optimize.approx_fprime(
        best, lambda at: scipy.optimize.approx_fprime(at, loss, 1e-5), 1e-4
    )
    errors = np.sqrt(np.linalg.inv(curvature).diagonal())
    found = fit_mixed(
        lambda k, points: scipy.stats.norm.logpdf(seen[k], points[:, 0], noise),
        GroupPrior(design, np.ones((1, 2), bool)),
        *(np.zeros((size, 1)), np.ones((size, 1, 1)), 2048, 0, 1, lambda _: None),
    )
    tolerance = SIGMAS / np.sqrt(found.effective_draws.min())
    assert (abs(found.theta - best) < tolerance * errors).all()
    assert np.sqrt(found.covariance.diagonal()) == pytest.approx(errors, rel=tolerance)
    evidence = scipy.stats.norm.logpdf(seen, design @ best[:2], np.hypot(np.exp(best[2]), noise))
    assert found.log_evidence == pytest.approx(evidence, abs=tolerance)


def test_effects_are_recovered_and_peoples_intervals_cover_them():
    rng, size = np.random.default_rng(1), 80
    kind, age = np.arange(size) % 2, scipy.stats.zscore(rng.normal(size=size), ddof=1)
    truth = [-0.8, 1.5, -0.5]
    logits = rng.normal(truth[0] + truth[1] * kind + truth[2] * age, 0.7)
    people = pd.DataFrame({"id": range(size), "kind": np.array(["a", "b"])[kind], "age": age})
    options = {"group": "kind", "covariates": ["age"], "effects_on": ["w"], "models": [ONLY_W]}
    found = gn.analyze_two_stage(played(logits, 200), people=people, **options)
    table = found.parameter_effects
    assert table["term"].tolist() == ["intercept", "kind (b - a)", "age (per SD)"]
    errors = (table["high"] - table["low"]) / 4
    assert (abs(table["estimate"] - truth) < 3 * errors).all()
    assert table["low"][1] > 0 > table["high"][2]
    own = found.parameter_intervals
    assert own["estimate"].equals(found.fits["w"])
    covered = pd.Series(scipy.special.expit(logits)).between(own["low"], own["high"]).mean()
    assert covered > 0.95 - 3 * np.sqrt(0.95 * 0.05 / size)
    assert "w" not in set(found.effects["measure"])
    assert (found.method, found.cautions) == ("hierarchical", ())


@pytest.fixture(scope="module")
def trials():
    return played(np.zeros(6), 80)


@pytest.fixture
def people():
    return pd.DataFrame(
        {"Participant": [f"{k:03}" for k in range(6)], "Kind": list("ababab")}
        | {"Age": [20.5, 31, 25, 47, 38, 29]}
    )


def joined(trials, people, **options):
    options = {"group": "kind", "covariates": ["age"], "fit": False} | options
    return gn.analyze_two_stage(trials, people=people, **options)


def test_neither_workers_nor_the_first_group_change_an_effect(trials, people):
    options = {"fit": True, "effects_on": ["w"], "models": [ONLY_W]}
    one, three = (joined(trials, people, workers=k, **options).parameter_effects for k in (1, 3))
    pd.testing.assert_frame_equal(one, three, check_exact=True)
    other = joined(trials, people.replace("a", "c"), **options).parameter_effects
    assert [-other["high"][1], -other["low"][1]] == pytest.approx(
        [one["low"][1], one["high"][1]], abs=0.02
    )


def test_a_file_of_people_gives_what_the_same_columns_in_the_data_give(trials, people, tmp_path):
    both = merged(trials, people)
    expected = joined(both, None)
    trials.to_csv(tmp_path / "trials.csv", index=False)
    as_by_excel = people.assign(Participant=range(6))[::-1]
    as_by_excel.to_csv(tmp_path / "people.csv", index=False, sep=";", decimal=",")
    for found in (
        joined(tmp_path, tmp_path / "people.csv"),
        joined(both, pd.concat([people, people[:1]])),
        joined(both.drop(columns="Kind"), people.drop(columns="Age")),
    ):
        pd.testing.assert_frame_equal(found.effects, expected.effects)
        assert found.cautions == ()


def test_anyone_missing_from_either_file_is_named(trials, people):
    table = people.replace({"000": "x1", 31: np.nan})
    found = joined(trials, table)
    assert found.cautions == (
        "These have no row in the table of people, and were left out: '000'.",
        "These lack a value in the table of people, and were left out: '001'.",
        "These are in the table of people, but have no valid trial: 'x1'.",
    )
    assert found.rows == {"used": 320, "of people left out": 160}
    pd.testing.assert_frame_equal(found.effects, joined(trials[160:], people[2:]).effects)


def merged(trials, people):
    return trials.merge(people.rename(columns={"Participant": "subject"}))


@pytest.mark.parametrize("is_merged", [False, True])
def test_traits_are_read_by_one_rule_in_either_file(is_merged, trials, people):
    def read(**traits):
        table = people.assign(**traits)
        return joined(merged(trials, table), None) if is_merged else joined(trials, table)

    for first, second in [("1.1", "1.10"), ("1234567", "1234568"), ("007", "1e3"), ("A+", "A-")]:
        assert read(Kind=[first, second] * 3).people["Kind"].tolist() == [first, second] * 3
    accents = read(Kind=["\u00e9", "b", "e\u0301", "b", "\u00e9", "b"])
    assert accents.people["Kind"].tolist() == ["\u00e9", "b"] * 3
    ages = read(Age=["20,5", "31", "25", "47", "38", "29"])
    assert ages.people["Age"].tolist() == people["Age"].tolist()
    for alike in ("A", "a.", "a\u200b"):
        with pytest.raises(gn.GridnoiseError, match="It differs from 'a' only in letter case"):
            read(Kind=["a", "a", alike, alike, "b", "b"])
    with pytest.raises(gn.GridnoiseError, match=r"'1\.200'.* thousands"):
        read(Age=["950", "1.200", "800", "1.500", "700", "990"])
    assert read(Age=["950", "1.2000", *"3456"]).people["Age"][1] == 1.2


def test_a_columns_name_may_have_its_accent_in_either_encoding(trials, people):
    table = merged(trials, people).rename(columns={"Age": "a\u0302ge"})
    found = joined(table, None, covariates=["\u00e2ge"])
    assert found.people.iloc[:, 2].tolist() == people["Age"].tolist()


@pytest.mark.parametrize("values", [[0, 0, 1, 0, 0, 0], [1, 2, 900, 3, 2, 1]])
def test_a_covariate_that_one_person_carries_is_refused(values, trials, people):
    with pytest.raises(gn.GridnoiseError, match=r"Age \(per SD\) rests on one person, '002'"):
        joined(trials, people.assign(Age=values), group=None)


def test_a_covariate_that_few_people_carry_gives_few_false_alarms():
    rng, size, studies = np.random.default_rng(0), 20, 150
    design = regression.design_of(pd.DataFrame({"x": 1.0 * (np.arange(size) < 2)}))
    pairs, found = np.tile([70, 30, 70, 30], (size, 1)), []
    for _ in range(studies):
        stays = rng.binomial(pairs, [0.8, 0.7, 0.6, 0.7])
        found.append(regression.stay_regression(stays, pairs, design)["p"].iloc[-1])
    linear = regression.effects(pd.DataFrame(rng.normal(size=(size, studies))), design)["p"][1::2]
    for p in (np.array(found), linear):
        assert (p < 0.05).mean() < 0.05 + 3 * np.sqrt(0.05 * 0.95 / studies)


def test_two_equal_groups_get_students_degrees_of_freedom(trials, people):
    table = joined(trials, people, covariates=[]).effects.query("term != 'intercept'")
    widths = (table["ci_high"] - table["estimate"]) / table["std_error"]
    assert widths.tolist() == pytest.approx([scipy.stats.t.ppf(0.975, 4)] * 2)


def test_draws_go_on_until_the_seed_hardly_matters(monkeypatch):
    """A weak sight of each person leaves the effect at the mercy of 512 draws."""
    rng, size = np.random.default_rng(0), 12
    design = np.column_stack([np.ones(size), np.arange(size) % 2])
    seen = rng.normal(0, 4, size)

    def fit(seed):
        return fit_mixed(
            lambda k, points: -0.5 * ((seen[k] - points[:, 0]) / 4) ** 2,
            GroupPrior(design, np.ones((1, 2), bool)),
            *(np.zeros((size, 1)), np.ones((size, 1, 1)), 512, seed, 1, lambda _: None),
        )

    fits = [fit(seed) for seed in range(8)]
    assert all(each.settled for each in fits)
    spread = np.std([each.theta[1] for each in fits], ddof=1) / np.sqrt(fits[0].covariance[1, 1])
    assert spread < 0.05 * np.sqrt(scipy.stats.chi2.ppf(0.999, 7) / 7)
    monkeypatch.setattr(mixed, "MOST_DRAWS", 512)
    assert not fit(0).settled


def test_a_fit_that_does_not_settle_is_refused(trials, people, monkeypatch):
    monkeypatch.setattr(mixed, "MOST_DRAWS", 512)
    monkeypatch.setattr(mixed, "_PRECISION", 1e-6)
    with pytest.raises(gn.GridnoiseError, match="did not settle"):
        joined(trials, people, fit=True, effects_on=["w"], models=[ONLY_W], draws=512)


def test_separate_weights_and_an_effect_on_one_are_recovered():
    rng, size = np.random.default_rng(0), 30
    age = scipy.stats.zscore(np.arange(size), ddof=1)
    logits = rng.normal(np.outer([0.6, 0], age) - 2, 0.4)
    truth = pd.DataFrame(30 * scipy.special.expit(logits.T), columns=["beta_mb", "beta_mf"])
    env = gym.make("TwoStageNoisy-v0")
    data = pd.concat(
        gn.simulate_two_stage(env, gn.SeparateWeights(**own), seed=k).assign(
            subject=f"{k:02}", age=age[k]
        )
        for k, own in truth.iterrows()
    )
    found = gn.analyze_two_stage(
        data, covariates=["age"], models=["separate_weights"], effects_on=list(truth)
    )
    table = found.parameter_effects
    errors = (table["high"] - table["low"]) / 4
    assert (abs(table["estimate"] - [-2, 0.6, -2, 0]) < 3 * errors).all()
    for name in truth:
        assert scipy.stats.pearsonr(truth[name], found.fits[name]).pvalue < 0.001
    row = found.regression.set_index("term").loc["reward x transition x age (per SD)"]
    assert f"rises with age (per SD) ({row['estimate']:.3f}, " in finding(found)
    assert f"on the logit of beta_mb is {table['estimate'][1]:.2f} " in finding(found)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda p: p.rename(columns={"Participant": "who"}), "needs a column 'subject'"),
        (lambda p: p[["Participant"]], "no column of a --group"),
        (lambda p: p.assign(Participant=list("uvwxyz")), "No one is in both .*'005'.*'z'"),
        (lambda p: p.replace("005", "004"), "row 5: subject is '004'.* other values"),
        (lambda p: p.assign(Age=["20", "old", *"3456"]), "row 1: age is 'old'"),
        (lambda p: p.assign(Age=["20,5", "1.200", *"3456"]), "decimal mark"),
        (lambda p: p.assign(Age=["900", "1,200", *"3456"]), "'1,200'.* thousands"),
        (lambda p: p.assign(Kind=list("bababa")), "another 'Kind'"),
        (lambda p: [p], "a path or a data frame"),
    ],
)
def test_an_unclear_file_of_people_is_refused(change, message, trials, people):
    data = trials.assign(kind=trials["subject"].map(people.set_index("Participant")["Kind"]))
    with pytest.raises(gn.GridnoiseError, match=message):
        joined(data, change(people))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"effects_on": ["W"]}, "Unknown parameter 'W'"),
        ({"method": "ml"}, "is for the method 'hierarchical'"),
        ({"models": ["model_free"]}, "w has effects on it, but is fixed"),
        ({"fit": False}, "need a fit"),
        ({"draws": 10}, "draws must be"),
        ({"draws": 4096, "effects_on": []}, "draws is for"),
        ({"group": None, "covariates": []}, "needs a --group"),
    ],
)
def test_effects_that_cannot_be_fitted_are_refused(options, message, trials, people):
    with pytest.raises(gn.GridnoiseError, match=message):
        joined(trials, people, **{"fit": True, "effects_on": ["w"]} | options)


@pytest.mark.usefixtures("shortcuts")
def test_the_command_compares_models_with_effects(trials, people, tmp_path):
    columns = ["subject", "choice1", "state", "choice2", "reward"]
    trials[columns].to_csv(tmp_path / "a.csv", index=False, header=False)
    people.replace("b", "<b>").to_csv(tmp_path / "people.csv", index=False)
    options = (
        f"a.csv --header {','.join(columns)} --people people.csv --group kind --out out "
        "--effects-on w,beta1 --model hybrid --model model_based"
    )
    printed = gridnoise("analyze", "two-stage", *options.split(), cwd=tmp_path).stdout
    table = pd.read_csv(tmp_path / "out/parameter_effects.csv")
    assert table["parameter"].tolist() == ["beta1"] * 2 + ["w"] * 2 + ["beta1"] * 2
    assert f"(a - <b>) on the logit of w is {table['estimate'][3]:z.2f} " in printed
    assert "<b>" not in (tmp_path / "out/report.html").read_text()
    assert len(pd.read_csv(tmp_path / "out/parameter_intervals.csv")) == 6 * (7 + 4)
    compared = pd.read_csv(tmp_path / "out/comparison.csv")
    charged = (compared["integrated_bic"] + 2 * compared["log_evidence"]) / np.log(2 * 480)
    assert charged.tolist() == pytest.approx([2 * 7 + 2, 2 * 4 + 1])
