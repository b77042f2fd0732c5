"""Runs the demo's server, and sees to it that nothing is left behind. Gradio is imported only once it is configured."""

import logging
import os
import socket
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Thread
from typing import Any

from ovton_jax.errors import InputError
from ovton_jax.web.store import Store
from ovton_jax.web.temporary_directory import create_temporary_directory, remove_abandoned_directories

# Whatever a later Gradio's scripts may want, the browser loads nothing from elsewhere.
_HEADERS = [("Content-Security-Policy", "default-src 'self' data: blob: 'unsafe-inline' 'unsafe-eval'")]


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The flags of `python -m ovton_jax.demo`."""

    host: str
    port: int
    weights: str | None
    keep_minutes: float
    upload_mb: int


def serve(settings: Settings, stop: Event) -> None:
    """Returns once `stop` is set. It takes over the process's Gradio settings."""
    import uvicorn

    remove_abandoned_directories()
    with _listen(settings.host, settings.port) as listener, create_temporary_directory() as directory:
        store = Store(directory)
        _configure_gradio(store.root)
        # Not Gradio's own `launch`, which can open tunnels, and calls itself through any proxy that is set.
        server = uvicorn.Server(uvicorn.Config(_app(settings, store), log_level="error", headers=_HEADERS))
        thread = Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        host = f"[{settings.host}]" if listener.family == socket.AF_INET6 else settings.host
        print(f"Open http://{host}:{listener.getsockname()[1]}/ in a browser. Ctrl-C stops the demo.", flush=True)
        while not stop.wait(1):
            store.expire(60 * settings.keep_minutes)
        # No request may write once the folder is gone. Open pages never hang up, so they are cut off, quietly.
        logging.getLogger("uvicorn.error").disabled = True
        server.should_exit = server.force_exit = True
        thread.join(5)


def _listen(host: str, port: int) -> socket.socket:
    if not host:  # to a socket, that would mean every address
        raise InputError("--host needs an address, such as 127.0.0.1.")
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on port {port} of {host}: choose another --port or --host.") from error


def _configure_gradio(folder: Path) -> None:
    """Its variables could share the page, allow other files, or turn on a code editor."""
    for name in [name for name in os.environ if name.startswith(("GRADIO_", "SPACE_"))]:
        del os.environ[name]
    os.environ.update(GRADIO_TEMP_DIR=str(folder), GRADIO_ANALYTICS_ENABLED="False")


def _app(settings: Settings, store: Store) -> Any:
    import gradio as gr
    from fastapi import Depends, FastAPI

    from ovton_jax import runtime
    from ovton_jax.pipelines.tryon import TryOn
    from ovton_jax.web.guard import guard
    from ovton_jax.web.page import HEAD, THEME, Page

    runtime.use_compile_cache()
    page = Page(TryOn.load(settings.weights, memory_mb=0), store, settings.keep_minutes)
    blocks = page.blocks
    app = gr.mount_gradio_app(
        FastAPI(openapi_url=None),
        blocks,
        "/",
        app_kwargs={"dependencies": [Depends(guard(store))], "openapi_url": None},
        theme=THEME,
        css=page.style,
        head=HEAD,
        footer_links=[],
        run_history=False,
        show_error=False,
        ssr_mode=False,
    )
    # Set last, so that only the server knows it: the page's own check would show the file's name as HTML.
    blocks.max_file_size = settings.upload_mb * 2**20
    return app
