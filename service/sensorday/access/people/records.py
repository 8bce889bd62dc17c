"""Users in the table. A removed one leaves an item that says only that, so that no restore brings them back."""

import re
import secrets
from collections.abc import Callable, Collection, Iterable
from typing import Literal, get_args

import msgspec

from sensorday.access.model import Grant
from sensorday.access.people.model import USER_PREFIX, User, UserRole
from sensorday.access.records import hash_secret
from sensorday.core.errors import Invalid
from sensorday.core.times import DAY, HOUR, MINUTE
from sensorday.store.changes import Changes, RecordCache
from sensorday.store.conditions import Condition, Joined, Not, Test, exists
from sensorday.store.layout import read_all
from sensorday.store.ports import Attributes, Change, Table

USERS = "#users"

CodeKind = Literal["invitation", "reset"]
"""An invitation is made by a manager or an admin, and a reset is asked for by anyone, so neither voids the other."""

CODE_LIFETIMES: dict[CodeKind, int] = {"invitation": 3 * DAY, "reset": HOUR}
_RESET_EVERY = 5 * MINUTE
_CODES = [name for kind in CODE_LIFETIMES for name in (kind, f"{kind}At", f"{kind}By", f"{kind}Mailed")]
_RIGHTS = ("email", "name", "role", "groups", "createdAt", "changedAt")
PASSWORD = ("password", "passwordAt")
_INVITER = "inviterGroups"
_KNOWN_BROWSERS = 10
_IS_USER = exists("email")
_SECRET = re.compile(r"s[cs]_([0-9a-f]{12})[0-9a-f]{40}")


def new_user_secret(prefix: Literal["sc_", "ss_"], user_id: str) -> str:
    """A code or a session's token: the user's id, by which it is found, and 160 random bits."""
    return prefix + user_id.removeprefix(USER_PREFIX) + secrets.token_hex(20)


def owner_of(secret: str) -> str | None:
    return USER_PREFIX + match[1] if (match := _SECRET.fullmatch(secret)) else None


def read_user(user_id: str, item: Attributes | None) -> User | None:
    if not item or "email" not in item:
        return None
    groups, inviter = (tuple(msgspec.json.decode(item.get(name, "[]"))) for name in ("groups", _INVITER))
    secret = item.get("password") or None, item.get("passwordAt", 0), tuple(item.get("browsers", "").split())
    return User(user_id, item["email"], item["name"], item["role"], groups, item["createdAt"], *secret, inviter)


def lasting_part(item: Attributes) -> Attributes:
    """What a backup holds of a user: no code, and no known browser."""
    return {name: item[name] for name in (*_RIGHTS, *PASSWORD, _INVITER, "removedAt") if name in item}


def check_saved(item: Attributes) -> None:
    """Raises `Invalid` unless `lasting_part` could have given it."""
    is_user = item.keys() - {_INVITER} in ({*_RIGHTS}, {*_RIGHTS, *PASSWORD}) and item["role"] in get_args(UserRole)
    has_types = all(type(value) is (int if name.endswith("At") else str) for name, value in item.items())
    if not has_types or not (is_user or item.keys() == {"removedAt"}):
        raise Invalid("a user's record is not whole")
    for name in ("groups", _INVITER):
        msgspec.json.decode(item.get(name, "[]"), type=list[str])


class UserRecords:
    def __init__(self, table: Table, changes: Changes, clock: Callable[[], int]) -> None:
        self._table = table
        self._changes = changes
        self._clock = clock
        self._cache = RecordCache(changes, self._load)

    async def all(self) -> dict[str, User]:
        """Cached, so it may lag a moment behind another replica."""
        return await self._cache.get(USERS)

    async def reload(self) -> dict[str, User]:
        return (await self._cache.reload([USERS]))[USERS]

    async def fresh(self, user_ids: Iterable[str]) -> list[User]:
        """Oldest first."""
        items = await self._table.get_many((USERS, user_id) for user_id in user_ids)
        users = [user for (_, user_id), item in items.items() if (user := read_user(user_id, item))]
        return sorted(users, key=lambda user: user.created_us)

    async def save(self, user: User, *, is_new: bool, voids_codes: bool = False) -> User | None:
        """None if the user has been removed. One who outranks their inviter loses their password in the same write."""
        fields: Attributes = {"email": user.email, "name": user.name, "role": user.role, "createdAt": user.created_us}
        fields |= {"groups": _encoded(user.groups), "changedAt": self._clock()}
        if user.outranks_inviter:
            fields |= {"password": "", "passwordAt": max(self._clock(), user.password_us + 1), _INVITER: "[]"}
        change = Change(fields, remove=_CODES if voids_codes else ())
        return await self._update(user.id, change, Not(exists("removedAt")) if is_new else _IS_USER)

    async def remove(self, user_id: str) -> None:
        await self._table.put([(USERS, user_id, {"removedAt": self._clock()})])
        await self._changes.announce([USERS])

    async def new_code(self, user: User, kind: CodeKind, by: Grant | None = None) -> str | None:
        """It replaces the last of its kind. `by` is who will be shown it.

        None if the user has been removed or given other groups meanwhile, or for a reset within minutes of the last.
        """
        code, now_us = new_user_secret("sc_", user.id), self._clock()
        only_if: list[Condition] = [Test("groups", "=", (_encoded(user.groups),))]
        if kind == "reset":
            only_if.append(Not(Test("resetAt", "BETWEEN", (now_us - _RESET_EVERY, now_us + _RESET_EVERY))))
        inviter = {_INVITER: _encoded(by.scope.groups)} if by and by.scope.groups else {}
        shown_to = by.holder_id if by else None
        change = Change({kind: hash_secret(code), f"{kind}At": now_us, f"{kind}By": shown_to or "", **inviter})
        return code if await self._table.update(USERS, user.id, change, _all(only_if)) else None

    async def code_for_mail(self, user_id: str, code_hash: str) -> str | None:
        """A second code, which is good for just as long as the one with this hash. None if that no longer is."""
        item, code = await self._table.get(USERS, user_id) or {}, new_user_secret("sc_", user_id)
        for kind in self._live_kinds(item):
            change, only_if = Change({f"{kind}Mailed": code_hash + hash_secret(code)}), Test(kind, "=", (code_hash,))
            if item[kind] == code_hash and await self._table.update(USERS, user_id, change, only_if):
                return code
        return None

    async def with_code(self, code: str) -> tuple[User, Condition] | None:
        """The user whose code it is, while it is good, and the condition that it has not been used since."""
        if (user_id := owner_of(code)) and (user := read_user(user_id, item := await self._table.get(USERS, user_id))):
            assert item
            for kind in self._live_kinds(item):
                is_mailed = item.get(f"{kind}Mailed") == item[kind] + hash_secret(code)
                if is_mailed or (item[kind] == hash_secret(code) and await self._may_use(item.get(f"{kind}By"), user)):
                    return user, Test(kind, "=", (item[kind],))
        return None

    async def invited_by(self, inviter: User) -> list[User]:
        """The others for whom the inviter was shown a code that is still good."""
        rows = [row for row in await read_all(self._table, USERS) if row[1].get("invitationBy") == inviter.id]
        users = (read_user(user_id, item) for user_id, item in rows if "invitation" in self._live_kinds(item))
        return [user for user in users if user and user.id != inviter.id and inviter.may_invite(user)]

    async def _may_use(self, inviter_id: str | None, user: User) -> bool:
        """The code that an inviter was shown ends with their rights. They have not seen the one in the mail."""
        return not inviter_id or any(one.may_invite(user) for one in await self.fresh([inviter_id]))

    def _live_kinds(self, item: Attributes) -> list[CodeKind]:
        lifetimes = CODE_LIFETIMES.items()
        return [kind for kind, length_us in lifetimes if kind in item and self._clock() < item[f"{kind}At"] + length_us]

    async def set_password(self, user: User, hashed: str, only_if: Condition | None = None) -> User | None:
        """Voids their codes and sessions, and forgets their browsers. By default, only if it is as `user` has it."""
        only_if = only_if or Test("passwordAt", "=", (user.password_us,))
        fields = {"password": hashed, "passwordAt": max(self._clock(), user.password_us + 1)}
        return await self._update(user.id, Change(fields, remove=[*_CODES, "browsers"]), only_if)

    async def note_browser(self, user: User, browser_hash: str) -> None:
        browsers = list(dict.fromkeys([browser_hash, *user.browsers]))[:_KNOWN_BROWSERS]
        if tuple(browsers) != user.browsers:
            only_if = Test("passwordAt", "=", (user.password_us,))
            await self._table.update(USERS, user.id, Change({"browsers": " ".join(browsers)}), only_if)

    async def restore(self, user_id: str, saved: Attributes) -> None:
        """A removal stands, whichever side has it. Of the rights, and of the password, the later one stays."""
        if "removedAt" in saved:
            await self.remove(user_id)
        for names, void in ((_RIGHTS, _CODES), ((_INVITER, *PASSWORD), ["browsers"])):
            if (at := names[-1]) in saved:
                is_later = _all([Not(exists("removedAt")), Not(Test(at, ">=", (saved[at],)))])
                fields = {name: saved[name] for name in names if name in saved}
                await self._update(user_id, Change(fields, remove=void), is_later)

    async def _update(self, user_id: str, change: Change, only_if: Condition) -> User | None:
        item = await self._table.update(USERS, user_id, change, only_if)
        await self._changes.announce([USERS])
        return read_user(user_id, item)

    async def _load(self, _: Collection[str]) -> dict[str, dict[str, User]]:
        rows = await read_all(self._table, USERS)
        return {USERS: {user_id: user for user_id, item in rows if (user := read_user(user_id, item))}}


def _encoded(groups: tuple[str, ...]) -> str:
    return msgspec.json.encode(groups).decode()


def _all(conditions: list[Condition]) -> Condition:
    return Joined("AND", tuple(conditions)) if len(conditions) > 1 else conditions[0]
