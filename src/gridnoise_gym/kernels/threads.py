"""Running kernels on all cores.

These are plain threads over kernels that release the GIL. numba's `parallel=True` would kill
children forked later, such as those of `AsyncVectorEnv`. A `ThreadPoolExecutor` would refuse all
work once the main thread has ended, although a user's own thread may go on training.
"""

import contextlib
import functools
import itertools
import os
import threading
from collections.abc import Callable, Generator, Iterable, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from queue import SimpleQueue
from typing import Any, TypeVar

from gridnoise_gym.core import checks
from gridnoise_gym.kernels.jit import Array

T = TypeVar("T")
R = TypeVar("R")


class Stopped(BaseException):
    """Work ended early because its `stop` flag was set. Like Ctrl-C, it is not an error."""


def check_stop(stop: Array) -> None:
    """End the work if its flag is set."""
    if stop[0]:
        raise Stopped


def count_workers(workers: int | None) -> int:
    """`workers`, or the number of cores that this process may use."""
    if workers is not None:
        return checks.integer("workers", workers, 1, 4096)
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def as_they_end(
    function: Callable[[T], R], items: Iterable[T], workers: int, cancel: Callable[[], object]
) -> Generator[tuple[T, R]]:
    """Yield each item with its result as its call ends, with at most `workers` calls at once.

    On an error, Ctrl-C or `close`, it calls `cancel` and then waits for the calls that are running.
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
    """`map` on threads. Ctrl-C or an error sets `stop[0]`, which long kernels watch."""
    given = list(items)
    calls = as_they_end(
        lambda k: function(given[k]), range(len(given)), workers, lambda: stop.fill(True)
    )
    with contextlib.closing(calls):
        results = dict(calls)
    return [results[k] for k in range(len(given))]


def side_by_side(calls: Sequence[Callable[[], object]]) -> None:
    """Make short calls at once, the first on this thread. All have ended when it returns."""
    others = [_start(call) for call in calls[1:]]
    try:
        calls[0]()
    finally:
        wait(others)
    for other in others:
        other.result()


_Inbox = SimpleQueue[tuple[Callable[[], Any], Future[Any]]]


@functools.cache
def _idle_threads(process: int) -> list[_Inbox]:
    """The inboxes of the threads that wait for work. A forked process starts with none."""
    return []


def _start(call: Callable[[], R]) -> Future[R]:
    """Begin a call on an idle thread, or on a new one."""
    future = Future[R]()
    try:
        inbox = _idle_threads(os.getpid()).pop()
    except IndexError:
        inbox = SimpleQueue()
        threading.Thread(target=_serve, args=[inbox], name="gridnoise", daemon=True).start()
    inbox.put((call, future))
    return future


def _serve(inbox: _Inbox) -> None:
    while True:
        call, future = inbox.get()
        try:
            report = functools.partial(future.set_result, call())
        except BaseException as error:
            report = functools.partial(future.set_exception, error)
        _idle_threads(os.getpid()).append(inbox)  # first, so that the next call finds this thread
        report()
        del call, future, report  # an idle thread must keep no array alive
