import re
from datetime import UTC, datetime

from playwright.sync_api import expect

from tests.dashboard.pages import expect_picture, figures
from tests.support.processes import wait_until
from tests.support.service import Server


def test_the_demo_shows_a_labelled_fleet_with_a_week_of_history_and_keeps_sending(page, new_backend):
    backend = new_backend("embedded")
    with Server(backend, "--demo") as demo:
        # On an overloaded machine the store may be late, which is logged and tried again.
        before = demo.log.partition("Sensorday ")[0].splitlines()
        assert [line for line in before if "did not answer in time" not in line] == ["Simulating a week of readings..."]
        started = datetime.now(UTC)
        page.goto(re.search(r"Dashboard +(\S+)", demo.log)[1])
        expect(page.get_by_label("Electricity meter (simulated), energy")).to_contain_text(re.compile(r"\d kWh"))
        expect(page.get_by_label("Tomato house (simulated), vpd")).to_contain_text(re.compile(r"\d kPa"))
        page.get_by_role("link", name="Devices").click()
        expect(page.locator(".fleet tbody th a")).to_contain_text(["(simulated)"] * 5)
        expect(page.locator(".fleet .is-silent th a")).to_have_text(["Seedling bed (simulated)"])

        days = demo.get("demo-greenhouse", "days")["days"]
        assert len(days) >= 7
        page.goto(f"{demo.url}/?device=demo-greenhouse&date={days[1]}")
        light = [
            reading["values"]["light"] for reading in demo.readings("demo-greenhouse", date=days[1], metric="light")
        ]
        assert len(light) == 1440 and max(light) > 5000
        expect(figures(page, "light").last).to_have_text(str(max(light)))
        expect(page.locator(".slot .time")).to_have_text([f"{hour:02}:00" for hour in range(1, 24, 2)])
        expect_picture(page.locator(".slot img").first, 320)

        since = started.isoformat()
        wait_until(lambda: demo.readings("demo-weather-mast", start=since), "a live reading")
    assert '"route": "/v1/devices"' in demo.log
    assert not list(backend.folder.iterdir())
