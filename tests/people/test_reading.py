"""Files in the shapes that labs have. They hold simulated players."""

import re

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import scipy.io

from gridnoise_gym import (
    GridnoiseError,
    Hybrid,
    analyze_two_stage,
    simulate_two_stage,
    two_stage_log_likelihood,
)

ROLES = ["subject", "trial", "choice1", "state", "choice2", "reward"]


@pytest.fixture(scope="module")
def clean():
    """Two people, with choices from 1 and the states 2 and 3."""
    t = simulate_two_stage(gym.make("TwoStageNoisy-v0", trials=120), Hybrid(), 2)[ROLES]
    return t.add([1, 1, 1, 2, 1, 0])


def read(data, **options):
    return analyze_two_stage(data, fit=False, **options)


def counts(data, **options):
    return read(data, **options).per_person[["stays", "pairs"]].to_numpy().tolist()


def is_common(t):
    return t["state"] == t["choice1"] + 1


def words(t):
    return t.assign(transition=np.where(is_common(t), "Common", "rare"))


def sides(t):
    flipped = np.random.default_rng(0).random(len(t)) < 0.5
    return t.assign(choice1=t["choice1"].mask(flipped, 3 - t["choice1"]))


def counterbalanced(t):
    return t.assign(state=t["state"].mask(t["subject"] == 2, 5 - t["state"]))


def by_stage(t):
    """A row for each stage and for a fixation cross."""
    shared = t[["subject", "trial"]]
    parts = [
        shared.assign(stage="1", choice=t["choice1"], reward=0, rt=400),
        shared.assign(stage="2", choice=t["choice2"], reward=t["reward"], state=t["state"], rt=500),
        shared.assign(stage="fixation"),
    ]
    return pd.concat(parts).sort_index(kind="stable").reset_index(drop=True)


def with_practice(t):
    practice = t[t["trial"] <= 5].assign(part="Practice")
    return pd.concat([practice, t.assign(part="main")]).sort_values("subject", kind="stable")


SHAPES = {
    "usual names": (lambda t: t.set_axis(["ID", "trial_nr", "c1", "s2", "c2", "win"], axis=1), {}),
    "an id of rows": (lambda t: t.assign(id=range(len(t))), {}),
    "no trial": (lambda t: t.drop(columns="trial"), {}),
    "numbered screens": (lambda t: t.assign(trial=58 + 3 * t["trial"]), {}),
    "every other number": (lambda t: t.assign(trial=2 * t["trial"]), {"derive": "trial"}),
    "transitions as words": (lambda t: words(t).drop(columns="state"), {}),
    "1 for rare": (lambda t: t.assign(trans=1 - is_common(t)).drop(columns="state"), {}),
    "words": (
        lambda t: (
            counterbalanced(t)
            .astype(object)
            .replace(
                {"choice1": {1: "sun", 2: "Moon"}, "state": {2: "red", 3: "blue"}}
                | {"reward": {0: "loss", 1: "win"}}
            )
        ),
        {},
    ),
    "four pictures": (
        lambda t: t.assign(choice2="p" + (2 * t["state"] + t["choice2"]).map(str)),
        {},
    ),
    "four numbers": (lambda t: t.assign(choice2=2 * t["state"] + t["choice2"] - 4), {}),
    "codes of keys": (lambda t: t.assign(choice1=t["choice1"].map({1: 74, 2: 70})), {}),
    "choices from 3": (lambda t: t.assign(choice1=t["choice1"] + 2, choice2=t["choice2"] + 2), {}),
    "states from 5": (lambda t: t.assign(state=t["state"] + 3), {}),
    "four numbers from 3": (
        lambda t: t.assign(choice2=2 * t["state"] + t["choice2"] - 2).drop(columns="state"),
        {},
    ),
    "four numbers from 11": (
        lambda t: t.assign(choice2=2 * t["state"] + t["choice2"] + 6).drop(columns="state"),
        {},
    ),
    "cents": (lambda t: t.assign(reward=25 * t["reward"]), {}),
    "a loss of 1": (lambda t: t.assign(reward=2 * t["reward"] - 1), {}),
    "own words": (
        lambda t: t.assign(reward=t["reward"].map({1: "coin", 0: "none"})),
        {"codes": {"reward": {"coin": 1, "none": 0}}},
    ),
    "sides": (lambda t: sides(t).assign(common=is_common(t)), {"derive": ["choice1"]}),
    "counterbalanced": (counterbalanced, {"derive": ["common"]}),
    "practice dropped": (with_practice, {"drop": {"part": "practice"}}),
    "the rest kept": (with_practice, {"keep": {"Part": ["main"]}}),
    "stages by trial": (by_stage, {}),
    "stages in two blocks": (lambda t: by_stage(t).sort_values("stage"), {}),
    "stages by row": (lambda t: by_stage(t).drop(columns="trial"), {}),
    "stages by screen": (lambda t: by_stage(t).assign(trial=range(3 * len(t)))[::-1], {}),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_a_labs_table_counts_like_a_clean_one(shape, clean):
    change, options = SHAPES[shape]
    table = change(clean)
    assert counts(table, **options) == counts(clean)
    assert sum(read(table, **options).rows.values()) == len(table)


def workbook(t, path):
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"About": ["a note"]}).to_excel(book, sheet_name="notes")
        for subject, own in t.groupby("subject"):
            own = own.drop(columns="subject")
            own.to_excel(book, sheet_name=f"p{subject}", startrow=2, index=False)


def vectors(t):
    return {name: column.to_numpy(float) for name, column in t.items()}


def struct_array(t, path):
    people = np.empty(2, [(name, object) for name in t])
    for k, (subject, own) in enumerate(t.groupby("subject")):
        people[k] = tuple((vectors(own) | {"subject": subject}).values())
    scipy.io.savemat(path, {"group": {"people": people, "p": 0.7}})


def struct_for_each_trial(t, path):
    extra = {"xy": np.array([3.0, 4.0]), "r": np.ones(2), "box": np.eye(2), "note": np.zeros(0)}
    log = np.empty(len(t), [(name, object) for name in [*t, *extra]])
    for k, row in enumerate(t.to_numpy(float)):
        log[k] = (*row, *extra.values())
    scipy.io.savemat(path, {"log": log})


def as_by_r(t, path):
    path.write_text(t.rename(index=str).to_csv(sep=" ", index_label=False, quoting=2))


@pytest.mark.parametrize(
    ("name", "save"),
    [
        ("a.xlsx", workbook),
        ("a.mat", lambda t, path: scipy.io.savemat(path, vectors(t))),
        ("a.mat", struct_array),
        ("a.mat", struct_for_each_trial),
        ("a.txt", lambda t, path: path.write_text(t.to_string(index=False))),
        ("a.txt", as_by_r),
    ],
)
def test_other_kinds_of_file(name, save, clean, tmp_path):
    save(clean, tmp_path / name)
    assert counts(tmp_path / name) == counts(clean)


def test_a_short_row_between_spaces_is_refused(clean, tmp_path):
    (tmp_path / "a.txt").write_text(
        clean.assign(rt=1).to_csv(sep=" ", index=False) + "2 121 1 1 1 1"
    )
    with pytest.raises(GridnoiseError, match="line 242: 6 values under 7 names"):
        read(tmp_path / "a.txt")


def test_every_way_to_miss_a_trial_breaks_its_pairs(clean):
    expected, marked = counts(clean.drop(10)), clean.astype(object)
    marked.loc[10, "state"] = 0
    assert counts(marked) == counts(marked, coded_from=1) == expected
    marked.loc[10, ["state", "choice2"]] = 2, "timeout"
    assert counts(marked) == expected
    assert counts(by_stage(clean).drop(31).drop(columns="trial")) == expected
    flagged = clean.drop(columns="trial").assign(bad=clean.index == 10)
    assert counts(flagged, drop={"bad": True}) == expected


def test_no_pair_spans_two_sessions(clean):
    sessions = clean.assign(subject="p", visit=clean["subject"].map({1: "pre", 2: "post"}))
    found = read(sessions, columns={"session": "visit"})
    pd.testing.assert_frame_equal(found.pooled, read(clean).pooled)
    assert found.trials["session"].unique().tolist() == ["pre", "post"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (sides, "half of the transitions .* side of the screen"),
        (lambda t: sides(t).assign(common=is_common(t)), "side .* --derive choice1"),
        (counterbalanced, "swapped.* --derive common"),
        (lambda t: t.assign(trial=2 * t["trial"]), "no pair .* --derive trial"),
        (lambda t: t.rename(columns={"subject": "who"}), "several people .* --column subject=who"),
        (lambda t: t.assign(who=t["subject"], subject=1), "share one name.* --column subject=who"),
        (lambda t: t.assign(reward=1), "same reward in every trial"),
        (
            lambda t: t.rename(columns={"subject": "who"}).drop(columns="trial"),
            "several people .* --column subject=who",
        ),
        (lambda t: t.assign(subject=["p1"] * 239 + ["p1."]), "stray mark"),
        (lambda t: t.assign(subject=["p1"] * 239 + ["p\u200b1"]), "stray mark"),
        (lambda t: t.assign(subject=["p1"] * 239 + ["Total"]), "row of totals"),
        (with_practice, "10 rows look like practice.* --drop part=Practice"),
        (lambda t: t.assign(reward=t["reward"].replace(0, np.nan)), "--code reward:=0"),
        (lambda t: t.assign(reward=t["reward"].map({1: "a", 0: "b"})), "--code reward:.=VALUE"),
        (lambda t: t.assign(choice1=["a", "b"] * 119 + ["a", "c"]), "choice1 is 'c'"),
    ],
)
def test_data_that_are_not_this_task_are_refused_with_the_cause(change, message, clean):
    table = change(clean)
    with pytest.raises(GridnoiseError, match=message) as error:
        read(table)
    assert str(error.value).endswith(", ".join(map(repr, table)) + ".")


def test_a_filter_that_meets_no_row_is_refused(clean):
    with pytest.raises(GridnoiseError, match="no row has 3 in 'subject'"):
        read(clean, drop={"subject": 3})


def test_names_that_only_look_alike_stay_apart(clean):
    assert len(read(clean.assign(subject=["7#2"] * 120 + ["72"] * 120)).people) == 2


def test_other_columns_are_kept_and_the_reading_is_told(clean):
    found = read(clean.rename(columns={"reward": "win"}).assign(rt=0.25, code="007"))
    assert found.trials[["rt", "code"]].iloc[0].tolist() == [0.25, "007"]
    assert "reward from 'win'" in found.notes[0]
    assert read(by_stage(clean)).trials[["rt_1", "rt_2"]].iloc[0].tolist() == [400, 500]


def test_a_code_is_not_taken_for_a_number(clean):
    for first, second in [("1.1", "1.10"), ("1000", "1e3"), ("9" * 17, "9" * 16 + "8")]:
        names = clean["subject"].map({1: first, 2: second})
        assert read(clean.assign(subject=names), drop={"subject": second}).rows["used"] == 120
        assert read(clean.assign(site=names)).trials["site"].equals(names)


def test_models_take_no_default_probability_that_the_data_contradict(clean):
    assert read(clean).cautions == ()
    env = gym.make("TwoStageNoisy-v0", trials=200, p_common=0.9)
    trials = simulate_two_stage(env, Hybrid())[ROLES]
    assert read(trials).cautions == ()
    for fit in (analyze_two_stage, lambda t: two_stage_log_likelihood(t, Hybrid())):
        with pytest.raises(GridnoiseError, match=r"--p-common 0\.[89]"):
            fit(trials)
    found = analyze_two_stage(trials, p_common=0.7, method="map")
    assert "70%, as --p-common says" in found.cautions[0]


def options_in(message):
    """Return the first way on that a refusal spells out, as arguments."""
    options = {}
    ways = re.split(r", or |Or else| if they are people", message[message.index(" --") :])
    advice = next(way for way in ways if "NAME" not in way)
    for option, text in re.findall(r"--([a-z-]+) (\S+?)\.?(?= |$)", advice):
        name, _, value = text.partition("=")
        if option == "code":
            role, _, old = name.partition(":")
            options.setdefault("codes", {}).setdefault(role, {})[old] = value
        elif option in ("column", "drop"):
            options[option.replace("column", "columns")] = {name: value}
        else:
            options[option.replace("-", "_")] = int(text) if text.isdecimal() else text
    return options


def as_lagged(t, common, rare):
    before = t.groupby("subject").shift().dropna()
    return pd.DataFrame(
        {"subject": t["subject"], "stay": t["choice1"].loc[before.index] == before["choice1"]}
        | {"prev_reward": before["reward"]}
        | {"prev_common": is_common(before).map({True: common, False: rare})}
    ).dropna()


ADVISED = {
    "1 for rare": lambda t: t.assign(common=1 - is_common(t)),
    "y for rare": lambda t: t.assign(common=np.where(is_common(t), "n", "Y")),
    "lagged, 1 for rare": lambda t: as_lagged(t, -1, 1),
    "lagged, 0.5 for rare": lambda t: as_lagged(t, -0.5, 0.5),
    "counterbalanced": counterbalanced,
    "every other number": lambda t: t.assign(trial=2 * t["trial"]),
    "practice": with_practice,
    "an unknown name for people": lambda t: t.rename(columns={"subject": "who"}),
    "an empty cell for no reward": lambda t: t.assign(reward=t["reward"].replace(0, np.nan)),
    "every row twice": lambda t: t.loc[t.index.repeat(2)],
    "every row twice, with no numbers": lambda t: t.loc[t.index.repeat(2)].drop(columns="trial"),
    "the rows of stages twice": lambda t: pd.concat([by_stage(t)] * 2),
}


@pytest.mark.parametrize("fault", ADVISED)
def test_the_advice_of_a_refusal_leads_to_the_clean_result(fault, clean):
    table = ADVISED[fault](clean)
    with pytest.raises(GridnoiseError) as error:
        read(table)
    assert counts(table, **options_in(str(error.value))) == counts(clean)


def test_a_code_below_the_lowest_marks_a_missed_trial(clean):
    table = clean.assign(choice1=clean["choice1"] + 4, choice2=clean["choice2"] + 4)
    table.loc[10, "choice1"] = 0
    with pytest.raises(GridnoiseError, match="choice1 is 0") as error:
        read(table)
    expected = counts(clean.drop(10))
    assert counts(table, **options_in(str(error.value))) == counts(table, coded_from=5) == expected
