"""Caches the analyses of people and garments, so that the next try-on with either can skip them."""

import time
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from enum import Enum
from threading import Lock
from typing import Any

import numpy as np

_OVERHEAD = 4096  # bytes for an entry's Python objects, which also bounds the number of entries


@dataclass(frozen=True)
class _Entry:
    value: Any
    parts: dict[int, tuple[object, int]]  # every object within the value and its arguments, and its bytes, by its id
    seconds: float


@dataclass
class CacheUsage:
    """One thread's lookups within `LruCache.record_usage`."""

    seconds_saved: float = 0.0
    keys: set[Hashable] = field(default_factory=set)


_USAGE: ContextVar[CacheUsage | None] = ContextVar("usage", default=None)
_IS_BYPASSED = ContextVar("is_bypassed", default=False)


class LruCache:
    """Holds values up to a budget of bytes, and forgets the least recently used. Their arrays become read-only.

    Threads may share it. One that wants a value which another is making waits for it.
    """

    def __init__(self, budget: int) -> None:
        self.budget, self.size = budget, 0
        self._entries: OrderedDict[Hashable, _Entry] = OrderedDict()
        self._making: dict[Hashable, Future[_Entry | None]] = {}
        self._holders: Counter[int] = Counter()  # entries share objects, such as a photo, which count once
        self._lock = Lock()

    @contextmanager
    def record_usage(self) -> Iterator[CacheUsage]:
        token = _USAGE.set(usage := CacheUsage())
        try:
            yield usage
        finally:
            _USAGE.reset(token)

    @contextmanager
    def bypass_entries(self) -> Iterator[None]:
        """Within it, this thread computes every value and stores none."""
        token = _IS_BYPASSED.set(True)
        try:
            yield
        finally:
            _IS_BYPASSED.reset(token)

    def compute[Value](self, function: Callable[..., Value], *arguments: Hashable) -> Value:
        """The cached result of a pure function. Analyses hash by identity, so pass only ones that this cache holds."""
        return self.get((function, *arguments), lambda: function(*arguments), arguments)

    def get[Value](self, key: Hashable, make: Callable[[], Value], arguments: tuple = ()) -> Value:
        """The value under `key`, which is made if there is none. A failure is not remembered."""
        if _IS_BYPASSED.get():
            return make()
        usage, claim = _USAGE.get() or CacheUsage(), Future[_Entry | None]()
        again = key in usage.keys
        usage.keys.add(key)
        while True:
            with self._lock:
                if entry := self._entries.get(key):
                    self._entries.move_to_end(key)
                elif (maker := self._making.setdefault(key, claim)) is claim:
                    break
            if entry := entry or maker.result():
                usage.seconds_saved += 0 if again else entry.seconds
                return entry.value
        try:
            start = time.perf_counter() + usage.seconds_saved
            value = make()
            seconds = time.perf_counter() + usage.seconds_saved - start  # as if nothing had been remembered
            entry = _Entry(value, _frozen_parts((value, arguments)), seconds)
            return value
        finally:
            with self._lock:
                del self._making[key]
                if entry:
                    self._add(key, entry)
            claim.set_result(entry)

    def _add(self, key: Hashable, entry: _Entry) -> None:
        self._entries[key] = entry
        self.size += _OVERHEAD + sum(size for part, (_, size) in entry.parts.items() if part not in self._holders)
        self._holders.update(entry.parts.keys())
        while self.size > self.budget:
            self.size -= _OVERHEAD
            for part, (_, size) in self._entries.popitem(last=False)[1].parts.items():
                self._holders[part] -= 1
                if not self._holders[part]:
                    del self._holders[part]
                    self.size -= size


def _frozen_parts(whole: object) -> dict[int, tuple[object, int]]:
    parts: dict[int, tuple[object, int]] = {}
    pending: list[Any] = [whole]
    while pending:
        part = pending.pop()
        if id(part) in parts:
            continue
        if isinstance(part, np.ndarray):
            part.flags.writeable = False
            is_view = isinstance(part.base, np.ndarray)
            parts[id(part)] = part, 0 if is_view else part.nbytes
            pending += [part.base] * is_view
        elif isinstance(part, tuple | list):
            pending += part
        elif isinstance(part, dict):
            pending += part.values()
        elif hasattr(part, "__dict__") and not isinstance(part, Enum):
            parts[id(part)] = part, 0
            pending += vars(part).values()
    return parts
