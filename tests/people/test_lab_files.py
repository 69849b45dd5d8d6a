"""Repeated data, lagged data, matrices, folders and odd cells. The players are simulated."""

import re
import struct

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import scipy.io
import scipy.sparse

import gridnoise_gym as gn
from gridnoise_gym.people.players import analyze_games
from gridnoise_gym.people.report import write_returns
from gridnoise_gym.suites.two_stage.visits import analyze_two_stage_loca

ROLES = ["subject", "trial", "choice1", "state", "choice2", "reward"]


@pytest.fixture(scope="module")
def clean():
    return gn.simulate_two_stage(gym.make("TwoStageNoisy-v0", trials=100), gn.Hybrid(), 3)[ROLES]


def read(data, **options):
    return gn.analyze_two_stage(data, fit=False, **options)


def counts(data, **options):
    return read(data, **options).per_person[["stays", "pairs"]].to_numpy().tolist()


def saved(table, path, **options):
    table.to_csv(path, index=False, **options)
    return path


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*range(300), *range(100)], r"'0' in \S+ line 302 to 401 repeats .* line 2 to 101\."),
        ([*range(300), *range(220, 250)], r"line 302 to 331 repeats .* line 222 to 251\."),
        ([*range(60), *range(20, 300)], r"\(39 in all\): '0' in "),
        ([*range(300)] * 3, r"\(598 in all"),
        ([*range(100), *np.repeat(range(100, 300), 3)], "'1' .* 102 to 401 has each row several"),
    ],
)
def test_rows_that_were_pasted_again_are_refused_dropped_or_kept(rows, message, clean, tmp_path):
    table = clean.drop(columns="trial").assign(choice2=clean["choice2"].mask(clean.index == 40))
    path = saved(table.iloc[rows], tmp_path / "a.csv")
    with pytest.raises(gn.GridnoiseError, match=message):
        read(path)
    dropped = read(path, copies="drop")
    assert dropped.per_person.equals(read(table).per_person)
    assert dropped.rows == {"used": 299, "missed": 1, "copies": len(rows) - 300}
    assert read(path, copies="keep").rows["used"] == len(rows) - rows.count(40)


def test_a_copy_is_found_under_other_numbers_or_another_name(clean):
    part = clean[110:160]
    for copy in (part.assign(subject="00a"), part.assign(trial=part["trial"] + 90)):
        with pytest.raises(gn.GridnoiseError, match="2, row 110 to 159 repeats '1' in table 1"):
            read([clean, copy])
        assert counts([clean, copy], copies="drop") == counts(clean)


def test_a_clock_shows_a_single_repeated_row(clean):
    timed = clean.drop(columns="trial").assign(clock=3.7 * clean.index)
    assert read(timed).cautions == ()
    table = timed.iloc[[*range(8), *range(7, 300)]].reset_index(drop=True)
    with pytest.raises(gn.GridnoiseError, match=r"row 8 repeats '0' in table 1, row 7\."):
        read(table)
    assert counts(table, copies="drop") == counts(clean)


def test_a_studys_players_may_choose_alike(clean):
    twins = pd.concat([clean[:100], clean[:100].assign(subject=1)])
    assert read(twins.assign(response1_ms=range(200))).rows == {"used": 200}
    assert read(twins.assign(subject="scripted-" + twins["subject"].map(str))).rows["used"] == 200


def test_a_copy_with_its_numbers_is_refused(clean, tmp_path):
    with pytest.raises(gn.GridnoiseError, match=r"table 2, row 0: .* exact copy.* \(100 in all"):
        read([clean, clean[:100]])
    assert counts([clean, clean[:100]], copies="drop") == counts(clean)
    with pytest.raises(gn.GridnoiseError, match="share one name"):
        read([clean, clean[:100].assign(choice2=0)], copies="drop")
    with pytest.raises(gn.GridnoiseError, match=r"a\.csv is given twice"):
        read([saved(clean, tmp_path / "a.csv"), tmp_path])


def test_people_who_always_press_one_key_are_no_copies():
    rng, size = np.random.default_rng(0), 20_000
    table = pd.DataFrame(
        {"subject": np.arange(size) // 200, "choice1": 0, "state": rng.random(size) > 0.7}
        | {"choice2": 0, "reward": rng.random(size) < 0.6, "rt": rng.integers(300, 900, size)}
    )
    assert read(table).cautions == ()


def test_the_other_analyses_count_no_copied_person(tmp_path):
    games = pd.DataFrame({"subject": "a", "game": range(10), "return": np.arange(10) ** 2})
    visits = gn.simulate_two_stage(gym.make("TwoStageLoCANoisy-v0"), gn.ModelFree())
    flows = np.random.default_rng(0).integers(-5, 5, 30)
    steps = pd.DataFrame(
        {"subject": "a", "step": range(1, 31), "inflow": 1, "flow": flows}
        | {"level": (flows + 1).cumsum(), "goal": 4}
    )
    for analyze, table in {
        analyze_games: games,
        analyze_two_stage_loca: visits,
        gn.analyze_dsf: steps,
    }.items():
        data = [table, table.assign(subject="b")]
        with pytest.raises(gn.GridnoiseError, match=r"'b' in table 2, .* --copies drop"):
            analyze(data)
        dropped = analyze(data, copies="drop")
        pd.testing.assert_frame_equal(dropped.people, analyze(table).people)
        assert dropped.rows["copies"] == len(table)
        assert analyze(data, copies="keep").people["subject"].nunique() == 2
    found = analyze_games([games, games.assign(subject="b")], copies="drop")
    assert "Caution: Copies were left out" in write_returns(found, tmp_path).read_text()


def test_a_return_with_a_mark_for_thousands_is_refused():
    with pytest.raises(gn.GridnoiseError, match=r"'1\.200'.* thousands"):
        analyze_games(pd.DataFrame({"subject": "a", "game": [1, 2], "return": ["950", "1.200"]}))


@pytest.mark.parametrize("place", [0, 3, 6])
@pytest.mark.parametrize(
    "text", ["a;b\nc;d;e;f;g;h;i\nj", "log\n1;2;3;4;5;6;7\n8;9", ";;;;;;\n;;;;;;"]
)
def test_a_cell_may_hold_lines_with_semicolons(place, text, clean, tmp_path):
    table = clean.copy()
    table.insert(place, "log", "")
    table.loc[[2, 299], "log"] = text
    assert counts(saved(table, tmp_path / "a.csv", sep=";")) == counts(clean)


@pytest.mark.parametrize("place", [0, 3, 6])
@pytest.mark.parametrize("lines", [3, 20_000])
def test_a_cell_may_hold_a_log(place, lines, clean, tmp_path):
    table = clean.copy()
    table.insert(place, "log", "")
    table.loc[[2, 299], "log"] = "event,at,ms\n" + 'blur,"3",900\n' * lines
    assert counts(saved(table, tmp_path / "a.csv")) == counts(clean)


@pytest.mark.parametrize("place", [0, 3, 6])
@pytest.mark.parametrize("last", [6, 9])
def test_two_stray_quotes_are_still_refused(place, last, clean, tmp_path):
    table = clean.copy()
    table.insert(place, "note", "")
    table.loc[[5, last], "note"] = "!"
    (tmp_path / "a.csv").write_text(table.to_csv(index=False).replace("!", '"'))
    with pytest.raises(gn.GridnoiseError, match="swallowed"):
        read(tmp_path / "a.csv")


def test_a_trial_is_missed_without_a_transition_that_is_needed(clean):
    common = np.where(clean["choice1"] == clean["state"], "common", "rare")
    table = clean.assign(transition=pd.Series(common).mask(clean.index == 10))
    assert counts(table) == counts(clean)
    expected = counts(clean.drop(10))
    assert counts(table.drop(columns="state")) == counts(table, derive=["choice1"]) == expected
    assert read(table.drop(columns="state")).rows == {"used": 299, "missed": 1}
    with pytest.raises(gn.GridnoiseError, match="--code common:=0"):
        read(table.drop(columns="state").replace("rare", None))


@pytest.mark.parametrize("marked", [[0], [0, 1], [99]])
def test_a_flag_on_a_few_trials_makes_no_second_person(marked, clean):
    one = clean[:100].drop(columns="subject").assign(flag=lambda t: t.index.isin(marked) * 1)
    assert read(one).cautions == read(one.drop(columns="trial")).cautions == ()
    with pytest.raises(gn.GridnoiseError, match="several people"):
        read(one.assign(flag=one.index // 50))
    assert counts(one.assign(flag=one.index // 50), columns={"subject": ""}) == counts(one)


def lagged(t):
    before = t.groupby("subject").shift()
    table = t[["subject", "trial"]].assign(
        stay=t["choice1"] == before["choice1"],
        prev_reward=before["reward"],
        prev_common=before["choice1"] == before["state"],
    )
    return table.astype(float).mask(
        before.isna().any(axis=1), t[["subject", "trial"]].reindex(columns=table.columns)
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t,
        lambda t: (
            t.dropna().drop(columns="trial").assign(prev_common=t["prev_common"] - 0.5).dropna()
        ),
        lambda t: t.assign(prev_reward=2 * t["prev_reward"] - 1, reward=1),
        lambda t: t.assign(stay=t["stay"].map({1: "stay", 0: "switch"})),
    ],
)
def test_lagged_rows_give_the_counts_and_the_regression_of_their_trials(change, clean):
    found, raw = read(change(lagged(clean))), read(clean, regression=True)
    pd.testing.assert_frame_equal(found.pooled, raw.pooled)
    pd.testing.assert_frame_equal(found.regression, raw.regression)
    assert found.cautions == ()


def test_what_lagged_rows_cannot_give_is_refused(clean):
    table = lagged(clean)
    with pytest.raises(gn.GridnoiseError, match=r"already lagged.* --no-fit"):
        gn.analyze_two_stage(table)
    with pytest.raises(gn.GridnoiseError, match="already lagged"):
        gn.two_stage_log_likelihood(table, gn.Hybrid())
    for data, message in [
        (table.assign(prev_common=1 - table["prev_common"]), "swapped"),
        (
            table.assign(prev_reward=(2 * table["prev_reward"] - 1).mask(table.index == 5, 0)),
            "previous_reward:0=",
        ),
        (table.rename(columns={"prev_reward": "reward"}), "already lagged, name the roles"),
        (table.drop(columns="prev_reward"), "no column for previous_reward"),
        ([table, clean.assign(subject=clean["subject"] + 5)], "not lagged"),
    ]:
        with pytest.raises(gn.GridnoiseError, match=message):
            read(data)


def test_lagged_columns_beside_the_choices_stay_other_columns(clean):
    found = read(clean.assign(stay=1, prev_reward=0, prev_common=1))
    assert found.pooled.equals(read(clean).pooled)
    assert found.trials["stay"].eq(1).all()


def test_one_persons_regression_has_the_errors_of_independent_pairs(clean):
    found = read(clean[:100], regression=True)
    stays, pairs = found.pooled["stays"], found.pooled["pairs"]
    error = np.sqrt((1 / stays + 1 / (pairs - stays)).sum()) / 4
    assert found.regression["std_error"].tolist() == pytest.approx([error] * 4, rel=1e-4)


def with_function_handle(path):
    """Append a variable of MATLAB's class 16, which scipy reads but does not write."""
    scipy.io.savemat(path.with_name("inner.mat"), {"x": {"function": "likelihood"}})
    inner = path.with_name("inner.mat").read_bytes()[128:]
    body = struct.pack("<4I4I2H4s", 6, 8, 16, 0, 5, 8, 1, 1, 1, 1, b"f") + inner
    path.write_bytes(path.read_bytes() + struct.pack("<2I", 14, len(body)) + body)
    assert isinstance(scipy.io.loadmat(path)["f"], scipy.io.matlab.MatlabFunction)


def test_what_is_no_data_in_a_matlab_file_is_passed_over(clean, tmp_path):
    others = {"sparse": scipy.sparse.eye(3).tocsc(), "cube": np.ones((2, 2, 2)), "none": {}}
    scipy.io.savemat(tmp_path / "a.mat", {"run": dict(clean.items()) | others} | others)
    with_function_handle(tmp_path / "a.mat")
    assert counts(tmp_path / "a.mat") == counts(clean)


def cell_of_matrices(t, path):
    cells = np.empty(3, object)
    cells[:] = [own.to_numpy(float) for _, own in t.groupby("subject")]
    scipy.io.savemat(path, {"data": cells})


@pytest.mark.parametrize(
    ("name", "save", "message"),
    [
        (
            "a.mat",
            lambda t, path: scipy.io.savemat(path, {"data": t.to_numpy(), "p": [0.3, 0.7]}),
            r"--header .* data \(300 x 6\)",
        ),
        ("a.mat", cell_of_matrices, r"--header .* data\(1\) \(100 x 6\)"),
        ("a.csv", lambda t, path: saved(t, path, header=False), "line 1 .* no header"),
        (
            "a.dat",
            lambda t, path: path.write_text("started\n" + t.to_string(index=False, header=False)),
            "line 2 .* no header",
        ),
        ("a.xlsx", lambda t, path: t.to_excel(path, index=False, header=False), "no header"),
    ],
)
def test_columns_without_names_are_read_once_they_are_named(name, save, message, clean, tmp_path):
    save(clean, tmp_path / name)
    with pytest.raises(gn.GridnoiseError, match=message):
        read(tmp_path / name)
    assert counts(tmp_path / name, header=ROLES) == counts(clean)
    with pytest.raises(gn.GridnoiseError, match=r"x 6\)|6 values under 5 names"):
        read(tmp_path / name, header=ROLES[1:])


def test_a_folder_stands_for_its_data_files(clean, tmp_path):
    (tmp_path / "old").mkdir()
    for name in ("run1", "old/run2.tsv"):
        saved(clean, tmp_path / name)
        with pytest.raises(gn.GridnoiseError, match="has no file") as error:
            read(tmp_path)
        assert ("subfolders" in str(error.value)) == name.startswith("old")
        assert counts(re.search(r"as in (\S+?)\.?( |$)", str(error.value))[1]) == counts(clean)
        (tmp_path / name).unlink()
    for subject, own in clean.groupby("subject"):
        saved(own.drop(columns="subject"), tmp_path / f"p{subject}.CSV")
    for name in ("._p0.csv", "~$p0.xlsx", "plan.pdf"):
        (tmp_path / name).write_text("not data")
    assert counts(tmp_path) == counts(clean)
    assert any("not read: 'old', 'plan.pdf'." in note for note in read(tmp_path).notes)
    (tmp_path / "readme.txt").write_text("About these files")
    with pytest.raises(gn.GridnoiseError, match=r"readme.txt has no column .* name the files"):
        read(tmp_path)
