"""A report's headline claims no more than its data show."""

from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from scipy import stats

from gridnoise_gym.core import catalogue
from gridnoise_gym.experiments import load_results
from gridnoise_gym.suites.dsf import report as dsf_report
from gridnoise_gym.suites.two_stage import people_report


def sample(kind):
    return load_results(ROOT / "tests/samples/results-v1" / kind)


def finding_of(experiment, tables):
    page = Mock()
    catalogue.report_writer(experiment.kind)(page, experiment, tables)
    return page.finding.call_args.args[0]


def mean_of(values, digits):
    half_width = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{np.mean(values):z.{digits}f} ± {half_width:.{digits}f}"


def two_stage_finding(margin, best_for, observed):
    models = ["hybrid", "model_based"]
    found = SimpleNamespace(
        people=pd.DataFrame({"subject": ["a", "b"], "model_based_index": [0.5, 0.51]}),
        model_fits=pd.DataFrame({"model": models[::-1]}),
        comparison=pd.DataFrame(
            {"model": models, "integrated_bic": [100, 100 + margin], "best_for": best_for}
        ),
        predictive=pd.DataFrame({"model": "hybrid", "observed": observed, "low": 0.4, "high": 0.6}),
        parameter_effects=None,
        regression=None,
    )
    return people_report.finding(found)


def test_a_model_with_the_lowest_criterion_is_shown_with_what_speaks_against_it():
    text = two_stage_finding(80, [6, 18], [0.3, 0.5, 0.7, np.nan])
    assert "hybrid has the lowest integrated BIC, 80.0 below that of model_based. But" in text
    assert "18 prefer model_based and 6 prefer hybrid" in text
    assert "hybrid misses 2 of the 3 observed means" in text
    text = two_stage_finding(80, [18, 6], [0.5])
    assert "But" not in text
    assert "misses" not in text
    assert "are too close to call, 1.5 apart" in two_stage_finding(1.5, [18, 6], [0.5])


@pytest.mark.parametrize(
    ("margin", "words"),
    [(0.04, "The weighted reward function is"), (0.06, "Which of weighted and progress is")],
)
def test_the_most_balanced_reward_function_needs_intervals_that_show_it(margin, words):
    experiment, tables = sample("dsf")
    overall = tables["overall"]
    values = overall["reward_function"].map({"weighted": 0.1, "progress": -0.2, "absolute": -1})
    overall = overall.assign(value=values, ci_low=values - margin, ci_high=values + margin)
    assert finding_of(experiment, tables | {"overall": overall}).startswith(words)


def test_the_agent_nearest_to_people_is_shown_with_the_next_and_is_not_called_the_winner():
    found = SimpleNamespace(
        people=pd.DataFrame({"subject": ["a"], "included": True, "weighted": 0.9}),
        agreement=pd.DataFrame({"condition": "Lin+", "agent": list("xyz"), "rmse": [9, 1.01, 1]}),
    )
    assert "1.00 for z and 1.01 for y. These have no interval" in dsf_report.finding(found)


def test_each_env_counts_once_in_the_share_lost_however_many_seeds_it_has():
    experiment, tables = sample("noise-kinds")
    rows = tables["transfer"].query("matched").iloc[[0] * 4]
    transfer = rows.assign(env=[*rows["env"][:3], "other"], share_lost=[0.1, 0.2, 0.3, 0.6])
    text = finding_of(experiment, tables | {"transfer": transfer})
    assert "loses 40% under" in text
    assert "varies by up to 20 points" in text


def test_the_split_of_regret_has_intervals_over_agents():
    experiment, tables = sample("regret-split")
    rows = tables["agents"].query("protocol == 'learnability'")
    rows = rows[rows["training_games"] == rows["training_games"].max()]
    errors = rows.groupby("agent_number")["learning_error"].mean()
    assert f"in the noise {mean_of(errors, 0)} in" in finding_of(experiment, tables)


def test_the_effect_of_a_reward_on_staying_has_a_paired_interval():
    experiment, tables = sample("stay-probability")
    name = tables["agents"]["agent"].iloc[-1]
    rows = tables["agents"].query("agent == @name and transition == 'common'")
    stays = rows.pivot(index="agent_number", columns="reward", values="p_stay").dropna()
    gain = mean_of(stays["rewarded"] - stays["unrewarded"], 2)
    assert f"for {name} by {gain} and" in finding_of(experiment, tables)


def test_runs_that_could_all_agree_by_chance_give_no_verdict_on_the_sweeps():
    experiment, tables = sample("two-stage-sweeps")
    experiment.agents = 3
    assert "too few" in finding_of(experiment, tables)
    experiment.agents = 30
    assert "chooses better in" in finding_of(experiment, tables)
