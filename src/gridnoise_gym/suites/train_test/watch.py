"""`gridnoise watch`: the page that shows one agent, and the random agent against noise."""

from pathlib import Path
from typing import Any

import pandas as pd

from gridnoise_gym.agents.policies import RandomPolicy
from gridnoise_gym.analysis import statistics
from gridnoise_gym.analysis.statistics import axis
from gridnoise_gym.experiments.conditions import read_env
from gridnoise_gym.files import new_folder
from gridnoise_gym.levels import CLEAN, Level, completed, level_columns, level_name
from gridnoise_gym.mdp.unwrap import unwrap
from gridnoise_gym.report import plots
from gridnoise_gym.report.page import Page
from gridnoise_gym.suites.train_test import films
from gridnoise_gym.suites.train_test.recording import record_agent
from gridnoise_gym.training.worlds import World, make_env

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
    context = unwrap(make_env(entry), "watch")[1]
    level = {key: getattr(context, key) for key in completed({}, entry)}
    world = World(entry | {"noise_seed": context.noise_seed})
    agent = agent or ("q_learning" if world.is_enumerable else "random")
    tables = record_agent(agent, world, level, stages, train_clean, seed)
    with Page(folder, f"{env_id}, {level_name(level)}") as page:
        films.write(page, world, tables)
        figure, _ = plots.against_noise(_random_returns(world, level, seed), "protocol", "return")
        caption = (
            f"The random agent against noise: {_RANDOM_EPISODES:,} episodes, with 95% intervals."
        )
        page.figure("random-by-noise", figure, caption)
        page.configuration({"env": world.entry, "agent": agent, "seed": seed})
    return page.path


def _random_returns(world: World, level: Level, seed: int) -> pd.DataFrame:
    """The random agent as `mean` and `std` each rise from 0, with the other at its own level."""
    keys = ["mean"] if world.entry.get("distribution") == "poisson" else CLEAN
    levels = [level | {key: value / 10} for key in keys for value in range(11)]
    levels = [dict(each) for each in dict.fromkeys(tuple(each.items()) for each in levels)]
    evaluator = world.evaluator(levels, _RANDOM_EPISODES, False, world.entry["noise_seed"])
    returns = evaluator.play(RandomPolicy().actor(seed), seed)
    return statistics.summarise(
        returns.T, "return", level_columns(levels), axis("protocol", ["random"])
    )
