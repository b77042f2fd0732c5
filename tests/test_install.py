import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from ovton_jax.io.images import read_image

ROOT = Path(__file__).parents[1]
RUN_EXAMPLE = """
import sys
import ovton_jax.configs.parser, ovton_jax.infer
assert ovton_jax.infer.main([]) == 0
assert all(sys.argv[1] in module.__file__ for name, module in sys.modules.items() if name.startswith("ovton_jax"))
assert not {"torch", "tensorflow", "grain", "tensorflow_datasets"} & set(sys.modules)
"""


def test_the_example_runs_from_a_wheel_outside_the_checkout(tmp_path):
    source, site = tmp_path / "source", tmp_path / "site"
    for folder in ("ovton_jax", "configs"):
        shutil.copytree(ROOT / folder, source / folder)
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, source)
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--no-isolation", source], check=True, cwd=tmp_path)
    shutil.unpack_archive(next(source.glob("dist/*.whl")), site, "zip")
    environment = os.environ | {"PYTHONPATH": str(site), "XLA_FLAGS": ""}  # XLA's default optimisation level
    subprocess.run([sys.executable, "-c", RUN_EXAMPLE, str(site)], check=True, cwd=tmp_path, env=environment)

    result, _ = read_image(tmp_path / "results" / "example.png")
    top, _ = read_image(site / "ovton_jax" / "example" / "top.jpg")
    np.testing.assert_allclose(
        np.median(result[680:720, 320:450], (0, 1)), np.median(top[700:800, 300:460], (0, 1)), atol=20
    )


def test_a_checkout_finds_its_configs_without_being_installed():
    script = "from importlib import resources; print(resources.files('ovton_jax.configs') / 'parser.py')"
    output = subprocess.check_output([sys.executable, "-S", "-c", script], cwd=ROOT, text=True)
    assert Path(output.strip()).resolve() == ROOT / "configs" / "parser.py"
