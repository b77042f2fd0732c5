"""Refuses what the page never asks for. Gradio alone would also fetch any web address that a request names."""

import re
from collections.abc import Awaitable, Callable, Iterator

from fastapi import HTTPException, Request

from ovton_jax.web.store import Store

_FILE, _EVENT = "/gradio_api/file=", "/gradio_api/queue/join"
_OTHER_ROUTES = re.compile(
    r"/(|config|theme\.css|favicon\.ico|(assets|static)/.+|gradio_api/(upload|upload_progress|queue/data|heartbeat/.+))"
)


def guard(store: Store) -> Callable[[Request], Awaitable[None]]:
    """A FastAPI dependency for every route."""

    async def check(request: Request) -> None:
        route = request.scope["path"]
        if route.startswith(_FILE):
            allowed = store.holds(route.removeprefix(_FILE))
        elif route == _EVENT:
            allowed = all(map(store.holds, _paths_in(await request.json())))
        else:
            allowed = bool(_OTHER_ROUTES.fullmatch(route))
        if not allowed:
            raise HTTPException(403, "The demo serves only its own page and pictures.")

    return check


def _paths_in(value: object) -> Iterator[str]:
    if isinstance(value, dict) and "path" in value:
        yield str(value["path"])
    if isinstance(value, dict | list):
        for part in value.values() if isinstance(value, dict) else value:
            yield from _paths_in(part)
