import csv
import re
from datetime import UTC, datetime

from playwright.sync_api import expect

from tests.dashboard.pages import cells, figures, hold, point_at, press, wait_for


def add_filter(page, metric, condition, *values):
    form = page.get_by_role("form", name="Filter")
    form.get_by_label("Metric").select_option(metric)
    form.get_by_label("Condition").select_option(label=condition)
    for label, value in zip(("Value", "And"), values, strict=False):
        form.get_by_label(label, exact=True).fill(value)
    press(form, "Add filter")


def test_filters_narrow_the_table_and_the_download(page, visit):
    visit(device="house", date="2024-05-01")
    add_filter(page, "co2", "is between", "1000", "1029")
    expect(cells(page, 2)).to_have_text([str(co2) for co2 in range(1029, 1004, -1)])
    press(page, "Show more")
    expect(page.locator(".table-foot")).to_have_text("30 readings")
    add_filter(page, "temperature", "is above", "16.26")
    expect(cells(page, 3)).to_have_text(["16.29", "16.28", "16.27"])

    with page.expect_download() as download:
        press(page, "Download CSV")
    assert download.value.suggested_filename == "house_2024-05-01.csv"
    rows = csv.DictReader(download.value.path().read_text("utf-8-sig").splitlines())
    assert [(row["timestamp"], row["temperature"]) for row in rows] == [
        (f"2024-05-01T10:{minute}:00+09:00", f"16.{minute}") for minute in (27, 28, 29)
    ]

    press(page, "Remove the filter co2 is between 1000 and 1029")
    expect(cells(page, 3).first).to_have_text("24.39")
    add_filter(page, "co2", "is missing")
    expect(page.get_by_text("No readings match the filters")).to_be_visible()


def test_a_filter_takes_names_and_text_with_the_syntax_s_own_marks(page, visit, site):
    name, text = 'a:eq:"b", c\\', 'x, "y":\\'
    site.add("marks", [{"timestamp": "2024-05-01T12:00:00Z", name: value} for value in (text, "x")])
    visit(device="marks", date="2024-05-01")
    expect(cells(page, 2)).to_have_count(2)
    add_filter(page, name, "is", text)
    expect(cells(page, 2)).to_have_text([text])
    expect(page.locator(".chip")).to_have_text(f"{name} is {text}")


def test_every_digit_is_shown(page, visit, site):
    body = """[
        {"timestamp": "2024-05-01T06:00:00.000123Z", "count": 18446744073709551615, "tiny": 0.00000012},
        {"timestamp": "2024-05-01T18:00:00.5Z", "count": 18446744073709551614, "price": 1.005}
    ]"""
    site.http.post("/v1/devices/digits/readings", content=body).raise_for_status()
    site.http.patch("/v1/devices/digits", json={"metrics": {"price": {"decimals": 2}}}).raise_for_status()
    visit(device="digits", date="2024-05-01")
    # Through a double, 1.005 would round to 1.00.
    expect(page.locator(".tiles bdi")).to_have_text(["18446744073709551614", "1.01", "0.00000012"])
    expect(page.locator(".tiles div", has=page.locator(".aside")).locator("dt")).to_have_text(["tiny"])
    expect(cells(page, 1)).to_have_text(["2024-05-01 18:00:00.500", "2024-05-01 06:00:00.000123"])
    expect(cells(page, 2)).to_have_text(["18446744073709551614", "18446744073709551615"])
    expect(cells(page, 3)).to_have_text(["1.005", ""])
    expect(figures(page, "count")).to_have_text(["18446744073709551614", "1.84467e+19", "18446744073709551615"])
    point_at(page, "count", 0.25)
    expect(figures(page, "count")).to_have_text(["18446744073709551615"])
    expect(figures(page, "tiny")).to_have_text(["0.00000012"])


def test_problems_are_shown_also_for_a_device_that_never_got_a_reading_in(page, visit, site):
    unset_clock = [{"timestamp": "1970-01-01T00:00:42Z", "level": 1}] * 3
    assert site.http.post("/v1/devices/unset/readings", json=unset_clock).status_code == 422
    reason = site.get("unset", "problems")["problems"][0]["reason"]
    visit(device="unset")
    expect(page.get_by_text("Nothing from “unset” has been stored")).to_be_visible()
    expect(page.locator(".problems summary")).to_contain_text("3 readings rejected")
    expect(page.locator(".problems li p")).to_contain_text(reason, ignore_case=True)

    site.add("unset", [{"timestamp": "2024-05-01T12:00:00Z", "level": 2}])
    visit(device="unset", date="2024-05-01")
    expect(cells(page, 2)).to_have_text(["2"])
    page.locator(".problems summary").click()
    expect(page.locator(".problems li .tag")).to_have_text("Rejected")


def test_long_text_stays_readable_in_a_table_that_is_too_wide(page, visit, site):
    values = {"note": "the pump stopped " * 10, "long_name_" * 15: 1, **{f"sensor {n}": n for n in range(20)}}
    site.add("wordy", [{"timestamp": "2024-05-01T12:00:00Z", **values}])
    visit(device="wordy", date="2024-05-01")
    table = page.locator(".readings table")
    expect(table.get_by_text("the pump stopped")).to_have_css("width", "420px")
    expect(table.get_by_text("long_name_")).to_have_css("width", "420px")


def test_a_metric_that_has_held_text_is_filtered_by_numbers_as_people_type_them(page, visit, site, device):
    values = [-30, -20, 8, 8.5, 9, "ERR"]
    site.add(device, [{"timestamp": f"2024-05-01T12:0{n}:00Z", "heat": value} for n, value in enumerate(values)])
    visit(device=device, date="2024-05-01", order="asc")
    cases = [
        (("is above", "8 "), ["8.5", "9"]),
        (("is above", "8,5"), ["9"]),
        (("is between", "-18", "\N{MINUS SIGN}25"), ["-20"]),
        (("is", "ERR"), ["ERR"]),
    ]
    for typed, matches in cases:
        add_filter(page, "heat", *typed)
        expect(cells(page, 2)).to_have_text(matches)
        page.locator(".chip").click()
    for unclear in ("1,000", "8 °C"):
        add_filter(page, "heat", "is above", unclear)
        expect(page.get_by_role("alert")).to_contain_text(f"“{unclear}” is not a plain number")
    expect(cells(page, 2)).to_have_count(6)


def test_the_csv_of_a_zoom_is_named_for_the_zoom(page, visit):
    visit(device="house", date="2024-05-01")
    press(page, "Zoom in")
    with page.expect_download() as download:
        press(page, "Download CSV")
    assert download.value.suggested_filename == "house_2024-05-01T0800_2024-05-01T1600.csv"
    assert len(download.value.path().read_text().splitlines()) == 1 + 8 * 60


def test_show_more_does_nothing_while_another_range_loads(page, visit):
    visit(device="house", date="2024-05-01")
    expect(cells(page, 1)).to_have_count(25)
    held = hold(page, "**/readings?*", times=1)
    press(page, "Next day")
    wait_for(page, lambda: held, "the next day's rows")
    press(page, "Show more")
    held[0].continue_()
    expect(cells(page, 1).first).to_have_text("2024-05-02 23:55:00")
    expect(page.locator(".table-foot span")).to_have_text("The newest 25 readings")


def test_show_more_adds_rows_under_headings_that_stay(page, visit):
    visit(device="house", date="2024-05-01")
    cells(page, 1).first.evaluate("(cell) => { cell.title = 'as it was'; }")
    press(page, "Show more")
    expect(cells(page, 1)).to_have_count(125)
    expect(cells(page, 1).first).to_have_attribute("title", "as it was")
    cells(page, 1).last.scroll_into_view_if_needed()
    expect(cells(page, 1).first).not_to_be_in_viewport()
    expect(page.get_by_role("columnheader", name="co2")).to_be_in_viewport()


def test_the_table_jumps_to_a_time(page, visit):
    visit(device="house", date="2024-05-01")
    page.get_by_label("Jump to").fill("09:30")
    press(page, "Go")
    expect(cells(page, 1).first).to_have_text("2024-05-01 09:30:00")
    page.get_by_title("Reverse the order").click()
    page.reload()
    expect(cells(page, 1).nth(1)).to_have_text("2024-05-01 09:31:00")
    press(page, "Week")
    page.get_by_label("Jump to").fill("2024-05-01T20:00")
    press(page, "Go")
    expect(cells(page, 1).first).to_have_text("2024-05-01 20:00:00")
    press(page, "Undo the jump: From 1 May, 20:00")
    expect(cells(page, 1).first).to_have_text("2024-05-01 00:00:00")


def test_a_paged_table_follows_new_matches_and_a_refresh_keeps_typing_and_selection(page, visit, site, device):
    def post(minutes, **more):
        site.post(device, [{"timestamp": f"2024-06-01T11:{n:02}:00Z", "level": n, **more} for n in minutes])
        page.clock.fast_forward(15_000)

    page.clock.install(time=datetime(2024, 6, 1, 12, tzinfo=UTC))
    post(range(1, 31))
    visit(device=device, where="level:gt:0")
    press(page, "Show more")
    foot = page.locator(".table-foot span")
    expect(foot).to_have_text("30 readings")
    page.get_by_label("Condition").select_option(label="is below")
    page.get_by_label("Value", exact=True).fill("4")
    post([31], added=1)
    expect(foot).to_have_text("31 readings")
    page.keyboard.type("2")
    expect(page.get_by_label("Value", exact=True)).to_have_value("42")
    expect(page.get_by_label("Condition")).to_have_value("lt")
    expect(page.get_by_role("form", name="Filter").get_by_label("Metric")).to_have_value("level")

    cells(page, 1).first.select_text()
    post([32])
    expect(foot).to_contain_text(re.compile(r"31 readings, as of 12:0\d:\d\d"))
    assert page.evaluate("String(getSelection())") == "2024-06-01 11:31:00"
    press(page, "Show newer readings")
    expect(cells(page, 1).first).to_have_text("2024-06-01 11:32:00")


def test_problems_quote_each_fault_and_can_be_dismissed(page, visit, site, device):
    site.add(device, [{"level": 1}])
    for body in ('{"t": 1, "h": 4;"p": 1}', '{"t": 1, "h": 4]'):
        site.post(device, body, 400)
    with site.client(site.new_token("write", device)) as own:
        own.post("/v1/devices/mistyped/readings", json={"level": 1})
    visit(device=device)
    page.locator(".problems summary").click()
    expect(page.locator(".problems code")).to_have_text(['{"t": 1, "h": 4▸]', '{"t": 1, "h": 4▸;"p": 1}'])
    expect(page.locator(".problems li").first).to_contain_text('was used to post to "mistyped"')
    press(page, "Dismiss")
    expect(page.locator(".problems")).to_be_hidden()
    assert site.get(device, "problems")["problems"] == []
