import re

from tests.support.manual import blocks, run_shell, section
from tests.support.service import Server


def test_the_first_example_raises_the_message_shown_and_every_metric_is_described(new_backend, receiver, tmp_path):
    with Server(new_backend("embedded")) as server:
        run_shell(
            blocks("alerts.md", "sh")[0], tmp_path, URL=server.url, TOKEN=server.token, WEBHOOK=f"{receiver.url}/hook"
        )
        test, alarm = (request.json["text"] for request in receiver.wait("/hook", 2))
        metrics = server.http.get("/metrics").text

    def gist(text):
        return re.sub(r"\d+", "#", re.sub(r"on \d+ \w+ \(.*?\)", "", text)).strip()

    assert test.startswith("Test of the channel Night duty")
    assert gist(alarm) == gist(blocks("alerts.md", "text")[0])
    shown = set(re.findall(r"^(sensorday_(?:alert|channel|message|heartbeat|devices_in)\w+)", metrics, re.MULTILINE))
    assert shown == set(re.findall(r"sensorday_\w+", section("alerts.md", "When alerting itself is broken")))
