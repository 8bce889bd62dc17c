"""Who hears of an alarm: users, a group's own recipients and whoever is on duty, each within what they may see."""

import io
import re

import pytest
from PIL import Image

from sensorday.access.model import WHOLE_FLEET, Scope
from sensorday.alerts.answers import receipt_answers
from sensorday.alerts.chart import chart_of
from sensorday.alerts.rules.model import Limit, Silence, State
from sensorday.core.devices import DevicePatch
from sensorday.core.numbers import Scaled
from sensorday.core.times import HOUR, MINUTE
from sensorday.notify.rotas import Rota, RotaLine, Rotation
from tests.alerts.receivers import Mailbox
from tests.alerts.simulation import ADMIN
from tests.notify.test_mail import add_user, mailer
from tests.operations.stores import in_process
from tests.storage.replicas import draft, picture
from tests.support.manual import blocks, run_shell
from tests.support.processes import wait_until
from tests.support.service import Server, run_command

pytestmark = pytest.mark.anyio

WARM = Limit("t", above=Scaled(8, 0))


async def place(service, device_id, group, **settings):
    await service.app.configuration.patch_device(ADMIN, device_id, DevicePatch({"group": group, **settings}))


async def tell_group(service, group, *ids):
    await service.app.configuration.patch_group(ADMIN, group, DevicePatch({"notify": " ".join(ids)}))


def heard(service):
    """Since it was last asked."""
    found = sorted((message.channel, *event) for message in service.sent for event in message.events)
    service.sent.clear()
    return found


@pytest.mark.parametrize(("replicas", "kind"), [(1, "embedded"), (2, "dynalite")])
async def test_each_is_told_once_and_only_of_what_they_may_see(simulate, replicas, kind):
    service = await simulate(replicas, kind)
    firm, acme, bolt = [await add_user(service, n, *groups) for n, groups in enumerate([(), ["acme"], ["bolt"]])]
    for device_id, group in (("a", "acme"), ("b", "bolt"), ("loose", None)):
        await place(service, device_id, group)
    await tell_group(service, "acme", acme.id, bolt.id, await service.channel("Acme chat"))
    await service.rule(WARM, (firm.id, acme.id))
    await service.rule(Limit("volts", below=Scaled(3, 0)), (), severity="warning")
    await service.run(3)
    for device_id in ("a", "b", "loose"):
        await service.post(device_id, t=9, volts=2)
    await service.run(15)
    assert [told[:2] for told in heard(service)] == [
        ("Acme chat", "a"),
        *(("Duty 0", device_id) for device_id in ("a", "b", "loose")),
        ("Duty 1", "a"),
    ]

    await service.app.users.remove(ADMIN, acme)
    [alert] = [one for one in await service.alerts(device_id="a") if one.severity == "alarm"]
    for scope, names in ((WHOLE_FLEET, {"Acme chat", "Duty 0", "Duty 1"}), (Scope(groups=("acme",)), {None, "Duty 1"})):
        assert {one.name for one in receipt_answers(alert, scope)} == names and len(alert.reached) == 3


async def test_an_alarm_that_names_nobody_who_can_be_told_goes_to_the_admins(simulate):
    service = await simulate()
    await add_user(service, 0, role="admin")
    outsider = await add_user(service, 1, "bolt")
    service.app.delivery.mail = mailer("smtp://127.0.0.1:1")
    await tell_group(service, "named", await service.channel())
    await service.rule(WARM, (outsider.id,))
    await service.rule(Limit("volts", below=Scaled(3, 0)), (), severity="warning")
    for group in ("acme", "named"):
        await place(service, group, group)
        await service.post(group, t=9, volts=2)
    await service.run(15)
    assert heard(service) == [("Duty 0", "acme", "firing"), ("duty", "named", "firing")]
    for group, name in (("acme", "Duty 0"), ("named", "duty")):
        overview = await service.app.alerting.overviews.of(
            await service.app.queries.group(WHOLE_FLEET, group), WHOLE_FLEET
        )
        assert ([[one.name for one in rule.told] for rule in overview.rules], overview.warnings) == ([[name], []], [])


async def test_after_a_move_neither_customer_learns_of_the_other(simulate):
    service = await simulate()
    acme, bolt = await add_user(service, 1, "acme"), await add_user(service, 2, "bolt")
    await place(service, "a", "acme")
    await tell_group(service, "acme", acme.id, await service.channel("Acme chat"))
    await tell_group(service, "bolt", bolt.id, await service.channel("Bolt chat"))
    await service.rule(WARM, ())
    service.answer = lambda name: "refused" if name == acme.name else "taken"
    await service.post("a", t=9)
    await service.run(10)
    assert heard(service) == [("Acme chat", "a", "firing")]
    await place(service, "a", "bolt", name="Secret fridge")
    service.answer = lambda _: "taken"
    await service.run(40)
    await service.post("a", t=5)
    await service.run(10)
    assert not any("Secret" in str(one) or "bolt" in str(one) for one in service.sent)
    assert heard(service) == [("Acme chat", "a", "resolved")]
    assert [one.name for one in (await service.alerts())[0].reached] == ["Acme chat"]


@pytest.mark.parametrize("condition", [WARM, State("t", "9"), Silence(2 * MINUTE)])
async def test_an_alarm_that_outlasts_a_move_is_told_to_the_new_group_as_its_own(simulate, condition):
    async def goes_on(value):
        for _ in range(6):
            if not isinstance(condition, Silence):
                await service.post("a", t=value)
            await service.run(30, every=2)

    service = await simulate()
    acme, bolt = await add_user(service, 1, "acme"), await add_user(service, 2, "bolt")
    await place(service, "a", "acme")
    await tell_group(service, "acme", acme.id)
    await tell_group(service, "bolt", bolt.id)
    await service.rule(condition, ())
    await service.post("a", t=77)
    await goes_on(9)
    assert heard(service) == [(acme.name, "a", "firing")]
    [old] = await service.alerts()
    await service.app.alerting.alerts.annotate(acme.grant, old.id, "Acme's words", acknowledge=True)
    await place(service, "a", "bolt")
    moved_us = service.now_us
    await goes_on(9)
    assert not any(re.search(r"\b77\b", one.text) for one in service.sent)  # A random id may hold the digits.
    assert heard(service) == [(bolt.name, "a", "firing")]
    await service.post("a", t=5)
    await service.run(20)
    assert heard(service) == [(bolt.name, "a", "resolved")]
    first, second = sorted(await service.alerts(), key=lambda one: one.since_us)
    assert (first.id, first.closed, second.closed, second.notes) == (old.id, "device changed hands", None, ())
    assert second.since_us >= moved_us and second.peak in (Scaled(9, 0), "9", None)


async def test_an_alarm_and_its_reminders_follow_the_person_on_duty(simulate):
    service = await simulate()
    first, second, outsider = [await add_user(service, n, "bolt" if n == 3 else "acme") for n in (1, 2, 3)]
    line = RotaLine((first.id, second.id, outsider.id), rotation=Rotation(HOUR, service.now_us - 35 * MINUTE))
    rota = await service.app.channels.create(ADMIN, "Duty", Rota("UTC", (line,)))
    await place(service, "a", "acme")
    await service.rule(WARM, (rota.id,), repeat_us=20 * MINUTE)
    await service.post("a", t=9)
    await service.run(24 * 60, every=10)
    assert heard(service) == [("Duty 1", "a", "firing"), ("Duty 1", "a", "repeat")]
    await service.run(25 * 60, every=10)
    assert heard(service) == [("Duty 2", "a", "firing"), ("Duty 2", "a", "repeat")]
    await service.run(35 * 60, every=30)
    heard(service)
    # The one on duty may not see the device, so the rest of the rota stand in.
    await service.run(10 * 60, every=10)
    assert heard(service) == [("Duty 1", "a", "repeat"), ("Duty 2", "a", "repeat")]
    await service.post("a", t=5)
    await service.run(10)
    assert heard(service) == [("Duty 1", "a", "resolved"), ("Duty 2", "a", "resolved")]


async def test_a_mail_shows_no_value_or_picture_from_before_the_device_was_shared(simulate, mailbox):
    service = await simulate()
    user = await add_user(service, 1, "acme")
    await place(service, "a", "bolt")
    await service.replicas[0].write(draft("a", service.now_us, picture(1), t=777))
    await service.run(60, every=30)
    await place(service, "a", "acme")
    await service.rule(Limit("t", below=Scaled(2, 0)), (user.id,))
    del service.app.delivery.send
    service.app.delivery.mail = mailer(f"smtp://127.0.0.1:{mailbox.port}")
    for value in (5, 4, 3, *[None] * 9, 3, 3, 1):
        await service.run(60, every=10)
        if value:
            await service.post("a", t=value)
    await service.run(10)

    [mail], [alert] = mailbox.messages, await service.alerts()
    [drawn] = [part for part in mail.walk() if part.get_content_maintype() == "image"]
    assert Image.open(io.BytesIO(drawn.get_content())).size == (1056, 480)
    chart = await chart_of(await service.app.queries.device(user.grant.scope, "a"), alert, service.now_us)
    assert ([{value for _, value in line} for line in chart.lines], chart.limits) == ([{5, 4, 3}, {3, 1}], [2])


async def test_an_alarm_goes_out_without_what_the_mail_server_finds_too_large(simulate):
    service = await simulate()
    user = await add_user(service, 1)
    await service.rule(WARM, (user.id,))
    del service.app.delivery.send
    with Mailbox(data_size_limit=5000) as small:
        service.app.delivery.mail = mailer(f"smtp://127.0.0.1:{small.port}")
        await service.post("a", t=9)
        await service.run(10)
    assert [[part.get_content_maintype() for part in mail.walk()] for mail in small.messages] == [
        ["multipart", "text", "text"]
    ]


async def test_choosing_recipients_and_the_overview_of_a_group(new_backend):
    async with in_process(new_backend("embedded")) as (app, http):

        async def call(method, path, body=None, status=None, token=None):
            headers = {"authorization": f"Bearer {token}"} if token else {}
            answer = await http.request(method, f"/v1/{path}", json=body, headers=headers)
            assert answer.status_code == status if status else answer.is_success, answer.text
            return answer.json() if answer.content else None

        async def user(name, groups):
            body = {"email": f"{name}@example.com", "name": name, "role": "operator"}
            return (await call("POST", "users", body | ({"groups": groups} if groups else {})))["id"]

        night, acme, bolt = await user("night", None), await user("acme", ["acme"]), await user("bolt", ["bolt"])
        manager = (await call("POST", "tokens", {"role": "manager", "groups": ["acme"]}))["token"]
        for device_id in ("fridge", "spare"):
            await call("PATCH", f"devices/{device_id}", {"group": "acme"})
        warm = {"name": "Warm", "metric": "t", "above": 8, "except": ["spare"]}
        await call("POST", "rules", warm | {"escalate": {"after": "30m", "notify": [bolt]}})
        assert (await call("GET", "notified?group=acme"))["warnings"] == [
            'no alarm rule watches 1 device: "spare"',
            'nobody is told of the alarm "Warm"',
            'nobody is told of the escalation of "Warm"',
        ]

        turns = {"every": "7d", "from": "2026-01-05T08:00:00+01:00"}
        lines = [{"to": [night], "rotate": turns}, {"to": [bolt], "hours": [{"days": ["sat"]}]}]
        rota = await call("POST", "channels", {"name": "Duty", "timezone": "Europe/Berlin", "rota": lines})
        assert (rota["url"], rota["onDuty"][0], rota["rota"][1]) == (None, night, lines[1])
        for body, words in (
            ({"rota": [{"to": [rota["id"]]}]}, "is a rota itself"),
            ({"rota": [{"to": ["user_0"]}]}, "no channel or user"),
            ({"rota": [{"to": [night], "rotate": turns | {"every": "5m"}}]}, "from 1h"),
            ({"rota": lines, "url": "http://127.0.0.1:1/"}, "only one"),
            ({"rota": lines, "timezone": "Mars"}, "Mars"),
            ({}, "a url or a rota"),
        ):
            assert words in (await call("POST", "channels", {"name": "Wrong"} | body, 400))["detail"]
        await call("PATCH", f"channels/{rota['id']}", {"url": "http://127.0.0.1:1/"}, 400)
        moved = await call("PATCH", f"channels/{rota['id']}", {"timezone": "UTC"})
        assert (moved["timezone"], moved["rota"]) == ("UTC", rota["rota"])

        await call("PATCH", "groups/acme", {"notify": [rota["id"]]})
        assert "the group" in (await call("DELETE", f"channels/{rota['id']}", status=400))["detail"]
        assert [one["id"] for one in (await call("GET", "recipients", token=manager))["recipients"]] == [acme]
        for other in (night, bolt):
            await call("PATCH", "groups/acme", {"notify": [other]}, 400, manager)
            await call("POST", f"recipients/{other}/test", None, 404, manager)
        await call("PATCH", "groups/acme", {"notify": [rota["id"], acme]}, token=manager)
        overview = await call("GET", "notified?group=acme", token=manager)
        assert [one["name"] for one in overview["rules"][0]["told"]] == [None, "acme"]
        assert not any(secret in str(overview) for secret in (night, bolt, "night", "bolt", "'Duty'"))
        assert "would reach nobody" in overview["warnings"][1]
        assert [one["name"] for one in (await call("GET", "notified?group=acme"))["rotas"][0]["onDuty"]] == ["night"]
        assert [use.name for use in await app.recipients.left_with_nobody(night)] == []
        await call("PATCH", "groups/acme", {"notify": [rota["id"]]})
        assert [use.kind for use in await app.recipients.left_with_nobody(night)] == ["group"]


def test_a_backup_holds_rotas_a_groups_recipients_and_whom_an_alert_reached(new_backend, receiver, tmp_path):
    def state(server):
        [alert] = server.http.get("/v1/alerts").json()["alerts"] or [{}]
        return alert.get("reached"), server.http.get("/v1/notified?group=acme").json()

    with Server(new_backend("embedded")) as server:
        hook = server.http.post("/v1/channels", json={"name": "Hook", "url": f"{receiver.url}/hook"}).json()
        rota = server.http.post("/v1/channels", json={"name": "Duty", "rota": [{"to": [hook["id"]]}]}).json()
        server.http.patch("/v1/groups/acme", json={"notify": [rota["id"]]}).raise_for_status()
        server.http.patch("/v1/devices/a", json={"group": "acme"}).raise_for_status()
        server.http.post("/v1/rules", json={"metric": "t", "above": 8}).raise_for_status()
        server.post("a", {"t": 9})
        wait_until(lambda: state(server)[0], "the alarm to reach the hook")
        before = state(server)
        server.run("backup", tmp_path / "backup").check_returncode()
    restored = new_backend("dynalite")
    run_command("restore", tmp_path / "backup", **restored.environment).check_returncode()
    with Server(restored) as server:
        assert state(server) == before and before[1]["rotas"][0]["onDuty"][0]["name"] == "Hook"


def test_the_manuals_rota_has_one_person_on_duty(new_backend, tmp_path):
    with Server(new_backend("embedded")) as server:
        run_shell(blocks("notifications.md", "sh")[0], tmp_path, URL=server.url, TOKEN=server.token)
        [rota] = server.http.get("/v1/notified?group=north").json()["rotas"]
    assert [one["name"] for one in rota["onDuty"]] in (["Day"], ["Night"])
