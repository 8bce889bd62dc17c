"""Making, listing and revoking tokens."""

from typing import Annotated

from msgspec.structs import asdict
from pydantic import Field

from sensorday.access.model import WHOLE_FLEET, Grant, Role, Scope, TokenAnswer, token_answer
from sensorday.core.answers import Answer, about
from sensorday.core.errors import Invalid
from sensorday.http.dependencies import Admin, IdPath
from sensorday.http.openapi import REPEATABLE
from sensorday.http.routing import TokenRouter
from sensorday.http.shapes import DeviceId, InstantUs, Label, Shape

router = TokenRouter("tokens")


class TokenParameters(Shape):
    deviceId: DeviceId | None = None


class TokenRequest(Shape):
    role: Role
    deviceId: DeviceId | None = Field(None, description="Limits the token to one device.")
    groups: Annotated[list[Label], Field(min_length=1, max_length=100)] | None = Field(
        None, description="Limits it to the devices that are in these groups. A device that it creates joins the first."
    )
    expiresAt: InstantUs | None = None
    name: Label | None = Field(None, description="A reminder of who has it.", examples=["Grafana"])


class NewToken(TokenAnswer):
    token: Annotated[str, about("The secret. It is not shown again.")]


class TokenList(Answer):
    tokens: list[TokenAnswer]


@router.post("/v1/tokens", status_code=201, openapi_extra=REPEATABLE)
async def create_token(caller: Admin, body: TokenRequest) -> NewToken:
    """Makes a token. This answer is the only time that its secret is shown."""
    if body.deviceId is not None and body.groups:
        raise Invalid("a token is for one device or for groups; leave out deviceId or groups")
    scope = Scope(device_id=body.deviceId, groups=tuple(dict.fromkeys(body.groups or ())))
    for group in scope.groups:
        await caller.app.fleet.check_group_name(group)
    grant = Grant(body.role, WHOLE_FLEET if scope == Scope() else scope, body.expiresAt)
    token, secret = await caller.app.access.create_token(
        grant, body.name, by=caller.grant, digits=caller.unique_hex(40)
    )
    return NewToken(**asdict(token_answer(token)), token=secret)


@router.get("/v1/tokens")
async def list_tokens(caller: Admin, params: TokenParameters) -> TokenList:
    """All tokens, or one device's, oldest first."""
    return TokenList([token_answer(token) for token in await caller.app.access.list_tokens(params.deviceId)])


@router.delete("/v1/tokens/{id}")
async def revoke_token(caller: Admin, token_id: IdPath) -> None:
    """Revokes a token, on every replica within 30 seconds."""
    await caller.app.access.revoke_token(token_id, by=caller.grant)
