"""Which of Zigbee2MQTT's old messages count as news of their device."""

import asyncio
import json
import time

import pytest

from sensorday.formats.line_protocol import DEVICE_TAGS
from sensorday.formats.mqtt_topics import parse_routes
from sensorday.mqtt.inbox import Inbox, Message
from sensorday.mqtt.storing import MessageWriter
from tests.operations.stores import in_process


@pytest.mark.anyio
async def test_backlog_is_live_and_a_cached_state_is_not(new_backend):
    async with in_process(new_backend("embedded")) as (app, _):
        told, inbox, done = [], Inbox(parse_routes("zigbee2mqtt")), asyncio.Event()
        app.ingest.listeners.append(lambda stored: told.append(stored.is_live))
        writing, now = asyncio.create_task(MessageWriter(app, inbox, DEVICE_TAGS).run(done.set)), int(time.time())
        for hours_ago in (264, 264, 2, 2, 0):
            payload = json.dumps({"t": 4, "last_seen": now - 3600 * hours_ago}).encode()
            message = Message(None, None, "zigbee2mqtt/d", payload)
            inbox.add(message, is_retained=False, is_redelivery=False, subscriptions=[])
            await done.wait()
            done.clear()
        writing.cancel()
    assert told == [False, False, True, False, True]
