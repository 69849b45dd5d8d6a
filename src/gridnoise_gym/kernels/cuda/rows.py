"""Computing whole rows of the noise on the GPU."""

import numpy as np

from gridnoise_gym.kernels.cuda.driver import DeviceArray, Gpu, bytes_of
from gridnoise_gym.kernels.cuda.source import WARP
from gridnoise_gym.kernels.jit import Array, Record


def rows_on_gpu(
    gpu: Gpu,
    context: Record,
    sources: Array,
    actions: Array,
    n_targets: int,
    *,
    normalised: bool,
    playing: Array | bool = True,
) -> DeviceArray:
    """Compute on the GPU the weight of each target, for each pair of a source and an action.

    With `normalised`, the result holds the probabilities of the jumps instead. A row is all zeros
    where `playing` is false.
    """
    n_rows = len(sources)
    gpu.check_room(bytes_of((n_rows, n_targets + 3), float), f"{n_rows:,} rows")
    job = {
        "context": context,
        "n_rows": n_rows,
        "n_targets": n_targets,
        "sources": gpu.upload(np.asarray(sources, np.int64)),
        "actions": gpu.upload(np.asarray(actions, np.int64)),
        "scales": gpu.upload(np.full(n_rows, playing, float)),
        "out": gpu.empty((n_rows, n_targets), float),
    }
    if normalised:
        gpu.launch("normalise_rows", n_rows, job)
    gpu.launch("fill_rows", n_rows * WARP, job)
    return job["out"]
