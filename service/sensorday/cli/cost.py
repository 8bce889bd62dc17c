"""`sensorday cost`."""

import json
import math
from contextlib import suppress
from dataclasses import asdict, replace
from typing import Annotated

import typer

from sensorday.core.device_settings import FOREVER, parse_age
from sensorday.core.errors import Invalid, shown
from sensorday.core.limits import MAX_IMAGE_BYTES
from sensorday.core.readings import Draft
from sensorday.core.times import HOUR, SECOND

_READING = '{"temperature": 21.37, "humidity": 48.2, "pressure": 1013.25, "battery": 3.71}'


def cost(
    devices: Annotated[int, typer.Option(min=1, max=10**9, help="How many devices there are.")] = 1,
    every: Annotated[str, typer.Option(help="The time between a device's readings: 10s, 5m, 1h.")] = "60s",
    reading: Annotated[str, typer.Option(help="A typical reading, as JSON.")] = _READING,
    images_per_day: Annotated[float, typer.Option(min=0, max=10**6, help="For each device.")] = 0,
    image_kb: Annotated[int, typer.Option(min=1, max=MAX_IMAGE_BYTES // 1024, help="The size of one.")] = 100,
    charts_per_day: Annotated[float, typer.Option(min=0, max=10**6, help="Charts of a past day, for each device.")] = 1,
    replicas: Annotated[int, typer.Option(min=1, max=10**4, help="Copies of the service.")] = 1,
    groups: Annotated[bool, typer.Option(help="Whether devices are in groups, which has its own index.")] = True,
    keep_readings: Annotated[str, typer.Option(help="The age at which they are deleted, such as 800d.")] = FOREVER,
    keep_pictures: Annotated[str, typer.Option(help="Likewise, such as 30d.")] = FOREVER,
    months: Annotated[
        float | None, typer.Option(min=0, max=1200, help="Months since the start. Default: 12, or the longest age.")
    ] = None,
    utilization: Annotated[float, typer.Option(min=0.01, max=1, help="The share of provisioned capacity used.")] = 0.7,
    price: Annotated[list[str] | None, typer.Option(metavar="NAME=NUMBER", help="Override a price.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, with the prices and a day's usage.")] = False,
) -> None:
    """Estimate a fleet's monthly bill for DynamoDB and S3. Needs no AWS account."""
    from sensorday.cost.bill import MONTH_HOURS, PRICES_AS_OF, Prices, monthly_bill
    from sensorday.cost.usage import Workload, daily_usage

    overrides = dict(_price(text, asdict(Prices())) for text in price or ())
    prices = Prices(**overrides)
    load = Workload(
        devices, _seconds(every), _sample(reading), images_per_day, image_kb * 1024, charts_per_day, replicas, groups
    )
    ages = _age("--keep-readings", keep_readings), _age("--keep-pictures", keep_pictures)
    kept = [math.inf if age is None else age / (MONTH_HOURS * HOUR) for age in ages]
    months = max([12, *(one for one in kept if one < math.inf)]) if months is None else months
    reached = [age if age_months <= months else None for age, age_months in zip(ages, kept, strict=True)]
    usage = daily_usage(replace(load, readings_age_us=reached[0], pictures_age_us=reached[1]))
    months, image_months = min(months, kept[0]), min(months, *kept)
    lines = monthly_bill(usage, prices, months, image_months, utilization)
    on_demand, provisioned = sum(line.on_demand for line in lines), sum(line.provisioned for line in lines)
    if as_json:
        bill = {line.name: {"on_demand": line.on_demand, "provisioned": line.provisioned} for line in lines}
        bill["total"] = {"on_demand": on_demand, "provisioned": provisioned}
        report = {"bill": bill, "daily_usage": asdict(usage), "prices": asdict(prices), "prices_as_of": PRICES_AS_OF}
        print(json.dumps(report, indent=2))
        return
    print(
        f"Devices: {devices:,}. A reading of {usage.reading_bytes:,} bytes every {every}. "
        f"Months stored: {round(months, 1):g}.\n"
    )
    print(f"{'US$ a month':<12}{'':>28}{'On demand':>14}{'Provisioned':>14}")
    rows = [(line.name.capitalize(), line.quantity, line.on_demand, line.provisioned) for line in lines]
    for name, quantity, *dollars in [*rows, ("Total", "", on_demand, provisioned)]:
        print(f"{name:<12}{quantity:>28}{dollars[0]:>14,.2f}{dollars[1]:>14,.2f}")
    changed = f", with your {', '.join(overrides)}" if overrides else ""
    print(f"\nPrices: {PRICES_AS_OF}{changed}. Not included: servers, data transfer, tax.")


def _seconds(every: str) -> float:
    from sensorday.query.series import parse_interval

    try:
        return parse_interval(every) / SECOND
    except Invalid:
        raise Invalid(f"--every {shown(every)} is not a period; use a whole number and s, m, h or d") from None


def _age(option: str, text: str) -> int | None:
    try:
        return parse_age(text)
    except Invalid as error:
        raise Invalid(f"{option}: {error}") from None


def _sample(reading: str) -> Draft:
    from sensorday.ingest.formats.json_readings import read_readings

    try:
        entries = list(read_readings(reading.encode(errors="replace")))
    except Invalid as error:
        raise Invalid(f"--reading: {error}") from None
    if len(entries) == 1 and not isinstance(entries[0], Draft):
        raise Invalid(f"--reading: {entries[0].reason}")
    if len(entries) != 1 or not isinstance(entries[0], Draft) or not entries[0].values:
        raise Invalid('--reading is not one reading with a value; give one such as {"temperature": 21.5}')
    return entries[0]


def _price(text: str, known: dict[str, float]) -> tuple[str, float]:
    name, _, amount = text.partition("=")
    if name not in known:
        raise Invalid(f"{shown(name)} is not a price; use one of {', '.join(known)}")
    with suppress(ValueError):
        if 0 <= (number := float(amount)) < math.inf:
            return name, number
    raise Invalid(f"--price {shown(text)} has no amount; write it like {name}={known[name]}")
