import jax
import numpy as np
import pytest

from ovton_jax.conditioning.renderer_inputs import RenderScene
from ovton_jax.labels import RenderClass
from ovton_jax.models.renderer import RenderOutputs
from ovton_jax.rendering.decoding import decode_layers

STRIDE, GRID_SIDE, GARMENT_EDGE, SKIN_EDGE = 4, 24, 61.3, 30.0


@pytest.mark.parametrize("slope", [0.05, 1.0])
def test_edges_are_at_the_logits_crossings_and_one_pixel_wide_at_any_confidence(slope):
    """From left to right: black background, white skin, and a new top."""
    centres = (np.arange(GRID_SIDE) + 0.5) * STRIDE
    logits = np.full((GRID_SIDE, GRID_SIDE, len(RenderClass)), -100, np.float32)
    logits[..., RenderClass.BACKGROUND] = slope * (SKIN_EDGE - centres)
    logits[..., RenderClass.SKIN], logits[..., RenderClass.UPPER] = 0, slope * (centres - GARMENT_EDGE)
    colours = np.zeros((*logits.shape, 3), np.float32)
    colours[:, :, RenderClass.SKIN] = 1
    columns = np.indices((STRIDE * GRID_SIDE,) * 2)[1] + 0.5
    top = columns > GARMENT_EDGE
    scene = RenderScene(None, np.ones_like(top), top * RenderClass.UPPER, top, None, None)
    layers = jax.jit(decode_layers)(RenderOutputs(logits, colours, logits[..., 0]), scene)

    near_edge = np.abs(columns - GARMENT_EDGE) < 3
    np.testing.assert_allclose(layers.outline[near_edge], (columns - GARMENT_EDGE)[near_edge], atol=0.1)
    assert (layers.under[columns < SKIN_EDGE - 1] == 0).all()
    assert (layers.under[columns > SKIN_EDGE + 1] == 255).all()  # the skin continues beneath the top
