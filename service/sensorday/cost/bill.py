"""A day's usage as a month's bill."""

import math
from dataclasses import dataclass

from sensorday.cost.sizes import item_bytes
from sensorday.cost.usage import DAY_SECONDS, Usage
from sensorday.store.layout import INDEXES
from sensorday.store.ports import Item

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


def monthly_write_dollars(item: Item, per_second: float) -> float:
    """What writing such items costs on demand."""
    return math.ceil(item_bytes(item) / 1024) * per_second * 3600 * MONTH_HOURS * Prices().write_units / 1e6


def monthly_bill(
    usage: Usage, prices: Prices, months_stored: float, image_months: float, utilization: float
) -> dict[str, tuple[str, float, float]]:
    """For each line, its quantity and its dollars on demand and provisioned.

    Provisioned capacity is the mean rate divided by `utilization`, in whole units.
    """

    def capacity(daily_units: float) -> int:
        return math.ceil(daily_units / DAY_SECONDS / utilization)

    def provisioned(writes: int, reads: int) -> float:
        return (writes * prices.write_capacity_hour + reads * prices.read_capacity_hour) * MONTH_HOURS

    requests = {
        "writes": (usage.table_writes, 0.0),
        "reads": (0, usage.reads),
        "index": (usage.index_writes, 0),
        "alerts": (usage.alert_writes, usage.alert_reads),
        "boards": (usage.board_writes, usage.board_reads + usage.stream_reads),
        "expiry": (usage.expiry_writes, usage.expiry_reads),
    }
    lines, all_writes, all_reads, paid = {}, 0.0, 0.0, 0.0
    for name, (writes, reads) in requests.items():
        if name == "index":  # Each has a capacity of its own for writes and for reads, of at least one unit.
            own = provisioned(max(len(INDEXES), capacity(writes) + 1), len(INDEXES))
        else:  # These share the table's capacity, and each pays for the whole units that it adds.
            all_writes, all_reads = all_writes + writes, all_reads + reads
            own = provisioned(capacity(all_writes), capacity(all_reads)) - paid
            paid += own
        if writes or reads:
            on_demand = (writes * prices.write_units + reads * prices.read_units) * _MONTH_DAYS / 1e6
            lines[name] = f"{(writes + reads) * _MONTH_DAYS:,.0f} units", on_demand, own

    table_gb = usage.table_bytes * _MONTH_DAYS * months_stored / _GB
    image_gb, images = usage.image_bytes * _MONTH_DAYS * image_months / _GB, usage.images * _MONTH_DAYS
    storage, recovery = max(0, table_gb - prices.table_free_gb) * prices.table_gb, table_gb * prices.recovery_gb
    image_dollars = images / 1e6 * (prices.s3_puts + prices.s3_gets) + image_gb * prices.s3_gb
    lines["storage"] = f"{table_gb:,.1f} GB", storage, storage
    lines["recovery"] = f"{table_gb:,.1f} GB", recovery, recovery
    lines["images"] = f"{images:,.0f} new, {image_gb:,.1f} GB", image_dollars, image_dollars
    return lines | {"total": ("", sum(line[1] for line in lines.values()), sum(line[2] for line in lines.values()))}
