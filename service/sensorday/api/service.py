"""What the routes share: the application, the settings and the counters of one running service."""

from collections.abc import Awaitable, Callable

from starlette.requests import HTTPConnection

from sensorday.api.bodies import MemoryBudget
from sensorday.api.monitoring import Monitor
from sensorday.app.application import Application
from sensorday.domain.broker import BrokerStatus
from sensorday.settings import Settings


class Service:
    def __init__(self, settings: Settings, app: Application) -> None:
        self.settings = settings
        self.app = app
        self.budget = MemoryBudget()
        self.monitor = Monitor(app)
        self.broker_status: Callable[[], Awaitable[BrokerStatus]] | None = None
        """Set if the service subscribes to an MQTT broker."""

    def base_url(self, request: HTTPConnection) -> str:
        """The address at which the caller reaches the service."""
        return self.settings.public_url or str(request.base_url).rstrip("/")


def service_of(request: HTTPConnection) -> Service:
    service: Service = request.scope["sensorday"]
    return service


def bearer_token(authorization: str | None) -> str | None:
    scheme, _, secret = (authorization or "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None
