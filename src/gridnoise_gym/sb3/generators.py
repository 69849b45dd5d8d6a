"""Giving each agent its own global random generators, which Stable-Baselines3 draws from."""

import contextlib
import random
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

_IN_USE = threading.RLock()  # Agents on different threads take turns with the generators.


class OwnGenerators:
    """One agent's states of the global generators of Python, NumPy and torch.

    Args:
        device: Where the agent's networks are. A GPU has a generator of its own.
    """

    def __init__(self, device: str = "cpu") -> None:
        self._device = device
        self._states = self._read()

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Let the generators go on where the agent left them, and afterwards put them back."""
        with _IN_USE:
            others = self._read()
            self._write(self._states)
            try:
                yield
            finally:
                self._states = self._read()
                self._write(others)

    @property
    def _torch(self) -> list[Any]:
        return [torch, torch.cuda] if self._device == "cuda" else [torch]

    def _read(self) -> list[Any]:
        of_numpy = np.random.get_state(legacy=False)  # noqa: NPY002
        return [random.getstate(), of_numpy, *(each.get_rng_state() for each in self._torch)]

    def _write(self, states: list[Any]) -> None:
        random.setstate(states[0])
        np.random.set_state(states[1])  # noqa: NPY002
        for each, state in zip(self._torch, states[2:], strict=True):
            each.set_rng_state(state)
