"""Reading and analysing people's data. The files made here hold simulated players."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import assert_analyze_keeps_text_as_text

from gridnoise_gym import GridnoiseError, Hybrid, analyze_two_stage, simulate_two_stage

ROLES = ["subject", "trial", "choice1", "state", "choice2", "reward"]
CHOICES = ["choice1", "state", "choice2"]


@pytest.fixture(scope="module")
def trials():
    return simulate_two_stage(gym.make("TwoStageNoisy-v0", trials=60), Hybrid(), 2)[ROLES]


def analysed(tmp_path, data, **options):
    path = tmp_path / "data.csv"
    path.write_bytes(data.encode() if isinstance(data, str) else data)
    return analyze_two_stage(path, fit=False, **options)


def csv(frame, **options):
    return frame.to_csv(index=False, **options)


def plus_one(frame):
    return frame.assign(**{role: frame[role] + 1 for role in CHOICES})


SAVED = {
    "semicolons and decimal commas": lambda t: csv(
        t.astype({"reward": float}), sep=";", decimal=","
    ),
    "quoted decimal commas": lambda t: csv(t.astype({"reward": float}), decimal=","),
    "tabs in UTF-16": lambda t: csv(t, sep="\t", lineterminator="\r\n").encode("utf-16"),
    "a BOM and CR": lambda t: csv(t, lineterminator="\r").encode("utf-8-sig"),
    "a title": lambda t: 'sep=,\nMy "study, trial run\n\n' + csv(t),
    "empty rows": lambda t: csv(t).replace("\n", "\n\n,,,,,\n", 5),
    "capitals and spaces": lambda t: (
        csv(t).upper().replace(",", ", ").replace("CHOICE1", "Choice 1")
    ),
    "two files joined": lambda t: csv(t[:60]) + csv(t[60:]),
    "another order": lambda t: csv(t[::-1][ROLES[::-1]]),
    "counted from 1": lambda t: csv(plus_one(t)),
    "states 2 and 3": lambda t: csv(plus_one(t).assign(state=t["state"] + 2)),
    "one of four": lambda t: csv(
        plus_one(t).assign(choice2=2 * t["state"] + t["choice2"] + 1).drop(columns="state")
    ),
    "true and false": lambda t: csv(t.astype({"reward": bool})),
    "states swapped": lambda t: csv(
        t.assign(state=1 - t["state"], common=t["state"] == t["choice1"])
    ),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_saved_file_reads_like_a_clean_one(way, trials, tmp_path):
    data = SAVED[way](trials)
    found, clean = analysed(tmp_path, data), analyze_two_stage(trials, fit=False)
    pd.testing.assert_frame_equal(found.trials, clean.trials)
    pd.testing.assert_frame_equal(found.per_person, clean.per_person)
    if isinstance(data, str):
        assert sum(found.rows.values()) == data.count("\n") - 1


@pytest.mark.parametrize(
    ("marks", "options"),
    [
        ({"choice2": -1}, {}),
        ({"choice1": np.nan}, {}),
        ({"reward": "NA"}, {}),
        ({"slow": 1}, {}),
        ({"choice1": 0}, {"coded_from": 1}),
    ],
)
def test_a_missed_trial_is_counted_and_breaks_its_pairs(marks, options, trials, tmp_path):
    marked = plus_one(trials).assign(slow=0).astype(object)
    marked.loc[10, list(marks)] = list(marks.values())
    found = analysed(tmp_path, csv(marked), **options)
    assert found.rows == {"used": 119, "missed": 1}
    assert found.pooled["pairs"].sum() == 2 * 59 - 2
    pd.testing.assert_frame_equal(
        found.pooled, analyze_two_stage(trials.drop(10), fit=False).pooled
    )


def with_cell(role, value):
    def change(frame):
        changed = plus_one(frame).astype(object)
        changed.loc[3, role] = value
        return csv(changed)

    return change


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (with_cell("choice1", 0), "choice1 is .*--coded-from 1"),
        (with_cell("choice2", "left"), "line 5: choice2 is 'left'"),
        (with_cell("reward", 5), "line 5: reward is 5"),
        (with_cell("trial", 2), "line 5: trial is 2. This person has had"),
        (with_cell("trial", "1,234.5"), "plain number"),
        (with_cell("subject", ""), "line 5: subject"),
        (lambda t: csv(t.assign(choice1=1, choice2=1, state=1)), "from 0 or from 1"),
        (lambda t: csv(t.assign(state=1 - t["choice1"])), "swapped"),
        (lambda t: csv(t.drop(columns="reward")), "no column for reward"),
        (lambda t: csv(t.assign(participant=1)), "could each be subject"),
        (lambda t: csv(t) + "total,120\n", "line 122: 2 values under 6 names"),
        (lambda t: csv(t) + '1,"99,0,0,0,1\n', "quotes"),
        (lambda t: csv(t[:0]), "no rows"),
        (lambda t: csv(t.rename(columns={"state": "room"})), "--column state=NAME"),
        (lambda t: csv(t.assign(common=1 + (t["state"] == t["choice1"]))), "common is 2"),
        (lambda t: csv(t.assign(common=t["state"] != t["choice1"])), "swapped"),
        (lambda t: csv(t.assign(choice1=2 * t["choice1"] - 1)), "or a missed trial"),
        (lambda t: csv(t.assign(subject=["a", "A"] * 60)), "letter case"),
        (lambda t: csv(t.assign(note=["", "!"] * 60)).replace("!", '"'), "swallowed"),
        (lambda t: b"", "no column"),
        (lambda t: b"PK\x03\x04", "Save it as CSV"),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(make, message, trials, tmp_path):
    with pytest.raises(GridnoiseError, match=message):
        analysed(tmp_path, make(trials))


def test_other_columns_can_be_named(trials, tmp_path):
    found = analysed(
        tmp_path, csv(trials.rename(columns={"reward": "Gewinn"})), columns={"reward": "gewinn"}
    )
    assert found.trials["reward"].tolist() == trials["reward"].tolist()
    twice = trials.assign(Reward=1 - trials["reward"])
    assert analyze_two_stage(twice, {"reward": "reward"}, fit=False).trials.equals(found.trials)
    with pytest.raises(GridnoiseError, match="Did you mean 'reward'"):
        analyze_two_stage(trials, {"rewrd": "x"})


@pytest.mark.parametrize(
    ("pattern", "stays", "pairs"),
    [
        ("ts_exampleData.txt", [820, 215, 341, 277], [955, 289, 574, 345]),
        ("magic-carpet/*.csv", [1438, 338, 747, 555], [1770, 689, 1592, 672]),
    ],
)
def test_known_stay_counts(pattern, stays, pairs, data_folder):
    pooled = analyze_two_stage(sorted((data_folder / "two-stage").glob(pattern)), fit=False).pooled
    assert (pooled["stays"].tolist(), pooled["pairs"].tolist()) == (stays, pairs)


@pytest.mark.parametrize(("length", "correlation", "error"), [(201, 0.6, 0.25), (2000, 0.95, 0.08)])
def test_fitting_recovers_w(length, correlation, error):
    """Over 21 learners with `w` from 0 to 1: the least correlation, and the most RMS error.

    In the longer run, the likelihood of the learner with a `w` of 1 is highest where `alpha1` is
    nearly 0, and `w` then means nothing. The analysis must say so, and the default priors mend it.
    """
    truth, env = np.linspace(0, 1, 21), gym.make("TwoStageNoisy-v0", trials=length)
    people = [
        simulate_two_stage(env, Hybrid(w=w), seed=k).assign(subject=f"{k:02}")
        for k, w in enumerate(truth)
    ]
    found = analyze_two_stage(people)
    if length == 2000:
        assert "choices of '20' do not determine w" in found.cautions[-1]
        assert np.sqrt(np.mean((truth - found.fits["w"])[:20] ** 2)) < error
        found = analyze_two_stage(people, method="map")
    fitted = found.fits["w"]
    assert np.corrcoef(truth, fitted)[0, 1] > correlation
    assert np.sqrt(np.mean((truth - fitted) ** 2)) < error


def test_simulated_data_under_strong_noise_can_be_analysed():
    trials = simulate_two_stage(gym.make("TwoStageNoisy-v0", std=2), Hybrid(), 100)
    assert analyze_two_stage(trials, fit=False).rows == {"used": 20_100}


def test_a_list_of_columns_is_refused(trials):
    with pytest.raises(GridnoiseError, match="columns must be a dict"):
        analyze_two_stage(trials, ["trial"])


def test_the_command(trials, tmp_path):
    assert_analyze_keeps_text_as_text("two-stage", "fits", trials[:60], tmp_path)
