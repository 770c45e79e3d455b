"""Translated files, held in memory under unguessable tokens until they expire."""

import asyncio
import secrets
from urllib.parse import quote

from starlette.exceptions import HTTPException
from starlette.responses import Response

from mt_dist.serving.schemas import NamedFile

TTL_SECONDS = 30 * 60
MAX_STORED_BYTES = 200_000_000
MAX_STORED_FILES = 1000


class DownloadStore:
    """Over a limit, the oldest files expire early. Only the event loop's thread uses it."""

    def __init__(self) -> None:
        self._files: dict[str, NamedFile] = {}

    def add_file(self, file: NamedFile) -> str:
        """Returns the file's token."""
        while self._files and (
            len(self._files) >= MAX_STORED_FILES
            or sum(len(x.content) for x in [file, *self._files.values()]) > MAX_STORED_BYTES
        ):
            del self._files[next(iter(self._files))]
        token = secrets.token_urlsafe()
        self._files[token] = file
        asyncio.get_running_loop().call_later(TTL_SECONDS, self._files.pop, token, None)
        return token

    def create_response(self, token: str) -> Response:
        if (file := self._files.get(token)) is None:
            raise HTTPException(404, "the file does not exist or has expired: translate it again")
        # An uploaded page must never run in the server's origin.
        headers = {
            "Content-Disposition": f"attachment; filename*=UTF-8''{quote(file.name, safe='')}",
            "X-Content-Type-Options": "nosniff",
            "Cache-Control": "no-store",
        }
        return Response(file.content, headers=headers, media_type="application/octet-stream")
