import re
from base64 import b64encode
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import at, cells, expect_picture, figures, png, press, spot

LIGHT = {"06:00": 120, "12:20": 800, "12:28": 905, "12:35": 700}
# For each picture of a time-lapse, its width and the value under the chart's cursor.
_RECORD_FRAMES = """() => {
    window.frames_ = [];
    const viewer = document.querySelector(".viewer");
    new MutationObserver(() => {
        if (viewer.querySelector(".tiles")) return;
        const [picture, value] = ["img", ".readout b"].map((one) => viewer.querySelector(one));
        frames_.push([picture.naturalWidth, parseFloat(value.innerText)]);
    }).observe(viewer.querySelector(".part-body"), { childList: true });
}"""


def add_camera(site):
    """Pictures 30, 31, 32 and 33 pixels wide; the middle two at the same instant."""
    readings = [{"timestamp": f"2024-05-01T{clock}:00Z", "light": light} for clock, light in LIGHT.items()]
    site.add("camera", readings)
    for width, clock in enumerate(("06:00", "12:30", "12:30", "19:00"), 30):
        query = {"timestamp": f"2024-05-01T{clock}:00Z", "dataId": width}
        site.http.post("/v1/devices/camera/images", params=query, content=png(width)).raise_for_status()


@pytest.fixture(scope="module", autouse=True)
def camera(site):
    add_camera(site)


def test_pictures_stand_on_the_time_axis_and_open_with_the_readings_of_their_moment(page, visit):
    visit(device="camera", date="2024-05-01")
    expect(page.locator(".slot .time")).to_have_text(["06:00", "12:30", "19:00"])
    noon = page.get_by_role("button", name="Picture of Wed 1 May 2024, 12:30:00")
    x, box = spot(page, "light", 12.5 / 24)[0], noon.bounding_box()
    assert (x - box["x"]) / box["width"] == pytest.approx(0.25, abs=0.03)

    noon.click()
    viewer = page.get_by_role("dialog")
    expect_picture(viewer.locator("img"), 32)
    expect(viewer.locator("dd")).to_have_text(["905", "2 min earlier"])
    page.keyboard.press("ArrowRight")
    expect(viewer).to_contain_text("No readings within 30 min")
    page.keyboard.press("ArrowRight")
    expect(viewer).to_contain_text("This is the last picture in view")
    page.keyboard.press("ArrowLeft")
    page.keyboard.press("ArrowLeft")
    expect_picture(viewer.locator("img"), 31)
    page.keyboard.press("ArrowLeft")
    expect(viewer.locator("dd")).to_have_text(["120"])
    expect(page).to_have_url(re.compile("picture=20240501T06"))

    page.reload()
    expect(viewer.get_by_role("heading", level=2)).to_have_text("Wed 1 May 2024, 06:00:00 UTC")
    expect_picture(viewer.locator("img"), 30)
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile(r"date=2024-05-01$"))
    page.get_by_title("06:00:00").click()
    expect_picture(viewer.locator("img"), 30)
    press(viewer, "Next picture")
    expect_picture(viewer.locator("img"), 31)


def test_a_time_lapse_moves_the_cursor_and_a_bare_camera_shows_its_groups_primary_values(page, visit, site):
    probes = [at(60 * hour, warmth=10 + hour, battery=3) for hour in range(24)]
    site.add("lapse-probe", probes, group="lapse", name="Bench", primary=["warmth"], metrics={"warmth": {"unit": "°C"}})
    site.add("lapse-spare", [at(0, battery=2)], group="lapse")
    frames = [at(60 * hour, image=b64encode(png(40 + hour)).decode()) for hour in range(0, 24, 3)]
    site.add("lapse-camera", frames, group="lapse")
    first = site.readings("lapse-camera", date="2024-05-01")[0]["dataId"]
    visit(device="lapse-camera", date="2024-05-01", picture=first)
    viewer = page.get_by_role("dialog")
    expect(viewer.locator("dt")).to_have_text(["Bench: warmth"])
    expect(figures(page, "Bench: warmth")).to_have_text([re.compile("^10")])
    page.evaluate(_RECORD_FRAMES)
    for count in (7, 15):  # From the last picture, it starts again.
        press(viewer, "Play")
        page.wait_for_function("(count) => frames_.length >= count", arg=count)
        expect(viewer.locator("dd")).to_have_text(["31 °C"])
    shown = [[40 + hour, 10 + hour] for hour in range(0, 24, 3)]
    assert page.evaluate("frames_") == shown[1:] + shown
    expect(page).to_have_url(re.compile("picture=20240501T21"))
    assert viewer.locator(".plot").bounding_box()["width"] > viewer.locator(".frame").bounding_box()["width"]


def test_a_time_lapse_of_many_pictures_takes_even_steps_and_pauses(page, visit, site):
    site.add("lapse-many", [at(minute, image=b64encode(png(30)).decode(), n=minute) for minute in range(481)])
    first = site.get("lapse-many", "readings", date="2024-05-01", limit=1)["readings"][0]["dataId"]
    visit(device="lapse-many", date="2024-05-01", picture=first)
    viewer = page.get_by_role("dialog")
    expect(viewer.locator("dd")).to_have_text(["0"])
    page.evaluate(_RECORD_FRAMES)
    press(viewer, "Play")
    page.wait_for_function("() => frames_.length >= 4")
    press(viewer, "Pause")
    shown = [value for _, value in page.evaluate("frames_")]
    assert shown[:4] == [2, 4, 6, 8]
    expect(viewer.locator("dd")).to_have_text([str(shown[-1])])
    expect(page.locator("main .readout b")).to_have_text([str(shown[-1])])
    page.keyboard.press("Escape")
    expect(figures(page, "n")).to_have_text(["0", "240", "480"])


def test_back_after_close_goes_to_the_view_before_and_not_to_the_picture(page, visit):
    visit(device="camera", date="2024-04-30")
    press(page, "Next day")
    page.get_by_title("06:00:00").click()
    press(page, "Next picture")
    expect_picture(page.locator("dialog img"), 31)
    press(page, "Close")
    expect(page).to_have_url(re.compile(r"date=2024-05-01$"))
    page.go_back()
    expect(page.locator(".period")).to_have_text("Tue 30 Apr 2024")
    expect(page.get_by_role("dialog")).to_have_count(0)


def test_presses_that_found_no_service_are_forgotten(page, visit):
    visit(device="camera", date="2024-05-01")
    page.get_by_title("06:00:00").click()
    expect_picture(page.locator("dialog img"), 30)
    page.route("**/v1/**", lambda route: route.abort())
    for _ in range(3):
        page.keyboard.press("ArrowRight")
        expect(page.locator(".dialog-body > .part")).not_to_have_attribute("aria-busy", "true")
    expect(page.locator("dialog .error")).to_be_visible()
    page.unroute_all()
    page.keyboard.press("ArrowRight")
    expect_picture(page.locator("dialog img"), 31)


def test_a_fast_metric_does_not_crowd_out_the_temperature(page, visit, site, device):
    noon = int(datetime(2024, 5, 1, 12, tzinfo=UTC).timestamp())
    fast = [{"ts": noon + second, "shake": second} for second in range(-600, 600, 2)]
    site.add(device, [*fast, {"ts": noon - 300, "temperature": 4}, {"ts": noon + 420, "temperature": 5}])
    site.http.post(f"/v1/devices/{device}/images", params={"timestamp": noon}, content=png(30)).raise_for_status()
    visit(device=device, date="2024-05-01", metric="temperature", where="image:exists")
    expect(cells(page, 1)).to_have_text(["2024-05-01 12:00:00"])
    page.get_by_role("link", name="Open").click()
    expect(page.locator("dialog :is(dt, dd)")).to_have_text(["shake", "0", "temperature", "4", "5 min earlier"])


def test_the_viewer_fits_a_phone_held_sideways(phone, site):
    phone.set_viewport_size({"width": 740, "height": 340})
    phone.goto(f"{site.url}/?device=camera&date=2024-05-01#token={site.token}")
    phone.get_by_title("06:00:00").click()
    expect_picture(phone.locator("dialog img"), 30)
    for name in ("Close", "Previous picture", "Next picture"):
        expect(phone.get_by_role("button", name=name)).to_be_in_viewport(ratio=1)


def test_a_picture_that_did_not_load_comes_later(page, visit):
    page.clock.install()
    page.route(
        lambda url: "/assets/" not in url,
        lambda route: route.abort() if route.request.resource_type == "image" else route.continue_(),
    )
    visit(device="camera", date="2024-05-01")
    expect(page.get_by_text("The picture did not load")).to_have_count(3)
    page.unroute_all()
    page.clock.fast_forward(15_000)
    expect_picture(page.locator(".slot img").first, 30)


def test_an_expired_link_is_renewed(page, visit, site):
    def with_expired_links(route):
        answer = route.fetch().json()
        for reading in answer["readings"]:
            if reading.get("image"):
                reading["image"] |= dict.fromkeys(("url", "thumbnailUrl"), f"{site.url}/expired")
        route.fulfill(json=answer)

    page.route("**/readings?*where=image*", with_expired_links)
    with page.expect_response("**/expired"):
        visit(device="camera", date="2024-05-01")
    for place, width in enumerate((30, 32, 33)):
        expect_picture(page.locator(".slot img").nth(place), width)


def test_the_policy_lets_s3_links_load(page, aws_site):
    add_camera(aws_site)
    page.goto(f"{aws_site.url}/?device=camera&date=2024-05-01#token={aws_site.token}")
    thumbnail = page.get_by_title("06:00:00")
    expect_picture(thumbnail.locator("img"), 30)
    thumbnail.click()
    expect_picture(page.locator("dialog img"), 30)
    link = page.locator("dialog img").get_attribute("src")
    assert "X-Amz-Signature=" in link and not link.startswith(aws_site.url)


def test_a_link_to_one_of_today_s_pictures_names_the_day(page, visit):
    page.clock.install(time=datetime(2024, 5, 1, 20, tzinfo=UTC))
    visit(device="camera")
    expect(page.get_by_role("link", name="Open").first).to_have_attribute("href", re.compile("date=2024-05-01"))
    page.get_by_title("06:00:00").click()
    expect(page).to_have_url(re.compile("date=2024-05-01&picture="))
    page.keyboard.press("Escape")
    expect(page).to_have_url(re.compile(r"\?device=camera$"))


def test_pictures_that_are_sent_late_fill_the_strip(page, visit, site):
    def post(timestamp):
        site.http.post("/v1/devices/late/images", params={"timestamp": timestamp}, content=png(30)).raise_for_status()

    post("2024-05-01T01:00:00Z")
    page.clock.install(time=datetime(2024, 5, 2, 9, tzinfo=UTC))
    visit(device="late", date="2024-05-01")
    expect(page.get_by_text("Open one to step through them all")).to_be_visible()
    post("2024-05-01T15:00:00Z")
    post("2024-05-02T08:00:00Z")
    page.clock.fast_forward(15_000)
    expect(page.locator(".slot .time")).to_have_text(["01:00", "15:00"])
    post("2024-05-01T07:00:00Z")
    site.post("late", {"timestamp": "2024-05-01T07:00:00Z", "light": 3})
    page.clock.fast_forward(120_000)
    expect(page.locator(".slot .time")).to_have_text(["01:00", "07:00", "15:00"])
    expect(figures(page, "light")).to_have_text(["3", "3", "3"])


def test_a_refresh_seeks_no_picture_unless_a_newer_one_has_come(page, visit, site):
    site.http.post("/v1/devices/once/images?timestamp=2024-05-01T02:10:00Z", content=png(30)).raise_for_status()
    page.clock.install(time=datetime(2024, 5, 1, 20, tzinfo=UTC))
    asked = []
    page.on("request", lambda request: "where=image" in request.url and asked.append(request.url))
    visit(device="once", date="2024-05-01")
    expect(page.locator(".slot .time")).to_have_text(["02:10"])
    expect(page.get_by_text("Open one to step through them all")).to_be_visible()  # Every slot has been searched.
    with page.expect_response("**/readings?from=*"):
        page.clock.fast_forward(15_000)
    assert len(asked) == 4  # Each half of the first two slots, once.
