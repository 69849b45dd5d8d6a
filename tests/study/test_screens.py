"""The screens of the built-in tasks."""

import gymnasium as gym
import pytest
from helpers.study import Script, open_roster, study_of

import gridnoise_gym as gn
from gridnoise_gym.registry import ENVS, PRESETS
from gridnoise_gym.study.screens import BoardScreen, screen_of


@pytest.mark.parametrize("env_id", [i.replace("Noisy", p) for i, *_ in ENVS for p in PRESETS])
def test_every_id_has_its_own_rules_and_controls(env_id):
    screen = screen_of(gym.make(env_id).unwrapped.task)
    assert screen.instructions != BoardScreen.instructions
    if isinstance(screen, BoardScreen):
        assert any(key.startswith("Arrow") for control in screen.controls for key in control.keys)
    else:
        assert screen.script.is_file()


def test_a_generated_board_looks_like_the_same_fixed_board(tmp_path):
    def views(name, env):
        with open_roster(tmp_path / name, study_of(env | {"max_episode_steps": 8})) as roster:
            return [state.get("view") for state in Script(roster).finish().seen]

    generated = views("a.db", {"id": "PacmanNoisy-Mazes-v0", "boards": [7], "ghosts": 0})
    assert generated == views("b.db", {"id": "PacmanNoisy-v3", "layout": gn.maze(7, ghosts=0)})
    assert len({str(view["stamps"]) for view in generated if view}) > 1


def test_a_maze_game_tells_its_counter_and_why_it_ended(tmp_path):
    env = {"id": "EatersNoisy-Mazes-v0", "moves": 3}
    with open_roster(tmp_path / "a.db", study_of(env)) as roster:
        seen = Script(roster).finish().seen
    counters = [state["view"]["counters"][0] for state in seen if state.get("view")]
    assert list(dict.fromkeys(counters)) == [f"Moves left: {left}" for left in (3, 2, 1, 0)]
    assert "The game is over: you have no moves left." in [state.get("result") for state in seen]
