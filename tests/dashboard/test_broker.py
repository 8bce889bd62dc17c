from playwright.sync_api import expect

from tests.support.service import Server


def test_fleet_page_shows_the_state_of_mqtt(page, new_backend, new_broker):
    broker, shown = new_broker(), page.get_by_role("region", name="MQTT")
    with Server(new_backend("embedded"), SENSORDAY_MQTT_URL=broker.url, SENSORDAY_MQTT_TOPICS="farm/#") as server:
        page.goto(f"{server.url}/#token={server.token}")
        expect(shown).to_contain_text("MQTT disconnected")
        expect(shown.get_by_role("alert")).to_contain_text("check that the broker runs")
        with broker:
            expect(shown).to_contain_text(f"MQTT connected · {broker.url} · no message yet")
            expect(shown.get_by_role("alert")).to_have_count(0)
            page.route("**/v1/service", lambda route: route.abort())
            page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
            expect(shown).to_contain_text("Not up to date")


def test_without_a_broker_nothing_is_shown(page, visit):
    visit(q="Tomato house")
    expect(page.get_by_text("Tomato house")).to_be_visible()
    expect(page.get_by_role("region", name="MQTT")).to_have_count(0)
