import csv
import re
from itertools import combinations
from math import dist

import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import at, drag, point_at, press, solid_heights, spot


@pytest.fixture(scope="module", autouse=True)
def freezers(site):
    for name, heat in (("Ice cream", -24), ("Fish", -20), ("Peas", -16)):
        readings = [at(60 * hour, frost=heat, volts=3) for hour in range(24)]
        site.add(name.lower(), readings, name=name, group="Cold room", metrics={"frost": {"unit": "°C"}})
    site.add("cold door", [at(0, door=True)], group="Cold room")


def legend(page):
    return page.locator(".chart-legend a")


def test_a_group_s_metric_is_on_one_chart_with_its_link_and_csv(page, visit):
    visit(device="fish", date="2024-05-01")
    page.get_by_role("region", name="Timeline").get_by_role("link", name="Compare").click()
    expect(legend(page)).to_have_text(["Fish", "Ice cream", "Peas"])
    expect(page.get_by_text("Without frost: cold door.")).to_be_visible()
    assert {round(2 * height) / 2 for height in solid_heights(page, "frost", 0.52)} == {0, 0.5, 1}
    point_at(page, "frost", 0.5)
    expect(page.locator(".chart-legend b")).to_have_text(["-20 °C", "-24 °C", "-16 °C"])

    drag(page, "frost", 6 / 24, 9 / 24)
    page.reload()
    expect(page.locator(".caption strong")).to_have_text("06:00 – 09:00")
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert download.value.suggested_filename == "frost_2024-05-01T0600_2024-05-01T0900.csv"
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [(row["deviceId"], row["timestamp"][11:16], row["frost"]) for row in rows] == [
        (device, clock, frost)
        for device, frost in (("fish", "-20"), ("ice cream", "-24"), ("peas", "-16"))
        for clock in ("06:00", "07:00", "08:00")
    ]

    page.get_by_label("Metric").select_option("volts")
    expect(page.locator(".chart h3")).to_have_text("volts")
    legend(page).last.click()
    expect(page.get_by_role("heading", level=1)).to_have_text("Peas")
    expect(page.locator(".caption strong")).to_have_text("06:00 – 09:00")


def test_a_link_says_which_of_its_devices_are_missing(page, site):
    token = site.grant("read", deviceId="fish")["token"]
    page.goto(f"{site.url}/?compare=frost&with=fish&with=peas&date=2024-05-01#token={token}")
    expect(legend(page)).to_have_text(["Fish"])
    expect(page.get_by_text("There is no device “peas” for this token.")).to_be_visible()


def test_devices_are_found_and_ticked_or_a_group_is_chosen(page, site):
    page.goto(f"{site.url}/?compare=&date=2024-05-01#token={site.token}")
    press(page, "Choose devices")
    for typed, name in (("ice cr", "Ice cream"), ("PEAS", "Peas")):
        page.get_by_label("Find").fill(typed)
        page.get_by_role("checkbox", name=name).check()
    press(page, "Compare these")
    expect(legend(page)).to_have_text(["Ice cream", "Peas"])
    expect(page).to_have_url(re.compile("compare=frost"))
    press(page, "Devices")
    page.get_by_label("A whole group").fill("cold ROOM")
    page.get_by_role("option", name="Cold room").click()
    press(page, "Compare the group")
    expect(legend(page)).to_have_count(3)


@pytest.fixture(scope="module")
def tanks(site):
    """Fourteen level lines. The last has a spike, and the third is the highest."""
    levels = {f"tank {number}": 200 if number == 3 else 10 * number for number in range(1, 15)}
    for name, level in levels.items():
        spike = [at(30, level=210)] if name == "tank 14" else []
        site.add(name, [at(60 * hour, level=level) for hour in range(24)] + spike, group="Tanks")
    return list(levels)


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_twelve_lines_have_colours_far_apart_and_further_ones_are_dashed(page, visit, tanks, scheme):
    page.emulate_media(color_scheme=scheme)
    visit(compare="level", group="Tanks", date="2024-05-01")
    expect(legend(page)).to_have_text(tanks)
    samples = page.locator(".chart-legend .sample")
    paints = samples.evaluate_all("all => all.map((one) => getComputedStyle(one).backgroundImage)")
    assert ["rgba(0, 0, 0, 0)" in paint for paint in paints] == [False] * 12 + [True] * 2
    colours = [list(map(int, re.search(r"rgb\((.*?)\)", paint)[1].split(","))) for paint in paints[:12]]
    assert min(dist(a, b) for a, b in combinations(colours, 2)) > 75


def test_a_line_is_named_under_the_pointer_and_the_legend_is_sorted(page, visit, tanks):
    visit(compare="level", group="Tanks", date="2024-05-01")
    expect(legend(page)).to_have_text(tanks)
    x, middle = spot(page, "level", 0.52)
    height = page.locator(".u-over").bounding_box()["height"]
    heights = solid_heights(page, "level", 0.52)
    for share, name in ((min(heights), "tank 1"), (max(heights), "tank 3")):
        page.mouse.move(x, middle + height * (0.5 - share))
        expect(page.locator(".line-name")).to_have_text(name)
        expect(page.locator("[data-pointed] a")).to_have_text(name)
    legend(page).first.hover()
    expect(page.locator(".line-name")).to_have_count(0)
    assert max(solid_heights(page, "level", 0.52)) < 0.1
    orders = {"Highest maximum": (14, 3), "Highest mean": (3, 14), "Lowest minimum": (1, 2)}
    for order, numbers in orders.items():
        page.get_by_label("Sort by").select_option(label=order)
        assert legend(page).all_inner_texts()[:2] == [f"tank {number}" for number in numbers]


def test_the_calendar_has_every_device_s_days_and_a_deleted_device_blanks_nothing(page, site, device):
    names = [f"{device}-{day}" for day in range(3)]
    for day, name in enumerate(names):
        site.add(name, [at(1440 * day, depth=day)], group=device)
    page.goto(f"{site.url}/?compare=depth&group={device}&date=2024-05-01#token={site.token}")
    expect(legend(page)).to_have_text(names)
    site.http.delete(f"/v1/devices/{names[0]}").raise_for_status()
    page.locator(".period").click()
    expect(page.locator(".has-data")).to_have_text(["2", "3"])
    page.locator(".has-data").first.click()
    expect(page.locator(".chart-legend li")).to_have_text([re.compile("min 1"), re.compile("No values")])
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert len(download.value.path().read_text().splitlines()) == 2
