"""Running kernels on all cores.

The kernels release the GIL, so threads are enough. numba's `parallel=True` is not used, because it
would kill children that are forked later, such as those of `AsyncVectorEnv`.
"""

import contextlib
import functools
import itertools
import os
import sys
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import TypeVar

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array

T = TypeVar("T")
R = TypeVar("R")


class Stopped(BaseException):
    """Work ended early because its `stop` flag was set. Like Ctrl-C, it is not an error."""


def check_stop(stop: Array) -> None:
    """Raise `Stopped` if the flag `stop[0]` is set, so that cancelled work ends early."""
    if stop[0]:
        raise Stopped


def count_workers(workers: int | None) -> int:
    """Return `workers` after checking it or, for None, the number of cores that we may use."""
    if workers is not None:
        return checks.integer("workers", workers, 1, 4096)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def as_they_end(
    function: Callable[[T], R], items: Iterable[T], workers: int, cancel: Callable[[], object]
) -> Generator[tuple[T, R]]:
    """Call `function` on the items in threads, and yield each item and result as its call ends.

    At most `workers` calls run at once. After an error, Ctrl-C or `close`, the generator calls
    `cancel` and then waits for the calls that are still running.
    """
    waiting, running = iter(items), dict[Future[R], T]()

    def fill() -> None:
        for item in itertools.islice(waiting, workers - len(running)):
            running[_start(functools.partial(function, item))] = item

    try:
        fill()
        while running:
            done = wait(running, return_when=FIRST_COMPLETED).done.pop()
            ended = running.pop(done), done.result()
            fill()
            yield ended
    except BaseException:
        cancel()
        wait(running)
        raise


def map_on_threads(
    function: Callable[[T], R], items: Iterable[T], workers: int, stop: Array
) -> list[R]:
    """Call `function` on each item in up to `workers` threads, and return the results in order.

    Ctrl-C or an error sets the flag `stop[0]`, which tells long-running kernels to end.
    """
    given = list(items)
    calls = as_they_end(
        lambda k: function(given[k]), range(len(given)), workers, lambda: stop.fill(True)
    )
    with contextlib.closing(calls):
        results = dict(calls)
    return [results[k] for k in range(len(given))]


def side_by_side(calls: Sequence[Callable[[], object]]) -> None:
    """Run some short calls at the same time, and return when all of them have ended.

    The first call runs on the calling thread, and each other call on a thread of its own.
    """
    others = [_start(call) for call in calls[1:]]
    try:
        calls[0]()
    finally:
        wait(others)
    for other in others:
        other.result()


@functools.cache
def _pool(process: int) -> ThreadPoolExecutor:
    """Return the thread pool of the process with this id. A forked child needs a new pool.

    The pool has no limit, because a call that runs in it may start further calls and wait for them.
    """
    return ThreadPoolExecutor(sys.maxsize, "gridnoise")


def _start(call: Callable[[], R]) -> Future[R]:
    """Begin a call on another thread, and return the future of its result."""
    try:
        return _pool(os.getpid()).submit(call)
    except RuntimeError as error:
        if "shutdown" not in str(error):
            raise
    # A pool refuses all work once the main thread has ended, but a user's thread may still train.
    future = Future[R]()

    def run() -> None:
        try:
            future.set_result(call())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="gridnoise", daemon=True).start()
    return future
