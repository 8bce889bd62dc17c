"""A message for a channel or a user, and its text at whatever length the channel's service takes."""

import secrets
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Literal

import msgspec
from msgspec.structs import replace

from sensorday.core.errors import amount
from sensorday.core.times import DAY, HOUR, MINUTE, SECOND

LINKED_PARTS = 5
"""So many parts of a message come with their links. The others have a line each."""
LISTED_PARTS = 65
DELAYED_AFTER = 15 * MINUTE


class Attachment(msgspec.Struct, frozen=True):
    name: str
    content_type: str
    data: bytes


class MessagePart(msgspec.Struct, frozen=True, omit_defaults=True):
    """What a message says of one matter, such as an alert."""

    heading: str
    text: str
    name: str = ""
    """What it is about. Where there is no room for `text`, this stands for it."""
    place: str | None = None
    links: tuple[tuple[str, str], ...] = ()
    """Each after its label, which may be empty."""
    action: tuple[str, str] | None = None
    """The label and the link of what a person should do next. Mail shows it as a button."""
    picture_key: str | None = None
    chart: bytes | None = None
    """A PNG, which mail shows."""
    tone: Literal["alarm", "news", "over"] = "news"
    incident: str | None = None
    """The same from an alarm to its end. Services that track incidents get it as their key."""
    topic: str | None = None
    """Once a later part on the same topic has been delivered, this one is out of date."""
    is_reminder: bool = False
    """It is needless as soon as a later part on its topic waits."""
    alerts: tuple[bytes, ...] = ()
    """JSON, for that list in the webhook's body."""
    code_hash: str | None = None
    """That of an invitation or a reset. No code is stored, so the link is made when the mail is sent."""


class Message(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    recipient_id: str = msgspec.field(name="channel_id")
    """A user, or a channel that has a URL."""
    created_us: int
    parts: tuple[MessagePart, ...]
    """The most urgent first."""
    link: str | None = None
    """Where to see all that it tells of."""
    attachments: tuple[Attachment, ...] = ()
    about: frozenset[str] = frozenset()
    """Messages that share one of these are delivered in the order of their `number`."""
    number: int = 0
    group: str | None = None
    """What it tells of. A user who has lost this group by the time of sending does not get it."""

    @property
    def key(self) -> str:
        return f"message#{self.number:012}#{self.id}"

    @property
    def title(self) -> str:
        if len(self.parts) == 1:
            return ", ".join(filter(None, (self.parts[0].heading, self.parts[0].name)))
        counts = [*Counter(part.heading for part in self.parts).items()]
        listed = "; ".join(f"{heading}, {amount(count, 'alert')}" for heading, count in counts[:3])
        return listed + (f"; {len(self.parts):,} in all" if len(counts) > 3 else "")

    def as_of(self, now_us: int) -> "Message":
        """One that has waited says so in its headings, which even the shortest text has."""
        if now_us - self.created_us < DELAYED_AFTER:
            return self
        age = length_text(now_us - self.created_us)
        parts = tuple(replace(part, heading=f"{part.heading} (as of {age} ago)") for part in self.parts)
        # Mail programs sort by this time, and would put the message far down the list.
        return replace(self, parts=parts, created_us=now_us)

    def text(self, fits: Callable[[str], bool] = bool) -> str:
        """The fullest text that fits. The title, with its count, and the link are the last to be cut."""
        return next((text for text in self._texts() if fits(text)), self.title[:1])

    def _texts(self) -> Iterator[str]:
        parts, title, link = self.parts, self.title, self.link
        if len(parts) == 1:
            link = parts[0].links[0][1] if parts[0].links else link
            yield f"{title}\n\n{_with_links(parts[0])}"
        head = f"{title}\n{link}" if link else title
        if len(parts) == 1:
            yield from (f"{head}\n{text}" for text in _shortened(parts[0].text))
        else:
            listed = min(len(parts), LISTED_PARTS)
            yield from (_layout(head, parts, described, listed) for described in range(listed, 0, -1))
            yield from (_layout(head, parts, 0, named) for named in range(listed, 0, -1))
        yield head
        counted = title if len(parts) == 1 else f"{amount(len(parts), 'alert')}. {title}"
        if link:
            yield from (f"{text}\n{link}" for text in _shortened(counted, least=40))
        yield from _shortened(counted)


def length_text(length_us: int) -> str:
    if length_us < MINUTE:
        return f"{length_us // SECOND} s"
    days, hours, minutes = length_us // DAY, length_us % DAY // HOUR, length_us % HOUR // MINUTE
    parts = [(days, "d"), (hours, "h")] if days else [(hours, "h"), (minutes, "min")]
    return " ".join(f"{number} {unit}" for number, unit in parts if number)


def new_message_id() -> str:
    return "msg_" + secrets.token_hex(12)


def _with_links(part: MessagePart) -> str:
    action = [": ".join(part.action)] if part.action else []
    return "\n".join([part.text, *action, *(label + link for label, link in part.links)])


def _layout(head: str, parts: Sequence[MessagePart], described: int, named: int) -> str:
    """Under each heading, the text of parts up to `described`, then the names of those up to `named`."""
    sections: dict[str, tuple[list[str], list[str]]] = {}
    for index, part in enumerate(parts[:named]):
        texts, names = sections.setdefault(part.heading, ([], []))
        if index < described:
            texts.append(_with_links(part) if index < LINKED_PARTS else part.text)
        else:
            names.append(f"{part.name} ({part.place})" if part.place else part.name)
    paragraphs = [head]
    for heading, (texts, names) in sections.items():
        listing = [f"{'Also ' if texts else ''}{', '.join(names)}."] if names else []
        paragraphs.append("\n".join([heading, *texts, *listing]))
    if len(parts) > named:
        paragraphs.append(f"And {len(parts) - named:,} more.")
    return "\n\n".join(paragraphs)


def _shortened(text: str, least: int = 10) -> Iterator[str]:
    """The text, then with ever more of its middle left out. Three dots, since an ellipsis halves what an SMS holds."""
    yield text
    length = len(text)
    while (length := length * 9 // 10) >= least:
        yield f"{text[: length - length // 3]}...{text[-(length // 3) :]}"
