"""Populations of DQNs."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import assert_mean_is, run_built_in
from helpers.plain_dqn import DenseDQN
from scipy import stats

import gridnoise_gym as gn
from gridnoise_gym.deep import BatchedDQN, dqn
from gridnoise_gym.deep.networks import Inputs
from gridnoise_gym.learners.deep_settings import BatchedDQNSettings

QUICK = {"learning_starts": 100, "epsilon_updates": 200, "learning_rate": 2e-3, "buffer_size": 5000}
QUICK |= {"target_update_interval": 100}


@pytest.fixture(autouse=True)
def one_thread():
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(before)


@pytest.mark.parametrize("size", [1, 300], ids=["plain", "clipped"])
def test_each_agents_update_is_that_of_stable_baselines_alone(size):
    env, rng = gym.make("PacmanNoisy-v3"), np.random.default_rng(0)
    inputs = Inputs(env.observation_space, 0)
    agents = dqn.DQNs(BatchedDQNSettings(), np.arange(3), inputs, 4)
    seen = rng.random((2, 3, 32, inputs.size), np.float32)
    seen[:, 1] *= size
    legal = (rng.random((3, 32, 4)) < 0.5) | (np.arange(4) == 2)
    outcomes = rng.normal(0, 2, (3, 32)).astype(np.float32), rng.random((3, 32)) < 0.3
    steps = dqn.Steps(seen[0], rng.integers(4, size=(3, 32)), *outcomes, seen[1], legal)
    first = agents.online.of()
    for _ in range(3):
        agents.update(steps)
    for i in range(3):
        model = DenseDQN(env, buffer_size=32).model
        for network in (model.q_net, model.q_net_target):
            for theirs, ours in zip(network.parameters(), first.parameters, strict=True):
                theirs.data[:] = ours[i].T.squeeze()
        for before, action, reward, ended, after, mask in zip(*(x[i] for x in steps), strict=True):
            views = {"obs": before, "mask": np.ones(4)}, {"obs": after, "mask": mask}
            model.replay_buffer.add(*views, action, reward, ended, [{}])
        whole = model.replay_buffer._get_samples(np.arange(32))
        model.replay_buffer.sample = lambda *given, batch=whole, **named: batch
        model.train(3, 32)
        for theirs, ours in zip(model.q_net.parameters(), agents.online.parameters, strict=True):
            torch.testing.assert_close(ours.grad[i].T.squeeze(), theirs.grad, atol=1e-4, rtol=1e-3)
            torch.testing.assert_close(ours[i].T.squeeze(), theirs, atol=2e-5, rtol=0)
        norm = torch.cat([each.grad.flatten() for each in model.q_net.parameters()]).norm()
        assert (norm > 9.99) == (size > 1 and i == 1)


def test_the_learning_curve_is_that_of_stable_baselines():
    env, episodes = gym.make("PacmanNoisy-v2", std=0.1), 60
    mdp, obs = gn.MDP.from_env(env), env.unwrapped.view_states(range(gn.MDP.from_env(env).n_states))

    def measures(policy, q):
        return mdp.evaluate(policy).value, mdp.start @ np.where(obs[1], q, -1e9).max(axis=1)

    dqns, ours, theirs = BatchedDQN(env, 30, own_noise=False, **QUICK), [], []
    dqns.train(tests=[], rounds=3, train_games=episodes)
    for number, k in np.ndindex(30, 3):
        agent = dqns.agent(number, episodes * (k + 1))
        ours.append(measures(gn.policy_of(agent, env), agent.q_values(obs[0])))
    for seed in range(8):
        agent = DenseDQN(gym.make("PacmanNoisy-v2", std=0.1), seed=seed, **QUICK)
        for _ in range(3):
            view = {"obs": torch.tensor(obs[0]), "mask": torch.tensor(obs[1])}
            q = agent.learn(episodes=episodes).model.q_net(view).detach().numpy() / 0.01
            theirs.append(measures(gn.policy_of(agent, env), q))
    ours, theirs = np.reshape(ours, (30, 6)), np.reshape(theirs, (8, 6))
    for column, other in zip(ours.T, theirs.T, strict=True):
        assert_mean_is(column, other.mean(), column.std(ddof=1) / np.sqrt(len(other)))
    assert ours[:, 4].mean() > mdp.evaluate(None).value + 10 * stats.sem(ours[:, 4])


def test_a_truncated_episode_keeps_the_value_of_its_own_last_state():
    # From 0, each action leads to 1 and pays nothing. There action 0 pays 1 and stays, for ever.
    moves = np.zeros((2, 2, 2))
    moves[:, :, 1] = 1
    env = gn.from_arrays(moves, [[0, 0], [1, 0]], start=0, max_episode_steps=2, obs_type="index")
    settings = QUICK | {"discount": 0.5, "reward_scale": 1, "train_freq": 1}
    q = BatchedDQN(env, 2, **settings).train(rounds=1, train_games=600, keep_q=True).q
    np.testing.assert_allclose(q[:, :2], [[[1, 1], [2, 1]]] * 2, atol=0.02)


def test_an_agent_does_not_depend_on_the_others_and_plays_its_own_mdp():
    env = gym.make("PacmanNoisy-v2", mean=1, branching=1)
    plan = {"rounds": 1, "train_games": 40, "test_games": 400, "keep_q": True}
    whole, part = (BatchedDQN(env, n, **QUICK).train(**plan) for n in (4, range(2, 4)))
    np.testing.assert_allclose(whole.q[2:], part.q, atol=0.01)
    for q, seed, sampled in zip(whole.q, whole.seeds, whole.returns[:, 0, 0], strict=True):
        exact = gn.MDP.from_env(env).with_context(noise_seed=seed).evaluate(gn.greedy_policy(q))
        error = 1010 * np.sqrt(exact.win_probability * (1 - exact.win_probability) / 400)
        assert sampled == pytest.approx(exact.value, abs=4.5 * error + 3)


def test_memory_is_checked_before_it_is_taken():
    dqns = BatchedDQN(gym.make("PacmanNoisy-v3", obs_type="grid"), 10**4, buffer_size=10**8)
    with pytest.raises(gn.TooLargeError, match=r"10,000 DQNs need [\d,.]+ MB each"):
        dqns.train(tests=[])


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
def test_cuda_without_a_gpu_is_refused():
    with pytest.raises(gn.GridnoiseError, match="needs a GPU"):
        BatchedDQN(gym.make("PacmanNoisy-v3"), 2, device="cuda")


def test_an_experiment_gives_exact_regret_and_pictures(tmp_path):
    seeing = {"name": "seeing", "ranges": {"std": [0, 0.2]}, "observe_context": True}
    changes = {"agents": 3, "exact_agents": 2, "rounds": 4, "train_games": 10, "pictures": True}
    changes |= {"envs": ["PacmanNoisy-v2"], "protocols": ["generalization", seeing]}
    learners = [{"algorithm": "batched_dqn", **QUICK}]
    agents = run_built_in("dqn-claims", tmp_path, learners=learners, **changes)["agents"]
    regrets = agents.set_index("agent_number")["final_regret"]
    assert (regrets[[0, 1]] > -1e-6).all()
    assert regrets[2].isna().all()


def test_a_test_env_with_other_states_is_refused():
    envs = [gym.make(f"PacmanNoisy-{board}", obs_type="index") for board in ("v3", "v2")]
    with pytest.raises(gn.GridnoiseError, match="states"):
        BatchedDQN(envs[0], 1).train(test_env=envs[1])


@pytest.mark.parametrize("was_on", [False, True])
def test_training_leaves_denormals_as_they_were(was_on):
    if not torch.set_flush_denormal(was_on):
        pytest.skip("this processor cannot flush denormals")
    try:
        BatchedDQN(gym.make("PacmanNoisy-v3"), 2).train_steps([10])
        assert ((torch.tensor([1e-30]) * 1e-10).item() == 0) == was_on
    finally:
        torch.set_flush_denormal(False)


def test_a_population_saves_and_loads(tmp_path):
    env, path = gym.make("PacmanNoisy-v3"), tmp_path / "dqns.npz"
    dqns = BatchedDQN(env, range(2, 5), seed=1, observe_context=["slip"], **QUICK)
    with pytest.raises(gn.GridnoiseError, match="Call train first"):
        dqns.save(path)
    dqns.train_steps([120, 200])
    dqns.save(path)
    loaded = BatchedDQN.load(path, env)
    assert (loaded.settings, loaded.seeds.tolist()) == (dqns.settings, dqns.seeds.tolist())
    obs = {"obs": env.reset()[0], "context": [0.5]}
    ours, theirs = (
        [each.agent(i, after).q_values(obs) for i in range(3) for after in (120, None)]
        for each in (loaded, dqns)
    )
    np.testing.assert_array_equal(ours, theirs)
    assert len(np.unique(ours, axis=0)) == 6
    with pytest.raises(gn.GridnoiseError, match="do not fit this env"):
        BatchedDQN.load(path, gym.make("PacmanNoisy-v3", obs_type="grid"))
    with pytest.raises(gn.GridnoiseError, match=r"Use BatchedDQN\.load"):
        gn.TabularAgent.load(path)
    path.write_bytes(path.read_bytes()[:-500])
    with pytest.raises(gn.GridnoiseError, match="damaged"):
        BatchedDQN.load(path, env)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch has no GPU")
def test_networks_on_a_gpu_learn_what_they_do_on_the_cpu(tmp_path):
    env, plan = gym.make("PacmanNoisy-v2"), {"rounds": 1, "train_games": 20, "keep_q": True}
    gpu, cpu = (BatchedDQN(env, 4, device=device, **QUICK) for device in ("cuda", "cpu"))
    np.testing.assert_allclose(gpu.train(**plan).q, cpu.train(**plan).q, atol=0.05)
    gpu.save(tmp_path / "dqns.npz")
    agents = gpu.agent(0), BatchedDQN.load(tmp_path / "dqns.npz", env).agent(0)
    np.testing.assert_allclose(*(each.q_values(env.reset()[0]) for each in agents), atol=1e-3)


def test_an_index_past_the_last_state_is_refused_beside_a_context():
    with pytest.raises(gn.GridnoiseError, match="from 0 to 2, not 3"):
        Inputs(gym.spaces.Discrete(3), 2)({"obs": 3, "context": [0.1, 0.2]})
