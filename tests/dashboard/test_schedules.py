"""Scheduled mail from the form to the mailbox, and retiring a device."""

from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.alerts.receivers import Mailbox
from tests.dashboard.conftest import Site
from tests.dashboard.pages import at, press
from tests.support.processes import wait_until


def add_user(site, email, name, group):
    body = {"email": email, "name": name, "role": "read", "groups": [group]}
    return site.http.post("/v1/users", json=body).raise_for_status().json()["id"]


def test_a_manager_schedules_a_report_and_sees_when_it_fails(page, new_backend):
    with Mailbox() as mailbox:
        mail = {"SENSORDAY_SMTP_URL": f"smtp://127.0.0.1:{mailbox.port}", "SENSORDAY_MAIL_FROM": "reports@example.com"}
        with Site(new_backend("embedded"), **mail) as site:
            day = (datetime.now(UTC).replace(day=1) - timedelta(days=1)).replace(day=1).date()
            site.add("f-1", [{"ts": f"{day}T{hour:02}:00:00Z", "t": 4} for hour in range(24)], group="acme")
            add_user(site, "quality@example.com", "Quality", "acme")
            add_user(site, "nobody@example.com", "Left", "acme")
            other = add_user(site, "bolt@example.com", "Bolt", "bolt")
            firms = {"group": "acme", "send": "summary", "every": "1d", "to": [other]}
            assert "may not see" in site.http.post("/v1/schedules", json=firms).json()["detail"]
            bolts = site.http.post("/v1/schedules", json=firms | {"group": "bolt"}).raise_for_status().json()["id"]
            token = site.grant("manager", groups=["acme"])["token"]
            with site.client(token) as manager:
                assert manager.post(f"/v1/schedules/{bolts}/run").status_code == 404
                assert manager.post("/v1/schedules", json=firms | {"group": "bolt"}).status_code == 403
                assert manager.post("/v1/schedules", json=firms).status_code == 400

            page.goto(f"{site.url}/#token={token}")
            page.get_by_role("link", name="Scheduled mail").click()
            expect(page.get_by_text("Nothing is scheduled")).to_be_visible()
            press(page, "New schedule")
            expect(page.locator(".recipients bdi")).to_have_text(["Left", "Quality"])
            page.get_by_label("Quality").check()
            page.route("**/v1/schedules/*", lambda route: route.abort(), times=1)
            press(page, "Save schedule")
            expect(page.get_by_role("dialog")).to_contain_text("The service does not answer")
            press(page, "Save schedule")
            expect(page.locator("li.channel")).to_contain_text("Monthly report for acmeGoes to QualityNext on")
            expect(page.locator("li.channel")).to_contain_text("06:00 (UTC)")
            press(page, "Send now: Monthly report for acme")
            press(page, "Send now")
            wait_until(lambda: any(one["Subject"].startswith("Report") for one in mailbox.messages), "the report")
            [sent] = [one for one in mailbox.messages if one["Subject"].startswith("Report")]
            assert sent["Subject"].startswith(f"Report for acme, {day} to ") and sent["Subject"].endswith(": 1 gap")
            assert "f-1, t: 1 gap of" in sent.get_body(("plain",)).get_content()
            assert [one.get_content_type() for one in sent.iter_attachments()] == ["text/html", "text/csv"]

            press(page, "Edit: Monthly report for acme")
            page.get_by_label("Left").check()
            press(page, "Save schedule")
            expect(page.locator("li.channel")).to_contain_text("Goes to Quality, Left")
            press(page, "Send now: Monthly report for acme")
            press(page, "Send now")
            wait_until(lambda: site.http.get("/v1/schedules").json()["schedules"][1]["failing"], "the failure")
            page.get_by_role("link", name="Devices").click()
            expect(page.get_by_text("is failing. Messages do not reach Left: tell an admin")).to_be_visible()
            actions = [one["action"] for one in site.http.get("/v1/audit?group=acme").json()["entries"]]
            assert actions[:4] == ["schedule.run", "schedule.update", "schedule.run", "schedule.create"]


def test_a_retired_device_leaves_the_list_and_can_be_found_and_brought_back(page, site, visit, device):
    for name in ("old", "new"):
        site.add(f"{device}-{name}", [at(0, t=4)], name=f"{name} freezer", group=device)
    visit(device=f"{device}-old")
    press(page, "Settings")
    press(page, "Retire…")
    press(page, "Retire")
    expect(page.locator(".title")).to_contain_text("Retired on")
    page.locator("[data-key=group]").click()
    expect(page.locator(".fleet tbody th a")).to_have_text(["new freezer"])
    expect(page.locator(".counts")).to_contain_text("All 1")
    page.get_by_role("link", name="Retired 1").click()
    expect(page.locator(".fleet tbody th a")).to_have_text(["old freezer"])
    exported = site.run("export", "--group", device, "--from", "2024-01-01")
    assert f"{device}-old" in exported.stdout
    page.get_by_role("link", name="old freezer").click()
    press(page, "Settings")
    press(page, "Bring back…")
    press(page, "Bring back")
    expect(page.locator(".title")).not_to_contain_text("Retired")
    assert site.http.get("/v1/devices", params={"group": device}).json()["total"] == 2
