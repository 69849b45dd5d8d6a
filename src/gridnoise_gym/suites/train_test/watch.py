"""`gridnoise watch`: the page that shows one agent, and the random agent against noise."""

from pathlib import Path
from typing import Any

import pandas as pd

from gridnoise_gym.core.files import new_folder
from gridnoise_gym.envs.problem import Problem
from gridnoise_gym.experiments.conditions import read_env
from gridnoise_gym.experiments.env_entries import EnvEntry, make_env
from gridnoise_gym.noise import CLEAN, Level, completed, level_columns, level_name
from gridnoise_gym.report import plots, statistics
from gridnoise_gym.report.page import Page
from gridnoise_gym.report.statistics import axis
from gridnoise_gym.scoring.episodes import Evaluator
from gridnoise_gym.scoring.policies import RandomPolicy
from gridnoise_gym.suites.train_test import films
from gridnoise_gym.suites.train_test.recording import record_agent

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
    """Write a page of pictures into a new folder. Returns its path.

    `agent` is a learner as experiment files name it, `"random"`, `"optimal"`, or a saved agent's
    file. By default it is Q-learning where the states can be enumerated, and otherwise random.
    """
    folder = new_folder(out, "watch")
    entry = read_env({"id": env_id, "name": env_id} | arguments, Path())
    context = Problem.of(make_env(entry), "watch").noise
    level = {key: getattr(context, key) for key in completed({}, entry)}
    env = EnvEntry(entry | {"noise_seed": context.noise_seed})
    agent = agent or ("q_learning" if env.problem.is_enumerable else "random")
    tables = record_agent(agent, env, level, stages, train_clean, seed)
    with Page(folder, f"{env_id}, {level_name(level)}") as page:
        films.write(page, env.problem, tables)
        figure, _ = plots.against_noise(_random_returns(env, level, seed), "protocol", "return")
        caption = (
            f"The random agent against noise: {_RANDOM_EPISODES:,} episodes, with 95% intervals."
        )
        page.figure("random-by-noise", figure, caption)
        page.configuration({"env": env.table, "agent": agent, "seed": seed})
    return page.path


def _random_returns(env: EnvEntry, level: Level, seed: int) -> pd.DataFrame:
    """The random agent as `mean` and `std` each rise from 0, with the other at its own level."""
    keys = ["mean"] if env.table.get("distribution") == "poisson" else CLEAN
    levels = [level | {key: value / 10} for key in keys for value in range(11)]
    levels = [dict(each) for each in dict.fromkeys(tuple(each.items()) for each in levels)]
    evaluator = Evaluator(env.problem, levels, _RANDOM_EPISODES)
    returns = evaluator.play(RandomPolicy().actor(seed), seed)
    return statistics.summarise(
        returns.T, "return", level_columns(levels), axis("protocol", ["random"])
    )
