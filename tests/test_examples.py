"""Each example prints figures that agree with exact answers, or with what its env can give."""

import re
import runpy
import sys

import gymnasium as gym
import numpy as np
import pytest
from helpers import ROOT, SIGMAS, assert_mean_is, mdp_of
from PIL import Image
from scipy import stats

import gridnoise_gym as gn

NUMBER = r"(?<![\w.])-?\d+(?:\.\d*)?"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs an example. Gives its variables, and the numbers of each line that it printed."""

    def example(name, steps=2048, *more):
        monkeypatch.chdir(tmp_path)
        arguments = [name, *map(str, (steps, *more))]  # deep learners take their steps from it
        monkeypatch.setattr(sys, "argv", arguments)
        variables = runpy.run_path(str(ROOT / "examples" / f"{name}.py"), run_name="__main__")
        lines = capsys.readouterr().out.replace("1,000", "").splitlines()
        return variables, [list(map(float, re.findall(NUMBER, line))) for line in lines]

    return example


def test_every_example_has_a_test():
    names = [path.stem for path in (ROOT / "examples").glob("*.py")]
    assert [name for name in names if f"test_{name}" not in globals()] == []


def test_noise_sweep(run):
    variables, lines = run("noise_sweep")
    assert [level for level, _ in lines] == variables["LEVELS"]
    for level, printed in lines:
        returns = variables["returns"][variables["means"] == level]
        assert printed == round(returns.mean())
        assert_mean_is(returns, mdp_of(mean=level).evaluate(None).value)


def test_mcts(run):
    variables, ((mean, _), (optimal, random)) = run("mcts")
    error, mdp = stats.sem(variables["returns"]), mdp_of(mean=1)
    assert (optimal, random) == (round(mdp.solve().value), round(mdp.evaluate(None).value))
    assert random + 2 * error < mean <= optimal


def test_train_clean_test_noisy(run):
    variables, lines = run("train_clean_test_noisy")
    assert len(lines) == 3
    for std, wins, episodes in lines:
        env = gym.make("PacmanNoisy-v3", std=std)
        obs, masks = env.unwrapped.view_states(range(1296))
        q = np.where(masks, [variables["agent"].q_values(each) for each in obs], -np.inf)
        chance = gn.MDP.from_env(env).evaluate(gn.greedy_policy(q)).win_probability
        assert abs(wins - chance * episodes) <= SIGMAS * np.sqrt(episodes * chance * (1 - chance))


def test_sb3_maskable_ppo(run):
    _, lines = run("sb3_maskable_ppo", 16_384)
    assert len(lines) == 3
    for std, value, regret in lines:
        mdp = mdp_of(std=std)
        assert regret >= 0
        assert value + regret == pytest.approx(mdp.solve().value, abs=0.11)
        assert_has_learned(value, mdp)


def assert_has_learned(value, mdp):
    """It has come a fifth of the way from random to optimal play. Untrained networks score 0."""
    random = mdp.evaluate(None).value
    assert (value - random) / (mdp.solve().value - random) > 0.2


def assert_is_a_return_on_v2(value):
    """No episode does worse than dying at the time limit, or better than eating all at once."""
    assert -1000 <= value <= 520


def exact_return(model, env):
    return gn.MDP.from_env(env).evaluate(gn.policy_of(model, env)).value


def test_sb3_ppo(run):
    variables, ((episodes, mean),) = run("sb3_ppo", 8192)
    model, env = variables["model"], gym.make("PacmanNoisyLow-v2")
    assert model.num_timesteps >= 8192
    assert_is_a_return_on_v2(mean)
    value, error = exact_return(model, env), variables["deviation"] / np.sqrt(episodes)
    assert abs(mean - value) <= SIGMAS * error + 0.5
    assert_has_learned(value, gn.MDP.from_env(env))


def test_sb3_dqn(run):
    variables, ((steps, _, _, *means),) = run("sb3_dqn", 6000)
    assert steps >= 6000
    returns = variables["tests"].returns[-1]
    assert means == returns.mean(axis=1).round().tolist()
    for mean, sampled, level in zip(means, returns, variables["LEVELS"], strict=True):
        assert_is_a_return_on_v2(mean)
        env = gym.make(variables["ID"], obs_type="grid", **level)
        assert_mean_is(sampled, value := exact_return(variables["model"], env))
    # So early, a greedy network may still pace between two cells, unless jumps throw it out.
    assert_has_learned(value, gn.MDP.from_env(env))


def test_sb3_dsf(run):
    variables, ((reward, nothing, most),) = run("sb3_dsf", 25_600)
    model, normaliser = variables["model"], variables["envs"]
    assert model.num_timesteps >= 25_600
    env, rewards, ended = gym.make("DSFNoisy-v0", condition="Lin+"), [], False
    obs, _ = env.reset(seed=0)
    while not ended:  # nothing in this condition is left to chance
        action, _ = model.predict(normaliser.normalize_obs(obs), deterministic=True)
        obs, paid, terminated, truncated, _ = env.step(action)
        rewards.append(paid)
        ended = terminated or truncated
    assert reward == pytest.approx(np.mean(rewards), abs=0.006)
    assert nothing + 0.1 < reward <= most == 1


def test_torch_loop(run):
    variables, ((mean,),) = run("torch_loop", 100_000)
    assert mean == round(np.mean(variables["returns"][-1000:]))
    assert_is_a_return_on_v2(mean)
    mdp = mdp_of("v2", std=0.1)
    assert mean > (mdp.evaluate(None).value + mdp.solve().value) / 2


def test_unseen_boards(run):
    variables, ((score, regret),) = run("unseen_boards", 122_880)
    scores, agent = variables["scores"], variables["agent"]
    assert agent.num_timesteps == 122_880
    assert score > 0.2
    assert (score, regret) == (round(scores["score"].mean(), 2), round(scores["regret"].mean()))
    board, arguments = scores.index[0], {"slip": 0.2, "obs_type": "egocentric"}
    env = gym.make("PacmanNoisy-v3", layout=gn.maze(board, (9, 9), 3), **arguments)
    value = gn.MDP.from_env(env).evaluate(gn.policy_of(agent, env)).value
    assert scores.loc[board, "return"] == pytest.approx(value)
    with Image.open("unseen-board.gif") as film:
        assert film.n_frames > 1
    shown = re.search(r"```py\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.S)[1]
    script = (ROOT / "examples/unseen_boards.py").read_text()
    assert [line for line in shown.splitlines() if line not in script] == ["steps = 2_000_000"]


def test_rejax_seeds(run):
    pytest.importorskip("rejax", reason="make test-jax runs it")
    variables, lines = run("rejax_seeds", 2**17, 2)
    assert [line[:2] for line in lines] == [[0, 0], [0, 1], [0.2, 0], [0.2, 1]]
    assert len({tuple(line[2:]) for line in lines}) == 4  # each seed and context has its own run
    env = gym.make("PacmanNoisy-v3", obs_type="egocentric", view_radius=2)
    last_policy = variables["policy"](*env.unwrapped.view_states(range(1296)))
    for slip, regret in zip(variables["SLIPS"], lines[-1][2:], strict=True):
        mdp = mdp_of(slip=slip)
        value = mdp.evaluate(last_policy).value
        assert regret == pytest.approx(mdp.solve(masked=False).value - value, abs=0.06)
    # Some seeds need more steps than these, so this takes the best agent.
    least_regret = min(line[2] for line in lines)
    assert_has_learned(mdp_of().solve(masked=False).value - least_regret, mdp_of())


def test_jax_ppo_on_boards(run):
    pytest.importorskip("gymnax", reason="make test-jax runs it")
    variables, ((score, regret),) = run("jax_ppo_on_boards", 200_000, 7)
    scores, regrets = variables["scores"], np.asarray(variables["regrets"])
    assert (score, regret) == (round(scores["score"].mean(), 2), round(scores["regret"].mean()))
    assert not set(scores.index) & set(variables["training"])
    assert score > 0.3  # The untrained network plays at random, and so scores 0.
    chances = np.asarray(variables["replay_chances"](regrets))
    assert chances[regrets.argmax()] > 1.5 * chances[regrets.argmin()]


def test_single_file_ppo(run):
    variables, ((score,),) = run("single_file_ppo", 200_000)
    env = gym.make(**variables["game"])
    assert score == round(gn.score_on_boards(variables["agent"], env, range(5))["score"].mean(), 2)
    assert score > 0.5  # five seeds scored from 0.83 to 0.87


@pytest.mark.filterwarnings("ignore::ResourceWarning")  # Minari leaves a temporary folder to go.
def test_minari_dataset(run, tmp_path, monkeypatch):
    minari = pytest.importorskip("minari", reason="make test-jax runs it")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    with pytest.warns(UserWarning, match="is set to None"):  # Minari asks for an author and more.
        variables, ((n_steps, n_wrong), (cost,)) = run("minari_dataset")
    gaps, is_wrong = variables["gaps"], variables["actions"] != variables["best"]
    assert 0 < n_wrong < variables["EPSILON"] * n_steps
    assert not gaps[~is_wrong].any()
    assert cost == round(gaps[is_wrong].sum() / variables["EPISODES"], 1) > 0
    env = minari.load_dataset(variables["NAME"]).recover_environment()
    episode = variables["episodes"][3]
    again = [env.reset(seed=3)[1], *(env.step(action)[4] for action in episode.actions)]
    np.testing.assert_array_equal([info["optimal_q"] for info in again], episode.infos["optimal_q"])


def test_check_critic(run):
    variables, ((size, bias), _) = run("check_critic")
    env, states = gym.make("PacmanNoisy-v3", slip=0.2), variables["states"]
    mdp, policy = gn.MDP.from_env(env), variables["policy"]
    true = mdp.evaluate(gn.policy_of(variables["AsTrained"](), env), discount=0.95).values
    critic = policy.predict_values(policy.obs_to_tensor(mdp.observations())[0]).detach().numpy()
    errors = (variables["envs"].unnormalize_reward(critic.ravel()) - true)[states["state"]]
    expected = [np.average(each, weights=states["visits"]) for each in (abs(errors), errors)]
    assert [size, bias] == pytest.approx(expected, abs=0.51)
