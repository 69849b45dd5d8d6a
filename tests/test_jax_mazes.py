"""The maze games in JAX are the solver's MDPs, on the Gymnasium envs' boards."""

import functools
import re
import warnings

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, assert_counts_follow, assert_mean_is
from scipy import stats

import gridnoise_gym as gn
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.jax import evaluate, for_jaxued, make, optimal_returns, stack_params
from gridnoise_gym.tasks.mazes import Counter, MazeGame, Thing, WallThing
from gridnoise_gym.tasks.outcomes import indices_of

pytest.importorskip("gymnax", reason="make test-jax runs these")
jax = pytest.importorskip("jax")
jnp = jax.numpy

PACMAN, DOOR_KEY, EATERS = (f"{name}Noisy-Mazes-v0" for name in ("Pacman", "DoorKey", "Eaters"))
KEY, BOARDS = jax.random.key(0), [7, 3]
CONTEXTS = [{"slip": 0.3}, {"mean": 0.5, "slip": 0.1}, {"mean": 1, "support": "all"}]


class Diggers(MazeGame):
    """A user's game with what the built-in ones lack: hidden parts, and walls that can be taken."""

    def __init__(self, **maze):
        things = Thing("trap", "x", (9, 9, 9)), WallThing("ore", "*", (0, 0, 255), share=0.5)
        counters = Counter("hurt", start=0, most=1), Counter("load", start=1, most=3)
        super().__init__(things, counters, ["ore", "load"], **maze)

    def play(self, turn):
        turn.reward = -1 - turn.counters["hurt"]
        turn.counters["hurt"] = int(turn.thing == "trap")
        if turn.thing == "ore":
            turn.take()
            turn.counters["load"] += 1
        if not turn.any_left("ore"):
            turn.win()


GAMES = {
    "pacman": {"id": PACMAN, "size": (5, 6), "food": 2},
    "chased": {"id": PACMAN, "size": (5, 5), "food": 1, "ghosts": 2, "ghost": "directional"},
    "door_key": {"id": DOOR_KEY, "size": (6, 7), "lava": 0.4},
    "eaters": {"id": EATERS, "size": (6, 5), "food": 2, "bonus": 1, "moves": 4},
    "diggers": {"id": EATERS, "task": Diggers, "size": (6, 6)},
}


@functools.cache
def pacman():
    return make(**GAMES["pacman"], boards=BOARDS, slip=0.2, obs_type="egocentric", oracle=True)


def pick(tree, i):
    return jax.tree.map(lambda leaf: leaf[i], tree)


def play(env, params, n_envs=200, n_steps=100):
    """Take any actions. Return each step's state, action, next state, reward and info."""

    def advance(state, key):
        action = jax.random.randint(jax.random.fold_in(key, 7), (), 0, 4)
        _, after, reward, _, info = env.step_env(key, state, action, params)
        fresh, ended = env.reset(key, params)[1], info["terminated"] | info["truncated"]
        del info["final_observation"]
        following = jax.tree.map(lambda a, b: jnp.where(ended, a, b), fresh, after)
        return following, (state, action, after, reward, info)

    def run(key):
        return jax.lax.scan(advance, env.reset(key, params)[1], jax.random.split(key, n_steps))[1]

    steps = jax.vmap(run)(jax.random.split(KEY, n_envs))
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[2:]), steps)


def in_gymnasium(env, task, board, states):
    """Return the distinct JAX states, their Gymnasium form, and the solver's index of every one."""
    parts = states.movers, states.things, states.counters, states.status
    rows = np.hstack([part.reshape(len(part), -1) for part in parts])
    keys = np.ascontiguousarray(rows).view(f"V{rows[0].nbytes}").ravel()
    _, firsts, inverse = np.unique(keys, return_index=True, return_inverse=True)
    fields = np.array([env.game.on_host(task, board, pick(states, i)) for i in firsts])
    indices = indices_of(task.fixed(board), task.fixed_states(fields))
    return pick(states, firsts), fields, indices[inverse]


def assert_frequencies_follow(mdp, states, actions, afters):
    """Compare counts with the sums of their chances, by transition and by action and next state."""
    pairs, which, visits = np.unique(4 * states + actions, return_inverse=True, return_counts=True)
    chances = mdp.to_sparse()[pairs].toarray()
    counts = np.zeros(chances.shape)
    np.add.at(counts, (which, afters), 1)
    assert not counts[chances == 0].any()
    misses, variances = (
        counts - visits[:, None] * chances,
        visits[:, None] * chances * (1 - chances),
    )
    by_action = pairs % 4 == np.arange(4)[:, None]
    misses, variances = (np.vstack([each, by_action @ each]) for each in (misses, variances))
    is_tested = variances >= 10
    assert is_tested.any()
    scores = [*misses[is_tested] / variances[is_tested] ** 0.5]
    # A small error in many chances shows in sums: of how likely each step was, and where it led.
    places = mdp.describe()[["row", "column"]].to_numpy().T
    for figure in np.log(chances + (chances == 0)), chances, *places, places.sum(axis=0) % 2:
        surprises = figure - (chances * figure).sum(axis=1, keepdims=True)
        variance = visits @ (chances * surprises**2).sum(axis=1)
        scores.append((counts * surprises).sum() / variance**0.5)
    assert np.abs(scores).max() < stats.norm.isf(1e-5 / len(scores))


def assert_follows_the_solver(game, contexts=CONTEXTS, boards=BOARDS, **sizes):
    arguments = {"boards": boards, "max_episode_steps": 20} | game
    env, _ = make(**arguments, oracle={"masked": False})
    stack = stack_params(env, contexts)
    played = jax.device_get(jax.jit(jax.vmap(functools.partial(play, env, **sizes)))(stack))
    shown = []
    for i, context in enumerate(contexts):
        source, steps = gym.make(**arguments, **context), pick(played, i)
        task = source.unwrapped.task
        for board in boards:
            before, actions, after, rewards, info = pick(steps, steps[0].board == board)
            mdp = gn.MDP.from_env(source, board=board)
            states = in_gymnasium(env, task, board, before)[2]
            *distinct, afters = in_gymnasium(env, task, board, after)
            shown.append(distinct)
            assert (mdp.start[states[before.time == 0]] == 1).all()
            assert (info["terminated"] == mdp.terminal[afters]).all()
            assert (info["is_success"] == mdp.won[afters]).all()
            assert_frequencies_follow(mdp, states, actions, afters)
            assert_mean_is(info["slipped"], mdp.context.slip)
            assert_mean_is(info["jumped"], mdp.context.mean / (1 + mdp.context.mean))

            # Each reward is that of the rules, after the same action or a slip, or of a jump.
            table, paid = mdp.clean.task.rules, pd.DataFrame({"to": afters, "reward": rewards})
            rows = np.repeat(np.arange(len(table.firsts) - 1), np.diff(table.firsts))
            allowed = {*zip(rows, table.successors, table.rewards, strict=True)}
            landings, landing_rewards = mdp.clean.task.landings(mdp.context.support)
            paid = paid.assign(
                state=states, action=actions, jump=info["jumped"], slip=info["slipped"]
            )
            for to, reward, state, action, jump, slip in paid.drop_duplicates().itertuples(False):
                items = state // mdp.clean.task.n_poses
                taken = np.flatnonzero(mdp.action_mask[state]) if slip else [action]
                if jump:
                    assert reward in landing_rewards[items, landings[items] == to]
                else:
                    assert any((4 * state + each, to, reward) in allowed for each in taken)

            q = mdp.solve(horizon=None, masked=False).q
            np.testing.assert_allclose(info["optimal_q"], q[afters], atol=1e-3)
            np.testing.assert_allclose(info["optimal_value"], q[afters].max(axis=1), atol=1e-3)
            gaps = q[states].max(axis=1) - q[states, actions]
            np.testing.assert_allclose(info["gap"], gaps, atol=1e-3)

    states, fields = jax.tree.map(lambda *leaves: np.concatenate(leaves), *shown)
    for view in "vector", "grid", "egocentric":
        source = gym.make(**arguments, obs_type=view, view_radius=3 if view[0] == "e" else None)
        obs, masks = Problem.of(source, "The test").view_of(fields)
        np.testing.assert_array_equal(jax.jit(make(source)[0].get_obs)(states), obs, strict=True)
    np.testing.assert_array_equal(jax.jit(env.action_mask)(states), masks)


@pytest.mark.parametrize("game", GAMES)
def test_rollouts_follow_the_solvers_mdp_with_its_rewards_values_and_observations(game):
    assert_follows_the_solver(GAMES[game])


def test_summed_gaps_are_the_exact_regret_on_either_interface():
    env, params = pacman()
    params = params.replace(max_steps_in_episode=6)

    def policy(obs, masks):
        return masks / masks.sum(axis=-1, keepdims=True)

    def episode(key):
        def advance(carry, key):
            (state, is_first), for_action = carry, jax.random.fold_in(key, 7)
            action = jax.random.choice(for_action, 4, p=policy(None, env.action_mask(state)))
            _, state, *_, info = env.step(key, state, action, params)
            left = info["truncated"] * info["final_info"]["optimal_value"]
            is_of_now = info["optimal_value"] == env.optimal_q(state, params).max()
            goes_on = is_first & ~(info["terminated"] | info["truncated"])
            return (state, goes_on), (is_first * (info["gap"] + left), is_of_now)

        state = env.reset(key, params)[1]
        costs, are_of_now = jax.lax.scan(advance, (state, True), jax.random.split(key, 6))[1]
        return state.board, costs.sum(), are_of_now

    boards, costs, are_of_now = jax.jit(jax.vmap(episode))(jax.random.split(KEY, 40_000))
    assert are_of_now.all()
    assert_counts_follow(np.bincount(boards)[BOARDS], np.full(2, 0.5))
    scores, source = evaluate(policy, env, params), gym.make(**GAMES["pacman"], slip=0.2)
    for board in BOARDS:
        optimum = gn.MDP.from_env(source, board=board).solve(horizon=None).value
        assert_mean_is(np.float64(costs[boards == board]), optimum - scores.loc[board, "return"])


def test_another_pool_needs_no_new_compilation_and_is_scored_on_its_own_boards():
    env, params = pacman()
    texts = [gn.maze(board, (5, 6), 2) for board in (11, 12)]
    arguments = {"layouts": texts, "mean": 0, "slip": 0.1, "obs_type": "egocentric"}
    other, traces = make(PACMAN, **arguments, oracle=True)[1], []

    @jax.jit
    def first_step(params):
        traces.append(params)
        return env.step(KEY, env.reset(KEY, params)[1], 0, params)[1]

    assert first_step(params).board in BOARDS
    state = first_step(other)
    assert (len(traces), env.layout(state.level)) == (1, texts[state.board])
    assert np.isnan(env.optimal_q(state, params)).all()

    weights, sizes = np.random.default_rng(0).normal(size=(243, 4)), set()

    class Agent:
        def action_probabilities(self, obs, masks):
            sizes.add(len(obs))
            odds = np.exp(np.reshape(np.asarray(obs), (-1, 243)) @ weights) * np.asarray(masks)
            return odds / odds.sum(axis=1, keepdims=True)

    found = evaluate(Agent().action_probabilities, env, other, discount=0.9, workers=1)
    assert len(sizes) <= 3  # JAX would compile for each.
    expected = gn.score_on_boards(Agent(), gym.make(PACMAN, **arguments), [0, 1], discount=0.9)
    pd.testing.assert_frame_equal(found, expected)
    with pytest.raises(gn.GridnoiseError, match=r"illegal action.*masked=False"):
        evaluate(lambda obs, masks: np.zeros(len(obs), int), env, params)
    with pytest.raises(gn.GridnoiseError, match="by chance"):
        evaluate(lambda obs, masks: np.random.default_rng(0).integers(4, size=len(obs)), env, other)


def test_numbered_ghosts_keep_their_order():
    text = "%%%%%\n%P2.%\n% % %\n%1  %\n%%%%%\n"
    source = gym.make(PACMAN, layouts=[text], obs_type="grid")
    env, params = make(source)
    obs, state = env.reset(KEY, params)
    np.testing.assert_array_equal(obs, source.reset()[0])
    assert state.positions.tolist() == [[1, 1], [3, 1], [1, 2]]
    assert env.layout(state.level) == text.replace("1", "G")


def test_resets_keep_the_weights_of_set_boards():
    source = gym.make(**GAMES["pacman"])
    source.unwrapped.set_boards([5, 1, 2], [1, 3, 0])
    env, params = make(source)
    boards = jax.vmap(env.reset)(jax.random.split(KEY, 4000))[1].board
    assert_counts_follow(np.bincount(boards), np.array([0, 0.75, 0, 0, 0, 0.25]))
    assert env.layout(env.level(params, 1)) == source.unwrapped.board_layout(1)


def edited(level, generator):
    """Flip a few cells of a level's planes, or put one thing anywhere near the board."""
    leaves, structure = jax.tree.flatten(jax.tree.map(np.array, level))
    leaf = leaves[generator.integers(1, len(leaves))]
    if leaf.dtype == bool:
        leaf[tuple(generator.integers(leaf.shape, size=(generator.integers(1, 4), 2)).T)] ^= True
    else:
        leaf.reshape(-1, 2)[-1] = generator.integers(-1, np.add(level.walls.shape, 1))
    return jax.tree.unflatten(structure, leaves)


def gymnasiums_optimum(env_id, level, symbols, **options):
    """Write a level as text, and return its optimum, or NaN if that is refused or loses a thing."""
    cells = np.where(level.walls, "%", " ")
    for name, where in [("player", level.player[None]), *level.things.items()]:
        for y, x in np.argwhere(where) if where.dtype == bool else where:
            if not (0 <= y < len(cells) and 0 <= x < cells.shape[1] and cells[y, x] == " "):
                return np.nan
            cells[y, x] = symbols[name]
    if (cells[[0, -1]] != "%").any() or (cells[:, [0, -1]] != "%").any():
        return np.nan
    try:
        with warnings.catch_warnings(action="ignore", category=gn.LayoutWarning):
            source = gym.make(env_id, layouts=["\n".join(map("".join, cells))], **options)
    except gn.LayoutError:
        return np.nan
    return gn.MDP.from_env(source, board=0).solve(masked=False, discount=0.9).value


@pytest.mark.parametrize(
    ("game", "symbols"),
    [
        ("pacman", {"player": "P", "food": ".", "ghosts": "G"}),
        ("door_key", {"player": "P", "key": "K", "door": "D", "lava": "~"}),
    ],
)
def test_edited_levels_have_gymnasiums_optimum_or_nan_under_jit(game, symbols):
    env, params = make(**GAMES[game], boards=BOARDS, mean=0.2)
    generator, first = np.random.default_rng(0), jax.device_get(env.level(params, 3))
    cut_off = first.replace(walls=first.walls | (np.arange(first.walls.shape[1]) == 2))
    levels = [first, cut_off, *(edited(first, generator) for _ in range(60))]
    batch = jax.tree.map(lambda *leaves: np.stack(leaves), *levels)

    @jax.jit
    def solve_and_step(level, slip):
        changed = params.replace(slip=slip, max_steps_in_episode=9)
        state = env.reset_to_level(KEY, level, changed)[1]
        _, _, reward, ended, _ = env.step_env(KEY, state, 0, changed)
        optimum = optimal_returns(env, changed, level, masked=False, discount=0.9, workers=1)
        return optimum, state.board, reward, ended

    slips = np.resize([0.1, 0.3], len(levels))
    optima, boards, rewards, ended = jax.device_get(jax.vmap(solve_and_step)(batch, slips))
    expected = [
        gymnasiums_optimum(
            GAMES[game]["id"], level, symbols, mean=0.2, slip=slip, max_episode_steps=9
        )
        for level, slip in zip(levels, slips, strict=True)
    ]
    np.testing.assert_allclose(optima, expected, rtol=1e-6)
    assert 5 < np.isnan(optima).sum() < len(levels) - 5
    np.testing.assert_array_equal(np.isnan(rewards), np.isnan(optima))
    assert ended[np.isnan(optima)].all()
    is_same = [jax.tree.all(jax.tree.map(np.array_equal, level, first)) for level in levels]
    np.testing.assert_array_equal(boards, np.where(is_same, 3, -1))


def test_the_oracle_gives_nan_where_its_values_do_not_hold():
    env, params = pacman()
    level = env.level(params, 3)
    state = env.reset_to_level(KEY, level, params)[1]
    legal = np.asarray(env.action_mask(state))
    np.testing.assert_array_equal(np.isneginf(env.optimal_q(state)), ~legal)
    assert env.optimal_q(state).max() == pytest.approx(optimal_returns(env, params, level))
    gaps = jax.jit(jax.vmap(lambda action: env.step_env(KEY, state, action, params)[-1]["gap"]))
    np.testing.assert_array_equal(np.isnan(gaps(np.arange(-1, 5))), [True, *~legal, True])

    swapped = level.replace(
        player=level.things["ghosts"][0], things=level.things | {"ghosts": level.player[None]}
    )
    assert np.isnan(env.optimal_q(env.reset_to_level(KEY, swapped, params)[1])).all()
    assert np.isnan(env.optimal_q(state, params.replace(slip=0.1))).all()
    assert not env.is_valid(jax.jit(env.level)(params, 4))


def test_an_episode_for_jaxued_is_drawn_as_in_gymnasium():
    source = gym.make(**GAMES["eaters"], boards=[3], max_episode_steps=3, render_mode="rgb_array")
    with jax.enable_x64(True):
        env, params = make(source)
        adapter, (_, info), done = for_jaxued(env), source.reset(), False
        _, state = adapter.reset_to_level(KEY, adapter.sample_level(KEY), params)
        while not done:
            action = int(np.flatnonzero(info["action_mask"])[-1])
            obs, reward, terminated, truncated, info = source.step(action)
            seen, state, paid, done, _ = adapter.step(KEY, state, action, params)
            np.testing.assert_array_equal(seen, obs)
            assert (paid, done) == (reward, terminated or truncated)
            np.testing.assert_array_equal(env.render(state), source.render())
        assert env.state_space(params).contains(env.step(KEY, state, 0, params)[1])


def test_one_board_is_enumerated_and_takes_any_noise():
    arguments = GAMES["eaters"] | {"std": 0.3, "obs_type": "grid"}
    (env, params), source = make(**arguments, board=3), gym.make(**arguments)
    assert env.mdp.solve().value == pytest.approx(gn.optimal_returns(source, [3])[0])
    obs, state = env.reset(KEY, params)
    np.testing.assert_array_equal(obs, source.reset(options={"board": 3})[0])
    last = jax.lax.scan(lambda s, _: (env.step_env(KEY, s, 0, params)[1], 0), state, length=4)[0]
    assert env.render(last, mode="ansi").endswith("moves_left 0\n")


def test_the_budget_counts_the_pool_and_its_values():
    for oracle, what in (False, "With a pool of 2 boards"), (True, "optimal values.*oracle=False"):
        arguments = GAMES["pacman"] | {"boards": BOARDS, "oracle": oracle}
        size = sum(np.asarray(leaf).nbytes for leaf in jax.tree.leaves(make(**arguments)[1]))
        env, _ = make(**arguments, memory_budget=size)
        with pytest.raises(gn.TooLargeError, match=r"2 contexts.*fewer contexts"):
            stack_params(env, [{}, {}])
        with pytest.raises(gn.TooLargeError, match=what):
            make(**arguments, memory_budget=size - 100)


def test_bad_input_is_refused_with_what_works():
    from gridnoise_gym.jax.mazes.env import game_of

    env, params = pacman()
    level, fixed = env.level(params, 3), make("PacmanNoisy-v3", layout=gn.maze(0, (5, 5)))[0]
    for call, message in [
        (lambda: make(PACMAN), r"2,147,483,648 boards.*boards=range\(1000\)"),
        (lambda: make(PACMAN, boards=BOARDS, std=0.1), r"std=0.1.*board=n"),
        (lambda: stack_params(env, [{"mean": 1, "density": 0.5}]), "density=0.5"),
        (lambda: stack_params(env, [{"mean": 1, "branching": 2}]), "branching=2"),
        (lambda: stack_params(env, [{"mean": 1, "distribution": "poisson"}]), "poisson"),
        (lambda: stack_params(env, [{"support": "states"}]), "support"),
        (lambda: game_of(fixed.problem.task, "make"), "no rules in JAX.*MazeGame"),
        (lambda: make(PACMAN, boards=BOARDS, oracle={"dicsount": 1}), "Did you mean 'discount'"),
        (lambda: make(PACMAN, boards=BOARDS, oracle="yes"), "oracle must be"),
        (lambda: make("PacmanNoisy-v3", board=1), "single board"),
        (lambda: fixed.optimal_q(fixed.reset(KEY)[1]), "oracle=True"),
        (lambda: env.reset(KEY, make(PACMAN, boards=BOARDS)[1]), "same task"),
        (
            lambda: env.reset(KEY, make(**GAMES["pacman"], boards=BOARDS, ghost="directional")[1]),
            "same task",
        ),
        (lambda: env.level(params, 4), "no board 4"),
        (lambda: env.level(params, 3.5), "board must be"),
        (lambda: env.reset_to_level(KEY, 3), "come from env.level"),
        (lambda: env.reset_to_level(KEY, params.levels), "jax.vmap"),
        (lambda: env.is_valid(level.replace(player=np.ones(2))), r"level.player must be int32"),
        (lambda: env.layout(level.replace(walls=~level.walls)), "no valid board"),
        (lambda: optimal_returns(env, params, level.replace(walls=level.walls[1:])), "walls"),
        (lambda: optimal_returns(env, params, level, discount=2), "discount"),
        (lambda: optimal_returns(env, params.replace(slip=2), level), "slip must be"),
        (lambda: for_jaxued(fixed), "needs a maze game"),
    ]:
        with pytest.raises(gn.GridnoiseError, match=message):
            call()
    large, its_params = make(PACMAN, boards=[0], size=(31, 31), food=40)
    with pytest.raises(gn.TooLargeError, match="optimal_returns needs"):
        optimal_returns(large, its_params, its_params.levels)
    assert large.render(large.reset(KEY)[1], mode="ansi") == gn.maze(0, (31, 31), 40)


def test_the_manuals_code_runs():
    variables = {}
    exec(
        "".join(re.findall(r"```py\n(.*?)```", (ROOT / "docs/jax.md").read_text(), re.S)), variables
    )
    assert variables["rewards"].shape == (3, 100)
    source = gym.make(PACMAN, slip=0.2)
    optima = gn.optimal_returns(source, range(4))
    np.testing.assert_allclose(variables["scores"]["optimal"], optima)
    assert variables["optimum"] != pytest.approx(optima[3])
