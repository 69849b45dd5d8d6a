"""A headline never contradicts its table, whatever the agents scored.

Each test makes up the results of jobs, with single agents, ties and parts of a track among them.
The experiment tabulates those, and the report's sentences are checked against its tables.
"""

import functools
import re
from unittest.mock import MagicMock, patch

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT
from hypothesis import example, given, settings, strategies as st
from hypothesis.extra.numpy import arrays

from gridnoise_gym.core import catalogue
from gridnoise_gym.experiments import load_experiment, load_results
from gridnoise_gym.suites.benchmark.aggregates import aggregates
from gridnoise_gym.suites.benchmark.cells import Cell
from gridnoise_gym.suites.benchmark.findings import findings
from gridnoise_gym.suites.benchmark.standings import main_table, own_learners, standings
from gridnoise_gym.suites.curricula import report as curricula_report
from gridnoise_gym.suites.dsf import report as dsf_report
from gridnoise_gym.suites.eaters import report as eaters_report
from gridnoise_gym.suites.loca import report as loca_report
from gridnoise_gym.suites.train_test import comparison, report as train_test_report

COUNTS = st.sampled_from([1, 2, 3, 12])
FEWER = settings(max_examples=settings().max_examples // 2)  # where tabulating is slow
experiment_of = functools.cache(load_experiment)


@st.composite
def results(draw, agents, shape, means):
    """Values by agent and then by `shape`, which lie around some of `means`, or exactly on them."""
    centres = draw(arrays(float, shape, elements=st.sampled_from(means), fill=st.nothing()))
    spread = draw(st.sampled_from([0, 0.002, 0.05])) * np.ptp(means)
    rng = np.random.default_rng(draw(st.integers(0, 9)))
    return centres + spread * rng.normal(size=(agents, *shape))


def tables_of(experiment, by_case):
    seeds = {"seeds": np.arange(experiment.agents)}
    parts = [experiment.tabulate(case, seeds | found) for case, found in enumerate(by_case)]
    joined = {
        name: pd.concat([part[name] for part in parts if name in part], ignore_index=True)
        for name in parts[0]
    }
    return experiment.across_cases(joined)


def numbers_in(text):
    return [float(number) for number in re.findall(r"-?\d+(?:\.\d+)?", text)]


def sound(sentences):
    text = " ".join(sentences)
    assert not re.search(r"\bnan\b|\binf\b| \.|  ", text)
    return text


CELLS = [Cell(*label.split("/"), {}, {}, 1) for label in ("learning/a", "learning/b", "boards/c")]
SCRIPT = "scripted (no learning)"


@st.composite
def benchmark_runs(draw):
    """The table of agents of a run with one learner, beside some others."""
    names = st.sampled_from(["mine", "ann", "bob", SCRIPT, f"{SCRIPT} (baselines)"])
    chosen = st.lists(st.sampled_from(CELLS), min_size=1, unique_by=lambda cell: cell.name)
    rows, ours = [], draw(chosen)
    for place, name in enumerate(draw(st.lists(names, min_size=1, max_size=4, unique=True))):
        cells = draw(st.one_of(st.just(ours), st.just(ours), chosen))
        runs = draw(results(draw(COUNTS), (1,), [-0.1, 0, 0.002, 0.05, 0.58, 0.6, 1]))[:, 0]
        source = "baselines" if place else ""
        rows += [(name, *cell[:2], k, x, source) for cell in cells for k, x in enumerate(runs)]
    return pd.DataFrame(rows, columns=["agent", "track", "cell", "agent_number", "score", "run"])


@given(benchmark_runs())
def test_the_benchmark(agents):
    tables = aggregates(agents, CELLS) | {"agents": agents}
    table, (own,) = main_table(tables).set_index("agent"), own_learners(agents)
    table = table.drop(columns="runs").rename({f"{own} (this run)": own}, errors="raise")
    assert sorted(table.index) == sorted(set(agents["agent"]))
    assert (table != "").any(axis=1).all()
    found = findings(standings(tables), [own])
    assert (own if not own.startswith(SCRIPT) else "script") in sound(found)

    columns = ["overall"] if "overall" in table else list(table)
    for column, text in zip(columns, found, strict=False):
        assert column in text.split(",")[0].lower()
        shown = {name: numbers_in(cell) for name, cell in table[column].items() if cell}
        if len(columns) == 1:
            values = [value for value, *_ in shown.values()]
            assert values == sorted(values, reverse=True)
        ranked = {name: cell for name, cell in shown.items() if not name.startswith(SCRIPT)}
        claims = text.split("There is no such score")[0]
        assert SCRIPT not in claims
        assert ("is not ranked" in claims) == (len(ranked) < len(shown))
        for name, score in re.findall(r"(mine|ann|bob) (?:scores|at) (-?\d[\d.]*\d)", claims):
            assert float(score) == ranked[name][0]
        if len(ranked) > 1:
            check_ranking(claims, ranked, own)


def check_ranking(text, ranked, own):
    """`ranked` has each learner's score as the table shows it, and the ends of any interval."""
    best = max(value for value, *_ in ranked.values())
    top = [name for name, (value, *_) in ranked.items() if value == best]
    called = re.findall("mine|ann|bob", text.split("highest")[0])
    assert sorted(called) == (sorted(top) if best > 0 else [])
    assert ("no learner scores above random play" in text) == (best <= 0)
    if best > 0 and len(top) == 1 and len(ranked[top[0]]) == 3:
        low = ranked[top[0]][1]
        ends = [cell[2] for name, cell in ranked.items() if name not in top and len(cell) == 3]
        if "scores highest" in text:
            assert all(end < low for end in ends)
        else:
            for name in re.findall(r"(mine|ann|bob) at", text):
                assert ranked[name][-1] >= low
    if own in ranked:
        higher = sum(value > ranked[own][0] for value, *_ in ranked.values())
        assert (f"place {higher + 1} of {len(ranked)})" in text) == (best > 0)


@given(COUNTS, st.data())
def test_loca(agents, data):
    experiment = experiment_of("loca", agents=agents, phase3_steps=1500)
    shares = data.draw(results(agents, (3, 2, 3), [0, 0, 0.5, 1, 1])).round(1).clip(0, 1)
    tables = tables_of(experiment, [{"shares": shares[:, case]} for case in range(3)])
    table = experiment.headline(tables).set_index("agent")["loca_regret"]
    found = loca_report.findings(experiment, tables["summary"])
    sound(found)
    for (name, cell), last in zip(table.items(), shares[:, :, 0, -1].mean(axis=0), strict=True):
        (text,) = (text for text in found if name in text)
        assert ("had not adapted" in text) == (last == 0)
        assert (f"{cell} for {name}" in text) == (last > 0)
        assert cell.startswith("at least") == (last < 0.95)


def verdict_in(text, by_words):
    (verdict,) = (verdict for words, verdict in by_words.items() if words in text)
    return verdict


@FEWER
@given(COUNTS, st.data())
def test_eaters(agents, data):
    experiment = experiment_of("episodic-memory", agents=agents, iterations=2)
    scores = data.draw(results(agents, (4, 2, 3), [200, 210, 600]))
    counts = dict.fromkeys(["evaluations", "correct"], np.zeros((agents, 2, 3, 130), np.int8))
    tables = tables_of(experiment, [{"score": scores[:, case]} | counts for case in range(4)])
    gaps, gains = tables["gaps"], (scores[:, 3, -1] - scores[:, 2, -1]).mean(axis=0)
    assert gaps["value"].tolist() == pytest.approx([*gains, *gains[1:] - gains[0]], abs=1e-6)

    helps, noise = found = eaters_report.findings(experiment, tables)
    sound(found)
    words = {"Weighting recall by activation helps": "wins", "harm": "loses", "not show": "ties"}
    assert verdict_in(helps, words | {"One agent": "untested"}) == gaps["verdict"][0]
    for row in experiment.headline(tables).query("noise_std == 0").to_dict("records"):
        assert f"{row['iteration 2']} for {row['agent']}" in helps
    words = {"raises": "wins", "lowers": "loses", "not shown": "ties", "one agent": "untested"}
    for row in gaps[3:].itertuples():
        (sentence,) = (each for each in noise.split(". ") if f"std {row.noise_std}" in each)
        assert verdict_in(sentence, words) == row.verdict


@FEWER
@given(COUNTS, st.sampled_from([[-0.2, 0, 0.03], [0, 0.5, 0.52, 0.9]]), st.data())
def test_curricula(agents, means, data):
    experiment = experiment_of("curricula", agents=agents, test_boards=2, training_boards=4)
    scores = data.draw(results(agents, (5, 2), means))
    ranked = data.draw(results(agents, (2, 6, 3), [0, 1]))
    by_case = [
        {"scores": each, "regrets": each, "ranked": ranked} for each in scores.swapaxes(0, 1)
    ]
    tables = tables_of(experiment, by_case)
    text, *_ = found = curricula_report.findings(tables)
    sound(found)
    assert ("No agent has learned" in text) == (scores.mean(axis=2).max() < 0.1)
    if "No agent has learned" in text:
        assert not re.search("beats|loses|not shown|undecided", text)
        return
    for row in experiment.headline(tables).itertuples():
        assert f"{row.mean_score} for {row.priority}" in text
    for text, table in zip(found, ["gaps", "oracle_gaps"], strict=False):
        won, _, lost = text.partition("loses to")
        for row in tables[table].itertuples():
            claim = f"{row.over} in the {row.metric.replace('_', ' ')}"
            assert (claim in won, claim in lost) == (row.verdict == "wins", row.verdict == "loses")
        assert ("no verdict" in text) == (agents == 1)


@FEWER
@given(COUNTS, st.sampled_from([{}, {"std": 0.1}]), st.data())
def test_dsf(agents, noise, data):
    experiment = load_experiment("dsf", agents=agents, conditions=["Lin+"], noise=noise)
    rewards = data.draw(results(agents, (1, 3), [-1, -0.1, 0, 0.0002, 0.1]))
    tables, page = tables_of(experiment, [{"mean_reward": rewards}] * 3), MagicMock()
    with patch.object(dsf_report, "_by_condition"):
        dsf_report.write(page, experiment, tables)
    text = sound(page.finding.call_args.args)
    assert ("under noise (std 0.1)" if noise else "without noise") in text
    cells = experiment.headline(tables).set_index("reward_function")["random"]
    assert all(f"{cell} for {name}" in text for name, cell in cells.items())
    sizes = cells.map(lambda cell: abs(numbers_in(cell)[0]))
    named = re.findall("absolute|progress|weighted", text.split(":")[0])
    assert ("no verdict" in text) == (agents == 1) == (not named)
    if named:
        assert set(sizes.index[sizes == sizes.min()]) <= set(named)
    assert ("reward function is the closest" in text) == (len(named) == 1)


@st.composite
def returns_by_protocol(draw):
    return draw(results(draw(COUNTS), (draw(st.integers(1, 3)), 3), [-400, 1, 1.25, 300]))


@FEWER
@given(returns_by_protocol())
@example(np.tile([2.0, 1, 0], (2, 1, 1)))
@example(np.tile([1.25, 1, 300], (12, 2, 1)))
def test_train_test(returns):
    agents, levels, _ = returns.shape
    experiment = load_experiment(
        "indoor-training",
        agents=agents,
        levels=[{"slip": [0.1, 0.2, 0.3][:levels]}],
        protocols=["generalization", "learnability", "random"],
        **{"rounds": 1, "final_rounds": 1, "exact_agents": 0, "pictures": False},
    )
    found = {"returns": returns[..., None], "explored_by_one": returns[..., 0]}
    tables, page = tables_of(experiment, [found]), MagicMock()
    with patch.object(train_test_report, "_write_case"):
        train_test_report.write(page, experiment, tables)
    text = sound(call.args[0] for call in page.finding.call_args_list)
    cells = comparison.verdict_table(tables).iloc[:, -1]
    wins, losses = (cells.str.startswith(word).sum() for word in ("wins", "loses"))
    assert not cells.str.fullmatch(r"(wins|loses) [+-]0").any()
    assert ("no verdict" in text) == (agents == 1)
    if agents > 1 and levels > 1:
        assert f"in {wins} of {levels} comparisons, and loses {losses or 'none'}." in text
    elif agents > 1:
        assert ("beats" in text, "loses to" in text) == (wins, losses)
        assert comparison.returns_table(tables)["gap"].item() in text
    if agents < 6 and not np.ptp(returns, axis=0).any():
        assert wins == losses == 0
    means = returns.mean(axis=0)
    if (margin := (means[:, :2].max(axis=1) - means[:, 2]).max()) != 0:
        assert ("more than random play" in text) == (margin < 0)


@pytest.mark.parametrize("kind", ["loca", "episodic-memory", "dsf", "benchmark"])
def test_a_stored_run_of_the_first_release_gets_its_headline(kind):
    experiment, tables = load_results(ROOT / "tests/samples/results-v1" / kind)
    page = MagicMock()
    catalogue.report_writer(kind)(page, experiment, tables)
    assert numbers_in(sound(call.args[0] for call in page.finding.call_args_list))
