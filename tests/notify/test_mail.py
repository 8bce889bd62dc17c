"""Mail to users, through the outbox to aiosmtpd."""

import random
import re
import ssl
from dataclasses import replace

import pytest
import trustme
from aiosmtpd.smtp import AuthResult

from sensorday.access.people.model import User
from sensorday.core.errors import Misconfigured
from sensorday.notify import smtp
from sensorday.notify.mail import Mailer, parse_sender
from sensorday.notify.messages import Attachment, Message, MessagePart
from sensorday.notify.smtp import parse_mail_server
from sensorday.notify.webhook import NotDelivered
from sensorday.settings import Settings
from tests.alerts.receivers import Mailbox
from tests.alerts.simulation import ADMIN

pytestmark = pytest.mark.anyio

SENDER = parse_sender("Cold store <alarms@example.com>")
NOTE = Message("msg_1", "", 0, (MessagePart("Report for March", "All is well."),))


@pytest.fixture
def certificate(monkeypatch):
    """A server's TLS context for 127.0.0.1, from an authority that the service trusts."""
    authority, trusting = trustme.CA(), ssl.create_default_context()
    serving = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(serving)
    authority.configure_trust(trusting)
    monkeypatch.setattr(smtp, "tls_context", lambda: trusting)
    return serving


@pytest.fixture
def strict(certificate):
    """It takes mail only after STARTTLS and a login."""

    def log_in(*arguments):
        return AuthResult(success=tuple(arguments[-1]) == (b"firm@example.com", b"p/ss w#rd"), handled=False)

    with Mailbox(tls_context=certificate, require_starttls=True, auth_required=True, authenticator=log_in) as running:
        running.url = f"smtp://firm%40example.com:p%2Fss%20w%23rd@127.0.0.1:{running.port}"
        yield running


def mailer(url, **changes):
    return Mailer(replace(parse_mail_server(url), **changes), SENDER)


async def add_user(service, number, *groups, role="operator"):
    user = User(f"user_{number:012}", f"duty{number}@example.com", f"Duty {number}", role, groups, 0)
    return (await service.app.users.add(ADMIN, user))[0]


@pytest.mark.parametrize("kind", ["embedded", "dynalite"])
async def test_mail_outlasts_a_restart_and_goes_only_to_those_who_still_have_its_group(simulate, strict, kind):
    service = await simulate(kind=kind)
    users = [await add_user(service, number, "acme") for number in range(3)]
    file = Attachment("März.html", "text/html", random.Random(1).randbytes(500_000))
    for user in users:
        await service.app.delivery.post(
            [Message(f"msg_{user.id}", user.id, 0, NOTE.parts, None, (file,), group="acme")]
        )
    await service.app.users.change(ADMIN, users[1].id, {"groups": ("bolt",)})
    await service.app.users.remove(ADMIN, users[2])
    await service.restart()
    del service.app.delivery.send
    await service.run(1)
    assert "SENSORDAY_SMTP_URL" in (await service.app.channels.health())[users[0].id].error
    service.app.delivery.mail = mailer(strict.url)
    await service.run(3)

    [mail] = strict.messages
    assert (mail["To"], mail["From"]) == ("duty0@example.com", "Cold store <alarms@example.com>")
    assert [(one.get_filename(), one.get_payload(decode=True)) for one in mail.iter_attachments()] == [
        (file.name, file.data)
    ]
    assert (await service.app.channels.health())[users[0].id].error is None
    assert (await service.app.table.query("#outbox", limit=10)).rows == []


@pytest.mark.parametrize("kind", ["embedded", "dynalite"])
async def test_an_invitation_outlasts_a_restart_and_ends_with_its_link_and_no_code_is_stored(simulate, strict, kind):
    service = await simulate(kind=kind)
    service.app.delivery.mail = mailer(strict.url)
    user = await add_user(service, 0)
    shown = await service.app.users.invite_again(ADMIN, user.id)
    waiting = await service.app.delivery.outbox.all()
    await service.restart(down_for=86_400)
    app = service.app
    del app.delivery.send
    app.delivery.mail, app.base_url = mailer(strict.url), "https://sensors.example.com"
    await service.run(2)
    [mail] = strict.messages  # That of the replaced link is dropped.
    [mailed] = re.findall(r"https://sensors.example.com/#invitation=(\w+)", mail.get_body("plain").get_content())
    assert f"#invitation={mailed}" in mail.get_body("html").get_content()
    stored = str([waiting, await app.table.get("#users", user.id)])
    for code in (shown, mailed):
        assert code not in stored and await app.user_records.with_code(code)
    await app.users.invite_again(ADMIN, user.id)
    assert [await app.user_records.with_code(code) for code in (shown, mailed)] == [None, None]
    service.skip(3 * 86_400)
    await service.run(2)
    assert (len(strict.messages), await app.delivery.outbox.all()) == (1, [])


@pytest.mark.parametrize(
    "name", ["=?utf-8?q?a=0D=0ABcc:_b@example.com?=", '<a href="http://evil.example">Kühl</a>', "é" * 100, "{{ 7*7 }}"]
)
async def test_a_name_stays_text_in_headers_and_bodies(mailbox, name):
    message = Message("msg_1", "", 0, (MessagePart(f"ALARM: {name}", f"{name} is warm.\n.\nEnd", name),))
    await mailer(f"smtp://127.0.0.1:{mailbox.port}").send("duty@bücher.example", message, {})
    [mail] = mailbox.messages
    assert (mail["Subject"], mail["Bcc"], mail["To"]) == (f"ALARM: {name}, {name}", None, "duty@xn--bcher-kva.example")
    assert f"{name} is warm." in mail.get_body("plain").get_content()
    html = mail.get_body("html").get_content()
    assert "<a " not in html and "49" not in html and "End" in html


async def test_each_fault_is_named_and_no_password_goes_out_unprotected(strict, mailbox, certificate, monkeypatch):
    async def fault(sender, address="duty@example.com"):
        with pytest.raises(NotDelivered) as failure:
            await sender.send(address, NOTE, {})
        assert "w#rd" not in str(failure.value)
        return str(failure.value), failure.value.is_refusal

    assert await fault(mailer(strict.url), "nobody@example.com") == (
        "the mail server refused the address (550); check it",
        True,
    )
    assert "user and password" in (await fault(mailer(strict.url, password="wrong")))[0]
    assert "no STARTTLS" in (await fault(mailer(strict.url, port=mailbox.port, tls="required")))[0]
    assert "TLS with" in (await fault(mailer(strict.url, tls="from the start")))[0]
    with Mailbox(ssl_context=certificate) as secure:
        await mailer(f"smtps://127.0.0.1:{secure.port}").send("duty@example.com", NOTE, {})
    assert len(secure.messages) == 1
    assert "could not be reached" in (await fault(mailer(f"smtp://127.0.0.1:{secure.port}")))[0]
    monkeypatch.setattr(smtp, "tls_context", ssl.create_default_context)
    assert "certificate" in (await fault(mailer(strict.url)))[0]
    assert strict.messages == mailbox.messages == []


@pytest.mark.parametrize(
    ("url", "port", "tls"),
    [
        ("smtp://mail.example.com", 587, "required"),
        ("smtp://10.0.0.1:25?tls=off", 25, "off"),
        ("smtp://localhost:25/", 25, "if offered"),
        ("smtp://[::1]", 587, "if offered"),
        ("smtps://a:b@mail.example.com", 465, "from the start"),
    ],
)
def test_off_loopback_tls_is_insisted_on(url, port, tls):
    assert (parse_mail_server(url).port, parse_mail_server(url).tls) == (port, tls)


@pytest.mark.parametrize(
    ("url", "sender", "variable"),
    [
        ("smtp://a:SECRET@mail.example.com", "", "MAIL_FROM"),
        ("smtp://a:SECRET@mail.example.com", "alarms", "MAIL_FROM"),
        ("smtp://a:SECRET@mail.example.com", "a\nBcc: b <a@example.com>", "MAIL_FROM"),
        ("smtp://a:SECRET/1@mail.example.com", "a@example.com", "SMTP_URL"),
        ("smtps://a:SECRET@mail.example.com?tls=off", "a@example.com", "SMTP_URL"),
        ("mailto://a:SECRET@mail.example.com", "a@example.com", "SMTP_URL"),
    ],
)
def test_a_wrong_setting_is_named_without_its_password(url, sender, variable):
    with pytest.raises(Misconfigured, match=f"SENSORDAY_{variable}") as failure:
        Settings(smtp_url=url, mail_from=sender)
    assert "SECRET" not in str(failure.value)
