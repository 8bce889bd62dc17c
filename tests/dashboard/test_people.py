"""Signing in with a password, and what a manager does in the dashboard."""

from datetime import UTC, datetime

from playwright.sync_api import expect

from tests.dashboard.pages import press
from tests.dashboard.walk import walk
from tests.support.people import OTHER_PASSWORD, PASSWORD, invite, new_address, sign_in, signed_in
from tests.support.processes import wait_until


def type_in(page, email, password):
    page.get_by_label("Email").fill(email)
    page.get_by_label("Password", exact=True).fill(password)
    press(page, "Sign in")


def test_from_an_invitation_to_a_linked_view_a_new_password_and_signing_out(phone, alert_site):
    site = alert_site
    site.add("walk-in", [{"heat": 4}], group="Cafe", name="Walk-in")
    user = invite(site.http, "operator", "Cafe")
    phone.goto(user["invitation"])
    expect(phone.get_by_label("Email")).to_have_value(user["email"])
    expect(phone.get_by_label("New password")).to_be_focused()
    phone.get_by_label("New password").fill("passwordpassword")
    press(phone, "Set password")
    expect(phone.get_by_role("alert")).to_contain_text("This password is common")
    assert "invitation" not in phone.url
    phone.get_by_label("New password").fill(PASSWORD)
    press(phone, "Set password")
    expect(phone.get_by_role("link", name="Walk-in")).to_be_visible()
    press(phone, "Sign out")
    phone.goto(user["invitation"])
    expect(phone.get_by_role("alert")).to_contain_text("This link has expired, or has been used")

    phone.goto(f"{site.url}/?device=walk-in")
    type_in(phone, user["email"], OTHER_PASSWORD)
    expect(phone.get_by_role("alert")).to_contain_text("The address or the password is wrong")
    press(phone, "Forgot your password?")
    press(phone, "Send a link")
    expect(phone.get_by_role("status")).to_contain_text("This service sends no mail")
    phone.route("**/v1/password-resets", lambda route: route.fulfill(status=202, json={"sendsMail": True}))
    press(phone, "Send a link")
    expect(phone.get_by_role("status")).to_contain_text("a link is on its way")
    press(phone, "Back")
    # A stranger's guesses do not keep this browser out.
    assert [sign_in(site.http, user["email"], "a guess").status_code for _ in range(11)][-1] == 429
    type_in(phone, user["email"], PASSWORD)
    expect(phone.get_by_role("heading", name="Walk-in")).to_be_visible()
    expect(phone.get_by_role("button", name="Rename")).to_have_count(0)
    expect(phone.get_by_text("Mute", exact=True)).to_be_visible()

    key = phone.evaluate("localStorage.getItem('sensorday.browser')")
    others = [sign_in(site.http, user["email"], browser=key).json()["token"] for _ in range(2)]
    phone.get_by_role("link", name="Account").click()
    sessions = phone.get_by_role("region", name="Sessions").get_by_role("listitem")
    expect(sessions).to_have_count(3)
    assert phone.evaluate("document.documentElement.scrollWidth") == 360
    press(sessions.first, "End session")
    expect(sessions).to_have_count(2)
    assert [site.client(token).get("/v1/service").status_code for token in others] == [200, 401]
    phone.get_by_label("Current password").fill(PASSWORD)
    phone.get_by_label("New password").fill(OTHER_PASSWORD)
    press(phone, "Change password")
    expect(sessions).to_have_count(1)
    expect(sessions).to_contain_text("This session")

    own = site.client(phone.evaluate("localStorage.getItem('sensorday.token')"))
    press(phone, "Sign out")
    wait_until(lambda: own.get("/v1/service").status_code == 401, "the session to end")
    type_in(phone, user["email"], OTHER_PASSWORD)
    phone.get_by_role("link", name="Walk-in").wait_for()
    site.http.delete(f"/v1/users/{user['id']}").raise_for_status()
    phone.reload()
    expect(phone.get_by_role("alert")).to_contain_text("Your session has ended")


def test_a_manager_names_a_fridge_invites_a_colleague_makes_a_rule_and_is_asked_before_a_removal(page, alert_site):
    site, name = alert_site, "<b>Late shift</b>"
    site.add("deli-1", [{"heat": 4}], group="Deli")
    invite(site.http, "read", "Elsewhere", name="Another customer")
    manager = signed_in(site.http, "manager", "Deli", name="Shop manager")
    page.goto(f"{site.url}/?device=deli-1#token={manager['token']}")
    press(page, "Rename")
    page.get_by_label("Name", exact=True).fill("Cheese counter")
    press(page, "Save")
    expect(page.get_by_role("heading", name="Cheese counter")).to_be_visible()
    expect(page.get_by_role("button", name="Settings")).to_have_count(0)

    page.goto(site.url)
    page.get_by_role("link", name="People").click()
    press(page, "Invite")
    dialog, people = page.get_by_role("dialog"), page.locator("main li strong")
    dialog.get_by_label("Name", exact=True).fill(name)
    dialog.get_by_label("Email").fill(manager["email"])
    press(dialog, "Invite")
    expect(dialog.get_by_role("alert")).to_contain_text("is a user already")
    dialog.get_by_label("Email").fill(new_address())
    press(dialog, "Invite")
    expect(dialog.locator("code")).to_contain_text(f"{site.url}/#invitation=")
    press(dialog, "Done")
    expect(people).to_have_text([name, "Shop manager"])

    firms = invite(site.http, "operator")["id"]
    site.http.patch("/v1/groups/Deli", json={"notify": [firms]}).raise_for_status()
    page.goto(site.url)
    expect(page.get_by_role("button", name="Report")).to_be_visible()
    page.get_by_role("link", name="Who is told").click()
    press(page, "Choose")
    expect(page.get_by_role("dialog")).to_contain_text("Those whom an admin chose stay")
    expect(page.get_by_role("dialog").get_by_role("checkbox", checked=True)).to_have_count(0)

    page.goto(f"{site.url}/?alerts=rules")
    press(page, "New rule")
    dialog.get_by_label("Name", exact=True).fill("Cheese warm")
    dialog.get_by_label("Metric").first.fill("heat")
    dialog.get_by_label("Above", exact=True).fill("8")
    dialog.get_by_role("checkbox", name=name).first.check()
    press(dialog, "Save rule")
    expect(page.locator("li.rule")).to_contain_text(["The group Deli"])
    expect(page.locator("li.rule")).to_contain_text([f"Tells {name}"])

    page.goto(f"{site.url}/?people=all")
    press(page, f"Remove: {name}")
    press(page, "Remove for good")
    expect(dialog.last).to_contain_text('the rule "Cheese warm"')
    press(page, "Go ahead")
    expect(people).to_have_text(["Shop manager"])

    site.http.patch("/v1/groups/Deli", json={"notify": [manager["id"]]}).raise_for_status()
    page.goto(f"{site.url}/?audit&group=Deli#token={site.token}")
    expect(page.locator(".audit tbody tr").first).to_contain_text("→ Shop manager")


def test_the_list_of_people_is_the_same_whatever_led_to_it(page, alert_site):
    manager = signed_in(alert_site.http, "manager", "Dairy", name="Dairy manager")
    invite(alert_site.http, "read", "Dairy", name="Dairy driver")

    def search(page, chance):
        page.get_by_label("Find a person").fill(chance.choice(["dairy", "DRIVER"]))

    def change_rights(page, chance):
        press(page, "Edit: Dairy driver")
        page.get_by_label("Rights").select_option("operator")
        press(page, "Save")
        expect(page.locator("main li", has_text="Dairy driver")).to_contain_text("handles alerts")

    def leave_and_go_back(page, chance):
        page.get_by_role("link", name="Account").click()
        page.go_back()

    address = f"{alert_site.url}/?people=all#token={manager['token']}"
    walk(page, address, [search, change_rights, leave_and_go_back], seed=1, now=datetime.now(UTC))
