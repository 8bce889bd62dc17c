"""Inviting, listing, changing and removing users."""

import re
from typing import Annotated

from msgspec.structs import asdict
from pydantic import AfterValidator, Field

from sensorday.access.people.model import USER_PREFIX, User, UserAnswer, UserRole, user_answer
from sensorday.core.answers import Answer, NextCursor, about
from sensorday.core.errors import Invalid, shown
from sensorday.http.dependencies import Caller, IdPath, Manager, PageParameters, service_of
from sensorday.http.openapi import REPEATABLE, json_body, problems
from sensorday.http.records import AnyFields, read_edits
from sensorday.http.routing import TokenRouter
from sensorday.http.shapes import Label, Shape
from sensorday.notify.model import may_know
from sensorday.notify.recipients import Use

router = TokenRouter("people")

# One plain address: nothing that a mail header could take for a second one, a name or a comment.
_ADDRESS = r"[A-Za-z0-9_%+'-]+(?:\.[A-Za-z0-9_%+'-]+)*@[A-Za-z0-9-]+(?:\.[A-Za-z0-9-]+)*"


def _address(text: str) -> str:
    if not re.fullmatch(_ADDRESS, text.strip()):
        raise ValueError("give one mail address in ASCII, such as night@example.com")
    return text.strip().lower()


Email = Annotated[str, Field(max_length=254, examples=["night@example.com"]), AfterValidator(_address)]
Groups = Annotated[list[Label], Field(min_length=1, max_length=100)]


class UserRequest(Shape):
    email: Email
    name: Label = Field(examples=["Night duty"])
    role: UserRole
    groups: Groups | None = Field(None, description="Without them: the whole fleet.")


class UserPatch(Shape):
    """JSON Merge Patch. Only `groups` can be removed."""

    email: Email | None = Field(None, description="Only an admin changes it.")
    name: Label | None = None
    role: UserRole | None = None
    groups: Groups | None = Field(None, description="Null: the whole fleet.")


class Confirmation(Shape):
    confirm: bool = Field(False, description="True goes ahead with what an answer of 409 has listed.")


Link = Annotated[str, about("It sets the password, once and within three days.", example="URL/#invitation=CODE")]


class Invitation(Answer):
    invitation: Link
    mailed: Annotated[bool, about("Whether mail is set up, so that the link is on its way to the user too.")]


class NewUser(UserAnswer):
    invitation: Link
    mailed: bool


class UserList(Answer):
    users: list[UserAnswer]
    next_cursor: NextCursor


@router.post("/v1/users", status_code=201, openapi_extra=REPEATABLE)
async def create_user(caller: Manager, body: UserRequest) -> NewUser:
    """Adds a user, who chooses a password through the link in the answer."""
    user_id, groups = USER_PREFIX + caller.unique_hex(12), await _groups(caller, body.groups)
    user = User(user_id, body.email, body.name, body.role, groups, caller.app.clock())
    user, code = await caller.app.users.add(caller.grant, user)
    return NewUser(**asdict(user_answer(user)), **asdict(_invitation(caller, code)))


@router.get("/v1/users")
async def list_users(caller: Manager, params: PageParameters) -> UserList:
    """The users who have no more than the caller's own rights, oldest first."""
    every = await caller.app.users.within(caller.grant)
    users, cursor = params.page_of(caller.cursors("users"), every, lambda one: [one.created_us, one.id])
    return UserList([user_answer(user) for user in users], cursor)


@router.get("/v1/users/{id}")
async def get_user(caller: Manager, user_id: IdPath) -> UserAnswer:
    """One user."""
    return user_answer(await caller.app.users.find(caller.grant, user_id))


@router.patch("/v1/users/{id}", responses=problems(409), openapi_extra=json_body(UserPatch, is_patch=True))
async def patch_user(caller: Manager, user_id: IdPath, params: Confirmation) -> UserAnswer:
    """Changes a user. Their sessions follow within 30 seconds, and new rights void a link that is still unused.

    It asks first before it gives them more than the manager who invited them has, since that voids their password,
    and before it ends the public links, tokens and invitations that they made and could no longer make.
    """
    body = read_edits(UserPatch, await caller.json(AnyFields), await get_user(caller, user_id))
    fields = body.model_dump(exclude_unset=True)
    if "groups" in fields:
        fields["groups"] = await _groups(caller, body.groups)
    if None in fields.values():
        raise Invalid("a user needs an email, a name and a role; leave out those that stay as they are")
    return user_answer(await caller.app.users.change(caller.grant, user_id, fields, is_confirmed=params.confirm))


@router.post("/v1/users/{id}/invitation", status_code=201)
async def invite_user_again(caller: Manager, user_id: IdPath) -> Invitation:
    """Makes a link in place of the last. For a user who has a password, only an admin may."""
    return _invitation(caller, await caller.app.users.invite_again(caller.grant, user_id))


@router.delete("/v1/users/{id}", responses=problems(409))
async def delete_user(caller: Manager, user_id: IdPath, params: Confirmation) -> None:
    """Removes a user for good, ends their sessions, and revokes the public links and tokens that they made, except
    `write` tokens. It asks first if there are any, if their invitations end, or if anything has nobody left to tell.
    """
    user = await caller.app.users.find(caller.grant, user_id)
    untold = sorted({_use_text(caller, use) for use in await caller.app.recipients.left_with_nobody(user.id)})
    await caller.app.users.remove(caller.grant, user, untold, is_confirmed=params.confirm)


def _use_text(caller: Caller, use: Use) -> str:
    """What is for more than a manager's groups may have another customer in its name."""
    if may_know(caller.grant.scope, use.groups):
        return f"the {use.kind} {shown(use.name)}"
    return f"a {use.kind} that an admin looks after"


async def _groups(caller: Caller, names: list[str] | None) -> tuple[str, ...]:
    if caller.grant.scope.whole_fleet:  # The check's answer may name another customer's group.
        for name in names or ():
            await caller.app.fleet.check_group_name(name)
    return tuple(dict.fromkeys(names or ()))


def _invitation(caller: Caller, code: str) -> Invitation:
    """The caller is shown the address that they came by. The mail has the service's own."""
    link = f"{service_of(caller.request).base_url(caller.request)}/#invitation={code}"
    return Invitation(link, mailed=caller.app.recipients.can_mail())
