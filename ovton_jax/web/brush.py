"""The demo's mask brush. The browser sends strokes, so the mask is drawn at the photo's own resolution."""

from importlib import resources
from pathlib import Path
from typing import Any
from urllib.parse import quote

import cv2
import gradio as gr
import numpy as np

from ovton_jax.errors import InputError
from ovton_jax.labels import Mask, Size

_WIDTH = 0.07  # of a stroke, as a fraction of the image's height
_MAX_POINTS = 20_000
_MODES = {"Stays as it is": "keep", "Is all that may change": "change"}
_TEMPLATE = """
${value ? `
<div class="surface">
<img src="${value.url}" alt="The person, to paint on" draggable="false">
<svg viewBox="0 0 ${value.aspect} 1" preserveAspectRatio="none" aria-hidden="true">${value.strokes.map((points) =>
`<polyline points="${[points[0], ...points].map(([x, y]) => `${x * value.aspect},${y}`).join(" ")}"/>`).join("")}</svg>
</div>
<button data-action="undo">Undo a stroke</button> <button data-action="clear">Clear the mask</button>
` : "Add a person first."}
"""
_STYLE = f"""
.surface {{ position: relative; width: fit-content; margin-bottom: 0.5em; }}
img {{ display: block; max-height: 520px; margin: 0; }}
svg {{ position: absolute; inset: 0; width: 100%; height: 100%; opacity: 0.5; cursor: crosshair; touch-action: none; }}
polyline {{ fill: none; stroke: #e11d48; stroke-width: {_WIDTH}; stroke-linecap: round; stroke-linejoin: round; }}
button {{ padding: 0.3em 0.8em; border: 1px solid var(--border-color-primary); border-radius: 6px; }}
"""


class Brush:
    def __init__(self) -> None:
        with gr.Accordion("Paint a mask", open=False):
            self.mode = gr.Radio(list(_MODES.items()), value="keep", label="What I paint")
            script = (resources.files(__package__) / "brush.js").read_text()
            self.canvas = gr.HTML(html_template=_TEMPLATE, css_template=_STYLE, js_on_load=script, elem_id="brush")

    def reset_canvas(self, preview: Path | None = None, size: Size = (1, 1)) -> dict[Any, Any]:
        value = {"url": f"gradio_api/file={quote(str(preview))}", "aspect": size[1] / size[0], "strokes": []}
        return {self.canvas: gr.update(value=value if preview else None)}

    def draw_mask(self, values: dict[Any, Any], size: Size) -> Mask | None:
        """Where the image may change, or None if nothing is painted."""
        try:
            strokes = [np.float32(points).reshape(-1, 2) for points in (values[self.canvas] or {}).get("strokes", ())]
        except (AttributeError, TypeError, ValueError) as error:
            raise InputError("The mask's strokes are not valid: clear the mask.") from error
        if sum(map(len, strokes)) > _MAX_POINTS:
            raise InputError(f"The mask has more than {_MAX_POINTS:,} points: clear it, and paint with fewer strokes.")
        if not strokes:
            return None
        painted = np.zeros(size, np.uint8)
        for stroke in strokes:
            points = (np.nan_to_num(np.vstack([stroke[:1], stroke])).clip(-1, 2) * size[::-1]).astype(np.int32)
            cv2.polylines(painted, [points], False, (1,), max(1, round(_WIDTH * size[0])))
        return (painted > 0) == (values[self.mode] == "change")
