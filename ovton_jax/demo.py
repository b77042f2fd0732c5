"""Serves a web page on which to try garments on. Ctrl-C stops it, and deletes every upload and result."""

import argparse
import signal
import sys
from collections.abc import Sequence
from importlib.util import find_spec
from threading import Event

from ovton_jax.commands import add_weights_flag, fail
from ovton_jax.errors import TryOnError
from ovton_jax.web.server import Settings, serve


def main(arguments: Sequence[str] | None = None) -> int:
    parser = _parser()
    settings = Settings(**vars(parser.parse_args(arguments)))
    if not (0 <= settings.port < 2**16 and settings.keep_minutes > 0 and settings.upload_mb > 0):
        parser.error("--port must be from 0 to 65535, and --keep-minutes and --upload-mb above 0")
    if find_spec("gradio") is None:
        return fail('The demo needs Gradio: in the clone, run pip install -e ".[demo]".')
    stop = Event()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: stop.set())
    try:
        serve(settings, stop)
    except TryOnError as error:
        return fail(error)
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m ovton_jax.demo",
        description=__doc__,
        epilog="Exit status: 0 stopped, 1 could not start, 2 wrong call.",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--host", default="127.0.0.1", help="where to listen (%(default)s, this machine only); there is no login")
    add("--port", type=int, default=7860, help="0 takes any free one (%(default)s)")
    add_weights_flag(add)
    add("--keep-minutes", type=float, default=30, metavar="N", help="the longest that a picture is kept (%(default)s)")
    add("--upload-mb", type=int, default=50, metavar="N", help="the largest upload (%(default)s)")
    return parser


if __name__ == "__main__":
    sys.exit(main())
