"""The routes, and the commands that serve them."""

import asyncio
import socket
from collections import Counter
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

import httpx
import pytest
from helpers import gridnoise
from helpers.study import served, study_of

from gridnoise_gym import GridnoiseError, MissingExtraError
from gridnoise_gym.cli import app
from gridnoise_gym.core import extras
from gridnoise_gym.study import roster as rosters, server, store
from gridnoise_gym.study.app import MAX_BODY_BYTES, create_app
from gridnoise_gym.study.limits import RefusedError

ONE, OTHER = "a" * 32, "b" * 32
STEP = {"game": 1, "step": 0, "action": 0, "response_ms": 200}


class Site:
    """The app, with no socket, and a clock that stands still."""

    def __init__(self, database, max_participants=3):
        self.now, self.store = 0.0, database
        self.app = create_app(rosters.Roster(database, max_participants, lambda: self.now))

    def ask(self, route, token=ONE, **body):
        async def send():
            headers = {"Authorization": f"Bearer {token}", "Content-Type": "application/json"}
            transport = httpx.ASGITransport(self.app)
            async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as web:
                return await web.request("POST" if body else "GET", route, headers=headers, **body)

        return asyncio.run(send())

    def count(self, table):
        return self.store.rows(f"SELECT count(*) FROM {table}")[0][0]


@pytest.fixture
def site():
    study = study_of("EatersNoisy-v0", levels={"mean": 0.375}, seed=424242, completion_code="PAID")
    with store.in_memory(study) as database:
        site = Site(database)
        assert site.ask("/api/join", json={"participant_id": "p1"}).status_code == 200
        yield site


def test_no_route_gives_results_or_settings(site):
    routes = {"/", "/page.js", "/page.css", "/api/study", "/api/state", "/api/last"}
    assert {route.path for route in site.app.routes} == routes | {
        f"/api/{name}"
        for name in ("check", "join", "step", "miss", "next", "answers", "event", "withdraw")
    }
    for route in routes:
        answer = site.ask(route)
        assert answer.status_code == 200
        assert not [word for word in ("0.375", "424242", "PAID", "Noisy") if word in answer.text]
    assert "default-src 'self'" in site.ask("/").headers["content-security-policy"]


def test_a_game_answers_only_to_its_own_token(site):
    for token in (OTHER, "", "p1", site.store.rows("SELECT token_hash FROM participants")[0][0]):
        assert site.ask("/api/state", token).status_code == 401
        assert site.ask("/api/step", token, json=STEP).status_code == 401
        assert site.ask("/api/next", token, json={"game": 1}).status_code == 401
    for taken in ("p1", " P1 "):
        assert site.ask("/api/join", OTHER, json={"participant_id": taken}).status_code == 409
    assert site.ask("/api/join", "short", json={"scripted": True}).status_code == 401

    site.ask("/api/join", OTHER, json={"participant_id": "'); DROP TABLE steps; --"})
    assert site.ask("/api/step", OTHER, json=STEP).json()["step"] == 1
    assert site.ask("/api/state").json()["step"] == 0
    assert list(map(tuple, site.store.rows("SELECT participant_id, source FROM participants"))) == [
        ("p1", "scripted"),
        ("'); DROP TABLE steps; --", "scripted"),
    ]


@pytest.mark.parametrize(
    "content",
    [
        *(
            f'{{"game": 1, "step": 0, "action": {action}}}'
            for action in ("4", "-1", "1.5", "true", '"0"', "null", "NaN", "1e999", "9" * 400)
        ),
        '{"game": 1, "step": 0, "action": 0, "response_ms": NaN}',
        '{"game": 1, "step": 0, "action": 0, "reward": 500}',
        '{"game": 1, "step": 0, "action": 0, "\\ud800": 1}',
        "[]",
        "{",
    ],
    ids=lambda content: content[21:70],
)
def test_a_bad_step_is_refused_and_leaves_no_trace(site, content):
    answer = site.ask("/api/step", content=content)
    assert (answer.status_code, list(answer.json())) == (422, ["error"])
    assert site.count("steps") == 0
    assert site.ask("/api/step", json=STEP).json()["step"] == 1


@pytest.mark.parametrize("text", ["x" * 129, "a\\nb", "\\u0000", "\\ud800"])
def test_a_bad_id_is_refused(site, text):
    answer = site.ask("/api/join", OTHER, content=f'{{"participant_id": "{text}"}}')
    assert (answer.status_code, site.count("participants")) == (422, 1)


def test_a_large_request_is_refused_before_its_end(site):
    sent = []

    async def chunks():
        for _ in range(1000):
            sent.append(1024)
            yield b" " * 1024

    assert site.ask("/api/step", content=b" " * (MAX_BODY_BYTES + 1)).status_code == 413
    assert site.ask("/api/step", content=chunks()).status_code == 413
    assert sum(sent) <= MAX_BODY_BYTES + 1024


def test_one_who_asks_too_fast_is_refused_and_others_are_not(site):
    rate, burst = rosters.OWN_RATE
    site.now += 100
    codes = [site.ask("/api/next", json={"game": 1}).status_code for _ in range(burst + 1)]
    assert codes == [200] * burst + [429]
    assert (site.ask("/api/step", json=STEP).status_code, site.count("steps")) == (429, 0)
    assert site.ask("/api/join", OTHER, json={"scripted": True}).status_code == 200
    site.now += 1.5 / rate
    assert [site.ask("/api/step", json=STEP).status_code for _ in range(2)] == [200, 429]


def test_joining_is_limited_in_number_and_in_rate(site, monkeypatch):
    monkeypatch.setattr(rosters, "JOIN_RATE", (1, 3))
    site = Site(site.store, 5)

    def join(keys, scripted):
        return [
            site.ask("/api/join", k * 32, json={"scripted": scripted}).status_code for k in keys
        ]

    assert join("bcdea", True) == [200, 200, 200, 429, 200]
    site.now += 2
    assert join("ef", True) == [200, 403]
    assert join("123", False) == [200] * 3  # the scripts have used up nothing of the people's


def test_bad_tokens_and_refused_joins_lock_nobody_out(site, monkeypatch):
    monkeypatch.setattr(rosters, "JOIN_RATE", (1, 15))
    roster = rosters.Roster(site.store, 100, lambda: 0.0)
    refused = Counter()
    for number in range(600):
        for token in ("bad", f"{number:032x}"):
            for ask in (
                lambda t: roster.visit(t).__enter__(),
                lambda t: roster.join(t, "p1", False),
            ):
                with pytest.raises(RefusedError) as error:
                    ask(token)
                refused[error.value.status] += 1
    assert set(refused) == {401, 409, 429}
    site.app = create_app(roster)
    for number in range(15):
        token, link = f"{number:x}" * 33, {"participant_id": f"n{number}", "scripted": False}
        answers = [site.ask(route, token) for route in ("/", "/page.js", "/api/study")]
        answers += [site.ask(route, token, json=link) for route in ("/api/check", "/api/join")]
        assert [answer.status_code for answer in answers] == [200] * 5


def test_a_link_is_checked_before_the_consent_and_a_preview_enrols_nobody():
    with store.in_memory(study_of("EatersNoisy-v0", require_id=True)) as database:
        site = Site(database, 1)

        def both(token, participant_id, **parameters):
            link = {"participant_id": participant_id, "scripted": False, "parameters": parameters}
            count, checked = site.count("participants"), site.ask("/api/check", token, json=link)
            assert site.count("participants") == count
            return checked.status_code, site.ask("/api/join", token, json=link).status_code

        assert both(ONE, None) == both(ONE, " ") == (422, 422)
        assert both(ONE, "{{%PROLIFIC_PID%}}") == both(ONE, "bob", preview="") == (200, 403)
        assert both(ONE, None, assignmentId="ASSIGNMENT_ID_NOT_AVAILABLE") == (200, 403)
        assert site.count("participants") == 0
        assert both(ONE, "bob") == both(ONE, "Bob") == (200, 200)
        assert both(ONE, "frank") == both(OTHER, "BOB") == (409, 409)
        assert both(OTHER, "frank") == (403, 403)
        assert site.ask("/api/join", OTHER, json={"scripted": True}).status_code == 200


def test_withdrawing_needs_no_body(site):
    answer = site.ask("/api/withdraw", content=b"").json()
    assert (answer["status"], answer["completion_code"]) == ("withdrawn", None)
    assert (site.ask("/api/step", json=STEP).json(), site.count("steps")) == (answer, 0)


def is_closed(connection):
    try:
        return connection.recv(1) == b""
    except ConnectionResetError:
        return True


def test_idle_connections_make_room_for_a_player(path, monkeypatch):
    monkeypatch.setattr(server, "MAX_CONNECTIONS", 8)
    with served(path, study_of("EatersNoisy-v0")) as url, ExitStack() as stack:
        address = "127.0.0.1", urlsplit(url).port
        player, newcomer = (stack.enter_context(closing(HTTPConnection(*address))) for _ in "ab")

        def status(client):
            client.request("GET", "/api/study")
            with client.getresponse() as answer:
                return answer.read() and answer.status

        assert status(player) == 200
        idle = [stack.enter_context(socket.create_connection(address, 20)) for _ in range(30)]
        assert all(map(is_closed, idle[:20]))
        assert (status(newcomer), status(player)) == (200, 200)


def test_a_head_that_never_ends_is_cut_off(path, monkeypatch):
    monkeypatch.setattr(server, "MAX_REQUEST_BYTES", 100)
    with (
        served(path, study_of("EatersNoisy-v0")) as url,
        socket.create_connection(("127.0.0.1", urlsplit(url).port), 20) as client,
    ):
        client.sendall(b"GET / HTTP/1.1\r\nHost: " + b"x" * 100)
        assert is_closed(client)


@pytest.mark.parametrize(
    "sent",
    [b"", b"GET / HT", b"POST /api/step HTTP/1.1\r\nHost: x\r\nContent-Length: 9\r\n\r\n{"],
    ids=["nothing", "half a head", "half a body"],
)
def test_a_request_that_never_ends_times_out(path, monkeypatch, caplog, sent):
    monkeypatch.setattr(server, "IDLE_SECONDS", 0.2)
    with (
        served(path, study_of("EatersNoisy-v0")) as url,
        socket.create_connection(("127.0.0.1", urlsplit(url).port), 20) as idle,
    ):
        idle.sendall(sent)
        assert is_closed(idle)
    assert not caplog.text


def test_a_database_that_cannot_be_written_asks_the_page_to_try_again(site, caplog):
    site.store.rows("PRAGMA query_only = 1")
    assert site.ask("/api/step", json=STEP).status_code == 503
    assert "readonly" in caplog.text
    site.store.rows("PRAGMA query_only = 0")
    assert (site.ask("/api/step", json=STEP).json()["step"], site.count("steps")) == (1, 1)


def test_a_port_in_use_is_one_line_and_makes_no_database(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        done = gridnoise(
            "study", "serve", "dsf", "--db", tmp_path / "s.db", "--port", port, check=False
        )
    assert done.returncode == 1
    assert done.stderr.startswith(f"Error: Cannot listen on 127.0.0.1:{port}")
    assert (done.stderr.count("\n"), list(tmp_path.iterdir())) == (1, [])


def test_an_empty_host_is_not_taken_for_every_interface(monkeypatch):
    monkeypatch.delattr(socket, "create_server")
    with pytest.raises(GridnoiseError, match="--host needs"), server.listening("", 0):
        pass


def test_without_the_extra_the_install_command_is_named(monkeypatch):
    monkeypatch.setattr(extras.importlib.util, "find_spec", lambda name: None)
    with pytest.raises(MissingExtraError, match=r"\[study\]"):
        app(["play", "PacmanNoisy-v3"])
