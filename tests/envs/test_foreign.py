"""Noise for anyone's MDP."""

import json
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.envs.registration import EnvSpec
from gymnasium.envs.toy_text import FrozenLakeEnv
from gymnasium.utils.env_checker import check_env
from helpers import SMALL, assert_mean_is, assert_same, first_games, mdp_of, rollout
from scipy import sparse

from gridnoise_gym import (
    MDP,
    ContextRanges,
    GridnoiseError,
    Population,
    QLearning,
    SelectContext,
    add_noise,
    from_arrays,
)

TOYS = [
    next(i for i in gym.registry if i.startswith(name))
    for name in ("FrozenLake-", "Taxi-", "CliffWalking-")
]


def two_states():
    transitions = np.array([[[1.0, 0], [0.5, 0.5]], [[0, 1], [0, 1]]])
    return transitions, np.array([[0.0, 1], [0, 0]])


def test_clean_frozen_lake_has_its_known_value():
    mdp = MDP.from_env(add_noise(gym.make("FrozenLake-v1")))
    best = mdp.solve()
    assert round(best.value, 5) == 0.74419
    assert mdp.evaluate(best.policy).win_probability == pytest.approx(best.value)


@pytest.mark.parametrize(("slippery", "value"), [(False, 1), (True, 14 / 17)])
def test_without_a_time_limit_the_best_policy_does_not_walk_in_circles(slippery, value):
    mdp = MDP.from_env(add_noise(gym.make("FrozenLake-v1", is_slippery=slippery)))
    best = mdp.solve(horizon=None)
    assert best.value == pytest.approx(value)
    assert mdp.evaluate(best.policy, horizon=None).value == pytest.approx(value)
    assert mdp.evaluate(mdp.solve().policy).value == pytest.approx(mdp.solve().value)


def test_the_cliff_walk_takes_thirteen_steps():
    mdp = MDP.from_env(add_noise(gym.make(TOYS[2])))
    result = mdp.evaluate(mdp.solve().policy)
    assert (result.value, result.length, result.win_probability) == pytest.approx((-13, 13, 1))


@pytest.mark.parametrize(
    ("env_id", "n_targets", "pays"),
    [(TOYS[0], 16, {0, 1}), (TOYS[1], 404, {-1, 20}), (TOYS[2], 38, {-1})],
)
def test_what_a_jump_reaches_and_pays(env_id, n_targets, pays):
    env = add_noise(gym.make(env_id), mean=100)
    env.reset(seed=0)
    assert env.unwrapped.n_targets == n_targets
    assert {step[1] for step in rollout(env, 3000) if step[-1]["jumped"]} == pays


@pytest.mark.parametrize("env_id", TOYS)
def test_the_result_is_one_of_our_envs(env_id):
    env = add_noise(gym.make(env_id), mean=0.1, std=0.2, max_episode_steps=40)
    assert env.observation_space == gym.make(env_id).observation_space
    check_env(env.unwrapped)
    check_env(add_noise(gym.make(env_id), obs_type="vector").unwrapped, skip_render_check=True)
    native, sync = (gym.make_vec(env.spec, 20, mode) for mode in (None, "sync"))
    assert_same(*([envs.reset(seed=0), *rollout(envs, 100)] for envs in (native, sync)))
    env.reset(seed=0)
    assert_same(*(rollout(each, 50) for each in (pickle.loads(pickle.dumps(env)), env)))

    mdp = MDP.from_env(env)
    policy = mdp.solve().policy
    returns, _ = first_games(gym.make_vec(env.spec, 20_000), lambda obs, _, step: policy[step, obs])
    assert_mean_is(returns, mdp.evaluate(policy).value)

    result = Population(env, 1, own_noise=False).train(rounds=3, keep_q=True)
    agent = QLearning(env, seed=int(result.seeds[0])).learn(episodes=30)
    state = result.tried[0].any(axis=1).argmax()
    assert (agent.q_values(state) == result.q[0, state]).all()


def test_taxi_keeps_its_mask():
    original = gym.make(TOYS[1])
    state, info = add_noise(original).reset(seed=0)
    assert_same(info["action_mask"], original.unwrapped.action_mask(state))


@pytest.mark.parametrize("export", ["to_dense", "to_sparse"])
def test_exported_arrays_come_back_as_the_same_mdp(export):
    mdp = mdp_of(SMALL, std=0.3)
    known = {
        "start": mdp.start,
        "goals": mdp.won,
        "terminal": mdp.terminal,
        "action_masks": mdp.action_mask,
    }
    env = from_arrays(getattr(mdp, export)(), mdp.rewards, max_episode_steps=500, **known)
    assert MDP.from_env(env).solve().value == pytest.approx(mdp.solve().value)


def test_the_users_own_jump_rewards_and_goals():
    env = from_arrays(
        *two_states(), order="state_first", terminal=[1], jump_rewards=[-2, 6], goals=[], mean=1
    )
    mdp = MDP.from_env(env)
    assert mdp.rewards[0].tolist() == pytest.approx([0.5 * 0 + 0.5 * 2, 0.5 * 1 + 0.5 * 2])
    assert mdp.evaluate(None).win_probability == 0


def wait_or_leave(rewards, **arguments):
    """Action 0 stays in state 0. Action 1 goes to state 1, from where the game ends."""
    transitions = np.zeros((3, 2, 3))
    transitions[0, 0, 0] = transitions[0, 1, 1] = transitions[1:, :, 2] = 1
    return MDP.from_env(
        from_arrays(transitions, [*rewards, [0, 0]], terminal=[2], goals=[], **arguments)
    )


def test_a_value_that_no_policy_attains_is_refused():
    with pytest.raises(GridnoiseError, match="no policy"):
        wait_or_leave([[0, 1], [-2, -2]]).solve()


def test_a_huge_penalty_leaves_the_other_values_exact():
    mdp = wait_or_leave([[1, 0], [-1e12, -1e12]], max_episode_steps=100)
    assert mdp.solve().value == 100
    assert mdp.solve(horizon=None, discount=0.9).value == pytest.approx(10, abs=1e-6)


def test_values_that_settle_late():
    assert wait_or_leave([[-1, 0], [-5000, -5000]]).solve().value == -5000


def test_wins_that_the_rewards_do_not_show_must_be_named():
    lake = gym.make("FrozenLake-v1", reward_schedule=(0, 0, -1))
    with pytest.raises(GridnoiseError, match="goals="):
        add_noise(lake)
    assert MDP.from_env(add_noise(lake, goals=[15])).won.nonzero()[0].tolist() == [15]


class Toy(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def __init__(self, table):
        self.P = table


def test_a_game_may_end_on_a_state_where_others_go_on():
    env = add_noise(Toy({0: {0: [(1, 0, 1, False)], 1: [(1, 0, 5, True)]}}), start=0)
    env.reset()
    assert [env.step(action)[:3] for action in (0, 1)] == [(0, 1, False), (1, 5, True)]


def changed(place, value, which=0):
    arrays = list(two_states())
    arrays[which][place] = value
    return arrays


@pytest.mark.parametrize(
    ("arrays", "arguments", "message"),
    [
        (changed((0, 1, 0), 0.4), {}, "state 0, action 1 sums to 0.9"),
        (changed((1, 0), 0), {}, "state 1, action 0 sums to 0"),
        (changed((1, 1, 0), np.nan), {}, "state 1, action 1 has a probability of nan"),
        (changed((0, 1), [-1, 2]), {}, "state 0, action 1 has a probability of -1"),
        (changed((1, 0), np.inf, 1), {}, "state 1, action 0 has a reward of inf"),
        ((np.ones((2, 2, 3)) / 3, np.zeros((2, 2))), {}, r"not \(2, 2, 3\)"),
        ((two_states()[0], np.zeros(3)), {}, "rewards must have the shape"),
        (([[[1], [1, 0]]], 0), {}, "array of numbers"),
        (two_states(), {"start": 2}, "start must be"),
        (two_states(), {"start": [0.5, 0.4]}, "sum to 1"),
        (two_states(), {"terminal": [0]}, "cannot start in a terminal"),
        (two_states(), {"terminal": [1, 1]}, "use booleans"),
        (two_states(), {"goals": [1]}, "not a terminal state"),
        (two_states(), {"jump_rewards": np.nan}, "not finite"),
        (two_states(), {"support": "states"}, "support cannot be"),
        (two_states(), {"maen": 1}, "Did you mean 'mean'"),
    ],
)
def test_malformed_arrays(arrays, arguments, message):
    with pytest.raises(GridnoiseError, match=message):
        from_arrays(*arrays, order="state_first", **arguments)


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (Toy({0: {0: [(1, 0, 0, False)]}}), "state 0, action 1 is missing"),
        (Toy({0: {0: [(1, 0, 0)], 1: []}}), "state 0, action 0 is missing, or is not a list"),
        (Toy({0: {0: [], 1: []}}), "state 0, action 0 sums to 0"),
        (
            Toy({0: {0: [(1, 0, 0, False)], 1: [(1, 7, 0, False)]}}),
            "action 1 has a next state of 7",
        ),
        (gym.make("CartPole-v1"), "needs an env with a table"),
        (gym.wrappers.ClipReward(gym.make(TOYS[1]), 0, 1), "ClipReward"),
        (gym.make(TOYS[1], fickle_passenger=True), "fickle"),
    ],
)
def test_malformed_envs(env, message):
    with pytest.raises(GridnoiseError, match=message):
        add_noise(env, start=0)


def bet(*endings, **arguments):
    """One step that ends the episode on the state where it stood, as in tables of Blackjack."""
    row = [(chance, 0, reward, True) for chance, reward in endings]
    return add_noise(Toy({0: {0: row, 1: row}}), start=0, **arguments)


def test_endings_that_share_a_state_are_wins_only_if_they_pay():
    endings = (0.1, 1.5), (0.2, 1), (0.3, 0), (0.4, -1)
    env = bet(*endings)
    assert MDP.from_env(env).evaluate(None).win_probability == pytest.approx(0.3)
    env.reset(seed=0)
    results = {(step[1], step[4]["is_success"]) for step in rollout(env, 200) if len(step) == 5}
    assert results == {(1.5, True), (1, True), (0, False), (-1, False)}
    row = [(chance, 1, reward, True) for chance, reward in endings]
    shared = Toy({state: {0: row, 1: row} for state in (0, 1)})
    shared.observation_space = gym.spaces.Discrete(2)
    wins = MDP.from_env(add_noise(shared, start=0)).evaluate(None).win_probability
    assert wins == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("transitions", "rewards"),
    [([[0, 1, 0], [0, 1, 0]], [0.3, -0.2]), ([[0, 0.5, 0.5], [1, 0, 0]], [0.5, 0])],
)
def test_mean_rewards_cannot_show_a_win(transitions, rewards):
    with pytest.raises(GridnoiseError, match="do not show which endings are wins"):
        from_arrays([transitions] * 3, [rewards] * 3, terminal=[1, 2])


def test_a_costly_ending_is_not_taken_for_a_win():
    with pytest.raises(GridnoiseError, match="may be losses"):
        bet((0.5, -1), (0.5, -100))


def paid_by_action(**arguments):
    """Every row is uniform, and only action 1 pays."""
    return from_arrays(np.full((3, 2, 3), 1 / 3), [[0, 10]] * 3, max_episode_steps=100, **arguments)


@pytest.mark.parametrize(
    "add_jumps",
    [
        lambda env: paid_by_action(std=0.1),
        lambda env: env.unwrapped.set_context(mean=0.3),
        lambda env: gym.make_vec(env.spec, 2, mean=[0, 0.3]),
        lambda env: gym.make(EnvSpec.from_json(env.spec.to_json()), mean=0.3),
        lambda env: SelectContext(env, ContextRanges(mean=(0, 0.3))),
        lambda env: MDP.from_env(env).with_context(mean=0.3),
        lambda env: Population(env, 1).train({}, [{"mean": 0.3}]),
        lambda env: bet((0.5, 1), (0.5, 2), mean=0.3),
    ],
)
def test_a_jump_never_pays_the_reward_of_another_action(add_jumps):
    with pytest.raises(GridnoiseError, match="jump_rewards="):
        add_jumps(paid_by_action())


@pytest.mark.parametrize(
    ("arguments", "value"), [({"mean": 0.3, "jump_rewards": 0}, 0), ({"slip": 0.2}, 100)]
)
def test_the_advice_for_rewards_by_action_works(arguments, value):
    mdp = MDP.from_env(paid_by_action(**arguments))
    assert mdp.evaluate(np.zeros(3, int)).value == pytest.approx(value)


def test_a_released_spec_keeps_the_rewards_of_its_jumps():
    stored = json.loads(paid_by_action().spec.to_json())
    stored["kwargs"] |= {"record": stored["kwargs"]["record"][:6], "mean": 0.3}
    env = gym.make(EnvSpec.from_json(json.dumps(stored)))
    assert MDP.from_env(env).evaluate(np.zeros(3, int)).value == pytest.approx(1000 * 0.3 / 1.3)


@pytest.mark.parametrize("paid", [0, [0]])
def test_jump_rewards_hold_for_the_added_state(paid):
    env = bet((0.1, 1), (0.9, -1), mean=1, jump_rewards=paid)
    assert MDP.from_env(env).solve().value == pytest.approx(-0.4 / 0.75)


def test_a_step_that_is_not_in_the_table_is_refused():
    class Costly(FrozenLakeEnv):
        def step(self, action):
            return super().step(action)

    class Doubling(Toy):
        def reset(self, seed=None):
            return 0, {}

        def step(self, action):
            return 0, 2, False, False, {}

    class Impatient(Toy):
        reset = Doubling.reset

        def step(self, action):
            return 0, 1, False, True, {}

    with pytest.raises(GridnoiseError, match="Costly overrides step"):
        add_noise(Costly())
    for kind, message in (Doubling, "led to 0 and paid 2"), (Impatient, "truncates an episode"):
        with pytest.raises(GridnoiseError, match=message):
            add_noise(kind({0: {a: [(1, 0, 1, False)] for a in (0, 1)}}), start=0)


def test_the_table_may_be_on_a_wrapper():
    env = gym.Wrapper(gym.make("Blackjack-v1", max_episode_steps=7))
    env.P, env.observation_space = (
        {0: {a: [(1, 0, a, True)] for a in (0, 1)}},
        Toy.observation_space,
    )
    mdp = MDP.from_env(add_noise(env, start=0))
    assert (mdp.solve().value, mdp.horizon) == (1, 7)


def layouts():
    """One random MDP as [state, action, next state], and in the forms of other libraries."""
    generator = np.random.default_rng(0)
    p, r = generator.dirichlet(np.ones(4), (4, 3)), generator.normal(size=(4, 3, 4))
    by_action, mean = p.swapaxes(0, 1), (p * r).sum(axis=2)
    matrices, nested = [sparse.csr_matrix(each) for each in by_action], np.empty(3, object)
    nested[:] = list(by_action)
    states, actions = np.divmod(pairs := generator.permutation(12), 3)
    named = {"s_indices": states, "a_indices": actions}
    return [
        (p, r, {}),
        (by_action, r.swapaxes(0, 1), {}),
        (by_action, mean, {"order": "action_first"}),
        (nested, mean, {}),
        (matrices, [sparse.csr_matrix(each) for each in r.swapaxes(0, 1)], {}),
        (sparse.vstack(matrices), mean, {"order": "action_first"}),
        (sparse.csr_array(p.reshape(12, 4)[pairs]), mean.ravel()[pairs], named),
    ]


@pytest.mark.parametrize(("transitions", "rewards", "arguments"), layouts())
def test_the_arrays_of_other_libraries(transitions, rewards, arguments):
    p, r, _ = layouts()[0]
    mdp = MDP.from_env(from_arrays(transitions, rewards, **arguments))
    np.testing.assert_allclose(mdp.to_dense(), p)
    np.testing.assert_allclose(mdp.rewards, (p * r).sum(axis=2))


def test_a_shape_that_hides_the_order_of_the_axes():
    go_to = np.array([[[1, 0], [1, 0]], [[0, 1], [0, 1]]])  # action a leads to state a
    uniform = np.full((2, 2, 2), 0.5)
    for arrays in (go_to, [0, 1]), (uniform, go_to):
        with pytest.raises(GridnoiseError, match="order='action_first'"):
            from_arrays(*arrays)
    assert MDP.from_env(from_arrays(uniform, [[0, 1], [0, 1]])).solve(horizon=3).value == 3
    mdp = MDP.from_env(from_arrays(go_to, [0, 1], order="action_first"))
    assert mdp.solve(discount=0.5).value == pytest.approx(1)


@pytest.mark.parametrize("marked_by", ["mask", "reward"])
def test_an_illegal_action_needs_no_row(marked_by):
    p, r, legal = np.zeros((5, 2, 5)), np.zeros((5, 2, 5)), np.zeros((5, 2), bool)
    r[:, :, 4] = 1
    for money, stake in (1, 1), (2, 1), (2, 2), (3, 1):
        legal[money, stake - 1], p[money, stake - 1, [money + stake, money - stake]] = 1, (0.4, 0.6)
    if marked_by == "reward":
        r[~legal] = -np.inf
    masks = legal if marked_by == "mask" else None
    mdp = MDP.from_env(from_arrays(p, r, start=2, terminal=[0, 4], action_masks=masks))
    assert mdp.solve().value == pytest.approx(0.4)
    assert (mdp.action_mask == legal).all()
    with pytest.raises(GridnoiseError, match="State 0 has no legal action"):
        from_arrays(p, r, start=2, terminal=[4], action_masks=masks)


def test_a_probability_below_zero_by_rounding():
    p = [[[0.8, 0.2, 1 - 0.8 - 0.2]], [[0, 0, 1]], [[0, 0, 1]]]
    env = from_arrays(p, [-1, -1, 0], start=p[0][0], terminal=[2])
    assert MDP.from_env(env).solve().value == pytest.approx(0.8 * -6 + 0.2 * -1)


def test_the_length_of_an_endless_episode_is_refused_without_advising_a_discount():
    mdp = MDP.from_env(from_arrays([[[0.1, 0.9]], [[0.5, 0.5]]], [0, 4]))
    with pytest.raises(GridnoiseError, match=r"infinite\. This figure is undiscounted"):
        _ = mdp.evaluate(None, discount=0.9).length
