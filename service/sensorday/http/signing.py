"""Cursors and image links, which the service signs so that it can trust them when they come back."""

import base64
import hmac
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import msgspec

from sensorday.core.errors import Invalid

_SIGNATURE_BYTES = 16


def signature(secret: bytes, *parts: Any) -> bytes:
    return hmac.digest(secret, msgspec.json.encode(parts), "sha256")[:_SIGNATURE_BYTES]


@dataclass(frozen=True, slots=True)
class Cursors:
    """Those of one question. The question does not travel in a cursor, but the cursor fits no other."""

    secret: bytes
    question: object

    def write(self, state: object) -> str | None:
        """The `nextCursor`: None if there is no state to go on from."""
        if not state:
            return None
        payload = msgspec.json.encode(state)
        signed = payload + signature(self.secret, "cursor", self.question, payload)
        return base64.urlsafe_b64encode(signed).decode().rstrip("=")

    def read(self, cursor: str | None) -> Any:
        """The state that `write` was given, or None for the first page."""
        if not cursor:
            return None
        with suppress(ValueError, TypeError, RecursionError, msgspec.DecodeError):
            state = msgspec.json.decode(base64.urlsafe_b64decode(cursor + "==")[:-_SIGNATURE_BYTES])
            if hmac.compare_digest(self.write(state) or "", cursor):
                return state
        raise foreign_cursor()


def foreign_cursor() -> Invalid:
    return Invalid("the cursor is damaged or belongs to another request; repeat the same request with its nextCursor")
