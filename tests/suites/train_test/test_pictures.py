"""Heatmaps, GIFs and `gridnoise watch`."""

import io

import gymnasium as gym
import numpy as np
import pytest
from helpers import BASE_IDS, SIGMAS, gridnoise
from PIL import Image, ImageSequence

import gridnoise_gym as gn
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.experiments import run_experiment
from gridnoise_gym.experiments.loading import build_experiment
from gridnoise_gym.noise import level_columns
from gridnoise_gym.report.statistics import axis
from gridnoise_gym.scoring.policies import RandomPolicy
from gridnoise_gym.suites.train_test import pictures
from gridnoise_gym.suites.train_test.films import gif
from gridnoise_gym.suites.train_test.watch import watch

V3, LEVEL = "PacmanNoisy-v3", {"mean": 0.3, "std": 0.0}


def record_random(env_id):
    problem = Problem.named(env_id, {"noise_seed": 7}, "A test")
    camera = pictures.Camera(problem, LEVEL, 0, np.zeros(1, bool))
    camera.record(False, RandomPolicy())
    labels = level_columns([LEVEL]), axis("training_games", [0])
    return problem, camera.arrays()["occupancy"][0, 0], pictures.tabulate(camera.arrays(), *labels)


def test_a_heatmap_is_the_exact_occupancy(monkeypatch):
    monkeypatch.setattr(pictures, "EPISODES", 4000)
    _, shares, _ = record_random(V3)
    env = gym.make(V3, obs_type="grid", **LEVEL)
    mdp = gn.MDP.from_env(env)
    arrivals = mdp.evaluate(None).occupancy.ravel() @ mdp.to_sparse()
    pacman = env.unwrapped.view_states(range(mdp.n_states))[0][:, 2]
    exact = np.tensordot(arrivals / arrivals.sum(), pacman, 1)
    # Steps within a game depend on each other, so the error counts each game as one draw.
    assert (np.abs(shares - exact) <= SIGMAS * np.sqrt(exact * (1 - exact) / 4000)).all()


@pytest.mark.parametrize("env_id", [V3, "BreakoutNoisy-v0", "PongNoisy-v0", "LoCANoisy-v0"])
def test_the_players_cell_is_where_the_picture_shows_it(env_id):
    env = gym.make(env_id, render_mode="ansi", mean=1).unwrapped
    for seed in range(20):
        env.reset(seed=seed)
        env.step(1)
        row, column = env.task.player_cell(env.state_records[0])
        assert env.render().splitlines()[row][column] in "PX_|.xA"


def test_a_gif_replays_the_games_and_marks_their_jumps():
    problem, _, tables = record_random(V3)
    env, jumps = gym.make(V3, noise_seed=7, **LEVEL), []
    for seed, rows in tables["films"].groupby("seed"):
        env.reset(seed=seed)
        steps = [env.step(action) for action in rows["action"]]
        assert [step[2] for step in steps] == [False] * (len(steps) - 1) + [True]
        jumps += [False, *(step[4]["jumped"] for step in steps)]
    frames = ImageSequence.Iterator(Image.open(io.BytesIO(gif(problem, tables["films"]))))
    assert [frame.convert("RGB").getpixel((1, 1))[0] > 200 for frame in frames] == jumps
    assert any(jumps)


@pytest.mark.usefixtures("shortcuts")
def test_pictures_show_the_stages_and_leave_the_results_alone(tmp_path):
    def run(name, **changes):
        settings = {"agents": 1, "rounds": 2, "train_games": 300, "envs": [V3], "levels": [{}]}
        return run_experiment(build_experiment(settings | changes), tmp_path / name)

    for name, env in [("listed", V3), ("objects", {"id": V3, "max_states": 1})]:
        tables = run(name, envs=[env], pictures={"stages": [0, 450]})
        assert tables["curves"].equals(run(f"{name} 2", envs=[env], pictures=False)["curves"])
        # Only a trained agent often gets to the food in the middle of the board.
        middle = tables["occupancy"].query("protocol == 'generalization' and row == column == 3")
        share = middle.set_index("training_games")["share"].reindex([0, 450], fill_value=0)
        assert share[450] > 2 * share[0]


@pytest.mark.parametrize("env_id", BASE_IDS)
@pytest.mark.usefixtures("shortcuts")
def test_every_task_can_be_watched(env_id, tmp_path, monkeypatch):
    monkeypatch.setattr(pictures, "FILM_STEPS", 3)
    monkeypatch.setattr("gridnoise_gym.suites.train_test.watch._RANDOM_EPISODES", 5)
    page = watch(env_id, {"mean": 0.3}, tmp_path / "out").read_text()
    task = gym.make(env_id).unwrapped.task
    n_stages = 3 if task.is_enumerable else 1  # Only then does a learner train.
    n_maps = n_stages if task.board_shape else 0
    assert (page.count("data:image/gif"), page.count("data:image/png")) == (1, 1 + n_maps)


@pytest.mark.usefixtures("shortcuts")
def test_watch_takes_saved_and_optimal_agents_and_overwrites_nothing(tmp_path):
    gn.QLearning(gym.make(V3), seed=0).learn(episodes=5).save(tmp_path / "agent.npz")
    for agent in (str(tmp_path / "agent.npz"), "optimal"):
        printed = gridnoise("watch", V3, "--std", 0.1, "--agent", agent, cwd=tmp_path).stdout
    assert "watch-2" in printed
    with pytest.raises(gn.GridnoiseError, match="not an empty"):
        watch(V3, {}, tmp_path / "results/watch")
    with pytest.raises(gn.GridnoiseError, match="does not fit"):
        watch(V3, {"obs_type": "grid"}, tmp_path / "new", str(tmp_path / "agent.npz"))
