"""Making rules and channels in the dashboard."""

import time
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.alerts.receivers import Receiver
from tests.dashboard.pages import hold, press, wait_for
from tests.support.service import exact

MARKUP = '<img src=x onerror="alert(1)">'


def fill_in(dialog, typed):
    for label, text in typed.items():
        dialog.get_by_label(label, exact=True).fill(text)


def choose(dialog, label, option):
    dialog.get_by_role("combobox", name=label).select_option(option)


def saved_rule(site, name):
    unchecked = ("id", "name", "deviceName", "severity", "createdAt", "changedAt")
    (rule,) = (one for one in exact(site.http.get("/v1/rules"))["rules"] if one["name"] == name)
    return {field: value for field, value in rule.items() if field not in unchecked}


@pytest.fixture
def editor(page, alert_site, device):
    """A new rule for a group whose one device was at -10 for an hour, and later at -14 for ten minutes."""
    start = int(time.time()) - 2 * 86400
    values = [-20] * 6 + [-10] * 6 + [-20] * 6 + [-14] + [-20] * 6
    readings = [{"ts": start + 600 * n, "t": t, "door": t == -10} for n, t in enumerate(values)]
    alert_site.add(device, readings, name=MARKUP, group=device)
    for name in ("Duty", "Boss"):
        channel = {"name": f"{name} {device}", "url": "http://127.0.0.1:1/"}
        alert_site.http.post("/v1/channels", json=channel).raise_for_status()
    page.goto(f"{alert_site.url}/?alerts=history&group={device}#token={alert_site.token}")
    press(page, "New rule")
    return page.get_by_role("dialog")


def test_a_rule_is_previewed_saved_changed_to_each_kind_and_deleted(page, alert_site, device, editor):
    for suffix in "ab":
        alert_site.http.patch(f"/v1/devices/{device}-{suffix}", json={}).raise_for_status()
    name, preview = f"{MARKUP} {device}", editor.get_by_role("region", name="Preview")
    ids = {one["name"]: one["id"] for one in alert_site.http.get("/v1/channels").json()["channels"]}
    fill_in(editor, {"Name": name, "Metric": "T", "Above": "−15,5"})
    expect(editor).to_contain_text("No device that this rule covers has sent “T”")
    fill_in(editor, {"Metric": "t"})
    expect(preview).to_contain_text("It would have raised 2 alerts on 1 of 1 device. The longest lasted 1 h.")
    expect(preview).to_contain_text("leaves out the “No data” alerts")
    expect(editor.locator("datalist option[value=door]").first).to_be_attached()
    expect(editor.get_by_text("No device that this rule covers")).to_be_hidden()
    fill_in(editor, {"For at least": "20 min"})
    expect(preview.get_by_role("listitem")).to_contain_text(["Highest -10"])
    expect(preview).to_contain_text("raised 1 alert on")
    expect(preview.get_by_role("link")).to_have_text(MARKUP)

    fill_in(
        editor,
        {"Below": "0", "Hysteresis": "1", "Only from": "22:00", "Until": "06:00", "Except": f"{device}-a, {device}-b"},
    )
    expect(preview.get_by_role("alert")).to_contain_text("swap the two limits")
    fill_in(editor, {"Below": "-30.000000000000000001", "Remind every": "1h", "Escalate after": "30m"})
    editor.get_by_role("group", name="Tell").get_by_label(f"Duty {device}").check()
    press(editor, "Save rule")
    expect(editor.get_by_role("alert")).to_contain_text("Tick someone to escalate to")
    editor.get_by_role("group", name="Escalate to").get_by_label(f"Boss {device}").check()
    press(editor, "Save rule")
    row = page.locator("li.rule", has_text=name)
    expect(row).to_contain_text("t above -15.5 or below -30.000000000000000001 for 20 minutes, 22:00–06:00")
    expect(row).to_contain_text(f"Tells Duty {device} · reminds every 1 hour · after 30 minutes tells Boss {device}")
    limit = {"above": Decimal("-15.5"), "below": Decimal("-30.000000000000000001"), "hysteresis": 1, "for": "20m"}
    limit |= {
        "group": device,
        "except": [f"{device}-a", f"{device}-b"],
        "metric": "t",
        "hours": {"from": "22:00", "to": "06:00"},
    }
    limit |= {"notify": [ids[f"Duty {device}"]], "repeat": "1h"}
    limit |= {"escalate": {"after": "30m", "notify": [ids[f"Boss {device}"]]}}
    assert saved_rule(alert_site, name) == limit

    def save():
        press(editor, "Save rule")
        expect(editor).to_have_count(0)
        expect(page.locator("[aria-busy]")).to_have_count(0)
        return saved_rule(alert_site, name)

    press(row, f"Edit {name}")
    assert save() == limit

    press(row, f"Edit {name}")
    expect(editor.get_by_label("Also tell when readings stop")).to_be_checked()
    editor.get_by_label("Also tell when readings stop").uncheck()
    assert save() == limit | {"ignoreSilence": True}
    expect(row).to_contain_text("22:00–06:00, but not when readings stop")

    press(row, f"Edit {name}")
    choose(editor, "Applies to", "One device")
    choose(editor, "Watches for", "state")
    cleared = dict.fromkeys(["Only from", "Until", "Remind every", "Escalate after", "For at least"], "")
    fill_in(editor, {"Device": device, "Metric": "door", **cleared})
    editor.get_by_role("group", name="Tell").get_by_label(f"Duty {device}").uncheck()
    expect(preview).to_contain_text("raised 1 alert on")
    expect(preview).not_to_contain_text("No data")
    choose(editor, "Bad state", "false")
    editor.get_by_label("Also tell when readings stop").check()
    state = {"deviceId": device, "metric": "door", "equals": False, "for": "0s", "notify": []}
    assert save() == state

    press(row, f"Edit {name}")
    expect(editor.get_by_role("combobox", name="Bad state")).to_have_value("false")
    choose(editor, "Bad state", "text")
    fill_in(editor, {"Text": "true"})
    assert save() == state | {"equals": "true"}
    expect(row).to_contain_text("door is “true”")

    press(row, f"Edit {name}")
    choose(editor, "Watches for", "silence")
    fill_in(editor, {"Metric": "", "Silent for": "1d"})
    expect(preview.get_by_role("listitem")).to_contain_text(["Since"])
    expect(preview).not_to_contain_text("No data")
    assert save() == {"deviceId": device, "silentFor": "1d", "notify": []}

    expect(page.locator("main img")).to_have_count(0)
    press(row, f"Delete {name}")
    press(page.get_by_role("dialog"), "Delete rule")
    expect(row).to_have_count(0)
    assert name not in [rule["name"] for rule in alert_site.http.get("/v1/rules").json()["rules"]]


def test_a_preview_is_never_that_of_an_earlier_rule_and_says_when_it_is_partial(page, editor):
    preview = editor.get_by_role("region", name="Preview")
    fill_in(editor, {"Metric": "t", "Above": "-12"})
    expect(preview).to_contain_text("raised 1 alert on")
    held = hold(page, "**/rules/preview?*", times=1)
    fill_in(editor, {"Above": "0"})
    wait_for(page, lambda: held, "the preview")
    expect(preview).to_have_text("In the last 30 daysLoading…")

    page.route("**/rules/preview?*", lambda route: route.continue_(url=route.request.url.replace("=1000", "=1")))
    fill_in(editor, {"Above": "-15"})
    expect(preview).to_contain_text("So far: it would have raised 1 alert")
    press(preview, "Check the rest")
    expect(preview).to_contain_text("It would have raised 2 alerts")
    fill_in(editor, {"Above": "warm"})
    expect(preview).to_contain_text("“warm” is not a number")
    expect(preview.get_by_role("listitem")).to_have_count(0)


def test_a_channel_is_made_tested_and_shown_when_it_fails(page, empty_site):
    with Receiver() as receiver:
        page.clock.install()
        page.goto(f"{empty_site.url}/?alerts=channels#token={empty_site.token}")
        dialog, row = page.get_by_role("dialog"), page.locator("li.channel")
        press(page, "New channel")
        fill_in(dialog, {"Name": MARKUP, "URL": "nonsense"})
        press(dialog, "Save channel")
        expect(dialog.get_by_role("alert")).to_be_visible()
        fill_in(dialog, {"URL": f"{receiver.url}/hush"})
        press(dialog, "Save channel")
        expect(dialog.locator(".secret")).to_contain_text("whsec_")
        press(dialog, "Done")
        expect(row.locator("strong")).to_have_text(MARKUP)
        expect(dialog).to_have_count(0)
        assert "hush" not in page.content()

        held = hold(page, "**/test", times=1)
        press(row, f"Test {MARKUP}")
        wait_for(page, lambda: held, "the test")
        page.clock.fast_forward(35_000)
        expect(row.get_by_role("status")).to_contain_text("Sending a test message")
        page.clock.fast_forward(30_000)
        expect(row.get_by_role("alert")).to_contain_text("The test gave no result")

        receiver.statuses["/hush"] = 500
        press(row, f"Test {MARKUP}")
        expect(row.get_by_role("alert")).to_contain_text("was not delivered")
        expect(row).to_contain_text("Failing")
        page.get_by_role("link", name="Devices").click()
        expect(page.get_by_role("alert")).to_contain_text(f"Messages do not reach the channel “{MARKUP}”")
        page.get_by_role("link", name="Show channels").click()

        press(row, f"Edit {MARKUP}")
        fill_in(dialog, {"Name": "Duty"})
        press(dialog, "Save channel")
        del receiver.statuses["/hush"]
        press(row, "Test Duty")
        expect(row.get_by_role("status")).to_contain_text("took the test message")
        expect(row).not_to_contain_text("Failing")
        assert len(receiver.at("/hush")) == 1

        press(row, "Delete Duty")
        press(dialog, "Delete channel")
        expect(page.get_by_text("No channels yet")).to_be_visible()
