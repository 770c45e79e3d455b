"""JSON responses, and the response for each kind of exception."""

import asyncio
import logging
import traceback
from collections.abc import Mapping
from contextlib import suppress

import msgspec
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route
from starlette.types import Receive, Scope, Send

from mt_dist.errors import InputError
from mt_dist.serving.batcher import QueueFullError
from mt_dist.serving.parsing import JSON
from mt_dist.serving.schemas import Error

logger = logging.getLogger(__name__)

LINGER_SECONDS = 10


class EarlyErrorResponse(Response):
    """Sent at once, although the request's body is unread. Then the body is discarded.

    Closing the connection instead would reset it, and a client that is still sending would never
    see the response.
    """

    def __init__(self, message: str, status: int) -> None:
        super().__init__(msgspec.json.encode(Error(message)), status, {"Connection": "close"}, JSON)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = {"status": self.status_code, "headers": self.raw_headers}
        await send({"type": "http.response.start"} | start)
        await send({"type": "http.response.body", "body": self.body, "more_body": True})
        with suppress(TimeoutError):
            async with asyncio.timeout(LINGER_SECONDS):
                while (await receive()).get("more_body"):
                    pass
        await send({"type": "http.response.body"})


def encode_response(
    body: object, status: int = 200, headers: Mapping[str, str] | None = None
) -> Response:
    return Response(msgspec.json.encode(body), status, headers, JSON)


def create_constant_route(path: str, response: Response) -> Route:
    async def copy_response(_: Request) -> Response:
        # Middleware modifies the headers in place, so requests must not share them.
        return Response(response.body, headers=response.headers)

    return Route(path, copy_response)


def encode_error(error: Exception) -> Response:
    match error:
        case HTTPException(status_code=413):
            return EarlyErrorResponse(error.detail, error.status_code)
        case HTTPException():
            return encode_response(Error(error.detail), error.status_code, error.headers)
        case InputError():
            return encode_response(Error(str(error)), 400)
        case QueueFullError():
            message = "the queue is full: retry later"
            return encode_response(Error(message), 429, {"Retry-After": "1"})
    # The exception's message may quote the user's text, so only its type and stack are logged.
    stack = "".join(traceback.format_tb(error.__traceback__))
    logger.error(f"A request failed with {type(error).__name__}:\n{stack}")
    return encode_response(Error("the translation failed: see the server's log"), 500)
