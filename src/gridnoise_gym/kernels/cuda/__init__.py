"""The kernels for NVIDIA GPUs. They work on enumerated tasks, and match numba's bit for bit.

Each `.cu` file follows the Python module of the same name in `kernels`. `source` joins them with
their constants and the structs of `arguments`. Only `driver` knows CuPy.
"""
