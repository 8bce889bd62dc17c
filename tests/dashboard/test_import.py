"""An admin drops a logger's file on a device, answers what is ambiguous, imports it and undoes it."""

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


def test_from_the_drop_to_the_undo(page, site, visit, device):
    site.add(device, {"timestamp": "2024-04-03T09:00Z", "<b>t</b>": 3})
    visit(device=device)
    drop(page, "<i>log.csv", LOG)
    dialog = page.get_by_role("dialog")
    press(dialog, "Day first: 2024-04-03")
    expect(dialog.get_by_role("alert").first).to_contain_text("has no time zone")
    dialog.get_by_label("Time zone").fill("UTC")
    dialog.get_by_label("Time zone").blur()
    expect(dialog.get_by_role("alert")).to_have_count(1)
    expect(dialog.get_by_role("button", name="Import")).to_have_count(0)
    press(dialog, "Leave -9999 out")
    expect(dialog).to_contain_text('"<b>t</b>" in "°C": 2 numbers from 4.5 to 5.5')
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
    expect(dialog.get_by_label("Time zone")).to_be_disabled()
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
