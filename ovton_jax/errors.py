"""Errors that users can act on. Each message is one sentence that names the cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from enum import StrEnum, auto


class ErrorCode(StrEnum):
    """The values are stable between releases. Messages are not."""

    INVALID_INPUT = auto()
    INVALID_OPTION = auto()
    UNREADABLE_IMAGE = auto()
    INVALID_MASK = auto()
    INVALID_PARSE = auto()
    NO_PERSON = auto()
    NOT_UPRIGHT = auto()
    TORSO_HIDDEN = auto()
    BACK_VIEW = auto()
    SIDE_VIEW = auto()
    OVERLAPPING_PEOPLE = auto()
    NO_GARMENT = auto()
    WRONG_GARMENT_TYPE = auto()
    GARMENT_HIDDEN = auto()
    TORSO_UNCOVERED = auto()
    OUTPUT_EXISTS = auto()
    INVALID_WEIGHTS = auto()
    TRAINING_FAILED = auto()
    PREEMPTED = auto()
    INTERNAL_ERROR = auto()


class TryOnError(Exception):
    """Base class: the commands print these without a traceback.

    `slot` is the input at fault, if one is: "person", a garment slot, "mask" or "parse".
    """

    code = ErrorCode.INTERNAL_ERROR

    def __init__(self, message: str = "", *, code: ErrorCode | None = None, slot: str | None = None) -> None:
        super().__init__(message)
        self.code, self.slot = code or self.code, slot


class InputError(TryOnError, ValueError):
    """A photo, label file, manifest or config cannot be used."""

    code = ErrorCode.INVALID_INPUT


@contextmanager
def attribute_errors(slot: str, code: ErrorCode | None = None) -> Iterator[None]:
    """Gives `slot`, and `code` if there is one, to each `InputError` that has no slot yet."""
    try:
        yield
    except InputError as error:
        if error.slot is None:
            error.slot, error.code = slot, code or error.code
        raise


class OverwriteError(InputError):
    """An output would replace an input, or a file that the same job did not write."""

    code = ErrorCode.OUTPUT_EXISTS

    @classmethod
    def for_path(cls, path: object, option: str = "--overwrite") -> "OverwriteError":
        return cls(
            f"Cannot replace {path}, which this job did not write or which has been edited since: "
            f"choose another output, or pass {option}."
        )


class WeightsError(TryOnError):
    """Weights are missing, damaged, or do not fit their network."""

    code = ErrorCode.INVALID_WEIGHTS


class TrainingError(TryOnError):
    """A training run cannot go on."""

    code = ErrorCode.TRAINING_FAILED


class Preempted(TryOnError):
    """A training run was asked to stop, and has saved its work."""

    code = ErrorCode.PREEMPTED
