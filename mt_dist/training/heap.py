"""Tune glibc's allocator for training. With another C library, nothing here has an effect."""

import ctypes
import platform

import psutil

MAX_FRAGMENTED_BYTES = 768 << 20
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def retain_freed_memory() -> None:
    """Otherwise every large tensor is mapped and zeroed again in each update."""
    # Not M_MMAP_THRESHOLD, which glibc 2.34 and older reject above 32 MB. M_TRIM_THRESHOLD alone
    # would be harmful, because it freezes the dynamic mmap threshold at 128 KB.
    if _GLIBC and _GLIBC.mallopt(_M_MMAP_MAX, 0):
        _GLIBC.mallopt(_M_TRIM_THRESHOLD, (1 << 31) - 1)


class HeapTrimmer:
    """Tensors of varying sizes fragment the heap, which would otherwise grow without bound."""

    def __init__(self) -> None:
        self._baseline_bytes: int | None = None  # after one update on a trimmed heap

    def trim_if_fragmented(self) -> None:
        if not _GLIBC:
            return
        memory = psutil.Process().memory_info()
        private_bytes = memory.rss - memory.shared
        if self._baseline_bytes is None:
            self._baseline_bytes = private_bytes
        elif private_bytes > self._baseline_bytes + MAX_FRAGMENTED_BYTES:
            _GLIBC.malloc_trim(0)
            self._baseline_bytes = None
