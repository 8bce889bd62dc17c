"""The readings that every system gets: four values that move as a random walk."""

import random
from collections.abc import Iterator
from decimal import Decimal

METRICS = ("temperature", "humidity", "pressure", "co2")
DEVICES = 100

Values = tuple[str, ...]


def walk(seed: int) -> Iterator[Values]:
    """Each value moves by one or two steps of its second decimal. Every seed starts at levels of its own."""
    rng = random.Random(seed)
    levels = [level + rng.randrange(-500, 500) for level in (2100, 5500, 101300, 61200)]
    while True:
        levels = [level + rng.choice((-2, -1, 1, 2)) for level in levels]
        yield tuple(str(Decimal(level).scaleb(-2)) for level in levels)


def json_reading(device: str, time_ms: object, values: Values) -> str:
    fields = ",".join(f'"{name}":{value}' for name, value in zip(METRICS, values, strict=True))
    return f'{{"deviceId":"{device}","timestamp":{time_ms},"values":{{{fields}}}}}'


def line(device: str, time_ms: object, values: Values) -> str:
    fields = ",".join(f"{name}={value}" for name, value in zip(METRICS, values, strict=True))
    return f"env,device={device} {fields} {time_ms}"


def body(form: str, readings: list[tuple[str, object, Values]]) -> str:
    if form == "lines":
        return "\n".join(line(*reading) for reading in readings)
    texts = [json_reading(*reading) for reading in readings]
    return texts[0] if len(texts) == 1 else f"[{','.join(texts)}]"


def bucket_stats(day: list[Values], size: int = 300) -> dict[str, dict[str, list[float]]]:
    """The right answer for a day at 1 Hz in five minutes, or for buckets of another size."""
    stats = {}
    for place, name in enumerate(METRICS):
        buckets = [[float(values[place]) for values in day[start : start + size]] for start in range(0, len(day), size)]
        means = [sum(bucket) / len(bucket) for bucket in buckets]
        stats[name] = {"min": list(map(min, buckets)), "mean": means, "max": list(map(max, buckets))}
    return stats
