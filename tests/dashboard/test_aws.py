"""The main paths on the stand-ins for DynamoDB and S3, with two replicas."""

from playwright.sync_api import expect

from tests.dashboard.conftest import Site
from tests.dashboard.pages import at, cells, expect_picture, figures, png, press


def test_one_replica_shows_what_another_took_until_its_token_is_revoked_there(page, new_backend):
    backend = new_backend("dynalite")
    with Site(backend) as writer, Site(backend) as reader:
        writer.add("shed", [at(2 * step, heat=step) for step in range(700)])
        for width, clock in ((30, "06:00"), (31, "18:00")):
            query = {"timestamp": f"2024-05-01T{clock}:30Z"}
            writer.http.post("/v1/devices/shed/images", params=query, content=png(width)).raise_for_status()
        token = writer.grant("read", deviceId="shed")
        page.goto(f"{reader.url}/?device=shed&date=2024-05-01&where=heat:gte:570#token={token['token']}")
        expect(figures(page, "heat")).to_have_text(["0", "349.5", "699"])
        for count in (125, 130):
            press(page, "Show more")
            expect(cells(page, 2)).to_have_text([str(699 - place) for place in range(count)])
        expect(page.locator(".table-foot")).to_have_text("130 readings")

        page.get_by_title("06:00:30").click()
        picture = page.locator("dialog img")
        expect_picture(picture, 30)
        press(page, "Next picture")
        expect_picture(picture, 31)
        assert "X-Amz-Signature=" in picture.get_attribute("src")

        writer.http.delete(f"/v1/tokens/{token['id']}").raise_for_status()
        expect(page.get_by_role("alert")).to_contain_text("Your token was revoked")
        expect(page.locator("dialog, .chart")).to_have_count(0)
