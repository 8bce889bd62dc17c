"""The outbox and delivery, with messages that have nothing to do with alerts."""

import base64
import random

import pytest

from sensorday.core.times import HOUR
from sensorday.notify.messages import Attachment, Message, MessagePart
from sensorday.notify.webhook import NotDelivered
from tests.alerts.simulation import ADMIN, START_US
from tests.alerts.test_values import WARM

pytestmark = pytest.mark.anyio


def note(channel_id, number, *topics):
    parts = tuple(MessagePart(f"Note {number}", f"On {topic}.", topic=topic) for topic in topics)
    return Message(f"msg_{number}", channel_id, START_US, parts, about=frozenset(topics), number=number)


@pytest.mark.parametrize("kind", ["embedded", "dynalite"])
async def test_a_message_with_attachments_outlasts_a_restart_and_reaches_mail_and_a_webhook(
    simulate, receiver, mailbox, kind
):
    service = await simulate(kind=kind)
    files = (
        Attachment("March.csv", "text/csv", b"day,mean\r\n1,4.2\r\n"),
        Attachment("March.pdf", "application/pdf", random.Random(1).randbytes(700_000)),
    )
    part = MessagePart("Report for March", "All 12 freezers kept their limits.")
    for url in (f"mailto://127.0.0.1:{mailbox.port}?from=a@example.com&to=b@example.com", f"{receiver.url}/hook"):
        channel = await service.app.channels.create(ADMIN, "Reports", url)
        await service.app.delivery.post(
            [Message(f"msg_{channel.id}", channel.id, START_US, (part,), attachments=files)]
        )
    await service.restart()
    delivery = service.app.delivery
    del delivery.send
    await delivery.catch_up()
    for channel_id in delivery.due_channels():
        await delivery.deliver(channel_id)

    (letter,), (posted,) = mailbox.messages, receiver.at("/hook")
    assert letter["Subject"] == part.heading and part.text in letter.get_body().get_content()
    mailed = [(one.get_filename(), one.get_payload(decode=True)) for one in letter.iter_attachments()]
    hooked = [(one["name"], base64.b64decode(one["data"])) for one in posted.json["attachments"]]
    assert mailed == hooked == [(one.name, one.data) for one in files]
    assert (await service.app.table.query("#outbox", limit=10)).rows == []


async def test_a_message_that_is_refused_for_good_holds_up_no_other_and_never_has_the_last_word(simulate):
    service = await simulate()
    channel, is_refusing = await service.channel(), True

    def refusing(receive):
        async def send(to, message):
            service.answer = lambda _: "refused for good" if is_refusing and message.number == 1 else "taken"
            await receive(to, message)

        return send

    service.app.delivery.send = refusing(service.app.delivery.send)
    await service.app.delivery.post([note(channel, 1, "a", "b")])
    await service.run(100, every=5)
    await service.app.delivery.post([note(channel, 2, "a")])
    await service.run(1)
    assert [one.text for one in service.sent] == ["Note 2\n\nOn a."]
    await service.restart()
    service.answer = lambda _: "taken"
    await service.run(2)
    assert [one.text for one in service.sent] == ["Note 2\n\nOn a.", "Note 1\n\nOn b."]


async def test_a_message_that_always_gets_a_500_holds_up_the_next_only_briefly(simulate):
    service = await simulate()
    channel, receive = await service.channel(), service.app.delivery.send

    async def send(to, message):
        if message.number == 1:
            raise NotDelivered("the receiver answered 500", 500)
        await receive(to, message)

    service.app.delivery.send = send
    await service.app.delivery.post([note(channel, 1, "a"), note(channel, 2, "a")])
    await service.run(10)
    assert service.sent == []
    await service.run(10)
    assert ([one.id for one in service.sent], service.app.delivery.waiting) == (["msg_2"], 0)


async def test_a_channel_that_refused_everything_gets_it_all_in_order(simulate):
    service = await simulate()
    channel, service.answer = await service.channel(), lambda _: "refused for good"
    for number in range(4):
        await service.app.delivery.post([note(channel, number, "a")])
        await service.run(7)
    service.answer = lambda _: "taken"
    await service.run(32, every=2)
    assert [one.id for one in service.sent] == [f"msg_{number}" for number in range(4)]


@pytest.mark.parametrize("replicas", [1, 2])
async def test_a_mended_channel_loses_its_error_and_gets_its_messages_at_once(simulate, replicas):
    service = await simulate(replicas)
    channel, service.answer = await service.channel(), lambda _: "refused"
    await service.app.delivery.post([note(channel, 1, "a")])
    await service.run(1200, every=30)
    channels, service.answer = service.replicas[-1].app.channels, lambda _: "taken"
    await service.run(3)
    assert ((await channels.health())[channel].error, service.sent) == ("refused", [])
    await channels.change(ADMIN, channel, None, "http://127.0.0.1:1/mended")
    assert (await channels.health())[channel].error is None
    await service.run(3)
    assert len(service.sent) == 1


async def test_after_a_weekend_a_channel_gets_each_alarm_with_its_age_and_one_reminder(simulate):
    service = await simulate()
    service.answer = lambda _: "refused"
    await service.rule(WARM, repeat_us=HOUR)
    for device_id, value in (("over", -9), ("over", -20), ("warm", -9)):
        await service.post(device_id, t=value)
        await service.run(10)
    for _ in range(12):
        service.skip(5 * 3600)
        await service.run(4)
    assert len(await service.app.delivery.outbox.all()) == 4
    await service.restart()
    service.answer = lambda _: "taken"
    await service.run(3)
    assert [one.text.partition("\n")[0] for one in service.sent] == [
        "ALARM: Rule (as of 2 d 12 h ago), over",
        "Recovered: Rule (as of 2 d 12 h ago), over",
        "ALARM: Rule (as of 2 d 12 h ago), warm",
        "STILL IN ALARM: Rule, warm",
    ]
    assert ["has ended since" in one.text for one in service.sent] == [True, False, False, False]


async def test_a_full_outbox_drops_its_oldest_messages_and_keeps_the_last_word_on_each_matter(simulate, monkeypatch):
    monkeypatch.setattr("sensorday.notify.delivery.MAX_WAITING", 3)
    service = await simulate()
    channel, service.answer = await service.channel(), lambda _: "refused"
    for number, topic in enumerate("abbbbb"):
        await service.app.delivery.post([note(channel, number, topic)])
        await service.run(2)
    assert (len(await service.app.delivery.outbox.all()), service.app.delivery.outcomes["dropped"]) == (3, 3)
    service.answer = lambda _: "taken"
    await service.run(32, every=2)
    assert [one.id for one in service.sent] == ["msg_0", "msg_4", "msg_5"]
