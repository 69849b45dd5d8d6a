"""The experiment on curricula."""

import numpy as np
import pytest
from helpers import SIGMAS, run_built_in

import gridnoise_gym as gn
from gridnoise_gym.experiments import load_experiment
from gridnoise_gym.scoring.splits import unseen_boards
from gridnoise_gym.tasks.pacman.mazes import Mazes

SMALL = {
    "env": {"id": "PacmanNoisy-Mazes-v0", "slip": 0.2, "max_episode_steps": 8},
    "learner": {"vector_envs": 32},
    "steps": 4096,  # Replay first changes its weights after 256 episodes, which is half of this.
    "training_boards": 12,
    "test_boards": 5,
    "episodes": 100,
    "priorities": ["regret", "oracle_gaps"],
    "agents": 2,
}


def test_a_run_answers_both_questions(tmp_path):
    tables = run_built_in("curricula", tmp_path, **SMALL)
    agents = tables["agents"].set_index("priority")
    assert (agents["worst_tenth"] < agents["mean_score"]).all()
    means = agents.groupby("priority")["mean_score"].mean()
    for priority, table in ("regret", "gaps"), ("oracle_gaps", "oracle_gaps"):
        lead = means[priority] - means["uniform"]
        assert tables[table]["value"].iloc[0] == pytest.approx(lead)
        assert lead != 0
    with np.load(next(tmp_path.rglob("case0-agents0-0*"))) as job:
        truth, estimate = job["ranked"][0, :, 0], job["ranked"][0, :, 1]
    # A return lies within a span of about 1,100, so its deviation is at most half of that.
    assert abs((estimate - truth).mean()) < SIGMAS * 550 / np.sqrt(truth.size * SMALL["episodes"])
    assert "figures/boards.png" in (tmp_path / "report.html").read_text()


def test_the_tables_follow_from_the_scores_and_the_ranks():
    experiment = load_experiment("curricula", **SMALL | {"test_boards": 20})
    truth, scores = np.arange(12.0), np.arange(40.0).reshape(2, 20)
    ranked = np.tile([truth, truth**3, -truth, 0 * truth, truth], (2, 2, 1, 1))
    results = {"seeds": np.arange(2), "scores": scores, "regrets": scores, "ranked": ranked}
    tables = experiment.tabulate(0, results)
    assert tables["agents"]["worst_tenth"].tolist() == [0.5, 20.5]
    late = tables["ranking"].query("stage == 'late'").set_index("ranker")["value"]
    assert late.to_dict() == {"regret": 1, "best_return": -1, "failure_rate": 1}


def test_test_boards_have_new_walls_in_any_rotation_or_reflection():
    first, other = "%%%%%\n%P .%\n%% G%\n%%  %\n%%%%%\n", "%%%%%\n%P .%\n% %G%\n%   %\n%%%%%\n"
    mirrored = "\n".join(row[::-1] for row in first.splitlines())
    turned = "\n".join(map("".join, zip(*first.splitlines(), strict=True)))
    task = Mazes(layouts=[first, mirrored, turned, other, other])
    assert unseen_boards(task, range(1), 1) == [3]
    with pytest.raises(gn.GridnoiseError, match="Only 1 boards with new walls"):
        unseen_boards(task, range(1), 2)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"env": "PacmanNoisy-v3"}, "single board"),
        ({"env": {"id": "PacmanNoisy-Mazes-v0", "boards": [1]}}, "training_boards sets"),
        ({"learner": {"replay": "regret"}}, "priorities sets replay"),
        ({"learner": "q_learning"}, "vector_ppo"),
    ],
)
def test_settings_that_would_be_ignored_are_refused(changes, words):
    with pytest.raises(gn.GridnoiseError, match=words):
        load_experiment("curricula", **changes)
