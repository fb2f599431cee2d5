"""Running a network on several frames at once.

Much of a frame's work is serial, and small operators share out badly. Cores that each take a frame of their own stay
busy, and the caller decodes and tracks meanwhile.
"""

import itertools
from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import torch

Item = TypeVar("Item")
Result = TypeVar("Result")

MOST_WORKERS = 4  # each holds a frame's feature maps


def map_on_cores(
    function: Callable[[Item], Result], items: Iterable[Item], device: torch.device
) -> Generator[Result, None, None]:
    """As ``map``, with torch's threads shared among workers. It reads one item more ahead than it has workers."""
    rest = iter(items)
    first = list(itertools.islice(rest, 2))
    if len(first) < 2:
        yield from map(function, first)  # a lone item gets all threads
        return
    threads = torch.get_num_threads()
    workers = min(threads, MOST_WORKERS) if device.type == "cpu" else 1
    # Each thread has its own current GPU, which starts as the first.
    gpu = None if device.type != "cuda" else torch.cuda.current_device() if device.index is None else device.index

    def take_share() -> None:
        if gpu is not None:
            torch.cuda.set_device(gpu)
        torch.get_num_threads()  # a thread's first call resets its count
        torch.set_num_threads(threads // workers)

    pool = ThreadPoolExecutor(workers, initializer=take_share)
    try:
        submitted = (pool.submit(function, item) for item in itertools.chain(first, rest))
        waiting = deque(itertools.islice(submitted, workers))
        while waiting:
            waiting.extend(itertools.islice(submitted, 1))
            yield waiting.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
        torch.set_num_threads(threads)  # new threads start from the last count that was set
