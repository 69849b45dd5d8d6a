"""Connections that time out and make room, so that idle ones cannot shut a player out."""

import asyncio
import sys
from typing import ClassVar

from uvicorn.protocols.http.auto import AutoHTTPProtocol

MAX_CONNECTIONS = 2000
IDLE_SECONDS = 30
MAX_REQUEST_BYTES = 2**20  # httptools would take a head of any length


def allow_many_files() -> None:
    """Each connection is an open file, and a process often starts with room for only 1,024."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = 5 * MAX_CONNECTIONS  # a burst is accepted before any of it can be closed
        if soft != resource.RLIM_INFINITY and soft < wanted:
            most = wanted if hard == resource.RLIM_INFINITY else min(wanted, hard)
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))


class Connection(AutoHTTPProtocol):  # type: ignore[misc, valid-type]
    """uvicorn times only the silence after an answer, and refuses newcomers when it is full.

    Here each whole request has to come in time, and a newcomer replaces an old connection: the
    oldest that has had no answer, or else the one whose last answer is oldest.
    """

    _unanswered: ClassVar[dict["Connection", None]] = {}
    _answered: ClassVar[dict["Connection", None]] = {}

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self._socket, self._loop = transport, asyncio.get_running_loop()
        if len(self._unanswered) + len(self._answered) >= MAX_CONNECTIONS:
            # A few unanswered ones are newcomers, whose requests are on their way.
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
        """Take it off the lists. Returns whether it was on one."""
        return any(each.pop(self, False) is None for each in (self._unanswered, self._answered))
