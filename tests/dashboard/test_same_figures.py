"""Every screen and file gives the same figures for a device with a valid range and a calibration.

A screen joins by an entry in `SCREENS`: a function that reads its minimum, mean and maximum of `t` on 1 May 2024.
"""

import csv
import re
from decimal import ROUND_HALF_UP, Decimal
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

from tests.dashboard.pages import at, cells, figures, press
from tests.support.processes import wait_until

# Doubled, less 0.4, these are 8.05, 8.15, 8.25 and 8.55, with a mean of 8.25. Doubles would round some of them down.
SENT = [85, 4.225, 4.275, -127, 4.325, 4.475]
SETTINGS = {
    "decimals": 1,
    "valid": {"min": -60, "except": [85]},
    "calibration": [{"from": "2024-04-01T00:00:00Z", "gain": 2, "offset": -0.4}],
}
FIGURES = ["8.1", "8.3", "8.6"]


@pytest.fixture(scope="module", autouse=True)
def probes(site):
    """`few` has its readings drawn one by one, and `many` in buckets. Both also send `volts`, in other readings."""
    for name, times in (("few", 2), ("many", 200)):
        readings = [at(minute, t=value) for minute, value in enumerate(SENT * times)]
        site.add(name, [*readings, at(0.5, volts=3), at(2.5, volts=3)], metrics={"t": SETTINGS})


def summed_up(values):
    numbers = [Decimal(value) for value in values if value]
    exact = (min(numbers), sum(numbers) / len(numbers), max(numbers))
    return [str(number.quantize(Decimal("0.1"), ROUND_HALF_UP)) for number in exact]


def texts(locator):
    expect(locator.first).to_be_visible()
    return locator.all_inner_texts()


def saved_rows(page):
    with page.expect_download() as download:
        press(page, "Download CSV")
    return list(csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines()))


def listed(page, column):
    """A column of the whole table."""
    foot = page.locator(".table-foot")
    while "Show more" in (shown := foot.inner_text()):
        press(page, "Show more")
        expect(foot).not_to_have_text(shown, use_inner_text=True)
    return cells(page, column).all_inner_texts()


def chart(page, visit, device):
    visit(device=device, date="2024-05-01")
    return texts(figures(page, "t"))


def table(page, visit, device):
    visit(device=device, date="2024-05-01", metric="t")
    return summed_up(text.split()[0] for text in listed(page, 2) if "left out" not in text)


def download(page, visit, device):
    visit(device=device, date="2024-05-01")
    return summed_up(row["t"] for row in saved_rows(page))


def comparison(page, visit, device):
    visit(compare="t", date="2024-05-01", **{"with": device})
    return texts(page.locator(".chart-legend b"))


def comparison_download(page, visit, device):
    visit(compare="t", date="2024-05-01", **{"with": device})
    return summed_up(row["t"] for row in saved_rows(page))


def report(page, visit, device):
    visit(device=device, month="2024-05")
    press(page, "Report")
    press(page, "Make the report")
    with page.context.expect_page() as opened:
        page.get_by_role("link", name="Open to print").click()
    labelled = opened.value.locator(".figures").first.locator("div", has_text=re.compile(r"^(Min|Max)imum|^Mean\W*\d"))
    return texts(labelled.locator("dd"))


SCREENS = [chart, table, download, comparison, comparison_download, report]


@pytest.mark.parametrize("probe", ["few", "many"])
def test_every_screen_has_the_same_figures(page, visit, probe):
    found = {screen.__name__: screen(page, visit, probe) for screen in SCREENS}
    assert found == dict.fromkeys(found, FIGURES)


def test_no_screen_rounds_a_value_onto_the_limit_that_it_breaks(page, alert_site, device):
    def visit(**parameters):
        page.goto(f"{alert_site.url}/?{urlencode(parameters)}#token={alert_site.token}")

    rule = {"name": "Fridge", "deviceId": device, "metric": "t", "below": 2, "above": 8}
    alert_site.add(device, [at(0, t=1.96), at(1, t=5.5), at(2, t=8.04)], metrics={"t": {"decimals": 1}})
    alert_site.http.post("/v1/rules", json=rule).raise_for_status()
    found = {screen.__name__: screen(page, visit, device) for screen in (report, comparison, chart)}
    assert found == {name: ["1.96", "5.2", "8.04"] for name in found}
    expect(page.locator(".tiles bdi")).to_have_text(["8.04"])
    visit(q=device)
    expect(page.locator(".fleet dd")).to_have_text(["8.04"])
    alert_site.post(device, {"t": 8.04})
    wait_until(lambda: alert_site.get(device)["status"] == "alarm", "the alarm")
    visit(q=device)
    expect(page.get_by_role("region", name="Firing alerts")).to_contain_text("Worst 8.04")


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([18.1, 20.3, 22.3], ["18.1", "20.23", "22.3"]),
        ([1013.21, 1013.22, 1013.24], ["1013.21", "1013.223", "1013.24"]),
        ([0, 0, 2], ["0", "0.6667", "2"]),
    ],
)
def test_without_decimals_a_chart_and_a_report_have_the_same_digits(page, visit, site, device, values, expected):
    site.post(device, [at(minute, t=value) for minute, value in enumerate(values)])
    assert (chart(page, visit, device), report(page, visit, device)) == (expected, expected)


@pytest.mark.parametrize(
    ("view", "count"),
    [
        ({}, 14),
        ({"metric": "t"}, 12),
        ({"where": "t:gt:8.1"}, 6),
        ({"where": "t:gt:8.1", "sent": "true"}, 2),
        ({"metric": "t", "at": "2024-05-01T00:03:00Z"}, 4),
    ],
)
def test_the_download_has_the_rows_and_values_of_the_table(page, visit, view, count):
    visit(device="few", date="2024-05-01", **view)
    times, values = listed(page, 1), listed(page, 2)
    shown = ["" if "left out" in text else text.partition(" ")[0] for text in values]
    saved = [(row["timestamp"][:19].replace("T", " "), row["t"]) for row in saved_rows(page)]
    assert (saved[::-1], len(saved)) == (list(zip(times, shown, strict=True)), count)
