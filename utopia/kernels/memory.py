"""Keeping freed memory for the next frame or step."""

import ctypes
import os
import platform

# From glibc's malloc.h.
M_MXFAST, M_TRIM_THRESHOLD, M_MMAP_MAX, M_ARENA_MAX = 1, -1, -4, -8
NEVER = -1


def reuse_freed_memory() -> None:
    """Make glibc serve large tensors from one heap that it never shrinks, unless the user has tuned it.

    By default each feature map is fetched from the system page by page and then handed back, which takes a fifth of a
    network's time on the CPU. This holds for the whole process, whose memory then stays at its peak.
    """
    tuned = any(name.startswith("MALLOC_") for name in os.environ) or "malloc" in os.environ.get("GLIBC_TUNABLES", "")
    if platform.libc_ver()[0] == "glibc" and not tuned:
        for setting in (M_TRIM_THRESHOLD, NEVER), (M_MMAP_MAX, 0), (M_ARENA_MAX, 1), (M_MXFAST, 0):
            ctypes.CDLL(None).mallopt(*setting)
