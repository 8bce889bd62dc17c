"""Whether a store may replace a backup file: only if it holds, or once held, all that the file does."""

from sensorday.app.application import Application
from sensorday.app.backup.file import Header
from sensorday.domain.times import parse_time
from sensorday.storage.layout import DEVICES, STORE
from sensorday.storage.ports import Change

_KEY = (STORE, "restored")


async def note_restored(app: Application, header: Header) -> None:
    """After a whole restore. From then on the store may replace that backup, and older ones of the same store."""
    await app.table.update(*_KEY, Change(add={"backups": [f"{header.store or ''} {header.started_at}"]}))


async def may_replace(app: Application, header: Header) -> bool:
    if header.store == app.identity.store_id:
        return True
    for entry in (await app.table.get(*_KEY) or {}).get("backups", ()):
        store, _, started_at = entry.partition(" ")
        if store == (header.store or "") and _instant(header.started_at) <= _instant(started_at):
            return True
    return may_predate_upgrade(app, header) and bool((await app.table.query(DEVICES, limit=1)).rows)


def may_predate_upgrade(app: Application, header: Header) -> bool:
    """Whether the backup may be this store's own, from the release that named no store and kept no revocations."""
    return header.store is None and app.identity.created_us is None


def _instant(text: str) -> int:
    instant = parse_time(text)
    return instant if isinstance(instant, int) else 0
