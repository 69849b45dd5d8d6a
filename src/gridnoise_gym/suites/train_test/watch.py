"""The page of `gridnoise watch`: how one agent plays, and how noise affects the random agent."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from gridnoise_gym.core import checks
from gridnoise_gym.core.files import new_folder
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.envs.selectors import ContextSet
from gridnoise_gym.experiments import trained
from gridnoise_gym.experiments.base import Tables
from gridnoise_gym.experiments.conditions import read_env, read_learner
from gridnoise_gym.experiments.env_entries import EnvEntry, make_env
from gridnoise_gym.learners.base import Curriculum, Group
from gridnoise_gym.learners.budget import Checkpoints
from gridnoise_gym.noise import CLEAN, Level, completed, level_columns, level_name
from gridnoise_gym.report import plots, statistics
from gridnoise_gym.report.page import Page
from gridnoise_gym.report.statistics import axis
from gridnoise_gym.scoring.agent_policies import agent_policy
from gridnoise_gym.scoring.episodes import Evaluator
from gridnoise_gym.scoring.policies import OptimalPolicy, Policy, RandomPolicy
from gridnoise_gym.suites.train_test import films, pictures

_STAGES = (10, 100, 1000)
_RANDOM_EPISODES = 1000


def watch(
    env_id: str,
    arguments: dict[str, Any],
    out: Path | None,
    agent: str | None = None,
    stages: list[int] | None = None,
    train_clean: bool = False,
    seed: int = 0,
) -> Path:
    """Write a page of pictures of one agent into a new folder, and return the page's path.

    `agent` is a learner as experiment files name it, `"random"`, `"optimal"`, or a saved agent's
    file. By default it is Q-learning where the states can be enumerated, and otherwise random.
    """
    folder = new_folder(out, "watch")
    arguments = trained.with_its_view(agent or "", arguments)
    entry = read_env({"id": env_id, "name": env_id} | arguments, Path())
    context = Problem.of(make_env(entry), "watch").noise
    level = {key: getattr(context, key) for key in completed({}, entry)}
    env = EnvEntry(entry | {"noise_seed": context.noise_seed})
    agent = agent or ("q_learning" if env.problem.is_enumerable else "random")
    tables = _record_agent(agent, env, level, stages, train_clean, seed)
    with Page(folder, f"{env_id}, {level_name(level)}") as page:
        films.write(page, env.problem, tables)
        figure, _ = plots.against_noise(_random_returns(env, level, seed), "protocol", "return")
        caption = (
            f"The random agent against noise: {_RANDOM_EPISODES:,} episodes, with 95% intervals."
        )
        page.figure("random-by-noise", figure, caption)
        page.configuration({"env": env.table, "agent": agent, "seed": seed})
    return page.path


def _record_agent(
    agent: str, env: EnvEntry, level: Level, stages: list[int] | None, train_clean: bool, seed: int
) -> Tables:
    """Record an agent's play, training it first if it learns, and return the pictures' tables.

    The entry `env` must name its `noise_seed`.
    """
    stop = np.zeros(1, bool)
    seed = checks.integer("seed", seed, 0)

    if agent in ("random", "optimal") or trained.is_file(agent):
        if stages or train_clean:
            raise checks.GridnoiseError(
                f"{agent} does not train: leave out --stage and --train-clean."
            )
        stages = [pictures.NO_STAGE]
        camera = pictures.Camera(env.problem, level, seed, stop)
        camera.record(False, _ready_policy(agent, env.problem))
    else:
        stages = pictures.read_stages(stages or list(_STAGES), 10**9)
        learner, group = read_learner(agent).learner, Group(range(1), seed, stop)
        problem = env.preferring(learner.obs_type)
        contexts = ContextSet([completed({}, level) if train_clean else level])
        curriculum = Curriculum(problem, contexts)
        camera = pictures.Camera(problem, level, seed, stop)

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
    return agent_policy(trained.trained_agent(agent, problem.env()))


def _random_returns(env: EnvEntry, level: Level, seed: int) -> pd.DataFrame:
    """Return a summary of the random agent's returns as `mean` and `std` each rise from 0 to 1.

    While one of them rises, the other stays at its value in `level`.
    """
    keys = ["mean"] if env.table.get("distribution") == "poisson" else CLEAN
    levels = [level | {key: value / 10} for key in keys for value in range(11)]
    levels = [dict(each) for each in dict.fromkeys(tuple(each.items()) for each in levels)]
    evaluator = Evaluator(env.problem, levels, _RANDOM_EPISODES)
    returns = evaluator.play(RandomPolicy().actor(seed), seed)
    return statistics.summarise(
        returns.T, "return", level_columns(levels), axis("protocol", ["random"])
    )
