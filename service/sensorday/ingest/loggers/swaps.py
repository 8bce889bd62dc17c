"""Giving a device another logger, and taking that back.

A device's readings from a logger's time are all that logger's, which is how they are told apart later. So a change has
three steps, and whoever finds one unfinished goes on with it:

1. The list's last entry gets a `change`. From its time on, the device then takes no reading.
2. What the device holds from that time moves out, and the change is completed.
3. What belongs there moves in, and does so again for a while, since a replica may have stored by the old list.
"""

import asyncio
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC
from itertools import pairwise
from time import monotonic
from typing import Protocol

from msgspec.structs import replace

from sensorday.access.audit import Audit
from sensorday.access.model import Grant
from sensorday.access.records import Tokens
from sensorday.core.device_settings import Calibration
from sensorday.core.devices import Device, DevicePatch, Logger, Metric
from sensorday.core.errors import ConfirmationNeeded, Damaged, Invalid, NotFound, Unavailable, shown
from sensorday.core.ranges import TimeRange, all_time
from sensorday.core.selection import Selection
from sensorday.core.tasks import each
from sensorday.core.times import CLOCK_TOLERANCE, DAY, EARLIEST, LATEST, format_time
from sensorday.fleet.catalog import Catalog
from sensorday.fleet.last_seen import LastSeen
from sensorday.fleet.loggers import SET_ASIDE, Assignment, LoggerRecords
from sensorday.fleet.problems import Problems
from sensorday.ingest.loggers.moving import Mover, Outdated, set_aside_id
from sensorday.store.engine import ReadingStore

MAX_LOGGERS = 200

_NEW_FOR = 30 * DAY
_MOST_NEWCOMERS = 20
_NEWS_SECONDS = 2.5
"""Within this time every replica knows of a change."""
_CHECKED_FOR_SECONDS = 600
"""Far longer than a replica goes by its cache while the store is slow, together with its longest request."""
_REQUEST_SECONDS = 10
"""What is left after this is the job's."""


class _Rule(Protocol):
    @property
    def name(self) -> str: ...


@dataclass(eq=False)
class Swaps:
    _records: LoggerRecords
    _catalog: Catalog
    _readings: ReadingStore
    _mover: Mover
    _tokens: Tokens
    _problems: Problems
    _last_seen: LastSeen
    _audit: Audit
    _rules_naming: Callable[[Collection[str]], Awaitable[Sequence[_Rule]]]
    _working: asyncio.Lock = field(default_factory=asyncio.Lock)
    _checked: dict[tuple[str, str], tuple[float, float]] = field(default_factory=dict)
    """By id and version, when a check was first done and when it is due again, in monotonic seconds."""

    async def add(
        self,
        by: Grant | None,
        device_id: str,
        logger_id: str,
        from_us: int | None = None,
        *,
        is_rename: bool = False,
        is_confirmed: bool = False,
    ) -> None:
        """A repeat of a swap that was made changes nothing. Raises `ConfirmationNeeded`."""
        device, assignments = await self._device(device_id), await self._records.fresh(logger_id)
        last, now_us = device.all_loggers[-1], self._last_seen.now_us()
        is_current = last.change == "adding" or assignments[-1].device.device_id == device_id
        if not (device.loggers and last.logger_id == logger_id and from_us in (None, last.from_us) and is_current):
            entry = Logger(logger_id, now_us if from_us is None else from_us, is_rename, "adding")
            _check(device, entry, assignments, now_us)
            if not is_confirmed:
                await self._ask_first(device, entry, assignments)
            await self._begin(device, (*device.loggers, entry))
            await self._audit.record(by, "logger.add", device_id, _detail(entry, last))
        await self._work_a_while([device_id, logger_id])

    async def take_back(self, by: Grant | None, device_id: str, logger_id: str) -> None:
        """Only the last swap can be."""
        device = await self._device(device_id)
        if not any(one.logger_id == logger_id for one in device.loggers):
            raise NotFound(f"{shown(device_id)} was never given {shown(logger_id)}; its `loggers` lists its swaps")
        before, last = device.all_loggers[-2:]
        if last.logger_id != logger_id:
            raise Invalid(f"{shown(last.logger_id)} came after {shown(logger_id)}; take that swap back first")
        if last.change == "adding":
            raise Unavailable("the swap's readings are still being moved; send the request again")
        if not last.change:
            await self._begin(device, (*device.loggers[:-1], replace(last, change="removing")))
            await self._audit.record(by, "logger.remove", device_id, _detail(last, before))
        await self._work_a_while([device_id, logger_id, before.logger_id])

    async def newcomers(self) -> list[tuple[Device, int | None]]:
        """The devices that have appeared lately, newest first, each with the time of its first reading."""
        since_us = self._last_seen.now_us() - _NEW_FOR
        devices = await self._catalog.all_devices()
        new = [
            one for one in devices if one.exists and one.appeared_us > since_us and not (one.retired_us or one.loggers)
        ]
        new = sorted(new, key=lambda one: one.appeared_us, reverse=True)[:_MOST_NEWCOMERS]
        pages = await each(new, lambda one: self._readings.page(Selection(one.device_id, all_time(UTC)), 1))
        # After a restore every device has just appeared, but its readings tell better.
        found = [(one, first) for one, (first, _) in zip(new, pages, strict=True)]
        return [
            (one, first[0].time_us if first else None)
            for one, first in found
            if not first or first[0].received_us > since_us
        ]

    async def forget_device(self, device_id: str, _: Grant | None) -> None:
        """Before its deletion ends. Its loggers are then devices of their own again."""
        device = await self._catalog.device(device_id)
        for entry in reversed(device.loggers if device else ()):
            await self._records.unpoint(entry.logger_id, device_id)
            await self._return_to_fleet(entry)

    async def resume_all(self) -> None:
        """After a restore, which brings the devices' lists alone, and may bring readings from before they moved."""
        devices = [device for device in await self._catalog.all_devices() if device.loggers]
        for device in devices:
            for entry in device.loggers:
                await self._records.point(entry.logger_id, device.device_id)
        ids = {entry.logger_id for device in devices for entry in device.all_loggers}
        for logger_id in ids:
            own, *later = await self._records.fresh(logger_id)
            if later and not own.device.exists:
                await self._records.set_retired(logger_id, later[0].start_us)
        await self._records.add_checks(ids)

    async def start(self) -> None:
        await self._records.checks(is_fresh=True)

    async def step(self) -> None:
        """The job. It repeats each check ever more rarely, and then deletes it."""
        checks = (await self._records.checks()).items()
        self._checked = {check: times for check, times in self._checked.items() if check in checks}
        for key, version in checks:
            first, due = self._checked.get((key, version), (now := monotonic(), 0))
            if now >= due and await self._work(key):
                self._checked[key, version] = first, now + (now - first) / 4
                if now - first >= _CHECKED_FOR_SECONDS:
                    await self._records.delete_check(key, version)

    async def _device(self, device_id: str) -> Device:
        device = await self._catalog.device(device_id)
        if device is None or not device.exists:
            raise NotFound(f"there is no device {shown(device_id)}; name the device that is to keep the record")
        return device

    async def _ask_first(self, device: Device, entry: Logger, assignments: list[Assignment]) -> None:
        """If rules would be left on an id that is retired, or a token would no longer see readings."""
        now, costs = assignments[-1], []
        if len(assignments) == 1 and not now.device.loggers:
            costs += [
                f"retire {shown(entry.logger_id)}, so that its rule {shown(rule.name)} raises nothing more; "
                f"make that rule for {shown(device.device_id)} if it is still needed"
                for rule in await self._rules_naming([entry.logger_id])
            ]
        if await self._hides_readings(device, entry, now):
            costs.append(
                f"take the logger, and its readings from {format_time(entry.from_us)} on, from "
                f"{shown(now.device.device_id)} of the group {shown(now.device.group)}, "
                "whose tokens would no longer see them"
            )
        if costs:
            raise ConfirmationNeeded(
                "\n- ".join(["This change would:", *costs]) + "\nTo go ahead, send it again with confirm=true."
            )

    async def _hides_readings(self, device: Device, entry: Logger, now: Assignment) -> bool:
        span = TimeRange(entry.from_us, max(entry.from_us, now.end_us), UTC)
        if now.device.group in (None, device.group) or not await self._readings.newest(now.device.device_id, span):
            return False
        scopes = [token.grant.scope for token in await self._tokens.all() if token.grant.role != "write"]
        return any(scope.reaches(now.device) and not scope.reaches(device) for scope in scopes)

    async def _begin(self, device: Device, loggers: tuple[Logger, ...]) -> None:
        await self._records.add_checks([device.device_id])
        if not await self._records.replace_list(device, loggers):
            raise Unavailable("someone else has just changed the device's loggers; look at them, and send it again")

    async def _work_a_while(self, ids: Collection[str]) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(_REQUEST_SECONDS):
                for key in dict.fromkeys(ids):
                    await self._work(key)

    async def _work(self, key: str) -> bool:
        """For the id as a device's and as a logger's. False if it has to be done again."""
        async with self._working:
            try:
                if (device := await self._catalog.device(key)) and device.loggers and device.loggers[-1].change:
                    await self._complete(device)
                await self._move_in(key)
            except Outdated:
                return False
            except Damaged as error:  # It must not hold up the swaps of other devices.
                self._problems.note(key, "warning", f"its readings cannot be moved after a swap of loggers: {error}")
                return False
        return True

    async def _complete(self, device: Device) -> None:
        device_id, (before, last) = device.device_id, device.all_loggers[-2:]
        is_adding = last.change == "adding"
        await self._catalog.announce([device_id])  # Whoever began the change may have died before it could.
        if not (is_adding and last.is_rename):
            await asyncio.sleep(0 if self._last_seen.is_alone else _NEWS_SECONDS)
            leaving = await self._records.fresh((before if is_adding else last).logger_id)
            await self._mover.move(leaving, device, last.from_us, LATEST)
        await self._records.add_checks({before.logger_id, last.logger_id})
        if is_adding:
            await self._records.point(last.logger_id, device_id)
            await self._leave_fleet(device, last)
            loggers = (*device.loggers[:-1], replace(last, change=None))
        else:
            await self._carry_calibration(device, last, is_back=True)
            await self._return_to_fleet(last)
            loggers = device.loggers[:-1]
        if not await self._records.replace_list(device, loggers):
            raise Outdated
        if all(one.logger_id != last.logger_id for one in loggers):
            await self._records.unpoint(last.logger_id, device_id)

    async def _leave_fleet(self, device: Device, entry: Logger) -> None:
        """A logger that was a device of its own is one no longer, and a device that gets a logger is in use."""
        own, *later = await self._records.fresh(entry.logger_id)
        if not later and not own.device.loggers and own.device.device_id != device.device_id:
            await self._carry_calibration(device, entry, is_back=False)
            await self._records.set_retired(entry.logger_id, own.device.retired_us or entry.from_us)
            await self._problems.clear(entry.logger_id)
        if device.retired_us is not None and not entry.is_rename:
            await self._records.set_retired(device.device_id, None)

    async def _return_to_fleet(self, entry: Logger) -> None:
        if (own := await self._catalog.device(entry.logger_id)) and own.retired_us == entry.from_us:
            await self._records.set_retired(entry.logger_id, None)

    async def _carry_calibration(self, device: Device, entry: Logger, *, is_back: bool) -> None:
        """What was set while the logger was a device of its own goes with it."""
        own = await self._catalog.device(entry.logger_id)
        if own is None or own.loggers:
            return
        patch, metrics = DevicePatch(), await self._catalog.metrics(device.device_id)
        for name, metric in (await self._catalog.metrics(entry.logger_id)).items():
            if carried := _from_then_on(metric.calibration or (), entry.from_us):
                kept = {one.from_us: one for one in metrics.get(name, Metric(name)).calibration or ()}
                entries = set(kept.values()) - set(carried.values()) if is_back else (carried | kept).values()
                patch.metrics[name] = {"calibration": tuple(sorted(entries, key=lambda one: one.from_us)) or None}
        if patch.metrics:
            await self._catalog.patch(device.device_id, patch)

    async def _move_in(self, logger_id: str) -> None:
        """From each device that the logger has left, and from what was set aside."""
        assignments = await self._records.fresh(logger_id)
        for left, following in pairwise(assignments):
            await self._mover.move(assignments, left.device, following.start_us, left.end_us)
        own = assignments[0].device
        emptied = [own] if assignments[1:] and own.retired_us is not None and not own.loggers else []
        if aside := await self._catalog.device(set_aside_id(logger_id)):
            await self._mover.move(assignments, aside, EARLIEST, LATEST)
            emptied.append(aside)
        for device in emptied:
            if device.exists and not await self._readings.newest(device.device_id, all_time(UTC)):
                await self._records.hide(device.device_id)


def _check(device: Device, entry: Logger, assignments: list[Assignment], now_us: int) -> None:
    last, latest, logger = device.all_loggers[-1], assignments[-1], shown(entry.logger_id)
    if last.change:
        raise Unavailable("the readings of the device's last swap are still being moved; send the request again")
    if entry.logger_id.endswith(SET_ASIDE) or device.device_id.endswith(SET_ASIDE):
        raise Invalid("readings that were set aside are no logger and no place for one; name the logger's own id")
    if latest.device.device_id == device.device_id and latest.end_us == LATEST:
        raise Invalid(f"{logger} is the device's logger already; to change the time of its swap, take that back first")
    if entry.from_us > now_us + CLOCK_TOLERANCE:
        raise Invalid(f'{format_time(entry.from_us)} is in the future; enter the swap once it is done, or omit "from"')
    if entry.from_us <= last.from_us:
        raise Invalid(f"the device's last swap was at {format_time(last.from_us)}; give a later time, or take it back")
    if entry.from_us <= latest.start_us:
        raise Invalid(
            f"{logger} was given to {shown(latest.device.device_id)} at {format_time(latest.start_us)}; "
            "give a later time, or take that swap back"
        )
    if len(device.loggers) >= MAX_LOGGERS:
        raise Invalid(f"a device has at most {MAX_LOGGERS} swaps; retire it, and go on with a new device")


def _detail(entry: Logger, before: Logger) -> dict[str, str]:
    return {"loggerId": entry.logger_id, "from": format_time(entry.from_us), "inPlaceOf": before.logger_id}


def _from_then_on(entries: tuple[Calibration, ...], from_us: int) -> dict[int, Calibration]:
    """By their starts, with the one in force at that time beginning then."""
    return {max(one.from_us, from_us): replace(one, from_us=max(one.from_us, from_us)) for one in entries}
