"""Who plays what, in which order, and from which seeds."""

import itertools
import math
from typing import NamedTuple

import gymnasium as gym
import numpy as np

from gridnoise_gym.experiments.env_entries import env_arguments
from gridnoise_gym.learners.seeding import agent_seeds
from gridnoise_gym.noise import CLEAN
from gridnoise_gym.study.screens import Json

PRACTICE, MAIN = "practice", "main"


class Block(NamedTuple):
    """A run of games in one env and context. `gym.make(env_id, **arguments)` makes their env."""

    block: int
    stage: str
    env: str
    env_id: str
    arguments: Json
    games: int
    seed: int


def child_seed(seed: int, number: int) -> int:
    """Derive the independent seed with this number from a parent seed."""
    return int(agent_seeds(seed, range(number, number + 1))[0])


def count_rows(size: int) -> int:
    """Return the number of rows in a balanced Latin square (a Williams design) of `size` items.

    An odd number of items needs the mirror image of each row too.
    """
    return size if size % 2 == 0 or size == 1 else 2 * size


def williams_row(size: int, take: int, row: int, seed: int) -> list[int]:
    """Return the first `take` items of one row of a balanced Latin square of `size` items.

    Over all rows each item stands at each place, and after each other item, equally often. Each row
    is shifted by about `take` from the last, so that a few rows already cover the items evenly.
    The seed shuffles which item is which.
    """
    mirrored, row = divmod(row % count_rows(size), size)
    stride = next(k for k in itertools.count(take) if math.gcd(k, size) == 1)
    zigzag = [(k + 1) // 2 if k % 2 else -(k // 2) for k in range(size)]
    items = np.argsort(agent_seeds(seed, range(size)), kind="stable")
    places = (zigzag[::-1] if mirrored else zigzag)[:take]
    return [int(items[(place + row * stride) % size]) for place in places]


def plan(study: Json, arrival: int, place: int | None = None) -> list[Block]:
    """Plan the blocks of games for a study's participant who arrives after `arrival` others.

    Someone who takes over an earlier participant's `place` in the counterbalancing gets the same
    envs, noise levels and order, with their own seeds.
    """
    env_seed, level_seed, root = (child_seed(study["seed"], k) for k in range(3))
    envs, levels, seed = study["envs"], study["levels"], child_seed(root, arrival)
    # Each row of levels meets every row of envs, so that the two are not confounded.
    level_row, env_row = divmod(arrival if place is None else place, count_rows(len(envs)))
    entries = [envs[k] for k in williams_row(len(envs), study["envs_each"], env_row, env_seed)]
    order = williams_row(len(levels), study["levels_each"], level_row, level_seed)

    no_level: Json = {}
    parts = [(PRACTICE, each, each["practice"], no_level) for each in entries if each["practice"]]
    # The envs take turns, so that a time budget cuts each of them alike.
    parts += [(MAIN, entry, entry, levels[k]) for k in order for entry in entries]
    blocks = []
    for number, (stage, entry, part, level) in enumerate(parts, 1):
        env = part["env"]
        arguments = {"noise_seed": seed} | own_level(env) | env_arguments(env) | level
        name, own_seed = entry["env"]["name"], child_seed(seed, number)
        blocks.append(Block(number, stage, name, env["id"], arguments, part["games"], own_seed))
    return blocks


def own_level(env: Json) -> Json:
    """Return the `mean` and the `std` of the noise that an env's entry or its preset id sets."""
    given = gym.spec(env["id"].rpartition(":")[2]).kwargs | env
    return {key: float(given.get(key, 0)) for key in CLEAN}
