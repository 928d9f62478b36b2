"""The experiment notebooks, run by papermill as a user runs them."""

import ast
import json
import os
from pathlib import Path

import pytest

from humancog.config import FIELDS, describe
from humancog.data.metrics import score

ROOT = Path(__file__).parents[1]


def pictures(done):
    outputs = [output for cell in json.loads(done.stdout)["cells"] for output in cell.get("outputs", [])]
    return sum("image/png" in output.get("data", {}) for output in outputs)


def the_run(project):
    (run,) = project.folder.glob("runs/*")
    return run, json.loads((run / "metrics.json").read_text())


def test_the_demo_learns_and_its_run_predicts_the_same_again(project):
    assert pictures(project.papermill("train", lam=1.0)) == 2  # the curves and the predictions
    run, metrics = the_run(project)
    assert metrics["test"]["overall"]["low"] > metrics["test"]["overall"]["chance"] + 0.35

    (gold,) = project.folder.glob("data/built/*/test.jsonl")
    project.humancog("predict", gold, "--images", "data/demo/vcr1images", "--run", run, "--out", "again.jsonl")
    assert (project.folder / "again.jsonl").read_bytes() == (run / "predictions/test.jsonl").read_bytes()
    assert score(project.folder / "again.jsonl", gold).overall.accuracy == metrics["test"]["overall"]["accuracy"]

    assert pictures(project.papermill("evaluate")) == 2
    assert the_run(project)[0] == run  # which was not trained again


def test_strings_are_read_as_they_are_meant_and_paths_start_at_the_project(small_project):
    (small_project.folder / "nbs").mkdir()  # where Jupyter would start the notebook
    given = {"data": "data/demo", "out": "mine", "preset": "demo", "steps": 2, "lr": "6e-5", "compile": "false"}
    small_project.papermill("train", cwd="nbs", **given)
    config = json.loads((small_project.folder / "mine/config.json").read_text())
    assert (config["lr"], config["compile"], config["steps"]) == (6e-5, False, 2)


def test_a_misspelt_parameter_stops_the_run(project):
    done = project.papermill("train", check=False, lamda=0.5)
    assert done.returncode and "Did you mean 'lam'?" in done.stderr
    assert not (project.folder / "runs").exists()


def test_build_and_extract(small_project):
    assert pictures(small_project.papermill("build", out="set")) == 1
    assert pictures(small_project.papermill("extract", data="set", preset="demo")) == 1
    assert list(small_project.folder.glob("store/*/*.safetensors"))


@pytest.mark.slow
def test_benchmark(project):
    assert "tokens/s" in project.papermill("benchmark").stdout


@pytest.mark.slow
@pytest.mark.parametrize("name", ["vcr", "flickr"])
def test_the_small_preset_on_real_data(project, name):
    if "HUMANCOG_SHARED" not in os.environ:
        pytest.skip("HUMANCOG_SHARED names no folder of real data")
    (project.folder / "settings.ini").write_text("[humancog]")  # the user's own store: filling one takes half an hour
    project.papermill("train", data=Path(os.environ["HUMANCOG_SHARED"]) / "data" / name, preset="small")
    validation = the_run(project)[1]["val"]["overall"]
    assert validation["accuracy"] > validation["chance"] + {"flickr": 0.28, "vcr": 0}[name]


def test_every_setting_is_a_parameter_and_is_documented():
    cells = json.loads((ROOT / "nbs/train.ipynb").read_text())["cells"]
    (cell,) = (cell for cell in cells if "parameters" in cell["metadata"].get("tags", []))
    assert [line.targets[0].id for line in ast.parse("".join(cell["source"])).body] == list(FIELDS)
    page = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in FIELDS if f"| `{name}` |" not in page or describe(name) not in page] == []
