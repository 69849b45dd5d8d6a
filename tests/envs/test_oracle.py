"""The oracle's values and gaps, against those of the general solver."""

import copy
import functools
import pickle

import gymnasium as gym
import numpy as np
import pytest
from gymnasium.vector import SyncVectorEnv
from helpers import CAPSULE_BOARD, KINDS, SMALL, assert_mean_is
from helpers.corridor import corridor

import gridnoise_gym as gn
from gridnoise_gym.envs import solved
from gridnoise_gym.scoring.policies import random_legal_actions
from gridnoise_gym.tasks.outcomes import indices_of

PACMAN, MAZES = "PacmanNoisy-v3", "PacmanNoisy-Mazes-v0"
TINY = {"size": (5, 6), "boards": range(4), "max_episode_steps": 6}
MODES = "NextStep", "SameStep", "Disabled"
NOISES = KINDS | {"clean": {}, "even": {"mean": 0.3}, "uneven": {"mean": 0.1, "std": 0.3}}
close = functools.partial(pytest.approx, abs=1e-5)


@functools.cache
def solved_q(board, noise):
    fixed = gym.make(PACMAN, layout=gn.maze(board, TINY["size"]))
    return gn.MDP.from_env(fixed).with_context(noise).solve(horizon=None).q


def true_q(native, states, noises):
    """The general solver's values for some states of an env with generated boards."""
    rows = []
    for state, noise in zip(states, noises, strict=True):
        game = native.task.fixed(state[-1])
        rows.append(solved_q(state[-1], noise)[indices_of(game, state[None, : game.state_size])[0]])
    return np.array(rows)


def assert_equals_the_solver(env, steps=150, **options):
    """`env` must observe indices."""
    q = gn.MDP.from_env(env).solve(horizon=None, **options).q
    env, generator = gn.Oracle(env, **options), np.random.default_rng(0)
    state, info = env.reset(seed=0)
    for _ in range(steps):
        assert info["optimal_q"] == close(q[state])
        assert info["optimal_value"] == close(q[state].max())
        action = generator.choice(np.flatnonzero(np.isfinite(q[state])))
        gap = q[state].max() - q[state, action]
        state, _, terminated, truncated, info = env.step(action)
        assert info["gap"] == close(gap)
        if terminated or truncated:
            assert info["optimal_q"] == close(q[state])
            assert info["optimal_value"] == (0 if terminated else close(q[state].max()))
            state, info = env.reset()


@pytest.mark.parametrize("masked", [True, False])
@pytest.mark.parametrize("kind", NOISES)
def test_the_oracle_equals_the_solver_under_each_kind_of_noise(kind, masked):
    env = gym.make(PACMAN, layout=SMALL, obs_type="index", max_episode_steps=5, **NOISES[kind])
    assert_equals_the_solver(env, masked=masked, discount=0.9 if kind == "slip" else 1)


@pytest.mark.parametrize(
    "make",
    [
        lambda **more: gym.make(PACMAN, layout=CAPSULE_BOARD, ghost="directional", **more),
        lambda **more: gym.make(
            "BreakoutNoisy-v0", layout="%%%%%%\n%BBB %\n%    %\n%_._ %\n%%%%%%", **more
        ),
        lambda **more: gym.make("PongNoisy-v0", **more),
        lambda **more: gym.make("LoCANoisy-v0", **more),
        lambda **more: gn.add_noise(gym.make("FrozenLake-v1"), **more),
        lambda **more: gn.NoisyEnv(corridor().Corridor, **more),
    ],
    ids=["capsule", "breakout", "pong", "loca", "arrays", "own"],
)
def test_the_oracle_equals_the_solver_in_each_task(make):
    assert_equals_the_solver(make(obs_type="index", mean=0.2, slip=0.1), discount=0.95)


@pytest.mark.parametrize("mode", MODES)
def test_a_vector_oracle_follows_each_envs_board_and_context(mode):
    contexts = [{}, {"slip": 0.3}, {"mean": 1, "support": "all"}]
    native = gym.make_vec(MAZES, 6, autoreset_mode=mode, **TINY)
    envs = gn.VectorOracle(gn.VectorSelectContext(native, gn.ContextSet(contexts, "random")))
    generator, n_truncated = np.random.default_rng(0), 0
    envs.reset(seed=0)
    for _ in range(40):
        noises, restarting = native.context, native.ended
        before = true_q(native, native.state_records, noises)
        actions = random_legal_actions(generator, np.isfinite(before))
        actions[restarting] = before[restarting].argmin(axis=1)  # It is ignored, even if blocked.
        gaps = np.where(restarting, 0, before.max(axis=1) - before[range(6), actions])
        _, _, terminated, truncated, info = envs.step(actions)
        after, ended = true_q(native, native.state_records, native.context), terminated | truncated
        assert info["gap"] == close(gaps)
        assert info["optimal_q"] == close(after)
        assert info["optimal_value"] == close(after.max(axis=1))
        n_truncated += (truncated & ~terminated).sum()
        if mode == "SameStep" and ended.any():
            last = true_q(native, native.final_states, np.array(noises)[ended])
            assert info["final_info"]["optimal_q"][ended] == close(last)
            assert info["final_info"]["gap"][ended] == close(gaps[ended])
        if mode == "Disabled" and ended.any():
            info = envs.reset(options={"reset_mask": ended})[1]
            first = true_q(native, native.state_records, native.context)
            assert info["optimal_q"][ended] == close(first[ended])
            assert (info["_optimal_q"] == ended).all()
    assert n_truncated


@pytest.mark.parametrize("mode", MODES[:2])
def test_a_vector_oracle_gives_what_single_ones_give(mode):
    def single(slip):
        selector = gn.ContextSet([{}, {"mean": 0.5}])
        return gn.Oracle(
            gn.SelectContext(gym.make(MAZES, slip=slip, **TINY), selector), masked=False
        )

    slips = [0, 0.2, 0.4]
    theirs = SyncVectorEnv([functools.partial(single, slip) for slip in slips], autoreset_mode=mode)
    native = gym.make_vec(MAZES, 3, slip=slips, autoreset_mode=mode, **TINY)
    selecting = gn.VectorSelectContext(native, gn.ContextSet([{}, {"mean": 0.5}]))
    ours = gn.VectorOracle(selecting, masked=False)
    assert ours.reset(seed=1)[1]["optimal_q"] == close(theirs.reset(seed=1)[1]["optimal_q"])
    for actions in np.random.default_rng(0).integers(4, size=(40, 3)):
        one, other = ours.step(actions)[4], theirs.step(actions)[4]
        assert one["optimal_q"] == close(other["optimal_q"])
        last = other.get("final_info", {"gap": 0, "optimal_value": 0})
        assert one["gap"] == close(other["gap"] + last["gap"])
        assert one.get("final_info", last)["optimal_value"] == close(last["optimal_value"])


def test_a_gap_is_of_the_state_and_the_noise_that_were_set_since_the_last_step():
    env = gn.Oracle(gym.make(MAZES, mean=50, support="all", **TINY | {"max_episode_steps": -1}))
    native, saved = env.unwrapped, []
    for seed in range(20):  # These jumps reach states that clean play never does.
        env.step(env.reset(seed=seed)[1]["optimal_q"].argmax())
        saved.append(native.get_state())
    native.set_context(mean=0)
    for state in saved:
        native.set_state(state)
        (q,) = true_q(native, native.state_records, [native.context])
        assert env.optimal_q() == close(q)
        env.reset()
        native.set_state(state)
        worst = np.where(np.isfinite(q), q, np.inf).argmin()
        assert env.step(worst)[4]["gap"] == close(q.max() - q[worst])
    assert any(len(each.q) == len(each.rows) for each in env._grader.solved._tables.values())


@pytest.mark.parametrize("change", ["set_state", "set_context", "reset", "step"])
def test_a_vector_oracle_sees_what_is_done_to_the_env_inside_it(change):
    envs = gn.VectorOracle(gym.make_vec(MAZES, 4, **TINY))
    native, first = envs.unwrapped, envs.reset(seed=0)[1]["optimal_q"]
    saved = native.get_state()
    stale = envs.step(first.argmax(axis=1))[4]["optimal_q"]
    argument = {"set_state": saved, "set_context": {"slip": 0.5}, "step": stale.argmax(axis=1)}
    native.reset(seed=9) if change == "reset" else getattr(native, change)(argument[change])
    q = true_q(native, native.state_records, native.context)
    assert q != close(stale)
    worst = np.where(np.isfinite(q), q, np.inf).argmin(axis=1)
    assert envs.step(worst)[4]["gap"] == close(q.max(axis=1) - q[range(4), worst])


@pytest.mark.parametrize("is_inside", [True, False])
def test_it_follows_a_board_replay_on_either_side(is_inside):
    native = gym.make_vec(MAZES, 16, **TINY)
    replay = functools.partial(gn.BoardReplay, capacity=2, renewal=1)
    envs = gn.VectorOracle(replay(native)) if is_inside else replay(gn.VectorOracle(native))
    info, boards = envs.reset(seed=0)[1], set()
    for _ in range(300):
        info = envs.step(info["optimal_q"].argmax(axis=1))[4]
        boards |= {*info["board"].tolist()}
    assert info["optimal_q"] == close(true_q(native, native.state_records, native.context))
    assert len(boards) > 2


def gaps_and_regret(predict, n=3000):
    """Each episode's gaps with the value left at a truncation, and its optimum minus its return."""
    game = {"layout": SMALL, "slip": 0.2, "max_episode_steps": 6, "obs_type": "index"}
    envs = gn.VectorOracle(gym.make_vec(PACMAN, n, **game))
    obs, info = envs.reset(seed=0)
    gaps, lost, playing, memory = np.zeros(n), info["optimal_value"].copy(), np.ones(n, bool), None
    while playing.any():
        actions, memory = predict(obs, info["action_mask"], memory)
        obs, rewards, terminated, truncated, info = envs.step(actions)
        gaps += playing * (info["gap"] + truncated * info["optimal_value"])
        lost -= playing * rewards
        playing &= ~(terminated | truncated)
    return gaps, lost, gn.MDP.from_env(gym.make(PACMAN, **game))


def test_summed_gaps_are_the_regret_of_random_play():
    generator = np.random.default_rng(0)
    gaps, _, mdp = gaps_and_regret(
        lambda obs, masks, _: (random_legal_actions(generator, masks), 0)
    )
    assert_mean_is(gaps, mdp.solve(horizon=None).value - mdp.evaluate(None).value)


def test_summed_gaps_are_the_regret_of_an_agent_with_a_memory():
    def keep_going(obs, masks, last):
        actions = masks.argmax(axis=1)
        if last is not None:
            actions = np.where(masks[range(len(obs)), last], last, actions)
        return actions, actions

    gaps, lost, _ = gaps_and_regret(keep_going)
    assert gaps.mean() > 100
    assert_mean_is(gaps - lost, 0)


def test_solved_boards_stay_within_the_budget_and_the_least_recently_used_goes(monkeypatch):
    asked, solve = [], solved.SolvedGames._solve
    monkeypatch.setattr(
        solved.SolvedGames, "_solve", lambda *args: asked.append(args[3].board) or solve(*args)
    )
    layouts = [SMALL, SMALL[::-1], "\n".join(SMALL.split("\n")[::-1])]
    size = gn.Oracle(gym.make(MAZES, layouts=layouts))._grader.solved.n_bytes
    env = gn.Oracle(gym.make(MAZES, layouts=layouts), memory_budget=2 * size)
    for board in (1, 0, 2, 0, 1):
        env.reset(options={"board": board})
        assert env._grader.solved.n_bytes == 2 * size
    assert asked == [0, 0, 1, 2, 1]

    envs = gn.VectorOracle(gym.make_vec(MAZES, 3, layouts=layouts), memory_budget=2 * size)
    with pytest.raises(gn.TooLargeError, match=r"Those are 3 now.*memory_budget"):
        envs.reset(options={"board": [0, 1, 2]})
    assert envs.reset(options={"board": [2, 2, 1]})[1]["optimal_value"].all()


def test_a_blocked_move_is_refused_before_the_env_steps():
    env, envs = gn.Oracle(gym.make(PACMAN)), gn.VectorOracle(gym.make_vec(PACMAN, 2))
    with pytest.raises(gym.error.ResetNeeded):
        envs.step([2, 2])
    envs.reset()
    with pytest.raises(gn.GridnoiseError, match=r"actions\[1\] must be"):
        envs.step(np.array([2, -1]))
    for each, action in (env, 0), (envs, [2, 0]):
        each.reset(seed=0)
        before = each.unwrapped.get_state()
        with pytest.raises(gn.GridnoiseError, match=r"action 0 .*is blocked.*masked=False"):
            each.step(action)
        assert each.unwrapped.get_state() == before


def test_what_cannot_be_graded_is_refused_with_the_reason():
    endless = gn.from_arrays(np.ones((1, 1, 1)), np.ones(1), order="state_first")
    scaled = gym.wrappers.TransformReward(gym.make(PACMAN), lambda reward: reward / 10)
    for make, words in [
        (lambda: gn.Oracle(gym.make("TwoStageNoisy-v0")), "cannot be enumerated"),
        (lambda: gn.Oracle(gym.make(MAZES, size=(31, 31), food=30)), "Oracle needs.*max_states"),
        (lambda: gn.Oracle(endless), "needs a discount"),
        (lambda: gn.Oracle(scaled), "TransformReward"),
        (lambda: gn.Oracle(gym.make("CartPole-v1")), "an env of this package"),
        (lambda: gn.Oracle(gym.make_vec(PACMAN, 2)), "VectorOracle"),
        (lambda: gn.VectorOracle(gym.make(PACMAN)), "native vector env"),
        (lambda: gn.SelectContext(gn.Oracle(gym.make(PACMAN)), gn.ContextSet()), "inside the or"),
    ]:
        with pytest.raises(gn.GridnoiseError, match=words):
            make()
    assert gn.Oracle(endless, discount=0.9).reset()[1]["optimal_value"] == close(10)


def test_copies_go_on_by_themselves_and_the_solver_sees_through_the_oracle():
    env = gn.Oracle(gym.make(MAZES, slip=0.2, **TINY), discount=0.9)
    first = env.reset(seed=0)[1]["optimal_q"]
    twins = [copy.deepcopy(env), pickle.loads(pickle.dumps(env)), gym.make(env.spec)]
    twins[2].reset(seed=0)
    after = env.step(first.argmax())[4]["optimal_q"]
    for twin in twins:
        assert twin.optimal_q() == close(first)
        assert twin.step(first.argmax())[4]["optimal_q"] == close(after)
    assert gn.optimal_returns(env, [1]) == gn.optimal_returns(env.env, [1])
