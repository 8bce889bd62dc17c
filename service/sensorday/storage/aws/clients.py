"""The request path's DynamoDB and S3 clients: opened once, and called with retries under a deadline."""

import asyncio
import random
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, nullcontext
from dataclasses import dataclass
from typing import Any, TypeVar

import aioboto3
import aiohttp
from aiobotocore.config import AioConfig
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, NoRegionError
from botocore.parsers import ResponseParserError

from sensorday.domain.errors import Misconfigured, Unavailable
from sensorday.runtime.allowance import Allowance, allowance
from sensorday.storage.aws.turns import Turns
from sensorday.storage.ports import TableStats

T = TypeVar("T")

NO_CREDENTIALS = "no AWS credentials were found; set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE"
NO_REGION = "no AWS region is set; set AWS_DEFAULT_REGION"
CONNECTIONS = 64

# A hung connection is given up on soon enough for a second attempt to finish.
_ATTEMPT_SECONDS = 2.0
_PASSING_CODES = frozenset(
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
_PASSING_ERRORS = (TimeoutError, BotoCoreError, ResponseParserError, aiohttp.ClientError, OSError, RuntimeError)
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
    }.items()
    for code in codes
}


class Refused(Unavailable):
    """AWS answered with an error that trying again at once will not cure."""

    def __init__(self, service: str, code: str) -> None:
        remedy = _REMEDIES.get(code, "check the service's permissions and resources")
        super().__init__(f"{service} refused the request ({code}); {remedy}")
        self.code = code


class DamagedAnswer(Exception):
    """An answer that failed its checksum or could not be read."""


@dataclass(frozen=True, slots=True)
class Clients:
    dynamodb: Any
    s3: Any
    signer: Any
    """Signs links for the address that browsers reach, and sends nothing."""
    open_signer: Callable[[str], Awaitable[Any]]
    """The same for another region."""
    has_temporary_credentials: bool


def backoff_seconds(attempt: int) -> float:
    return random.uniform(0.5, 1) * min(0.02 * 2.0 ** min(attempt, 8), 0.5)


def s3_options(has_own_endpoint: bool) -> dict[str, Any]:
    """SigV4 everywhere. Other servers than AWS want paths, and many refuse the SDK's checksum trailers."""
    if not has_own_endpoint:
        return {"signature_version": "s3v4", "s3": {"addressing_style": "virtual"}}
    checksums = dict.fromkeys(("request_checksum_calculation", "response_checksum_validation"), "when_required")
    return {"signature_version": "s3v4", "s3": {"addressing_style": "path"}, **checksums}


def is_aws_endpoint(url: str) -> bool:
    return url.rstrip("/").endswith((".amazonaws.com", ".amazonaws.com.cn", ".api.aws"))


@asynccontextmanager
async def open_clients(region: str | None, s3_public_url: str | None) -> AsyncIterator[Clients]:
    # The SDK's own retries would sleep for up to 25 s, so `call` does them.
    common = {"retries": {"mode": "standard", "total_max_attempts": 1}, "max_pool_connections": CONNECTIONS}
    async with AsyncExitStack() as stack:

        async def client(service: str, url: str | None = None, region: str | None = None, **options: Any) -> Any:
            config = AioConfig(**common, **options)
            return await stack.enter_async_context(session.client(service, region, endpoint_url=url, config=config))

        async def open_signer(region: str | None) -> Any:
            return await client("s3", s3_public_url, region, **s3_options(has_own_endpoint or bool(s3_public_url)))

        try:
            session = aioboto3.Session(region_name=region)
            credentials = await session.get_credentials()
            if credentials is None:
                raise Misconfigured(NO_CREDENTIALS)
            is_temporary = bool((await credentials.get_frozen_credentials()).token)
            dynamodb = await client("dynamodb", parameter_validation=False)
            s3 = await client("s3", **s3_options(False))
            if has_own_endpoint := not is_aws_endpoint(s3.meta.endpoint_url):
                s3 = await client("s3", **s3_options(True))
            signer = await open_signer(None) if s3_public_url else s3
        except NoRegionError:
            raise Misconfigured(NO_REGION) from None
        except (BotoCoreError, ClientError, ValueError) as error:
            raise Misconfigured(f"the AWS settings cannot be used ({error}); check the AWS_* variables") from None
        yield Clients(dynamodb, s3, signer, open_signer, is_temporary)


async def call(
    service: str,
    send: Callable[[], Awaitable[T]],
    stats: TableStats,
    *,
    extra_seconds: float = 0,
    retry: bool = True,
    turns: Turns | None = None,
) -> T:
    """Sends until it works, the answer is final (`Refused`), or the time is up (`Unavailable`)."""
    loop = asyncio.get_running_loop()
    # A call that is not retried is a batch of several requests' writes, so no one request's time limits it.
    with allowance() if retry and not extra_seconds else Allowance() as seconds:
        give_up = loop.time() + seconds + extra_seconds
        attempt = 0
        while True:
            try:
                async with (
                    turns.take(give_up - loop.time()) if turns else nullcontext(),
                    asyncio.timeout_at(min(loop.time() + _ATTEMPT_SECONDS + extra_seconds, give_up)),
                ):
                    return await send()
            except (ClientError, DamagedAnswer, *_PASSING_ERRORS) as error:
                cause = _passing_cause(service, error)
            pause = backoff_seconds(attempt)
            if not retry or loop.time() + pause >= give_up:
                raise Unavailable(f"{service} is slow, down or throttled ({cause}); send the request again")
            attempt += 1
            stats.retries += 1
            await asyncio.sleep(pause)


def _passing_cause(service: str, error: Exception) -> str:
    """Raises `Refused` unless the error may pass."""
    if isinstance(error, NoCredentialsError):
        raise Refused(service, "NoCredentials") from None
    if not isinstance(error, ClientError):
        return type(error).__name__
    code: str = error.response.get("Error", {}).get("Code") or "no error code"
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    if status < 500 and status not in (408, 429) and code not in _PASSING_CODES:
        raise Refused(service, code) from error
    return code
