"""The table of small records on SQLite. Each is stored twice with a checksum, and a read takes a whole copy."""

import base64
import sqlite3
from collections.abc import Iterable, Sequence
from functools import cache
from itertools import groupby, repeat
from operator import itemgetter
from pathlib import Path
from typing import Any
from zlib import crc32

import msgspec

from sensorday.store.conditions import Condition, holds
from sensorday.store.layout import DEVICES, SORT_KEY
from sensorday.store.ports import BINARY, Attributes, Change, Index, Item, Key, Page, TableStats
from sensorday.store.sqlite.connections import DamagedFile, is_damage
from sensorday.store.sqlite.database import Database
from sensorday.store.sqlite.schema import INDEXED_VALUES, RECORD_TABLES, index_column

_PAGE_BYTES = 4 * 2**20

# Statements take or give all their rows as one value, since Python's sqlite3 would wait for the interpreter lock again
# after every row.
_LINES = "CAST(group_concat(json_quote(sk), char(10)) AS BLOB), CAST(group_concat(body, char(10)) AS BLOB)"
_BY_KEYS = "{table} WHERE pk = ? AND sk IN (SELECT value FROM json_each(?))"
_FIELDS = [f"json_extract(value, '$[{place}]') AS {name}" for place, name in enumerate(("pk", "sk", "body", "crc"))]
_PUT = f"INSERT OR REPLACE INTO {{}} SELECT *, {INDEXED_VALUES} FROM (SELECT {', '.join(_FIELDS)} FROM json_each(?))"
_DELETE = f"DELETE FROM {{}} WHERE (pk, sk) IN (SELECT {', '.join(_FIELDS[:2])} FROM json_each(?))"

_encode = msgspec.json.Encoder().encode
_decode_keys = msgspec.json.Decoder(str).decode_lines
_decode_bodies = msgspec.json.Decoder(Attributes).decode_lines


class SqliteTable:
    def __init__(self, path: Path) -> None:
        self.stats = TableStats()
        self.database = Database(path, self.stats)
        self._writer = self.database.writer
        self._read = self.database.read

    async def get(self, pk: str, sk: str) -> Attributes | None:
        return await self._read(lambda db: self._get(db, pk, sk))

    async def get_many(self, keys: Iterable[Key]) -> dict[Key, Attributes]:
        listed = sorted(keys)

        def fetch(db: sqlite3.Connection) -> dict[Key, Attributes]:
            found: dict[Key, Attributes] = {}
            for pk, group in groupby(listed, itemgetter(0)):
                items = self._search(db, pk, _BY_KEYS, (pk, _encode([sk for _, sk in group]).decode()))
                found |= {(pk, sk): item for sk, item in items.items()}
            return found

        return await self._read(fetch, len(listed))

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
        within = "".join(f" AND sk {operator} ?" for operator in given)
        search = f"{{table}} WHERE pk = ?{within} ORDER BY sk {'DESC' if descending else 'ASC'} LIMIT ?"

        def fetch(db: sqlite3.Connection) -> tuple[dict[str, Attributes], int]:
            count, usual_limit = limit, db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, _PAGE_BYTES)
            try:
                while True:
                    try:
                        return self._search(db, pk, search, (pk, *given.values(), count)), count
                    except sqlite3.DataError:  # Past _PAGE_BYTES.
                        if count == 1:
                            raise
                        count = max(1, count // 8)
            finally:
                db.setlimit(sqlite3.SQLITE_LIMIT_LENGTH, usual_limit)

        items, count = await self._read(fetch, limit)
        rows = sorted(items.items(), reverse=descending)[:count]
        page = Page(rows, rows[-1][0] if len(rows) == count else None, len(rows))
        if where is not None:
            # In Python, because SQLite's JSON functions would round numbers beyond 64 bits.
            page.rows = [row for row in rows if holds(where, row[1])]
        return page

    async def query_index(
        self, index: Index, partition: str, *, limit: int, after: tuple[str, str] | None, descending: bool
    ) -> tuple[list[tuple[str, str]], bool]:
        sort = index_column(index.sort)
        search = (
            f'{{table}} INDEXED BY "{{table}}-{index.name}" '
            f"WHERE pk = '{DEVICES}' AND {index_column(index.partition)} = ?"
            + (f" AND {sort} {'<' if descending else '>'} ?" if after else "")
            + f" ORDER BY {sort} {'DESC' if descending else 'ASC'} LIMIT ?"
        )
        values = (partition, *(after or ())[:1], limit)
        keys = f"SELECT json_group_array(place), json_group_array(sk) FROM (SELECT {sort} AS place, sk FROM {search})"
        of_both = "SELECT * FROM ({}), ({})".format(*(keys.format(table=table) for table in RECORD_TABLES))

        def fetch(db: sqlite3.Connection) -> list[tuple[str, str]]:
            if (found := _fetch(db, of_both, values * 2)) and found[:2] == found[2:]:
                return list(zip(*map(msgspec.json.decode, found[:2]), strict=True))
            self.database.damage.do_copies_differ = True
            items = self._search(db, DEVICES, search, values)
            return [(sk if index.sort == SORT_KEY else item[index.sort], sk) for sk, item in items.items()]

        found = await self._read(fetch)
        return sorted(found, reverse=descending)[:limit], len(found) >= limit

    async def put(self, items: Sequence[Item]) -> None:
        if items:
            rows = [_stored_row(*item) for item in items]
            await self._writer.run(lambda db: _write(db, _PUT, rows), len(items))

    async def delete(self, keys: Sequence[Key]) -> None:
        if keys:
            await self._writer.run(lambda db: _write(db, _DELETE, keys), len(keys))

    async def update(self, pk: str, sk: str, change: Change, only_if: Condition | None = None) -> Attributes | None:
        def update(db: sqlite3.Connection) -> Attributes | None:
            item = self._get(db, pk, sk) or {}
            if only_if is not None and not holds(only_if, item):
                return None
            item = change.applied_to(item)
            _write(db, _PUT, [_stored_row(pk, sk, item)])
            return item

        return await self._writer.run(update, 1)

    async def delete_if(self, pk: str, sk: str, only_if: Condition) -> bool:
        def delete(db: sqlite3.Connection) -> bool:
            if allowed := holds(only_if, self._get(db, pk, sk) or {}):
                _write(db, _DELETE, [(pk, sk)])
            return allowed

        return await self._writer.run(delete, 1)

    async def check(self) -> None:
        await self.get("", "")
        self.database.damage.check()
        await self._writer.check()

    def _get(self, db: sqlite3.Connection, pk: str, sk: str) -> Attributes | None:
        return self._search(db, pk, "{table} WHERE pk = ? AND sk = ?", (pk, sk)).get(sk)

    def _search(
        self, db: sqlite3.Connection, pk: str, search: str, values: tuple[object, ...]
    ) -> dict[str, Attributes]:
        """The records of one partition by sort key. `search` is the SQL that follows FROM."""
        of_both, *of_each = _statements(search)
        if (items := _whole_items(pk, _fetch(db, of_both, values * 2))) is not None:
            return items
        self.database.damage.do_copies_differ = True
        copies = [_whole_items(pk, _fetch(db, sql, values)) for sql in of_each]
        if not (whole := [items for items in copies if items is not None]):
            raise DamagedFile("both copies of a record are unreadable")
        # A copy may also lack a record without a sign of it.
        return whole[0] | whole[-1]


@cache
def _statements(search: str) -> list[str]:
    """For the first copy's records with the second's checksums, and for each copy alone."""
    first, second = (search.format(table=table) for table in RECORD_TABLES)
    checksums = f"SELECT sum(checksum) FROM (SELECT checksum FROM {second})"
    of_both = f"SELECT {_LINES}, ({checksums}) FROM (SELECT sk, body FROM {first})"
    return [of_both, *(f"SELECT {_LINES}, sum(checksum) FROM (SELECT * FROM {copy})" for copy in (first, second))]


def _fetch(db: sqlite3.Connection, sql: str, values: tuple[object, ...]) -> Any:
    """A statement's one row, or None if it meets damage."""
    try:
        return db.execute(sql, values).fetchone()
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
    return None


def _whole_items(pk: str, found: tuple[bytes | None, bytes | None, int | None] | None) -> dict[str, Attributes] | None:
    """None if any record is damaged."""
    if found is None:
        return None
    keys, bodies, checksums = found
    if keys is None or bodies is None:
        return {} if checksums is None else None
    if checksums != sum(map(crc32, bodies.split(b"\n"), map(crc32, keys.split(b"\n"), repeat(crc32(pk.encode()))))):
        return None
    try:
        items = dict(zip(_decode_keys(keys), _decode_bodies(bodies), strict=True))
    except ValueError:  # It was damaged before the upgrade that gave it a checksum.
        return None
    for item in items.values() if BINARY.encode() in bodies else ():
        if BINARY in item:
            item[BINARY] = base64.b64decode(item[BINARY])
    return items


def _stored_row(pk: str, sk: str, item: Attributes) -> tuple[str, str, str, int]:
    body = _encode(item)
    return pk, sk, body.decode(), crc32(pk.encode() + _encode(sk) + body)


def _write(db: sqlite3.Connection, sql: str, rows: Sequence[tuple[object, ...]]) -> None:
    listed = _encode(rows).decode()
    for table in RECORD_TABLES:
        db.execute(sql.format(table), (listed,))
