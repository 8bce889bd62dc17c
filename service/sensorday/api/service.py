"""What the routes share: the store, the settings and the counters of one running service."""

import hashlib
import hmac

from starlette.requests import HTTPConnection

from sensorday.api.bodies import MemoryBudget
from sensorday.api.monitoring import Monitor
from sensorday.app.application import Store
from sensorday.domain.access import Grant
from sensorday.domain.errors import Unauthenticated
from sensorday.settings import Settings

_ADMIN = Grant("admin")


class Service:
    def __init__(self, settings: Settings, store: Store, admin_token: str) -> None:
        self.settings = settings
        self.store = store
        self.budget = MemoryBudget()
        self.monitor = Monitor(store)
        self._admin_hash = hashlib.sha256(admin_token.encode()).digest()

    async def authenticate(self, secret: str | None) -> Grant:
        if not secret:
            raise Unauthenticated("a token is needed; send the header Authorization: Bearer TOKEN")
        if hmac.compare_digest(hashlib.sha256(secret.encode()).digest(), self._admin_hash):
            return _ADMIN
        if grant := await self.store.tokens.grant(secret):
            return grant
        raise Unauthenticated("the token is unknown or revoked; make a new one with `sensorday token create`")

    def base_url(self, request: HTTPConnection) -> str:
        """The address at which the caller reaches the service."""
        return self.settings.public_url or str(request.base_url).rstrip("/")


def service_of(request: HTTPConnection) -> Service:
    service: Service = request.scope["sensorday"]
    return service


def bearer_token(authorization: str | None) -> str | None:
    scheme, _, secret = (authorization or "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None
