"""A vector env on the GPU gives what one on the CPU gives."""

import copy
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.error import ResetNeeded
from gymnasium.vector import AutoresetMode
from helpers import BASE_IDS, CAPSULE_BOARD, assert_same
from helpers.cuda import LISTED_IDS, V3, fetched, random_table

import gridnoise_gym as gn
from gridnoise_gym.envs import cuda_vector

SIZE = 37
MIXED = {
    "mean": np.linspace(0, 2, SIZE),
    "std": [0.0, 0.4, 0.0] * 12 + [3.0],
    "distribution": ["gaussian", "gaussian", "poisson"] * 12 + ["gaussian"],
    "support": ["legal", "all"] * 18 + ["legal"],
    "noise_seed": 2**63 - 1 - np.arange(SIZE),
    "slip": [0, 0, 0.3, 1] * 9 + [0.5],
    "density": [1, 0.5, 1, 1, 0.9] * 7 + [0, 1],
    "branching": [None, None, 1, None, 5, None, 10**6] * 5 + [2, None],
}


class Foreign:
    """Another library's device array, which offers nothing but DLPack."""

    def __init__(self, array):
        self.__dlpack__, self.__dlpack_device__ = array.__dlpack__, array.__dlpack_device__


def twins(env_id=V3, size=SIZE, **arguments):
    return [gym.make_vec(env_id, size, device=name, **arguments) for name in ("cuda", "cpu")]


def assert_agree(ours, theirs):
    *ours, our_info = fetched(ours)
    *theirs, their_info = theirs
    if "final_obs" in their_info:
        dense = np.zeros_like(theirs[0])
        ended = their_info["_final_obs"]
        dense[ended] = their_info["final_obs"][ended].tolist()
        their_info = their_info | {"final_obs": dense}
    assert_same((ours, our_info), (theirs, their_info))


def play_both(cupy, gpu, cpu, steps, seed=5):
    """Returns how many games terminated, were truncated, and jumped."""
    if seed is not None:
        assert_agree(gpu.reset(seed=seed), cpu.reset(seed=seed))
    cpu.action_space.seed(0)
    counts = np.zeros(3, int)
    for step in range(steps):
        actions = cpu.action_space.sample()
        ours, theirs = gpu.step(cupy.asarray(actions)), cpu.step(actions)
        assert_agree(ours, theirs)
        _, _, terminated, truncated, info = theirs
        counts += terminated.sum(), truncated.sum(), info["jumped"].sum()
        if cpu.autoreset_mode is AutoresetMode.DISABLED or step % 7 == 0:
            again = step if step % 3 == 0 else None
            assert_agree(
                gpu.reset(seed=again, options={"reset_mask": ours[2] | ours[3]}),
                cpu.reset(seed=again, options={"reset_mask": terminated | truncated}),
            )
    return counts


@pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.value)
@pytest.mark.parametrize("env_id", LISTED_IDS)
def test_trajectories_are_the_cpus(cupy, env_id, mode):
    gpu, cpu = twins(env_id, autoreset_mode=mode, max_episode_steps=6, **MIXED)
    assert (gpu.device, cpu.device) == ("cuda", "cpu")
    assert (gpu.observation_space, gpu.action_space) == (cpu.observation_space, cpu.action_space)
    assert play_both(cupy, gpu, cpu, 80).all()
    assert gpu.context == cpu.context
    assert_same(gpu.n_targets, cpu.n_targets)


@pytest.mark.parametrize(
    ("env_id", "obs_type"),
    [
        (V3, "index"),
        (V3, "grid"),
        (V3, "egocentric"),
        ("BreakoutNoisy-v0", "grid"),
        ("LoCANoisy-v0", "rgb"),
    ],
)
def test_each_kind_of_observation_is_the_cpus(cupy, env_id, obs_type, monkeypatch):
    monkeypatch.setattr(cuda_vector, "_CHUNK_BYTES", 100_000)
    envs = twins(env_id, obs_type=obs_type, autoreset_mode="SameStep", mean=0.3)
    assert play_both(cupy, *envs, 40)[0]


def test_scared_ghosts_and_more_envs_than_a_block(cupy):
    assert play_both(cupy, *twins(size=700, layout=CAPSULE_BOARD, std=0.5), 30)[0]


@pytest.mark.parametrize("obs_type", ["index", "vector"])
def test_someone_elses_tables(cupy, obs_type):
    assert play_both(cupy, *twins(random_table(obs_type=obs_type).spec, **MIXED), 40).all()


def test_contexts_change_in_the_middle_of_games(cupy):
    gpu, cpu = twins(mean=0.2)
    play_both(cupy, gpu, cpu, 9)
    mask, levels = np.arange(SIZE) % 2 == 0, np.linspace(0, 1, SIZE)
    gpu.set_context(support="states", std=cupy.asarray(levels), mask=cupy.asarray(mask))
    cpu.set_context(support="states", std=levels, mask=mask)
    options = {"context": {"support": "all"}, "reset_mask": np.arange(SIZE) % 3 == 0}
    assert_agree(gpu.reset(options=options), cpu.reset(options=options))
    assert play_both(cupy, gpu, cpu, 40, seed=None)[2]
    assert gpu.context == cpu.context


def test_a_lost_game_is_drawn_with_its_bricks(cupy):
    gpu, cpu = twins("BreakoutNoisy-v0", obs_type="index", render_mode="ansi", mean=0.3)
    play_both(cupy, gpu, cpu, 0)
    lost = 0
    for _ in range(20):
        ours, theirs = (envs.step(np.zeros(SIZE, int)) for envs in (gpu, cpu))
        assert_agree(ours, theirs)
        assert gpu.render() == cpu.render()
        lost += (theirs[2] & ~theirs[4]["is_success"]).sum()
    assert lost


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda e: pickle.loads(pickle.dumps(e))]
)
def test_a_copy_goes_on_by_itself(cupy, duplicate):
    gpu, cpu = twins(max_episode_steps=9, **MIXED)
    play_both(cupy, gpu, cpu, 6)
    play_both(cupy, duplicate(gpu), copy.deepcopy(cpu), 20, seed=None)
    assert play_both(cupy, gpu, cpu, 20, seed=None).all()


def test_actions_come_in_any_form_and_results_are_not_overwritten(cupy):
    gpu, cpu = twins(mean=0.3)
    play_both(cupy, gpu, cpu, 0)
    actions = np.arange(SIZE) % 4
    forms = [
        actions,
        actions.tolist(),
        cupy.asarray(actions.astype(np.uint8)),
        cupy.asarray(actions.repeat(2))[::2],
        Foreign(cupy.asarray(actions.astype(np.int32))),
    ]
    for ours, theirs in [(gpu.step(form), cpu.step(actions)) for form in forms]:
        assert_agree(ours, theirs)


@pytest.mark.gpu
def test_torch_tensors_pass_both_ways(real_gpu):
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("torch is built without CUDA")
    gpu, cpu = twins(mean=0.3)
    play_both(real_gpu, gpu, cpu, 0)
    actions = torch.arange(SIZE, device="cuda") % 4
    ours = gpu.step(actions)
    assert_agree(ours, cpu.step(actions.cpu().numpy()))
    assert torch.from_dlpack(ours[0]).data_ptr() == ours[0].data.ptr


@pytest.mark.gpu
def test_a_million_envs(real_gpu):
    envs = twins(size=2**20, obs_type="index", mean=0.3, std=0.1, max_episode_steps=9)
    assert play_both(real_gpu, *envs, 20).all()


@pytest.mark.parametrize("mode", AutoresetMode, ids=lambda mode: mode.value)
def test_a_step_copies_only_its_verdict_to_the_host(host_gpu, mode):
    envs = gym.make_vec(V3, 500, device="cuda", autoreset_mode=mode, max_episode_steps=2)
    envs.reset(seed=0)
    actions, before = Foreign(host_gpu.asarray(np.ones(500, int))), host_gpu.card.bytes_to_host
    for _ in range(5):
        _, _, terminated, truncated, _ = envs.step(actions)
        envs.reset(options={"reset_mask": Foreign(terminated | truncated)})
    assert host_gpu.card.bytes_to_host - before == 5 * 12


@pytest.mark.parametrize(
    ("actions", "message"),
    [
        ([0, 4, 0], r"actions\[1\] must be a whole number from 0 to 3, not 4"),
        ([0, 0, -1], r"actions\[2\] .* not -1"),
        ([2**32, 0, 0], r"actions\[0\]"),
        (np.array([0, 2**64 - 1, 0], np.uint64), r"actions\[1\] .* not 18446744073709551615"),
        ([0.0, 1.0, 2.0], "not an array of float64"),
        ([True, False, True], "not an array of bool"),
        ([0, 1], r"shape \(2,\)"),
        ([[0], [1], [2]], r"shape \(3, 1\)"),
    ],
)
def test_bad_actions_change_no_game(cupy, actions, message):
    gpu, cpu = twins(size=3, mean=0.5)
    play_both(cupy, gpu, cpu, 3)
    for given in actions, cupy.asarray(actions):
        with pytest.raises(gn.GridnoiseError, match=message):
            gpu.step(given)
    play_both(cupy, gpu, cpu, 10, seed=None)


def test_other_bad_calls_change_no_game(cupy):
    gpu, cpu = twins(size=3, mean=0.5, autoreset_mode="Disabled", max_episode_steps=1)
    actions, some = cupy.asarray([0, 1, 2]), np.array([True, False, True])
    with pytest.raises(ResetNeeded, match="before step"):
        gpu.step(actions)
    with pytest.raises(ResetNeeded, match="every env"):
        gpu.reset(options={"reset_mask": cupy.asarray(some)})
    for envs in gpu, cpu:
        envs.reset(seed=1)
        envs.step([0, 1, 2])
        envs.reset(options={"reset_mask": some})
    with pytest.raises(ResetNeeded, match="env 1 has ended"):
        gpu.step(actions)
    with pytest.raises(gn.GridnoiseError, match="3 booleans"):
        gpu.reset(options={"reset_mask": actions})
    with pytest.raises(gn.GridnoiseError, match="std must be"):
        gpu.set_context(std=cupy.asarray([0.1, np.nan, 0.1]))
    elsewhere = Foreign(actions)
    elsewhere.__dlpack_device__ = lambda: (2, 99)
    with pytest.raises(gn.GridnoiseError, match="not on GPU 99"):
        gpu.step(elsewhere)
    with pytest.raises(gn.GridnoiseError, match="selector needs an env with device='cpu'"):
        gn.VectorSelectContext(gpu, gn.ContextRanges(std=(0, 1)))
    assert_agree(*(envs.reset(options={"reset_mask": ~some}) for envs in (gpu, cpu)))
    play_both(cupy, gpu, cpu, 10, seed=None)


@pytest.mark.parametrize(
    "env_id", [name for name in BASE_IDS if name not in (*LISTED_IDS, "PacmanNoisy-Crossroads-v0")]
)
def test_a_task_without_tables_is_refused(host_gpu, env_id, caplog):
    with pytest.raises(gn.TooLargeError, match="device='cuda' needs an enumeration of all states"):
        gym.make_vec(env_id, 2, device="cuda")
    assert gym.make_vec(env_id, 2, device="auto").device == "cpu"
    (message,) = caplog.messages
    assert message.startswith("device='auto' chose cpu. device='cuda' needs an enumeration")


def test_memory_is_checked_before_it_is_taken(host_gpu, leave_free):
    leave_free(2_000_000)
    for size in 10_000, 100_000:  # room for the games but not for a step's results, and for neither
        with pytest.raises(gn.TooLargeError, match=f"{size:,} envs would take .* MB are free"):
            gym.make_vec(V3, size, device="cuda")
    with pytest.raises(gn.TooLargeError, match="'rgb' observation would take"):
        gym.make_vec(V3, 1, device="cuda", obs_type="rgb")
    leave_free(2**30)
    host_gpu.card.pool_limit = host_gpu.used_bytes() + 2_000_000
    with pytest.raises(gn.TooLargeError, match="100,000 envs"):
        gym.make_vec(V3, 100_000, device="cuda")


@pytest.mark.parametrize("mode", ["NextStep", "SameStep"])
def test_running_out_of_memory_changes_no_game(host_gpu, leave_free, mode):
    gpu, cpu = twins(mean=0.3, autoreset_mode=mode, max_episode_steps=1)
    play_both(host_gpu, gpu, cpu, 2)
    actions, refusals = np.zeros(SIZE, int), 0
    on_gpu = host_gpu.asarray(actions)
    leave_free(0)
    with pytest.raises(gn.TooLargeError):
        gpu.set_context(support="all")
    while True:
        try:
            ours = gpu.step(on_gpu)
            break
        except gn.TooLargeError:
            refusals += 1
            host_gpu.card.capacity += SIZE
    assert refusals
    assert_agree(ours, cpu.step(actions))
    leave_free(2**30)
    play_both(host_gpu, gpu, cpu, 5, seed=None)
    assert gpu.context == cpu.context


@pytest.mark.parametrize("obs_type", ["vector", "grid"])
def test_a_batch_that_looks_its_observations_up(cupy, obs_type):
    assert play_both(cupy, *twins(size=130, obs_type=obs_type, mean=0.3), 15)[0] > 0


def test_jumps_in_a_table_whose_first_state_is_terminal(cupy):
    chain = np.eye(4)[[0, 0, 3, 3]][:, None].repeat(2, axis=1)
    chain[2, 1] = 0, 1, 0, 0
    options = {"start": 2, "terminal": [0, 3], "goals": [3], "obs_type": "vector", "mean": 1}
    env = gn.from_arrays(chain, np.ones((4, 2)), **options)
    assert play_both(cupy, *twins(env.spec), 15)[2] > 0


def test_a_time_limit_of_none_is_the_ids_own(cupy):
    envs = gym.make_vec("LoCANoisy-v0", 2, device="cuda", max_episode_steps=None)
    envs.reset(seed=0)
    truncated = [fetched(envs.step([0, 0])[3]).all() for _ in range(100)]
    assert truncated == [False] * 99 + [True]
