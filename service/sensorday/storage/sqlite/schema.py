"""The tables of the embedded store's file. docs/data-model.md describes the same in prose."""

import sqlite3

from sensorday.storage.layout import DEVICES, INDEXES, SORT_KEY
from sensorday.storage.ports import Index

LAYOUT_VERSION = 2
"""The file's `user_version`. Release 0.1.0 left it at 0."""

LOG_BITS = 32
"""A log entry's id is its day's id above this many bits, and its place among that day's entries below."""

# A commit writes whole pages, and one reading fills a fifth of a page of this size.
PAGE_BYTES = 1024

LOG_OF_DAY = f"log.id BETWEEN log_days.id << {LOG_BITS} AND ((log_days.id + 1) << {LOG_BITS}) - 1"
"""Joins `log` to `log_days`."""


def index_column(attribute: str) -> str:
    return "sk" if attribute == SORT_KEY else f"json_extract(body, '$.{attribute}')"


def _index(index: Index) -> str:
    columns = f"{index_column(index.partition)}, {index_column(index.sort)}"
    return f"CREATE INDEX IF NOT EXISTS \"{index.name}\" ON items ({columns}) WHERE pk = '{DEVICES}';"


_SCHEMA = f"""
CREATE TABLE IF NOT EXISTS items (pk TEXT, sk TEXT, body TEXT NOT NULL, PRIMARY KEY (pk, sk)) WITHOUT ROWID;
{"".join(map(_index, INDEXES))}
-- Items' bytes live apart, since large rows in the items tree would slow every search that passes them.
CREATE TABLE IF NOT EXISTS blobs (pk TEXT, sk TEXT, data BLOB NOT NULL, PRIMARY KEY (pk, sk));

-- A device's chunks never overlap in time, and none crosses midnight UTC. Their ids are never used again.
CREATE TABLE IF NOT EXISTS chunks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, device TEXT NOT NULL, first_us INTEGER NOT NULL, last_us INTEGER NOT NULL,
    count INTEGER NOT NULL, weight INTEGER NOT NULL, head BLOB NOT NULL, body BLOB NOT NULL
);
CREATE UNIQUE INDEX IF NOT EXISTS chunks_by_time ON chunks (device, last_us);

-- The log needs no index, so a commit of one reading writes one page: a day's entries are neighbours by their ids.
CREATE TABLE IF NOT EXISTS log_days (id INTEGER PRIMARY KEY, device TEXT NOT NULL, day INTEGER NOT NULL);
CREATE UNIQUE INDEX IF NOT EXISTS log_days_by_time ON log_days (device, day);
CREATE TABLE IF NOT EXISTS log (
    id INTEGER PRIMARY KEY, first_us INTEGER NOT NULL, last_us INTEGER NOT NULL, weight INTEGER NOT NULL,
    checksum INTEGER NOT NULL, data BLOB NOT NULL
);

-- Through this view, one statement appends to the logs of any number of days.
CREATE VIEW IF NOT EXISTS appends (device, day, first_us, last_us, weight, checksum, data)
AS SELECT 0, 0, 0, 0, 0, 0, 0;
CREATE TRIGGER IF NOT EXISTS append INSTEAD OF INSERT ON appends BEGIN
    INSERT OR IGNORE INTO log_days (device, day) VALUES (new.device, new.day);
    INSERT INTO log VALUES (
        (
            SELECT coalesce((SELECT max(id) FROM log WHERE {LOG_OF_DAY}), log_days.id << {LOG_BITS}) + 1
            FROM log_days WHERE device = new.device AND day = new.day
        ),
        new.first_us, new.last_us, new.weight, new.checksum, new.data
    );
END;
"""


def create_tables(db: sqlite3.Connection) -> None:
    """Sets up an empty file. A file that has everything is not written to."""
    if not db.execute("PRAGMA user_version").fetchone()[0]:
        db.execute(f"PRAGMA page_size = {PAGE_BYTES}")
        db.execute("PRAGMA auto_vacuum = INCREMENTAL")
        db.executescript(f"BEGIN IMMEDIATE; {_SCHEMA} PRAGMA user_version = {LAYOUT_VERSION}; COMMIT;")
    db.executescript(_SCHEMA)
