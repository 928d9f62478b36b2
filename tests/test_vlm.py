"""Fine-tuning a chat model, as a user does it."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from humancog.training.runs import read_run


@pytest.mark.slow
def test_fine_tuning_on_the_demo_beats_chance_and_reloads(project):
    project.humancog("train", "--model", "vlm", "--out", "run")
    run = read_run(project.folder / "run")
    assert run.metrics["test"].overall.accuracy > 0.6  # chance is about a third
    assert all("lora_" in name or name.startswith("adapter.") for name in load_file(run.folder / "weights.safetensors"))

    data = run.dataset()
    lines = (data.folder / "test.jsonl").read_text().splitlines(keepends=True)[:12]
    (project.folder / "some.jsonl").write_text("".join(lines))
    project.humancog("predict", "some.jsonl", "--images", data.images, "--run", "run", "--out", "again.jsonl")
    again = [json.loads(line) for line in (project.folder / "again.jsonl").read_text().splitlines()]
    assert len(again) == len(lines)
    for made, kept in zip(again, run.predictions(data, "test")):
        np.testing.assert_allclose(made["probs"], kept.probs, atol=0.02)
