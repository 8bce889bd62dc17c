"""No form acts twice, undoes another admin's change, or hides what an empty field stands for."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.conftest import Site
from tests.dashboard.pages import at, lose_answer, press


@pytest.fixture(scope="module")
def site(new_backend):
    with Site(new_backend("embedded"), SENSORDAY_KEEP_PICTURES="9000d") as site:
        for device_id, name in (("log-1", "Kühlraum"), ("log-2", "Dairy"), ("log-3", "Twin"), ("log-4", "Twin")):
            site.add(device_id, [at(0, t=4)], name=name, group="Acme/North")
        site.add("bolt-1", [at(0, t=4)], group="Bolt")
        yield site


def listed(site, kind, name):
    return [one for one in site.http.get(f"/v1/{kind}").json()[kind] if (one["name"] or "").startswith(name)]


def fill_in(scope, typed):
    for label, text in typed.items():
        scope.get_by_label(label, exact=True).fill(text)


def test_a_double_click_makes_one_token_and_the_next_customer_gets_a_fresh_form(page, visit, site):
    before = len(listed(site, "tokens", ""))
    visit(tokens="")
    for customer, group in (("Acme", "acme/north"), ("Bolt", "Bolt")):
        fill_in(page, {"Token name": customer, "For the groups": group})
        page.keyboard.press("Enter")
        expect(page.locator(".chip")).to_have_count(1)
        page.get_by_role("button", name="Create token").dblclick(delay=150)
        expect(page.locator(".tokens strong").first).to_have_text(customer)
        expect(page.locator(".chip")).to_have_count(0)
        press(page, "Create token")
    made = [(one["name"], one["groups"]) for one in listed(site, "tokens", "")[before:]]
    assert made == [("Acme", ["Acme/North"]), ("Bolt", ["Bolt"])]
    for name, groups in made:
        panel = page.get_by_role("region", name=f"New token for {name}")
        expect(panel).to_contain_text(f"for the group {groups[0]}")
        assert site.client(panel.locator(".secret").inner_text()).get("/v1/service").json()["groups"] == groups


def test_the_second_click_of_a_double_click_confirms_nothing(page, visit, site, device):
    site.grant("read", name=device)
    visit(tokens="")
    row = page.locator(".tokens li", has_text=device)
    press(row, "Revoke")
    row.get_by_role("button", name="Revoke for good").hover()
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)
    press(row, "Keep")
    assert listed(site, "tokens", device)


@pytest.mark.parametrize(
    ("kind", "typed", "verb"),
    [
        ("rules", {"Metric": "t", "Above": "8"}, "Save rule"),
        ("channels", {"URL": "http://127.0.0.1:1/"}, "Save channel"),
        ("tokens", {}, "Create token"),
    ],
)
def test_saving_again_after_a_lost_answer_leaves_one(page, visit, site, device, kind, typed, verb):
    name = "Token name" if kind == "tokens" else "Name"
    if kind == "tokens":
        visit(tokens="")
        page.get_by_label("For the whole fleet").check()
    else:
        visit(alerts=kind)
        press(page, f"New {kind[:-1]}")
    fill_in(page, {name: device, **typed})
    lose_answer(page, kind if kind == "tokens" else f"{kind}/{kind[:2]}*")
    press(page, verb)
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    fill_in(page, {name: f"{device} again"})
    press(page, verb)
    expect(page.locator("main li", has_text=f"{device} again")).to_be_visible()
    assert [one["name"] for one in listed(site, kind, device)] == [f"{device} again"]


def test_a_rule_s_editor_keeps_what_another_admin_changed_or_asks(page, visit, site, device):
    rule = site.http.post("/v1/rules", json={"name": device, "metric": "t", "above": 80, "group": "Bolt"}).json()
    path, question = f"/v1/rules/{rule['id']}", page.get_by_role("dialog", name="Changed since you opened it")
    visit(alerts="rules")

    def save_after(theirs, typed):
        press(page.locator("li.rule", has_text=device), f"Edit {site.http.get(path).json()['name']}")
        fill_in(page, typed)
        site.http.patch(path, json=theirs).raise_for_status()
        press(page, "Save rule")

    save_after({"above": 8, "group": "Acme/North"}, {"Name": f"{device} warm"})
    expect(page.locator("li.rule", has_text=f"{device} warm")).to_contain_text("t above 8The group Acme/North")

    save_after({"metric": "humidity"}, {"Above": "9"})
    expect(question).to_contain_text("metric: t → humidity")
    press(question, "Cancel")
    assert site.http.get(path).json().items() >= {"metric": "humidity", "above": 8}.items()
    press(page, "Save rule")
    press(question, "Replace it")
    expect(page.locator("li.rule", has_text=device)).to_contain_text("t above 9")


def test_settings_do_not_drop_a_calibration_that_was_added_meanwhile(page, visit, site, device):
    site.add(device, [at(0, t=4)])
    visit(device=device)
    press(page, "Settings")
    press(page, "More settings of t")
    press(page, "Add a calibration")
    theirs = [{"from": "2024-01-01T00:00:00Z", "gain": 1, "offset": 2, "note": "ice bath"}]
    site.http.patch(f"/v1/devices/{device}", json={"metrics": {"t": {"calibration": theirs}}}).raise_for_status()
    press(page, "Save")
    expect(page.get_by_role("dialog", name="Changed since you opened it")).to_contain_text("ice bath")
    page.keyboard.press("Escape")
    expect(page.locator("dialog")).to_have_count(1)
    assert site.get(device)["metrics"]["t"]["calibration"] == theirs


def test_an_empty_field_shows_what_it_inherits_from_the_group_that_is_typed(page, visit, site, device):
    shared = {"timezone": "Europe/Oslo", "reportsEvery": "5m", "keep": {"readings": "30d"}}
    site.http.patch(f"/v1/groups/{device}", json=shared | {"metrics": {"t": {"unit": "°C"}}}).raise_for_status()
    site.http.patch(f"/v1/devices/{device}", json={"group": device, "keep": {"readings": "forever"}})
    site.add(device, [at(0, t=4)], timezone="Asia/Tokyo", reportsEvery="1h", metrics={"t": {"unit": "K"}})
    visit(device=device)
    press(page, "Settings")
    dialog = page.locator("dialog.editor")

    def expect_placeholders(*texts):
        labels = ("Time zone", "Reports every", "Keep readings", "Keep pictures", "Unit of t")
        for label, text in zip(labels, texts, strict=True):
            expect(dialog.get_by_label(label)).to_have_attribute("placeholder", text)

    pictures = "9,000 days (service’s)"
    from_group = "Europe/Oslo (group’s)", "5 minutes (group’s)", "30 days (group’s)", pictures, "°C (group’s)"
    expect_placeholders(*from_group)
    fill_in(dialog, {"Group": ""})
    expect_placeholders("UTC", "Learnt from its arrivals", "For ever", pictures, "")
    fill_in(dialog, {"Group": device, "Keep readings": ""})
    expect_placeholders(*from_group)
    press(dialog, "Save")
    expect(page.get_by_role("dialog", name="Go ahead?")).to_contain_text("delete 1 reading")
    assert site.get(device)["keep"] == {"readings": "forever"}


def test_an_age_is_spelt_out_and_saved_only_once_that_very_age_is_ticked(page, visit, site, device):
    site.add(device, [at(0, t=4)])
    visit(device=device)
    press(page, "Settings")
    fill_in(page, {"Keep readings": "9000d"})
    page.get_by_label("Delete readings older than 9,000 days").check()
    fill_in(page, {"Keep readings": "6m"})
    consent = page.get_by_label("Delete readings older than 6 minutes, now and from now on")
    expect(consent).not_to_be_checked()
    page.keyboard.press("Enter")
    expect(consent).to_be_focused()
    assert len(site.readings(device, date="2024-05-01")) == 1 and not site.get(device)["keep"]
    consent.check()
    press(page, "Save")
    expect(page.locator("dialog")).to_have_count(0)
    assert site.get(device)["keep"] == {"readings": "6m"}


def test_a_phone_shows_each_placeholder_whole(phone, site):
    cut_off = """inputs => inputs.filter((input) => {
        input.value = input.placeholder;
        return input.scrollWidth > input.clientWidth;
    }).map((input) => input.placeholder)"""
    inputs = phone.locator("dialog input[placeholder]")
    phone.goto(f"{site.url}/?alerts=rules#token={site.token}")
    press(phone, "New rule")
    phone.get_by_label("Applies to").select_option(label="One device")
    assert inputs.evaluate_all(cut_off) == []
    phone.goto(f"{site.url}/?device=log-1")
    press(phone, "Settings")
    expect(phone.get_by_label("Reports every")).to_be_visible()
    assert inputs.evaluate_all(cut_off) == []


def test_an_error_code_is_added_to_the_group_s_valid_range(page, visit, site, device):
    site.http.patch(f"/v1/groups/{device}", json={"metrics": {"t": {"valid": {"min": -60, "max": 100}}}})
    site.add(device, [at(0, t=4)], group=device)
    visit(device=device)
    press(page, "Settings")
    press(page, "More settings of t")
    fill_in(page, {"Except": "85"})
    press(page, "Save")
    expect(page.locator("dialog")).to_have_count(0)
    assert site.get(device)["metrics"]["t"]["valid"] == {"min": -60, "max": 100, "except": [85]}


def test_an_added_device_takes_the_zone_that_its_group_gets_later(page, visit, site, device):
    visit()
    press(page, "Add device")
    fill_in(page.get_by_role("dialog"), {"Device id": device, "Group": device})
    expect(page.get_by_text(f"“{device}” is a new group.")).to_be_visible()
    press(page, "Add and get a token")
    expect(page.locator(".secret")).to_be_visible()
    site.http.patch(f"/v1/groups/{device}", json={"timezone": "Europe/Oslo"}).raise_for_status()
    assert site.get(device)["effectiveTimezone"] == "Europe/Oslo"


def test_a_move_needs_a_group_takes_its_spelling_and_can_share_the_history_later(page, visit, site, device):
    site.add(device, [at(0, t=4)], group=device)
    visit(q=device)
    dialog = page.get_by_role("dialog")

    def open_move():
        page.get_by_label(f"Select {device}").check()
        press(page, "Move to a group…")

    def move():
        press(dialog, "Move")
        expect(dialog).to_have_count(0)
        saved = site.get(device)
        return saved["group"], saved["sharedFrom"] is None

    open_move()
    expect(dialog.locator("form > p")).to_have_text(device)
    page.keyboard.press("Enter")
    expect(dialog.get_by_role("alert")).to_contain_text("Choose the group")
    fill_in(dialog, {"To the group": "acme/north"})
    assert move() == ("Acme/North", False)
    open_move()
    dialog.get_by_label("Same customer").check()
    fill_in(dialog, {"To the group": "Acme/North"})
    assert move() == ("Acme/North", True)
    open_move()
    dialog.get_by_label("Take them out of their groups").check()
    assert move()[0] is None


def test_a_rule_s_devices_are_found_by_name_and_must_exist(page, visit, site, device):
    visit(alerts="history", of="log-9")
    press(page, "New rule")
    editor = page.get_by_role("dialog")
    preview = editor.get_by_role("region", name="Preview")
    fill_in(editor, {"Name": device, "Metric": "t", "Above": "8"})
    expect(preview).to_contain_text("There is no device “log-9”")
    press(editor, "Save rule")
    expect(editor.get_by_role("alert")).to_contain_text("There is no device “log-9”")
    fill_in(editor, {"Device": "twin"})
    expect(preview).to_contain_text("“twin” names several devices")
    expect(editor.get_by_role("listbox").get_by_role("option")).to_have_text(["Twinlog-3", "Twinlog-4"])
    for key in ("ArrowDown", "ArrowDown", "Enter"):
        page.keyboard.press(key)
    expect(editor.get_by_label("Device", exact=True)).to_have_value("log-4")
    expect(preview).to_contain_text("on 1 device")

    editor.get_by_role("combobox", name="Applies to").select_option("The whole fleet")
    fill_in(editor, {"Except": "log-1, log-2"})
    page.keyboard.press("Enter")
    expect(editor.locator(".chip")).to_have_text(["Kühlraum", "Dairy"])
    page.route("**/v1/devices?q=*", lambda route: route.abort(), times=1)
    fill_in(editor, {"Except": "bol"})
    expect(editor.locator(".picker", has_text="Except")).to_contain_text("does not answer")
    fill_in(editor, {"Except": "bolt"})
    editor.get_by_role("option", name="bolt-1").click()
    press(editor, "Remove Dairy")
    press(editor, "Save rule")
    expect(editor).to_have_count(0)
    assert listed(site, "rules", device)[0]["except"] == ["log-1", "bolt-1"]


def test_the_audit_log_is_narrowed_to_a_group_and_a_person(page, visit, site):
    ann = site.client(site.grant("admin", name="Ann Lee")["token"])
    for device_id in ("log-2", "bolt-1"):
        ann.patch(f"/v1/devices/{device_id}", json={"reportsEvery": "7h"}).raise_for_status()
    visit(audit="")
    page.get_by_label("Person").fill("lee")
    page.get_by_role("option", name="Ann Lee").click()
    press(page, "Show")
    devices = page.locator(".audit tbody td:nth-child(4)")
    expect(devices).to_have_text(["bolt-1", "log-2"])
    page.get_by_label("Group").fill("north acme")
    page.get_by_role("option", name="Acme/North").click()
    press(page, "Show")
    expect(devices).to_have_text(["log-2"])
    page.reload()
    expect(devices).to_have_text(["log-2"])
    expect(page.get_by_label("Person")).to_have_value("Ann Lee")


def test_the_audit_log_lists_a_deleted_rule_as_it_was(page, visit, site, device):
    rule = site.http.post("/v1/rules", json={"name": device, "deviceId": device, "metric": "t", "above": 8}).json()
    site.http.delete(f"/v1/rules/{rule['id']}").raise_for_status()
    visit(audit="", of=device)
    lines = page.get_by_role("row", name="rule.delete").locator("td div")
    expect(lines.filter(has_text="above")).to_have_text(["above: 8"])
