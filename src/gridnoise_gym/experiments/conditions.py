"""Reading the entries that many kinds of experiment file have: envs, learners and noise levels."""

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
    """Make importable the user's modules in `folder` that an env's entry names."""
    for key in CODE_KEYS:
        own_code.make_importable(entry.get(key), folder)


def read_env(entry: object, folder: Path, levels: Sequence[Level] = ()) -> dict[str, Any]:
    """Check an env's entry in a file, and return its `id`, its `name` and its arguments.

    A layout file is read in, so that the result works on any machine. The entry must not set a
    field of the noise that `levels` set.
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
    if "noise_seed" in registered:  # A preset's seed gives all agents the same MDP.
        arguments.setdefault("noise_seed", registered["noise_seed"])
    if isinstance(source := arguments.get("layout"), str):
        arguments["layout"] = portable_layout(source, folder)
        if arguments["layout"] != source:
            # The env is first made from the layout's file, so that an error names that file.
            make_env({"id": env_id, **arguments}, layout=folder / Path(source).expanduser())
    if isinstance(sources := arguments.get("layouts"), list):
        arguments["layouts"] = [
            portable_layout(each, folder) if isinstance(each, str) else each for each in sources
        ]
    env = {"id": env_id, "name": config.text("name", given_name or name), **arguments}
    make_env(env)
    return env


def read_learner(entry: object, folder: Path = Path()) -> LearnerEntry:
    """Check one entry of a file's `learners`. It is Q-learning unless it names an algorithm."""
    return LearnerEntry(*config.learner_entry(entry, "q_learning"), folder)


def read_noise(entry: object) -> dict[str, Any]:
    """Check a file's table `noise`, and return the fields of the context that it gives."""
    with config.within("noise"):
        given = config.table(entry)
        Noise().replace(**given)
    return given


def read_levels(entries: object, name: str = "levels") -> list[Level]:
    """Expand a file's entries of noise levels into a list of distinct levels.

    In an entry, each field is a number or a list, and lists are crossed. An entry may instead name
    a `split`, with the `part` of it and the arguments of `context_split`.
    """

    def read(entry: object) -> list[Level]:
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


def _read_values(key: str, given: object) -> list[float]:
    values = given if isinstance(given, list) and given else [given]
    return [checked_field(key, value) for value in values]
