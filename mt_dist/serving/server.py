"""Load the models, bind the socket and run the app under uvicorn."""

import ipaddress
import logging
import socket
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import uvicorn

from mt_dist.config.serving import API_KEY_VARIABLE, ServingConfig
from mt_dist.errors import InputError, set_error_filename
from mt_dist.inference.translator import Translator
from mt_dist.serving.app import create_app

logger = logging.getLogger(__name__)


def serve_models(
    models: Sequence[str | Path],
    config: ServingConfig,
    api_key: str | None = None,
    **translator_options: Any,
) -> None:
    """Serve until SIGTERM or SIGINT, and then finish the accepted requests."""
    if len(models) > 1 and "glossary" in translator_options:
        raise InputError(f"a glossary is for one language pair, but {len(models)} models are given")
    translators = [Translator(model, **translator_options) for model in models]
    app = create_app(translators, config, api_key)
    with _bind_socket(config.host, config.port) as listener:
        host, port = listener.getsockname()[:2]
        if api_key is None and not ipaddress.ip_address(host).is_loopback:
            logger.warning(f"{API_KEY_VARIABLE} is not set: any client of {host} can translate")
        pairs = ", ".join("-".join(translator.backend.languages) for translator in translators)
        logger.info(f"Serving {pairs} at http://{f'[{host}]' if ':' in host else host}:{port}")
        # A query string may hold text or the API key, so there is no access log.
        options = uvicorn.Config(app, access_log=False, log_level="warning", ws="none")
        uvicorn.Server(options).run([listener])


def _bind_socket(host: str, port: int) -> socket.socket:
    """Bind here, not in uvicorn, to report an error as other commands do and to resolve port 0."""
    with set_error_filename(f"{host}:{port}"):
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        return socket.create_server((host, port), family=family)
