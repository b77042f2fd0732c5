"""Spreads work over this host's devices, with two threads for each.

A try-on is a chain of small networks with OpenCV work between them, so it cannot be one sharded program.
"""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache
from queue import LifoQueue
from threading import Lock
from typing import Any

import jax

_LOOK_AHEAD = 64  # items for each thread, so that one slow item does not leave the other threads idle
_THREADS = 2  # for each device: one decodes, paints or saves while the other's networks run


def cached_per_device[Output](load: Callable[..., Output]) -> Callable[..., Output]:
    """`functools.cache`, with a copy for each device that a calling thread has made its default."""
    cached = cache(lambda device, *arguments: load(*arguments))
    locks: dict[jax.Device, Lock] = {}

    def on_default_device(*arguments: Any) -> Output:
        device = jax.config.values["jax_default_device"] or jax.local_devices()[0]
        with locks.setdefault(device, Lock()):
            return cached(device, *arguments)

    return on_default_device


def thread_count() -> int:
    return _THREADS * jax.local_device_count()


def map_over_devices[Item, Output](
    function: Callable[[Item], Output], items: Iterable[Item], ahead: int = _LOOK_AHEAD
) -> Generator[Output, None, None]:
    """`map`, with each call given a device as its default. Closing it drops the calls not yet begun."""
    free: LifoQueue = LifoQueue()  # a device that is already warm goes first
    for device in reversed(jax.local_devices() * _THREADS):
        free.put(device)

    def call(item: Item) -> Output:
        device = free.get()
        try:
            with jax.default_device(device):
                return function(item)
        finally:
            free.put(device)

    yield from map_in_threads(call, items, thread_count(), ahead)


def map_in_threads[Item, Output](
    function: Callable[[Item], Output], items: Iterable[Item], threads: int = _THREADS, ahead: int = _LOOK_AHEAD
) -> Generator[Output, None, None]:
    """`map`, at most `ahead` items a thread before its consumer. Closing it drops the calls not yet begun."""
    pool = ThreadPoolExecutor(threads)
    pending: deque[Future[Output]] = deque()
    try:
        for item in items:
            pending.append(pool.submit(function, item))
            if len(pending) == ahead * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
