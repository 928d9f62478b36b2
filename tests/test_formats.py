"""What release 0.1.0 wrote, every later release must open. fixtures/README.md says how it was made."""

import json
import shutil
from pathlib import Path

import msgspec
import numpy as np
import pytest
from safetensors.numpy import load_file

import humancog
from humancog.data.reviews import read_verdicts, save_answer
from humancog.evaluation.agreement import findings
from humancog.evaluation.predictions import read_predictions
from humancog.features.store import find

RELEASED = Path(__file__).parent / "fixtures/0.1.0"


@pytest.fixture(autouse=True)
def elsewhere(project, monkeypatch):
    shutil.copytree(RELEASED, project.folder, dirs_exist_ok=True)
    monkeypatch.chdir(project.folder)


def written(name):
    return json.loads((RELEASED / name).read_text())


def holds(opened, content):
    """Whether what was opened has every value of a file's content. It may have newer fields too."""
    if isinstance(content, dict):
        fields = msgspec.to_builtins(opened)
        return all(name in fields and holds(fields[name], value) for name, value in content.items())
    return opened == content


def test_the_data_set_opens_and_is_built_again_with_the_same_bytes():
    data = humancog.read_dataset("dataset")
    assert data.fingerprint == written("run/run.json")["inputs"]["data"]
    assert holds(data.report, written("dataset/report.json") | {"images": str(data.images)})
    assert data.images.samefile("demo/vcr1images")
    assert humancog.build("demo", "again").fingerprint == data.fingerprint


def test_the_run_opens_whole():
    run = humancog.read_run("run")
    assert holds(run.config, written("run/config.json"))
    assert holds(run.manifest, written("run/run.json"))
    assert holds(run.metrics, written("run/metrics.json"))
    assert [line["step"] for line in run.history] == list(range(1, 21))
    for split in "val", "test":
        assert len(run.predictions(run.dataset(), split)) == run.metrics[split].overall.statements
        again = humancog.score(f"run/predictions/{split}.jsonl", f"dataset/{split}.jsonl")
        assert holds(again, written("run/metrics.json")[split])
    assert humancog.evaluate(run, "train").seen == len(written("run/trained_on.json"))


@pytest.mark.parametrize("store", ["store", "empty"])
def test_the_run_predicts_what_it_predicted(store):
    then = read_predictions("run/predictions/test.jsonl", humancog.read_samples("dataset/test.jsonl"))
    now = humancog.predict("dataset/test.jsonl", "run", store=store, precision="fp32")
    assert [made.boxes for made in now] == [made.boxes for made in then]
    for new, old in zip(now, then):
        np.testing.assert_allclose(new.probs, old.probs, atol=2e-3)
    assert len(list(Path(store).glob("*/*.safetensors"))) == 1  # the released store served, and needed no more


def test_the_store_opens_whole():
    (shard,) = Path("store").glob("*/*.safetensors")
    tensors = load_file(shard)
    entries = find(shard.parent, {key.tobytes().hex() for key in tensors["keys"]}).values()
    for column in "boxes", "scores", "features":
        np.testing.assert_array_equal(np.concatenate([entry.read(column) for entry in entries]), tensors[column])
    labels = {label for entry in entries for label in entry.labels}
    assert labels == {"image", "person", "umbrella", "balloon", "flag", "lantern"}


def test_the_review_opens_whole_and_can_go_on():
    samples, review = humancog.read_samples("dataset/test.jsonl"), Path("review")
    verdicts = [[said[reviewer] for reviewer in sorted(said)] for said in read_verdicts(review, samples)]
    assert verdicts == [["ambiguous", "unreadable"], [[0], [1]], [[1], [1]], [[0, 1], [0, 1]]]
    found = findings(samples, review)
    assert (found.reviewers, found.agreement, found.ambiguous, found.human.accuracy) == (2, 0.75, 0.25, 0.8)

    save_answer(review, "Made Up Two", samples[1], [0])
    assert (findings(samples, review).reviewers, findings(samples, review).agreement) == (2, 1)
