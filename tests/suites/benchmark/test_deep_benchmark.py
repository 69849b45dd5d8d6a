"""Version 2 of the benchmark: its cells, its guards, its tables and its short form."""

import copy
import hashlib
import multiprocessing
import re
import shutil

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, gridnoise_process, run_built_in
from helpers.own_agents import Northerly

import gridnoise_gym as gn
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.experiments import load_experiment, load_results, run_experiment
from gridnoise_gym.experiments.conditions import read_learner
from gridnoise_gym.experiments.env_entries import make_env
from gridnoise_gym.learners.base import Group
from gridnoise_gym.learners.budget import Budget, BudgetSpent, Checkpoints
from gridnoise_gym.learners.counted_envs import training_env
from gridnoise_gym.report import write_report
from gridnoise_gym.scoring.policies import States
from gridnoise_gym.suites.benchmark import running
from gridnoise_gym.suites.benchmark.aggregates import aggregates
from gridnoise_gym.suites.benchmark.cells import TRACKS, VERSIONS
from gridnoise_gym.suites.benchmark.scripted import ScriptedPolicy

V2, STOP = VERSIONS[2], np.zeros(1, bool)
CELLS = {cell.label: cell for cell in V2.cells}
TEST_BOARD = V2.test_boards[0]


def on_a_budget(n_envs=None, steps=100):
    cell = CELLS["boards/few"]
    budget = Budget(Checkpoints([steps], "steps"), lambda k, agent: None, STOP, n_envs)
    budget.agent, plain = Northerly(), running.env_of(V2, cell).problem
    env = training_env(plain, gn.ContextSchedule(cell.stages, "steps"), (), budget)
    env.reset(seed=0)
    return budget, env


def test_version_2_is_frozen():
    frozen = V2, [V2.checkpoints(cell) for cell in V2.cells]
    assert hashlib.sha256(repr(frozen).encode()).hexdigest()[:16] == "de5de217b2dcb1f2"


def test_no_test_board_has_the_walls_of_a_training_board():
    cells = [cell for cell in V2.cells if cell.has_boards]
    assert {(cell.env["size"], cell.env["food"]) for cell in cells} == {((9, 9), 3)}
    task = running.env_of(V2, cells[0]).problem.task

    def walls(board):
        return np.frombuffer(task.layout(board).encode(), "S1").reshape(9, 10)[:, :9] == b"%"

    trained = {walls(board).tobytes() for board in set().union(*map(V2.boards_of, cells))}
    for ours in map(walls, V2.test_boards):
        views = [np.rot90(each, k) for each in (ours, ours[::-1]) for k in range(4)]
        assert trained.isdisjoint(view.tobytes() for view in views)


@pytest.mark.parametrize("track", TRACKS)
def test_random_play_scores_0_and_optimal_play_1(track):
    short = V2.shortened()
    cells = [cell for cell in short.cells if cell.track == track]
    for name, learner, score in ("optimal", None, 1), ("random", read_learner("random"), 0):
        entrant, group = running.Entrant(name, learner), Group(range(1), 0, STOP)
        (found,) = running.run_cells(short, cells, entrant, group)
        assert found["scores"] == pytest.approx(score, abs=1e-8)
        assert found["exact"].all()


def elsewhere(env):
    """The state of an env of the class's own making, on a test board."""
    other = make_env(running.env_of(V2, CELLS["boards/few"]).table)
    other.reset(options={"board": TEST_BOARD})
    return other.unwrapped.get_state()


def with_choice(env):
    other = make_env(running.env_of(V2, CELLS["boards/few"]).table)
    other.reset(seed=0)
    other.unwrapped.set_boards([TEST_BOARD])
    return other.unwrapped.get_state()


@pytest.mark.parametrize("n_envs", [None, 4])
@pytest.mark.parametrize(
    "way",
    [
        lambda env: env.reset(options={"board": TEST_BOARD}),
        lambda env: env.unwrapped.set_boards([0, 16]),
        lambda env: env.unwrapped.set_boards(range(2**31)),
        lambda env: copy.deepcopy(env).unwrapped.set_boards([TEST_BOARD], [1]),
        lambda env: env.unwrapped.set_state(elsewhere(env)),
        lambda env: env.unwrapped.set_state(with_choice(env)),
        lambda env: gn.optimal_returns(env, [TEST_BOARD]),
        lambda env: gym.make(env.spec).reset(options={"board": TEST_BOARD}),
        lambda env: gym.make(env.spec, boards=[TEST_BOARD]),
        lambda env: gym.make_vec(env.spec, 2, slip=0.5),
        lambda env: gym.make_vec(env.spec, 2).set_context(slip=0.5),
        lambda env: gn.score_on_boards(Northerly(), gym.make(env.spec), [0]),
    ],
)
def test_a_class_cannot_reach_the_tests_boards_or_noise(way, n_envs):
    _, env = on_a_budget(n_envs)
    before = env.unwrapped.get_state()
    with pytest.raises(gn.GridnoiseError, match=r"benchmark|sets this env's arguments"):
        way(env)
    assert env.unwrapped.get_state() == before


def test_a_class_may_choose_among_its_training_boards():
    _, envs = on_a_budget(4)
    assert {*envs.reset(options={"board": 15})[1]["board"]} == {15}
    replay = gn.BoardReplay(envs)
    replay.reset(seed=0)
    assert replay.boards.tolist() == [*range(16)]


@pytest.mark.parametrize("n_envs", [None, 4])
@pytest.mark.parametrize(
    "more",
    [
        copy.deepcopy,
        lambda env: copy.copy(env.unwrapped),
        lambda env: gym.make(env.spec),
        lambda env: gym.make_vec(env.spec, 5),
        lambda env: gym.make_vec(env.spec, 5, vectorization_mode="sync"),
        lambda env: gym.make_vec(copy.deepcopy(env.spec), 5, autoreset_mode="SameStep"),
    ],
)
def test_copies_and_vector_envs_spend_the_same_budget(more, n_envs):
    budget, env = on_a_budget(n_envs)
    other, steps = more(env), []
    other.reset(seed=1)
    with pytest.raises(BudgetSpent):
        steps.extend(np.size(other.step(other.action_space.sample())[1]) for _ in range(101))
    assert 0 < sum(steps) <= budget.taken == 100
    natives = getattr(other, "envs", [other])
    assert {each.slip for each in np.ravel(natives[0].unwrapped.context)} == {0.2}


def test_the_spec_describes_the_env_and_makes_no_free_one():
    _, env = on_a_budget()
    assert (env.spec.name, env.spec.max_episode_steps) == ("PacmanNoisy-Mazes", 500)
    with pytest.raises(gym.error.NamespaceNotFound):
        gym.make(env.spec.id)


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_fork_cannot_step_on_a_budget_of_its_own():
    _, env = on_a_budget()

    def step():
        with pytest.raises(gn.GridnoiseError, match="another process"):
            env.step(0)

    child = multiprocessing.get_context("fork").Process(target=step)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_learn_is_asked_for_the_whole_budget_and_scored_on_the_way():
    class Counting(Northerly):
        def learn(self, total_timesteps):
            asked.append(total_timesteps)
            for _ in range(total_timesteps // 30 * 30):
                env.step(0)

    asked, looks = [], []
    budget = Budget(
        Checkpoints([50, 100], "steps", True), lambda *_: looks.append(budget.taken), STOP
    )
    env = training_env(
        Problem.named("PacmanNoisy-v3", {}, "A test"),
        gn.ContextSchedule({0: {}}, "steps"),
        (),
        budget,
    )
    env.reset(seed=0)
    budget.spend(Counting)
    assert (asked, looks) == ([100, 10], [50, 90])


@pytest.mark.parametrize(
    ("rows", "action"),
    [
        (["%. P  .%", "%%%%%%%%", "%G%%%%%%"], 3),  # the nearer food
        (["%.  P .%", "%%%%%%G%"], 3),  # the farther one, with no ghost near it
        (["%P   G.%", "%%%%%%%%"], 2),  # the only exit
        (["%  P G.%", "%%%%%%%%"], 3),  # no safe way, so away from the ghost
    ],
)
def test_the_scripted_rule_goes_for_safe_food(rows, action):
    env = gym.make("PacmanNoisy-v3", layout="\n".join(["%" * 8, *rows, "%" * 8]), obs_type="index")
    start = np.array([env.reset()[0]])
    assert ScriptedPolicy().table(States(Problem.of(env, "A test"), start)).item() == action


@pytest.fixture
def small(monkeypatch, shortcuts):
    """Version 2 with three cells on boards, two of which share their training, run in-process."""
    labels = "robustness/slip", "robustness/hunter", "boards/few"
    cells = tuple(
        cell._replace(
            steps=400, clean_steps=cell.clean_steps and 400, env=cell.env | {"size": (6, 6)}
        )
        for cell in map(CELLS.get, labels)
    )
    monkeypatch.setitem(VERSIONS, 2, V2._replace(cells=cells, test_boards=V2.test_boards[:3]))
    return {"learners": ["scripted", "helpers.own_agents:Northerly"], "agents": 2}


def test_a_run_has_curves_gaps_and_worst_boards(small, tmp_path):
    tables = run_built_in("benchmark-deep", tmp_path, **small)
    assert load_results(tmp_path)[0].n_cases == 4
    rows = tables["agents"].query("agent_number == 0").set_index(["agent", "cell"])
    game = {"size": (6, 6), "food": 3, "obs_type": "grid"}
    for cell, test in ("hunter", CELLS["robustness/hunter"].tested), ("few", {"slip": 0.2}):
        env = gym.make("PacmanNoisy-Mazes-v0", **game, **test)
        unseen, seen = (
            gn.score_on_boards(Northerly(), env, boards)["score"]
            for boards in (V2.test_boards[:3], range(3))
        )
        row = rows.loc["helpers.own_agents:Northerly", cell]
        assert [row["score"], row["training_score"]] == pytest.approx([unseen.mean(), seen.mean()])
    assert tables["gaps"]["value"].iloc[-1] == pytest.approx(seen.mean() - unseen.mean())
    assert tables["boards"]["value"].tolist()[-3:] == pytest.approx(unseen.tolist())
    assert set(tables["curves"]["steps"]) == {100, 200, 300, 400}
    page = (tmp_path / "report.html").read_text()
    assert "figures/worst-boards.png" in page
    assert "figures/curves.png" in page
    assert "Overall, helpers.own_agents:Northerly scores " in page  # the script is not ranked


@pytest.mark.usefixtures("shortcuts")
def test_a_part_of_a_track_has_cells_but_no_score(small, tmp_path):
    experiment = load_experiment("benchmark-deep", cells=["robustness/slip"], **small)
    tables = run_experiment(experiment, tmp_path)
    assert list(experiment.headline(tables)) == ["agent", "runs", "robustness/slip"]
    page = write_report(experiment, tables, tmp_path).read_text()
    assert "In the cell robustness/slip, helpers.own_agents:Northerly scores" in page
    with pytest.raises(gn.GridnoiseError, match=r"a different experiment \(in cells\)"):
        run_experiment(load_experiment("benchmark-deep", **small), tmp_path)


@pytest.mark.usefixtures("shortcuts")
def test_versions_are_never_mixed_or_set_beside_each_other(small, tmp_path):
    first = load_experiment("benchmark", learners=["random"], cells=["learning/pong"], agents=1)
    second = load_experiment("benchmark-deep", tracks=["boards"], **small)
    tables = run_experiment(first, tmp_path / "1"), run_experiment(second, tmp_path / "2")
    for experiment, ours, theirs in zip((first, second), tables, "21", strict=True):
        with pytest.raises(gn.GridnoiseError, match="cannot be compared"):
            experiment.beside(ours, [tmp_path / theirs])
        with pytest.raises(gn.GridnoiseError, match="version"):
            run_experiment(experiment, tmp_path / theirs)


def test_learners_run_only_where_they_can():
    replay = {"algorithm": "vector_ppo", "replay": "regret"}
    cases = load_experiment("benchmark-deep", learners=[replay]).cases
    assert {cell.track for _, cells in cases for cell in cells} == {"robustness", "boards"}
    with pytest.raises(gn.GridnoiseError, match="replay needs boards"):
        load_experiment("benchmark-deep", learners=[replay], tracks=["learning"])


def test_the_short_form_tries_a_single_file_ppo_and_gives_no_score(tmp_path):
    shutil.copy(ROOT / "examples/single_file_ppo.py", tmp_path / "my_ppo.py")
    changes = "--set", 'learners=["my_ppo:PPO"]', "--set", 'tracks=["boards"]'
    done = gridnoise_process(
        "run", "benchmark-deep-short", *changes, "--out", "trial", cwd=tmp_path
    )
    assert "short run: no score" in done.stdout
    folder = tmp_path / "trial"
    assert "a short run, and no score" in (folder / "report.html").read_text()
    assert set(pd.read_csv(folder / "summary.csv")["metric"]) == {"trial"}
    assert "score" not in pd.read_csv(folder / "agents.csv")
    experiment, tables = load_results(folder)
    for call in (
        lambda: gn.benchmark_scores(folder),
        lambda: experiment.beside(tables, ["baselines"]),
    ):
        with pytest.raises(gn.GridnoiseError, match="gives no score"):
            call()


def stored_cells():
    stored = pd.read_csv(ROOT / "src/gridnoise_gym/suites/benchmark/baselines-2.csv")
    cells = aggregates(stored, V2.cells)["cells"]
    return cells.assign(cell=cells["track"] + "/" + cells["cell"]).set_index(["agent", "cell"])


def test_vector_ppo_learns_in_every_cell_and_the_manual_names_those_with_little_room():
    found = stored_cells().loc["vector_ppo"]
    assert set(found.index) == set(CELLS)
    assert (found["n"] >= 5).all()
    assert (found["value"] >= 0.2).all()
    manual = (ROOT / "docs/deep-benchmark.md").read_text()
    named = re.findall(r"`(\w+)`", re.search(r"There is little room in .*", manual)[0])
    high = found.index[found["value"] > 0.85]
    assert {label.split("/")[1] for label in high} == set(named) - {"vector_ppo"}


def test_recurrent_ppo_has_a_baseline_on_the_whole_track_of_boards():
    track = {cell.label for cell in V2.cells if cell.track == "boards"}
    assert set(stored_cells().loc["recurrent_ppo"].index) == track


def test_the_manual_gives_the_scores_of_the_stored_baselines():
    lines = (ROOT / "docs/deep-benchmark.md").read_text().splitlines()
    header, _, *rows = (re.split(r" *\| *", line)[1:-1] for line in lines if line.startswith("|"))
    agents = [text.replace("`", "").replace("With ", "vector_ppo_") for text in header[1:]]
    labels = {f"`{cell.name}`": cell.label for cell in V2.cells}
    shown = {
        (agent, labels[cell]): text
        for cell, *texts in rows
        for agent, text in zip(agents, texts, strict=True)
        if text
    }
    assert shown == {
        key: f"{row.value:.2f}" + (f" ±{row.ci_high - row.value:.2f}" if row.n > 1 else "")
        for key, row in stored_cells().iterrows()
    }
