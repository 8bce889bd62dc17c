"""Making, listing and revoking tokens."""

from typing import Annotated

from fastapi import Path, Query, Response

from sensorday.api import models
from sensorday.api.dependencies import Admin, NoParameters, json_response, token_router
from sensorday.api.openapi import BEARER, REPEATABLE, problems, ref, request_body
from sensorday.domain.access import WHOLE_FLEET, Grant, Scope
from sensorday.domain.errors import Invalid
from sensorday.formats.settings import json_token

router = token_router("tokens")


class TokenParameters(models.Shape):
    deviceId: models.DeviceId | None = None


@router.post(
    "/v1/tokens",
    status_code=201,
    response_model=models.NewToken,
    responses=problems(408, 413),
    openapi_extra=BEARER | REPEATABLE | request_body({"application/json": ref(models.TokenRequest)}),
)
async def create_token(caller: Admin, _: NoParameters) -> Response:
    """Makes a token. This answer is the only time that its secret is shown."""
    body = await caller.json(models.TokenRequest)
    if body.deviceId is not None and body.groups:
        raise Invalid("a token is for one device or for groups; leave out deviceId or groups")
    scope = Scope(device_id=body.deviceId, groups=tuple(dict.fromkeys(body.groups or ())))
    for group in scope.groups:
        await caller.app.fleet.check_group_name(group)
    grant = Grant(body.role, WHOLE_FLEET if scope == Scope() else scope, body.expiresAt)
    token, secret = await caller.app.access.create_token(
        grant, body.name, by=caller.grant, digits=caller.unique_hex(40)
    )
    return json_response(json_token(token) | {"token": secret}, 201)


@router.get("/v1/tokens", response_model=models.TokenList, openapi_extra=BEARER)
async def list_tokens(caller: Admin, params: Annotated[TokenParameters, Query()]) -> Response:
    """All tokens, or one device's, oldest first."""
    return json_response(
        {"tokens": [json_token(token) for token in await caller.app.access.list_tokens(params.deviceId)]}
    )


@router.delete("/v1/tokens/{id}", status_code=204, openapi_extra=BEARER)
async def revoke_token(caller: Admin, token_id: Annotated[str, Path(alias="id")], _: NoParameters) -> Response:
    """Revokes a token, on every replica within 30 seconds."""
    await caller.app.access.revoke_token(token_id, by=caller.grant)
    return Response(status_code=204)
