"""Tables on the GPU: uploading a task's table, and looking up rows by state."""

from typing import Any

import numpy as np

from gridnoise_gym.kernels.cuda.arguments import TABLE
from gridnoise_gym.kernels.cuda.driver import DeviceArray, Gpu, bytes_of
from gridnoise_gym.kernels.table import Table


def upload_table(gpu: Gpu, table: Table) -> dict[str, Any]:
    """Copy an enumerated task's table to the GPU, and return the fields of its `TABLE` struct."""
    arrays = {
        name: np.asarray(array, TABLE.fields[name].element)
        for name, array in table._asdict().items()
    }
    gpu.check_room(sum(array.nbytes for array in arrays.values()), "The task's tables")
    sizes = {"start_row": len(table.firsts) - 2, "n_columns": table.jump_rewards.shape[1]}
    return {name: gpu.upload(array) for name, array in arrays.items()} | sizes


def gather(
    gpu: Gpu,
    rows: DeviceArray,
    indices: DeviceArray,
    which: DeviceArray,
    out: DeviceArray,
    n_actions: int,
) -> None:
    """Set `out[i]` to `rows[indices[i]]` on the GPU where `which[i]` is true, and else to zeros.

    `n_actions` does not affect the result. It picks a version of the source that is already
    compiled.
    """
    row_bytes = bytes_of(rows.shape[1:], rows.dtype)
    name, unit = ("gather_bytes", 1) if row_bytes % 4 else ("gather_words", 4)
    job = {
        "size": len(indices),
        "row_bytes": row_bytes,
        "rows": rows.view(np.uint8),
        "indices": indices,
        "which": which,
        "out": out.view(np.uint8),
    }
    gpu.launch(name, len(indices) * row_bytes // unit, job, n_actions)
