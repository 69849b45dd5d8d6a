"""Protocols, exact figures and the exploration diagnostic in train-test experiments."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import assert_mean_is, contents_of, gridnoise

from gridnoise_gym import MDP, GridnoiseError, Population, context_split
from gridnoise_gym.experiments import load_experiment, run_experiment
from gridnoise_gym.experiments.loading import build_experiment
from gridnoise_gym.report import write_report
from gridnoise_gym.suites.train_test.protocols import Protocol

ID = "PacmanNoisy-v3"
BASE = {"agents": 3, "rounds": 3, "envs": [ID], "levels": [{"mean": 0.3}]}
LEVEL = {"mean": 0.0, "std": 0.5}
CLEAN = {"mean": 0, "std": 0}


def run(folder, **changes):
    experiment = build_experiment(BASE | changes)
    return experiment, run_experiment(experiment, folder)


def test_the_bounds_are_the_known_ones(tmp_path):
    _, tables = run(tmp_path, protocols=["random", "optimal"], exact_agents=2)
    summary = tables["summary"].set_index(["protocol", "metric"])
    assert summary.loc[("optimal", "final_return"), ["value", "n"]].tolist() == pytest.approx(
        [101.771, 2], abs=5e-4
    )
    assert summary.loc[("random", "final_regret"), "value"] == pytest.approx(
        101.771 + 365.450, abs=1e-3
    )
    assert summary.loc[("optimal", "final_regret"), "value"] == 0
    assert summary.loc[("random", "final_return"), "n"] == 3


def test_exact_regret_is_that_of_the_policy_that_was_tested(tmp_path):
    protocols = ["generalization", "learnability", "optimal"]
    sizes = {"agents": 12, "exact_agents": 12, "rounds": 1, "train_games": 300, "test_games": 4000}
    agents = run(tmp_path, protocols=protocols, levels=[{"std": 0.3}], **sizes)[1]["agents"]
    by_protocol = agents.set_index(["protocol", "agent_seed"])
    best = by_protocol.loc["optimal", "final_return"]
    seed = best.index[-1]
    assert best[seed] == pytest.approx(
        MDP.from_env(gym.make(ID, std=0.3, noise_seed=seed)).solve().value
    )
    for protocol in protocols[:2]:
        rows = by_protocol.loc[protocol]
        assert_mean_is(rows["final_return"] + rows["final_regret"] - best, 0)


def test_the_share_explored_by_only_one(tmp_path):
    pairs = run(tmp_path, levels=[{"mean": [0, 0.3]}])[1]["pairs"]
    population = Population(gym.make(ID), 3)
    clean, noisy = (population.train(c, rounds=3, keep_q=True).tried for c in ({}, {"mean": 0.3}))
    sets = [
        [set(np.flatnonzero(tried)) for tried in pair] for pair in zip(clean, noisy, strict=True)
    ]
    assert pairs["explored_by_one"].tolist() == [
        0,
        0,
        0,
        *(len(a ^ b) / len(a | b) for a, b in sets),
    ]


@pytest.mark.parametrize(
    ("entry", "contexts", "per_level"),
    [
        (
            {"contexts": [{"mean": [0.1, 0.2]}], "order": "random"},
            [{"mean": m, "std": 0} for m in (0.1, 0.2)],
            False,
        ),
        (
            {"contexts": {"split": "combinatorial", "part": "train"}},
            context_split("combinatorial").train,
            False,
        ),
        ({"contexts": "level", "new_noise_seed": True}, [LEVEL], True),
        ({"ranges": {"std": [0.1, 0.4]}}, [{"mean": 0, "std": 0.1}], False),
        (
            {"schedule": [{"start": 0, "context": "level"}, {"start": 5, "context": {}}]},
            [LEVEL, CLEAN],
            True,
        ),
        ({"ramp": {"length": 2}, "unit": "steps"}, [CLEAN, {"mean": 0, "std": 0.25}, LEVEL], True),
    ],
)
def test_a_protocol_of_ones_own(entry, contexts, per_level):
    protocol = Protocol(entry | {"name": "mine"})
    assert list(protocol.selector(LEVEL).contexts) == contexts
    assert protocol.depends_on_level == per_level


@pytest.mark.usefixtures("shortcuts")
def test_own_protocols_run_beside_the_built_in_ones(tmp_path):
    protocols = [
        "generalization",
        "learnability",
        {
            "name": "clean again",
            "schedule": [{"start": 0, "context": {}}, {"start": 30, "context": "level"}],
        },
        {"name": "noisy again", "contexts": "level"},
        {"name": "seeing", "contexts": {"mean": [0, 1]}, "observe_context": True},
    ]
    levels = [{"split": "extrapolate_both", "part": "test"}]
    experiment, tables = run(tmp_path, protocols=protocols, levels=levels, exact_agents=1)
    of = {name: rows["value"].tolist() for name, rows in tables["curves"].groupby("protocol")}
    assert of["clean again"] == of["generalization"] != of["learnability"] == of["noisy again"]
    assert len(of["seeing"]) == 4 * 3
    assert "seeing" in write_report(experiment, tables, tmp_path).read_text()


@pytest.mark.usefixtures("shortcuts")
def test_a_board_too_large_to_list_is_played_by_objects(tmp_path):
    envs = [{"id": ID, "name": "listed"}, {"id": ID, "name": "not", "max_states": 10}]
    sizes = {"agents": 8, "rounds": 1, "train_games": 300, "test_games": 40}
    agents = run(tmp_path, envs=envs, protocols=["generalization"], levels=[{}], **sizes)[1][
        "agents"
    ]
    returns = agents.pivot(index="agent_seed", columns="env", values="final_return")
    assert_mean_is(returns["listed"] - returns["not"], 0)
    assert returns["not"].min() > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"protocols": [{"name": "x", "ranges": {}, "observe_context": True}]}, "never meets one"),
        ({"protocols": [{"name": "x"}]}, "exactly one of"),
        ({"protocols": [{"name": "x", "rnages": {}}]}, "Did you mean 'ranges'"),
        ({"protocols": [{"name": "x", "ranges": {}, "unit": "steps"}]}, "Unknown key 'unit'"),
        ({"protocols": [{"name": "random", "ranges": {}}]}, "is taken"),
        ({"protocols": [{"name": "x", "schedule": [{"start": 3, "context": {}}]}]}, "from 0 on"),
        ({"protocols": [{"name": "x", "ramp": {}}]}, "ramp: length must be"),
        ({"protocols": ["optimal"], "exact_agents": 0}, "exact_agents must be"),
        ({"protocols": ["optimal"], "envs": ["PacmanNoisy-SmallClassic-v0"]}, "An exact figure"),
        ({"levels": [{"split": "interpolation"}]}, "Choose from: train, test"),
    ],
)
def test_mistakes(changes, message):
    with pytest.raises(GridnoiseError, match=message):
        build_experiment(BASE | changes).check_agents()


def test_the_clean_optimal_bound_and_a_column_for_each_field_that_varies(tmp_path):
    levels = [{"slip": 0.2}, {"mean": 0.3}, {"mean": 0.3, "branching": [1, 4]}]
    protocols = ["learnability", "clean_optimal", {"name": "ramp", "ramp": {"length": 10}}]
    experiment, tables = run(tmp_path, protocols=protocols, levels=levels, exact_agents=1)
    bound = tables["summary"].query("protocol == 'clean_optimal' and metric == 'final_regret'")
    assert bound["value"].tolist()[:2] == pytest.approx([162.882, 6.599], abs=1e-3)
    assert bound["noise_branching"].tolist() == [np.inf, np.inf, 1, 4]
    assert "noise_density" not in bound
    assert "<img" in write_report(experiment, tables, tmp_path).read_text()


def test_only_a_stored_run_may_have_a_protocol_of_its_own_called_clean_optimal():
    protocols = ["generalization", {"name": "clean_optimal", "contexts": [{}]}]
    stored = build_experiment(BASE | {"protocols": protocols})
    assert all(each.trains for each in stored.design.protocols)
    with pytest.raises(GridnoiseError, match="'clean_optimal' is taken"):
        stored.check_agents()


@pytest.mark.parametrize("observe", [False, ["slip"]])
def test_training_under_other_task_arguments(tmp_path, observe):
    other = {"name": "other", "env": {"ghost": "directional"}, "observe_context": observe}
    same = other | {"name": "same", "env": {"ghost": "random"}}
    plain = {"name": "plain", "contexts": [{}], "observe_context": observe}
    tables = run(tmp_path, protocols=[other, same, plain], pictures=False, levels=[{}])[1]
    final = tables["agents"].groupby("protocol")["final_return"].agg(list)
    assert final["same"] == final["plain"] != final["other"]
    if not observe:
        population = Population(gym.make(ID, ghost="directional"), 3)
        returns = population.train(rounds=3, test_env=gym.make(ID)).returns
        assert final["other"] == pytest.approx(returns.mean(axis=(1, 2)))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"layout": "v2"}, "same states"), ({"slip": 0.1}, "slip cannot"), ({"gost": 1}, "ghost")],
)
def test_arguments_that_training_cannot_change(arguments, message):
    with pytest.raises(GridnoiseError, match=message):
        load_experiment("zero-shot", protocols=[{"name": "other", "env": arguments}])


@pytest.mark.usefixtures("shortcuts")
def test_a_run_goes_on_from_its_folder(tmp_path):
    run(tmp_path, pictures=False)
    before = contents_of(tmp_path, "*.csv")
    next(tmp_path.glob("jobs/*.npz")).unlink()
    (tmp_path / "summary.csv").unlink()
    gridnoise("run", tmp_path)
    assert contents_of(tmp_path, "*.csv") == before
