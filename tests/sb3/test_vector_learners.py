"""PPO on the vector env, with and without a memory."""

import itertools

import gymnasium as gym
import numpy as np
import pytest
import torch
from helpers import (
    BASE_IDS,
    assert_mean_is,
    assert_same,
    contents_of,
    first_games,
    problem_of,
    run_built_in,
)

import gridnoise_gym as gn
from gridnoise_gym.core import progress
from gridnoise_gym.experiments import load_experiment, run_experiment
from gridnoise_gym.sb3 import NoisyVecEnv, RecurrentPPOAgent, VectorPPOAgent
from gridnoise_gym.sb3.network_inputs import Standardiser
from gridnoise_gym.scoring.agent_policies import agent_policy
from gridnoise_gym.scoring.episodes import Evaluator
from gridnoise_gym.scoring.policies import RandomPolicy

V3, MAZES = "PacmanNoisy-v3", "PacmanNoisy-Mazes-v0"
BOTH = pytest.mark.parametrize("kind", [VectorPPOAgent, RecurrentPPOAgent])


def envs(env_id=V3, n_envs=16, **arguments):
    return gym.make_vec(env_id, n_envs, autoreset_mode="SameStep", **arguments)


def weights_of(agent):
    return torch.nn.utils.parameters_to_vector(agent.model.policy.parameters()).detach()


def test_it_learns_unseen_boards_and_its_exact_return_is_the_sampled_one():
    arguments = {"obs_type": "egocentric", "slip": 0.1}
    agent = VectorPPOAgent(envs(MAZES, 256, boards=range(10**6), **arguments)).learn(120_000)
    table = gn.score_on_boards(agent, gym.make(MAZES, **arguments), range(10**6, 10**6 + 5))
    assert table["exact"].all()
    assert table["score"].mean() > 0.5  # nearer to the optimum than to random play
    tests = gym.make_vec(MAZES, 3000, boards=[10**6], **arguments)
    returns, _ = first_games(tests, lambda obs, info, _: agent.predict(obs, info["action_mask"])[0])
    assert_mean_is(returns, table["return"].iloc[0])


def test_it_leaves_the_safe_loop_of_clean_breakout_and_wins():
    agent, env = VectorPPOAgent(envs("BreakoutNoisy-v0", 256)), gym.make("BreakoutNoisy-v0")
    mdp = gn.MDP.from_env(env)
    policies = (gn.policy_of(agent.learn(100_000), env) for _ in range(10))
    assert any(mdp.evaluate(policy).win_probability > 0.5 for policy in policies)


def test_the_standardiser_has_the_statistics_of_all_its_batches():
    batches = np.random.default_rng(0).normal([[[0]], [[5]], [[1]]], [1, 3, 0], (3, 50, 3))
    layer, inputs = Standardiser(3), torch.tensor(batches, dtype=torch.float32)
    for batch in inputs:
        layer.add(batch)
    rows = batches.reshape(-1, 3)
    expected = (rows - rows.mean(axis=0)) / np.sqrt(rows.var(axis=0) + 0.01)
    found = layer(2 * inputs.flatten(0, 1), scales=torch.full((3,), 0.5))
    np.testing.assert_allclose(found, expected, atol=1e-5)


@BOTH
def test_a_policy_that_is_too_sure_is_made_to_explore(kind, tmp_path):
    def trained(bias, **settings):
        agent = kind(envs("PongNoisy-v0"), learning_rate=0, ent_coef=0.05, **settings)
        agent.model.policy.action_net.bias.data[0] = bias
        return agent.learn(512)

    sure = trained(10)
    assert sure.model.ent_coef == pytest.approx(0.05 * np.exp(2 * 0.6), rel=0.1)
    assert trained(0).model.ent_coef == trained(10, entropy_floor=0).model.ent_coef == 0.05
    sure.save(tmp_path / "agent.npz")
    assert kind.load(tmp_path / "agent.npz").model.ent_coef == sure.model.ent_coef


def test_only_a_memory_solves_a_task_that_needs_one():
    """State 0 or 1 shows which action will pay in state 2, which looks the same after both."""

    class Cued(gym.vector.VectorRewardWrapper):
        def step(self, actions):
            obs, _, terminated, truncated, info = self.env.step(actions)
            rewards, self.cue = terminated * (actions == self.cue), np.where(obs < 2, obs, self.cue)
            return obs, rewards.astype(float), terminated, truncated, info

        def reset(self, **arguments):
            self.cue, info = self.env.reset(**arguments)
            return self.cue, info

    moves = np.eye(4)[[2, 2, 3, 3]][:, None].repeat(2, axis=1)
    spec = gn.from_arrays(
        moves, np.zeros((4, 2)), start=[0.5, 0.5, 0, 0], terminal=[3], goals=[3]
    ).spec
    agent = RecurrentPPOAgent(Cued(envs(spec, 64))).learn(40_000)
    cues, masks = np.arange(1000) % 2, np.ones((1000, 2))
    _, state = agent.predict(cues, action_masks=masks)
    actions, _ = agent.predict(np.full(1000, 2), state, action_masks=masks)
    assert (actions == cues).mean() > 0.9
    cleared, _ = agent.predict(np.full(1000, 2), state, np.ones(1000, bool), masks)
    assert_mean_is(cleared == cues, 0.5)


@BOTH
@pytest.mark.parametrize("env_id", [each for each in BASE_IDS if "DSF" not in each])
def test_the_defaults_take_every_task_and_keep_to_legal_actions(kind, env_id):
    class Checked(gym.vector.VectorWrapper):
        def reset(self, **arguments):
            obs, self.info = self.env.reset(**arguments)
            return obs, self.info

        def step(self, actions):
            assert self.info["action_mask"][np.arange(self.num_envs), actions].all()
            *results, self.info = self.env.step(actions)
            return *results, self.info

    agent = kind(Checked(envs(env_id, 6, max_episode_steps=5)))
    before = weights_of(agent)
    assert weights_of(agent.learn(100)).isfinite().all()
    assert not weights_of(agent).equal(before)


@pytest.mark.parametrize("env_id", ["PongNoisy-v0", "EatersNoisy-v0"])
def test_the_defaults_beat_random_play_whatever_the_size_of_the_rewards(env_id):
    agent, evaluator = (
        VectorPPOAgent(envs(env_id, 256)),
        Evaluator(problem_of(env_id, {}), [{}], 500),
    )
    ours, random = (
        evaluator.play(policy.actor(0), 0)[0]
        for policy in (agent_policy(agent.learn(80_000)), RandomPolicy())
    )
    assert (ours - random).mean() > 5 * (ours - random).std() / np.sqrt(500)


@BOTH
def test_training_in_parts_is_one_long_training(kind):
    whole = kind(envs(), seed=3).learn(1500)
    parts = kind(envs(), seed=3)
    for steps in 100, 100, 0, 700, 600:
        parts.learn(steps).predict(np.zeros(6, np.float32), action_masks=np.ones(4))
    assert whole.num_timesteps == parts.num_timesteps == 1536
    assert weights_of(whole).equal(weights_of(parts))


def test_an_interrupted_call_is_not_made_up_for():
    class Interrupted(gym.vector.VectorWrapper):
        calls = itertools.count()

        def step(self, actions):
            if next(self.calls) == 16:
                raise KeyboardInterrupt
            return self.env.step(actions)

    agent = VectorPPOAgent(Interrupted(envs()))
    with pytest.raises(KeyboardInterrupt):
        agent.learn(10**6)
    assert agent.learn(256).num_timesteps == 512


@BOTH
def test_an_agent_saves_and_loads(kind, tmp_path):
    def seeing(**view):
        inner = envs(MAZES, obs_type="egocentric", **view)
        return gn.VectorSelectContext(inner, gn.ContextRanges(slip=(0, 0.5)), ["slip"])

    agent, path = kind(seeing(), seed=1, hidden_size=16).learn(512), tmp_path / "agent.npz"
    agent.save(path)
    alone, resumed = kind.load(path), kind.load(path, seeing(size=(9, 9)))
    obs, info = seeing().reset(seed=0)
    for each in agent, alone, resumed:
        each.seed_ties(0)
    answers = [each.predict(obs, action_masks=info["action_mask"]) for each in (agent, alone)]
    assert_same(*answers)
    assert (alone.settings, alone.num_timesteps) == (agent.settings, 512)
    assert resumed.model.get_vec_normalize_env().ret_rms.count > 512
    adam = resumed.learn(256).model.policy.optimizer.state_dict()["state"]
    assert (resumed.num_timesteps, adam[0]["step"]) == (768, 3)

    other = ({VectorPPOAgent, RecurrentPPOAgent} - {kind}).pop()
    for mistake, message in [
        (lambda: alone.learn(1), "has no envs"),
        (lambda: kind.load(path, seeing(view_radius=2)), "do not fit this env"),
        (lambda: other.load(path), f"Use {kind.__name__}.load"),
    ]:
        with pytest.raises(gn.GridnoiseError, match=message):
            mistake()
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(gn.GridnoiseError, match="damaged"):
        kind.load(path)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: VectorPPOAgent(gym.make(V3)), "must come from gym.make_vec"),
        (lambda: VectorPPOAgent(gym.make_vec(V3, 2)), 'autoreset_mode="SameStep"'),
        (lambda: VectorPPOAgent(gym.make_vec(V3, 2, "sync")), "needs a native vector env"),
        (lambda: VectorPPOAgent(envs(copy=False)), "copy=True"),
        (lambda: VectorPPOAgent(envs("DSFNoisy-v0")), "needs discrete actions"),
        (lambda: VectorPPOAgent(envs(obs_type="rgb")), "too wide for pixels"),
        (lambda: VectorPPOAgent(envs(), vector_envs=3), "that of envs, 16"),
        (lambda: VectorPPOAgent(envs(), learning_rte=1), "Did you mean 'learning_rate'"),
        (lambda: VectorPPOAgent(envs(), device="gpu"), "device cannot be"),
        (lambda: VectorPPOAgent(envs(), layer_norm="no"), "layer_norm must be"),
        (lambda: VectorPPOAgent(envs()).learn(-1), "total_timesteps must be"),
        (lambda: RecurrentPPOAgent(envs()).predict(np.zeros(6)), "action_masks must be"),
        (lambda: NoisyVecEnv(envs(), slip=0.2), "slip belongs in"),
        (lambda: NoisyVecEnv(gym.wrappers.vector.DictInfoToList(envs())), "Leave out"),
        (lambda: NoisyVecEnv(envs(), 3), "n_envs belongs in"),
    ],
)
def test_mistakes_are_named(make, message):
    with pytest.raises(gn.GridnoiseError, match=message):
        make()


def test_the_adapter_takes_a_vector_env_and_can_leave_out_infos():
    full = NoisyVecEnv(V3, 16, seed=0, mean=0.3, max_episode_steps=4)
    brief = NoisyVecEnv(envs(mean=0.3, max_episode_steps=4), seed=0, full_infos=False)
    assert_same(full.reset(), brief.reset())
    for actions in np.random.default_rng(0).integers(4, size=(9, 16)):
        (*theirs, infos), (*ours, few) = full.step(actions), brief.step(actions)
        assert_same(ours, theirs)
        for info in *infos, *few:
            info.get("episode", {}).pop("t", None)
        np.testing.assert_equal(few, [each if "episode" in each else {} for each in infos])


@pytest.mark.parametrize("is_terminal", [True, False])
def test_only_a_terminal_shows_progress(is_terminal, monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr("rich.console.Console.is_terminal", is_terminal)
    VectorPPOAgent(envs()).learn(512)
    assert ("Training" in capsys.readouterr().err) == is_terminal


@pytest.mark.usefixtures("shortcuts")
def test_in_a_file_they_get_the_centred_view_and_resume_by_job(tmp_path):
    learners = [{"algorithm": name, "vector_envs": 8} for name in ("vector_ppo", "recurrent_ppo")]
    changes = {"agents": 1, "rounds": 2, "train_games": 30, "final_rounds": 1, "exact_agents": 1}
    changes |= {"learners": learners, "levels": [{"slip": 0.2}], "protocols": ["learnability"]}
    changes |= {"envs": [{"id": V3, "max_episode_steps": 20}], "pictures": True}
    agents = run_built_in("indoor-training", tmp_path, **changes)["agents"]
    assert agents["exact_return"].notna().tolist() == [True, False]
    experiment, before = (
        load_experiment("indoor-training", **changes),
        contents_of(tmp_path, "*.csv"),
    )
    assert experiment._slowest_training(0)[1].problem.obs_type == "egocentric"
    next(tmp_path.glob("jobs/case1*")).unlink()
    run_experiment(experiment, tmp_path)
    assert contents_of(tmp_path, "*.csv") == before


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="torch has no GPU")
@BOTH
def test_an_agent_from_a_gpu_plays_on_the_cpu(kind, tmp_path):
    agent = kind(envs(), device="cuda").learn(1024)
    agent.save(tmp_path / "agent.npz")
    assert weights_of(kind.load(tmp_path / "agent.npz")).equal(weights_of(agent).cpu())
    assert agent.predict(np.zeros(6, np.float32), action_masks=[0, 0, 1, 0])[0] == 2


@pytest.mark.parametrize(
    ("kind", "n_envs", "n_steps", "batch_size"),
    [(VectorPPOAgent, 41, 25, 32), (RecurrentPPOAgent, 7, 3, 4)],
)
def test_no_batch_is_left_with_a_single_step(kind, n_envs, n_steps, batch_size):
    envs = gym.make_vec("PacmanNoisy-v3", n_envs, autoreset_mode="SameStep")
    model = kind(envs, n_steps=n_steps, batch_size=batch_size).learn(1).model
    assert model.batch_size <= batch_size
    assert all(each.isfinite().all() for each in model.policy.parameters())
    with pytest.raises(gn.GridnoiseError, match="a batch of one step"):
        kind(envs, n_steps=n_steps, batch_size=2)


def test_a_seed_fixes_the_training_whatever_is_made_or_loaded_meanwhile(tmp_path):
    def new(seed):
        envs = gym.make_vec("PacmanNoisy-v3", 8, autoreset_mode="SameStep")
        return VectorPPOAgent(envs, seed=seed)

    alone, disturbed, other = new(0).learn(256), new(0), new(1)
    disturbed.learn(128)
    other.learn(128).save(tmp_path / "other.npz")
    VectorPPOAgent.load(tmp_path / "other.npz")
    pairs = zip(*(x.model.policy.parameters() for x in (alone, disturbed.learn(128))), strict=True)
    assert all(first.equal(second) for first, second in pairs)
