"""Firing alerts on the fleet's and a device's page, their history, and what each role may do about them."""

import re
import time
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.sync_api import expect

from tests.alerts.receivers import Receiver
from tests.dashboard.pages import (
    chart,
    expect_picture,
    figures,
    hold,
    lose_answer,
    png,
    point_at,
    press,
    solid_heights,
    wait_for,
)
from tests.support.processes import wait_until

MARKUP = '<img src=x onerror="alert(1)">'
TOKYO = ZoneInfo("Asia/Tokyo")


def alerts_of(site, device, **parameters):
    return site.http.get("/v1/alerts", params={"deviceId": device, **parameters}).raise_for_status().json()["alerts"]


def add_rule(site, **fields):
    return site.http.post("/v1/rules", json=fields).raise_for_status().json()


def firing(page):
    return page.get_by_role("region", name="Firing alerts")


@pytest.fixture
def rule(alert_site, device):
    """A limit of -15 °C for a group that has the name of its one device, which is well."""
    metrics = {"t": {"unit": "°C"}}
    settings = {"name": f"Freezer {MARKUP}", "group": device, "timezone": "Asia/Tokyo", "metrics": metrics}
    alert_site.add(device, [{"ts": int(time.time()) - 3 * 86400, "t": -20}], **settings)
    return add_rule(alert_site, name=f"Warm {MARKUP}", group=device, metric="t", above=-15)


@pytest.fixture
def alarm(alert_site, device, rule):
    alert_site.post(device, {"t": -9.5})
    wait_until(lambda: alerts_of(alert_site, device), "the alarm", 120)
    return alerts_of(alert_site, device)[0]


def test_an_operator_acknowledges_and_mutes_on_a_phone(phone, alert_site, device, alarm):
    token = alert_site.grant("operator", groups=[device], name=f"Night {MARKUP}")["token"]
    phone.goto(f"{alert_site.url}/#token={token}")
    row, dialog = firing(phone).get_by_role("listitem"), phone.get_by_role("dialog")
    since = datetime.fromisoformat(alarm["since"]).astimezone(TOKYO)
    expect(row.get_by_role("link")).to_have_text(f"Warm {MARKUP}, Freezer {MARKUP}")
    expect(row.locator(".facts > span")).to_contain_text(
        ["t above -15 °C", "Highest -9.5 °C", re.compile(f"Since {since.day} {since:%b}.*, {since:%H:%M} ")]
    )
    expect(row.get_by_role("button", name="Acknowledge")).to_be_in_viewport(ratio=1)

    row.get_by_role("button", name="Acknowledge").tap()
    dialog.get_by_label("Note").fill(f"Door shut {MARKUP}")
    phone.route("**/acknowledge", lambda route: route.abort(), times=1)
    dialog.get_by_role("button", name="Acknowledge").tap()
    expect(dialog.get_by_role("alert")).to_contain_text("does not answer")
    expect(row).not_to_contain_text("Acknowledged")
    dialog.get_by_role("button", name="Acknowledge").tap()
    expect(row).to_contain_text(f"Acknowledged by Night {MARKUP}")
    expect(row.locator("blockquote p")).to_have_text([f"Door shut {MARKUP}"])

    row.get_by_role("button", name="Mute").tap()
    dialog.get_by_label("Mute from now for").select_option("4 hours")
    dialog.get_by_role("button", name="Mute").tap()
    expect(row).to_contain_text("Muted until")
    until = datetime.fromisoformat(alert_site.get(device)["mutedUntil"])
    assert timedelta(hours=3.9) < until - datetime.now(UTC) <= timedelta(hours=4)
    assert phone.evaluate("document.documentElement.scrollWidth") == 360

    row.get_by_role("link").tap()
    expect(figures(phone, "t").last).to_have_text("-9.5")
    expect(phone.locator(".mute")).to_contain_text(f"{until.astimezone(TOKYO):%H:%M}")
    expect(row).to_contain_text("Firing")
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
    press(phone.locator(".mute"), "Unmute")
    press(dialog, "Save")
    expect(phone.get_by_role("button", name="Mute this device")).to_be_visible()
    assert alert_site.get(device)["mutedUntil"] is None
    expect(phone.locator("main img")).to_have_count(0)


def test_a_reader_sees_its_own_alerts_and_no_way_to_change_them(page, alert_site, device, alarm):
    alert_site.add(f"{device}-other", [{"t": 1}], group=f"{device}-other")
    refused = []
    page.on("response", lambda response: response.status == 403 and refused.append(response.url))
    for reach in ({"groups": [device]}, {"deviceId": device}):
        page.goto(f"{alert_site.url}/#token={alert_site.grant('read', **reach)['token']}")
        expect(firing(page).get_by_role("listitem")).to_have_count(1)
        expect(firing(page).get_by_role("button")).to_have_count(0)
        firing(page).get_by_role("link").click()
        expect(figures(page, "t").last).to_have_text("-9.5")
        expect(page.get_by_role("button", name="Mute")).to_have_count(0)
        page.get_by_role("link", name="Alerts", exact=True).click()
        expect(page.locator("li.alert")).to_have_count(1)
        expect(page.locator("main").get_by_role("button")).to_have_text(["Show"])
        expect(page.get_by_role("link", name="Rules")).to_have_count(0)
        page.goto(f"{alert_site.url}/?alerts=channels")
        expect(page.get_by_text("Rules are for managers, and channels for admins")).to_be_visible()

    token = alert_site.grant("operator", groups=[f"{device}-other"])["token"]
    page.goto(f"{alert_site.url}/?alerts=history#token={token}")
    expect(page.get_by_text("No alerts yet")).to_be_visible()
    assert not refused


def test_alerts_that_cannot_be_loaded_are_never_taken_for_none(page, alert_site, device, alarm):
    page.clock.install()
    page.route("**/v1/alerts?*", lambda route: route.abort())
    page.goto(f"{alert_site.url}/?group={device}#token={alert_site.token}")
    expect(page.get_by_role("alert")).to_contain_text("Could not check for alerts")
    expect(page.locator(".fleet tbody tr")).to_contain_text("Alarm")
    page.unroute("**/v1/alerts?*")
    expect(firing(page)).to_contain_text("1 alert firing")

    held = hold(page, "**/v1/alerts?*")
    page.clock.fast_forward(15_000)
    wait_for(page, lambda: held, "the refresh")
    page.clock.fast_forward(21_000)
    # The jump of the clock also times out any other request that is under way, such as that for the disk.
    expect(page.get_by_role("alert").filter(has_text="Could not check for alerts")).to_contain_text("Not up to date")
    expect(firing(page)).to_contain_text("1 alert firing")

    alert_site.post(device, {"t": -20})
    wait_until(lambda: alerts_of(alert_site, device, state="resolved"), "the recovery", 120)
    page.route("**/v1/alerts?*", lambda route: route.continue_())
    page.clock.fast_forward(21_000)
    expect(firing(page)).to_have_count(0)
    expect(page.get_by_role("alert")).to_have_count(0)
    expect(page.locator(".fleet tbody tr")).not_to_contain_text("Alarm")


def test_many_alerts_are_acknowledged_together(page, alert_site, device, rule):
    for number in range(7):
        alert_site.add(f"{device}-{number}", [{"t": -20}], group=device)
        alert_site.post(f"{device}-{number}", {"t": 0})
    wait_until(lambda: len(alerts_of(alert_site, f"{device}-6")) == 1, "the last alarm", 120)
    page.goto(f"{alert_site.url}/?group={device}#token={alert_site.token}")
    expect(firing(page).get_by_role("heading")).to_have_text("7 alerts firing")
    expect(firing(page).get_by_role("listitem")).to_have_count(5)
    press(page, "Acknowledge all 7")
    press(page.get_by_role("dialog"), "Acknowledge")
    expect(page.get_by_role("button", name="Acknowledge")).to_have_count(0)
    page.get_by_role("link", name="Show all").click()
    expect(page.locator("li.alert")).to_contain_text(["Acknowledged"] * 7)


def test_a_late_excursion_is_in_the_history_and_on_its_chart(page, alert_site, device, rule):
    midnight = datetime.now(TOKYO).replace(hour=0, minute=0, second=0, microsecond=0) - timedelta(days=1)
    values = [-13 if 360 <= minute < 570 else -20 for minute in range(0, 720, 5)]
    alert_site.post(device, [{"ts": int(midnight.timestamp()) + 300 * n, "t": t} for n, t in enumerate(values)])
    wait_until(lambda: alerts_of(alert_site, device, state="resolved"), "the late alert", 120)
    page.goto(f"{alert_site.url}/?alerts=history&of={device}#token={alert_site.token}")
    row = page.locator("li.alert")
    expect(row).to_contain_text("06:00 – 09:30 Asia/Tokyo (3 h 30 min)")
    expect(row.locator(".tag")).to_have_text(["Resolved", "Late", device])
    press(row, "Add note")
    page.get_by_label("Note", exact=True).fill(f"Defrost {MARKUP}")
    page.mouse.click(5, 5)
    press(page.get_by_role("dialog"), "Add note")
    expect(row.locator("blockquote p")).to_have_text([f"Defrost {MARKUP}"])

    row.get_by_role("link").click()
    expect(figures(page, "t").last).to_have_text("-13")
    expect(page.get_by_role("region", name="Notes on past alerts")).to_contain_text(f"Defrost {MARKUP}")
    assert page.url.endswith(f"?device={device}&date={midnight:%Y-%m-%d}&metric=t")
    dashes = [height for step in range(9) for height in solid_heights(page, "t", 0.55 + step / 500)]
    assert dashes and all(height == pytest.approx(0.68, abs=0.04) for height in dashes)
    banded = [max(solid_heights(page, "t", hour / 24)) > 0.97 for hour in (5, 6.5, 9, 10)]
    assert banded == [False, True, True, False]
    point_at(page, "t", 7 / 24)
    expect(chart(page, "t").locator(".band-label")).to_have_text(f"Warm {MARKUP} · 3 h 30 min · Highest -13 °C")

    def withdrawn(route):
        answer = route.fetch().json()
        route.fulfill(json=answer | {"alerts": [alert | {"reason": "withdrawn"} for alert in answer["alerts"]]})

    page.route("**/v1/alerts?*", withdrawn)
    page.reload()
    expect(figures(page, "t").last).to_have_text("-13")
    assert max(solid_heights(page, "t", 7 / 24)) < 0.97


def test_the_links_in_a_message_open_its_chart_and_picture(phone, alert_site, device, rule):
    with Receiver() as receiver:
        channel = alert_site.http.post("/v1/channels", json={"name": "Duty", "url": f"{receiver.url}/duty"}).json()
        alert_site.http.patch(f"/v1/rules/{rule['id']}", json={"notify": [channel["id"]]}).raise_for_status()
        alert_site.http.post(f"/v1/devices/{device}/images", content=png(30)).raise_for_status()
        alert_site.post(device, [{"ts": int(time.time()) - 20 * 3600, "t": -12}, {"t": -9.5}])
        links = re.findall(r"http://\S+", receiver.wait("/duty")[0].json["text"])
    (to_chart,) = (link for link in links if "picture=" not in link)
    (to_picture,) = (link for link in links if "picture=" in link)
    phone.goto(to_chart)
    phone.get_by_label("Token").fill(alert_site.grant("operator", groups=[device])["token"])
    press(phone, "Sign in")
    expect(chart(phone, "t").locator(".readout > *")).to_contain_text(["min -12", "max -9.5"])
    expect(firing(phone).get_by_role("button", name="Acknowledge")).to_be_in_viewport(ratio=1)
    phone.goto(to_picture)
    expect_picture(phone.get_by_role("dialog").locator("img"), 30)


@pytest.fixture
def many_alarms(alert_site, device, rule):
    for number in range(6):
        alert_site.add(f"{device}-{number}", [{"t": -20}], group=device)
        alert_site.post(f"{device}-{number}", {"t": 0})

    def listed():
        return alert_site.http.get("/v1/alerts", params={"group": device}).json()["alerts"]

    wait_until(lambda: len(listed()) == 6, "the alarms", 120)
    return listed


def test_cancel_stops_acknowledging_all(page, alert_site, device, many_alarms):
    page.goto(f"{alert_site.url}/?group={device}#token={alert_site.token}")
    press(page, "Acknowledge all 6")
    held = hold(page, "**/acknowledge", times=1)
    press(page.get_by_role("dialog"), "Acknowledge")
    wait_for(page, lambda: held, "the first acknowledgement")
    press(page, "Cancel")
    expect(page.locator("dialog")).to_have_count(0)
    held[0].continue_()
    expect(page.get_by_role("button", name="Acknowledge all 5")).to_be_visible()
    assert sum(bool(one["acknowledgedAt"]) for one in many_alarms()) == 1


def test_on_a_phone_many_alerts_leave_the_search_in_view(phone, alert_site, device, many_alarms):
    phone.goto(f"{alert_site.url}/?group={device}#token={alert_site.grant('operator')['token']}")
    expect(firing(phone).get_by_role("heading")).to_have_text("6 alerts firing")
    expect(firing(phone).get_by_role("listitem")).to_have_count(1)
    expect(phone.get_by_label("Find a device")).to_be_in_viewport(ratio=1)
    firing(phone).get_by_role("link", name="Show all").tap()
    expect(phone.locator("li.alert:visible")).to_have_count(6)


def test_the_history_s_day_is_that_of_its_rows(page, alert_site, device, rule):
    early = datetime.now(TOKYO).replace(hour=2, minute=0) - timedelta(days=1)
    alert_site.post(device, [{"ts": int(early.timestamp()) + 600 * n, "t": t} for n, t in enumerate((-5, -20))])
    wait_until(lambda: alerts_of(alert_site, device, state="resolved"), "the alert", 120)
    page.goto(f"{alert_site.url}/?alerts=history&group={device}#token={alert_site.token}")
    page.get_by_label("Day").fill(f"{early - timedelta(days=1):%Y-%m-%d}")
    press(page, "Show")
    expect(page.get_by_text("No such alerts")).to_be_visible()
    page.get_by_label("Day").fill(f"{early:%Y-%m-%d}")
    press(page, "Show")
    expect(page.locator("li.alert")).to_contain_text(re.compile(f"{early.day} {early:%b}.*, 02:00 – 02:10 Asia/Tokyo"))


def test_a_mute_that_was_set_meanwhile_is_not_replaced_unasked(page, alert_site, device, rule):
    page.goto(f"{alert_site.url}/?device={device}#token={alert_site.token}")
    press(page, "Mute this device")
    theirs = alert_site.http.post(f"/v1/devices/{device}/mute", json={"for": "7d"}).json()["mutedUntil"]
    press(page.get_by_role("dialog"), "Mute")
    question = page.get_by_role("dialog", name="Changed since you opened it")
    expect(question).to_contain_text(re.compile(r"It is muted until \d+ \w+.*, \d\d:\d\d "))
    press(question, "Cancel")
    assert alert_site.get(device)["mutedUntil"] == theirs


def test_a_mute_says_who_hears_of_it_and_is_repeated_unasked_after_a_lost_answer(page, alert_site, device, rule):
    page.goto(f"{alert_site.url}/?device={device}#token={alert_site.token}")
    press(page, "Mute this device")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("already told of one hear who muted it and until when")
    lose_answer(page, "devices/*/mute")
    press(dialog, "Mute")
    expect(dialog.get_by_role("alert")).to_contain_text("does not answer")
    press(dialog, "Mute")
    expect(dialog).to_have_count(0)
    expect(page.locator(".mute")).to_contain_text("Muted until")
