"""Print the GPU's benchmark table, in Markdown. Each peer is our own code on one CPU core."""

import argparse
import tempfile
import time
from collections.abc import Iterator

import gymnasium as gym
import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.envs import V3
from benchmarks.measure import NOISE, Row, Work, print_table, process, race
from benchmarks.solver import LARGER, SWEEPS
from gridnoise_gym import MDP, GridnoiseError, Noise, Population
from gridnoise_gym.kernels import weights
from gridnoise_gym.kernels.cuda.driver import Gpu
from gridnoise_gym.kernels.cuda.rows import rows_on_gpu
from gridnoise_gym.kernels.devices import resolve_device
from gridnoise_gym.kernels.rows import jump_rows

PEER = "one CPU core"
TARGETS = 1024
STEPS_TARGET, SECONDS_TARGET = 1e9, 10


def rows(gpu: Gpu, shrink: int) -> Iterator[Row]:
    """Normalised rows, from pairs on the host to rows in each device's memory."""
    context, numbers = weights.pack([Noise(**NOISE)]), np.arange(2**19 // shrink)
    few = np.arange(64)  # the CPU is at its best while the rows stay in its cache
    out, jump = np.empty((len(few), TARGETS)), np.empty(len(few))

    def on_gpu() -> int:
        for _ in range(5):
            rows_on_gpu(gpu, context[0], numbers, numbers, TARGETS, normalised=True)
        gpu.wait()
        return 5 * len(numbers) * TARGETS

    def on_cpu() -> int:
        for _ in range(repeats := max(500 // shrink, 1)):
            jump_rows(context, few, few, out, jump)
        return repeats * out.size

    yield race("Row kernel, entries", on_gpu, PEER, on_cpu, 100)


def _stepping(gpu: Gpu, device: str, size: int, obs_type: str, steps: int) -> Work:
    envs = gym.make_vec(V3, size, device=device, obs_type=obs_type, **NOISE)
    envs.reset(seed=0)
    actions = list(np.random.default_rng(0).integers(4, size=(16, size)))
    if device == "cuda":
        actions = [gpu.upload(each) for each in actions]

    def work() -> int:
        for step in range(steps):
            envs.step(actions[step % len(actions)])
        gpu.wait()
        return steps * size

    return work


def envs(gpu: Gpu, shrink: int) -> Iterator[Row]:
    """Time the steps of a million envs on the GPU against 1,024, the CPU's best number."""
    size, cpu_steps = 10**6 // shrink, max(2000 // shrink, 1)
    for obs_type in "index", "vector", "grid":
        ours = _stepping(gpu, "cuda", size, obs_type, max(100 // shrink, 1))
        peer = _stepping(gpu, "cpu", 1024, obs_type, cpu_steps)
        row = race(f"{size:,} envs, {obs_type}", ours, PEER, peer, None)
        start = time.perf_counter()
        rate = ours() / (time.perf_counter() - start)
        yield row._replace(target=f"{STEPS_TARGET / 1e6:.0f}M/s", met=rate >= STEPS_TARGET)


def population(gpu: Gpu, shrink: int) -> Iterator[Row]:
    """Time the steps of a population's training and tests, on the GPU and on the CPU."""
    env = gym.make(V3, **NOISE)
    ours = Population(env, max(10_000 // shrink, 1), device="cuda")
    peer = Population(env, max(20 // shrink, 1), workers=1)
    what = f"Population of {len(ours.seeds):,}, steps"
    yield race(what, lambda: ours.train().steps, PEER, lambda: peer.train().steps, None)


def solver(gpu: Gpu, shrink: int) -> Iterator[Row]:
    """Sweeps on a board whose rows are much of the work."""
    layout, sweeps = (LARGER, SWEEPS) if shrink == 1 else ("v3", 1)
    env = gym.make(V3, layout=layout, **NOISE)

    def solving(device: str) -> Work:
        mdp = MDP.from_env(env, device=device)
        return lambda: mdp.solve(horizon=sweeps).horizon

    with threadpool_limits(1, "blas"):
        yield race("Value iteration, sweeps", solving("cuda"), PEER, solving("cpu"), None)


def experiment(gpu: Gpu, shrink: int) -> Iterator[Row]:
    """Time the whole command of the main experiment on the GPU, with its kernels compiled."""

    def run(agents: int) -> float:
        with tempfile.TemporaryDirectory() as folder:
            options = "--device", "cuda", "--agents", agents, "--out", folder
            return process("-m", "gridnoise_gym", "run", "indoor-training", *options).seconds

    run(2)
    agents = max(10_000 // shrink, 2)
    seconds = run(agents)
    what = f"gridnoise run indoor-training, {agents:,} agents"
    yield Row(what, f"{seconds:.1f} s", target=f"{SECONDS_TARGET} s", met=seconds <= SECONDS_TARGET)


GROUPS = {group.__name__: group for group in (rows, envs, population, solver, experiment)}


def main() -> None:
    """Run the groups that the command line asks for."""
    parser = argparse.ArgumentParser(prog="python -m benchmarks.gpu", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS, help="some groups")
    parser.add_argument("--tiny", action="store_true", help="only show that the benchmark runs")
    chosen = parser.parse_args()
    try:
        resolve_device("cuda")
    except GridnoiseError as error:
        parser.exit(1, f"{error}\n")
    gpu = Gpu()
    print(f"{gpu.name}\n")
    with gpu.use():
        shrink = 10_000 if chosen.tiny else 1
        found = (row for name in chosen.only for row in GROUPS[name](gpu, shrink))
        print_table(row._replace(met=None) if chosen.tiny else row for row in found)


if __name__ == "__main__":
    main()
