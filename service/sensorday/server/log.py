"""The log: one JSON object a line on standard error."""

import json
import logging
import sys

from sensorday.api.monitoring import request_id
from sensorday.domain.times import format_time


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_time(int(record.created * 1000) * 1000),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip(),
            "requestId": request_id.get(),
            **getattr(record, "fields", {}),
            "exception": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return json.dumps({key: value for key, value in line.items() if value is not None})


def set_up_logging(level: str) -> None:
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    # Libraries stay at warning whatever the level: their debug lines hold signed headers and full addresses.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("sensorday").setLevel(level.upper())
    # The API cuts a broken download by leaving its response incomplete, and has logged the cause itself.
    logging.getLogger("uvicorn.error").addFilter(lambda record: "without completing response" not in str(record.msg))
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
