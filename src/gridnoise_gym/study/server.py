"""Listening for players."""

import contextlib
import gc
import signal
import socket
from collections.abc import Iterator

import uvicorn

from gridnoise_gym.core import checks
from gridnoise_gym.study import connections
from gridnoise_gym.study.app import create_app
from gridnoise_gym.study.roster import Roster


@contextlib.contextmanager
def listening(host: str, port: int) -> Iterator[tuple[socket.socket, str]]:
    """A socket that already queues connections, and its URL. Port 0 is any free one."""
    checks.integer("--port", port, 0, 65535)
    if not host.strip():  # the socket would take that for every interface
        raise checks.GridnoiseError("--host needs an address, such as 127.0.0.1.")
    family, name = (socket.AF_INET6, f"[{host}]") if ":" in host else (socket.AF_INET, host)
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError) as error:
        reason = str(error).partition(" (while")[0]
        raise checks.GridnoiseError(
            f"Cannot listen on {name}:{port}: {reason}. Choose another --port or --host."
        ) from None
    with listener:
        # Connections inherit this. Without it an answer's body waits 40 ms behind its head.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        yield listener, f"http://{name}:{listener.getsockname()[1]}/"


def web_server(roster: Roster) -> uvicorn.Server:
    """The server of a study, not yet running."""
    config = uvicorn.Config(
        create_app(roster),
        access_log=False,  # it would hold addresses, and the ids in URLs
        log_level="error",
        server_header=False,
        proxy_headers=False,
        ws="none",
        lifespan="off",
        http=connections.Connection,
        timeout_keep_alive=connections.IDLE_SECONDS,
        timeout_graceful_shutdown=3,
    )
    return uvicorn.Server(config)


def serve(roster: Roster, listener: socket.socket) -> None:
    """Answer requests until Ctrl+C or SIGTERM, and then return."""
    server = web_server(roster)
    connections.allow_many_files()
    # A full garbage collection would visit all of numba's objects while players wait.
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
    # uvicorn raises the signal again once it has stopped, and the database is still to be closed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        server.run([listener])
