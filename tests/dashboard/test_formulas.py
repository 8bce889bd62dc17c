"""The editor of formulas and kinds, and how what they give is shown."""

from playwright.sync_api import expect

from tests.dashboard.pages import at, press


def test_a_formula_is_offered_previewed_saved_and_shown_first(page, visit, site, device):
    readings = [at(minute, tempf=68 + minute / 100, humidity=50, watts=60) for minute in range(0, 901, 5)]
    calibration = [{"from": "2024-01-01T00:00Z", "gain": 0.41481481487}]
    site.add(device, readings, group=device, metrics={"watts": {"calibration": calibration}})
    visit(device=device, date="2024-05-01")
    press(page, "Settings")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Work one out").select_option("Vapour pressure deficit (VPD)")
    press(dialog, "Add formula")
    formula, preview = dialog.get_by_label("Formula", exact=True), dialog.get_by_label("Preview of vpd")
    expect(formula).to_have_value("vpd(celsius(tempf), humidity)")
    expect(preview.locator("dd")).to_have_text(["1.58 kPa", "1.17 kPa", "1.58 kPa"])
    expect(preview).to_contain_text("181 values in the 24 hours")

    formula.fill("vpd(celsius(tempf), humidty)")
    expect(preview).to_contain_text('"humidty" at character 21 is not a metric; write "humidity"')
    press(dialog, "Save")
    expect(dialog.locator(".form-error").first).to_contain_text('In the formula of "vpd", "humidty"')
    page.route("**/formula-preview?*", lambda route: route.abort())
    formula.fill("vpd(celsius(tempf), humidity) * 10")
    expect(preview).to_contain_text("does not answer")
    page.unroute("**/formula-preview?*")
    dialog.get_by_label("Unit of vpd").fill("hPa")
    dialog.get_by_label("Show watts first").check()
    expect(preview.locator("dd").first).to_have_text("15.84 hPa")

    dialog.get_by_label("Show vpd first").check()
    press(dialog, "More settings of watts")
    watts = dialog.get_by_role("group", name="watts")
    watts.get_by_label("Kind").select_option("rate")
    watts.get_by_label("Per", exact=True).fill("1 hour")
    watts.get_by_label("Unit of its total").fill("Wh")
    press(dialog, "Save")
    expect(dialog).to_have_count(0)
    saved = site.get(device)
    assert saved["primary"] == ["watts", "vpd"]
    assert [saved["metrics"]["watts"][key] for key in ("kind", "per", "totalUnit")] == ["rate", "1h", "Wh"]
    first_row = page.locator("tbody tr", has_text="sent as").first
    expect(first_row).to_contain_text("15.84")
    expect(first_row).to_contain_text("24.8889 sent as 60")

    visit(group=device)
    expect(page.locator(".fleet .latest dt")).to_have_text(["watts", "vpd", "humidity", "tempf"])
    expect(page.locator(".fleet .latest dd").first).to_have_text("24.8889")


def test_a_phones_settings_keep_the_word_temperature_on_one_line(phone, site):
    phone.set_viewport_size({"width": 390, "height": 800})
    phone.goto(f"{site.url}/?device=house#token={site.token}")
    press(phone, "Settings")
    lines = """(label) => {
        const range = new Range();
        range.selectNode(label.lastChild);
        return range.getClientRects().length;
    }"""
    assert phone.locator(".units .check", has_text="temperature").evaluate(lines) == 1


def test_every_offered_formula_works_for_a_group(page, visit, site, device):
    readings = [at(minute, **{"air temp": 20, "rh": 50, "lux": 54_000, "tempinf": 212}) for minute in range(61)]
    site.add(device, readings, group=device)
    visit(group=device)
    press(page, "Group settings")
    dialog = page.get_by_role("dialog")
    for place in range(5):
        dialog.get_by_label("Work one out").select_option(index=place)
        press(dialog, "Add formula")
    expect(dialog.get_by_label("Preview of light_integral").locator("dd").first).to_have_text("3.6 mol/m²")
    press(dialog, "Save")
    expect(dialog).to_have_count(0)
    hour = {"from": "2024-05-01T00:00Z", "to": "2024-05-01T01:00Z"}
    summary = site.get(device, "series", summary="true", **hour)["summary"]
    assert [float(summary[name]["max"]) for name in ("dew_point", "vpd", "temperature_c")] == [9.3, 1.17, 100]
    totals = [round(float(summary[name]["total"]), 3) for name in ("degree_days", "light_integral")]
    assert totals == [round(10 / 24, 3), 3.6]
