"""What a run leaves in its work folder to be looked at: metrics.jsonl, TensorBoard events, previews and profiles."""

import json
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

import jax
from tensorboardX import SummaryWriter

from ovton_jax.io.files import in_bucket, write_atomically
from ovton_jax.io.image_writing import write_image
from ovton_jax.labels import Picture

_SECONDS_BETWEEN_UPLOADS = 60


class Logs:
    """Opening at `step` drops what an interrupted run logged after its last checkpoint.

    A bucket's objects cannot be appended to, so its logs are kept in a local folder and uploaded as they change.
    """

    def __init__(self, workdir: Path, step: int) -> None:
        self._workdir, self._resources, self._profile = workdir, ExitStack(), ExitStack()
        self._local = (
            Path(self._resources.enter_context(tempfile.TemporaryDirectory())) if in_bucket(workdir) else workdir
        )
        self._uploaded: dict[Path, int] = {}
        self._last_upload = time.monotonic()
        earlier, self._metrics = workdir / "metrics.jsonl", self._local / "metrics.jsonl"
        lines = earlier.read_bytes().decode(errors="replace").splitlines(keepends=True) if earlier.exists() else []
        kept = [line for line in lines if step and _is_row_up_to(line, step)]
        write_atomically(self._metrics, "".join(kept).encode())
        self._board = SummaryWriter(str(self._local / "tensorboard"), purge_step=step and step + 1)

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        with self._metrics.open("a") as file:
            print(json.dumps({"step": step, **values}), file=file)
        for name, value in values.items():
            self._board.add_scalar(name, value, step)
        if time.monotonic() - self._last_upload > _SECONDS_BETWEEN_UPLOADS:
            self.upload()

    def preview(self, step: int, picture: Picture) -> None:
        write_image(self._local / "previews" / f"{step:07d}.png", picture)
        self._board.add_image("preview", picture, step, dataformats="HWC")

    def start_profile(self) -> None:
        self._profile.enter_context(jax.profiler.trace(self._local / "tensorboard"))

    def stop_profile(self) -> None:
        self._profile.close()

    def upload(self) -> None:
        if not in_bucket(self._workdir):
            return
        self._board.flush()
        for path in self._local.rglob("*"):
            if path.is_file() and self._uploaded.get(path) != (size := path.stat().st_size):
                write_atomically(self._workdir / path.relative_to(self._local), path.read_bytes())
                self._uploaded[path] = size
        self._last_upload = time.monotonic()

    def close(self) -> None:
        with self._resources:
            self.stop_profile()
            self._board.close()
            self.upload()


def _is_row_up_to(line: str, step: int) -> bool:
    """False for a line that is truncated or is no row of metrics."""
    try:
        return line.endswith("\n") and json.loads(line)["step"] <= step
    except (ValueError, KeyError, TypeError):
        return False
