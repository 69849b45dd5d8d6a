"""All calls to CuPy: choosing a GPU, managing its memory, and launching kernels on it."""

import contextlib
import functools
import importlib
import math
from collections.abc import Iterator, Mapping
from types import ModuleType
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from gridnoise_gym.core import extras
from gridnoise_gym.core.checks import GridnoiseError, MissingExtraError, TooLargeError
from gridnoise_gym.kernels.cuda.arguments import KERNELS
from gridnoise_gym.kernels.cuda.source import OPTIONS, cuda_source
from gridnoise_gym.kernels.jit import Array

# This is a `cupy.ndarray`. An array of records is stored as bytes, with a row for each record.
DeviceArray: TypeAlias = Any

_BLOCK = 256
_DLPACK_CUDA = (2, 13)  # device memory and managed memory


def load_cupy() -> ModuleType:
    """Import and return CuPy, or raise an error that says how to install it."""
    try:
        extras.require("cuda13", "device='cuda'", "cupy")
    except MissingExtraError as error:
        raise MissingExtraError(f'{error} (with CUDA 12, ".[cuda12]")') from None
    return importlib.import_module("cupy")


def is_on_a_gpu(value: Any) -> bool:
    """Return whether `value` is an array, of any library, in the memory of an NVIDIA GPU."""
    return hasattr(value, "__dlpack_device__") and value.__dlpack_device__()[0] in _DLPACK_CUDA


@functools.cache
def _kernel(cupy: ModuleType, gpu_number: int, n_actions: int, name: str) -> Any:
    return cupy.RawModule(code=cuda_source(n_actions), options=OPTIONS).get_function(name)


class Gpu:
    """A handle on one GPU, by default CuPy's current one. Call its other methods within `use`."""

    def __init__(self, number: int | None = None) -> None:
        self.number = int(self._cupy.cuda.runtime.getDevice() if number is None else number)

    @functools.cached_property
    def _cupy(self) -> ModuleType:
        return load_cupy()

    def __getstate__(self) -> dict[str, Any]:
        return {"number": self.number}

    @property
    def name(self) -> str:
        """The name of the graphics card."""
        return str(self._cupy.cuda.runtime.getDeviceProperties(self.number)["name"].decode())

    @contextlib.contextmanager
    def use(self, own_stream: bool = False) -> Iterator[None]:
        """Make this handle's GPU the current one inside a `with` block.

        With `own_stream`, work goes to the calling thread's own CUDA stream, so that it can overlap
        the work of other threads.
        """
        cuda = self._cupy.cuda
        stream = cuda.Stream.ptds if own_stream else contextlib.nullcontext()
        try:
            with cuda.Device(self.number), stream:
                yield
        except cuda.memory.OutOfMemoryError as error:
            raise TooLargeError(f"The GPU has too little free memory. {error}") from None

    def free_bytes(self, wanted: float = math.inf) -> int:
        """Return how many bytes of GPU memory can still be allocated, within any limit on CuPy's
        pool.

        A block that the pool holds unused serves only the stream that freed it, so it does not
        count. If less than `wanted` is free, the pool first gives back what it can.
        """
        pool = self._cupy.get_default_memory_pool()

        def count() -> int:
            free, limit = self._cupy.cuda.runtime.memGetInfo()[0], pool.get_limit()
            return int(max(min(free, limit - pool.total_bytes()), 0) if limit else free)

        if count() < wanted:
            pool.free_all_blocks()
        return count()

    def check_room(self, size: int, purpose: str) -> None:
        """Raise `TooLargeError` unless `size` bytes of GPU memory are free."""
        if size > (free := self.free_bytes(size)):
            raise TooLargeError(
                f"{purpose} would take {size / 1e6:,.1f} MB of the GPU's memory, and "
                f"{free / 1e6:,.1f} MB are free. Ask for less, or use device='cpu'."
            )

    def empty(self, shape: tuple[int, ...], dtype: npt.DTypeLike) -> DeviceArray:
        """Allocate an uninitialised array on the GPU."""
        return self._cupy.empty(*_as_stored(shape, np.dtype(dtype)))

    def zeros(self, shape: tuple[int, ...], dtype: npt.DTypeLike) -> DeviceArray:
        """Allocate an array of zeros on the GPU."""
        return self._cupy.zeros(*_as_stored(shape, np.dtype(dtype)))

    def upload(self, array: Array, into: DeviceArray = None) -> DeviceArray:
        """Copy an array of at least one axis to the GPU."""
        into = self.empty(array.shape, array.dtype) if into is None else into
        into.set(np.ascontiguousarray(array).view(into.dtype).reshape(into.shape))
        self.wait()  # After this wait, the caller may change or free `array`.
        return into

    def download(self, array: DeviceArray, into: Array | None = None) -> Array:
        """Copy an array from the GPU to the host.

        If `into` is given, it must be contiguous. An array of records needs it.
        """
        into = np.empty(array.shape, array.dtype) if into is None else into
        self.wait()  # Wait here, because a wait inside the copy would hold up other threads too.
        array.get(out=into.view(array.dtype).reshape(array.shape))
        return into

    def adopt(self, name: str, value: Any) -> DeviceArray:
        """Wrap a user's GPU array, of any library, as a CuPy array without copying it."""
        if (number := value.__dlpack_device__()[1]) != self.number:
            raise GridnoiseError(f"{name} must be on GPU {self.number}, not on GPU {number}.")
        if isinstance(value, self._cupy.ndarray):
            return value
        try:
            return self._cupy.from_dlpack(value)
        except (BufferError, RuntimeError, TypeError, ValueError) as error:
            raise GridnoiseError(f"{name} cannot be read through DLPack: {error}") from None

    def wait(self) -> None:
        """Block until all work that was launched in the current CUDA stream is done."""
        self._cupy.cuda.get_current_stream().synchronize()

    def launch(
        self,
        name: str,
        threads: int,
        values: Mapping[str, Any],
        n_actions: int = 1,
        block: int = _BLOCK,
    ) -> None:
        """Launch the named CUDA kernel on at least this many threads.

        `values` are the fields of the struct that the kernel takes.
        """
        # CuPy passes a NumPy array of one element by value.
        argument = KERNELS[name].pack(values, self._address)
        kernel = _kernel(self._cupy, self.number, n_actions, name)
        if threads:
            kernel((math.ceil(threads / block),), (block,), (argument,))

    def _address(self, array: DeviceArray, element: np.dtype[Any]) -> int:
        last_axis, dtype = _as_stored((), element)
        fits = (
            isinstance(array, self._cupy.ndarray)
            and array.flags.c_contiguous
            and array.dtype == dtype
            and (not last_axis or array.shape[-1:] == last_axis)
        )
        if not fits:
            raise TypeError(f"A kernel takes a contiguous device array of {element} here.")
        return int(array.data.ptr)


def on_host(name: str, value: Any) -> Any:
    """Copy `value` into a NumPy array if it is on a GPU, and otherwise return it as it is."""
    if not is_on_a_gpu(value):
        return value
    gpu = Gpu(value.__dlpack_device__()[1])
    with gpu.use():
        return gpu.download(gpu.adopt(name, value))


def _as_stored(shape: tuple[int, ...], dtype: np.dtype[Any]) -> tuple[tuple[int, ...], Any]:
    return ((*shape, dtype.itemsize), np.dtype(np.uint8)) if dtype.names else (shape, dtype)


def bytes_of(shape: tuple[int, ...], dtype: npt.DTypeLike) -> int:
    """Return the size in bytes of an array with this shape and dtype."""
    return math.prod(shape) * int(np.dtype(dtype).itemsize)
