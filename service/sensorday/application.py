"""The use cases, wired together over one store."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from functools import partial

from sensorday.access.audit import Audit
from sensorday.access.model import Grant
from sensorday.access.people.guesses import Guesses
from sensorday.access.people.records import UserRecords
from sensorday.access.people.service import Users
from sensorday.access.people.sessions import Sessions
from sensorday.access.people.sign_in import SignIn
from sensorday.access.records import Tokens
from sensorday.access.service import Access
from sensorday.alerts.alerting import Alerting
from sensorday.alerts.records import AlertRecords
from sensorday.boards.figures import BoardFigures
from sensorday.boards.records import BoardRecords
from sensorday.boards.service import Boards
from sensorday.core.device_settings import UNSET, DeviceSettings
from sensorday.core.errors import Misconfigured, Unavailable
from sensorday.core.tasks import Background, each
from sensorday.core.time_budget import STORE_SECONDS
from sensorday.core.times import now_us
from sensorday.events.service import Events
from sensorday.fleet.catalog import Catalog
from sensorday.fleet.configuration import Configuration
from sensorday.fleet.index import FleetIndex
from sensorday.fleet.last_seen import LastSeen
from sensorday.fleet.last_seen_records import LastSeenRecords
from sensorday.fleet.loggers import LoggerRecords
from sensorday.fleet.membership import FormerMembers
from sensorday.fleet.problems import Problems
from sensorday.imports.records import ImportRecords
from sensorday.imports.service import Imports
from sensorday.imports.settings import ImportSettings
from sensorday.ingest.deletion import Deletion
from sensorday.ingest.device_warnings import DeviceWarnings
from sensorday.ingest.loggers.moving import Mover
from sensorday.ingest.loggers.renames import Renames
from sensorday.ingest.loggers.swaps import Swaps
from sensorday.ingest.mqtt.status import BrokerStatusRecord
from sensorday.ingest.pictures import PictureAdmission, PictureMonths
from sensorday.ingest.rates import Loops
from sensorday.ingest.service import Ingest
from sensorday.ingest.writer import OrderedWriter
from sensorday.notes.records import NoteRecords
from sensorday.notes.service import Notes
from sensorday.notify.delivery import Delivery
from sensorday.notify.recipients import Recipients
from sensorday.notify.records import ChannelRecords, Outbox
from sensorday.notify.server_troubles import server_troubles
from sensorday.notify.service import Channels
from sensorday.notify.troubles import Troubles
from sensorday.notify.user_mail import UserMail
from sensorday.query.fleet_search import Fleet
from sensorday.query.service import Queries
from sensorday.reports.service import Reports
from sensorday.retention.change_guard import ChangeGuard
from sensorday.retention.service import Pruning, Retention
from sensorday.schedules.contents import Contents
from sensorday.schedules.records import ScheduleRecords
from sensorday.schedules.sending import Sending
from sensorday.schedules.service import Schedules
from sensorday.store.changes import Changes
from sensorday.store.clock import ServiceClock
from sensorday.store.disk_watch import DiskWatch, Volume
from sensorday.store.engine import NewReadingStore
from sensorday.store.layout import STORE, Identity, open_identity
from sensorday.store.pictures import Pictures
from sensorday.store.ports import Objects, Table


class Application:
    """One replica. Several may share a DynamoDB table, with clocks up to ten minutes apart."""

    def __init__(
        self,
        table: Table,
        objects: Objects,
        new_readings: NewReadingStore,
        identity: Identity,
        defaults: DeviceSettings,
        system_clock: Callable[[], int],
        volume: Volume | None = None,
    ) -> None:
        self.table = table
        self.objects = objects
        self.identity = identity
        self.default_zone = default_zone = defaults.zone
        self.background = Background()
        self.clock = ServiceClock(table, system_clock)
        self.readings = new_readings(table, objects, self.clock)
        self.disk = DiskWatch(volume, table, self.readings, self.clock)

        self.changes = Changes(table, self.background)
        self.additions = Changes(table, self.background, "additions")
        """Announces new devices and metrics, which outdate only the fleet's list and InfluxQL's series."""
        self.tokens = Tokens(table, self.changes, self.clock)
        self.catalog = Catalog(table, self.changes, self.additions, self.clock, defaults)
        self.loggers = LoggerRecords(table, self.catalog, self.changes)
        self.fleet_index = FleetIndex(table, self.background)
        self.audit = Audit(table, self.clock)
        self.broker_status = BrokerStatusRecord(table, self.clock)
        self.last_seen = LastSeen(LastSeenRecords(table), self.changes, self.clock)
        self.problems = Problems(table, self.last_seen, self.clock)
        self.picture_months = PictureMonths(table)
        self.pictures = Pictures(objects)

        self.base_url = ""
        """Where people reach the dashboard, for links in messages. It never comes from a request."""
        self.user_records = UserRecords(table, self.changes, self.clock)
        channels, using_reserve = ChannelRecords(table, self.changes), self.disk.using_reserve
        self.recipients = Recipients(self.user_records, channels)
        self.delivery = Delivery(
            Outbox(table), channels, self.recipients, self.changes, self.pictures, using_reserve, self.clock
        )
        mail = UserMail(self.user_records, self.delivery, lambda: self.base_url, self.clock)
        self.sessions = Sessions(table, self.changes, self.clock)
        self.access = Access(self.tokens, self.sessions, self.user_records, self.audit, self.clock)
        self.users = Users(
            self.user_records, self.sessions, self.access, self._managed_board_ids, self.audit, mail.send
        )
        guesses = Guesses(table, identity.secret, self.clock)
        self.sign_in = SignIn(self.user_records, self.sessions, guesses, self.audit, self.background, mail.send)
        self.configuration = Configuration(self.catalog, self.problems, self.audit)
        self.queries = Queries(self.readings, self.catalog, self.problems, self.clock)
        self.notes = Notes(NoteRecords(table), self.queries, self.audit, self.clock)
        writer = OrderedWriter(self.readings, objects, self.catalog, self.fleet_index, self.clock)
        admission = PictureAdmission(objects, self.picture_months, self.disk, self.clock.certain)
        self.ingest = Ingest(
            writer,
            self.catalog,
            self.loggers,
            self.problems,
            Loops(self.problems, self.last_seen),
            self.clock,
            self.disk,
            admission,
            self.queries,
        )
        if volume:
            self.ingest.gather_in(self.background)
        self.deletion = Deletion(
            self.readings,
            self.queries,
            self.catalog,
            self.fleet_index,
            self.tokens,
            self.problems,
            self.audit,
            self.picture_months,
        )
        pruning = Pruning(table, AlertRecords(table, self.changes))
        self.retention = Retention(
            self.readings,
            self.deletion,
            self.catalog,
            self.changes,
            self.additions,
            self.audit,
            pruning,
            self.disk,
            self.clock,
        )
        import_records = ImportRecords(table)
        import_settings = ImportSettings(
            import_records, self.catalog, self.configuration, self.queries, self.readings, default_zone
        )
        self.imports = Imports(
            import_records, self.readings, self.ingest, self.deletion, import_settings, self.catalog, self.loggers
        )
        mover = Mover(
            self.readings,
            objects,
            self.catalog,
            self.loggers,
            self.ingest,
            self.deletion,
            self.picture_months,
            self.last_seen,
            self.audit,
        )
        mover.before_move.append(import_records.follow_move)
        self.channels = Channels(channels, self.recipients, self.delivery, self.audit, self.clock)
        self.alerting = Alerting(
            table,
            self.changes,
            self.catalog,
            self.fleet_index,
            self.queries,
            self.recipients,
            self.delivery,
            self.audit,
            self.clock,
            self.last_seen,
            self.problems,
            import_records.gave_arrival,
        )
        self.recipients.uses.append(self.alerting.uses)
        self.troubles = Troubles(table, self.delivery, self.recipients, self.alerting.named, using_reserve, self.clock)
        self.troubles.watched += server_troubles(self.disk, table, self.last_seen)
        self.fleet = Fleet(
            self.queries, self.catalog, self.fleet_index, self.alerting.status, self.changes, self.additions
        )
        self.boards = Boards(BoardRecords(table, self.changes), self.queries, self.access, self.audit, self.clock)
        self.board_figures = BoardFigures(self.queries, self.fleet, self.alerting, self.clock)
        self.swaps = Swaps(
            self.loggers,
            self.catalog,
            self.readings,
            mover,
            self.tokens,
            self.problems,
            self.last_seen,
            self.audit,
            self.alerting.rules.naming,
        )
        self.renames = Renames(
            self.swaps, self.loggers, self.catalog, self.readings, self.alerting.rules.naming, self.clock
        )
        self.deletion.after_device.append(self.swaps.forget_device)
        former_members = FormerMembers(self.audit, self.changes, self.clock)
        self.reports = Reports(self.queries, self.alerting, self.audit, former_members, self.notes, self.clock)
        schedules = ScheduleRecords(table, self.changes)
        contents = Contents(self.reports, self.alerting.alerts, self.fleet, lambda: self.base_url, self.clock)
        sending = Sending(schedules, contents, self.recipients, self.delivery, self.catalog, self.clock)
        self.schedules = Schedules(schedules, sending, self.recipients, self.audit, self.clock)
        self.events = Events(self.catalog, self.last_seen)
        self.ingest.listeners.append(self.events.note_stored)
        self.alerting.open_alerts.records.on_change = self.events.note_alert
        self.ingest.before_acknowledging.append(self.alerting.filter.examine)
        self.ingest.on_refused = self.last_seen.save_within
        self.ingest.listeners.append(DeviceWarnings(self.problems).note_stored)
        self.last_seen.refusals += [self.disk.is_full, lambda: self.clock.is_unset]
        self.deletion.after_device.append(self.alerting.forget_device)
        self.deletion.after_device.append(self.notes.forget_device)
        self.configuration.guards.append(ChangeGuard(self.readings, self.alerting.rules, self.access, self.clock).check)
        self.configuration.before_move.append(self.alerting.mutes.end)

    async def _managed_board_ids(self, grant: Grant) -> set[str]:
        return {board.id for board in await self.boards.all(grant.scope) if board.is_managed_by(grant)}

    async def check(self) -> None:
        """Raises unless both stores answer, the disk has room for readings, and the clock can be believed."""
        await self.disk.check()
        checks: list[Callable[[], Awaitable[object]]] = [self.table.check, self.objects.check]
        checks.append(partial(self.table.get, STORE, "format"))
        await each(checks, lambda check: check())
        self.clock.check()

    async def finish_background_work(self) -> None:
        """Finishes what acknowledged requests left for later. Nothing is lost if this never runs."""
        while await self.readings.maintain():
            pass
        await self.background.finish()

    async def close(self) -> None:
        """Writes what is held in memory, as far as the store allows within a few seconds."""

        async def attempt(step: Callable[[], Awaitable[object]]) -> None:
            with suppress(TimeoutError, Unavailable, Misconfigured):
                await asyncio.wait_for(step(), STORE_SECONDS)

        await each(
            [self.readings.close, self.background.finish, self.problems.write_all, self.last_seen.close],
            attempt,
        )
        await self.background.cancel()


@asynccontextmanager
async def open_application(
    table: Table,
    objects: Objects,
    new_readings: NewReadingStore,
    defaults: DeviceSettings = UNSET,
    system_clock: Callable[[], int] = now_us,
    *,
    trust_clock: bool = False,
    volume: Volume | None = None,
) -> AsyncIterator[Application]:
    """Raises `Misconfigured` for stores that are not set up, or that hold a newer format."""
    await table.check()
    await objects.check()
    identity = await open_identity(table, system_clock())
    app = Application(table, objects, new_readings, identity, defaults, system_clock, volume)
    try:
        await app.clock.load(trust=trust_clock)
        yield app
    finally:
        await app.close()
