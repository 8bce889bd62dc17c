"""The column titles that mean something, in the languages that loggers are commonly sold in."""

import re

from sensorday.imports.options import folded

_TIME_WORDS = frozenset(
    {
        *("timestamp", "datetime", "time", "date", "ts", "epoch", "unix", "unixtime", "utc", "tmstamp", "hour"),
        *("zeit", "zeitstempel", "zeitpunkt", "uhrzeit", "datum", "messzeit", "heure", "horodatage", "horodate"),
        *("fecha", "hora", "data", "ora", "tijd", "tid", "dato", "aika", "czas", "čas", "дата", "время"),
    }
)
_TIME_SIGNS = ("日時", "日付", "時刻", "時間", "年月日", "时间", "日期", "시간", "날짜", "일시")
_TIME_KEYS = frozenset(
    {"lastchanged", "lastupdated", "createdat", "measuredat", "recordedat", "dateutc", "timeutc", "yyyymmdd"}
)

DATE_PARTS = (
    ("year", "yearrtm", "yyyy", "yy", "yr", "jahr", "année", "年"),
    ("month", "mon", "mo", "monat", "mois", "月"),
    ("day", "dy", "dd", "tag", "jour", "日"),
)
CLOCK_PARTS = (
    ("hour", "hr", "hh", "stunde", "heure", "時"),
    ("minute", "min", "mn", "mi", "分"),
    ("second", "sec", "ss", "sekunde", "seconde", "秒"),
)
DAY_OF_YEAR = ("doy", "dayofyear", "julianday", "julian", "jday", "jd", "yday", "dayrtm")
FRACTIONS = {
    **dict.fromkeys(("ms", "msec", "msecs", "millis", "millisec", "millisecond", "milliseconds", "millitm"), 1000),
    **dict.fromkeys(("us", "μs", "usec", "microsecond", "microseconds"), 1),
}
"""The microseconds in each part of a second that a column may count."""
DEVICE = (
    *("deviceid", "device", "devicename", "deveui", "sensorid", "loggerid", "stationid", "station", "nodeid", "node"),
    *("stationsid", "stn", "host", "gerät", "geräteid", "appareil", "デバイス", "デバイスid"),
)
SERIES = ("entityid", "sensor", "sensorname", "name")
"""A device or a metric, depending on whether something else names the device."""
METRIC = (
    "measurement",
    "topic",
    "channel",
    "metric",
    "field",
    "variable",
    "parameter",
    "quantity",
    "series",
    "key",
    "tagname",
    "type",
)
VAGUE = ("name", "series", "type", "key")
"""These name a row's value only where it has no other."""
VALUE = ("value", "state", "val", "reading", "wert", "messwert", "valeur", "valor", "値")
UNIT = ("unit", "units", "unitofmeasurement", "uom", "einheit", "unité", "単位")
ZONE = ("timezone", "tz", "tzcd", "zone", "utcoffset", "zeitzone")
COUNTER = (
    *("", "no", "nr", "n", "num", "number", "id", "index", "row", "record", "recnbr", "entryid", "unnamed0", "sn"),
    *("sample", "line", "lfdnr", "番号", "序号"),
)

_CODE_WORDS = frozenset(
    {"id", "serial", "sn", "code", "no", "nr", "number", "address", "mac", "zip", "tag", "label", "batch", "lot"}
)
_EXTREMES = frozenset({"max", "min", "maximum", "minimum", "high", "hi", "low", "lo", "peak", "gust", "tmax", "tmin"})
_WORD = re.compile(r"[^\W\d_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def key(title: str) -> str:
    """`title` as the lists above spell it."""
    return "".join(filter(str.isalnum, folded(title)))


def time_rank(title: str) -> int:
    """2 if `title` says nothing but "time", 1 if it mentions time among other things, else 0."""
    words = _words(re.split(r"[(\[,]", title)[0])
    if key(title) in _TIME_KEYS or (words and all(word in _TIME_WORDS or word in _TIME_SIGNS for word in words)):
        return 2
    return int(any(word in _TIME_WORDS for word in _words(title)) or any(sign in title for sign in _TIME_SIGNS))


def is_time_of_extreme(title: str) -> bool:
    """Whether a column such as `Time of max` says when a value occurred, and so is not the time of its row."""
    # Govee titles its times "every 15 min".
    return not _EXTREMES.isdisjoint(_words(re.sub(r"\d.*", "", title)))


def is_unit_title(title: str) -> bool:
    return any(word in UNIT for word in _words(title))


def is_code_title(title: str) -> bool:
    """Whether a column of this title holds labels, whose leading zeros matter."""
    return title != "NO" and any(word in _CODE_WORDS for word in _words(title))


def _words(title: str) -> list[str]:
    return _WORD.findall(folded(_CAMEL_HUMP.sub(" ", title)))
