"""What the commands share."""

import argparse
import sys
from collections.abc import Callable


def add_weights_flag(add_argument: Callable) -> None:
    add_argument("--weights", metavar="FOLDER", help="or a model hub name; replaces the bundled weights")


def add_overwrite_flag(add_argument: Callable) -> None:
    add_argument("--overwrite", action="store_true", help="also replace files that this job did not write")


def parse_count(text: str, minimum: int = 1) -> int:
    """An argument type."""
    if int(text) < minimum:
        raise argparse.ArgumentTypeError(f"{text} is below {minimum}")
    return int(text)


def fail(cause: object, status: int = 1) -> int:
    """Prints the cause, and gives the exit status back."""
    print(cause, file=sys.stderr)
    return status
