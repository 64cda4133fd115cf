"""The page's server. It listens on this machine only, and answers only its own page."""

import json
import os
import secrets
import socket
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from importlib import resources
from typing import Any

import uvicorn
from pydantic import ValidationError, validate_call
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp, Receive, Scope, Send

from surefoot.errors import InputError
from surefoot.files.atomic import json_text, replacing
from surefoot.files.cache import cache_folder, digest
from surefoot.reviewing.session import NotSaved, Session

_HOST = "127.0.0.1"
_SIDES = {"small": 320, "medium": 1024, "large": 4096}
# Not from `mimetypes`: on Windows it follows the registry, where scripts are often plain text.
_MEDIA = {"html": "text/html", "css": "text/css", "js": "text/javascript", "svg": "image/svg+xml"}
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; "
    "frame-ancestors 'none'; require-trusted-types-for 'script'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


class Server:
    """A restart gets the same address if it can, so a page that is still open carries on."""

    def __init__(self, session: Session, port: int | None = None) -> None:
        record = cache_folder("review") / f"{digest(str(session.file.path.resolve()))}.json"
        last = {"port": 0, "token": secrets.token_urlsafe(18)}
        with suppress(OSError, ValueError):
            last |= json.loads(record.read_bytes())
        self._socket, self._token = _listen(port, last["port"]), str(last["token"])
        port = self._socket.getsockname()[1]
        with replacing(record) as stream:
            os.chmod(stream.name, 0o600)  # noqa: PTH101
            stream.write(json.dumps({"port": port, "token": self._token}).encode())
        self.address = f"http://{_HOST}:{port}/{self._token}/"
        config = uvicorn.Config(
            _guarded(_application(session, self._token), self._token),
            log_level="warning",
            ws="none",
            proxy_headers=False,
            timeout_graceful_shutdown=3,
        )
        self.uvicorn = uvicorn.Server(config)

    def run(self) -> None:
        """Until the process is interrupted."""
        with self._socket, suppress(KeyboardInterrupt):
            self.uvicorn.run([self._socket])


def _listen(port: Any, last: Any) -> socket.socket:
    try:
        listening = socket.create_server((_HOST, last if port is None else port))
    except OSError as error:
        if port is None:
            return _listen(0, 0)
        raise InputError(
            f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Give another `port`, "
            "or none."
        ) from error
    # Without it, a reply's body waits 40 ms for the acknowledgement of its headers.
    listening.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listening


def _guarded(application: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        refusal = _refusal(scope, token) if scope["type"] == "http" else None
        handler = PlainTextResponse(refusal, 403, _HEADERS) if refusal else application
        await handler(scope, receive, send)

    return guard


def _refusal(scope: Scope, token: str) -> str | None:
    headers = Headers(scope=scope)
    host = headers.get("host", "")
    # Any port, since a tunnel may forward another.
    if host.partition(":")[0] not in (_HOST, "localhost"):
        return f"This server answers only to {_HOST} and localhost."
    may_lack_origin = scope["method"] in ("GET", "HEAD") and "origin" not in headers
    if not may_lack_origin and headers.get("origin") != f"http://{host}":
        return "This server answers only its own page."
    given = scope["path"].removeprefix("/").partition("/")[0]
    if not secrets.compare_digest(given.encode(errors="replace"), token.encode()):
        return "The address lacks its token. Use the whole address that surefoot review printed."
    return None


def _application(session: Session, token: str) -> Starlette:
    folder = resources.files(__package__) / "static"
    files = {file.name: file.read_bytes() for file in folder.iterdir() if file.is_file()}

    def static(request: Request) -> Response:
        name = request.path_params.get("name", "index.html")
        return Response(files[name], 200, _HEADERS, _MEDIA[name.rpartition(".")[2]])

    def picture(request: Request) -> Response:
        named = request.path_params
        content, kind = session.picture(named["row"], _SIDES[named["size"]])
        return Response(content, 200, _HEADERS | {"Cache-Control": "private, max-age=3600"}, kind)

    def call(method: Callable[..., Any]) -> Callable[[Request], Awaitable[Response]]:
        """The body is a JSON object of the method's arguments."""
        checked = validate_call(method)

        async def endpoint(request: Request) -> Response:
            if not isinstance(arguments := await request.json(), dict):
                return _json({"error": "The body is no JSON object."}, 400)
            return _json(await run_in_threadpool(lambda: checked(**arguments)))

        return endpoint

    @asynccontextmanager
    async def lifespan(_: Starlette) -> AsyncIterator[None]:
        session.findings.start()
        yield
        session.close()

    names = ("state", "save", "leave", "listing", "samples", "conflicts", "examples", "progress")
    routes = [
        Route(f"/{token}/", static),
        Route(f"/{token}/{{name}}", static),
        Route(f"/{token}/picture/{{row:int}}/{{size}}", picture),
        *(Route(f"/{token}/api/{n}", call(getattr(session, n)), methods=["POST"]) for n in names),
    ]
    failures = (InputError, OSError, LookupError, ValidationError, json.JSONDecodeError)
    return Starlette(
        routes=routes, lifespan=lifespan, exception_handlers=dict.fromkeys(failures, _failure)
    )


def _json(value: Any, status: int = 200) -> Response:
    return Response(json_text(value), status, _HEADERS, "application/json")


def _failure(_: Request, error: Exception) -> Response:
    """The page tries again after 503, and gives up after any other status."""
    if isinstance(error, LookupError):
        return _json({"error": "There is no such sample or file."}, 404)
    return _json({"error": str(error)}, 503 if isinstance(error, NotSaved | OSError) else 400)
