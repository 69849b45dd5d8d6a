"""Training a population on the GPU, in as few batches as its memory allows."""

import threading
from typing import Any, NamedTuple

import numpy as np

from gridnoise_gym.kernels.cuda.arguments import AGENT
from gridnoise_gym.kernels.cuda.driver import DeviceArray, Gpu, bytes_of
from gridnoise_gym.kernels.cuda.source import WARP
from gridnoise_gym.kernels.cuda.table import gather, upload_table
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.kernels.learning import CHOICES, TESTS, WORLD, Tuning
from gridnoise_gym.kernels.team import Tables, TrainingPlan
from gridnoise_gym.kernels.threads import check_stop

# A launch cannot be interrupted, so these two limits keep each one short.
TURNS = 2**14
MAX_BATCH = 2**18
_SHARE = 0.5  # A batch takes this share of the free memory. The rest is left for other threads.
_taking_memory = threading.Lock()  # so that two threads never count on the same free bytes


class Outputs(NamedTuple):
    """The arrays that training fills in, indexed by agent. An array of length 0 is skipped."""

    returns: Array
    q: Array
    tried: Array


def new_agents(counters: Array, seed_masks: Array) -> Array:
    """Build the `AGENT` records of untrained agents from their streams' counters.

    `counters` is indexed by `[agent, stream]`.
    """
    agents = np.zeros(len(counters), AGENT.dtype)
    agents["seed_mask"] = seed_masks
    agents["first_counter"] = agents["stream"]["counter"] = counters[:, WORLD]
    agents["choices"]["counter"] = counters[:, CHOICES]
    agents["tests_key"] = counters[:, TESTS]
    return agents


def train_agents(
    gpu: Gpu,
    tables: Tables,
    learner: Tuning,
    plan: TrainingPlan,
    first_q: Array,
    agents: Array,
    outputs: Outputs,
    stop: Array,
) -> int:
    """Train and test tabular `agents` on the GPU, and return the total number of steps.

    Their action values and test returns go into `outputs`. Each agent has a GPU thread, and learns
    as it would on the CPU. Calls from several host threads run on the GPU side by side.
    """
    with gpu.use(own_stream=True):
        table = upload_table(gpu, tables[0])
        job = {
            "table": table,
            "test_table": table if tables[1] is tables[0] else upload_table(gpu, tables[1]),
            "learner": learner._asdict(),
            "plan": _upload_plan(gpu, plan, outputs.returns.shape[2]),
            "n_states": len(first_q),
            "turns": TURNS,
        }
        first_q_row, n_actions = gpu.upload(first_q[None]), first_q.shape[1]
        done = steps = 0
        while done < len(agents):
            rest = Outputs(*(array[done:] for array in outputs))
            batch = _new_batch(gpu, first_q_row, agents[done:], rest)
            _train_batch(gpu, job | batch, n_actions, stop)
            steps += _collect(gpu, batch, rest)
            done += batch["n_agents"]
            del batch  # This frees its memory for the next batch.
        return steps


def _upload_plan(gpu: Gpu, plan: TrainingPlan, rounds: int) -> dict[str, Any]:
    selection = plan.selection._asdict()
    selection |= {
        name: gpu.upload(selection[name]) for name in ("options", "given", "starts", "widths")
    }
    return plan._asdict() | {
        "selection": selection | {"n_options": len(plan.selection.options)},
        "base": plan.base[0],
        "test_contexts": gpu.upload(plan.test_contexts),
        "n_tests": len(plan.test_contexts),
        "rounds": rounds,
    }


def _new_batch(gpu: Gpu, first_q: DeviceArray, agents: Array, outputs: Outputs) -> dict[str, Any]:
    """Allocate the GPU arrays for as many of `agents` as fit in memory.

    `first_q` holds the initial action values, with a first axis of length 1.
    """
    each = sum(bytes_of(array.shape[1:], array.dtype) for array in (agents, *outputs))
    with _taking_memory:
        gpu.check_room(each, "One agent")
        size = min(max(int(_SHARE * gpu.free_bytes()) // each, 1), MAX_BATCH, len(agents))
        batch = {
            name: gpu.zeros((size, *array.shape[1:]), array.dtype)
            for name, array in outputs._asdict().items()
        }
    only_row, everyone = gpu.zeros((size,), np.int64), gpu.upload(np.ones(size, bool))
    gather(gpu, first_q, only_row, everyone, batch["q"], first_q.shape[2])
    return batch | {"n_agents": size, "agents": gpu.upload(agents[:size])}


def _train_batch(gpu: Gpu, job: dict[str, Any], n_actions: int, stop: Array) -> None:
    unfinished = True
    while unfinished:
        job["unfinished"] = gpu.zeros((1,), np.int32)
        # Blocks of one warp spread even a few thousand agents over all multiprocessors.
        gpu.launch("train_agents", job["n_agents"], job, n_actions, block=WARP)
        unfinished = gpu.download(job["unfinished"])[0]
        check_stop(stop)


def _collect(gpu: Gpu, batch: dict[str, Any], outputs: Outputs) -> int:
    """Copy the results of a batch of trained agents from the GPU into the first rows of `outputs`.

    Return the total number of steps that those agents took.
    """
    size = batch["n_agents"]
    for name, array in outputs._asdict().items():
        if array.size:
            gpu.download(batch[name], array[:size])
    return int(gpu.download(batch["agents"], np.empty(size, AGENT.dtype))["steps"].sum())
