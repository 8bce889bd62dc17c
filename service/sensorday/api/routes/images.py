"""The pictures of the embedded store, behind signed links."""

from fastapi import APIRouter, Request, Response

from sensorday.api.links import is_good_link
from sensorday.api.openapi import problems
from sensorday.api.service import service_of
from sensorday.domain.errors import Forbidden
from sensorday.domain.images import EXTENSIONS

router = APIRouter(tags=["readings"])

_HEADERS = {"Cache-Control": "private, max-age=3600", "Content-Security-Policy": "default-src 'none'; sandbox"}


@router.get(
    "/images/{folder}/{name}",
    response_class=Response,
    responses={200: {"content": {kind: {} for kind in EXTENSIONS}}, **problems(403, 404, 503)},
)
async def get_image(request: Request, folder: str, name: str, expires: str = "", signature: str = "") -> Response:
    """Where `image.url` points on the embedded store. The signature stands in for a token."""
    app, key = service_of(request).app, f"images/{folder}/{name}"
    # Only keys that the service made are ever signed, so no other path gets past this.
    if not is_good_link(app, key, expires, signature):
        raise Forbidden("the link is damaged or has expired; read the reading again for a fresh one")
    data, content_type = await app.pictures.read(key)
    return Response(data, media_type=content_type, headers=_HEADERS)
