from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st
from influxdb.line_protocol import make_line

from sensorday.core.errors import Invalid, TooLarge
from sensorday.core.names import check_metric_name
from sensorday.core.readings import Draft, Rejection, text_value
from sensorday.ingest.formats.line_protocol import DEVICE_TAGS, read_body, read_lines
from sensorday.ingest.formats.series_names import metric_name, series_stem
from tests.formats.plain import plain

AT_US = 1_772_325_000_000_000


def one(line, **options):
    [(_, entry)] = read_lines(line.split("\n"), **options)
    return entry


def of_body(body):
    numbers, entries = read_body(body, "ns", DEVICE_TAGS, None)
    return dict(zip(numbers, entries, strict=True))


@pytest.mark.parametrize(
    ("line", "device", "values"),
    [
        ("room,device=a t=21.5", "a", {"room.t": Decimal("21.5")}),
        ("room t=1e3,u=-2i,v=18446744073709551615u", "room", {"room.t": 1000, "room.u": -2, "room.v": 2**64 - 1}),
        ("m a=t,b=FALSE,c=F", "m", {"m.a": True, "m.b": False, "m.c": False}),
        ('m a="21.5",b="0012",c=""', "m", {"m.a": Decimal("21.5"), "m.b": "0012", "m.c": ""}),
        (r'm a="x, y=\"z\" C:\new\\"', "m", {"m.a": 'x, y="z" C:\\new\\'}),
        ('m a="one\n\n# two\nthree",b="\n"', "m", {"m.a": "one\n\n# two\nthree", "m.b": "\n"}),
        (r"my\ room,id=a\ b,k\==x\,y f\ g=1", "a b", {r"my room.f g{k\==x\,y}": 1}),
        ("  m   a=1   ", "m", {"m.a": 1}),
        ("cpu,host=pi,cpu=cpu0 usage_idle=9", "pi", {"cpu.usage_idle{cpu=cpu0}": 9}),
        ("disk,path=/,device=sda1,host=pi used=9", "pi", {"disk.used{device=sda1,path=/}": 9}),
        ("smart_device,device=sda,host=pi temp_c=9", "pi", {"smart_device.temp_c{device=sda}": 9}),
        ("lab_disk,device=C:,fstype=NTFS,host=pc used=9", "pc", {"lab_disk.used{device=C:,fstype=NTFS}": 9}),
        ("room,device=gh-1,host=gateway t=9", "gh-1", {"room.t{host=gateway}": 9}),
        ("disk,device=mapper/root,host=pi used=9", "pi", {"disk.used{device=mapper/root}": 9}),
        ("°C,domain=sensor,entity_id=attic value=9", "attic", {"°C{domain=sensor}": 9}),
        ("temperature,device=plug,sensor=ds18b20,id=01 value=9", "plug", {"temperature{id=01,sensor=ds18b20}": 9}),
        ("a.b c=1", "a.b", {r"a\.b.c": 1}),
        ("a b.c=1", "a", {"a.b.c": 1}),
    ],
)
def test_line_is_read(line, device, values):
    draft = one(line)
    assert (draft.device_id, plain(draft.values), draft.warnings) == (device, values, ())


def test_device_is_a_tag_else_the_tokens_else_the_measurement():
    assert one("m,host=h,device=d v=1", device_id="own").device_id == "d"
    assert one("m,host=h,device=d v=1", device_tags=("host",)).device_id == "h"
    assert one("m,site=s v=1", device_id="own").device_id == "own"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("room", "has no fields"),
        (",a=b v=1", "no measurement"),
        ("m,a v=1", "not a tag"),
        ("m,a= v=1", "not a tag"),
        ("m,a=1,a=2 v=1", "given twice"),
        ("m,device=a/b v=1", "not a device id"),
        ("m v=21,5", "decimal point"),
        ("m v=", "not a value"),
        ("m =1", "not a field"),
        ("m v=1,", "not a field"),
        ("m v=on", "double quotes"),
        ("m v=1.5i", "not a value"),
        ("m v=-1u", "not a value"),
        ("m v=1e99", "outside the size"),
        ("m a=1 b=2", "commas between fields"),
        ("m v=1 1772325000.5", "not a timestamp"),
        ("m v=1 ١٢٣", "not a timestamp"),
        ("# note\rm v=1", "carriage return"),
        ("m v=1\rm v=2", "carriage return"),
        ('m v="a" 1772325000\rm v=2', "carriage return"),
        ('m v="open', "not a field"),
        pytest.param("m " + ",".join(f"f{n}=1" for n in range(2001)), "over 1,000 fields", id="wide"),
        pytest.param('m v="' + "x" * 300_000 + '"', "over 64 KiB", id="long"),
    ],
)
def test_bad_line_is_rejected_with_its_cause(line, words):
    assert words in one(line).reason


def test_dead_sensor_and_repeated_field_are_warned_of():
    draft = one('m a=nan,b=-Inf,c="NaN",d=1,d=2')
    assert plain(draft.values) == {"m.d": 2}
    assert [warning.split('"')[1] for warning in draft.warnings] == ["m.a", "m.b", "m.c", "m.d"]


@pytest.mark.parametrize(
    ("precision", "stamp"),
    [("ns", AT_US * 1000 + 999), ("u", AT_US), ("ms", AT_US // 1000), ("s", AT_US // 10**6), ("m", 29_538_750)],
)
def test_precision(precision, stamp):
    assert one(f"m v=1 {stamp}", precision=precision).time == AT_US
    assert precision == "m" or one(f"m v=1 {stamp}").time == AT_US


def test_wrong_precision_names_the_right_one():
    assert "pass precision=s" in str(one("m v=1 1772325000", precision="ns").time)
    assert "pass precision=ns" in str(one("m v=1 1772325000000000000", precision="ms").time)
    assert one("m v=1 -86400", precision="s").time == -86_400_000_000
    with pytest.raises(Invalid, match="not a precision"):
        read_lines([], precision="days")


def test_bad_lines_spoil_only_themselves_and_keep_their_numbers():
    entries = of_body(
        b'\xef\xbb\xbfm v=1\r\n\r\n# note\nm s="open\nm v=2\nm s="a\nb"\n\xb0C v=3\nm s="\xb0"\nm s="x\nm v=4'
    )
    kinds = {number: type(entry) for number, entry in entries.items()}
    assert kinds == {1: Draft, 4: Rejection, 5: Draft, 6: Draft, 8: Rejection, 9: Rejection, 10: Rejection, 11: Draft}
    assert entries[1].device_id == "m"
    assert "UTF-8" in entries[8].reason
    assert "UTF-8" in entries[9].reason


def test_too_many_lines_raise_before_the_first_entry():
    assert len(read_body(b"# note\nm v=1\n" * 20_000, "ns", DEVICE_TAGS, None)[0]) == 20_000
    for body in (b"m v=1\n" * 20_001, b"\n" * 2**24):
        with pytest.raises(TooLarge):
            read_body(body, "ns", DEVICE_TAGS, None)


def test_lines_are_streamed():
    lines = iter(["m v=1", "m v=2"])
    next(read_lines(lines))
    assert list(lines) == ["m v=2"]


names = st.text('ab.,= {}\\"°', min_size=1, max_size=4)
tag_sets = st.dictionaries(names, names, max_size=2)
texts = st.text('a1 ,="\\#é', max_size=8)


@given(names, tag_sets, st.dictionaries(names, st.integers(-(2**63), 2**63) | st.booleans() | texts, min_size=1))
def test_what_the_official_client_writes_is_read_back(measurement, tags, fields):
    draft = one(make_line(measurement, tags | {"device": "d"}, fields, AT_US * 1000), precision="ns")
    stem = series_stem(measurement, tags)
    expected = {metric_name(stem, key): text_value(v) if isinstance(v, str) else v for key, v in fields.items()}
    assert (draft.device_id, draft.time, plain(draft.values)) == ("d", AT_US, plain(expected))


@given(st.lists(st.sampled_from(["m", "a", ",", "=", " ", "1", "i", "t", ".", "-", "\t", "a=1", ",b=2", "m a=1"])))
def test_short_cut_agrees_with_the_full_grammar(pieces):
    # An escape in the measurement takes a line off the short cut.
    quick, full = (one(start + "".join(pieces)) for start in ("x=,id=d", "x\\=,id=d"))
    assert type(quick) is type(full)
    assert isinstance(quick, Rejection) or quick == full


def test_no_two_series_share_a_name():
    parts = ["a", "b", "a.b", "a\\", ".b", "a{b=a}", "b{b=a}", "a,b=a", "a=a", "a}", "value", "é" * 150, "é" * 151]
    tag_choices = [{}, {"a": "a", "b": "a"}, *({key: value} for key in parts for value in parts)]
    found = [
        metric_name(series_stem(measurement, tags), field)
        for measurement in parts
        for tags in tag_choices
        for field in parts
    ]
    assert len(set(map(check_metric_name, found))) == len(found)
