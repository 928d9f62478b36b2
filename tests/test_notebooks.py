"""The experiment notebooks, run by papermill as a user runs them."""

import ast
import json
import os
import signal
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil
import pytest
from PIL import Image

from humancog.apps.ground_widget import sample_photo
from humancog.core.settings import all_settings
from humancog.data.sample_files import read_samples
from humancog.evaluation.inference import link_accuracy, prepare
from humancog.evaluation.metrics import score
from humancog.training.loading import chosen_system
from humancog.training.runs import read_run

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

    assert pictures(project.papermill("evaluate")) == 3
    assert pictures(project.papermill("index")) == 5
    assert len(list(project.folder.glob("runs/*context*"))) == 1  # neither trained it again
    assert len(list(project.folder.glob("figures/*.png"))) == len(list(project.folder.glob("figures/*.pdf"))) == 5

    # It is right for the right reason: the props are its evidence for half of the links, the crops for the rest.
    system = chosen_system(read_run(run), store=project.folder / "store")
    samples, images = read_samples(gold), project.folder / "data/demo/vcr1images"
    examples = prepare(samples, images, system.cfg)
    no_objects = prepare(samples, images, system.cfg.replace(max_objects=0))
    shuffled = [replace(e, scene=replace(e.scene, candidates=np.roll(e.scene.candidates, 1))) for e in examples]
    whole, *robbed = (link_accuracy(system, each) for each in (examples, no_objects, shuffled))
    print(whole, robbed)
    assert all(figure < whole - 0.2 for figure in robbed)


def test_strings_are_read_as_they_are_meant_and_paths_start_at_the_project(small_project):
    (small_project.folder / "nbs").mkdir()  # where Jupyter would start the notebook
    given = {"data": "data/demo", "out": "mine", "preset": "demo", "steps": 2, "lr": "6e-5", "compile": "false"}
    small_project.papermill("train", cwd="nbs", **given)
    config = json.loads((small_project.folder / "mine/config.json").read_text())
    assert (config["lr"], config["compile"], config["steps"]) == (6e-5, False, 2)


def test_the_first_cell_counts_without_its_comment(small_project):
    notebook = json.loads((ROOT / "nbs/train.ipynb").read_text())
    (cell,) = (cell for cell in notebook["cells"] if "parameters" in cell["metadata"].get("tags", []))
    cell["source"] = 'model = "left-to-right"\nout = "mine"'
    (small_project.folder / "edited.ipynb").write_text(json.dumps(notebook))
    small_project.python("-m", "papermill", "edited.ipynb")
    assert read_run(small_project.folder / "mine").config.model == "left-to-right"


def test_a_misspelt_parameter_stops_the_run(project):
    done = project.papermill("train", check=False, lamda=0.5)
    assert done.returncode and "Did you mean 'lam'?" in done.stderr
    assert not (project.folder / "runs").exists()


def test_build_and_extract(small_project):
    assert pictures(small_project.papermill("build", out="set")) == 1
    assert pictures(small_project.papermill("extract", data="set", preset="demo")) == 1
    assert list(small_project.folder.glob("store/*/*.safetensors"))


@pytest.mark.slow
def test_ground_in_a_notebook_and_a_shell(project):
    assert pictures(project.papermill("ground")) == 1
    sample_photo().save(project.folder / "two people.jpg")
    done = project.humancog("ground", "two people.jpg", "an astronaut", "--out", "found.png")
    assert "PERSONX is box 0" in done.stdout and Image.open(project.folder / "found.png").width == 640
    done = project.humancog("ground", "two people.jpg", "an astronaut", "--out", "two people.jpg", check=False)
    assert done.returncode == 2 and "would be lost" in done.stderr


@pytest.mark.slow
def test_a_sweep_and_then_its_runs_beside_a_file(small_project):
    swept = small_project.papermill("compare", sweep="width=4,8", model="ban-lstm", steps=2, out="sweep.md")
    assert pictures(swept) == 4 and "on the val split" in (small_project.folder / "sweep.md").read_text()
    a, b = sorted(path.parent for path in small_project.folder.glob("runs/*/run.json"))
    small_project.papermill("compare", runs=f"{a}, {b}, Again={a}/predictions/test.jsonl", out="test.md")
    table = (small_project.folder / "test.md").read_text()
    assert "on the test split" in table and "ban-lstm, width=8" in table and "Again" in table


@pytest.mark.slow
def test_reproduce_with_its_defaults(small_project):
    assert pictures(small_project.papermill("reproduce")) == 3
    table_2, table_3 = ((small_project.folder / f"runs/tables/demo-demo-test-table{n}.md").read_text() for n in (2, 3))
    assert table_2.count(" not run |") == table_3.count(" not run |") == 1  # the human row, and pre-training
    assert "on the val split" in (small_project.folder / "runs/tables/demo-demo-val-layers.md").read_text()
    assert (
        "| VILLA | demo |" in " ".join(table_2.split())
        and len(list(small_project.folder.glob("runs/tables/*.tex"))) == 3
    )


@pytest.mark.slow
def test_a_killed_grid_goes_on_to_the_same_table(small_project):
    given = {"only": "ban-lstm", "steps": 48}
    flags = [str(part) for item in given.items() for part in ("-p", *item)]
    command = [sys.executable, "-m", "papermill", ROOT / "nbs/reproduce.ipynb", "out.ipynb", *flags]
    runs, moment = small_project.folder / "runs", np.random.default_rng(0).integers(12, 30)
    with subprocess.Popen(command, cwd=small_project.folder, stdin=subprocess.DEVNULL) as job:
        while sum(len(path.read_bytes().splitlines()) for path in runs.glob("*context*/history.jsonl")) < moment:
            assert job.poll() is None
            time.sleep(0.02)
        kernels = psutil.Process(job.pid).children(recursive=True)
        job.send_signal(signal.SIGKILL)
    assert not psutil.wait_procs(kernels, timeout=60)[1] and not list(runs.glob("*ban*/run.json"))

    def finish():
        small_project.papermill("reproduce", **given)
        return [path.read_bytes() for path in sorted([*runs.glob("*/weights.safetensors"), *runs.glob("tables/*")])]

    resumed = finish()
    runs.rename(runs.with_name("broken"))
    assert len(resumed) == 4 and finish() == resumed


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


@pytest.mark.parametrize("path", sorted(ROOT.glob("nbs/*.ipynb")), ids=lambda path: path.stem)
def test_an_experiment_opens_with_a_few_parameters_and_their_meaning(path):
    cells = json.loads(path.read_text())["cells"]
    (source,) = ("".join(cell["source"]) for cell in cells if "parameters" in cell["metadata"].get("tags", []))
    lines = [source.splitlines()[assignment.lineno - 1] for assignment in ast.parse(source).body]
    assert len(lines) <= 10 and all("  # " in line or line.startswith("statement") for line in lines)


def test_every_setting_is_documented():
    page = (ROOT / "docs/configuration.md").read_text()
    assert [name for name in all_settings() if f"| `{name}` |" not in page] == []
