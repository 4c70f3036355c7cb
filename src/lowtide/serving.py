"""The HTTP that every service offers: health and metrics, behind a check of who asks."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import JSONResponse, PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.registry import Collector
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from lowtide.addresses import Address, listen

LARGEST_BODY = 8_000_000


class _Metrics(Collector):
    def __init__(self, read: Callable[[], Iterable[Metric]]) -> None:
        self._read = read

    def collect(self) -> Iterable[Metric]:
        return self._read()


def service_app(title: str, metrics: Callable[[], Iterable[Metric]]) -> FastAPI:
    """An app with /healthz and /metrics. `metrics` runs on the event loop: keep it quick."""
    # FastAPI's documentation pages load their scripts from another site.
    app = FastAPI(title=title, version="1", docs_url=None, redoc_url=None)

    @app.get("/healthz")
    async def get_health() -> dict[str, str]:
        return {"status": "ok"}

    @app.get("/metrics", response_class=PlainTextResponse)
    async def get_metrics() -> Response:
        return Response(generate_latest(_Metrics(metrics)), media_type=CONTENT_TYPE_LATEST)

    return app


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leave signals to the program, which has more than HTTP to stop."""
        yield


def is_token(given: str, token: str) -> bool:
    return secrets.compare_digest(given.encode(), token.encode())


@dataclass(frozen=True, kw_only=True)
class Guard:
    """Checks each request before any of it is read.

    A browser cannot send another site a bearer token unasked, so this also keeps web pages out.
    """

    app: ASGIApp
    allows: Callable[[str, str, str], bool]  # given the method, the path and the bearer token
    needs: str

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await (self._refusal(scope, Headers(scope=scope)) or self.app)(scope, receive, send)

    def _refusal(self, scope: Scope, headers: Headers) -> JSONResponse | None:
        token = headers.get("authorization", "").removeprefix("Bearer ")
        if scope["path"] != "/healthz" and not self.allows(scope["method"], scope["path"], token):
            return JSONResponse({"detail": f"This needs {self.needs}."}, 401, {"WWW-Authenticate": "Bearer"})
        if "transfer-encoding" in headers:
            return JSONResponse({"detail": "A request must state its Content-Length."}, 411)
        if int(headers.get("content-length", 0)) > LARGEST_BODY:
            return JSONResponse({"detail": f"A request may hold {LARGEST_BODY:,} bytes at most."}, 413)
        return None


@asynccontextmanager
async def serve_http(
    app: ASGIApp, address: Address, chain_and_key: tuple[Path, Path] | None
) -> AsyncIterator[Address]:
    """Serve `app` for the length of the block. Without TLS, it answers only to loopback's names."""
    chain, key = chain_and_key or (None, None)
    if not chain_and_key:
        # Checking the Host header stops a web page from reaching loopback under its own name.
        own = [str(address).rpartition(":")[0]] * address.is_loopback
        app = TrustedHostMiddleware(app, allowed_hosts=[*own, "127.0.0.1", "localhost"])
    config = uvicorn.Config(
        app,
        log_config=None,
        log_level="error",
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_graceful_shutdown=1,
        ssl_certfile=chain,
        ssl_keyfile=key,
    )
    with listen(address) as sock:
        server = _Server(config)
        serving = asyncio.create_task(server.serve([sock]))
        try:
            yield address._replace(port=sock.getsockname()[1])
        finally:
            server.should_exit = True
            await serving
