import re
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import cells, figures, press
from tests.support.processes import wait_until


def test_the_fleet_is_paged_sorted_and_grouped_and_shows_who_is_silent(page, visit, site):
    for number in range(53):
        day = 1 if number == 52 else 4
        reading = {"timestamp": f"2024-05-0{day}T12:00:00Z", "moisture": number + 0.26}
        site.add(f"bed-{number:02}", [reading], group="Beds", metrics={"moisture": {"unit": "%", "decimals": 1}})
    site.http.patch("/v1/devices/bed-52", json={"reportsEvery": "1s"}).raise_for_status()
    wait_until(lambda: site.get("bed-52")["status"] == "silent", "the silence")
    page.clock.install(time=datetime.now(UTC) + timedelta(days=3, hours=1))
    visit(group="Beds")
    names = page.locator(".fleet tbody th a")
    expect(names).to_have_text([f"bed-{number:02}" for number in range(50)])
    page.get_by_role("link", name="Next page").click()
    expect(page.locator(".fleet dd")).to_have_text(["50.3 %", "51.3 %", "52.3 %"])
    expect(page.locator(".fleet .status")).to_contain_text(["Seen", "Seen", "Silent for 3 days"])
    expect(page.locator(".counts a")).to_have_text(["All 53", "Silent 1", "OK 52"])
    page.get_by_role("link", name="Previous page").click()
    expect(names).to_have_count(50)

    names.last.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("bed-49")
    page.go_back()
    expect(names.last).to_be_in_viewport()
    expect(names.last).to_be_focused()

    page.get_by_label("Sort by").select_option(label="Longest silent first")
    expect(names.first).to_have_text("bed-52")
    names.first.click()
    expect(page.locator(".period")).to_have_text("Wed 1 May 2024")
    expect(cells(page, 2)).to_have_text(["52.26"])

    held = []
    page.route("**/v1/devices?*", lambda route: held.append(route), times=1)
    page.go_back()
    page.get_by_label("Group", exact=True).fill("Nowhere")
    wait_until(lambda: page.title() and held, "the fleet's request")  # Playwright hands it over only during a call.
    held[0].continue_()
    expect(names.first).to_have_text("bed-52")
    expect(page.get_by_label("Group", exact=True)).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_text("No devices in the group “Nowhere”")).to_be_visible()
    page.get_by_role("link", name="Show all devices").click()
    page.get_by_label("Find a device").fill("bed-07 ")
    page.keyboard.press("Enter")
    expect(page.locator(".tiles dd")).to_have_text(["7.3 %"])


def test_the_fleet_gives_the_age_of_a_value_whose_sensor_has_died(page, visit, site):
    readings = [{"timestamp": "2024-05-01T12:00:00Z", "heat": 21}, {"timestamp": "2024-05-04T12:00:00Z", "volts": 3}]
    site.add("half-dead", readings, group="Probes")
    page.clock.install(time=datetime(2024, 5, 4, 12, 5, tzinfo=UTC))
    visit(group="Probes")
    expect(page.locator(".fleet dl :is(dt, dd)")).to_have_text(["heat", "21", "3 days ago", "volts", "3"])


def test_an_empty_service_leads_to_a_first_reading(page, empty_site):
    page.goto(f"{empty_site.url}/#token={empty_site.token}")
    expect(page.locator(".guide pre")).to_contain_text(f"{empty_site.url}/v1/devices/my-sensor/readings")
    empty_site.add("my-sensor", [{"temperature": 21.5}])
    expect(page.locator(".fleet dd")).to_have_text(["21.5"])


@pytest.mark.parametrize(("language", "runner"), [("curl", ["sh", "-c"]), ("Python", [sys.executable, "-c"])])
def test_an_added_device_s_lines_run_as_pasted_whatever_its_id(page, visit, site, tmp_path, language, runner):
    if language == "curl" and not shutil.which("curl"):
        pytest.skip("curl is not on PATH")
    device_id = f"""{language} '"$(touch x)`touch y`\\ %41?温室"""
    visit()
    press(page, "Add device")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Device id").fill(device_id)
    dialog.get_by_label("Name").fill("Pepper house")
    press(dialog, "Use America/Los_Angeles")
    press(dialog, "Add and get a token")
    press(dialog, "Arduino")
    expect(dialog.locator("pre")).to_contain_text(f'"Bearer {dialog.locator(".secret").inner_text()}"')
    press(dialog, language)

    subprocess.run([*runner, dialog.locator("pre").inner_text()], cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())
    expect(dialog.get_by_role("status")).to_have_text("The first reading has arrived")
    dialog.get_by_role("link", name="Open the device").click()
    expect(page.locator(".title code")).to_have_text(device_id)
    expect(page.locator(".tiles dd")).to_have_text(["21.5"])
    expect(page.get_by_title("Time zone in view")).to_have_text("America/Los_Angeles")


def test_the_wait_for_a_first_reading_says_why_one_was_rejected(page, visit, site):
    visit()
    press(page, "Add device")
    page.get_by_role("textbox", name="Device id").fill("no-clock")
    press(page, "Add and get a token")
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("status")).to_have_text("Waiting for its first reading…")
    site.post("no-clock", {"ts": 42, "level": 1}, 422)
    expect(dialog.get_by_text("is before 2001")).to_be_visible()
    expect(dialog.locator("summary")).to_contain_text("1 reading rejected (latest: ")


def test_adding_a_device_never_overwrites_one(page, visit, site):
    visit()
    press(page, "Add device")
    page.get_by_role("textbox", name="Device id").fill("house")
    page.get_by_role("dialog").get_by_label("Name").fill("Other")
    press(page, "Add and get a token")
    expect(page.get_by_role("alert")).to_contain_text("exists already")
    assert site.http.get("/v1/devices/house").json()["name"] == "Tomato house"


def test_an_admin_edits_a_device_and_revokes_its_token(page, visit, site):
    site.add("shed", [{"timestamp": "2024-05-01T12:00:00Z", "heat": 21.37}], group="Old")
    visit(device="shed", date="2024-05-01")
    press(page, "Settings")
    dialog = page.get_by_role("dialog")
    typed = {"Name": "Shed", "Group": "", "Time zone": "Nowhere", "Unit of heat": "°C", "Decimals of heat": "1"}
    for label, text in typed.items():
        dialog.get_by_label(label, exact=True).fill(text)
    press(dialog, "Save")
    expect(dialog.get_by_role("alert")).to_contain_text("is not a time zone")
    dialog.get_by_label("Time zone").fill("Asia/Kolkata")
    press(dialog, "Save")
    expect(page.locator(".tiles dd")).to_have_text(["21.4 °C"])
    expect(figures(page, "heat")).to_have_text(["21.4", "21.4", "21.4"])
    expect(cells(page, 1)).to_have_text(["2024-05-01 17:30:00"])
    saved = site.http.get("/v1/devices/shed").json()
    assert (saved["name"], saved["group"]) == ("Shed", None)

    press(page, "Settings")
    dialog.get_by_label("Token name").fill("Board")
    press(dialog, "Create token")
    headers = {"Authorization": f"Bearer {dialog.locator('.secret').inner_text()}"}
    assert site.http.post("/v1/devices/shed/readings", json={"heat": 1}, headers=headers).status_code == 201
    expect(dialog.locator(".tokens strong")).to_have_text(["Board"])
    press(dialog, "Revoke")
    press(dialog, "Revoke for good")
    expect(dialog.get_by_text("This device has no token of its own")).to_be_visible()
    assert site.http.post("/v1/devices/shed/readings", json={"heat": 1}, headers=headers).status_code == 401


def test_counts_follow_the_search_and_agree_with_the_rows(page, alert_site, device):
    site, rows = alert_site, page.locator(".fleet tbody tr")
    site.http.post("/v1/rules", json={"name": "Quiet", "group": device, "silentFor": "1s"}).raise_for_status()
    for name in ("Pump 11", "Pump 2", "Kühlraum"):
        site.add(f"{device} {name}", [{"t": 1}], name=name, group=device, reportsEvery="1s")
    site.add(f"{device} pump", [{"t": 1}], name="Pump 101", reportsEvery="1d")
    site.http.post(f"/v1/devices/{device} Pump 2/mute", json={"for": "1h"}).raise_for_status()
    stopped = {"group": device, "status": "alarm", "silent": True}
    wait_until(lambda: site.http.get("/v1/devices", params=stopped).json()["total"] == 3, "the alarms")
    page.goto(f"{site.url}/?q={device}#token={site.token}")
    expect(page.locator(".counts a")).to_have_text(["All 4", "Alarm 3", "Silent 3", "OK 1", "Muted 1"])
    expect(rows.locator("th a")).to_have_text(["Kühlraum", "Pump 2", "Pump 11", "Pump 101"])
    page.get_by_label("Find a device").fill(f"pump {device}")
    expect(page.locator(".counts a")).to_have_text(["All 3", "Alarm 2", "Silent 2", "OK 1", "Muted 1"])
    page.get_by_role("link", name="Silent 2").click()
    expect(rows.locator(".status")).to_have_text([re.compile("Silent for")] * 2)
    page.get_by_role("link", name="Muted 1").click()
    expect(rows).to_have_text([re.compile("Pump 2.*Muted")])
    page.goto(f"{site.url}/?groups")
    expect(page.get_by_role("row", name=device).locator(".count")).to_have_text(["Alarm 3", "Silent 3", "Muted 1"])


def test_a_phone_shows_search_and_counts_below_alerts_and_lists_what_is_selected(phone, alert_site, device):
    site = alert_site
    site.http.post("/v1/rules", json={"name": "Warm", "group": device, "metric": "t", "above": 8}).raise_for_status()
    for number in range(6):
        site.add(
            f"{device}-{number}", [{"t": 1}], name=f"{'Fridge' if number < 2 else 'Cellar'} {number}", group=device
        )
        site.post(f"{device}-{number}", {"t": 9})
    alarms = {"group": device, "status": "alarm"}
    wait_until(lambda: site.http.get("/v1/devices", params=alarms).json()["total"] == 6, "the alarms")
    phone.goto(f"{site.url}/?group={device}#token={site.token}")
    expect(phone.get_by_role("region", name="Firing alerts")).to_be_in_viewport()
    expect(phone.get_by_label("Find a device")).to_be_in_viewport(ratio=1)
    expect(phone.locator(".counts")).to_be_in_viewport(ratio=1)

    phone.get_by_label("Find a device").fill("fridge")
    expect(phone.locator(".fleet tbody tr")).to_have_count(2)
    phone.get_by_label("Select this page").tap()
    phone.get_by_label("Find a device").fill("cellar")
    expect(phone.locator(".out-of-view > *")).to_have_text(["2 of them not on this page:", "Fridge 0", "Fridge 1"])
    press(phone, "Unselect Fridge 0")
    press(phone, "Select all 4")
    expect(phone.get_by_text("5 devices selected")).to_be_visible()
