"""Print the benchmark table, in Markdown."""

import argparse
import os
import platform

import gymnasium
import numba

from benchmarks import (
    boards,
    envs,
    jax_envs,
    kernels,
    learners,
    memory,
    oracle,
    peers,
    processes,
    review,
    sb3,
    solver,
    study,
)
from benchmarks.measure import print_table

GROUPS = {
    "envs": envs.rows,
    "tasks": envs.task_rows,
    "maze-games": envs.maze_game_rows,
    "sb3": sb3.rows,
    "ppo": sb3.ppo_rows,
    "peers": peers.rows,
    "jax": jax_envs.rows,
    "memory": memory.rows,
    "kernels": kernels.rows,
    "learners": learners.rows,
    "solver": solver.rows,
    "boards": boards.rows,
    "review": review.rows,
    "oracle": oracle.rows,
    "start-up": processes.start_up,
    "study": study.rows,
    "experiments": processes.experiments,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS, help="some groups of rows")
chosen = parser.parse_args().only

print(
    f"{platform.machine()}, {os.cpu_count()} cores, Python {platform.python_version()}, "
    f"numba {numba.__version__}, Gymnasium {gymnasium.__version__}\n"
)
print_table(row for group in chosen for row in GROUPS[group]())
