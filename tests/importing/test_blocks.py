"""Regular rows are read as columns for speed. That must never change the result."""

import random
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from sensorday.imports.model import DeviceFacts
from sensorday.imports.options import Options
from sensorday.imports.run.batches import BatchWriter, read_batches
from sensorday.imports.run.plan import check_file
from sensorday.imports.tables import layout
from sensorday.imports.tables.table import TableFile
from sensorday.imports.text.file import TextFile

BERLIN = ZoneInfo("Europe/Berlin")
PATTERNS = ["%d.%m.%Y %H:%M", "%m/%d/%y %I:%M:%S %p", "%FT%T.250%z", "%F;%T", "%d %b %Y %X", "epoch"]
ODD_CELLS = ["", "", "NaN", "-9999", "ERR", "1e99", "7;8", "0012", "85"]


def random_table(chance):
    pattern, minutes = chance.choice(PATTERNS), chance.choice([7, 20])
    lines = []
    for row in range(400):
        time = (datetime(2024, 10, 24, tzinfo=UTC) + timedelta(minutes=minutes * row)).astimezone(BERLIN)
        cells = [f"{chance.gauss(20, 9):.2f}".replace(".", ",") for _ in range(2)]
        if chance.random() < 0.02:
            cells[chance.randrange(2)] = chance.choice(ODD_CELLS)
        lines.append(";".join([str(int(time.timestamp())) if pattern == "epoch" else time.strftime(pattern), *cells]))
    for odd in ("", "# restarted", "31.02.2024 10:00;1;1", lines[3], lines[50].rsplit(";", 2)[0] + ";;"):
        lines.insert(chance.randrange(1, 150), odd)
    return "\n".join([f"{'date;' * (';' in pattern)}time;b (°C);a", *lines[:: chance.choice([1, -1])]])


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(24))
def test_blocks_give_what_rows_give(tmp_path, monkeypatch, seed):
    (path := tmp_path / "log").write_text(random_table(random.Random(seed)), "utf-8")
    options = Options(device="d", timezone=BERLIN.key, missing=["85"])

    def checked():
        plan = check_file(TextFile(path), options, lambda _: DeviceFacts(), tmp_path / "batches")
        sent = sorted(
            pair for batch in read_batches(plan.batches) for pair in zip(batch.lines, batch.readings, strict=True)
        )
        return (
            sent,
            plan.facts,
            plan.notes,
            list(map(str, plan.questions.values())),
            plan.left_out.sentences(),
            plan.readings,
        )

    blocks, add_block = [], BatchWriter.add_block
    monkeypatch.setattr(layout, "_ROWS_AT_ONCE", 25)
    monkeypatch.setattr(BatchWriter, "add_block", lambda writer, block: blocks.append(add_block(writer, block)))
    with_blocks = checked()
    assert blocks
    monkeypatch.setattr(TableFile, "_block", lambda *_: None)
    assert with_blocks == checked()


def test_a_reading_that_comes_twice_is_counted_once(read):
    rows = [f"{1710423000 + second},{second % 7}\n" for second in range(3000)]
    plan = read("ts,t\n" + "".join(rows + rows[1500:1510])).plan
    assert (plan.readings, plan.left_out.sentences()) == (
        3000,
        ["Skipped lines 3002-3011: the same reading as an earlier row"],
    )
