"""Users' tasks give the right answer or a clear error. Each version of one compiles anew."""

import copy
import os
import pickle

import gymnasium as gym
import numpy as np
import pytest
from helpers import (
    BASE_IDS,
    assert_mean_is,
    assert_same,
    flawed_corridor as flawed,
    python,
    rollout,
)
from helpers.corridor import corridor

import gridnoise_gym as gn
from gridnoise_gym.kernels import interface

COST = "0)\n    return -1.0"
SLIP = "choose(dice, (0.9, 1.0))"


def env_of(module, **arguments):
    return gym.wrappers.TimeLimit(gn.NoisyEnv(module.Corridor, **arguments), 200)


def value_of(env):
    return round(gn.MDP.from_env(env).solve().value, 6)


def first_reward(env):
    env.reset(seed=0)
    return env.step(1)[1]


def play(module, **arguments):
    env = env_of(module, mean=0.5, **arguments)
    env.reset(seed=0)
    return rollout(env, 300)


@pytest.fixture(scope="module")
def unedited():
    """Return the manual's corridor, which compiles once for all the tests that leave it alone."""
    return corridor(name="unedited_corridor")


def test_two_classes_of_one_name_keep_their_own_rules(unedited):
    cheap, dear = unedited, corridor((COST, "0)\n    return -2.0"), name="another")
    assert [value_of(env_of(module)) for module in (cheap, dear, cheap)] == [-10, -20, -10]


def test_an_edited_function_helper_or_constant_reaches_the_next_env():
    helper = "from gridnoise_gym.kernels.jit import inline\n@inline\ndef cost(): return {}\n"
    module = corridor((COST, "0)\n    return cost()"), more=helper.format("-PRICE") + "PRICE = 1.0")
    task, first = module.Corridor(), env_of(module)
    assert first_reward(first) == first_reward(gn.NoisyEnv(task)) == -1
    for cell, reward in (
        ("PRICE = 2.0", -2),
        (helper.format("-3.0"), -3),
        ("@task.implements(task.step, Rules)\ndef step(rules, s, a, dice): return -4.0", -4),
    ):
        exec(cell, vars(module))
        assert first_reward(env_of(module)) == first_reward(gn.NoisyEnv(task)) == reward
    assert first_reward(first) == -1
    with pytest.raises(gn.GridnoiseError, match="edited after this env was made"):
        value_of(first)


def test_no_kernel_of_a_users_task_is_stored(monkeypatch):
    first_reward(gym.make("PacmanNoisy-v2"))  # compiles the kernels that serve every task
    written = []
    monkeypatch.setattr("gridnoise_gym.kernels.cache.replacing", written.append)
    first_reward(env_of(corridor()))
    assert written == []


MISTAKES_IN_PLAY = {
    "START_WRITES_PAST_THE_STATE": "state_size",
    "OBSERVATION_WRITES_PAST_ITS_END": "make_space",
    "LANDS_OUT_OF_RANGE": "out of range",
    "PROBABILITIES_FALL": "cumulative",
    "PROBABILITIES_END_BELOW_ONE": "cumulative",
    "LAND_CALLS_CHOOSE": "land cannot call choose",
    "SIXTY_COINS": "53 random bits",
    "NO_TARGETS": "1 or more",
    "UNKNOWN_STATUS": "PLAYING, WON or LOST",
}


@pytest.mark.parametrize("mistake", MISTAKES_IN_PLAY)
def test_a_mistake_is_named_in_play(mistake):
    with pytest.raises(gn.GridnoiseError, match=MISTAKES_IN_PLAY[mistake]):
        play(flawed, flaw=getattr(flawed, mistake))


MISTAKES_IN_DEFINITIONS = {
    "np.random": ((SLIP, "int(np.random.random() > 0.9)"), "step draws from np.random"),
    "no reward": ((COST, "0)"), "finite reward"),
    "no land": (("@task.implements(task.land, Rules)", ""), "does not implement land"),
    "float64": (("np.float32", "np.float64"), "float32"),
    "actions from 1": (("Discrete(2)", "Discrete(2, start=1)"), "Discrete from 0"),
}


@pytest.mark.parametrize("mistake", MISTAKES_IN_DEFINITIONS)
def test_a_mistake_in_a_definition_is_named(mistake):
    edit, message = MISTAKES_IN_DEFINITIONS[mistake]
    with pytest.raises(gn.GridnoiseError, match=message):
        play(corridor(edit))


def test_envs_of_a_batch_cannot_overwrite_each_other():
    envs = gn.NoisyVectorEnv(4, flawed.Corridor, flaw=flawed.STEP_WRITES_PAST_THE_STATE)
    envs.reset(seed=0)
    with pytest.raises(gn.GridnoiseError, match="state_size"):
        envs.step(np.ones(4, int))


MISTAKES_IN_TABLES = {
    "TOO_FEW_POSES": "out of range",
    "STEP_DRAWS_FROM_THE_STREAM": "all of its chance from choose",
    "LANDING_DEPENDS_ON_THE_ACTION": "a jump went otherwise",
    "HIDDEN_FIELD": "a step went otherwise",
}


@pytest.mark.parametrize("mistake", MISTAKES_IN_TABLES)
def test_a_mistake_is_named_by_the_solver(mistake):
    with pytest.raises(gn.GridnoiseError, match=MISTAKES_IN_TABLES[mistake]):
        value_of(env_of(flawed, flaw=getattr(flawed, mistake)))


def test_the_solver_asks_for_a_missing_encode():
    with pytest.raises(gn.GridnoiseError, match="implement encode"):
        value_of(env_of(corridor(("@task.implements(task.encode, Rules)", ""))))


def test_probabilities_that_miss_one_by_rounding_are_exact():
    assert value_of(env_of(flawed, flaw=flawed.PROBABILITIES_MISS_ONE_BY_ROUNDING)) == -10


def test_a_large_batch_of_indices_keeps_takes_noise_and_info_fields():
    quiet = "@task.implements(task.takes_noise, Rules)\ndef noisy(rules, s): return s[0] > 4\n"
    module = corridor(more=quiet + "Corridor.info_fields = {'cell': (0, int)}")
    envs = gn.NoisyVectorEnv(
        64, module.Corridor, obs_type="index", mean=1, autoreset_mode="SameStep"
    )
    cells, jumps = envs.reset(seed=0)[0], []
    for _ in range(100):
        after, _, ended, _, info = envs.step(np.ones(64, int))
        jumped = info["jumped"] | (ended & info.get("final_info", info)["jumped"])
        assert not jumped[cells <= 4].any()
        assert (info["cell"] == after).all()
        jumps += jumped[cells > 4].tolist()
        cells = after
    assert_mean_is(jumps, 0.5)
    with pytest.raises(gn.GridnoiseError, match="takes_noise is false"):
        value_of(env_of(module))


def test_an_episode_that_ends_at_its_start_takes_no_step():
    arguments = {"flaw": flawed.STARTS_AT_THE_GOAL, "mean": 1}
    envs = gn.NoisyVectorEnv(20, flawed.Corridor, **arguments)
    envs.reset(seed=0)
    _, rewards, terminated, _, _ = envs.step(np.zeros(20, int))
    assert (rewards.any(), terminated.all()) == (False, True)
    assert gn.Population(env_of(flawed, **arguments), 4).train(rounds=2, keep_q=True).q.any() == 0


def test_check_task_passes_the_corridor_and_its_envs_can_be_copied(unedited):
    gn.check_task(unedited.Corridor, length=6)
    env = env_of(unedited, mean=0.3)
    env.reset(seed=0)
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    trace = rollout(env, 50)
    for other in copies:
        assert_same(rollout(other, 50), trace)


@pytest.mark.parametrize(
    ("flaw", "message"),
    [
        (flawed.OBSERVATION_LEAVES_ITS_SPACE, "not in its space"),
        (flawed.START_KEEPS_AN_OLD_VALUE, "start must set all"),
        (flawed.PICTURE_OF_FLOATS, "uint8 pixels"),
    ],
)
def test_check_task_finds_what_play_lets_pass(flaw, message):
    with pytest.raises(gn.GridnoiseError, match=message):
        gn.check_task(flawed.Corridor, flaw=flaw)


def test_check_task_passes_a_built_in_task():
    gn.check_task("loca", phase=2)


@pytest.mark.parametrize("env_id", BASE_IDS)
def test_the_interface_gives_a_tasks_answers_in_python(env_id):
    env = gym.make(env_id, mean=0.3)
    env.reset(seed=0)
    rules, state = env.unwrapped.task.rules, env.unwrapped.state_records[0]
    for _ in range(40):
        _, _, terminated, _, info = env.step(env.action_space.sample())
        mask = info.get("action_mask", [])
        assert [interface.is_open(rules, state, a) for a in range(len(mask))] == list(mask)
        assert (interface.status(rules, state) != interface.PLAYING) == terminated
    with pytest.raises(gn.GridnoiseError, match="takes a task's rules"):
        interface.is_open(env.unwrapped.task, state, 0)


def test_disabling_numba_is_refused_in_words():
    code = "import gymnasium as gym; gym.make('gridnoise_gym:PacmanNoisy-v3')"
    done = python("-c", code, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=False)
    assert "GridnoiseError: gridnoise-gym cannot run with NUMBA_DISABLE_JIT" in done.stderr
