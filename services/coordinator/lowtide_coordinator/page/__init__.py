"""Serves the web page's own files. It then fills itself from the REST API."""

from pathlib import Path

from fastapi import APIRouter
from fastapi.responses import FileResponse

from lowtide.report import PLOTLY, STYLE
from lowtide_coordinator.errors import NotFound

_OWN = Path(__file__).parent
_FILES = {path.name: path for path in (PLOTLY, STYLE, *_OWN.glob("*.js"), _OWN / "page.css")}
_HEADERS = {
    # Plotly writes its own styles.
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self' 'unsafe-inline'; "
    "connect-src 'self'; img-src data: blob:; frame-ancestors 'none'; form-action 'none'; base-uri 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}

router = APIRouter(include_in_schema=False)


@router.get("/")
async def get_page() -> FileResponse:
    return FileResponse(_OWN / "index.html", headers=_HEADERS)


@router.get("/page/{name}")
async def get_part(name: str) -> FileResponse:
    if name not in _FILES:
        raise NotFound("The page has no such file.")
    kept = {"Cache-Control": "max-age=86400"} if name == PLOTLY.name else {}
    return FileResponse(_FILES[name], headers=_HEADERS | kept)
