"""Several processes give what one gives. Run as a script, this file is one of those processes."""

import json
import sys
from dataclasses import replace
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file, save_file

import humancog
from humancog.core.hardware import this_process
from humancog.evaluation.inference import predictions
from humancog.systems.context import Context
from humancog.training.batches import Steps
from humancog.training.launching import launch
from humancog.training.loop import Trainer

EXACT = {"dropout": 0.0, "precision": "fp32", "pass_tokens": 50}  # dropout is drawn for each process


@pytest.fixture(autouse=True)
def on_cpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)


def save_gradients(out, compiled=None):
    extraction = humancog.extract(**EXACT)
    examples = extraction.examples
    torch.manual_seed(0)
    system = Context.start(extraction.config, examples)
    trainer, steps, found = Trainer(system), Steps(system, examples), {}
    if compiled:
        system.compile_for_training()
    # Seven statements are four and three, in unlike numbers of passes. With one, a process has nothing to do.
    steps.plan = [torch.arange(7).numpy(), torch.arange(1).numpy()]
    steps.budget = sum(steps.lengths[i] for i in (1, 3, 5))
    for number in range(2):
        loss = trainer.backward(steps[number])["loss"]
        found[f"loss {number}"] = trainer.accelerator.reduce(loss, "sum")
        found[f"gradient {number}"] = torch.cat([parameter.grad.flatten() for parameter in system.parameters()])
        system.zero_grad()
    made = predictions(system, extraction.data.samples[:11], examples[:11])
    found["probabilities"] = torch.tensor([p for prediction in made for link in prediction.probs for p in link])
    if this_process().is_main_process:
        save_file(found, out)


@pytest.mark.parametrize("options", [[], pytest.param(["compiled"], marks=pytest.mark.slow)])
def test_two_processes_give_the_gradients_of_one(small_project, monkeypatch, options):
    monkeypatch.chdir(small_project.folder)
    launch([__file__, "two", *options], 2)  # these also share the extraction
    assert len(list(Path("store").glob("*/*"))) >= 2
    small_project.python(__file__, "one")
    torch.testing.assert_close(load_file("two"), load_file("one"), atol=2e-5, rtol=1e-4)


LAUNCHERS = {
    "parameter": ["-m", "humancog", "train", "--processes=2"],
    "torchrun": [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        "-m",
        "--",
        "humancog",
        "train",
    ],
}


@pytest.mark.parametrize("launcher", ["parameter", pytest.param("torchrun", marks=pytest.mark.slow)])
def test_two_processes_give_the_run_of_one(small_project, launcher):
    flags = [f"--{name}={value}" for name, value in EXACT.items()] + ["--steps=4", "--batch-tokens=150"]
    small_project.python(*LAUNCHERS[launcher], *flags, "--out=two")
    small_project.humancog("train", *flags, "--out=one")
    one, two = (humancog.read_run(small_project.folder / name) for name in ("one", "two"))

    assert two.manifest.hardware.startswith("2 × CPU")
    for split, score in one.metrics.items():
        assert replace(two.metrics[split], trust=None) == replace(score, trust=None)
        assert two.metrics[split].trust.error == pytest.approx(score.trust.error, abs=1e-3)
    for a, b in zip(one.history, two.history, strict=True):
        assert b | {"seconds": 0} == pytest.approx(a | {"seconds": 0}, abs=1e-3)
    report = json.loads((Path(one.manifest.data_folder) / "report.json").read_text())
    assert {split: score.overall.statements for split, score in two.metrics.items()}.items() < report["splits"].items()


if __name__ == "__main__":
    save_gradients(*sys.argv[1:])
