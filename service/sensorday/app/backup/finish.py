"""What follows a whole restore."""

from functools import partial

from sensorday.app.alerts.recovery import last_live_arrival_us
from sensorday.app.application import Application
from sensorday.app.backup.file import Header
from sensorday.app.backup.lineage import note_restored
from sensorday.app.backup.retry import rows, with_retries
from sensorday.domain.activity import Activity
from sensorday.runtime.tasks import each
from sensorday.storage.layout import DEVICES
from sensorday.storage.records.arrivals import RESTORED_ARRIVALS, backup_items


async def finish_restore(app: Application, header: Header) -> None:
    if header.version == 1:
        await _restore_arrivals(app)
    await note_restored(app, header)


async def _restore_arrivals(app: Application) -> None:
    """For a backup that holds none. Without a last arrival, a device that is dead would never count as silent."""
    device_ids = [device_id async for device_id, _ in rows(app.table, DEVICES)]
    arrivals = await each((partial(last_live_arrival_us, app.queries, one) for one in device_ids), with_retries)
    heard = {one: Activity(arrival_us) for one, arrival_us in zip(device_ids, arrivals, strict=True) if arrival_us}
    await with_retries(partial(app.table.put, list(backup_items(heard))))
    await with_retries(partial(app.changes.announce, [RESTORED_ARRIVALS]))
