"""Deleting old records. Each call does one page of each kind, and tells whether it has come to the end."""

from sensorday.access.audit import AUDIT
from sensorday.alerts.model import id_prefix
from sensorday.alerts.records import ALERTS, ENDED_ALERTS, AlertRecords
from sensorday.core.tasks import each
from sensorday.fleet.problems import RECENT, STRAY_PROBLEMS
from sensorday.imports.records import IMPORTS, ImportRecords
from sensorday.ingest.pictures import PICTURE_MONTHS, month_key
from sensorday.store.layout import DEVICES, problems_pk, time_key
from sensorday.store.ports import Table

_PAGE_ITEMS = 500


class Pruning:
    """What leads to a record is deleted after it, so that a crash leaves nothing that cannot be found again."""

    def __init__(self, table: Table, alerts: AlertRecords) -> None:
        self._table = table
        self._alerts = alerts
        self._imports = ImportRecords(table)

    async def records(self, device_id: str | None, before_us: int) -> bool:
        """A device's audit entries and ended alerts, or without one the whole audit log and the imports."""
        done = [await self._audit(device_id, before_us)]
        if device_id is None:
            done.append(await self._old_import(before_us))
        else:
            done.append(await self._ended_alerts(device_id, before_us))
            months = await self._table.query(device_id + PICTURE_MONTHS, limit=_PAGE_ITEMS)
            old = [(device_id + PICTURE_MONTHS, key) for key, _ in months.rows if key < month_key(before_us)]
            await self._table.delete(old)
        return all(done)

    async def stray_problems(self, before_us: int) -> bool:
        """The problems of ids that never became devices."""
        page = await self._table.query(STRAY_PROBLEMS, "0", time_key(before_us), limit=_PAGE_ITEMS)
        if not page.rows:
            return True
        device_ids = {key.partition("#")[2] for key, _ in page.rows}
        keys = [key for one in device_ids for key in ((DEVICES, one), (problems_pk(one), RECENT))]
        items = await self._table.get_many(keys)
        # An id that has had a problem since has a later pointer.
        await self._table.delete(
            [
                (problems_pk(one), RECENT)
                for one in device_ids
                if (DEVICES, one) not in items and items.get((problems_pk(one), RECENT), {}).get("at", 0) < before_us
            ]
        )
        await self._table.delete([(STRAY_PROBLEMS, key) for key, _ in page.rows])
        return page.last_key is None

    async def _audit(self, device_id: str | None, before_us: int) -> bool:
        page = await self._table.query((device_id or "") + AUDIT, "0", time_key(before_us), limit=_PAGE_ITEMS)
        shared = [(AUDIT, key) for key, _ in page.rows]
        own = [(item["deviceId"] + AUDIT, key) for key, item in page.rows if "deviceId" in item]
        for keys in (shared, own) if device_id else (own, shared):
            await self._table.delete(keys)
        return page.last_key is None

    async def _ended_alerts(self, device_id: str, before_us: int) -> bool:
        page = await self._table.query(device_id + ENDED_ALERTS, "0", id_prefix(before_us), limit=_PAGE_ITEMS)
        alerts = await self._alerts.get_many(key.partition("#")[2] for key, _ in page.rows)
        # Late readings can open an alert again. When it ends, it gets a new pointer.
        await self._table.delete([(ALERTS, one.id) for one in alerts if not one.touches(before_us, None)])
        await self._table.delete([(device_id + ENDED_ALERTS, key) for key, _ in page.rows])
        return page.last_key is None

    async def _old_import(self, before_us: int) -> bool:
        oldest, _ = await self._imports.page(1, None, newest_first=False)
        if not oldest or oldest[0].started_us >= before_us:
            return True
        if parts := await self._imports.devices(oldest[0].id, _PAGE_ITEMS):
            await each(parts, self._imports.forget)
        else:
            await self._table.delete([(IMPORTS, oldest[0].id)])
        return False
