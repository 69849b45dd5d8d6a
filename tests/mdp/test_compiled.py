"""Compiled sweeps against plain ones, and the optima of boards."""

import gymnasium as gym
import numpy as np
import pytest
from helpers import KINDS, SMALL
from helpers.own_agents import Northerly

import gridnoise_gym as gn
from gridnoise_gym.envs.problem import bounds_of_board
from gridnoise_gym.mdp.compiled import suits

MAZES = "PacmanNoisy-Mazes-v0"
SPARSE = {
    "clean": {},
    "slip": {"slip": 0.3},
    "equal": {"mean": 0.4, "density": 0.5, "slip": 0.1},
    "all": {"mean": 0.4, "support": "all"},
    "states": {"mean": 0.4, "support": "states"},
    "branching": {"mean": 0.8, "std": 0.3, "branching": 2, "slip": 0.2},
}


def plain_q(mdp, steps, discount, reduce):
    """The first step's Q-values, from the dense matrix."""
    rows, values = mdp.to_dense(), np.zeros(mdp.n_states)
    for _ in range(steps):
        q = mdp.rewards + discount * rows @ values
        values = reduce(q)
    return q


@pytest.mark.parametrize(("steps", "discount"), [(30, 1), (33, 1), (70, 0.9)])
@pytest.mark.parametrize("kind", SPARSE)
def test_compiled_sweeps_give_what_the_dense_matrix_does(kind, steps, discount):
    mdp = gn.MDP.from_env(gym.make("PacmanNoisy-v3", layout=SMALL, **SPARSE[kind]))
    options, playing = {"horizon": steps, "discount": discount}, ~mdp.terminal
    assert suits(mdp.dynamics(), steps)
    for masked in True, False:
        barred = np.where(mdp.action_mask | (not masked) | ~playing[:, None], 0, -np.inf)
        q = barred + plain_q(mdp, steps, discount, lambda q, barred=barred: (q + barred).max(1))
        best = mdp.solve(masked=masked, **options)
        assert best.value == pytest.approx(mdp.start @ q.max(1), abs=1e-6)
        assert best.q[playing] == pytest.approx(q[playing], abs=1e-6)
    policy = np.random.default_rng(0).dirichlet([0.3] * 4, mdp.n_states)
    for given, shares in (policy, policy), (policy.argmax(1), gn.greedy_policy(policy)):
        values = (shares * plain_q(mdp, steps, discount, lambda q, p=shares: (p * q).sum(1))).sum(1)
        found = mdp.evaluate(given, **options)
        assert found.value == pytest.approx(mdp.start @ values, abs=1e-6)
        assert found.values == pytest.approx(values, abs=1e-6)


@pytest.mark.parametrize("limit", [7, 500, 1001])
def test_a_policy_that_paces_for_ever_pays_for_each_step_of_the_time_limit(limit):
    env = gym.make(MAZES, layouts=["%%%%%\n%P  %\n% %.%\n%%%%%"], max_episode_steps=limit)
    row = gn.score_on_boards(Northerly(), env, [0]).loc[0]  # south and north again
    assert (row["return"], row["optimal"], row["exact"]) == (-limit, 507, True)


@pytest.mark.parametrize("noise", (SPARSE | KINDS).values(), ids=SPARSE | KINDS)
def test_the_optima_of_boards_are_those_of_their_mdps(noise):
    noise = noise | {"support": "legal"} if noise.get("support") == "states" else noise
    arguments = noise | {"ghost": "directional", "max_episode_steps": 40}
    fixed = (gym.make("PacmanNoisy-v3", layout=gn.maze(k, (5, 6)), **arguments) for k in (4, 1, 4))
    expected = [gn.MDP.from_env(env).solve().value for env in fixed]
    for env in (
        gym.make(MAZES, size=(5, 6), **arguments),
        gym.make_vec(MAZES, 2, size=(5, 6), **arguments),
    ):
        bounds_of_board.cache_clear()
        assert gn.optimal_returns(env, [4, 1, 4]).tolist() == expected


def test_a_board_is_solved_once_for_each_problem(monkeypatch):
    solved, solve = [], gn.MDP.solve
    monkeypatch.setattr(gn.MDP, "solve", lambda mdp, **how: solved.append(1) or solve(mdp, **how))
    bounds_of_board.cache_clear()
    first = gn.optimal_returns(gym.make(MAZES, slip=0.2), [0, 1, 0])
    env = gym.make(MAZES, slip=0.2, noise_seed=5, boards=[9])
    assert gn.score_on_boards(Northerly(), env, [0, 1, 0])["optimal"].tolist() == first.tolist()
    assert len(solved) == 2
    others = {"slip": 0.3}, {"ghost": "directional"}, {"max_episode_steps": 3}, {"food": 1}
    others += tuple({"std": 0.3, "noise_seed": seed} for seed in (1, 2))
    found = [gn.optimal_returns(gym.make(MAZES, **{"slip": 0.2} | each), [0])[0] for each in others]
    assert len({first[0], *found}) == 1 + len(others)


def test_scores_do_not_depend_on_the_number_of_threads():
    tables = []
    for workers in 1, 3:
        bounds_of_board.cache_clear()
        tables.append(gn.score_on_boards(Northerly(), gym.make(MAZES), range(5), workers=workers))
    assert tables[0].equals(tables[1])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: gym.make("PacmanNoisy-v3"), "single board"),
        (lambda: gym.make(MAZES).unwrapped, "time limit"),
        (lambda: gym.make_vec(MAZES, 2, slip=[0, 0.1]), "one context for all envs"),
        (lambda: gym.wrappers.vector.ClipReward(gym.make_vec(MAZES, 2), 0, 1), "ClipReward"),
        (lambda: gym.make_vec(MAZES, 1, vectorization_mode="sync"), "native vector env"),
        (lambda: gym.make(MAZES, max_states=10), "optimal_returns needs an enumeration"),
    ],
)
def test_an_optimum_that_would_be_wrong_is_refused(make, words):
    bounds_of_board.cache_clear()
    with pytest.raises(gn.GridnoiseError, match=words):
        gn.optimal_returns(make(), [0])
