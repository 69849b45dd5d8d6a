"""A population on the GPU learns what one on the CPU learns, bit for bit."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import contents_of
from helpers.cuda import LISTED_IDS, V3, assert_same_bits, random_table

import gridnoise_gym as gn
from gridnoise_gym.experiments import load_experiment, run_experiment
from gridnoise_gym.kernels.cuda import learning
from gridnoise_gym.kernels.threads import Stopped, map_on_threads
from gridnoise_gym.learners import population

TESTS = [{}, {"mean": 0.7, "std": 0, "distribution": "poisson"}, {"std": 1, "support": "all"}]
PLAN = {"rounds": 6, "train_games": 8, "test_games": 3, "keep_q": True}
SELECTORS = {
    "round robin": gn.ContextSet([*TESTS, {"support": "states", "noise_seed": 9}]),
    "random": gn.ContextSet(TESTS, "random", new_noise_seed=True),
    "ranges": gn.ContextRanges(mean=(0.1, 0.6), std=(0, 0.9)),
    "other ranges": gn.ContextRanges(slip=(0, 0.5), density=(0.2, 1), branching=(1, 4)),
    "by episode": gn.ContextSchedule({0: {"std": 0.5}, 11: {"mean": 0}, 30: TESTS[1]}),
    "by step": gn.ContextSchedule.ramp(
        {"std": 2}, {"std": 0}, 300, 40, unit="steps", new_noise_seed=True
    ),
}


def assert_same_results(ours, theirs):
    assert ours.steps == theirs.steps
    for name in "returns", "seeds", "q", "tried":
        assert_same_bits(getattr(ours, name), getattr(theirs, name))


def compare(env, context=None, tests=TESTS, agents=range(3, 40), plan=PLAN, **settings):
    gpu, cpu = (gn.Population(env, agents, seed=7, device=d, **settings) for d in ("cuda", "cpu"))
    assert (gpu.device, cpu.device) == ("cuda", "cpu")
    result = gpu.train(context, tests, **plan)
    assert_same_results(result, cpu.train(context, tests, **plan))
    return result


@pytest.fixture(scope="module")
def v3():
    return gym.make(V3, mean=0.3, std=0.1, max_episode_steps=25)


@pytest.mark.parametrize("exploration", ["boltzmann", "epsilon_greedy"])
@pytest.mark.parametrize("algorithm", ["q_learning", "sarsa", "random"])
def test_each_learner(cupy, v3, algorithm, exploration):
    for env in v3, random_table(std=0.5):
        result = compare(env, algorithm=algorithm, exploration=exploration, initial_value=1.5)
        assert result.tried.any() == (algorithm != "random")


@pytest.mark.parametrize("env_id", LISTED_IDS)
def test_each_task(cupy, env_id):
    assert compare(gym.make(env_id, std=0.2), agents=4, step_size=0.5, temperature=0.3).tried.any()


@pytest.mark.parametrize("own_noise", [True, False])
@pytest.mark.parametrize("selector", SELECTORS)
def test_each_selector(cupy, v3, selector, own_noise):
    assert compare(v3, SELECTORS[selector], own_noise=own_noise).tried.any()


def test_plans_without_tests_or_training(cupy, v3):
    assert compare(v3, tests=[]).returns.size == 0
    assert compare(v3, tests=[], plan=PLAN | {"train_games": 0}).steps == 0
    assert compare(v3, agents=range(0)).steps == 0


def test_what_is_kept(cupy, v3):
    expected = gn.Population(v3, 3).train(rounds=2, keep_q=True)
    for device in "cpu", "cuda":
        population = gn.Population(v3, 3, device=device)
        plain, tried = population.train(rounds=2), population.train(rounds=2, keep_tried=True)
        assert (plain.q, plain.tried, tried.q) == (None, None, None)
        assert_same_bits(plain.returns, expected.returns)
        assert_same_bits(tried.tried, expected.tried)


def test_a_launch_may_end_at_any_step(cupy, v3, monkeypatch):
    monkeypatch.setattr(learning, "TURNS", 1)
    monkeypatch.setattr(learning, "MAX_BATCH", 2)
    assert compare(v3, SELECTORS["by step"], agents=3, algorithm="sarsa").steps > 1000


def test_agents_train_in_batches_that_fit(host_gpu, leave_free, v3):
    leave_free(1_000_000)
    compare(v3)
    assert host_gpu.card.launches.count("gather_words") > 3  # one for each batch
    population = gn.Population(v3, 2, device="cuda")
    with pytest.raises(gn.TooLargeError, match="One agent would take"):
        population.train(rounds=200_000)


def test_trainings_on_several_threads(cupy, v3):
    gpu, cpu = (gn.Population(v3, 40, device=device) for device in ("cuda", "cpu"))
    levels = [{"std": level} for level in np.linspace(0, 1, 6)]
    results = map_on_threads(lambda level: gpu.train(level, **PLAN), levels, 3, np.zeros(1, bool))
    for level, result in zip(levels, results, strict=True):
        assert_same_results(result, cpu.train(level, **PLAN))


def test_stop_ends_training_between_launches(cupy, v3, monkeypatch):
    stop, launch, launches = np.zeros(1, bool), learning.Gpu.launch, []

    def stop_after_two(gpu, name, *arguments, **options):
        launch(gpu, name, *arguments, **options)
        launches.append(name)
        stop[0] = launches.count("train_agents") == 2

    population = gn.Population(v3, 2, device="cuda")
    monkeypatch.setattr(learning.Gpu, "launch", stop_after_two)
    with pytest.raises(Stopped):
        population.train(train_games=10**12, stop=stop)
    assert launches.count("train_agents") == 2


@pytest.mark.gpu
def test_many_agents_through_the_whole_plan(real_gpu):
    assert compare(gym.make(V3), {"std": 0.1}, None, 2000, {"keep_q": True}).steps > 10**7


def test_an_experiment_gives_the_tables_of_the_cpu(cupy, tmp_path, monkeypatch):
    sizes = {"agents": 53, "rounds": 10, "exact_agents": 2, "levels": [{"std": [0, 0.1, 0.5]}]}
    experiment, launches = load_experiment("indoor-training", **sizes), []
    monkeypatch.setattr(
        population,
        "train_agents",
        lambda *given: launches.append(1) or learning.train_agents(*given),
    )
    for device in ("cpu", "cuda"):
        run_experiment(experiment, tmp_path / device, device=device)
    assert len(launches) == 4  # clean, random, and the two noisy levels
    assert len(list(tmp_path.glob("cuda/jobs/*"))) == 1
    assert contents_of(tmp_path / "cuda", "*.csv") == contents_of(tmp_path / "cpu", "*.csv")


def test_an_experiment_never_falls_back_in_silence(host_gpu, tmp_path, caplog):
    experiment = load_experiment("stay-probability", agents=2)
    with pytest.raises(gn.GridnoiseError, match="Only tabular learners"):
        run_experiment(experiment, tmp_path / "out", device="cuda")
    assert not any(tmp_path.iterdir())
    run_experiment(experiment, tmp_path / "out", device="auto")
    assert "chose cpu. Only tabular learners" in caplog.text


SMALL_RUN = {"agents": 10, "rounds": 2, "final_rounds": 1, "exact_agents": 1, "pictures": False}


def test_an_experiment_runs_on_the_callers_gpu(host_gpu, tmp_path):
    experiment = load_experiment("indoor-training", levels=[{"std": 0.1}], **SMALL_RUN)
    with host_gpu.cuda.Device(3):
        run_experiment(experiment, tmp_path, device="cuda")
    assert host_gpu.card.launched_on == {3}


def test_each_shard_gets_a_share_of_the_agents(host_gpu, tmp_path):
    experiment = load_experiment("indoor-training", levels=[{"std": 0.1}], **SMALL_RUN)
    for shard in range(3):
        run_experiment(experiment, tmp_path / "cuda", device="cuda", shard=f"{shard}/3")
        assert len(list(tmp_path.glob("cuda/jobs/*"))) == shard + 1
    run_experiment(experiment, tmp_path / "cpu")
    assert contents_of(tmp_path / "cuda", "*.csv") == contents_of(tmp_path / "cpu", "*.csv")


def test_memory_that_other_streams_hold_is_not_counted_on(host_gpu, leave_free, v3):
    leave_free(50_000_000)
    host_gpu.card.stranded, host_gpu.card.cached = 49_000_000, 1_000_000
    compare(v3)
    assert host_gpu.card.cached == 0


def test_tests_in_another_env(cupy, v3):
    other = gym.make(V3, ghost="directional", slip=0.2, max_episode_steps=25)
    compare(v3, plan=PLAN | {"test_env": other})
