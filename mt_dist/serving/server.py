"""Load the models, bind the socket and run the app under uvicorn."""

import asyncio
import logging
import re
import socket
from collections.abc import Sequence
from typing import Any

import uvicorn
from starlette.applications import Starlette

from mt_dist.config.serving import API_KEY_VARIABLE, ServingConfig
from mt_dist.config.validation import expand_path
from mt_dist.errors import InputError, set_error_filename
from mt_dist.inference.translator import Translator
from mt_dist.serving.access import is_loopback
from mt_dist.serving.app import create_app
from mt_dist.storage.hub import is_hub_name

logger = logging.getLogger(__name__)

MAX_HEAD_BYTES = 1 << 17  # of the request line and the headers


def serve_models(
    models: Sequence[str],
    config: ServingConfig,
    api_key: str | None = None,
    **translator_options: Any,
) -> None:
    """Serve each `[NAME=]MODEL` until SIGTERM or SIGINT, and then finish the accepted requests."""
    translators = [
        (name, Translator(model, **translator_options))
        for name, model in map(parse_model_argument, models)
    ]
    pairs = list(dict.fromkeys("-".join(x.backend.languages) for _, x in translators))
    if len(pairs) > 1 and "glossary" in translator_options:
        raise InputError(f"a glossary is for one language pair, not for {' and '.join(pairs)}")
    with _bind_socket(config.host, config.port) as listener:
        host, port = listener.getsockname()[:2]
        app = create_app(translators, config, api_key, is_loopback(host))
        if api_key is None and not is_loopback(host):
            logger.warning(f"{API_KEY_VARIABLE} is not set: any client of {host} can translate")
        address = f"[{host}]" if ":" in host else host
        logger.info(f"Serving {', '.join(pairs)} at http://{address}:{port}")
        create_server(app, config).run([listener])


def create_server(app: Starlette, config: ServingConfig) -> uvicorn.Server:
    options = uvicorn.Config(
        app,
        access_log=False,  # a query string may hold text or the API key
        log_level="warning",
        ws="none",
        http="h11",  # httptools has no limit on the size of the headers
        h11_max_incomplete_event_size=MAX_HEAD_BYTES,
        timeout_graceful_shutdown=config.shutdown_timeout,
    )
    logging.getLogger("uvicorn.error").addFilter(_is_not_cancellation)
    return uvicorn.Server(options)


def parse_model_argument(argument: str) -> tuple[str, str]:
    """The name and the model. Clients see the name, so its default has no parent directories."""
    path = expand_path(argument)
    if (match := re.fullmatch(r"([\w.-]+)=(.+)", argument)) and not path.exists():
        return match[1], match[2]
    name = argument if is_hub_name(argument) else path.absolute().name
    return name, argument


def _is_not_cancellation(record: logging.LogRecord) -> bool:
    """uvicorn logs the shutdown timeout once, and then a traceback for each cancelled request."""
    return not (record.exc_info and isinstance(record.exc_info[1], asyncio.CancelledError))


def _bind_socket(host: str, port: int) -> socket.socket:
    """Bind here, not in uvicorn, to report an error as other commands do and to resolve port 0."""
    with set_error_filename(f"{host}:{port}"):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
