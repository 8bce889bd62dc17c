"""The embedded store's file, looked at without the service's help."""

import sqlite3
from contextlib import closing


def run_sql(backend, sql, *parameters):
    with closing(sqlite3.connect(backend.folder / "sensorday.db", timeout=30)) as db, db:
        return db.execute(sql, parameters).fetchall()


def count_rows(backend, table):
    return run_sql(backend, f"SELECT count(*) FROM {table}")[0][0]
