from datetime import UTC, datetime, timedelta

from playwright.sync_api import expect

from tests.dashboard.pages import figures, press
from tests.support.people import signed_in
from tests.support.processes import wait_until


def test_the_link_signs_in_and_its_token_leaves_no_trace(page, site):
    asked = []
    page.on("request", lambda request: asked.append(request.url))
    page.goto(f"{site.url}/?device=house&date=2024-05-01#token={site.token}")
    expect(figures(page, "temperature")).to_have_text(["10.0", "17.2", "24.4"])
    assert page.url == f"{site.url}/?device=house&date=2024-05-01"
    assert asked and all(url.startswith(site.url) and site.token not in url for url in asked)

    page.reload()
    expect(page.get_by_role("heading", name="Tomato house")).to_be_visible()
    press(page, "Sign out")
    page.reload()
    expect(page.get_by_role("heading", name="Sign in")).to_be_visible()


def test_the_form_says_why_a_token_will_not_do_and_keeps_the_shared_view(page, site):
    page.goto(f"{site.url}/?device=house&date=2024-05-02")
    refusals = {
        "sd_wrong": "unknown or was revoked",
        "пароль": "unknown or was revoked",
        site.grant("write")["token"]: "can only send readings",
    }
    for token, reason in refusals.items():
        page.get_by_label("Token").fill(token)
        press(page, "Sign in")
        expect(page.get_by_role("alert")).to_contain_text(reason)

    page.get_by_label("Token").fill(f" {site.token} ")
    page.keyboard.press("Enter")
    expect(figures(page, "temperature")).to_have_text(["20.0", "20.0", "20.0"])


def test_a_reader_of_one_device_sees_it_alone_until_revoked(page, site):
    reader = site.grant("read", deviceId="house")
    page.goto(f"{site.url}/#token={reader['token']}")
    expect(page.locator(".fleet tbody th a")).to_have_text(["Tomato house"])
    expect(page.get_by_role("button", name="Add device")).to_have_count(0)
    page.get_by_role("link", name="Tomato house").click()
    expect(figures(page, "temperature")).to_have_count(3)
    expect(page.get_by_role("button", name="Settings")).to_have_count(0)
    page.wait_for_load_state("networkidle")

    site.http.delete(f"/v1/tokens/{reader['id']}").raise_for_status()
    page.evaluate("history.back()")
    expect(page.get_by_role("alert")).to_contain_text("Your token was revoked")


def test_signing_out_ends_every_tab_and_leaves_no_group_names(page, visit, site):
    site.add("private", [{"level": 1}], group="Secret customer")
    visit(group="Secret customer")
    expect(page.locator(".fleet tbody th a")).to_have_text(["private"])
    reader = site.grant("read", deviceId="house")["token"]
    others = [page.context.new_page(), page.context.new_page()]
    for other, fragment in zip(others, ("", f"#token={reader}"), strict=True):
        other.goto(f"{site.url}/?device=house{fragment}")
        expect(other.get_by_role("heading", name="Tomato house")).to_be_visible()

    press(page, "Sign out")
    for other in others:
        expect(other.get_by_role("heading", name="Sign in")).to_be_visible()
        other.reload()
        expect(other.get_by_role("heading", name="Sign in")).to_be_visible()
    page.get_by_label("Token").fill(reader)
    press(page, "Sign in")
    expect(page.locator(".fleet tbody th a")).to_have_text(["Tomato house"])
    assert "Secret" not in page.content() + page.url


def test_a_customer_s_link_is_for_its_own_tab_and_the_owner_stays_signed_in(page, visit, site):
    visit(device="house")
    expect(page.get_by_role("button", name="Settings")).to_be_visible()
    customer = page.context.new_page()
    customer.goto(f"{site.url}/#token={site.grant('read', deviceId='house')['token']}")
    expect(customer.get_by_text("Read only")).to_be_visible()
    customer.reload()
    expect(customer.get_by_text("Read only")).to_be_visible()
    page.reload()
    expect(page.get_by_role("button", name="Settings")).to_be_visible()
    press(customer, "Switch back")
    expect(customer.get_by_role("button", name="Add device")).to_be_visible()


def test_on_a_phone_the_bar_of_a_customer_s_tab_breaks_no_word(phone, site):
    phone.goto(f"{site.url}/#token={site.token}")
    expect(phone.get_by_role("button", name="Add device")).to_be_visible()
    customer = phone.context.new_page()
    customer.goto(f"{site.url}/#token={site.grant('read')['token']}")
    expect(customer.get_by_role("button", name="Switch back")).to_be_visible()
    lines = """(all) => all.map((one) => {
        const text = new Range();
        text.selectNode(one.lastChild);
        return text.getClientRects().length;
    })"""
    assert customer.locator(".brand, #account > *").evaluate_all(lines) == [1] * 5
    assert customer.evaluate("document.documentElement.scrollWidth") == 360


def test_a_link_replaces_a_remembered_token_that_no_longer_works(page, site):
    page.goto(site.url)
    page.evaluate("localStorage.setItem('sensorday.token', 'sd_of_another_store')")
    page.goto(f"{site.url}/?device=house#token={site.token}")
    expect(page.get_by_role("button", name="Settings")).to_be_visible()
    other = page.context.new_page()
    other.goto(site.url)
    expect(other.get_by_role("button", name="Add device")).to_be_visible()


def test_a_whole_link_can_be_pasted_and_an_expired_one_is_called_so(page, site):
    expired = site.grant("read", expiresAt=(datetime.now(UTC) + timedelta(seconds=3)).isoformat())["token"]
    wait_until(lambda: site.client(expired).get("/v1/service").status_code == 401, "the token to expire")
    page.goto(f"{site.url}/#token={expired}")
    expect(page.get_by_role("alert")).to_contain_text("This link or token has expired")
    page.get_by_label("Token").fill(f"https://sensors.example/?group=a#token={site.token} ")
    press(page, "Sign in")
    expect(page.get_by_role("button", name="Add device")).to_be_visible()


def test_an_admin_who_signs_in_is_remembered_in_place_of_the_admin_token(phone, alert_site, device):
    alert_site.add(device, [{"t": 1}])
    manager, admin = signed_in(alert_site.http, "manager", "Cafe"), signed_in(alert_site.http, "admin")
    for token, remembered in [(alert_site.token,) * 2, (manager["token"], alert_site.token), (admin["token"],) * 2]:
        phone.goto("about:blank")
        phone.goto(f"{alert_site.url}/#token={token}")
        phone.get_by_role("button", name="Sign out").wait_for()
        assert phone.evaluate("localStorage.getItem('sensorday.token')") == remembered
    phone.goto(f"{alert_site.url}/?device={device}")
    labels = phone.locator(".head-actions span")
    expect(labels).to_have_text(["Alerts", "Mute", "Import", "Settings"])
    assert all(10 < label.bounding_box()["height"] < 30 for label in labels.all()), "each is on one line"
