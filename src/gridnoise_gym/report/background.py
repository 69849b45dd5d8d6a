"""Drawing several of a report's pictures at the same time."""

import multiprocessing
import sys
import warnings
from collections.abc import Callable
from multiprocessing import connection
from multiprocessing.process import BaseProcess
from typing import Any


class Background:
    """Runs calls in forked copies of this process, up to `workers` at once.

    A call returns nothing, and leaves its result in a file. Threads would not help, because
    Matplotlib holds the GIL. A process pool would have to pickle each call, and a figure may hold
    functions that cannot be pickled. Forking is safe only on Linux, so elsewhere each call runs in
    this process.
    """

    def __init__(self, workers: int) -> None:
        self._workers = workers if sys.platform == "linux" else 1
        self._running: dict[Any, tuple[BaseProcess, Callable[[], object]]] = {}

    def start(self, call: Callable[[], object]) -> None:
        """Begin a call in a new process as soon as a worker is free.

        With one worker, run it here.
        """
        if self._workers == 1:
            call()
            return
        self.wait(self._workers - 1)
        process = multiprocessing.get_context("fork").Process(target=_quietly, args=[call])
        with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
            process.start()  # our other threads are idle by now, and hold no lock
        self._running[process.sentinel] = process, call

    def wait(self, left: int = 0) -> None:
        """Wait until at most `left` function calls are still running in background processes.

        A call that failed in its process is made again in this one, so that its error is raised
        here.
        """
        while len(self._running) > left:
            process, call = self._running.pop(connection.wait(self._running)[0])
            process.join()
            if process.exitcode:
                call()


def _quietly(call: Callable[[], object]) -> None:
    """Call a function in this child process, and exit silently with code 1 if it raises."""
    try:
        call()
    except BaseException:
        sys.exit(1)
