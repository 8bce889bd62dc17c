"""E-mail, push and chat, through Apprise. It blocks and is slow to import, so all of it runs in threads."""

import asyncio
import logging
import re
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from typing import Any, TypeVar

from cachetools import LRUCache
from msgspec.structs import replace

from sensorday.core.errors import Invalid
from sensorday.notify.messages import LINKED_PARTS, Attachment, Message
from sensorday.notify.model import check_host, hosts, url_options
from sensorday.notify.webhook import TIMEOUT_SECONDS, NotDelivered

T = TypeVar("T")

# One message may take several requests: a login, an upload, one for each recipient.
_TOTAL_SECONDS = 4 * TIMEOUT_SECONDS
# Where Apprise's limit is not the service's. It takes one SMS for Twilio, and ntfy turns longer texts into files.
_LIMITS = {"twilio": 1600, "ntfy": 4096, "ntfys": 4096}
# A service that calls a text wrong or too large is offered one this short, in case its limit is not what we know.
_SHORT_BYTES = 400
# The services that track incidents, with the attribute in which Apprise holds the key of one.
_INCIDENT_KEYS = {"pagertree": "thirdparty", "signl4": "external_id", "splunk": "entity_id", "victorops": "entity_id"}
_INCIDENT_KEYS |= {"jira": "alias", "opsgenie": "alias"}
_INCIDENT_KEYS |= dict.fromkeys(
    ("firehydrant", "goalert", "goalerts", "ilert", "incidentio", "pagerduty", "squadcast"), "dedup"
)
# These render Markdown, although Apprise sends them text as it is.
_MARKDOWN_SCHEMES = ("discord", "mmost", "mmosts", "nctalk", "nctalks", "revolt")
# Apprise's own escaping takes in every dot and hyphen, which breaks links and shows in a phone's preview.
_BEFORE_MARKUP = re.compile(r"(?=[\\`*_~|<>#\[\]]|&#?\w+;)|^ *\d*(?=[-+.)] )", re.MULTILINE)
# An invisible word joiner keeps @everyone, [a link](...) and <a link|...> text where no escape is known.
_BEFORE_JOINER = re.compile(r"(?<!\w)@(?=\S)|\](?=\()|<(?=\w+:)")

_loading = threading.Lock()
_thread = threading.local()


class AppriseSender:
    def __init__(self) -> None:
        self._taken: LRUCache[tuple[str, str], dict[str, set[str]]] = LRUCache(1000)
        """For a message that failed in part, by incident, the recipients that have it and do not get it again."""

    async def send(self, url: str, message: Message, picture: Attachment | None) -> None:
        """A service that tracks incidents gets each part by itself. After a timeout the message may still arrive."""
        taken, refusal = self._taken.setdefault((url, message.id), {}), None
        is_split = _scheme(url) in _INCIDENT_KEYS
        for one in [replace(message, parts=(part,)) for part in message.parts] if is_split else [message]:
            key = (is_split and one.parts[0].incident) or message.id
            try:
                async with asyncio.timeout(_TOTAL_SECONDS):
                    await _in_own_thread(partial(_send, url, one, key, picture, taken.setdefault(key, set())))
            except TimeoutError:
                raise NotDelivered(f"the service did not answer within {_TOTAL_SECONDS} s") from None
            except Invalid as error:
                raise NotDelivered(str(error)) from None
            except NotDelivered as failure:
                if not failure.is_refusal:
                    raise
                refusal = failure
        if refusal:
            raise refusal
        self._taken.pop((url, message.id), None)


async def check_readable(url: str) -> None:
    """Raises `Invalid` for a URL that Apprise cannot use. Makes no connection."""
    await _in_own_thread(lambda: _service(url))


class _AnswerLog(logging.Handler):
    """Apprise tells only whether it succeeded. What the service answered is in its log, and in urllib3's."""

    def emit(self, record: logging.LogRecord) -> None:
        if record.msg == '%s://%s:%s "%s %s %s" %s %s' and isinstance(record.args, tuple):
            _thread.status = record.args[-2]
        elif record.msg == 'Sending email to "%s" failed.':
            _thread.is_mail_refused = True


_answer_log = _AnswerLog()


def _scheme(url: str) -> str:
    return url.partition(":")[0].lower()


def _service(url: str) -> Any:
    with _loading:
        import apprise

        for logger in map(logging.getLogger, ("apprise", "urllib3")):
            logger.propagate = False  # Their lines hold parts of the URL.
            logger.addHandler(_answer_log)
        logging.getLogger("urllib3.connectionpool").setLevel(logging.DEBUG)
        asset = apprise.AppriseAsset(
            app_id="Sensorday",
            app_desc="Sensorday",
            app_url="",
            image_url_mask="",
            image_url_logo="",
            image_path_mask=False,
            async_mode=False,
            http_redirects=False,
            allow_templates=False,
            interpret_emojis=False,
            pgp_autogen=False,
            pem_autogen=False,
            service_timeout=0,
        )
        service = apprise.Apprise.instantiate(url, asset=asset)
    if service is None:
        raise Invalid("Apprise cannot read the URL; compare it with its service's page at https://appriseit.com")
    check_host(getattr(service, "smtp_host", None) or "")
    service.socket_connect_timeout = max(service.socket_connect_timeout, TIMEOUT_SECONDS)
    service.socket_read_timeout = max(service.socket_read_timeout, TIMEOUT_SECONDS)
    return service


def _send(url: str, message: Message, key: str, picture: Attachment | None, taken: set[str]) -> None:
    service = _service(url)
    from apprise import Apprise
    from apprise.attachment.memory import AttachMemory

    for host in hosts(url):
        with suppress(OSError, UnicodeError):  # Apprise fails on such a name itself.
            for *_, address in socket.getaddrinfo(host, None):
                check_host(str(address[0]))
    # Apprise remembers who has taken a message only within one call.
    service.is_delivered = lambda target, **_: repr(target) in taken
    service.mark_delivered = lambda target, **_: taken.add(repr(target))
    scheme, tones = _scheme(url), {part.tone for part in message.parts}
    kind = "failure" if "alarm" in tones else "info" if "news" in tones else "success"
    if scheme in ("ntfy", "ntfys") and kind == "failure" and "priority" not in dict(url_options(url)):
        service.priority = "high"
    if scheme in _INCIDENT_KEYS:
        _aim_at_incident(service, url, key)
        if not message.parts[0].incident:  # Some would only add it as a note to an incident, and there is none.
            kind = "warning" if kind == "info" else kind
    sender, full = Apprise(service, asset=service.asset), _fitted(service, scheme, message)

    def notify(title: str, body: str, body_format: str, *files: Attachment) -> bool:
        _thread.status, _thread.is_mail_refused = 0, False
        memory: Any = AttachMemory
        attach = [memory(one.data, one.name, one.content_type) for one in files if service.attachment_support]
        return bool(sender.notify(body, title, kind, body_format=body_format, attach=attach or None))

    if picture and service.attachment_support and notify(*full, *message.attachments, picture):
        return
    if notify(*full, *message.attachments):  # A service that refuses the picture must still get the alarm.
        return
    short = _fitted(service, scheme, message, _SHORT_BYTES) if _thread.status in (400, 413, 422) else full
    if len(short[1]) < len(full[1]) and notify(*short, *message.attachments):
        return
    status = _thread.status
    if status >= 300:
        raise NotDelivered(f"the service answered {status}; check the URL", status)
    if status or _thread.is_mail_refused:
        raise NotDelivered("the service refused the message; check the URL's recipients", is_refusal=True)
    raise NotDelivered("the service could not be reached or refused the login; check the URL's host and credentials")


def _aim_at_incident(service: Any, url: str, key: str) -> None:
    """An alarm opens the incident with this key and its end resolves it, unless the URL asks for another action."""
    attribute = _INCIDENT_KEYS[_scheme(url)]
    setattr(service, attribute, key)
    if "action" not in dict(url_options(url)):
        service.action = "map"
    if attribute == "alias":  # Apprise would look for an id that it has noted in this process, and else do nothing.
        fetch, service.store.get = service._fetch, lambda *_: [key]
        service._fetch = lambda method, to, body, by=None: fetch(method, to, body, by and {"identifierType": "alias"})


def _fitted(service: Any, scheme: str, message: Message, most: int | None = None) -> tuple[str, str, str]:
    """A title, a body within the service's limit in which names stay text, and that body's format."""
    from apprise.conversion import convert_between

    convert: Any = convert_between
    target = service.resolve_format("text")
    source = "markdown" if target == "markdown" else "text"
    links = {message.link, *(link for part in message.parts[:LINKED_PARTS] for _, link in part.links)}
    own_link = re.compile("|".join(f"{re.escape(link)}$" for link in links if link) or "(?!)")
    is_mail = hasattr(service, "smtp_host")

    def escaped(line: str) -> str:
        start = found.start() if (found := own_link.search(line)) else len(line)
        words, link = line[:start], line[start:]
        if not is_mail:
            words = _BEFORE_JOINER.sub("\\g<0>\u2060", words)
        if source == "markdown" or scheme in _MARKDOWN_SCHEMES:
            path, mark, query = link.partition("?")
            return _BEFORE_MARKUP.sub(r"\g<0>\\", words) + path + mark + query.replace("_", "%5F").replace("~", "%7E")
        return words + link

    def body(text: str) -> str:
        return "\n".join(map(escaped, text.split("\n")))

    if is_mail:
        return message.title, body(message.text()), source
    # Apprise escapes no title. That of an incident is sure to stay text, like the subject of an e-mail.
    title = (message.title if scheme in _INCIDENT_KEYS else "Sensorday")[: service.title_maxlen]
    room = most or _LIMITS.get(scheme, service.body_maxlen) - service.overflow_amalgamate_title * (len(title) + 20)

    def fits(text: str) -> bool:
        """In bytes, which is how some services count, and never less than the others do."""
        if len(text) > room:
            return False
        sent: str = service.dialect_convert(convert(source, target, body(text)), target)
        return len(sent.encode()) <= room

    return title, body(message.text(fits)), source


async def _in_own_thread(work: Callable[[], T]) -> T:
    """A pool's threads could all be held by one service that hangs, and would keep the process from ending."""
    outcome = Future[T]()
    outcome.set_running_or_notify_cancel()

    def run() -> None:
        try:
            outcome.set_result(work())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, name="apprise", daemon=True).start()
    return await asyncio.wrap_future(outcome)
