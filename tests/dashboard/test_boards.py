"""Boards: from a group's own to an edited copy, and its public link on a wall."""

import time

from playwright.sync_api import expect

from tests.dashboard.conftest import Site
from tests.dashboard.pages import png, press
from tests.dashboard.walk import refresh
from tests.support.processes import wait_until

FITS = """() => [...document.querySelectorAll(".tile")].every((tile) => {
    const { right, bottom, width } = tile.getBoundingClientRect();
    return right <= innerWidth && bottom <= innerHeight && width > 150;
}) && document.documentElement.scrollHeight <= innerHeight"""
ODD_NAME = "<b>Fridge</b>"


def add_fridge(site, device, group, name):
    readings = [
        {"ts": int(time.time()) - 60 * n, "t": 4, "battery": 3, "rh": 50 if n > 30 else None} for n in range(90)
    ]
    site.add(device, readings, name=name, group=group, metrics={"t": {"unit": "°C", "decimals": 1}})


def test_a_new_tile_shows_a_meters_use_and_a_cameras_picture(page, alert_site, device):
    site, camera = alert_site, f"camera-{device}"
    site.add(device, [{"ts": int(time.time()), "kwh": 5000, "volts": 230}], metrics={"kwh": {"kind": "counter"}})
    site.http.post(f"/v1/devices/{camera}/images", content=png(30)).raise_for_status()
    board = site.http.post("/v1/boards", json={"name": "Shed", "tiles": []}).raise_for_status().json()
    page.goto(f"{site.url}/?board={board['id']}#token={site.token}")
    press(page, "Edit")
    for count, (device_id, metric) in enumerate([(device, "kwh"), (device, "volts"), (camera, None)], 1):
        press(page, "Add tile")
        page.get_by_label("Device", exact=True).fill(device_id)
        page.keyboard.press("Tab")
        if metric:
            page.get_by_label("Metric").select_option(metric)
        else:
            expect(page.get_by_label("Show")).to_have_value("picture")
        press(page.get_by_role("dialog"), "Add tile")
        expect(page.locator(".tile")).to_have_count(count)
    expect(page.locator(".tile-metric")).to_have_text(["kwh · total, today", "volts", "picture"])


def test_a_manager_copies_the_groups_board_edits_it_and_shares_it(page, alert_site):
    site, tiles = alert_site, page.locator(".tile-metric")
    add_fridge(site, "shop-1", "Shop", ODD_NAME)
    site.http.patch("/v1/groups/Shop", json={"primary": ["t", "rh"]}).raise_for_status()
    page.goto(f"{site.url}/?boards#token={site.grant('manager', groups=['Shop'])['token']}")
    page.get_by_role("link", name="Shop").click()
    expect(page.locator(".tile-value")).to_have_text(["4.0 °C", "50"])
    expect(page.get_by_label(f"{ODD_NAME}, rh").locator(".flag")).to_contain_text("min old")
    press(page, "Save a copy")
    press(page, "Save board")
    press(page, "Edit")
    press(page, "Add tile")
    page.get_by_label("Device", exact=True).fill("shop-1")
    page.keyboard.press("Tab")
    page.get_by_label("Metric").select_option("battery")
    press(page.get_by_role("dialog"), "Add tile")
    expect(tiles).to_have_text(["t", "rh", "battery"])
    page.get_by_label("Move earlier").last.click()
    expect(tiles).to_have_text(["t", "battery", "rh"])
    expect(page.locator(".tile").nth(1).get_by_label("Move earlier")).to_be_focused()
    page.get_by_label("Remove tile").last.click()
    expect(tiles).to_have_text(["t", "battery"])

    page.get_by_role("link", name=ODD_NAME).first.click()
    press(page.get_by_role("figure", name="t", exact=True), "Add to board")
    press(page.get_by_role("dialog"), "Add")
    page.get_by_role("link", name="Open the board").click()
    expect(tiles).to_have_text(["t", "battery", "t · last 24 hours"])
    expect(page.locator(".tile-ticks span").first).to_have_text("3.8")
    press(page, "Full screen")
    page.wait_for_function("document.fullscreenElement")
    page.wait_for_function(FITS)
    page.evaluate("document.exitFullscreen()")

    press(page, "Public link")
    press(page, "Make a link")
    expect(page.get_by_role("img", name="QR code")).to_be_visible()
    expect(page.get_by_text("works only on this computer")).to_be_visible()
    wall = page.context.new_page()
    wall.set_content(f'<iframe src="{page.locator(".hand-over").inner_text()}" width="900" height="600"></iframe>')
    framed = wall.frame_locator("iframe")
    expect(framed.locator(".tile-value")).to_have_text(["4.0 °C", "3", "4.0 °C"])
    expect(framed.get_by_role("link")).to_have_count(0)
    press(page, "Revoke")
    press(page, "Revoke for good")
    expect(page.get_by_text("has no public link")).to_be_visible()
    refresh(wall.frames[1])
    expect(framed.get_by_text("cannot be shown")).to_be_visible()
    expect(framed.locator(".tile")).to_have_count(0)
    for path in ("/", "/docs"):
        assert "frame-ancestors 'none'" in site.http.get(path).headers["Content-Security-Policy"]


def test_a_board_tells_of_an_alarm_without_a_tile_and_is_edited_past_an_empty_one(page, alert_site):
    site = alert_site
    for device in ("left", "stays"):
        add_fridge(site, device, "Depot", device)
    wanted = [("left", "t"), ("stays", "t"), ("stays", "rh")]
    body = {"name": "A", "group": "Depot", "tiles": [{"deviceId": one, "metric": name} for one, name in wanted]}
    board = site.http.post("/v1/boards", json=body).json()["id"]
    site.http.patch("/v1/devices/left", json={"group": "Away"}).raise_for_status()
    site.http.post("/v1/rules", json={"deviceId": "stays", "metric": "battery", "below": 2}).raise_for_status()
    site.post("stays", {"battery": 1})
    wait_until(lambda: "otherAlert" in site.http.get(f"/v1/boards/{board}/data").text, "the alarm")
    page.goto(f"{site.url}/?board={board}#token={site.grant('admin')['token']}")
    expect(page.locator(".flag.is-alert")).to_have_text(["Other alarm"] * 2)
    press(page, "Edit")
    page.get_by_label("Move earlier").last.click()
    expect(page.locator(".tile-metric")).to_have_text(["rh", "t"])
    expect(page.locator(".tile")).to_have_count(2)


def test_a_wall_follows_readings_and_alarms_through_a_restart(live_page, new_backend):
    page, backend, asked = live_page, new_backend("embedded"), []
    page.set_viewport_size({"width": 1920, "height": 1080})
    page.on("request", lambda request: asked.append(request.url))
    first, last = page.locator(".tile").first, page.locator(".tile").last
    with Site(backend) as site:
        for device in ("a", "b"):
            add_fridge(site, device, "Shop", f"Fridge {device}")
        site.http.post("/v1/rules", json={"metric": "t", "above": 8}).raise_for_status()
        tiles = [{"deviceId": device, "metric": "t"} for device in "a" * 39 + "b"]
        board = site.http.post("/v1/boards", json={"name": "Wall", "group": "Shop", "tiles": tiles}).json()
        with page.expect_response("**/v1/events*"):
            page.goto(site.http.post(f"/v1/boards/{board['id']}/links").json()["url"])
        expect(page.locator(".tile")).to_have_count(40)
        page.wait_for_function(FITS)
        site.post("b", {"t": 8.04})
        expect(last.locator(".flag, .tile-value, footer span")).to_have_text(
            ["Alarm", "8.04 °C", "Limits: ≤ 8", "just now"]
        )
        wait_until(lambda: page.title() and any(url.endswith("data?changed=b") for url in asked), "a partial read")
        expect(page.get_by_text("No connection")).to_be_hidden()
    expect(page.get_by_text("No connection")).to_be_visible()
    expect(first.locator(".tile-value bdi")).to_have_css("text-decoration-line", "line-through")
    with Site(backend, port=site.url.rpartition(":")[2]) as site:
        site.post("a", {"t": 5})
        site.http.patch("/v1/devices/b", json={"group": "Another"}).raise_for_status()
        refresh(page)
        expect(first.locator(".tile-value")).to_have_text("5.0 °C")
        expect(last).to_have_text("This device is no longer here")
        expect(page.get_by_text("No connection")).to_be_hidden()
        page.set_viewport_size({"width": 360, "height": 740})
        assert page.evaluate("document.documentElement.scrollWidth") == 360 and first.bounding_box()["width"] > 300
