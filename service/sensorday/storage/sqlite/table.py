"""The table of small records on SQLite."""

import sqlite3
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from sensorday.storage.conditions import Condition, holds
from sensorday.storage.layout import DEVICES
from sensorday.storage.ports import BINARY, Attributes, Change, Index, Item, Key, Page, Row, TableStats
from sensorday.storage.sqlite.damage import damaged_file
from sensorday.storage.sqlite.database import Database
from sensorday.storage.sqlite.schema import index_column
from sensorday.storage.sqlite.writer import Writer

T = TypeVar("T")

_PAGE_BYTES = 4 * 2**20

_encode = msgspec.json.Encoder().encode
_decode_rows = msgspec.json.Decoder(list[Row]).decode
_decode_item = msgspec.json.Decoder(Attributes).decode


class SqliteTable:
    def __init__(self, path: Path) -> None:
        self.stats = TableStats()
        self.database = Database(path, self.stats)
        self._writer = self.database.writer

    async def get(self, pk: str, sk: str) -> Attributes | None:
        return await self._read(1, lambda db: _get(db, pk, sk))

    async def get_many(self, keys: Iterable[Key]) -> dict[Key, Attributes]:
        listed = list(keys)
        return await self._read(len(listed), lambda db: {k: v for k in listed if (v := _get(db, *k)) is not None})

    async def query(
        self,
        pk: str,
        low: str | None = None,
        high: str | None = None,
        *,
        limit: int,
        after: str | None = None,
        descending: bool = False,
        where: Condition | None = None,
        consistent: bool = True,
    ) -> Page:
        # SQLite seeks by one bound a side and would scan up to a second, so `after` replaces the bound it tightens.
        bounds = {">=": low, "<=": high}
        if after is not None:
            bounds = {">=": low, "<": after} if descending else {">": after, "<=": high}
        given = {operator: key for operator, key in bounds.items() if key is not None}
        # One row for the whole page: Python's sqlite3 would wait for the interpreter lock again after every row.
        sql = (
            "SELECT CAST('[' || group_concat('[' || json_quote(sk) || ',' || body || ']') || ']' AS BLOB) FROM ("
            f"SELECT sk, body FROM items WHERE pk = ?{''.join(f' AND sk {operator} ?' for operator in given)} "
            f"ORDER BY sk {'DESC' if descending else 'ASC'} LIMIT ?)"
        )

        def fetch(db: sqlite3.Connection) -> tuple[bytes, int]:
            count, usual_limit = limit, db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _PAGE_BYTES)
            try:
                while True:
                    try:
                        return db.execute(sql, (pk, *given.values(), count)).fetchone()[0] or b"[]", count
                    except sqlite3.DataError:  # Past _PAGE_BYTES.
                        if count == 1:
                            raise
                        count = max(1, count // 8)
            finally:
                db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, usual_limit)

        text, count = await self._read(limit, fetch)
        with self.database.damage.noting():
            try:
                rows = _decode_rows(text)
            except msgspec.DecodeError as error:
                raise damaged_file(error) from error
        rows.sort(key=_row_key, reverse=descending)  # group_concat promises no order.
        page = Page(rows, rows[-1][0] if len(rows) == count else None, len(rows), len(text))
        if b'"data":null' in text:
            await self._read(limit, lambda db: [_with_blob(db, pk, *row) for row in rows])
        if where is not None:
            # In Python, because SQLite's JSON functions would round numbers beyond 64 bits.
            page.rows = [row for row in rows if holds(where, row[1])]
            page.size_bytes = len(text) * len(page.rows) // max(1, len(rows))
        return page

    async def query_index(
        self, index: Index, partition: str, *, limit: int, after: tuple[str, str] | None, descending: bool
    ) -> tuple[list[tuple[str, str]], bool]:
        sort = index_column(index.sort)
        sql = (
            f'SELECT {sort}, sk FROM items INDEXED BY "{index.name}" '
            f"WHERE pk = '{DEVICES}' AND {index_column(index.partition)} = ?"
            + (f" AND {sort} {'<' if descending else '>'} ?" if after else "")
            + f" ORDER BY {sort} {'DESC' if descending else 'ASC'} LIMIT ?"
        )
        values = (partition, *(after or ())[:1], limit)
        found = await self._read(1, lambda db: db.execute(sql, values).fetchall())
        return found, len(found) == limit

    async def put(self, items: Sequence[Item]) -> None:
        if not items:
            return
        blobs = [(pk, sk, attributes[BINARY]) for pk, sk, attributes in items if BINARY in attributes]
        if not blobs:
            await self._writer.put(_encode(items), len(items))
            return
        text = _encode([(pk, sk, {**item, BINARY: None} if BINARY in item else item) for pk, sk, item in items])

        def put_with_blobs(db: sqlite3.Connection) -> None:
            db.executemany("INSERT OR REPLACE INTO blobs VALUES (?, ?, ?)", blobs)
            Writer.insert(db, text)

        await self._writer.run(put_with_blobs, len(items))

    async def delete(self, keys: Sequence[Key]) -> None:
        if keys:
            await self._writer.run(lambda db: _delete(db, keys), len(keys))

    async def update(self, pk: str, sk: str, change: Change, only_if: Condition | None = None) -> Attributes | None:
        def update(db: sqlite3.Connection) -> Attributes | None:
            item = _get(db, pk, sk) or {}
            if only_if is not None and not holds(only_if, item):
                return None
            item = change.applied_to(item)
            db.execute("INSERT OR REPLACE INTO items VALUES (?, ?, ?)", (pk, sk, _encode(item).decode()))
            return item

        return await self._writer.run(update, 1)

    async def delete_if(self, pk: str, sk: str, only_if: Condition) -> bool:
        def delete(db: sqlite3.Connection) -> bool:
            if allowed := holds(only_if, _get(db, pk, sk) or {}):
                _delete(db, [(pk, sk)])
            return allowed

        return await self._writer.run(delete, 1)

    async def check(self) -> None:
        await self.get("", "")
        self.database.damage.check()
        await self._writer.check()

    async def _read(self, items: int, read: Callable[[sqlite3.Connection], T]) -> T:
        return await self.database.read(read, items)


def _row_key(row: tuple[str, Any]) -> str:
    return row[0]


def _get(db: sqlite3.Connection, pk: str, sk: str) -> Attributes | None:
    found = db.execute("SELECT body FROM items WHERE pk = ? AND sk = ?", (pk, sk)).fetchone()
    return _with_blob(db, pk, sk, _decode_item(found[0])) if found else None


def _with_blob(db: sqlite3.Connection, pk: str, sk: str, item: Attributes) -> Attributes:
    if BINARY in item:
        found = db.execute("SELECT data FROM blobs WHERE pk = ? AND sk = ?", (pk, sk)).fetchone()
        item[BINARY] = found[0] if found else b""
    return item


def _delete(db: sqlite3.Connection, keys: Sequence[Key]) -> None:
    listed = "SELECT json_extract(value, '$[0]'), json_extract(value, '$[1]') FROM json_each(?)"
    for table in ("items", "blobs"):
        db.execute(f"DELETE FROM {table} WHERE (pk, sk) IN ({listed})", (_encode(keys).decode(),))
