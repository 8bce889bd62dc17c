"""The tables of the embedded store's file. docs/internals/data-model.md describes the same in prose.

SQLite has no checksums, and a search that meets a damaged key finds too little without an error. So the records and
the indexes of readings are stored a second time under the same name with `_copy`, and each day's log ends in a total.
"""

import sqlite3
from contextlib import closing

from sensorday.store.layout import DEVICES, FORMAT_VERSION, INDEXES, SORT_KEY

LOG_BITS = 32
"""A log entry's id is its day's id above this many bits, and its place among that day's entries below."""

# A commit writes whole pages, and one reading fills a fifth of a page of this size.
PAGE_BYTES = 1024

_LAST_PLACE = 2**LOG_BITS - 1
# A prime, so that no flipped bit leaves a remainder as it was.
_MODULUS = 4_294_967_291

TOTAL_ID = f"(log_days.id << {LOG_BITS} | {_LAST_PLACE})"
"""The row of `log` that follows a day's entries, and has `LOG_TOTAL` as its checksum."""
LOG_OF_DAY = f"log.id BETWEEN log_days.id << {LOG_BITS} AND {TOTAL_ID} - 1"
"""Joins a day's entries in `log` to `log_days`."""
LOG_TOTAL = f"(SELECT coalesce(sum((log.id + first_us + last_us) % {_MODULUS}), 0) FROM log WHERE {LOG_OF_DAY})"
LOG_IS_DAMAGED = f"{LOG_TOTAL} IS NOT (SELECT checksum FROM log WHERE id = {TOTAL_ID})"

CHUNKS = "chunks INDEXED BY chunks_by_time"
LOG_DAYS = "log_days INDEXED BY log_days_by_time"

RECORD_TABLES = ("items", "items_copy")
RECORD_CHECKSUM = "crc32(CAST(pk || json_quote(sk) || body AS BLOB))"

# A device's indexed attributes are columns too, so that a search of an index need not visit the table.
_INDEXED = sorted({name for index in INDEXES for name in (index.partition, index.sort)} - {SORT_KEY})
INDEXED_VALUES = ", ".join(f"iif(pk = '{DEVICES}', json_extract(body, '$.{name}'), NULL)" for name in _INDEXED)


def index_column(attribute: str) -> str:
    return "sk" if attribute == SORT_KEY else f"by_{attribute}"


def _record_table(table: str) -> str:
    columns = "pk TEXT, sk TEXT, body TEXT NOT NULL, checksum INTEGER NOT NULL"
    columns += "".join(f", {index_column(name)} TEXT" for name in _INDEXED)
    return f"CREATE TABLE IF NOT EXISTS {table} ({columns}, PRIMARY KEY (pk, sk)) WITHOUT ROWID;" + "".join(
        f'CREATE INDEX IF NOT EXISTS "{table}-{index.name}" ON {table} '
        f"({index_column(index.partition)}, {index_column(index.sort)}) WHERE pk = '{DEVICES}';"
        for index in INDEXES
    )


SCHEMA = f"""
{"".join(map(_record_table, RECORD_TABLES))}

-- A device's chunks never overlap in time, and none crosses midnight UTC. Their ids are never used again.
CREATE TABLE IF NOT EXISTS chunks (
    id INTEGER PRIMARY KEY AUTOINCREMENT, device TEXT NOT NULL, first_us INTEGER NOT NULL, last_us INTEGER NOT NULL,
    count INTEGER NOT NULL, weight INTEGER NOT NULL, head BLOB NOT NULL, body BLOB NOT NULL
);
CREATE UNIQUE INDEX IF NOT EXISTS chunks_by_time ON chunks (device, last_us);
CREATE INDEX IF NOT EXISTS chunks_by_time_copy ON chunks (device, last_us, first_us);

-- The log needs no index, so a commit of one reading writes one page: a day's entries and total are neighbours.
CREATE TABLE IF NOT EXISTS log_days (id INTEGER PRIMARY KEY, device TEXT NOT NULL, day INTEGER NOT NULL);
CREATE UNIQUE INDEX IF NOT EXISTS log_days_by_time ON log_days (device, day);
CREATE UNIQUE INDEX IF NOT EXISTS log_days_by_time_copy ON log_days (device, day);
CREATE TABLE IF NOT EXISTS log (
    id INTEGER PRIMARY KEY, first_us INTEGER NOT NULL, last_us INTEGER NOT NULL, weight INTEGER NOT NULL,
    checksum INTEGER NOT NULL, data BLOB NOT NULL
);
CREATE TRIGGER IF NOT EXISTS new_day AFTER INSERT ON log_days BEGIN
    INSERT INTO log VALUES (new.id << {LOG_BITS} | {_LAST_PLACE}, 0, 0, 0, 0, x'');
END;

-- Through this view, one statement appends to the logs of any number of days.
CREATE VIEW IF NOT EXISTS appends (device, day, first_us, last_us, weight, checksum, data)
AS SELECT 0, 0, 0, 0, 0, 0, 0;
CREATE TRIGGER IF NOT EXISTS append INSTEAD OF INSERT ON appends BEGIN
    INSERT OR IGNORE INTO log_days (device, day) VALUES (new.device, new.day);
    INSERT INTO log VALUES (
        coalesce((
            SELECT coalesce((SELECT max(id) FROM log WHERE {LOG_OF_DAY}), log_days.id << {LOG_BITS}) + 1
            FROM {LOG_DAYS} WHERE device = new.device AND day = new.day AND +id = (
                SELECT id FROM {LOG_DAYS}_copy WHERE device = new.device AND day = new.day
            )
        ), RAISE(ABORT, 'the indexes of log_days differ')),
        new.first_us, new.last_us, new.weight, new.checksum, new.data
    );
    UPDATE log SET checksum = checksum + (last_insert_rowid() + new.first_us + new.last_us) % {_MODULUS}
    WHERE id = last_insert_rowid() | {_LAST_PLACE};
END;

-- After a failed commit, a write to this table tries whether the fault has passed.
CREATE TABLE IF NOT EXISTS probe (id INTEGER PRIMARY KEY, data BLOB NOT NULL);
"""


def create_tables(db: sqlite3.Connection) -> None:
    """Sets up an empty file."""
    db.execute(f"PRAGMA page_size = {PAGE_BYTES}")
    db.execute("PRAGMA auto_vacuum = INCREMENTAL")
    db.executescript(f"BEGIN IMMEDIATE; {SCHEMA} PRAGMA user_version = {FORMAT_VERSION}; COMMIT;")


def wrong_definitions(db: sqlite3.Connection) -> dict[str, str]:
    """The right SQL of each table, index, view and trigger that the file lacks or defines otherwise, by name.

    SQLite's own check passes any definition that it can parse, though one wrong letter can make an id read as NULL.
    """
    with closing(sqlite3.connect(":memory:")) as whole:
        whole.executescript(SCHEMA)
        right = whole.execute("SELECT name, sql FROM sqlite_master").fetchall()
    find = "SELECT 1 FROM sqlite_master WHERE name = ? AND sql = ?"
    return {name: sql for name, sql in right if not db.execute(find, (name, sql)).fetchall()}
