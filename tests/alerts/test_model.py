"""Readings out of order, crashes at any write and a bad receiver, against a plain evaluation of the whole history."""

import random
from collections import defaultdict
from decimal import Decimal

import pytest

from sensorday.alerts.rules.model import Limit, Silence, State
from sensorday.core.errors import Unavailable
from sensorday.core.numbers import parse_number as number
from sensorday.core.times import MINUTE, SECOND
from tests.alerts.plain import plain_limit, plain_state
from tests.storage.replicas import draft

pytestmark = pytest.mark.anyio

DEVICES = ("a", "b", "c")
STEPS, STEP_SECONDS = 70, 12
WARM = Limit("t", above=number("5"), for_us=30 * SECOND, hysteresis=number("1.5"))
BAND = Limit("t", above=number("8"), below=number("0.5"))
DOOR = State("door", True, 40 * SECOND)


async def post_until_acknowledged(service, chance, drafts):
    while True:
        try:
            return await chance.choice(service.replicas).write(*drafts)
        except Unavailable:
            await service.start_missing()


MORE_SEEDS = [pytest.param(seed, 1 + seed % 2, "embedded", marks=pytest.mark.slow) for seed in (0, *range(2, 8))]


@pytest.mark.slow
@pytest.mark.parametrize(("seed", "replicas", "kind"), [(1, 2, "embedded"), *MORE_SEEDS, (8, 2, "dynalite")])
async def test_alerts_equal_a_plain_evaluation_and_every_change_is_told_once(simulate, seed, replicas, kind):
    chance, service = random.Random(seed), await simulate(replicas, kind)
    channels = (await service.channel("first"), await service.channel("second"))
    rules = {(await service.rule(condition, channels)).id: condition for condition in (WARM, BAND, DOOR)}
    await service.rule(Silence(25 * MINUTE), channels)
    service.answer = lambda _: chance.choice(["taken", "taken", "refused", "lost"])
    history, buffered = defaultdict(list), defaultdict(list)
    now = {device: {"t": Decimal(4), "door": False} for device in DEVICES}
    crashes = set()

    for _ in range(STEPS):
        for device, values in now.items():
            values["t"] = min(max(values["t"] + Decimal(chance.randint(-25, 25)) / 10, 0), 9)
            values["door"] ^= chance.random() < 0.2
            history[device].append((service.now_us, dict(values)))
            reading = draft(device, service.now_us, **values)
            if chance.random() < 0.25:
                buffered[device].append(reading)
            else:
                await post_until_acknowledged(service, chance, [reading])
            if buffered[device] and chance.random() < 0.2:
                chance.shuffle(buffered[device])
                count = chance.randint(1, len(buffered[device]))
                await post_until_acknowledged(service, chance, [buffered[device].pop() for _ in range(count)])
        if chance.random() < 0.15:
            chance.choice(service.replicas).wire.writes_until_crash = chance.randint(1, 20)
        crashes.update(service.replicas)
        await service.run(STEP_SECONDS, every=3)
        await service.start_missing()
    for readings in filter(None, buffered.values()):
        await post_until_acknowledged(service, chance, readings)
    for replica in service.replicas:
        replica.wire.writes_until_crash = None
    await service.start_missing()
    service.answer = lambda _: "taken"
    await service.run(150, every=3)
    await service.run(600, every=30)  # What is flapping settles.

    alerts = await service.alerts()
    expected = []
    for rule_id, condition in rules.items():
        for device, readings in history.items():
            series = [(time_us, values[condition.metric]) for time_us, values in readings]
            found = (
                plain_state(condition, series, service.now_us)
                if condition is DOOR
                else plain_limit(condition, series, is_overdue=True)
            )
            expected += [(rule_id, device, since, until, peak) for since, until, peak in found]
    standing = [alert for alert in alerts if alert.closed is None]
    assert len(expected) > 10 and len(crashes) > replicas + 2
    assert {
        (one.rule_id, one.device_id, one.since_us, one.until_us, one.peak is True or one.peak.as_decimal())
        for one in standing
    } == set(expected)
    assert len(standing) == len(expected)

    flapping = {alert.id for alert in alerts if alert.flapping}
    for channel in ("first", "second"):
        last_state, message_ids = {}, defaultdict(set)
        for message in {one.id: one for one in service.sent if one.channel == channel}.values():
            for alert in message.alerts:
                last_state[alert["id"]] = alert["state"]
                message_ids[alert["id"], alert["event"]].add(message.id)
        assert all(len(ids) <= 1 + (key in flapping and event == "firing") for (key, event), ids in message_ids.items())
        for alert in alerts:
            if (alert.closed is None and (alert.is_firing or not alert.flapping)) or alert.id in last_state:
                assert last_state[alert.id] == ("firing" if alert.is_firing else "resolved")
    assert service.leader.app.delivery.waiting == 0
