"""The JAX envs are the solver's MDPs. `make test-jax` runs this, with both of gymnax's interfaces.

A folder `tests/jax` would pass for JAX itself, since `tests` is on the import path.
"""

import copy
import functools
import importlib.metadata

import gymnasium as gym
import numpy as np
import pytest
from helpers import CAPSULE_BOARD, KINDS, SMALL, assert_counts_follow, assert_mean_is, python
from helpers.corridor import corridor

import gridnoise_gym as gn
from gridnoise_gym.jax import evaluate, make, stack_params

pytest.importorskip("gymnax", reason="make test-jax runs these")
jax = pytest.importorskip("jax")
jnp = jax.numpy

V3, KEY = "PacmanNoisy-v3", jax.random.key(0)
CONTEXTS = [
    {},
    {"slip": 1},
    {"mean": 0.5},
    {"mean": 0.5, "support": "all"},
    {"mean": 2, "distribution": "poisson"},
    {"std": 3, "density": 0},
    *({"std": 2, "support": support} for support in ("legal", "all", "states")),
    {"std": 2, "noise_seed": 2**63 - 1},
    {"std": 2, "branching": 1, "support": "states"},
    *KINDS.values(),
]


@functools.cache
def small():
    return make(V3, layout=SMALL)


def pick(tree, i):
    return jax.tree.map(lambda leaf: leaf[i], tree)


def state_at(index, time=0):
    from gridnoise_gym.jax.env import EnvState

    return EnvState(time, index)


def some_pairs(mdp, count=6):
    """States and actions of rows that an episode can take, blocked moves among them."""
    pairs = np.argwhere(mdp.live_rows(masked=False)).astype(np.int32)
    return np.random.default_rng(0).choice(pairs, count).T


def sample_steps(env, pairs, params):
    """Next states, rewards and infos, by `[pair, sample]`."""

    def step(key, index, action):
        _, state, reward, _, info = env.step_env(key, state_at(index), action, params)
        return state.index, reward, info

    keys = jax.random.split(KEY, (pairs.shape[1], 10_000))
    return jax.vmap(jax.vmap(step, (0, None, None)))(keys, *pairs)


def assert_is_rate(flags, chance):
    assert_counts_follow(np.bincount(flags, minlength=2), np.array([1 - chance, chance]))


def assert_steps_follow(mdp, pairs, samples):
    for i, (state, action) in enumerate(pairs.T):
        after, rewards, info = pick(samples, i)
        assert_counts_follow(np.bincount(after, minlength=mdp.n_states), mdp.row(state, action))
        assert_mean_is(rewards.astype(float), mdp.rewards[state, action], 1e-5)
        assert_is_rate(info["jumped"], mdp.jump_probabilities[state, action])
        assert_is_rate(info["slipped"], mdp.context.slip)
        assert (info["is_success"] == mdp.won[after]).all()
        assert (info["terminated"] == mdp.terminal[after]).all()


def first_returns(env, params, act, count=4000):
    """The return of each env's first episode. `act(key, obs, state)` gives one env's action."""

    def play(key):
        def advance(carry, key):
            obs, state, playing = carry
            for_action, for_step = jax.random.split(key)
            obs, state, reward, *ends, _ = env.step(
                for_step, state, act(for_action, obs, state), params
            )
            return (obs, state, playing & ~jnp.array(ends).any()), reward * playing

        keys = jax.random.split(key, 1 + params.max_steps_in_episode)
        return jax.lax.scan(advance, (*env.reset(keys[0], params), True), keys[1:])[1].sum()

    return np.asarray(jax.jit(jax.vmap(play))(jax.random.split(KEY, count)), float)


def test_one_program_samples_the_solvers_rows_in_every_kind_of_context():
    env, _ = small()
    stack, pairs = stack_params(env, CONTEXTS), some_pairs(env.mdp)
    samples = jax.device_get(jax.jit(jax.vmap(functools.partial(sample_steps, env, pairs)))(stack))
    for i, context in enumerate(CONTEXTS):
        assert pick(jax.device_get(stack), i).context == gn.Noise(**context)
        mdp = gn.MDP.from_env(gym.make(V3, layout=SMALL, **context))
        assert_steps_follow(mdp, pairs, pick(samples, i))


def from_arrays():
    generator = np.random.default_rng(0)
    transitions, masks = generator.dirichlet(np.ones(300), (300, 3)), generator.random((300, 3))
    transitions[transitions < 0.01] = 0
    transitions /= transitions.sum(axis=2, keepdims=True)
    return gn.from_arrays(
        transitions,
        generator.normal(size=transitions.shape),
        start=np.append(generator.dirichlet(np.ones(299)), 0),
        terminal=[299],
        goals=[299],
        jump_rewards=np.linspace(-1, 1, 300),
        action_masks=masks < 0.6,
        mean=1,
        distribution="poisson",
        slip=0.3,
    )


def test_an_env_from_arrays_with_wide_rows_many_starts_and_states_without_legal_actions():
    source = from_arrays()
    (env, params), mdp = make(source), gn.MDP.from_env(source)
    pairs = some_pairs(mdp)
    pairs[0, 0] = mdp.action_mask.any(axis=1).argmin()
    assert not mdp.action_mask[pairs[0, 0]].any()
    samples = jax.jit(functools.partial(sample_steps, env, pairs))(params)
    assert_steps_follow(mdp, pairs, jax.device_get(samples))
    obs, _ = jax.vmap(env.reset)(jax.random.split(KEY, 50_000))
    assert_counts_follow(np.bincount(obs, minlength=mdp.n_states), mdp.start)
    assert params.max_steps_in_episode == 2**31 - 1
    found = evaluate(lambda obs, masks: masks.argmax(axis=1), env, params, discount=0.9)
    assert found.optimal == pytest.approx(mdp.solve(discount=0.9).value)


@pytest.mark.parametrize(
    ("env_id", "arguments"),
    [
        (V3, {"mean": 0.3, "std": 0.1, "slip": 0.1}),
        ("BreakoutNoisy-v0", {"layout": "small", "std": 0.2}),
        ("PongNoisy-v0", {"mean": 0.2, "branching": 2}),
        ("LoCANoisy-v0", {"mean": 0.02, "density": 0.5, "slip": 0.6}),
    ],
)
def test_the_optimal_policy_earns_its_exact_value(env_id, arguments):
    arguments = arguments | {"max_episode_steps": 40}
    best = gn.MDP.from_env(gym.make(env_id, **arguments)).solve()
    policy = jnp.asarray(best.policy)
    returns = first_returns(
        *make(env_id, **arguments), lambda key, obs, state: policy[state.time, state.index]
    )
    assert returns.std() > 0
    assert_mean_is(returns, best.value)


def test_a_users_task_whose_last_observation_tells_how_it_ended():
    task = corridor(
        ("state_size, n_items = 1, 1", "state_size, n_items = 2, 1"),
        ("    state[0] = 0", "    state[:] = 0"),
        ("    state[0] = index", "    state[0], state[1] = index, 0"),
        ("    if choose", "    state[1] = 1\n    if choose"),
        ("    state[0] = target", "    state[0], state[1] = target, 2"),
        ("(rules.length - 1)", "(rules.length - 1) - state[1] / 4 * (state[0] == 9)"),
    ).Corridor
    source = gym.wrappers.TimeLimit(gn.NoisyEnv(task, mean=0.3, std=0.3), 12)
    env, params = make(source)
    last = env.reset(KEY, params)[1].replace(index=8)
    step = jax.jit(jax.vmap(lambda key: env.step_env(key, last, 1, params)))
    obs, after, _, ended, info = jax.device_get(step(jax.random.split(KEY, 1000)))
    assert (after.index[ended] == 9).all()
    assert {*zip(obs[ended, 0], info["jumped"][ended], strict=True)} == {(0.75, False), (0.5, True)}

    returns = first_returns(env, params, lambda key, obs, state: 1)
    assert_mean_is(returns, gn.MDP.from_env(source).evaluate(np.ones(10, int)).value)
    assert (env.mdp.context, env.mdp.horizon) == (gn.Noise(mean=0.3, std=0.3), 12)


@pytest.mark.parametrize(
    ("env_id", "view"),
    [
        *((V3, {"obs_type": obs_type}) for obs_type in ("vector", "grid", "index")),
        (V3, {"obs_type": "egocentric", "view_radius": 2}),
        ("BreakoutNoisy-v0", {"layout": "small", "obs_type": "grid"}),
    ],
)
def test_observations_and_masks_are_those_of_the_gymnasium_env(env_id, view):
    env, params = make(env_id, **view)
    seen, indices = (
        gym.make_vec(env_id, 8, mean=1, autoreset_mode="SameStep", **arguments)
        for arguments in (view, view | {"obs_type": "index", "view_radius": None})
    )
    for envs in seen, indices:
        envs.reset(seed=0)
    for actions in np.random.default_rng(0).integers(env.num_actions, size=(20, 8)):
        (obs, *_, info), state = seen.step(actions), state_at(indices.step(actions)[0])
        np.testing.assert_array_equal(env.get_obs(state), obs)
        np.testing.assert_array_equal(env.action_mask(state), info["action_mask"])
    space, first = env.observation_space(params), env.get_obs(state)[0]
    assert (space.shape, jnp.zeros((), space.dtype).dtype) == (first.shape, first.dtype)
    assert space.contains(first)


def test_the_interface_tells_the_time_limit_from_an_ending():
    from gymnax.wrappers import LogWrapper

    (env, params), is_new = small(), importlib.metadata.version("gymnax") != "0.0.9"
    params = params.replace(max_steps_in_episode=3)
    assert copy.deepcopy(env) is env

    def play(logged, key):
        def advance(state, key):
            _, state, _, *ends, info = logged.step(key, state, key_action(key), params)
            return state, (ends, info, state.env_state)

        return jax.lax.scan(advance, logged.reset(key, params)[1], jax.random.split(key, 200))[1]

    def key_action(key):
        return jax.random.randint(jax.random.fold_in(key, 7), (), 0, env.action_space(params).n)

    ends, info, states = jax.device_get(play(LogWrapper(env), KEY))
    terminated, truncated = info["terminated"], info["truncated"]
    done = terminated | truncated
    assert (terminated & ~truncated).any()
    assert (truncated & ~terminated).any()
    np.testing.assert_array_equal(ends, [terminated, truncated] if is_new else [done])
    np.testing.assert_array_equal(info["discount"], ~terminated if is_new else ~done)
    np.testing.assert_array_equal(truncated, done & (info["returned_episode_lengths"] == 3))
    np.testing.assert_array_equal(states.time == 0, done)
    assert (env.mdp.start[states.index[done]] > 0).all()
    assert env.state_space(params).contains(pick(states, -1))


def test_the_interface_keeps_the_last_observation_and_serves_gymnaxs_wrappers():
    from gymnax.wrappers import FlattenObservationWrapper, LogWrapper

    source = gym.make(V3, layout=CAPSULE_BOARD, obs_type="grid", max_episode_steps=1)
    plain, params = make(source)
    logged = LogWrapper(plain)
    first, state = logged.reset(KEY, params)
    np.testing.assert_array_equal(logged.action_mask(state), source.reset()[1]["action_mask"])
    np.testing.assert_array_equal(logged.get_obs(state), first)

    obs, *_, info = logged.step(KEY, state, 2, params)
    assert info["truncated"]
    np.testing.assert_array_equal(obs, first)
    np.testing.assert_array_equal(info["final_observation"][2], np.roll(first[2], 1))  # Pacman

    space = FlattenObservationWrapper(plain).observation_space(params)
    assert space.contains(info["final_observation"].ravel())
    assert space.contains(space.sample(KEY))
    assert not space.contains(100 + first.ravel())


def test_an_episode_of_breakout_looks_and_is_drawn_as_in_gymnasium_to_its_end():
    source = gym.make("BreakoutNoisy-v0", render_mode="rgb_array")
    env, params = make(source)
    source.reset()
    state, step, ended = env.reset(KEY, params)[1], jax.jit(env.step_env), False
    while not ended:
        obs, _, ended, _, info = source.step(1)
        seen, state, *_ = step(KEY, state, 1, params)
        np.testing.assert_array_equal(seen, obs)
        np.testing.assert_array_equal(env.render(state), source.render())
    assert not info["is_success"]
    assert "BBB" in env.render(state, mode="ansi")
    assert env.mdp.terminal[state.index]
    np.testing.assert_array_equal(step(KEY, state, 1, params)[0], obs)


def test_the_oracle_gives_the_solvers_values_in_each_context():
    env, _ = make(V3, layout=SMALL, oracle={"discount": 0.9})
    contexts, (states, actions) = [{}, KINDS["all"]], some_pairs(env.mdp, 200)

    def step(params, index, action):
        _, after, *_, info = env.step_env(KEY, state_at(index), action, params)
        return after.index, info

    steps = jax.vmap(jax.vmap(step, (None, 0, 0)), (0, None, None))
    found = jax.device_get(jax.jit(steps)(stack_params(env, contexts), states, actions))
    for i, context in enumerate(contexts):
        (afters, info), mdp = pick(found, i), env.mdp.with_context(context)
        q = mdp.solve(horizon=None, discount=0.9).q
        counts = np.isin(states, mdp.reachable(True)) & (mdp.action_mask[states, actions] == 1)
        assert counts.sum() > 20
        gaps = np.where(counts, q[states].max(axis=1) - q[states, actions], np.nan)
        np.testing.assert_allclose(info["gap"], gaps, atol=1e-3)
        np.testing.assert_allclose(info["optimal_q"][counts], q[afters[counts]], atol=1e-3)


@pytest.mark.parametrize("x64", [False, True])
def test_an_ended_episode_stays_and_a_bad_action_pays_nan(x64):
    with jax.enable_x64(x64):
        env, params = make(V3, layout=SMALL, mean=100, slip=1)
        ended, first = np.flatnonzero(env.mdp.terminal), env.mdp.start.argmax()
        indices = np.append(ended, [first, first])
        actions = np.append(ended % 4, [-1, 4])
        step = jax.jit(jax.vmap(env.step_env, (None, 0, 0, None)))
        _, state, rewards, _, info = step(KEY, state_at(indices, 0 * indices), actions, params)
    np.testing.assert_array_equal(state.index, indices)
    np.testing.assert_array_equal(rewards, np.append(0 * ended, [np.nan, np.nan]))
    assert not np.any([info["jumped"], info["slipped"]])


def test_a_policys_exact_return_is_what_it_earns_with_the_same_params():
    env, _ = make(V3, layout=SMALL, mean=0.2)
    params = pick(stack_params(env, [{}, {"std": 0.5, "noise_seed": 3}]), 1)
    params = params.replace(slip=0.1, max_steps_in_episode=9)
    weights = np.random.default_rng(0).normal(size=(env.observation_space().shape[0], 4))

    @jax.jit
    def policy(obs, masks):
        return jax.nn.softmax(obs @ weights, where=masks)

    def act(key, obs, state):
        return jax.random.choice(key, 4, p=policy(obs, env.action_mask(state)))

    found = evaluate(policy, env, params)
    assert_mean_is(first_returns(env, params, act, 20_000), found.value)
    context = {"mean": 0.2, "std": 0.5, "noise_seed": 3, "slip": 0.1}
    assert params.context == gn.Noise(**context)
    mdp = gn.MDP.from_env(gym.make(V3, layout=SMALL, max_episode_steps=9, **context))
    assert found.regret == pytest.approx(mdp.solve().value - found.value)
    assert found.random == pytest.approx(mdp.evaluate(None).value)


def test_a_policy_that_ignores_the_masks_needs_an_optimum_that_may_too():
    env, params = small()
    with pytest.raises(gn.GridnoiseError, match=r"illegal action.*masked=False"):
        evaluate(lambda obs, masks: np.zeros(len(obs), int), env, params)
    found = evaluate(lambda obs, masks: np.full(masks.shape, 0.25), env, params, masked=False)
    assert found.optimal == pytest.approx(env.mdp.solve(masked=False).value)
    assert found.share == pytest.approx(1)


@pytest.mark.parametrize(
    ("policy", "message"),
    [
        (None, "must be a function"),
        (lambda obs, masks: 0, "of shape"),
        (lambda obs, masks: np.zeros(len(obs)), "whole-number actions"),
        (lambda obs, masks: np.full(len(obs), 4), "from 0 to 3"),
        (lambda obs, masks: np.ones(masks.shape), "sum to 1"),
        (lambda obs, masks: np.full(masks.shape, np.nan), "sum to 1"),
        (lambda obs, masks: np.random.default_rng(0).integers(4, size=len(obs)), "by chance"),
    ],
)
def test_a_bad_policy_is_refused(policy, message):
    with pytest.raises(gn.GridnoiseError, match=message):
        evaluate(policy, *small(), masked=False)


@pytest.mark.parametrize(
    ("env_id", "arguments", "message"),
    [
        ("PacmanNoisy-SmallClassic-v0", {}, "max_states"),
        ("TwoStageNoisy-v0", {}, "cannot be enumerated"),
        (V3, {"obs_type": "grid", "memory_budget": 10**5}, "observations"),
        (V3, {"memory_budget": 10**5}, "clean outcomes"),
        ("PongNoisy-v0", {"std": 0.1, "support": "all", "memory_budget": 10**8}, "the jumps"),
    ],
)
def test_what_is_too_large_is_refused_with_what_still_works(env_id, arguments, message):
    with pytest.raises(gn.TooLargeError, match=f"{message}.*What still works"):
        make(env_id, **arguments)


def test_the_budget_counts_the_arrays_and_bounds_a_stack():
    env, params = make(V3, std=0.1)
    size = sum(leaf.nbytes for leaf in jax.tree.leaves([env.arrays, params]) if np.size(leaf) > 99)
    env, _ = make(V3, std=0.1, memory_budget=size)
    stack_params(env, [{"std": 0, "mean": 1}, {"branching": 2}, {"std": 0, "slip": 0.1}])
    with pytest.raises(gn.TooLargeError, match=r"2 contexts.*fewer contexts"):
        stack_params(env, [{}, {}])
    with pytest.raises(gn.TooLargeError):
        make(V3, std=0.1, memory_budget=size - 1)


def test_other_bad_input_is_refused():
    from gymnax.wrappers import FlattenObservationWrapper

    (env, params), state = small(), state_at(0)
    stack = stack_params(env, [{}, {"slip": 0.1}])
    for call, message in [
        (lambda: make("PacmanNoisy-v9"), "Did you mean"),
        (lambda: make(V3, slpi=0.1), "Did you mean 'slip'"),
        (lambda: make(V3, obs_type="rgb"), "but 'rgb'"),
        (lambda: make(V3, memory_budget=0), "memory_budget"),
        (lambda: make(V3, max_episode_steps=0), "max_episode_steps"),
        (lambda: make(gym.make(V3), slip=0.1), "only with an id"),
        (lambda: make(gym.make("CartPole-v1")), "of this package"),
        (lambda: make(gym.make_vec(V3, 2)), "a single env"),
        (lambda: make(gym.wrappers.FlattenObservation(gym.make(V3))), "ignore the wrapper"),
        (lambda: stack_params(env, []), "at least one"),
        (lambda: stack_params(env, [{"mean": -1}]), "mean must be"),
        (lambda: evaluate(print, FlattenObservationWrapper(env), params), "no wrapper"),
        (lambda: evaluate(print, env, stack), "a stack of contexts"),
        (lambda: env.step(KEY, state, 0, stack), "a stack of contexts"),
        (lambda: env.step(KEY, state, 0.5, params), "one whole number"),
        (lambda: env.render(state_at(np.zeros(2, int), np.zeros(2, int))), "one state"),
        (lambda: env.render(state_at(-1)), "state.index"),
        (lambda: env.render(state, mode="human"), "mode"),
        (lambda: env.reset(KEY, make(V3, layout=SMALL, ghost="directional")[1]), "same task"),
    ]:
        with pytest.raises(gn.GridnoiseError, match=message):
            call()


def test_importing_the_package_does_not_import_jax():
    python("-c", "import sys, gridnoise_gym.jax; assert 'jax' not in sys.modules")


def test_an_env_that_is_made_under_jit_works_outside_it():
    made = []
    jax.jit(lambda: made.append(make(V3, layout=SMALL)))()
    ((env, params),) = made
    assert env.mdp.start[env.reset(KEY, params)[1].index] == 1
