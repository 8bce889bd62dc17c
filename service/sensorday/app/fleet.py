"""Devices as readers see them: one, or the fleet page by page, with what a delete left in doubt confirmed."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from time import monotonic

from sensorday.domain.devices import Device, Metric
from sensorday.domain.errors import NotFound, shown
from sensorday.domain.readings import Reading
from sensorday.domain.times import CLOCK_TOLERANCE, LATEST
from sensorday.runtime.tasks import each
from sensorday.storage.dynamodb.newest import Newest
from sensorday.storage.layout import DEVICES, FLEET_BY_SEEN, GROUP_BY_ID, GROUP_BY_SEEN, IMAGE_METRIC
from sensorday.storage.ports import Table
from sensorday.storage.records.catalog import FLEET, Catalog, item_device

Position = tuple[str, str]
"""An index's sort key and the device id."""

_DEVICES_AT_ONCE = 100
_PAGE_SECONDS = 2.0


@dataclass(frozen=True, slots=True)
class Overview:
    device: Device
    last_seen_us: int | None
    metrics: dict[str, Metric] | None = None
    latest: dict[str, Reading] | None = None
    """By metric; the newest picture is under `IMAGE_METRIC`."""


class Fleet:
    def __init__(self, table: Table, catalog: Catalog, newest: Newest, clock: Callable[[], int]) -> None:
        self._table = table
        self._catalog = catalog
        self._newest = newest
        self._clock = clock

    async def device(self, device_id: str) -> Device:
        device = await self._catalog.device(device_id)
        if device is None or not await self._is_there(device):
            raise NotFound(
                f"there is no device {shown(device_id)}; ids are case-sensitive, and GET /v1/devices lists them"
            )
        return device

    async def confirmed(self, device_id: str, metrics: Collection[Metric]) -> dict[str, Metric]:
        """Those of the metric items that have values or settings."""
        doubtful = [metric.name for metric in metrics if metric.doubtful and metric.name != IMAGE_METRIC]
        present = await self._newest.readings(device_id, doubtful, LATEST)
        checked = (replace(m, kinds=frozenset()) if m.doubtful and m.name not in present else m for m in metrics)
        return {m.name: m for m in checked if (m.kinds or m.unit or m.decimals is not None) and m.name != IMAGE_METRIC}

    async def latest(self, device_id: str, metrics: dict[str, Metric] | None = None) -> dict[str, Reading]:
        metrics = await self._catalog.metrics(device_id) if metrics is None else metrics
        names = [name for name, metric in metrics.items() if metric.kinds]
        return await self._newest.readings(device_id, names, self._horizon())

    async def last_seen(self, device: Device) -> int | None:
        is_lively = device.indexed_us is not None and self._clock() - device.indexed_us < 12 * CLOCK_TOLERANCE
        return await self._newest.time(device.device_id, self._horizon(), try_last_day=is_lively)

    async def overview(self, device: Device, *, with_metrics: bool = False, with_latest: bool = False) -> Overview:
        if not with_metrics and not with_latest:
            return Overview(device, await self.last_seen(device))
        items = await self._catalog.metrics(device.device_id)
        metrics = await self.confirmed(device.device_id, items.values())
        if not with_latest:
            return Overview(device, await self.last_seen(device), metrics)
        latest = await self.latest(device.device_id, items)
        return Overview(device, max((reading.time_us for reading in latest.values()), default=None), metrics, latest)

    async def page(
        self,
        group: str | None,
        *,
        by_seen: bool,
        descending: bool,
        limit: int,
        after: Position | None,
        with_latest: bool,
    ) -> tuple[list[Overview], Position | None]:
        """Up to `limit` devices, fewer if that takes long, and the position to go on from."""

        async def view(device: Device) -> Overview | None:
            if group not in (None, device.group) or not await self._is_there(device):
                return None
            return await self.overview(device, with_latest=with_latest)

        views: list[Overview] = []
        stop_at = monotonic() + _PAGE_SECONDS
        while True:
            wanted = min(limit - len(views), _DEVICES_AT_ONCE)
            devices, after = await self._next(group, by_seen, descending, wanted, after)
            views += filter(None, await each(devices, view))
            if after is None or len(views) == limit or monotonic() >= stop_at:
                break
        if by_seen:
            # The index is only good to the hour, but within a page the exact times are at hand.
            views.sort(key=lambda one: (one.last_seen_us is not None, one.last_seen_us or 0), reverse=descending)
        return views, after

    async def _next(
        self, group: str | None, by_seen: bool, descending: bool, count: int, after: Position | None
    ) -> tuple[list[Device], Position | None]:
        # One more than wanted, so that the last page comes without a cursor.
        if group is None and not by_seen:
            page = await self._table.query(DEVICES, limit=count + 1, after=after and after[1], descending=descending)
            positions, more = [(key, key) for key, _ in page.rows], page.last_key is not None
            items = {(DEVICES, key): item for key, item in page.rows}
        else:
            index = FLEET_BY_SEEN if group is None else GROUP_BY_SEEN if by_seen else GROUP_BY_ID
            positions, more = await self._table.query_index(
                index, group or FLEET, limit=count + 1, after=after, descending=descending
            )
            items = await self._table.get_many((DEVICES, key) for _, key in positions[:count])
        taken = positions[:count]
        devices = [item_device(key, items[DEVICES, key]) for _, key in taken if (DEVICES, key) in items]
        return devices, taken[-1] if taken and (more or len(positions) > count) else None

    async def _is_there(self, device: Device) -> bool:
        return device.exists or await self._newest.time(device.device_id, LATEST) is not None

    def _horizon(self) -> int:
        return self._clock() + CLOCK_TOLERANCE + 1
