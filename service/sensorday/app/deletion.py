"""Deleting readings, a range or a device. Each call does bounded work, and repeating one finishes what it left."""

from collections.abc import Awaitable, Callable, Collection
from datetime import UTC
from typing import Any

from sensorday.app.queries import Queries
from sensorday.domain.access import WHOLE_FLEET, Grant
from sensorday.domain.ranges import TimeRange, all_time
from sensorday.domain.selection import recency
from sensorday.domain.times import format_time
from sensorday.storage.layout import data_id_time
from sensorday.storage.ports import ReadingStore
from sensorday.storage.records.audit import Audit
from sensorday.storage.records.catalog import Catalog
from sensorday.storage.records.fleet_index import FleetIndex
from sensorday.storage.records.problems import Problems
from sensorday.storage.records.tokens import Tokens

_ALL_TIME = all_time(UTC)


def _detail(span: TimeRange) -> dict[str, Any]:
    """For the audit log. `deleted` stays None if the delete breaks off."""
    start, end = (None, None) if span == _ALL_TIME else (format_time(span.start_us), format_time(span.end_us))
    return {"from": start, "to": end, "deleted": None}


class Deletion:
    def __init__(
        self,
        readings: ReadingStore,
        queries: Queries,
        catalog: Catalog,
        index: FleetIndex,
        tokens: Tokens,
        problems: Problems,
        audit: Audit,
    ) -> None:
        self._audit = audit
        self._readings = readings
        self._queries = queries
        self._catalog = catalog
        self._index = index
        self._tokens = tokens
        self._problems = problems
        self.after_device: list[Callable[[str], Awaitable[None]]] = []
        """Awaited with the id of a device that has been deleted."""

    async def readings(self, device_id: str, data_ids: Collection[str], *, by: Grant | None = None) -> int:
        """Deletes up to a few thousand readings, and gives how many of them were there."""
        times = [time_us for data_id in data_ids if (time_us := data_id_time(data_id)) is not None]
        if not times or not await self._doubt_metrics(device_id, span := TimeRange(min(times), max(times) + 1, UTC)):
            return 0
        async with self._audit.recording(by, "readings.delete", device_id, _detail(span)) as detail:
            deleted = await self._readings.delete_ids(device_id, data_ids)
            detail["deleted"] = deleted
        await self._update_records(device_id)
        return deleted

    async def range(self, device_id: str, span: TimeRange, *, by: Grant | None = None) -> tuple[int, bool]:
        """How many readings were deleted, and whether the range is now done."""
        await self._doubt_metrics(device_id, span)
        async with self._audit.recording(by, "readings.delete", device_id, _detail(span)) as detail:
            deleted, done = await self._readings.delete(device_id, span)
            detail["deleted"] = deleted
        if done:
            await self._update_records(device_id)
        return deleted, done

    async def device(self, device_id: str, *, by: Grant | None = None) -> tuple[int, bool]:
        """Raises `NotFound` if the store has nothing of the device: no reading, setting, token or problem."""
        # Tokens first, so that the device stops adding to what is being deleted.
        if not (revoked := await self._tokens.revoke_device(device_id)):
            await self._queries.problems(WHOLE_FLEET, device_id)
        await self._audit.record(by, "device.delete", device_id, {"revokedTokens": revoked})
        deleted, done = await self.range(device_id, _ALL_TIME, by=by)
        if done:
            await self._problems.clear(device_id)
            await self._catalog.mark_deleted(device_id)
            for listener in self.after_device:
                await listener(device_id)
        return deleted, done

    async def problems(self, device_id: str, *, by: Grant | None = None) -> None:
        """Dismisses the device's problems. Raises `NotFound` if there is neither such a device nor a problem."""
        dismissed = await self._queries.problems(WHOLE_FLEET, device_id)
        await self._problems.clear(device_id)
        await self._audit.record(by, "problems.dismiss", device_id, {"dismissed": len(dismissed)})

    async def _doubt_metrics(self, device_id: str, span: TimeRange) -> bool:
        """Marks the metrics that may lose their last value, and tells whether the span may have any."""
        metrics = await self._catalog.metrics(device_id)
        names = await self._readings.metrics_in(device_id, span, [name for name in metrics if metrics[name].kinds])
        await self._catalog.doubt_metrics(device_id, [n for n in names if metrics[n].gone or not metrics[n].doubtful])
        return bool(names)

    async def _update_records(self, device_id: str) -> None:
        """Brings the fleet index and the metric items in line with the readings that are left."""
        newest = await self._readings.newest(device_id, _ALL_TIME)
        await self._index.reset_last_seen(device_id, recency(newest)[0] if newest else None)
        metrics = await self._catalog.metrics(device_id)
        names = [name for name, metric in metrics.items() if metric.doubtful and not metric.gone]
        present = await self._readings.latest(device_id, _ALL_TIME, names)
        await self._catalog.resolve_doubts(device_id, {name: name in present for name in names})
