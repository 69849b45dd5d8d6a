"""Pacman's factored sweeps give what the general solver does, and go beyond its limit."""

import pickle
import re
import threading
import warnings
from unittest import mock

import gymnasium as gym
import numba
import numpy as np
import pytest

import gridnoise_gym as gn
from gridnoise_gym.kernels.threads import Stopped
from gridnoise_gym.mdp.evaluating import FactoredEvaluation
from gridnoise_gym.mdp.solving import FactoredSolution
from gridnoise_gym.tasks.pacman import Pacman, sweeps

V3, MAZES = "PacmanNoisy-v3", "PacmanNoisy-Mazes-v0"


def random_layout(rng):
    """A small board whose walls may cut off food or movers, or wall one in."""
    n_ghosts = rng.integers(4)
    height, width = rng.integers(1, 4), rng.integers(2, 6 - n_ghosts // 2 * 2)
    things = ["P", *"." * rng.integers(1, 5), *"G" * n_ghosts]
    if height * width < len(things):
        return random_layout(rng)
    rest = rng.choice([" ", "%"], height * width - len(things), p=[0.7, 0.3])
    inside = rng.permutation([*things, *rest]).reshape(height, width)
    return "\n".join(map("".join, np.pad(inside, 1, constant_values="%")))


def random_case(seed):
    """An env, and the options of `solve`."""
    rng = np.random.default_rng(seed)

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    arguments = {"layout": random_layout(rng), "slip": one_of(0, 0.2, rng.random(), 1)}
    arguments |= one_of({}, {"ghost": "directional", "ghost_bias": one_of(1, rng.random())})
    arguments |= one_of({}, {}, {"mean": rng.random()}, {"mean": 0.2, "support": "all"})
    horizon = one_of(1, 2, 7, 40, 501, None)
    options = {"horizon": horizon, "discount": one_of(1, 1, 0.9, rng.random(), 0)}
    with warnings.catch_warnings(action="ignore", category=gn.LayoutWarning):
        env = gym.make(V3, **arguments)
    if horizon is None and options["discount"] == 1:
        # Without a limit or a discount, all episodes must end, as they do on a connected board.
        env = gym.make(V3, **arguments | {"layout": gn.maze(seed, (5, 5), 2, 1), "slip": 0.3})
    return env, options | {"masked": one_of(True, False)}, rng


def general():
    """Use this in a `with`, where the solver does not know of factored sweeps."""
    return mock.patch.object(Pacman, "has_factored_steps", return_value=False)


def figures(env, options, policies):
    mdp = gn.MDP.from_env(env)
    found = [mdp.solve(**options), *(mdp.evaluate(each, **options) for each in policies)]
    numbers = [each.value for each in found]
    if options["horizon"] or options["discount"] == 1:
        for each in found[1:]:
            numbers += [each.win_probability, each.length, *each.occupancy.ravel()]
    return found, np.array(numbers)


def test_both_solvers_agree():
    for seed in range(150):
        env, options, rng = random_case(seed)
        mdp = gn.MDP.from_env(env)
        legal = mdp.action_mask | ~mdp.action_mask.any(axis=1, keepdims=True)
        tastes = rng.random(legal.shape) ** 3 + 0.01
        policies = [None, *(x / x.sum(axis=1, keepdims=True) for x in (tastes, tastes * legal))]
        policies.append((tastes * legal).argmax(axis=1))
        found, ours = figures(env, options, policies)
        assert isinstance(found[0], FactoredSolution)
        assert all(isinstance(each, FactoredEvaluation) for each in found[1:])
        with general():
            found, theirs = figures(env, options, policies)
            assert not isinstance(found[0], FactoredSolution)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-6, err_msg=f"seed {seed}")


def test_both_solvers_give_the_same_figures_for_each_reachable_state():
    def by_state(env, masked, discount, seed):
        mdp = gn.MDP.from_env(env)
        states = mdp.reachable(masked)
        allowed = mdp.action_mask[states] | ~mdp.action_mask[states].any(axis=1, keepdims=True)
        tastes = (np.random.default_rng(seed).random(allowed.shape) + 0.01) * (
            allowed | (not masked)
        )
        found = mdp.evaluate_reachable(tastes / tastes.sum(axis=1, keepdims=True), masked, discount)
        visits, left, weight = found.course_in(states)
        best = mdp.reachable_q(masked, min(discount, 0.9))
        return np.concatenate([found.values_in(states), visits, left, weight * left, best.ravel()])

    for seed in range(60):
        env, options, _ = random_case(seed)
        env.unwrapped.set_context(slip=env.unwrapped.context.slip / 2)  # so that choices count
        env = gym.wrappers.TimeLimit(env, options["horizon"] or 30)
        ours = by_state(env, options["masked"], options["discount"], seed)
        with general():
            theirs = by_state(env, options["masked"], options["discount"], seed)
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5, err_msg=f"seed {seed}")


def test_both_solvers_reach_the_same_states():
    for seed in range(60):
        env, options, _ = random_case(seed)
        env.unwrapped.set_context(slip=env.unwrapped.context.slip / 2)  # so that choices count
        ours = gn.MDP.from_env(env).reachable(options["masked"])
        with general():
            np.testing.assert_array_equal(ours, gn.MDP.from_env(env).reachable(options["masked"]))


@pytest.mark.parametrize(
    "arguments",
    [
        {"std": 0.1},
        {"mean": 0.3, "density": 0.5},
        {"mean": 0.3, "branching": 2},
        {"mean": 0.3, "distribution": "poisson"},
        {"mean": 0.3, "support": "states"},
        {"layout": "%%%%%%\n%Po.G%\n%%%%%%"},
    ],
    ids=str,
)
def test_other_games_stay_with_the_general_solver(arguments):
    mdp = gn.MDP.from_env(gym.make(V3, **arguments))
    assert not isinstance(mdp.solve(horizon=3), FactoredSolution)


def test_a_board_beyond_the_general_solver_has_an_optimum_that_play_confirms():
    game = {"size": (9, 9), "food": 2, "ghosts": 3, "slip": 0.2, "max_episode_steps": 30}
    env = gym.make(MAZES, **game)
    assert not env.unwrapped.task.fixed(0).is_enumerable
    agent = mock.Mock(["predict"], predict=lambda obs, action_masks: action_masks.argmax(axis=1))
    exact = gn.score_on_boards(agent, env, [0]).loc[0]
    played = gn.score_on_boards(agent, env, [0], exact=False, episodes=5000).loc[0]
    assert abs(played["return"] - exact["return"]) < 4 * played["std_error"]
    assert exact["random"] < exact["optimal"] == gn.optimal_returns(env, [0])[0]

    fixed = gym.make(V3, layout=gn.maze(0, (9, 9), 2, 3), slip=0.2, max_episode_steps=30)
    best = gn.MDP.from_env(fixed).solve()
    assert best.value == exact["optimal"]
    with pytest.raises(gn.TooLargeError, match="max_states"):
        _ = best.policy


def test_a_max_states_that_the_user_gives_still_binds():
    env = gym.make(MAZES, size=(9, 9), food=2, ghosts=3, max_states=2_000_000)
    with pytest.raises(gn.TooLargeError, match=r"max_states=2,000,000.*exact=False"):
        gn.optimal_returns(env, [1])


def test_an_endless_policy_has_no_length():
    mdp = gn.MDP.from_env(gym.make(V3, layout="%%%%%\n%P .%\n%%%%%"))
    with pytest.raises(gn.GridnoiseError, match="infinite"):
        _ = mdp.evaluate(np.zeros(mdp.n_states, int), horizon=None, discount=0.9).length


def test_a_long_solve_can_be_stopped():
    mdp = gn.MDP.from_env(gym.make(V3, layout=gn.maze(0, (13, 13), 4, 2)))
    threading.Timer(0.05, mdp.stop.fill, [True]).start()
    with pytest.raises(Stopped):
        mdp.evaluate(None, horizon=10**6)


def test_the_sweeps_use_vector_instructions_and_no_fastmath():
    gn.MDP.from_env(gym.make(V3)).solve(horizon=2)
    # A kernel from the cache has no assembly, so compile it again with its own options.
    again = numba.jit(**sweeps.back_up.targetoptions)(sweeps.back_up.py_func)
    again.compile(signature := sweeps.back_up.signatures[0])
    assert " fast " not in again.inspect_llvm(signature)
    assert len(re.findall(r"mulpd|fmul\s+v\d+\.2d|fmul\.2d", again.inspect_asm(signature))) >= 8


def test_results_can_go_to_another_process():
    mdp = gn.MDP.from_env(gym.make(V3, slip=0.1))
    for found in mdp.solve(), mdp.evaluate(None):
        np.testing.assert_array_equal(pickle.loads(pickle.dumps(found)).values, found.values)
