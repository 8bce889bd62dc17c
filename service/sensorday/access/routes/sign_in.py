"""Signing in and out, and setting a password."""

from typing import Annotated

from fastapi import Depends
from pydantic import Field

from sensorday.access.people.model import User
from sensorday.access.people.passwords import MAX_CHARS, MIN_CHARS
from sensorday.access.people.sessions import session_id
from sensorday.access.routes.users import Email
from sensorday.core.answers import Answer, Instant, about
from sensorday.core.errors import Forbidden, NotFound, shown
from sensorday.core.times import to_datetime
from sensorday.http.dependencies import Anyone, Caller, IdPath, Stranger, bearer_token
from sensorday.http.openapi import problems
from sensorday.http.routing import TokenRouter
from sensorday.http.shapes import Shape

router = TokenRouter("people", faults=(400, 401, 403, 404, 429, 503))
open_router = TokenRouter("people", faults=(400, 503), needs_token=False)

_AGENT_CHARS = 200

NewPassword = Annotated[str, Field(description=f"{MIN_CHARS} to {MAX_CHARS} characters, and not a common one.")]
LinkCode = Annotated[str, Field(description="What follows `#invitation=` in the link.")]


async def _in_a_session(caller: Anyone) -> Caller:
    if caller.grant.user_id is None:
        raise Forbidden("this token is no user's session; sign in with POST /v1/sessions")
    return caller


SignedIn = Annotated[Caller, Depends(_in_a_session)]


class Credentials(Shape):
    max_bytes = 2**13

    browser: Annotated[str, Field(min_length=22, max_length=100)] | None = Field(
        None, description="A random key that the client keeps. Once known, strangers' guesses do not slow it."
    )


class SessionRequest(Credentials):
    email: Email
    password: str


class PasswordRequest(Credentials):
    code: LinkCode
    password: NewPassword


class PasswordChange(Credentials):
    current: str
    password: NewPassword


class ResetRequest(Shape):
    max_bytes = Credentials.max_bytes

    email: Email


class ResetAnswer(Answer):
    sends_mail: Annotated[bool, about("False if the service has no mail server, so that no link will come.")]


class LinkRequest(Shape):
    max_bytes = Credentials.max_bytes

    code: LinkCode


class LinkOwner(Answer):
    email: str


class NewSession(Answer):
    token: Annotated[str, about("A bearer token that follows its user's rights. It is not shown again.")]
    expires_at: Instant


class SessionAnswer(Answer):
    id: str
    created_at: Instant
    expires_at: Instant
    user_agent: str
    current: Annotated[bool, about("It is the one that asks.")]


class SessionList(Answer):
    sessions: list[SessionAnswer]


@open_router.post("/v1/sessions", status_code=201, responses=problems(401, 429))
async def create_session(caller: Stranger, body: SessionRequest) -> NewSession:
    """Signs in, for 30 days."""
    agent = caller.request.headers.get("user-agent", "")[:_AGENT_CHARS]
    async with caller.app.disk.using_reserve():  # Whoever can mend a full disk has to get in.
        session, secret = await caller.app.sign_in.begin_session(body.email, body.password, body.browser, agent)
    return NewSession(secret, to_datetime(session.expires_us))


@open_router.post("/v1/password-links")
async def check_password_link(caller: Stranger, body: LinkRequest) -> LinkOwner:
    """Tells whose password the code of an invitation or a reset would set. It does not use the code up."""
    return LinkOwner(await caller.app.sign_in.address_of(body.code))


@open_router.post("/v1/password")
async def set_password(caller: Stranger, body: PasswordRequest) -> None:
    """Sets a password with the code of an invitation or a reset, and ends the user's sessions."""
    async with caller.app.disk.using_reserve():
        await caller.app.sign_in.use_code(body.code, body.password, body.browser)


@open_router.post("/v1/password-resets", status_code=202)
async def ask_for_reset(caller: Stranger, body: ResetRequest) -> ResetAnswer:
    """Mails a link to the address, if a user with a password has it. The answer is the same for every address."""
    if caller.app.recipients.can_mail():
        await caller.app.sign_in.ask_for_reset(body.email)
    return ResetAnswer(caller.app.recipients.can_mail())


@router.post("/v1/password-changes")
async def change_password(caller: SignedIn, body: PasswordChange) -> None:
    """Changes the password of the user who is signed in, and ends their other sessions."""
    user, secret = await _signed_in(caller)
    async with caller.app.disk.using_reserve():
        await caller.app.sign_in.change_password(user, secret, body.current, body.password, body.browser)


@router.get("/v1/sessions")
async def list_sessions(caller: SignedIn) -> SessionList:
    """The sessions of the user who is signed in, newest first."""
    user, secret = await _signed_in(caller)
    own_id = session_id(secret)
    return SessionList(
        [
            SessionAnswer(one.id, to_datetime(one.created_us), to_datetime(one.expires_us), one.agent, one.id == own_id)
            for one in await caller.app.sessions.of(user)
        ]
    )


@router.delete("/v1/sessions/{id}")
async def end_session(caller: SignedIn, asked_id: IdPath) -> None:
    """Ends one of the user's own sessions. The id `current` signs out."""
    user, secret = await _signed_in(caller)
    chosen = session_id(secret) if asked_id == "current" else asked_id
    async with caller.app.disk.using_reserve():
        if not await caller.app.sessions.end(user.id, lambda one: one == chosen):
            raise NotFound(f"you have no session {shown(asked_id)}; GET /v1/sessions lists their ids")
        await caller.app.audit.record(caller.grant, "session.end", None, {"id": chosen, "groups": user.groups})


async def _signed_in(caller: Caller) -> tuple[User, str]:
    """The user, and the secret of their session."""
    assert caller.grant.user_id
    secret = bearer_token(caller.request.headers["authorization"]) or ""
    return await caller.app.users.find(caller.grant, caller.grant.user_id), secret
