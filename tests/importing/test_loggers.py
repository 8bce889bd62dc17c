"""Two readings, 21.5 °C at 13:30 and -3.25 °C at 13:45 on 14 March 2024, as different programs save them."""

from decimal import Decimal

import pytest

from sensorday.core.errors import Invalid

FILES = {
    "hobo": (
        "Temp",
        '\ufeff"Plot Title: Pond"\n"#","Date Time, GMT+00:00","Temp, °C (LGR S/N: 7, SEN S/N: 7)",'
        '"Stopped (LGR S/N: 7)"\n1,03/14/24 01:30:00 PM,21.500,\n2,03/14/24 01:45:00 PM,-3.250,\n',
    ),
    "campbell": (
        "AirTC_Avg",
        '"TOA5","Mast","CR1000","1234","CR1000.Std.32","CPU:mast.CR1","4711","Table1"\r\n'
        '"TIMESTAMP","RECORD","AirTC_Avg"\r\n"TS","RN","°C"\r\n"","","Avg"\r\n'
        '"2024-03-14 13:30:00",70,21.5\r\n"2024-03-14 13:45:00",71,-3.25\r\n',
    ),
    "elitech": (
        "Temperature",
        "Data Report,,\nDevice Model:,RC-5,\nStart Time:,2024-03-14 13:30:00,\nStop Time:,2024-03-14 13:45:00,\n"
        "Maximum:,21.5°C,\n,,\nNo.,Time,Temperature°C\n1,2024-03-14 13:30:00,21.5\n2,2024-03-14 13:45:00,-3.25\n",
    ),
    "testo": (
        "Kanal 1",
        "Gerätename: 174T;;;;14.03.2024 15:00:00\nStartzeit: 14.03.2024 13:30:00;;Minimum;Maximum\n"
        "Endzeit: 14.03.2024 13:45:00;Kanal 1 [°C];-3,25;21,50\n\nid;Datum/Uhrzeit;Kanal 1[°C]\n"
        "1;14.03.2024 13:30:00;21,50\n2;14.03.2024 13:45:00;-3,25\n",
    ),
    "govee": (
        "Temperature",
        "Timestamp for sample frequency every 15 min min, Temperature (°C)\n"
        "2024-03-14 13:30:00, 21.5\n2024-03-14 13:45:00, -3.25\n",
    ),
    "switchbot": (
        "Temperature_Celsius",
        'Date,Temperature_Celsius(°C)\n"Mar 14, 2024 1:30\u202fPM",21.5\n"Mar 14, 2024 1:45\u202fPM",-3.25\n',
    ),
    "tinytag": (
        "Temperature",
        ",Time,1\nS/N,,700001\nType,,TK-4014\nProperty,,Temperature\n"
        "1,14 Mar 2024 13:30:00,21.500 °C\n2,14 Mar 2024 13:45:00,-3.250 °C\n",
    ),
    "netatmo": (
        "t",
        'Name;Long;Lat\n"Home";7.1;50.8\nTimestamp;"Timezone : Europe/Berlin";t (°C)\n'
        '1710423000;"2024/03/14 14:30:00";21.5\n1710423900;"2024/03/14 14:45:00";-3.25\n',
    ),
    "dwd": (
        "TT_10",
        "STATIONS_ID;MESS_DATUM;TT_10 (°C);eor\n     433;202403141330;  21.5;eor\n     433;202403141345; -3.25;eor\n",
    ),
    "weatherlink.com": ("Temp", '"Date & Time","Temp - °C"\n"3/14/24 1:30 PM","21.5"\n"3/14/24 1:45 PM","-3.25"\n'),
    "hobolink": (
        "Temp (S-TMB 1:2-1)",
        '"Line#","Date","Temp (S-TMB 1:2-1), °C, Farm"\n1,03/14/24 13:30:00,21.5\n2,03/14/24 13:45:00,-3.25\n',
    ),
    "hobomobile": (
        "Temp",
        '"Date Time, GMT +0000","Temp, (°C)"\n2024-03-14 13:30:00,21.5\n2024-03-14 13:45:00,-3.25\n',
    ),
    "grafana by series": ("t", "Series;Time;Value\nt;2024-03-14 13:30;21.5 °C\nt;2024-03-14 13:45;-3.25 °C\n"),
    "units in the cells": ("Temp", "Time,Temp\n2024/03/14 13:30,21.5°C\n2024/03/14 13:45,−3.25 °C\n"),
    "german excel": (
        "Küche",
        "sep=;\r\nDatum;Uhrzeit;Küche [°C];\r\n14.03.24;13:30;21,5;\r\n14.03.24;13:45;-3,25;\r\n;;;\r\n",
    ),
    "french excel": ("Température", "Date;Heure;Température (°C)\r14/03/2024;13h30;21,5\r14/03/2024;13h45;-3,25\r"),
    "japanese excel": ("温度", "日付,時刻,温度（°C）\n2024年3月14日,午後1:30,２１．５\n2024年3月14日,午後1:45,-3.25\n"),
    "date at midnight beside the clock": (
        "t",
        "date\ttime\tt\n\t\t[°C]\n2024-03-14 00:00:00\t13:30:00\t+021.50\n2024-03-14 00:00:00\t13:45:00\t-003.25\n",
    ),
    "row names from R": ("t", '"date","t (°C)"\n"7","2024-03-14 13:30:00",21.5\n"9","2024-03-14 13:45:00",-3.25\n'),
    "pandas index": ("t", ",when,t °C\n0,2024-03-14 14:30:00+01:00,2.15e1\n1,2024-03-14 14:45:00+01:00,-3.25\n"),
    "epoch last": ("t", "t (°C)|ts\n21.5|1710423000000\n-3.25|1710423900000"),
    "commented header": ("t", "# made by logger.py\n# time,t (°C)\n20240314133000,21.5\n20240314134500,-3.25\n\0\0\0"),
    "aligned with spaces": ("t", "date       time   t(°C)\n2024-03-14 13:30   21.5\n2024-03-14 13:45  -3.25\n"),
    "am and pm apart": ("t", "Date,Time,AM/PM,t (°C)\n3/14/2024,1:30,PM,21.5\n3/14/2024,1:45,PM,-3.25\n"),
    "offset apart": ("t", "time,utc_offset,t (°C)\n2024-03-14 22:30,+09:00,21.5\n2024-03-14 22:45,+09:00,-3.25\n"),
    "a column for each part of the time": (
        "t",
        "Year,Month,Day,Hour,Minute,t (°C)\n2024,3,14,13,30,21.5\n2024,3,14,13,45,-3.25\n",
    ),
    "italian excel": ("t", "Data;Ora;t (°C)\n14/03/2024;13.30.00;21,5\n14/03/2024;13.45.00;-3,25\n"),
    "unknown language": ("Hőfok", "Mérés\nIdőpont;Hőfok (°C)\n2024. 03. 14. 13:30;21,5\n2024. 03. 14. 13:45;-3,25\n"),
}


@pytest.mark.parametrize(("metric", "text"), FILES.values(), ids=FILES)
def test_file_is_read_without_options(read, metric, text):
    result = read(text)
    assert result.times == ["2024-03-14T13:30:00Z", "2024-03-14T13:45:00Z"]
    assert result.values == [{metric: Decimal("21.5")}, {metric: Decimal("-3.25")}]
    assert result.units == {metric: "°C"}
    assert result.refused == result.skipped == []


@pytest.mark.parametrize(
    ("encoding", "title"),
    [
        ("cp1252", "Temp"),
        ("cp1252", "Außen Küche"),
        ("cp1252", "Température extérieure"),
        ("cp1251", "Температура"),
        ("cp932", "室内の温度"),
        ("gbk", "室内温度"),
        ("utf-16", "温度"),
        ("utf-16-le", "Temp"),
        ("utf-8-sig", "Küche"),
    ],
)
def test_encoding_is_found_from_the_header_of_a_long_file(read, encoding, title):
    rows = "".join(f"2024-03-14 13:30:00.{row:04}\t21.5\r\n" for row in range(1000))
    assert read(f"Time\t{title} (°C)\r\n{rows}", encoding).units == {title: "°C"}


@pytest.mark.parametrize("unit", ["°C", "µg/m³", "W/m²", "µS/cm"])
def test_a_western_unit_in_the_cells_is_not_taken_for_another_script(read, unit):
    rows = "".join(f"2024-03-14 13:3{row}:00,21.{row} {unit}\n" for row in range(9))
    assert read(f"Time,T\n{rows}", "cp1252").units == {"T": unit}


def test_encoding_is_found_from_the_last_line(read):
    rows = "".join(f"2024-03-14 13:30:00.{row:04},ok\n" for row in range(5000))
    assert read(f"time,note\n{rows}2024-03-14 13:31:00,Tür geöffnet\n", "cp1252").values[-1] == {"note": "Tür geöffnet"}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16", "cp932"])
def test_encoding_of_a_file_with_text_in_every_row(read, encoding):
    rows = "".join(f"2024/03/14 13:30:00.{row:04}\t上の窓が開いています\r\n" for row in range(999))
    assert read(f"日時\t状態\r\n{rows}", encoding).values[-1] == {"状態": "上の窓が開いています"}


def test_lascar_counter_has_the_loggers_name_and_only_the_first_row_a_serial_number(read):
    result = read(
        "Fridge 2,Time,Celsius(°C),Serial Number\n1,14/03/2024 13:30:00,4.5,010023456\n"
        "2,14/03/2024 13:35:00,5.0\n3,14/03/2024 13:40:00,5.5\n",
        "cp1252",
    )
    assert result.values == [{"Celsius": 4.5, "Serial Number": "010023456"}, {"Celsius": 5}, {"Celsius": 5.5}]


HISTORY = """entity_id,state,last_changed
sensor.hall,21.5,2024-03-14T13:30:00.000Z
sensor.hall,unavailable,2024-03-14T13:31:00.000Z
binary_sensor.door,on,2024-03-14T13:30:00.000Z
"""


def test_home_assistant_entities_are_devices(read):
    result = read(HISTORY, device=None)
    assert result.devices == ["sensor.hall", "binary_sensor.door"]
    assert result.values == [{"state": 21.5}, {"state": "on"}]
    assert result.skipped == [
        'line 3: a row without values, as "unavailable" in "state" is left out as a missing value'
    ]


def test_home_assistant_entities_are_metrics_of_a_given_device(read):
    result = read(HISTORY, device="house", renames={"sensor.hall": "temperature"})
    assert result.devices == ["house", "house"]
    assert result.values == [{"temperature": 21.5}, {"binary_sensor.door": "on"}]


def test_long_form_with_devices_metrics_and_units(read):
    result = read(
        "time;device;parameter;value;unit;flag\n2024-03-14 13:30;a;temp;21,5;°C;\n2024-03-14 13:30;b;co2;612;ppm;ok\n",
        device=None,
    )
    assert result.devices == ["a", "b"]
    assert result.values == [{"temp": 21.5}, {"co2": 612, "co2.flag": "ok"}]
    assert result.units == {"temp": "°C", "co2": "ppm"}


def test_long_form_under_other_titles(read):
    text = "time,what,how much\n2024-03-14 13:30,temp,21.5\n"
    assert read(text, metric_column="what", value_column="how much").values == [{"temp": 21.5}]


@pytest.mark.parametrize(
    ("header", "names"),
    [
        ("time,Temp (°C),Temp (°F)", ["Temp (°C)", "Temp (°F)"]),
        ("time,Temp,Temp", ["Temp", "Temp_2"]),
        ("time,Temp,Temp\n,°C,°F", ["Temp °C", "Temp °F"]),
        (",Hall,Cellar\ntime,Temp,Temp", ["Hall Temp", "Cellar Temp"]),
        ("time,Hall,\n,Temp,Damp", ["Hall Temp", "Hall Damp"]),
        ("time,Temp (inside),Phase A", ["Temp (inside)", "Phase A"]),
        ('time,"Temp\ninside",', ["Temp inside", "column3"]),
        ("time,CO(GT),T(1)", ["CO(GT)", "T(1)"]),
        (",Hall,Cellar\ntime,Temp (°C),Temp (°C)", ["Hall Temp", "Cellar Temp"]),
        ("年月日時,気温(℃),気温(℃)\n,,品質情報", ["気温", "気温 品質情報"]),
        ("Aeg,10cm,20 cm", ["10cm", "20 cm"]),
        ("time,Soil,Soil\n,10cm,20cm", ["Soil 10cm", "Soil 20cm"]),
        ("time,1,2", ["1", "2"]),
        ("time,m,V", ["m", "V"]),
        ("", ["column2", "column3"]),
        (
            'time,"T, °C (LGR S/N: 1, SEN S/N: 2, LBL: air)","T, °C (LGR S/N: 1, SEN S/N: 3, LBL: soil)"',
            ["T air", "T soil"],
        ),
    ],
)
def test_every_column_gets_a_name_of_its_own(read, header, names):
    assert read(f"{header}\n2024-03-14 13:30,7,8\n").values == [dict(zip(names, (7, 8), strict=True))]


def test_a_count_that_happens_to_rise_is_data(read):
    rows = "".join(f"2024-03-14 13:3{row},{row + 1},{row + 1}\n" for row in range(4))
    assert read(f"time,pulses,NO\n{rows}").values[-1] == {"pulses": 4, "NO": 4}


def test_ids_that_take_turns_are_not_a_row_counter(read):
    rows = "".join(f"{row % 3 + 1},2024-03-14 13:30:0{row},20\n" for row in range(6))
    assert [values["id"] for values in read(f"id,time,t\n{rows}").values] == [1, 2, 3, 1, 2, 3]


def test_type_and_state_among_other_values_are_not_the_long_form(read):
    assert read("time,type,t,state\n2024-03-14 13:30,DHT,20,ok\n").values == [{"type": "DHT", "t": 20, "state": "ok"}]


def test_renaming_a_row_counter_keeps_it(read):
    text = "#,time,t\n1,2024-03-14 13:30,5\n2,2024-03-14 13:31,6\n"
    assert read(text, renames={"#": "row"}).values[1] == {"row": 2, "t": 6}


def test_weatherlink_breaks_its_titles_over_two_rows(read):
    result = read("\t\tTemp\tHi\tLow\tDew\t\nDate\tTime\tOut\tTemp\tTemp\tPt.\tBar\n3/14/24\t1:30p\t5\t6\t4\t2\t30\n")
    assert result.values == [{"Temp Out": 5, "Hi Temp": 6, "Low Temp": 4, "Dew Pt.": 2, "Bar": 30}]


def test_a_given_device_does_not_merge_the_sensors_of_a_wide_table(read):
    text = "time,sensor,t\n2024-03-14 13:30,hall,21\n2024-03-14 13:31,cellar,11\n"
    with pytest.raises(Invalid, match=r"several devices.*--metric-column"):
        read(text)
    assert read(text, metric_column="sensor").values == [{"hall.t": 21}, {"cellar.t": 11}]
