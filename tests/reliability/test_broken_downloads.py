"""A store fault in mid-stream never looks like a complete file."""

import httpx
import pytest

from tests.reliability import faults
from tests.reliability.kit import DATE, assert_no_crash_logged, lines_of, readings

DEVICE = "broken-download"
FORMATS = ["csv", "ndjson"]


@pytest.fixture
def breaking(faulty):
    """The service with 2,100 readings, of which the store gives only the first page."""
    if faulty.http.get(f"/v1/devices/{DEVICE}").status_code == 404:
        faulty.post(DEVICE, readings(2100))
    denied = faults.error(400, "AccessDeniedException")
    faulty.dynamodb.fault = faults.when(lambda call: b"ExclusiveStartKey" in call.body, denied)
    return faulty


@pytest.mark.parametrize("kind", FORMATS)
def test_the_transfer_fails_and_its_last_line_says_why(breaking, kind):
    received = b""
    with breaking.http.stream("GET", f"/v1/devices/{DEVICE}/readings", params={"date": DATE, "format": kind}) as answer:
        assert answer.status_code == 200
        with pytest.raises(httpx.RemoteProtocolError):
            for chunk in answer.iter_bytes():
                received += chunk
    *rows, last = received.splitlines()
    assert len(rows) == 1000 + (kind == "csv")
    assert last.startswith(b"ERROR: this export is incomplete")
    (line,) = [one for one in lines_of(breaking, answer) if not one["message"].startswith("DynamoDB failed")]
    assert (line["level"], line["status"]) == ("warning", 503) and "AccessDeniedException" in line["message"]
    assert_no_crash_logged(breaking)


@pytest.mark.parametrize("kind", FORMATS)
def test_export_fails_and_leaves_the_earlier_file(breaking, kind, tmp_path):
    file = tmp_path / f"out.{kind}"
    file.write_text("earlier")
    export = ("export", "--device", DEVICE, "--from", DATE, "--to", DATE, "-o", file)
    result = breaking.run(*export)
    assert result.returncode != 0
    assert "incomplete" in result.stderr
    assert [one.read_text() for one in tmp_path.iterdir()] == ["earlier"]

    breaking.dynamodb.mend()
    assert breaking.run(*export).returncode == 0
    assert len(file.read_bytes().splitlines()) == 2100 + (kind == "csv")


def test_export_to_standard_output_fails_too(breaking):
    result = breaking.run("export", "--device", DEVICE, "--from", DATE, "--to", DATE)
    assert result.returncode != 0
    assert "incomplete" in result.stderr
