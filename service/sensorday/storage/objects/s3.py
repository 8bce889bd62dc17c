"""The object store on S3."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from sensorday.domain.errors import Misconfigured, Unavailable
from sensorday.domain.limits import MAX_IMAGE_BYTES
from sensorday.runtime.allowance import allowance, shared_allowance
from sensorday.storage.aws.clients import Clients, Refused, call
from sensorday.storage.ports import TableStats, transfer_seconds

T = TypeVar("T")

_LINK_SECONDS = 3600
# A link dies with the credentials that signed it, and the SDK renews a role's only ten minutes before their end.
_TEMPORARY_LINK_SECONDS = 600
_DOUBT_SECONDS = 1
_ABSENT = ("404", "NoSuchKey", "NotFound")


class Bucket:
    def __init__(self, clients: Clients, name: str, stats: TableStats) -> None:
        self._s3 = clients.s3
        self._signer = clients.signer
        self._open_signer = clients.open_signer
        self._name = name
        self._stats = stats
        self._link_seconds = _TEMPORARY_LINK_SECONDS if clients.has_temporary_credentials else _LINK_SECONDS

    async def put(self, key: str, data: bytes, content_type: str, spare_seconds: float = 0) -> None:
        request = {"Body": data, "ContentType": content_type, "CacheControl": "private, max-age=3600"}
        extra_seconds = transfer_seconds(len(data)) + spare_seconds
        await self._call(lambda: self._s3.put_object(Bucket=self._name, Key=key, **request), extra_seconds)

    async def get(self, key: str) -> bytes | None:
        async def download() -> bytes:
            body = (await self._s3.get_object(Bucket=self._name, Key=key))["Body"]
            async with body:
                return bytes(await body.read())

        return await self._unless_absent(download, transfer_seconds(MAX_IMAGE_BYTES))

    async def exists(self, key: str) -> bool:
        return await self._unless_absent(lambda: self._s3.head_object(Bucket=self._name, Key=key)) is not None

    async def delete(self, key: str) -> None:
        await self._unless_absent(lambda: self._s3.delete_object(Bucket=self._name, Key=key))

    async def link(self, key: str) -> tuple[str, int]:
        def sign() -> Awaitable[str]:
            target = {"Bucket": self._name, "Key": key}
            return self._signer.generate_presigned_url("get_object", target, self._link_seconds)  # type: ignore[no-any-return]

        return await call("S3", sign, self._stats), self._link_seconds

    async def check(self) -> None:
        try:
            answer = await call("S3", lambda: self._s3.head_bucket(Bucket=self._name), self._stats)
        except Refused as error:
            if error.code in (*_ABSENT, "NoSuchBucket"):
                raise Misconfigured(f"the bucket {self._name} does not exist; run `sensorday init`") from None
            raise Misconfigured(
                f"S3 refused access to the bucket {self._name} ({error.code}); "
                "check the AWS credentials and region, and that they allow s3:ListBucket"
            ) from None
        # The SDK follows a bucket to its region in calls, but not in the links that it signs.
        region = answer.get("BucketRegion")
        if region and region != self._signer.meta.region_name:
            self._signer = await self._open_signer(region)

    async def _unless_absent(self, send: Callable[[], Awaitable[T]], extra_seconds: float = 0) -> T | None:
        try:
            return await self._call(send, extra_seconds)
        except Refused as error:
            if error.code in _ABSENT:
                return None
            raise

    async def _call(self, send: Callable[[], Awaitable[T]], extra_seconds: float) -> T:
        """A transfer gets its `extra_seconds` only if S3 answers meanwhile, so an outage is known as soon as ever."""
        if not extra_seconds:
            result = await call("S3", send, self._stats)
            allowance().earn(1)
            return result
        transfer = asyncio.ensure_future(call("S3", send, self._stats, extra_seconds=extra_seconds))
        try:
            with shared_allowance(), allowance():
                await asyncio.wait([transfer], timeout=_DOUBT_SECONDS)
                if not transfer.done():
                    await self._probe(transfer)
            return await transfer
        finally:
            transfer.cancel()

    async def _probe(self, transfer: asyncio.Future[Any]) -> None:
        probe = asyncio.ensure_future(self.check())
        try:
            await asyncio.wait([transfer, probe], return_when=asyncio.FIRST_COMPLETED)
            if probe.done() and (error := probe.exception()) and not transfer.done():
                raise Unavailable("S3 is slow, down or closed to the service; send the request again") from error
        finally:
            probe.cancel()
