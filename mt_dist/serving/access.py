"""The `Host` and `Origin` checks, which keep other sites' web pages from using the server."""

import ipaddress
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Receive, Scope, Send

from mt_dist.config.serving import WILDCARD, ServingConfig
from mt_dist.serving.responses import EarlyErrorResponse


def is_loopback(host: str) -> bool:
    with suppress(ValueError):
        return ipaddress.ip_address(host).is_loopback
    return host == "localhost" or host.endswith(".localhost")


class AccessMiddleware:
    def __init__(self, app: ASGIApp, config: ServingConfig, listens_on_loopback: bool) -> None:
        self._app, self._origins = app, set(config.cors_origins or ())
        # A server that other machines reach cannot know its names, unless they are listed.
        hosts = config.allowed_hosts or (() if listens_on_loopback else (WILDCARD,))
        self._hosts = {host.lower() for host in (config.host, *hosts)}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        reason = self._check_headers(Headers(scope=scope)) if scope["type"] == "http" else None
        await (EarlyErrorResponse(reason, 403) if reason else self._app)(scope, receive, send)

    def _check_headers(self, headers: Headers) -> str | None:
        """The reason to reject the request. A browser always sends `Host`."""
        host, origin = headers.get("host"), headers.get("origin")
        if host is not None and not self._is_allowed_host(host):
            return f"the host {host} is not allowed: add its name to --allowed-hosts"
        if (
            origin is None
            or origin.partition("://")[2] == host
            or headers.get("sec-fetch-site") == "same-origin"  # behind a proxy that rewrites Host
            or self._origins & {origin, WILDCARD}
        ):
            return None
        return f"the origin {origin} is not allowed: add it to --cors-origins"

    def _is_allowed_host(self, host: str) -> bool:
        """With DNS rebinding, a page reaches loopback under the name of its own site."""
        try:
            name = urlsplit(f"//{host}").hostname or ""
        except ValueError:
            return False
        return is_loopback(name) or bool(self._hosts & {name, WILDCARD})
