"""The partitions that a backup copies item by item, and whose missing items a restore puts back.

A new kind of record is in backups once its partition is listed here. A restore announces each item's partition key
and sort key as changed.
"""

from sensorday.storage.records.alert_checks import ALERT_CHECKS
from sensorday.storage.records.alerts import ALERTS, ENDED_ALERTS, OPEN_ALERTS
from sensorday.storage.records.audit import AUDIT
from sensorday.storage.records.channels import CHANNELS
from sensorday.storage.records.imports import IMPORT_DEVICES, IMPORTS
from sensorday.storage.records.last_seen import RESTORED_ARRIVALS
from sensorday.storage.records.mutes import MUTES
from sensorday.storage.records.picture_months import PICTURE_MONTHS
from sensorday.storage.records.rules import RULES

SHARED_PARTITIONS: tuple[str, ...] = (
    AUDIT,
    IMPORTS,
    IMPORT_DEVICES,
    CHANNELS,
    RULES,
    MUTES,
    ALERTS,
    OPEN_ALERTS,
    ALERT_CHECKS,
    RESTORED_ARRIVALS,
)
"""Whole partition keys, such as `#rules`."""

DEVICE_PARTITIONS: tuple[str, ...] = (AUDIT, PICTURE_MONTHS, ENDED_ALERTS)
"""What follows a device's id in the partition key, such as `#alerts`."""


def is_backed_up(pk: str) -> bool:
    return pk in SHARED_PARTITIONS or pk.endswith(DEVICE_PARTITIONS)
