"""Several processes give what one gives. Run as a script, this file is one of those processes."""

import json
import os
import re
import sys
from contextlib import nullcontext
from itertools import count
from pathlib import Path
from unittest.mock import patch

import psutil
import pytest
import torch
from msgspec.structs import replace
from safetensors.torch import load_file, save_file

import humancog
from humancog.cli import main
from humancog.core.errors import InputError
from humancog.core.hardware import this_process, whole_team
from humancog.data.demo import write_demo
from humancog.evaluation.inference import predictions
from humancog.systems.context import Context
from humancog.systems.registry import configure
from humancog.training.launching import launch
from humancog.training.loop import trainer_for

EXACT = {"dropout": 0.0, "precision": "fp32", "pass_tokens": 50}  # dropout is drawn for each process


@pytest.fixture(autouse=True)
def on_cpus(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 0)


@pytest.fixture
def tiny_project(project, monkeypatch):
    write_demo(project.folder / "data/demo", scenes=12)
    monkeypatch.chdir(project.folder)
    return project


def run_out_of_memory(system, number):
    """After the forward pass of that number, counted from 1."""
    numbers = count(1)

    def hook(*_):
        if next(numbers) == number:
            raise torch.OutOfMemoryError

    system.register_forward_hook(hook)


def save_gradients(out, compiled=None):
    extraction = humancog.extract(precision="fp32")
    examples = extraction.examples
    torch.manual_seed(0)
    system = Context.start(configure(**EXACT), examples)
    trainer, found = trainer_for(system, examples), {}
    steps = trainer.steps
    if compiled:
        system.compile_for_training()
    # Seven statements are four and three, in unlike numbers of passes. With one, a process has nothing to do.
    steps.plan = [range(7), range(1)]
    steps.budget = sum(steps.lengths[i] for i in (1, 3, 5))
    if this_process().process_index == 1:
        run_out_of_memory(system, 1)
    for number in 1, 2:
        found[f"loss {number}"] = trainer.backward(steps.make(number))["loss"]
        trainer.team.add_up(found[f"loss {number}"])
        found[f"gradient {number}"] = torch.cat([parameter.grad.flatten() for parameter in system.parameters()])
        system.zero_grad()
    system.cfg = system.cfg.replace(pass_tokens=200)
    run_out_of_memory(system, this_process().process_index)  # only the second process, in its first pass
    made = predictions(system, extraction.data.samples[:11], examples[:11])
    found["probabilities"] = torch.tensor([p for prediction in made for link in prediction.probs for p in link])
    if this_process().is_main_process:
        save_file(found, out)


@pytest.mark.parametrize("options", [[], pytest.param(["compiled"], marks=pytest.mark.slow)])
def test_two_processes_give_the_gradients_of_one_though_one_runs_out_of_memory(tiny_project, capfd, options):
    launch([__file__, "save_gradients", "two", *options], 2)  # these also share the extraction
    assert "The memory ran out. Going on in passes of" in capfd.readouterr().err
    assert len(list(Path("store").glob("*/*"))) >= 2
    tiny_project.python(__file__, "save_gradients", "one")
    torch.testing.assert_close(load_file("two"), load_file("one"), atol=2e-5, rtol=1e-4)


def train_without_memory():
    """The second process has no room for a single statement, while the first waits for its gradient."""
    with (
        patch.object(Context, "forward", side_effect=torch.OutOfMemoryError)
        if os.environ["RANK"] == "1"
        else nullcontext()
    ):
        sys.exit(main(["train", "--steps=4", "--batch-tokens=100"]))


@pytest.mark.slow
def test_a_process_without_memory_ends_the_job_with_a_remedy(tiny_project, capfd):
    with pytest.raises(InputError, match="One of the 2 processes failed"):
        launch([__file__, "train_without_memory"], 2)
    said = capfd.readouterr().err
    assert re.search("humancog: The memory ran out while .* Close other programs", said), said


def listening_addresses():
    """Of this process and of torchrun, once the processes have talked."""
    whole_team().gather(None)
    sockets = psutil.Process().net_connections() + psutil.Process().parent().net_connections()
    addresses = {found.laddr.ip for found in sockets if found.status == psutil.CONN_LISTEN}
    os.write(1, f"listens on {' '.join(addresses)}\n".encode())
    whole_team().gather(None)


@pytest.mark.slow
def test_processes_listen_on_loopback_only(capfd):
    launch([__file__, "listening_addresses"], 2)
    assert capfd.readouterr().out.splitlines() == ["listens on 127.0.0.1"] * 2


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
def test_two_processes_give_the_run_of_one(tiny_project, launcher):
    flags = [f"--{name}={value}" for name, value in EXACT.items()] + ["--steps=4", "--batch-tokens=150"]
    tiny_project.python(*LAUNCHERS[launcher], *flags, "--out=two")
    tiny_project.humancog("train", *flags, "--out=one")
    one, two = (humancog.read_run(tiny_project.folder / name) for name in ("one", "two"))

    assert two.manifest.hardware.startswith("2 × CPU")
    for split, score in one.metrics.items():
        assert replace(two.metrics[split], reliability=None) == replace(score, reliability=None)
        assert two.metrics[split].reliability.error == pytest.approx(score.reliability.error, abs=1e-3)
    for a, b in zip(one.history, two.history, strict=True):
        assert b | {"seconds": 0} == pytest.approx(a | {"seconds": 0}, abs=1e-3)
    report = json.loads((Path(one.manifest.data_folder) / "report.json").read_text())
    assert {split: score.overall.statements for split, score in two.metrics.items()}.items() < report["splits"].items()


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
