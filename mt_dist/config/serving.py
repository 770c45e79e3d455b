"""The options of `mt-dist serve`."""

import re
from dataclasses import dataclass
from typing import Annotated

from msgspec import Meta

from mt_dist.config.validation import PositiveInt, define_option
from mt_dist.errors import InputError

API_KEY_VARIABLE = "MT_DIST_API_KEY"  # not a flag, which every user could read in `ps`
WILDCARD = "*"
_HOST_PATTERN = r"[\w.-]+|[0-9a-fA-F]*:[0-9a-fA-F]*:[0-9a-fA-F:.]*"
_ORIGIN_PATTERN = r"[a-z][a-z0-9+.-]*://[a-z0-9_.:\[\]-]+"  # as browsers serialize it


@dataclass(frozen=True)
class ServingConfig:
    host: Annotated[str, Meta(min_length=1)] = define_option(
        "127.0.0.1", "The address to listen on. 0.0.0.0 accepts other machines."
    )
    port: Annotated[int, Meta(ge=0, le=65535)] = define_option(5000, "0 selects a free port.")
    allowed_hosts: tuple[str, ...] | None = define_option(
        None, "Host names to accept besides loopback ones, such as a reverse proxy's, or `*`."
    )
    cors_origins: tuple[str, ...] | None = define_option(
        None, "Origins whose web pages may use the API, as in https://example.org, or `*`."
    )
    # The maximum keeps every line within the line length limit of `Translator`.
    max_request_bytes: Annotated[int, Meta(ge=1, le=1_000_000)] = define_option(
        250_000, "A larger request body gets status 413."
    )
    max_file_bytes: Annotated[int, Meta(ge=1, le=50_000_000)] = define_option(
        10_000_000, "The same limit for /translate_file."
    )
    max_queue_characters: PositiveInt = define_option(
        1_000_000, "While a model has this much text pending, requests get status 429."
    )
    shutdown_timeout: PositiveInt = define_option(
        30, "The seconds that accepted requests get to finish after SIGTERM or Ctrl-C."
    )

    def __post_init__(self) -> None:
        for name, pattern, expected in [
            ("allowed_hosts", _HOST_PATTERN, "host names with no scheme or port"),
            ("cors_origins", _ORIGIN_PATTERN, "lowercase SCHEME://HOST[:PORT] with no path"),
        ]:
            for value in getattr(self, name) or ():
                if value != WILDCARD and not re.fullmatch(pattern, value):
                    raise InputError(f"{name} must list {expected}, not {value!r}")
