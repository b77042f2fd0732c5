"""The demo's controls, in plain words."""

from typing import Any

import gradio as gr

from ovton_jax.controls import CHOICES
from ovton_jax.labels import NONE

_SLEEVES = ("Detect it", "No sleeves", "Short sleeves", "Long sleeves")
# Each control's label, and a caption for each of its `CHOICES`.
_CAPTIONS = {
    "tuck": ("The top's hem", ("As the person wears it", "Tucked in", "Hanging loose")),
    "top_type": ("The top has", _SLEEVES),
    "bottom_type": ("The bottom is", ("Detect it", "Trousers", "Shorts", "A skirt")),
    "dress_type": ("The dress has", _SLEEVES),
    "method": ("Method", ("Best quality (auto)", "KP-VTON, tops only", "O-VITON")),
    "refine": ("Refine O-VITON's patterns", ("Off", "On", "Fast", "As in the paper, slowly")),
}


class Options:
    def __init__(self) -> None:
        with gr.Row():
            self._controls = {"tuck": _build_radio("tuck")}
            self._taken_off = gr.CheckboxGroup(["jacket", "hat"], label="Take off the person's own")
        with gr.Accordion("More options", open=False):
            self._controls |= {name: _build_radio(name) for name in _CAPTIONS if name not in self._controls}
        self.components = {*self._controls.values(), self._taken_off}

    def get_arguments(self, values: dict[Any, Any]) -> dict[str, str]:
        """For `TryOn`."""
        controls = {name: values[component] for name, component in self._controls.items()}
        return controls | dict.fromkeys(values[self._taken_off], NONE)


def _build_radio(name: str) -> gr.Radio:
    label, captions = _CAPTIONS[name]
    choices = list(zip(captions, CHOICES[name], strict=True))
    return gr.Radio(choices, value=CHOICES[name][0], label=label, scale=2, elem_id=name)
