"""The hosts that share a batch, and what they tell each other.

Messages go through the store of JAX's coordinator, where a host can wait for hours; collectives and barriers time out.
Nothing in it outlives the run. If a host dies, the coordinator misses its heartbeat and ends the others.
"""

import json
import uuid
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from ovton_jax.errors import InputError, TryOnError
from ovton_jax.io.files import stamp_of, write_atomically

_A_YEAR_IN_MS = 365 * 24 * 3600 * 1000


class Hosts:
    """By default, one host alone. Every host must make the same calls in the same order."""

    def __init__(self, index: int = 0, count: int = 1, store: Any = None) -> None:
        self.index, self.count, self._store, self._round = index, count, store, 0

    @classmethod
    def join(cls) -> "Hosts":
        import jax
        from orbax.checkpoint import multihost  # JAX does not export its coordinator's client

        from ovton_jax import runtime

        runtime.start_distributed()
        return cls(jax.process_index(), jax.process_count(), multihost.get_jax_distributed_client())

    def _send(self, key: str, value: Any) -> None:
        self._store.key_value_set(f"ovton/{key}", json.dumps(value))

    def _receive(self, key: str) -> Any:
        return json.loads(self._store.blocking_key_value_get(f"ovton/{key}", _A_YEAR_IN_MS))

    def exchange(self, value: Any) -> list[Any]:
        """Waits for every host's value."""
        if self.count == 1:
            return [value]
        self._round += 1
        self._send(f"{self._round}/{self.index}", value)
        return [self._receive(f"{self._round}/{host}") for host in range(self.count)]

    @contextmanager
    def together(self) -> Iterator[None]:
        """No host leaves the block before all do, and a `TryOnError` on one is raised on all."""
        try:
            yield
        except TryOnError as error:
            self.exchange(str(error))
            raise
        for host, message in enumerate(self.exchange(None)):
            if message is not None:
                raise TryOnError(f"Host {host} failed: {message}")

    def agree_on(self, text: str) -> bool:
        return len(set(self.exchange(stamp_of(text)))) == 1

    def check_shared(self, folder: Path) -> None:
        """Each host looks for a file that its neighbour has just written."""
        if self.count == 1:
            return
        probe = folder / f".{uuid.uuid4().hex}.probe"
        with ExitStack() as cleanup:
            with self.together():
                write_atomically(probe, b"")
                cleanup.callback(probe.unlink)
            neighbours = folder / self.exchange(probe.name)[self.index - 1]
            if not all(self.exchange(neighbours.exists())):
                raise InputError(f"The hosts do not share the folder {folder}: put it on NFS or a gcsfuse mount.")

    def share[Item](self, items: Sequence[Item]) -> Sequence[Item]:
        """This host's items. They are dealt in turn, since slow ones tend to stand together."""
        return items[self.index :: self.count]

    def hand_in(self, results: Iterator[Any]) -> None:
        """On every host but the first: sends it the results of this host's share, as they come."""
        for turn, result in enumerate(results):
            self._send(f"result/{turn * self.count + self.index}", result)

    def collect(self, results: Iterator[Any], total: int) -> Iterator[Any]:
        """On the first host: the results of its own share and of all the others, from each in turn."""
        for number in range(total):
            if number % self.count:
                yield self._receive(f"result/{number}")
                self._store.key_value_delete(f"ovton/result/{number}")
            else:
                yield next(results)
