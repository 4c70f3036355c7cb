"""Settings for glibc's allocator. Other systems are left as they are."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _ARENA_MAX = -1, -3, -8


def _set(option: int, value: int) -> None:
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).mallopt(option, value)


def keep_freed_memory() -> None:
    """By default each large array goes back to the system when freed, and the next is faulted in again."""
    _set(_TRIM_THRESHOLD, 64 << 20)
    _set(_MMAP_THRESHOLD, 16 << 20)


def share_one_heap() -> None:
    """By default each thread keeps what it has freed to itself."""
    _set(_ARENA_MAX, 1)
