"""Train briefly in TorchRL, Tianshou, RLlib's env runner and rejax; replay in JaxUED and Minari.

`make check-libraries` installs them and runs this. No Ray is started.
"""

import os
import tempfile

import gymnasium as gym
import numpy as np
import torch

import gridnoise_gym as gn

ID, NOISE = "PacmanNoisy-v2", {"mean": 0.1}


def parameters_of(module: torch.nn.Module) -> torch.Tensor:
    """Return a copy of all the weights of a network, as one vector."""
    return torch.nn.utils.parameters_to_vector(module.parameters()).detach().clone()


def assert_has_learned(module: torch.nn.Module, before: torch.Tensor) -> None:
    """Check that a network's weights have changed, and are finite."""
    after = parameters_of(module)
    assert after.isfinite().all()
    assert not torch.equal(after, before)


def check_torchrl() -> None:
    """DQN updates on rollouts."""
    from torchrl.envs import GymEnv
    from torchrl.modules import MLP, QValueActor
    from torchrl.objectives import DQNLoss, SoftUpdate

    env = GymEnv(ID, **NOISE)
    network = MLP(env.observation_spec["observation"].shape[0], 4, num_cells=[32])
    loss, before = DQNLoss(QValueActor(network, spec=env.action_spec)), parameters_of(network)
    target, optimiser = SoftUpdate(loss, eps=0.9), torch.optim.Adam(loss.parameters())
    for _ in range(10):
        optimiser.zero_grad()
        loss(env.rollout(64, break_when_any_done=False))["loss"].backward()
        optimiser.step()
        target.step()
    assert_has_learned(network, before)


def check_tianshou() -> None:
    """Its DQN trainer."""
    from tianshou.algorithm.modelfree.dqn import DQN, DiscreteQLearningPolicy
    from tianshou.algorithm.optim import AdamOptimizerFactory
    from tianshou.data import Collector, VectorReplayBuffer
    from tianshou.env import DummyVectorEnv
    from tianshou.trainer import OffPolicyTrainerParams
    from tianshou.utils.net.common import Net

    env, envs = gym.make(ID), DummyVectorEnv([lambda: gym.make(ID, **NOISE)] * 4)
    network = Net(state_shape=env.observation_space.shape, action_shape=4, hidden_sizes=[32])
    policy = DiscreteQLearningPolicy(model=network, action_space=env.action_space, eps_training=0.3)
    algorithm, before = DQN(policy=policy, optim=AdamOptimizerFactory()), parameters_of(network)
    algorithm.run_training(
        OffPolicyTrainerParams(
            training_collector=Collector(algorithm, envs, VectorReplayBuffer(2000, 4)),
            max_epochs=1,
            epoch_num_steps=400,
            collection_step_num_env_steps=20,
            update_step_num_gradient_steps_per_sample=0.1,
            show_progress=False,
            verbose=False,
        )
    )
    assert_has_learned(network, before)


def check_rllib() -> None:
    """PPO's learner on the episodes of an env runner, both in this process."""
    os.environ["RAY_ENABLE_AUTO_CONNECT"] = "0"  # so that no call can start Ray
    from ray.rllib.algorithms.ppo import PPOConfig
    from ray.rllib.env.single_agent_env_runner import SingleAgentEnvRunner

    config = PPOConfig().environment(ID, env_config=NOISE).env_runners(num_envs_per_env_runner=2)
    runner = SingleAgentEnvRunner(config=config)
    learner = config.build_learner(spaces=runner.get_spaces())
    module = learner.module["default_policy"]
    before = parameters_of(module)
    for _ in range(3):
        learner.update(episodes=runner.sample(num_timesteps=200), timesteps={})
        runner.module.set_state(module.get_state(inference_only=True))
    runner.stop()
    assert_has_learned(module, before)


def check_rejax() -> None:
    """Its PPO gains on v3, by the exact return and by its own test episodes."""
    import jax
    from rejax import PPO

    from gridnoise_gym.jax import evaluate, make

    env, params = make("PacmanNoisy-v3", **NOISE)
    steps = {"total_timesteps": 2**18, "eval_freq": 2**18}
    ppo = PPO.create(env=env, env_params=params, normalize_rewards=True, **steps)
    state, (_, returns) = jax.jit(PPO.train)(ppo, jax.random.key(0))

    def policy(obs: jax.Array, masks: jax.Array) -> jax.Array:
        return ppo.actor.apply(state.actor_ts.params, obs, method="_action_dist").probs

    exact, sampled = evaluate(policy, env, params, masked=False), np.asarray(returns[-1])
    print(f"rejax: from {returns[0].mean():.0f} to {sampled.mean():.0f}; {exact}")
    assert abs(sampled.mean() - exact.value) < 4.5 * sampled.std() / len(sampled) ** 0.5
    assert exact.share < 0.75


def check_jaxued() -> None:
    """Check that JaxUED replays a level, and samples that of the highest regret most often."""
    import jax

    jax.tree_map = jax.tree.map  # JaxUED 0.0.1 calls it, and JAX has removed it.
    from jaxued.level_sampler import LevelSampler
    from jaxued.wrappers import AutoReplayWrapper

    from gridnoise_gym.jax import evaluate, for_jaxued, make, optimal_returns

    limit, n_episodes = 10, 4000
    env, params = make("PacmanNoisy-Mazes-v0", boards=range(8), slip=0.2, max_episode_steps=limit)
    adapter, sampler = for_jaxued(env), LevelSampler(8, staleness_coeff=0, duplicate_check=True)
    replaying = AutoReplayWrapper(adapter)

    def random_policy(obs: jax.Array | None, masks: jax.Array) -> jax.Array:
        return masks / masks.sum(axis=-1, keepdims=True)

    def advance(state: object, key: jax.Array) -> tuple[object, tuple[jax.Array, ...]]:
        for_action, for_step = jax.random.split(key)
        action = jax.random.choice(for_action, 4, p=random_policy(None, adapter.action_mask(state)))
        _, state, reward, done, _ = replaying.step(for_step, state, action, params)
        return state, (reward, done, state.env_state.board)

    def sampled_regret(key: jax.Array, level: object) -> tuple[jax.Array, jax.Array, jax.Array]:
        state = replaying.reset_to_level(key, level, params)[1]
        keys = jax.random.split(key, limit * n_episodes)
        rewards, done, boards = jax.lax.scan(advance, state, keys)[1]
        returns = jax.ops.segment_sum(rewards, done.cumsum() - done, n_episodes)
        regret = optimal_returns(env, params, level) - returns.mean()
        return regret, returns.std() / n_episodes**0.5, (boards == level.board).all()

    @jax.jit
    def fill_and_replay(key: jax.Array) -> tuple[jax.Array, ...]:
        found = jax.vmap(sampled_regret)(jax.random.split(key, 8), params.levels)
        buffer = sampler.initialize(adapter.sample_level(key))
        buffer, _ = sampler.insert_batch(buffer, params.levels, found[0])
        _, (_, levels) = sampler.sample_replay_levels(buffer, key, 2000)
        return *found, levels.board

    regrets, errors, stayed, replayed = jax.device_get(fill_and_replay(jax.random.key(0)))
    exact = evaluate(random_policy, env, params)["regret"].to_numpy()
    print(f"JaxUED: sampled regrets {regrets.round()}; exact ones {exact.round()}")
    assert stayed.all()
    assert (abs(regrets - exact) < 4.5 * errors).all()
    assert np.bincount(replayed).argmax() == regrets.argmax()


def check_minari() -> None:
    """Check that an episode stored with Minari replays in the env that the dataset rebuilds."""
    import minari

    envs = {
        "plain": gym.make(ID, **NOISE),
        "selector": gn.SelectContext(gym.make(ID), gn.ContextRanges(mean=(0.5, 1))),
        "table": gn.add_noise(gym.make("FrozenLake-v1"), **NOISE),
    }
    with tempfile.TemporaryDirectory() as folder:
        os.environ["MINARI_DATASETS_PATH"] = folder
        for name, env in envs.items():
            collector = minari.DataCollector(env)
            collector.reset(seed=7)
            while not any(collector.step(env.action_space.sample())[2:4]):
                pass
            collector.create_dataset(f"gridnoise/{name}-v0", algorithm_name="random")
            dataset = minari.load_dataset(f"gridnoise/{name}-v0")
            episode, again = dataset[0], dataset.recover_environment()
            seen = [again.reset(seed=7)[0], *(again.step(a)[0] for a in episode.actions)]
            np.testing.assert_array_equal(seen, episode.observations)


if __name__ == "__main__":
    for check in (
        check_torchrl,
        check_tianshou,
        check_rllib,
        check_rejax,
        check_jaxued,
        check_minari,
    ):
        check()
        print(f"{check.__name__}: passed", flush=True)
