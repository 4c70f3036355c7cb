"""The HTTP that every service offers: health and metrics."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

import uvicorn
from fastapi import FastAPI, Response
from fastapi.middleware.trustedhost import TrustedHostMiddleware
from fastapi.responses import PlainTextResponse
from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest
from prometheus_client.registry import Collector
from starlette.types import ASGIApp

from lowtide.addresses import Address, listen
from lowtide.errors import LowtideError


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


@asynccontextmanager
async def serve_http(
    app: ASGIApp, address: Address, chain_and_key: tuple[Path, Path] | None = None
) -> AsyncIterator[Address]:
    """Serve `app` for the length of the block: plainly on loopback, and over TLS anywhere else."""
    if not (address.is_loopback or chain_and_key):
        raise LowtideError(f"Cannot serve plain HTTP beyond loopback. Use 127.0.0.1:{address.port}.")
    chain, key = (None, None) if address.is_loopback or not chain_and_key else chain_and_key
    if address.is_loopback:
        # Checking the Host header stops a web page from reaching loopback under its own name.
        app = TrustedHostMiddleware(app, allowed_hosts=[str(address).rpartition(":")[0], "localhost"])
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
