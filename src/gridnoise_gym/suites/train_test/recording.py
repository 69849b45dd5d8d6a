"""Recording one agent outside an experiment, as it trains or as it is."""

import itertools
from pathlib import Path

import numpy as np

from gridnoise_gym import checks
from gridnoise_gym.agents.cohort import Rounds
from gridnoise_gym.agents.evaluation import Actor
from gridnoise_gym.agents.policies import AgentPolicy, RandomPolicy
from gridnoise_gym.agents.tabular import TabularAgent
from gridnoise_gym.analysis.statistics import axis
from gridnoise_gym.envs.selectors import ContextSet
from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.experiments.conditions import make_env
from gridnoise_gym.levels import Level, completed, level_columns
from gridnoise_gym.mdp.model import MDP
from gridnoise_gym.suites.train_test import pictures
from gridnoise_gym.suites.train_test.learners import LearnerEntry
from gridnoise_gym.suites.train_test.training import Curriculum, Group, Stages
from gridnoise_gym.suites.train_test.worlds import World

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
        camera.record(*_ready_actor(agent, world, seed))
    else:
        stages, learner = pictures.read_stages(stages or list(STAGES), 10**9), LearnerEntry(agent)
        curriculum = Curriculum(ContextSet([completed({}, level) if train_clean else level]))
        learner.check(
            world.preferring(learner.obs_type).training(curriculum.selector, curriculum.observe, 0)
        )
        plan, looks = Rounds(1, stages[-1], 1), Stages(stages, camera.record)
        Group(world, range(1), seed).train(learner, curriculum, [], plan, stop, looks)

    who = axis("protocol", [f"{agent}, trained clean" if train_clean else agent])
    return pictures.tabulate(
        camera.arrays(), level_columns([level]), who, axis("training_games", stages)
    )


def _ready_actor(agent: str, world: World, seed: int) -> tuple[Actor, World]:
    """An agent that needs no training, and the world as it sees it."""
    if agent == "random":
        return RandomPolicy().actor(seed), world
    if agent == "optimal":
        policy, steps = MDP.from_env(make_env(world.entry)).solve().policy, itertools.count()
        return lambda turn: policy[next(steps), turn.obs[turn.playing]], world.by_index()
    saved = TabularAgent.load(agent, make_env(world.entry))
    return AgentPolicy(saved).actor(seed), world
