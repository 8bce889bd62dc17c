"""Making, listing and revoking tokens."""

from typing import Annotated, Any

from fastapi import Path, Query, Response

from sensorday.api import models
from sensorday.api.dependencies import Admin, NoParameters, json_response, token_router
from sensorday.api.openapi import BEARER, problems, ref, request_body
from sensorday.domain.access import WHOLE_FLEET, Grant, Scope, Token
from sensorday.domain.times import format_time

router = token_router("tokens")


class TokenParameters(models.Shape):
    deviceId: models.DeviceId | None = None


@router.post(
    "/v1/tokens",
    status_code=201,
    response_model=models.NewToken,
    responses=problems(408, 413),
    openapi_extra=BEARER | request_body({"application/json": ref(models.TokenRequest)}),
)
async def create_token(caller: Admin, _: NoParameters) -> Response:
    """Makes a token. This answer is the only time that its secret is shown."""
    body = await caller.json(models.TokenRequest)
    scope = WHOLE_FLEET if body.deviceId is None else Scope(device_id=body.deviceId)
    token, secret = await caller.app.access.create_token(Grant(body.role, scope), body.name)
    return json_response(_json_token(token) | {"token": secret}, 201)


@router.get("/v1/tokens", response_model=models.TokenList, openapi_extra=BEARER)
async def list_tokens(caller: Admin, params: Annotated[TokenParameters, Query()]) -> Response:
    """All tokens, or one device's, oldest first."""
    return json_response(
        {"tokens": [_json_token(token) for token in await caller.app.access.list_tokens(params.deviceId)]}
    )


@router.delete("/v1/tokens/{id}", status_code=204, openapi_extra=BEARER)
async def revoke_token(caller: Admin, token_id: Annotated[str, Path(alias="id")], _: NoParameters) -> Response:
    """Revokes a token, on every replica within 30 seconds."""
    await caller.app.access.revoke_token(token_id)
    return Response(status_code=204)


def _json_token(token: Token) -> dict[str, Any]:
    return {
        "id": token.id,
        "role": token.grant.role,
        "deviceId": token.grant.scope.device_id,
        "name": token.name,
        "createdAt": format_time(token.created_us),
    }
