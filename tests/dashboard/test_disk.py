from playwright.sync_api import expect


def test_fleet_page_shows_the_disk_and_warns_as_it_fills(page, visit):
    changes, shown = {}, page.get_by_role("region", name="Disk")

    def answer(route):
        service = route.fetch().json()
        route.fulfill(json=service | {"disk": service["disk"] | changes})

    def change(**more):
        changes.update(more)
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")

    page.route("**/v1/service", answer)
    visit()
    expect(shown).to_contain_text("readings take")
    change(state="ok", freeBytes=12_345_000_000, totalBytes=32 * 10**9, daysLeft=400.2)
    expect(shown).to_contain_text("Disk: 12.3 GB free of 32 GB")
    expect(shown).to_contain_text("room for about 400 days")
    expect(shown.get_by_role("alert")).to_have_count(0)
    for fields, warning in [
        ({"daysLeft": 9}, "will soon be full"),
        ({"state": "low"}, "so pictures are refused"),
        ({"state": "full"}, "readings and pictures are refused"),
    ]:
        change(**fields)
        expect(shown.get_by_role("alert")).to_contain_text(warning)
