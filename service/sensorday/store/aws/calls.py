"""One call to DynamoDB or S3: its retries, and its errors in the service's own terms."""

import asyncio
import logging
import random
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

import aiohttp
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from botocore.parsers import ResponseParserError
from cachetools import TTLCache

from sensorday.core.errors import Unavailable
from sensorday.core.time_budget import OutOfTime, TimeBudget, current_budget, request_budget
from sensorday.store.ports import TableStats

T = TypeVar("T")

log = logging.getLogger(__name__)

_TRANSIENT_CODES = frozenset(
    {
        "ProvisionedThroughputExceededException",
        "ThrottlingException",
        "RequestLimitExceeded",
        "LimitExceededException",
        "Throttling",
        "TransactionConflictException",
        "ReplicatedWriteConflictException",
        "RequestTimeout",
        "RequestTimeoutException",
        "SlowDown",
        "OperationAborted",
        "ConditionalRequestConflict",
        # An upload that was damaged on its way.
        "BadDigest",
        "IncompleteBody",
        "XAmzContentSHA256Mismatch",
    }
)
# RuntimeError is the SDK's word for credentials that are still expired after a refresh.
_TRANSIENT_ERRORS = (TimeoutError, BotoCoreError, ResponseParserError, aiohttp.ClientError, OSError, RuntimeError)
_REMEDIES = {
    code: remedy
    for remedy, codes in {
        "check this machine's clock and the AWS credentials": (
            "RequestTimeTooSkewed",
            "InvalidSignatureException",
            "SignatureDoesNotMatch",
        ),
        "renew the service's AWS credentials": (
            "ExpiredToken",
            "ExpiredTokenException",
            "InvalidAccessKeyId",
            "NoCredentials",
            "UnrecognizedClientException",
        ),
        "run `sensorday init`": ("ResourceNotFoundException", "NoSuchBucket"),
        "it found the call invalid, and the service's log has its reason": ("ValidationException",),
    }.items()
    for code in codes
}
# Answers that callers ask for, and not faults.
_EXPECTED_CODES = frozenset({"ConditionalCheckFailedException", "404", "NoSuchKey", "NotFound"})
# An outage fails every call in the same way, and one line a minute says as much as thousands.
_logged_lately: TTLCache[tuple[str, str, str], bool] = TTLCache(maxsize=256, ttl=60)


class Refused(Unavailable):
    """AWS answered with an error that trying again at once will not cure."""

    def __init__(self, service: str, code: str) -> None:
        remedy = _REMEDIES.get(code, "check the service's permissions and resources; its log has AWS's own words")
        super().__init__(f"{service} refused the request ({code}); {remedy}")
        self.code = code


class DamagedAnswer(Exception):
    """An answer that failed its checksum or could not be read."""


def backoff_seconds(attempt: int) -> float:
    return random.uniform(0.5, 1) * min(0.02 * 2.0 ** min(attempt, 8), 0.5)


async def call(service: str, send: Callable[[], Awaitable[T]], stats: TableStats, *, retry: bool = True) -> T:
    """Sends until it works, the answer is final (`Refused`), or the time budget is spent (`Unavailable`)."""
    # A call that is not retried is a batch of several requests' writes, so no one request's budget limits it.
    budget = current_budget() if retry else TimeBudget()
    token = request_budget.set(budget)  # The transport gives time back to it.
    cause, attempt = "no answer", 0
    try:
        with suppress(OutOfTime), budget:
            while True:
                try:
                    return await send()
                except (ClientError, DamagedAnswer, *_TRANSIENT_ERRORS) as error:
                    cause = _transient_cause(service, error)
                if not retry:
                    break
                stats.retries += 1
                await asyncio.sleep(backoff_seconds(attempt))
                attempt += 1
    finally:
        request_budget.reset(token)
    raise Unavailable(f"{service} is slow, down or throttled ({cause}); send the request again")


def _transient_cause(service: str, error: Exception) -> str:
    """The error's code or type. Raises `Refused` unless trying again may help."""
    if isinstance(error, NoCredentialsError):
        raise Refused(service, "NoCredentials") from None
    if not isinstance(error, ClientError):
        _log_fault(service, type(error).__name__, str(error))
        return type(error).__name__
    code: str = error.response.get("Error", {}).get("Code") or "no error code"
    if code not in _EXPECTED_CODES:
        _log_fault(service, code, str(error), error.response.get("ResponseMetadata", {}).get("RequestId"))
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    if status < 500 and status not in (408, 429) and code not in _TRANSIENT_CODES:
        raise Refused(service, code) from error
    return code


def _log_fault(service: str, code: str, text: str, aws_request_id: str | None = None) -> None:
    """AWS's text names accounts, roles and tables, so it goes to the log and never to the client."""
    # The complaint about a wrong signature goes on to quote the signed headers, the session token among them.
    text = text.partition("\n")[0][:1000]
    # S3's addresses differ for each picture.
    if (key := (service, code, text.partition("://")[0])) not in _logged_lately:
        _logged_lately[key] = True
        log.warning("%s failed (%s): %s", service, code, text, extra={"fields": {"awsRequestId": aws_request_id}})
