"""The OpenAPI schema, and a Swagger UI page that loads nothing from another host."""

from typing import Any

import msgspec
import swagger_ui
from starlette.responses import HTMLResponse, JSONResponse
from starlette.routing import BaseRoute, Mount
from starlette.staticfiles import StaticFiles

from mt_dist.serving import schemas
from mt_dist.serving.parsing import FORM, JSON, MULTIPART
from mt_dist.serving.responses import create_constant_route
from mt_dist.version import __version__

_ERRORS = {
    "400": "An invalid request or document, or a language pair without a model",
    "403": "A missing or invalid API key, or a host or origin that is not allowed",
    "408": "The body stalled",
    "413": "The body is too large",
    "429": "The queue is full",
    "500": "The translation failed",
}
# Each path's summary, request schema (None for GET) and response schema.
_OPERATIONS: dict[str, tuple[str, Any, Any]] = {
    "/translate": ("Translate texts", schemas.TranslateRequest, schemas.TranslateResponse),
    "/translate_file": (
        "Translate a document",
        schemas.TranslateFileRequest,
        schemas.TranslateFileResponse,
    ),
    "/detect": ("Detect a language", schemas.DetectRequest, list[schemas.DetectedLanguage]),
    "/languages": ("List the languages", None, list[schemas.Language]),
    "/models": ("List the models", None, list[schemas.Model]),
    "/frontend/settings": ("Get the settings for a client", None, schemas.FrontendSettings),
    "/health": ("Check that the server is ready", None, schemas.Health),
}
_REFERENCE_TEMPLATE = "#/components/schemas/{name}"
# The URLs are relative, so that the page also works under a proxy's path prefix.
_PAGE = """<!doctype html>
<html lang="en">
<title>mt-dist API</title>
<link rel="icon" href="data:,">
<link rel="stylesheet" href="static/swagger-ui.css">
<div id="api"></div>
<script src="static/swagger-ui-bundle.js"></script>
<script>SwaggerUIBundle({url: "openapi.json", dom_id: "#api", validatorUrl: null})</script>
</html>
"""
_PAGE_HEADERS = {"Content-Security-Policy": "default-src 'self' 'unsafe-inline' data:"}


def create_documentation_routes(source: str, target: str) -> list[BaseRoute]:
    """`source` and `target` are the languages of the example requests."""
    schema = JSONResponse(_build_schema({"source": source, "target": target}))
    return [
        create_constant_route("/docs", HTMLResponse(_PAGE, headers=_PAGE_HEADERS)),
        create_constant_route("/openapi.json", schema),
        create_constant_route("/spec", schema),
        Mount("/static", StaticFiles(packages=[(swagger_ui.__name__, "static")])),
    ]


def _build_schema(example_fields: dict[str, str]) -> dict[str, Any]:
    types = [schemas.Error, *(x for _, *pair in _OPERATIONS.values() for x in pair if x)]
    definitions, components = msgspec.json.schema_components(
        types, ref_template=_REFERENCE_TEMPLATE
    )
    components[schemas.NamedFile.__name__] = {"type": "string", "format": "binary"}
    definitions_by_type = dict(zip(types, definitions, strict=True))
    error_responses = {
        status: _describe_response(description, definitions_by_type[schemas.Error])
        for status, description in _ERRORS.items()
    }
    paths: dict[str, Any] = {}
    for path, (summary, request, response) in _OPERATIONS.items():
        responses = {"200": _describe_response("Success", definitions_by_type[response])}
        if request is None:
            paths[path] = {"get": {"summary": summary, "responses": responses}}
            continue
        is_upload = request is schemas.TranslateFileRequest
        example = {"q": ""} | example_fields
        body = {
            "schema": definitions_by_type[request],
            "example": {
                name: x for name, x in example.items() if name in request.__struct_fields__
            },
        }
        content = dict.fromkeys([MULTIPART] if is_upload else [JSON, FORM, MULTIPART], body)
        paths[path] = {
            "post": {
                "summary": summary,
                "requestBody": {"required": True, "content": content},
                "responses": responses | error_responses,
            }
        }
    return {
        "openapi": "3.1.0",
        "info": {"title": "mt-dist", "version": __version__},
        "servers": [{"url": "."}],
        "paths": paths,
        "components": {"schemas": components},
    }


def _describe_response(description: str, schema: dict[str, Any]) -> dict[str, Any]:
    return {"description": description, "content": {JSON: {"schema": schema}}}
