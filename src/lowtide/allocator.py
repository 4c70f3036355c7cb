"""Settings for glibc's allocator. Other systems are left as they are."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8
_LARGEST_REUSED_BYTES = 16 << 20


def _call(function: str, *arguments: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None)[function](*arguments)


def make_room_for(size: int) -> None:
    """An array this large may not be put where small ones have been freed, so those are given back."""
    if size >= _LARGEST_REUSED_BYTES:
        _call("malloc_trim", 0)


def keep_freed_memory() -> None:
    """By default each large array goes back to the system when freed, and the next is faulted in again."""
    _call("mallopt", _TRIM_THRESHOLD, 64 << 20)
    _call("mallopt", _MMAP_THRESHOLD, _LARGEST_REUSED_BYTES)


def share_one_heap() -> None:
    """By default each thread keeps what it has freed to itself."""
    _call("mallopt", _ARENA_MAX, 1)
