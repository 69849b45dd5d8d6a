"""A review's verdict, its page, and `gridnoise review`."""

import io
import re

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, gridnoise
from helpers.own_agents import Northerly
from PIL import Image, ImageSequence

import gridnoise_gym as gn
from gridnoise_gym.experiments import trained
from gridnoise_gym.report import panels, review_film, verdict
from gridnoise_gym.tasks.drawing import BACKGROUND, GREEN, WHITE

V3, MAZES = "PacmanNoisy-v3", "PacmanNoisy-Mazes-v0"


@pytest.fixture(autouse=True)
def short_films(monkeypatch):
    monkeypatch.setattr(review_film, "MOST_STEPS", 4)


class Tabled:
    """Takes the action that a table gives for each state's index."""

    def __init__(self, actions):
        self.actions = actions

    def predict(self, observations):
        return self.actions[observations]


def test_a_verdict_finds_a_planted_weakness():
    env = gym.make(V3, slip=0.2, obs_type="index")
    mdp = gn.MDP.from_env(env)
    best = mdp.solve(horizon=None)
    assert gn.review(Tabled(best.policy), env).verdict == "The agent plays optimally."

    worst = np.where(mdp.action_mask, best.q, np.inf).argmin(axis=1)
    is_near = mdp.describe()["ghost_distance"] <= 4
    policy = np.where(is_near, worst, best.policy)
    found = mdp.evaluate(policy)
    share = found.occupancy[is_near].sum() / found.length
    assert gn.review(Tabled(policy), env).verdict == (
        f"The agent earns {best.value - found.value:.1f} less than optimal play in an episode, and "
        f"100% of that arises in the {share:.0%} of its steps where the distance to the nearest "
        "ghost is at most 4."
    )


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ([False, True, True], "taken while not X"),
        ([5, 2, 1], "where X is 5"),
        (["a", "b", "c"], "where X is a"),
    ],
)
def test_a_situation_is_named_by_the_kind_of_its_field(values, words):
    states = pd.DataFrame({"x": values, "visits": [1, 1, 2], "regret": [9, 1, 0]})
    assert verdict.worst_situation(states, "x", "X") == (words, 0.25, 0.9)


def test_a_map_colours_its_cells_and_arrows_point_their_way():
    env = gym.make(V3).unwrapped
    env.reset(seed=0)
    task, state, heat = env.task, env.state_records[0], np.zeros((7, 7))
    heat[1, 4] = 1
    plain = np.array(panels.picture(task, state))

    def cells_where(is_marked):
        return {tuple(each) for each in np.argwhere(is_marked) // 64}

    coloured = np.array(panels.heat_map(Image.fromarray(plain), heat, 1))
    assert cells_where((coloured != plain).any(axis=2)) == {(1, 4)}
    assert tuple(coloured[66, 258]) != BACKGROUND
    arrows = np.array(panels.with_moves(task, state, [(1, WHITE), (2, GREEN)]))
    is_new = (arrows != plain).any(axis=2)
    assert cells_where(is_new & (arrows == WHITE).all(axis=2)) == {(1, 2), (2, 2)}
    assert cells_where(is_new & (arrows == GREEN).all(axis=2)) == {(1, 2), (1, 3)}


def test_a_page_stands_alone_and_fits_a_phone(browser, tmp_path):
    review = gn.review(Northerly(), gym.make(MAZES, slip=0.2), range(3))
    path = review.write(tmp_path / "new/mine.html", title="<b>Mine")
    assert [*tmp_path.rglob("*.*")] == [path]
    page = browser.new_page(viewport={"width": 390, "height": 720})
    page.goto(path.as_uri())
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("h1, .finding").all_inner_texts() == ["<b>Mine", review.verdict]
    assert page.locator("a").count() == 0
    assert page.evaluate("[...document.images].map(each => each.naturalWidth > 0)") == [True] * 14

    titles = page.locator(".panels b").all_inner_texts()
    worst = review.boards["regret"].nlargest(3).index
    states = review.states
    costliest = (states["visits"] * states["action_probability"] * states["action_gap"]).idxmax()
    assert titles[:4] == [
        *(f"Board {board}" for board in worst),
        f"A move that costs {states['action_gap'][costliest]:.1f}",
    ]


@pytest.mark.usefixtures("shortcuts")
def test_a_task_without_a_map_gets_a_page(tmp_path):
    env = gn.add_noise(gym.make("FrozenLake-v1"))
    review = gn.review(gn.RandomAgent(env), env)
    page = review.write(tmp_path).read_text()
    worst = review.states.loc[review.states["regret"].idxmax()]
    assert f'<td class="key">{worst["state"]:.0f}</td><td>{worst["visits"]:.3g}</td>' in page
    assert re.search(r"Agent: action \d \(25%\)\. Best: action \d", page)
    film = Image.open(io.BytesIO((tmp_path / "figures/episode.gif").read_bytes()))
    assert 2 < len([*ImageSequence.Iterator(film)]) <= 5


@pytest.mark.usefixtures("shortcuts")
def test_the_command_takes_saved_and_imported_agents(tmp_path):
    (tmp_path / "reviewed_agents.py").write_text("from helpers.own_agents import Northerly")
    options = "--agent", "reviewed_agents:Northerly", "--slip", 0.2, "--boards", "5:7", "--states"
    printed = gridnoise("review", MAZES, *options, cwd=tmp_path).stdout
    review = gn.review(Northerly(), gym.make(MAZES, slip=0.2), [5, 6])
    assert printed == f"{review.verdict}\nReview: results/review/report.html\n"
    boards, states = (
        pd.read_csv(tmp_path / f"results/review/{n}.csv") for n in ("boards", "states")
    )
    assert boards["regret"].tolist() == pytest.approx(review.boards["regret"].tolist())
    assert len(states) == len(review.states)

    saved = ROOT / "tests/samples/vector-ppo-v1.npz"
    assert "review-2" in gridnoise("review", V3, "--agent", saved, cwd=tmp_path).stdout
    assert trained.with_its_view(str(saved.with_name("agent-v2.npz")), {}) == {"obs_type": "index"}
    for words, message in [
        ((saved, "--arg", "obs_type=rgb"), "do not fit"),
        (("lost.npz",), "cannot read the agent"),
        (("model.zip",), "module:model"),
        (("ppo",), "is not a file"),
        (("random", "--boards", "1-5"), "--boards takes"),
    ]:
        assert (
            message in gridnoise("review", V3, "--agent", *words, check=False, cwd=tmp_path).stderr
        )
