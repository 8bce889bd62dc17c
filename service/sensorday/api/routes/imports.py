"""Imports: the routes that `sensorday import` calls, and those that take a whole file from the dashboard."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import TYPE_CHECKING, Annotated, Any

from fastapi import Path, Query, Response
from starlette.responses import StreamingResponse

from sensorday.api import import_models, models
from sensorday.api.bodies import read_body
from sensorday.api.dependencies import (
    Admin,
    Caller,
    Cursor,
    DevicePath,
    Limit,
    NoParameters,
    Writer,
    json_response,
    token_router,
)
from sensorday.api.import_models import FileParameters
from sensorday.api.openapi import BEARER, problems, ref, request_body
from sensorday.api.service import service_of
from sensorday.api.signing import read_cursor, write_cursor
from sensorday.domain.errors import Invalid, SensordayError
from sensorday.domain.imports import Import
from sensorday.domain.limits import MAX_BODY_BYTES
from sensorday.domain.origins import Origin
from sensorday.domain.times import format_time, parse_zone
from sensorday.formats.export import encode_json
from sensorday.importer.destination import FileSettings
from sensorday.importer.options import parse_options
from sensorday.importer.questions import Question

if TYPE_CHECKING:
    from sensorday.app.imports.uploads import Uploads
    from sensorday.importer.run.plan import ImportPlan

router = token_router("imports")

ImportPath = Annotated[str, Path(alias="id")]
_FILE = BEARER | request_body({"application/octet-stream": {"type": "string", "format": "binary"}})
_NDJSON = "application/x-ndjson"


class ImportParameters(models.Shape):
    deviceId: models.DeviceId | None = None
    limit: Limit
    cursor: Cursor


@router.post(
    "/v1/imports",
    status_code=201,
    response_model=import_models.NewImport,
    responses=problems(408, 413),
    openapi_extra=BEARER | request_body({"application/json": ref(import_models.ImportRequest)}),
)
async def start_import(caller: Writer, _: NoParameters) -> Response:
    """Starts an import, whose readings are then posted with `importId`. An admin's fills in zones and units."""
    body = await caller.json(import_models.ImportRequest, MAX_BODY_BYTES)
    zone = None if body.timezone is None else str(parse_zone(body.timezone))
    origins = {
        device_id: {name: _origin(place) for name, place in body.origins.get(device_id, {}).items()}
        for device_id in body.devices
    }
    wanted = FileSettings(body.devices, origins, zone, body.statesZone)
    started, notes = await caller.app.imports.start(caller.grant, body.file, wanted)
    return json_response(_json_import(started) | {"notes": notes}, 201)


@router.post(
    "/v1/imports/{id}/finish",
    response_model=import_models.Import,
    responses=problems(408, 413),
    openapi_extra=BEARER | request_body({"application/json": ref(import_models.ImportEnd)}),
)
async def finish_import(caller: Writer, import_id: ImportPath, _: NoParameters) -> Response:
    """Marks an import as finished. It then takes no more readings."""
    body = await caller.json(import_models.ImportEnd)
    return json_response(_json_import(await caller.app.imports.finish(import_id, body.added, caller.grant.scope)))


@router.get("/v1/imports", response_model=import_models.ImportList, openapi_extra=BEARER)
async def list_imports(caller: Admin, params: Annotated[ImportParameters, Query()]) -> Response:
    """All imports, or one device's, newest first."""
    secret, question = caller.app.identity.secret, ("imports", params.deviceId)
    after = read_cursor(secret, question, params.cursor) if params.cursor else None
    imports, after = await caller.app.imports.page(params.deviceId, params.limit, after)
    cursor = after and write_cursor(secret, question, after)
    return json_response({"imports": list(map(_json_import, imports)), "nextCursor": cursor})


@router.delete("/v1/imports/{id}/readings", response_model=models.Deleted, openapi_extra=BEARER)
async def undo_import(caller: Admin, import_id: ImportPath, _: NoParameters) -> Response:
    """Deletes the readings that an import added, and takes back its settings. Repeat the request until `done`."""
    deleted, done = await caller.app.imports.undo(import_id, by=caller.grant)
    return json_response({"deleted": deleted, "done": done})


@router.post(
    "/v1/devices/{deviceId}/imports/preview",
    response_model=import_models.ImportPreview,
    responses=problems(408, 413),
    openapi_extra=_FILE,
)
async def preview_file(caller: Admin, device_id: DevicePath, params: Annotated[FileParameters, Query()]) -> Response:
    """Tells how a logger's file or a workbook would be read, and what is ambiguous in it. Stores nothing."""
    async with await _checked(caller, device_id, params) as plan:
        if isinstance(plan, Invalid):
            nothing = {
                "facts": [],
                "metrics": [],
                "spareColumns": [],
                "notes": [],
                "readings": 0,
                "lastTime": None,
                "refused": 0,
            }
            return json_response({**nothing, "questions": [_json_question(plan)]})
        return json_response(
            {
                "facts": plan.facts,
                "metrics": [{"name": name, "unit": unit, "summary": text} for name, unit, text in plan.metrics],
                "spareColumns": plan.spare_columns,
                "notes": [*plan.notes, *plan.left_out.sentences()],
                "questions": list(map(_json_question, plan.questions.values())),
                "readings": plan.readings,
                "lastTime": None if plan.last_time_us is None else format_time(plan.last_time_us),
                "refused": plan.left_out.refused.count,
            }
        )


@router.post(
    "/v1/devices/{deviceId}/imports",
    response_class=StreamingResponse,
    responses={200: {"content": {_NDJSON: {"schema": {"type": "string"}}}}, **problems(408, 413)},
    openapi_extra=_FILE,
)
async def import_file(caller: Admin, device_id: DevicePath, params: Annotated[FileParameters, Query()]) -> Response:
    """Imports a file. Each line of the answer has `id`, `done` and `stored`; the last, `outcome` or `error`."""
    async with AsyncExitStack() as stack:
        plan = await stack.enter_async_context(await _checked(caller, device_id, params))
        if isinstance(plan, Invalid):
            raise plan
        if plan.questions:
            raise Invalid("\n".join(question.cause for question in plan.questions.values()))
        steps = _uploads(caller).store(caller.grant, params.name, plan)
        first = await anext(steps)
        cleanup = stack.pop_all()

    async def lines() -> AsyncIterator[bytes]:
        async with cleanup:
            yield encode_json(last := first) + b"\n"
            try:
                async for last in steps:
                    yield encode_json(last) + b"\n"
            except SensordayError as error:
                yield encode_json(last | {"error": str(error)}) + b"\n"

    # nginx would hold the lines back until the end.
    return StreamingResponse(lines(), media_type=_NDJSON, headers={"X-Accel-Buffering": "no"})


async def _checked(
    caller: Caller, device_id: str, params: FileParameters
) -> "AbstractAsyncContextManager[ImportPlan | Invalid]":
    options = parse_options(device=device_id, **params.model_dump(exclude={"name"}))
    service = service_of(caller.request)
    content = await read_body(caller.request, dict(caller.request.scope["headers"]), service.budget)
    return _uploads(caller).checked(params.name, content, options, tuple(service.settings.device_tags))


def _uploads(caller: Caller) -> "Uploads":
    """The importer is loaded by the first upload, since most services never get one."""
    from sensorday.app.imports.uploads import Uploads

    return Uploads(caller.app.imports, caller.app.readings)


def _origin(place: models.MetricOrigin) -> Origin:
    return Origin(place.measurement, place.field, tuple(sorted(place.tags.items())), place.database)


def _json_question(error: Invalid) -> dict[str, Any]:
    message, choices = (error.cause, error.choices) if isinstance(error, Question) else (str(error), ())
    return {"message": message, "choices": [choice._asdict() for choice in choices]}


def _json_import(one: Import) -> dict[str, Any]:
    return {
        "id": one.id,
        "file": one.file,
        "startedAt": format_time(one.started_us),
        "state": one.state,
        "added": one.added,
        "devices": one.device_ids,
        "deviceCount": one.device_count,
    }
