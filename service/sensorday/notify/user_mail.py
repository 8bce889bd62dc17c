"""Mail to users about signing in: invitations, resets and the notice of a changed password."""

from collections.abc import Callable
from dataclasses import dataclass

from msgspec.structs import replace

from sensorday.access.people.records import UserRecords
from sensorday.access.records import hash_secret
from sensorday.notify.delivery import Delivery
from sensorday.notify.messages import Message, MessagePart, new_message_id
from sensorday.notify.recipients import Recipient


@dataclass(eq=False)
class UserMail:
    _users: UserRecords
    _delivery: Delivery
    _base_url: Callable[[], str]
    _clock: Callable[[], int]

    def __post_init__(self) -> None:
        self._delivery.revisers.append(self._with_password_link)

    async def send(self, user_id: str, heading: str, text: str, code: str | None) -> None:
        """Does nothing unless mail is set up."""
        if self._delivery.mail:
            part = MessagePart(heading, text, code_hash=code and hash_secret(code))
            await self._delivery.post([Message(new_message_id(), user_id, self._clock(), (part,))])

    async def _with_password_link(self, message: Message, user: Recipient) -> Message:
        """The mail is dropped once its invitation or reset has been used, replaced or voided, or has expired."""
        if not message.parts or not (code_hash := message.parts[0].code_hash):
            return message
        code = await self._users.code_for_mail(user.id, code_hash)
        part = replace(message.parts[0], action=("Choose a password", f"{self._base_url()}/#invitation={code}"))
        return replace(message, parts=(part,) if code else ())
