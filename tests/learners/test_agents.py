"""Tabular agents, as objects and as populations."""

import json

import gymnasium as gym
import numpy as np
import pytest
from helpers import assert_counts_follow, assert_mean_is
from scipy.special import softmax

from gridnoise_gym import GridnoiseError, Population, QLearning, RandomAgent, Sarsa, TooLargeError
from gridnoise_gym.kernels.learning import exp_of_minus

ID = "PacmanNoisy-v3"


class Chain(gym.Env):
    """From state 0 any action leads to state 1, where action `a` pays `a` and ends the game."""

    observation_space = gym.spaces.Discrete(2)
    action_space = gym.spaces.Discrete(3, start=1)

    def __init__(self, mask=(1, 1, 1), truncates=False):
        self.info, self.truncates = {"action_mask": np.array(mask)}, truncates

    def reset(self, *, seed=None, options=None):
        self.state = 0
        return 0, self.info

    def step(self, action):
        last, self.state = self.state == 1, 1
        return 1, action * last, last and not self.truncates, last and self.truncates, self.info


def greedy_returns(agent, env, games):
    returns = []
    for game in range(games):
        (obs, info), total, over = env.reset(seed=game), 0, False
        while not over:
            action, _ = agent.predict(obs, action_masks=info.get("action_mask"))
            obs, reward, terminated, truncated, info = env.step(action)
            total, over = total + reward, terminated or truncated
        returns.append(total)
    return returns


def test_the_exponential_is_accurate():
    xs = np.linspace(0, 39.9, 5001)
    np.testing.assert_allclose([exp_of_minus(x) for x in xs], np.exp(-xs), rtol=1e-15)
    assert exp_of_minus(np.inf) == 0


def test_q_learning_backs_up_the_best_open_action_and_sarsa_the_one_it_takes():
    settings = {"exploration": "epsilon_greedy", "epsilon": 1, "step_size": 0.01, "seed": 0}
    env = Chain(mask=(1, 1, 0))
    best = QLearning(env, **settings).learn(episodes=5000)
    np.testing.assert_allclose(best.q_values(1), [1, 2, -np.inf], atol=1e-6)
    np.testing.assert_allclose(best.q_values(0), [1.8, 1.8, -np.inf], atol=1e-6)
    # The value is a running mean of targets with standard deviation 0.45.
    error = 0.45 * np.sqrt(0.01 / 1.99)
    assert Sarsa(env, **settings).learn(episodes=5000).q_values(0)[0] == pytest.approx(
        1.35, abs=4.5 * error
    )
    assert QLearning(env, use_mask=False, **settings).learn(episodes=500).predict(1)[0] == 3


def test_a_time_limit_is_not_an_end():
    agent = QLearning(Chain((1, 0, 0), truncates=True), step_size=1, discount=0.5, seed=0)
    assert agent.learn(episodes=100).q_values(1)[0] == pytest.approx(2)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"temperature": 1.5}, softmax(np.array([1, 2, 3]) / 1.5)),
        ({"exploration": "epsilon_greedy", "epsilon": 0.3}, np.array([0.1, 0.1, 0.8])),
    ],
)
def test_exploration_has_the_stated_probabilities(settings, expected):
    agent = QLearning(Chain(), step_size=1, seed=0, **settings).learn(episodes=200)
    actions, _ = agent.predict(np.ones(20_000, int), deterministic=False)
    assert_counts_follow(np.bincount(actions)[1:], expected)


def test_ties_are_broken_evenly_among_open_actions():
    agent = RandomAgent(Chain(), seed=0).learn(episodes=50)
    actions, _ = agent.predict(np.ones(9000, int), action_masks=np.tile([1, 0, 1], (9000, 1)))
    assert_counts_follow(np.bincount(actions)[1:], np.array([0.5, 0, 0.5]))


@pytest.mark.parametrize("exploration", ["boltzmann", "epsilon_greedy"])
@pytest.mark.parametrize("kind", [QLearning, Sarsa])
def test_an_object_learns_exactly_what_its_twin_in_a_population_does(kind, exploration):
    arguments = {"mean": 0.1, "std": 0.2, "obs_type": "index", "max_episode_steps": 30}
    population = Population(
        gym.make(ID, **arguments), 2, algorithm=kind.algorithm, exploration=exploration
    )
    result = population.train(rounds=20, keep_q=True)
    seed = int(result.seeds[1])
    agent = kind(gym.make(ID, noise_seed=seed, **arguments), seed=seed, exploration=exploration)
    agent.learn(episodes=200)
    values = np.array([agent.q_values(state) for state in range(1296)])
    assert (np.nan_to_num(values, neginf=0) == np.nan_to_num(result.q[1], neginf=0)).all()
    assert agent.n_states_seen > 100


def test_an_agent_learns_someone_elses_env():
    env = gym.make("FrozenLake-v1", is_slippery=False)
    agent = QLearning(env, exploration="epsilon_greedy", step_size=0.5, seed=0).learn(episodes=1000)
    assert greedy_returns(agent, env, 5) == [1] * 5


def test_observations_may_be_tuples():
    env = gym.make("Blackjack-v1")
    agent = QLearning(env, seed=0).learn(20_000)
    stick, hit = 0, 1
    assert agent.predict((20, 10, 0))[0] == stick
    assert agent.predict((np.array([20, 7]), np.array([10, 10]), np.array([0, 0])))[0].tolist() == [
        stick,
        hit,
    ]


@pytest.mark.parametrize("obs_type", ["vector", "grid"])
def test_a_board_too_large_to_list(obs_type):
    env = gym.make("PacmanNoisy-SmallClassic-v0", std=0.1, obs_type=obs_type)
    agent = Sarsa(env, seed=0).learn(2e3)
    assert agent.num_timesteps == 2000
    assert 100 < agent.n_states_seen <= 2000 + len(agent.episode_returns) + 1
    assert agent.q_values(env.reset()[0]).max() > 0
    with pytest.raises(TooLargeError, match="agent objects"):
        Population(env, 2)


def test_a_saved_agent_goes_on_as_if_it_had_not_been(tmp_path):
    env = gym.make(ID, std=0.1)
    agent = Sarsa(env, seed=0, temperature=2).learn(episodes=100)
    agent.save(tmp_path / "new folder" / "agent")
    loaded = Sarsa.load(tmp_path / "new folder" / "agent", env)
    assert (loaded.settings, loaded.episode_returns) == (agent.settings, agent.episode_returns)
    for each in (agent, loaded):
        each.set_env(gym.make(ID, std=0.5))
        each.learn(episodes=50)
    assert loaded.episode_returns == agent.episode_returns
    assert greedy_returns(loaded, env, 20) == greedy_returns(agent, env, 20)


def test_a_file_that_does_not_fit_is_refused(tmp_path):
    path = tmp_path / "agent.npz"
    QLearning(gym.make(ID, obs_type="index"), seed=0).learn(100).save(path)
    with pytest.raises(GridnoiseError, match="does not fit"):
        QLearning.load(path, gym.make("PacmanNoisy-v2", obs_type="index"))
    with pytest.raises(GridnoiseError, match="holds a QLearning"):
        Sarsa.load(path)
    with pytest.raises(GridnoiseError, match="has no env"):
        QLearning.load(path).learn(1)
    with pytest.raises(GridnoiseError, match="cannot read"):
        QLearning.load(tmp_path / "missing")

    with np.load(path) as archive:
        arrays = dict(archive)
    newer = json.dumps(json.loads(arrays["header"].item()) | {"format_version": 99})
    for change, message in [
        ({"values": arrays["values"][:, :2]}, "damaged"),
        ({"values": arrays["values"] * np.nan}, "damaged"),
        ({"values": np.array([print], object)}, "damaged"),
        ({"header": newer}, "newer"),
    ]:
        np.savez(path, **arrays | change)
        with pytest.raises(GridnoiseError, match=message):
            QLearning.load(path)
    path.write_bytes(path.read_bytes()[:200])
    with pytest.raises(GridnoiseError, match="damaged"):
        QLearning.load(path)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: QLearning(gym.make("CartPole-v1")), "discrete observations"),
        (lambda: QLearning(gym.make("Pendulum-v1")), "Discrete actions"),
        (lambda: QLearning(gym.make_vec(ID, 2)), "one Gymnasium env"),
        (lambda: QLearning(Chain(), stepsize=0.1), "Did you mean 'step_size'"),
        (lambda: QLearning(Chain(), discount=1.1), "discount must be"),
        (lambda: QLearning(Chain(), epsilon=0.1), "no effect"),
        (lambda: Population(gym.wrappers.FlattenObservation(gym.make(ID)), 2), "FlattenObs"),
        (lambda: QLearning(Chain()).learn(), "either"),
        (lambda: QLearning(Chain()).predict(2), "observation must be"),
        (lambda: QLearning(Chain()).predict(0, action_masks=[1, 1]), "mask must have"),
        (lambda: QLearning(gym.make(ID)).predict(np.zeros(5)), r"shape \(6,\)"),
        (lambda: Population(gym.make("FrozenLake-v1"), 2), "env of this package"),
        (lambda: Population(gym.wrappers.ClipReward(gym.make(ID), -1, 1), 2), "ClipReward"),
        (lambda: Population(gym.make(ID, max_episode_steps=-1), 2), "max_episode_steps"),
        (lambda: Population(gym.make(ID), 2).train({"std": -1}), "std must be"),
        (lambda: Population(gym.make(ID), range(10**8)), "number of agents"),
        (lambda: Population(gym.make(ID), range(-1, 2)), "agent's number"),
        (lambda: Population(gym.make(ID), 2).train(stop=False), "stop must be"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(GridnoiseError, match=message):
        call()


def test_an_agent_depends_on_nothing_but_its_seed_and_number():
    env, tests = gym.make(ID), [{"std": 0.1}, {"mean": 0.5}]
    whole = Population(env, 6, workers=3).train({}, tests, rounds=5).returns
    part = Population(env, range(2, 4), workers=1).train({}, tests[1:], rounds=5).returns
    assert (whole[2:4, 1:] == part).all()
    assert (whole != Population(env, 6, seed=1).train({}, tests, rounds=5).returns).any()


@pytest.mark.parametrize(
    ("arguments", "generalization", "learnability"),
    [
        ({}, 478, 478),
        ({"std": 0.1}, 266, 137),
        ({"std": 0.5}, -32, -146),
        ({"std": 0.9}, -138, -220),
        ({"mean": 0.3, "std": 0.1}, 22, -107),
        ({"std": 0.1, "support": "all"}, 62, 252),
        ({"std": 0.5, "layout": "v2"}, 348, 441),
    ],
    ids=str,
)
def test_known_final_returns(arguments, generalization, learnability):
    """The expected values are means of 500 agents of another implementation, with errors of 2.5."""
    population = Population(gym.make(ID, **arguments), 300)
    for training, expected in [({"mean": 0, "std": 0}, generalization), ({}, learnability)]:
        returns = population.train(training, [{}]).returns
        assert_mean_is(returns[:, 0, -10:].mean(axis=1), expected, its_error=2.5)


def test_a_subclass_loads_its_own_file(tmp_path):
    class Mine(QLearning):
        pass

    agent = Mine(gym.make("PacmanNoisy-v2"), seed=0).learn(episodes=3)
    agent.save(tmp_path / "mine.npz")
    loaded = Mine.load(tmp_path / "mine.npz")
    assert (type(loaded), loaded.episode_returns) == (Mine, agent.episode_returns)


def test_a_flipped_bit_in_a_saved_agent_is_named_or_harmless(tmp_path):
    agent, path = QLearning(gym.make("PacmanNoisy-v2"), seed=0).learn(5), tmp_path / "agent.npz"
    agent.save(path)
    data, outcomes = path.read_bytes(), set()
    for place in range(len(data)):
        path.write_bytes(data[:place] + bytes([data[place] ^ 1 << place % 8]) + data[place + 1 :])
        try:
            outcomes.add(QLearning.load(path).n_states_seen)
        except GridnoiseError as error:
            outcomes.add(str(error))
    assert outcomes == {agent.n_states_seen, f"{path} is not a saved agent, or it is damaged."}
