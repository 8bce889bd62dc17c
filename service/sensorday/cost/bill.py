"""A day's usage as a month's bill."""

import math
from dataclasses import dataclass

from sensorday.cost.usage import DAY_SECONDS, Usage
from sensorday.store.layout import INDEXES

PRICES_AS_OF = "us-east-1, November 2026"

MONTH_HOURS = 730
_MONTH_DAYS = MONTH_HOURS / 24
_GB = 2**30


@dataclass(frozen=True, slots=True)
class Prices:
    """In US dollars. Requests are priced by the million, and storage by the GB and month."""

    write_units: float = 0.625
    read_units: float = 0.125
    write_capacity_hour: float = 0.00065
    read_capacity_hour: float = 0.00013
    table_gb: float = 0.25
    table_free_gb: float = 25
    recovery_gb: float = 0.20
    s3_puts: float = 5.0
    s3_gets: float = 0.40
    s3_gb: float = 0.023


@dataclass(frozen=True, slots=True)
class Line:
    name: str
    quantity: str
    on_demand: float
    provisioned: float


def monthly_bill(
    usage: Usage, prices: Prices, months_stored: float, image_months: float, utilization: float
) -> list[Line]:
    """Provisioned capacity is the mean rate divided by `utilization`, in whole units."""

    def capacity(daily_units: float) -> int:
        return max(1, math.ceil(daily_units / DAY_SECONDS / utilization))

    def units(name: str, daily_units: float, per_million: float, per_hour: float) -> Line:
        monthly = daily_units * _MONTH_DAYS
        return Line(name, f"{monthly:,.0f} units", monthly / 1e6 * per_million, per_hour * MONTH_HOURS)

    def flat(name: str, quantity: str, dollars: float) -> Line:
        return Line(name, quantity, dollars, dollars)

    # Each index has a capacity of its own for writes and for reads, of at least one unit.
    index_writes = max(len(INDEXES), capacity(usage.index_writes) + 1)
    index_hour = index_writes * prices.write_capacity_hour + len(INDEXES) * prices.read_capacity_hour
    table_gb = usage.table_bytes * _MONTH_DAYS * months_stored / _GB
    image_gb = usage.image_bytes * _MONTH_DAYS * image_months / _GB
    images = usage.images * _MONTH_DAYS
    image_dollars = images / 1e6 * (prices.s3_puts + prices.s3_gets) + image_gb * prices.s3_gb
    writes, reads = all_writes, all_reads = usage.table_writes, usage.reads

    def on_top(name: str, more_writes: float, more_reads: float) -> Line:
        """It shares the table's capacity, and pays for the whole units that it adds to that of the lines before it."""
        nonlocal all_writes, all_reads
        per_hour = (capacity(all_writes + more_writes) - capacity(all_writes)) * prices.write_capacity_hour
        per_hour += (capacity(all_reads + more_reads) - capacity(all_reads)) * prices.read_capacity_hour
        all_writes, all_reads = all_writes + more_writes, all_reads + more_reads
        dollars = (more_writes * prices.write_units + more_reads * prices.read_units) * _MONTH_DAYS / 1e6
        return Line(name, f"{(more_writes + more_reads) * _MONTH_DAYS:,.0f} units", dollars, per_hour * MONTH_HOURS)

    return [
        units("writes", writes, prices.write_units, capacity(writes) * prices.write_capacity_hour),
        units("reads", reads, prices.read_units, capacity(reads) * prices.read_capacity_hour),
        units("index", usage.index_writes, prices.write_units, index_hour),
        on_top("alerts", usage.alert_writes, usage.alert_reads),
        *([on_top("expiry", usage.expiry_writes, usage.expiry_reads)] if usage.expiry_writes else []),
        flat("storage", f"{table_gb:,.1f} GB", max(0, table_gb - prices.table_free_gb) * prices.table_gb),
        flat("recovery", f"{table_gb:,.1f} GB", table_gb * prices.recovery_gb),
        flat("images", f"{images:,.0f} new, {image_gb:,.1f} GB", image_dollars),
    ]
