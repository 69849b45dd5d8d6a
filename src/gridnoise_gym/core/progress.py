"""A progress bar for terminals and notebooks."""

import contextlib
import time
from collections.abc import Callable, Iterator

from rich.console import Console
from rich.progress import Progress

QUIET_SECONDS = 2.0


@contextlib.contextmanager
def progress_bar(title: str, total: float | None) -> Iterator[Callable[[float], None]]:
    """Show a progress bar, and yield a function that advances it by the work just done. Any thread
    may call that function.

    The bar appears once the work has taken `QUIET_SECONDS`. A file or a pipe gets none.
    """
    done, deadline, bars = 0.0, time.monotonic() + QUIET_SECONDS, list[Progress]()

    def advance(amount: float) -> None:
        nonlocal done, deadline
        done += amount
        if time.monotonic() > deadline:
            deadline, console = float("inf"), Console(stderr=True)
            if console.is_interactive or console.is_jupyter:
                bar = stack.enter_context(Progress(console=console, transient=True))
                bar.add_task(title, total=total)
                bars.append(bar)
        for bar in bars:
            bar.update(bar.task_ids[0], completed=done)

    with contextlib.ExitStack() as stack:
        yield advance
