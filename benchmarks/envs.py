"""Steps per second of the Env and the VectorEnv, with random actions and resets included."""

import time
import tracemalloc
from collections.abc import Iterator
from typing import Any

import gymnasium as gym
import numpy as np

from benchmarks.measure import NOISE, Row, Work, process, race
from gridnoise_gym import maze
from gridnoise_gym.registry import ENVS

V3 = "PacmanNoisy-v3"


def big_board() -> str:
    """Return a Pacman layout the size of the arcade game's, with four ghosts and 350 food."""
    corridor, pillars = "%" + "." * 25 + "%", "%" + ".%%" * 8 + ".%"
    rows = ["%" * 27, *[corridor, pillars] * 10, "%o" + " " * 11 + "P" + " " * 11 + "o%", "%" * 27]
    rows[11] = "%" + "." * 10 + "GG GG" + "." * 10 + "%"
    return "\n".join(rows)


def one_env(env_id: str, steps: int, **arguments: Any) -> Work:
    """Work that steps one env."""
    env = gym.make(env_id, **arguments)
    env.reset(seed=0)
    env.action_space.seed(0)
    actions = [env.action_space.sample() for _ in range(steps)]

    def work() -> int:
        for action in actions:
            _, _, terminated, truncated, _ = env.step(action)
            if terminated or truncated:
                env.reset()
        return steps

    return work


def many_envs(env_id: str, count: int = 1024, steps: int = 1000, **arguments: Any) -> Work:
    """Work that steps a vector env."""
    one_core = {"workers": 1} if "Noisy" in env_id else {}
    envs = gym.make_vec(env_id, count, **one_core | arguments)
    envs.reset(seed=0)
    envs.action_space.seed(0)
    batches = np.array([envs.action_space.sample() for _ in range(steps)])

    def work() -> int:
        for actions in batches:
            envs.step(actions)
        return len(batches) * count

    return work


def _copying(size: int) -> Work:
    frames, _ = gym.make_vec(V3, size, obs_type="rgb").reset(seed=0)
    return lambda: sum(len(frames.copy()) for _ in range(100))


def frozen_lake() -> tuple[str, Work]:
    """Return the name and the workload of FrozenLake, to compare a single env with."""
    return "FrozenLake-v1", one_env("FrozenLake-v1", 15_000)


def cart_pole() -> tuple[str, Work]:
    """Return the name and the workload of vector CartPole, to compare a vector env with."""
    return "CartPole-v1 vector", many_envs("CartPole-v1")


def _peak_megabytes(layout: str) -> float:
    code = "import sys, gridnoise_gym, benchmarks.envs as b\n"
    code += "b.one_env(b.V3, 50_000, layout=sys.argv[1], **b.NOISE)()"
    return process("-c", code, layout).megabytes


def _making_memory() -> Row:
    tracemalloc.start()
    envs = gym.make_vec("PongNoisy-v0", 1024, obs_type="rgb")
    peak, batch = tracemalloc.get_traced_memory()[1], envs.observation_space.low.nbytes
    tracemalloc.stop()
    cells = f"{peak / 2**20:.0f} MB", f"one batch: {batch / 2**20:.0f} MB", f"{peak / batch:.1f}x"
    return Row("Memory to make 1,024 Pong envs, rgb", *cells)


def task_rows() -> Iterator[Row]:
    """Time the envs of each task but Pacman and the maze games against Gymnasium's."""
    for env_id, _, arguments in ENVS:
        if arguments["task"] != "pacman" and "Mazes" not in env_id:
            yield race(f"{env_id}, one env", one_env(env_id, 40_000, **NOISE), *frozen_lake(), 3)
            yield race(f"{env_id}, 1,024 envs", many_envs(env_id, **NOISE), *cart_pole(), 1)


def maze_game_rows() -> Iterator[Row]:
    """Time DoorKey and Eaters against Pacman's mazes of the same size, and yield the results."""
    for obs_type in ("vector", "grid", "egocentric"):
        for drawn, boards in (("1,000 boards", range(1000)), ("a new board at each reset", None)):
            shared = {"size": (9, 9), "slip": 0.2, "obs_type": obs_type, "boards": boards}
            peer = many_envs("PacmanNoisy-Mazes-v0", steps=300, food=3, **shared)
            for game in ("DoorKey", "Eaters"):
                ours = many_envs(f"{game}Noisy-Mazes-v0", steps=300, **shared)
                what = f"{game}, 1,024 envs, {obs_type}, {drawn}"
                yield race(what, ours, "Pacman's mazes", peer, 1, time.process_time)


def rows() -> Iterator[Row]:
    """Pacman's rows."""
    on_v3 = one_env(V3, 60_000, **NOISE)
    yield race("One env, vector", on_v3, *frozen_lake(), None)
    for obs_type, target in (("grid", 1.5), ("index", 3), ("vector", None)):
        ours = many_envs(V3, obs_type=obs_type, **NOISE)
        yield race(f"1,024 envs, {obs_type}", ours, *cart_pole(), target)
    ours = many_envs(V3, obs_type="index", copy=False, **NOISE)
    yield race("1,024 envs, index, copy=False", ours, *cart_pole(), None)
    ours = many_envs(V3, obs_type="index", copy=False, noise_seed=np.arange(1024), **NOISE)
    yield race("  with a noise seed for each env", ours, *cart_pole(), None)
    ours = many_envs(V3, autoreset_mode="SameStep", **NOISE)
    yield race("1,024 envs, vector, same-step autoreset", ours, *cart_pole(), 1.5)
    ours = many_envs(V3, 256, 100, obs_type="rgb", **NOISE)
    yield race("256 envs, rgb", ours, "a copy of the frames", _copying(256), 0.25)
    ours, peer = (many_envs(V3, 32_768, 50, obs_type="grid", workers=n, **NOISE) for n in (2, 1))
    yield race("32,768 envs, grid, workers=2", ours, "workers=1", peer, 1.5)
    ours = many_envs("PacmanNoisy-Mazes-v0", obs_type="grid", **NOISE)
    peer = many_envs(V3, layout=maze(0), obs_type="grid", **NOISE)
    yield race("1,024 envs, generated boards, grid", ours, "one fixed board", peer, None)
    ours = many_envs("PacmanNoisy-Mazes-v0", boards=range(1000), obs_type="grid", **NOISE)
    yield race("  drawn from 1,000 boards", ours, "one fixed board", peer, 0.5)
    yield _making_memory()

    what = f"One env, N = {gym.make(V3, layout=big_board()).unwrapped.n_targets:.1e}"
    yield race(what, one_env(V3, 60_000, layout=big_board(), **NOISE), "v3", on_v3, 0.5)
    every = NOISE | {"slip": 0.2, "density": 0.5, "branching": 4}
    ours, peer = (one_env(V3, 60_000, layout=board, **every) for board in (big_board(), "v3"))
    yield race("  with slip, density and branching", ours, "v3", peer, 0.5)
    big, small = _peak_megabytes(big_board()), _peak_megabytes("v3")
    ratio = big / small
    yield Row(
        "  its memory",
        f"{big:.0f} MB",
        f"v3: {small:.0f} MB",
        f"{ratio:.2f}x",
        "1.05x at most",
        ratio <= 1.05,
    )
