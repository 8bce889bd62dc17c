"""Pages of a list that is held whole, oldest first."""

from collections.abc import Iterable
from typing import Protocol, TypeVar

from sensorday.api.dependencies import Caller, Cursor, Limit
from sensorday.api.models import Shape
from sensorday.api.signing import read_cursor, write_cursor


class Created(Protocol):
    @property
    def id(self) -> str: ...

    @property
    def created_us(self) -> int: ...


T = TypeVar("T", bound=Created)


class PageParameters(Shape):
    limit: Limit
    cursor: Cursor


def page_of(
    caller: Caller, question: object, records: Iterable[T], params: PageParameters
) -> tuple[list[T], str | None]:
    """The page, and its `nextCursor`."""
    secret = caller.app.identity.secret
    after = tuple(read_cursor(secret, question, params.cursor)) if params.cursor else (-1, "")
    rest = sorted((one for one in records if _position(one) > after), key=_position)
    page = rest[: params.limit]
    return page, write_cursor(secret, question, _position(page[-1])) if len(rest) > len(page) else None


def _position(record: Created) -> tuple[int, str]:
    return record.created_us, record.id
