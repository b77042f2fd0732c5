"""The demo's result panel: a before and after slider, downloads, the stages, and the visitor's earlier results."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import gradio as gr

from ovton_jax.errors import InputError
from ovton_jax.geometry.frames import Frame
from ovton_jax.io.image_writing import write_image
from ovton_jax.labels import Picture
from ovton_jax.pipelines.result import Result
from ovton_jax.web.store import delete

type Changes = dict[Any, Any]  # new values by component

PREVIEW_SIDE = 1024
_MAX_RESULTS = 12  # for each visitor
_MAX_NAME_LENGTH = 50  # characters, so that the UTF-8 file name fits


@dataclass(frozen=True, kw_only=True)
class StoredResult:
    directory: Path
    name: str
    stages: list[str]
    quality: float
    message: str

    @classmethod
    def write_files(cls, result: Result, before: Picture, name: str, directory: Path) -> "StoredResult":
        name = re.sub(r"[^\w-]+", "-", name).strip("-")[:_MAX_NAME_LENGTH] or "result"
        refined = ["Refined the {garment} in {steps} steps.".format_map(run) for run in result.refinements]
        message = " ".join(dict.fromkeys([*result.warnings.values(), *result.notes, *refined]))
        stored = cls(
            directory=directory, name=name, stages=list(result.stages), quality=result.quality, message=message
        )
        if not directory.exists():  # the visitor has left, or the server is stopping
            raise InputError("Your pictures have been deleted: add them again.")
        result.save(stored.get_path("png"))
        result.mask.save(stored.get_path("mask.png"))
        write_preview(stored.get_path("before.jpg"), before)
        write_preview(stored.get_path("after.jpg"), result.picture)
        for index, image in enumerate(result.stages.values()):
            write_image(stored.get_path(f"stage-{index}.jpg"), image)
        return stored

    def get_path(self, extension: str) -> Path:
        return self.directory / f"{self.name}.{extension}"

    def has_files(self) -> bool:
        """The image is written first, so it expires first."""
        return self.get_path("png").exists()


def write_preview(path: Path, image: Picture) -> None:
    write_image(path, Frame.shrunk(image.shape, PREVIEW_SIDE).picture(image))


class ResultPanel:
    def __init__(self) -> None:
        # A text box, since Gradio's own alerts would read a file's name as HTML.
        self.message = gr.Textbox(
            label="Message", container=False, interactive=False, visible=False, max_lines=6, elem_id="message"
        )
        self.slider = gr.ImageSlider(
            label="Before and after",
            interactive=False,
            height=576,
            max_height=576,
            buttons=["fullscreen"],
            elem_id="result",
        )
        with gr.Row():
            self._image_download = gr.DownloadButton("Download PNG", interactive=False)
            self._mask_download = gr.DownloadButton("Download mask", interactive=False)
        self._gallery = gr.Gallery(
            label="Your results",
            columns=4,
            object_fit="contain",
            allow_preview=False,
            buttons=[],
            visible=False,
            elem_id="history",
        )
        self.history = gr.State([])  # `StoredResult`s, newest first

    def add_stages(self) -> None:
        """Lays out the gallery of stages, and connects the panel's own events."""
        self._stages = gr.Gallery(
            label="Stages", object_fit="contain", buttons=["fullscreen"], visible=False, elem_id="stages"
        )
        shown = [self.message, self.slider, self._image_download, self._mask_download, self._stages]
        self.components = [*shown, self._gallery, self.history]
        self._gallery.select(self._select_result, self.history, shown, show_progress="hidden")

    def add_result(self, result: StoredResult, history: list[StoredResult]) -> Changes:
        history = [result, *filter(StoredResult.has_files, history)]
        for dropped in history[_MAX_RESULTS:]:
            delete(dropped.directory)
        history = history[:_MAX_RESULTS]
        thumbnails = [(entry.get_path("after.jpg"), f"{entry.quality:.2f}") for entry in history]
        gallery = gr.update(value=thumbnails, visible=len(history) > 1, selected_index=None)
        return self._show_result(result) | {self.history: history, self._gallery: gallery}

    def show_message(self, text: str) -> Changes:
        return {self.message: gr.update(value=text, visible=bool(text))}

    def _select_result(self, history: list[StoredResult], selection: gr.SelectData) -> Changes:
        if selection.index in range(len(history)) and history[selection.index].has_files():
            return self._show_result(history[selection.index])
        return self.show_message("That result has been deleted by now.")

    def _show_result(self, result: StoredResult) -> Changes:
        stages = [(result.get_path(f"stage-{index}.jpg"), name) for index, name in enumerate(result.stages)]
        previews = result.get_path("before.jpg"), result.get_path("after.jpg")
        return {
            self.slider: gr.update(value=previews, label=f"Before and after: quality {result.quality:.2f}"),
            self._image_download: gr.update(value=str(result.get_path("png")), interactive=True),
            self._mask_download: gr.update(value=str(result.get_path("mask.png")), interactive=True),
            self._stages: gr.update(value=stages, visible=True),
            **self.show_message(result.message),
        }
