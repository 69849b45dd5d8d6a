"""Users' tasks give the right answer or a clear error. Each version of one compiles anew."""

import copy
import os
import pickle

import gymnasium as gym
import numpy as np
import pytest
from helpers import BASE_IDS, assert_mean_is, assert_same, python, rollout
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


STREAM = "from gridnoise_gym.kernels.dice import uniform\n"
MISTAKES_IN_PLAY = {
    "state_size": (("    state[0] = 0", "    state[0] = state[1] = 0"), "state_size"),
    "observation": (("out[0] =", "out[1] ="), "make_space"),
    "landing": (("state[0] = target", "state[0] = target + 99"), "out of range"),
    "np.random": ((SLIP, "int(np.random.random() > 0.9)"), "step draws from np.random"),
    "probabilities": (("(0.9, 1.0)", "(0.9, 0.1)"), "cumulative"),
    "sum below 1": (("(0.9, 1.0)", "(0.2, 0.3, 0.5)"), "cumulative"),
    "choose in land": (("state[0] = target", f"state[0] = {SLIP}"), "land cannot call choose"),
    "60 coins": (
        (
            "    if choose",
            "    for _ in range(60):\n        choose(dice, (0.5, 1.0))\n    if choose",
        ),
        "53 random bits",
    ),
    "no reward": ((COST, "0)"), "finite reward"),
    "no land": (("@task.implements(task.land, Rules)", ""), "does not implement land"),
    "no targets": (("return rules.length\n", "return 0\n"), "1 or more"),
    "status": (("else task.PLAYING", "else 3"), "PLAYING, WON or LOST"),
    "float64": (("np.float32", "np.float64"), "float32"),
    "actions from 1": (("Discrete(2)", "Discrete(2, start=1)"), "Discrete from 0"),
}


@pytest.mark.parametrize("mistake", MISTAKES_IN_PLAY)
def test_a_mistake_is_named_in_play(mistake):
    edit, message = MISTAKES_IN_PLAY[mistake]
    with pytest.raises(gn.GridnoiseError, match=message):
        play(corridor(edit))


def test_envs_of_a_batch_cannot_overwrite_each_other():
    module = corridor(("    if choose", "    state[1] = 5\n    if choose"))
    envs = gn.NoisyVectorEnv(4, module.Corridor)
    envs.reset(seed=0)
    with pytest.raises(gn.GridnoiseError, match="state_size"):
        envs.step(np.ones(4, int))


MISTAKES_IN_TABLES = {
    "no encode": ([("@task.implements(task.encode, Rules)", "")], "implement encode"),
    "index": ([("Rules(length), length", "Rules(length), length - 1")], "out of range"),
    "stream": ([(SLIP, "int(uniform(dice) > 0.9)")], "all of its chance from choose"),
    "landing": ([("state[0] = target", "state[0] = target * action")], "a jump went otherwise"),
    "hidden field": (
        [
            ("= 1, 1", "= 2, 1"),
            ("    state[0] = 0", "    state[:] = 0"),
            ("state[0] = index", "state[0], state[1] = index, 0"),
            (COST, "0)\n    state[1] += 1\n    return -1.0 * state[1]"),
        ],
        "a step went otherwise",
    ),
}


@pytest.mark.parametrize("mistake", MISTAKES_IN_TABLES)
def test_a_mistake_is_named_by_the_solver(mistake):
    edits, message = MISTAKES_IN_TABLES[mistake]
    with pytest.raises(gn.GridnoiseError, match=message):
        value_of(env_of(corridor(*edits, more=STREAM)))


def test_probabilities_that_miss_one_by_rounding_are_exact():
    assert value_of(env_of(corridor(("(0.9, 1.0)", "(0.9, 0.9999999999999999)")))) == -10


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
    module = corridor(("    state[0] = 0", "    state[0] = 9"))
    envs = gn.NoisyVectorEnv(20, module.Corridor, mean=1)
    envs.reset(seed=0)
    _, rewards, terminated, _, _ = envs.step(np.zeros(20, int))
    assert (rewards.any(), terminated.all()) == (False, True)
    assert gn.Population(env_of(module, mean=1), 4).train(rounds=2, keep_q=True).q.any() == 0


def test_check_task_passes_the_corridor_and_its_envs_can_be_copied(unedited):
    gn.check_task(unedited.Corridor, length=6)
    env = env_of(unedited, mean=0.3)
    env.reset(seed=0)
    copies = [copy.deepcopy(env), pickle.loads(pickle.dumps(env))]
    trace = rollout(env, 50)
    for other in copies:
        assert_same(rollout(other, 50), trace)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        ((" / (rules.length - 1)", ""), "not in its space"),
        (("    state[0] = 0", "    state[0] %= 4"), "start must set all"),
        (("255, np.uint8", "1.0"), "uint8 pixels"),
    ],
)
def test_check_task_finds_what_play_lets_pass(edit, message):
    with pytest.raises(gn.GridnoiseError, match=message):
        gn.check_task(corridor(edit).Corridor)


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
