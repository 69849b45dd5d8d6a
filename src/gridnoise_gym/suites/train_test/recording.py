"""Recording one agent outside an experiment, as it trains or as it is."""

from pathlib import Path

import numpy as np

from gridnoise_gym.core import checks
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.selectors import ContextSet
from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.experiments.conditions import read_learner
from gridnoise_gym.experiments.env_entries import EnvEntry
from gridnoise_gym.learners.base import Curriculum, Group
from gridnoise_gym.learners.budget import Checkpoints
from gridnoise_gym.learners.tabular_agents import TabularAgent
from gridnoise_gym.noise import Level, completed, level_columns
from gridnoise_gym.report.statistics import axis
from gridnoise_gym.scoring.agent_policies import agent_policy
from gridnoise_gym.scoring.policies import OptimalPolicy, Policy, RandomPolicy
from gridnoise_gym.suites.train_test import pictures

STAGES = (10, 100, 1000)


def record_agent(
    agent: str, env: EnvEntry, level: Level, stages: list[int] | None, train_clean: bool, seed: int
) -> Tables:
    """The tables behind its pictures. `env` names its `noise_seed`."""
    stop = np.zeros(1, bool)
    seed = checks.integer("seed", seed, 0)

    if agent in ("random", "optimal") or Path(agent).is_file() or agent.endswith(".npz"):
        if stages or train_clean:
            raise checks.GridnoiseError(
                f"{agent} does not train: leave out --stage and --train-clean."
            )
        stages = [pictures.NO_STAGE]
        camera = pictures.Camera(env.problem, level, seed, stop)
        camera.record(False, _ready_policy(agent, env.problem))
    else:
        stages = pictures.read_stages(stages or list(STAGES), 10**9)
        learner, group = read_learner(agent).learner, Group(range(1), seed, stop)
        problem = env.preferring(learner.obs_type)
        contexts = ContextSet([completed({}, level) if train_clean else level])
        curriculum, camera = (
            Curriculum(problem, contexts),
            pictures.Camera(problem, level, seed, stop),
        )

        def record(number: int, k: int, policy: Policy) -> None:
            camera.record(False, policy, int(group.seeds[0]))

        learner.check(curriculum, problem)
        learner.train(group, curriculum, Checkpoints(stages), record)

    who = axis("protocol", [f"{agent}, trained clean" if train_clean else agent])
    return pictures.tabulate(
        camera.arrays(), level_columns([level]), who, axis("training_games", stages)
    )


def _ready_policy(agent: str, problem: Problem) -> Policy:
    """Return the policy of an agent that needs no training."""
    if agent == "random":
        return RandomPolicy()
    if agent == "optimal":
        return OptimalPolicy(problem)
    return agent_policy(TabularAgent.load(agent, problem.env()))
