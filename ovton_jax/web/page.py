"""The demo's page, and what its controls do."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from importlib import resources
from pathlib import Path
from typing import Any

import gradio as gr

from ovton_jax import EXAMPLE_PERSON, EXAMPLE_TOP
from ovton_jax.errors import InputError, TryOnError
from ovton_jax.io.image_writing import encode_png
from ovton_jax.io.images import read_image
from ovton_jax.labels import SLOTS
from ovton_jax.pipelines.tryon import TryOn
from ovton_jax.web.brush import Brush
from ovton_jax.web.examples import Example, draw_examples
from ovton_jax.web.options import Options
from ovton_jax.web.results import Changes, ResultPanel, StoredResult, write_preview
from ovton_jax.web.store import Store, delete

THEME = gr.themes.Base(primary_hue="indigo", font=["system-ui", "sans-serif"], font_mono=["monospace"]).set(
    body_text_color_subdued="*neutral_500", checkbox_label_padding="*spacing_md", checkbox_label_gap="*spacing_md"
)
HEAD = f"<script>{(resources.files(__package__) / 'accessibility.js').read_text()}</script>"
_STYLE = """
.gradio-container { width: 100%; max-width: 1340px !important; margin: auto; }
#message textarea { color: var(--body-text-color); background: var(--color-accent-soft); resize: none; }
#stages .grid-wrap { min-height: 0; max-height: none; padding-top: var(--size-9); }
#stages:has(.preview) .grid-wrap { min-height: 600px; }
#stages .grid-container { grid-template-columns: repeat(auto-fill, minmax(136px, 1fr)); }
#stages .thumbnail-lg { aspect-ratio: 3 / 4; }
#stages .caption-label { max-width: 100%; }
#history .grid-wrap { min-height: 0; padding-top: var(--size-9); }
.example { padding: 84px 0 4px !important; }
.drop .wrap { font-size: var(--text-sm); min-height: 0; color: var(--body-text-color-subdued); }
"""
_INTRODUCTION = """# Virtual try-on
Add a person who faces the camera, and one or more garments: product shots, flat-lays, or photos of someone in them.\\
Pictures are deleted when you leave, or after {minutes:g} minutes. The weights' terms of use are {terms}."""


@dataclass(frozen=True)
class Slot:
    """Shows a drop zone or a preview. Gradio's own image input would refuse or re-encode some photos."""

    drop: gr.File
    preview: gr.Image
    remove: gr.Button
    photo: gr.State  # the upload's path, which stays on the server

    @classmethod
    def of(cls, name: str, height: int) -> "Slot":
        with gr.Column(min_width=150, elem_id=name, elem_classes="slot"):
            shared: dict[str, Any] = {"label": name.capitalize(), "height": height}
            remove = gr.Button("Remove", render=False)
            drop = gr.File(elem_classes="drop", **shared)
            preview = gr.Image(interactive=False, visible=False, buttons=[remove], **shared)
        return cls(drop, preview, remove, gr.State())

    def showing(self, photo: Path | None = None, preview: Path | None = None) -> Changes:
        return {
            self.photo: photo,
            self.drop: gr.update(value=None, visible=photo is None),
            self.preview: gr.update(value=preview, visible=photo is not None),
        }


class Page:
    def __init__(self, tryon: TryOn, store: Store, keep_minutes: float) -> None:
        self._tryon, self._store, examples = tryon, store, draw_examples()
        rule = "#example-{} {{ background: url({}) center 4px / auto 76px no-repeat; }}"
        self.style = _STYLE + "".join(
            rule.format(index, item.encode_thumbnail()) for index, item in enumerate(examples)
        )
        with gr.Blocks(title="Virtual try-on", fill_width=True) as self.blocks:
            gr.Markdown(_INTRODUCTION.format(minutes=keep_minutes, terms=tryon.terms))
            self._add_components(examples)
            self._connect_events()

    def _add_components(self, examples: list[Example]) -> None:
        self._slots: dict[str, Slot] = {}
        with gr.Row():
            with gr.Column(scale=3, min_width=320):
                for names, height in ((("person", *SLOTS[:2]), 270), (SLOTS[2:], 170)):
                    with gr.Row():
                        self._slots |= {name: Slot.of(name, height) for name in names}
                with gr.Row():
                    style: dict[str, Any] = {"size": "sm", "min_width": 64, "elem_classes": "example"}
                    self._examples = [
                        (gr.Button(item.name, elem_id=f"example-{index}", **style), item)
                        for index, item in enumerate(examples)
                    ]
                with gr.Row():
                    self._example_button = gr.Button("Run the example")
                    self._run_button = gr.Button("Try on", variant="primary", scale=2)
                self._options, self._brush = Options(), Brush()
            with gr.Column(scale=2, min_width=320):
                self._results = ResultPanel()
        self._results.add_stages()

    def _connect_events(self) -> None:
        for name in self._slots:
            self._connect_slot(name)
        photos, brush, history = [slot.photo for slot in self._slots.values()], self._brush, self._results.history
        # One try-on at a time, whichever button starts it.
        shared: dict[str, Any] = {"show_progress_on": self._results.slider, "concurrency_id": "try-on"}
        inputs: set[Any] = {*photos, *self._options.components, brush.canvas, brush.mode, history}
        self._run_button.click(self._run_uploads, inputs, self._results.components, **shared)
        self._example_button.click(self._run_example, history, self._results.components, **shared)
        self.blocks.unload(self._forget_visitor)

    def _connect_slot(self, name: str) -> None:
        def accept_upload(file: dict[str, Any], earlier: Path | None, request: gr.Request) -> Changes:
            path = Path(file["path"])
            return self._fill_slot(name, path.replace(self._create_directory(request) / path.name), earlier)

        slot = self._slots[name]
        changed = [
            slot.drop,
            slot.preview,
            slot.photo,
            self._results.message,
            *[self._brush.canvas] * (name == "person"),
        ]
        # Gradio's preprocessing would leave an empty file behind for each upload.
        slot.drop.upload(accept_upload, [slot.drop, slot.photo], changed, preprocess=False)
        slot.remove.click(partial(self._clear_slot, name), slot.photo, changed, show_progress="hidden")
        for button, example in self._examples:
            if example.slot == name:
                button.click(self._build_example_handler(example), slot.photo, changed, show_progress="hidden")

    def _build_example_handler(self, example: Example) -> Callable[[Path | None, gr.Request], Changes]:
        """Not a `partial`, in which Gradio would not find the request parameter."""

        def accept_example(earlier: Path | None, request: gr.Request) -> Changes:
            path = self._create_directory(request) / f"{example.name.lower()}.png"
            path.write_bytes(encode_png(example.image))
            return self._fill_slot(example.slot, path, earlier)

        return accept_example

    def _fill_slot(self, name: str, photo: Path, earlier: Path | None) -> Changes:
        changes = self._clear_slot(name, earlier)
        try:
            image, _ = read_image(photo)
        except InputError as error:
            return self._clear_slot(name, photo) | self._results.show_message(_without_folders(str(error), photo))
        write_preview(preview := photo.parent / f"{photo.parent.name}.jpg", image)  # browsers cannot show HEIC or TIFF
        changes |= self._slots[name].showing(photo, preview)
        return changes | (self._brush.reset_canvas(preview, image.shape[:2]) if name == "person" else {})

    def _clear_slot(self, name: str, photo: Path | None) -> Changes:
        delete(photo and photo.parent)
        changes = self._slots[name].showing() | self._results.show_message("")
        return changes | (self._brush.reset_canvas() if name == "person" else {})

    def _run_example(self, history: list[StoredResult], request: gr.Request) -> Changes:
        """It leaves the visitor's uploads and options as they are."""
        result, before = self._tryon(EXAMPLE_PERSON, top=EXAMPLE_TOP), read_image(EXAMPLE_PERSON)[0]
        stored = StoredResult.write_files(result, before, "example", self._create_directory(request))
        return self._results.add_result(stored, history)

    def _run_uploads(self, values: Changes, request: gr.Request) -> Changes:
        """A refusal keeps the last result."""
        photos = {name: values[slot.photo] for name, slot in self._slots.items() if values[slot.photo]}
        options, directory = self._options.get_arguments(values), self._create_directory(request)
        try:
            _check_photos(photos, options)
            before = read_image(photos["person"])[0]
            result = self._tryon(**photos | options, mask=self._brush.draw_mask(values, before.shape[:2]))
            stored = StoredResult.write_files(
                result, before, "_".join(path.stem for path in photos.values()), directory
            )
        except TryOnError as error:
            delete(directory)
            return self._results.show_message(_without_folders(str(error), *photos.values()))
        return self._results.add_result(stored, values[self._results.history])

    def _create_directory(self, request: gr.Request) -> Path:
        return self._store.new_folder(str(request.session_hash))

    def _forget_visitor(self, request: gr.Request) -> None:
        self._store.forget(str(request.session_hash))


def _check_photos(photos: dict[str, Path], options: dict[str, str]) -> None:
    if "person" not in photos:
        raise InputError("Add a photo of the person.")
    for name, photo in photos.items():
        if not photo.exists():
            raise InputError(f"The {name} photo has been deleted by now: remove it and add it again.")
        if name in options:
            raise InputError(f"Either add a {name} or take it off, not both.")


def _without_folders(message: str, *photos: Path) -> str:
    """Calls the photos by the names that the visitor knows."""
    for photo in photos:
        message = message.replace(f"{photo.parent}{os.sep}", "")
    return message
