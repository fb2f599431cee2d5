"""Ctrl-C and SIGTERM as the normal end of a command that would otherwise run for ever."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager

# `timeout` and some supervisors send one signal twice: to the process, and to its group.
SAME_REQUEST_SECONDS = 1.0


@contextmanager
def stopping_by(stop: Callable[[], None]) -> Iterator[None]:
    """The first signal calls `stop`. A later one interrupts as usual."""
    asked: list[float] = []

    def handle(*_: object) -> None:
        if not asked:
            asked.append(time.monotonic())
            stop()
        elif time.monotonic() - asked[0] > SAME_REQUEST_SECONDS:
            raise KeyboardInterrupt

    with ExitStack() as stack:
        for number in (signal.SIGINT, signal.SIGTERM):
            stack.callback(signal.signal, number, signal.signal(number, handle))
        yield
