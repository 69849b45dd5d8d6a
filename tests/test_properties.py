"""Any input works or raises our own error. Hypothesis draws the same examples on every run."""

import contextlib
import copy
import inspect
import pkgutil
import warnings

import gymnasium as gym
import numpy as np
import pytest
from helpers import BASE_IDS
from hypothesis import given, strategies as st

import gridnoise_gym as gn
from gridnoise_gym.core.catalogue import built_in_files
from gridnoise_gym.experiments import built_in_experiments, load_experiment
from gridnoise_gym.experiments.config import read_toml
from gridnoise_gym.experiments.loading import build_experiment
from gridnoise_gym.noise import FIELDS
from gridnoise_gym.registry import TASKS
from gridnoise_gym.study.design import load_study

WORDS = [
    "",
    "all",
    "states",
    "index",
    "grid",
    "rgb",
    "poisson",
    "v2",
    "random",
    "level",
    "a:b",
    "\0",
]
NUMBERS = [0, 1, -1, 2, 3, 0.5, 100, 101, 1e-320, 1e308, 2**31, 2**63, 10**400, np.nan, np.inf]
VALUES = st.recursive(
    st.sampled_from([None, True, *WORDS, *NUMBERS]) | st.text(max_size=5),
    lambda inner: (
        st.lists(inner, max_size=4)
        | st.dictionaries(st.sampled_from(["mean", "std", "id", "name", "x"]), inner, max_size=2)
    ),
    max_leaves=5,
)
BOARDS = {
    "PacmanNoisy-v3": b"%%%%%%\n%P .o%\n% %% %\n%.  G%\n%%%%%%\n",
    "BreakoutNoisy-v0": b"%%%%%%%%\n%BBBBBB%\n%      %\n%  _._ %\n%%%%%%%%\n",
    "EatersNoisy-v0": b"%%%%%%\n%E..o%\n%.%% %\n%%%%%%\n",
}
DATA = {
    gn.analyze_two_stage: b"subject,trial,choice1,state,choice2,reward\n"
    b"a,1,1,1,2,1\na,2,1,2,1,0\na,3,2,2,1,1\na,4,2,2,2,0\n",
    gn.analyze_dsf: b"subject,condition,step,goal,level,inflow,flow\n"
    b"a,Seq2,1,6,6,1,1\na,Seq2,2,6,7,5,-4\na,Seq2,3,6,6,1,-2\n",
}


@contextlib.contextmanager
def works_or_is_refused():
    with warnings.catch_warnings(), contextlib.suppress(gn.GridnoiseError):
        warnings.simplefilter("ignore", gn.LayoutWarning)
        yield


@st.composite
def edited(draw, text):
    """`text` after a few edits, with bytes of its own, awkward words, or any bytes."""
    awkward = [b"", b"\r", b"\0", b'"', b"\t", b"-", b"9" * 30, b"e999", b"nan", b"\xff\xfe"]
    pieces = st.sampled_from([bytes([byte]) for byte in sorted(set(text))])
    for _ in range(draw(st.integers(1, 3))):
        at, cut = draw(st.integers(0, len(text))), draw(st.sampled_from([1, 1, 1, 0, 7]))
        text = (
            text[:at]
            + draw(pieces | st.sampled_from(awkward) | st.binary(max_size=2))
            + text[at + cut :]
        )
    return text


def play(env):
    env.reset(seed=0)
    env.action_space.seed(0)
    for _ in range(20):
        obs, reward, *_ = env.step(env.action_space.sample())
        assert obs in env.observation_space
        assert np.isfinite(reward).all()


def test_the_inputs_are_good_before_they_are_edited(tmp_path):
    for env_id, board in BOARDS.items():
        play(gym.make(env_id, layout=board.decode()))
    for analyze, text in DATA.items():
        (tmp_path / "data.csv").write_bytes(text)
        analyze(tmp_path / "data.csv")


@pytest.mark.parametrize("env_id", BOARDS)
@given(data=st.data())
def test_layouts(env_id, tmp_path, data):
    (tmp_path / "board.lay").write_bytes(data.draw(edited(BOARDS[env_id])))
    with works_or_is_refused():
        env = gym.make(env_id, layout=tmp_path / "board.lay", mean=1, render_mode="ansi")
        play(env)
        assert env.render()


@pytest.mark.parametrize("analyze", DATA, ids=lambda function: function.__name__)
@given(data=st.data())
def test_data_files(analyze, tmp_path, data):
    (tmp_path / "data.csv").write_bytes(data.draw(edited(DATA[analyze])))
    with works_or_is_refused():
        analyze(tmp_path / "data.csv")


@pytest.mark.parametrize(
    ("load", "path"),
    [
        (load_experiment, built_in_experiments()["noisy-warm-start"]),
        (load_experiment, built_in_experiments()["two-stage-loca"]),
        (load_study, built_in_files("studies")["thesis"]),
    ],
    ids=["train-test", "two-stage", "study"],
)
@given(data=st.data())
def test_toml_files(load, path, tmp_path, data):
    (tmp_path / "mine.toml").write_bytes(data.draw(edited(path.read_bytes())))
    with works_or_is_refused():
        load(tmp_path / "mine.toml")


@pytest.mark.parametrize(
    "name", [name for name in built_in_experiments() if not name.endswith(("-full", "-dqn"))]
)
@given(data=st.data())
def test_any_value_anywhere_in_an_experiment(name, data):
    whole = table = copy.deepcopy(read_toml(built_in_experiments()[name]))
    while True:
        key = data.draw(
            st.sampled_from(list(table) if isinstance(table, dict) else range(len(table)))
        )
        if not (isinstance(table[key], dict | list) and table[key] and data.draw(st.booleans())):
            break
        table = table[key]
    table[key] = data.draw(VALUES)
    with works_or_is_refused():
        full = build_experiment(whole).settings
        assert build_experiment(copy.deepcopy(full)).settings == full


@pytest.mark.parametrize("env_id", BASE_IDS)
@given(data=st.data(), vector=st.booleans())
def test_env_arguments(env_id, data, vector):
    task = pkgutil.resolve_name(TASKS[gym.spec(env_id).kwargs["task"]])
    names = [*FIELDS, "obs_type", "max_states", *inspect.signature(task).parameters]
    arguments = data.draw(st.dictionaries(st.sampled_from(names), VALUES, min_size=1, max_size=2))
    with works_or_is_refused():
        play(gym.make_vec(env_id, 2, **arguments) if vector else gym.make(env_id, **arguments))


@pytest.mark.parametrize("env_id", ["PacmanNoisy-v3", "DSFNoisy-v0"])
@given(
    vector=st.booleans(),
    method=st.sampled_from(["step", "set_context", "seed", "options"]),
    value=VALUES,
)
def test_a_refused_call_leaves_the_env_as_it_was(env_id, vector, method, value):
    env = gym.make_vec(env_id, 2, mean=0.3) if vector else gym.make(env_id, mean=0.3).unwrapped
    env.reset(seed=0)
    twin, action = copy.deepcopy(env), env.action_space.sample()
    try:
        env.reset(**{method: value}) if method in ("seed", "options") else getattr(env, method)(
            value
        )
    except gn.GridnoiseError:
        np.testing.assert_equal(env.step(action), twin.step(action))
    else:
        assert env.step(action)[0] in env.observation_space
