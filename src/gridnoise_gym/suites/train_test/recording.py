"""Recording one agent outside an experiment, as it trains or as it is."""

import functools
from pathlib import Path

import numpy as np

from gridnoise_gym import checks
from gridnoise_gym.agents.agent_policies import agent_policy
from gridnoise_gym.agents.policies import OptimalPolicy, Policy, RandomPolicy
from gridnoise_gym.agents.tabular import TabularAgent
from gridnoise_gym.analysis.statistics import axis
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.selectors import ContextSet
from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.experiments.conditions import read_learner
from gridnoise_gym.levels import Level, completed, level_columns
from gridnoise_gym.suites.train_test import pictures
from gridnoise_gym.training.budget import Checkpoints
from gridnoise_gym.training.trainer import Curriculum, Group, trainer_for
from gridnoise_gym.training.worlds import World, make_env

STAGES = (10, 100, 1000)


def record_agent(
    agent: str, world: World, level: Level, stages: list[int] | None, train_clean: bool, seed: int
) -> Tables:
    """The tables behind its pictures. `world` names its `noise_seed`."""
    stop = np.zeros(1, bool)
    camera = pictures.Camera(
        level, world.entry["noise_seed"], checks.integer("seed", seed, 0), stop
    )

    if agent in ("random", "optimal") or Path(agent).is_file() or agent.endswith(".npz"):
        if stages or train_clean:
            raise checks.GridnoiseError(
                f"{agent} does not train: leave out --stage and --train-clean."
            )
        stages = [pictures.NO_STAGE]
        camera.record(world, False, seed, _ready_policy(agent, world))
    else:
        stages, learner = pictures.read_stages(stages or list(STAGES), 10**9), read_learner(agent)
        curriculum = Curriculum(ContextSet([completed({}, level) if train_clean else level]))
        learner.check(make_env(world.preferring(learner.obs_type).entry))
        trainer, group = trainer_for(learner, world), Group(range(1), seed, stop)
        record = functools.partial(camera.record, trainer.world, False, int(group.seeds[0]))
        trainer.train(group, curriculum, Checkpoints(stages), lambda _, k, policy: record(policy))

    who = axis("protocol", [f"{agent}, trained clean" if train_clean else agent])
    return pictures.tabulate(
        camera.arrays(), level_columns([level]), who, axis("training_games", stages)
    )


def _ready_policy(agent: str, world: World) -> Policy:
    """Return the policy of an agent that needs no training."""
    if agent == "random":
        return RandomPolicy()
    if agent == "optimal":
        return OptimalPolicy(Problem.of(make_env(world.entry), "The optimal agent"))
    return agent_policy(TabularAgent.load(agent, make_env(world.entry)))
