"""E-mail, push and chat, through Apprise. It blocks and is slow to import, so all of it runs in threads."""

import asyncio
import logging
import re
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from sensorday.app.alerts.webhook import NotDelivered
from sensorday.domain.alerts.channels import check_host, hosts
from sensorday.domain.errors import Invalid

T = TypeVar("T")

TIMEOUT_SECONDS = 30
# Chat services turn @everyone into a call to everyone. An invisible word joiner after the @ keeps it text.
_MENTION = re.compile(r"(?<!\w)@(?=\S)")
_loading = threading.Lock()


@dataclass(frozen=True, slots=True)
class Picture:
    name: str
    content_type: str
    data: bytes


async def check_readable(url: str) -> None:
    """Raises `Invalid` for a URL that Apprise cannot use. Makes no connection."""
    await _in_own_thread(lambda: _service(url))


async def send(url: str, text: str, *, is_alarm: bool, picture: Picture | None = None) -> None:
    """The first line of `text` is its title. After a timeout the message may still arrive."""
    try:
        async with asyncio.timeout(TIMEOUT_SECONDS):
            await _in_own_thread(lambda: _send(url, text, is_alarm, picture))
    except TimeoutError:
        raise NotDelivered(f"the service did not answer within {TIMEOUT_SECONDS} s") from None
    except Invalid as error:
        raise NotDelivered(str(error)) from None


def _service(url: str) -> Any:
    with _loading:
        import apprise

        for name in ("apprise", "urllib3"):  # Their lines hold parts of the URL.
            logging.getLogger(name).propagate = False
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
    return service


def _send(url: str, text: str, is_alarm: bool, picture: Picture | None) -> None:
    service = _service(url)
    import apprise
    from apprise.attachment import memory

    for host in hosts(url):
        with suppress(OSError, UnicodeError):  # Apprise fails on such a name itself.
            for *_, address in socket.getaddrinfo(host, None):
                check_host(str(address[0]))
    # Apprise escapes a body for each service, but not a title. Only the subject of an e-mail is sure to stay text.
    is_mail = hasattr(service, "smtp_host")
    title, body = (text.partition("\n")[0], text) if is_mail else ("Sensorday", _MENTION.sub("@\u2060", text))
    sender = apprise.Apprise(asset=service.asset)
    sender.add(service)

    def notify(attachment: Any) -> bool:
        kind = apprise.NotifyType.FAILURE if is_alarm else apprise.NotifyType.SUCCESS
        return bool(sender.notify(body, title, kind, body_format=apprise.NotifyFormat.TEXT, attach=attachment))

    attach: Any = memory.AttachMemory
    # A service that refuses the picture must still get the alarm.
    if picture and service.attachment_support and notify(attach(picture.data, picture.name, picture.content_type)):
        return
    if not notify(None):
        raise NotDelivered(
            "the service could not be reached or refused the message; check the URL's host and credentials"
        )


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
