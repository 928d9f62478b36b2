"""The notebooks' comparisons with UNITER's and VL-BERT's own code do run, wherever the reference files are present.

A cell that skips passes like one that agrees. So each comparison is given a wrong reference, and has to fail.
"""

import os
import shutil
from pathlib import Path

import pytest
from notebook_plugin import SHARED, passes
from safetensors.numpy import load_file, save_file

NBS = Path(__file__).parents[1] / "nbs"


@pytest.mark.skipif(not os.environ.get(SHARED), reason=f"{SHARED} names no folder of reference outputs")
@pytest.mark.parametrize("model", ["uniter", "vlbert"])
def test_a_wrong_reference_is_noticed(model, tmp_path):
    reference = shutil.copytree(
        Path(os.environ[SHARED]) / "reference", tmp_path / "reference", copy_function=shutil.copyfile
    )
    case = load_file(file := reference / f"{model}-case.safetensors")
    save_file(case | {"hidden": case["hidden"] + 0.001}, file)

    def compares(notebook):
        text = notebook.read_text(encoding="utf-8")
        return f"reference/{model}-" in text and "hidden" in text and ".ipynb_checkpoints" not in notebook.parts

    log = tmp_path / "log"
    notebooks = filter(compares, sorted(NBS.rglob("*.ipynb")))
    assert any(not passes(notebook, log, **{SHARED: str(tmp_path)}) for notebook in notebooks)
    assert "not close" in log.read_text()
