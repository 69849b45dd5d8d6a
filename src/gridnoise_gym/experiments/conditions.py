"""The entries that experiment files share: envs and noise levels."""

import itertools
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import gymnasium as gym

from gridnoise_gym import registry
from gridnoise_gym.core import checks, own_code
from gridnoise_gym.envs.splits import Split, context_split
from gridnoise_gym.experiments import config
from gridnoise_gym.experiments.env_entries import make_env
from gridnoise_gym.layouts import portable_layout
from gridnoise_gym.learners.entries import LearnerEntry
from gridnoise_gym.noise import CLEAN, LEVEL_FIELDS, Level, Noise, checked_field, completed

CODE_KEYS = ("id", "task")  # the keys of an env that can name a user's module


def find_own_code(entry: dict[str, Any], folder: Path) -> None:
    """Let imports find the modules in `folder` that an env's entry names."""
    for key in CODE_KEYS:
        own_code.make_importable(entry.get(key), folder)


def read_env(entry: Any, folder: Path, levels: Sequence[Level] = ()) -> dict[str, Any]:
    """An env's `id`, its `name` in the results, and its arguments, with a layout file read in.

    It must leave the fields of `levels` to them.
    """
    arguments = config.table_or_name(entry, "id")
    find_own_code(arguments, folder)
    if "id" not in arguments:
        raise checks.GridnoiseError('an env needs an id, as in id = "PacmanNoisy-v3".')
    env_id = registry.checked_id(arguments.pop("id", None))
    given_name = arguments.pop("name", None)
    registered = gym.spec(env_id.rpartition(":")[2]).kwargs
    varied = list(levels[0]) if levels else []
    if any(key in arguments or key in registered for key in varied):
        raise checks.GridnoiseError(
            f"levels set {' and '.join(varied)}. Give an id that is not a preset, without those."
        )
    details = ", ".join(
        f"{key}={' '.join(str(value).split())[:40]}" for key, value in arguments.items()
    )
    name = f"{env_id} ({details})" if details else env_id
    if "noise_seed" in registered:  # as if the entry named it: one MDP for all agents
        arguments.setdefault("noise_seed", registered["noise_seed"])
    if isinstance(source := arguments.get("layout"), str):
        arguments["layout"] = portable_layout(source, folder)
        if arguments["layout"] != source:
            make_env(
                {"id": env_id, **arguments}, layout=folder / Path(source).expanduser()
            )  # errors name the file
    if isinstance(sources := arguments.get("layouts"), list):
        arguments["layouts"] = [
            portable_layout(each, folder) if isinstance(each, str) else each for each in sources
        ]
    env = {"id": env_id, "name": config.text("name", given_name or name), **arguments}
    make_env(env)
    return env


def read_learner(entry: Any, folder: Path = Path()) -> LearnerEntry:
    """An entry of `learners`. It is Q-learning unless it names an algorithm."""
    return LearnerEntry(*config.learner_entry(entry, "q_learning"), folder)


def read_noise(entry: Any) -> dict[str, Any]:
    """One context, as the fields that the file gives."""
    with config.within("noise"):
        given = config.table(entry)
        Noise().replace(**given)
    return given


def read_levels(entries: Any, name: str = "levels") -> list[Level]:
    """Noise levels. In each entry, a field is a number or a list; lists are crossed.

    An entry may instead name a `split`, with the `part` of it and the arguments of `context_split`.
    """

    def read(entry: Any) -> list[Level]:
        if "split" in config.table(entry):
            given = config.table(entry, ("split", "part", "points", *CLEAN))
            part = checks.choice("part", given.pop("part", None), Split._fields)
            return list(getattr(context_split(given.pop("split"), **given), part))
        given = completed(config.table(entry, (*LEVEL_FIELDS, "split")))
        crossed = config.crossed([_read_values(key, values) for key, values in given.items()])
        return [dict(zip(given, values, strict=True)) for values in crossed]

    found = list(itertools.chain(*config.each(name, entries, read)))
    varied = set(itertools.chain(*found))
    distinct = dict.fromkeys(tuple(completed(level, varied).items()) for level in found)
    with config.within(name):
        config.check_count(len(distinct))
    return list(map(dict, distinct))


def _read_values(key: str, given: Any) -> list[float]:
    values = given if isinstance(given, list) and given else [given]
    return [checked_field(key, value) for value in values]
