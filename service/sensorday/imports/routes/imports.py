"""Imports: the routes that `sensorday import` calls, and those that take a whole file from the dashboard."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, AsyncExitStack
from typing import TYPE_CHECKING

from fastapi import Response
from msgspec.structs import asdict
from starlette.responses import StreamingResponse

from sensorday.core.answers import Deleted, encode_json, optional_time
from sensorday.core.errors import Invalid, SensordayError
from sensorday.core.times import parse_zone, to_datetime
from sensorday.http.bodies import read_body
from sensorday.http.dependencies import Admin, Caller, DevicePath, IdPath, PageParameters, Poster, service_of
from sensorday.http.openapi import request_body, text_answers
from sensorday.http.routing import TokenRouter
from sensorday.http.shapes import DeviceId
from sensorday.imports.destination import FileSettings
from sensorday.imports.options import parse_options
from sensorday.imports.questions import Question
from sensorday.imports.records import Import
from sensorday.imports.routes import shapes

if TYPE_CHECKING:
    from sensorday.imports.run.plan import ImportPlan
    from sensorday.imports.uploads import Uploads

router = TokenRouter("imports")

_FILE = request_body({"application/octet-stream": {"type": "string", "format": "binary"}})
_NDJSON = "application/x-ndjson"


class ImportParameters(PageParameters):
    deviceId: DeviceId | None = None


@router.post("/v1/imports", status_code=201)
async def start_import(caller: Poster, body: shapes.ImportRequest) -> shapes.NewImport:
    """Starts an import, whose readings are then posted with `importId`. An admin's fills in zones and units."""
    zone = None if body.timezone is None else str(parse_zone(body.timezone))
    origins = {
        device_id: {name: place.origin() for name, place in body.origins.get(device_id, {}).items()}
        for device_id in body.devices
    }
    wanted = FileSettings(body.devices, origins, zone, body.statesZone)
    started, notes = await caller.app.imports.start(caller.grant, body.file, wanted)
    return shapes.NewImport(**asdict(_import_answer(started)), notes=notes)


@router.post("/v1/imports/{id}/finish")
async def finish_import(caller: Poster, import_id: IdPath, body: shapes.ImportEnd) -> shapes.ImportAnswer:
    """Marks an import as finished. It then takes no more readings."""
    return _import_answer(await caller.app.imports.finish(import_id, body.added, caller.grant.scope))


@router.get("/v1/imports")
async def list_imports(caller: Admin, params: ImportParameters) -> shapes.ImportList:
    """All imports, or one device's, newest first."""
    cursors = caller.cursors("imports", params.deviceId)
    imports, after = await caller.app.imports.page(params.deviceId, params.limit, cursors.read(params.cursor))
    return shapes.ImportList([_import_answer(one) for one in imports], cursors.write(after))


@router.delete("/v1/imports/{id}/readings")
async def undo_import(caller: Admin, import_id: IdPath) -> Deleted:
    """Deletes the readings that an import added, and takes back its settings. Repeat the request until `done`."""
    return Deleted(*await caller.app.imports.undo(import_id, by=caller.grant))


@router.post("/v1/devices/{deviceId}/imports/preview", openapi_extra=_FILE)
async def preview_file(caller: Admin, device_id: DevicePath, params: shapes.FileParameters) -> shapes.ImportPreview:
    """Tells how a logger's file or a workbook would be read, and what is ambiguous in it. Stores nothing."""
    async with await _checked(caller, device_id, params) as plan:
        if isinstance(plan, Invalid):
            return shapes.ImportPreview([], [], [], [], [_question_answer(plan)], readings=0, last_time=None, refused=0)
        return shapes.ImportPreview(
            facts=plan.facts,
            metrics=[shapes.ImportMetric(*metric) for metric in plan.metrics],
            spare_columns=plan.spare_columns,
            notes=[*plan.notes, *plan.left_out.sentences()],
            questions=[_question_answer(question) for question in plan.questions.values()],
            readings=plan.readings,
            last_time=optional_time(plan.last_time_us),
            refused=plan.left_out.refused.count,
        )


@router.post(
    "/v1/devices/{deviceId}/imports",
    response_class=StreamingResponse,
    responses=text_answers(_NDJSON),
    openapi_extra=_FILE,
)
async def import_file(caller: Admin, device_id: DevicePath, params: shapes.FileParameters) -> Response:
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
    caller: Caller, device_id: str, params: shapes.FileParameters
) -> "AbstractAsyncContextManager[ImportPlan | Invalid]":
    options = parse_options(device=device_id, **params.model_dump(exclude={"name"}))
    service = service_of(caller.request)
    content = await read_body(caller.request, dict(caller.request.scope["headers"]), service.budget)
    return _uploads(caller).checked(params.name, content, options, tuple(service.settings.device_tags))


def _uploads(caller: Caller) -> "Uploads":
    """The importer is loaded by the first upload, since most services never get one."""
    from sensorday.imports.uploads import Uploads

    return Uploads(caller.app.imports, caller.app.readings)


def _question_answer(error: Invalid) -> shapes.ImportQuestion:
    message, choices = (error.cause, error.choices) if isinstance(error, Question) else (str(error), ())
    return shapes.ImportQuestion(message, [shapes.ImportChoice(*choice) for choice in choices])


def _import_answer(one: Import) -> shapes.ImportAnswer:
    started_at = to_datetime(one.started_us)
    return shapes.ImportAnswer(one.id, one.file, started_at, one.state, one.added, one.device_ids, one.device_count)
