"""A study's server under scripted players on loopback."""

import asyncio
import contextlib
import json
import random
import re
import secrets
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchmarks.measure import NOISE, Row

PLAYERS, PACE, TARGET_MS = 300, 4, 50
STUDY = f"""
title = "Benchmark"
consent = "Nobody is asked: scripts play."
games = 100000
pace = {PACE}
envs_each = 1
envs = ["PacmanNoisy-v3", "PacmanNoisy-SmallClassic-v0"]
levels = {{ mean = {NOISE["mean"]}, std = {NOISE["std"]} }}
"""


class Player:
    """One connection. A general HTTP client would take more of the machine than the server."""

    async def join(self, port: int) -> None:
        self._reader, self._writer = await asyncio.open_connection("127.0.0.1", port)
        self._token = secrets.token_hex(16)
        self._state = await self._post("join", scripted=True)

    async def play(self, start: float, steps: int, rng: random.Random) -> list[float]:
        """Play steps as a participant, and return each one's delay from when it was due.

        Counting from then keeps a slow server from thinning out its own load.
        """
        delays = []
        for k in range(steps):
            due = start + k / PACE
            await asyncio.sleep(due - time.perf_counter())
            if self._state["over"]:
                self._state = await self._post("next", game=self._state["game"])
            at = {"game": self._state["game"], "step": self._state["step"]}
            self._state = await self._post("step", **at, action=rng.randrange(4), response_ms=None)
            delays.append(time.perf_counter() - due)
        self._writer.close()
        return delays

    async def _post(self, route: str, **content: Any) -> dict[str, Any]:
        body = json.dumps(content)
        self._writer.write(
            f"POST /api/{route} HTTP/1.1\r\nHost: 127.0.0.1\r\n"
            f"Authorization: Bearer {self._token}\r\nContent-Type: application/json\r\n"
            f"Content-Length: {len(body)}\r\n\r\n{body}".encode()
        )
        head = await self._reader.readuntil(b"\r\n\r\n")
        answer = await self._reader.readexactly(int(re.search(rb"content-length: (\d+)", head)[1]))
        if not head.startswith(b"HTTP/1.1 200"):
            raise RuntimeError(f"The server refused {route}: {answer.decode()}")
        return json.loads(answer)


async def _crowd(port: int, steps: int) -> list[float]:
    players, rng = [Player() for _ in range(PLAYERS)], random.Random(0)
    for player in players:
        await player.join(port)
    now = time.perf_counter()
    games = [
        player.play(now + rng.random() / PACE, steps, random.Random(number))
        for number, player in enumerate(players)
    ]
    return [delay for delays in await asyncio.gather(*games) for delay in delays]


def rows(seconds: int = 30) -> Iterator[Row]:
    """Measure a study server's delay for a step, and count the steps that survive killing it."""
    with tempfile.TemporaryDirectory() as folder:
        study, database = Path(folder, "study.toml"), Path(folder, "study.db")
        study.write_text(STUDY)
        command = [sys.executable, "-m", "gridnoise_gym", "study", "serve", study]
        with subprocess.Popen(
            [*command, "--db", database, "--port", "0"], stdout=subprocess.PIPE, text=True
        ) as server:
            try:
                port = int(re.search(r":(\d+)/", server.stdout.readline())[1])
                delays = asyncio.run(_crowd(port, seconds * PACE))
            finally:
                server.kill()
        with contextlib.closing(sqlite3.connect(database)) as connection:
            (stored,) = connection.execute("SELECT count(*) FROM steps").fetchone()

    percentiles = [1000 * delay for delay in statistics.quantiles(delays, n=100)]
    median, high, highest = (percentiles[k - 1] for k in (50, 95, 99))
    what = f"Study server, {PLAYERS} scripted players at {PACE} steps/s"
    yield Row(
        f"{what}: 95th percentile",
        f"{high:.1f} ms (median {median:.1f}, 99th {highest:.1f})",
        target=f"{TARGET_MS} ms",
        met=high < TARGET_MS,
    )
    sent = PLAYERS * PACE * seconds
    yield Row(f"{what}: steps stored", f"{stored:,} of {sent:,}", target="all", met=stored == sent)
