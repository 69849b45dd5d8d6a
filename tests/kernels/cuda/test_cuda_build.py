"""The CUDA source compiles for real GPUs, launches are packed as it expects, devices are chosen."""

import ctypes
import functools
import re
import sys
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
from helpers import ROOT, python
from helpers.cuda import V3

import gridnoise_gym as gn
from gridnoise_gym.kernels import devices
from gridnoise_gym.kernels.cuda import driver
from gridnoise_gym.kernels.cuda.arguments import CONTEXT, KERNELS, STRUCTS, Pointer, Struct
from gridnoise_gym.kernels.cuda.source import OPTIONS, cuda_source

ADDED_BY_CUPY = ("-ftz=true", "--device-as-default-execution-space")
USERS = {
    "envs": lambda device: gym.make_vec(V3, 2, device=device),
    "population": lambda device: gn.Population(gym.make(V3), 2, device=device),
    "mdp": lambda device: gn.MDP.from_env(gym.make(V3), device=device),
}


@pytest.fixture(scope="module")
def nvrtc():
    """A function from a source and options to NVRTC's log, PTX and machine code."""
    finder = pytest.importorskip("cuda.pathfinder", reason="NVRTC cannot be looked for")
    try:
        library = ctypes.CDLL(finder.load_nvidia_dynamic_lib("nvrtc").abs_path)
    except finder.DynamicLibNotFoundError:
        pytest.skip("NVRTC is not installed")

    def read(program, what):
        size = ctypes.c_size_t()
        library[f"nvrtcGet{what}Size"](program, ctypes.byref(size))
        text = ctypes.create_string_buffer(size.value)
        library[f"nvrtcGet{what}"](program, text)
        return text.raw.rstrip(b"\0").decode("latin-1")

    @functools.cache
    def compile_(source, *options):
        program, words = ctypes.c_void_p(), [word.encode() for word in options + ADDED_BY_CUPY]
        library.nvrtcCreateProgram(ctypes.byref(program), source.encode(), b"all.cu", 0, None, None)
        failed = library.nvrtcCompileProgram(
            program, len(words), (ctypes.c_char_p * len(words))(*words)
        )
        log, ptx, cubin = (read(program, what) for what in ("ProgramLog", "PTX", "CUBIN"))
        library.nvrtcDestroyProgram(ctypes.byref(program))
        assert not failed, log
        return log, ptx, cubin

    return compile_


@pytest.mark.parametrize(("chip", "n_actions"), [(90, 4), (75, 1), (80, 300)])
def test_nvrtc_compiles_every_kernel_for_its_struct(nvrtc, chip, n_actions):
    log, ptx, cubin = nvrtc(cuda_source(n_actions), *OPTIONS, f"-arch=sm_{chip}")
    assert log == ""
    assert cubin.startswith("\x7fELF")
    entries = re.findall(r"\.entry (\w+)\(\s*\.param \.align 8 \.b8 \w+\[(\d+)\]\s*\)", ptx)
    assert dict(entries) == {name: str(struct.dtype.itemsize) for name, struct in KERNELS.items()}


def test_the_gpu_rounds_every_operation_by_itself(nvrtc):
    """An operation without `.rn` may still be fused when PTX becomes machine code."""
    loose = re.compile(r"\b(?:fma|mad)\.\S*f64|\b(?:add|sub|mul)\.f64|\.approx\.")
    assert loose.findall(nvrtc(cuda_source(4), *OPTIONS, "-arch=sm_90")[1]) == []
    assert loose.findall(nvrtc(cuda_source(4), "--std=c++17", "-arch=compute_90")[1])


def test_nvrtc_puts_each_field_where_numpy_does(nvrtc):
    claims = [
        f"static_assert(__INTADDR__(&(({struct.name}*)0)->{name}) == {offset});"
        for struct in STRUCTS
        for name, (_, offset) in struct.dtype.fields.items()
    ]
    options = *OPTIONS, "-arch=compute_90"
    assert nvrtc("\n".join([cuda_source(1), *claims]), *options)[0] == ""
    with pytest.raises(AssertionError, match="static assertion failed"):
        nvrtc(cuda_source(1) + claims[-1].replace("==", "!="), *options)


def test_only_fitting_device_arrays_reach_a_kernel(cupy):
    gpu = driver.Gpu()
    struct = Struct("Example", numbers=Pointer(np.int64), contexts=Pointer(CONTEXT))
    good = {"numbers": gpu.zeros((4,), np.int64), "contexts": gpu.zeros((1,), CONTEXT.dtype)}
    assert struct.pack(good, gpu._address).item() == tuple(a.data.ptr for a in good.values())
    for bad in (
        {"numbers": np.zeros(4, np.int64)},
        {"numbers": gpu.zeros((4,), np.int32)},
        {"numbers": good["numbers"][::2]},
        {"contexts": gpu.zeros((7,), np.uint8)},
    ):
        with pytest.raises(TypeError, match="contiguous device array"):
            struct.pack(good | bad, gpu._address)


def test_the_stand_in_invents_nothing(request):
    real = pytest.importorskip("cupy", reason="CuPy is not installed")
    ours = request.getfixturevalue("host_gpu")

    def missing(theirs, namespace):
        for name, value in vars(namespace).items():
            if not hasattr(theirs, name):
                yield name
            elif isinstance(value, SimpleNamespace):
                yield from missing(getattr(theirs, name), value)

    assert list(missing(real.cuda, ours.cuda)) == []
    assert list(missing(real.cuda.MemoryPool, ours.get_default_memory_pool())) == []
    array = ours.empty((1,), int)
    assert [name for name in vars(array) if not hasattr(real.ndarray, name)] == ["_array"]
    assert list(missing(real.cuda.MemoryPointer, array.data)) == []
    assert set(missing(real.ndarray, ours.ndarray)) <= {"__dict__", "__weakref__"}


@pytest.mark.parametrize("user", USERS)
def test_without_cupy(user, monkeypatch, caplog):
    monkeypatch.setitem(sys.modules, "cupy", None)
    with pytest.raises(gn.MissingExtraError, match=r'pip install "\.\[cuda13\]".*cuda12'):
        USERS[user]("cuda")
    with pytest.raises(gn.GridnoiseError, match="Choose from: cpu, cuda, auto"):
        USERS[user]("gpu")
    assert USERS[user]("cpu").device == "cpu"
    assert caplog.messages == []
    assert USERS[user]("auto").device == "cpu"
    (message,) = caplog.messages
    assert message.startswith("device='auto' chose cpu. device='cuda' needs cupy")


@pytest.mark.parametrize("user", USERS)
def test_auto_takes_a_gpu(cupy, user, caplog):
    assert USERS[user]("auto").device == "cuda"
    assert caplog.messages == [f"device='auto' chose cuda: {driver.Gpu().name}."]


def test_without_a_gpu(monkeypatch):
    """With CuPy itself if it is installed. `auto` speaks in a program that sets up no logging."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    code = (
        "from gridnoise_gym.kernels.devices import resolve_device as r; print(r('auto')); r('cuda')"
    )
    done = python("-c", code, check=False)
    assert done.stdout == "cpu\n"
    assert done.stderr.startswith("device='auto' chose cpu. device='cuda' needs")
    assert re.search(r"Error: device='cuda' needs (cupy|an NVIDIA GPU)", done.stderr)


def test_a_gpu_that_fails_or_miscalculates_is_refused(host_gpu, monkeypatch):
    def no_headers(**arguments):
        raise RuntimeError("Failed to find CUDA headers.\nMore.")

    monkeypatch.setattr(devices, "_agrees_with_numba", devices._agrees_with_numba.__wrapped__)
    monkeypatch.setattr(driver, "_kernel", driver._kernel.__wrapped__)
    wrong = cuda_source(1).replace("return (a + b) + (c + d);", "return a + b + c + d;")
    monkeypatch.setattr(driver, "cuda_source", lambda n_actions: wrong)
    with pytest.raises(gn.GridnoiseError, match="computes other weights than the CPU"):
        devices.resolve_device("cuda")
    monkeypatch.setattr(host_gpu, "RawModule", no_headers)
    said = []
    assert devices.resolve_device("auto", said.append) == "cpu"
    assert said[0].endswith("GPU that CuPy can use, but: Failed to find CUDA headers.")


def test_the_code_of_the_manual_runs(cupy, tmp_path):
    blocks = re.findall(r"^```py\n(.*?)^```", (ROOT / "docs/gpu.md").read_text(), re.M | re.S)
    assert re.search(r"\d", python("-c", "\n".join(blocks), cwd=tmp_path).stdout)


def test_the_benchmark_runs(host_gpu):
    groups = "rows", "envs", "population", "solver"
    table = python("-m", "benchmarks.gpu", "--tiny", "--only", *groups, cwd=ROOT).stdout
    assert table.startswith("host build")
    assert len(re.findall(r"one CPU core: .*/s \| \S+x \|", table)) == 6
