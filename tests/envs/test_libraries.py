"""What other libraries expect of an env. `make check-libraries` tries the libraries themselves."""

import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from helpers import ROOT, assert_same, gridnoise, rollout
from helpers.corridor import corridor

import gridnoise_gym as gn

V3 = "PacmanNoisy-v3"
RAMP = gn.ContextSchedule.ramp({"std": 0}, {"std": 1}, 20, unit="steps")


def own_task(task):
    return gym.make(gym.spec("LoCANoisy-v0"), task=task, mean=0.5)


ENVS = {
    "NumPy values": lambda: gym.make(V3, mean=np.float32(0.5), noise_seed=np.int64(3)),
    "a path": lambda: gym.make(V3, layout=ROOT / "src/gridnoise_gym/layouts/pacman/v4.lay"),
    "an array": lambda: gym.make("DSFNoisy-v0", inflow=np.arange(9.0)),
    "a set": lambda: gn.SelectContext(
        gym.make(V3), gn.ContextSet([gn.Noise(1), {"std": np.float32(2)}], "random"), observe=True
    ),
    "ranges": lambda: gn.SelectContext(gym.make(V3), gn.ContextRanges((0, 1), new_noise_seed=True)),
    "a schedule": lambda: gn.SelectContext(gym.make(V3), RAMP),
    "a table": lambda: gn.add_noise(gym.make("FrozenLake-v1"), mean=0.1, jump_rewards=np.ones(16)),
    "arrays": lambda: gn.from_arrays(
        [[[0.5, 0.5]], [[0, 1]]], [[1], [0]], terminal={1}, goals={1}, std=1
    ),
    "a task's class": lambda: own_task(corridor().Corridor),
    "a task": lambda: own_task(corridor().Corridor(4)),
    "a batch": lambda: gym.make_vec(
        V3, 3, std=np.arange(3), autoreset_mode=gym.vector.AutoresetMode.SAME_STEP
    ),
}


@pytest.mark.parametrize("name", ENVS)
def test_a_spec_goes_to_json_and_back(name):
    env = ENVS[name]()
    spec = EnvSpec.from_json(env.spec.to_json())
    again = (gym.make_vec if name == "a batch" else gym.make)(spec)
    assert again.spec.to_json() == env.spec.to_json()
    assert_same(*([each.reset(seed=0), *rollout(each, 60)] for each in (env, again)))


def test_a_spec_equals_the_one_read_back():
    spec = gym.make(V3, mean=0.3).spec
    assert EnvSpec.from_json(spec.to_json()) == spec != gym.make(V3).spec


def test_a_task_changed_after_it_was_built_has_no_json():
    module = corridor()
    task = module.Corridor(4)
    task.rules = module.Rules(3)
    with pytest.raises(gn.GridnoiseError, match="not what its arguments give"):
        own_task(task).spec.to_json()


@pytest.mark.parametrize("make", [gym.make, gym.make_vec])
def test_an_unknown_argument_is_also_the_type_error_that_torchrl_looks_for(make):
    with pytest.raises(TypeError, match="unexpected keyword argument 'frameskip'") as raised:
        make(V3, frameskip=1)
    assert isinstance(raised.value, gn.GridnoiseError)


def test_a_command_gives_that_error_without_a_dump_of_the_arguments():
    printed = gridnoise("solve", V3, "--arg", "maen=1", check=False).stderr
    assert "Did you mean 'mean'" in printed
    assert "kwargs" not in printed


def test_an_env_whose_constructor_raised_can_be_closed():
    envs = gn.NoisyVectorEnv.__new__(gn.NoisyVectorEnv)
    envs.close()
    assert envs.closed


@pytest.mark.parametrize("size", [None, 2])
def test_a_continuous_action_may_pass_its_bound_by_rounding_only(size):
    def first_step(action):
        env = gym.make_vec("DSFNoisy-v0", size) if size else gym.make("DSFNoisy-v0")
        env.reset(seed=0)
        return env.step(np.full((size, 1) if size else 1, action))

    assert_same(first_step(np.nextafter(np.float32(-1), np.float32(-2))), first_step(-1.0))
    with pytest.raises(gn.GridnoiseError, match="ClipAction"):
        first_step(1.001)


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
@pytest.mark.parametrize("render_mode", ["rgb_array_list", "ansi_list"])
def test_a_native_batch_collects_frames_as_sync_does(render_mode, mode):
    arguments = {"render_mode": render_mode, "mean": 2}
    native = gym.make_vec(V3, 3, autoreset_mode=mode, **arguments)
    sync = gym.make_vec(V3, 3, "sync", {"autoreset_mode": mode}, **arguments)
    assert native.render_mode == render_mode
    frames = []
    for envs in (native, sync):
        envs.reset(seed=0)
        frames.append([(rollout(envs, 9), envs.render())[1] for _ in range(3)])
    assert_same(*frames)


@pytest.mark.parametrize(("given", "limit"), [(None, 500), (-1, None), (7, 7)])
def test_a_time_limit_means_the_same_in_single_and_vector_envs(given, limit):
    arguments = {"layout": "%%%%\n%P.%\n%%%%\n", "max_episode_steps": given}  # west never ends
    for mode in "sync", "vector_entry_point":
        envs = gym.make_vec("PacmanNoisy-v3", 1, vectorization_mode=mode, **arguments)
        envs.reset()
        assert next((k for k in range(1, 600) if envs.step(np.array([3]))[3][0]), None) == limit


def test_infos_become_a_list_outside_a_selector():
    selector, listed = gn.ContextSet([{"std": 0.1}]), gym.wrappers.vector.DictInfoToList
    with pytest.raises(gn.GridnoiseError, match="Put DictInfoToList outside"):
        gn.VectorSelectContext(listed(gym.make_vec("PacmanNoisy-v3", 2)), selector)
    envs = listed(gn.VectorSelectContext(gym.make_vec("PacmanNoisy-v3", 2), selector))
    infos = *envs.reset(seed=0)[1], *envs.step(np.zeros(2, int))[4]
    assert [info["context_id"] for info in infos] == [0] * 4


def test_a_saved_state_resumes_a_run_between_episodes():
    env, other = (gym.make("PacmanNoisy-v3", mean=0.3) for _ in range(2))
    env.reset(seed=0)
    rollout(env, 50)
    other.unwrapped.set_state(pickle.loads(pickle.dumps(env.unwrapped.get_state())))
    assert_same(*((each.reset(), rollout(each, 200)) for each in (env, other)))
