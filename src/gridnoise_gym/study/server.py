"""The web server of a study, with connections that time out so that idle ones block no player."""

import asyncio
import contextlib
import gc
import signal
import socket
import sys
from collections.abc import Iterator
from typing import ClassVar

import uvicorn
from uvicorn.protocols.http.auto import AutoHTTPProtocol

from gridnoise_gym.core import checks
from gridnoise_gym.study.app import create_app
from gridnoise_gym.study.roster import Roster

MAX_CONNECTIONS = 2000
IDLE_SECONDS = 30
MAX_REQUEST_BYTES = 2**20  # httptools itself puts no limit on the length of a request's head


def allow_many_files() -> None:
    """Raise the process's limit on open files, so that the server can hold all its connections.

    Each connection is an open file, and a process often starts with room for only 1,024.
    """
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 5 * MAX_CONNECTIONS  # a burst is accepted before any of it can be closed
        if soft != resource.RLIM_INFINITY and soft < wanted:
            most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


class Connection(AutoHTTPProtocol):  # type: ignore[misc, valid-type]
    """An HTTP connection that times out, and that gives way to a newcomer when the server is full.

    uvicorn times only the silence after an answer, and refuses newcomers when it is full. Here each
    whole request has to arrive in time. A newcomer replaces the oldest connection that has had no
    answer, if there are many of those, and otherwise the one whose last answer is oldest.
    """

    _unanswered: ClassVar[dict["Connection", None]] = {}
    _answered: ClassVar[dict["Connection", None]] = {}

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self._socket, self._loop = transport, asyncio.get_running_loop()
        if len(self._unanswered) + len(self._answered) >= MAX_CONNECTIONS:
            # If only a few are unanswered, they are newcomers whose requests are on their way.
            many = len(self._unanswered) > MAX_CONNECTIONS // 4
            next(iter(self._unanswered if many else self._answered))._drop()
        self._unanswered[self] = None
        self._answered_at, self._received = self._loop.time(), 0
        self._timer = self._loop.call_later(IDLE_SECONDS, self._check_time)

    def data_received(self, data: bytes) -> None:
        self._received += len(data)
        if self._received > MAX_REQUEST_BYTES:
            self._drop()
        else:
            super().data_received(data)

    def on_response_complete(self) -> None:
        if self._forget():
            self._answered[self] = None
        self._answered_at, self._received = self._loop.time(), 0
        super().on_response_complete()

    def connection_lost(self, exc: Exception | None) -> None:
        self._forget()
        self._timer.cancel()
        super().connection_lost(exc)

    def _check_time(self) -> None:
        left = self._answered_at + IDLE_SECONDS - self._loop.time()
        if left > 0:
            self._timer = self._loop.call_later(left, self._check_time)
        else:
            self._drop()

    def _drop(self) -> None:
        self._forget()
        self._socket.abort()

    def _forget(self) -> bool:
        """Remove this connection from the lists of open ones, and tell whether it was on one."""
        for connections in (self._unanswered, self._answered):
            if self in connections:
                del connections[self]
                return True
        return False


@contextlib.contextmanager
def listening(host: str, port: int) -> Iterator[tuple[socket.socket, str]]:
    """Open a listening socket, and yield it with its URL. Port 0 picks any free port.

    The socket queues connections from then on, even before the server runs.
    """
    checks.integer("--port", port, 0, 65535)
    if not host.strip():  # an empty host would make the socket listen on every interface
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
    """Create the uvicorn server for a study, without starting it."""
    config = uvicorn.Config(
        create_app(roster),
        access_log=False,  # the log would hold IP addresses, and the ids in URLs
        log_level="error",
        server_header=False,
        proxy_headers=False,
        ws="none",
        lifespan="off",
        http=Connection,
        timeout_keep_alive=IDLE_SECONDS,
        timeout_graceful_shutdown=3,
    )
    return uvicorn.Server(config)


def serve(roster: Roster, listener: socket.socket) -> None:
    """Run a study's server on a listening socket until Ctrl+C or SIGTERM, and then return."""
    server = web_server(roster)
    allow_many_files()
    # A full garbage collection would visit all of numba's objects while players wait.
    gc.collect()
    gc.freeze()
    gc.set_threshold(20_000)
    # uvicorn raises the signal again once it has stopped. That must not kill the process, because
    # the database still has to be closed.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt):
        server.run([listener])
