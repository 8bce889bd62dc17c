"""A token is shown once, so it is neither lost from the screen nor made without being shown."""

import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import hold, press, wait_for


def tokens_of(site, device):
    return site.http.get("/v1/tokens", params={"deviceId": device}).json()["tokens"]


def test_a_new_secret_outlasts_saving_and_other_tokens(page, visit, site, device):
    site.add(device, [{"level": 1}])
    site.grant("write", deviceId=device, name="Old")
    visit(device=device)
    press(page, "Settings")
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Token name").fill("First")
    press(dialog, "Create token")
    secret = dialog.locator(".secret").inner_text()
    expect(dialog.locator(".tokens li")).to_have_count(2)
    press(dialog.locator(".tokens li", has_text="Old"), "Revoke")
    press(dialog, "Revoke for good")
    expect(dialog.locator(".tokens li")).to_have_count(1)
    for name in ("Renamed", ""):
        dialog.get_by_label("Name", exact=True).fill(name)
        press(dialog, "Save")
        expect(page.locator("h1")).to_have_text(name or device)
        expect(dialog.locator("[aria-busy]")).to_have_count(0)
    dialog.get_by_label("Token name").fill("Second")
    press(dialog, "Create token")
    expect(dialog.locator(".secret")).to_have_count(2)
    expect(dialog.get_by_text(secret, exact=True)).to_be_visible()


@pytest.mark.parametrize("interruption", ["closed", "answer lost", "reloaded"])
def test_an_interrupted_add_device_leaves_nothing(page, visit, site, device, interruption):
    visit()
    press(page, "Add device")
    page.get_by_role("textbox", name="Device id").fill(device)
    held = hold(page, "**/v1/tokens", times=1)
    press(page, "Add and get a token")
    wait_for(page, lambda: held, "the request for a token")
    answer = held[0].fetch()
    assert len(tokens_of(site, device)) == 1

    if interruption == "closed":
        page.keyboard.press("Escape")
        expect(page.locator("dialog")).to_have_count(0)
        held[0].fulfill(response=answer)
    elif interruption == "answer lost":
        held[0].abort()
        expect(page.get_by_role("alert")).to_contain_text("The service does not answer")
    else:
        page.reload()
    wait_for(page, lambda: site.http.get(f"/v1/devices/{device}").status_code == 404, "the device to go")
    assert tokens_of(site, device) == []

    if interruption == "answer lost":
        press(page, "Add and get a token")
        expect(page.locator(".secret")).to_be_visible()
        assert len(tokens_of(site, device)) == 1


def test_saving_does_not_bring_back_a_deleted_device(page, visit, site, device):
    site.add(device, [{"level": 1}])
    visit(device=device)
    press(page, "Settings")

    def delete_first(route):
        if route.request.method == "PATCH":
            site.http.delete(f"/v1/devices/{device}").raise_for_status()
        route.continue_()

    page.route("**/v1/devices/*", delete_first)
    page.get_by_label("Name", exact=True).fill("Back again")
    press(page, "Save")
    expect(page.get_by_role("dialog").get_by_role("alert")).to_contain_text("has been deleted")
    site.get(device, status=404)
