"""The ASGI app: its routes, its middleware and the API key."""

import hmac
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.routing import BaseRoute, Mount, Route
from starlette.staticfiles import StaticFiles

from mt_dist.config.serving import API_KEY_VARIABLE, ServingConfig
from mt_dist.documents import SUFFIXES
from mt_dist.errors import InputError
from mt_dist.inference.translator import Translator
from mt_dist.serving import schemas, translation
from mt_dist.serving.access import AccessMiddleware
from mt_dist.serving.detection import detect_language
from mt_dist.serving.downloads import DownloadStore
from mt_dist.serving.openapi import create_documentation_routes
from mt_dist.serving.parsing import parse_request
from mt_dist.serving.registry import ModelRegistry, ServedModel, get_language_name
from mt_dist.serving.responses import create_constant_route, encode_error, encode_response

STATIC_DIRECTORY = Path(__file__).with_name("static")
MAX_ENCODED_CHARACTER_BYTES = 12  # four bytes of UTF-8, percent-encoded
MAX_UNPACKED_RATIO = 3  # of a DOCX file's XML to `max_file_bytes`
_PAGE_POLICY = "default-src 'self'; img-src data:; base-uri 'none'; frame-ancestors 'none'"


def create_app(
    translators: Sequence[tuple[str, Translator]],
    config: ServingConfig,
    api_key: str | None = None,
    listens_on_loopback: bool = True,
) -> Starlette:
    """`translators` pairs each model with the name by which requests choose it."""
    if api_key == "":  # as from an unset shell variable, which must not disable the check
        raise InputError(f"{API_KEY_VARIABLE} is empty: set it to a key, or unset it")
    models = [ServedModel(name, x, config.max_queue_characters) for name, x in translators]
    registry, is_raw = ModelRegistry(models), any(x.raw for _, x in translators)
    constants = {
        "/languages": registry.list_languages(),
        "/models": [schemas.Model(x.name, x.source, x.target) for x in models],
        "/frontend/settings": _build_settings(models[0], config, bool(api_key), is_raw),
        "/health": schemas.Health("ok"),
    }
    page = (STATIC_DIRECTORY / "index.html").read_bytes()
    routes = [
        *_create_api_routes(registry, config, api_key),
        *(create_constant_route(path, encode_response(x)) for path, x in constants.items()),
        create_constant_route(
            "/", HTMLResponse(page, headers={"Content-Security-Policy": _PAGE_POLICY})
        ),
        Mount("/assets", StaticFiles(directory=STATIC_DIRECTORY)),
        *create_documentation_routes(models[0].source, models[0].target),
    ]
    middleware = [Middleware(AccessMiddleware, config, listens_on_loopback)]
    if config.cors_origins:
        middleware.append(
            Middleware(
                CORSMiddleware,
                allow_origins=config.cors_origins,
                allow_methods=["GET", "POST"],
                allow_headers=["*"],
                allow_private_network=True,
                expose_headers=["Content-Disposition", "Retry-After"],
            )
        )

    async def handle_http_error(_: Request, error: Exception) -> Response:
        return encode_error(error)

    handlers = {HTTPException: handle_http_error}
    return Starlette(routes=routes, middleware=middleware, exception_handlers=handlers)


def _create_api_routes(
    registry: ModelRegistry, config: ServingConfig, api_key: str | None
) -> list[BaseRoute]:
    downloads = DownloadStore()

    async def translate_texts(body: schemas.TranslateRequest, _: Request) -> Any:
        return await translation.translate_texts(body, registry)

    async def detect_text(body: schemas.DetectRequest, _: Request) -> Any:
        text = body.q if isinstance(body.q, str) else "\n".join(body.q)
        return [await run_in_threadpool(detect_language, text, registry.language_codes)]

    async def translate_file(body: schemas.TranslateFileRequest, request: Request) -> Any:
        max_unpacked_bytes = MAX_UNPACKED_RATIO * config.max_file_bytes
        file = await translation.translate_file(body, registry, max_unpacked_bytes)
        path = f"download_file/{downloads.add_file(file)}/{quote(file.name, safe='')}"
        return schemas.TranslateFileResponse(f"{request.base_url}{path}")

    async def download_file(request: Request) -> Response:
        return downloads.create_response(request.path_params["token"])

    def create_route[Schema: schemas.ApiRequest](
        path: str,
        schema: type[Schema],
        handler: Callable[[Schema, Request], Awaitable[Any]],
        max_bytes: int = config.max_request_bytes,
    ) -> Route:
        async def handle_request(request: Request) -> Response:
            try:
                body = await parse_request(request, schema, max_bytes)
                _check_api_key(api_key, body.api_key)
                return encode_response(await handler(body, request))
            except Exception as error:
                return encode_error(error)

        return Route(path, handle_request, methods=["POST"])

    return [
        create_route("/translate", schemas.TranslateRequest, translate_texts),
        create_route("/detect", schemas.DetectRequest, detect_text),
        create_route(
            "/translate_file", schemas.TranslateFileRequest, translate_file, config.max_file_bytes
        ),
        Route("/download_file/{token}/{name}", download_file),
    ]


def _check_api_key(expected: str | None, actual: str | None) -> None:
    if expected and not hmac.compare_digest(expected.encode(), (actual or "").encode()):
        raise HTTPException(403, "api_key is missing or invalid")


def _build_settings(
    model: ServedModel, config: ServingConfig, has_api_key: bool, is_raw: bool
) -> schemas.FrontendSettings:
    languages = [
        schemas.NamedLanguage(x, get_language_name(x)) for x in (model.source, model.target)
    ]
    return schemas.FrontendSettings(
        language=schemas.DefaultLanguages(*languages),
        char_limit=config.max_request_bytes // MAX_ENCODED_CHARACTER_BYTES,
        api_keys=has_api_key,
        key_required=has_api_key,
        files_translation=True,
        supported_files_format=[".txt"] if is_raw else list(SUFFIXES),
        detailed_results=not is_raw,
    )
