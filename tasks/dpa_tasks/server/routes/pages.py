"""The publishers' script, and the preview page."""

from pathlib import Path

from fastapi import APIRouter, Depends, Request
from fastapi.responses import FileResponse, RedirectResponse

from dpa_tasks.server.access import needs_key

router = APIRouter(include_in_schema=False)

STATIC = Path(__file__).parents[1] / "static"
PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'self'; img-src * data:; connect-src *; "
        "style-src 'self' 'unsafe-inline'; frame-ancestors 'none'"
    )
}


@router.get("/")
async def home() -> RedirectResponse:
    return RedirectResponse("preview")


@router.get("/embed.js")
async def embed() -> FileResponse:
    """The script that shows ads on a publisher's page, and reports a shop's events."""
    return FileResponse(STATIC / "embed.js", headers={"cache-control": "max-age=3600"})


@router.get("/preview", dependencies=[Depends(needs_key)])
async def preview() -> FileResponse:
    """A page to try requests on, which shows their ads, their events and why they won."""
    return FileResponse(STATIC / "preview.html", headers=PAGE_HEADERS)


@router.get("/preview.js")
@router.get("/shop.js")
async def script(request: Request) -> FileResponse:
    return FileResponse(STATIC / Path(request.scope["path"]).name)
