"""The settings, read from the environment. docs/reference/commands.md describes each.

A field `some_name` is the variable SENSORDAY_SOME_NAME. A validator's `ValueError` is worded to follow that name.
"""

import re
from datetime import tzinfo
from pathlib import Path
from typing import Annotated, Any, Self

import platformdirs
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    InstanceOf,
    ValidationError,
    field_validator,
    model_validator,
)
from pydantic_settings import BaseSettings, SettingsConfigDict

from sensorday.core.device_settings import parse_age
from sensorday.core.errors import Invalid, Misconfigured
from sensorday.core.times import parse_zone
from sensorday.ingest.mqtt.status import Broker, parse_broker
from sensorday.notify.mail import Sender, parse_sender
from sensorday.notify.model import check_url
from sensorday.notify.smtp import MailServer, parse_mail_server

_PREFIX = "SENSORDAY_"


def _matching(pattern: str, remedy: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text, re.ASCII):
            raise ValueError(remedy)
        return text

    return AfterValidator(check)


def _check_age(age: str) -> str:
    parse_age(age)
    return age


_ADDRESS = _matching(
    r"https?://[\w.\[\]:-]+(?:/[\w.~%/-]*)?", "is not an address; write it like https://sensors.example.com"
)
_PING = _matching(r"(?i)https?://.*", "is not an address; write it like https://watcher.example.com/ping/SECRET")
_LOG_LEVEL = _matching("(?i)debug|info|warning|error", "is not a level; use one of debug, info, warning, error")
_SECRET = _matching(
    r"[!-~]{16,}", "needs 16 or more ASCII characters without spaces; make one with `openssl rand -hex 20`"
)
_TABLE = _matching(r"[\w.-]{3,255}|arn:.+", "is not a table's name; use 3 to 255 letters, digits, and any of _ . -")
_BUCKET = _matching(
    r"[\w.-]{3,63}|arn:.+", "is not a bucket's name; use 3 to 63 small letters, digits, dots and hyphens, with no s3://"
)

Age = Annotated[str, AfterValidator(_check_age)]
Url = Annotated[str, _ADDRESS, AfterValidator(lambda url: url.rstrip("/"))]
Words = Annotated[
    tuple[str, ...], BeforeValidator(lambda text: text.replace(",", " ").split() if isinstance(text, str) else text)
]
"""A list with commas or spaces between its entries."""
Origins = Annotated[Words, AfterValidator(lambda origins: tuple(origin.rstrip("/") for origin in origins))]
Folder = Annotated[Path, AfterValidator(lambda folder: folder.expanduser().absolute())]
Zone = Annotated[tzinfo, BeforeValidator(lambda zone: parse_zone(zone) if isinstance(zone, str) else zone)]


class Settings(BaseSettings):
    """Raises `Misconfigured` with the variable's name. `Settings.model_construct(...)` ignores the environment."""

    model_config = SettingsConfigDict(
        env_prefix=_PREFIX, enable_decoding=False, frozen=True, arbitrary_types_allowed=True
    )

    data_dir: Folder = Field(default_factory=lambda: platformdirs.user_data_path("sensorday", appauthor=False))
    table: Annotated[str, _TABLE] | None = None
    bucket: Annotated[str, _BUCKET] | None = None
    # The Python SDK reads only AWS_DEFAULT_REGION, where ECS and the other SDKs use AWS_REGION.
    region: str | None = Field(default=None, validation_alias="AWS_REGION")
    public_url: Url | None = None
    s3_public_url: Url | None = None
    timezone: Zone | None = None
    keep_readings: Age | None = None
    keep_pictures: Age | None = None
    cors_origins: Origins = ("*",)
    device_tags: Words = ()
    """The tags that name the device in line protocol. Empty: the usual ones."""
    heartbeat_url: Annotated[str, _PING, AfterValidator(check_url)] | None = Field(default=None, repr=False)
    smtp_url: Annotated[InstanceOf[MailServer], BeforeValidator(parse_mail_server)] | None = None
    mail_from: Annotated[InstanceOf[Sender], BeforeValidator(parse_sender)] | None = None
    mqtt_url: Annotated[InstanceOf[Broker], BeforeValidator(parse_broker)] | None = None
    mqtt_topics: str = ""
    mqtt_ca_file: Path | None = None
    mqtt_cert_file: Path | None = None
    mqtt_client_id: str | None = None
    log_level: Annotated[str, _LOG_LEVEL, AfterValidator(str.lower)] = "info"
    url: Url | None = None
    admin_token: Annotated[str, _SECRET] | None = Field(default=None, repr=False)
    token: str | None = Field(default=None, repr=False)

    @property
    def admin_token_file(self) -> Path:
        return self.data_dir / "admin-token"

    @property
    def address_file(self) -> Path:
        """Where `serve` leaves its address for the other commands. A service of each store may use the folder."""
        return self.data_dir / ("dynamodb-address" if self.table else "address")

    @model_validator(mode="before")
    @classmethod
    def _drop_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """An empty variable counts as unset."""
        stripped = {name: value.strip() if isinstance(value, str) else value for name, value in given.items()}
        return {name: value for name, value in stripped.items() if value != ""}

    @field_validator("*", mode="wrap")
    @classmethod
    def _name_the_variable(cls, value: Any, validate: Any, field: Any) -> Any:
        """Messages never quote the value, which may be a secret, unless one of the domain's parsers does."""
        variable = _PREFIX + field.field_name.upper()
        try:
            return validate(value)
        except Invalid as error:
            raise Misconfigured(f"{variable}: {error}") from None
        except ValidationError as error:
            fault = error.errors()[0]
            cause = fault["ctx"]["error"] if fault["type"] == "value_error" else f"is wrong: {fault['msg']}"
            raise Misconfigured(f"{variable} {cause}") from None

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if bool(self.table) != bool(self.bucket):
            raise Misconfigured(
                "only one of SENSORDAY_TABLE and SENSORDAY_BUCKET is set; "
                "set both for DynamoDB and S3, or neither for the embedded store"
            )
        if self.smtp_url and not self.mail_from:
            raise Misconfigured(
                "SENSORDAY_MAIL_FROM is not set; set it to an address that the mail server lets you send from"
            )
        if self.mqtt_url and not self.mqtt_topics.strip(", "):
            raise Misconfigured(
                "SENSORDAY_MQTT_TOPICS is not set; name what to read, such as zigbee2mqtt or farm/{device}/data"
            )
        if self.mqtt_url and not self.mqtt_url.uses_tls and (self.mqtt_ca_file or self.mqtt_cert_file):
            raise Misconfigured(
                "a certificate is set for MQTT, but SENSORDAY_MQTT_URL has no TLS; begin it with mqtts://"
            )
        return self
