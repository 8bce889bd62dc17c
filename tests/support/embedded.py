"""The embedded store's file, looked at without the service's help."""

import json
import sqlite3
import zlib
from contextlib import closing


def run_sql(backend, sql, *parameters):
    with closing(sqlite3.connect(backend.folder / "sensorday.db", timeout=30)) as db, db:
        return db.execute(sql, parameters).fetchall()


def put_record(backend, pk, sk, item):
    body = json.dumps(item)
    checksum = zlib.crc32(f'{pk}"{sk}"{body}'.encode())
    for table in ("items", "items_copy"):
        run_sql(
            backend,
            f"INSERT OR REPLACE INTO {table} (pk, sk, body, checksum) VALUES (?, ?, ?, ?)",
            pk,
            sk,
            body,
            checksum,
        )


def count_rows(backend, table):
    return run_sql(backend, f"SELECT count(*) FROM {table}")[0][0]
