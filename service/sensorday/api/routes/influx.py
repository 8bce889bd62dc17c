"""InfluxDB's write API, 1.x and 2.x, with the probes that its clients make before they write."""

import base64
import logging
import re
from collections.abc import Callable
from contextlib import suppress
from http import HTTPStatus
from typing import Any, Literal
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from pydantic import Field

from sensorday.api.errors import status_headers, status_of
from sensorday.api.models import Shape
from sensorday.api.openapi import BEARER, parameter, problems
from sensorday.api.posting import Post, rejections_in_words
from sensorday.api.service import service_of
from sensorday.domain.errors import Invalid, Misconfigured, SensordayError, Unauthenticated, Unavailable
from sensorday.formats.export import encode_json
from sensorday.formats.line_protocol import DEVICE_TAGS, PRECISIONS, read_body
from sensorday.formats.series_names import bucket_name

log = logging.getLogger(__name__)

router = APIRouter(tags=["influxdb"], responses=problems(503))

# The first release that had both write routes. Some clients look for the header, and some parse it.
_VERSION = "1.8.0"
_HEADERS = {"X-Influxdb-Version": _VERSION, "X-Influxdb-Build": "Sensorday"}
_V2_CODES = {400: "invalid", 413: "request too large", 422: "unprocessable entity", 503: "unavailable"}
_MAX_DEVICE_TAGS = 16
_MAX_STATEMENT_BYTES = 4096
_CREATE_DATABASE = re.compile(r"\s*+CREATE\s++DATABASE\s[^;]++;?\s*+", re.IGNORECASE)
_SHOW_DATABASES = re.compile(r"\s*+SHOW\s++DATABASES\s*+;?\s*+", re.IGNORECASE)
_DATABASES = {"series": [{"name": "databases", "columns": ["name"], "values": [["sensorday"]]}]}


class InfluxError(Shape):
    error: str


class InfluxV2Error(Shape):
    code: str = Field(examples=["invalid"])
    message: str


class InfluxResults(Shape):
    results: list[dict[str, Any]] = Field(examples=[[{"statement_id": 0}]])


class InfluxVersion(Shape):
    version: str = Field(examples=[_VERSION])


class InfluxHealth(InfluxVersion):
    name: Literal["influxdb"]
    message: str
    status: Literal["pass", "fail"]
    checks: list[str]


def _errors(model: type[Shape], *more: int) -> dict[int | str, dict[str, Any]]:
    """The usual faults in InfluxDB's shape. An overloaded service answers before the route, in its own."""
    errors = problems(400, 401, 403, 408, 413, 503)
    for status, error in errors.items():
        error["model"] = model
        if status != 503:
            del error["content"]
    return errors | {status: {"model": model, "description": "Some lines are rejected."} for status in more}


def _described(*parameters: dict[str, Any], body: tuple[str, dict[str, Any]] | None = None) -> dict[str, Any]:
    password = parameter("p", "The token. It may also come as `Token …`, `Bearer …` or a Basic password.")
    described = {**BEARER, "parameters": [*parameters, password]}
    return described | ({"requestBody": {"content": {body[0]: {"schema": body[1]}}}} if body else {})


_WRITE = _described(
    parameter("precision", "The unit of the timestamps.", enum=list(PRECISIONS), default="ns"),
    parameter("deviceTags", "The tags that may name the device, best first, with commas.", examples=["host"]),
    parameter("historic", "Accept times before 2001, and keep times whatever the device's clock.", type="boolean"),
    body=("text/plain", {"type": "string", "examples": ["room,device=gh-1 temperature=21.5"]}),
)
_STATEMENT = parameter("q", "`CREATE DATABASE …` or `SHOW DATABASES`.", examples=["SHOW DATABASES"])
_FORM = ("application/x-www-form-urlencoded", {"type": "object", "properties": {"q": {"type": "string"}}})


@router.post("/write", status_code=204, responses=_errors(InfluxError), openapi_extra=_WRITE)
async def influx_write(request: Request) -> Response:
    """Stores line protocol. After a 400 that names lines, the other lines are kept."""
    return await _write(request, _v1_error, 400)


@router.post("/api/v2/write", status_code=204, responses=_errors(InfluxV2Error, 422), openapi_extra=_WRITE)
async def influx_v2_write(request: Request) -> Response:
    """Stores line protocol. After a 422 the lines that are not rejected are kept."""
    return await _write(request, _v2_error, 422)


_QUERY: dict[str, Any] = {"response_model": InfluxResults, "responses": _errors(InfluxError)}


@router.get("/query", openapi_extra=_described(_STATEMENT), operation_id="influx_get_query", **_QUERY)
@router.post("/query", openapi_extra=_described(_STATEMENT, body=_FORM), **_QUERY)
async def influx_query(request: Request) -> Response:
    """Answers the two statements that clients send before they write. There is no query language."""
    post = Post(request)
    try:
        await _authorize(post)
        form = dict(parse_qsl((await post.body())[:_MAX_STATEMENT_BYTES].decode("latin-1")))
        statement = post.query.get("q") or form.get("q", "")
        if _CREATE_DATABASE.fullmatch(statement):
            return _json({"results": [{"statement_id": 0}]})
        if _SHOW_DATABASES.fullmatch(statement):
            return _json({"results": [{"statement_id": 0, **_DATABASES}]})
        raise Invalid("Sensorday has no query language; read from /v1/devices/{deviceId}/readings or /series")
    except SensordayError as error:
        return _refusal(error, _v1_error)


@router.head("/ping", status_code=204, operation_id="influx_head_ping")
@router.get(
    "/ping",
    status_code=204,
    responses={200: {"model": InfluxVersion, "description": "With `verbose=true`."}},
    openapi_extra={"parameters": [parameter("verbose", "Answer 200 and a version.", type="boolean")]},
)
async def influx_ping(request: Request) -> Response:
    """The process is up."""
    if request.method == "GET" and request.query_params.get("verbose", "").lower() not in ("", "0", "false"):
        return _json({"version": _VERSION})
    return Response(status_code=204, headers=_HEADERS)


@router.get("/health", response_model=InfluxHealth, responses={503: {**problems(503)[503], "model": InfluxHealth}})
async def influx_health(request: Request) -> Response:
    """The stores answer."""
    health = {"name": "influxdb", "message": "ready for writes", "status": "pass", "checks": [], "version": _VERSION}
    try:
        await service_of(request).monitor.check_stores()
    except (Unavailable, Misconfigured):
        return _json(health | {"message": "the store does not answer; the log has the cause", "status": "fail"}, 503)
    return _json(health)


async def _write(request: Request, error_response: Callable[[int, str], Response], rejected_status: int) -> Response:
    try:
        with Post(request) as post:
            await _authorize(post)
            # Clients add parameters of their own (db, rp, org, bucket, consistency), so none is unknown here.
            post.read_options(post.query.keys() - {"historic"})
            precision = post.query.get("precision") or "ns"
            bucket = bucket_name(post.query.get("bucket") or post.query.get("db", ""), post.query.get("rp", ""))
            body = await post.body()
            numbers, entries = read_body(body, precision, _device_tags(post), post.sender.scope.device_id, bucket)
            verdict = await post.ingest(entries)
    except SensordayError as error:
        return _refusal(error, error_response)
    if verdict.rejected:
        words = rejections_in_words(verdict, lambda index: f"line {numbers[index]}")
        # Telegraf looks for "partial write" to know that sending the batch again is no use.
        return error_response(rejected_status, f"partial write: {words} dropped={len(verdict.rejected)}")
    return Response(status_code=204, headers=_HEADERS)


async def _authorize(post: Post) -> None:
    """Clients fill in defaults such as root:root beside the real token, so each place that has one is tried."""
    scheme, _, credential = post.header(b"authorization").partition(" ")
    credential = credential.strip() if scheme.lower() in ("token", "bearer", "basic") else ""
    if scheme.lower() == "basic":
        try:
            credential = base64.b64decode(credential).decode().partition(":")[2]
        except ValueError:
            credential = ""
    # No token has a space, so one in the query was a plus sign.
    in_query = post.query.get("p", "").replace(" ", "+")
    if not (secrets := [secret for secret in (credential.partition(":")[2], credential, in_query) if secret]):
        raise Unauthenticated("a token is needed; give a Sensorday write token as the password or token")
    for secret in secrets[:-1]:
        with suppress(Unauthenticated):
            return await post.authorize(secret)
    return await post.authorize(secrets[-1])


def _device_tags(post: Post) -> tuple[str, ...]:
    if "deviceTags" not in post.query:
        return post.service.settings.device_tags or DEVICE_TAGS
    tags = tuple(post.query["deviceTags"].replace(",", " ").split())
    if len(tags) > _MAX_DEVICE_TAGS:
        raise Invalid(f"deviceTags lists over {_MAX_DEVICE_TAGS} tags; name only those that hold a device")
    return tags


def _refusal(error: SensordayError, error_response: Callable[[int, str], Response]) -> Response:
    status = status_of(error)
    if status == 503:
        log.warning("%s", error)
    return error_response(status, str(error))


def _v1_error(status: int, message: str) -> Response:
    return _json({"error": message}, status)


def _v2_error(status: int, message: str) -> Response:
    code = _V2_CODES.get(status) or HTTPStatus(status).phrase.lower()
    return _json({"code": code, "message": message}, status)


def _json(body: object, status: int = 200) -> Response:
    return Response(encode_json(body), status, _HEADERS | status_headers(status), "application/json")
