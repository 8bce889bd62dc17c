"""InfluxDB's annotated CSV."""

import pytest

from sensorday.core.errors import Invalid

QUERY = "2024-03-14T00:00:00Z,2024-03-15T00:00:00Z"
EXPORT = f"""#group,false,false,true,true,false,false,true,true,true,true
#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,dateTime:RFC3339,double,string,string,string,string
#default,_result,,,,,,,,,
,result,table,_start,_stop,_time,_value,_field,_measurement,host,room
,,0,{QUERY},2024-03-14T13:30:00Z,21.5,t,air,pi,hall
,,1,{QUERY},2024-03-14T13:30:00Z,1e1,t,air,pi,cellar

#group,false,false,true,true,false,false,true,true
#datatype,string,long,dateTime:RFC3339,dateTime:RFC3339,dateTime:RFC3339,string,string,string
#default,_result,,,,,,,
,result,table,_start,_stop,_time,_value,_field,_measurement
,,2,{QUERY},2024-03-14T13:31:00.5Z,007,code,door
,,2,{QUERY},2024-03-14T13:32:00Z,00
"""


def test_tables_get_the_devices_and_names_of_line_protocol(read):
    result = read(EXPORT, device=None)
    assert result.devices == ["pi", "pi", "door"]
    assert result.times == ["2024-03-14T13:30:00Z", "2024-03-14T13:30:00Z", "2024-03-14T13:31:00.500000Z"]
    assert result.values == [{"air.t{room=hall}": 21.5}, {"air.t{room=cellar}": 10}, {"door.code": "007"}]
    [refused] = result.refused
    assert refused.startswith("line 13: ") and "not a whole point" in refused


def test_a_pivoted_table_has_a_column_a_field(read):
    result = read(
        "#group,false,false,false,true,true,false,false,false\n,result,table,_time,_measurement,room,t,open,rh\n"
        ",,0,2024-03-14T13:30:00Z,air,hall,21.5,true,NaN\n"
    )
    assert result.values == [{"air.t{room=hall}": 21.5, "air.open{room=hall}": True}]


def test_text_in_a_pivoted_table_without_annotations_may_be_a_tag(read):
    text = ",result,table,_time,_measurement,room,t\n,,0,2024-03-14T13:30:00Z,air,hall,21.5\n"
    with pytest.raises(Invalid, match=r'line 2: .*"air\.room" may be a tag or a field'):
        read(text)
    assert read(text, renames={"air.room": "air.room"}).values == [{"air.room": "hall", "air.t": 21.5}]


@pytest.mark.parametrize(
    "text",
    [
        "result,table,_time,_value,_field,_measurement,host,room\n"
        "_result,0,2024-03-14 13:30:00+00:00,1021.5,t,air,pi,hall",
        "Export\n\n;result;table;_time;_value;_field;_measurement;host;room;\n"
        ';;0;2024-03-14T13:30:00Z;"1.021,5";t;air;pi;hall;',
        "room, host, _measurement, _field, _value, _time\nhall, pi, air, t, 1021.5, 2024-03-14T13:30:00Z\n \n",
        "_time ,_value ,_field ,_measurement ,host ,room \n2024-03-14T13:30:00Z,1021.5,t,air,pi,hall",
        "#default,,,,,air,pi,\n,table,_time,_value,_field,_measurement,host,room\n"
        ",0,2024-03-14T13:30:00Z,1021.5,t,,,hall",
        "#group,false,false,false,false,true,false\n,table,_time,_measurement,host,room,t\n"
        ",0,2024-03-14T13:30:00Z,air,pi,hall,1021.5",
    ],
    ids=["pandas", "spreadsheet", "other order", "padded titles", "defaults", "device tag not grouped by"],
)
def test_the_same_point_saved_in_other_ways(read, text):
    result = read(text, device=None)
    assert (result.devices, result.times, result.refused) == (["pi"], ["2024-03-14T13:30:00Z"], [])
    assert result.values == [{"air.t{room=hall}": 1021.5}]


def test_a_query_that_dropped_the_measurement(read):
    assert read(",table,_time,_value,_field,room\n,0,2024-03-14T13:30:00Z,1,t,hall\n").values == [{"t{room=hall}": 1}]


def test_two_results_of_a_query_do_not_merge(read):
    text = ",result,table,_time,_value,_field\n,min,0,2024-03-14T13:30:00Z,1,t\n,max,0,2024-03-14T13:30:00Z,9,{}\n"
    assert read(text.format("u")).values == [{"t": 1}, {"u": 9}]
    with pytest.raises(Invalid, match=r'line 3: .*"min" and "max"'):
        read(text.format("t"))
