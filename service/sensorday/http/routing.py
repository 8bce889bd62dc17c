"""Routes that take a token. Each says in its signature what it takes and answers, and is documented from that."""

import inspect
from collections.abc import Callable
from functools import wraps
from types import NoneType
from typing import Annotated, Any, get_args

from fastapi import APIRouter, Query, Response

from sensorday.core.answers import Answer
from sensorday.http.dependencies import json_response
from sensorday.http.openapi import BEARER, REPEATABLE, answers, json_body, problems
from sensorday.http.shapes import Shape


class TokenRouter(APIRouter):
    """An endpoint takes a `caller` and the parts of its path, and may take:

    - `params`, a `Shape` of its query. Without it any parameter is a 400.
    - `body`, a `Shape` that is read once the token has passed.

    It returns an `Answer`, which is sent as JSON, None for a 204, or a `Response` of its own.
    """

    def __init__(self, tag: str, faults: tuple[int, ...] = (400, 401, 403, 404, 503), needs_token: bool = True) -> None:
        super().__init__(tags=[tag], responses=problems(*faults))
        self._security = BEARER if needs_token else {}

    def add_api_route(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        signature = inspect.signature(endpoint)
        takes = {name: one.annotation for name, one in signature.parameters.items()}
        returns: Any = get_args(signature.return_annotation) or [signature.return_annotation or NoneType]
        status = options["status_code"] or (204 if NoneType in returns else 200)
        body = takes.pop("body", None)
        is_repeatable = body and options["openapi_extra"] is REPEATABLE
        takes["params"] = Annotated[takes.get("params", Shape), Query()]

        @wraps(endpoint)
        async def respond(**given: Any) -> Response:
            if "params" not in signature.parameters:
                del given["params"]
            if is_repeatable and given["caller"].request.headers.get("idempotency-key"):
                async with given["caller"].json_of_key(body) as (given["caller"], given["body"]):
                    result = await endpoint(**given)
            else:
                if body:
                    given["body"] = await given["caller"].json(body)
                result = await endpoint(**given)
            if isinstance(result, Response):
                return result
            return Response(status_code=status) if result is None else json_response(result, status)

        # FastAPI reads this signature. It would parse a body before it checks the token, so it is not told of one.
        respond.__signature__ = inspect.Signature(  # type: ignore[attr-defined]
            [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=kind) for name, kind in takes.items()]
        )
        extra = self._security | (options["openapi_extra"] or {})
        if body:
            extra |= json_body(body, is_patch="PATCH" in options["methods"], required=not body.may_be_empty)
        responses = (options["responses"] or {}) | (problems(408, 413) if "requestBody" in extra else {})
        if shapes := [kind for kind in returns if issubclass(kind, Answer)]:
            extra["responses"] = {str(status): answers(*shapes)}
        options.update(status_code=status, responses=responses, openapi_extra=extra, response_model=None)
        super().add_api_route(path, respond, **options)
