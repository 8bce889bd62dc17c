"""Kinds of devices, each reading of which arrives up to a second after its time, and a way to store them."""

import random
from itertools import islice

from sensorday.core.numbers import parse_number
from sensorday.core.times import DAY, HOUR, MINUTE, SECOND
from sensorday.store.layout import reading_item
from sensorday.store.ports import Batch


def _walks(chance, names):
    """Each value moves by one or two steps of its second decimal."""
    levels = {name: chance.randrange(1000, 100_000) for name in names}
    while True:
        levels = {name: level + chance.choice((-2, -1, 1, 2)) for name, level in levels.items()}
        yield {name: parse_number(f"{level}e-2") for name, level in levels.items()}


def _usual(chance):
    return _walks(chance, ["temperature", "humidity", "pressure", "co2"])


def _wide(chance):
    return _walks(chance, [f"channel{n}" for n in range(42)])


def _sparse(chance):
    walks = {name: _walks(chance, [name]) for name in (f"register{n}" for n in range(200))}
    while True:
        yield {name: next(walks[name])[name] for name in chance.sample(list(walks), 3)}


def _text(chance):
    states = ["idle", "cooling", "defrosting", "door open"]
    for values in _walks(chance, ["temperature"]):
        yield values | {"state": chance.choice(states), "log": f"compressor ran for {chance.randrange(900)} s " * 4}


def _floats(chance):
    """One value in twenty went through a float on its way."""
    for values in _usual(chance):
        yield {
            n: parse_number(f"{v.as_decimal():.2f}0000000000002") if chance.random() < 0.05 else v
            for n, v in values.items()
        }


SHAPES = {
    "four values a minute": (_usual, MINUTE),
    "42 values a minute": (_wide, MINUTE),
    "3 of 200 metrics a minute": (_sparse, MINUTE),
    "four values at 10 Hz": (_usual, SECOND // 10),
    "four values an hour": (_usual, HOUR),
    "a value and 120 characters a minute": (_text, MINUTE),
    "four values a minute, some with float noise": (_floats, MINUTE),
}


def shaped_batches(shape, device_id, start_us, count):
    """Batches of up to 500 readings."""
    make, step_us = SHAPES[shape]
    chance, batches = random.Random(shape), {}
    for place, values in enumerate(islice(make(chance), count)):
        time_us = start_us + place * step_us
        item = reading_item(device_id, time_us, values, None, None, time_us + chance.randrange(SECOND))
        batches.setdefault((time_us // DAY, place // 500), Batch(device_id, time_us // DAY)).add(item, time_us)
    return list(batches.values())
