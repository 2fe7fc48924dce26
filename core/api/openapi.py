"""The API's description, made from the routes' own types."""

import inspect
import typing
from collections.abc import Sequence
from typing import Any

import msgspec

from core.api import errors
from core.api.streams import Broken, Download, EventStream
from core.web.access import TEAM_HEADER
from core.web.json_lists import JsonList
from core.web.routing import Route

PATH = "/v1/openapi.json"

_Json = dict[str, Any]
_BYTES = {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}}
_CSV = {"text/csv": {"schema": {"type": "string"}}}
_KEYS = {
    "header": {"type": "apiKey", "in": "header", "name": "X-API-Key"},
    "bearer": {"type": "http", "scheme": "bearer"},
}


class _Schemas:
    """Gathers the schemas of named types, so that each is written once and then referred to."""

    def __init__(self) -> None:
        self.named: _Json = {}

    def of(self, shape: Any) -> _Json:
        reference = "#/components/schemas/{name}"
        (schema,), named = msgspec.json.schema_components([shape], ref_template=reference)
        for name, definition in named.items():
            assert self.named.setdefault(name, definition) == definition, f"two types are {name}"
        return schema

    def json(self, shape: Any) -> _Json:
        return {"application/json": {"schema": self.of(shape)}}


def describe(routes: Sequence[Route]) -> _Json:
    schemas = _Schemas()
    paths: _Json = {}
    for route in routes:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route, schemas)
    about = f"A team's key, or the operator's. With that, {TEAM_HEADER} names the team to act for."
    return {
        "openapi": "3.1.0",
        "info": {"title": "SPACE", "version": "1", "description": about},
        "security": [{name: []} for name in _KEYS],
        "paths": paths,
        "components": {"schemas": schemas.named, "securitySchemes": _KEYS},
    }


def _operation(route: Route, schemas: _Schemas) -> _Json:
    summary, _, rest = (inspect.getdoc(route.handler) or "").partition("\n\n")
    failure = {"description": "An error.", "content": schemas.json(errors.Error)}
    operation: _Json = {
        "operationId": route.handler.__name__,
        "tags": [route.subject],
        "summary": summary,
        **({"description": rest} if rest else {}),
        "parameters": _parameters(route),
        "responses": {**_success(route, schemas), "4XX": failure, "5XX": failure},
    }
    if body := route.types.get("body"):
        is_needed = any(field.required for field in msgspec.structs.fields(body))
        operation["requestBody"] = {"required": is_needed, "content": schemas.json(body)}
    elif "content" in route.types:
        operation["requestBody"] = {"content": _BYTES}
    return operation


def _parameters(route: Route) -> list[_Json]:
    text = {"schema": {"type": "string"}}
    found: list[_Json] = [
        *({"in": "path", "name": n, "required": True, **text} for n in route.pattern.groupindex),
        *({"in": "header", "name": n, "description": d, **text} for n, d in route.headers.items()),
    ]
    if query := route.types.get("query"):
        schema = msgspec.json.schema(query)["$defs"][query.__name__]
        for name, each in schema["properties"].items():
            is_needed = name in schema["required"]
            found.append({"in": "query", "name": name, "required": is_needed, "schema": each})
    return found


def _success(route: Route, schemas: _Schemas) -> _Json:
    if (result := route.types["return"]) is type(None):
        return {"204": {"description": "Done."}}
    if result is Download:
        return {"200": {"description": "The bytes.", "content": _BYTES}}
    if typing.get_origin(result) is JsonList:
        (result,) = typing.get_args(result)
    if typing.get_origin(result) is not EventStream:
        has_csv = "format" in getattr(route.types.get("query"), "__struct_fields__", ())
        forms = schemas.json(result) | (_CSV if has_csv else {})
        return {str(route.status): {"description": "Done.", "content": forms}}
    # OpenAPI 3.1 has no word for the type of each event, so the schema is that of one.
    data = {
        "type": "string",
        "contentMediaType": "application/json",
        "contentSchema": schemas.of(typing.get_args(result)[0] | Broken),
    }
    fields = {"id": {"type": "string"}, "event": {"type": "string"}, "data": data}
    content = {"schema": {"type": "object", "properties": fields, "required": ["event", "data"]}}
    return {"200": {"description": "Events.", "content": {"text/event-stream": content}}}
