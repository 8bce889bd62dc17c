"""The one way out: finds the devices that a scope reaches, and gives a view of each."""

from datetime import UTC

from sensorday.app.device_view import DeviceView, Overview
from sensorday.domain.access import Scope
from sensorday.domain.devices import Device, Group
from sensorday.domain.errors import Forbidden, NotFound, shown
from sensorday.domain.names import check_device_id
from sensorday.domain.problems import Problem
from sensorday.domain.ranges import all_time
from sensorday.domain.times import EARLIEST
from sensorday.runtime.tasks import each
from sensorday.storage.ports import ReadingStore
from sensorday.storage.records.catalog import Catalog
from sensorday.storage.records.fleet_index import FleetIndex, Position
from sensorday.storage.records.problems import Problems

_DEVICES_AT_ONCE = 100


class Queries:
    def __init__(
        self,
        readings: ReadingStore,
        catalog: Catalog,
        index: FleetIndex,
        problems: Problems,
    ) -> None:
        self._readings = readings
        self._catalog = catalog
        self._index = index
        self._problems = problems

    async def device(self, scope: Scope, device_id: str) -> DeviceView:
        """Raises `Forbidden` outside the scope, and `NotFound` for a device that is not there."""
        if not scope.groups:
            scope.require(device_id)
        if view := await self._view(scope, await self._catalog.device(device_id)):
            return view
        if scope.groups:
            raise scope.refusal(device_id)
        raise NotFound(f"there is no device {shown(device_id)}; ids are case-sensitive, and GET /v1/devices lists them")

    async def require(self, scope: Scope, device_id: str) -> int:
        """Raises `Forbidden` outside the scope. Gives the instant from which the scope may see the device."""
        if not scope.groups:
            scope.require(device_id)
            return EARLIEST
        return (await self.device(scope, check_device_id(device_id))).visible_from_us

    async def group(self, scope: Scope, name: str) -> Group:
        if not scope.whole_fleet and name not in scope.groups:
            raise Forbidden(f"this token is not for the group {shown(name)}; GET /v1/groups lists those that it is for")
        return await self._catalog.groups.get(name)

    async def problems(self, scope: Scope, device_id: str) -> list[Problem]:
        """Newest first. It answers for a device whose every reading was rejected, too."""
        since_us = await self.require(scope, device_id)
        if not (recent := await self._problems.recent(device_id)):
            await self.device(scope, device_id)
        # A count that began earlier tells of that time, so only the last occurrence is left of it.
        visible = (one for one in recent if one.last_us >= since_us)
        return [
            one if one.first_us >= since_us else Problem(one.kind, one.reason, 1, one.last_us, one.last_us)
            for one in visible
        ]

    async def fleet(
        self,
        scope: Scope,
        group: str | None = None,
        *,
        by_seen: bool = False,
        descending: bool = False,
        limit: int,
        after: Position | None = None,
        with_latest: bool = False,
    ) -> tuple[list[Overview], Position | None]:
        """`limit` devices, fewer only at the end, and the position to go on from."""

        async def overview(device: Device | None) -> Overview | None:
            view = await self._view(scope, device) if device and group in (None, device.group) else None
            return await view.overview(with_latest=with_latest) if view else None

        if not scope.whole_fleet and not scope.groups:
            own = await overview(await self._catalog.device(scope.device_id)) if scope.device_id else None
            return [own] if own else [], None
        found: list[Overview] = []
        while True:
            count = min(limit - len(found), _DEVICES_AT_ONCE)
            devices, after = await self._index.page(
                group, by_seen=by_seen, descending=descending, count=count, after=after
            )
            found += filter(None, await each(await self._catalog.inherit(devices), overview))
            if after is None or len(found) == limit:
                break
        if by_seen:
            # The index is only good to the hour, but within a page the exact times are at hand.
            found.sort(key=lambda one: (one.last_seen_us is not None, one.last_seen_us or 0), reverse=descending)
        return found, after

    async def views(self, scope: Scope) -> list[DeviceView]:
        """Every device that the scope reaches."""
        devices = await (self._catalog.devices([scope.device_id]) if scope.device_id else self._catalog.all_devices())
        return [view for device in devices if (view := await self._view(scope, device))]

    async def _view(self, scope: Scope, device: Device | None) -> DeviceView | None:
        """A deleted device is there again if a replica that had not learnt of the delete has stored a reading."""
        if device is None or not scope.reaches(device):
            return None
        if device.exists or await self._readings.newest(device.device_id, all_time(UTC)):
            return DeviceView(device, self._readings, self._catalog, scope.visible_from(device))
        return None
