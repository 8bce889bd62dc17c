"""The OpenAPI document: what routes say about themselves, and the parts that all of them share."""

from typing import Any

from fastapi import FastAPI
from fastapi.openapi.utils import get_openapi
from pydantic import BaseModel
from pydantic.json_schema import models_json_schema

from sensorday.api import alert_models, channel_models, import_models, models
from sensorday.api.errors import PROBLEM_JSON

_REF = "#/components/schemas/{model}"
_PROBLEMS = {
    400: "The request cannot be read, or a parameter is wrong.",
    401: "No valid token.",
    403: "Outside the token's rights.",
    404: "No such thing.",
    408: "The body stopped arriving.",
    409: "It would expire data, or remove rules or tokens. Send it again with `confirm=true` to go ahead.",
    413: "Past a limit.",
    503: "The store is slow, down or throttled. Send the request again after `Retry-After` seconds.",
}
# Bodies are read by hand, after the token, so FastAPI does not find their models itself.
_BODIES: list[type[BaseModel]] = [
    models.Problem,
    models.NewReading,
    models.DevicePatch,
    models.TokenRequest,
    models.GroupPatch,
    models.Move,
    import_models.ImportRequest,
    import_models.ImportEnd,
    *alert_models.BODIES,
    *channel_models.BODIES,
]

BEARER: dict[str, Any] = {"security": [{"token": []}]}


def ref(model: type[BaseModel]) -> dict[str, str]:
    return {"$ref": _REF.format(model=model.__name__)}


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    content = {PROBLEM_JSON: {"schema": ref(models.Problem)}}
    return {status: {"description": _PROBLEMS[status], "content": content} for status in statuses}


def request_body(schemas: dict[str, Any]) -> dict[str, Any]:
    """`schemas` is by content type."""
    return {"requestBody": {"required": True, "content": {kind: {"schema": one} for kind, one in schemas.items()}}}


def patch_body(model: type[BaseModel]) -> dict[str, Any]:
    return request_body(dict.fromkeys(("application/merge-patch+json", "application/json"), ref(model)))


def parameter(name: str, description: str, place: str = "query", **schema: Any) -> dict[str, Any]:
    """For posting routes, which read their parameters themselves."""
    described = {"name": name, "in": place, "required": place == "path", "description": description}
    return described | {"schema": {"type": "string", **schema}}


REPEATABLE = {"parameters": [parameter("Idempotency-Key", "A repeat with the same key makes no second one.", "header")]}


def build_document(app: FastAPI) -> dict[str, Any]:
    document = get_openapi(title=app.title, version=app.version, description=app.description, routes=app.routes)
    schemas = document["components"]["schemas"]
    schemas |= models_json_schema([(model, "validation") for model in _BODIES], ref_template=_REF)[1]["$defs"]
    # FastAPI adds its own 422 to every route with parameters. This service answers those with 400.
    for operations in document["paths"].values():
        for operation in operations.values():
            if "HTTPValidationError" in str(operation["responses"].get("422")):
                del operation["responses"]["422"]
    kept = {name: schemas[name] for name in sorted(schemas) if not name.endswith("ValidationError")}
    document["components"] = {"schemas": kept, "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}}}
    return document
