"""Read a request's JSON or form body into a validated schema."""

import asyncio
import logging
import math
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qsl

import msgspec
import python_multipart
from python_multipart.multipart import Field, File
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request

from mt_dist.errors import InputError
from mt_dist.serving.schemas import ApiRequest, NamedFile

JSON, FORM = "application/json", "application/x-www-form-urlencoded"
MULTIPART = "multipart/form-data"
BODY_TIMEOUT_SECONDS = 30  # between two chunks of a body
MAX_INLINE_BYTES = 1 << 15  # a larger body is parsed in a thread, not in the event loop

type FormFields = list[tuple[str, Any]]

logging.getLogger(python_multipart.__name__).setLevel(logging.CRITICAL)  # it logs body bytes


async def parse_request[Schema: ApiRequest](
    request: Request, schema: type[Schema], max_bytes: int
) -> Schema:
    body = await _read_body(request, max_bytes)
    if len(body) <= MAX_INLINE_BYTES:
        return _convert_body(request, body, schema)
    return await run_in_threadpool(_convert_body, request, body, schema)


def _convert_body[Schema: ApiRequest](
    request: Request, body: bytes, schema: type[Schema]
) -> Schema:
    try:
        values = _decode_body(request, body)
        # As in LibreTranslate, a null or empty option takes its default, and a glossary may be
        # a string of JSON.
        values = {name: x for name, x in values.items() if name == "q" or x not in (None, "")}
        if isinstance(glossary := values.get("glossary"), str):
            values["glossary"] = _decode_glossary(glossary)
        return msgspec.convert(values, schema, strict=False)
    except UnicodeError:
        raise InputError("invalid request: the text is not UTF-8") from None
    except (msgspec.DecodeError, RecursionError, ValueError) as error:
        raise InputError(f"invalid request: {error}") from None


async def _read_body(request: Request, max_bytes: int) -> bytes:
    """Starlette's `max_body_size` responds in plain text, and clients expect a JSON error."""

    def check_size(byte_count: int) -> None:
        if byte_count > max_bytes:
            raise HTTPException(413, f"the request body exceeds the limit of {max_bytes:,} bytes")

    check_size(int(request.headers.get("content-length", 0)))
    body, loop = bytearray(), asyncio.get_running_loop()
    try:
        async with asyncio.timeout(BODY_TIMEOUT_SECONDS) as timeout:
            async for chunk in request.stream():
                body += chunk
                check_size(len(body))
                timeout.reschedule(loop.time() + BODY_TIMEOUT_SECONDS)
    except (TimeoutError, ClientDisconnect):
        message = f"the request body stalled for {BODY_TIMEOUT_SECONDS} seconds"
        raise HTTPException(408, message, {"Connection": "close"}) from None
    return bytes(body)


def _decode_body(request: Request, body: bytes) -> dict[str, Any]:
    content_type = request.headers.get("content-type", FORM)
    media_type = content_type.partition(";")[0].strip().lower()
    if media_type == JSON:
        return msgspec.json.decode(body, type=dict[str, Any])
    fields = _parse_form(request.scope["query_string"])  # where some clients send the fields
    if media_type == FORM:
        fields += _parse_form(body)
    elif media_type == MULTIPART:
        fields += _parse_multipart(content_type, body)
    else:
        raise InputError(f"Content-Type must be {JSON}, {FORM} or {MULTIPART}")
    values = dict(fields)
    if texts := [value for name, value in fields if name == "q"]:
        values["q"] = texts if len(texts) > 1 else _decode_text_list(texts[0])
    return values


def _decode_text_list(q: str | NamedFile) -> str | NamedFile | list[str]:
    """A form has no lists, so clients send one as a JSON array. Any other `q` is one text."""
    if isinstance(q, str) and q.startswith("["):
        with suppress(msgspec.DecodeError):
            return msgspec.json.decode(q, type=list[str]) or q
    return q


def _decode_glossary(text: str) -> Any:
    try:
        return msgspec.json.decode(text)
    except msgspec.DecodeError:
        raise ValueError('glossary must be a JSON object, as in {"term": "translation"}') from None


def _parse_form(data: bytes) -> FormFields:
    """Unlike Starlette's parsers, these reject invalid UTF-8 instead of replacing it."""
    return parse_qsl(data.decode(), keep_blank_values=True, errors="strict")


def _parse_multipart(content_type: str, body: bytes) -> FormFields:
    fields: FormFields = []

    def add_field(field: Field) -> None:
        fields.append(((field.field_name or b"").decode(), (field.value or b"").decode()))

    def add_file(file: File) -> None:
        if any(isinstance(value, NamedFile) for _, value in fields):
            raise ValueError("a request may have only one file")
        file.file_object.seek(0)
        upload = NamedFile(
            (file.file_name or b"").decode(errors="replace"), file.file_object.read()
        )
        fields.append(((file.field_name or b"").decode(), upload))

    headers = {"Content-Type": content_type.encode("latin-1")}
    config = {"MAX_MEMORY_FILE_SIZE": math.inf}  # an upload is never written to disk
    parser = python_multipart.create_form_parser(headers, add_field, add_file, config)
    parser.write(body)
    parser.finalize()
    return fields
