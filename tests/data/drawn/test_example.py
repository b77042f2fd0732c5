from importlib.resources import files

import numpy as np
from PIL import Image

from ovton_jax.data.drawn.example import write_example


def test_the_bundled_pictures_are_what_the_code_draws(tmp_path):
    write_example(tmp_path)
    for name in ("person.jpg", "top.jpg"):
        path = files("ovton_jax") / "example" / name
        assert len(path.read_bytes()) < 200_000
        with Image.open(path) as bundled, Image.open(tmp_path / name) as drawn:
            assert bundled.size == (768, 1024)
            assert np.abs(np.asarray(bundled, float) - np.asarray(drawn)).mean() < 1
