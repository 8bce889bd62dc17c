"""Signing in, and setting a password. No answer, nor the time that it takes, tells whether an address has a user."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from sensorday.access.audit import Audit
from sensorday.access.people.guesses import Guesses
from sensorday.access.people.model import USER_PREFIX, Session, User
from sensorday.access.people.passwords import HashQueue, find_by_password, hash_new_password
from sensorday.access.people.records import UserRecords
from sensorday.access.people.sessions import Sessions, session_id
from sensorday.access.records import hash_secret
from sensorday.core.errors import Forbidden, Invalid, TooManyTries, Unauthenticated, Unavailable
from sensorday.core.tasks import Background
from sensorday.store.conditions import Condition

SendMail = Callable[[str, str, str, str | None], Awaitable[None]]
"""Puts a mail in the outbox. Takes a user's id, a heading, a text and any code to link to, which is not stored."""

_BAD_CODE = "this link has expired, or has been used or replaced; ask for a new one"
_WRONG_CURRENT = "the current password is wrong; type it again"


@dataclass(eq=False)
class SignIn:
    """A browser may send a random key of its own. One that has signed in before is counted and queued apart from
    strangers, so their guesses cannot keep its user out. OWASP calls this a device cookie."""

    _users: UserRecords
    _sessions: Sessions
    _guesses: Guesses
    _audit: Audit
    _background: Background
    _send_mail: SendMail
    _for_strangers: HashQueue = field(default_factory=HashQueue)
    _for_the_known: HashQueue = field(default_factory=HashQueue)

    async def begin_session(self, email: str, password: str, browser: str | None, agent: str) -> tuple[Session, str]:
        """The session and its secret."""
        users, browser_hash = await self._with_address(email), hash_secret(browser or "")
        if known := [user for user in users if browser_hash in user.browsers]:
            user = await self._check(password, known, "known", known[0].id + browser_hash)
            # It may be the password of another user with this address, to whom the browser is a stranger. That is
            # tried even if there is none, or the time would tell.
            with suppress(TooManyTries):
                user = user or await self._check(password, users, "address", email)
        else:
            user = await self._check(password, users, "address", email)
        if not user:
            raise Unauthenticated("the address or the password is wrong; check both, or reset the password")
        if browser:
            await self._users.note_browser(user, browser_hash)
        session, secret = await self._sessions.begin(user, agent)
        await self._audit.record(user.grant, "session.begin", None, {"id": session.id, "groups": user.groups})
        return session, secret

    async def ask_for_reset(self, email: str) -> None:
        """One who has no password needs an invitation, so a restore cannot let a removed user back in."""

        async def mail_link(user: User) -> None:
            if code := await self._users.new_code(user, "reset"):
                text = (
                    f"Someone asked to reset the password of {user.name} ({', '.join(user.groups) or 'all devices'}). "
                    "The link works once, within an hour. If that was not you, do nothing: your password stays."
                )
                await self._send_mail(user.id, "Reset your Sensorday password", text, code)

        for user in (await self._users.all()).values():
            if user.email == email and user.password_hash:
                self._background.start(mail_link(user))

    async def address_of(self, code: str) -> str:
        if not (found := await self._users.with_code(code)):
            raise Invalid(_BAD_CODE)
        return found[0].email

    async def use_code(self, code: str, password: str, browser: str | None) -> None:
        found = await self._users.with_code(code)
        if not found or not (user := await self._set_password(found[0], password, browser, found[1])):
            raise Invalid(_BAD_CODE)
        await self._sessions.end(user.id)

    async def change_password(self, user: User, secret: str, current: str, password: str, browser: str | None) -> None:
        """Ends every session but the one with this secret."""
        if not await self._check(current, [user], "known", user.id):
            raise Forbidden(_WRONG_CURRENT)
        if not (changed := await self._set_password(user, password, browser)):
            raise Forbidden(_WRONG_CURRENT)
        await self._sessions.carry_over(changed, secret)
        await self._sessions.end(user.id, lambda one: one != session_id(secret))

    async def _with_address(self, email: str) -> list[User]:
        user_ids = [user.id for user in (await self._users.all()).values() if user.email == email]
        return [user for user in await self._users.fresh(user_ids or [USER_PREFIX]) if user.email == email]

    async def _check(self, password: str, users: Sequence[User], kind: str, subject: str) -> User | None:
        queue = self._for_the_known if kind == "known" else self._for_strangers
        with queue.admitted():
            await self._guesses.count(kind, subject)
            user = await queue.run(find_by_password, password, users)
        if user:
            await self._guesses.take_back(kind, subject)
        return user

    async def _set_password(
        self, user: User, password: str, browser: str | None, only_if: Condition | None = None
    ) -> User | None:
        with self._for_the_known.admitted():
            same_address = await self._with_address(user.email)
            hashed = await self._for_the_known.run(hash_new_password, password, user, same_address)
        if changed := await self._users.set_password(user, hashed, only_if):
            if browser:
                await self._users.note_browser(changed, hash_secret(browser))
            await self._audit.record(user.grant, "user.password", None, {"id": user.id, "groups": user.groups})
            if user.password_hash:
                text = f"The password of {user.name} was changed. If that was not you, reset it, and tell your admin."
                with suppress(Unavailable):  # The password is set, so the old sessions must still be ended.
                    await self._send_mail(user.id, "Your Sensorday password was changed", text, None)
        return changed
