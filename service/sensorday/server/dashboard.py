"""The pages for people: the dashboard at `/` and the API viewer at `/docs`, with nothing fetched from a CDN."""

import mimetypes
from importlib.resources import files
from pathlib import Path

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from sensorday.reports.page import style_source

_WEB = Path(__file__).parent.parent / "web"

# Asset addresses carry no version, so a browser asks again each time; an unchanged file costs it a 304.
_HEADERS = {"Cache-Control": "no-cache", "X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}

_POLICY = (
    "default-src 'none'; script-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)


class _Assets(StaticFiles):
    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        response.headers.update(_HEADERS)
        return response


def add_dashboard(app: FastAPI, image_origin: str | None) -> None:
    """`image_origin` is where picture links point, or None when the service serves them itself."""
    # The Windows registry can call .js text/plain, and browsers refuse such a module.
    mimetypes.add_type("text/javascript", ".js")
    images = f"'self' {image_origin}" if image_origin else "'self'"
    # A report that the dashboard opens in a new tab comes under the dashboard's policy.
    policy = f"{_POLICY}; style-src 'self' {style_source()}"
    # Trusted Types turn any write of a string as HTML into an error.
    _add_page(app, "/", "index.html", f"{policy}; img-src {images}; require-trusted-types-for 'script'")
    _add_page(app, "/docs", "docs.html", f"{_POLICY}; style-src 'self'; img-src {images} data: blob:")
    app.mount("/assets/swagger", _Assets(directory=str(files("fastapi_offline") / "static")))
    for folder in ("css", "js", "icons", "vendor"):
        app.mount(f"/assets/{folder}", _Assets(directory=_WEB / folder))


def _add_page(app: FastAPI, path: str, file_name: str, policy: str) -> None:
    html = (_WEB / file_name).read_bytes()

    async def page(request: Request) -> Response:
        return HTMLResponse(html, headers={**_HEADERS, "Content-Security-Policy": policy})

    app.add_route(path, page, methods=["GET"], include_in_schema=False)
