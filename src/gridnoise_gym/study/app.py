"""The HTTP routes of a study. All are `async`, so they run one at a time on one thread."""

import logging
import sqlite3
from collections.abc import Awaitable, Callable
from typing import Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, ValidationError
from pydantic_core import to_json
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router

from gridnoise_gym.core.checks import GridnoiseError
from gridnoise_gym.study import forms, frontend
from gridnoise_gym.study.limits import RefusedError
from gridnoise_gym.study.participant import Participant
from gridnoise_gym.study.roster import Roster
from gridnoise_gym.study.screens import Json
from gridnoise_gym.study.sitting import ReplayError

MAX_BODY_BYTES = 2048
_MAX_LINK_BYTES = 2**14
_MAX_FORM_BYTES = 8 * forms.MAX_TEXT * forms.MAX_QUESTIONS
_NO_CACHE = {"Cache-Control": "no-store"}
_PAGE_HEADERS = _NO_CACHE | {
    "Content-Security-Policy": "default-src 'self'; img-src data:; base-uri 'none'",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


class _Body(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class _Link(_Body):
    participant_id: str | None = None
    # Only the study's own page, in a browser that no program drives, sets this to false.
    scripted: bool = True
    parameters: dict[str, str] = {}


class _Next(_Body):
    game: int


class _Miss(_Next):
    step: int


class _Step(_Miss):
    action: int | float
    response_ms: float | None = Field(None, ge=-1e10, le=1e10)


class _Answers(_Body):
    form: str
    attempt: int = 1
    answers: dict[str, str | float | None]


class _Event(_Body):
    event: Literal[
        "load", "blur", "focus", "hidden", "visible", "pause", "resume", "slow", "offline", "online"
    ]
    browser_at: float = Field(ge=0, le=9e9)
    game: int | None = Field(None, ge=0, le=2**53)
    step: int | None = Field(None, ge=0, le=2**53)


B = TypeVar("B", bound=_Body)


def create_app(roster: Roster) -> Router:
    """Create the web app of a study, with the routes of its API and of its page's files.

    The app is a bare router, because any middleware around it would slow down every step.
    """

    def own(act: Callable[[Participant, B], Json]) -> Callable[[str, B], Json]:
        def visit(token: str, body: B) -> Json:
            with roster.visit(token) as participant:
                return act(participant, body)

        return visit

    welcome = frontend.welcome(roster.store)
    routes = [
        _api("step", _Step, own(lambda p, b: p.step(b.game, b.step, b.action, b.response_ms))),
        _api("next", _Next, own(lambda p, b: p.move_on(b.game))),
        _api("miss", _Miss, own(lambda p, b: p.miss(b.game, b.step))),
        _api("event", _Event, own(lambda p, b: p.log(b.event, b.browser_at, b.game, b.step))),
        _api("answers", _Answers, own(lambda p, b: p.answer(**dict(b))), _MAX_FORM_BYTES),
        _api("withdraw", _Body, own(lambda p, _: p.withdraw())),
        _api("state", _Body, own(lambda p, _: p.state()), method="GET"),
        _api("last", _Body, own(lambda p, _: p.last_step()), method="GET"),
        _api("check", _Link, lambda token, b: roster.check(token, **dict(b)), _MAX_LINK_BYTES),
        _api("join", _Link, lambda token, b: roster.join(token, **dict(b)), _MAX_LINK_BYTES),
        _api("study", _Body, lambda *_: welcome, method="GET"),
        *(Route(path, _file(*file)) for path, file in frontend.files(roster.store.study).items()),
    ]
    return Router(routes)


def _api(
    name: str,
    kind: type[B],
    act: Callable[[str, B], Json],
    max_bytes: int = MAX_BODY_BYTES,
    method: str = "POST",
) -> Route:
    """Create an API route that checks a request's JSON body, calls `act`, and answers in JSON."""

    async def answer(request: Request) -> Response:
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        try:
            body = kind.model_validate_json(await request.body() or b"{}")
            return Response(to_json(act(token, body)), 200, _NO_CACHE, "application/json")
        except ClientDisconnect:
            return Response(status_code=400)
        except (RefusedError, GridnoiseError, ValidationError, ReplayError, sqlite3.Error) as error:
            status, message = _refusal(error)
            return JSONResponse({"error": message}, status, _NO_CACHE)

    return Route(f"/api/{name}", answer, methods=[method], max_body_size=max_bytes)


def _file(content: bytes, media_type: str) -> Callable[[Request], Awaitable[Response]]:
    async def send(request: Request) -> Response:
        return Response(content, headers=_PAGE_HEADERS, media_type=media_type)

    return send


def _refusal(error: Exception) -> tuple[int, str]:
    """Return the HTTP status and the message to send for an error in a request."""
    if isinstance(error, RefusedError):
        return error.status, str(error)
    if isinstance(error, GridnoiseError):
        return 422, str(error)
    if isinstance(error, ValidationError):
        first = error.errors()[0]
        field = first["loc"][0] if first["loc"] else "body"
        return 422, f"{field!a}: {first['msg']}."
    logging.getLogger(__name__).error("Error: %s", error)
    if isinstance(error, ReplayError):
        return 409, "This game cannot go on. Please tell the researchers."
    return 503, "The server cannot store this now."
