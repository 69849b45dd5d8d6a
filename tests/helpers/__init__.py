"""What several test files need."""

import contextlib
import hashlib
import io
import subprocess
import sys
import warnings
from pathlib import Path
from unittest import mock

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from gymnasium.utils.env_checker import data_equivalence
from helpers import shortcuts
from scipy import stats

from gridnoise_gym import MDP, cli
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.experiments import load_experiment, run_experiment
from gridnoise_gym.kernels import rows, weights
from gridnoise_gym.registry import ENVS
from gridnoise_gym.report import write_report

ROOT = Path(__file__).parents[2]
BASE_IDS = [env_id for env_id, _, _ in ENVS]
SIGMAS = 4.5  # a true value lies this many standard errors out once in 150,000 times

SMALL = "%%%%%\n%P .%\n% %G%\n%.  %\n%%%%%"
KINDS = {
    "slip": {"slip": 0.3},
    "density": {"mean": 2, "density": 0.5},
    "branching": {"mean": 0.8, "branching": 2},
    "all": {"mean": 0.5, "std": 0.7, "slip": 0.2, "density": 0.6, "branching": 3},
    "poisson": {
        "mean": 1,
        "distribution": "poisson",
        "slip": 0.1,
        "branching": 900,
        "support": "all",
    },
    "states": {"mean": 1, "slip": 0.1, "density": 0.7, "support": "states"},
}
# Two ghosts and a capsule, with few enough states to list.
CAPSULE_BOARD = """
%%%%%%
%PoG.%
%%G %%
%%%%%%
"""


def assert_same(ours, theirs):
    assert data_equivalence(ours, theirs, exact=True), f"{ours}\n!=\n{theirs}"


def assert_mean_is(samples, expected, its_error=0.0):
    """`its_error` is the standard error of an expected value that was sampled too."""
    error = np.hypot(stats.sem(samples), its_error)
    assert abs(np.mean(samples) - expected) <= SIGMAS * error + 1e-9, (np.mean(samples), error)


def assert_counts_follow(counts, probabilities):
    """Pearson's test, with the rare outcomes pooled."""
    assert counts[probabilities == 0].sum() == 0
    expected = probabilities * counts.sum()
    common = expected >= 10
    seen, wanted = list(counts[common]), list(expected[common])
    if expected[~common].sum() > 0:
        seen.append(counts[~common].sum())
        wanted.append(expected[~common].sum())
    if len(seen) > 1:
        assert stats.chisquare(seen, wanted).pvalue > 1e-5


def rollout(env, steps, seed=0):
    """Everything that an env returns under seeded random actions, from where it is now."""
    env.action_space.seed(seed)
    trace = []
    for _ in range(steps):
        trace.append(env.step(env.action_space.sample()))
        if not hasattr(env, "num_envs") and (trace[-1][2] or trace[-1][3]):
            trace.append(env.reset())
    return trace


def assert_equal_in_step(native, sync, steps, options=lambda step: {}):
    """Two vector envs give the same results, through steps and through resets of some envs."""
    assert (native.observation_space, native.action_space) == (
        sync.observation_space,
        sync.action_space,
    )
    assert_same(native.reset(seed=5), sync.reset(seed=5))
    native.action_space.seed(0)
    for step in range(steps):
        actions = native.action_space.sample()
        ours = native.step(actions)
        assert_same(ours, sync.step(actions))
        ended = ours[2] | ours[3]
        if ended.any() and (sync.autoreset_mode.value == "Disabled" or step % 4 == 0):
            seed = step if step % 3 == 2 and step > steps / 2 else None
            resets = (
                e.reset(seed=seed, options=options(step) | {"reset_mask": ended})
                for e in (native, sync)
            )
            assert_same(*resets)
    assert native.unwrapped.context == sync.get_attr("context")


def digest_of_play(env_id, **arguments):
    """A hash of 3,000 steps. Stored studies replay from seeds, so a pinned one never changes."""
    env, seen = gym.make(env_id, **arguments), hashlib.sha256()
    env.reset(seed=2)
    for step in range(3000):
        turn = step * step // 7
        action = turn % env.action_space.n if env.action_space.shape == () else [turn % 5 / -16]
        obs, reward, terminated, truncated, _ = env.step(action)
        seen.update(np.append(obs, reward).astype("<f4").tobytes())
        if terminated or truncated:
            env.reset()
    return seen.hexdigest()[:12]


def first_games(envs, policy, seed=0):
    """The return and the success of each env's first game. `policy(obs, info, step)` acts."""
    obs, info = envs.reset(seed=seed)
    returns, won = np.zeros(envs.num_envs), np.zeros(envs.num_envs, bool)
    playing, step = np.ones(envs.num_envs, bool), 0
    while playing.any():
        obs, rewards, terminated, truncated, info = envs.step(policy(obs, info, step))
        returns += rewards * playing
        won |= info["is_success"] & playing
        playing &= ~(terminated | truncated)
        step += 1
    return returns, won


def run_built_in(name, folder, **changes):
    """Run a built-in experiment in this process, write its report, and return its tables."""
    experiment = load_experiment(name, **changes)
    with shortcuts.jobs_in_this_process(), shortcuts.each_figure_drawn_once():
        tables = run_experiment(experiment, folder)
        assert "<img" in write_report(experiment, tables, folder).read_text()
    return tables


def python(*arguments, check=True, **options):
    done = subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        timeout=600,
        **options,
    )
    assert not check or done.returncode == 0, done.stderr
    return done


def gridnoise_process(*arguments, **options):
    """Run the command in a new process, as it is installed.

    The working folder is then not on its import path. Use this where the process matters, as it
    does for a command that imports a user's module.
    """
    return python("-P", "-m", "gridnoise_gym", *arguments, **options)


def gridnoise(*arguments, check=True, cwd="."):
    """Run the command in this process, and return its status and output as a new process would."""
    words, out, err = ["gridnoise", *map(str, arguments)], io.StringIO(), io.StringIO()
    with (
        shortcuts.pictures_in_this_process(),
        contextlib.chdir(cwd),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        mock.patch.object(sys, "argv", words),
        mock.patch.object(warnings, "formatwarning", warnings.formatwarning),  # main replaces it
        pytest.raises(SystemExit) as ending,
    ):
        cli.main()
    status = ending.value.code or 0
    if isinstance(status, str):  # Python prints such a message, and ends with status 1.
        print(status, file=err)
        status = 1
    assert not check or status == 0, err.getvalue()
    return subprocess.CompletedProcess(words, status, out.getvalue(), err.getvalue())


def contents_of(folder, pattern="*"):
    """The bytes of a result folder's files, but for its locks; of a job, its arrays' bytes."""

    def read(path):
        if path.suffix != ".npz":
            return path.read_bytes()
        with np.load(path) as archive:
            return tuple((name, values.tobytes()) for name, values in archive.items())

    paths = (p for p in folder.rglob(pattern) if p.is_file() and ".locks" not in p.parts)
    return {str(path.relative_to(folder)): read(path) for path in paths}


def weight_rows(noise, sources, actions, n_targets):
    sources, actions = (np.array(a, np.int64) for a in np.broadcast_arrays(sources, actions))
    out = np.empty((len(sources), n_targets))
    rows.weight_rows(weights.pack([noise]), sources, actions, out)
    return out


def mdp_of(layout="v3", memory_budget=2**29, **arguments):
    return MDP.from_env(gym.make("PacmanNoisy-v3", layout=layout, **arguments), memory_budget)


def assert_analyze_keeps_text_as_text(kind, table, frame, folder):
    """`gridnoise analyze` takes a subject who looks like markup, and overwrites no folder."""
    name = "=<b>[red]$x"
    frame.drop(columns="subject").assign(who=name).to_csv(folder / "data.csv", index=False)
    command = "analyze", kind, "data.csv", "--column", "subject=who", "--out", "out"
    assert f"Rows: {len(frame)} " in gridnoise(*command, cwd=folder).stdout
    assert pd.read_csv(folder / f"out/{table}.csv")["subject"].tolist() == [f"'{name}"]
    assert "&lt;b&gt;" in (folder / "out/report.html").read_text()
    again = gridnoise(*command, cwd=folder, check=False)
    assert (again.returncode, len(again.stderr.splitlines())) == (1, 1)


def problem_of(env_id, arguments=None):
    return Problem.named(env_id, arguments or {}, "A test")
