"""Start-up, the compile cache and child processes. Each needs a process of its own."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from helpers import ROOT, gridnoise_process, python

# This task has few rules, so it compiles sooner than Pacman.
FIRST_STEP = """
import gymnasium as gym
env = gym.make("gridnoise_gym:LoCANoisy-v0")
env.reset(seed=0)
from gridnoise_gym.kernels.stepping import step_episode
print(env.step(1)[1], sum(step_episode.stats.cache_hits.values()))
"""


def test_importing_loads_nothing_heavy_and_warns_of_nothing():
    code = """
import sys, gymnasium as gym, gridnoise_gym
heavy = lambda *names: [name for name in names if name in sys.modules]
assert not heavy("numba", "pandas", "matplotlib", "PIL", "pygame", "scipy")
env = gym.make("PacmanNoisyLow-v2", render_mode="rgb_array")
env.reset(); env.render()
assert not heavy("pandas", "matplotlib", "pygame")
"""
    assert python("-c", code).stderr == ""


def test_the_cache_is_used_but_never_stale(tmp_path):
    package = tmp_path / "gridnoise_gym"
    shutil.copytree(
        ROOT / "src/gridnoise_gym", package, ignore=shutil.ignore_patterns("__pycache__")
    )
    variables = {k: v for k, v in os.environ.items() if k != "NUMBA_CACHE_DIR"}

    def reward_and_hits():
        return python("-c", FIRST_STEP, cwd=tmp_path, env=variables).stdout.split()

    assert reward_and_hits() == ["0.0", "0"]
    assert reward_and_hits() == ["0.0", "1"]
    for data in package.rglob("*step_episode*.nbc"):
        code = data.read_bytes()
        data.write_bytes(code[:2048] + bytes(512) + code[2560:])
    assert reward_and_hits() == ["0.0", "0"]
    rules = package / "tasks/loca.py"
    rules.write_text(rules.read_text().replace("float(rules.rewards", "90 + float(rules.rewards"))
    assert reward_and_hits() == ["90.0", "0"]


def test_no_folder_for_the_cache_only_costs_a_compile(tmp_path):
    (tmp_path / "file").touch()
    nowhere = {
        "NUMBA_CACHE_DIR": str(tmp_path / "file/cache"),
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
    }
    assert python("-c", FIRST_STEP, env=os.environ | nowhere).stdout.split() == [
        "0.0",
        "0",
    ]


def test_bounds_checks_are_not_lost_to_the_cache():
    code = """
import numpy as np
from gridnoise_gym.kernels.stepping import copy_actions
roomy = np.zeros(4, np.int64)
copy_actions(roomy[:2], roomy.copy(), 1)
"""
    python("-c", code, env=os.environ | {"NUMBA_BOUNDSCHECK": "0"})
    checked = python("-c", code, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, check=False)
    assert "IndexError" in checked.stderr


def test_async_vector_env_works_after_the_parent_has_run_kernels():
    code = """
import gymnasium as gym, gridnoise_gym
from gymnasium.utils.env_checker import data_equivalence
gridnoise_gym.Population(gym.make("PacmanNoisy-v3"), 4, workers=2).train(rounds=2)
native = gym.make_vec("PacmanNoisy-v3", 2, mean=0.3)
forked = gym.make_vec("PacmanNoisy-v3", 2, "async", mean=0.3)
assert data_equivalence(native.reset(seed=0), forked.reset(seed=0), exact=True)
for step in range(200):
    actions = native.action_space.sample()
    assert data_equivalence(native.step(actions), forked.step(actions), exact=True)
forked.close()
print("equal")
"""
    assert python("-c", code).stdout == "equal\n"


@pytest.mark.parametrize(
    ("command", "last_file"),
    [
        ("run stay-probability --agents 2", "report.html"),
        ("analyze dsf game.csv", "faults.csv"),
        ("study export --db study.db --scripted", "steps.csv"),
    ],
)
def test_a_closed_pipe_loses_no_file(command, last_file, tmp_path):
    """As in `gridnoise ... | head`, whose reader leaves early."""
    shutil.copy(ROOT / "tests/samples/scripted-study-v2.db", tmp_path / "study.db")
    (tmp_path / "game.csv").write_text(
        "subject,condition,step,goal,level,inflow,flow\nA,Lin+,1,4,6,2,0\n"
    )
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        arguments = sys.executable, "-u", "-m", "gridnoise_gym", *command.split(), "--out", "out"
        subprocess.run(arguments, stdout=pipe, cwd=tmp_path, timeout=600)
    assert (tmp_path / "out" / last_file).is_file()


def test_commands_find_modules_and_layouts_in_the_working_folder(tmp_path):
    (tmp_path / "my_envs.py").write_text("import gridnoise_gym")
    assert (
        "Optimal return"
        in gridnoise_process("solve", "my_envs:PacmanNoisy-v2", cwd=tmp_path).stdout
    )
    board = "%%%%%\n%P.G%\n%%%%%\n"
    (tmp_path / "my.lay").write_text(board)
    envs = 'envs=[{ id = "my_envs:PacmanNoisy-v3", layout = "my.lay" }]'
    changes = "--set", envs, "--set", "levels=[{}]", "--set", "pictures=false"
    gridnoise_process("run", "low-noise", "--agents", 2, *changes, "--out", "out", cwd=tmp_path)
    stored = json.loads((tmp_path / "out/run.json").read_text())
    assert stored["config"]["envs"][0]["layout"] == board


def test_a_thread_can_go_on_after_the_main_one_has_ended(tmp_path):
    code = """
import threading
import gymnasium as gym, numpy as np, gridnoise_gym as gn

def train():
    threading.main_thread().join()
    from gridnoise_gym.experiments import load_experiment, run_experiment

    envs = gym.make_vec("PacmanNoisy-v3", 30_000, workers=2)
    envs.reset(seed=0)
    envs.step(np.zeros(30_000, np.int64))
    gn.Population(gym.make("PacmanNoisy-v3"), 2, workers=2).train(rounds=1)
    print(len(run_experiment(load_experiment("stay-probability", agents=2), "out")["summary"]))

threading.Thread(target=train).start()
"""
    done = python("-c", code, cwd=tmp_path)
    assert done.stderr == ""
    assert int(done.stdout) > 0
