"""Locks a run's work directory and export directory, and protects the files in them that the run did not write."""

import json
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress
from pathlib import Path

from ml_collections import ConfigDict

from ovton_jax.errors import OverwriteError, WeightsError
from ovton_jax.io.files import as_path, digest_of, in_bucket, write_atomically
from ovton_jax.io.locking import lock_directory
from ovton_jax.training.leader import call_on_leader
from ovton_jax.weights.exported import BUNDLED, CHECKSUM_KEY, copy_network, load_network
from ovton_jax.weights.hub import find_file

EXPORT_RECORD = ".ovton_exports"  # in the work directory: the SHA-256 of each file that the run has exported
_EXPORT_LOCK_TIMEOUT_SECONDS = 60  # runs of different tasks may share an export directory
_RUN_FILE_PATTERNS = ("config.json", "metrics.jsonl", f"previews/{'[0-9]' * 7}.png", "checkpoints/[0-9]*")
_RUN_CONFIG_KEYS = {"task", "optimizers", "batch_size", "steps"}


class RunOutputs:
    """Every host must call the public methods. Only host 0 touches the files."""

    def __init__(self, config: ConfigDict, workdir: Path, export_directory: Path, overwrite: bool = False) -> None:
        self._task, self._start_from, self._overwrite = config.task, config.get("start_from"), overwrite
        self._workdir, self._export_directory = _resolve_path(workdir), _resolve_path(export_directory)

    def check(self) -> None:
        """Raises if the run would replace a file that it did not write. Writes nothing."""
        call_on_leader(self._check_all)

    @contextmanager
    def claim(self) -> Iterator[None]:
        """Checks, and holds the work directory's lock."""

        def lock_and_check() -> None:
            stack.enter_context(lock_directory(self._workdir))
            self._check_all()
            self._record_digests(self._get_own_digests())

        with ExitStack() as stack:
            call_on_leader(lock_and_check)
            yield

    def export(self, write_files: Callable[[Path], None]) -> None:
        """Publishes what `write_files` puts in a temporary directory. Call it within `claim`."""

        def publish() -> None:
            with tempfile.TemporaryDirectory() as temporary_directory:
                write_files(Path(temporary_directory))
                paths = sorted(path for path in Path(temporary_directory).rglob("*") if path.is_file())
                names = [path.relative_to(temporary_directory).as_posix() for path in paths]
                with self._lock_export_directory():
                    self._check_export(names)  # another run may have exported since `claim`
                    # Recorded first, so that after a kill both the old and the new files are this run's.
                    self._record_digests(self._get_own_digests() | set(map(digest_of, paths)))
                    for name, path in reversed(list(zip(names, paths, strict=True))):  # <task>.json last
                        write_atomically(self._export_directory / name, path.read_bytes())

        call_on_leader(publish)

    def _lock_export_directory(self) -> AbstractContextManager[None]:
        if self._export_directory == self._workdir:
            return nullcontext()
        return lock_directory(self._export_directory, _EXPORT_LOCK_TIMEOUT_SECONDS)

    def _check_all(self) -> None:
        if not self._overwrite and not self._holds_a_run():
            for path in (path for pattern in _RUN_FILE_PATTERNS for path in self._workdir.glob(pattern)):
                raise _build_conflict_error(path, "--workdir")
        self._check_export(_get_filenames(self._task))

    def _check_export(self, names: Iterable[str]) -> None:
        own_digests = self._get_own_digests()
        for path in (self._export_directory / name for name in names):
            if self._overwrite or not path.exists() or digest_of(path) in own_digests:
                continue
            if not any(_is_copy(path, source) for source in (BUNDLED, self._start_from) if source):
                raise _build_conflict_error(path, "--export")

    def _holds_a_run(self) -> bool:
        try:
            config = json.loads((self._workdir / "config.json").read_bytes())
        except (OSError, ValueError):  # missing or damaged
            return has_checkpoints(self._workdir) and (self._workdir / EXPORT_RECORD).exists()
        return isinstance(config, dict) and config.keys() >= _RUN_CONFIG_KEYS

    def _get_own_digests(self) -> set[str]:
        if not has_checkpoints(
            self._workdir
        ):  # a new run starts here, and any earlier one's export cannot be made again
            return set()
        if (record := self._workdir / EXPORT_RECORD).exists():
            return set(record.read_bytes().decode(errors="replace").split())
        # 0.4.0 kept no record and wrote no checksum. Its run owns such an export at the default path.
        is_stage = self._workdir.name == self._task
        for root in (self._workdir, *([self._workdir.parent] if is_stage else [])):
            weights, description = (root / "export" / name for name in _get_filenames(self._task))
            with suppress(OSError, ValueError):
                if CHECKSUM_KEY not in json.loads(description.read_bytes()):
                    return {digest_of(weights), digest_of(description)}
        return set()

    def _record_digests(self, digests: set[str]) -> None:
        write_atomically(self._workdir / EXPORT_RECORD, "".join(f"{digest}\n" for digest in sorted(digests)).encode())


def has_checkpoints(workdir: Path) -> bool:
    return any(True for _ in workdir.glob("checkpoints/[0-9]*/_CHECKPOINT_METADATA"))


def copy_missing_networks(source: str, tasks: Iterable[str], directory: Path, overwrite: bool = False) -> list[str]:
    """Copies the networks that `directory` lacks, and with `overwrite`, those that are damaged. Returns their tasks."""
    copied_tasks = []
    with lock_directory(directory, _EXPORT_LOCK_TIMEOUT_SECONDS):
        for task in tasks:
            weights, description = (directory / name for name in _get_filenames(task))
            if description.exists() and (not overwrite or _can_load(directory, task)):
                continue
            if weights.exists() and not overwrite and not _is_copy(weights, source):
                raise _build_conflict_error(weights, "--export")
            copy_network(source, task, directory)
            copied_tasks.append(task)
    return copied_tasks


def _can_load(directory: Path, task: str) -> bool:
    try:
        load_network(str(directory), task)
    except WeightsError:
        return False
    return True


def _is_copy(path: Path, source: str) -> bool:
    """Whether the weights `source` hold another file with the same content, so that replacing `path` loses nothing."""
    try:
        original = find_file(source, path.name)
    except WeightsError:
        return False
    return _resolve_path(original) != _resolve_path(path) and digest_of(original) == digest_of(path)


def _get_filenames(task: str) -> tuple[str, str]:
    return f"{task}.safetensors", f"{task}.json"


def _resolve_path(path: Path) -> Path:
    return as_path(path) if in_bucket(path) else Path(path).resolve()


def _build_conflict_error(path: Path, flag: str) -> OverwriteError:
    return OverwriteError(f"This run did not write {path}: choose another {flag}, or pass --overwrite to replace it.")
