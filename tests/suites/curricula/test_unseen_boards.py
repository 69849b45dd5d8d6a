"""The experiment that splits the regret on unseen boards."""

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import run_built_in
from scipy import stats

import gridnoise_gym as gn
from gridnoise_gym.experiments import load_experiment
from gridnoise_gym.experiments.loading import build_experiment
from gridnoise_gym.suites.curricula.unseen_report import findings

GAME = {"id": "PacmanNoisy-Mazes-v0", "slip": 0.2, "max_episode_steps": 8}
SMALL = {"envs": [GAME | {"name": "P"}], "training_boards": [2, 5], "test_boards": 3, "steps": 512}
TAUGHT = "imitation (reads the solver)"


def test_a_users_class_trains_on_its_boards_alone_and_gets_its_exact_regrets(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "first_legal.py").write_text(
        """
class Agent:
    vector_envs = 64

    def __init__(self, envs, seed):
        self.envs = envs

    def learn(self, total_timesteps):
        with open("boards.txt", "a") as file:
            print(sorted(set(self.envs.reset()[1]["board"].tolist())), file=file)

    def predict(self, observations, action_masks):
        return action_masks.argmax(axis=-1)
"""
    )
    changes = {"learners": ["first_legal:Agent"], "taught": {"vector_envs": 16}, "agents": 1}
    tables = run_built_in("unseen-boards", tmp_path / "run", **SMALL | changes)
    assert (tmp_path / "boards.txt").read_text().splitlines() == ["[0, 1]", "[0, 1, 2, 3, 4]"]
    agents = tables["agents"].set_index(["agent", "training_boards"])
    assert list(agents.index) == [("first_legal:Agent", 2), ("first_legal:Agent", 5), (TAUGHT, 5)]

    env = gym.make(**GAME)
    agent = __import__("first_legal").Agent(None, 0)
    for column, boards in ("training", range(2)), ("unseen", gn.board_split(env, 5, 3).test):
        exact = gn.score_on_boards(agent, env, boards)[["score", "regret"]].mean()
        found = agents.iloc[0][[f"{column}_score", f"{column}_regret"]]
        assert found.tolist() == pytest.approx(exact.tolist())
    assert TAUGHT in (tmp_path / "run/report.html").read_text()


def split_of(few, many, taught):
    experiment = build_experiment({"kind": "unseen-boards", "agents": len(few)} | SMALL)
    frames = []
    for case, regrets in enumerate([few, many, taught]):
        by_board = np.add.outer(regrets, [-1.0, 1.0])
        results = {
            f"{place}_{name}": by_board
            for place in ("training", "unseen")
            for name in ("scores", "regrets")
        }
        flags = dict.fromkeys(["seeds", "exact", "blocked_moves"], np.arange(len(few)))
        frames.append(experiment.tabulate(case, results | flags)["agents"])
    return experiment.across_cases({"agents": pd.concat(frames)})["split"]


def test_the_parts_add_up_and_have_paired_intervals():
    split = split_of(few=[100, 111, 122], many=[50, 60, 70], taught=[10, 10, 13])
    values = split.pivot(index="training_boards", columns="metric", values="value")
    assert values.loc[2].to_dict() == {"regret": 111, "taught": 11, "rewards": 49, "few_boards": 51}
    assert values.loc[5].to_dict() == {"regret": 60, "taught": 11, "rewards": 49, "few_boards": 0}
    row = split.query("metric == 'few_boards'").iloc[0]
    assert row["ci_high"] - 51 == pytest.approx(stats.t.ppf(0.975, 2) * stats.sem([50, 51, 52]))
    (text,) = findings(split)
    few, many = text.split("After training on 5 boards")
    assert "too close to call" in few
    assert 'Its largest part is "learning from rewards", 49.0 ± 21.2' in many


def test_no_part_is_called_largest_if_the_learner_beats_the_taught_network():
    (text,) = findings(split_of(few=[379, 381, 383], many=[75, 76, 77], taught=[99, 100, 101]))
    few, many = text.split("After training on 5 boards")
    assert "largest" not in text
    assert 'on the most boards. The part "too few boards" is 305.0 ± 2.5' in few
    assert many.endswith(
        "76.0 ± 2.5. The taught network loses 100.0 ± 2.5, so it is not shown to do better than "
        "this learner on the most boards."
    )


def test_too_few_boards_are_no_part_of_the_regret_on_the_most_boards():
    (text,) = findings(split_of(few=[100, 300], many=[50, 250], taught=[10, 30]))
    few, many = text.split("After training on 5 boards")
    assert "too few boards" in few
    assert "too close to call" in many
    assert "too few boards" not in many


def test_one_agent_gives_no_verdict():
    (text,) = findings(split_of([100], [50], [10]))
    assert "no verdict" in text
    assert "largest" not in text


def test_the_taught_network_may_be_among_the_learners():
    settings = {"kind": "unseen-boards", "learners": ["imitation"]} | SMALL
    assert [case.n_boards for case in build_experiment(settings).cases] == [2, 5]


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"envs": ["PacmanNoisy-v3"]}, "single board"),
        ({"taught": "vector_ppo"}, "imitation"),
        ({"training_boards": [16, 0]}, "training_boards, entry 2"),
        ({"learners": [{"algorithm": "imitation", "hidden_size": 8}]}, "two learners are called"),
        ({"steps": 100}, "vector_envs"),
    ],
)
def test_mistakes_are_named(changes, words):
    with pytest.raises(gn.GridnoiseError, match=words):
        load_experiment("unseen-boards", **SMALL | changes)
