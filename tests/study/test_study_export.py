"""From a database to CSV files, analyses and reports. All players here are scripts."""

import json
import shutil
import sqlite3
from contextlib import closing

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, SMALL
from helpers.study import Script, assert_replays, command, open_roster, rows_of, study_of
from scipy import stats

from gridnoise_gym import (
    MDP,
    GridnoiseError,
    ModelFree,
    analyze_dsf,
    analyze_two_stage,
    simulate_two_stage,
)
from gridnoise_gym.experiments import run_experiment
from gridnoise_gym.experiments.loading import build_experiment
from gridnoise_gym.people.players import analyze_games
from gridnoise_gym.study import design, store
from gridnoise_gym.study.grades import graded
from gridnoise_gym.study.peers import read_agents
from gridnoise_gym.study.records import read_records
from gridnoise_gym.study.roster import Roster
from gridnoise_gym.suites.two_stage.visits import analyze_two_stage_loca
from gridnoise_gym.tasks.dsf import CONDITIONS

# Format version 1, made by scripted players. No person has played in it.
SAMPLE = ROOT / "tests" / "samples" / "scripted-study-v1.db"
MARKUP = "=<b>board</b>"


def played(folder, study, players=2, action=None):
    """The export of a study that some scripts have finished."""
    with open_roster(folder / "s.db", study) as roster:
        scripts = [Script(roster, seed=seed).finish(action) for seed in range(players)]
    command("study", "export", "--db", folder / "s.db", "--out", folder / "out", "--scripted")
    return folder / "out", scripts


def test_the_stored_sample_opens_replays_and_goes_on(tmp_path):
    path, out = shutil.copy(SAMPLE, tmp_path / "s.db"), tmp_path / "out"
    assert "not human data" in command("study", "export", "--db", path, "--out", out, "--scripted")
    assert path.read_bytes() == SAMPLE.read_bytes()
    assert assert_replays(out) == 48
    assert [(row["subject"], row["status"]) for row in rows_of(out / "participants.csv")] == [
        ("scripted-1", "completed"),
        ("scripted-2", "playing"),
    ]
    columns = {
        "participants": "participant_id status completion_code joined_at finished_at",
        "games": "game block stage env noise_mean noise_std return outcome steps seconds passed "
        "started_at env_id arguments seed",
        "steps": "game step action reward response_ms received_at jumped blocked "
        "trial phase state left goal level inflow flow level_before entered gap random_gap",
    }
    for name, own in columns.items():
        assert list(rows_of(out / f"{name}.csv")[0]) == ["subject", "source", *own.split()]

    with store.reading(path) as database:
        study = database.study
    with store.writing(path, study) as database, Roster(database, 2).visit("2" * 32) as second:
        assert (second.state()["game"], second.state()["step"]) == (1, 2)


def test_people_and_scripts_are_never_exported_together(tmp_path):
    path = shutil.copy(SAMPLE, tmp_path / "s.db")
    with pytest.raises(GridnoiseError, match=r"no human players.*--scripted"):
        command("study", "export", "--db", path, "--out", tmp_path / "none")
    assert not (tmp_path / "none").exists()
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute("UPDATE participants SET source = 'human' WHERE subject = 2")
    for scripted, subject in ((False, "2"), (True, "scripted-1")):
        records = read_records(path, scripted)
        for frame in (records.participants, records.games, records.steps):
            assert set(frame["subject"]) == {subject}
        assert "left out: 1" in records.describe()


def test_a_study_that_has_just_begun_is_read_while_it_runs(tmp_path):
    path, out = tmp_path / "s.db", tmp_path / "out"
    with open_roster(path, study_of("DSFNoisy-v0")) as roster:
        Script(roster, "@SUM(1)")
        command("study", "export", "--db", path, "--out", out, "--scripted")
        command("study", "report", "--db", path, "--out", tmp_path / "report", "--scripted")
    assert rows_of(out / "participants.csv")[0]["participant_id"] == "'@SUM(1)"
    assert (assert_replays(out), rows_of(out / "games.csv")[0]["return"]) == (0, "")
    assert "Nobody has finished" in (tmp_path / "report" / "report.html").read_text()
    with pytest.raises(GridnoiseError, match="not an empty folder"):
        command("study", "export", "--db", path, "--out", out, "--scripted")


def test_two_stage_files_give_the_stays_that_the_players_saw(tmp_path):
    env = {"id": "TwoStageNoisy-v0", "trials": 40, "practice": {"trials": 3}}
    out, scripts = played(tmp_path, study_of(env, games=2, levels={"mean": [0, 1]}), 1)
    steps = pd.read_csv(out / "steps.csv")
    # The stages and the rewards, as the page was sent them.
    shown = [state for state in scripts[0].seen if state.get("step")]
    steps["stage"] = [state["view"]["stage"] for state in shown]
    steps["paid"] = [state["reward"] for state in shown]
    games = pd.read_csv(out / "games.csv").query("stage == 'main'")
    for mean, own in games.groupby("noise_mean"):
        stays, pairs = np.zeros(4), np.zeros(4)
        for game in own["game"]:
            rows = steps[steps["game"] == game]
            first, stage = rows["action"].to_numpy()[::2], rows["stage"].to_numpy()[::2]
            for k, paid in enumerate(rows["paid"].to_numpy()[1:-1:2]):
                cell = 2 * (paid == 0) + (stage[k] != first[k] + 1)
                pairs[cell] += 1
                stays[cell] += first[k + 1] == first[k]
        found = analyze_two_stage(out / f"two-stage-env1-mean{mean:g}-std0.csv", fit=False)
        assert (list(found.pooled["stays"]), list(found.pooled["pairs"])) == (
            list(stays),
            list(pairs),
        )
        assert set(found.trials["subject"]) == {"scripted-1", "scripted-1#2"}
        assert found.rows["of all these from scripted players, not from people"] == 80


def test_dsf_files_give_the_envs_rewards_with_delays_and_jumps(tmp_path):
    envs = [{"id": "DSFNoisy-v0", "condition": name, "name": name} for name in ("Lin+", "Del2")]
    envs.append({"id": "DSFNoisy-v0", "name": "Lin-", "inflow": [1, 2, 3]})
    out, _ = played(tmp_path, study_of(*envs, levels={"mean": [0, 1]}), 1)
    assert assert_replays(out) == 406
    found, games = analyze_dsf(out / "dsf.csv"), pd.read_csv(out / "games.csv")
    assert found.faults.empty
    rewards = dict(zip(found.people["condition"], found.people["weighted"], strict=True))
    for game in games.to_dict("records"):
        is_standard = game["env"] != "Lin-" and not game["noise_mean"]
        name = game["env"] + ("" if is_standard else f" (mean {game['noise_mean']:g}, std 0)")
        assert rewards.pop(name) == pytest.approx(game["return"] / game["steps"], abs=1e-9)
    assert not rewards
    assert len(analyze_dsf(pd.read_csv(out / "dsf.csv").drop(columns="jumped")).faults) > 50


@pytest.mark.parametrize("name", ["dsf", "two-stage-loca"])
@pytest.mark.usefixtures("shortcuts")
def test_a_built_in_study_runs_to_its_analysis_and_report(name, tmp_path):
    count = 9 if name == "dsf" else 4
    assert "consent" in command("study", "show", name)
    out, scripts = played(tmp_path, design.load_study(name), count, None if name == "dsf" else 0)
    assert {script.state["status"] for script in scripts} == {"completed"}
    assert len({script.state["completion_code"] for script in scripts}) == count
    printed = command("analyze", name, out / f"{name}.csv", "--out", tmp_path / "analysis")
    assert "scripted players, not from people" in printed
    command("study", "report", "--db", tmp_path / "s.db", "--out", tmp_path / "r", "--scripted")
    page = (tmp_path / "r" / "report.html").read_text()
    summary = pd.read_csv(tmp_path / "analysis" / "summary.csv")
    if name == "dsf":
        assert set(summary["condition"]) == set(CONDITIONS)
        assert "median response (ms)" in page
        assert "The mean reward of a step" in page
    else:  # action 0 is the better one before the change, and the worse after it
        shares = summary.query("metric == 'p_better'").groupby("phase")["value"]
        assert shares.agg(list).to_dict() == {1: [1] * 50, 3: [0] * 50}
        rewards = summary.query("metric == 'reward'").groupby("phase")["value"].mean()
        assert list(rewards) == pytest.approx([3.4, 1, 1.3], abs=0.4)
        assert "model-based" in page


def test_the_tank_study_takes_large_flows_as_they_were_entered(path):
    with open_roster(path, design.load_study("dsf")) as roster:
        script = Script(roster)
        flows = [script.act(flow)["view"]["flow"] for flow in (2.5, -33, 250_000, 0.1)]
    assert flows == pytest.approx([2.5, -33, 250_000, 0.1], rel=1e-7)


def test_the_amounts_entered_are_exported_under_a_delay_and_any_max_flow(path):
    tank = {"id": "DSFNoisy-v0", "inflow": [1] * 4, "delay": 2, "max_flow": 2**30}
    amounts, out = [2.5, -33, 0.1, 0], path.with_name("out")
    with open_roster(path, study_of(tank | {"practice": {"max_flow": 70}})) as roster:
        script = Script(roster)
        for amount in [*amounts, None, *amounts]:
            script.act(amount)
    command("study", "export", "--db", path, "--out", out, "--scripted")
    assert [float(row["entered"]) for row in rows_of(out / "steps.csv")] == amounts * 2
    steps = rows_of(out / "dsf.csv")[1:]
    assert [float(row["entered"]) for row in steps] == amounts
    assert [float(row["flow"]) for row in steps] == [0, 0, 2.5, -33]
    assert analyze_dsf(out / "dsf.csv").faults.empty


def test_signed_scales_and_numbers_are_exported_as_numbers_and_free_text_as_text(path):
    options = [-2, "\N{MINUS SIGN}1", 0, "+2", "-1+1"]
    questions = [{"question": "a", "options": options}, {"question": "b", "type": "number"}]
    form = {"name": "f", "when": "start", "questions": [*questions, {"question": "c"}]}
    out = path.with_name("out")
    with open_roster(path, study_of("DSFNoisy-v0", questionnaires=[form])) as roster:
        for option, number in zip(options, (-3, -1e-7, 1.5, None, -0.25), strict=True):
            Script(roster).ask("answer", "f", 1, {"q1": str(option), "q2": number, "q3": "+49"})
    command("study", "export", "--db", path, "--out", out, "--scripted")
    scale, numbers, texts = (
        [r["answer"] for r in rows_of(out / "answers.csv")][k::3] for k in range(3)
    )
    assert scale == ["-2", "-1", "0", "2", "'-1+1"]
    assert [float(each) for each in numbers if each] == [-3, -1e-7, 1.5, -0.25]
    assert texts == ["'+49"] * 5


def test_daws_study_marks_missed_trials_and_its_export_is_analysed(tmp_path):
    study, out, seen = design.load_study("two-stage"), tmp_path / "out", {}
    with open_roster(tmp_path / "s.db", study) as roster:
        script = Script(roster)
        while script.state["screen"] != "form":
            script.act()
        script.ask(
            "answer", "quiz", 1, {q["name"]: q["answer"] for q in study["quiz"]["questions"]}
        )
        for trial in range(1, 202):
            for stage, misses in enumerate((trial % 10 == 1, trial % 10 == 5)):
                if misses:
                    script.roster = Roster(roster.store, 1)  # a restart replays the misses
                    for _ in range(2):  # the second is a repeated request
                        script.ask("miss", 2, 2 * (trial - 1) + stage)
                    break
                script.act()
            else:
                seen[trial] = script.state["reward"]
    assert script.state["status"] == "completed"
    command("study", "export", "--db", tmp_path / "s.db", "--out", out, "--scripted")
    assert assert_replays(out) == 2 * (20 + 201)
    assert pd.read_csv(out / "games.csv")["return"].iloc[1] == sum(seen.values())
    file = out / "two-stage-env1-mean0-std0.csv"
    trials = pd.read_csv(file).set_index("trial")
    assert list(trials.index[trials["missed"] == 0]) == list(seen)
    own = trials[["choice1", "state", "common", "response1_ms", "choice2", "reward"]].notna()
    assert (list(own.loc[1]), list(own.loc[5])) == ([False] * 6, [True] * 4 + [False] * 2)
    found = analyze_two_stage(file, fit=False)
    assert (found.rows["used"], found.rows["missed"]) == (160, 41)
    assert dict(zip(found.trials["trial"], found.trials["reward"], strict=True)) == seen
    assert found.pooled["pairs"].sum() == sum(trial + 1 in seen for trial in seen)
    command("study", "report", "--db", tmp_path / "s.db", "--out", tmp_path / "r", "--scripted")
    assert "missed (share of steps)" in (tmp_path / "r" / "report.html").read_text()


def test_the_better_choice_is_that_of_each_players_own_mdp(tmp_path):
    env = {"id": "TwoStageLoCANoisy-v0", "visits": 1, "p_common": 0.51}
    out, _ = played(tmp_path, study_of(env, levels={"std": 2}), 8)
    better = pd.read_csv(out / "two-stage-loca.csv").groupby("subject")["better"].first()
    assert set(better) == {0, 1}
    for game in rows_of(out / "games.csv"):
        env = gym.make(game["env_id"], **json.loads(game["arguments"]))
        trials = simulate_two_stage(env, ModelFree(), own_noise=False)
        assert better[game["subject"]] == trials["better"][0]


def test_each_person_counts_once_and_only_finished_main_games():
    rows = [("a", "main", 10)] * 3 + [("b", "main", 20), ("c", "main", 60)]
    rows += [("a", "practice", 999), ("b", "main", None)]
    games = pd.DataFrame(rows, columns=["subject", "stage", "return"]).assign(game=range(7))
    found = analyze_games(games)
    (row,) = found.summary.to_dict("records")
    assert (row["player"], row["value"], row["n"]) == ("people", 30, 3)
    interval = stats.ttest_1samp([10, 20, 60], 0).confidence_interval()
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(interval)
    assert found.rows == {"used": 5, "of practice": 1, "of unfinished games": 1}
    with pytest.raises(GridnoiseError, match=r"exact copy.*7 in all"):
        analyze_games([games, games])


@pytest.mark.parametrize(
    ("change", "message"),
    [({"trial": [1, 3]}, "missing"), ({"choice1": [1, 2]}, "0, 1"), ({"phase": 4}, "1, 2 or 3")],
)
def test_loca_trials_that_could_be_misread_are_refused(change, message):
    trials = {"trial": [1, 2], "phase": 1, "choice1": 0, "better": 0, "reward": 1.5}
    with pytest.raises(GridnoiseError, match=message):
        analyze_two_stage_loca(pd.DataFrame(trials | change))


def test_the_report_sets_players_beside_the_agents_of_the_same_env(tmp_path):
    envs = [{"id": "PacmanNoisy-v2", "layout": "v3", "name": "v3"}, "PacmanNoisy-v2"]
    levels = {"mean": [0, 0.5]}
    settings = {"title": "t", "agents": 3, "rounds": 2, "envs": envs, "levels": levels}
    experiment = build_experiment(settings | {"protocols": ["generalization", "random"]})
    summary = run_experiment(experiment, tmp_path / "agents", 1)["summary"]
    agents = summary.query("env == 'v3' and metric == 'final_return'")
    study = study_of({"id": "PacmanNoisy-v3", "name": MARKUP}, games=2, levels=levels)
    out, _ = played(tmp_path, study, 3)
    folder = tmp_path / "report"
    arguments = "--db", tmp_path / "s.db", "--agents", tmp_path / "agents", "--scripted"
    command("study", "report", *arguments, "--out", folder)

    values = pd.read_csv(folder / "summary.csv").groupby("player")["value"].agg(list).to_dict()
    learner = agents["agent"].iloc[0]
    expected = {
        "scripted players": pd.read_csv(out / "games.csv").groupby("noise_mean")["return"].mean(),
        f"{learner}, generalization": agents.query("protocol == 'generalization'")["value"],
        "random": agents.query("protocol == 'random'")["value"],
    }
    assert values == {name: pytest.approx(list(own)) for name, own in expected.items()}
    page = (folder / "report.html").read_text()
    assert "Scripted play, not human data" in page
    assert "PacmanNoisy-v2, which is not in the study" in page
    assert "&lt;b&gt;board" in page
    assert "<b>" not in page
    assert "scripted players" in command("analyze", "games", out / "games.csv", "--out", out / "a")

    for other in ({"support": "all"}, {"ghost": "directional"}, {"max_episode_steps": 9}):
        with pytest.raises(GridnoiseError, match="no results in an env of this study"):
            read_agents([tmp_path / "agents"], study_of({"id": "PacmanNoisy-v3"} | other))
    with pytest.raises(GridnoiseError, match="holds no run"):
        read_agents([out], study)


def test_levels_of_slip_and_branching_replay_and_reach_the_report(tmp_path):
    levels = [{"slip": 0.5}, {"mean": 0.5, "branching": 1}]
    out, _ = played(
        tmp_path, study_of("PacmanNoisy-v3", "TwoStageNoisy-v0", levels=levels, games=1), 1
    )
    assert assert_replays(out) > 0
    games, steps = (pd.read_csv(out / f"{name}.csv") for name in ("games", "steps"))
    assert sorted(set(zip(games["noise_slip"], games["noise_branching"], strict=True))) == [
        (0, 1),
        (0.5, np.inf),
    ]
    assert 0 < steps["slipped"].mean() < 1
    assert len(analyze_games(out / "games.csv").summary.groupby(["env", "noise_slip"])) == 4
    command("study", "report", "--db", tmp_path / "s.db", "--out", tmp_path / "page", "--scripted")
    assert "<img" in (tmp_path / "page/report.html").read_text()


def test_steps_are_graded_where_the_game_can_be_solved(tmp_path):
    board = {"id": "PacmanNoisy-v3", "layout": SMALL, "name": "small", "games": 2}
    study = study_of(board, {"id": "TwoStageNoisy-v0", "trials": 2}, levels=[{"std": 0.3}])
    out, _ = played(tmp_path, study, players=3)
    games = pd.read_csv(out / "games.csv")
    steps = pd.read_csv(out / "steps.csv").merge(games[["subject", "game", "env"]])
    assert (steps["gap"].notna() == (steps["env"] == "small")).all()
    assert steps["blocked"].any()
    for game in games.query("env == 'small'").itertuples():
        env = gym.make(game.env_id, obs_type="index", **json.loads(game.arguments))
        mdp = MDP.from_env(env)
        q, state = mdp.solve(horizon=None, masked=False).q, env.reset(seed=game.seed)[0]
        for step in steps.query("subject == @game.subject and game == @game.game").itertuples():
            costs = q[state].max() - q[state]
            expected = costs[step.action], costs[mdp.action_mask[state] == 1].mean()
            assert (step.gap, step.random_gap) == pytest.approx(expected, abs=1e-5)
            state = env.step(step.action)[0]

    database = "--db", tmp_path / "s.db", "--scripted"
    command("study", "report", *database, "--out", tmp_path / "report")
    means = steps.groupby("subject")[["gap", "random_gap"]].mean()
    assert pd.read_csv(tmp_path / "report/gaps.csv")["gap"].tolist() == pytest.approx(
        [*means["gap"]]
    )
    page = (tmp_path / "report/report.html").read_text()
    assert all(f"<td>{mean:.2f} <span>±" in page for mean in means.mean())
    assert "have no gap, since the solver cannot take it" in page
    command("study", "export", *database, "--out", tmp_path / "plain", "--no-gaps")
    assert "gap" not in rows_of(tmp_path / "plain/steps.csv")[0]

    records = read_records(tmp_path / "s.db", scripted=True)
    records.steps["reward"] += 1  # This stands for rules that were edited after the study.
    assert "gap" not in (found := graded(records)).steps
    assert "no longer give the rewards" in " ".join(found.ungraded)
