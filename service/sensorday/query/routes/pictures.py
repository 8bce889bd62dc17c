"""Thumbnails, and the pictures of the embedded store, behind signed links."""

from fastapi import APIRouter, Request, Response

from sensorday.application import Application
from sensorday.core.errors import Forbidden
from sensorday.core.images import EXTENSIONS
from sensorday.http.dependencies import service_of
from sensorday.http.openapi import problems
from sensorday.query.routes.links import THUMBNAIL, is_good_link

router = APIRouter(
    tags=["readings"], responses={200: {"content": {kind: {} for kind in EXTENSIONS}}, **problems(403, 404, 503)}
)

_HEADERS = {"Cache-Control": "private, max-age=3600", "Content-Security-Policy": "default-src 'none'; sandbox"}


@router.get("/images/{folder}/{name}", response_class=Response)
async def get_image(request: Request, folder: str, name: str, expires: str = "", signature: str = "") -> Response:
    """Where `image.url` points on the embedded store. The signature stands in for a token."""
    app, key = service_of(request).app, f"images/{folder}/{name}"
    _check_link(app, key, expires, signature)
    data, content_type = await app.pictures.read(key)
    return Response(data, media_type=content_type, headers=_HEADERS)


@router.get("/images/{folder}/{name}" + THUMBNAIL, response_class=Response)
async def get_thumbnail(request: Request, folder: str, name: str, expires: str = "", signature: str = "") -> Response:
    """Where `image.thumbnailUrl` points on either store. The signature stands in for a token."""
    app, key = service_of(request).app, f"images/{folder}/{name}"
    _check_link(app, key + THUMBNAIL, expires, signature)
    thumbnail = await app.pictures.thumbnail(key)
    return Response(thumbnail.data, media_type=thumbnail.content_type, headers=_HEADERS)


def _check_link(app: Application, path: str, expires: str, signature: str) -> None:
    """Only keys that the service made are ever signed, so no other path gets past this."""
    if not is_good_link(app, path, expires, signature):
        raise Forbidden("the link is damaged or has expired; read the reading again for a fresh one")
