"""An admin drops a logger's file on a device, answers what is ambiguous, imports it and undoes it."""

from decimal import Decimal

from playwright.sync_api import expect

from tests.dashboard.pages import cells, hold, press, wait_for

LOG = "time,<b>t</b> (°C)\n03/04/2024 10:00,4.5\n03/04/2024 10:10,-9999\n03/04/2024 10:20,5.5\n"
PLAIN = {"name": "plain.csv", "mimeType": "text/csv", "buffer": b"time,t\n2024-04-03T10:00Z,1\n"}


def drop(page, name, text):
    script = """([name, text]) => {
        const transfer = new DataTransfer();
        transfer.items.add(new File([text], name));
        return transfer;
    }"""
    page.get_by_role("heading", level=1).dispatch_event(
        "drop", {"dataTransfer": page.evaluate_handle(script, [name, text])}
    )


def column(page, title):
    return page.get_by_role("group", name=title, exact=True)


def type_in(field, text):
    field.fill(text)
    field.blur()


def test_names_units_and_marks_are_corrected_in_the_preview(page, site, visit, device):
    site.add(device, {"timestamp": "2024-04-13T09:00Z", "temperature": 3, "humidity": 40}, timezone="UTC")
    visit(device=device)
    log = "#,time,Temperature (C),RH,Batt,Note\n1,2024-04-13 10:00,0,0,3.1,a\n2,2024-04-13 10:10,5.5,45,3,b\n"
    drop(page, "log.csv", log)
    dialog = page.get_by_role("dialog")
    expect(dialog.get_by_role("alert")).to_contain_text('has the metric "temperature"')
    expect(column(page, "#").get_by_label("Store as").locator(":checked")).to_have_text("Leave it out")
    assert "--" not in dialog.text_content()
    press(dialog, "Store it as temperature")
    expect(column(page, "Temperature").get_by_label("Store as")).to_have_value("temperature")
    type_in(column(page, "Temperature").get_by_label("Unit"), "°C")
    expect(column(page, "RH").locator("optgroup option")).to_have_text(["humidity", "temperature"])
    column(page, "RH").get_by_label("Store as").select_option("humidity")
    type_in(column(page, "RH").get_by_label("Means no value"), "0; ERR")
    expect(column(page, "RH")).to_contain_text("1 number from 45 to 45")
    column(page, "Note").get_by_label("Store as").select_option(label="Leave it out")
    column(page, "Batt").get_by_label("Store as").select_option(label="Another name…")
    type_in(column(page, "Batt").get_by_label("New name"), "humidity")
    expect(dialog.get_by_role("alert")).to_contain_text(
        'would both be stored as "humidity"; rename one, or leave it out.'
    )

    page.route("**/imports/preview?*", lambda route: route.abort(), times=1)
    type_in(column(page, "Batt").get_by_label("New name"), "battery")
    expect(dialog.get_by_role("button", name="Try again")).to_be_visible()
    expect(dialog.get_by_role("button", name="Import")).to_have_count(0)
    press(dialog, "Try again")
    press(dialog, "Import 2 readings")
    expect(dialog).to_contain_text("2 readings stored")
    stored = [reading["values"] for reading in site.readings(device, date="2024-04-13")][1:]
    assert stored == [{"temperature": 0, "battery": Decimal("3.1")}, {"temperature": 5.5, "humidity": 45, "battery": 3}]
    assert site.get(device)["metrics"]["temperature"]["unit"] == "°C"

    drop(page, "next.csv", log.replace("-13", "-14"))
    expect(dialog.get_by_role("button", name="Import 2 readings")).to_be_visible()
    expect(column(page, "RH").get_by_label("Store as")).to_have_value("humidity")
    expect(column(page, "RH").get_by_label("Means no value")).to_have_value("")


def test_a_question_leads_to_the_field_that_answers_it(page, site, visit, device):
    site.add(device, {"t": 3}, timezone="UTC")
    visit(device=device)
    drop(page, "log.csv", "time,t\n2024/074,1\n")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("give its format, or another column.")
    press(page, "Format of the time…")
    page.keyboard.type("%Y/%j")
    page.keyboard.press("Tab")
    expect(page.get_by_role("dialog")).to_contain_text("2024-03-14T00:00:00Z")
    assert "--" not in page.get_by_role("dialog").text_content()


def test_from_the_drop_to_the_undo(page, site, visit, device):
    site.add(device, {"timestamp": "2024-04-03T09:00Z", "<b>t</b>": 3})
    visit(device=device)
    drop(page, "<i>log.csv", LOG)
    dialog = page.get_by_role("dialog")
    press(dialog, "Day first: 2024-04-03")
    expect(dialog.get_by_role("alert").first).to_contain_text("has no time zone")
    dialog.get_by_label("Time zone of the logger").fill("UTC")
    dialog.get_by_label("Time zone of the logger").blur()
    expect(dialog.get_by_role("alert")).to_have_count(1)
    expect(dialog.get_by_role("button", name="Import")).to_have_count(0)
    press(dialog, "Leave -9999 out")
    expect(column(page, "<b>t</b>")).to_contain_text("2 numbers from 4.5 to 5.5")
    expect(column(page, "<b>t</b>").get_by_label("Unit")).to_have_value("°C")
    press(dialog, "Import 2 readings")
    expect(dialog).to_contain_text("2 readings stored, 1 skipped, 0 refused.")
    dialog.get_by_role("link", name="Show its last day").click()
    expect(cells(page, 1)).to_have_count(3)

    press(page, "Import")
    expect(dialog.get_by_role("listitem")).to_contain_text(["<i>log.csv"])
    press(dialog, "Undo")
    press(dialog, "Delete what it added")
    expect(dialog).to_contain_text("2 readings deleted")
    press(dialog, "Close")
    expect(cells(page, 1)).to_have_text(["2024-04-03 09:00:00"])


def test_an_import_that_hangs_or_breaks_off_never_looks_done(page, site, visit, device):
    site.add(device, {"t": 3})
    visit(device=device)
    press(page, "Import")
    dialog, held = page.get_by_role("dialog"), hold(page, "**/devices/*/imports?*", times=1)
    dialog.get_by_label("File", exact=True).set_input_files(PLAIN)
    press(dialog, "Import 1 reading")
    wait_for(page, lambda: held, "the import")
    expect(dialog.get_by_role("progressbar")).to_be_visible()
    expect(dialog.get_by_label("Time zone of the logger")).to_be_disabled()
    held[0].fulfill(body='{"id":"a","done":0.5,"stored":2000}\n')
    expect(dialog.get_by_role("alert")).to_contain_text("broke off. It stopped after 2,000 readings")
    press(dialog, "Try again")
    press(dialog, "Import 1 reading")
    expect(dialog).to_contain_text("1 reading stored")


def test_a_file_past_the_limit_is_not_sent_and_a_reader_cannot_import(page, site, visit):
    visit(device="house")
    drop(page, "year.csv", "x" * (16 * 2**20 + 1))
    expect(page.get_by_role("alert")).to_contain_text("over 16 MiB. Import it with the command")
    press(page, "Close")
    press(page, "Sign out")
    page.goto("about:blank")
    page.goto(f"{site.url}/?device=house#token={site.grant('read')['token']}")
    drop(page, "log.csv", LOG)
    expect(page.get_by_role("button", name="Import")).to_have_count(0)
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_the_answers_about_one_file_are_not_applied_to_the_next(page, site, visit, device):
    site.add(device, {"t": 3}, timezone="UTC")
    visit(device=device)
    drop(page, "first.csv", LOG)
    press(page, "Day first: 2024-04-03")
    expect(page.get_by_role("dialog")).to_contain_text("day first")
    drop(page, "second.csv", LOG.replace("03/04", "05/06"))
    expect(page.get_by_role("button", name="Month first: 2024-05-06")).to_be_visible()
