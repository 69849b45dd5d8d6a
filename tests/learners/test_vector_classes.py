"""Users' classes that ask for a vector env, and that give the probabilities of their actions."""

import copy
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from helpers import assert_mean_is, problem_of, run_built_in
from helpers.own_agents import Batched, Northerly, Taped

import gridnoise_gym as gn
from gridnoise_gym.experiments import load_experiment
from gridnoise_gym.learners.base import Curriculum, Group
from gridnoise_gym.learners.budget import Budget, BudgetSpent, Checkpoints
from gridnoise_gym.learners.counted_envs import training_env
from gridnoise_gym.learners.entries import LearnerEntry
from gridnoise_gym.learners.objects import OwnClass
from gridnoise_gym.scoring.agent_policies import agent_policy
from gridnoise_gym.scoring.episodes import Evaluator

V3, MAZES = "PacmanNoisy-v3", "PacmanNoisy-Mazes-v0"
CLEAN = gn.ContextSchedule({0: {}}, "steps")


def trained(kind, checkpoints, selector=CLEAN, seen=lambda agent: agent.steps, mode="SameStep"):
    """The agent after its budget, and what `seen` gave at each checkpoint."""
    looks = []
    budget = Budget(checkpoints, lambda k, agent: looks.append(seen(agent)), np.zeros(1, bool), 8)
    env = training_env(problem_of(V3, {"max_episode_steps": 3}), selector, (), budget, mode)
    budget.spend(lambda: kind(env, 0))
    return budget.agent, looks


class Greedy(Batched):
    def learn(self, total_timesteps):
        self.env = copy.deepcopy(self.env)
        super().learn(10**9)


class ByEpisodes(Batched):
    def learn(self, episodes):
        last = self.episodes + episodes
        while self.episodes < last:
            super().learn(8)


@pytest.mark.parametrize("kind", [Batched, Greedy, ByEpisodes])
def test_a_checkpoint_falls_at_the_last_whole_batch_of_steps(kind):
    agent, looks = trained(kind, Checkpoints([5, 20, 23, 40, 100], "steps"))
    assert looks == [0, 16, 16, 40, 96]
    assert agent.steps == 96
    assert agent.env.metadata["autoreset_mode"] is gym.vector.AutoresetMode.SAME_STEP
    with pytest.raises(BudgetSpent):
        agent.env.unwrapped.step(np.zeros(8, int))


@pytest.mark.parametrize("kind", [Batched, Greedy, ByEpisodes])
def test_a_checkpoint_falls_at_the_last_whole_batch_of_episodes(kind):
    """No ghost reaches Pacman in three steps, so all eight episodes end at every third one."""
    seen = lambda agent: (agent.episodes, agent.steps)  # noqa: E731
    _, looks = trained(kind, Checkpoints([8, 20, 30]), gn.ContextSet(), seen)
    assert looks == [(8, 24), (16, 64), (24, 88)]


@pytest.mark.parametrize(
    ("schedule", "checkpoints"),
    [
        (gn.ContextSchedule({0: {}, 44: {"slip": 1}}, "steps"), Checkpoints([96], "steps")),
        (gn.ContextSchedule({0: {}, 44: {"slip": 1}}, "steps"), Checkpoints([32])),
        (gn.ContextSchedule({0: {}, 16: {"slip": 1}}), Checkpoints([32])),
    ],
)
def test_a_schedule_counts_over_all_envs(schedule, checkpoints):
    agent, _ = trained(Batched, checkpoints, schedule)
    assert agent.slips[:9] == [0] * 6 + [8] * 3


def test_a_protocol_numbers_the_episodes_of_all_envs_together():
    class Resetting(Batched):
        def learn(self, total_timesteps):
            self.contexts = [*self.env.reset()[1]["context_id"]]
            for _ in range(3):
                super().learn(24)
                self.contexts += [round(10 * each.slip) for each in self.env.unwrapped.context]

    turns = gn.ContextSet([{"slip": k / 10} for k in range(10)])
    schedule = gn.ContextSchedule({0: {}, 3: {"slip": 0.1}, 5: {"slip": 0.2}, 20: {"slip": 0.3}})
    found = [trained(Resetting, Checkpoints([24]), each)[0].contexts for each in (turns, schedule)]
    assert found[0] == [k % 10 for k in range(32)]
    assert found[1] == [0] * 3 + [1] * 2 + [2] * 15 + [3] * 12


def test_rounds_shorter_than_a_batch_are_refused():
    with pytest.raises(gn.GridnoiseError, match="Raise train_games to at least 8"):
        load_experiment("indoor-training", learners=["helpers.own_agents:Batched"], train_games=7)


@pytest.mark.parametrize("mode", ["SameStep", "NextStep"])
def test_envs_from_the_spec_reset_as_the_given_ones_do(mode):
    envs = trained(Batched, Checkpoints([8], "steps"), mode=mode)[0].env
    more = gym.make_vec(envs.spec, 4)
    assert [each.metadata["autoreset_mode"].value for each in (envs, more)] == [mode] * 2
    assert gym.make_vec(envs.spec, 4, autoreset_mode="Disabled").autoreset_mode.value == "Disabled"


class Wrapping(Batched):
    autoreset_mode = "NextStep"

    def __init__(self, env, seed):
        super().__init__(gym.wrappers.vector.NormalizeObservation(env), seed)


def test_a_class_may_ask_for_envs_that_observation_wrappers_accept():
    entry = LearnerEntry("mine", "helpers.own_agents:Batched", {})
    assert entry.learner.autoreset_mode.value == "SameStep"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Batched, "autoreset_mode", Wrapping.autoreset_mode, raising=False)
        mode = entry.learner.autoreset_mode
    assert trained(Wrapping, Checkpoints([40, 80], "steps"), mode=mode)[1] == [40, 80]


def test_with_next_step_autoreset_a_protocol_numbers_the_episodes_alike():
    turns = gn.ContextSet([{"slip": k / 100} for k in range(100)])
    found = [
        trained(Batched, Checkpoints([20]), turns, mode=mode)[0].env.unwrapped.context
        for mode in ("SameStep", "NextStep")
    ]
    assert found[0] == found[1]
    assert len(set(found[0])) == 8


@pytest.mark.parametrize(
    "make",
    [lambda: gym.make(V3), lambda: gym.make_vec(V3, 2), lambda: gn.from_arrays([[[1]]], [0])],
)
def test_an_env_that_the_budget_would_not_count_is_refused(make):
    class Own(Batched):
        def learn(self, total_timesteps):
            super().learn(16)
            gym.make(self.env.spec)
            make()

    group, curriculum = Group(range(1), 0, np.zeros(1, bool)), Curriculum(problem_of(V3), CLEAN)
    training = group, curriculum, Checkpoints([8, 80], "steps")
    with pytest.raises(gn.GridnoiseError, match=r"could not count .* gym.make\(env.spec\)"):
        OwnClass("mine:Own", Own, {}).train(*training, lambda *_: make())
    make()


def test_a_vector_env_in_the_benchmark_keeps_its_noise():
    agent, _ = trained(Batched, Checkpoints([8], "steps"))
    for way in (
        lambda: agent.env.unwrapped.set_context(slip=0.2),
        lambda: agent.env.reset(options={"context": {"slip": 0.2}}),
        lambda: gn.VectorSelectContext(agent.env, gn.ContextSet()),
    ):
        with pytest.raises(gn.GridnoiseError, match="refused in the benchmark"):
            way()


@pytest.mark.parametrize("size", [0, 2.5, "8", True, 40_000])
def test_a_bad_number_of_envs_is_refused(size, monkeypatch):
    monkeypatch.setattr(Batched, "vector_envs", size)
    with pytest.raises(gn.GridnoiseError, match="vector_envs must be a whole number"):
        load_experiment("benchmark", learners=["helpers.own_agents:Batched"])


def test_probabilities_are_exact_in_experiments(tmp_path):
    learners = ["helpers.own_agents:Batched"]
    env = gym.make(V3, slip=0.2, mean=0.1, noise_seed=1)
    value = gn.MDP.from_env(env).evaluate(gn.policy_of(Batched(), env)).value
    changes = {"agents": 1, "learners": learners}
    agents = run_built_in("benchmark", tmp_path / "a", tracks=["robustness"], **changes)["agents"]
    assert agents["exact"].all()
    assert agents.set_index("cell").loc["pacman", "return"] == pytest.approx(value)

    changes |= {"rounds": 2, "final_rounds": 1, "exact_agents": 1, "protocols": ["generalization"]}
    changes |= {"envs": [{"id": V3, "noise_seed": 1}], "levels": [{"slip": 0.2, "mean": 0.1}]}
    agents = run_built_in("indoor-training", tmp_path / "b", pictures=True, **changes)["agents"]
    assert agents["exact_return"].item() == pytest.approx(value)


def test_the_exact_return_of_probabilities_is_the_sampled_one():
    row = gn.score_on_boards(Batched(), gym.make(MAZES, slip=0.1), [5]).loc[5]
    evaluator = Evaluator(problem_of(MAZES, {"boards": [5], "slip": 0.1}), [{}], 20_000)
    assert row["exact"]
    assert_mean_is(evaluator.play(agent_policy(Batched()).actor(0), 0)[0], row["return"])
    assert abs(row["score"]) > 0.02  # it is not the random policy


@pytest.mark.parametrize(
    "row", [[-0.5, 0.5, 0.5, 0.5], [np.nan, 0, 0, 1], [0.2] * 4, [np.inf, 0, 0, 0], [1], ["a"] * 4]
)
def test_bad_probabilities_are_refused(row):
    agent = SimpleNamespace(action_probabilities=lambda obs, masks: [row] * len(masks))
    for use in (
        lambda: gn.score_on_boards(agent, gym.make(MAZES), [0]),
        lambda: Evaluator(problem_of(V3, {}), [{}], 1).play(agent_policy(agent).actor(0), 0),
    ):
        with pytest.raises(gn.GridnoiseError, match="action_probabilities must return"):
            use()


def test_probabilities_that_change_are_sampled():
    rng = np.random.default_rng(0)
    agent = SimpleNamespace(action_probabilities=lambda obs, _: rng.dirichlet([1] * 4, len(obs)))
    assert not gn.score_on_boards(agent, gym.make(MAZES), [0], episodes=5)["exact"].item()


class Remembering(Taped):
    action_probabilities = Batched.action_probabilities


class Both:
    action_probabilities, predict = Batched.action_probabilities, Taped.predict


class Overruling(Both):
    predict = Northerly.predict


class OverrulingAgain(Overruling):
    def predict(self, observations, action_masks):
        return super().predict(observations, action_masks)


@pytest.mark.parametrize(
    ("kind", "plain"), [(Remembering, Taped), (Overruling, Northerly), (OverrulingAgain, Northerly)]
)
def test_where_predict_says_more_it_is_scored(kind, plain):
    env = gym.make(MAZES, slip=0.1)
    ours, theirs = (gn.score_on_boards(each(), env, [0], episodes=20) for each in (kind, plain))
    assert ours.equals(theirs)
