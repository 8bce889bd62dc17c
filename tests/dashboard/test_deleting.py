from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.dashboard.pages import at, cells, figures, png, press


def test_the_readings_in_view_are_counted_then_deleted(page, visit, site, device):
    site.add(device, [at(60 * hour, heat=85 if hour % 12 == 3 else 20) for hour in range(48)])
    visit(device=device, date="2024-05-01", where="heat:eq:85")
    expect(figures(page, "heat").last).to_have_text("85")
    press(page, "Delete…")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("where heat is 85")
    press(dialog, "Cancel")
    assert len(site.readings(device, date="2024-05-01")) == 24

    press(page, "Delete…")
    press(dialog, "Delete 2 readings")
    expect(figures(page, "heat")).to_have_text(["20", "20", "20"])
    expect(page.get_by_text("No readings match the filters")).to_be_visible()
    assert len(site.readings(device, month="2024-05")) == 46


def test_pictures_alone_are_deleted(page, visit, site, device):
    site.add(device, [at(0, heat=20)])
    query = {"timestamp": "2024-05-01T12:00:00Z"}
    site.http.post(f"/v1/devices/{device}/images", params=query, content=png(30)).raise_for_status()
    visit(device=device, date="2024-05-01")
    expect(page.locator(".slot img")).to_have_count(1)
    press(page, "Delete…")
    page.get_by_label("Only the pictures").check()
    press(page, "Delete 1 picture")
    expect(page.locator(".slot img")).to_be_hidden()
    expect(cells(page, 2).last).to_have_text("20")


def test_a_device_is_deleted_only_once_its_id_is_typed(page, visit, site, device):
    site.add(device, [at(1440 * day, heat=20) for day in range(3)])
    visit(device=device)
    press(page, "Settings")
    press(page, "Delete this device…")
    dialog = page.get_by_role("dialog", name=f"Delete {device}")
    expect(dialog).to_contain_text("Its 3 readings")
    dialog.get_by_role("textbox").fill("yes")
    press(dialog, "Delete the device")
    expect(dialog.get_by_role("alert")).to_contain_text("That is not the id")
    dialog.get_by_role("textbox").fill(device)
    press(dialog, "Delete the device")
    expect(page.get_by_role("heading", level=1)).to_have_text("Devices")
    site.get(device, status=404)


def test_a_device_whose_count_gets_no_answer_can_still_be_deleted(page, visit, site, device):
    site.add(device, [at(0, heat=20)])
    page.route("**/readings?*dryRun*", lambda route: route.abort())
    visit(device=device)
    press(page, "Settings")
    press(page, "Delete this device…")
    expect(page.get_by_text("which could not be counted")).to_be_visible()
    expect(page.get_by_role("button", name="Delete the device")).to_be_visible()


def test_a_delete_takes_only_the_readings_that_the_table_lists(page, visit, site, device):
    site.add(device, [at(0, heat=1), at(30, volts=3), at(60, heat=2, volts=3), at(61, heat=3)])
    visit(device=device, date="2024-05-01", metric="heat", at="2024-05-01T01:00:00Z")
    expect(cells(page, 2)).to_have_text(["2", "1"])
    press(page, "Delete…")
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("to Wed 1 May 2024, 01:01:00 (UTC), that have heat.")
    consent = dialog.get_by_label("Also delete what these readings hold of volts")
    press(dialog, "Delete 2 readings")
    expect(consent).to_be_focused()
    assert len(site.readings(device, date="2024-05-01")) == 4
    consent.check()
    press(dialog, "Delete 2 readings")
    expect(page.get_by_text("No readings in this range")).to_be_visible()
    assert [one["values"] for one in site.readings(device, date="2024-05-01")] == [{"volts": 3}, {"heat": 3}]


def test_readings_from_the_future_are_deleted_but_none_made_after_the_count(page, visit, site, device):
    now = datetime.now(UTC)
    times = [now + timedelta(hours=hours) for hours in (-24, 2, 23)]
    site.add(device, [{"timestamp": time.isoformat(), "heat": 1} for time in times])
    days = {"from": str(times[0].date()), "to": str(times[-1].date())}
    visit(device=device, **days)
    press(page, "Delete…")
    expect(page.get_by_role("button", name="Delete 3 readings")).to_be_visible()
    site.post(device, {"heat": 2})
    press(page, "Delete 3 readings")
    expect(cells(page, 2)).to_have_text(["2"])
