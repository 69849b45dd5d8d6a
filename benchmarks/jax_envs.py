"""Our JAX envs against gymnax's Breakout, on one core. It needs the extra `jax`."""

import importlib.metadata
import importlib.util
import os
import time
from collections.abc import Iterator
from typing import Any

from benchmarks.envs import V3
from benchmarks.measure import NOISE, Row, Work, race
from gridnoise_gym.jax import make

SIZE, WHAT = 1024, "1,024 JAX envs in lax.scan"
POOL = {"boards": range(2000), "size": (9, 9), "slip": 0.2, "obs_type": "egocentric"}
GAMES = {"Pacman": {"food": 3}, "DoorKey": {}, "Eaters": {}}


def _scanning(env: Any, params: Any, steps: int) -> Work:
    """Random actions in one `lax.scan`, with resets. Sums keep XLA from dropping any result."""
    import jax

    reset, step = jax.vmap(env.reset, (0, None)), jax.vmap(env.step, (0, 0, 0, None))

    @jax.jit
    def run(key: Any, params: Any) -> Any:
        def advance(state: Any, key: Any) -> tuple[Any, Any]:
            for_actions, for_envs = jax.random.split(key)
            actions = jax.random.randint(for_actions, (SIZE,), 0, env.num_actions)
            obs, state, reward, *_ = step(jax.random.split(for_envs, SIZE), state, actions, params)
            return state, obs.sum() + reward.sum()

        _, first = reset(jax.random.split(key, SIZE), params)
        return jax.lax.scan(advance, first, jax.random.split(key, steps))[1]

    def work() -> int:
        run(jax.random.key(0), params).block_until_ready()
        return SIZE * steps

    return work


def rows(steps: int = 500) -> Iterator[Row]:
    """Measure the processor time of our JAX envs against gymnax's, and yield the results."""
    if not importlib.util.find_spec("gymnax"):
        yield Row(WHAT, "skipped", "gymnax is not installed")
        return
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, [min(cores)])  # XLA starts a thread for each core that it may use
    import gymnax

    ours = _scanning(*make(V3, **NOISE), steps)
    peer = _scanning(*gymnax.make("Breakout-MinAtar"), steps)
    name = f"gymnax {importlib.metadata.version('gymnax')}, Breakout"
    found = [race(WHAT, ours, name, peer, 2, time.process_time)]
    for game, arguments in GAMES.items():
        ours = _scanning(*make(f"{game}Noisy-Mazes-v0", **POOL, **arguments), steps)
        what = f"1,024 JAX envs on 2,000 boards of {game}, egocentric"
        found.append(race(what, ours, name, peer, 1.5, time.process_time))
    os.sched_setaffinity(0, cores)
    yield from found
