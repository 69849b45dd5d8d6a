"""`Jumps` whose blocks are computed, kept and multiplied on a GPU."""

from typing import Any

import numpy as np

from gridnoise_gym.kernels.cuda.driver import DeviceArray, Gpu
from gridnoise_gym.kernels.cuda.rows import rows_on_gpu
from gridnoise_gym.kernels.jit import Array
from gridnoise_gym.mdp.jumps import Jumps, Matrix


class CudaJumps(Jumps):
    """Jumps on a GPU. The clean part of a step is sparse and small, so it stays on the CPU."""

    _block_bytes = 2**30  # large, because the GPU sums the weights with one thread for each row

    def __init__(self, gpu: Gpu, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._gpu = gpu

    def mixed_rows(self, states: Array, shares: Array) -> DeviceArray:
        with self._gpu.use():
            return super().mixed_rows(states, shares)

    def on_host(self, array: DeviceArray) -> Array:
        with self._gpu.use():
            return self._gpu.download(array)

    def _on_device(self, array: Array) -> DeviceArray:
        return self._gpu.upload(array)

    def _compute(
        self, sources: Array, actions: Array, normalised: bool = True, playing: Array | bool = True
    ) -> DeviceArray:
        pairs = self._context[0], sources, actions, self.n_targets
        with self._gpu.use():
            return rows_on_gpu(self._gpu, *pairs, normalised=normalised, playing=playing)

    def _product(self, left: Matrix, right: Matrix) -> Array:
        gpu = self._gpu
        with gpu.use():
            left, right = (
                gpu.upload(np.asarray(factor, float)) if isinstance(factor, np.ndarray) else factor
                for factor in (left, right)
            )
            return gpu.download(left @ right)

    def _for_keeping(self, block: DeviceArray) -> DeviceArray:
        return block  # cuBLAS takes row-major and column-major blocks
