import base64
import io
import json
import os
from pathlib import Path

import nbformat
import numpy as np
import pytest
from jupyter_client import KernelManager
from nbclient import NotebookClient
from nbformat.v4 import new_code_cell, new_notebook
from PIL import Image

FOLDER = Path(__file__).parents[1] / "notebooks"
PICTURES = {"1_quick_start": 4, "2_oviton": 6, "3_kpvton": 6, "4_fine_tuning": 3}
STEPS = 3


def read(name):
    return nbformat.read(FOLDER / f"{name}.ipynb", as_version=4)


def code_cells(notebook):
    return [cell for cell in notebook.cells if cell.cell_type == "code"]


@pytest.fixture(scope="module")
def work(tmp_path_factory):
    return tmp_path_factory.mktemp("notebooks")


@pytest.fixture(scope="module")
def execute(work):
    """Runs cells in an empty namespace. All share one kernel, so that each network is compiled once."""
    settings = {
        "IPYTHONDIR": str(work / "ipython"),
        "JAX_COMPILATION_CACHE_DIR": f"{os.environ['XDG_CACHE_HOME']}/ovton_jax/compiled",  # as the other tests' is
        "JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS": "0.1",
    }
    manager = KernelManager(ip="127.0.0.1")
    manager.start_kernel(cwd=str(work), env=os.environ | settings)

    def execute(cells):
        client = NotebookClient(new_notebook(cells=[new_code_cell("%reset -f"), *cells]), km=manager, timeout=600)
        try:
            return [output for cell in code_cells(client.execute()) for output in cell.outputs]
        finally:
            client.kc.stop_channels()

    yield execute
    manager.shutdown_kernel(now=True)


def test_the_committed_notebooks_have_no_outputs_and_start_with_the_same_cell():
    assert sorted(path.stem for path in FOLDER.glob("*.ipynb")) == list(PICTURES)
    for notebook in map(read, PICTURES):
        nbformat.validate(notebook)
        assert not any(cell.outputs or cell.execution_count for cell in code_cells(notebook))
        assert code_cells(notebook)[0].source == code_cells(read("1_quick_start"))[0].source


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=pytest.mark.slow if name == "4_fine_tuning" else ()) for name in PICTURES]
)
def test_a_notebook_runs_and_shows_its_pictures(name, execute, work):
    cells = read(name).cells
    (parameters,) = (cell for cell in cells if "parameters" in cell.metadata.get("tags", ()))
    parameters.source += f"\nSTEPS = {STEPS}"
    if name == "1_quick_start":
        cells.append(new_code_cell("assert 'mask' in request and corrected.quality > worst.quality"))
    shown = [output.data["image/png"] for output in execute(cells) if "image/png" in output.get("data", ())]

    assert len(set(shown)) == PICTURES[name]
    for encoded in shown:
        picture = np.asarray(Image.open(io.BytesIO(base64.b64decode(encoded))).convert("L"))
        assert min(picture.shape) > 100 and picture.std() > 10
    if name == "4_fine_tuning":
        rows = (work / "runs/fine_tuning/run/metrics.jsonl").read_text().splitlines()
        assert [json.loads(row)["step"] for row in rows] == list(range(1, STEPS + 1))


@pytest.mark.parametrize(
    ("installed", "minor_version", "source", "expected"),
    [
        (True, 14, "my clone", ""),
        (False, 14, "my clone", 'install --quiet "{work}/my clone[notebooks]"'),
        (False, 13, "my clone", "RuntimeError"),
        (False, 14, "", "RuntimeError"),
        (False, 14, "no-such-folder", "FileNotFoundError"),  # pip would look for a package of that name
    ],
)
def test_the_first_cell_installs_only_a_missing_package_and_only_from_a_path(
    installed, minor_version, source, expected, execute, work
):
    (work / "my clone").mkdir(exist_ok=True)
    cell = code_cells(read("1_quick_start"))[0].source.replace('SOURCE = ""', f"SOURCE = {source!r}")
    with_a_mock_pip = f"""
from unittest.mock import patch
shell = get_ipython()
with (
    patch.dict(shell.magics_manager.magics["line"], pip=lambda line: print(line)),
    patch("importlib.metadata.distributions", return_value={[True] * installed}),
    patch("sys.version_info", (3, {minor_version}, 0)),
):
    try:
        exec(shell.transform_cell({cell!r}))
    except (RuntimeError, OSError) as error:
        print(type(error).__name__)
"""
    printed = "".join(output.text for output in execute([new_code_cell(with_a_mock_pip)]))
    assert printed.strip() == expected.format(work=work.resolve())
