"""ThingsBoard's device API, for firmware that has the token in its path."""

from collections.abc import Callable, Iterable
from typing import Any

from fastapi import APIRouter, Request, Response

from sensorday.core.errors import Forbidden
from sensorday.core.readings import Draft, Rejection
from sensorday.http.errors import problem
from sensorday.http.openapi import answers, parameter, problems, request_body
from sensorday.ingest.formats.ecowitt import is_station_form, read_station_form
from sensorday.ingest.formats.thingsboard import read_attributes, read_telemetry
from sensorday.ingest.routes.posting import Post, VerdictAnswer, rejections_in_words, verdict_response

router = APIRouter(
    tags=["thingsboard"],
    responses={
        200: answers(VerdictAnswer, description="All stored."),
        **problems(400, 401, 403, 404, 408, 413, 503),
    },
)

_TOKEN = parameter("token", "A write token that is limited to one device.", "path")
_TELEMETRY = {"type": "object", "examples": [{"ts": 1772325000000, "values": {"temperature": 21.5}}]}


def _described(schema: dict[str, Any]) -> dict[str, Any]:
    return {**request_body({"application/json": schema}), "parameters": [_TOKEN]}


@router.post(
    "/api/v1/{token}/telemetry",
    openapi_extra=_described({"anyOf": [_TELEMETRY, {"type": "array", "items": _TELEMETRY}]}),
)
async def post_telemetry(request: Request) -> Response:
    """Stores a flat object, one with `ts` and `values`, or an array of either. After a 400 the good ones are kept.

    It also takes the form of an Ecowitt weather station, which can send a token in its path alone.
    """
    return await _post(request, lambda body: read_station_form(body) if is_station_form(body) else read_telemetry(body))


@router.post(
    "/api/v1/{token}/attributes", openapi_extra=_described({"type": "object", "examples": [{"firmware": "v2"}]})
)
async def post_attributes(request: Request) -> Response:
    """Stores attributes as one reading, with `attributes.` before each name."""
    return await _post(request, read_attributes)


async def _post(request: Request, read: Callable[[bytes], Iterable[Draft | Rejection]]) -> Response:
    with Post(request) as post:
        await post.authorize(request.path_params["token"])
        if post.sender.scope.device_id is None:
            raise Forbidden("here the token names the device; make one with `sensorday token create --device ID`")
        post.read_options(None)
        verdict = await post.ingest(read(await post.body()))
    # ThingsBoard's clients know 200 and 400 alone.
    if verdict.rejected:
        return problem(400, rejections_in_words(verdict, lambda index: f"reading {index + 1}"))
    return verdict_response(verdict, 200)
