"""The REST API. `access.Tokens` says who may call what."""

import os
import pathlib
import sqlite3
import time
from collections.abc import Iterator
from typing import Annotated, Any, Literal

from fastapi import APIRouter, Depends, FastAPI, Path, Query, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response, StreamingResponse
from fastapi.security import HTTPBearer
from pydantic import BaseModel, ConfigDict, Field

from lowtide import addresses, units
from lowtide.engine import Refused
from lowtide.errors import LowtideError, reading
from lowtide.messages import Name
from lowtide.serving import service_app
from lowtide.settings import parse_budget
from lowtide.validation import explain_problem
from lowtide_coordinator import access, page
from lowtide_coordinator.board import Board, Figures
from lowtide_coordinator.catalogue import Submission
from lowtide_coordinator.desk import Desk
from lowtide_coordinator.errors import Conflict, Interrupted, NotFound
from lowtide_coordinator.listing import ClientState, Listing
from lowtide_coordinator.metrics import metrics
from lowtide_coordinator.views import AgentView, Overview, RunView, SignIn, Token

LONGEST_INVITATION_S = 366 * 24 * units.HOUR_S
_STATUSES = {
    NotFound: 404,
    Conflict: 409,
    Refused: 409,
    Interrupted: 503,
    LowtideError: 400,
    OSError: 507,
    sqlite3.OperationalError: 507,
}

RunId = Annotated[int, Path(ge=1, le=10**9)]
FileName = Literal[
    "model.safetensors",
    "best.safetensors",
    "report.html",
    "summary.json",
    "rounds.jsonl",
    "ledger.csv",
    "statement.html",
    "statement.csv",
]
_Short = Annotated[str, Field(max_length=300)]


class Problem(BaseModel):
    detail: str


class Amendment(BaseModel):
    model_config = ConfigDict(extra="forbid")

    budget: _Short | None = Field(None, description='Higher than before: "300 g", "40%" or "none".')
    keep: list[Name] = Field(
        [], max_length=100_000, description="Clients to keep, whatever the screen finds."
    )
    exclude: list[Name] = Field([], max_length=100_000)


class TokenRequest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    expires: _Short = Field("24h", description="How long it works for.")
    uses: int = Field(100, ge=1, le=100_000, description="How many agents it can enrol.")
    region: Name | None = Field(None, description="Their grid region, unless they name one.")
    address: _Short | None = Field(None, description="HOST:PORT for them to dial.")


async def _problem(_: Request, error: Exception) -> Response:
    """It never repeats the request, which may hold a password."""
    if isinstance(error, RequestValidationError):
        return JSONResponse({"detail": explain_problem(error.errors()[0], echo=False)}, 422)
    status = next(status for kind, status in _STATUSES.items() if isinstance(error, kind))
    return JSONResponse({"detail": str(error).encode(errors="replace").decode()}, status)


def _runs(router: APIRouter, desk: Desk) -> None:
    @router.get("/runs")
    async def list_runs() -> list[RunView]:
        return desk.runs()

    @router.post("/runs", status_code=201)
    async def submit_run(submission: Submission) -> RunView:
        return await desk.submit(submission)

    @router.get("/runs/{run}")
    async def get_run(run: RunId) -> RunView:
        return desk.run(run)

    @router.get("/runs/{run}/promoted")
    async def get_promoted_run(run: RunId) -> RunView:
        return desk.promoted(run)

    @router.patch("/runs/{run}")
    async def amend_run(run: RunId, amendment: Amendment) -> RunView:
        for name in sorted({*amendment.keep} & {*amendment.exclude}):
            raise LowtideError(f"{name} cannot be both kept and excluded. Choose one.")
        with reading("budget"):
            budget = None if amendment.budget is None else parse_budget(amendment.budget)
        kept = dict.fromkeys(amendment.keep, True) | dict.fromkeys(amendment.exclude, False)
        return await desk.amend(run, budget, kept)

    @router.post("/runs/{run}/pause")
    async def pause_run(run: RunId) -> RunView:
        return desk.pause(run)

    @router.post("/runs/{run}/resume")
    async def resume_run(run: RunId) -> RunView:
        return desk.resume(run)

    @router.post("/runs/{run}/stop")
    async def stop_run(run: RunId) -> RunView:
        return await desk.stop(run)

    @router.get("/runs/{run}/files/{name}", response_class=Response)
    async def get_file(run: RunId, name: FileName) -> Response:
        return _download(await desk.file(run, name))


def _download(path: pathlib.Path) -> Response:
    """Of the file as it is now, though a round may replace it or add to it meanwhile."""
    file = path.open("rb")
    size = os.fstat(file.fileno()).st_size

    def chunks() -> Iterator[bytes]:
        with file:
            yield from (file.read(min(1 << 20, size - start)) for start in range(0, size, 1 << 20))

    headers = {"Content-Length": str(size), "Content-Disposition": f'attachment; filename="{path.name}"'}
    return StreamingResponse(chunks(), headers=headers, media_type="application/octet-stream")


def _agents(router: APIRouter, desk: Desk) -> None:
    @router.get("/agents")
    async def list_agents() -> list[AgentView]:
        return desk.agents()

    @router.delete("/agents", status_code=204)
    async def revoke_agent(name: Annotated[str, Query(max_length=100)]) -> None:
        await desk.revoke(name)

    @router.post("/tokens", status_code=201)
    async def make_token(request: TokenRequest) -> Token:
        with reading("expires"):
            if not 0 < (lasts_s := units.parse_duration(request.expires)) <= LONGEST_INVITATION_S:
                raise ValueError("it must be more than 0, and a year at most")
        address = None if request.address is None else addresses.parse(request.address)
        return desk.invite(lasts_s, request.uses, request.region or "", address)

    @router.delete("/tokens", status_code=204)
    async def cancel_tokens() -> None:
        desk.cancel_invitations()


def _page(router: APIRouter, board: Board, admin: str) -> None:
    @router.post("/sign-ins", status_code=201)
    async def make_sign_in() -> SignIn:
        expires_s = time.time() + access.PAGE_TOKEN_S
        return SignIn(token=access.page_token(admin, expires_s), expires=units.format_time(expires_s))

    @router.get("/runs/{run}/figures")
    async def get_figures(run: RunId) -> Figures:
        return await board.figures(run)

    @router.get("/clients")
    async def list_clients(
        run: Annotated[int | None, Query(ge=1, le=10**9)] = None,
        search: Annotated[str, Query(max_length=100)] = "",
        state: ClientState | None = None,
        offset: Annotated[int, Query(ge=0, le=10**9)] = 0,
    ) -> Listing:
        return await board.clients(run, search, state, offset)


def build(desk: Desk, board: Board, admin: str) -> FastAPI:
    app = service_app("Lowtide coordinator", lambda: metrics(desk.overview()))
    problems: dict[int | str, dict[str, Any]] = {"4XX": {"model": Problem}, "5XX": {"model": Problem}}
    # The dependency only puts the scheme in the OpenAPI document.
    router = APIRouter(prefix="/api/v1", responses=problems, dependencies=[Depends(HTTPBearer())])

    @router.get("/status")
    async def get_status() -> Overview:
        return desk.overview()

    _runs(router, desk)
    _agents(router, desk)
    _page(router, board, admin)
    app.include_router(router)
    app.include_router(page.router)
    for kind in (RequestValidationError, *_STATUSES):
        app.add_exception_handler(kind, _problem)
    return app
