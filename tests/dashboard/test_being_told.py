"""From a rota and a group's recipients to an alarm's mail, and from that mail to its acknowledgement."""

import base64
import re
import time

from playwright.sync_api import expect

from sensorday.alerts.evaluation.no_data import LEAST_WAIT
from sensorday.core.times import MINUTE
from tests.alerts.receivers import Mailbox
from tests.dashboard.conftest import Site
from tests.dashboard.pages import png, press
from tests.dashboard.walk import refresh
from tests.support.processes import wait_until

NAME = "<b>Night</b> & day"
PASSWORD = "a long enough night password"


def shown_html(mail):
    """With its pictures inside it, as a mail program shows it."""
    html = mail.get_body("html").get_content()
    for part in mail.walk():
        if part["Content-ID"]:
            data = base64.b64encode(part.get_content()).decode()
            html = html.replace(f"cid:{part['Content-ID'][1:-1]}", f"data:{part.get_content_type()};base64,{data}")
    return html


def test_the_person_on_duty_is_chosen_mailed_and_acknowledges(page, phone, new_backend):
    with Mailbox() as mailbox:
        mail = {"SENSORDAY_SMTP_URL": f"smtp://127.0.0.1:{mailbox.port}", "SENSORDAY_MAIL_FROM": "alarms@example.com"}
        with Site(new_backend("embedded"), **mail) as site:
            set_up(site)
            choose_the_rota(page, site)
            acknowledge_from_the_mail(phone, site, mailbox)


def set_up(site):
    now = int(time.time())
    readings = [{"ts": now - 60 * n, "temperature": 4 + n % 7 / 10} for n in range(2, 70)]
    site.add("fridge", readings, name="Dairy fridge", metrics={"temperature": {"unit": "°C"}})
    site.http.patch("/v1/devices/fridge", json={"group": "acme", "sharedFrom": None}).raise_for_status()
    site.http.post("/v1/rules", json={"name": "Warm", "metric": "temperature", "above": 8}).raise_for_status()
    for address, name in (("relief", "Relief"), ("night", NAME)):
        user = {"email": f"{address}@example.com", "name": name, "role": "operator", "groups": ["acme"]}
        code = site.http.post("/v1/users", json=user).json()["invitation"].partition("=")[2]
    site.http.post("/v1/password", json={"code": code, "password": PASSWORD}).raise_for_status()


def choose_the_rota(page, site):
    dialog = page.get_by_role("dialog")
    page.goto(f"{site.url}/?alerts=channels#token={site.token}")
    press(page, "New rota")
    dialog.get_by_label("Name").fill("Duty")
    dialog.get_by_label("Time zone").fill("Asia/Tokyo")
    press(dialog, "Save rota")
    expect(dialog.get_by_role("alert")).to_contain_text("Tick someone in each line")
    for name in ("Relief", NAME):
        dialog.get_by_role("checkbox", name=name).check()
    dialog.get_by_label("Take turns every").fill("300d")
    first = time.strftime("%Y-%m-%d", time.gmtime(time.time() - 400 * 86400))
    dialog.get_by_label("The first turn begins").fill(f"{first}T10:00")
    expect(dialog.get_by_role("status")).to_contain_text(f"Relief, then {NAME}")
    press(dialog, "Save rota")
    expect(page.locator("li.channel")).to_contain_text(f"On duty now: {NAME}")
    [rota] = site.http.get("/v1/channels").json()["channels"]
    assert rota["rota"][0]["rotate"] == {"every": "300d", "from": f"{first}T01:00:00Z"}

    page.goto(f"{site.url}/?alerts=rules")
    expect(page.locator("li.rule")).to_contain_text("Tells the group’s people, or else the admins if mail is set up")
    press(page, "Edit Warm")
    expect(dialog.get_by_text("it goes to the admins, provided that mail is set up")).to_be_visible()
    expect(dialog).to_contain_text(f"After three missed reports, and {LEAST_WAIT // MINUTE} minutes at least.")

    page.goto(f"{site.url}/?groups")
    page.get_by_role("link", name="Who is told in acme").click()
    expect(page.get_by_role("alert")).to_have_text('Nobody is told of the alarm "Warm".')
    expect(page.get_by_role("region", name="Told of every alarm")).to_contain_text("the admins, if mail is set up")
    press(page, "Choose")
    dialog.get_by_role("checkbox", name="Duty").check()
    press(dialog, "Save")
    expect(page.get_by_role("region", name="Rules")).to_contain_text(f"Tells {NAME}")
    expect(page.get_by_role("alert")).to_have_count(0)
    press(page, "Test Duty")
    expect(dialog).to_contain_text("The test message was taken")
    press(dialog, "Close")
    press(page, "Edit Duty")
    expect(dialog.get_by_label("The first turn begins")).to_have_value(f"{first}T10:00")
    press(dialog, "Cancel")
    page.route("**/notified?*", lambda route: route.abort())
    refresh(page)
    expect(page.get_by_role("alert")).to_contain_text("Not up to date")


def acknowledge_from_the_mail(phone, site, mailbox):
    def alarms():
        return [mail for mail in mailbox.messages if mail["Subject"] == "ALARM: Warm, Dairy fridge"]

    site.post("fridge", {"temperature": 11.5, "image": base64.b64encode(png(64)).decode()})
    wait_until(alarms, "the alarm's mail")
    [mail] = alarms()
    assert mail["To"] == "night@example.com"
    phone.set_content(shown_html(mail))
    assert phone.locator("img").evaluate_all("(all) => all.map((one) => one.naturalWidth)") == [1056, 64]
    assert phone.evaluate("document.documentElement.scrollWidth") <= 360

    phone.get_by_role("link", name="Acknowledge").click()
    phone.get_by_label(re.compile("mail", re.IGNORECASE)).fill("night@example.com")
    phone.get_by_label("Password", exact=True).fill(PASSWORD)
    press(phone, "Sign in")
    expect(phone.locator("li.alert")).to_contain_text(f"Reached {NAME}")
    assert site.http.get("/v1/alerts").json()["alerts"][0]["acknowledgedAt"] is None
    press(phone, "Acknowledge")
    expect(phone.locator("li.alert")).to_contain_text(f"Acknowledged by {NAME}")
