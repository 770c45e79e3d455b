"""Pass a function to worker processes without a copy of its arrays in each of them."""

import mmap
import pickle
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any

ALIGNMENT = 64  # bytes


class MappedFunction:
    """Writes the function's array buffers to `path`. Each process maps them, read-only."""

    def __init__(self, function: Callable[..., Any], path: Path) -> None:
        buffers: list[pickle.PickleBuffer] = []
        self._serialized = pickle.dumps(function, protocol=5, buffer_callback=buffers.append)
        self._path, self._spans = path, []
        with path.open("wb") as file:
            for buffer in buffers:
                start = file.tell()
                self._spans.append(slice(start, start + file.write(buffer.raw())))
                file.write(bytes(-file.tell() % ALIGNMENT))
            file.write(b"\0")  # an empty file cannot be mapped

    @cached_property
    def _function(self) -> Callable[..., Any]:
        with self._path.open("rb") as file:
            content = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        return pickle.loads(self._serialized, buffers=[content[span] for span in self._spans])

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)
