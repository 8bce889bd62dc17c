"""Webhooks of LoRaWAN network servers."""

from typing import Any

from fastapi import APIRouter, Request, Response

from sensorday.core.readings import Draft
from sensorday.http.openapi import BEARER, answers, parameter, problems, request_body
from sensorday.ingest.formats.lorawan import read_chirpstack, read_things_stack
from sensorday.ingest.routes.posting import Post, VerdictAnswer, verdict_response

router = APIRouter(
    tags=["webhooks"],
    responses={
        201: answers(VerdictAnswer, description="The uplink is stored."),
        207: answers(VerdictAnswer, description="Part of its buffered history is rejected."),
        204: {"description": "Not an uplink, and ignored."},
        422: answers(VerdictAnswer, description="The uplink is rejected."),
        **problems(400, 401, 403, 408, 413, 503),
    },
)

_THINGS_STACK = {
    "end_device_ids": {"device_id": "north-field", "dev_eui": "70B3D57ED0001A2B"},
    "received_at": "2026-03-01T00:30:00.123456789Z",
    "uplink_message": {"decoded_payload": {"temperature": 21.5}, "rx_metadata": [{"rssi": -97, "snr": 7.25}]},
}
_CHIRPSTACK = {
    "deviceInfo": {"deviceName": "North field", "devEui": "70b3d57ed0001a2b"},
    "time": "2026-03-01T00:30:00.123456789+00:00",
    "object": {"temperature": 21.5},
    "rxInfo": [{"rssi": -97, "snr": 7.25}],
}


def _described(example: dict[str, Any], *parameters: dict[str, Any]) -> dict[str, Any]:
    body = request_body({"application/json": {"type": "object", "examples": [example]}})
    return {**BEARER, **body, "parameters": list(parameters)}


@router.post("/v1/webhooks/things-stack", status_code=201, openapi_extra=_described(_THINGS_STACK))
async def post_things_stack(request: Request) -> Response:
    """Stores an uplink from The Things Stack under its DevEUI, with the strongest gateway's RSSI and SNR."""
    with Post(request) as post:
        await post.authorize()
        return await _answer(post, read_things_stack(await post.body()))


@router.post(
    "/v1/webhooks/chirpstack",
    status_code=201,
    openapi_extra=_described(_CHIRPSTACK, parameter("event", "ChirpStack adds it. `up` is stored.", examples=["up"])),
)
async def post_chirpstack(request: Request) -> Response:
    """Stores an uplink from ChirpStack v4 under its DevEUI, with the strongest gateway's RSSI and SNR."""
    with Post(request) as post:
        await post.authorize()
        return await _answer(post, read_chirpstack(await post.body(), post.query.get("event")))


async def _answer(post: Post, drafts: list[Draft]) -> Response:
    return verdict_response(await post.ingest(drafts)) if drafts else Response(status_code=204)
