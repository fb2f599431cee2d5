"""Settings of the whole process. Only commands and scripts make them, so a program that imports us keeps its own."""

import sys


def allow_many_open_files() -> None:
    """Each mapped label file stays open, and MOTSynth's 768 come close to the usual soft limit of 1,024."""
    if sys.platform == "linux":
        import resource

        _, hard_limit = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard_limit, hard_limit))


def prepare_for_networks() -> None:
    """For a process that trains or tests with torch."""
    import torch

    from utopia.kernels.memory import reuse_freed_memory

    allow_many_open_files()
    if not torch.cuda.is_available():
        reuse_freed_memory()
